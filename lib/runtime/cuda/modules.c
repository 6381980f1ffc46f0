#include "runtime/cuda/modules.h"

#include "runtime/device/backend.h"
#include "support/diagnostics.h"
#include "support/fork.h"

#include <string.h>

enum { JIT_LOG_BYTES = 2048 };

typedef struct {
    CudaModule module; /* NULL until it is loaded */
    bool overlaps;
} LoadedPart;

struct PtxParts {
    char **texts;
    PtxTarget target;
    LoadedPart *loaded;
    uint32_t *homes; /* by kernel: its part */
    pthread_mutex_t lock;
};

/* PTX 7.N came no earlier than CUDA 11.N, 8.N than 12.N, and so on. Every driver that starts is of
 * CUDA 11 or later. */
enum { CUDA_AFTER_PTX = 40 };

/* The most that PTX for the card may ask for. A number is 0 if the driver does not say. */
static PtxTarget card_target(const CudaDriver *driver, int card) {
    PtxTarget target = {0};
    int major = 0, minor = 0, version = 0;
    if (driver->card_attribute(&major, DRIVER_CAPABILITY_MAJOR, card) == DRIVER_SUCCESS &&
        driver->card_attribute(&minor, DRIVER_CAPABILITY_MINOR, card) == DRIVER_SUCCESS)
        target.capability = (unsigned)(10 * major + minor);
    /* It states 12.4 as 12040. */
    if (driver->version(&version) == DRIVER_SUCCESS)
        target.version =
            (unsigned)(version / 1000 * 10 + MIN(version % 1000 / 10, 9) - CUDA_AFTER_PTX);
    return target;
}

/* Where the driver does not answer, its compiler is left to judge. */
static bool suits_card(unsigned wanted, unsigned actual, const char *name,
                       DpDiagnostics *diagnostics) {
    if (!actual || actual >= wanted)
        return true;
    diagnostic_set_help(diagnostics_error(diagnostics, "wrong-target",
                                          "the kernels were compiled for sm_%u, and %s has compute "
                                          "capability %u.%u",
                                          wanted, name, actual / 10, actual % 10),
                        "compile without --cuda-arch, for any card of 6.0 or later");
    return false;
}

static bool suits_driver(unsigned wanted, unsigned actual, const char *name,
                         DpDiagnostics *diagnostics) {
    if (!actual || actual >= wanted)
        return true;
    diagnostic_set_help(diagnostics_error(diagnostics, "wrong-target",
                                          "the kernels are PTX %u.%u, which needs CUDA %u.%u, and "
                                          "the driver of %s has CUDA %u.%u",
                                          wanted / 10, wanted % 10, (wanted + CUDA_AFTER_PTX) / 10,
                                          wanted % 10, name, (actual + CUDA_AFTER_PTX) / 10,
                                          actual % 10),
                        "update the driver, or compile without --cuda-arch");
    return false;
}

bool modules_suit(const CudaDriver *driver, int card, const char *name,
                  const DpExecutable *executable, DpDiagnostics *diagnostics) {
    PtxTarget wanted = ptx_target(executable->ptx ? executable->ptx : "");
    PtxTarget actual = card_target(driver, card);
    return suits_card(wanted.capability, actual.capability, name, diagnostics) &&
           suits_driver(wanted.version, actual.version, name, diagnostics);
}

/* The parts hold the kernels in order. */
static PtxParts *parts_new(const DpExecutable *executable, PtxTarget target) {
    PtxParts *parts = g_new(PtxParts, 1);
    parts->target = target;
    parts->texts = ptx_split(executable->ptx ? executable->ptx : "");
    parts->loaded = g_new0(LoadedPart, g_strv_length(parts->texts));
    parts->homes = g_new(uint32_t, (size_t)executable->kernels->len + 1);
    pthread_mutex_init(&parts->lock, NULL);
    uint32_t part = 0;
    for (uint32_t i = 0; i < executable->kernels->len; i++) {
        const ExecutableKernel *kernel = executable_kernel(executable, i);
        g_autofree char *entry = g_strdup_printf(".entry %s(", kernel->name);
        while (kernel->threads_per_item && parts->texts[part + 1] &&
               !strstr(parts->texts[part], entry))
            part++;
        parts->homes[i] = part;
    }
    return parts;
}

/* `log` may be NULL. */
static CudaResult load_part(const CudaDriver *driver, PtxParts *parts, uint32_t part,
                            GString *log) {
    char said[JIT_LOG_BYTES] = "";
    unsigned options[] = {DRIVER_JIT_ERROR_LOG, DRIVER_JIT_ERROR_LOG_SIZE};
    void *values[] = {said, address_pointer(JIT_LOG_BYTES - 1)};
    CudaModule module = NULL;
    g_autoptr(GString) text = ptx_for_card(parts->texts[part], parts->target);
    bool overlaps = driver->has_overlap && ptx_enable_overlap(text, parts->target);
    CudaResult result =
        driver->module_load(&module, text->str, G_N_ELEMENTS(options), options, values);
    if (result == DRIVER_SUCCESS)
        parts->loaded[part] = (LoadedPart){module, overlaps};
    else if (log)
        g_string_append(log, g_strchomp(said));
    return result;
}

static CudaResult load_kernel(const CudaDriver *driver, const CudaCode *code, uint32_t index,
                              GString *log) {
    const ExecutableKernel *kernel = executable_kernel(code->executable, index);
    PtxParts *parts = code->parts;
    uint32_t part = parts->homes[index];
    const LoadedPart *home = &parts->loaded[part];
    CudaResult result = home->module ? DRIVER_SUCCESS : load_part(driver, parts, part, log);
    LoadedKernel loaded = {.overlaps = home->overlaps};
    if (result == DRIVER_SUCCESS)
        result = driver->module_function(&loaded.function, home->module, kernel->name);
    if (result == DRIVER_SUCCESS)
        code->kernels[index] = loaded;
    return result;
}

CudaResult modules_load(const CudaDriver *driver, int card, const DpExecutable *executable,
                        CudaCode **code, GString *log) {
    *code = g_new(CudaCode, 1);
    **code = (CudaCode){executable, parts_new(executable, card_target(driver, card)),
                        g_new0(LoadedKernel, (size_t)executable->kernels->len + 1)};
    CudaResult result = DRIVER_SUCCESS;
    for (uint32_t i = 0; result == DRIVER_SUCCESS && i < executable->kernels->len; i++) {
        const ExecutableKernel *kernel = executable_kernel(executable, i);
        if (kernel->threads_per_item && (!kernel->library_call || executable->states->len))
            result = load_kernel(driver, *code, i, log);
    }
    return result;
}

static CudaResult load_if_waiting(const CudaDriver *driver, const CudaCode *code, uint32_t kernel) {
    if (!executable_kernel(code->executable, kernel)->library_call)
        return DRIVER_SUCCESS;
    mutex_lock(&code->parts->lock);
    CudaResult result =
        code->kernels[kernel].function ? DRIVER_SUCCESS : load_kernel(driver, code, kernel, NULL);
    mutex_unlock(&code->parts->lock);
    return result;
}

CudaResult modules_kernel(const CudaDriver *driver, const CudaCode *code, uint32_t kernel,
                          LoadedKernel *loaded) {
    CudaResult result = load_if_waiting(driver, code, kernel);
    if (result == DRIVER_SUCCESS)
        *loaded = code->kernels[kernel];
    return result;
}

void modules_unload(const CudaDriver *driver, CudaCode *code) {
    PtxParts *parts = code->parts;
    for (size_t i = 0; parts->texts[i]; i++)
        if (parts->loaded[i].module)
            driver->module_unload(parts->loaded[i].module);
    pthread_mutex_destroy(&parts->lock);
    g_strfreev(parts->texts);
    g_free(parts->loaded);
    g_free(parts->homes);
    g_free(parts);
    g_free(code->kernels);
    g_free(code);
}

#include "runtime/cuda/modules.h"

#include "runtime/device/backend.h"
#include "support/diagnostics.h"
#include "support/fork.h"

#include <string.h>

enum { JIT_LOG_BYTES = 2048 };

struct PtxParts {
    char **texts;
    PtxTarget card;
    CudaModule *modules; /* by part; NULL until it is loaded */
    uint32_t *homes;     /* by kernel: its part */
    pthread_mutex_t lock;
};

/* PTX 7.N came no earlier than CUDA 11.N, 8.N than 12.N, and so on. Every driver that starts is of
 * CUDA 11 or later. */
enum { CUDA_AFTER_PTX = 40 };

PtxTarget modules_card_target(const CudaDriver *driver, int card) {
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
    PtxTarget actual = modules_card_target(driver, card);
    return suits_card(wanted.capability, actual.capability, name, diagnostics) &&
           suits_driver(wanted.version, actual.version, name, diagnostics);
}

/* The parts hold the kernels in order. */
static PtxParts *parts_new(const DpExecutable *executable, PtxTarget card) {
    PtxParts *parts = g_new(PtxParts, 1);
    parts->card = card;
    parts->texts = ptx_split(executable->ptx ? executable->ptx : "");
    parts->modules = g_new0(CudaModule, g_strv_length(parts->texts));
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
    g_autofree char *text = ptx_for_card(parts->texts[part], parts->card);
    CudaResult result = driver->module_load(&module, text, G_N_ELEMENTS(options), options, values);
    if (result == DRIVER_SUCCESS)
        parts->modules[part] = module;
    else if (log)
        g_string_append(log, g_strchomp(said));
    return result;
}

static CudaResult load_kernel(const CudaDriver *driver, const CudaCode *code, uint32_t kernel,
                              GString *log) {
    PtxParts *parts = code->parts;
    uint32_t part = parts->homes[kernel];
    CudaResult result = parts->modules[part] ? DRIVER_SUCCESS : load_part(driver, parts, part, log);
    return result == DRIVER_SUCCESS
               ? driver->module_function(&code->functions[kernel], parts->modules[part],
                                         executable_kernel(code->executable, kernel)->name)
               : result;
}

CudaResult modules_load(const CudaDriver *driver, PtxTarget card, const DpExecutable *executable,
                        CudaCode **code, GString *log) {
    *code = g_new(CudaCode, 1);
    **code = (CudaCode){executable, parts_new(executable, card),
                        g_new0(CudaFunction, (size_t)executable->kernels->len + 1)};
    CudaResult result = DRIVER_SUCCESS;
    for (uint32_t i = 0; result == DRIVER_SUCCESS && i < executable->kernels->len; i++) {
        const ExecutableKernel *kernel = executable_kernel(executable, i);
        if (kernel->threads_per_item && !kernel->library_call)
            result = load_kernel(driver, *code, i, log);
    }
    return result;
}

static CudaResult load_if_waiting(const CudaDriver *driver, const CudaCode *code, uint32_t kernel) {
    if (!executable_kernel(code->executable, kernel)->library_call)
        return DRIVER_SUCCESS;
    mutex_lock(&code->parts->lock);
    CudaResult result =
        code->functions[kernel] ? DRIVER_SUCCESS : load_kernel(driver, code, kernel, NULL);
    mutex_unlock(&code->parts->lock);
    return result;
}

CudaResult modules_function(const CudaDriver *driver, const CudaCode *code, uint32_t kernel,
                            CudaFunction *function) {
    CudaResult result = load_if_waiting(driver, code, kernel);
    if (result == DRIVER_SUCCESS)
        *function = code->functions[kernel];
    return result;
}

void modules_unload(const CudaDriver *driver, CudaCode *code) {
    PtxParts *parts = code->parts;
    for (size_t i = 0; parts->texts[i]; i++)
        if (parts->modules[i])
            driver->module_unload(parts->modules[i]);
    pthread_mutex_destroy(&parts->lock);
    g_strfreev(parts->texts);
    g_free((void *)parts->modules);
    g_free(parts->homes);
    g_free(parts);
    g_free((void *)code->functions);
    g_free(code);
}

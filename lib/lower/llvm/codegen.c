#include "lower/llvm/codegen.h"

#include "lower/llvm/link.h"
#include "lower/llvm/nest.h"
#include "lower/llvm/units.h"
#include "runtime/format/ptx.h"

struct Codegen {
    DpExecutable *executable;
    bool emulation;
    bool uses_amx; /* in some kernel so far */
    Target host;
    Target cuda;
    Target variants[FOR_WARP_GROUPS]; /* for kernels that use tensor cores, oldest first */
    unsigned variant_count;
    GPtrArray *host_units;
    GPtrArray *cuda_units;
};

/* An architecture that was named gets only the variants that are for the same cards. */
static void choose_variants(Codegen *codegen, const char *architecture) {
    for (TensorCores kind = codegen->cuda.tensor_cores + 1; kind <= FOR_WARP_GROUPS; kind++) {
        Target *variant = &codegen->variants[codegen->variant_count];
        target_init_tensor_cores(variant, kind);
        if (!architecture || g_str_has_prefix(variant->processor, architecture))
            codegen->variant_count++;
        else
            target_clear(variant);
    }
}

Codegen *codegen_new(DpExecutable *executable, const CodegenOptions *options,
                     DpDiagnostics *diagnostics) {
    Codegen *codegen = g_new0(Codegen, 1);
    codegen->executable = executable;
    codegen->emulation = options->emulation;
    codegen->host_units = units_new();
    codegen->cuda_units = units_new();
    if (!target_init_host(&codegen->host, options->cpu_target, diagnostics) ||
        !target_init_cuda(&codegen->cuda, options->cuda_arch, diagnostics)) {
        codegen_free(codegen);
        return NULL;
    }
    choose_variants(codegen, options->cuda_arch);
    g_free(executable->cpu_target);
    executable->cpu_target = g_strdup(codegen->host.processor);
    g_free(executable->cpu_features);
    executable->cpu_features = g_strdup(codegen->host.features);
    return codegen;
}

void codegen_free(Codegen *codegen) {
    if (!codegen)
        return;
    target_clear(&codegen->host);
    target_clear(&codegen->cuda);
    for (unsigned i = 0; i < codegen->variant_count; i++)
        target_clear(&codegen->variants[i]);
    g_ptr_array_unref(codegen->host_units);
    g_ptr_array_unref(codegen->cuda_units);
    g_free(codegen);
}

/* The driver is spared a kernel that a library takes over: see runtime/cuda/modules.h. A variant
 * stands for a whole part, so its kernel is alone in one too. */
static void add_cuda_code(Codegen *codegen, const ScheduledKernel *scheduled) {
    const Kernel *kernel = &scheduled->expanded;
    const Schedule *schedule = &scheduled->schedule;
    unsigned variants = codegen->variant_count;
    while (variants && codegen->variants[variants - 1].tensor_cores > best_tensor_cores(schedule))
        variants--;
    for (unsigned i = 0; i <= variants; i++) {
        const Target *target = i ? &codegen->variants[i - 1] : &codegen->cuda;
        emit_kernel(
            target,
            units_open_module(codegen->cuda_units, target, kernel->library_call || variants),
            scheduled->name, kernel, schedule);
    }
}

static void list_byte_features(Codegen *codegen, const Schedule *schedule) {
    codegen->uses_amx |= uses_amx(&codegen->host, schedule);
    g_free(codegen->executable->cpu_features);
    codegen->executable->cpu_features =
        target_features_for_bytes(&codegen->host, codegen->uses_amx);
}

static void add_kernel(Codegen *codegen, const ScheduledKernel *scheduled) {
    const Kernel *kernel = &scheduled->expanded;
    const Schedule *schedule = &scheduled->schedule;
    ExecutableKernel entry = {.name = g_strdup(scheduled->name),
                              .tensor_count = kernel->tensor_count,
                              .size_count = kernel->size_count,
                              .host_offset = NO_HOST_CODE,
                              .grain = schedule->grain,
                              .threads_per_item = schedule->threads_per_item,
                              .library_call = kernel->library_call};
    if (schedule->for_cuda)
        add_cuda_code(codegen, scheduled);
    if (!schedule->for_cuda || codegen->emulation)
        emit_kernel(&codegen->host, units_open_module(codegen->host_units, &codegen->host, false),
                    entry.name, kernel, schedule);
    if (uses_vnni(&codegen->host, schedule))
        list_byte_features(codegen, schedule);
    g_array_append_val(codegen->executable->kernels, entry);
}

void codegen_add(Codegen *codegen, const KernelTable *table) {
    for (uint32_t i = 0; i < table->kernels->len; i++)
        add_kernel(codegen, kernel_table_at(table, i));
    for (uint32_t i = 0; i < table->library_calls->len; i++)
        g_array_append_vals(codegen->executable->library_calls, table->library_calls->pdata[i], 1);
}

static void append_units(const GPtrArray *units, GString *out) {
    for (guint i = 0; i < units->len; i++) {
        char *text = LLVMPrintModuleToString(((const Unit *)units->pdata[i])->module);
        g_string_append(out, text);
        LLVMDisposeMessage(text);
    }
}

char *codegen_to_text(const Codegen *codegen) {
    GString *out = g_string_new(NULL);
    append_units(codegen->host_units, out);
    append_units(codegen->cuda_units, out);
    return g_string_free(out, FALSE);
}

static bool finish_host(Codegen *codegen, DpDiagnostics *diagnostics) {
    DpExecutable *executable = codegen->executable;
    g_autoptr(GHashTable) offsets = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GByteArray) image = g_byte_array_new();
    for (guint i = 0; i < codegen->host_units->len; i++) {
        const Unit *unit = codegen->host_units->pdata[i];
        if (!link_object(image, unit->code, offsets, diagnostics))
            return false;
    }
    executable->host_code = g_byte_array_free_to_bytes(g_steal_pointer(&image));
    for (guint i = 0; i < executable->kernels->len; i++) {
        ExecutableKernel *kernel = &g_array_index(executable->kernels, ExecutableKernel, i);
        gpointer offset = NULL;
        if (g_hash_table_lookup_extended(offsets, kernel->name, NULL, &offset))
            kernel->host_offset = GPOINTER_TO_UINT(offset);
    }
    return true;
}

static char *join_ptx(const Codegen *codegen) {
    GString *whole = g_string_new(NULL);
    for (guint i = 0; i < codegen->cuda_units->len; i++) {
        const Unit *unit = codegen->cuda_units->pdata[i];
        g_autofree char *text =
            g_strndup(g_bytes_get_data(unit->code, NULL), g_bytes_get_size(unit->code));
        (unit->target == &codegen->cuda ? ptx_append_part : ptx_append_variant)(whole, text);
    }
    return g_string_free(whole, FALSE);
}

bool codegen_finish(Codegen *codegen, DpDiagnostics *diagnostics) {
    if (!units_compile(codegen->host_units, codegen->cuda_units, diagnostics))
        return false;
    if (codegen->cuda_units->len)
        codegen->executable->ptx = join_ptx(codegen);
    return !codegen->host_units->len || finish_host(codegen, diagnostics);
}

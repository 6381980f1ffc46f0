#include "kernel/lowered.h"

#include "ir/passes/passes.h"

LoweredModule *lowered_module_new(const DpModule *planned, bool merges_matmuls,
                                  const SizeOptions *options, DpDiagnostics *diagnostics) {
    DpModule *module = module_optimize(planned, merges_matmuls, diagnostics);
    if (!module)
        return NULL;
    LoweredModule *lowered = g_new0(LoweredModule, 1);
    lowered->module = module;
    lowered_module_redo(lowered, (KernelOptions){0}, options);
    return lowered;
}

void lowered_module_redo(LoweredModule *lowered, KernelOptions kernels,
                         const SizeOptions *options) {
    graph_sizes_free(lowered->sizes);
    kernel_program_free(lowered->program);
    lowered->program = kernel_program_new(lowered->module, kernels);
    lowered->sizes = graph_sizes_new(lowered->program, options);
}

void lowered_module_free(LoweredModule *lowered) {
    if (!lowered)
        return;
    graph_sizes_free(lowered->sizes);
    kernel_program_free(lowered->program);
    dp_module_free(lowered->module);
    g_free(lowered);
}

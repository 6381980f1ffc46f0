#include "kernel/lowered.h"

#include "ir/passes/passes.h"

LoweredModule *lowered_module_new(const DpModule *planned, bool merges_matmuls,
                                  const SizeOptions *options, DpDiagnostics *diagnostics) {
    DpModule *module = module_optimize(planned, merges_matmuls, diagnostics);
    if (!module)
        return NULL;
    LoweredModule *lowered = g_new(LoweredModule, 1);
    lowered->module = module;
    lowered->program = kernel_program_new(module, (KernelOptions){0});
    lowered->sizes = graph_sizes_new(lowered->program, options);
    return lowered;
}

void lowered_module_free(LoweredModule *lowered) {
    if (!lowered)
        return;
    graph_sizes_free(lowered->sizes);
    kernel_program_free(lowered->program);
    dp_module_free(lowered->module);
    g_free(lowered);
}

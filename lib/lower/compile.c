/* The pipeline from a plan to an executable: passes, kernels, buffers, code and bytecode. */
#include "ir/origin.h"
#include "ir/passes/passes.h"
#include "ir/passes/verify.h"
#include "kernel/timeline.h"
#include "lower/llvm/codegen.h"
#include "lower/lowering.h"
#include "lower/options.h"
#include "planner/module/plan.h"
#include "support/diagnostics.h"

typedef struct {
    const DpPlan *plan;
    const DpCompileOptions *options;
    DpDiagnostics *diagnostics;
    DpModule *module; /* after the passes */
    KernelProgram *program;
    DpExecutable *executable;
    Codegen *codegen;
} Compilation;

static Compilation compilation_new(const DpPlan *plan, const DpCompileOptions *options,
                                   DpDiagnostics *diagnostics) {
    static const DpCompileOptions DEFAULTS = {0};
    return (Compilation){plan, options ? options : &DEFAULTS, diagnostics,
                         .executable = executable_new()};
}

static void compilation_clear(Compilation *compilation) {
    codegen_free(compilation->codegen);
    dp_executable_free(compilation->executable);
    kernel_program_free(compilation->program);
    dp_module_free(compilation->module);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Compilation, compilation_clear)

static bool run_passes(Compilation *compilation) {
    const DpModule *planned = dp_plan_result(compilation->plan);
    const DpPipeline *pipeline = compilation->options->pipeline;
    DpDiagnostics *diagnostics = compilation->diagnostics;
    if (!mappings_check(planned->store->mappings, diagnostics) ||
        !module_check_runnable(planned, diagnostics))
        return false;
    compilation->module = pipeline ? dp_pipeline_run(pipeline, planned, diagnostics)
                                   : module_optimize(planned, true, diagnostics);
    return compilation->module && module_verify(compilation->module, "the passes", diagnostics);
}

static KernelProgram *make_program(const Compilation *compilation, bool fuses_for_tf32) {
    KernelOptions options = {compilation->options->tf32, fuses_for_tf32,
                             compilation->plan->chosen.stores_early};
    KernelProgram *program = kernel_program_new(compilation->module, options);
    kernel_program_plan_buffers(program, compilation->plan->chosen.storage);
    return program;
}

static bool fits_budgets(const DpPlan *plan, const KernelProgram *program) {
    g_autoptr(GraphSizes) sizes = graph_sizes_new(program, &plan->walk.size_options);
    g_autofree uint64_t *peaks = program_peaks(program, sizes);
    return peaks_fit_budgets(plan->walk.problem, program->module->devices, peaks);
}

/* The plan was made without knowing of TF32, for which fusion may store more to go faster. */
static bool make_kernels(Compilation *compilation) {
    const DpPlan *plan = compilation->plan;
    compilation->program = make_program(compilation, compilation->options->tf32);
    if (compilation->options->tf32 && !compilation->options->pipeline &&
        plan->walk.problem->budgets->len && !fits_budgets(plan, compilation->program)) {
        kernel_program_free(compilation->program);
        compilation->program = make_program(compilation, false);
    }
    return program_check_runnable(compilation->program, compilation->diagnostics);
}

static bool describe_interface(const Compilation *compilation) {
    const DpModule *module = compilation->module;
    DpExecutable *executable = compilation->executable;
    device_table_free(executable->devices);
    executable->devices = device_table_copy(module->devices);
    mappings_add_all(executable->mappings, module->store->mappings);
    return lower_signature(module, executable, compilation->diagnostics);
}

static void count_arguments(const KernelProgram *program, const GraphSizes *sizes,
                            MemoryPlan *plans) {
    LivenessContext context = liveness_context_new(program, sizes);
    Liveness main = liveness_of_graph(&context, program->function_graphs[program->module->main]);
    for (uint32_t i = 0; i < main.ranges->len; i++) {
        const LiveRange *range = liveness_range(&main, i);
        MemoryPlan *plan = &plans[range->device];
        if (range->kind == BUFFER_PARAMETER && plan->budget)
            plan->arguments = bytes_add(plan->arguments, range->bytes);
    }
    liveness_clear(&main);
    liveness_context_clear(&context);
}

/* From these the runtime knows how much of each budget its tensors will leave. */
static void describe_memory(const Compilation *compilation) {
    const DpPlan *plan = compilation->plan;
    if (!plan->walk.problem->budgets->len)
        return;
    GArray *plans = compilation->executable->memory_plans;
    g_autoptr(GraphSizes) sizes = graph_sizes_new(compilation->program, &plan->walk.size_options);
    g_autofree uint64_t *peaks = program_peaks(compilation->program, sizes);
    DeviceId planned_devices = device_table_count(dp_plan_result(plan)->devices);
    for (DeviceId id = 0; id < device_table_count(compilation->module->devices); id++) {
        uint64_t budget =
            id < planned_devices ? problem_shared_budget(plan->walk.problem, id) : UNLIMITED;
        MemoryPlan memory = {0};
        if (budget != UNLIMITED)
            memory = (MemoryPlan){budget, .peak = peaks[id]};
        g_array_append_val(plans, memory);
    }
    count_arguments(compilation->program, sizes, &g_array_index(plans, MemoryPlan, 0));
}

static bool emit_kernels(Compilation *compilation) {
    const DpCompileOptions *options = compilation->options;
    CodegenOptions target = {options->cpu_target, options->cuda_arch, !options->without_emulation};
    compilation->codegen = codegen_new(compilation->executable, &target, compilation->diagnostics);
    if (compilation->codegen)
        codegen_add(compilation->codegen, compilation->program->kernels);
    return compilation->codegen;
}

static bool reach_kernels(Compilation *compilation) {
    return run_passes(compilation) && describe_interface(compilation) && make_kernels(compilation);
}

DpExecutable *dp_compile(const DpPlan *plan, const DpCompileOptions *options,
                         DpDiagnostics *diagnostics) {
    g_auto(Compilation) compilation = compilation_new(plan, options, diagnostics);
    if (!reach_kernels(&compilation) || !emit_kernels(&compilation))
        return NULL;
    DpExecutable *executable = compilation.executable;
    g_autofree uint32_t *constants = lower_constants(compilation.program, executable, diagnostics);
    if (!constants)
        return NULL;
    describe_memory(&compilation);
    lower_functions(compilation.program, constants, executable);
    bool done = codegen_finish(compilation.codegen, diagnostics) &&
                mappings_check(executable->mappings, diagnostics) &&
                executable_verify(executable, diagnostics);
    return done ? g_steal_pointer(&compilation.executable) : NULL;
}

char *dp_compile_to_text(const DpPlan *plan, const DpCompileOptions *options, DpLevel level,
                         DpDiagnostics *diagnostics) {
    if (level != DP_LEVEL_KERNELS && level != DP_LEVEL_LLVM) {
        diagnostics_error(diagnostics, "unsupported", "%d is not a level of the IR", (int)level);
        return NULL;
    }
    g_auto(Compilation) compilation = compilation_new(plan, options, diagnostics);
    if (!reach_kernels(&compilation))
        return NULL;
    if (level == DP_LEVEL_KERNELS)
        return kernel_program_to_text(compilation.program);
    return emit_kernels(&compilation) ? codegen_to_text(compilation.codegen) : NULL;
}

/* The pipeline from a plan to an executable. */
#include "ir/origin.h"
#include "ir/passes/folder.h"
#include "ir/passes/passes.h"
#include "ir/passes/verify.h"
#include "lower/lowering.h"
#include "planner/module/plan.h"

#include <devplan/compile.h>

struct DpCompileOptions {
    char *cpu_target;
    char *cuda_arch;
    bool without_emulation;
    bool tf32;
    const DpPipeline *pipeline;
};

DpCompileOptions *dp_compile_options_new(void) {
    return g_new0(DpCompileOptions, 1);
}

void dp_compile_options_free(DpCompileOptions *options) {
    if (!options)
        return;
    g_free(options->cpu_target);
    g_free(options->cuda_arch);
    g_free(options);
}

void dp_compile_options_set_cpu_target(DpCompileOptions *options, const char *name) {
    g_free(options->cpu_target);
    options->cpu_target = g_strdup(name);
}

void dp_compile_options_set_cuda_arch(DpCompileOptions *options, const char *name) {
    g_free(options->cuda_arch);
    options->cuda_arch = g_strdup(name);
}

void dp_compile_options_set_tf32(DpCompileOptions *options, bool tf32) {
    options->tf32 = tf32;
}

void dp_compile_options_set_emulation(DpCompileOptions *options, bool emulation) {
    options->without_emulation = !emulation;
}

void dp_compile_options_set_pipeline(DpCompileOptions *options, const DpPipeline *pipeline) {
    options->pipeline = pipeline;
}

uint32_t lowering_function(Lowering *lowering, FunctionId id) {
    if (lowering->function_indices[id] == NO_ID) {
        lowering->function_indices[id] = lowering->queue->len;
        ids_push(lowering->queue, id);
    }
    return lowering->function_indices[id];
}

uint32_t lowering_message(Lowering *lowering, char *text) {
    g_ptr_array_add(lowering->executable->messages, text);
    return lowering->executable->messages->len - 1;
}

static char *function_name(const DpModule *module, FunctionId id) {
    if (id == NO_ID)
        return g_strdup("entry");
    const Function *function = module_function(module, id);
    return function->name
               ? g_strdup(function->name)
               : g_strdup_printf("fn_line_%u", place_line(module_place(module, function->range)));
}

static void lower_function(Lowering *lowering, FunctionId id) {
    g_auto(Listing) listing;
    if (id == NO_ID)
        translate_packing_entry(lowering, &listing);
    else
        translate_function(lowering, id, &listing);
    if (!lowering->failed)
        lowering_schedule(lowering, &listing);
    if (lowering->failed)
        return;
    listing_plan_memory(&listing);
    ExecutableFunction function = {.name = function_name(lowering->module, id),
                                   .code = ids_new(),
                                   .origins = g_array_new(FALSE, FALSE, sizeof(Origin))};
    assembler_run(lowering->assembler, &listing, &function);
    for (uint32_t i = 0; i < function.origins->len; i++) {
        uint32_t *origin = &g_array_index(function.origins, Origin, i).message;
        if (*origin != NO_ID)
            *origin = lowering_message(lowering, lowering_describe(lowering->module, *origin));
    }
    g_array_append_val(lowering->executable->functions, function);
}

static bool has_unknown_sizes(const DpModule *module) {
    for (NodeId id = 0; id < module->nodes->len; id++) {
        const Type *type = module_node(module, id)->type;
        if (type->kind == TYPE_TENSOR ? type_element_count(type) == DP_UNKNOWN_SIZE
                                      : type_byte_count(type, 1).estimated)
            return true;
    }
    return false;
}

static bool lower_module(const DpModule *module, const DpCompileOptions *options, bool thrifty,
                         DpExecutable *executable, DpDiagnostics *diagnostics) {
    g_autoptr(GArray) computed = constants_copy(module->constants);
    if (!constants_compute(computed, module->store, diagnostics))
        return false;
    g_autofree uint32_t *first_equal = constants_number(computed);
    CodegenOptions target = {options->cpu_target, options->cuda_arch, !options->without_emulation};
    Codegen *codegen = codegen_new(executable, &target, diagnostics);
    if (!codegen)
        return false;
    g_autoptr(GHashTable) constants = g_hash_table_new(NULL, NULL);
    g_autofree uint32_t *function_indices = ids_unset(module->functions->len);
    g_autoptr(GArray) queue = ids_new();
    g_autofree const Lowered **values = g_new0(const Lowered *, (size_t)module->nodes->len + 1);
    Lowering lowering = {
        .module = module,
        .settings = {.devices = module->devices, .tf32 = options->tf32, .thrifty = thrifty},
        .executable = executable,
        .diagnostics = diagnostics,
        .pool = expr_pool_new(),
        .codegen = codegen,
        .assembler = assembler_new(executable),
        .computed = computed,
        .first_equal = first_equal,
        .constants = constants,
        .function_indices = function_indices,
        .queue = queue,
        .captures = module_find_captures(module),
        .values = values,
        .has_unknown_sizes = has_unknown_sizes(module),
    };
    lowering.failed = !lowering_declare_entry(&lowering);
    for (uint32_t index = 0; !lowering.failed && index < queue->len; index++)
        lower_function(&lowering, ids_at(queue, index));
    bool done = !lowering.failed && codegen_finish(codegen, diagnostics);

    for (FunctionId id = 0; id < module->functions->len; id++)
        g_array_unref(lowering.captures[id]);
    g_free(lowering.captures);
    assembler_free(lowering.assembler);
    codegen_free(codegen);
    expr_pool_free(lowering.pool);
    return done;
}

static DpModule *transform(const DpModule *module, const DpCompileOptions *options, bool thrifty,
                           DpDiagnostics *diagnostics) {
    if (options->pipeline)
        return dp_pipeline_run(options->pipeline, module, diagnostics);
    if (!thrifty)
        return module_optimize(module, true, diagnostics);
    /* The other passes keep a value for longer, to save computing or copying it again. */
    DpPipeline *standard = dp_pipeline_new();
    dp_pipeline_add_builtin(standard, "inline", NULL);
    dp_pipeline_add_builtin(standard, "remove-dead-code", NULL);
    DpModule *transformed = dp_pipeline_run(standard, module, diagnostics);
    dp_pipeline_free(standard);
    return transformed;
}

static void record_budgets(const DpPlan *plan, DpExecutable *executable) {
    for (DeviceId id = 0; id < device_table_count(plan->result->devices); id++) {
        uint64_t budget = problem_shared_budget(plan->walk.problem, id);
        g_array_append_vals(executable->budgets, &(uint64_t){budget == UNLIMITED ? 0 : budget}, 1);
    }
}

DpExecutable *dp_compile(const DpPlan *plan, const DpCompileOptions *options,
                         DpDiagnostics *diagnostics) {
    static const DpCompileOptions DEFAULTS = {0};
    options = options ? options : &DEFAULTS;
    if (!mappings_check(dp_plan_result(plan)->store->mappings, diagnostics) ||
        !module_check_runnable(dp_plan_result(plan), diagnostics))
        return NULL;
    bool thrifty = plan->walk.problem->budgets->len > 0;
    g_autoptr(DpModule) module = transform(dp_plan_result(plan), options, thrifty, diagnostics);
    if (!module || !module_verify(module, "the passes", diagnostics))
        return NULL;

    DpExecutable *executable = executable_new();
    device_table_free(executable->devices);
    executable->devices = device_table_copy(module->devices);
    mappings_add_all(executable->mappings, module->store->mappings);
    if (thrifty)
        record_budgets(plan, executable);
    if (lower_module(module, options, thrifty, executable, diagnostics) &&
        mappings_check(executable->mappings, diagnostics) &&
        executable_verify(executable, diagnostics))
        return executable;
    dp_executable_free(executable);
    return NULL;
}

/* Random programs give what the reference gives, under each policy, optimised and not.
 * DEVPLAN_SEEDS=FIRST-LAST runs those seeds in place of the usual few. */
#include "common/held_device.h"
#include "common/programs.h"
#include "ir/formula/scalar.h"
#include "lower/differential/reference.h"
#include "lower/differential/sample.h"

#include <math.h>

enum { USUAL_SEEDS = 36, SEEDS_ON_GPU = 60 };

/* One way to plan, compile and run. */
typedef struct {
    const char *name;
    DpPolicy policy;
    bool on_host;  /* by default */
    bool is_plain; /* no passes */
    bool has_budget;
} Variant;

typedef struct {
    uint32_t seed;
    Hardware hardware;
    Sample sample;
    DpModule *module;
    GPtrArray *arguments;
    Reference reference;
    DpDiagnostics *diagnostics;
    GHashTable *tried; /* the texts of the plans that have been run optimised */
    unsigned runs;
} Trial;

G_GNUC_PRINTF(3, 4)
static void report(const Trial *trial, const char *variant, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *problem = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *errors = dp_diagnostics_to_text(trial->diagnostics, DP_SEVERITY_ERROR, false);
    g_printerr("seed %u, %s: %s\n%s(each %%w is bound as a constant)\n%s\n", trial->seed, variant,
               problem, errors, trial->sample.text);
    cr_expect_fail("seed %u, %s: %s", trial->seed, variant, problem);
}

static char *type_of(const DpTensor *tensor) {
    return tensor_type_text(dp_tensor_dtype(tensor), dp_tensor_rank(tensor),
                            dp_tensor_dims(tensor));
}

static void compare(const Trial *trial, const char *variant, guint index, const DpTensor *got) {
    const DpTensor *wanted = trial->reference.results->pdata[index];
    g_autofree char *got_type = type_of(got);
    g_autofree char *wanted_type = type_of(wanted);
    if (!g_str_equal(got_type, wanted_type)) {
        report(trial, variant, "result %u is %s, not %s", index, got_type, wanted_type);
        return;
    }
    /* Large numbers may have cancelled, so it is the largest on the way that counts. */
    double noise = g_array_index(trial->sample.noises, double, index);
    double tolerance = noise * MAX(trial->reference.peak, 1);
    DpDType dtype = dp_tensor_dtype(wanted);
    for (size_t i = 0; !isinf(tolerance) && i < dp_tensor_bytes(got) / dp_dtype_size(dtype); i++) {
        uint64_t got_bits = scalar_load(dtype, dp_tensor_data(got), i);
        uint64_t wanted_bits = scalar_load(dtype, dp_tensor_data(wanted), i);
        double a = scalar_to_real(dtype, got_bits);
        double b = scalar_to_real(dtype, wanted_bits);
        if (got_bits == wanted_bits || (dtype_is_float(dtype) && fabs(a - b) <= tolerance))
            continue;
        report(trial, variant, "element %zu of result %u is %g, not within %g of %g", i, index, a,
               tolerance, b);
        return;
    }
}

/* The second run meets used memory, packed weights and graphs. */
static bool run_twice(Trial *trial, const char *variant, DpRuntime *runtime, DpProgram *program) {
    DpCall *call = dp_call_new(program);
    dp_call_set_move_arguments(call, true);
    for (guint i = 0; i < trial->arguments->len; i++)
        dp_call_add_argument(call, trial->arguments->pdata[i]);
    bool ran = true;
    for (int turn = 0; ran && turn < 2; turn++) {
        ran = dp_call_run(call, trial->diagnostics);
        for (guint i = 0; ran && i < trial->reference.results->len; i++) {
            DpTensor *result = dp_call_result(call, i);
            DpTensor *on_host = dp_tensor_to(result, runtime, "cpu", trial->diagnostics);
            ran = on_host != NULL;
            if (ran)
                compare(trial, variant, i, on_host);
            dp_tensor_free(on_host);
            dp_tensor_free(result);
        }
    }
    dp_call_free(call);
    return ran;
}

/* A bare runtime has no libraries and no graphs. */
static bool run(Trial *trial, const char *variant, const DpExecutable *executable, bool is_bare) {
    DpRuntimeOptions *options = dp_runtime_options_new();
    dp_runtime_options_set_emulate(options, trial->hardware == ON_EMULATED);
    dp_runtime_options_set_libraries(options, !is_bare);
    dp_runtime_options_set_graphs(options, !is_bare);
    dp_runtime_options_set_threads(options, trial->seed % 16 == 1 ? 2 : 1);
    DpRuntime *runtime = dp_runtime_new(options);
    DpProgram *program = dp_program_new(runtime, executable, trial->diagnostics);
    bool ran = program && run_twice(trial, variant, runtime, program);
    dp_program_free(program);
    dp_runtime_free(runtime);
    dp_runtime_options_free(options);
    return ran;
}

static DpExecutable *compile(Trial *trial, Variant variant, const DpPlan *plan) {
    DpCompileOptions *options = dp_compile_options_new();
    DpPipeline *no_passes = dp_pipeline_new();
    dp_compile_options_set_pipeline(options, variant.is_plain ? no_passes : NULL);
    dp_compile_options_set_emulation(options, trial->hardware == ON_EMULATED);
    DpExecutable *executable = dp_compile(plan, options, trial->diagnostics);
    dp_pipeline_free(no_passes);
    dp_compile_options_free(options);
    return executable;
}

static DpPlan *plan_for(Trial *trial, Variant variant) {
    g_autoptr(DpPlanOptions) options = dp_plan_options_new();
    dp_plan_options_set_policy(options, variant.policy);
    dp_plan_options_set_devices(options, "cpu,cuda:0", NULL);
    dp_plan_options_set_default_device(options, variant.on_host ? "cpu" : "cuda:0", NULL);
    if (variant.has_budget)
        dp_plan_options_set_budget(options, "cuda:0", UINT64_C(1) << 40, NULL);
    return dp_plan_module(trial->module, options, trial->diagnostics);
}

static void try_variant(Trial *trial, Variant variant) {
    dp_diagnostics_clear(trial->diagnostics);
    g_autoptr(DpPlan) plan = plan_for(trial, variant);
    if (!plan) {
        const char *code = dp_diagnostic_code(dp_diagnostics_get(trial->diagnostics, 0));
        if (variant.policy != DP_POLICY_STRICT || !g_str_equal(code, "device-conflict"))
            report(trial, variant.name, "it has no plan");
        return;
    }
    if (!variant.is_plain && !variant.has_budget &&
        !g_hash_table_add(trial->tried, dp_module_to_text(dp_plan_result(plan))))
        return;
    DpExecutable *executable = compile(trial, variant, plan);
    g_autofree char *bare_name = g_strconcat(variant.name, " without libraries", NULL);
    if (!executable || !run(trial, variant.name, executable, false) ||
        !run(trial, bare_name, executable, true))
        report(trial, variant.name, executable ? "it does not run" : "it does not compile");
    trial->runs++;
    dp_executable_free(executable);
}

/* Compiling takes nearly all the time, so a seed has only some of the variants. */
static void try_variants(Trial *trial) {
    bool on_host = trial->hardware != ON_GPU && trial->seed % 3;
    try_variant(trial, (Variant){"strict", DP_POLICY_STRICT, .on_host = on_host});
    try_variant(trial, (Variant){"repair", DP_POLICY_REPAIR, .on_host = on_host});
    try_variant(trial, (Variant){"cost", DP_POLICY_COST, .on_host = on_host});
    if (trial->seed % 8 == 0)
        try_variant(trial, (Variant){"no passes", DP_POLICY_REPAIR, on_host, .is_plain = true});
    if (trial->seed % 8 == 4)
        try_variant(trial, (Variant){"a budget", DP_POLICY_COST, on_host, .has_budget = true});
}

/* Returns how many executables it has run. */
static unsigned try_seed(uint32_t seed, Hardware hardware) {
    g_auto(Sample) sample = sample_generate(seed);
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    g_autoptr(GPtrArray) arguments = g_ptr_array_new();
    g_autoptr(GHashTable) tried = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(DpModule) module =
        dp_module_parse("random.relay", sample.text, strlen(sample.text), NULL, diagnostics);
    Trial trial = {seed,          hardware, sample, module, arguments, .diagnostics = diagnostics,
                   .tried = tried};
    if (!module || !sample_bind(&sample, module, arguments, diagnostics)) {
        report(&trial, "reading", "it is refused");
        return 0;
    }
    trial.reference = reference_run(module, (const DpTensor *const *)arguments->pdata);
    if (trial.reference.error)
        report(&trial, "the reference", "%s", trial.reference.error);
    else
        try_variants(&trial);
    reference_clear(&trial.reference);
    return trial.runs;
}

TEST_ON_DEVICES(differential, random_programs_agree_with_the_reference) {
    Seeds seeds = sample_seeds(hardware == ON_GPU ? SEEDS_ON_GPU : USUAL_SEEDS);
    DpRuntime *holder = test_hold_device(hardware);
    uint64_t runs = 0;
    for (uint64_t seed = seeds.first; seed <= seeds.last; seed++)
        runs += try_seed((uint32_t)seed, hardware);
    dp_runtime_free(holder);
    cr_assert_gt(runs, seeds.last - seeds.first);
}

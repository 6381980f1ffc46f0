#include "lower/library_pair.h"

#include "common/counts.h"
#include "ir/formula/scalar.h"
#include "runtime/cpu/dnnl.h"

#include <math.h>
#include <stdatomic.h>

void pair_require_library(Hardware hardware, const char *file) {
    if (hardware == ON_GPU) {
        test_require_gpu();
        if (!library_open(file))
            cr_skip_test("%s was not found", file);
        return;
    }
    Dnnl dnnl;
    if (!dnnl_open(&dnnl))
        cr_skip_test("oneDNN was not found");
    dnnl_close(&dnnl);
}

DpTensor *pair_random_tensor(DpDType dtype, const char *shape, int64_t unknown) {
    static atomic_uint seed;
    g_auto(GStrv) sizes = g_strsplit(shape, ",", -1);
    g_autoptr(GRand) random = g_rand_new_with_seed(seed++);
    int64_t dims[DP_MAX_RANK];
    size_t rank = 0;
    size_t count = 1;
    for (; sizes[rank]; rank++) {
        dims[rank] = *sizes[rank] == '?' ? unknown : g_ascii_strtoll(sizes[rank], NULL, 10);
        count *= (size_t)dims[rank];
    }
    g_autofree void *data = g_malloc_n(count, dp_dtype_size(dtype));
    for (size_t i = 0; i < count; i++)
        scalar_store_real(dtype, data, i, g_rand_double_range(random, -1, 1));
    return dp_tensor_new(dtype, rank, dims, data, NULL);
}

static bool is_constant(const char *parameter) {
    return *parameter == 'w' || *parameter == 'b';
}

DpModule *pair_module(const Case *test, DpDType dtype) {
    g_auto(GStrv) parameters = g_strsplit(test->parameters, "; ", -1);
    g_autoptr(GString) text = g_string_new("def @main(");
    for (char **each = parameters; *each; each++)
        g_string_append_printf(text, "%s%%%c: Tensor[(%s), %s]", each == parameters ? "" : ", ",
                               **each, *each + 2, dp_dtype_name(dtype));
    g_string_append_printf(text, ") { %s }", test->body);
    DpModule *module = test_parse(text->str);
    for (char **each = parameters; *each; each++) {
        if (!is_constant(*each))
            continue;
        DpTensor *value = pair_random_tensor(dtype, *each + 2, 0);
        cr_assert(dp_module_bind_parameter(module, (char[]){**each, '\0'}, dtype,
                                           dp_tensor_rank(value), dp_tensor_dims(value),
                                           dp_tensor_data(value), NULL));
        dp_tensor_free(value);
    }
    return module;
}

void pair_load(Fixture *fixture, const DpExecutable *executable, bool libraries) {
    DpRuntimeOptions *options = dp_runtime_options_new();
    dp_runtime_options_set_libraries(options, libraries);
    dp_runtime_options_set_threads(options, 2);
    *fixture = (Fixture){.diagnostics = dp_diagnostics_new(), .runtime = dp_runtime_new(options)};
    dp_runtime_options_free(options);
    fixture->program = dp_program_new(fixture->runtime, executable, fixture->diagnostics);
    ASSERT_OK(fixture->program, fixture->diagnostics);
    fixture->call = dp_call_new(fixture->program);
}

DpExecutable *pair_compile(DpModule *module, const char *device, bool tf32, uint64_t budget) {
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    g_autoptr(DpPlanOptions) planning = dp_plan_options_new();
    dp_plan_options_set_default_device(planning, device, NULL);
    if (budget) {
        dp_plan_options_set_policy(planning, DP_POLICY_COST);
        dp_plan_options_set_budget(planning, device, budget, NULL);
    }
    DpPlan *plan = dp_plan_module(module, planning, diagnostics);
    ASSERT_OK(plan, diagnostics);
    DpCompileOptions *options = dp_compile_options_new();
    dp_compile_options_set_emulation(options, false);
    dp_compile_options_set_tf32(options, tf32);
    /* The standard passes would lay the convolutions out anew. */
    DpPipeline *pipeline = dp_pipeline_new();
    dp_compile_options_set_pipeline(options, pipeline);
    DpExecutable *executable = dp_compile(plan, options, diagnostics);
    ASSERT_OK(executable, diagnostics);
    dp_pipeline_free(pipeline);
    dp_compile_options_free(options);
    dp_plan_free(plan);
    dp_module_free(module);
    return executable;
}

Pair pair_new(const Case *test, DpDType dtype, Hardware hardware, bool tf32) {
    Pair pair = {.test = test, .dtype = dtype};
    DpExecutable *executable =
        pair_compile(pair_module(test, dtype), hardware == ON_GPU ? "cuda:0" : "cpu", tf32, 0);
    pair_load(&pair.with, executable, true);
    pair_load(&pair.without, executable, false);
    pair.with.executable = executable;
    return pair;
}

void pair_clear(Pair *pair) {
    fixture_clear(&pair->with);
    fixture_clear(&pair->without);
}

double pair_element(const DpTensor *tensor, size_t position) {
    DpDType dtype = dp_tensor_dtype(tensor);
    return scalar_to_real(dtype, scalar_load(dtype, dp_tensor_data(tensor), position));
}

/* The largest difference between the results, over their largest element. */
static double difference(Pair *pair) {
    DpTensor *got = fixture_result(&pair->with, 0);
    DpTensor *expected = fixture_result(&pair->without, 0);
    double worst = 0;
    double largest = 0;
    for (size_t i = 0; i < dp_tensor_bytes(got) / dp_dtype_size(pair->dtype); i++) {
        double error = fabs(pair_element(got, i) - pair_element(expected, i));
        worst = isnan(error) ? INFINITY : MAX(worst, error);
        largest = MAX(largest, fabs(pair_element(expected, i)));
    }
    dp_tensor_free(got);
    dp_tensor_free(expected);
    return worst / largest;
}

double pair_run(Pair *pair, int64_t size) {
    g_auto(GStrv) parameters = g_strsplit(pair->test->parameters, "; ", -1);
    for (char **each = parameters; *each; each++) {
        if (is_constant(*each))
            continue;
        DpTensor *value = pair_random_tensor(pair->dtype, *each + 2, size);
        dp_call_set_argument(pair->with.call, (char[]){**each, '\0'}, value);
        dp_call_set_argument(pair->without.call, (char[]){**each, '\0'}, value);
        dp_tensor_free(value);
    }
    dp_call_set_move_arguments(pair->with.call, true);
    dp_call_set_move_arguments(pair->without.call, true);
    ASSERT_OK(dp_call_run(pair->with.call, pair->with.diagnostics), pair->with.diagnostics);
    ASSERT_OK(dp_call_run(pair->without.call, pair->without.diagnostics),
              pair->without.diagnostics);
    return difference(pair);
}

unsigned pair_library_count(const Pair *pair) {
    return (unsigned)test_count(pair->with.call, "libraries", NULL);
}

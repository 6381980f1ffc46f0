#include "common/programs.h"

#include "ir/formula/scalar.h"

#include <math.h>

DpModule *test_parse(const char *text) {
    return test_parse_with(text, NULL);
}

DpModule *test_parse_with(const char *text, const DpOperator *op) {
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    DpParseOptions *options = dp_parse_options_new();
    if (op)
        dp_parse_options_add_operator(options, op);
    DpModule *module = dp_module_parse("test.relay", text, strlen(text), options, diagnostics);
    dp_parse_options_free(options);
    ASSERT_OK(module, diagnostics);
    return module;
}

char *test_read(const char *path) {
    char *text = NULL;
    cr_assert(g_file_get_contents(path, &text, NULL, NULL), "cannot read %s", path);
    return text;
}

DpRuntime *test_runtime(Hardware hardware) {
    DpRuntimeOptions *options = dp_runtime_options_new();
    dp_runtime_options_set_emulate(options, hardware == ON_EMULATED);
    if (hardware == ON_GPU)
        cr_assert(dp_runtime_options_bind(options, "cuda:1", "cuda:0", NULL));
    DpRuntime *runtime = dp_runtime_new(options);
    dp_runtime_options_free(options);
    return runtime;
}

void test_require_gpu(void) {
    DpDiagnostics *diagnostics = dp_diagnostics_new();
    DpRuntime *runtime = test_runtime(ON_GPU);
    char reason[256] = "";
    if (!dp_runtime_open(runtime, "cuda:0", diagnostics))
        g_strlcpy(reason, dp_diagnostic_message(dp_diagnostics_get(diagnostics, 0)), sizeof reason);
    dp_runtime_free(runtime);
    dp_diagnostics_free(diagnostics);
    if (*reason)
        cr_skip_test("no GPU: %s", reason);
}

Fixture fixture_new(const char *text, Hardware hardware) {
    return fixture_of(test_parse(text), hardware);
}

Fixture fixture_of(DpModule *module, Hardware hardware) {
    g_autoptr(DpPlanOptions) options = dp_plan_options_new();
    bool on_host = hardware == ON_CPU || hardware == ON_OLDEST_CPU;
    dp_plan_options_set_default_device(options, on_host ? "cpu" : "cuda:0", NULL);
    return fixture_planned(module, options, hardware);
}

Fixture fixture_planned(DpModule *module, const DpPlanOptions *options, Hardware hardware) {
    Fixture fixture = {
        .diagnostics = dp_diagnostics_new(), .module = module, .runtime = test_runtime(hardware)};
    fixture.plan = dp_plan_module(fixture.module, options, fixture.diagnostics);
    ASSERT_OK(fixture.plan, fixture.diagnostics);
    DpCompileOptions *compiling = dp_compile_options_new();
    dp_compile_options_set_emulation(compiling, hardware == ON_EMULATED);
    dp_compile_options_set_cpu_target(compiling, hardware == ON_OLDEST_CPU ? "x86-64" : NULL);
    fixture.executable = dp_compile(fixture.plan, compiling, fixture.diagnostics);
    dp_compile_options_free(compiling);
    ASSERT_OK(fixture.executable, fixture.diagnostics);
    fixture.program = dp_program_new(fixture.runtime, fixture.executable, fixture.diagnostics);
    ASSERT_OK(fixture.program, fixture.diagnostics);
    fixture.call = dp_call_new(fixture.program);
    return fixture;
}

void fixture_clear(Fixture *fixture) {
    dp_call_free(fixture->call);
    dp_program_free(fixture->program);
    dp_runtime_free(fixture->runtime);
    dp_executable_free(fixture->executable);
    dp_plan_free(fixture->plan);
    dp_module_free(fixture->module);
    dp_diagnostics_free(fixture->diagnostics);
}

bool fixture_try(Fixture *fixture, DpTensor **arguments, size_t count) {
    dp_diagnostics_clear(fixture->diagnostics);
    dp_call_clear_arguments(fixture->call);
    dp_call_set_move_arguments(fixture->call, true);
    for (size_t i = 0; i < count; i++) {
        dp_call_add_argument(fixture->call, arguments[i]);
        dp_tensor_free(arguments[i]);
    }
    return dp_call_run(fixture->call, fixture->diagnostics);
}

DpTensor *fixture_result(Fixture *fixture, size_t index) {
    DpTensor *result = dp_call_result(fixture->call, index);
    cr_assert_not_null(result, "there is no result %zu", index);
    DpTensor *on_host = dp_tensor_to(result, fixture->runtime, "cpu", fixture->diagnostics);
    dp_tensor_free(result);
    ASSERT_OK(on_host, fixture->diagnostics);
    return on_host;
}

DpTensor *test_tensor(const char *text) {
    size_t name_length = strcspn(text, " :");
    g_autofree char *name = g_strndup(text, name_length);
    DpDType dtype = DP_BOOL;
    cr_assert(dtype_parse(name, &dtype), "bad tensor: %s", text);
    int64_t dims[DP_MAX_RANK];
    size_t rank = 0;
    size_t count = 1;
    char *next = (char *)text + name_length;
    for (; *next != ':'; rank++) {
        dims[rank] = g_ascii_strtoll(next + 1, &next, 10);
        count *= (size_t)dims[rank];
    }
    next++;
    g_autofree uint64_t *data = g_new(uint64_t, count + 1);
    for (size_t i = 0; i < count; i++) {
        const char *start = next;
        scalar_store(dtype, data, i,
                     dtype_is_float(dtype) ? scalar_of_real(dtype, g_ascii_strtod(start, &next))
                                           : (uint64_t)g_ascii_strtoll(start, &next, 10));
        cr_assert_neq(start, next, "too few elements: %s", text);
    }
    cr_assert_eq(*next, '\0', "too many elements: %s", text);
    return dp_tensor_new(dtype, rank, dims, data, NULL);
}

void fixture_expect(Fixture *fixture, size_t index, const char *expected) {
    DpTensor *got = fixture_result(fixture, index);
    DpTensor *wanted = test_tensor(expected);
    DpDType dtype = dp_tensor_dtype(wanted);
    g_autofree char *got_type =
        tensor_type_text(dp_tensor_dtype(got), dp_tensor_rank(got), dp_tensor_dims(got));
    g_autofree char *wanted_type =
        tensor_type_text(dtype, dp_tensor_rank(wanted), dp_tensor_dims(wanted));
    cr_assert_str_eq(got_type, wanted_type, "result %zu is %s, not %s", index, got_type, expected);
    for (size_t i = 0; i < dp_tensor_bytes(wanted) / dp_dtype_size(dtype); i++) {
        uint64_t got_bits = scalar_load(dtype, dp_tensor_data(got), i);
        uint64_t wanted_bits = scalar_load(dtype, dp_tensor_data(wanted), i);
        double a = scalar_to_real(dtype, got_bits);
        double b = scalar_to_real(dtype, wanted_bits);
        bool near =
            dtype_is_float(dtype) &&
            ((isfinite(b) && fabs(a - b) <= 1e-5 * fmax(fabs(b), 1)) || (isnan(a) && isnan(b)));
        if (got_bits != wanted_bits && !near)
            cr_assert_fail("element %zu of result %zu is %g in place of that in %s", i, index, a,
                           expected);
    }
    dp_tensor_free(wanted);
    dp_tensor_free(got);
}

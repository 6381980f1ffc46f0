/* Functions that a program declares without a body, and whose code the embedder supplies. */
#include "common/programs.h"

static bool swap(void *data, DpRuntime *runtime, const DpTensor *const *arguments,
                 size_t argument_count, DpTensor **results, size_t result_count,
                 DpDiagnostics *diagnostics) {
    cr_assert(argument_count == 2 && result_count == 2);
    for (size_t i = 0; i < 2; i++)
        results[i] = dp_tensor_to(arguments[1 - i], runtime, data, diagnostics);
    return true;
}

/* Runs a program that declares @swap, whose code puts its results on `device`. */
static bool run_declared(const char *result_type, const char *device, Fixture *fixture) {
    g_autofree char *text = g_strdup_printf("def @swap(%%a: int32, %%b: int8) -> %s;\n"
                                            "def @main(%%x: int32, virtual_device=\"cuda:0\") { "
                                            "negative(call_lowered(@swap, (add(%%x, 1), 3i8)).1) }",
                                            result_type);
    DpRuntimeOptions *options = dp_runtime_options_new();
    dp_runtime_options_set_emulate(options, true);
    if (device)
        dp_runtime_options_add_function(options, "swap", swap, (void *)device);
    *fixture = (Fixture){.diagnostics = dp_diagnostics_new(),
                         .module = test_parse(text),
                         .runtime = dp_runtime_new(options)};
    dp_runtime_options_free(options);
    fixture->plan = dp_plan_module(fixture->module, NULL, fixture->diagnostics);
    ASSERT_OK(fixture->plan, fixture->diagnostics);
    fixture->executable = dp_compile(fixture->plan, NULL, fixture->diagnostics);
    ASSERT_OK(fixture->executable, fixture->diagnostics);
    fixture->program = dp_program_new(fixture->runtime, fixture->executable, fixture->diagnostics);
    fixture->call = fixture->program ? dp_call_new(fixture->program) : NULL;
    return fixture->call && FIXTURE_TRY(fixture, test_tensor("int32: 6"));
}

Test(declared, runs_the_embedders_code) {
    g_auto(Fixture) fixture;
    ASSERT_OK(run_declared("(int8, int32)", "cuda:0", &fixture), fixture.diagnostics);
    fixture_expect(&fixture, 0, "int32: -7");
}

Test(declared, missing_code_and_wrong_results_are_refused) {
    static const char *const CASES[][3] = {
        {"(int8, int32)", NULL, "@swap is declared without a body, and no code was supplied"},
        {"(int8, int32)", "cpu", "result 0 of @swap must be on cuda:0, but is on cpu"},
        {"(int8, int64)", "cuda:0", "result 1 of @swap must be int64, but is int32"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_auto(Fixture) fixture;
        cr_assert_not(run_declared(CASES[i][0], CASES[i][1], &fixture));
        ASSERT_CONTAINS(dp_diagnostic_message(dp_diagnostics_get(fixture.diagnostics, 0)),
                        CASES[i][2]);
    }
}

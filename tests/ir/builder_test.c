#include "common/modules.h"
#include "common/stack.h"

static DpNode scalar(DpBuilder *builder, int32_t value) {
    return dp_build_constant(builder, DP_INT32, 0, NULL, &value);
}

static DpNode binary(DpBuilder *builder, const char *name, DpNode a, DpNode b) {
    return dp_build_operator(builder, name, (DpNode[]){a, b}, 2, NULL);
}

static void build_factorial(DpBuilder *builder) {
    dp_build_function(builder, "factorial", "int32", NULL);
    DpNode n = dp_build_parameter(builder, "n", "int32", NULL);
    DpNode one = scalar(builder, 1);
    dp_build_if(builder, binary(builder, "less_equal", n, one));
    dp_build_else(builder, one);
    DpNode less = binary(builder, "subtract", n, one);
    DpNode rest = dp_build_call(builder, dp_build_global(builder, "factorial"), &less, 1);
    dp_build_end_function(builder, dp_build_end_if(builder, binary(builder, "multiply", n, rest)));
}

static DpModule *build_everything(DpDiagnostics *diagnostics) {
    DpBuilder *builder = dp_builder_new("built", diagnostics);
    dp_build_function(builder, "main", NULL, NULL);
    DpNode n = dp_build_parameter(builder, "n", "int32", "cpu");
    DpNode rows = dp_build_parameter(builder, "rows", "Tensor[(?, 2), int32]", "cuda:0");
    DpNode product = dp_build_call(builder, dp_build_global(builder, "factorial"), &n, 1);
    DpNode moved =
        dp_build_let(builder, "moved", dp_build_device_copy(builder, product, "cpu", "cuda:0"));

    dp_build_function(builder, NULL, NULL, NULL);
    DpNode v = dp_build_parameter(builder, "v", NULL, NULL);
    DpNode shift = dp_build_end_function(builder, binary(builder, "add", v, moved));

    DpNode sums = dp_build_operator(builder, "sum", &rows, 1, "axis=[1], keepdims=False");
    sums = dp_build_on_device(builder, sums, "cuda:0", true);
    DpNode pair =
        dp_build_tuple(builder, (DpNode[]){moved, dp_build_call(builder, shift, &sums, 1)}, 2);
    dp_build_end_function(builder, dp_build_field(builder, pair, 1));
    build_factorial(builder);
    return dp_builder_finish(builder);
}

Test(builder, a_built_module_plans_compiles_prints_and_runs) {
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    DpModule *module = build_everything(diagnostics);
    ASSERT_OK(module, diagnostics);
    DpPlan *plan = dp_plan_module(module, NULL, diagnostics);
    ASSERT_OK(plan, diagnostics);
    g_autofree char *report = dp_plan_report_to_text(plan);
    g_autofree char *json = dp_plan_report_to_json(plan, DP_POLICY_REPAIR, diagnostics);
    ASSERT_CONTAINS(report, "factorial");
    ASSERT_CONTAINS(json, "cuda:0");
    DpExecutable *executable = dp_compile(plan, NULL, diagnostics);
    ASSERT_OK(executable, diagnostics);
    g_autofree char *text = dp_module_to_text(module);
    dp_executable_free(executable);
    dp_plan_free(plan);
    dp_module_free(module);

    g_auto(Fixture) fixture = fixture_new(text, ON_EMULATED);
    FIXTURE_RUN(&fixture, test_tensor("int32: 4"), test_tensor("int32 2x2: 1 2 3 4"));
    fixture_expect(&fixture, 0, "int32 2: 27 31");
}

Test(builder, a_conflict_is_explained_without_source_text) {
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    DpBuilder *builder = dp_builder_new("built", diagnostics);
    dp_build_function(builder, "main", NULL, NULL);
    DpNode a = dp_build_parameter(builder, "a", "int32", "cpu");
    DpNode b = dp_build_parameter(builder, "b", "int32", "cuda:0");
    dp_build_end_function(builder, binary(builder, "add", a, b));
    DpModule *module = dp_builder_finish(builder);
    g_autoptr(DpPlanOptions) options = dp_plan_options_new();
    dp_plan_options_set_policy(options, DP_POLICY_STRICT);
    cr_assert_null(dp_plan_module(module, options, diagnostics));
    g_autofree char *text = dp_diagnostics_to_text(diagnostics, DP_SEVERITY_ERROR, false);
    ASSERT_CONTAINS(text, "device-conflict");
    ASSERT_CONTAINS(text, "%a");
    dp_module_free(module);
}

static const struct {
    const char *code;
    const char *message;
} MISTAKES[] = {
    {"invalid-build", "no node 99"},
    {"invalid-build", "has ended"},
    {"type-error", "add takes 2 operands, not 1"},
    {"unknown-operator", "`ad`"},
    {"syntax-error", "expected"},
    {"syntax-error", "expected"},
    {"type-error", "no attribute 'axes'"},
    {"invalid-build", "must come before"},
    {"duplicate-name", "two parameters"},
    {"unknown-name", "@missing"},
    {"too-deep", "nest"},
    {"invalid-build", "expected dp_build_end_function"},
    {"invalid-build", "is no name"},
    {"bad-tensor", "valid type"},
    {"invalid-build", "inside another function"},
    {"type-error", "has no field 3"},
    {"unknown-name", "no type List"},
    {"invalid-build", "NULL"},
    {"missing-metadata", "meta[relay.Constant][0]"},
    {"syntax-error", "meta"},
};

static void make_mistake(DpBuilder *builder, size_t which, DpNode x) {
    DpNode inner = DP_NONE;
    switch (which) {
    case 0: binary(builder, "add", x, 99); break;
    case 1:
        dp_build_function(builder, NULL, NULL, NULL);
        inner = binary(builder, "add", x, x);
        dp_build_end_function(builder, inner);
        dp_build_let(builder, "y", inner);
        break;
    case 2: dp_build_operator(builder, "add", &x, 1, NULL); break;
    case 3: binary(builder, "ad", x, x); break;
    case 4: dp_build_parameter(builder, "y", "Tensor[(2, float32]", NULL); break;
    case 5: dp_build_operator(builder, "sum", &x, 1, "axis=[0] keepdims"); break;
    case 6: dp_build_operator(builder, "sum", &x, 1, "axes=[0]"); break;
    case 7:
        scalar(builder, 1);
        dp_build_parameter(builder, "y", "int32", NULL);
        break;
    case 8: dp_build_parameter(builder, "x", "int32", NULL); break;
    case 9: dp_build_global(builder, "missing"); break;
    case 10:
        for (int i = 0; i < 100000; i++)
            dp_build_if(builder, x);
        break;
    case 11: dp_build_else(builder, x); break;
    case 12: dp_build_let(builder, "a b", x); break;
    case 13: dp_build_constant(builder, DP_INT32, 1, (int64_t[]){-1}, &x); break;
    case 14: dp_build_function(builder, "inner", NULL, NULL); break;
    case 15: dp_build_field(builder, dp_build_tuple(builder, NULL, 0), 3); break;
    case 16: dp_build_parameter(builder, "y", "List[int32]", NULL); break;
    case 17: dp_build_call(builder, x, NULL, 2); break;
    case 18: dp_build_operator(builder, "sum", &x, 1, "axis=meta[relay.Constant][0]"); break;
    default: dp_build_operator(builder, "sum", &x, 1, "axis=meta[Foo]"); break;
    }
}

Test(builder, the_first_mistake_is_the_one_reported) {
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    for (size_t i = 0; i < G_N_ELEMENTS(MISTAKES); i++) {
        g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
        DpBuilder *builder = dp_builder_new("built", diagnostics);
        dp_build_function(builder, "main", NULL, NULL);
        DpNode x = dp_build_parameter(builder, "x", "int32", NULL);
        make_mistake(builder, i, x);
        dp_build_end_function(builder, x);
        cr_assert_null(dp_builder_finish(builder), "mistake %zu", i);
        cr_assert_eq(dp_diagnostics_count(diagnostics), 1, "mistake %zu", i);
        g_autofree char *text = dp_diagnostics_to_text(diagnostics, DP_SEVERITY_ERROR, false);
        ASSERT_CONTAINS(text, MISTAKES[i].code);
        ASSERT_CONTAINS(text, MISTAKES[i].message);
    }
}

Test(builder, an_unfinished_module_is_refused) {
    cr_assert_null(dp_builder_finish(dp_builder_new(NULL, NULL)));
    DpBuilder *builder = dp_builder_new(NULL, NULL);
    cr_assert_eq(scalar(builder, 1), DP_NONE);
    dp_builder_free(builder);
    builder = dp_builder_new(NULL, NULL);
    dp_build_function(builder, "main", NULL, NULL);
    cr_assert_null(dp_builder_finish(builder));
}

static gpointer transform_long_chain(gpointer length) {
    DpBuilder *builder = dp_builder_new("chain", NULL);
    dp_build_function(builder, "main", NULL, NULL);
    DpNode x = dp_build_parameter(builder, "x", "int32", NULL);
    for (guint i = 0; i < GPOINTER_TO_UINT(length); i++)
        x = dp_build_let(builder, "x",
                         binary(builder, "add", binary(builder, "multiply", x, x),
                                binary(builder, "multiply", x, x)));
    dp_build_end_function(builder, x);
    DpModule *module = dp_builder_finish(builder);
    DpModule *result = test_run_standard_passes(module);
    dp_module_free(module);
    return result;
}

Test(builder, nothing_recurses_along_a_chain) {
    enum { LENGTH = 50000 };
    void *module = on_small_stack(transform_long_chain, GUINT_TO_POINTER(LENGTH));
    cr_assert_eq(dp_module_node_count(module), 1 + 3 * LENGTH);
    dp_module_free(module);
}

/* The last field is found to be a bool, and then called, so the error has to name it. */
static gpointer misuse_long_chain_of_fields(gpointer diagnostics) {
    DpBuilder *builder = dp_builder_new("chain", diagnostics);
    dp_build_function(builder, "main", NULL, NULL);
    DpNode x = dp_build_parameter(builder, "x", NULL, NULL);
    for (int i = 0; i < 20000; i++)
        x = dp_build_call(builder, dp_build_field(builder, x, 0), NULL, 0);
    dp_build_if(builder, x);
    dp_build_else(builder, x);
    dp_build_end_if(builder, x);
    dp_build_end_function(builder, dp_build_call(builder, x, NULL, 0));
    return dp_builder_finish(builder);
}

Test(builder, the_name_of_a_node_is_short_however_it_came_about) {
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    cr_assert_null(on_small_stack(misuse_long_chain_of_fields, diagnostics));
    const char *message = dp_diagnostic_message(dp_diagnostics_get(diagnostics, 0));
    ASSERT_CONTAINS(message, "the result of field 0 of the result of");
    cr_assert_lt(strlen(message), 400);
}

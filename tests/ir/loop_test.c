/* The loop node: its types, its text, the builder and the passes. */
#include "common/modules.h"
#include "ir/loop.h"
#include "ir/passes/verify.h"

static char *type_of_loop(const char *text) {
    g_autoptr(DpModule) module = test_parse(text);
    return dp_node_type(module, test_find_node(module, "loop"));
}

Test(loop, gives_its_state_and_a_stack_of_each_slice) {
    static const struct {
        const char *loop, *type;
    } CASES[] = {
        {"loop(fn (%i) { (True,) }, 3i64, True)", "()"},
        {"loop(fn (%i, %s) { (True, %s, %i, %x) }, 3i64, True, 1f)",
         "(float32, Tensor[(?), int64], Tensor[(?, ?, 2), int8])"},
        {"loop(fn (%i, %s: Tensor[(?), int32]) { (True, concatenate((%s, %s))) }, 3i64, True, "
         "zeros(shape=[1], dtype=\"int32\"))",
         "(Tensor[(?), int32],)"},
        {"loop(fn (%i, %pair) { (%pair.1, %pair, %pair.0) }, 3i64, True, (1, False))",
         "((int32, bool), Tensor[(?), int32])"},
        {"loop(fn (%i, %s) { @step(%s) }, 3i64, True, 1)", "(int32, Tensor[(?), int32])"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *text = g_strdup_printf("def @main(%%x: Tensor[(?, 2), int8]) { %s }\n"
                                                "def @step(%%s: int32) { (True, %%s, %%s) }",
                                                CASES[i].loop);
        g_autofree char *type = type_of_loop(text);
        cr_expect_str_eq(type, CASES[i].type, "%s gives %s", CASES[i].loop, type);
        g_autofree char *printed = test_reprint(text);
        g_autofree char *again = test_reprint(printed);
        cr_expect_str_eq(again, printed);
    }
}

Test(loop, errors_name_the_cause) {
    static const struct {
        const char *loop, *message;
    } CASES[] = {
        {"loop(fn (%i) { (True,) }, 3i64)", "loop takes at least 3 operands, not 2"},
        {"loop(@main, 3i64, True)", "body must be a `fn` that is written there"},
        {"loop(1, 3i64, True)", "body must be a `fn` that is written there"},
        {"%0 = fn (%i) { (True,) }; (loop(%0, 3i64, True), %0(0i64))", "has no other use"},
        {"%0 = fn (%i) { (True,) }; if (True) { loop(%0, 3i64, True) } else { () }",
         "that is written there"},
        {"loop(fn (%i) { (True,) }, 3i64, True, 1)",
         "takes 1 argument, but is given the trip and 1 value of state"},
        {"loop(fn (%i: int32) { (True,) }, 3i64, True)",
         "first parameter is int32, but must be int64"},
        {"loop(fn (%i) { (True,) }, 3, True)", "is int32, but must be int64"},
        {"loop(fn (%i) { (True,) }, 3i64, 1)", "is int32, but must be bool"},
        {"loop(fn (%i) { True }, 3i64, True)", "body gives bool, but must give a tuple"},
        {"loop(fn (%i, %s) { (True,) }, 3i64, True, 1)", "a condition, 1 value of state"},
        {"loop(fn (%i) { (%i,) }, 3i64, True)", "condition is int64, but must be bool"},
        {"loop(fn (%i, %s) { (True, 1f) }, 3i64, True, 1)",
         "next state is float32, but must be int32"},
        {"loop(fn (%i) { (True, (%i, %i)) }, 3i64, True)",
         "can stack only tensors of up to 11 axes, not (int64, int64)"},
        {"loop(fn (%i) { (True, expand_dims(%i, axis=0, num_newaxis=12)) }, 3i64, True)",
         "can stack only tensors of up to 11 axes"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *text = g_strdup_printf("def @main() { %s }", CASES[i].loop);
        g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
        cr_assert_null(dp_module_parse("loop.relay", text, strlen(text), NULL, diagnostics), "%s",
                       text);
        ASSERT_SAID(diagnostics, DP_SEVERITY_ERROR, CASES[i].message);
    }
}

Test(loop, the_builder_makes_one_and_the_graph_shows_it) {
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    DpBuilder *builder = dp_builder_new("built", diagnostics);
    dp_build_function(builder, "main", NULL, NULL);
    DpNode count = dp_build_parameter(builder, "n", "int64", NULL);
    DpNode go = dp_build_parameter(builder, "go", "bool", NULL);
    dp_build_function(builder, NULL, NULL, NULL);
    DpNode trip = dp_build_parameter(builder, "trip", NULL, NULL);
    DpNode sum = dp_build_parameter(builder, "sum", NULL, NULL);
    DpNode next = dp_build_operator(builder, "add", (DpNode[]){sum, trip}, 2, NULL);
    DpNode body =
        dp_build_end_function(builder, dp_build_tuple(builder, (DpNode[]){go, next, sum}, 3));
    dp_build_end_function(builder, dp_build_loop(builder, body, count, go, &count, 1));
    g_autoptr(DpModule) module = dp_builder_finish(builder);
    ASSERT_OK(module, diagnostics);

    DpNode loop = test_find_node(module, "loop");
    g_autofree char *type = dp_node_type(module, loop);
    cr_expect_str_eq(type, "(int64, Tensor[(?), int64])");
    cr_expect_eq(dp_node_kind(module, loop), DP_NODE_LOOP);
    cr_expect_eq(dp_node_inner_block(module, dp_node_operand(module, loop, 0)),
                 dp_node_block(module, test_find_node(module, "add")));
}

static uint32_t loops_after_passes(const char *text) {
    g_autoptr(DpModule) module = test_parse(text);
    g_autoptr(DpModule) optimised = test_run_standard_passes(module);
    return test_count_nodes(optimised, "loop", NULL);
}

Test(loop, an_unused_one_goes_unless_it_has_an_effect) {
    cr_expect_eq(loops_after_passes("def @main() { loop(fn (%i) { (True, %i) }, 3i64, True); 1 }"),
                 0);
    cr_expect_eq(loops_after_passes("def @main() { let %r = ref(0i64);\n"
                                    "  loop(fn (%i) { ref_write(%r, %i); (True,) }, 3i64, True);\n"
                                    "  ref_read(%r) }"),
                 1);
}

Test(loop, each_inlined_call_gets_a_body_of_its_own) {
    cr_expect_eq(
        loops_after_passes("def @count(%n: int64) { loop(fn (%i) { (True, %i) }, %n, True) }\n"
                           "def @main(%a: int64, %b: int64) { (@count(%a), @count(%b)) }"),
        2);
}

Test(loop, the_verifier_keeps_the_trip_on_the_host_and_the_state_in_place) {
    g_autoptr(DpModule) module = test_parse(
        "def @main(%x: float32) { loop(fn (%i, %s) { (True, exp(%x)) }, 3i64, True, %x) }");
    g_autoptr(DpPlanOptions) options = dp_plan_options_new();
    dp_plan_options_set_default_device(options, "cuda:0", NULL);
    g_autoptr(DpPlan) plan = dp_plan_module(module, options, NULL);
    const DpModule *planned = dp_plan_result(plan);
    NodeId loop = test_find_node(planned, "loop");
    Node *trip = module_node(planned, loop_trip(planned, loop));
    Node *state = module_node(planned, loop_state_parameter(planned, loop, 0));
    DeviceId gpu = state->device;
    cr_assert(module_verify(planned, "planning", NULL));
    trip->device = gpu;
    cr_expect_not(module_verify(planned, "moving the trip", NULL));
    trip->device = state->device = DEVICE_ID_HOST;
    cr_expect_not(module_verify(planned, "moving the state", NULL));
}

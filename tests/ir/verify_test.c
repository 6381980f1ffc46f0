/* Placements that are broken on purpose. */
#include "common/modules.h"
#include "ir/passes/verify.h"

/* Plans for cuda:0, puts the first node of that label on the other device, and expects a refusal
 * from the verifier and from the compiler. */
static void expect_caught(const char *text, const char *label, const char *message) {
    g_autoptr(DpModule) module = test_parse(text);
    g_autoptr(DpPlanOptions) options = dp_plan_options_new();
    dp_plan_options_set_default_device(options, "cuda:0", NULL);
    g_autoptr(DpPlan) plan = dp_plan_module(module, options, NULL);
    const DpModule *planned = dp_plan_result(plan);
    cr_assert(module_verify(planned, "planning", NULL));

    Node *node = module_node(planned, test_find_node(planned, label));
    node->device = node->device == DEVICE_ID_HOST
                       ? device_table_add(planned->devices, &(Device){DEVICE_CUDA, 0, ""})
                       : DEVICE_ID_HOST;
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    cr_assert_not(module_verify(planned, "a careless pass", diagnostics));
    cr_assert_str_eq(dp_diagnostic_code(dp_diagnostics_get(diagnostics, 0)), "invalid-placement");
    ASSERT_CONTAINS(dp_diagnostic_message(dp_diagnostics_get(diagnostics, 0)), message);
    DpPipeline *pipeline = dp_pipeline_new();
    dp_pipeline_add_builtin(pipeline, "inline", NULL);
    cr_assert_null(dp_pipeline_run(pipeline, planned, NULL));
    dp_pipeline_free(pipeline);
}

Test(verify, an_operand_that_crosses_devices) {
    g_autofree char *text = test_read("examples/programs/legacy_add.relay");
    expect_caught(
        text, "add",
        "after a careless pass, add needs %x on cpu, but that is on cuda:0 and is not copied");
}

Test(verify, a_shape_that_is_not_on_the_host) {
    expect_caught("def @main(%x: Tensor[(?), int8], %n: Tensor[(1), int64]) { dyn.reshape(%x, "
                  "negative(shape_of(%x, dtype=\"int64\"))) }",
                  "shape_of", "on cpu, but that is on cuda:0");
    expect_caught("def @main(%n: Tensor[(1), int64]) { dyn.zeros(%n, dtype=\"int8\") }",
                  "parameter", "dyn.zeros needs %n on cpu");
}

Test(verify, a_field_of_a_tuple_on_several_devices) {
    g_autoptr(DpModule) module = test_parse(
        "def @same(%pair: (int8, (int8, int8))) { %pair }\n"
        "def @main(%x: int8, %y {virtual_device=\"cuda:0\"}: int8) { @same((%x, (%y, %x))).1.1 }");
    g_autoptr(DpPlanOptions) options = dp_plan_options_new();
    dp_plan_options_set_policy(options, DP_POLICY_COST);
    g_autoptr(DpPlan) plan = dp_plan_module(module, options, NULL);
    const DpModule *planned = dp_plan_result(plan);
    module_node(planned, module_body(planned, planned->main)->result)->field = 0;
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    cr_assert_not(module_verify(planned, "a careless pass", diagnostics));
    ASSERT_CONTAINS(dp_diagnostic_message(dp_diagnostics_get(diagnostics, 0)),
                    "on cuda:0, but that is on cpu");
}

Test(verify, an_argument_a_result_and_a_copy) {
    expect_caught("def @main(%x: int8) { @same(%x) }\ndef @same(%y: int8) { %y }", "parameter",
                  "call needs %x on cuda:0");
    expect_caught("def @main(%x: int8) { %x }", "parameter", "needs %x on cuda:0");
    expect_caught("def @main(%x: int8) { device_copy(%x, src_dev_type=1, dst_dev_type=2) }",
                  "parameter", "device_copy needs %x on cpu");
}

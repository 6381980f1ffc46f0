/* Binding weights to the parameters of a module. */
#include "common/programs.h"
#include "ir/module.h"

Test(binding, a_weight_becomes_a_constant_at_each_use) {
    g_autoptr(DpModule) module =
        test_parse("def @main(%w: Tensor[(?), int32], %x: int32) { (add(%x, %w), %w) }");
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    const int32_t data[] = {5, 6};
    cr_assert_not(
        dp_module_bind_parameter(module, "w", DP_FLOAT32, 1, (int64_t[]){2}, data, diagnostics));
    cr_assert_not(
        dp_module_bind_parameter(module, "v", DP_INT32, 1, (int64_t[]){2}, data, diagnostics));
    ASSERT_CONTAINS(dp_diagnostic_message(dp_diagnostics_get(diagnostics, 0)),
                    "its weight is Tensor[(2), float32]");
    cr_assert_eq(dp_module_parameter_count(module), 2);
    cr_assert(
        dp_module_bind_parameter(module, "w", DP_INT32, 1, (int64_t[]){2}, data, diagnostics));
    cr_assert_str_eq(dp_module_parameter_name(module, 0), "x");
    g_autofree char *text = dp_module_to_text(module);
    g_auto(Fixture) fixture = fixture_new(text, ON_EMULATED);
    FIXTURE_RUN(&fixture, test_tensor("int32: 1"));
    fixture_expect(&fixture, 0, "int32 2: 6 7");
    fixture_expect(&fixture, 1, "int32 2: 5 6");
}

Test(binding, a_weight_needs_data_and_any_byte_but_0_is_true) {
    g_autoptr(DpModule) module = test_parse("def @main(%w: Tensor[(2), bool]) { %w }");
    const int64_t dims[] = {2};
    cr_assert_not(dp_module_bind_parameter(module, "w", DP_BOOL, 1, dims, NULL, NULL));
    cr_assert(dp_module_bind_parameter(module, "w", DP_BOOL, 1, dims, (uint8_t[]){0, 2}, NULL));
    cr_assert_arr_eq(dp_node_data(module, 0), ((uint8_t[]){0, 1}), 2);
}

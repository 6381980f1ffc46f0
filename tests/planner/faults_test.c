/* Kinds of placement fault that other compilers are reported to have. */
#include "common/modules.h"
#include "common/stack.h"
#include "ir/module.h"

#define HEADER "#[version = \"0.0.5\"]\n"
#define VECTOR "Tensor[(4), float32]"
#define CPU "virtual_device=\"cpu\""
#define GPU "virtual_device=\"cuda:0\""

static DpPlan *plan_strictly(const DpModule *module, DpDiagnostics *diagnostics) {
    g_autoptr(DpPlanOptions) options = dp_plan_options_new();
    dp_plan_options_set_policy(options, DP_POLICY_STRICT);
    return dp_plan_module(module, options, diagnostics);
}

/* The one conflict that `strict` finds, as a user reads it. */
static char *only_conflict(const char *text) {
    g_autoptr(DpModule) module = test_parse(text);
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    cr_assert_null(plan_strictly(module, diagnostics));
    char *shown = dp_diagnostics_to_text(diagnostics, DP_SEVERITY_REMARK, false);
    cr_assert_eq(dp_diagnostics_count(diagnostics), 1, "%s", shown);
    ASSERT_CONTAINS(shown, "error[device-conflict]");
    return shown;
}

static DpTensor *vector(void) {
    return test_tensor("float32 4: 1 2 3 4");
}

Test(faults, f1_shape_chains_that_share_a_constant_stay_on_the_host) {
    g_auto(Fixture) fixture =
        fixture_new(HEADER "def @main(%a {" GPU "}: Tensor[(?, 2), float32],\n"
                           "          %b {" GPU "}: Tensor[(?, 3), float32]) {\n"
                           "  %0 = expand_dims(0, axis=0);\n"
                           "  %1 = take(shape_of(%a, dtype=\"int64\"), %0, axis=0);\n"
                           "  %2 = concatenate((expand_dims(2i64, axis=0), %1));\n"
                           "  %3 = take(shape_of(%b, dtype=\"int64\"), %0, axis=0);\n"
                           "  %4 = concatenate((expand_dims(3i64, axis=0), %3));\n"
                           "  (dyn.reshape(negative(%a), %2, newshape=[]),\n"
                           "   dyn.reshape(negative(%b), %4, newshape=[]))\n"
                           "}",
                    ON_EMULATED);
    const DpModule *planned = dp_plan_result(fixture.plan);
    cr_assert_eq(test_count_nodes(planned, "take", "cpu"), 2);
    cr_assert_eq(test_count_nodes(planned, "concatenate", "cpu"), 2);
    cr_assert_eq(test_count_nodes(planned, "dyn.reshape", "cuda:0"), 2);
    cr_assert_eq(test_count_nodes(planned, "device_copy", NULL), 0);
    FIXTURE_RUN(&fixture, test_tensor("float32 3x2: 1 2 3 4 5 6"),
                test_tensor("float32 1x3: 7 8 9"));
    fixture_expect(&fixture, 0, "float32 2x3: -1 -2 -3 -4 -5 -6");
    fixture_expect(&fixture, 1, "float32 3x1: -7 -8 -9");
    cr_assert_eq(dp_call_copy_count(fixture.call, NULL, NULL), 0);
}

Test(faults, f3_an_input_is_copied_once_to_each_other_device) {
    g_auto(Fixture) fixture =
        fixture_new(HEADER "def @main(%x {" CPU "}: " VECTOR ") {\n"
                           "  %0 = on_device(add(%x, %x), " GPU ");\n"
                           "  %1 = on_device(multiply(%0, %x), " GPU ");\n"
                           "  %2 = on_device(negative(%x), virtual_device=\"cuda:1\");\n"
                           "  on_device(add(%1, multiply(%2, %x)), virtual_device=\"cuda:1\")\n"
                           "}",
                    ON_EMULATED);
    FIXTURE_RUN(&fixture, vector());
    fixture_expect(&fixture, 0, "float32 4: 1 4 9 16");
    cr_assert_eq(dp_call_copy_count(fixture.call, "cpu", "cuda:0"), 1);
    cr_assert_eq(dp_call_copy_count(fixture.call, "cpu", "cuda:1"), 1);
    cr_assert_eq(dp_call_copy_count(fixture.call, NULL, NULL), 3);
}

Test(faults, f3_a_folded_constant_is_loaded_on_both_devices) {
    g_auto(Fixture) fixture =
        fixture_new(HEADER "def @main(%x {" CPU "}: " VECTOR ", %y {" GPU "}: " VECTOR ") {\n"
                           "  %0 = add(1f, 2f);\n"
                           "  %1 = on_device(multiply(%x, %0), " CPU ");\n"
                           "  on_device(add(%1, multiply(%y, %0)), " GPU ")\n"
                           "}",
                    ON_EMULATED);
    FIXTURE_RUN(&fixture, vector(), vector());
    fixture_expect(&fixture, 0, "float32 4: 6 12 18 24");
    cr_assert_eq(dp_call_copy_count(fixture.call, NULL, NULL), 1, "only %%1 crosses");
}

Test(faults, f4_a_shared_constant_does_not_join_operators_across_a_host_one) {
    g_auto(Fixture) fixture = fixture_new(HEADER "def @main(%x: " VECTOR ") {\n"
                                                 "  %0 = 3f;\n"
                                                 "  %1 = on_device(multiply(%x, %0), " GPU ");\n"
                                                 "  %2 = on_device(negative(%1), " CPU ");\n"
                                                 "  on_device(add(%2, %0), " GPU ")\n"
                                                 "}",
                                          ON_EMULATED);
    FIXTURE_RUN(&fixture, vector());
    fixture_expect(&fixture, 0, "float32 4: 0 -3 -6 -9");
    cr_assert_eq(dp_call_launch_count(fixture.call, "cuda:0"), 2);
    cr_assert_eq(dp_call_launch_count(fixture.call, "cpu"), 1);
    cr_assert_eq(dp_call_copy_count(fixture.call, NULL, NULL), 2);
}

Test(faults, f7_the_executable_records_a_device_for_each_parameter) {
    g_auto(Fixture) fixture =
        fixture_new(HEADER "def @main(%near: " VECTOR ", %far: " VECTOR ") {\n"
                           "  add(on_device(negative(%near), " CPU "), on_device(%far, " GPU "))\n"
                           "}",
                    ON_EMULATED);
    const DpExecutable *executable = fixture.executable;
    cr_assert_str_eq(dp_tensor_spec_device(dp_executable_parameter_named(executable, "near")),
                     "cpu");
    cr_assert_str_eq(dp_tensor_spec_device(dp_executable_parameter(executable, 1)), "cuda:0");
    cr_assert_str_eq(dp_tensor_spec_device(dp_executable_result(executable, 0)), "cuda:0");
    FIXTURE_RUN(&fixture, vector(), test_tensor("float32 4: 5 5 5 5"));
    fixture_expect(&fixture, 0, "float32 4: 4 3 2 1");
}

static const char SHARED_HELPER[] =
    HEADER "def @square(%side: " VECTOR ") { multiply(%side, %side) }\n"
           "def @main(%x {" CPU "}: " VECTOR ", %y {" GPU "}: " VECTOR ") {\n"
           "  %0 = @square(%x);\n"
           "  %1 = @square(%y);\n"
           "  add(%0, %1)\n"
           "}";

Test(faults, f8_strict_explains_a_helper_called_from_two_devices) {
    g_autofree char *shown = only_conflict(SHARED_HELPER);
    ASSERT_CONTAINS(shown, "pins %x to cpu");
    ASSERT_CONTAINS(shown, "%side of @square");
    ASSERT_CONTAINS(shown, "pins %y to cuda:0");
    ASSERT_CONTAINS(shown, "copy %y (16 bytes) to cpu before line 5");
}

Test(faults, f8_repair_copies_for_a_helper_called_from_two_devices) {
    g_auto(Fixture) fixture = fixture_new(SHARED_HELPER, ON_EMULATED);
    cr_assert_eq(dp_diagnostics_count(fixture.diagnostics), 1);
    cr_assert_str_eq(dp_diagnostic_code(dp_diagnostics_get(fixture.diagnostics, 0)),
                     "copy-inserted");
    FIXTURE_RUN(&fixture, vector(), test_tensor("float32 4: 1 1 2 2"));
    fixture_expect(&fixture, 0, "float32 4: 2 5 13 20");
    cr_assert_eq(dp_call_copied_bytes(fixture.call, NULL, NULL), 16);
}

/* %k is on line k + 3. Only %10 is small. */
Test(faults, f9_a_long_chain_is_folded_around_its_cheapest_fix) {
    g_autoptr(GString) text =
        g_string_new(HEADER "def @main(%x {" CPU "}: Tensor[(64), float32]) {\n"
                            "  %0 = tanh(%x);\n");
    for (int i = 1; i < 20; i++)
        g_string_append_printf(text, "  %%%d = %s(%%%d%s);\n", i,
                               i == 10 ? "sum" : (i == 11 ? "broadcast_to" : "tanh"), i - 1,
                               i == 11 ? ", shape=[64]" : "");
    g_string_append(text, "  on_device(%19, " GPU ")\n}");
    g_autofree char *shown = only_conflict(text->str);
    ASSERT_CONTAINS(shown, "pins %x to cpu");
    ASSERT_CONTAINS(shown, "and so on, through 6 values");
    ASSERT_CONTAINS(shown, "pins %19 to cuda:0");
    ASSERT_CONTAINS(shown, "copy %10 (4 bytes) to cuda:0 before line 14,");
    cr_assert_null(strstr(shown, "tanh(%5)"), "%s", shown);
}

typedef struct {
    GString *text;
    const char *expected;
    uint64_t copies;
} LargeRun;

static void *plan_print_and_run(void *data) {
    LargeRun *run = data;
    g_auto(Fixture) fixture = fixture_new(run->text->str, ON_EMULATED);
    g_autofree char *planned = dp_module_to_text(dp_plan_result(fixture.plan));
    cr_assert_not_null(strstr(planned, "device_copy"));
    FIXTURE_RUN(&fixture, vector());
    fixture_expect(&fixture, 0, run->expected);
    run->copies = dp_call_copy_count(fixture.call, NULL, NULL);
    return NULL;
}

/* Frees `text`, and returns the number of copies that ran. */
static uint64_t run_on_small_stack(GString *text, const char *expected) {
    LargeRun run = {text, expected, 0};
    on_small_stack(plan_print_and_run, &run);
    g_string_free(text, TRUE);
    return run.copies;
}

#define MAIN_ON_HOST "def @main(%x {" CPU "}: " VECTOR ") {\n"

Test(faults, f10_a_hundred_thousand_chained_operators) {
    GString *text = g_string_new(HEADER MAIN_ON_HOST "%0 = add(%x, 1f);\n");
    for (int i = 1; i < 100000; i++)
        g_string_append_printf(text, "%%%d = add(%%%d, 1f);\n", i, i - 1);
    g_string_append(text, "on_device(%99999, " GPU ")\n}");
    cr_assert_eq(run_on_small_stack(text, "float32 4: 100001 100002 100003 100004"), 1);
}

Test(faults, f10_a_pin_a_hundred_calls_deep) {
    GString *text =
        g_string_new(HEADER "def @f0(%x: " VECTOR ") { on_device(add(%x, 1f), " CPU ") }\n");
    for (int i = 1; i < 100; i++)
        g_string_append_printf(text, "def @f%d(%%x: " VECTOR ") { add(@f%d(%%x), 1f) }\n", i,
                               i - 1);
    g_string_append(text, "def @main(%x {" GPU "}: " VECTOR ") { @f99(%x) }");
    cr_assert_eq(run_on_small_stack(text, "float32 4: 101 102 103 104"), 1);
}

Test(faults, f10_ten_thousand_operators_on_alternating_devices) {
    GString *text = g_string_new(HEADER MAIN_ON_HOST "%0 = on_device(add(%x, 1f), " CPU ");\n");
    for (int i = 1; i < 10000; i++)
        g_string_append_printf(text, "%%%d = on_device(add(%%%d, 1f), %s);\n", i, i - 1,
                               i % 2 ? GPU : CPU);
    g_string_append(text, "%9999\n}");
    cr_assert_eq(run_on_small_stack(text, "float32 4: 10001 10002 10003 10004"), 9999);
}

static GString *nest(const char *opening, const char *closing, int depth) {
    GString *text = g_string_new(HEADER MAIN_ON_HOST);
    for (int i = 0; i < depth; i++)
        g_string_append(text, opening);
    g_string_append(text, "on_device(negative(%x), " GPU ")");
    for (int i = 0; i < depth; i++)
        g_string_append(text, closing);
    return g_string_append(text, "\n}");
}

static GString *nest_to_the_limit(const char *opening, const char *closing) {
    for (int depth = 1;; depth++) {
        g_autoptr(GString) text = nest(opening, closing, depth + 1);
        g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
        g_autoptr(DpModule) module =
            dp_module_parse("test.relay", text->str, text->len, NULL, diagnostics);
        if (module)
            continue;
        ASSERT_CONTAINS(dp_diagnostic_message(dp_diagnostics_get(diagnostics, 0)), "nests more");
        cr_assert_geq(depth, 50);
        return nest(opening, closing, depth);
    }
}

Test(faults, f10_the_deepest_nesting_fits_the_small_stack) {
    static const char *const FORMS[][2] = {
        {"if (greater(sum(%x), 0f)) {\n", "\n} else { %x }"},
        {"match ((%x, %x)) { (%x, _) => {\n", "\n}, }"},
        {"fn (%x: " VECTOR ") {\n", "\n}(%x)"},
        {"(let %y = %x;\n", ")"},
        {"minimum(", ", 0f)"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(FORMS); i++)
        run_on_small_stack(nest_to_the_limit(FORMS[i][0], FORMS[i][1]), "float32 4: -1 -2 -3 -4");
}

Test(faults, f11_planning_is_repeatable_and_leaves_its_input_alone) {
    g_autoptr(DpModule) module = test_parse(SHARED_HELPER);
    g_autofree char *before = dp_module_to_text(module);
    g_autoptr(DpPlan) first = dp_plan_module(module, NULL, NULL);
    g_autoptr(DpPlan) second = dp_plan_module(module, NULL, NULL);
    cr_assert(first && second);
    g_autoptr(DpPlan) of_output = plan_strictly(dp_plan_result(first), NULL);
    cr_assert_not_null(of_output);
    g_autofree char *after = dp_module_to_text(module);
    cr_assert_str_eq(before, after);
    g_autofree char *first_text = dp_module_to_text(dp_plan_result(first));
    g_autofree char *second_text = dp_module_to_text(dp_plan_result(second));
    g_autofree char *third_text = dp_module_to_text(dp_plan_result(of_output));
    ASSERT_CONTAINS(first_text, "device_copy");
    cr_assert_str_eq(first_text, second_text);
    cr_assert_str_eq(first_text, third_text);
}

TEST_ON_DEVICES(faults, f15_a_result_whose_size_depends_on_the_data_stays_on_the_gpu) {
    g_auto(Fixture) fixture =
        fixture_new(HEADER "def @main(%x {" GPU "}: " VECTOR ") { argwhere(%x) }", hardware);
    static const char *const CASES[][2] = {{"float32 4: 0 5 0 7", "int32 2x1: 1 3"},
                                           {"float32 4: 0 0 0 0", "int32 0x1:"},
                                           {"float32 4: 1 2 3 4", "int32 4x1: 0 1 2 3"}};
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        FIXTURE_RUN(&fixture, test_tensor(CASES[i][0]));
        fixture_expect(&fixture, 0, CASES[i][1]);
        DpTensor *result = dp_call_result(fixture.call, 0);
        cr_assert_str_eq(dp_tensor_device(result), "cuda:0");
        cr_assert_null(dp_tensor_data(result));
        dp_tensor_free(result);
        cr_assert_eq(dp_call_copied_bytes(fixture.call, NULL, NULL), 4, "only the length crosses");
    }
}

Test(faults, the_help_names_every_reader_of_its_copy) {
    g_autofree char *shown =
        only_conflict(HEADER MAIN_ON_HOST "  %0 = tanh(%x);\n"
                                          "  %1 = negative(%x);\n"
                                          "  on_device(add(negative(%0), %1), " GPU ")\n"
                                          "}");
    ASSERT_CONTAINS(shown, "copy %x (16 bytes) to cuda:0 before line 3 (for lines 3, 4)");
}

/* The cheapest place for %0 is cuda:0, where both its operands are copied anyway. */
Test(faults, an_unpinned_reader_of_two_devices_has_a_conflict_of_its_own) {
    g_autoptr(DpModule) module =
        test_parse(HEADER "def @main(%x {" CPU "}: " VECTOR ",\n"
                          "          %y {virtual_device=\"cuda:1\"}: " VECTOR ") {\n"
                          "  %0 = add(%x, %y);\n"
                          "  on_device(multiply(%x, %y), " GPU ")\n"
                          "}");
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    cr_assert_null(plan_strictly(module, diagnostics));
    g_autofree char *shown = dp_diagnostics_to_text(diagnostics, DP_SEVERITY_ERROR, false);
    cr_assert_eq(dp_diagnostics_count(diagnostics), 3, "%s", shown);
    ASSERT_CONTAINS(shown, "copy %y (16 bytes) to cpu before line 4,");
}

#define UPLOAD_X "device_copy(%x, src_virtual_device=\"cpu\", dst_virtual_device=\"cuda:0\")"

Test(faults, a_copy_of_a_written_copy_leaves_its_function_too) {
    g_auto(Fixture) fixture =
        fixture_new(HEADER MAIN_ON_HOST
                    "  let %f = fn (%y {virtual_device=\"cuda:1\"}: Tensor[(2, 4), float32]) {\n"
                    "    add(%y, " UPLOAD_X ")\n"
                    "  };\n"
                    "  %f(%f(ones(shape=[2, 4], dtype=\"float32\")))\n"
                    "}",
                    ON_EMULATED);
    const DpModule *result = dp_plan_result(fixture.plan);
    cr_assert_eq(test_count_nodes(result, "device_copy", NULL), 2);
    for (DpNode node = 0; node < dp_module_node_count(result); node++)
        if (dp_node_kind(result, node) == DP_NODE_COPY)
            cr_assert_eq(dp_block_parent(result, dp_node_block(result, node)), DP_NONE);
    FIXTURE_RUN(&fixture, vector());
    fixture_expect(&fixture, 0, "float32 2x4: 3 5 7 9 3 5 7 9");
}

Test(faults, two_equal_written_copies_are_one_value) {
    g_auto(Fixture) fixture =
        fixture_new(HEADER MAIN_ON_HOST "  %0 = on_device(" UPLOAD_X ", " GPU ");\n"
                                        "  %1 = on_device(" UPLOAD_X ", " GPU ");\n"
                                        "  on_device(add(%0, %1), virtual_device=\"cuda:1\")\n"
                                        "}",
                    ON_EMULATED);
    cr_assert_eq(test_count_nodes(dp_plan_result(fixture.plan), "device_copy", NULL), 2);
    FIXTURE_RUN(&fixture, vector());
    fixture_expect(&fixture, 0, "float32 4: 2 4 6 8");
}

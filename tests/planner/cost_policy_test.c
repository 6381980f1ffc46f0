/* The rules of the cost policy, and the faults of other compilers that it avoids. */
#include "common/programs.h"
#include "ir/module.h"

#include <math.h>

#define CPU "virtual_device=\"cpu\""
#define GPU "virtual_device=\"cuda:0\""
#define SMALL "Tensor[(4), float32]"
#define LARGE "Tensor[(1000000), float32]"
#define MATRIX "Tensor[(512, 512), float32]"

enum { MILLION = 1000000, SIDE = 512 };

static DpPlanOptions *by_cost(void) {
    DpPlanOptions *options = dp_plan_options_new();
    dp_plan_options_set_policy(options, DP_POLICY_COST);
    dp_plan_options_set_devices(options, "cpu,cuda:0", NULL);
    return options;
}

/* A fixture that is only planned. Takes over `options`. */
static Fixture plan_with(const char *text, DpPlanOptions *options) {
    Fixture fixture = {.diagnostics = dp_diagnostics_new(), .module = test_parse(text)};
    fixture.plan = dp_plan_module(fixture.module, options, fixture.diagnostics);
    dp_plan_options_free(options);
    ASSERT_OK(fixture.plan, fixture.diagnostics);
    return fixture;
}

static Fixture planned(const char *text) {
    return plan_with(text, by_cost());
}

static Fixture runnable(const char *text, Hardware hardware) {
    g_autoptr(DpPlanOptions) options = by_cost();
    return fixture_planned(test_parse(text), options, hardware);
}

/* Asserts the devices of the nodes that have `label`, in order, as in "cpu cuda:0". */
static void expect_devices(const Fixture *fixture, const char *label, const char *expected) {
    const DpModule *module = dp_plan_result(fixture->plan);
    g_autoptr(GString) devices = g_string_new(NULL);
    for (DpNode node = 0; node < dp_module_node_count(module); node++) {
        const char *device = dp_node_device(module, node);
        if (g_str_equal(dp_node_label(module, node), label))
            g_string_append_printf(devices, "%s%s", devices->len ? " " : "",
                                   device ? device : "several");
    }
    cr_assert_str_eq(devices->str, expected, "%s is on `%s`, not `%s`, in\n%s", label, devices->str,
                     expected, dp_plan_report_to_text(fixture->plan));
}

static void expect_report(const Fixture *fixture, const char *part) {
    g_autofree char *report = dp_plan_report_to_text(fixture->plan);
    ASSERT_CONTAINS(report, part);
}

static void expect_copies(const Fixture *fixture, uint64_t uploads, uint64_t downloads) {
    cr_assert_eq(dp_call_copy_count(fixture->call, "cpu", "cuda:0"), uploads, "%s",
                 dp_call_stats_to_json(fixture->call));
    cr_assert_eq(dp_call_copy_count(fixture->call, "cuda:0", "cpu"), downloads, "%s",
                 dp_call_stats_to_json(fixture->call));
}

/* A vector or, with `columns`, a matrix, whose elements all have those four bytes. */
static DpTensor *filled(DpDType dtype, int64_t rows, int64_t columns, const void *element) {
    size_t count = (size_t)(rows * MAX(columns, 1));
    g_autofree char *data = g_malloc(count * 4);
    for (size_t i = 0; i < count; i++)
        memcpy(data + 4 * i, element, 4);
    return dp_tensor_new(dtype, columns ? 2 : 1, (int64_t[]){rows, columns}, data, NULL);
}

static DpTensor *floats(int64_t rows, int64_t columns, float element) {
    return filled(DP_FLOAT32, rows, columns, &element);
}

TEST_ON_DEVICES(cost_policy, f2_indices_are_uploaded_once_outside_the_loop) {
    g_auto(Fixture) fixture = runnable(
        "def @main(%table {" GPU "}: " LARGE ", %indices: Tensor[(1000000), int32], " GPU ") {\n"
        "  let %loop = fn (%i: int32, %x: " LARGE ") -> " LARGE " {\n"
        "    if (less(%i, 8)) { %loop(add(%i, 1), negative(take(%x, %indices, axis=0))) } else { "
        "%x }\n"
        "  };\n"
        "  max(%loop(0, %table))\n"
        "}",
        hardware);
    expect_devices(&fixture, "take", "cuda:0");
    FIXTURE_RUN(&fixture, floats(MILLION, 0, 3), filled(DP_INT32, MILLION, 0, &(int32_t){7}));
    fixture_expect(&fixture, 0, "float32: 3");
    expect_copies(&fixture, 1, 0);
    cr_assert_eq(dp_call_copied_bytes(fixture.call, NULL, NULL), sizeof(int32_t) * MILLION);
}

TEST_ON_DEVICES(cost_policy, f5_a_host_condition_does_not_draw_a_tensor_to_the_host) {
    g_auto(Fixture) fixture = runnable("def @main(%wanted: bool, %x {" GPU "}: " LARGE
                                       ") { if (%wanted) { max(%x) } else { 0f } }",
                                       hardware);
    expect_devices(&fixture, "max", "cuda:0");
    FIXTURE_RUN(&fixture, test_tensor("bool: 1"), floats(MILLION, 0, 2));
    fixture_expect(&fixture, 0, "float32: 2");
    expect_copies(&fixture, 0, 1);
    cr_assert_eq(dp_call_copied_bytes(fixture.call, NULL, NULL), 4);
}

/* The state is one tuple, so its fields must stay apart through a parameter, arms and a result. */
TEST_ON_DEVICES(cost_policy, f6_a_loop_keeps_its_tensor_on_the_gpu_and_its_counter_on_the_host) {
    g_auto(Fixture) fixture =
        runnable("def @loop(%state: (int32, " LARGE ")) -> (int32, " LARGE ") {\n"
                 "  if (less(%state.0, 50)) { @loop((add(%state.0, 1), multiply(%state.1, -1f))) } "
                 "else { %state }\n"
                 "}\n"
                 "def @main(%x: " LARGE ") { let %end = @loop((0, %x)); (%end.0, sum(%end.1)) }",
                 hardware);
    expect_devices(&fixture, "add", "cpu");
    expect_devices(&fixture, "less", "cpu");
    expect_devices(&fixture, "multiply", "cuda:0");
    expect_devices(&fixture, "if", "several");
    FIXTURE_RUN(&fixture, floats(MILLION, 0, 1));
    fixture_expect(&fixture, 0, "int32: 50");
    fixture_expect(&fixture, 1, "float32: 1000000");
    expect_copies(&fixture, 1, 1);
}

TEST_ON_DEVICES(cost_policy, f8_a_helper_is_specialised_for_each_device) {
    g_auto(Fixture) fixture =
        runnable("def @square(%side: " SMALL ") { multiply(%side, %side) }\n"
                 "def @main(%x: " SMALL ", %y {" GPU "}: " SMALL ", " GPU ") {\n"
                 "  %0 = on_device(negative(@square(@square(%x))), " CPU ");\n"
                 "  add(%0, @square(%y))\n"
                 "}",
                 hardware);
    expect_devices(&fixture, "multiply", "cpu cuda:0");
    expect_report(&fixture, "@square_1\n  cuda:0   %side");
    FIXTURE_RUN(&fixture, test_tensor("float32 4: 1 2 0 1"), test_tensor("float32 4: 1 2 3 4"));
    fixture_expect(&fixture, 0, "float32 4: 0 -12 9 15");
    expect_copies(&fixture, 1, 0);
}

TEST_ON_DEVICES(cost_policy,
                f16_a_loop_of_tiny_operators_stays_on_the_host_before_a_large_product) {
    g_auto(Fixture) fixture = runnable(
        "def @main(%x: Tensor[(512), float32], %w {" GPU "}: " MATRIX ", " GPU ") {\n"
        "  let %loop = fn (%i: int32, %v: Tensor[(512), float32]) -> Tensor[(512), float32] {\n"
        "    if (less(%i, 20)) {\n"
        "      %loop(add(%i, 1), subtract(on_device(abs(multiply(%v, -1f)), " CPU "), -1f))\n"
        "    } else { %v }\n"
        "  };\n"
        "  max(nn.dense(maximum(%w, %loop(0, %x)), %w))\n"
        "}",
        hardware);
    expect_devices(&fixture, "multiply", "cpu");
    expect_devices(&fixture, "subtract", "cpu");
    expect_devices(&fixture, "nn.dense", "cuda:0");
    FIXTURE_RUN(&fixture, floats(SIDE, 0, 0), floats(SIDE, SIDE, 1));
    fixture_expect(&fixture, 0, "float32: 10240");
    expect_copies(&fixture, 1, 0);
}

/* A backbone that gives that many boxes, then NMS and a little arithmetic. */
static char *detector(int boxes) {
    return g_strdup_printf("def @main(%%x {" GPU "}: Tensor[(%d, 64), float32], %%w {" GPU
                           "}: Tensor[(6, 64), float32]) {\n"
                           "  %%0 = expand_dims(nn.dense(tanh(%%x), %%w), axis=0);\n"
                           "  %%1 = vision.get_valid_counts(%%0, 0f);\n"
                           "  %%2 = vision.non_max_suppression(%%1.1, %%1.0, %%1.2, 100, 0.5f);\n"
                           "  multiply(%%2.1, 2)\n"
                           "}",
                           boxes);
}

TEST_ON_DEVICES(cost_policy, f17_suppression_goes_where_its_size_makes_it_cheaper) {
    static const struct {
        int boxes;
        const char *device;
    } CASES[] = {{20, "cpu"}, {20000, "cuda:0"}};
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *text = detector(CASES[i].boxes);
        g_auto(Fixture) fixture = runnable(text, hardware);
        expect_devices(&fixture, "nn.dense", "cuda:0");
        expect_devices(&fixture, "vision.non_max_suppression", CASES[i].device);
        expect_devices(&fixture, "multiply", CASES[i].device);
        FIXTURE_RUN(&fixture, floats(CASES[i].boxes, 64, 1), floats(6, 64, -1));
        fixture_expect(&fixture, 0, "int32 1x1: 0");
        expect_copies(&fixture, 0, 1);
    }
}

Test(cost_policy, the_entry_is_on_the_host_unless_a_pin_names_it) {
    g_auto(Fixture) free_entry = planned("def @main(%x: " MATRIX ") { nn.dense(%x, %x) }");
    expect_devices(&free_entry, "nn.dense", "cuda:0");
    expect_report(&free_entry, "  cpu      %x\n  cpu      result\n");
    g_auto(Fixture) pinned =
        planned("def @main(%x: " SMALL ", %pair: (int8, int8), %y: int8) {\n"
                "  on_device((on_device(%x, " GPU "), on_device(%pair, " GPU "), %y), " GPU ")\n}");
    expect_report(&pinned, "  cuda:0   %x\n  cuda:0   %pair\n  cpu      %y\n  cuda:0   result\n");
}

Test(cost_policy, a_weight_is_loaded_where_it_is_read) {
    Fixture fixture = {.module =
                           test_parse("def @main(%x: Tensor[(8, 512), float32], %w: " MATRIX ") {\n"
                                      "  let %named = %w;\n"
                                      "  add(on_device(nn.dense(%x, %named), " CPU
                                      "), on_device(nn.dense(%x, %named), " GPU "))\n}")};
    g_autofree float *zeros = g_new0(float, (size_t)SIDE *SIDE);
    cr_assert(dp_module_bind_parameter(fixture.module, "w", DP_FLOAT32, 2, (int64_t[]){SIDE, SIDE},
                                       zeros, NULL));
    g_autoptr(DpPlanOptions) options = by_cost();
    fixture.plan = dp_plan_module(fixture.module, options, NULL);
    expect_devices(&fixture, "constant", "cpu cuda:0");
    g_autofree char *report = dp_plan_report_to_text(fixture.plan);
    cr_assert_null(strstr(report, "(1.0 MiB)"), "the weight is copied:\n%s", report);
    fixture_clear(&fixture);
}

Test(cost_policy, only_the_fields_that_are_needed_are_copied) {
    g_auto(Fixture) fixture =
        planned("def @main(%x {" GPU "}: " LARGE ") {\n"
                "  %0 = on_device(split(%x, indices_or_sections=[4]), " GPU ");\n"
                "  on_device(concatenate((%0.0, %0.0)), " CPU ")\n}");
    expect_report(&fixture, "1 copy moving 16 bytes");
    expect_report(&fixture, "read by concatenate at line 3");
}

Test(cost_policy, a_pin_on_a_tuple_pins_its_fields_but_yields_to_their_own) {
    g_auto(Fixture) fixture = planned("def @main(%x: " SMALL ") {\n"
                                      "  %0 = abs(%x);\n"
                                      "  %1 = on_device((%0, negative(%x)), " GPU ");\n"
                                      "  (%1, on_device(%0, " CPU "))\n}");
    expect_devices(&fixture, "abs", "cpu");
    expect_devices(&fixture, "negative", "cuda:0");
}

Test(cost_policy, a_condition_that_is_computed_on_the_gpu_is_downloaded_alone) {
    g_auto(Fixture) fixture = planned("def @main(%x {" GPU "}: " LARGE ", " GPU ") {\n"
                                      "  if (any(greater(%x, 0f))) { negative(%x) } else { %x } }");
    expect_report(&fixture, "1 copy moving 1 byte");
    expect_report(&fixture, "read by if at line 2");
}

Test(cost_policy, a_loop_that_returns_a_tuple_still_ends_in_a_tail_call) {
    g_auto(Fixture) fixture =
        runnable("def @loop(%i: int32, %x: int32) -> (int32, int32) {\n"
                 "  if (less(%i, 3)) { @loop(add(%i, 1), on_device(abs(%x), " GPU
                 ")) } else { (%i, %x) }\n}\n"
                 "def @main(%x {" GPU "}: int32) { @loop(0, %x) }",
                 ON_EMULATED);
    expect_devices(&fixture, "if", "several");
    g_autofree char *listing = dp_executable_to_text(fixture.executable);
    ASSERT_CONTAINS(listing, "tail_call");
}

Test(cost_policy, functions_that_call_each_other_are_specialised_together) {
    g_auto(Fixture) fixture = planned(
        "def @even(%n: int32, %x: " SMALL ") -> " SMALL " {\n"
        "  if (equal(%n, 0)) { %x } else { @odd(subtract(%n, 1), %x) }\n}\n"
        "def @odd(%n: int32, %x: " SMALL ") -> " SMALL " { @even(%n, %x) }\n"
        "def @odd_1(%x: int8) { %x }\n"
        "def @main(%x: " SMALL ", %y {" GPU "}: " SMALL ", " GPU ") {\n"
        "  add(on_device(@even(3, @odd(2, %x)), " CPU "), on_device(@odd(0, %y), " GPU "))\n}");
    expect_devices(&fixture, "equal", "cpu cpu");
    expect_report(&fixture, "@even_1\n");
    expect_report(&fixture, "@odd_2\n");
}

Test(cost_policy, a_closure_is_specialised_only_where_that_pays) {
    static const char *const TYPES[] = {LARGE, SMALL};
    DpCosts *costs = dp_costs_new();
    dp_costs_set_figure(costs, "cuda", "launch_us", 10, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(TYPES); i++) {
        g_autofree char *text =
            g_strdup_printf("def @main(%%x: %s, %%y {" GPU "}: %s, " GPU ") {\n"
                            "  let %%f = fn (%%v: %s) { nn.softmax(%%v) };\n"
                            "  add(on_device(%%f(%%f(%%x)), " CPU "), %%f(%%f(%%f(%%f(%%y)))))\n}",
                            TYPES[i], TYPES[i], TYPES[i]);
        DpPlanOptions *options = by_cost();
        dp_plan_options_set_costs(options, costs);
        g_auto(Fixture) fixture = plan_with(text, options);
        expect_devices(&fixture, "nn.softmax", i ? "cpu" : "cpu cuda:0");
    }
    dp_costs_free(costs);
}

Test(cost_policy, a_plan_is_split_only_for_more_than_a_handover) {
    for (int handover = 0; handover <= 5; handover += 5) {
        DpCosts *costs = dp_costs_new();
        dp_costs_set_figure(costs, "cuda", "handover_us", handover, NULL);
        DpPlanOptions *options = by_cost();
        dp_plan_options_set_costs(options, costs);
        g_auto(Fixture) fixture =
            plan_with("def @main(%x {" GPU "}: Tensor[(2, 2), float32]) {\n"
                      "  %0 = on_device(nn.dense(%x, %x), " GPU ");\n  nn.matmul(%0, %0)\n}",
                      options);
        expect_devices(&fixture, "nn.matmul", handover ? "cuda:0" : "cpu");
        dp_costs_free(costs);
    }
}

/* Moving the first operator to the host sheds its share of the GPU's launch, which is still made.
 */
Test(cost_policy, nothing_is_gained_by_cutting_a_fused_chain) {
    static const char *const FIRST[] = {"abs(%x)", "expand_dims(abs(%x), axis=0)"};
    DpCosts *costs = dp_costs_new();
    dp_costs_set_figure(costs, "cuda", "launch_us", 10, NULL);
    dp_costs_set_figure(costs, "cuda", "handover_us", 0, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(FIRST); i++) {
        g_autofree char *text = g_strdup_printf(
            "def @main(%%x: " SMALL ", " GPU ") { on_device(negative(%s), " GPU ") }", FIRST[i]);
        DpPlanOptions *options = by_cost();
        dp_plan_options_set_costs(options, costs);
        g_auto(Fixture) fixture = plan_with(text, options);
        expect_devices(&fixture, "abs", "cuda:0");
    }
    dp_costs_free(costs);
}

Test(cost_policy, cloning_is_bounded) {
    g_autoptr(GString) text = g_string_new("def @f0(%x: int8) { abs(%x) }\n");
    for (int i = 1; i <= 40; i++)
        g_string_append_printf(text, "def @f%d(%%x: int8) { @f%d(@f%d(%%x)) }\n", i, i - 1, i - 1);
    g_auto(Fixture) fixture =
        planned(g_string_append(text, "def @main(%x: int8) { @f40(%x) }")->str);
    expect_devices(&fixture, "abs", "cpu");
}

/* How often a loop's body runs, as its predicted time shows. */
static double trips_of(const char *start, const char *condition, const char *next) {
    g_autofree char *text = g_strdup_printf(
        "def @main(%%n: int32, %%go: bool, %%x: " MATRIX ") {\n"
        "  let %%loop = fn (%%i: int32, %%end: int32, %%v: " MATRIX ") -> " MATRIX " {\n"
        "    if (%s) { %%loop(%s, %%end, on_device(nn.dense(%%v, %%v), " CPU
        ")) } else { on_device(nn.dense(%%v, %%v), " CPU ") }\n"
        "  };\n"
        "  %%loop(%s, 30, %%x)\n}",
        condition, next, start);
    g_auto(Fixture) loop = planned(text);
    g_auto(Fixture) once =
        planned("def @main(%v: " MATRIX ") { on_device(nn.dense(%v, %v), " CPU ") }");
    return round(dp_plan_time(loop.plan) / dp_plan_time(once.plan)) - 1;
}

Test(cost_policy, a_counted_loop_weighs_its_trips_and_its_exit_once) {
    static const struct {
        const char *start, *condition, *next;
        double trips;
    } CASES[] = {
        {"0", "less(%i, 25)", "add(%i, 1)", 25},
        {"0", "less_equal(%i, %end)", "add(1, %i)", 31},
        {"1", "greater(%end, %i)", "add(%i, 4)", 8},
        {"17", "not_equal(%i, 0)", "subtract(%i, 1)", 17},
        {"0", "logical_not(greater_equal(add(%i, 2), 9))", "add(%i, 1)", 7},
        {"0", "logical_and(%go, less(%i, 40))", "add(%i, 1)", 40},
        {"0", "logical_and(%go, less(%i, 2147483647))", "add(%i, 1)", 10},
        {"0", "less(%i, %n)", "add(%i, 1)", 10},
        {"%n", "less(%i, 25)", "add(%i, 1)", 10},
        {"1", "less(%i, 25)", "multiply(%i, 2)", 10},
        {"1", "not_equal(%i, 24)", "add(%i, 2)", 10},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        double trips = trips_of(CASES[i].start, CASES[i].condition, CASES[i].next);
        cr_assert_eq(trips, CASES[i].trips, "%s: %g", CASES[i].condition, trips);
    }
}

Test(cost_policy, a_size_hint_moves_work_to_the_gpu) {
    static const char TEXT[] = "def @main(%x: Tensor[(?, 64), float32]) { sum(nn.dense(%x, %x)) }";
    static const struct {
        uint64_t rows;
        const char *device;
    } CASES[] = {{2, "cpu"}, {4000, "cuda:0"}};
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        DpPlanOptions *options = by_cost();
        cr_assert(dp_plan_options_add_size_hint(options, "x:0", CASES[i].rows, NULL));
        g_auto(Fixture) fixture = plan_with(TEXT, options);
        expect_devices(&fixture, "nn.dense", CASES[i].device);
    }
}

Test(cost_policy, other_policies_predict_only_when_asked) {
    static const char TEXT[] = "def @main(%x: " SMALL ") { abs(%x) }";
    DpPlanOptions *options = by_cost();
    dp_plan_options_set_policy(options, DP_POLICY_REPAIR);
    g_auto(Fixture) silent = plan_with(TEXT, options);
    cr_assert(isnan(dp_plan_time(silent.plan)));
    options = by_cost();
    dp_plan_options_set_policy(options, DP_POLICY_REPAIR);
    dp_plan_options_set_estimates(options, true);
    g_auto(Fixture) asked = plan_with(TEXT, options);
    cr_assert_eq(dp_plan_time(asked.plan), dp_plan_time_on(asked.plan, "cuda:0"));
    cr_assert_float_eq(dp_plan_lower_bound(asked.plan), dp_plan_time_on(asked.plan, "cpu"), 1e-6);
    cr_assert(isinf(dp_plan_time_on(asked.plan, "cuda:1")));
    expect_report(&asked, "and no plan takes less than");
}

Test(cost_policy, a_tuple_is_explained_field_by_field_and_merged_clones_once) {
    g_auto(Fixture) fixture = planned("def @twice(%v: int8) { add(%v, %v) }\n"
                                      "def @main(%x: int8, %m: " MATRIX ") {\n"
                                      "  let %pair = (@twice(@twice(%x)), nn.dense(%m, %m));\n"
                                      "  %pair\n}");
    cr_assert(dp_plan_explain(fixture.plan, "%pair", fixture.diagnostics));
    g_autofree char *shown = dp_diagnostics_to_text(fixture.diagnostics, DP_SEVERITY_REMARK, false);
    ASSERT_CONTAINS(shown, "the result of @twice is on cpu");
    ASSERT_CONTAINS(shown, "the result of nn.dense is on cuda:0");
    ASSERT_CONTAINS(shown, "moving it alone to cpu would add");
    dp_diagnostics_clear(fixture.diagnostics);
    cr_assert(dp_plan_explain(fixture.plan, "@twice/%v", fixture.diagnostics));
    cr_assert_eq(dp_diagnostics_count(fixture.diagnostics), 1);
}

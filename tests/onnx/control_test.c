/* If, Loop, Scan and local functions. */
#include "models.h"

#include "common/modules.h"
#include "kernel/sizes/frequency.h"
#include "kernel/sizes/sizes.h"

static void check_if(Hardware hardware) {
    g_auto(Fixture) fixture = model_fixture(
        "input c bool 1; input x float32 2;"
        "y z = If c then_branch={a = Add x x; output a; output x}"
        "           else_branch={constant b <float32 3: 7 8 9>; output b; output late};"
        "late = Relu x; output y; output z",
        hardware);
    FIXTURE_RUN(&fixture, test_tensor("bool 1: 1"), test_tensor("float32 2: -1 2"));
    fixture_expect(&fixture, 0, "float32 2: -2 4");
    fixture_expect(&fixture, 1, "float32 2: -1 2");
    FIXTURE_RUN(&fixture, test_tensor("bool 1: 0"), test_tensor("float32 2: -1 2"));
    fixture_expect(&fixture, 0, "float32 3: 7 8 9");
    fixture_expect(&fixture, 1, "float32 2: 0 2");
}

static void check_counted_loop(Hardware hardware) {
    g_auto(Fixture) fixture = model_fixture(
        "input n int64; input x float32 2;"
        "sum all trips = Loop n - x body={input i; input go; input s;"
        "                                 t = Add s x; output go; output t; output t; output i};"
        "output sum; output all; output trips",
        hardware);
    FIXTURE_RUN(&fixture, test_tensor("int64: 3"), test_tensor("float32 2: 1 10"));
    fixture_expect(&fixture, 0, "float32 2: 4 40");
    fixture_expect(&fixture, 1, "float32 3x2: 2 20 3 30 4 40");
    fixture_expect(&fixture, 2, "int64 3: 0 1 2");
    FIXTURE_RUN(&fixture, test_tensor("int64: 0"), test_tensor("float32 2: 1 10"));
    fixture_expect(&fixture, 0, "float32 2: 1 10");
    fixture_expect(&fixture, 1, "float32 0x2:");
}

static void check_scan(Hardware hardware) {
    g_auto(Fixture) fixture = model_fixture(
        "input s float32 2; input x float32 2 n;"
        "last all = Scan s x num_scan_inputs=1 scan_input_axes=[-1]"
        "    scan_input_directions=[1] scan_output_axes=[1] scan_output_directions=[1]"
        "    body={input a; input row; b = Add a row; output b; output b};"
        "output last; output all",
        hardware);
    FIXTURE_RUN(&fixture, test_tensor("float32 2: 0 100"), test_tensor("float32 2x3: 1 2 3 4 5 6"));
    fixture_expect(&fixture, 0, "float32 2: 6 115");
    fixture_expect(&fixture, 1, "float32 2x3: 6 5 3 115 111 106");
    cr_expect_eq(dp_call_copy_count(fixture.call, NULL, NULL), 0, "the host counts the trips");
}

/* Doubles x while it is below a limit, with or without keeping each value. */
static void check_while_loop(Hardware hardware, bool stacks) {
    g_autofree char *notation = g_strdup_printf(
        "input x int32; input limit int32; go = Less x limit;"
        "last %s = Loop - go x body={input i; input c; input s; t = Add s s; more = Less t limit;"
        "                            output more; output t; %s}; output last; %s",
        stacks ? "all" : "", stacks ? "output t" : "", stacks ? "output all" : "");
    g_auto(Fixture) fixture = model_fixture(notation, hardware);
    FIXTURE_RUN(&fixture, test_tensor("int32: 1"), test_tensor("int32: 100"));
    fixture_expect(&fixture, 0, "int32: 128");
    cr_expect_leq(dp_call_launch_count(fixture.call, NULL), 1 + 7 * 3);
    cr_expect_leq(dp_call_copy_count(fixture.call, NULL, NULL), 1 + 7, "one for each condition");
    if (stacks)
        fixture_expect(&fixture, 1, "int32 7: 2 4 8 16 32 64 128");
    FIXTURE_RUN(&fixture, test_tensor("int32: 5"), test_tensor("int32: 5"));
    fixture_expect(&fixture, 0, "int32: 5");
    if (stacks)
        fixture_expect(&fixture, 1, "int32 0:");
}

static void check_growing_state(Hardware hardware) {
    g_auto(Fixture) fixture = model_fixture("input x float32 1; constant n <int64: 3>;"
                                            "y = Loop n - x body={input i; input c; input s; t = "
                                            "Concat s x axis=0; output c; output t};"
                                            "output y",
                                            hardware);
    FIXTURE_RUN(&fixture, test_tensor("float32 1: 7"));
    fixture_expect(&fixture, 0, "float32 4: 7 7 7 7");
}

static void check_nested_loops(Hardware hardware) {
    g_auto(Fixture) fixture = model_fixture(
        "input n int64; table = Loop n - body={input i; input c; output c; output row;"
        "    row = Loop n - body={input k; input d; sum = Add i k; output d; output sum}};"
        "output table",
        hardware);
    FIXTURE_RUN(&fixture, test_tensor("int64: 3"));
    fixture_expect(&fixture, 0, "int64 3x3: 0 1 2 1 2 3 2 3 4");
}

static void check_all(Hardware hardware) {
    check_if(hardware);
    check_counted_loop(hardware);
    check_while_loop(hardware, false);
    check_while_loop(hardware, true);
    check_growing_state(hardware);
    check_nested_loops(hardware);
    check_scan(hardware);
}

Test(control, runs_on_cpu) {
    check_all(ON_CPU);
}

Test(control, runs_on_the_emulated_device) {
    check_all(ON_EMULATED);
}

Test(control, runs_on_gpu) {
    test_require_gpu();
    check_all(ON_GPU);
}

Test(control, a_known_condition_drops_the_other_arm) {
    g_auto(Fixture) fixture =
        model_fixture("input x float32 1; constant c <bool: 0>;"
                      "y = If c then_branch={a = Foo x; output a} else_branch={output x}; output y",
                      ON_CPU);
    FIXTURE_RUN(&fixture, test_tensor("float32 1: 7"));
    fixture_expect(&fixture, 0, "float32 1: 7");
}

Test(control, the_planner_counts_a_body_once_for_each_trip) {
    static const struct {
        const char *node;
        float trips;
    } CASES[] = {
        {"y = Loop n - x body={input i; input c; input s; t = Relu s; output c; output t}", 7},
        {"y = Scan x num_scan_inputs=1 body={input row; t = Relu row; output t}", 40},
        {"constant go <bool: 1>; constant zero <int64: 0>; y k = Loop - go x zero body={input i; "
         "input c;"
         "input s; input j; t = Relu s; l = Add j n; constant m <int64: 28>; more = Less l m;"
         "output more; output t; output l}",
         4},
        {"constant go <bool: 1>; y = Loop - go x body={input i; input c; input s; t = Relu s;"
         "more = Less i n; output more; output t}",
         8},
        {"input m int64; y = Loop m - x body={input i; input c; input s; t = Relu s; output c; "
         "output t}",
         25}};
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *notation =
            g_strconcat("input x float32 ?; constant n <int64: 7>; output y;", CASES[i].node, NULL);
        g_autoptr(DpModule) module = model_import(notation, NULL);
        g_autoptr(Sizes) sizes = sizes_new(module, &(SizeOptions){NULL, 40, 25}, NULL);
        g_autofree float *frequencies = frequencies_find(module, 25, sizes_trips(sizes));
        NodeId relu = test_find_node(module, "nn.relu");
        cr_expect_eq(frequencies[module_node(module, relu)->block], CASES[i].trips);
    }
}

Test(control, scanned_tensors_must_be_equally_long) {
    g_auto(Fixture) fixture = model_fixture(
        "input a float32 ?; input b float32 ?; y = Scan a b num_scan_inputs=2 name=zip"
        "    body={input p; input q; r = Add p q; output r}; output y",
        ON_CPU);
    cr_assert_not(
        FIXTURE_TRY(&fixture, test_tensor("float32 1: 1"), test_tensor("float32 2: 1 2")));
    ASSERT_CONTAINS(dp_diagnostic_message(dp_diagnostics_get(fixture.diagnostics, 0)), "zip");
}

Test(control, functions_pass_on_attributes_and_absent_inputs) {
    g_auto(Fixture) fixture = model_fixture(
        "function f.Shift {input a; input unused; k = Constant value_float=@by; b = Add a k;"
        "                  output b; default by=100.0};"
        "function f.Twice {input a; input b; c = f.Shift a b by=@step; d = f.Shift c by=@step;"
        "                  output d};"
        "input x float32; y = f.Twice x step=1.5; z = f.Twice x; output y; output z",
        ON_CPU);
    FIXTURE_RUN(&fixture, test_tensor("float32: 1"));
    fixture_expect(&fixture, 0, "float32: 4");
    fixture_expect(&fixture, 1, "float32: 201");
}

/* The loop node at run time: its results, and that a run costs only its trips. */
#include "common/counts.h"
#include "common/programs.h"

static const DpPolicy POLICIES[] = {DP_POLICY_STRICT, DP_POLICY_REPAIR, DP_POLICY_COST};

static Fixture fixture_under(const char *text, DpPolicy policy, Hardware hardware) {
    g_autoptr(DpPlanOptions) options = dp_plan_options_new();
    dp_plan_options_set_policy(options, policy);
    dp_plan_options_set_default_device(options, hardware == ON_CPU ? "cpu" : "cuda:0", NULL);
    /* The cost policy would keep such small programs on the host. */
    if (hardware != ON_CPU && policy == DP_POLICY_COST)
        dp_plan_options_add_pin(options, "multiply", "cuda:0", NULL);
    return fixture_planned(test_parse(text), options, hardware);
}

/* Doubles x while it is below a limit, and stacks each value and each trip. */
static const char DOUBLING[] =
    "def @main(%x: Tensor[(2), int32], %limit: int32, %count: int64, %go: bool) {\n"
    "  loop(fn (%trip, %s) { %0 = multiply(%s, 2); (less(max(%0), %limit), %0, %0, %trip) },\n"
    "       %count, %go, %x) }";

static void run_doubling(Fixture *fixture, const char *count, const char *go) {
    FIXTURE_RUN(fixture, test_tensor("int32 2: 1 3"), test_tensor("int32: 90"), test_tensor(count),
                test_tensor(go));
}

static void check_endings(Hardware hardware, DpPolicy policy) {
    g_auto(Fixture) fixture = fixture_under(DOUBLING, policy, hardware);
    run_doubling(&fixture, "int64: 1000", "bool: 1");
    fixture_expect(&fixture, 0, "int32 2: 32 96");
    fixture_expect(&fixture, 1, "int32 5x2: 2 6 4 12 8 24 16 48 32 96");
    fixture_expect(&fixture, 2, "int64 5: 0 1 2 3 4");
    run_doubling(&fixture, "int64: 3", "bool: 1");
    fixture_expect(&fixture, 0, "int32 2: 8 24");
    fixture_expect(&fixture, 1, "int32 3x2: 2 6 4 12 8 24");
    static const char *const NO_TRIPS[][2] = {
        {"int64: 0", "bool: 1"}, {"int64: -4", "bool: 1"}, {"int64: 9", "bool: 0"}};
    for (size_t i = 0; i < G_N_ELEMENTS(NO_TRIPS); i++) {
        run_doubling(&fixture, NO_TRIPS[i][0], NO_TRIPS[i][1]);
        fixture_expect(&fixture, 0, "int32 2: 1 3");
        fixture_expect(&fixture, 1, "int32 0x2:");
        fixture_expect(&fixture, 2, "int64 0:");
    }
}

Test(loop, ends_on_its_count_or_its_condition_on_cpu) {
    check_endings(ON_CPU, DP_POLICY_REPAIR);
}

TEST_ON_DEVICES(loop, ends_on_its_count_or_its_condition) {
    for (size_t i = 0; i < G_N_ELEMENTS(POLICIES); i++)
        check_endings(hardware, POLICIES[i]);
}

/* The body's result comes from a call, and its state holds a tuple and a list. */
TEST_ON_DEVICES(loop, state_may_have_any_type) {
    const char *text =
        "type List { Cons(float32, List), Nil }\n"
        "def @total(%items: List) -> float32 {\n"
        "  match (%items) { Cons(%head, %tail) => add(%head, @total(%tail)), Nil => 0f } }\n"
        "def @step(%again: bool, %pair: (float32, int32), %items: List) {\n"
        "  if (%again) { @step(False, %pair, Cons(%pair.0, %items)) }\n"
        "  else { (less(%pair.1, 2), (multiply(%pair.0, 3f), add(%pair.1, 1)), %items, %pair.0) } "
        "}\n"
        "def @main(%x: float32) {\n"
        "  %0 = loop(fn (%trip, %pair, %items) { @step(True, %pair, %items) }, 9i64, True, (%x, "
        "0), Nil);\n"
        "  (%0.0.0, @total(%0.1), %0.2) }";
    for (size_t i = 0; i < G_N_ELEMENTS(POLICIES); i++) {
        g_auto(Fixture) fixture = fixture_under(text, POLICIES[i], hardware);
        FIXTURE_RUN(&fixture, test_tensor("float32: 2"));
        fixture_expect(&fixture, 0, "float32: 54");
        fixture_expect(&fixture, 1, "float32: 26");
        fixture_expect(&fixture, 2, "float32 3: 2 6 18");
    }
}

TEST_ON_DEVICES(loop, slices_may_have_unknown_sizes_that_stay_the_same) {
    g_auto(Fixture) fixture = fixture_new(
        "def @main(%x: Tensor[(?), int8], %more: Tensor[(?), int8], %count: int64) {\n"
        "  loop(fn (%trip, %s) { (True, concatenate((%s, %more)), %s) }, %count, True, %x).1 }",
        hardware);
    FIXTURE_RUN(&fixture, test_tensor("int8 3: 1 2 3"), test_tensor("int8 0:"),
                test_tensor("int64: 2"));
    fixture_expect(&fixture, 0, "int8 2x3: 1 2 3 1 2 3");
    FIXTURE_RUN(&fixture, test_tensor("int8 0:"), test_tensor("int8 0:"), test_tensor("int64: 2"));
    fixture_expect(&fixture, 0, "int8 2x0:");
    FIXTURE_RUN(&fixture, test_tensor("int8 3: 1 2 3"), test_tensor("int8 0:"),
                test_tensor("int64: 0"));
    fixture_expect(&fixture, 0, "int8 0x0:");
    cr_assert_not(FIXTURE_TRY(&fixture, test_tensor("int8 3: 1 2 3"), test_tensor("int8 1: 4"),
                              test_tensor("int64: 2")));
    ASSERT_SAID(fixture.diagnostics, DP_SEVERITY_ERROR,
                "slices of different shapes: axis 0 is 4 long where it was 3 on earlier trips");
}

Test(loop, a_stack_that_cannot_exist_is_an_error) {
    g_auto(Fixture) fixture = fixture_new(
        "def @main(%count: int64) { loop(fn (%trip) { (True, %trip) }, %count, True) }", ON_CPU);
    int64_t most = INT64_MAX;
    cr_assert_not(FIXTURE_TRY(&fixture, dp_tensor_new(DP_INT64, 0, NULL, &most, NULL)));
    ASSERT_SAID(fixture.diagnostics, DP_SEVERITY_ERROR,
                "a loop's stack cannot have the shape (9223372036854775807)");
}

enum { WIDTH = 5 };

/* Row i of its stack is i + 1 throughout. `condition` may read the next state, %0. */
static Fixture counting(const char *condition, const char *count, Hardware hardware) {
    g_autofree char *text =
        g_strdup_printf("def @main(%%n: int64) {\n"
                        "  loop(fn (%%trip, %%s) { %%0 = add(%%s, 1i64); (%s, %%0, %%0) },\n"
                        "       %s, True, zeros(shape=[%d], dtype=\"int64\")).1 }",
                        condition, count, WIDTH);
    return fixture_new(text, hardware);
}

static Fixture counting_while(Hardware hardware) {
    return counting("less(max(%0), %n)", "9223372036854775807i64", hardware);
}

/* Returns the run's peak, in stacks. */
static double run_counting(Fixture *fixture, int64_t trips, Hardware hardware) {
    FIXTURE_RUN(fixture, dp_tensor_new(DP_INT64, 0, NULL, &trips, NULL));
    g_autoptr(DpTensor) stack = fixture_result(fixture, 0);
    cr_assert_eq(dp_tensor_dims(stack)[0], trips);
    const int64_t *elements = dp_tensor_data(stack);
    int64_t wrong = 0;
    for (int64_t i = 0; i < trips * WIDTH; i++)
        wrong += elements[i] != i / WIDTH + 1;
    cr_assert_eq(wrong, 0);
    return (double)dp_call_peak_bytes(fixture->call, hardware == ON_CPU ? "cpu" : "cuda:0") /
           (double)dp_tensor_bytes(stack);
}

TEST_ON_DEVICES(loop, a_huge_count_costs_nothing) {
    g_auto(Fixture) fixture = counting_while(hardware);
    run_counting(&fixture, 3, hardware);
    cr_expect_leq(dp_call_launch_count(fixture.call, NULL), 1 + 3 * 3);
    cr_expect_eq(dp_call_copy_count(fixture.call, "cuda:0", "cpu"), 3);
    cr_expect_eq(dp_call_copy_count(fixture.call, "cpu", "cuda:0"), 0);
}

static void check_many_trips(Hardware hardware) {
    enum { TRIPS = 100000 };
    g_auto(Fixture) counted = counting("True", "%n", hardware);
    /* Later runs record graphs, and replay them. */
    for (int turn = 0; turn < 3; turn++)
        cr_expect_lt(run_counting(&counted, TRIPS, hardware), 1.01, "one stack is allocated");
    cr_expect_leq(dp_call_launch_count(counted.call, NULL), 1 + 2 * TRIPS);
    cr_expect_eq(dp_call_copy_count(counted.call, NULL, NULL), 0);

    g_auto(Fixture) open = counting_while(hardware);
    cr_expect_lt(run_counting(&open, TRIPS, hardware), 3);
    cr_expect_leq(dp_call_launch_count(open.call, NULL), 1 + 3 * TRIPS);
    cr_expect_lt(test_count(open.call, "allocations", NULL), 50, "the stack grows geometrically");
}

Test(loop, many_trips_take_linear_work_and_memory_on_cpu) {
    check_many_trips(ON_CPU);
}

TEST_ON_DEVICES(loop, many_trips_take_linear_work_and_memory) {
    check_many_trips(hardware);
}

/* Nothing waits for the device here, so launches that write the old stack are still held back, or
 * queued, when it moves. */
TEST_ON_DEVICES(loop, a_stack_moves_behind_the_launches_that_fill_it) {
    g_auto(Fixture) fixture =
        counting("less(add(%trip, 1i64), as_size(%n))", "1000000000i64", hardware);
    for (int turn = 0; turn < 3; turn++)
        run_counting(&fixture, 700, hardware);
    cr_expect_eq(dp_call_copy_count(fixture.call, NULL, NULL), 0, "the host decides the condition");
}

static gpointer cancel_soon(gpointer call) {
    g_usleep(20000);
    dp_call_set_cancelled(call, true);
    return NULL;
}

TEST_ON_DEVICES(loop, an_endless_one_can_be_cancelled) {
    g_auto(Fixture) fixture = counting_while(hardware);
    int64_t endless = INT64_MAX;
    GThread *thread = g_thread_new("cancel", cancel_soon, fixture.call);
    cr_assert_not(FIXTURE_TRY(&fixture, dp_tensor_new(DP_INT64, 0, NULL, &endless, NULL)));
    g_thread_join(thread);
    ASSERT_SAID(fixture.diagnostics, DP_SEVERITY_ERROR, "error[cancelled]");
    dp_call_set_cancelled(fixture.call, false);
    run_counting(&fixture, 5, hardware);
}

/* The peak that a plan states for a model with loops or computed sizes, against its run. */
#include "models.h"

#include "ir/module.h"

#include <inttypes.h>

enum { ROWS = 300, COLUMNS = 256 };

/* The model takes `x`, of ROWS by COLUMNS, and perhaps one more tensor. Its peak must be true,
 * and at most `slack` times what the run takes. */
static void check_peak(const char *nodes, const char *second, double slack, DpPolicy policy) {
    g_autofree char *notation =
        g_strdup_printf("input x float32 n %d; %s; output y", COLUMNS, nodes);
    g_autoptr(DpPlanOptions) options = dp_plan_options_new();
    dp_plan_options_set_policy(options, policy);
    dp_plan_options_add_size_hint(options, "n", ROWS, NULL);
    dp_plan_options_set_budget(options, "cuda:0", UINT64_C(1) << 50, NULL);
    g_auto(Fixture) fixture = fixture_planned(model_import(notation, NULL), options, ON_EMULATED);
    DpTensor *arguments[] = {dp_tensor_new(DP_FLOAT32, 2, (int64_t[]){ROWS, COLUMNS}, NULL, NULL),
                             second ? test_tensor(second) : NULL};
    ASSERT_OK(fixture_try(&fixture, arguments, second ? 2 : 1), fixture.diagnostics);
    static const char *const DEVICES[] = {"cpu", "cuda:0"};
    for (size_t i = 0; i < G_N_ELEMENTS(DEVICES); i++) {
        uint64_t stated = dp_plan_peak_bytes(fixture.plan, DEVICES[i]);
        uint64_t taken = dp_call_peak_bytes(fixture.call, DEVICES[i]);
        cr_expect(taken <= stated && (double)stated <= slack * (double)taken + (8 << 10),
                  "%s took %" PRIu64 " bytes of %" PRIu64 " for %s", DEVICES[i], taken, stated,
                  nodes);
    }
}

static void check_within(const char *nodes, const char *second, double slack) {
    check_peak(nodes, second, slack, DP_POLICY_REPAIR);
    check_peak(nodes, second, slack, DP_POLICY_COST);
}

/* Sizes that come from the second tensor have only a loose bound. */
static void check_policies(const char *nodes, const char *second) {
    check_within(nodes, second, second ? INT32_MAX : 1.05);
}

Test(budget, a_scan_holds_its_stack_and_one_trip) {
    check_policies("y = Scan x num_scan_inputs=1 body={input row; t = Softmax row; output t}",
                   NULL);
}

Test(budget, a_loop_holds_a_stack_of_all_its_trips) {
    check_policies("constant m <int64: 37>; last y = Loop m - x body={input i; input c; input s;"
                   "t = Softmax s; output c; output t; output t}",
                   NULL);
}

Test(budget, a_recurrent_layer_holds_its_drives_and_its_stack) {
    check_policies("constant axes <int64 1: 1>; steps = Unsqueeze x axes;"
                   "constant shape <int64 3: 1 256 256>; w = ConstantOfShape shape;"
                   "y = RNN steps w w hidden_size=256",
                   NULL);
}

/* Its condition counts the trips, or its count does. The stack is fullest just after it has moved.
 */
Test(budget, a_loop_that_may_stop_holds_a_stack_that_moves) {
    static const struct {
        int64_t count, last_trip;
    } CASES[] = {{INT64_MAX, 32}, {INT64_MAX, 31}, {INT64_MAX, 0}, {33, 99}, {40, 34}};
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *nodes = g_strdup_printf(
            "constant m <int64: %" PRId64 ">; constant k <int64: %" PRId64
            ">; constant go <bool: 1>;"
            "last y = Loop m go x body={input i; input c; input s; t = Softmax s; more = Less i k;"
            "output more; output t; output t}",
            CASES[i].count, CASES[i].last_trip);
        check_within(nodes, NULL, i == 0 ? 1.05 : 2);
    }
}

Test(budget, a_loop_of_several_states_holds_one_trip) {
    check_policies(
        "constant m <int64: 50>; y z = Loop m - x x body={input i; input c; input s; input u;"
        "t = Softmax s; v = Add t u; output c; output t; output v}; output z",
        NULL);
}

Test(budget, a_state_grows_for_all_the_trips) {
    check_policies("constant m <int64: 30>; y = Loop m - x body={input i; input c; input s;"
                   "t = Concat s x axis=0; output c; output t}",
                   NULL);
}

Test(budget, a_hint_follows_a_scale) {
    check_policies("constant s <float32 2: 2.5 1>; y = Resize x - s", NULL);
}

Test(budget, sizes_from_data_are_bounded_by_what_the_operator_demands) {
    check_policies("input s int64 2; y = Reshape x s; z = Softmax y; output z", "int64 2: 150 512");
    check_policies("input k int64 1; y i = TopK x k", "int64 1: 256");
}

Test(budget, a_scan_is_priced_for_the_hinted_trips) {
    g_autoptr(DpModule) module =
        model_import("input x float32 n 256; y = Scan x num_scan_inputs=1 body={input row; t = "
                     "Softmax row; output t}; output y",
                     NULL);
    double times[2];
    for (int i = 0; i < 2; i++) {
        g_autoptr(DpPlanOptions) options = dp_plan_options_new();
        dp_plan_options_set_estimates(options, true);
        dp_plan_options_add_size_hint(options, "n", i ? 1000 : 10, NULL);
        g_autoptr(DpPlan) plan = dp_plan_module(module, options, NULL);
        times[i] = dp_plan_time(plan);
    }
    cr_expect_gt(times[1], 50 * times[0]);
}

/* What holds for the cost policy on every program, checked on generated ones. The programs are
 * tiny, so each is planned for a made-up machine on which any device may be the fastest. */
#include "common/programs.h"
#include "ir/module.h"
#include "planner/generated_runs.h"
#include "planner/generator.h"

#include <math.h>

static char *program_for(uint32_t seed) {
    return generate_program(
        (Recipe){seed, 2 + (int)(seed % 11), 2 + (int)(seed % 2), .tuples = true});
}

static DpPlanOptions *options_for(uint32_t seed, DpPolicy policy) {
    static const char *const DEVICES[] = {"cpu", "cuda:0", "cuda:1"};
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    DpCosts *costs = dp_costs_new();
    for (size_t from = 0; from < G_N_ELEMENTS(DEVICES); from++) {
        cr_assert(dp_costs_set_figure(costs, DEVICES[from], "launch_us",
                                      exp(g_rand_double_range(random, -2, 3)), NULL));
        cr_assert(dp_costs_set_figure(costs, DEVICES[from], "arithmetic_gops",
                                      exp(g_rand_double_range(random, -4, 2)), NULL));
        for (size_t to = 0; to < G_N_ELEMENTS(DEVICES); to++)
            cr_assert(from == to ||
                      dp_costs_set_link(costs, DEVICES[from], DEVICES[to],
                                        g_rand_double_range(random, 1, 2), 0.01, NULL));
    }
    DpPlanOptions *options = dp_plan_options_new();
    dp_plan_options_set_policy(options, policy);
    dp_plan_options_set_devices(options, seed % 2 ? "cpu,cuda:0,cuda:1" : "cpu,cuda:0", NULL);
    dp_plan_options_set_costs(options, costs);
    dp_plan_options_set_estimates(options, true);
    dp_costs_free(costs);
    return options;
}

/* NULL only for pins on function values that meet, which no policy can mend. */
static DpPlan *plan_of(const DpModule *module, const DpPlanOptions *options, const char *text) {
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    DpPlan *plan = dp_plan_module(module, options, diagnostics);
    CHECK(plan || (strstr(text, "@twice(%f") &&
                   g_str_equal(dp_diagnostic_code(dp_diagnostics_get(diagnostics, 0)),
                               "device-conflict")),
          "%s\n%s", dp_diagnostics_to_text(diagnostics, DP_SEVERITY_ERROR, false), text);
    return plan;
}

/* Each operator with its device, and each copy with both of its, in order. */
static char *outline(const DpModule *module) {
    GString *text = g_string_new(NULL);
    for (DpNode node = 0; node < dp_module_node_count(module); node++) {
        DpNodeKind kind = dp_node_kind(module, node);
        if (kind == DP_NODE_COPY)
            g_string_append_printf(text, "from %s, ",
                                   dp_node_device(module, dp_node_operand(module, node, 0)));
        if (kind == DP_NODE_COPY || kind == DP_NODE_OPERATOR)
            g_string_append_printf(text, "%s on %s\n", dp_node_label(module, node),
                                   dp_node_device(module, node));
    }
    return g_string_free(text, FALSE);
}

static bool has_scattered_tuple(const DpModule *module) {
    for (DpNode node = 0; node < dp_module_node_count(module); node++)
        if (!dp_node_device(module, node))
            return true;
    return false;
}

Test(cost_property, planning_a_plan_changes_nothing_on_any_machine) {
    int scattered = 0;
    for (uint32_t seed = 0; seed < 400; seed++) {
        g_autofree char *text = program_for(seed);
        g_autoptr(DpPlanOptions) options = options_for(seed, DP_POLICY_COST);
        g_autoptr(DpModule) module = test_parse(text);
        g_autoptr(DpPlan) plan = plan_of(module, options, text);
        if (!plan)
            continue;
        scattered += has_scattered_tuple(dp_plan_result(plan));
        g_autofree char *printed = dp_module_to_text(dp_plan_result(plan));
        g_autoptr(DpModule) read_back = test_parse(printed);
        g_autoptr(DpPlanOptions) elsewhere = options_for(seed + 2, DP_POLICY_COST);
        const DpModule *const forms[] = {read_back, dp_plan_result(plan)};
        g_autofree char *before = outline(dp_plan_result(plan));
        for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
            g_autoptr(DpPlan) again = plan_of(forms[i], elsewhere, printed);
            g_autofree char *after = outline(dp_plan_result(again));
            CHECK(g_str_equal(before, after), "seed %u, form %zu:\n%s\nbecame\n%s", seed, i,
                  printed, dp_module_to_text(dp_plan_result(again)));
        }
    }
    cr_assert_gt(scattered, 100);
}

/* With the entry's devices that `model` has. */
static void pin_entry(DpPlanOptions *options, const DpModule *model) {
    const Block *body = module_body(model, model->main);
    for (uint32_t i = 0; i < body->parameter_count; i++) {
        g_autofree char *selector = g_strconcat("param:", dp_module_parameter_name(model, i), NULL);
        dp_plan_options_add_pin(options, selector, dp_node_device(model, ids_at(body->nodes, i)),
                                NULL);
    }
    dp_plan_options_add_pin(options, "result", dp_node_device(model, body->result), NULL);
}

/* Repair meets a pin on a tuple, or on its field, by copying what goes into it, whereas the cost
 * policy pins that. And it counts the copy of a whole tuple as one. */
static bool treats_tuples_otherwise(const char *text, const DpModule *repaired) {
    for (NodeId id = 0; id < repaired->nodes->len; id++)
        if (module_node(repaired, id)->kind == NODE_COPY &&
            module_node(repaired, id)->type->kind == TYPE_TUPLE)
            return true;
    return strstr(text, "on_device((") || strstr(text, " = (%");
}

Test(cost_property, it_is_never_slower_than_repair_or_one_device) {
    int faster = 0;
    for (uint32_t seed = 0; seed < 600; seed++) {
        g_autofree char *text = program_for(seed);
        g_autoptr(DpModule) module = test_parse(text);
        g_autoptr(DpPlanOptions) options = options_for(seed, DP_POLICY_COST);
        g_autoptr(DpPlan) plan = plan_of(module, options, text);
        if (!plan)
            continue;
        double least = dp_plan_time(plan) * (1 - 1e-4);
        CHECK(dp_plan_lower_bound(plan) <= dp_plan_time(plan) &&
                  (seed % 2 || dp_plan_lower_bound(plan) >= least),
              "seed %u", seed);
        CHECK(dp_plan_time_on(plan, "cpu") >= least && dp_plan_time_on(plan, "cuda:0") >= least,
              "seed %u", seed);
        dp_plan_options_set_policy(options, DP_POLICY_REPAIR);
        pin_entry(options, dp_plan_result(plan));
        g_autoptr(DpPlan) repaired = plan_of(module, options, text);
        if (!repaired || treats_tuples_otherwise(text, dp_plan_result(repaired)))
            continue;
        CHECK(dp_plan_time(repaired) >= least, "seed %u: %g under repair, %g under cost, for\n%s",
              seed, dp_plan_time(repaired), dp_plan_time(plan), text);
        faster += dp_plan_time(plan) < 0.9 * dp_plan_time(repaired);
    }
    cr_assert_gt(faster, 100);
}

TEST_ON_DEVICES(cost_property, results_do_not_depend_on_placement) {
    uint64_t copies = 0;
    for (uint32_t seed = 0; seed < 30; seed++) {
        g_autofree char *text = program_for(seed);
        g_autoptr(DpModule) module = test_parse(text);
        g_autoptr(DpPlanOptions) options = options_for(seed, DP_POLICY_COST);
        g_autoptr(DpPlan) plan = plan_of(module, options, text);
        if (!plan)
            continue;
        g_auto(Fixture) placed = fixture_planned(test_parse(text), options, hardware);
        expect_result_of_host(&placed, text);
        copies += dp_call_copy_count(placed.call, NULL, NULL);
    }
    cr_assert_gt(copies, 60);
}

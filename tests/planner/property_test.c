/* What holds for every program, checked on generated ones. A failure prints its program. */
#include "common/modules.h"
#include "ir/module.h"
#include "planner/generated_runs.h"
#include "planner/generator.h"

static DpPlan *plan_with(const DpModule *module, DpPolicy policy, DpDiagnostics *diagnostics) {
    g_autoptr(DpPlanOptions) options = dp_plan_options_new();
    dp_plan_options_set_policy(options, policy);
    dp_plan_options_set_default_device(options, "cuda:0", NULL);
    return dp_plan_module(module, options, diagnostics);
}

static Recipe mixed_recipe(uint32_t seed) {
    return (Recipe){seed, .statements = 2 + (int)(seed % 11), .devices = 2 + (int)(seed % 2)};
}

/* The planned text, or NULL if the policy refuses the program. */
static char *planned_text(const char *text, DpPolicy policy) {
    g_autoptr(DpModule) module = test_parse(text);
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    g_autoptr(DpPlan) plan = plan_with(module, policy, diagnostics);
    CHECK(plan || g_strcmp0(dp_diagnostic_code(dp_diagnostics_get(diagnostics, 0)),
                            "device-conflict") == 0,
          "%s\n%s", dp_diagnostics_to_text(diagnostics, DP_SEVERITY_ERROR, false), text);
    return plan ? dp_module_to_text(dp_plan_result(plan)) : NULL;
}

Test(property, printing_and_parsing_round_trip) {
    for (uint32_t seed = 0; seed < 1000; seed++) {
        g_autofree char *text = generate_program(mixed_recipe(seed));
        g_autofree char *once = test_reprint(text);
        g_autofree char *twice = test_reprint(once);
        CHECK(g_str_equal(once, twice), "%s\nbecame\n%s", once, twice);
        g_autofree char *plan = planned_text(text, DP_POLICY_REPAIR);
        g_autofree char *plan_of_printed = planned_text(once, DP_POLICY_REPAIR);
        CHECK(g_strcmp0(plan, plan_of_printed) == 0, "%s\nplans as\n%s\nbut once printed as\n%s",
              text, plan, plan_of_printed);
    }
}

Test(property, planning_a_plan_changes_nothing) {
    for (uint32_t seed = 0; seed < 1000; seed++) {
        g_autofree char *text = generate_program(mixed_recipe(seed));
        g_autofree char *plan = planned_text(text, DP_POLICY_REPAIR);
        if (!plan)
            continue;
        g_autofree char *again = planned_text(plan, DP_POLICY_STRICT);
        CHECK(g_strcmp0(plan, again) == 0, "%s\nplans as\n%s\nand then as\n%s", text, plan, again);
    }
}

Test(property, repair_agrees_with_strict_and_mends_the_rest) {
    int accepted = 0;
    for (uint32_t seed = 0; seed < 1000; seed++) {
        g_autofree char *text = generate_program(mixed_recipe(seed));
        g_autofree char *strict = planned_text(text, DP_POLICY_STRICT);
        g_autofree char *repaired = planned_text(text, DP_POLICY_REPAIR);
        accepted += strict != NULL;
        CHECK(!strict || g_strcmp0(strict, repaired) == 0, "the policies differ on\n%s", text);
        /* Only pins on function values that meet can be past mending in these programs. */
        CHECK(repaired || strstr(text, "@twice(%f"), "repair refuses\n%s", text);
    }
    cr_assert(accepted > 100 && accepted < 900, "%d of 1000 have no conflict", accepted);
}

static bool strict_accepts(const char *text) {
    g_autofree char *plan = planned_text(text, DP_POLICY_STRICT);
    return plan != NULL;
}

/* Makes a line read a copy of `variable`. */
static void read_copy(char **line, const char *variable, const char *device) {
    g_autofree char *pattern = g_strdup_printf("%s\\b(?! =)", variable);
    g_autofree char *copy = g_strdup_printf(
        "on_device(%s, virtual_device=\"%s\", constrain_result=True, constrain_body=False)",
        variable, device);
    g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
    g_autofree char *old = *line;
    *line = g_regex_replace_literal(regex, old, -1, 0, copy, 0, NULL);
}

/* Does what a help says, as its reader would. */
static void follow_help(char **lines, const char *help) {
    g_auto(GStrv) words = g_strsplit_set(help, " ,", -1);
    const char *variable = NULL;
    const char *device = NULL;
    for (char **word = words; *word; word++) {
        if (**word == '%')
            variable = *word;
        else if (g_str_equal(*word, "to"))
            device = word[1];
        else if (g_ascii_isdigit(**word))
            read_copy(&lines[g_ascii_strtoll(*word, NULL, 10) - 1], variable, device);
    }
}

/* The program with every help followed but the one at `skipped`. */
static char *follow_helps(const char *text, const DpDiagnostics *conflicts, size_t skipped) {
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (size_t i = 0; i < dp_diagnostics_count(conflicts); i++)
        if (i != skipped)
            follow_help(lines, dp_diagnostic_help(dp_diagnostics_get(conflicts, i)));
    return g_strjoinv("\n", lines);
}

Test(property, each_help_mends_its_conflict_and_none_is_spare) {
    size_t followed = 0;
    for (uint32_t seed = 0; seed < 600; seed++) {
        g_autofree char *text =
            generate_program((Recipe){seed, 14, 2 + (int)(seed % 2), .flat = true});
        g_autoptr(DpModule) module = test_parse(text);
        g_autoptr(DpDiagnostics) conflicts = dp_diagnostics_new();
        g_autoptr(DpPlan) plan = plan_with(module, DP_POLICY_STRICT, conflicts);
        g_autofree char *shown = dp_diagnostics_to_text(conflicts, DP_SEVERITY_ERROR, false);
        if (plan || strstr(shown, " more"))
            continue;
        size_t count = dp_diagnostics_count(conflicts);
        for (size_t skipped = 0; skipped <= count; skipped++) {
            g_autofree char *edited = follow_helps(text, conflicts, skipped);
            CHECK(strict_accepts(edited) == (skipped == count), "%s\n%s\nwithout help %zu:\n%s",
                  text, shown, skipped, edited);
        }
        followed += count;
    }
    cr_assert_gt(followed, 300);
}

static NodeId through_annotations(const DpModule *module, NodeId id) {
    while (module_node(module, id)->kind == NODE_ON_DEVICE)
        id = module_operand(module, id, 0);
    return id;
}

/* Sets of a flat program's nodes. A value's first pin decides where it is computed. */
typedef struct {
    uint64_t open;
    uint64_t pinned_off_host;
} Freedom;

static Freedom find_freedom(const DpModule *module) {
    Freedom freedom = {0};
    for (NodeId id = 0; id < module->nodes->len; id++) {
        const Node *node = module_node(module, id);
        uint64_t bit = UINT64_C(1) << through_annotations(module, id);
        DeviceId pin = node->kind == NODE_ON_DEVICE ? node->to : node->device;
        if (node->kind == NODE_OPERATOR || node->kind == NODE_PARAMETER)
            freedom.open |= bit;
        if (pin == DEVICE_ID_OPEN || !(freedom.open & bit))
            continue;
        freedom.open &= ~bit;
        freedom.pinned_off_host |= pin == DEVICE_ID_HOST ? 0 : bit;
    }
    return freedom;
}

static uint64_t node_bytes(const DpModule *module, NodeId id) {
    return type_byte_count(module_node(module, id)->type, 1).bytes;
}

static uint64_t bytes_moved_if(const DpModule *module, uint64_t off_host) {
    uint64_t copied = 0;
    uint64_t bytes = 0;
    for (NodeId id = 0; id < module->nodes->len; id++) {
        const Node *node = module_node(module, id);
        for (uint32_t i = 0; node->kind == NODE_OPERATOR && i < node->operand_count; i++) {
            NodeId source = through_annotations(module, module_operand(module, id, i));
            if (module_node(module, source)->kind == NODE_CONSTANT || (copied >> source & 1) ||
                (off_host >> source & 1) == (off_host >> id & 1))
                continue;
            copied |= UINT64_C(1) << source;
            bytes += node_bytes(module, source);
        }
    }
    return bytes;
}

static uint64_t fewest_bytes_by_brute_force(const DpModule *module) {
    Freedom freedom = find_freedom(module);
    uint64_t fewest = UINT64_MAX;
    for (uint64_t subset = freedom.open;; subset = (subset - 1) & freedom.open) {
        uint64_t bytes = bytes_moved_if(module, subset | freedom.pinned_off_host);
        fewest = MIN(fewest, bytes);
        if (!subset)
            return fewest;
    }
}

Test(property, repair_moves_the_fewest_bytes_between_two_devices) {
    int compared = 0;
    for (uint32_t seed = 0; seed < 600; seed++) {
        g_autofree char *text = generate_program((Recipe){seed, 16, 2, .flat = true});
        if (strict_accepts(text))
            continue;
        g_autoptr(DpModule) module = test_parse(text);
        g_autoptr(DpPlan) plan = plan_with(module, DP_POLICY_REPAIR, NULL);
        CHECK(plan, "repair refuses\n%s", text);
        const DpModule *result = dp_plan_result(plan);
        uint64_t moved = 0;
        for (NodeId id = 0; id < result->nodes->len; id++)
            moved += module_node(result, id)->kind == NODE_COPY ? node_bytes(result, id) : 0;
        uint64_t fewest = fewest_bytes_by_brute_force(module);
        CHECK(moved == fewest, "%s\nmoves %d bytes, not %d", text, (int)moved, (int)fewest);
        compared++;
    }
    cr_assert_gt(compared, 200);
}

Test(property, results_do_not_depend_on_placement) {
    uint64_t copies = 0;
    for (uint32_t seed = 0; seed < 30; seed++) {
        g_autofree char *text = generate_program(mixed_recipe(seed));
        g_autofree char *plan = planned_text(text, DP_POLICY_REPAIR);
        if (!plan)
            continue;
        g_auto(Fixture) placed = fixture_new(text, ON_EMULATED);
        expect_result_of_host(&placed, text);
        copies += dp_call_copy_count(placed.call, NULL, NULL);
    }
    cr_assert_gt(copies, 30);
}

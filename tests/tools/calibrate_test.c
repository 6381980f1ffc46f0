/* Cost profiles: making, saving and loading them. */
#include "planner/module/profile.h"
#include "tools/shell.h"

#include <math.h>

static DpCosts *load(const Shell *shell, const char *name) {
    g_autofree char *path = shell_path(shell, name);
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    DpCosts *costs = dp_costs_load(path, diagnostics);
    ASSERT_OK(costs, diagnostics);
    return costs;
}

/* The fit leaves out a figure that no prediction depends on, and the times decide which those are.
 * So no one figure is sure to be there. tests/planner/fit_test.c finds them from fixed times. */
static void expect_measured(const Shell *shell, const char *device, json_t *figures) {
    g_autofree char *step = g_strdup_printf("] %s: matmuls", device);
    ASSERT_CONTAINS(shell->err, step);
    cr_expect_gt(json_object_size(figures), 0, "%s has no figure", device);
    for (void *at = json_object_iter(figures); at; at = json_object_iter_next(figures, at))
        cr_expect_gt(json_number_value(json_object_iter_value(at)), 0, "%s of %s",
                     json_object_iter_key(at), device);
}

TEST_ON_DEVICES(calibrate, the_profile_covers_host_card_and_links_and_plans_take_it) {
    g_auto(Shell) shell = shell_new(hardware);
    shell_run(&shell, 0, "devplan calibrate $H -o $T/profile.json");
    json_t *profile = shell_json(&shell, "profile.json");
    cr_expect_eq(json_integer_value(member(profile, "version")), 2);
    expect_measured(&shell, "cpu", member(profile, "devices.cpu"));
    expect_measured(&shell, "cuda:0", member(profile, "devices.cuda"));
    double pinned = member_number(profile, "devices.cuda.pinned_gb_per_s");
    cr_expect_gt(pinned, 0);
    cr_expect_geq(member_number(profile, "devices.cuda.pinned_and_host_gb_per_s"), pinned);
    cr_expect_gt(member_number(profile, "links.0.per_byte"), 0);
    cr_expect_gt(member_number(profile, "links.1.per_byte"), 0);
    shell_run(&shell, 0,
              "devplan plan " PROGRAMS
              "nms.relay --policy cost --devices cpu,cuda:0 --costs $T/profile.json");
}

Test(calibrate, without_a_gpu_it_says_so_and_measures_the_host) {
    g_auto(Shell) shell = shell_new(ON_EMULATED);
    shell_set_variable(&shell, "CUDA_VISIBLE_DEVICES", "");
    shell_run(&shell, 0, "devplan calibrate -o $T/profile.json");
    ASSERT_CONTAINS(shell.out, "Only the CPU was measured");
    cr_expect_eq(json_object_size(member(shell_json(&shell, "profile.json"), "devices")), 1);
    shell_refuse(&shell, 2, "devplan calibrate", "-o PROFILE.json");
    shell_refuse(&shell, 2, "devplan calibrate profile.json", "`profile.json` is not an option");
}

Test(calibrate, a_profile_reads_back_as_it_was_set_and_the_closest_entry_holds) {
    g_auto(Shell) shell = shell_new(ON_EMULATED);
    g_autofree char *path = shell_path(&shell, "profile.json");
    g_autoptr(DpCosts) set = dp_costs_new();
    cr_assert(dp_costs_set_figure(set, "cuda:1", "launch_us", 0.9, NULL));
    cr_assert(dp_costs_set_figure(set, "cuda", "launch_us", 3.25, NULL));
    cr_assert(dp_costs_set_link(set, "cpu", "cuda", 1.5, 2e-5, NULL));
    cr_assert_not(dp_costs_set_figure(set, "cuda", "threads", NAN, NULL));
    cr_assert(dp_costs_save(set, path, NULL));
    g_autoptr(DpCosts) costs = load(&shell, "profile.json");
    cr_expect_eq(dp_costs_figure(costs, "cuda:1", "launch_us"), 0.9);
    cr_expect_eq(dp_costs_figure(costs, "cuda:0/texture", "launch_us"), 3.25);
    cr_expect_eq(dp_costs_figure(costs, "cuda:1", "memory_gb_per_s"), 2600);
    cr_expect_float_eq(dp_costs_copy_time(costs, "cpu", "cuda:3", 1000000), 21.5, 1e-9);
    cr_expect_eq(dp_costs_copy_time(costs, "cuda:0", "cpu", 0), 13);
    cr_expect(isnan(dp_costs_figure(costs, "cpu", "colour")));
}

Test(calibrate, a_bad_profile_is_one_clear_error) {
    static const char *const CASES[][2] = {
        {"{\"version\": 1,\n", "line 2"},
        {"[]", "`version` must be 1"},
        {"{\"version\": 3, \"moons\": 1}", "bad.json has format version 3, and devplan"},
        {"{\"version\": 0}", "`version` must be 1"},
        {"{\"version\": 1, \"device\": {}}", "its only keys"},
        {"{\"version\": 1, \"devices\": []}", "must be an object"},
        {"{\"version\": 1, \"devices\": {\"cdua\": {\"threads\": 1}}}", "`cdua` is not a device"},
        {"{\"version\": 1, \"devices\": {\"cpu\": {\"thread\": 1}}}", "did you mean"},
        {"{\"version\": 1, \"devices\": {\"cpu\": {\"threads\": 0}}}", "threads of cpu must be"},
        {"{\"version\": 1, \"devices\": {\"cpu\": {\"fork_us\": \"1\"}}}", "must be a number"},
        {"{\"version\": 1, \"links\": [{\"from\": \"cpu\"}]}", "each link must have"},
        {"{\"version\": 1, \"links\": [{\"from\": \"cpu\", \"to\": \"cuda\", \"latency\": -1, "
         "\"per_byte\": 0}]}",
         "latency of the link from cpu to cuda"},
    };
    g_auto(Shell) shell = shell_new(ON_EMULATED);
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        shell_write(&shell, "bad.json", CASES[i][0]);
        shell_refuse(&shell, 1,
                     "devplan plan " PROGRAMS "nms.relay --policy cost --costs $T/bad.json",
                     CASES[i][1]);
    }
}

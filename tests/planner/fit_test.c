/* Fitting figures to times. The times are those of made-up machines, so nothing is measured. */
#include "common/programs.h"
#include "planner/module/profile.h"

#include <math.h>

enum { COUNT = 9, OVERHEAD = 7 };

/* Products of square matrices, each twice as wide as the one before, and the time of each. */
typedef struct {
    DpModule *modules[COUNT];
    double times[COUNT];
} Trials;

static Trials trials_on(const DpCosts *machine, const char *device) {
    Trials trials;
    for (int i = 0; i < COUNT; i++) {
        g_autofree char *text =
            g_strdup_printf("def @main(%%x: Tensor[(%d, %d), float32]) { nn.dense(%s, %%x) }",
                            8 << i, 8 << i, i % 2 ? "nn.dense(%x, %x)" : "%x");
        trials.modules[i] = test_parse(text);
        trials.times[i] = OVERHEAD + dp_costs_module_time(machine, trials.modules[i], device);
    }
    return trials;
}

static void trials_clear(Trials *trials) {
    for (int i = 0; i < COUNT; i++)
        dp_module_free(trials->modules[i]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Trials, trials_clear)

static double fit(DpCosts *costs, const char *entry, const Trials *trials) {
    return dp_costs_fit(costs, entry, (const DpModule *const *)trials->modules, trials->times,
                        COUNT, NULL);
}

/* Fits the figures of `entry`, which must then predict each time on `device` to a tenth. */
static DpCosts *fitted(const DpCosts *machine, const char *entry, const char *device) {
    g_auto(Trials) trials = trials_on(machine, device);
    DpCosts *found = dp_costs_new();
    double overhead = fit(found, entry, &trials);
    for (int i = 0; i < COUNT; i++) {
        double predicted = overhead + dp_costs_module_time(found, trials.modules[i], device);
        cr_expect_float_eq(predicted / trials.times[i], 1, 0.1, "trial %d", i);
    }
    return found;
}

Test(fit, the_figures_of_a_machine_are_found_from_its_times) {
    g_autoptr(DpCosts) machine = dp_costs_new();
    dp_costs_set_figure(machine, "cuda", "launch_us", 3, NULL);
    dp_costs_set_figure(machine, "cuda", "matmul_gflops", 700, NULL);
    dp_costs_set_figure(machine, "cuda", "matmul_call_us", 20, NULL);
    g_autoptr(DpCosts) found = fitted(machine, "cuda", "cuda:0");
    cr_expect_float_eq(dp_costs_figure(found, "cuda:0", "matmul_gflops"), 700, 70);
    cr_expect_eq(dp_costs_figure(found, "cuda:0", "convolution_gflops"),
                 dp_costs_figure(NULL, "cuda:0", "convolution_gflops"));
}

Test(fit, a_slow_launch_is_found) {
    g_autoptr(DpCosts) machine = dp_costs_new();
    dp_costs_set_figure(machine, "cuda", "launch_us", 30, NULL);
    g_autoptr(DpCosts) found = fitted(machine, "cuda", "cuda:0");
    cr_expect_float_eq(dp_costs_figure(found, "cuda:0", "launch_us"), 30, 3);
}

Test(fit, the_rate_of_a_host_is_found_and_a_gpu_keeps_its_own) {
    g_autoptr(DpCosts) machine = dp_costs_new();
    dp_costs_set_figure(machine, "cpu", "matmul_gflops", 200, NULL);
    g_autoptr(DpCosts) found = fitted(machine, "cpu", "cpu");
    cr_expect_float_eq(dp_costs_figure(found, "cpu", "matmul_gflops"), 200, 20);
    cr_expect_eq(dp_costs_figure(found, "cuda:0", "matmul_gflops"),
                 dp_costs_figure(NULL, "cuda:0", "matmul_gflops"));
}

Test(fit, a_bad_device_or_time_is_refused) {
    g_auto(Trials) trials = trials_on(NULL, "cuda:0");
    g_autoptr(DpCosts) costs = dp_costs_new();
    cr_expect(isnan(fit(costs, "cuda:", &trials)));
    trials.times[0] = 0;
    cr_expect(isnan(fit(costs, "cuda", &trials)));
}

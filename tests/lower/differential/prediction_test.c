/* What a plan predicts of a random program's launches and memory, against what a run does. */
#include "common/programs.h"
#include "lower/differential/sample.h"

#include <inttypes.h>

enum { USUAL_SEEDS = 24 };

static const char *const DEVICES[] = {"cpu", "cuda:0"};

/* Every size is hinted, or known already. */
static void add_hints(DpPlanOptions *options, const Sample *sample, const DpModule *module) {
    for (guint i = 0; i < sample->inputs->len; i++) {
        const Input *input = &g_array_index(sample->inputs, Input, i);
        for (size_t axis = 0; !input->is_weight && axis < dp_tensor_rank(input->tensor); axis++) {
            g_autofree char *dimension = g_strdup_printf("%s:%zu", input->name, axis);
            uint64_t size = (uint64_t)dp_tensor_dims(input->tensor)[axis];
            g_autoptr(DpPlanOptions) probe = dp_plan_options_new();
            dp_plan_options_add_size_hint(probe, dimension, size, NULL);
            g_autoptr(DpPlan) applies = dp_plan_module(module, probe, NULL);
            if (applies)
                dp_plan_options_add_size_hint(options, dimension, size, NULL);
        }
    }
}

static bool is_straight_line(const Sample *sample) {
    return !g_regex_match_simple("\\b(if|fn|ref|loop) ?\\(|@apply\\(",
                                 strstr(sample->text, "@main"), 0, 0);
}

static void check_predictions(const Fixture *fixture, const Sample *sample, uint32_t seed) {
    for (size_t i = 0; i < G_N_ELEMENTS(DEVICES); i++) {
        uint64_t stated = dp_plan_peak_bytes(fixture->plan, DEVICES[i]);
        uint64_t taken = dp_call_peak_bytes(fixture->call, DEVICES[i]);
        uint64_t predicted = dp_plan_launch_count(fixture->plan, DEVICES[i]);
        uint64_t launched = dp_call_launch_count(fixture->call, DEVICES[i]);
        bool is_exact = predicted == launched && stated <= taken + taken / 20;
        cr_expect(stated >= taken && (is_exact || !is_straight_line(sample)),
                  "seed %u on %s: %" PRIu64 " bytes for %" PRIu64 ", and %" PRIu64
                  " launches for %" PRIu64 ", in\n%s",
                  seed, DEVICES[i], stated, taken, predicted, launched, sample->text);
    }
}

/* The tightest budget that does not bind. */
static void check_budget_changes_nothing(const Fixture *fixture, DpPlanOptions *options,
                                         uint32_t seed) {
    for (size_t i = 0; i < G_N_ELEMENTS(DEVICES); i++)
        dp_plan_options_set_budget(options, DEVICES[i],
                                   dp_plan_peak_bytes(fixture->plan, DEVICES[i]), NULL);
    g_autoptr(DpPlan) plan = dp_plan_module(fixture->module, options, fixture->diagnostics);
    ASSERT_OK(plan, fixture->diagnostics);
    g_autofree char *without = dp_compile_to_text(fixture->plan, NULL, DP_LEVEL_KERNELS, NULL);
    g_autofree char *with = dp_compile_to_text(plan, NULL, DP_LEVEL_KERNELS, NULL);
    cr_expect_str_eq(with, without, "seed %u", seed);
}

/* Returns whether the program was a straight line. */
static bool try_seed(uint32_t seed) {
    g_auto(Sample) sample = sample_generate(seed);
    g_autoptr(GPtrArray) arguments = g_ptr_array_new();
    DpModule *module = test_parse(sample.text);
    cr_assert(sample_bind(&sample, module, arguments, NULL));
    g_autoptr(DpPlanOptions) options = dp_plan_options_new();
    dp_plan_options_set_devices(options, "cpu,cuda:0", NULL);
    dp_plan_options_set_policy(options, seed % 3 == 2 ? DP_POLICY_COST : DP_POLICY_REPAIR);
    dp_plan_options_set_default_device(options, DEVICES[seed % 3 != 0], NULL);
    dp_plan_options_set_estimates(options, true);
    add_hints(options, &sample, module);

    g_auto(Fixture) fixture = fixture_planned(module, options, ON_EMULATED);
    dp_call_set_move_arguments(fixture.call, true);
    for (guint i = 0; i < arguments->len; i++)
        dp_call_add_argument(fixture.call, arguments->pdata[i]);
    ASSERT_OK(dp_call_run(fixture.call, fixture.diagnostics), fixture.diagnostics);
    check_predictions(&fixture, &sample, seed);
    check_budget_changes_nothing(&fixture, options, seed);
    return is_straight_line(&sample);
}

Test(prediction, launches_and_peaks_are_those_of_the_run) {
    Seeds seeds = sample_seeds(USUAL_SEEDS);
    uint64_t straight_lines = 0;
    for (uint64_t seed = seeds.first; seed <= seeds.last; seed++)
        straight_lines += try_seed((uint32_t)seed);
    cr_expect_geq(straight_lines, (seeds.last - seeds.first) / 4);
}

/* A plan prices and counts the program that will run, and not the one that was written. */
#include "common/programs.h"

#define KIB (UINT64_C(1) << 10)

static DpPlanOptions *on_gpu(uint64_t budget) {
    DpPlanOptions *options = dp_plan_options_new();
    dp_plan_options_set_default_device(options, "cuda:0", NULL);
    dp_plan_options_set_estimates(options, true);
    if (budget)
        dp_plan_options_set_budget(options, "cuda:0", budget, NULL);
    return options;
}

typedef struct {
    double time;
    uint64_t launches;
    uint64_t peak;
} Prediction;

/* Takes over `module`. */
static Prediction predict(DpModule *module) {
    g_autoptr(DpPlanOptions) options = on_gpu(0);
    DpPlan *plan = dp_plan_module(module, options, NULL);
    cr_assert_not_null(plan);
    Prediction prediction = {dp_plan_time(plan), dp_plan_launch_count(plan, "cuda:0"),
                             dp_plan_peak_bytes(plan, "cuda:0")};
    dp_plan_free(plan);
    dp_module_free(module);
    return prediction;
}

#define SQUARE "def @main(%x: Tensor[(512, 512), float32]) { "

Test(lowered, a_matmul_that_is_written_twice_is_priced_once) {
    Prediction once = predict(test_parse(SQUARE "%0 = nn.dense(%x, %x); (%0, %0) }"));
    Prediction twice = predict(test_parse(SQUARE "(nn.dense(%x, %x), nn.dense(%x, %x)) }"));
    cr_expect_eq(twice.launches, 1);
    cr_expect_eq(twice.time, once.time);
    cr_expect_eq(twice.peak, once.peak);
}

/* Left free, the second would go to the host, where it seems to cost nothing and needs no copy. */
Test(lowered, a_matmul_that_is_written_twice_is_placed_once) {
    g_autoptr(DpPlanOptions) options = on_gpu(0);
    dp_plan_options_set_policy(options, DP_POLICY_COST);
    g_auto(Fixture) fixture =
        fixture_planned(test_parse("def @main(%x: Tensor[(2048, 2048), float32]) {\n"
                                   "  (sum(nn.dense(%x, %x)), nn.dense(%x, %x))\n}"),
                        options, ON_EMULATED);
    cr_expect_eq(dp_plan_launch_count(fixture.plan, "cpu"), 0);
}

#define HEADS "Tensor[(8, 1024, 32), float32]"

Test(lowered, attention_is_one_launch_and_its_scores_take_no_memory) {
    Prediction attention = predict(
        test_parse("def @main(%q: " HEADS ", %k: " HEADS ", %v: " HEADS ") {\n"
                   "  nn.matmul(nn.softmax(nn.matmul(%q, transpose(%k, axes=[0, 2, 1]))), %v)\n}"));
    cr_expect_eq(attention.launches, 1);
    cr_expect_eq(attention.peak, 4096 * KIB);
}

Test(lowered, a_tied_embedding_counts_once) {
    DpModule *module =
        test_parse("def @main(%ids: Tensor[(1), int32], %table: Tensor[(4096, 64), float32]) {\n"
                   "  nn.matmul(take(%table, %ids, axis=0), transpose(%table))\n}");
    g_autofree float *table = g_new0(float, (size_t)4096 * 64);
    cr_assert(dp_module_bind_parameter(module, "table", DP_FLOAT32, 2, (int64_t[]){4096, 64}, table,
                                       NULL));
    uint64_t peak = predict(module).peak;
    cr_expect(peak > 1024 * KIB && peak < 1050 * KIB, "%d KiB", (int)(peak / KIB));
}

/* The argument, and at most two of the others at once. An arena holds two beside the result. */
#define CHAIN                                                                                      \
    "def @main(%x: Tensor[(16, 16), float32]) {\n"                                                 \
    "  nn.dense(nn.dense(nn.dense(nn.dense(%x, %x), %x), %x), %x)\n}"

Test(lowered, a_budget_with_no_room_for_an_arena_gets_separate_storage) {
    for (uint64_t tensors = 3; tensors <= 4; tensors++) {
        g_autoptr(DpPlanOptions) options = on_gpu(tensors * KIB);
        g_auto(Fixture) fixture = fixture_planned(test_parse(CHAIN), options, ON_EMULATED);
        FIXTURE_RUN(&fixture, dp_tensor_new(DP_FLOAT32, 2, (int64_t[]){16, 16}, NULL, NULL));
        cr_expect_eq(dp_plan_peak_bytes(fixture.plan, "cuda:0"), tensors * KIB);
        cr_expect_eq(dp_call_peak_bytes(fixture.call, "cuda:0"), tensors * KIB);
    }
}

static bool fuses_wide_attention_with_tf32(uint64_t budget) {
    DpModule *module = test_parse(
        "def @main(%q: Tensor[(8, 1024, 44), float32], %k: Tensor[(8, 44, 1024), float32]) {\n"
        "  nn.matmul(nn.softmax(nn.matmul(%q, %k)), %q)\n}");
    g_autoptr(DpPlanOptions) options = on_gpu(budget);
    DpPlan *plan = dp_plan_module(module, options, NULL);
    DpCompileOptions *compiling = dp_compile_options_new();
    dp_compile_options_set_tf32(compiling, true);
    g_autofree char *text = dp_compile_to_text(plan, compiling, DP_LEVEL_KERNELS, NULL);
    dp_compile_options_free(compiling);
    dp_plan_free(plan);
    dp_module_free(module);
    return strstr(text, "as attention") != NULL;
}

Test(lowered, tf32_stores_the_scores_of_odd_wide_heads_only_where_they_fit) {
    cr_expect_not(fuses_wide_attention_with_tf32(0));
    cr_expect_not(fuses_wide_attention_with_tf32(KIB * KIB * KIB));
    cr_expect(fuses_wide_attention_with_tf32(8 * KIB * KIB));
}

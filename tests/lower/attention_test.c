/* Attention as one kernel in float32, against the three that the CPU runs where the values are
 * widened to float64. */
#include "common/programs.h"

#include <float.h>
#include <math.h>

enum { HEADS = 2, ARGUMENTS = 4, RANK = 4 };

typedef struct {
    int64_t batch, queries, keys;
} Lengths;

/* Its parameters are queries, keys and values as (batch, length, HEADS, size), and a mask. */
typedef struct {
    const char *body;
    int64_t key_size;
    int64_t value_size;
    bool masks_each_query;
    uint64_t launches;
} Program;

#define HEADS_OF(x) "transpose(" x ", axes=[0, 2, 1, 3])"
#define DOTS "nn.matmul(" HEADS_OF("%q") ", transpose(%k, axes=[0, 2, 3, 1]))"
#define AS_SUM(x) "cast(" x ", dtype=\"SUM\")"
#define WEIGH(weights)                                                                             \
    HEADS_OF("cast(nn.matmul(" AS_SUM(weights) ", " AS_SUM(HEADS_OF("%v")) "), "                   \
                                                                           "dtype=\"float32\")")

static const Program BERT = {WEIGH("nn.softmax(add(divide(" DOTS ", 5.656854f), %mask))"), 32, 32,
                             .launches = 1};

/* PyTorch scales both factors, transposes the keys with the heads in the batch, and gives a query
 * that sees nothing weights of zero. */
static const Program PYTORCH = {
    "%0 = transpose(reshape(" HEADS_OF(
        "%k") ", newshape=[-3, 0, 0]), axes=[0, 2, 1]);"
              "%1 = multiply(reshape(%0, newshape=[-4, -1, 2, 0, 0]), 0.4f);"
              "%2 = nn.softmax(add(nn.matmul(multiply(" HEADS_OF(
                  "%q") ", 0.4f), %1), %mask));" WEIGH("where(isnan(%2), 0f, %2)"),
    64, 44, .masks_each_query = true, .launches = 1};

/* Capped scores, a mask that chooses, a guard as in ONNX's Attention, and an epilogue. */
static const Program CHOOSING = {
    "%0 = nn.softmax(where(less(%mask, 0f), -1e30f, multiply(tanh(" DOTS "), 3f)));"
    "%1 = less(max(%mask, axis=[3], keepdims=True), 0f);"
    "negative(" WEIGH("where(%1, 0f, %0)") ")",
    12, 8, .masks_each_query = true, .launches = 3};

static char *dimension(const char *name, const int64_t *length) {
    return length ? g_strdup_printf("%d", (int)*length) : g_strdup(name);
}

/* With the lengths unknown, if they are NULL. */
static char *program_text(const Program *program, const Lengths *lengths, const char *sum_type) {
    g_autofree char *batch = dimension("?b", lengths ? &lengths->batch : NULL);
    g_autofree char *queries = dimension("?q", lengths ? &lengths->queries : NULL);
    g_autofree char *keys = dimension("?k", lengths ? &lengths->keys : NULL);
    GString *text = g_string_new(NULL);
    g_string_printf(text,
                    "def @main(%%q: Tensor[(%s, %s, 2, %d), float32],"
                    "          %%k: Tensor[(%s, %s, 2, %d), float32],"
                    "          %%v: Tensor[(%s, %s, 2, %d), float32],"
                    "          %%mask: Tensor[(%s, 1, %s, %s), float32]) { %s }",
                    batch, queries, (int)program->key_size, batch, keys, (int)program->key_size,
                    batch, keys, (int)program->value_size, batch,
                    program->masks_each_query ? queries : "1", keys, program->body);
    g_string_replace(text, "SUM", sum_type, 0);
    return g_string_free(text, FALSE);
}

/* Rows take turns at these kinds. The last two hold what no mask should. */
static float mask_element(int64_t row, int64_t key, int64_t keys, float noise) {
    bool is_last = key == keys - 1;
    switch (row % 9) {
    case 0: return noise;
    case 1: return key >= keys / 2 ? 0 : -INFINITY;
    case 2: return key <= keys / 2 ? 0 : -FLT_MAX;
    case 3: return -INFINITY;
    case 4: return -FLT_MAX;
    case 5: return is_last ? 0 : -INFINITY;
    case 6: return (float)key / 2; /* every chunk raises the peak, in the end past exp's range */
    case 7: return key == keys / 3 ? NAN : 0;
    default: return is_last ? INFINITY : 0;
    }
}

static DpTensor *make_argument(const Program *program, Lengths lengths, int argument,
                               bool skips_keys) {
    enum { QUERY, KEY, VALUE, MASK };
    const int64_t dims[ARGUMENTS][RANK] = {
        {lengths.batch, lengths.queries, HEADS, program->key_size},
        {lengths.batch, lengths.keys, HEADS, program->key_size},
        {lengths.batch, lengths.keys, HEADS, program->value_size},
        {lengths.batch, 1, program->masks_each_query ? lengths.queries : 1, lengths.keys}};
    int64_t count = 1;
    for (int axis = 0; axis < RANK; axis++)
        count *= dims[argument][axis];
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)argument);
    g_autofree float *data = g_new(float, count + 1);
    for (int64_t i = 0; i < count; i++) {
        data[i] = (float)g_rand_int(random) * 0x1p-30F - 2;
        if (argument == MASK)
            data[i] = mask_element(i / lengths.keys, i % lengths.keys, lengths.keys, data[i]);
    }
    /* It spoils one column of one head, even where its weight is zero, unless masked keys are
     * skipped. */
    if (argument == VALUE && count && !skips_keys)
        data[count - 1] = NAN;
    return dp_tensor_new(DP_FLOAT32, RANK, dims[argument], data, NULL);
}

static DpTensor *run(Fixture *fixture, const Program *program, Lengths lengths, bool skips_keys) {
    DpTensor *arguments[ARGUMENTS];
    for (int i = 0; i < ARGUMENTS; i++)
        arguments[i] = make_argument(program, lengths, i, skips_keys);
    ASSERT_OK(fixture_try(fixture, arguments, ARGUMENTS), fixture->diagnostics);
    return fixture_result(fixture, 0);
}

static bool is_host(Hardware hardware) {
    return hardware == ON_CPU || hardware == ON_OLDEST_CPU;
}

static void compare(Fixture *device, Fixture *reference, const Program *program, Lengths lengths,
                    Hardware hardware) {
    DpTensor *fused = run(device, program, lengths, is_host(hardware));
    DpTensor *apart = run(reference, program, lengths, is_host(hardware));
    cr_assert_eq(dp_tensor_bytes(fused), dp_tensor_bytes(apart));
    const float *got = dp_tensor_data(fused);
    const float *wanted = dp_tensor_data(apart);
    size_t count = dp_tensor_bytes(apart) / sizeof(float);
    for (size_t i = 0; i < count; i++)
        if (isnan(wanted[i]) ? !isnan(got[i]) : !(fabsf(got[i] - wanted[i]) <= 5e-5F))
            cr_assert_fail("%d x %d queries, %d keys: element %zu is %g, not %g",
                           (int)lengths.batch, (int)lengths.queries, (int)lengths.keys, i,
                           (double)got[i], (double)wanted[i]);
    if (count && lengths.keys && !is_host(hardware))
        cr_assert_eq(dp_call_launch_count(device->call, NULL), program->launches);
    dp_tensor_free(fused);
    dp_tensor_free(apart);
}

static void compare_at(const Program *program, const Lengths *known, Hardware hardware,
                       const Lengths *all, size_t count) {
    g_autofree char *text = program_text(program, known, "float32");
    g_autofree char *wide = program_text(program, known, "float64");
    g_auto(Fixture) device = fixture_new(text, hardware);
    g_auto(Fixture) reference = fixture_new(wide, ON_CPU);
    g_autofree char *listing = dp_executable_to_text(device.executable);
    g_autofree char *apart = dp_executable_to_text(reference.executable);
    cr_assert(strstr(listing, "attention") && !strstr(listing, "matmul"), "%s", listing);
    cr_assert_null(strstr(apart, "attention"));
    for (size_t i = 0; i < count; i++)
        compare(&device, &reference, program, all[i], hardware);
}

/* Both sides of the edges of tiles and chunks. On CUDA, batches from 32 get tall tiles. The host
 * packs the keys from 9 queries on, and splits more than 512 for up to 4. */
static void compare_at_all_lengths(const Program *program, Hardware hardware) {
    static const Lengths LENGTHS[] = {
        {0, 5, 5},     {2, 0, 3},    {2, 3, 0},   {9, 1, 1},   {9, 1, 300},  {9, 16, 64},
        {1, 128, 128}, {9, 17, 129}, {32, 33, 0}, {32, 64, 1}, {32, 37, 97}, {16, 129, 32},
        {2, 8, 259},   {1, 9, 131},  {9, 1, 513}, {3, 4, 801}, {1, 151, 270}};
    compare_at(program, NULL, hardware, LENGTHS, G_N_ELEMENTS(LENGTHS));
}

static void compare_at_known_lengths(const Program *program, Lengths lengths, Hardware hardware) {
    compare_at(program, &lengths, hardware, &lengths, 1);
}

Test(attention, on_the_host) {
    compare_at_all_lengths(&BERT, ON_CPU);
    compare_at_all_lengths(&PYTORCH, ON_CPU);
    compare_at_known_lengths(&CHOOSING, (Lengths){2, 19, 21}, ON_CPU);
    compare_at_known_lengths(&PYTORCH, (Lengths){9, 1, 160}, ON_CPU);
}

Test(attention, on_the_host_with_any_heads) {
    compare_at_all_lengths(&(Program){PYTORCH.body, 9, 131, .masks_each_query = true},
                           ON_OLDEST_CPU);
    compare_at_all_lengths(&(Program){BERT.body, 200, 256}, ON_CPU);
}

/* The keys are stored with their features outermost. */
Test(attention, on_the_host_with_transposed_keys) {
    static const char BODY[] = "%1 = tanh(transpose(%k, axes=[0, 2, 3, 1]));" WEIGH(
        "nn.softmax(add(divide(nn.matmul(" HEADS_OF("%q") ", %1), 8f), %mask))");
    compare_at_all_lengths(&(Program){BODY, 24, 16, .masks_each_query = true}, ON_CPU);
}

TEST_ON_DEVICES(attention, as_in_bert) {
    compare_at_all_lengths(&BERT, hardware);
}

TEST_ON_DEVICES(attention, as_pytorch_exports_it) {
    compare_at_all_lengths(&PYTORCH, hardware);
}

TEST_ON_DEVICES(attention, with_a_mask_that_chooses) {
    compare_at_known_lengths(&CHOOSING, (Lengths){2, 19, 21}, hardware);
}

static bool is_fused(const char *body, const char *budget) {
    g_autofree char *text = program_text(&(Program){body, 8, 8}, &(Lengths){1, 6, 6}, "float32");
    g_autoptr(DpPlanOptions) options = dp_plan_options_new();
    dp_plan_options_set_default_device(options, "cuda:0", NULL);
    if (budget)
        dp_plan_options_set_budget(options, budget, 1 << 20, NULL);
    g_auto(Fixture) fixture = fixture_planned(test_parse(text), options, ON_EMULATED);
    g_autofree char *listing = dp_executable_to_text(fixture.executable);
    return strstr(listing, "attention") != NULL;
}

Test(attention, is_left_apart_where_one_kernel_would_be_wrong_or_wasteful) {
    cr_assert(is_fused(WEIGH("nn.softmax(" DOTS ")"), NULL));
    cr_assert(is_fused(WEIGH("nn.softmax(" DOTS ")"), "cuda:0"));
    cr_assert_not(is_fused(WEIGH("nn.softmax(" DOTS ", axis=2)"), NULL));
    cr_assert_not(is_fused("%0 = nn.softmax(" DOTS "); (" WEIGH("%0") ", %0)", NULL));
    cr_assert_not(is_fused("%0 = " DOTS "; (" WEIGH("nn.softmax(%0)") ", abs(%0))", NULL));
}

static bool is_fused_with_tf32(const Program *program) {
    g_autofree char *text = program_text(program, NULL, "float32");
    DpModule *module = test_parse(text);
    g_autoptr(DpPlanOptions) planning = dp_plan_options_new();
    dp_plan_options_set_default_device(planning, "cuda:0", NULL);
    g_autoptr(DpPlan) plan = dp_plan_module(module, planning, NULL);
    DpCompileOptions *options = dp_compile_options_new();
    dp_compile_options_set_tf32(options, true);
    DpExecutable *executable = dp_compile(plan, options, NULL);
    cr_assert(executable);
    g_autofree char *listing = dp_executable_to_text(executable);
    dp_executable_free(executable);
    dp_compile_options_free(options);
    dp_module_free(module);
    return strstr(listing, "attention") != NULL;
}

Test(attention, leaves_odd_wide_heads_to_a_library_in_tf32) {
    cr_expect(is_fused_with_tf32(&BERT));
    cr_expect_not(is_fused_with_tf32(&PYTORCH), "values of 44 suit no fragment");
}

/* One kernel would read keys and queries for the padding too. */
Test(attention, is_left_apart_where_some_scores_are_no_dots) {
#define FIRST(x, axis) "strided_slice(" x ", begin=[0], end=[5], axes=[" axis "])"
#define DOTS_OF(q, k) "nn.matmul(" HEADS_OF(q) ", transpose(" k ", axes=[0, 2, 3, 1]))"
#define PADDED(x, widths) "nn.pad(" x ", 0f, pad_width=[[0, 0], [0, 0], " widths "])"
    static const char *const SCORES[] = {
        PADDED(DOTS_OF("%q", FIRST("%k", "1")), "[0, 0], [1, 0]"),
        PADDED(DOTS_OF(FIRST("%q", "1"), "%k"), "[0, 1], [0, 0]"),
        "concatenate((" DOTS_OF("%q", FIRST("%k", "1")) ", ones(shape=[1, 2, 6, 1], "
                                                        "dtype=\"float32\")), axis=3)"};
#undef PADDED
#undef DOTS_OF
#undef FIRST
    for (size_t i = 0; i < G_N_ELEMENTS(SCORES); i++) {
        g_autofree char *body = g_strconcat("%0 = ", SCORES[i], ";" WEIGH("nn.softmax(%0)"), NULL);
        cr_expect_not(is_fused(body, NULL), "%s", body);
    }
}

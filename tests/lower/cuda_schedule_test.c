/* The schedules that only CUDA has, against the reference. Each program has one input, of float32,
 * and must have a kernel of the schedule in question. */
#include "lower/small_numbers.h"

enum { MOST_AXES = 5 };

/* Sets of axes. */
enum { KNOWN = 0, BATCH = 1, IMAGE = 4 | 8, ALL = (1 << MOST_AXES) - 1 };

typedef struct {
    int64_t dims[MOST_AXES]; /* up to the first 0 */
    uint64_t unknown;        /* the axes whose sizes the program does not state */
    const char *results;
    bool has_specials;
} CudaCase;

static void check_case(const CudaCase *test, const char *schedule, Hardware hardware) {
    g_autoptr(GString) text = g_string_new("def @main(%x: Tensor[(");
    int rank = 0;
    for (; rank < MOST_AXES && test->dims[rank]; rank++)
        if (test->unknown >> rank & 1)
            g_string_append(text, "?, ");
        else
            g_string_append_printf(text, "%" G_GINT64_FORMAT ", ", test->dims[rank]);
    g_string_append_printf(text, "), float32]) { %s }", test->results);
    g_auto(Fixture) fixture = fixture_new(text->str, hardware);
    g_autofree char *kernels = dp_compile_to_text(fixture.plan, NULL, DP_LEVEL_KERNELS, NULL);
    ASSERT_CONTAINS(kernels, schedule);

    DpTensor *input = small_numbers_new(rank, test->dims, test->has_specials);
    g_auto(Reference) reference = reference_run(fixture.module, (const DpTensor *[]){input});
    cr_assert_null(reference.error, "%s: %s", text->str, reference.error);
    FIXTURE_RUN(&fixture, input);
    expect_reference(&fixture, &reference, text->str);
}

#define CHECK_CASES(schedule, ...)                                                                 \
    do {                                                                                           \
        const CudaCase cases[] = {__VA_ARGS__};                                                    \
        for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)                                           \
            check_case(&cases[i], schedule, hardware);                                             \
    } while (0)

/* A convolution with a bias and a ReLU. Its channels are first, and the layout pass moves them. */
typedef struct {
    CudaCase input;
    const char *dtype;
    const char *window;
    int places; /* in that */
    const char *options;
} Depthwise;

static void check_depthwise(Depthwise test, Hardware hardware) {
    int channels = (int)test.input.dims[1];
    g_autofree char *results = g_strdup_printf(
        "let %%numbers = cast(subtract(mod(arange(0, %d, 1, dtype=\"int32\"), 11), 5),"
        "                     dtype=\"%s\");"
        "(nn.relu(nn.conv2d(cast(%%x, dtype=\"%s\"), reshape(%%numbers, newshape=[-1, 1, %s]),"
        "                   strided_slice(%%numbers, begin=[0], end=[%d]), groups=%d, %s)),)",
        channels * test.places, test.dtype, test.dtype, test.window, channels, channels,
        test.options);
    test.input.results = results;
    check_case(&test.input, "by strips", hardware);
}

TEST_ON_DEVICES(cuda_schedules, small_strips_cover_any_window) {
    static const Depthwise CASES[] = {
        {{{2, 12, 9, 11}, .unknown = KNOWN}, "float16", "7, 7", 49, "padding=[3, 3]"},
        {{{1, 6, 8, 9}, BATCH, .has_specials = true}, "bfloat16", "3, 3", 9, "strides=[2, 2]"},
        {{{2, 5, 6, 7}, BATCH | IMAGE, .has_specials = true},
         "float32",
         "5, 5",
         25,
         "padding=[4, 3, 2, 5], dilation=[1, 2]"},
        {{{1, 96, 3, 1}, .unknown = IMAGE}, "float32", "3, 3", 9, "padding=[1, 1]"},
        {{{1, 6, 1, 9}, .unknown = KNOWN}, "float16", "3, 3", 9, "padding=[1, 1]"},
        {{{2, 8, 1, 40}, .unknown = KNOWN}, "float32", "1, 31", 31, "padding=[0, 30, 0, 0]"}};
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++)
        check_depthwise(CASES[i], hardware);
}

TEST_ON_DEVICES(cuda_schedules, large_strips_overlap_at_the_end_of_a_row) {
    static const Depthwise CASES[] = {
        {{{20, 192, 13, 9}, .unknown = BATCH}, "float16", "3, 3", 9, "padding=[1, 1]"},
        {{{4, 3, 1025, 9}, .unknown = KNOWN}, "float16", "7, 7", 49, "padding=[3, 3]"},
        {{{130, 4, 100, 13}, .unknown = BATCH | IMAGE},
         "float32",
         "3, 3",
         9,
         "padding=[1, 1], strides=[1, 2]"}};
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++)
        check_depthwise(CASES[i], hardware);
}

static void check_tiled(CudaCase input, const char *dtype, const char *convolution, int count,
                        const char *weight, const char *options, Hardware hardware) {
    g_autofree char *results =
        g_strdup_printf("let %%numbers = cast(subtract(mod(arange(0, %d, 1, dtype=\"int32\"), 3), "
                        "1), dtype=\"%s\");"
                        "(%s(cast(%%x, dtype=\"%s\"), reshape(%%numbers, newshape=[%s]), %s),)",
                        count, dtype, convolution, dtype, weight, options);
    input.results = results;
    check_case(&input, "in tiles", hardware);
}

TEST_ON_DEVICES(cuda_schedules, groups_and_patches_are_tiled) {
    static const char *const DTYPES[] = {"float32", "float16"};
    for (size_t i = 0; i < G_N_ELEMENTS(DTYPES); i++) {
        check_tiled((CudaCase){{2, 24, 19}, .unknown = BATCH}, DTYPES[i], "nn.conv1d", 36 * 8 * 8,
                    "36, 8, 8", "groups=3, padding=[4]", hardware);
        check_tiled((CudaCase){{2, 16, 6, 7}, .unknown = BATCH | IMAGE}, DTYPES[i], "nn.conv2d",
                    32 * 8 * 9, "32, 8, 3, 3", "groups=2, padding=[1, 1]", hardware);
        check_tiled((CudaCase){{3, 3, 16, 24}, .unknown = BATCH}, DTYPES[i], "nn.conv2d",
                    16 * 3 * 64, "16, 3, 8, 8", "strides=[8, 8]", hardware);
    }
}

TEST_ON_DEVICES(cuda_schedules, poolings_take_strips) {
    static const char POOLS[] =
        "(nn.max_pool2d(cast(%x, dtype=\"float16\"), pool_size=[3, 3], strides=[2, 2],"
        "               padding=[1, 1], ceil_mode=True, layout=\"NHWC\"),"
        " nn.avg_pool2d(%x, pool_size=[2, 3], padding=[0, 2, 1, 1], layout=\"NHWC\"),"
        " nn.max_pool2d(cast(%x, dtype=\"int8\"), pool_size=[2, 1], layout=\"NHWC\"))";
    static const char CUBES[] =
        "(nn.max_pool3d(%x, pool_size=[2, 3, 2], padding=[1, 1, 1], layout=\"NDHWC\"),)";
    CHECK_CASES("by strips", {{2, 7, 10, 8}, KNOWN, POOLS, true}, {{2, 4, 5, 3}, ALL, POOLS, true},
                {{1, 3, 4, 5, 4}, KNOWN, CUBES});
}

TEST_ON_DEVICES(cuda_schedules, slices_of_a_block_divide_columns) {
    static const char SUMS[] =
        "(sum(cast(%x, dtype=\"float16\"), axis=[1, 2]), nn.relu(sum(%x, axis=[0, 1])),"
        " max(cast(%x, dtype=\"float64\"), axis=[1, 2]), argmin(%x, axis=[1]))";
    CHECK_CASES("by columns", {{3, 7, 7, 72}, BATCH, SUMS}, {{2, 41, 30, 10}, KNOWN, SUMS, true},
                {{2, 300, 5, 9}, ALL, SUMS}, {{17, 65537}, ALL, "(sum(%x, axis=[0]),)"});
}

TEST_ON_DEVICES(cuda_schedules, squares_pass_through_shared_memory) {
    static const char TURNS[] =
        "let %turned = transpose(%x, axes=[2, 1, 0]);"
        "(cast(%turned, dtype=\"float16\"), less(transpose(%x, axes=[0, 2, 1]), 3f),"
        " cast(transpose(%x, axes=[1, 2, 0]), dtype=\"float64\"))";
    CHECK_CASES("by squares", {{17, 33, 70}, KNOWN, TURNS, true}, {{1, 65, 96}, 3, TURNS},
                {{67, 5}, ALL, "(transpose(%x),)"},
                {{67, 67}, KNOWN, "(subtract(%x, negative(transpose(%x))),)"});
}

TEST_ON_DEVICES(cuda_schedules, vectors_lie_in_one_piece_of_a_concatenation) {
    static const char JOINED[] = "(concatenate((%x, negative(%x), %x, nn.relu(%x)), axis=1),)";
    CHECK_CASES("4 lanes", {{3, 8}, BATCH, JOINED}, {{3, 6}, KNOWN, JOINED});
}

TEST_ON_DEVICES(cuda_schedules, warps_scan_rows) {
    static const char SUMS[] =
        "(cumsum(%x, axis=1), cumsum(%x, axis=0, exclusive=True, dtype=\"int8\"),"
        " cumsum(cast(%x, dtype=\"float16\"), axis=1, reverse=True),"
        " cumsum(%x, axis=1, dtype=\"int64\"))";
    CHECK_CASES("as a scan, 32 threads", {{33, 71}, KNOWN, SUMS, true}, {{3, 300}, ALL, SUMS});
}

TEST_ON_DEVICES(cuda_schedules, short_rows_take_part_of_a_warp) {
    static const char CENTRED[] = "let %half = cast(%x, dtype=\"float16\");"
                                  "(subtract(%half, max(%half, axis=[1], keepdims=True)),)";
    CHECK_CASES("8 lanes, 4 threads", {{67, 96}, BATCH, CENTRED, true}, {{3, 32}, KNOWN, CENTRED});
    CHECK_CASES("8 lanes, 16 threads", {{17, 384}, BATCH, CENTRED});
}

/* The host's own schedules against the reference, which runs the stages that a GPU would. Each
 * program is compiled with its sizes known and unknown. Its input lies between two pages that
 * cannot be read, and touches each of them in turn. */
#include "lower/small_numbers.h"

#include <dlpack/dlpack.h>
#include <math.h>
#include <sys/mman.h>

enum { PAGE = 4096, MOST_AXES = 4 };

/* The input is float32, and holds small whole numbers with many ties. */
typedef struct {
    int64_t dims[MOST_AXES]; /* up to the first 0 */
    const char *results;
    bool has_specials; /* some elements are NaN, an infinity or a negative zero */
} HostCase;

static int rank_of(const HostCase *test) {
    int rank = 0;
    while (rank < MOST_AXES && test->dims[rank])
        rank++;
    return rank;
}

static char *program_of(const HostCase *test, bool is_known) {
    GString *text = g_string_new("def @main(%x: Tensor[(");
    for (int axis = 0; axis < rank_of(test); axis++)
        if (is_known)
            g_string_append_printf(text, "%" G_GINT64_FORMAT ", ", test->dims[axis]);
        else
            g_string_append(text, "?, ");
    g_string_append_printf(text, "), float32]) { %s }", test->results);
    return g_string_free(text, FALSE);
}

static void check_case(const HostCase *test, bool is_known, Hardware hardware) {
    g_autofree char *text = program_of(test, is_known);
    g_auto(Fixture) fixture = fixture_new(text, hardware);
    g_autoptr(DpTensor) input = small_numbers_new(rank_of(test), test->dims, test->has_specials);
    g_auto(Reference) reference = reference_run(fixture.module, (const DpTensor *[]){input});
    cr_assert_null(reference.error, "%s: %s", text, reference.error);

    size_t bytes = dp_tensor_bytes(input);
    size_t room = (bytes + PAGE - 1) / PAGE * PAGE;
    size_t mapped = PAGE + room + PAGE;
    char *pages = mmap(NULL, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_eq(mprotect(pages + PAGE, room, PROT_READ | PROT_WRITE), 0);
    for (size_t at_end = 0; at_end < 2; at_end++) {
        char *data = memcpy(pages + PAGE + at_end * (room - bytes), dp_tensor_data(input), bytes);
        DLManagedTensor source = {
            {data, {kDLCPU, 0}, rank_of(test), {kDLFloat, 32, 1}, (int64_t *)test->dims}};
        FIXTURE_RUN(&fixture, dp_tensor_from_dlpack(&source, NULL, NULL, NULL, NULL));
        expect_reference(&fixture, &reference, text);
        dp_call_clear_arguments(fixture.call);
    }
    munmap(pages, mapped);
}

static void check_cases(const HostCase *cases, size_t count) {
    for (size_t i = 0; i < count; i++) {
        check_case(&cases[i], true, ON_CPU);
        check_case(&cases[i], false, ON_CPU);
    }
    check_case(&cases[0], true, ON_OLDEST_CPU);
}

#define CHECK_CASES(...)                                                                           \
    check_cases((HostCase[]){__VA_ARGS__}, sizeof((HostCase[]){__VA_ARGS__}) / sizeof(HostCase))

Test(host_schedules, selection_keeps_ties_and_nan_in_order) {
    static const char TOP[] = "(topk(%x, k=1).1, topk(%x, k=19, is_ascend=True).1,"
                              " topk(cast(%x, dtype=\"float64\"), k=3, axis=0).1,"
                              " argsort(cast(%x, dtype=\"uint8\")))";
    CHECK_CASES({{5, 171}, TOP, true}, {{3, 19}, TOP, true});
}

Test(host_schedules, long_rows_are_merged_from_runs) {
    static const char SORTS[] = "(argsort(%x), topk(cast(%x, dtype=\"float64\"), k=700).1)";
    CHECK_CASES({{2, 2563}, SORTS, true});
}

Test(host_schedules, squares_lie_down_any_axis) {
    static const char TURNS[] = "(transpose(%x, axes=[2, 1, 0]),"
                                " cast(transpose(%x, axes=[1, 2, 0]), dtype=\"int8\"),"
                                " transpose(cast(%x, dtype=\"float64\"), axes=[2, 1, 0]))";
    CHECK_CASES({{19, 2, 261}, TURNS}, {{3, 2, 37}, TURNS});
}

Test(host_schedules, columns_are_scanned_in_strips) {
    static const char SUMS[] =
        "(cumsum(%x, axis=1), cumsum(%x, axis=0, exclusive=True, dtype=\"int8\"),"
        " cumsum(cast(%x, dtype=\"float16\"), axis=1), cumsum(%x, axis=1, reverse=True),"
        " cumsum(%x, axis=0, exclusive=True, reverse=True))";
    CHECK_CASES({{2, 7, 1043}, SUMS}, {{3, 33, 5}, SUMS, true});
}

Test(host_schedules, rows_are_cut_where_a_test_changes) {
    static const char PIECES[] =
        "(concatenate((%x, negative(%x), max(%x, axis=[1], keepdims=True), %x), axis=1),"
        " nn.pad(%x, 7f, pad_width=[[1, 0], [2, 19]]), nn.pad(%x, 7f, pad_width=[[0, 0], [-1, 1]]),"
        " nn.pad(%x, 0f, pad_width=[[0, 1], [2, 1]], pad_mode=\"reflect\"),"
        " nn.pad(%x, 0f, pad_width=[[0, 0], [17, 3]], pad_mode=\"edge\"))";
    CHECK_CASES({{3, 37}, PIECES}, {{70, 3}, PIECES}, {{2, 40003}, PIECES});
}

Test(host_schedules, windows_have_borders) {
    static const char POOLS[] =
        "(nn.max_pool2d(%x, pool_size=[3, 3], strides=[2, 2], padding=[1, 1], ceil_mode=True),"
        " nn.avg_pool2d(%x, pool_size=[2, 5], padding=[0, 2, 1, 3]),"
        " nn.max_pool2d(%x, pool_size=[1, 2], strides=[1, 3], dilation=[1, 2], padding=[0, 1]))";
    CHECK_CASES({{1, 2, 5, 71}, POOLS, true}, {{2, 1, 3, 2}, POOLS});
}

Test(host_schedules, large_windows_take_a_pass_for_each_axis) {
    static const char POOLS[] =
        "(nn.max_pool2d(%x, pool_size=[5, 7], padding=[2, 3]),"
        " nn.avg_pool2d(%x, pool_size=[5, 5], strides=[2, 3], padding=[2, 1], ceil_mode=True),"
        " nn.avg_pool2d(multiply(cast(%x, dtype=\"float16\"), cast(512f, dtype=\"float16\")), "
        "pool_size=[4, 8]),"
        " nn.max_pool2d(%x, pool_size=[6, 5], strides=[2, 1], dilation=[1, 2], padding=[1, 4],"
        "               ceil_mode=True, layout=\"NHWC\"))";
    CHECK_CASES({{2, 9, 6, 21}, POOLS, true});
}

/* Defines %numbers, a constant to shape into a weight. */
#define WITH_NUMBERS(count)                                                                        \
    "let %numbers = cast(mod(arange(0, " #count ", 1, dtype=\"int32\"), 7), dtype=\"float32\");"

Test(host_schedules, tiles_skip_their_padding) {
    static const char DILATED[] = WITH_NUMBERS(
        10665) "(nn.conv2d(%x, reshape(%numbers, newshape=[3, 3, 79, 15]), dilation=[4, 9],"
               "           padding=[5, 9], data_layout=\"NHWC\", kernel_layout=\"HWIO\"),)";
    static const char DEEP[] = WITH_NUMBERS(
        2358) "(nn.conv1d(%x, reshape(%numbers, newshape=[2, 131, 9]), data_layout=\"NWC\","
              "           kernel_layout=\"WIO\"),)";
    CHECK_CASES({{2, 3, 11, 79}, DILATED}, {{2, 8, 131}, DEEP});
}

#define CHANNELS_LAST "data_layout=\"NHWC\", kernel_layout=\"HWIO\""

/* Their depths take several chunks, and their images have tiles that meet no padding. */
Test(host_schedules, tiles_read_few_channels_in_place) {
    static const char PLANES[] = WITH_NUMBERS(
        2499) "(nn.conv2d(%x, reshape(%numbers, newshape=[7, 7, 3, 17]), strides=[2, 2],"
              "           padding=[3, 3], " CHANNELS_LAST "),)";
    static const char CHANNELS[] = WITH_NUMBERS(
        4608) "(nn.conv2d(%x, reshape(%numbers, newshape=[3, 4, 48, 8]), padding=[1, "
              "2], " CHANNELS_LAST "),"
              " nn.conv2d(%x, reshape(%numbers, newshape=[2, 2, 48, 24]), " CHANNELS_LAST "),"
              " nn.conv2d(%x, reshape(%numbers, newshape=[2, 3, 16, 48]), groups=3, dilation=[3, "
              "2],"
              "           padding=[2, 1], " CHANNELS_LAST "),"
              " nn.conv2d_transpose(%x, reshape(%numbers, newshape=[4, 8, 48, 3]), strides=[2, 2],"
              "                     padding=[1, 1], " CHANNELS_LAST "))";
    CHECK_CASES({{1, 9, 25, 3}, PLANES}, {{1, 4, 15, 48}, CHANNELS});
}

Test(host_schedules, depthwise_windows_run_along_long_rows) {
    static const char PLANES[] = WITH_NUMBERS(
        36) "let %weight = reshape(%numbers, newshape=[3, 1, 3, 4]);"
            "(nn.conv2d(%x, %weight, groups=3, padding=[1, 1]),"
            " nn.conv2d_transpose(%x, %weight, groups=3, strides=[2, 2]),"
            " nn.conv2d_transpose(%x, %weight, groups=3, strides=[1, 3], padding=[1, 2]))";
    CHECK_CASES({{2, 3, 4, 53}, PLANES, true});
}

Test(host_schedules, near_elements_are_shuffled) {
    static const char MOVES[] =
        "(strided_slice(%x, begin=[1], end=[999], strides=[2], axes=[1]),"
        " strided_slice(%x, begin=[0], end=[999], strides=[3], axes=[1]),"
        " strided_slice(%x, begin=[2], end=[999], strides=[9], axes=[1]), reverse(%x, axis=1),"
        " repeat(%x, repeats=2, axis=1), repeat(%x, repeats=3, axis=1), tile(%x, reps=[2, 3]),"
        " repeat(%x, repeats=8, axis=1), stack((%x, negative(%x)), axis=2), transpose(%x))";
    CHECK_CASES({{4, 103}, MOVES}, {{2, 7}, MOVES}, {{3, 64}, MOVES});
}

Test(host_schedules, reductions_take_wide_or_merged_loops) {
    static const char SUMS[] =
        "(sum(%x, axis=[0, 1]), max(%x, axis=[1]), sum(%x, axis=[1, 2]), argmin(%x),"
        " sum(multiply(%x, %x), axis=[2]))";
    CHECK_CASES({{3, 9, 72}, SUMS}, {{2, 7, 7}, SUMS, true}, {{2, 3, 1500}, SUMS});
}

Test(host_schedules, rows_take_one_vector_or_two_at_a_time) {
    static const char CHAINS[] = "(nn.softmax(%x), tanh(%x))";
    CHECK_CASES({{3, 11}, CHAINS, true}, {{2, 149}, CHAINS});
}

/* The other terms are each too small to change a total of 1, and together add a five-hundredth. */
Test(host_schedules, a_long_row_is_summed_in_blocks) {
    enum { LENGTH = 100003 };
    g_autofree float *logits = g_new0(float, (size_t)2 * LENGTH);
    logits[0] = 17.75F;
    g_auto(Fixture) fixture =
        fixture_new("def @main(%x: Tensor[(?, 100003), float32]) { nn.softmax(%x) }", ON_CPU);
    FIXTURE_RUN(&fixture, dp_tensor_new(DP_FLOAT32, 2, (int64_t[]){2, LENGTH}, logits, NULL));
    cr_expect_eq(dp_call_launch_count(fixture.call, NULL), 1);
    g_autoptr(DpTensor) result = fixture_result(&fixture, 0);
    const float *shares = dp_tensor_data(result);
    cr_expect_float_eq(shares[0], 1 / (1 + (LENGTH - 1) * exp(-17.75)), 1e-5);
    cr_expect_float_eq(shares[2 * LENGTH - 1] * LENGTH, 1, 1e-6);
}

Test(host_schedules, jammed_rows_share_their_coordinates) {
    static const char SAMPLES[] =
        "let %regions = abs(reshape(take(%x, arange(0, 10, 1, dtype=\"int32\")), newshape=[2, 5]));"
        "let %scales = concatenate((zeros(shape=[1], dtype=\"float32\"),"
        "                           full(0.2f, shape=[4], dtype=\"float32\")));"
        "(image.resize2d(%x, size=[3, 37]),"
        " image.grid_sample(%x, divide(strided_slice(%x, begin=[0], end=[2], axes=[1]), 90f)),"
        " vision.roi_align(%x, multiply(%regions, %scales), pooled_size=[2, 7], sample_ratio=0))";
    CHECK_CASES({{1, 11, 5, 19}, SAMPLES}, {{2, 3, 4, 5}, SAMPLES});
}

Test(host_schedules, rows_are_scattered_as_vectors) {
    static const char SCATTERS[] =
        "let %rows = expand_dims(argmax(abs(%x), axis=[1]), axis=0);"
        "let %places = mod(%rows, 3);"
        "(scatter_nd(%x, %places, negative(%x), mode=\"add\"), scatter_nd(%x, %places, %x, "
        "mode=\"max\"),"
        " scatter_nd(%x, expand_dims(argsort(sum(%x, axis=[1])), axis=0), %x))";
    CHECK_CASES({{5, 37}, SCATTERS}, {{4, 3}, SCATTERS});
}

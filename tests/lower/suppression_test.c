/* Non-maximum suppression of enough boxes to take several rounds, against the plain algorithm. */
#include "common/programs.h"

#include <math.h>

enum { CLASSES = 2 };

static float overlap(const float *a, const float *b) {
    float shared = fmaxf(fminf(a[2], b[2]) - fmaxf(a[0], b[0]), 0) *
                   fmaxf(fminf(a[3], b[3]) - fmaxf(a[1], b[1]), 0);
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared);
}

/* The first class ranks the boxes forwards, and the second backwards. */
static int64_t box_of_rank(int class, int64_t rank, int64_t count) {
    return class ? count - 1 - rank : rank;
}

/* Rows of (image, class, box). */
static GArray *select_plainly(const float (*boxes)[4], int64_t count, int64_t limit) {
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(int64_t[3]));
    for (int class = 0; class < CLASSES; class ++) {
        guint first = rows->len;
        for (int64_t rank = 0; rank < count && rows->len - first < limit; rank++) {
            int64_t box = box_of_rank(class, rank, count);
            bool kept = true;
            for (size_t i = first; kept && i < rows->len; i++)
                kept = overlap(boxes[g_array_index(rows, int64_t, 3 * i + 2)], boxes[box]) <= 0.3F;
            if (kept)
                g_array_append_vals(rows, (int64_t[]){0, class, box}, 1);
        }
    }
    return rows;
}

static void check(Fixture *fixture, int64_t count, int64_t limit) {
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)count);
    g_autofree void *memory = g_new(float, 4 * count + 1);
    float(*boxes)[4] = memory;
    g_autofree float *scores = g_new(float, CLASSES *count + 1);
    for (int64_t i = 0; i < count; i++) {
        for (int side = 0; side < 2; side++) {
            boxes[i][side] = (float)g_rand_int_range(random, 0, 700);
            boxes[i][side + 2] = boxes[i][side] + (float)g_rand_int_range(random, 10, 90);
        }
        for (int class = 0; class < CLASSES; class ++)
            scores[class * count + box_of_rank(class, i, count)] = (float)-i;
    }
    FIXTURE_RUN(fixture, dp_tensor_new(DP_FLOAT32, 3, (int64_t[]){1, count, 4}, memory, NULL),
                dp_tensor_new(DP_FLOAT32, 3, (int64_t[]){1, CLASSES, count}, scores, NULL),
                dp_tensor_new(DP_INT64, 0, NULL, &limit, NULL));
    g_autoptr(GArray) expected = select_plainly(memory, count, limit);
    DpTensor *result = fixture_result(fixture, 0);
    cr_assert_eq(dp_tensor_dims(result)[0], expected->len, "%d boxes", (int)count);
    if (expected->len)
        cr_assert_arr_eq(dp_tensor_data(result), expected->data, dp_tensor_bytes(result));
    dp_tensor_free(result);
}

static const char BY_CLASS[] =
    "def @main(%boxes: Tensor[(1, ?, 4), float32], %scores: Tensor[(1, 2, ?), float32],"
    " %limit: int64) { vision.class_suppression(%boxes, %scores, %limit, 0.3f) }";

static void check_all(Hardware hardware) {
    static const int64_t CASES[][2] = {{0, 9},     {20, 99},    {512, 999},  {513, 999},  {1500, 0},
                                       {1500, 50}, {1500, 400}, {9001, 700}, {9001, 9001}};
    g_auto(Fixture) fixture = fixture_new(BY_CLASS, hardware);
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++)
        check(&fixture, CASES[i][0], CASES[i][1]);
}

Test(suppression, many_boxes_on_the_host) {
    check_all(ON_CPU);
}

TEST_ON_DEVICES(suppression, many_boxes) {
    check_all(hardware);
}

TEST_ON_DEVICES(suppression, too_many_boxes_for_a_matrix) {
    g_auto(Fixture) fixture = fixture_new(BY_CLASS, hardware);
    check(&fixture, 131100, 250);
}

/* A limit of 0 leaves shared memory unused, and LLVM declares that outside the kernels. */
Test(suppression, the_parts_of_the_ptx_declare_no_name_twice) {
    g_auto(Fixture) fixture = fixture_new(
        "def @main(%boxes: Tensor[(1, ?, 4), float32], %scores: Tensor[(1, 2, ?), float32]) {"
        "vision.class_suppression(%boxes, %scores, 0i64, 0.3f) }",
        ON_EMULATED);
    g_auto(GStrv) lines = g_strsplit(dp_executable_ptx(fixture.executable), "\n", -1);
    g_autoptr(GHashTable) declared = g_hash_table_new(g_str_hash, g_str_equal);
    for (char **line = lines; *line; line++)
        if (g_str_has_prefix(*line, ".shared"))
            cr_expect(g_hash_table_add(declared, *line), "%s", *line);
    cr_expect_gt(g_hash_table_size(declared), 1);
}

Test(suppression, many_boxes_on_the_oldest_processor) {
    check_all(ON_OLDEST_CPU);
}

/* Most pairs are ruled out without dividing. These are the ones that must not be. */
static void check_thresholds(Hardware hardware) {
    static const char THIRD[] = "float32 1x2x4: 0 0 3 1 0 0 1 1";
    static const char APART[] = "float32 1x2x4: 0 0 1 1 5 5 6 6";
    static const struct {
        const char *boxes;
        const char *threshold;
        bool both_stay;
    } CASES[] = {{THIRD, "float32: 0.33333334", true},
                 {THIRD, "float32: 0.33333331", false},
                 {"float32 1x2x4: 0 0 3e-22 1e-22 0 0 2e-22 1e-22", "float32: 0.6", false},
                 {APART, "float32: 0", true},
                 {APART, "float32: -1", false},
                 {"float32 1x2x4: 0 0 0 0 5 5 5 5", "float32: -1", false}};
    g_auto(Fixture) fixture =
        fixture_new("def @main(%boxes: Tensor[(1, 2, 4), float32],"
                    " %scores: Tensor[(1, 1, 2), float32], %threshold: float32) {"
                    " vision.class_suppression(%boxes, %scores, 2, %threshold) }",
                    hardware);
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        FIXTURE_RUN(&fixture, test_tensor(CASES[i].boxes), test_tensor("float32 1x1x2: 2 1"),
                    test_tensor(CASES[i].threshold));
        fixture_expect(&fixture, 0,
                       CASES[i].both_stay ? "int64 2x3: 0 0 0 0 0 1" : "int64 1x3: 0 0 0");
    }
}

Test(suppression, thresholds_are_exact_on_the_host) {
    check_thresholds(ON_CPU);
}

TEST_ON_DEVICES(suppression, thresholds_are_exact) {
    check_thresholds(hardware);
}

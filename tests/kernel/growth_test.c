/* Long programs of like operators must not make a kernel for each. */
#include "common/programs.h"
#include "runtime/format/executable.h"

enum { ROWS = 8, MOST_KERNELS = 24 };

/* A program that applies one expression to `count` groups of columns. In its text, `$a` and `$b`
 * are the bounds of a group, and `$k` is its number. */
typedef struct {
    const char *each;
    int width;
    float (*expected)(float first, int group); /* of the group's first element */
} Repetition;

#define SLICE "strided_slice(%x, begin=[$a], end=[$b], axes=[1])"

static char *write_program(const Repetition *repetition, int count, const char *before,
                           const char *after) {
    GString *text = g_string_new(NULL);
    g_string_printf(text,
                    "def @main(%%x: Tensor[(%d, %d), float32], %%i: Tensor[(1), int32]) { %s(",
                    ROWS, count * repetition->width, before);
    for (int group = 0; group < count; group++) {
        g_autoptr(GString) each = g_string_new(repetition->each);
        const int numbers[] = {group * repetition->width, (group + 1) * repetition->width, group};
        const char *const names[] = {"$a", "$b", "$k"};
        for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
            g_autofree char *number = g_strdup_printf("%d", numbers[i]);
            g_string_replace(each, names[i], number, 0);
        }
        g_string_append_printf(text, "%s,\n", each->str);
    }
    g_string_append_printf(text, ")%s }", after);
    return g_string_free(text, FALSE);
}

/* Each element is the number of its column. */
static DpTensor *columns(int count) {
    g_autofree float *numbers = g_new(float, (size_t)ROWS *count);
    for (int i = 0; i < ROWS * count; i++)
        numbers[i] = (float)(i % count);
    return dp_tensor_new(DP_FLOAT32, 2, (int64_t[]){ROWS, count}, numbers, NULL);
}

static void check_outputs(const Repetition *repetition, int count, Hardware hardware) {
    g_autofree char *text = write_program(repetition, count, "", "");
    g_auto(Fixture) fixture = fixture_new(text, hardware);
    cr_assert_leq(fixture.executable->kernels->len, MOST_KERNELS, "%s", repetition->each);
    cr_assert_leq(fixture.executable->library_calls->len, 2, "%s", repetition->each);
    FIXTURE_RUN(&fixture, columns(count * repetition->width), test_tensor("int32 1: 0"));
    for (int group = 0; group < count; group++) {
        g_autoptr(DpTensor) result = fixture_result(&fixture, (size_t)group);
        cr_assert_eq(*(const float *)dp_tensor_data(result),
                     repetition->expected((float)(group * repetition->width), group), "%s, %d",
                     repetition->each, group);
    }
}

static float itself(float first, int group G_GNUC_UNUSED) {
    return first;
}

static float less_a_half(float first, int group) {
    return first - ((float)group + 0.5F);
}

static float number(float first G_GNUC_UNUSED, int group) {
    return (float)-group;
}

static float sum_of_96(float first, int group G_GNUC_UNUSED) {
    return 96 * first + 96 * 95 / 2.0F;
}

static const Repetition GATHER = {"take(" SLICE ", %i, axis=0, mode=\"fast\")", 4, itself};

static void like_kernels_share_code(Hardware hardware) {
    check_outputs(&(Repetition){SLICE, 1, itself}, 3000, hardware);
    const Repetition cases[] = {
        {SLICE, 6, itself},
        {"subtract(" SLICE ", $k.5f)", 8, less_a_half},
        {"cast(subtract(cast(%i, dtype=\"float16\"), cast($k, dtype=\"float16\")), "
         "dtype=\"float32\")",
         1, number},
        {"cast(subtract(cast(%i, dtype=\"float64\"), $kf64), dtype=\"float32\")", 1, number},
        {"cast(add(%i, -$k), dtype=\"float32\")", 1, number},
        {"nn.matmul(" SLICE ", ones(shape=[96, 768], dtype=\"float32\"))", 96, sum_of_96},
        GATHER};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        check_outputs(&cases[i], 100, hardware);
}

Test(growth, like_kernels_share_code_on_the_cpu) {
    like_kernels_share_code(ON_CPU);
}

TEST_ON_DEVICES(growth, like_kernels_share_code_on_a_gpu) {
    like_kernels_share_code(hardware);
}

Test(growth, a_shared_kernel_names_the_operator_that_faults) {
    Repetition gather = GATHER;
    gather.each = "take(" SLICE ", divide(multiply(%i, $k), 4), axis=0, mode=\"fast\")";
    g_autofree char *text = write_program(&gather, 40, "", "");
    g_auto(Fixture) fixture = fixture_new(text, ON_CPU);
    cr_assert_leq(fixture.executable->kernels->len, MOST_KERNELS);
    cr_assert_not(FIXTURE_TRY(&fixture, columns(160), test_tensor("int32 1: 1")));
    ASSERT_SAID(fixture.diagnostics, DP_SEVERITY_ERROR, "take at test.relay:33:");
}

static void check_joining(const char *op) {
    enum { COUNT = 3000 };
    g_autofree char *text =
        write_program(&(Repetition){"negative(" SLICE ")", 1}, COUNT, op, ", axis=1)");
    g_auto(Fixture) fixture = fixture_new(text, ON_CPU);
    cr_assert_leq(fixture.executable->kernels->len, 2 * MOST_KERNELS);
    FIXTURE_RUN(&fixture, columns(COUNT), test_tensor("int32 1: 0"));
    g_autoptr(DpTensor) result = fixture_result(&fixture, 0);
    for (int i = 0; i < ROWS * COUNT; i++)
        cr_assert_eq(((const float *)dp_tensor_data(result))[i], -(i % COUNT));
}

Test(growth, joining_many_takes_few_kernels) {
    check_joining("concatenate(");
    check_joining("stack(");
}

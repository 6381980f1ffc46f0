/* Sizes that pass 32 bits, 64 bits, or the memory there is. */
#include "common/programs.h"

#include <inttypes.h>

static void expect_said(const DpDiagnostics *diagnostics, const char *part) {
    g_autofree char *said = dp_diagnostics_to_text(diagnostics, DP_SEVERITY_ERROR, false);
    ASSERT_CONTAINS(said, part);
}

static void expect_refusal(const char *text, const char *part) {
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    cr_assert_null(dp_module_parse("test.relay", text, strlen(text), NULL, diagnostics));
    expect_said(diagnostics, part);
}

Test(sizes, known_ones_cannot_wrap) {
    expect_refusal("def @main(%x: Tensor[(4294967296), int8]) { add(expand_dims(%x, axis=1), %x) }",
                   "too large");
    expect_refusal("def @main(%x: Tensor[(4294967296), int8]) { tile(%x, reps=[4294967296]) }",
                   "too large");
    expect_refusal("def @main(%x: Tensor[(2147483648), int8]) { shape_of(%x) }",
                   "a size of 2147483648 does not fit in int32");

    /* 2^16 times 2^48 is 0 in 64 bits. */
    g_autoptr(GString) text =
        g_string_new("def @main(%x: Tensor[(281474976710656), int8]) { concatenate((%x");
    for (int i = 1; i < 1 << 16; i++)
        g_string_append(text, ",%x");
    expect_refusal(g_string_append(text, ")) }")->str, "too large");
}

/* Each runs with %n as its size, fails, and then runs with a size of 2. */
TEST_ON_DEVICES(sizes, unknown_ones_cannot_wrap_or_abort) {
    static const struct {
        const char *body;
        const char *size;
        const char *error;
        const char *result;
    } CASES[] = {
        {"add(expand_dims(%ones, axis=1), %ones)", "int64 1: 4294967296", "[size-overflow]",
         "int8 2x2: 2 2 2 2"},
        {"sum(add(expand_dims(%ones, axis=1), %ones))", "int64 1: 4294967296", "[out-of-memory]",
         "int8: 8"},
        {"%ones", "int64 1: 281474976710656", "cannot allocate 256.0 TiB", "int8 2: 1 1"},
        {"ndarray_size(%ones)", "int64 1: 2147483648", "does not fit in int32", "int32: 2"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *text = g_strdup_printf(
            "def @main(%%n: Tensor[(1), int64]) { let %%ones = dyn.ones(%%n, dtype=\"int8\"); %s }",
            CASES[i].body);
        g_auto(Fixture) fixture = fixture_new(text, hardware);
        cr_assert_not(FIXTURE_TRY(&fixture, test_tensor(CASES[i].size)));
        expect_said(fixture.diagnostics, CASES[i].error);
        FIXTURE_RUN(&fixture, test_tensor("int64 1: 2"));
        fixture_expect(&fixture, 0, CASES[i].result);
    }
}

/* Folding the one would take 128 TiB, and folding a scale into the other's channels half of that.
 */
Test(sizes, the_compiler_leaves_huge_constants_to_the_run) {
    static const char *const BODIES[] = {
        "add(%x, ones(shape=[1, 35184372088832, 1]))",
        "multiply(nn.dense(%x, ones(shape=[8796093022208, 0])), 2f)"};
    for (size_t i = 0; i < G_N_ELEMENTS(BODIES); i++) {
        g_autofree char *text =
            g_strdup_printf("def @main(%%x: Tensor[(1, 0), float32]) { sum(%s) }", BODIES[i]);
        g_auto(Fixture) fixture = fixture_new(text, ON_CPU);
        cr_assert_not_null(fixture.executable);
    }
}

Test(sizes, the_planners_tables_are_bounded_by_a_limit_on_devices) {
    g_autoptr(GString) text = g_string_new("def @main(%x: int8) { (%x");
    for (int i = 0; i < 200; i++)
        g_string_append_printf(text, ", on_device(abs(%%x), virtual_device=\"cuda:%d\")", i);
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    DpModule *module = test_parse(g_string_append(text, ") }")->str);
    cr_assert_null(dp_plan_module(module, NULL, diagnostics));
    expect_said(diagnostics, "201 devices are named, and a plan may have 128");
    dp_module_free(module);
}

/* A matrix of more than 2^31 zeros, but for a mark on either side of that place and at each end. */
enum { ROWS = 32771, COLUMNS = 65537, MARK_COUNT = 4 };
static const int64_t MARKS[MARK_COUNT] = {0, INT32_MAX, INT64_C(1) << 31,
                                          (int64_t)ROWS *COLUMNS - 1};

static DpTensor *marked_matrix(void) {
    DpTensor *matrix = dp_tensor_new(DP_INT8, 2, (int64_t[]){ROWS, COLUMNS}, NULL, NULL);
    cr_assert_not_null(matrix);
    for (int i = 0; i < MARK_COUNT; i++)
        ((int8_t *)dp_tensor_data(matrix))[MARKS[i]] = (int8_t)(1 << i);
    return matrix;
}

/* Result `index` is the matrix plus one, perhaps transposed. */
static void expect_marks(Fixture *fixture, size_t index, bool transposed) {
    DpTensor *result = fixture_result(fixture, index);
    const int8_t *elements = dp_tensor_data(result);
    for (int i = 0; i < MARK_COUNT; i++) {
        int64_t place = transposed ? MARKS[i] % COLUMNS * ROWS + MARKS[i] / COLUMNS : MARKS[i];
        cr_expect_eq(elements[place], 1 + (1 << i), "at %" PRId64, place);
    }
    for (int64_t place = 1; place < MARKS[MARK_COUNT - 1]; place += 1000003)
        cr_assert_eq(elements[place], 1, "at %" PRId64, place);
    dp_tensor_free(result);
}

static Fixture run_on_large(const char *shape, const char *more, Hardware hardware) {
    g_autofree char *text =
        g_strdup_printf("def @main(%%x: Tensor[(%s), int8], %%places: Tensor[(4), int64]) {\n"
                        "  (take(%%x, %%places), sum(%%x), add(%%x, 1i8)%s)\n"
                        "}",
                        shape, more);
    Fixture fixture = fixture_new(text, hardware);
    FIXTURE_RUN(&fixture, marked_matrix(),
                dp_tensor_new(DP_INT64, 1, (int64_t[]){MARK_COUNT}, MARKS, NULL));
    fixture_expect(&fixture, 0, "int8 4: 1 2 4 8");
    fixture_expect(&fixture, 1, "int8: 15");
    expect_marks(&fixture, 2, false);
    return fixture;
}

Test(sizes, more_than_two_billion_elements_on_cpu) {
    g_auto(Fixture) fixture = run_on_large("?, ?", "", ON_CPU);
}

/* Both copies are as large, and the transpose has more items than a grid has threads. Kernels for
 * known sizes divide in 32 bits where they can. */
Test(sizes, more_than_two_billion_elements_on_gpu) {
    test_require_gpu();
    static const char *const SHAPES[] = {"?, ?", "32771, 65537"};
    for (size_t i = 0; i < G_N_ELEMENTS(SHAPES); i++) {
        g_auto(Fixture) fixture =
            run_on_large(SHAPES[i], ", subtract(transpose(%x), -1i8)", ON_GPU);
        expect_marks(&fixture, 3, true);
    }
}

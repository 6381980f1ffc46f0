/* Each program runs with the libraries and without them, and must give the same answer. */
#include "common/counts.h"
#include "common/held_device.h"
#include "ir/formula/scalar.h"
#include "lower/library_pair.h"
#include "runtime/format/executable.h"

#include <glib/gstdio.h>
#include <math.h>

#define GELU(x) "multiply(multiply(" x ", add(erf(divide(" x ", 1.4142135f)), 1f)), 0.5f)"

static const Case PRODUCTS[] = {
    {"x ?,24,64; w 48,64", "nn.dense(%x, %w)", .launches = 1},
    {"x ?,24,64; y 64,48", "nn.matmul(%x, %y)", .launches = 1},
    {"x ?,24,64; w 48,64; b 48", "nn.dense(%x, %w, %b)", .launches = 1},
    {"x ?,23,67; w 67,45; b 45", "nn.relu(add(nn.matmul(%x, %w), %b))", .launches = 1},
    {"x ?n,24,64; w 48,64; b 48; r ?n,24,48", "nn.relu(add(%r, add(%b, nn.dense(%x, %w))))",
     .launches = 1},
    {"x ?,24,64; w 48,64; b 48", "%0 = add(nn.dense(%x, %w), %b); " GELU("%0"), .launches = 1,
     .gpu_launches = 2},
    {"x ?,24,64; w 48,64; b 48", "tanh(add(nn.dense(%x, %w), %b))", .launches = 2},
    {"x ?,24,64; w 48,64", "nn.dense(exp(%x), %w)", .launches = 2},
    {"x ?,64,24; w 64,48; b 48", "add(nn.matmul(%x, %w, transpose_a=True), %b)", .launches = 1,
     .gpu_may_refuse = true},
    {"x ?,24,64; w 48,64", "transpose(nn.dense(%x, %w), axes=[0, 2, 1])", .launches = 1},
    {"x ?,24,64; w 48,64", "transpose(nn.dense(%x, %w), axes=[1, 0, 2])", .launches = 1},
    {"x ?,24,80; w 48,64", "nn.dense(strided_slice(%x, begin=[3], end=[67], axes=[2]), %w)",
     .launches = 1},
    {"x ?n,32,64; y ?n,40,64", "nn.batch_matmul(%x, %y, transpose_b=True)", .launches = 1},
    {"x ?n,300,256; y ?n,256,1", "nn.batch_matmul(%x, %y)", .launches = 1, .gpu_may_refuse = true},
    {"x ?,256; w 300,256; b 300", "add(nn.dense(%x, %w), %b)", .launches = 1},
    {"x ?n,32,4,16; y ?n,32,4,16",
     "nn.matmul(transpose(%x, axes=[0, 2, 1, 3]), transpose(%y, axes=[0, 2, 3, 1]))", .launches = 1,
     .gpu_may_refuse = true},
    {"x ?n,4,32,32; y ?n,32,4,16",
     "transpose(nn.matmul(%x, transpose(%y, axes=[0, 2, 1, 3])), axes=[0, 2, 1, 3])", .launches = 1,
     .gpu_may_refuse = true},
    {"x ?,24,64; y 64,48", "%0 = (%x, %y); einsum(%0, equation=\"bik,kj->bji\")", .launches = 1},
};

static const Case CONVOLUTIONS[] = {
    {"x ?,8,9,10; w 16,8,3,3", "nn.conv2d(%x, %w, padding=[1, 1])", .launches = 1},
    {"x ?,3,20,21; y 16,3,7,7; b 16",
     "nn.relu(nn.bias_add(nn.conv2d(%x, %y, strides=[2, 2], padding=[3, 3]), %b))", .launches = 1},
    {"x ?,20,21,3; w 16,7,7,3; b 16",
     "nn.relu(add(nn.conv2d(%x, %w, strides=[2, 2], padding=[3, 3], " NHWC "), %b))",
     .launches = 1},
    {"x ?,7,7,16; w 16,3,3,16; b 16",
     "nn.relu(add(add(nn.conv2d(%x, %w, padding=[1, 1], " NHWC "), %b), %x))", .launches = 1},
    {"x ?,7,7,16; w 16,3,3,16; b 16", "add(nn.conv2d(%x, %w, padding=[1, 1], " NHWC "), %b)",
     .launches = 1},
    {"x ?,7,7,16; w 16,3,3,16; b 16", "nn.conv2d(%x, %w, %b, padding=[1, 1], " NHWC ")",
     .launches = 1},
    {"x ?,7,7,16; w 3,3,16,24; b 24",
     "nn.relu(add(nn.conv2d(%x, %w, padding=[1, 1], data_layout=\"NHWC\", kernel_layout=\"HWIO\"), "
     "%b))",
     .launches = 1, .gpu_may_refuse = true},
    {"x ?,7,7,48; w 48,1,1,48; b 48", "nn.relu(add(add(nn.conv2d(%x, %w, " NHWC "), %b), %x))",
     .launches = 1},
    {"x ?,7,7,48; w 40,1,1,48", "nn.relu(nn.conv2d(%x, %w, " NHWC "))", .launches = 1,
     .gpu_launches = 2},
    {"x ?,48,7,7; w 48,48,1,1; b 48", "nn.relu(add(nn.bias_add(nn.conv2d(%x, %w), %b), %x))",
     .launches = 1},
    {"x ?,13,13,48; w 32,1,1,48; b 32", "add(nn.conv2d(%x, %w, strides=[2, 2], " NHWC "), %b)",
     .launches = 1},
    {"x ?,8,12,12; w 16,8,3,3", "nn.relu(nn.conv2d(%x, %w, dilation=[2, 2]))", .launches = 1,
     .gpu_launches = 2},
    {"x ?,8,16,16; w 16,8,3,3", "nn.conv2d(%x, %w, strides=[2, 2], padding=[0, 0, 1, 1])",
     .launches = 1, .gpu_may_refuse = true},
    {"x ?,16,10,10; w 32,4,3,3", "nn.conv2d(%x, %w, groups=4)", .launches = 1},
    {"x ?,32,16,16; w 32,1,3,3", "nn.conv2d(%x, %w, groups=32, padding=[1, 1])", .launches = 1,
     .host_refuses = true},
    {"x ?,13,21,32; w 32,3,3,32; b 32",
     "nn.relu(add(add(nn.conv2d(%x, %w, padding=[1, 1], " NHWC "), %b), %x))", .launches = 1},
    {"x ?,9,19,132; w 128,3,3,132", "nn.conv2d(%x, %w, padding=[1, 1], " NHWC ")", .launches = 1},
    {"x ?,8,9,36; w 3,3,36,40",
     "nn.conv2d(%x, %w, padding=[0, 2, 1, 0], data_layout=\"NHWC\", kernel_layout=\"HWIO\")",
     .launches = 1, .gpu_may_refuse = true},
    {"x 1,8,?,40; w 16,8,3,3", "nn.conv2d(%x, %w, padding=[1, 1])", .launches = 1,
     .gpu_may_refuse = true},
    {"x ?,16,100; w 16,16,3", "nn.conv1d(%x, %w, padding=[1])", .launches = 1},
    {"x ?,4,6,7,8; w 8,4,3,3,3", "nn.conv3d(%x, %w)", .launches = 1},
    {"x ?,8,9,10; w 16,8,3,3", "transpose(nn.conv2d(%x, %w, padding=[1, 1]), axes=[0, 2, 3, 1])",
     .launches = 2},
};

static unsigned launches_on_gpu(const Case *test, DpDType dtype, bool tf32) {
    bool is_half_and_pointwise = dtype != DP_FLOAT32 && strstr(test->parameters, ",1,1,");
    if (is_half_and_pointwise)
        return 1;
    bool relu_apart =
        !tf32 && g_str_has_prefix(test->body, "nn.relu") && strstr(test->body, "nn.conv");
    return test->gpu_launches ? test->gpu_launches : test->launches + relu_apart;
}

static void check_cases(const Case *cases, size_t count, DpDType dtype, Hardware hardware,
                        bool tf32) {
    /* TF32 rounds each factor, and tanh then hides how large the sums were. */
    double tolerance = dtype == DP_BFLOAT16  ? 2e-2
                       : dtype == DP_FLOAT16 ? 3e-3
                       : tf32                ? 6e-3
                                             : 1e-5;
    bool on_gpu = hardware == ON_GPU;
    DpRuntime *holder = test_hold_device(hardware);
    for (const Case *test = cases; test < cases + count; test++) {
        if (dtype != DP_FLOAT32 && strstr(test->body, "erf"))
            continue;
        g_auto(Pair) pair = pair_new(test, dtype, hardware, tf32);
        /* The last repeats a size, so that it is warm. */
        int64_t large = test->gpu_may_refuse ? MEDIUM : LARGE;
        const int64_t sizes[] = {1, SMALL, on_gpu ? large : SMALL + 1, on_gpu ? large : SMALL};
        for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
            double error = pair_run(&pair, sizes[i]);
            cr_expect(error < tolerance, "%s is off by %g at size %d", test->body, error,
                      (int)sizes[i]);
        }
        cr_expect_eq(test_count(pair.without.call, "libraries", NULL), 0);
        bool may_lose = dtype != DP_FLOAT32 && strstr(test->body, "nn.conv");
        if (on_gpu ? !test->gpu_may_refuse && !may_lose : dtype == DP_FLOAT32)
            cr_expect_eq(pair_library_count(&pair), on_gpu || !test->host_refuses,
                         "the library calls of %s", test->body);
        if (on_gpu || dtype == DP_FLOAT32)
            cr_expect_eq(dp_call_launch_count(pair.with.call, NULL),
                         on_gpu ? launches_on_gpu(test, dtype, tf32) : test->launches, "%s",
                         test->body);
    }
    dp_runtime_free(holder);
}

#define TEST_CASES(name, dtype, hardware, tf32)                                                    \
    Test(library, products_##name) {                                                               \
        pair_require_library(hardware, "libcublasLt.so.13");                                       \
        check_cases(PRODUCTS, G_N_ELEMENTS(PRODUCTS), dtype, hardware, tf32);                      \
    }                                                                                              \
    Test(library, convolutions_##name) {                                                           \
        pair_require_library(hardware, "libcudnn.so.9");                                           \
        check_cases(CONVOLUTIONS, G_N_ELEMENTS(CONVOLUTIONS), dtype, hardware, tf32);              \
    }

TEST_CASES(on_the_host, DP_FLOAT32, ON_CPU, false)
TEST_CASES(in_bfloat16_on_the_host, DP_BFLOAT16, ON_CPU, false)
TEST_CASES(on_gpu, DP_FLOAT32, ON_GPU, false)
TEST_CASES(in_tf32_on_gpu, DP_FLOAT32, ON_GPU, true)
TEST_CASES(in_float16_on_gpu, DP_FLOAT16, ON_GPU, false)
TEST_CASES(in_bfloat16_on_gpu, DP_BFLOAT16, ON_GPU, false)

Test(library, small_work_stays_in_the_generated_kernel) {
    pair_require_library(ON_CPU, NULL);
    const Case test = {"x ?,16; w 16,16", .body = "nn.dense(%x, %w)"};
    g_auto(Pair) pair = pair_new(&test, DP_FLOAT32, ON_CPU, false);
    cr_expect_eq(pair_run(&pair, 2), 0);
    cr_expect_eq(pair_library_count(&pair), 0);
    cr_expect_lt(pair_run(&pair, 1000), 1e-5);
    cr_expect_eq(test_count(pair.with.call, "libraries", "oneDNN"), 1);
    cr_expect_eq(test_count(pair.with.call, "libraries", "cuDNN"), 0);
}

Test(library, one_row_stays_in_the_generated_kernel) {
    pair_require_library(ON_CPU, NULL);
    const Case test = {"x ?,512; w 256,512", .body = "nn.dense(%x, %w)"};
    g_auto(Pair) pair = pair_new(&test, DP_FLOAT32, ON_CPU, false);
    for (int64_t rows = 1; rows <= 2; rows++) {
        cr_expect_lt(pair_run(&pair, rows), 1e-5);
        cr_expect_eq(pair_library_count(&pair), rows > 1);
    }
}

Test(library, few_rows_read_a_large_weight_as_it_lies) {
    pair_require_library(ON_CPU, NULL);
    const Case test = {"x ?,1030; y 1031,1030", .body = "nn.dense(%x, %y)"};
    g_auto(Pair) pair = pair_new(&test, DP_FLOAT32, ON_CPU, false);
    for (int64_t rows = MOST_THIN_ROWS; rows <= MOST_THIN_ROWS + 1; rows++) {
        cr_expect_lt(pair_run(&pair, rows), 1e-5);
        cr_expect_eq(pair_library_count(&pair), rows > MOST_THIN_ROWS);
    }
}

Test(library, few_rows_agree_with_a_packed_weight) {
    pair_require_library(ON_CPU, NULL);
    const Case test = {"x ?,1030; w 1030,1031", .body = "nn.matmul(%x, %w)"};
    g_auto(Pair) pair = pair_new(&test, DP_FLOAT32, ON_CPU, false);
    for (int64_t rows = 1; rows <= MOST_THIN_ROWS; rows += 5) {
        cr_expect_lt(pair_run(&pair, rows), 1e-5);
        cr_expect_eq(pair_library_count(&pair), 1);
    }
}

Test(library, a_residual_that_turns_out_to_broadcast_is_left_to_the_kernel) {
    pair_require_library(ON_CPU, NULL);
    const Case test = {"x 64,64; w 64,64; r ?,64", .body = "add(nn.dense(%x, %w), %r)"};
    g_auto(Pair) pair = pair_new(&test, DP_FLOAT32, ON_CPU, false);
    cr_expect_lt(pair_run(&pair, 64), 1e-5);
    cr_expect_eq(pair_library_count(&pair), 1);
    cr_expect_eq(pair_run(&pair, 1), 0);
    cr_expect_eq(pair_library_count(&pair), 0);
}

Test(library, a_residual_is_overwritten_only_if_nothing_else_needs_it) {
#define SUM(left, residual) "add(nn.dense(" left ", %w), " residual ")"
    static const struct {
        const char *body;
        bool overwrites;
    } CASES[] = {{SUM("%x", "%r"), true},
                 {SUM("%r", "%r"), false},
                 {SUM("%x", "transpose(%r, axes=[0, 2, 1])"), false},
                 {"(" SUM("%x", "%r") ", %r)", false},
                 {"multiply(" SUM("%x", "%r") ", %r)", false}};
#undef SUM
    pair_require_library(ON_CPU, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *body = g_strconcat("%r = nn.softmax(%x); ", CASES[i].body, NULL);
        const Case test = {"x ?,45,45; w 45,45", .body = body};
        g_auto(Pair) pair = pair_new(&test, DP_FLOAT32, ON_CPU, false);
        cr_expect_lt(pair_run(&pair, SMALL), 1e-5, "%s", body);
        cr_expect_eq(pair_library_count(&pair), 1, "%s", body);
        char *text = dp_executable_to_text(pair.with.executable);
        cr_expect_eq(strstr(text, "reshape") != NULL, CASES[i].overwrites, "%s", text);
        g_free(text);
    }
}

Test(library, each_constant_is_packed_for_itself) {
    pair_require_library(ON_CPU, NULL);
    const Case test = {"x ?,24,64; w 64,64; b 64,64",
                       .body = "nn.dense(nn.dense(nn.dense(nn.dense(%x, %w), %b), %w), %b)"};
    g_auto(Pair) pair = pair_new(&test, DP_FLOAT32, ON_CPU, false);
    for (int64_t size = 1; size < 9; size++)
        cr_expect_lt(pair_run(&pair, size), 1e-5);
    cr_expect_eq(pair_library_count(&pair), 4);
}

Test(library, reports_name_the_library_of_a_saved_executable) {
    pair_require_library(ON_CPU, NULL);
    g_auto(Pair) pair = pair_new(PRODUCTS, DP_FLOAT32, ON_CPU, false);
    g_autofree char *path = NULL;
    g_close(g_file_open_tmp("XXXXXX.dpx", &path, NULL), NULL);
    cr_assert(dp_executable_save(pair.with.executable, path, NULL));
    DpExecutable *loaded = dp_executable_load(path, NULL);
    g_unlink(path);
    fixture_clear(&pair.with);
    pair_load(&pair.with, loaded, true);
    pair.with.executable = loaded;
    dp_call_set_profiling(pair.with.call, true);
    cr_expect_lt(pair_run(&pair, SMALL), 1e-5);
    g_autofree char *stats = dp_call_stats_to_json(pair.with.call);
    g_autofree char *profile = dp_profile_to_text(dp_call_profile(pair.with.call));
    ASSERT_CONTAINS(stats, "\"libraries\": {\"oneDNN\": 1}");
    ASSERT_CONTAINS(profile, "nn_dense (oneDNN)");
}

Test(library, a_library_call_cannot_name_an_argument_that_its_kernel_lacks) {
    DpExecutable *executable = pair_compile(pair_module(PRODUCTS, DP_FLOAT32), "cpu", false, 0);
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    g_array_index(executable->library_calls, LibraryCallTemplate, 0)
        .fixed.tensors[ROLE_BIAS]
        .argument = 4;
    cr_expect_not(executable_verify(executable, diagnostics));
    ASSERT_CONTAINS(dp_diagnostic_message(dp_diagnostics_get(diagnostics, 0)),
                    "impossible library call");
    dp_executable_free(executable);
}

Test(library, a_plan_with_a_budget_keeps_its_library_calls) {
    const Case test = {"x 64,64; w 64,64", .body = "nn.dense(%x, %w)"};
    for (uint64_t budget = 0; budget <= 1 << 20; budget += 1 << 20) {
        DpExecutable *executable =
            pair_compile(pair_module(&test, DP_FLOAT32), "cpu", false, budget);
        cr_expect_eq(executable->library_calls->len, 1);
        dp_executable_free(executable);
    }
}

/* Winograd's packed weights take 1 MiB here, and the weights themselves 576 KiB. */
Test(library, onednn_keeps_within_any_budget) {
    pair_require_library(ON_CPU, NULL);
    const Case tests[] = {{"x ?,8,8,128; w 128,3,3,128", .body = "nn.conv2d(%x, %w, " NHWC ")"},
                          {"x ?,8,384; w 384,384", .body = "nn.dense(%x, %w)"}};
    for (const Case *test = tests; test < tests + G_N_ELEMENTS(tests); test++) {
        g_auto(Pair) pair = {.test = test, .dtype = DP_FLOAT32};
        DpExecutable *executable =
            pair_compile(pair_module(test, DP_FLOAT32), "cpu", false, UINT64_C(1) << 40);
        MemoryPlan *plan = &g_array_index(executable->memory_plans, MemoryPlan, DEVICE_ID_HOST);
        for (uint64_t spare = 0; spare < 8 << 20; spare = (2 * spare) + (100 << 10)) {
            plan->budget = plan->peak + spare;
            pair_clear(&pair);
            pair.with = pair.without = (Fixture){0};
            pair_load(&pair.with, executable, true);
            pair_load(&pair.without, executable, false);
            cr_expect_lt(pair_run(&pair, MEDIUM), 1e-4);
            cr_expect_leq(dp_call_reserved_bytes(pair.with.call, "cpu"), plan->budget);
        }
        cr_expect_eq(pair_library_count(&pair), 1);
        dp_executable_free(executable);
    }
}

static void check_nan(Hardware hardware, DpDType dtype, const Case *test, const char *shape) {
    g_auto(Pair) pair = pair_new(test, dtype, hardware, false);
    DpTensor *input = pair_random_tensor(dtype, shape, LARGE);
    scalar_store_real(dtype, (void *)dp_tensor_data(input), 0, NAN);
    FIXTURE_RUN(&pair.with, input);
    DpTensor *result = fixture_result(&pair.with, 0);
    cr_expect_eq(pair_library_count(&pair), 1);
    cr_expect(isnan(pair_element(result, 0)), "%s gives %g", test->body, pair_element(result, 0));
    dp_tensor_free(result);
}

static const Case RECTIFIED[] = {
    {"x ?,24,64; w 48,64; b 48", .body = "nn.relu(add(nn.dense(%x, %w), %b))"},
    {"x ?,7,7,16; w 16,3,3,16; b 16",
     .body = "nn.relu(add(nn.conv2d(%x, %w, padding=[1, 1], " NHWC "), %b))"},
    {"x ?,7,7,48; w 48,1,1,48; b 48", .body = "nn.relu(add(nn.conv2d(%x, %w, " NHWC "), %b))"}};

Test(library, a_fused_relu_keeps_nan_on_the_host) {
    pair_require_library(ON_CPU, NULL);
    check_nan(ON_CPU, DP_FLOAT32, &RECTIFIED[0], "?,24,64");
    check_nan(ON_CPU, DP_FLOAT32, &RECTIFIED[1], "?,7,7,16");
}

Test(library, a_fused_relu_keeps_nan_on_gpu) {
    pair_require_library(ON_GPU, "libcudnn.so.9");
    static const DpDType DTYPES[] = {DP_FLOAT32, DP_FLOAT16, DP_BFLOAT16};
    for (size_t i = 0; i < G_N_ELEMENTS(DTYPES); i++) {
        check_nan(ON_GPU, DTYPES[i], &RECTIFIED[0], "?,24,64");
        check_nan(ON_GPU, DTYPES[i], &RECTIFIED[1], "?,7,7,16");
        check_nan(ON_GPU, DTYPES[i], &RECTIFIED[2], "?,7,7,48");
    }
}

Test(library, a_convolution_by_winograd_keeps_an_infinity) {
    pair_require_library(ON_CPU, NULL);
    const Case test = {"x ?,8,8,32; w 32,3,3,32", .body = "nn.conv2d(%x, %w, " NHWC ")"};
    g_auto(Pair) pair = pair_new(&test, DP_FLOAT32, ON_CPU, false);
    DpTensor *input = pair_random_tensor(DP_FLOAT32, "?,8,8,32", SMALL);
    ((float *)dp_tensor_data(input))[(size_t)(8 + 1) * 32] = INFINITY;
    FIXTURE_RUN(&pair.with, input);
    DpTensor *result = fixture_result(&pair.with, 0);
    for (size_t channel = 0; channel < 32; channel++)
        cr_expect(isinf(pair_element(result, channel)));
    dp_tensor_free(result);
}

static gpointer run_often(gpointer data) {
    const Pair *shared = data;
    Pair own = *shared;
    own.with.call = dp_call_new(shared->with.program);
    own.without.call = dp_call_new(shared->without.program);
    bool right = true;
    for (int64_t turn = 0; turn < 12; turn++)
        right &= pair_run(&own, 8 + turn % 4) < 1e-5;
    dp_call_free(own.with.call);
    dp_call_free(own.without.call);
    return GINT_TO_POINTER(right);
}

static void check_threads(Hardware hardware) {
    const Case test = {"x ?,7,7,16; w 16,3,3,16; y 512,16",
                       .body = "nn.dense(nn.conv2d(%x, %w, " NHWC "), %y)"};
    g_auto(Pair) pair = pair_new(&test, DP_FLOAT32, hardware, false);
    GThread *threads[3];
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        threads[i] = g_thread_new("caller", run_often, &pair);
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        cr_expect(g_thread_join(threads[i]));
}

Test(library, a_program_serves_several_threads_on_the_host) {
    pair_require_library(ON_CPU, NULL);
    check_threads(ON_CPU);
}

Test(library, a_program_serves_several_threads_on_gpu) {
    pair_require_library(ON_GPU, "libcudnn.so.9");
    check_threads(ON_GPU);
}

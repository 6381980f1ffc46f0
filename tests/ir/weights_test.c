/* The passes that prepare constant weights. A program is run with its weights as constants, and
 * again with them as arguments, which those passes leave alone. */
#include "common/modules.h"
#include "common/random_weights.h"
#include "ir/module.h"
#include "runtime/format/executable.h"

#include <math.h>

#define T(shape) "Tensor[(" shape "), float32]"

/* The first parameter is the input, and the others are weights. Unknown sizes are 7. */
typedef struct {
    const char *parameters;
    const char *body;
    const char *counts; /* of the operators that the passes leave: "transpose=2 add=0" */
} Case;

static void run(Fixture *fixture) {
    ASSERT_OK(try_on_random_tensors(fixture, 7), fixture->diagnostics);
}

/* The text of the planned module after the standard passes, without its metadata. */
static char *optimized_text(const Fixture *fixture, const char *counts) {
    DpModule *module = test_run_standard_passes(dp_plan_result(fixture->plan));
    char *text = dp_module_to_text(module);
    dp_module_free(test_parse(text));
    *g_strstr_len(text, -1, "#[metadata]") = 0;
    g_auto(GStrv) words = g_strsplit_set(counts, " =", -1);
    for (char **word = words; *word; word += 2)
        cr_assert_eq(test_count_nodes(module, word[0], NULL), g_ascii_strtoll(word[1], NULL, 10),
                     "%s in %s", word[0], text);
    dp_module_free(module);
    return text;
}

static size_t stored_bytes(const DpExecutable *executable) {
    size_t bytes = 0;
    for (guint i = 0; i < executable->constants->len; i++)
        bytes += g_bytes_get_size(g_array_index(executable->constants, ExecutableConstant, i).data);
    return bytes;
}

static size_t given_bytes(const DpModule *module) {
    size_t bytes = 0;
    for (uint32_t i = 0; i < module->constants->len; i++)
        bytes += g_bytes_get_size(module_constant(module, i)->data);
    return bytes;
}

/* Returns the program with constant weights, once it has run. */
static Fixture run_both_ways(const Case *example, Hardware hardware) {
    g_autofree char *text =
        g_strdup_printf("def @main(%s) { %s }", example->parameters, example->body);
    Fixture prepared = fixture_of(with_constant_weights(text), hardware);
    g_auto(Fixture) plain = fixture_new(text, strstr(text, "cuda") ? ON_EMULATED : ON_CPU);
    run(&prepared);
    run(&plain);
    expect_same_results(&prepared, &plain, 2e-4F, example->body);
    return prepared;
}

static char *check(const Case *example, Hardware hardware) {
    g_auto(Fixture) prepared = run_both_ways(example, hardware);
    return optimized_text(&prepared, example->counts);
}

static void check_all(const Case *cases, size_t count) {
    for (size_t i = 0; i < count; i++)
        g_free(check(&cases[i], ON_CPU));
}

Test(weights, constants_of_any_size_fold) {
    static const char BIG[] = "%x: float32, %w: " T("301, 290") ", %v: " T("290");
    static const Case CASES[] = {
        {BIG, "add(%x, transpose(exp(multiply(%w, %v))))", "transpose=0 exp=0 multiply=0"},
        {BIG, "add(%x, cast(cast(%w, dtype=\"float16\"), dtype=\"float32\"))", "cast=0"},
        {BIG, "add(%x, concatenate((%w, negative(%w)), axis=1))", "concatenate=0 negative=0"},
        {BIG, "add(%x, split(%w, indices_or_sections=2, axis=1).1)", "split=0"},
        {BIG, "add(%x, nn.softmax(reshape(%w, newshape=[290, 301])))", "nn.softmax=0 reshape=0"},
        {BIG, "(add(%x, transpose(%w)), subtract(%x, transpose(%w)))", "transpose=0"},
        {BIG, "(add(%x, transpose(%w)), add(%x, %w))", "transpose=1"},
        {BIG, "add(%x, sum(%w, axis=[0]))", "sum=0"},
        {BIG, "add(%x, broadcast_to(%v, shape=[400, 290]))", "broadcast_to=1"},
        {BIG, "add(%x, nn.dense(%w, %w))", "nn.dense=1"},
        {BIG, "add(add(add(add(add(%x, exp(%w)), abs(%w)), sin(%w)), cos(%w)), tanh(%w))",
         "cos=0 tanh=1"},
    };
    check_all(CASES, G_N_ELEMENTS(CASES));
}

#define VECTORS "%g: " T("4") ", %b: " T("4") ", %m: " T("4") ", %v: " T("4")
#define IMAGES "%x: " T("?, 3, ?, 6") ", %w: " T("4, 3, 3, 2") ", %c: " T("4, 1, 1") ", " VECTORS
#define ROWS "%x: " T("?, 5") ", %w: " T("4, 5") ", %k: " T("5, 4") ", %q: " T("5, 4") ", " VECTORS
#define IN_HALF(x) "cast(" x ", dtype=\"$\")"
#define NORMALIZED(x) "nn.batch_norm(" x ", %g, %b, %m, %v).0"

Test(weights, scales_and_shifts_join_the_weight) {
    static const Case CASES[] = {
        {IMAGES, NORMALIZED("nn.bias_add(nn.conv2d(%x, %w), %b)"),
         "nn.batch_norm=0 multiply=0 nn.bias_add=1"},
        {IMAGES, "let %y = nn.conv2d(%x, %w); subtract(%c, divide(multiply(%c, %y), 3f))",
         "subtract=0 divide=0 multiply=0 nn.bias_add=1"},
        {IMAGES,
         "nn.batch_norm(nn.conv2d(%x, %w), %g, %b, %m, %v, scale=False, center=False, "
         "epsilon=0.5f).0",
         "nn.batch_norm=0 multiply=0"},
        {IMAGES, "let %y = nn.conv2d(%x, %w); add(%y, " NORMALIZED("%y") ")",
         "nn.conv2d=1 nn.batch_norm=0 multiply=1"},
        {IMAGES, "nn.batch_norm(nn.conv2d(%x, %w), %g, %b, %m, %v)", "nn.batch_norm=1"},
        {IMAGES, "divide(%c, nn.conv2d(abs(%x), abs(%w)))", "divide=1"},
        {IMAGES, "divide(nn.conv2d(%x, %w), 0f)", "divide=1"},
        {"%x: " T("1, 3, 4, 4") ", %w: " T("4, 3, 1, 1") ", %g: " T("4"),
         "multiply(nn.conv2d(%x, %w), %g)", "multiply=1"},
        {"%x: " T("1, 2, 4, 4") ", %w: " T("2, 2, 3, 3") ", " VECTORS,
         NORMALIZED("nn.conv2d(%x, %w, groups=2)"), "nn.batch_norm=0 multiply=1"},
        {"%x: " T("1, 4, 4, 4") ", %w: " T("4, 4, 3, 3") ", " VECTORS,
         NORMALIZED("nn.conv2d_transpose(%x, %w)"), "nn.batch_norm=0 multiply=0"},
        {ROWS, NORMALIZED("nn.dense(%x, %w)"), "nn.batch_norm=0 multiply=0"},
        {ROWS, "multiply(add(nn.matmul(%x, %k), %b), 0.5f)", "multiply=0"},
        {ROWS, "multiply(add(nn.matmul(%x, %k), 1000f), 0.5f)", "multiply=1"},
        {ROWS, "multiply(nn.matmul(%x, %k, %b), 0.5f)", "multiply=1"},
        /* Pixels from 0 to 255 give large means, but variances to match. */
        {ROWS, "nn.batch_norm(nn.dense(%x, %w), %g, %b, multiply(%m, 1e4f), multiply(%v, 1e8f)).0",
         "nn.batch_norm=0 multiply=0"},
        {ROWS, "nn.batch_norm(nn.dense(%x, %w), %g, %b, add(%m, 1e4f), %v).0", "nn.batch_norm=1"},
    };
    check_all(CASES, G_N_ELEMENTS(CASES));
}

#define HALF_LAYER                                                                                 \
    "%x: Tensor[(2, 3, 5, 6), $], %w: Tensor[(4, 3, 3, 2), $], %g: Tensor[(4), $], "               \
    "%b: Tensor[(4), $], %m: Tensor[(4), $], %v: Tensor[(4), $]"

/* The counts are of the batch normalisations that are left. */
Test(weights, batch_norms_join_a_16_bit_weight_where_that_is_accurate) {
    static const struct {
        const char *operands;
        int left_in_float16;
        int left_in_bfloat16;
        int size; /* of the results, roughly */
    } CASES[] = {{"%y, %g, %b, %m, add(%v, " IN_HALF("1f") ")", 0, 0, 1},
                 {"%y, %g, %b, %m, add(%v, " IN_HALF("1e4f") ")", 1, 0, 1},
                 {"%y, add(%g, " IN_HALF("200f") "), %b, subtract(%m, %m), %v", 1, 0, 200},
                 {"%y, %g, %b, add(%m, " IN_HALF("30f") "), %v", 1, 1, 1},
                 {"abs(%y), %g, %b, %m, %v", 1, 1, 1}};
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(CASES); i++) {
        bool is_float16 = i % 2;
        g_autoptr(GString) text = g_string_new(NULL);
        g_string_printf(text,
                        "def @main(%s) { %%y = nn.conv2d(%%x, %%w);"
                        "divide(cast(nn.batch_norm(%s).0, dtype=\"float32\"), %df) }",
                        HALF_LAYER, CASES[i / 2].operands, CASES[i / 2].size);
        g_string_replace(text, "$", is_float16 ? "float16" : "bfloat16", 0);
        g_auto(Fixture) prepared = fixture_of(with_constant_weights(text->str), ON_CPU);
        g_auto(Fixture) plain = fixture_new(text->str, ON_CPU);
        run(&prepared);
        run(&plain);
        expect_same_results(&prepared, &plain, is_float16 ? 4e-3F : 3e-2F, text->str);
        int left = is_float16 ? CASES[i / 2].left_in_float16 : CASES[i / 2].left_in_bfloat16;
        g_free(optimized_text(&prepared, left ? "nn.batch_norm=1" : "nn.batch_norm=0 multiply=0"));
    }
}

Test(weights, matmuls_are_laid_out_and_merged) {
    static const Case CASES[] = {
        {ROWS, "nn.dense(%x, %w, units=4)", "nn.dense=0 nn.matmul=1 transpose=0"},
        {ROWS, "nn.dense(sum(%x, axis=[0]), %w)", "nn.dense=1"},
        {ROWS, "(nn.dense(%x, %w), add(%w, sum(%x)))", "nn.dense=1"},
        {ROWS,
         "(add(%b, nn.dense(%x, %w)), nn.bias_add(nn.matmul(%x, %k), %g), add(nn.matmul(%x, %q), "
         "%m))",
         "nn.matmul=1 add=1 nn.bias_add=0 strided_slice=3"},
        {ROWS, "(nn.dense(%x, %w, %b), nn.matmul(%x, %k, %g), add(nn.matmul(%x, %q), %m))",
         "nn.dense=0 nn.matmul=2 strided_slice=2"},
        {ROWS, "(nn.matmul(%x, %k, sum(%x)), nn.matmul(%x, %q, %b))", "nn.matmul=2"},
        {IMAGES, "nn.conv2d(%x, %w, %b)", "transpose=2"},
        {ROWS, "multiply(add(nn.matmul(%x, %k), %b), tanh(nn.matmul(%x, %q)))", "nn.matmul=1"},
        {ROWS, "if (less(sum(%x), 0f)) { nn.matmul(%x, %k) } else { nn.matmul(%x, %q) }",
         "nn.matmul=2"},
        {"%x: " T("2, 3, 5") ", %w: " T("2, 4, 5"), "nn.batch_matmul(%x, %w, transpose_b=True)",
         "nn.batch_matmul=1 transpose=0"},
    };
    check_all(CASES, G_N_ELEMENTS(CASES));
}

#define IN_A_LOOP(step) "loop(fn (%i, %h) { (True, tanh(" step ")) }, 3i64, True, %x)"

Test(weights, long_columns_lie_in_one_piece_where_rows_may_be_few) {
    static const char LONG[] = "%x: " T("1, 128") ", %w: " T("128, 128");
    static const struct {
        Case example;
        bool lies_by_columns;
    } CASES[] = {
        {{LONG, IN_A_LOOP("nn.matmul(%h, %w)"), "nn.matmul=1 transpose=0"}, true},
        {{LONG, IN_A_LOOP("nn.dense(%h, %w)"), "nn.matmul=1 transpose=0"}, true},
        {{"%x: " T("?, 16, 128") ", %w: " T("128, 128"), "nn.dense(%x, %w)", "nn.matmul=1"}, true},
        {{"%x: " T("?, 17, 128") ", %w: " T("128, 128"), "nn.dense(%x, %w)", "nn.matmul=1"}, false},
        {{LONG, "(nn.matmul(%x, %w), " IN_A_LOOP("nn.matmul(%h, %w)") ")", "nn.matmul=2"}, false},
        {{"%x: " T("1, 127") ", %w: " T("127, 127"), IN_A_LOOP("nn.dense(%h, %w)"), "nn.matmul=1"},
         false},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *text = check(&CASES[i].example, ON_CPU);
        cr_expect_eq(strstr(text, "transpose_b=True") != NULL, CASES[i].lies_by_columns, "%s",
                     text);
    }
}

/* Between two convolutions, so only the input and the result need a transpose. */
#define BETWEEN(middle) "let %y = nn.conv2d(%x, %w); nn.conv2d(" middle ", %u)"
#define LAYERS IMAGES ", %u: " T("2, 4, 1, 1")

#define SHUFFLED(axes)                                                                             \
    "%x: " T("?, 3, 4, 4") ", %w: " T("6, 3, 1, 1") ", %u: " T("2, 6, 1, 1"),                      \
        BETWEEN("reshape(transpose(reshape(%y, newshape=[0, 2, 3, 4, 4]), axes=[" axes             \
                "]), newshape=[0, 6, 4, 4])")

Test(weights, channels_stay_last_between_layers) {
    static const Case CASES[] = {
        {LAYERS, BETWEEN("add(nn.prelu(%y, %g), maximum(sigmoid(%y), %c))"), "transpose=2"},
        {LAYERS, BETWEEN("where(less(%y, 0f), %c, nn.dropout(%y).0)"), "transpose=2"},
        {LAYERS, BETWEEN("nn.max_pool2d(nn.avg_pool2d(%y, pool_size=[2, 1]), pool_size=[1, 2])"),
         "transpose=2"},
        {LAYERS, BETWEEN("multiply(%y, nn.global_avg_pool2d(nn.lrn(%y, size=3)))"), "transpose=2"},
        {LAYERS, BETWEEN("nn.pad(%y, 1f, pad_width=[[0, 1], [0, 0], [2, 0], [1, 3]])"),
         "transpose=2"},
        {LAYERS, BETWEEN("concatenate((%y, nn.softmax(%y, axis=1)), axis=-2)"), "transpose=2"},
        {LAYERS,
         BETWEEN("concatenate((split(%y, indices_or_sections=[1], axis=1).1,"
                 " strided_slice(%y, begin=[0, 2], end=[9, 3])), axis=1)"),
         "transpose=2"},
        {LAYERS, BETWEEN("image.resize_axis(repeat(%y, repeats=2, axis=2), 0f, size=8)"),
         "transpose=2"},
        {LAYERS,
         BETWEEN("variance(%y, mean(%y, axis=[2], keepdims=True), axis=[2], keepdims=True)"),
         "transpose=2"},
        {LAYERS, BETWEEN("reshape(%y, newshape=[0, 0, -1, 1])"), "transpose=4"},
        {SHUFFLED("0, 2, 1, 3, 4"), "transpose=3"},
        {SHUFFLED("0, 2, 1, 4, 3"), "transpose=5"},
        {LAYERS, BETWEEN("if (less(sum(%y), 0f)) { nn.relu(%y) } else { %y }"), "transpose=5"},
        {IMAGES, "mean(nn.conv2d(%x, %w), axis=[2, 3])", "transpose=1"},
        {IMAGES, "max(nn.conv2d(%x, %w), axis=[0, 3], exclude=True)", "transpose=1"},
        {IMAGES, "sum(nn.conv2d(%x, %w), axis=[0, 2])", "transpose=2"},
        {IMAGES, "cast(argmax(nn.conv2d(%x, %w)), dtype=\"float32\")", "transpose=2"},
        {"%x: " T("1, 5, 6, 3") ", %w: " T("4, 3, 3, 2"),
         "transpose(nn.conv2d(transpose(%x, axes=[0, 3, 1, 2]), %w), axes=[0, 2, 3, 1])",
         "transpose=0"},
        {"%x: " T("?, 30, 3") ", %w: " T("4, 3, 3, 2"),
         "let %grid = reshape(transpose(%x, axes=[0, 2, 1]), newshape=[-1, 3, 5, 6]);"
         "transpose(reshape(nn.conv2d(%grid, %w), newshape=[0, 4, 15]), axes=[0, 2, 1])",
         "transpose=0"},
        {"%x: " T("?, 5, 6, 3") ", %w: " T("3, 3, 1, 1") ", %u: " T("3, 3, 1, 1"),
         "let %y = transpose(%x, axes=[0, 3, 1, 2]);"
         "let %z = nn.relu(transpose(nn.conv2d(%y, %w), axes=[0, 2, 3, 1]));"
         "let %sum = add(transpose(%z, axes=[0, 3, 1, 2]), %y);"
         "transpose(nn.conv2d(%sum, %u), axes=[0, 2, 3, 1])",
         "transpose=0"},
    };
    check_all(CASES, G_N_ELEMENTS(CASES));
}

TEST_ON_DEVICES(weights, each_device_gets_its_order_of_weights) {
    static const struct {
        Case example;
        const char *on_cpu;
        const char *on_gpu;
    } CASES[] = {
        {{IMAGES, "nn.relu(" NORMALIZED("nn.conv2d(%x, %w, padding=[1, 0], strides=[2, 1])") ")",
          "transpose=2"},
         "HWIO",
         "OHWI"},
        {{"%x: " T("2, 4, 5, 5") ", %w: " T("4, 2, 3, 3"), "nn.conv2d(%x, %w, groups=4)",
          "transpose=2"},
         "HWIO",
         "OHWI"},
        {{"%x: " T("2, 4, 9") ", %w: " T("6, 2, 3"), "nn.conv1d(%x, %w, groups=2)", "transpose=2"},
         "WIO",
         "OWI"},
        {{"%x: " T("1, 3, 4, 5, 2") ", %w: " T("3, 2, 2, 1, 2"),
          "nn.conv3d(%x, %w, data_layout=\"NDHWC\")", "transpose=0"},
         "DHWIO",
         "ODHWI"},
        {{"%x: " T("1, 4, 3, 5") ", %w: " T("4, 3, 2, 3"),
          "nn.conv2d_transpose(%x, %w, strides=[2, 2], groups=2)", "transpose=2"},
         "HWIO",
         "IHWO"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *on_cpu = check(&CASES[i].example, ON_CPU);
        g_autofree char *on_gpu = check(&CASES[i].example, hardware);
        ASSERT_CONTAINS(on_cpu, CASES[i].on_cpu);
        ASSERT_CONTAINS(on_gpu, CASES[i].on_gpu);
    }
}

/* Weights that are stored narrower than they are used. Each matrix has 128 KiB of elements. */
#define INT8(shape) "Tensor[(" shape "), int8]"
#define HALF(shape) "Tensor[(" shape "), float16]"
#define WIDE(x) "cast(" x ", dtype=\"float32\")"
#define CENTRED(w, z) WIDE("subtract(cast(" w ", dtype=\"int32\"), cast(" z ", dtype=\"int32\"))")
#define DEQUANTIZED(w, z, s) "multiply(" CENTRED(w, z) ", divide(" s ", 100f))"
#define QUANTIZED(rows)                                                                            \
    "%x: " T(rows ", 256") ", %w: " INT8("512, 256") ", %z: " INT8("512, 1") ", %s: " T("512, 1")
#define W DEQUANTIZED("%w", "%z", "%s")

/* Checks that no widened copy is in the executable, or in memory while it runs. */
static void check_narrow(const Case *cases, size_t count, Hardware hardware) {
    enum { VECTOR_BYTES = 16 << 10, ACTIVATION_BYTES = 128 << 10 };
    for (size_t i = 0; i < count; i++) {
        g_auto(Fixture) prepared = run_both_ways(&cases[i], hardware);
        g_free(optimized_text(&prepared, cases[i].counts));
        size_t given = given_bytes(prepared.module);
        cr_expect_leq(stored_bytes(prepared.executable), given + VECTOR_BYTES, "%s", cases[i].body);
        cr_expect_leq(dp_call_peak_bytes(prepared.call, hardware == ON_CPU ? "cpu" : "cuda:0"),
                      given + ACTIVATION_BYTES, "%s", cases[i].body);
    }
}

static void conversions_fuse(Hardware hardware) {
    static const Case CASES[] = {
        {QUANTIZED("1"), "nn.dense(%x, " W ")", "nn.matmul=1 transpose=0"},
        {QUANTIZED("3"), "nn.matmul(%x, transpose(" W "))", "nn.matmul=1 transpose=0"},
        {QUANTIZED("?"), "let %u = " W "; nn.relu(nn.dense(%x, %u))", "nn.matmul=1"},
        {QUANTIZED("20") ", "
                         "%g: " T("512"),
         "add(multiply(nn.dense(%x, " W "), %g), %g)", "multiply=1 nn.bias_add=1"},
        {QUANTIZED("9") ", %k: " INT8("512, 256") ", %v: float32",
         "add(nn.dense(%x, " W "), nn.dense(%x, " DEQUANTIZED("%k", "3", "%v") "))", "nn.matmul=1"},
        {QUANTIZED("9") ", %k: " HALF("256, 256"),
         "(nn.dense(%x, " W "), nn.dense(%x, " WIDE("%k") "))", "nn.matmul=2"},
        {QUANTIZED("2"),
         "let %u = " W "; nn.matmul(take(%u, argmax(%x, axis=[1]), axis=0), transpose(%u))",
         "transpose=0"},
        {QUANTIZED("2"), "take(" W ", argmax(%x, axis=[1]))", "cast=2"},
        {QUANTIZED("8"), "nn.dense(%x, squeeze(reshape(" W ", newshape=[512, 1, 256]), axis=[1]))",
         "reshape=0 squeeze=0 nn.matmul=1"},
        {QUANTIZED("8"), "nn.matmul(%x, reshape(" W ", newshape=[256, 512]))", "reshape=1"},
        {QUANTIZED("8"), "nn.dense(%x, split(" W ", indices_or_sections=8).3)", "split=1"},
        {QUANTIZED("8"),
         "let %u = " W "; let %f = fn (%y: " T("8, 256") ") { nn.dense(%y, %u) };"
                                                         "ref_read(ref(%f))(%x)",
         "nn.matmul=1"},
        {"%x: " T("6, 256") ", %w: " INT8("512, 256") ", %s: " T("512, 8"),
         "nn.dense(%x, multiply(" WIDE("%w") ", repeat(divide(%s, 100f), repeats=32, axis=1)))",
         "nn.matmul=1 repeat=1 transpose=0"},
        {"%x: " T("6, 256") ", %w: " INT8("512, 256"),
         WIDE("nn.dense(cast(multiply(%x, 9f), dtype=\"int32\"), cast(%w, dtype=\"int32\"))"),
         "nn.matmul=1"},
        {"%x: " T("4, 256") ", %w: " HALF("256, 256"), "nn.dense(%x, " WIDE("%w") ")",
         "cast=1 nn.matmul=1"},
    };
    check_narrow(CASES, G_N_ELEMENTS(CASES), hardware);
}

Test(weights, conversions_fuse_on_the_cpu) {
    conversions_fuse(ON_CPU);
}

TEST_ON_DEVICES(weights, conversions_fuse_on_a_gpu) {
    conversions_fuse(hardware);
}

/* A matrix of 512 rows, whose `length` columns are packed, and scaled in blocks. */
#define UINT8(shape) "Tensor[(" shape "), uint8]"
#define UNPACKED(w, bits, length) "unpack_bits(" w ", bits=" bits ", axis=1, length=" length ")"
#define SPREAD(s, block, length) "repeat(" s ", repeats=" block ", axis=1, length=" length ")"
#define BLOCKED(w, bits, zero, block, length)                                                      \
    "multiply(" WIDE("subtract(" UNPACKED(w, bits, length) ", " zero ")") ", " SPREAD(             \
        "divide(%s, 10f)", block, length) ")"
#define FOUR_BITS(rows) "%x: " T(rows ", 384") ", %w: " UINT8("512, 192") ", %s: " T("512, 3")
#define SYMMETRIC(w) BLOCKED(w, "4", "8", "128", "384")

static void packed_weights_fuse(Hardware hardware) {
    static const Case CASES[] = {
        {FOUR_BITS("1"), "nn.dense(%x, " SYMMETRIC("%w") ")", "unpack_bits=1 transpose=0"},
        {FOUR_BITS("?") ", %z: " UINT8("512, 2"),
         "nn.dense(%x, " BLOCKED("%w", "4", SPREAD(UNPACKED("%z", "4", "3"), "128", "384"), "128",
                                 "384") ")",
         "unpack_bits=2 transpose=0"},
        {FOUR_BITS("18"), "nn.relu(nn.matmul(%x, transpose(" SYMMETRIC("%w") ")))",
         "unpack_bits=1 transpose=0"},
        {FOUR_BITS("2"), "take(" SYMMETRIC("%w") ", argmax(%x, axis=[1]), axis=0)",
         "unpack_bits=1"},
        {"%x: " T("2, 656") ", %w: " UINT8("512, 164") ", %s: " T("512, 41"),
         "nn.dense(%x, " BLOCKED("%w", "2", "2", "16", "656") ")", "unpack_bits=1"},
        {"%x: " T("3, 203") ", %w: " UINT8("512, 52") ", %s: " T("512, 13"),
         "nn.dense(%x, " BLOCKED("%w", "2", "2", "16", "203") ")", "unpack_bits=1"},
        {"%x: " T("3, 512") ", %w: " UINT8("512, 100") ", %s: " T("512, 5"),
         "nn.matmul(%x, " BLOCKED("%w", "4", "8", "40", "199") ")", "unpack_bits=1 transpose=0"},
    };
    check_narrow(CASES, G_N_ELEMENTS(CASES), hardware);
}

Test(weights, packed_ones_fuse_on_the_cpu) {
    packed_weights_fuse(ON_CPU);
}

TEST_ON_DEVICES(weights, packed_ones_fuse_on_a_gpu) {
    packed_weights_fuse(hardware);
}

Test(weights, packed_ones_merge) {
    static const Case MERGED = {
        FOUR_BITS("2") ", %k: " UINT8("512, 192"),
        "(nn.dense(%x, " SYMMETRIC("%w") "), nn.dense(%x, " SYMMETRIC("%k") "))",
        "nn.matmul=1 unpack_bits=1"};
    g_free(check(&MERGED, ON_CPU));
}

/* The host reads a weight in another order for few rows, whose sums have rooms of their own. So
 * these have odd sizes, a batch, and more columns than one block takes. */
Test(weights, few_rows_read_a_converted_weight) {
    static const char *const SHAPES[][2] = {{"1, 21", "21, 2101"},
                                            {"4, 8", "8, 4200"},
                                            {"2, 3, 13", "2, 13, 70"},
                                            {"1, 2, 40", "40, 9"}};
    for (size_t i = 0; i < G_N_ELEMENTS(SHAPES); i++) {
        g_autofree char *parameters =
            g_strdup_printf("%%x: " T("%s") ", %%w: " HALF("%s"), SHAPES[i][0], SHAPES[i][1]);
        g_free(check(&(Case){parameters, "tanh(nn.matmul(%x, " WIDE("%w") "))", "cast=1"}, ON_CPU));
    }
    static const Case UNKNOWN_ROWS[] = {
        {"%x: " T("?, 21") ", %w: " HALF("21, 2101"),
         "nn.matmul(strided_slice(%x, begin=[0], end=[1]), " WIDE("%w") ")", "cast=1"},
        {"%x: " T("?, 21") ", %w: " HALF("21, 2101"),
         "nn.matmul(strided_slice(%x, begin=[4], end=[99]), " WIDE("%w") ")", "cast=1"},
    };
    check_all(UNKNOWN_ROWS, G_N_ELEMENTS(UNKNOWN_ROWS));
}

Test(weights, those_of_16_bits_lie_by_columns_and_merge) {
    static const Case MERGED = {
        "%x: " T("2, ?, 40") ", %w: " HALF("40, 70") ", %k: " HALF("33, 40") ", %b: " T(
            "70") ", %g: " T("33"),
        "(add(nn.matmul(%x, " WIDE("%w") "), %b), add(nn.dense(%x, " WIDE("%k") "), %g))",
        "nn.matmul=1 nn.dense=0 cast=1 add=1 transpose=0"};
    g_autofree char *text = check(&MERGED, ON_CPU);
    cr_expect_not_null(strstr(text, "transpose_b=True"), "%s", text);
    static const Case OTHERS[] = {
        {"%x: " T("3, 40") ", %w: " HALF("70, 40") ", %k: " HALF("33, 40") ", %s: " T(
             "70, 1") ", %v: float32",
         "(nn.dense(%x, multiply(" WIDE("%w") ", %s)), nn.dense(%x, multiply(" WIDE("%k") ", %v)))",
         "nn.matmul=1 transpose=0"},
        {"%x: " T("3, 40") ", %w: " HALF("40, 40") ", %k: " T("40, 40"),
         "(nn.matmul(%x, " WIDE("%w") "), nn.matmul(%x, %k))", "nn.matmul=2"},
    };
    check_all(OTHERS, G_N_ELEMENTS(OTHERS));
}

Test(weights, only_what_would_be_wider_is_left_unfolded) {
    static const char GIVEN[] =
        "%x: float32, %w: " HALF("30, 20") ", %v: " HALF("2000") ", %k: " T("30, 20");
    static const Case CASES[] = {
        {GIVEN, "add(%x, " WIDE("%w") ")", "cast=1"},
        {GIVEN, "add(%x, " WIDE("%v") ")", "cast=0"},
        {GIVEN, "add(%x, sum(" WIDE("%w") ", axis=[0]))", "cast=0 sum=0"},
        {GIVEN, "add(%x, " WIDE("cast(exp(" WIDE("%w") "), dtype=\"float16\")") ")",
         "cast=1 exp=0"},
        {GIVEN, "add(%x, " WIDE("cast(%k, dtype=\"int8\")") ")", "cast=0"},
        {GIVEN, "add(%x, concatenate((%k, " WIDE("%w") ")))", "cast=1 concatenate=1"},
    };
    check_all(CASES, G_N_ELEMENTS(CASES));
}

TEST_ON_DEVICES(weights, a_copied_weight_is_converted_where_it_is_read) {
    static const Case COPIED = {QUANTIZED("2"),
                                "nn.dense(%x, device_copy(" W
                                ", src_virtual_device=\"cpu\", dst_virtual_device=\"cuda:0\"))",
                                "device_copy=0 nn.matmul=1"};
    check_narrow(&COPIED, 1, hardware);
}

/* A library wants the weight in memory, so it is widened just before its convolution. */
Test(weights, a_convolution_widens_one_weight_at_a_time) {
    static const Case
        NET = {"%x: " T("1, 64, 4, 4") ", %w: " INT8("64, 64, 3, 3") ", %k: " INT8("64, 64, 3, 3") ", %q: " INT8(
                   "64, 64, 3, 3") ", %z: " INT8("64, 1, 1, 1") ", %s: " T("64, 1, 1, 1") ", "
                                                                                          "%v: " T(
                                                                                              "64"),
               "let %a = " W "; let %b = " DEQUANTIZED(
                   "%k", "%z",
                   "0.1f") ";"
                           "let %c = " DEQUANTIZED(
                               "%q", "%z",
                               "0.1f") ";"
                                       "let %y = nn.batch_norm(nn.conv2d(%x, %a, padding=[1, 1]), "
                                       "%v, %v, %v, %v).0;"
                                       "nn.conv2d(nn.conv2d(%y, %b, padding=[1, 1]), %c)",
               "transpose=2 nn.batch_norm=0 multiply=3"};
    g_auto(Fixture) prepared = run_both_ways(&NET, ON_CPU);
    g_free(optimized_text(&prepared, NET.counts));
    size_t weight = (size_t)64 * 64 * 9;
    cr_expect_lt(stored_bytes(prepared.executable), 4 * weight);
    cr_expect_lt(dp_call_peak_bytes(prepared.call, "cpu"), 4 * weight + weight * sizeof(float));
}

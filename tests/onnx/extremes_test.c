/* Values at which a careless formula overflows, cancels or rounds twice. */
#include "onnx/tables.h"

#include "common/modules.h"

/* Results are compared to five decimal places, so this makes a tiny t into y. */
#define MAGNIFIED "constant big <float32: 1e9>; y = Mul t big;"

#define ROW "float16 1x2: 256 256; "
#define COLUMN "float16 2x1: 200 200"

static const Case CASES[] = {
    /* A 16-bit node rounds once. ROW times COLUMN is beyond float16, and so is 2049. */
    {"y = Mean a a;", "float16 1: 60000", "float16 1: 60000"},
    {"y = Gemm a b alpha=0.001;", ROW "fixed " COLUMN, "float16 1x1: 102.375"},
    {"y = Gemm a b c;", ROW "fixed " COLUMN "; fixed float16 1: -60000", "float16 1x1: 42400"},
    {"y = Gemm a a b transB=1;", ROW "float16: -inf", "float16 1x1: -inf"},
    {"y = Gemm a b c beta=2.0;", ROW COLUMN "; float16 1x1: -40000", "float16 1x1: 22400"},
    {"y = Gemm a b c;", "bfloat16 1x2: 256 1; bfloat16 2x1: 1 1; bfloat16 1: -256",
     "bfloat16 1x1: 1"},
    {"y = Conv a b c;", "float16 1x1x2: 2048 1; fixed float16 1x1x2: 1 1; fixed float16 1: -2048",
     "float16 1x1x1: 1"},
    {"y = ConvTranspose a b c;",
     "float16 1x2x1: 256 256; fixed float16 2x1x1: 200 200; fixed float16 1: -60000",
     "float16 1x1x1: 42400"},
    {"opset 23; y = Attention a b c;",
     "float16 1x1x1x1: 300; float16 1x1x2x1: 300 299; float16 1x1x2x1: 7 9", "float16 1x1x1x1: 7"},
    {"opset 23; y = RotaryEmbedding a b b;", "float16 1x1x1x2: 300 300; float16 1x1x1: 300",
     "float16 1x1x1x2: 0 inf"},
    {"- y = RNN a b b c hidden_size=1 activations=[Relu];",
     "float16 1x1x1: 300; fixed float16 1x1x1: 300; float16 1x2: -45056 -44928",
     "float16 1x1x1: 16"},
    {"- - y = LSTM a b b - - - c hidden_size=1;",
     "float16 2x1x1: 1 1; fixed float16 1x4x1: 99 -99 99 99; float16 1x1x1: 2048",
     "float16 1x1x1: 2050"},

    /* The sum of a mean does not wrap, and its quotient is truncated. */
    {"y = ReduceMean a;", "int8 3: -128 -128 -127", "int8 1: -127"},
    {"y = ReduceMean a;", "int32 2: 2147483647 2147483645", "int32 1: 2147483646"},
    {"y = ReduceMean a axes=[1];",
     "int64 3x2: 9223372036854775807 9223372036854775804 -9223372036854775808 -9223372036854775805 "
     "-7 0",
     "int64 3x1: 9223372036854775805 -9223372036854775806 -3"},
    {"y = ReduceMean a;", "uint64 2: 18446744073709551615 18446744073709551612",
     "uint64 1: 18446744073709551613"},
    {"constant n <int64 1: 100000>; e = Expand a n; y = ReduceMean e;", "int32 1: 30000",
     "int32 1: 30000"},

    /* Integer images are rounded once, and only plain linear interpolation truncates. */
    {"opset 18; y = Resize a - - b mode=linear antialias=1;",
     "uint8 4: 0 10 16 32; fixed int64 1: 2", "uint8 2: 6 23"},
    {"opset 18; y = Resize a - - b mode=linear antialias=1;", "int32 2: 1 2; fixed int64 1: 1",
     "int32 1: 2"},
    {"y = Resize a - - b mode=cubic;", "uint8 4: 100 100 100 100; int64 1: 7",
     "uint8 7: 100 100 100 100 100 100 100"},
    {"y = Resize a - - b mode=linear;", "int32 2x2: 0 1 1 2; fixed int64 2: 1 1", "int32 1x1: 1"},
    {"y = Resize a - - b mode=linear;", "int32 2: 16777217 16777217; int64 1: 3",
     "int32 3: 16777217 16777217 16777217"},
    {"y = Resize a - - b mode=linear;", "uint8 2: 1 2; int64 1: 1", "uint8 1: 1"},
    {"y = Pow a b;", "float32 2: -1 -1; fixed int64 2: 16777217 16777218", "float32 2: -1 1"},

    /* Small terms count beside a large one. */
    {"t = LogSoftmax a;" MAGNIFIED, "float32 2: 0 -20", "float32 2: -2.061154 -2e10"},
    {"y = LogSoftmax a;", "float32 2x3: 5 5 -inf 1 nan 1",
     "float32 2x3: -0.693147 -0.693147 -inf nan nan nan"},
    {"t = SoftmaxCrossEntropyLoss a b;" MAGNIFIED, "float32 1x2: 25 5; int64 1: 0",
     "float32: 2.061154"},
    {"t = ReduceLogSumExp a;" MAGNIFIED, "float32 2: 0 -20", "float32 1: 2.061154"},
    {"y = ReduceLogSumExp a axes=[1];", "float32 3x2: inf 1 nan 1 inf inf",
     "float32 3x1: inf nan inf"},
    {"y = ReduceLogSumExp a;", "float32 0:", "float32 1: -inf"},
    {"opset 20; t = Gelu a approximate=tanh;" MAGNIFIED, "float32 1: -6", "float32 1: -0.0843965"},

    /* Folding constants into the weight would scale a large offset, or merge it with another. */
    {"p = MatMul a b; s = Sub p c; y = Mul s d;",
     "float32 2x1: 10000001 10000003; fixed float32 1x1: 1; fixed float32 1: 1e7; fixed float32 1: "
     "0.7",
     "float32 2x1: 0.7 2.1"},
    {"p = MatMul a b; s = Sub p c; y = Add s d;",
     "float32 1x1: 10000001; fixed float32 1x1: 1; fixed float32 1: 1e7; fixed float32 1: 0.3",
     "float32 1x1: 1.3"},
    {"p = MatMul a b; s = Sub p b; y = Mul s c;",
     "float32 1x1: 1.00000095367431640625; fixed float32 1x1: 1; fixed float32 1: 1234567",
     "float32 1x1: 1.177375"},
    {"y = BatchNormalization a b b c d epsilon=0.0;",
     "float32 2x1: 10000001 10000003; fixed float32 1: 0.7; fixed float32 1: 1e7; fixed float32 1: "
     "1",
     "float32 2x1: 1.4 2.8"},
};

static const Table TABLE = {.results = CASES, .result_count = G_N_ELEMENTS(CASES)};

Test(extremes, on_cpu) {
    check_table(&TABLE, ON_CPU);
}

TEST_ON_DEVICES(extremes, on_a_device) {
    check_table(&TABLE, hardware);
}

Test(extremes, weights_of_16_bits_are_not_widened) {
    g_auto(Fixture) fixture = model_fixture(
        "input x float16 1 1 2; input row float16 1 2; constant w <float16 2x2: 1 2 3 4>;"
        "constant u <float16 1x2x2: 4 3 2 1>; y = Gemm row w alpha=0.5; z = RNN x u u "
        "hidden_size=2;"
        "output y; output z",
        ON_CPU);
    DpModule *module = test_run_standard_passes(dp_plan_result(fixture.plan));
    g_autofree char *text = dp_module_to_text(module);
    ASSERT_CONTAINS(text, "Tensor[(2, 2), float16]");
    cr_assert_null(strstr(text, "Tensor[(2, 2), float32]"), "%s", text);
    dp_module_free(module);
}

/* The layers of networks, each as a model of one node, with known sizes and with unknown ones. */
#include "onnx/tables.h"

static const Case CASES[] = {
    /* matmul.c */
    {"y = MatMul a b;", "float32 2: 1 2; float32 2x2x1: 1 2 3 4", "float32 2x1: 5 11"},
    {"y = MatMul a a;", "int32 2: 1 2", "int32: 5"},
    {"opset 29; y = Gemm a b transA=1;", "float32 2: 1 2; float32 2x1: 3 4", "float32 1: 11"},
    {"opset 29; y = Gemm a b transA=1;", "float32 2x2x1: 1 2 3 4; float32 2x1: 1 10",
     "float32 2x1x1: 21 43"},
    {"y = Gemm a a b transA=1 alpha=0.5 beta=2.0;", "float32 1x2: 2 4; float32 2: 1 0",
     "float32 2x2: 4 4 6 8"},
    {"y = Einsum a b equation=i,j;", "float32 2: 1 2; float32 2: 3 4", "float32 2x2: 3 4 6 8"},
    {"y = MatMulInteger a b c;", "uint8 2x1: 5 7; int8 1x2: -1 2; uint8 2: 1 9",
     "int32 2x2: -4 8 2 -4"},
    {"constant s <float32: 0.5>; constant z <uint8: 1>; y = QLinearConv a s z b s z s z;",
     "uint8 1x1x3: 2 4 255; uint8 1x1x1: 6", "uint8 1x1x3: 3 9 255"},
    {"y = Conv a b c auto_pad=SAME_UPPER strides=[2];",
     "float32 1x1x5: 1 2 3 4 5; float32 1x1x2: 1 10; float32 1: 100", "float32 1x1x3: 121 143 105"},
    {"y = ConvTranspose a b auto_pad=SAME_UPPER strides=[2];",
     "float32 1x1x2: 1 10; float32 1x1x3: 1 2 3", "float32 1x1x4: 1 2 13 20"},

    /* pooling.c */
    {"v y = MaxPool a kernel_shape=[1 2] storage_order=1;", "float32 1x1x2x2: 1 2 4 3",
     "int64 1x1x2x1: 2 1"},
    {"v i = MaxPool a kernel_shape=[2] strides=[2]; y = MaxUnpool v i kernel_shape=[2] "
     "strides=[2];",
     "float32 1x1x4: 1 2 4 3", "float32 1x1x4: 0 2 4 0"},
    {"y = AveragePool a kernel_shape=[2] strides=[2] ceil_mode=1;", "float32 1x1x3: 1 2 4",
     "float32 1x1x2: 1.5 4"},
    {"y = LpPool a kernel_shape=[2] p=1;", "float32 1x1x3: 1 -2 4", "float32 1x1x2: 3 6"},
    {"y = GlobalLpPool a;", "float32 1x1x2: 3 4", "float32 1x1x1: 5"},

    /* normalize.c */
    {"- y = BatchNormalization a b b b b training_mode=1 momentum=0.5;",
     "float32 2x1: 2 4; float32 1: 1", "float32 1: 2"},
    {"y = InstanceNormalization a b b epsilon=0.0;", "float32 1x1x2: 2 4; float32 1: 3",
     "float32 1x1x2: 0 6"},
    {"opset 21; y = GroupNormalization a b b num_groups=1 epsilon=0.0;",
     "float32 1x2x1: 2 4; float32 2: 1 2", "float32 1x2x1: 0 4"},
    {"opset 18; y = GroupNormalization a b b num_groups=1 epsilon=0.0;",
     "float32 1x2x1: 2 4; float32 1: 3", "float32 1x2x1: 0 6"},
    {"y = LayerNormalization a b axis=0 epsilon=0.0;", "float32 2x1: 2 4; float32 2x1: 1 2",
     "float32 2x1: -1 2"},
    {"opset 23; y = RMSNormalization a a epsilon=0.0;", "float32 2: 1 7", "float32 2: 0.2 9.8"},
    {"y = LpNormalization a;", "float32 2x2: 3 4 0 0", "float32 2x2: 0.6 0.8 0 0"},
    {"y = MeanVarianceNormalization a axes=[0];", "float32 2: 2 4", "float32 2: -1 1"},
    {"opset 11; y = Softmax a;", "float32 1x2x2: 1 1 1 1", "float32 1x2x2: 0.25 0.25 0.25 0.25"},
    {"y = Hardmax a;", "float32 1x2x2: 1 1 1 2", "float32 1x2x2: 1 0 0 1"},

    /* image.c */
    {"y = Pad a b c;", "int32 1x2: 1 2; fixed int64 4: 0 1 1 0; int32: 9",
     "int32 2x3: 9 1 2 9 9 9"},
    {"opset 18; constant p <int64 2: 2 -1>; constant k <int64 1: -1>; y = Pad a p - k "
     "mode=reflect;",
     "float32 1x4: 1 2 3 4", "float32 1x5: 3 2 1 2 3"},
    {"constant s <float32 1: 0.7>; y = Resize a - s nearest_mode=floor;",
     "int32 10: 0 1 2 3 4 5 6 7 8 9", "int32 7: 0 1 3 4 5 7 8"},
    {"y = Resize a - b mode=linear coordinate_transformation_mode=align_corners;",
     "float32 4: 1 2 3 4; fixed float32 1: 0.6", "float32 2: 1 4"},
    {"opset 18; y = Resize a - - b keep_aspect_ratio_policy=not_larger;",
     "float32 1x2: 1 2; fixed int64 2: 2 9", "float32 2x4: 1 1 2 2 1 1 2 2"},
    {"y = Resize a - - b mode=linear;", "float32 2x2: 0 4 inf inf; int64 2: 2 4",
     "float32 2x4: 0 1 3 4 inf inf inf inf"},
    {"opset 7; y = Upsample a scales=[2.0] mode=linear;", "float32 2: 0 4", "float32 4: 0 2 4 4"},
    {"y = GridSample a b padding_mode=reflection;",
     "float32 1x1x1x2: 1 3; float32 1x1x2x2: 0 0 1.75 0", "float32 1x1x1x2: 2 2.5"},

    /* detection.c */
    {"- y = TopK a b largest=0;", "float32 4: 2 1 2 1; int64 1: 3", "int64 3: 1 3 0"},
    {"opset 9; y - = TopK a k=1;", "float32 2x2: 2 1 3 4", "float32 2x1: 2 4"},
    {"y = NonMaxSuppression a b c center_point_box=1;",
     "float32 1x3x4: 0 0 2 2  1 1 2 2  3 3 2 2; float32 1x1x3: 1 2 0; int64 1: 5",
     "int64 2x3: 0 0 1 0 0 2"},
    {"y = RoiAlign a b c;", "float32 2x1x1x2: 0 0 1 3; float32 1x4: 0 0 2 1; int64 1: 1",
     "float32 1x1x1x1: 2"},

    /* recurrent.c */
    {"y = RNN a b b - c hidden_size=1 direction=reverse activations=[Relu];",
     "float32 3x2x1: 1 1 2 2 4 4; float32 1x1x1: 1; int32 2: 3 2", "float32 3x1x2x1: 7 3 6 2 4 0"},
    {"- y = RNN a b b - c d hidden_size=1;",
     "float32 1x2x1: 1 1; float32 1x1x1: 0; int32 2: 0 1; float32 1x2x1: 4 8",
     "float32 1x2x1: 4 0"},
    {"- y = GRU a b b - - c hidden_size=1 direction=bidirectional layout=1;",
     "float32 1x2x1: 1 1; float32 2x3x1: 0 0 0 0 0 0; float32 1x2x1: 4 8", "float32 1x2x1: 1 2"},
    {"- - y = LSTM a b b hidden_size=1;", "float32 1x1x1: 1; float32 1x4x1: 0 0 0 1",
     "float32 1x1x1: 0.380797"},
    {"y = LSTM a b b hidden_size=1;", "float32 0x2x1:; float32 1x4x1: 0 0 0 1", "float32 0x1x2x1:"},

    /* loss.c */
    {"y = NegativeLogLikelihoodLoss a b c ignore_index=-1;",
     "float32 3x2: 1 2 3 4 5 6; int64 3: 1 -1 0; float32 2: 1 3", "float32: -2.75"},
    {"y = SoftmaxCrossEntropyLoss a b reduction=none;", "float32 1x2: 5 5; int32 1: 1",
     "float32 1: 0.693147"},

    /* attention.c */
    {"opset 23; y = Attention a a b is_causal=1 q_num_heads=1 kv_num_heads=1;",
     "float32 1x2x1: 0 0; float32 1x2x1: 2 4", "float32 1x2x1: 2 3"},
    {"opset 24; y = Attention a b b c;",
     "float32 1x2x1x1: 0 0; float32 1x1x2x1: 2 4; bool 2x1x1: 1 0", "float32 1x2x1x1: 2 0"},
    {"opset 23; y = RotaryEmbedding a b c;",
     "float32 1x1x1x4: 1 2 3 4; float32 1x1x2: 0 1; float32 1x1x2: 1 0",
     "float32 1x1x1x4: -3 2 1 4"},
};

static const Case FAILURES[] = {
    {"y = SoftmaxCrossEntropyLoss a b name=culprit;", "float32 1x2: 5 5; int64 1: 2",
     "out of range"},
    {"y = NegativeLogLikelihoodLoss a b name=culprit;", "float32 1x2: 5 5; int64 1: -1",
     "out of range"},
    {"y = RoiAlign a b c name=culprit;", "float32 1x1x1x1: 0; float32 1x4: 0 0 2 1; int64 1: -1",
     "out of range"},
    {"y = RNN a b b - c hidden_size=1 name=culprit;",
     "float32 1x1x1: 1; float32 1x1x1: 1; int32 1: 2", "out of range"},
    {"y = MaxUnpool a b kernel_shape=[2] name=culprit;", "float32 1x1x1: 1; int64 1x1x1: 2",
     "out of range"},
    {"y - = TopK a b name=culprit;", "float32 1: 1; int64 1: 2", "the top 2 of 1"},
};

static const Table TABLE = {CASES, G_N_ELEMENTS(CASES), FAILURES, G_N_ELEMENTS(FAILURES)};

Test(layers, on_cpu) {
    check_table(&TABLE, ON_CPU);
}

Test(layers, on_the_emulated_device) {
    check_table(&TABLE, ON_EMULATED);
}

Test(layers, on_gpu) {
    test_require_gpu();
    check_table(&TABLE, ON_GPU);
}

/* The calls of the plan and their devices, with every copy, for g_free(). */
static char *plan_of_pad(const char *pad, DpPolicy policy) {
    g_autofree char *notation =
        g_strconcat("input x float32 batch 64 64; r = Relu x;", pad, "y = Tanh p; output y;", NULL);
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    DpModule *module = model_import(notation, diagnostics);
    ASSERT_OK(module, diagnostics);
    g_autoptr(DpPlanOptions) options = dp_plan_options_new();
    dp_plan_options_set_policy(options, policy);
    cr_assert(dp_plan_options_set_default_device(options, "cuda:0", diagnostics));
    DpPlan *plan = dp_plan_module(module, options, diagnostics);
    ASSERT_OK(plan, diagnostics);
    char *report = dp_plan_report_to_json(plan, policy, diagnostics);
    dp_plan_free(plan);
    dp_module_free(module);
    return report;
}

/* Opsets moved the widths and the value from attributes to inputs, and then added the axes. */
Test(layers, one_pad_has_one_plan_in_every_opset) {
    static const char *const PADS[] = {
        "opset 1; p = Pad r paddings=[0 1 2 0 3 4] value=0.5;",
        "opset 10; p = Pad r pads=[0 1 2 0 3 4] value=0.5;",
        "opset 11; constant w <int64 6: 0 1 2 0 3 4>; constant v <float32: 0.5>; p = Pad r w v;",
        "opset 18; constant w <int64 4: 2 1 4 3>; constant v <float32: 0.5>; constant k <int64 2: "
        "-1 1>; p = Pad r w v k;"};
    static const DpPolicy POLICIES[] = {DP_POLICY_STRICT, DP_POLICY_REPAIR, DP_POLICY_COST};
    for (size_t policy = 0; policy < G_N_ELEMENTS(POLICIES); policy++) {
        g_autofree char *first = plan_of_pad(PADS[0], POLICIES[policy]);
        ASSERT_CONTAINS(first, "nn.pad");
        for (size_t i = 1; i < G_N_ELEMENTS(PADS); i++) {
            g_autofree char *other = plan_of_pad(PADS[i], POLICIES[policy]);
            cr_assert_str_eq(other, first);
        }
    }
}

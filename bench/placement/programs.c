#include "programs.h"

enum { MOST_RANK = 4, TABLE_ROWS = 500000 };

typedef struct {
    const char *name;
    bool is_weight;
    DpDType dtype;               /* float32, or int32 for rows of the table */
    int64_t dims[MOST_RANK + 1]; /* ends with 0 */
} Parameter;

struct Draft {
    GArray *parameters;
    const char *functions; /* those before @main */
    char *body;
};

#define PARAMETER(draft, name, is_weight, dtype, ...)                                              \
    g_array_append_vals((draft)->parameters, &(Parameter){name, is_weight, dtype, {__VA_ARGS__}}, 1)
#define INPUT(draft, name, ...) PARAMETER(draft, name, false, DP_FLOAT32, __VA_ARGS__)
#define WEIGHT(draft, name, ...) PARAMETER(draft, name, true, DP_FLOAT32, __VA_ARGS__)

static void write_chain(Draft *draft, int elements) {
    INPUT(draft, "x", elements);
    draft->body = g_strdup("%0 = nn.relu(add(multiply(%x, 1.5f), 0.25f));\n"
                           "multiply(tanh(%0), sigmoid(subtract(%0, 2f)))");
}

static void write_perceptron(Draft *draft, int batch) {
    INPUT(draft, "x", batch, 256);
    WEIGHT(draft, "w0", 512, 256);
    WEIGHT(draft, "b0", 512);
    WEIGHT(draft, "w1", 256, 512);
    WEIGHT(draft, "b1", 256);
    WEIGHT(draft, "w2", 10, 256);
    draft->body = g_strdup("%0 = nn.relu(add(nn.dense(%x, %w0), %b0));\n"
                           "%1 = nn.relu(add(nn.dense(%0, %w1), %b1));\n"
                           "nn.softmax(nn.dense(%1, %w2))");
}

/* Gives %features, of (1, 32). */
#define BACKBONE                                                                                   \
    "%0 = nn.relu(nn.conv2d(%image, %c0, padding=[1, 1, 1, 1]));\n"                                \
    "%1 = nn.max_pool2d(%0, pool_size=[2, 2], strides=[2, 2]);\n"                                  \
    "%2 = nn.relu(nn.conv2d(%1, %c1, padding=[1, 1, 1, 1]));\n"                                    \
    "%3 = nn.relu(nn.conv2d(%2, %c2, padding=[1, 1, 1, 1]));\n"                                    \
    "let %features = mean(%3, axis=[2, 3]);\n"

static void add_backbone(Draft *draft, int side) {
    INPUT(draft, "image", 1, 3, side, side);
    WEIGHT(draft, "c0", 16, 3, 3, 3);
    WEIGHT(draft, "c1", 32, 16, 3, 3);
    WEIGHT(draft, "c2", 32, 32, 3, 3);
}

static void write_convnet(Draft *draft, int side) {
    add_backbone(draft, side);
    WEIGHT(draft, "w", 10, 32);
    draft->body = g_strdup(BACKBONE "nn.softmax(nn.dense(%features, %w))");
}

static void write_loop(Draft *draft, int rows) {
    INPUT(draft, "state", 1, 16);
    INPUT(draft, "x", rows, 16);
    WEIGHT(draft, "step", 16, 16);
    WEIGHT(draft, "w0", 1024, 16);
    WEIGHT(draft, "w1", 256, 1024);
    draft->functions =
        "def @settle(%n: int32, %s: Tensor[(1, 16), float32], %w: Tensor[(16, 16), float32])\n"
        "    -> Tensor[(1, 16), float32] {\n"
        "  if (less(%n, 50)) { @settle(add(%n, 1), tanh(add(nn.dense(%s, %w), %s)), %w) } else { "
        "%s }\n"
        "}\n";
    draft->body = g_strdup("%0 = multiply(%x, @settle(0, %state, %step));\n"
                           "max(nn.dense(nn.relu(nn.dense(%0, %w0)), %w1), axis=[1])");
}

static void write_detector(Draft *draft, int boxes) {
    add_backbone(draft, 128);
    WEIGHT(draft, "head", (int64_t)boxes * 6, 32);
    WEIGHT(draft, "anchors", 1, boxes, 6);
    draft->body = g_strdup_printf(
        "%s%%4 = reshape(tanh(nn.dense(%%features, %%head)), newshape=[1, %d, 6]);\n"
        "%%5 = vision.get_valid_counts(abs(add(%%anchors, multiply(%%4, 0.01f))), 0f);\n"
        "%%6 = vision.non_max_suppression(%%5.1, %%5.0, %%5.2, 300, 0.5f, force_suppress=True,\n"
        "                                return_indices=False, invalid_to_bottom=True);\n"
        "clip(multiply(%%6, 128f), a_min=0f, a_max=127f)",
        BACKBONE, boxes);
}

/* The table of 128 MB is an input: it is the application's, which updates it between calls. */
static void write_recommender(Draft *draft, int batch) {
    INPUT(draft, "table", TABLE_ROWS, 64);
    PARAMETER(draft, "ids", false, DP_INT32, batch, 8);
    WEIGHT(draft, "w0", 1024, 512);
    WEIGHT(draft, "w1", 512, 1024);
    WEIGHT(draft, "w2", 1, 512);
    draft->body = g_strdup("%0 = nn.batch_flatten(take(%table, %ids, axis=0));\n"
                           "%1 = nn.relu(nn.dense(nn.relu(nn.dense(%0, %w0)), %w1));\n"
                           "sigmoid(nn.dense(%1, %w2))");
}

/* The model of time was not developed on the next four. */

/* One transformer layer of width 256, with four heads. */
static void write_encoder(Draft *draft, int tokens) {
    static const char *const SQUARES[] = {"wq", "wk", "wv", "wo"};
    INPUT(draft, "x", tokens, 256);
    for (size_t i = 0; i < G_N_ELEMENTS(SQUARES); i++)
        WEIGHT(draft, SQUARES[i], 256, 256);
    WEIGHT(draft, "up", 1024, 256);
    WEIGHT(draft, "down", 256, 1024);
    WEIGHT(draft, "gain", 256);
    WEIGHT(draft, "shift", 256);
    draft->body = g_strdup(
        "%0 = transpose(reshape(nn.dense(%x, %wq), newshape=[-1, 4, 64]), axes=[1, 0, 2]);\n"
        "%1 = transpose(reshape(nn.dense(%x, %wk), newshape=[-1, 4, 64]), axes=[1, 2, 0]);\n"
        "%2 = transpose(reshape(nn.dense(%x, %wv), newshape=[-1, 4, 64]), axes=[1, 0, 2]);\n"
        "%3 = nn.matmul(nn.softmax(multiply(nn.matmul(%0, %1), 0.125f)), %2);\n"
        "%4 = reshape(transpose(%3, axes=[1, 0, 2]), newshape=[-1, 256]);\n"
        "%5 = nn.layer_norm(add(nn.dense(%4, %wo), %x), %gain, %shift);\n"
        "nn.layer_norm(add(nn.dense(nn.relu(nn.dense(%5, %up)), %down), %5), %gain, %shift)");
}

/* A strided stem, and an inverted residual block as in MobileNetV2. */
static void write_mobile(Draft *draft, int side) {
    INPUT(draft, "image", 1, 3, side, side);
    WEIGHT(draft, "stem", 24, 3, 3, 3);
    WEIGHT(draft, "expand", 144, 24, 1, 1);
    WEIGHT(draft, "depthwise", 144, 1, 3, 3);
    WEIGHT(draft, "project", 24, 144, 1, 1);
    draft->body =
        g_strdup("%0 = nn.relu(nn.conv2d(%image, %stem, strides=[2, 2], padding=[1, 1, 1, 1]));\n"
                 "%1 = clip(nn.conv2d(%0, %expand), a_min=0f, a_max=6f);\n"
                 "%2 = clip(nn.conv2d(%1, %depthwise, groups=144, padding=[1, 1, 1, 1]), a_min=0f, "
                 "a_max=6f);\n"
                 "max(add(nn.conv2d(%2, %project), %0), axis=[2, 3])");
}

/* The ten documents that are nearest to each of four queries. */
static void write_retrieval(Draft *draft, int documents) {
    INPUT(draft, "queries", 4, 128);
    WEIGHT(draft, "documents", documents, 128);
    draft->body = g_strdup(
        "%0 = divide(%queries, sqrt(sum(multiply(%queries, %queries), axis=[1], keepdims=True)));\n"
        "topk(nn.dense(%0, %documents), k=10, ret_type=\"indices\")");
}

/* Twenty steps of a gated recurrent cell on a batch of eight. */
static void write_recurrent(Draft *draft, int width) {
    INPUT(draft, "state", 8, width);
    WEIGHT(draft, "gate", width, width);
    WEIGHT(draft, "update", width, width);
    GString *body = g_string_new("let %h0 = %state;\n");
    for (int step = 0; step < 20; step++)
        g_string_append_printf(body,
                               "let %%h%d = add(%%h%d, multiply(sigmoid(nn.dense(%%h%d, %%gate)), "
                               "subtract(tanh(nn.dense(%%h%d, %%update)), %%h%d)));\n",
                               step + 1, step, step, step, step);
    draft->body = g_string_free(g_string_append(body, "%h20"), FALSE);
}

const Family FAMILIES[] = {
    {"chain", "elements", write_chain, {1 << 10, 1 << 14, 1 << 18, 1 << 21, 1 << 24}},
    {"perceptron", "rows", write_perceptron, {1, 4, 16, 128, 1024, 8192}},
    {"convnet", "pixels a side", write_convnet, {4, 8, 16, 64, 256}},
    {"loop", "rows", write_loop, {1, 16, 256, 4096}},
    {"detector", "boxes", write_detector, {20, 200, 2000, 20000}},
    {"recommender", "users", write_recommender, {1, 16, 256, 1024, 4096}},
    {"encoder", "tokens", write_encoder, {1, 8, 64, 512}},
    {"mobile", "pixels a side", write_mobile, {8, 32, 96, 320}},
    {"retrieval", "documents", write_retrieval, {100, 1000, 10000, 200000}},
    {"recurrent", "wide", write_recurrent, {16, 64, 256, 1024}},
    {0}};

static size_t rank_of(const Parameter *parameter) {
    size_t rank = 0;
    while (parameter->dims[rank])
        rank++;
    return rank;
}

/* Floats are between -0.1 and 0.1. For g_free(). */
static void *random_elements(const Parameter *parameter, uint32_t seed) {
    size_t count = 1;
    for (size_t axis = 0; parameter->dims[axis]; axis++)
        count *= (size_t)parameter->dims[axis];
    void *elements = g_malloc_n(count, sizeof(float));
    for (size_t i = 0; i < count; i++) {
        seed = seed * 1664525 + 1013904223;
        if (parameter->dtype == DP_INT32)
            ((int32_t *)elements)[i] = (int32_t)((seed >> 8) % TABLE_ROWS);
        else
            ((float *)elements)[i] = ((float)(seed >> 8) / (1 << 24) - 0.5F) / 5;
    }
    return elements;
}

static DpModule *parse(const Draft *draft, const char *name, DpDiagnostics *diagnostics) {
    g_autoptr(GString) text = g_string_new(draft->functions);
    g_string_append(text, "def @main(");
    for (guint i = 0; i < draft->parameters->len; i++) {
        const Parameter *parameter = &g_array_index(draft->parameters, Parameter, i);
        g_string_append_printf(text, "%s%%%s: Tensor[(", i ? ", " : "", parameter->name);
        for (size_t axis = 0; parameter->dims[axis]; axis++)
            g_string_append_printf(text, "%s%d", axis ? ", " : "", (int)parameter->dims[axis]);
        g_string_append_printf(text, "), %s]", dp_dtype_name(parameter->dtype));
    }
    g_string_append_printf(text, ") {\n%s\n}\n", draft->body);
    return dp_module_parse(name, text->str, text->len, NULL, diagnostics);
}

bool workload_init(Workload *workload, const Family *family, int size, DpDiagnostics *diagnostics) {
    g_autoptr(GArray) parameters = g_array_new(FALSE, FALSE, sizeof(Parameter));
    Draft draft = {parameters, "", NULL};
    family->write(&draft, size);
    *workload = (Workload){.module = parse(&draft, family->name, diagnostics)};
    g_free(draft.body);
    bool made = workload->module != NULL;
    DpTensor **input = workload->inputs;
    for (guint i = 0; made && i < parameters->len; i++) {
        const Parameter *parameter = &g_array_index(parameters, Parameter, i);
        g_autofree void *data = random_elements(parameter, i);
        if (parameter->is_weight) {
            made = dp_module_bind_parameter(workload->module, parameter->name, parameter->dtype,
                                            rank_of(parameter), parameter->dims, data, diagnostics);
        } else {
            *input = dp_tensor_new(parameter->dtype, rank_of(parameter), parameter->dims, data,
                                   diagnostics);
            made = *input++ != NULL;
        }
    }
    return made;
}

void workload_clear(Workload *workload) {
    dp_module_free(workload->module);
    for (DpTensor **input = workload->inputs; *input; input++)
        dp_tensor_free(*input);
}

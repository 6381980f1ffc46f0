/* A GPU's matmuls of few rows, with and without their prologues, against the host's. */
#include "common/counts.h"
#include "common/random_weights.h"

typedef struct {
    const char *left; /* in terms of %x and the vector %g */
    int depth, columns;
    int bits; /* of the weight's packed fields, or 0 */
    bool has_prologue;
    bool is_half;   /* its factors may be rounded to float16 */
    bool has_zeros; /* a zero point for each block */
} DotLayer;

#define NORM_OF(x)                                                                                 \
    "multiply(divide(" x ", sqrt(add(mean(multiply(" x ", " x                                      \
    "), axis=[1], keepdims=True), 0.5f))), %g)"
#define NORM NORM_OF("%x")
#define GATE "multiply(multiply(%x, sigmoid(%x)), %g)"

static const DotLayer LAYERS[] = {
    {NORM, 2048, 40, 0, .has_prologue = true},
    {NORM, 4128, 13, 4, .has_prologue = true},
    {"nn.layer_norm(%x, %g, %g)", 576, 2100, 0, .has_prologue = true},
    {GATE, 100, 19, 0, .has_prologue = true},
    {GATE, 67, 300, 0, .has_prologue = true},
    {GATE, 512, 33, 2, .has_prologue = true},
    {GATE, 96, 8200, 8, .has_prologue = true},
    {"cast(cast(" NORM ", dtype=\"float16\"), dtype=\"float32\")", 4096, 8200, 4, true, true,
     false},
    {NORM, 1056, 24, 4, true, true, true},
    {NORM_OF("add(multiply(%x, 1e17f), %g)"), 256, 24, 4, true, true, false},
    {GATE, 512, 33, 2, true, true, true},
    {"%x", 96, 40, 8, false, true, false},
    {"%x", 1056, 70, 4, .has_prologue = false},
    {"cumsum(%x, axis=1)", 128, 24, 0, .has_prologue = false},
};

static void append_weight(GString *text, DotLayer layer) {
    if (!layer.bits) {
        g_string_append_printf(text, "%%w: Tensor[(%d, %d), float16]) { %%weight = ", layer.columns,
                               layer.depth);
        g_string_append(text, "cast(%w, dtype=\"float32\");");
        return;
    }
    g_autofree char *zero = layer.has_zeros
                                ? g_strdup("repeat(cast(%z, dtype=\"int32\"), repeats=32, axis=1)")
                                : g_strdup_printf("%d", 1 << (layer.bits - 1));
    if (layer.has_zeros)
        g_string_append_printf(text, "%%z: Tensor[(%d, %d), int8], ", layer.columns,
                               layer.depth / 32);
    g_string_append_printf(
        text,
        "%%w: Tensor[(%d, %d), int8], %%s: Tensor[(%d, %d), float32]) {"
        "%%q = unpack_bits(reinterpret(%%w, dtype=\"uint8\"), bits=%d, axis=1);"
        "%%weight = multiply(cast(subtract(cast(%%q, dtype=\"int32\"), %s), dtype=\"float32\"), "
        "repeat(divide(%%s, %df), repeats=32, axis=1));",
        layer.columns, layer.depth * layer.bits / 8, layer.columns, layer.depth / 32, layer.bits,
        zero, 1 << layer.bits);
}

static Fixture layer_fixture(DotLayer layer, const char *rows, Hardware hardware) {
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "def @main(%%x: Tensor[(%s, %d), float32], %%g: Tensor[(%d), float32], ",
                    rows, layer.depth, layer.depth);
    append_weight(text, layer);
    g_string_append_printf(text, "nn.relu(nn.dense(%s, %%weight%s)) }", layer.left,
                           layer.is_half ? ", factor_dtype=\"float16\"" : "");
    return fixture_of(with_constant_weights(text->str), hardware);
}

/* Returns the launches. */
static uint64_t check_rows(Fixture *gpu, Fixture *host, int64_t rows, DotLayer layer) {
    ASSERT_OK(try_on_random_tensors(host, rows), host->diagnostics);
    ASSERT_OK(try_on_random_tensors(gpu, rows), gpu->diagnostics);
    expect_same_results(gpu, host, layer.is_half ? 2e-2F : 1e-4F, layer.left);
    return dp_call_launch_count(gpu->call, NULL);
}

static void check_layers(Hardware hardware) {
    for (size_t i = 0; i < G_N_ELEMENTS(LAYERS); i++) {
        DotLayer layer = LAYERS[i];
        g_auto(Fixture) host = layer_fixture(layer, "?", ON_CPU);
        g_auto(Fixture) gpu = layer_fixture(layer, "?", hardware);
        uint64_t launches = check_rows(&gpu, &host, 5, layer);
        cr_expect_eq(check_rows(&gpu, &host, 3, layer), launches, "layer %zu", i);
        for (int rows = 1; rows <= 2; rows++)
            cr_expect_eq(check_rows(&gpu, &host, rows, layer), launches - layer.has_prologue,
                         "layer %zu", i);
        g_auto(Fixture) known = layer_fixture(layer, "2", hardware);
        cr_expect_leq(check_rows(&known, &host, 2, layer), launches - layer.has_prologue,
                      "layer %zu", i);
    }
}

Test(dots, layers_emulated) {
    check_layers(ON_EMULATED);
}

Test(dots, layers_on_gpu) {
    test_require_gpu();
    check_layers(ON_GPU);
}

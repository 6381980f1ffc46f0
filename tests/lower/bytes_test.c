/* Contractions of quantised bytes against the interpreter. Their sums must be exact whatever the
 * weights are, although the host's instructions saturate. */
#include "common/programs.h"
#include "lower/kernel_rig.h"
#include "runtime/format/cpu_features.h"

#define RIG_SUITE bytes

/* How the steps of a tensor lie around its zero point. */
typedef enum { NEAR, OUTLYING, ANYWHERE, AT_THE_ENDS, AT_THE_TOP, AT_THE_BOTTOM } Spread;

typedef struct {
    DpDType dtype;
    int zero;
    Spread spread;
} Bytes;

static int draw(GRand *random, Bytes bytes) {
    int least = bytes.dtype == DP_INT8 ? INT8_MIN : 0;
    int most = least + UINT8_MAX;
    switch (bytes.spread) {
    case AT_THE_TOP: return most;
    case AT_THE_BOTTOM: return least;
    case AT_THE_ENDS: return g_rand_boolean(random) ? least : most;
    case ANYWHERE: return g_rand_int_range(random, least, most + 1);
    default: break;
    }
    int reach = bytes.spread == OUTLYING && !g_rand_int_range(random, 0, 20) ? 130 : 34;
    int step = bytes.zero + g_rand_int_range(random, -reach, reach);
    return CLAMP(step, least, most);
}

static const Expr *random_steps(Rig *rig, Bytes bytes, int64_t count, const Expr *offset) {
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)count);
    g_autofree uint64_t *steps = g_new(uint64_t, (size_t)count + 1);
    for (int64_t i = 0; i < count; i++)
        steps[i] = (uint64_t)draw(random, bytes);
    return expr_cast(rig_load(rig, rig_input(rig, bytes.dtype, steps, (size_t)count), offset),
                     DP_INT32);
}

static const Expr *centred(Rig *rig, Bytes bytes, int64_t count, const Expr *offset) {
    return minus_int(random_steps(rig, bytes, count, offset), bytes.zero);
}

static void add_checked(Rig *rig, Kernel kernel, int rank, int64_t count) {
    kernel.rank = rank;
    Schedule schedule = schedule_choose(&kernel, false);
    cr_assert(schedule_multiplies_bytes(&schedule));
    rig_add(rig, "bytes", kernel, (size_t)count);
}

enum { UNKNOWN = 1, LOADED_ZEROS = 2 };

typedef struct {
    int batch, rows, columns, depth;
    Bytes left, right;
    unsigned flags;
} Matmul;

static const Expr *size_of(Rig *rig, int64_t size, unsigned flags) {
    return flags & UNKNOWN ? rig_size(rig, size) : fixed(rig, size);
}

static void add_matmul(Rig *rig, Matmul m) {
    const Expr *rows = size_of(rig, m.rows, m.flags);
    const Expr *columns = size_of(rig, m.columns, m.flags);
    const Expr *depth = size_of(rig, m.depth, m.flags);
    const Expr *b = variable(rig, 0);
    const Expr *j = variable(rig, 2);
    const Expr *k = variable(rig, REDUCED);
    const Expr *left = random_steps(rig, m.left, (int64_t)m.batch * m.rows * m.depth,
                                    flat(flat(b, rows, variable(rig, 1)), depth, k));
    const Expr *right = random_steps(rig, m.right, (int64_t)m.batch * m.depth * m.columns,
                                     flat(flat(b, depth, k), columns, j));
    bool loads = m.flags & LOADED_ZEROS;
    left = minus(left, loads ? random_steps(rig, m.left, m.batch, b) : int_like(left, m.left.zero));
    right = minus(right,
                  loads ? random_steps(rig, m.right, m.columns, j) : int_like(left, m.right.zero));
    add_checked(rig,
                (Kernel){STAGE_MAP, .extents = {fixed(rig, m.batch), rows, columns},
                         .body = expr_reduce(EXPR_ADD, k, depth, times(left, right))},
                3, (int64_t)m.batch * m.rows * m.columns);
}

static void add_matmuls(Rig *rig) {
    static const Matmul MATMULS[] = {
        {1, 20, 64, 32, {DP_UINT8, 0, AT_THE_TOP}, {DP_INT8, 0, NEAR}, 0},
        {1, 17, 67, 51, {DP_UINT8, 7, AT_THE_TOP}, {DP_INT8, 0, OUTLYING}, 0},
        {1, 17, 8, 700, {DP_UINT8, 0, AT_THE_TOP}, {DP_INT8, 0, AT_THE_BOTTOM}, 0},
        {1, 17, 8, 200, {DP_INT8, -128, AT_THE_TOP}, {DP_UINT8, 0, AT_THE_TOP}, 0},
        {1, 17, 8, 200, {DP_INT8, 127, AT_THE_ENDS}, {DP_INT8, 127, AT_THE_BOTTOM}, 0},
        {2, 19, 21, 37, {DP_INT8, 0, ANYWHERE}, {DP_UINT8, 0, ANYWHERE}, UNKNOWN | LOADED_ZEROS},
        {1, 211, 9, 9, {DP_UINT8, 255, AT_THE_ENDS}, {DP_INT8, 0, AT_THE_ENDS}, LOADED_ZEROS},
        {1, 17, 9, 1301, {DP_UINT8, 90, ANYWHERE}, {DP_UINT8, 120, OUTLYING}, 0},
        {1, 19, 3, 0, {DP_UINT8, 3, NEAR}, {DP_INT8, 0, NEAR}, UNKNOWN},
        {1, 2, 70, 21, {DP_UINT8, 3, ANYWHERE}, {DP_INT8, -5, ANYWHERE}, UNKNOWN},
        {2, 1, 37, 139, {DP_INT8, 0, AT_THE_ENDS}, {DP_UINT8, 0, AT_THE_ENDS}, LOADED_ZEROS},
        {1, 16, 8, 64, {DP_UINT8, 0, AT_THE_TOP}, {DP_INT8, 127, AT_THE_BOTTOM}, 0},
        {1, 33, 70, 577, {DP_UINT8, 9, ANYWHERE}, {DP_INT8, 0, ANYWHERE}, 0},
        {1, 205, 17, 65, {DP_INT8, 0, ANYWHERE}, {DP_UINT8, 120, OUTLYING}, UNKNOWN},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(MATMULS); i++)
        add_matmul(rig, MATMULS[i]);
}
ON_TARGET(matmuls, on_cpu, RIG_CPU)
ON_TARGET(matmuls, on_narrow_cpu, RIG_NARROW_CPU)
ON_TARGET(matmuls, on_oldest_cpu, RIG_OLDEST_CPU)

typedef struct {
    int64_t side, dilation, inputs, outputs;
    Bytes image, weights;
    unsigned flags;
} Convolution;

/* Channels last, under a padded window of 3 by 3. */
static void add_convolution(Rig *rig, Convolution c) {
    enum { WINDOW = 3 };
    const Expr *side = size_of(rig, c.side, c.flags);
    const Expr *window = fixed(rig, WINDOW);
    const Expr *inputs = fixed(rig, c.inputs);
    const Expr *outputs = fixed(rig, c.outputs);
    const Expr *i = variable(rig, REDUCED);
    const Expr *down = variable(rig, REDUCED + 1);
    const Expr *across = variable(rig, REDUCED + 2);
    const Expr *y = plus(variable(rig, 0), times_int(minus_int(down, 1), c.dilation));
    const Expr *x = plus(variable(rig, 1), times_int(minus_int(across, 1), c.dilation));
    const Expr *pixel =
        centred(rig, c.image, c.side * c.side * c.inputs, flat(flat(y, side, x), inputs, i));
    const Expr *weight =
        centred(rig, c.weights, c.inputs * c.outputs * WINDOW * WINDOW,
                flat(flat(flat(down, window, across), inputs, i), outputs, variable(rig, 2)));
    const Expr *sum = times(
        expr_when(bit_and(within(y, side), within(x, side)), pixel, int_like(pixel, 0)), weight);
    sum = expr_reduce(EXPR_ADD, across, window, expr_reduce(EXPR_ADD, i, inputs, sum));
    add_checked(rig,
                (Kernel){STAGE_MAP, .extents = {side, side, outputs},
                         .body = expr_reduce(EXPR_ADD, down, window, sum)},
                3, c.side * c.side * c.outputs);
}

static void add_convolutions(Rig *rig) {
    static const Convolution CONVOLUTIONS[] = {
        {5, 1, 3, 20, {DP_UINT8, 126, ANYWHERE}, {DP_INT8, 0, OUTLYING}, 0},
        {4, 1, 1, 8, {DP_INT8, -128, ANYWHERE}, {DP_INT8, 0, ANYWHERE}, UNKNOWN},
        {6, 2, 19, 9, {DP_INT8, 5, AT_THE_ENDS}, {DP_UINT8, 100, NEAR}, UNKNOWN},
        {3, 1, 75, 8, {DP_UINT8, 255, ANYWHERE}, {DP_UINT8, 1, AT_THE_ENDS}, 0},
        {3, 1, 31, 8, {DP_UINT8, 7, ANYWHERE}, {DP_UINT8, 1, AT_THE_ENDS}, 0},
        {3, 1, 32, 16, {DP_UINT8, 0, ANYWHERE}, {DP_INT8, 0, NEAR}, 0},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CONVOLUTIONS); i++)
        add_convolution(rig, CONVOLUTIONS[i]);
}
ON_TARGET(convolutions, on_cpu, RIG_CPU)
ON_TARGET(convolutions, on_narrow_cpu, RIG_NARROW_CPU)

static DpExecutable *compile_for(const char *target, const char *text) {
    g_auto(Fixture) fixture = fixture_new(text, ON_CPU);
    DpCompileOptions *options = dp_compile_options_new();
    dp_compile_options_set_cpu_target(options, target);
    DpExecutable *executable = dp_compile(fixture.plan, options, fixture.diagnostics);
    dp_compile_options_free(options);
    ASSERT_OK(executable, fixture.diagnostics);
    return executable;
}

/* vpdpbusd is opcode 0x50 of the second map, after a prefix of three bytes or of four. */
static int count_vpdpbusd(const DpExecutable *executable) {
    enum { VEX = 0xc4, EVEX = 0x62, SECOND_MAP = 2, OPCODE = 0x50 };
    size_t size = 0;
    const uint8_t *code = g_bytes_get_data(executable->host_code, &size);
    int count = 0;
    for (size_t i = 0; i + 4 < size; i++)
        count += (code[i + 1] & 7) == SECOND_MAP && ((code[i] == VEX && code[i + 3] == OPCODE) ||
                                                     (code[i] == EVEX && code[i + 4] == OPCODE));
    return count;
}

Test(bytes, only_a_file_that_uses_vnni_needs_it) {
    static const char *const TARGETS[][2] = {
        {"alderlake", "avxvnni"}, {"cascadelake", "avx512vnni"}, {"x86-64-v4", NULL}};
    for (size_t i = 0; i < G_N_ELEMENTS(TARGETS); i++) {
        DpExecutable *bytes = compile_for(
            TARGETS[i][0], "def @main(%a: Tensor[(?, 64), uint8], %b: Tensor[(64, 64), int8]) {"
                           "nn.matmul(cast(%a, dtype=\"int32\"), cast(%b, dtype=\"int32\")) }");
        DpExecutable *floats =
            compile_for(TARGETS[i][0], "def @main(%a: Tensor[(?), float32]) { exp(%a) }");
        const char *vnni = TARGETS[i][1];
        cr_expect(vnni ? g_str_has_suffix(bytes->cpu_features, vnni)
                       : !strstr(bytes->cpu_features, "vnni"));
        cr_expect_eq(count_vpdpbusd(bytes) >= TILE_ROWS, vnni != NULL);
        cr_expect_null(strstr(floats->cpu_features, "vnni"));
        dp_executable_free(floats);
        dp_executable_free(bytes);
    }
}

/* The first kernel could use AMX, and the second, which is too shallow, must not hide that. */
Test(bytes, only_a_file_that_uses_amx_lists_it) {
    static const struct {
        const char *target;
        int rows, depth;
        bool uses_amx;
    } CASES[] = {{"sapphirerapids", 32, 64, true},
                 {"sapphirerapids", 32, 32, false},
                 {"sapphirerapids", 4, 64, false},
                 {"icelake-server", 32, 64, false}};
    static const char TILE_RELEASE[] = "\xc4\xe2\x78\x49\xc0";
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *text = g_strdup_printf(
            "def @main(%%a: Tensor[(%d, %d), uint8], %%b: Tensor[(%d, 32), int8],"
            "          %%c: Tensor[(32, 32), int8]) {"
            "  %%0 = nn.matmul(cast(%%a, dtype=\"int32\"), cast(%%b, dtype=\"int32\"));"
            "  %%1 = cast(%%0, dtype=\"uint8\");"
            "  (%%1, nn.matmul(cast(%%1, dtype=\"int32\"), cast(%%c, dtype=\"int32\"))) }",
            CASES[i].rows, CASES[i].depth, CASES[i].depth);
        DpExecutable *executable = compile_for(CASES[i].target, text);
        size_t size = 0;
        const void *code = g_bytes_get_data(executable->host_code, &size);
        bool releases = memmem(code, size, TILE_RELEASE, sizeof TILE_RELEASE - 1);
        cr_expect_eq(releases, CASES[i].uses_amx, "case %zu", i);
        cr_expect_eq(cpu_features_include(executable->cpu_features, CPU_AMX), CASES[i].uses_amx,
                     "case %zu", i);
        dp_executable_free(executable);
    }
}

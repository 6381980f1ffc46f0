/* Generated kernels against scalar_apply(), on every target. */
#include "ir/formula/algebra.h"
#include "ir/formula/scalar.h"
#include "lower/kernel_rig.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#define RIG_SUITE codegen

enum { EDGE_COUNT = 20, PAIR_COUNT = EDGE_COUNT * EDGE_COUNT };

static void add_map(Rig *rig, const char *label, const Expr *rows, const Expr *columns,
                    const Expr *body, int64_t count) {
    rig_add(rig, label, (Kernel){STAGE_MAP, .extents = {rows, columns}, .body = body},
            (size_t)count);
}

/* Bytes other than 0 and 1 count as true, so bool gets the integers' low bytes. */
static uint64_t edge_value(DpDType dtype, int which) {
    static const double REALS[EDGE_COUNT] = {
        0,      -0.0,   1,       -1,     0.5,   -2.75, 127.5,    -129,      255.9, 65536,
        0x1p31, 0x1p32, -0x1p63, 0x1p64, 1e-42, 3e38,  INFINITY, -INFINITY, NAN,   1e-310};
    static const int64_t INTEGERS[EDGE_COUNT] = {
        0,         1,         -1,        2,         -7,
        7,         8,         31,        33,        64,
        INT8_MAX,  INT8_MIN,  INT16_MAX, INT16_MIN, INT32_MAX,
        INT32_MIN, INT64_MAX, INT64_MIN, 0x1000001, -0x123456789abcdef};
    return dtype_is_float(dtype) ? scalar_of_real(dtype, REALS[which]) : (uint64_t)INTEGERS[which];
}

/* One side of all pairs of edge values. */
static const Expr *edge_operand(Rig *rig, DpDType dtype, bool second) {
    uint64_t elements[PAIR_COUNT];
    for (int i = 0; i < PAIR_COUNT; i++)
        elements[i] = edge_value(dtype, second ? i % EDGE_COUNT : i / EDGE_COUNT);
    return rig_load(rig, rig_input(rig, dtype, elements, PAIR_COUNT), variable(rig, 0));
}

static void add_on_pairs(Rig *rig, const char *label, const Expr *body) {
    add_map(rig, label, fixed(rig, PAIR_COUNT), NULL, body, PAIR_COUNT);
}

static void add_arithmetic(Rig *rig) {
    for (DpDType dtype = 0; dtype <= DP_BFLOAT16; dtype++) {
        for (ExprKind kind = EXPR_ADD; kind <= EXPR_LESS_EQUAL; kind++) {
            bool on_bits = kind == EXPR_REMAINDER || (kind >= EXPR_AND && kind <= EXPR_SHIFT_RIGHT);
            if (on_bits && dtype_is_float(dtype))
                continue;
            const Expr *a = edge_operand(rig, dtype, false);
            add_on_pairs(rig, "binary", expr_binary(kind, a, edge_operand(rig, dtype, true)));
        }
        add_on_pairs(rig, "relu", maximum_int(edge_operand(rig, dtype, true), 0));
        add_on_pairs(rig, "by a constant", divide_int(edge_operand(rig, dtype, true), -3));
    }
    for (DpDType dtype = DP_FLOAT32; dtype <= DP_BFLOAT16; dtype++) {
        add_on_pairs(rig, "sqrt", expr_unary(EXPR_SQRT, edge_operand(rig, dtype, true)));
        const Expr *x = edge_operand(rig, dtype, true);
        add_on_pairs(rig, "against NaN", minimum(x, real_like(x, NAN)));
    }
}
ON_EVERY_TARGET(arithmetic)

static void add_casts(Rig *rig) {
    for (DpDType from = 0; from <= DP_BFLOAT16; from++) {
        for (DpDType to = 0; to <= DP_BFLOAT16; to++) {
            add_on_pairs(rig, dp_dtype_name(from), expr_cast(edge_operand(rig, from, true), to));
            if (from != to && dp_dtype_size(from) == dp_dtype_size(to))
                add_on_pairs(rig, "bitcast", expr_bitcast(edge_operand(rig, from, true), to));
        }
    }
}
ON_EVERY_TARGET(casts)

/* x * bias + column, where x repeats along the columns unless the flag is set. */
static void add_broadcast(Rig *rig, DpDType dtype, int64_t rows, int64_t columns, int64_t flag,
                          bool known) {
    const Expr *width = known ? fixed(rig, columns) : rig_size(rig, columns);
    const Expr *row = variable(rig, 0);
    const Expr *column = variable(rig, 1);
    const Expr *x = rig_load(rig, rig_small_input(rig, dtype, (size_t)(rows * columns)),
                             flat(row, width, times(column, rig_size(rig, flag))));
    const Expr *bias = rig_load(rig, rig_small_input(rig, dtype, (size_t)rows), row);
    add_map(rig, "broadcast", rig_size(rig, rows), width,
            plus(times(x, bias), expr_cast(column, dtype)), rows * columns);
}

static void add_tails(Rig *rig) {
    static const int64_t LENGTHS[] = {0, 1, 2, 3, 4, 5, 12, 15, 16, 17, 33, 100003};
    static const DpDType TYPES[] = {DP_BOOL, DP_INT16, DP_FLOAT32, DP_INT64};
    for (size_t i = 0; i < G_N_ELEMENTS(LENGTHS); i++) {
        int64_t length = LENGTHS[i];
        for (size_t k = 0; k < G_N_ELEMENTS(TYPES); k++) {
            uint64_t x = rig_small_input(rig, TYPES[k], (size_t)length + 1);
            const Expr *at = variable(rig, 0);
            add_map(rig, "neighbours", rig_size(rig, length), NULL,
                    minus(rig_load(rig, x, plus_int(at, 1)), rig_load(rig, x, at)), length);
        }
        add_broadcast(rig, DP_FLOAT32, 3, length, 1, true);
        add_broadcast(rig, DP_FLOAT32, 2, length, 0, true);
        add_broadcast(rig, DP_INT8, 3, length, 1, false);
        add_broadcast(rig, DP_INT8, 0, length, 0, false);
    }
}
ON_EVERY_TARGET(tails)

/* Lanes that a guard turns off would read far outside the tensor. */
static void add_lookup(Rig *rig, int64_t extent, int64_t table_size) {
    const Expr *chosen = rig_load(rig, rig_small_input(rig, DP_INT64, 37), variable(rig, 0));
    uint64_t table = rig_small_input(rig, DP_FLOAT64, 7);
    const Expr *valid = within(plus_int(chosen, 3), rig_size(rig, table_size));
    const Expr *offset = expr_select(valid, plus_int(chosen, 3), fixed(rig, INT64_C(1) << 40));
    const Expr *fault = expr_make(rig_pool(rig), EXPR_FAULT, DP_FLOAT64, 4, 0, NULL);
    add_map(rig, "lookup", rig_size(rig, extent), NULL,
            expr_when(valid, rig_load(rig, table, offset), fault), extent);
}

static void add_guards(Rig *rig) {
    add_lookup(rig, 37, 7);
    add_lookup(rig, 37, 5);
    add_lookup(rig, 3, 0);

    const Expr *row = variable(rig, 0);
    const Expr *column = variable(rig, 1);
    const Expr *left = rig_load(rig, rig_small_input(rig, DP_INT32, 63),
                                flat(minus_int(row, 1), fixed(rig, 21), column));
    const Expr *right = rig_load(rig, rig_small_input(rig, DP_INT32, 57),
                                 flat(minus_int(column, 21), fixed(rig, 3), minus_int(row, 1)));
    const Expr *joined = expr_when(less_int(column, 21), left, right);
    const Expr *padded =
        expr_when(within(minus_int(row, 1), fixed(rig, 3)), joined, expr_cast(row, DP_INT32));
    add_map(rig, "pad of concatenate", fixed(rig, 5), fixed(rig, 40), padded, 200);

    /* The load is the same in all lanes, and valid only because no lane wants it. */
    const Expr *wild =
        rig_load(rig, rig_small_input(rig, DP_INT64, 0), fixed(rig, INT64_C(1) << 40));
    add_map(rig, "unwanted", rig_size(rig, 19), NULL, expr_when(less_int(row, 19), row, wild), 19);
}
ON_EVERY_TARGET(guards)

static void add_row_reduction(Rig *rig, ExprKind combiner, DpDType dtype, int64_t length,
                              bool along_rows) {
    enum { OUTPUTS = 19 };
    const Expr *extent = rig_size(rig, length);
    const Expr *k = variable(rig, REDUCED);
    const Expr *offset = along_rows ? flat(variable(rig, 0), extent, k)
                                    : flat(k, fixed(rig, OUTPUTS), variable(rig, 0));
    const Expr *x = rig_load(rig, rig_small_input(rig, dtype, (size_t)(OUTPUTS * length)), offset);
    add_map(rig, "reduce", fixed(rig, OUTPUTS), NULL, expr_reduce(combiner, k, extent, x), OUTPUTS);
}

static void add_reductions(Rig *rig) {
    static const int64_t LENGTHS[] = {0, 1, 16, 77};
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(LENGTHS); i++) {
        int64_t length = LENGTHS[i / 2];
        add_row_reduction(rig, EXPR_ADD, DP_FLOAT32, length, i % 2);
        add_row_reduction(rig, EXPR_MINIMUM, DP_FLOAT64, length, i % 2);
        add_row_reduction(rig, EXPR_MAXIMUM, DP_INT8, length, i % 2);
        add_row_reduction(rig, EXPR_MULTIPLY, DP_INT64, length, i % 2);
        add_row_reduction(rig, EXPR_AND, DP_BOOL, length, i % 2);
        add_row_reduction(rig, EXPR_OR, DP_UINT16, length, i % 2);
    }
    const Expr *k = variable(rig, REDUCED);
    const Expr *edges =
        expr_substitute(edge_operand(rig, DP_FLOAT32, true), (const Expr *[MAX_INDICES]){k});
    add_map(rig, "keeps NaN", fixed(rig, 1), NULL,
            expr_reduce(EXPR_MAXIMUM, k, fixed(rig, PAIR_COUNT), edges), 1);
}
ON_EVERY_TARGET(reductions)

static void add_dense(Rig *rig, int64_t rows, int64_t columns, int64_t depth) {
    const Expr *k = variable(rig, REDUCED);
    const Expr *x = rig_load(rig, rig_small_input(rig, DP_FLOAT32, (size_t)(rows * depth)),
                             flat(variable(rig, 0), fixed(rig, depth), k));
    const Expr *w = rig_load(rig, rig_small_input(rig, DP_FLOAT32, (size_t)(columns * depth)),
                             flat(variable(rig, 1), fixed(rig, depth), k));
    const Expr *sum = expr_reduce(EXPR_ADD, k, fixed(rig, depth), times(x, w));
    add_map(rig, "dense", fixed(rig, rows), fixed(rig, columns),
            expr_multiply_add(sum, real_like(sum, 2), real_like(sum, 0.5)), rows * columns);
}

static void add_convolution(Rig *rig, int64_t stride) {
    enum { CHANNELS = 3, SIDE = 22, WINDOW = 3 };
    const Expr *side = fixed(rig, SIDE);
    const Expr *window = fixed(rig, WINDOW);
    const Expr *channel = variable(rig, REDUCED);
    const Expr *down = variable(rig, REDUCED + 1);
    const Expr *across = variable(rig, REDUCED + 2);
    const Expr *y = minus_int(plus(times_int(variable(rig, 0), stride), down), 1);
    const Expr *x = minus_int(plus(times_int(variable(rig, 1), stride), across), 1);
    const Expr *pixel =
        rig_load(rig, rig_small_input(rig, DP_FLOAT32, (size_t)CHANNELS * SIDE * SIDE),
                 flat(flat(channel, side, y), side, x));
    const Expr *weight =
        rig_load(rig, rig_small_input(rig, DP_FLOAT32, (size_t)CHANNELS * WINDOW * WINDOW),
                 flat(flat(channel, window, down), window, across));
    const Expr *sum = times(
        expr_when(bit_and(within(y, side), within(x, side)), pixel, real_like(pixel, 0)), weight);
    sum = expr_reduce(EXPR_ADD, down, window, expr_reduce(EXPR_ADD, across, window, sum));
    sum = expr_reduce(EXPR_ADD, channel, fixed(rig, CHANNELS), sum);
    const Expr *extent = fixed(rig, SIDE / stride);
    add_map(rig, "convolution", extent, extent, maximum_int(sum, 0),
            (SIDE / stride) * (SIDE / stride));
}

static void add_nests(Rig *rig) {
    add_dense(rig, 3, 5, 4);
    add_dense(rig, 3, 5, 11);
    add_dense(rig, 70, 60, 45);
    add_convolution(rig, 1);
    add_convolution(rig, 2);

    const Expr *at = variable(rig, 0);
    const Expr *k = variable(rig, REDUCED);
    const Expr *x = rig_load(rig, rig_small_input(rig, DP_INT32, 37), minus(at, k));
    add_map(rig, "ragged", fixed(rig, 37), NULL, expr_reduce(EXPR_ADD, k, modulo_int(at, 9), x),
            37);

    /* The inner reduction has the same variable as the outer. */
    const Expr *length = fixed(rig, 50);
    x = rig_load(rig, rig_small_input(rig, DP_FLOAT32, 350), flat(at, length, k));
    const Expr *is_top = equal(x, expr_reduce(EXPR_MAXIMUM, k, length, x));
    add_map(rig, "argmax", fixed(rig, 7), NULL,
            expr_reduce(EXPR_MINIMUM, k, length, expr_select(is_top, k, length)), 7);

    const Expr *wild =
        rig_load(rig, rig_small_input(rig, DP_INT64, 0), fixed(rig, INT64_C(1) << 40));
    add_map(rig, "nothing to hoist", fixed(rig, 3), NULL,
            expr_reduce(EXPR_ADD, k, rig_size(rig, 0), plus(wild, k)), 3);
}
ON_EVERY_TARGET(nests)

/* A GPU takes the conflicts in words, and may pass a limit that is reached within a tile. */
static void add_elimination(Rig *rig, int64_t length, int64_t limit) {
    if (rig_is_cuda(rig) && limit > 0)
        limit = length;
    const Expr *extent = rig_size(rig, length);
    const Expr *row = variable(rig, 0);
    const Expr *bit = variable(rig, REDUCED);
    const Expr *earlier = variable(rig, 1);
    const Expr *later = variable(rig, 2);
    if (rig_is_cuda(rig))
        earlier = plus(times_int(earlier, CONFLICT_BITS), bit);
    uint64_t x = rig_small_input(rig, DP_INT32, (size_t)(3 * length));
    const Expr *alike = equal(rig_load(rig, x, flat(row, extent, earlier)),
                              rig_load(rig, x, flat(row, extent, later)));
    const Expr *distance = minus(later, earlier);
    /* In the first row each element beats the next alone, which makes the longest chain. */
    const Expr *beats = expr_select(equal_int(row, 0), equal_int(distance, 1),
                                    bit_and(alike, equal_int(modulo_int(distance, 5), 0)));
    if (rig_is_cuda(rig)) {
        const Expr *set = shift_left(expr_cast(beats, DP_UINT32), expr_cast(bit, DP_UINT32));
        beats = expr_reduce(EXPR_OR, bit, fixed(rig, CONFLICT_BITS),
                            expr_when(less(earlier, later), set, int_like(set, 0)));
    }
    rig_add(rig, "eliminate",
            (Kernel){STAGE_ELIMINATE, .extents = {fixed(rig, 3), extent, extent}, .body = beats,
                     .extra = rig_size(rig, limit)},
            (size_t)(3 * length));
}

static void add_other_stages(Rig *rig) {
    static const int64_t LENGTHS[] = {0, 1, 21, 600};
    const Expr *row = variable(rig, 0);
    for (size_t i = 0; i < G_N_ELEMENTS(LENGTHS); i++) {
        size_t count = (size_t)(3 * LENGTHS[i]);
        const Expr *extent = rig_size(rig, LENGTHS[i]);
        const Expr *offset = flat(row, extent, variable(rig, 1));
        const Expr *x = rig_load(rig, rig_small_input(rig, DP_FLOAT32, count), offset);
        rig_add(rig, "scan", (Kernel){STAGE_SCAN, .extents = {fixed(rig, 3), extent}, .body = x},
                count);

        extent = rig_size(rig, LENGTHS[i]);
        x = rig_load(rig, rig_small_input(rig, DP_INT16, count), offset);
        const Expr *place =
            expr_select(less_int(x, 0), fixed(rig, -1), flat(variable(rig, 1), fixed(rig, 3), row));
        rig_add(
            rig, "scatter",
            (Kernel){STAGE_SCATTER, .extents = {fixed(rig, 3), extent}, .body = x, .extra = place},
            count);

        add_elimination(rig, LENGTHS[i], -1);
        add_elimination(rig, LENGTHS[i], 0);
        add_elimination(rig, LENGTHS[i], 4);
    }
}
ON_EVERY_TARGET(other_stages)

static void add_streaming(Rig *rig) {
    int64_t length = (4 << 20) + 5;
    add_map(rig, "count", rig_size(rig, length), NULL, variable(rig, 0), length);
}
ON_EVERY_TARGET(streaming)

/* Compiles a copy of float32, and returns the executable or NULL. */
static DpExecutable *compile_copy(CodegenOptions options, int32_t device_kind,
                                  DpDiagnostics *diagnostics) {
    ExprPool *pool = expr_pool_new();
    const Expr *at = expr_index(pool, 0);
    Kernel kernel = {.kind = STAGE_MAP,
                     .dtype = DP_FLOAT32,
                     .rank = 1,
                     .extents = {expr_symbol(pool, 0)},
                     .body = expr_make(pool, EXPR_LOAD, DP_FLOAT32, 1, 1, &at),
                     .tensor_count = 2,
                     .size_count = 1};
    DpExecutable *executable = executable_new();
    Codegen *codegen = codegen_new(executable, &options, diagnostics);
    if (codegen) {
        g_autoptr(KernelTable) table = kernel_table_new();
        Device device = {.kind = device_kind};
        cr_assert_eq(kernel_table_add(table, &kernel, &device, "nn.copy"), 0);
        cr_assert_eq(kernel_table_add(table, &kernel, &device, "the same"), 0);
        codegen_add(codegen, table);
        cr_assert(codegen_finish(codegen, diagnostics));
    } else {
        g_clear_pointer(&executable, dp_executable_free);
    }
    codegen_free(codegen);
    expr_pool_free(pool);
    return executable;
}

Test(codegen, compiles_only_for_targets_with_kernels) {
    DpExecutable *host = compile_copy((CodegenOptions){.cpu_target = "haswell"}, DEVICE_CPU, NULL);
    cr_expect(host->host_code && !host->ptx);
    cr_expect_str_eq(host->cpu_target, "haswell");
    cr_expect_str_eq(executable_kernel(host, 0)->name, "k0_nn_copy");
    cr_expect_eq(executable_kernel(host, 0)->threads_per_item, 0);
    dp_executable_free(host);

    DpExecutable *cuda = compile_copy((CodegenOptions){.cuda_arch = "sm_90"}, DEVICE_CUDA, NULL);
    cr_expect(!cuda->host_code && strstr(cuda->ptx, ".target sm_90"));
    cr_expect_eq(executable_kernel(cuda, 0)->host_offset, NO_HOST_CODE);
    dp_executable_free(cuda);
}

Test(codegen, cuda_moves_sixteen_bytes_at_once) {
    DpExecutable *executable = compile_copy((CodegenOptions){0}, DEVICE_CUDA, NULL);
    cr_expect(strstr(executable->ptx, "ld.global.nc.v4."), "%s", executable->ptx);
    cr_expect(strstr(executable->ptx, "st.global.v4."), "%s", executable->ptx);
    dp_executable_free(executable);
}

Test(codegen, refuses_unknown_targets) {
    static const CodegenOptions REFUSED[] = {{.cpu_target = "pentium4"},
                                             {.cpu_target = ""},
                                             {.cuda_arch = "sm_20"},
                                             {.cuda_arch = "90"}};
    for (size_t i = 0; i < G_N_ELEMENTS(REFUSED); i++) {
        DpDiagnostics *diagnostics = dp_diagnostics_new();
        cr_expect_null(compile_copy(REFUSED[i], DEVICE_CPU, diagnostics));
        cr_assert_eq(dp_diagnostics_count(diagnostics), 1);
        cr_expect_str_eq(dp_diagnostic_code(dp_diagnostics_get(diagnostics, 0)), "unknown-target");
        dp_diagnostics_free(diagnostics);
    }
}

/* Contractions and row kernels against the interpreter, with sizes on both sides of every edge. */
#include "lower/kernel_rig.h"

#include <criterion/criterion.h>

#define RIG_SUITE tiles

enum { LEFT_TRANSPOSED = 1, RIGHT_TRANSPOSED = 2, UNKNOWN = 4 };

typedef struct {
    DpDType dtype;
    int batch, rows, columns, depth;
    unsigned flags;
} Product;

static const Expr *size_of(Rig *rig, int64_t size, unsigned flags) {
    return flags & UNKNOWN ? rig_size(rig, size) : fixed(rig, size);
}

static const Expr *element(Rig *rig, DpDType dtype, int64_t count, const Expr *offset) {
    return rig_load(rig, rig_small_input(rig, dtype, (size_t)count), offset);
}

/* With a bias, a residual and an activation. */
static void add_product(Rig *rig, Product p) {
    const Expr *rows = size_of(rig, p.rows, p.flags);
    const Expr *columns = size_of(rig, p.columns, p.flags);
    const Expr *depth = size_of(rig, p.depth, p.flags);
    const Expr *b = variable(rig, 0);
    const Expr *i = variable(rig, 1);
    const Expr *j = variable(rig, 2);
    const Expr *k = variable(rig, REDUCED);
    const Expr *left = element(rig, p.dtype, (int64_t)p.batch * p.rows * p.depth,
                               p.flags & LEFT_TRANSPOSED ? flat(flat(b, depth, k), rows, i)
                                                         : flat(flat(b, rows, i), depth, k));
    const Expr *right = element(rig, p.dtype, (int64_t)p.batch * p.depth * p.columns,
                                p.flags & RIGHT_TRANSPOSED ? flat(flat(b, columns, j), depth, k)
                                                           : flat(flat(b, depth, k), columns, j));
    int64_t count = (int64_t)p.batch * p.rows * p.columns;
    const Expr *body = expr_reduce(EXPR_ADD, k, depth, times(left, right));
    body = plus(body, element(rig, p.dtype, p.columns, j));
    body = plus(body, element(rig, p.dtype, count, flat(flat(b, rows, i), columns, j)));
    rig_add(rig, "product",
            (Kernel){STAGE_MAP, .extents = {fixed(rig, p.batch), rows, columns},
                     .body = maximum_int(body, -9)},
            (size_t)count);
}

static void add_products(Rig *rig) {
    static const Product PRODUCTS[] = {
        {DP_FLOAT32, 1, 12, 64, 16, 0},
        {DP_FLOAT32, 2, 7, 67, 131, LEFT_TRANSPOSED},
        {DP_FLOAT32, 1, 211, 9, 9, RIGHT_TRANSPOSED},
        {DP_FLOAT32, 2, 35, 70, 33, UNKNOWN},
        {DP_FLOAT32, 1, 9, 1, 0, UNKNOWN | RIGHT_TRANSPOSED},
        {DP_FLOAT32, 1, 2, 130, 40, 0},
        {DP_FLOAT32, 2, 1, 70, 21, UNKNOWN},
        {DP_FLOAT32, 1, 1, 200, 350, UNKNOWN},
        {DP_FLOAT32, 1, 4, 70, 21, UNKNOWN | RIGHT_TRANSPOSED},
        {DP_FLOAT64, 1, 8, 37, 19, 0},
        {DP_FLOAT16, 1, 14, 20, 9, RIGHT_TRANSPOSED},
        {DP_INT8, 1, 8, 37, 19, 0},
        {DP_INT64, 1, 3, 37, 19, UNKNOWN},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(PRODUCTS); i++)
        add_product(rig, PRODUCTS[i]);
}
ON_EVERY_TARGET(products)

/* Both layouts of the weight, with rows, columns and depth on both sides of the host's steps. */
static void add_few_rows(Rig *rig) {
    static const Product PRODUCTS[] = {
        {DP_FLOAT32, 1, 1, 41, 67, 0},
        {DP_FLOAT32, 2, 16, 19, 130, UNKNOWN},
        {DP_FLOAT32, 1, 17, 70, 135, 0},
        {DP_FLOAT32, 1, 3, 9, 0, UNKNOWN},
        {DP_FLOAT16, 2, 1, 33, 23, UNKNOWN},
        {DP_FLOAT16, 1, 6, 16, 32, 0},
        {DP_BFLOAT16, 1, 3, 71, 17, 0},
        {DP_BFLOAT16, 1, 18, 10, 9, UNKNOWN},
        {DP_FLOAT64, 1, 5, 35, 11, 0},
        {DP_INT8, 1, 2, 21, 19, 0},
        {DP_FLOAT32, 1, 15, 600, 9, 0},
        {DP_FLOAT16, 1, 1, 517, 515, 0},
        {DP_FLOAT32, 1, 4, 12, 20, LEFT_TRANSPOSED},
    };
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(PRODUCTS); i++) {
        Product product = PRODUCTS[i / 2];
        product.flags |= i % 2 ? RIGHT_TRANSPOSED : 0;
        add_product(rig, product);
    }
}
ON_EVERY_TARGET(few_rows)

/* Both shapes of tile, with edges in each direction and a depth that is no whole number of chunks.
 */
static void add_tensor_core_tiles(Rig *rig) {
    static const Product PRODUCTS[] = {
        {DP_FLOAT16, 1, 37, 72, 128, 0},
        {DP_BFLOAT16, 2, 5, 67, 72, RIGHT_TRANSPOSED},
        {DP_FLOAT16, 32, 130, 136, 8, 0},
        {DP_FLOAT16, 64, 65, 131, 40, RIGHT_TRANSPOSED},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(PRODUCTS); i++)
        add_product(rig, PRODUCTS[i]);
}
ON_TARGET(tensor_core_tiles, emulated, RIG_EMULATED)
ON_TARGET(tensor_core_tiles, on_gpu, RIG_GPU)
ON_TARGET(tensor_core_tiles, through_ptxas, RIG_PTXAS)

/* So many tiles that CUDA takes the large ones. */
static void add_many_tiles(Rig *rig) {
    add_product(rig, (Product){DP_FLOAT32, 32, 65, 66, 2, UNKNOWN});
    add_product(rig, (Product){DP_FLOAT64, 128, 8, 33, 18, RIGHT_TRANSPOSED});
}
ON_EVERY_TARGET(many_tiles)

typedef struct {
    int64_t side, stride, inputs, outputs;
    bool channels_last;
    unsigned flags;
} Convolution;

/* Two images, under a padded window of 3 by 3. */
static void add_convolution(Rig *rig, Convolution c) {
    enum { BATCH = 2, WINDOW = 3 };
    const Expr *side = size_of(rig, c.side, c.flags);
    const Expr *small = size_of(rig, c.side / c.stride, c.flags);
    const Expr *window = fixed(rig, WINDOW);
    const Expr *inputs = fixed(rig, c.inputs);
    const Expr *outputs = fixed(rig, c.outputs);
    const Expr *n = variable(rig, 0);
    const Expr *o = variable(rig, c.channels_last ? 3 : 1);
    const Expr *i = variable(rig, REDUCED);
    const Expr *down = variable(rig, REDUCED + 1);
    const Expr *across = variable(rig, REDUCED + 2);
    const Expr *y =
        minus_int(plus(times_int(variable(rig, 2 - c.channels_last), c.stride), down), 1);
    const Expr *x =
        minus_int(plus(times_int(variable(rig, 3 - c.channels_last), c.stride), across), 1);
    const Expr *tap = flat(down, window, across);
    const Expr *pixel = element(rig, DP_FLOAT32, BATCH * c.inputs * c.side * c.side,
                                c.channels_last ? flat(flat(flat(n, side, y), side, x), inputs, i)
                                                : flat(flat(flat(n, inputs, i), side, y), side, x));
    const Expr *weight =
        element(rig, DP_FLOAT32, c.inputs * c.outputs * WINDOW * WINDOW,
                c.channels_last ? flat(flat(tap, inputs, i), outputs, o)
                                : flat(flat(o, inputs, i), times(window, window), tap));
    const Expr *sum = times(
        expr_when(bit_and(within(y, side), within(x, side)), pixel, real_like(pixel, 0)), weight);
    sum = c.channels_last ? expr_reduce(EXPR_ADD, i, inputs, sum) : sum;
    sum = expr_reduce(EXPR_ADD, down, window, expr_reduce(EXPR_ADD, across, window, sum));
    sum = c.channels_last ? sum : expr_reduce(EXPR_ADD, i, inputs, sum);
    Kernel kernel = {STAGE_MAP, .extents = {fixed(rig, BATCH), small, small, small}, .body = sum};
    kernel.extents[o->value] = outputs;
    rig_add(rig, "convolution", kernel,
            (size_t)(BATCH * c.outputs * (c.side / c.stride) * (c.side / c.stride)));
}

static void add_convolutions(Rig *rig) {
    static const Convolution CONVOLUTIONS[] = {
        {4, 1, 16, 16, true, 0}, {6, 2, 19, 9, true, UNKNOWN}, {5, 1, 3, 20, true, 0},
        {7, 1, 15, 5, false, 0}, {16, 1, 1, 7, false, 0},      {38, 2, 1, 5, false, UNKNOWN},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CONVOLUTIONS); i++)
        add_convolution(rig, CONVOLUTIONS[i]);
}
ON_EVERY_TARGET(convolutions)

/* A batch of transposes, each with a bias along its new rows. */
static void add_transposes(Rig *rig) {
    static const struct {
        DpDType dtype;
        int rows, columns;
        unsigned flags;
    } CASES[] = {{DP_FLOAT32, 32, 16, 0},
                 {DP_FLOAT32, 17, 47, 0},
                 {DP_FLOAT16, 64, 33, UNKNOWN},
                 {DP_BFLOAT16, 19, 1, UNKNOWN},
                 {DP_INT32, 16, 0, UNKNOWN}};
    enum { BATCH = 3 };
    for (size_t k = 0; k < G_N_ELEMENTS(CASES); k++) {
        int64_t count = (int64_t)BATCH * CASES[k].rows * CASES[k].columns;
        const Expr *rows = fixed(rig, CASES[k].rows);
        const Expr *columns = size_of(rig, CASES[k].columns, CASES[k].flags);
        const Expr *j = variable(rig, 2);
        const Expr *body =
            element(rig, CASES[k].dtype, count,
                    flat(flat(variable(rig, 0), columns, j), rows, variable(rig, 1)));
        body = plus(body, element(rig, CASES[k].dtype, CASES[k].columns, j));
        rig_add(rig, "transpose",
                (Kernel){STAGE_MAP, .extents = {fixed(rig, BATCH), rows, columns}, .body = body},
                (size_t)count);
    }
}
ON_TARGET(transposes, on_cpu, RIG_CPU)
ON_TARGET(transposes, on_oldest_cpu, RIG_OLDEST_CPU)

/* Costly, and yet exact. */
static const Expr *term(const Expr *x, const Expr *peak) {
    x = minus(x, peak);
    for (int i = 1; i < 9; i++)
        x = maximum_int(minus_int(times_int(x, -1), i % 3), -20 - i);
    return x;
}

/* Shaped like softmax: term(x) + sum(term(x)) along rows. That takes the interpreter cubic time, so
 * long rows have a cheaper form. */
static void add_row_kernel(Rig *rig, int64_t length, unsigned flags, bool is_costly) {
    enum { ROWS = 2 };
    const Expr *extent = size_of(rig, length, flags);
    uint64_t input = rig_small_input(rig, DP_FLOAT32, (size_t)(ROWS * length));
    const Expr *x[3];
    const Expr *at[] = {variable(rig, 1), variable(rig, REDUCED), variable(rig, REDUCED + 1)};
    for (int i = 0; i < 3; i++)
        x[i] = rig_load(rig, input, flat(variable(rig, 0), extent, at[i]));
    const Expr *peak = expr_reduce(EXPR_MAXIMUM, at[1], extent, x[1]);
    const Expr *total = expr_reduce(EXPR_ADD, at[2], extent, is_costly ? term(x[2], peak) : x[2]);
    rig_add(rig, "rows",
            (Kernel){STAGE_MAP, .extents = {size_of(rig, ROWS, flags), extent},
                     .body = plus(is_costly ? term(x[0], peak) : minus(x[0], peak), total)},
            (size_t)(ROWS * length));
}

static void add_rows(Rig *rig) {
    static const int64_t LENGTHS[] = {0, 3, 64, 77, 300};
    add_row_kernel(rig, 1030, 0, false);
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(LENGTHS); i++)
        add_row_kernel(rig, LENGTHS[i / 2], i % 2 ? UNKNOWN : 0, LENGTHS[i / 2] < 100);
}
ON_EVERY_TARGET(rows)

/* The first step of a long reduction: one sum for each chunk, of which the last is short. */
static void add_chunks(Rig *rig) {
    enum { CHUNK = 2100, COUNT = 4, LENGTH = (COUNT - 1) * CHUNK + 45 };
    for (unsigned flags = 0; flags <= UNKNOWN; flags += UNKNOWN) {
        const Expr *chunk = size_of(rig, CHUNK, flags);
        const Expr *start = times(variable(rig, 0), chunk);
        const Expr *k = variable(rig, REDUCED);
        const Expr *sum =
            expr_reduce(EXPR_ADD, k, minimum(chunk, minus(size_of(rig, LENGTH, flags), start)),
                        element(rig, DP_FLOAT32, LENGTH, plus(start, k)));
        rig_add(rig, "chunks",
                (Kernel){STAGE_MAP, .extents = {size_of(rig, COUNT, flags)}, .body = sum}, COUNT);
    }
}
ON_EVERY_TARGET(chunks)

#include "kernel/loops.h"

#include "ir/formula/sizes.h"
#include "kernel/affine.h"
#include "kernel/lane_pattern.h"

/* Shuffles do better than a loop that is no longer than this. */
enum { LONGEST_SHUFFLED = 4 };

enum { SMALLEST_TILED_GROUP = 8 };

static bool divides(const Expr *part, const Expr *index) {
    return (part->kind == EXPR_DIVIDE || part->kind == EXPR_REMAINDER) &&
           part->operands[0] == index && part->operands[1]->is_size;
}

/* The one length that the variable is divided by, or NULL. */
static const Expr *find_divisor(const Expr *body, const Expr *index) {
    g_autoptr(GPtrArray) parts = expr_parts(&body, 1);
    const Expr *divisor = NULL;
    for (guint i = 0; i < parts->len; i++) {
        const Expr *part = parts->pdata[i];
        if (!divides(part, index))
            continue;
        if (divisor && divisor != part->operands[1])
            return NULL;
        divisor = part->operands[1];
    }
    return divisor;
}

typedef struct {
    const Expr *outer; /* which has the number of the variable that is split */
    const Expr *inner;
    const Expr *length;
} AxisSplit;

static const Expr *put_split(ExprRewrite *rewrite, const Expr *expr) {
    const AxisSplit *split = rewrite->data;
    if (divides(expr, split->outer))
        return expr->kind == EXPR_DIVIDE ? split->outer : split->inner;
    if (expr == split->outer)
        return plus(times(split->outer, split->length), split->inner);
    return expr->is_size ? expr : NULL;
}

/* The kernel with two loops in place of one, of which the inner has that `length`. */
static Kernel with_axis_split(Kernel kernel, int axis, const Expr *count, const Expr *length) {
    ExprPool *pool = kernel.body->pool;
    const Expr *later[MAX_INDICES] = {0};
    for (int from = kernel.rank++ - 1; from > axis; from--) {
        later[from] = expr_index(pool, from + 1);
        kernel.extents[from + 1] = kernel.extents[from];
    }
    AxisSplit split = {expr_index(pool, axis), expr_index(pool, axis + 1), length};
    g_auto(ExprRewrite) rewrite = {.rule = put_split, .data = &split, .pool = pool};
    kernel.body = expr_rewrite(&rewrite, expr_substitute(kernel.body, later));
    kernel.extents[axis] = count;
    kernel.extents[axis + 1] = length;
    return kernel;
}

void kernel_split_last_axis(Kernel *kernel) {
    int last = kernel->rank - 1;
    ExprPool *pool = kernel->body->pool;
    const Expr *length = find_divisor(kernel->body, expr_index(pool, last));
    Contraction matmul;
    if (!length || kernel->rank == DP_MAX_RANK || length->bounds.high <= LONGEST_SHUFFLED ||
        contraction_find(kernel, &matmul))
        return;
    const Expr *count = size_cancel(kernel->extents[last], length);
    if (count)
        *kernel = with_axis_split(*kernel, last, count, length);
}

typedef struct {
    const Expr *outer;
    const Expr *inner;
    const Expr *length; /* of the inner loop */
    bool is_even;
} LoopPair;

static const Expr *check_evenness(ExprRewrite *rewrite, const Expr *expr) {
    LoopPair *pair = rewrite->data;
    if (!(expr->indices & (pair->outer->indices | pair->inner->indices)))
        return expr;
    if (expr->kind != EXPR_LOAD) {
        pair->is_even &= expr->kind != EXPR_INDEX;
        return NULL;
    }
    const Expr *step = affine_stride(expr->operands[0], pair->inner);
    pair->is_even &= step && step->is_size &&
                     affine_stride(expr->operands[0], pair->outer) == times(step, pair->length);
    return expr;
}

/* Whether the inner variable could run on past its loop, and read what the outer one does. */
static bool steps_evenly(const Expr *body, LoopPair pair) {
    pair.is_even = true;
    g_auto(ExprRewrite) rewrite = {.rule = check_evenness, .data = &pair, .pool = body->pool};
    expr_rewrite(&rewrite, body);
    return pair.is_even;
}

/* NULL if the inner loop fills the lanes by itself, or if one sum of it all would be inaccurate. A
 * chunk's extent keeps its form, the minimum of its length and of what is left. */
static const Expr *merged_extent(const Expr *outer, const Expr *inner) {
    enum { LONGEST_INNER = 128, LONGEST_MERGED = 4096 };
    bool is_chunk = outer->kind == EXPR_MINIMUM && outer->indices;
    const Expr *longest = times(is_chunk ? outer->operands[0] : outer, inner);
    if (inner->bounds.high > LONGEST_INNER || longest->bounds.high > LONGEST_MERGED)
        return NULL;
    return is_chunk ? minimum(longest, times(outer->operands[1], inner)) : longest;
}

static const Expr *merge_reductions(ExprRewrite *rewrite, const Expr *expr) {
    if (expr->is_size)
        return expr;
    expr = expr_rewrite_operands(rewrite, expr);
    if (expr->kind != EXPR_REDUCE || expr->value == EXPR_BISECT)
        return expr;
    const Expr *nested = expr->operands[2];
    if (nested->kind != EXPR_REDUCE || nested->value != expr->value)
        return expr;
    LoopPair pair = {expr->operands[0], nested->operands[0], .length = nested->operands[1]};
    const Expr *extent = merged_extent(expr->operands[1], pair.length);
    if (!extent || !steps_evenly(nested->operands[2], pair))
        return expr;
    return expr_reduce((ExprKind)expr->value, pair.inner, extent,
                       expr_with_index(nested->operands[2], pair.outer, int_like(pair.outer, 0)));
}

/* The kernel with one loop in place of its last two. */
static Kernel with_last_axes_merged(Kernel kernel) {
    int last = kernel.rank - 1;
    const Expr *length = kernel.extents[last];
    const Expr *index = expr_index(length->pool, last - 1);
    const Expr *replacements[MAX_INDICES] = {0};
    replacements[last - 1] = divide(index, length);
    replacements[last] = modulo(index, length);
    kernel.body = expr_substitute(kernel.body, replacements);
    kernel.extents[last - 1] = times(kernel.extents[last - 1], length);
    kernel.extents[--kernel.rank] = NULL;
    return kernel;
}

static void merge_last_axes(Kernel *kernel) {
    const Expr *length = kernel->extents[kernel->rank - 1];
    if (kernel->rank < 2 || !(expr_is(length, 2) || expr_is(length, LONGEST_SHUFFLED)))
        return;
    Kernel merged = with_last_axes_merged(*kernel);
    Spread spread = {expr_index(length->pool, merged.rank - 1), HOST_LANES, HOST_LANES};
    if (!lane_pattern_count_gathers(merged.body, spread))
        *kernel = merged;
}

/* Columns that fit one vector together, as the phases of a few planes do, are stored as one. */
static void merge_columns(Kernel *kernel, const Axes *columns) {
    if (!expr_is_constant(columns->count) || expr_value(columns->count) < 1 ||
        expr_value(columns->count) > HOST_LANES ||
        (int)columns->indices[0]->value != kernel->rank - columns->rank)
        return;
    for (int axis = 1; axis < columns->rank; axis++)
        *kernel = with_last_axes_merged(*kernel);
}

void kernel_merge_short_loops(Kernel *kernel) {
    Contraction matmul;
    if (contraction_find(kernel, &matmul)) {
        if (matmul.depth.rank > 1)
            merge_columns(kernel, &matmul.columns);
        return;
    }
    g_auto(ExprRewrite) rewrite = {.rule = merge_reductions, .pool = kernel->body->pool};
    kernel->body = expr_rewrite(&rewrite, kernel->body);
    merge_last_axes(kernel);
}

static bool is_convolution(const Kernel *kernel, Contraction *matmul) {
    return contraction_find(kernel, matmul) && matmul->depth.rank > 1;
}

static void split_groups(Kernel *kernel, int axis) {
    const Expr *index = expr_index(kernel->body->pool, axis);
    const Expr *extent = kernel->extents[axis];
    const Expr *length = find_divisor(kernel->body, index);
    if (!length || !expr_is_constant(length) || !expr_is_constant(extent) ||
        expr_value(length) < SMALLEST_TILED_GROUP || expr_value(extent) % expr_value(length))
        return;
    Kernel split = with_axis_split(*kernel, axis, divide(extent, length), length);
    Contraction matmul;
    if (is_convolution(&split, &matmul) && matmul.batch.rank == 1 &&
        matmul.batch.indices[0] == index)
        *kernel = split;
}

/* Whether the body has sums within sums, as only windows do. It is quick to tell. */
static bool nests_sums(const Expr *body) {
    g_autoptr(GPtrArray) parts = expr_certain_parts(body);
    for (guint i = 0; i < parts->len; i++) {
        const Expr *part = parts->pdata[i];
        if (part->kind == EXPR_REDUCE && part->operands[2]->kind == EXPR_REDUCE)
            return true;
    }
    return false;
}

void kernel_restate_convolution(Kernel *kernel) {
    if (!nests_sums(kernel->body))
        return;
    for (int axis = kernel->rank; axis-- > 0 && kernel->rank < DP_MAX_RANK;)
        split_groups(kernel, axis);
    Contraction matmul;
    if (!is_convolution(kernel, &matmul) || !matmul.rows.rank)
        return;
    g_auto(ExprRewrite) rewrite = {.rule = merge_reductions, .pool = kernel->body->pool};
    kernel->body = expr_rewrite(&rewrite, kernel->body);
}

#include "kernel/dots.h"

#include "ir/formula/algebra.h"
#include "kernel/match/blocks.h"
#include "kernel/schedule.h"

enum { WIDEST_LOAD = 16, LONGEST_RUN = 16, USUAL_COLUMNS = 8, ENOUGH_BLOCKS = 256 };

/* The bytes of the narrowest element that the factor loads. */
static unsigned narrowest_load(const Expr *factor) {
    g_autoptr(GPtrArray) parts = expr_parts(&factor, 1);
    size_t bytes = sizeof(double);
    for (guint i = 0; i < parts->len; i++)
        if (((const Expr *)parts->pdata[i])->kind == EXPR_LOAD)
            bytes = MIN(bytes, dp_dtype_size(((const Expr *)parts->pdata[i])->dtype));
    return (unsigned)bytes;
}

/* No run leaves the depth, or its block of the weight. */
static unsigned choose_run(const Contraction *matmul) {
    unsigned run = MIN(WIDEST_LOAD / narrowest_load(matmul->right), LONGEST_RUN);
    while (run > 1 && (!expr_is(modulo_int(matmul->depth.count, run), 0) ||
                       contraction_block_length(matmul) % run))
        run /= 2;
    return run;
}

Dots dots_choose(const Contraction *matmul) {
    Dots dots = {choose_run(matmul), CUDA_BLOCK_THREADS, USUAL_COLUMNS};
    while (dots.team > WARP_THREADS && matmul->depth.count->bounds.low / dots.run < dots.team)
        dots.team /= 2;
    if (dots.run == LONGEST_RUN)
        dots.columns = MOST_TEAM_COLUMNS;
    while (dots.columns > 1 &&
           matmul->columns.count->bounds.high / dots_block_columns(dots) < ENOUGH_BLOCKS)
        dots.columns /= 2;
    return dots;
}

typedef struct {
    const Expr *varying;
    const Expr *scale;
} SplitProduct;

static void split_product(const Expr *expr, const Expr *step, SplitProduct *split) {
    bool is_cast =
        expr->kind == EXPR_CAST && computing_dtype(expr->operands[0]->dtype) == DP_FLOAT32;
    if (!(expr->indices & step->indices)) {
        split->scale = times(split->scale, expr_cast(expr, DP_FLOAT32));
    } else if (is_cast) {
        split_product(expr->operands[0], step, split);
    } else if (expr->kind == EXPR_MULTIPLY) {
        split_product(expr->operands[0], step, split);
        split_product(expr->operands[1], step, split);
    } else if (expr->kind == EXPR_DIVIDE && !(expr->operands[1]->indices & step->indices)) {
        split_product(expr->operands[0], step, split);
        split->scale = divide(split->scale, expr_cast(expr->operands[1], DP_FLOAT32));
    } else {
        split->varying = times(split->varying, expr_cast(expr, DP_FLOAT32));
    }
}

const Expr *dots_take_scale(const Expr **product, const Expr *step) {
    if ((*product)->dtype != DP_FLOAT32)
        return NULL;
    const Expr *one = expr_real(step->pool, DP_FLOAT32, 1);
    SplitProduct split = {one, one};
    split_product(*product, step, &split);
    if (!expr_contains(split.scale, EXPR_REDUCE) || expr_contains(split.varying, EXPR_REDUCE))
        return NULL;
    *product = split.varying;
    return split.scale;
}

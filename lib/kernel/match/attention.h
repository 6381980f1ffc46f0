/* Finds attention in a kernel: a contraction whose left factor is a softmax along its depth.
 *
 *     dot    = sum over the features of query * key
 *     score  = any expression that always needs the dot, such as dot * scale + mask
 *     weight = exp(score - maximum) / total, with the row maximum and the total taken over all keys
 *     sum    = sum over the keys of weight * value
 *
 * The three reductions over the keys have the same variable, so the score is one expression. */
#ifndef DP_KERNEL_MATCH_ATTENTION_H
#define DP_KERNEL_MATCH_ATTENTION_H

#include "kernel/match/contraction.h"

/* A tile holds whole heads, of up to one of these sizes, and moves them four numbers at a time. */
enum { NARROW_HEAD = 32, WIDE_HEAD = 64, HEAD_LANES = 4 };

/* A short tile has so many queries, and a tall one so many outputs. */
enum { SHORT_TILE_ROWS = 16, TALL_TILE_OUTPUTS = 4096 };

typedef struct {
    Contraction matmul; /* rows are queries, the depth is keys, and `right` is the value */
    const Expr *score;
    const Expr *dot;
    const Expr *query;
    const Expr *key;
    Axes features;
    const Expr *fully_masked; /* holds for a query whose weights are replaced by zeros */
    bool zeroes_nan;          /* so are weights that are NaN */
    unsigned width;           /* NARROW_HEAD or WIDE_HEAD */
} Attention;

/* Whether `expr` has the form and the type of the dot or of the sum. */
bool is_sum_of_products(const Expr *expr);

/* Looks in the body of a map over `axes`, whether or not its elementary functions are expanded.
 * Fails for sizes that suit no tile. */
bool attention_find(const Expr *body, const Axes *axes, Attention *attention);

#endif

/* Finds attention in a kernel: a contraction whose left factor is a softmax along its depth.
 *
 *     dot    = sum over the features of query * key
 *     score  = any expression that always needs the dot, such as dot * scale + mask
 *     weight = exp(score - maximum) / total, with the row maximum and the total taken over all keys
 *     sum    = sum over the keys of weight * value
 *
 * The three reductions over the keys have the same variable, so the score is one expression.
 *
 * If the queries, keys and values are of one 16-bit type, and the weights are rounded to it, tensor
 * cores do both sums. They also do in TF32. Such a kernel, and any on the host, may also have the
 * forms that the constructors below make. */
#ifndef DP_KERNEL_MATCH_ATTENTION_H
#define DP_KERNEL_MATCH_ATTENTION_H

#include "kernel/match/contraction.h"

/* In float32 on CUDA, a tile holds whole heads, of up to one of these sizes, and moves them four
 * numbers at a time. */
enum { NARROW_HEAD = 32, WIDE_HEAD = 64, HEAD_LANES = 4 };

/* A short tile has so many queries, and a tall one so many outputs. */
enum { SHORT_TILE_ROWS = 16, TALL_TILE_OUTPUTS = 4096 };

/* The same limits on tensor cores, where there is one height of tile. A chunk has at most so many
 * keys.
 */
enum { WIDEST_HALF_HEAD = 256, HALF_HEAD_LANES = 8, HALF_TILE_ROWS = 128, HALF_CHUNK_KEYS = 64 };

/* On the host, an item has so many queries. Up to so many, they read the keys as those lie. */
enum { WIDEST_HOST_HEAD = 256, HOST_ITEM_QUERIES = 24, MOST_THIN_QUERIES = 8 };

/* The variables of the reductions, until fusion renumbers them. */
enum { KEY_VARIABLE = DP_MAX_RANK, FEATURE_VARIABLE, SPLIT_VARIABLE };

/* After its columns, the output for a split of the keys has these two. */
enum { SPLIT_ROW_MAX, SPLIT_TOTAL, SPLIT_STATISTICS };

/* The keys that a query can see. All others score minus infinity, and need not be visited. */
typedef struct {
    const Expr *first;
    const Expr *end;
} KeyRange;

typedef enum { ATTENTION_ON_HOST, ATTENTION_ON_CUDA, ATTENTION_IN_TF32 } AttentionTarget;

static inline AttentionTarget attention_target(bool on_host, bool allows_tf32) {
    return on_host ? ATTENTION_ON_HOST : allows_tf32 ? ATTENTION_IN_TF32 : ATTENTION_ON_CUDA;
}

typedef struct {
    Contraction matmul; /* rows are queries, the depth is keys, and `right` is the value */
    bool on_host;
    bool allows_tf32;
    DpDType dtype;     /* of the query, the key and the value */
    const Expr *score; /* within the range */
    const Expr *dot;
    const Expr *query;
    const Expr *key;
    Axes features;
    const Expr *row_max;
    const Expr *total;
    const Expr *fully_masked; /* holds for a query whose weights are replaced by zeros */
    bool zeroes_nan;          /* so are weights that are NaN */
    unsigned width;           /* in float32 on CUDA: NARROW_HEAD or WIDE_HEAD */

    /* The rest is for kernels that have ranges. */
    KeyRange range;
    const Expr *is_plain;    /* holds for a query whose mask does nothing within its range */
    const Expr *plain_score; /* which is then its score */
    /* Heads that share their keys and values are rows of one matrix. The kernel's variable `head`
     * is then no axis of `matmul`, but equals `head_position`. NULL if there are none. */
    const Expr *head;
    const Expr *head_position;
    const Expr *statistics; /* of a kernel that does splits: what follows the columns; else NULL */
    const Expr *is_split;   /* an earlier kernel has done the work, and left only this: */
    const Expr *merged;
} Attention;

static inline bool attention_uses_tensor_cores(const Attention *attention) {
    return !attention->on_host && (attention->dtype != DP_FLOAT32 || attention->allows_tf32);
}

/* Whether its kernel can keep to ranges of keys, and take grouped heads together. */
static inline bool attention_has_ranges(const Attention *attention) {
    return attention->on_host || attention_uses_tensor_cores(attention);
}

/* Whether `expr` has the form and the type of the dot or of the sum. */
bool is_sum_of_products(const Expr *expr);

/* The 16-bit number that `factor` widens, or else `factor`. */
const Expr *narrow_factor(const Expr *factor);

/* A float32 `weight`, rounded to `half` and widened again. */
const Expr *attention_round_weight(const Expr *weight, DpDType half);

const Expr *attention_limit_score(const Expr *score, const Expr *key_index, KeyRange range);

/* The body of a kernel that does splits, whose last variable `column` counts on past the sums. */
const Expr *attention_append_statistics(const Attention *attention, const Expr *column);

/* Whether the rows of one matrix may see different numbers of keys, as under a causal mask. */
bool attention_is_uneven(const Attention *attention);

/* Looks in the body of a map over `axes`, whether or not its elementary functions are expanded.
 * Fails for sizes that suit no tile. */
bool attention_find(const Expr *body, const Axes *axes, AttentionTarget target,
                    Attention *attention);

#endif

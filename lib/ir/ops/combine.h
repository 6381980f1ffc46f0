/* Combining many elements: reductions, prefix sums and compaction.
 *
 * A kernel gives each element of a reduction, and each row of a scan, to one thread. These split
 * long axes into several stages, so that the work runs in parallel and sums stay accurate. */
#ifndef DP_IR_OPS_COMBINE_H
#define DP_IR_OPS_COMBINE_H

#include "ir/ops/define.h"

typedef struct {
    AxisSet axes;
    bool keeps_axes;     /* the result has them with size 1, instead of lacking them */
    bool has_short_rows; /* an unknown last axis is more likely a sequence than a whole data set */
} Reduction;

/* How many elements go into each result. */
const Expr *reduced_count(const OperatorCall *call, const Shape *shape, AxisSet axes);

/* `combiner` is one that expr_reduce() takes. */
const Stage *add_reduction(OperatorCall *call, const Stage *input, ExprKind combiner,
                           Reduction reduction);
const Stage *add_mean(OperatorCall *call, const Stage *input, Reduction reduction);

/* An element in parts that are summed separately, so that 2^31 integers add up without overflow.
 * A float stays as it is, a narrow integer becomes int64, and a 64-bit one is cut in two. */
typedef struct {
    const Expr *low;
    const Expr *high; /* counts in units of 2^32; may be NULL */
} Summands;

Summands summands_of(const Expr *element);

/* The mean of `count` elements of type `dtype`, given the totals of their summands. That of
 * integers is truncated. */
const Expr *mean_of(Summands totals, const Expr *count, DpDType dtype);

/* Inclusive, along the last axis. The rank must be from 1 to DP_MAX_RANK - 1. */
const Stage *add_prefix_sum(OperatorCall *call, const Stage *input);

/* For bool of shape (rows, n): how many are true up to and including each element, in int32. */
const Stage *add_running_count(OperatorCall *call, const Stage *flags);

typedef struct {
    const Stage *counts;  /* int32 (rows): how many are true */
    const Stage *sources; /* int32 (rows, n): their columns in order, then -1 */
} Compaction;

/* For bool of shape (rows, n). */
Compaction add_compaction(OperatorCall *call, const Stage *flags);

#endif

/* Sorting, as a merge sort whose levels are maps: each element of a merged run finds itself by a
 * binary search. That is O(n log^2 n) work in log n launches, each with a thread per element.
 * Short runs are first sorted by counting, which saves the launches of their levels.
 *
 * The host has few threads, and starts with heaps instead. They do all the work for a short row or
 * a small part of a long one, and otherwise sort short runs, which it merges in order. */
#ifndef DP_IR_OPS_SORT_H
#define DP_IR_OPS_SORT_H

#include "ir/ops/define.h"

/* Sorts along the last axis, and gives the int64 indices of the first `count` elements, which is at
 * most their number. Equal keys keep their order, and NaN is above every number. */
const Stage *add_sorted_order(OperatorCall *call, const Stage *keys, bool descending,
                              const Expr *count);

#endif

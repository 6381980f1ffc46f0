/* Greedy non-maximum suppression, among rows of boxes that are sorted with the best first. A box
 * survives unless a better survivor overlaps it too much, as measured by intersection over
 * union. */
#ifndef DP_IR_OPS_NMS_H
#define DP_IR_OPS_NMS_H

#include "ir/ops/define.h"

typedef struct {
    const Stage *boxes;  /* (rows, boxes, fields) */
    int64_t coordinates; /* the first of four fields: two opposite corners, in either order */
    int64_t class;       /* a field, or negative. A box of a negative class suppresses nothing */
    bool across_classes;
    const Expr *threshold; /* of intersection over union */
    bool at_threshold;     /* reaching it is enough */
    const Expr *limit;     /* on the survivors in a row; negative for none */
} NmsOptions;

/* Of the `candidates`, which are bool (rows, boxes), those that no surviving one suppresses. Right
 * only until a row has reached the limit. */
const Stage *add_survivors(OperatorCall *call, const NmsOptions *options, const Stage *candidates);

#endif

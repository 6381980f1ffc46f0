/* Partial evaluation of small tensors, such as shapes, whose elements follow from sizes and
 * constants alone. It lets a shape that a program computes keep its symbols.
 *
 * A known element is a short expression with no loads and no loop variables. A stage learns its
 * own as it is added, from those of the stages that it reads, so no chain is walked twice. */
#ifndef DP_IR_FORMULA_KNOWN_H
#define DP_IR_FORMULA_KNOWN_H

#include "ir/formula/formula.h"

/* Enough for two bounds on every axis. */
enum { MAX_KNOWN_ELEMENTS = 2 * DP_MAX_RANK };

/* For formula_add(): what the stage's `known` should be. */
const Expr *const *stage_find_known(const Stage *stage);

/* The element at a flat position, or NULL. */
const Expr *stage_known_element(const Stage *stage, int64_t position);

/* The same as a size, or NULL. Arithmetic on sizes in int32 is redone in int64. */
const Expr *stage_known_size(const Stage *stage, int64_t position);

/* A body for a map of the stage's shape that reads no memory, or NULL unless all is known. */
const Expr *stage_known_body(const Stage *stage);

#endif

/* An operator's stages for operands of given extents, and the numbers that its sizes then take. */
#ifndef DP_PLANNER_MODULE_ESTIMATE_INSTANCE_H
#define DP_PLANNER_MODULE_ESTIMATE_INSTANCE_H

#include "ir/module.h"
#include "planner/module/estimate/extent.h"

/* The first `call.operand_count` stages are the operands. As in lowering, their unknown dimensions
 * are symbols. If the operator refuses them, there are no results. */
typedef struct {
    Formula formula;
    OperatorCall call;
    GHashTable *symbols; /* to the Range of each */
    uint32_t unknown_size;
    uint32_t number; /* for the owner's side tables */
} Instance;

/* `operands` is a tuple. Borrows it and `pool`. */
Instance *instance_of_call(ExprPool *pool, const Node *node, const Extent *operands,
                           uint32_t unknown_size);
void instance_free(Instance *instance);

/* Whether its sizes and its work are the same whatever its operands hold. */
bool instance_is_oblivious(const Instance *instance);

/* The most that an integer expression of one of its stages can be. Where nothing bounds it, the
 * sizes that it reads from data take the unknown size. `stage` may be NULL for a size. */
double instance_most(const Instance *instance, const Stage *stage, const Expr *expr);

/* Whether no dimension of its results takes the unknown size. */
bool instance_bounds_results(const Instance *instance);

/* The least that it can be, which may be minus infinity. */
double instance_least(const Instance *instance, const Stage *stage, const Expr *expr);

/* The product of the most that each dimension can be. */
double instance_count(const Instance *instance, const Shape *shape);

/* Of its results, which have `type`. */
const Extent *instance_extent(const Instance *instance, Extents *extents, const Type *type);

#endif

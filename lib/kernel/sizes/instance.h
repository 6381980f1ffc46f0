/* An operator's stages for operands of given extents, and the numbers that its sizes then take. */
#ifndef DP_KERNEL_SIZES_INSTANCE_H
#define DP_KERNEL_SIZES_INSTANCE_H

#include "ir/module.h"
#include "kernel/sizes/extent.h"
#include "kernel/sizes/ranges.h"

/* The first `call.operand_count` stages are the operands. As in lowering, their unknown dimensions
 * are symbols. If the operator refuses them, there are no results. */
typedef struct {
    Formula formula;
    OperatorCall call;
    Ranges *ranges;
} Instance;

/* `operands` is a tuple. Borrows it and `pool`. */
Instance *instance_of_call(ExprPool *pool, const Node *node, const Extent *operands,
                           uint32_t unknown_size);
void instance_free(Instance *instance);

/* Whether its sizes and its work are the same whatever its operands hold. */
bool instance_is_oblivious(const Instance *instance);

/* Whether no dimension of its results takes the unknown size. */
bool instance_bounds_results(const Instance *instance);

/* Of its results, which have `type`. */
const Extent *instance_extent(const Instance *instance, Extents *extents, const Type *type);

#endif

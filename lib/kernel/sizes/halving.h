/* Loops that halve their range, as ONNX loops with scan outputs and the recurrent layers do:
 *
 *     fn loop(start, end, state...) {
 *         if (end - start < 2) { one trip }
 *         else { loop(start, middle, ...) and loop(middle, end, ...), joined }
 *     }
 *
 * Taken as any other recursion, all their trips would count as alive at once, and their stacks
 * would have no bound. */
#ifndef DP_KERNEL_SIZES_HALVING_H
#define DP_KERNEL_SIZES_HALVING_H

#include "ir/module.h"

typedef struct {
    bool found;
    NodeId start; /* the arguments of the one call from outside */
    NodeId end;
    NodeId first_half; /* its first call of itself */
    NodeId result;
    const Type *whole;  /* of that */
    const Type *single; /* of the result of one trip */
    uint32_t trips;     /* for whoever knows the sizes to fill in */
    bool counted;       /* those trips follow from the sizes, and are not assumed */
} Halving;

/* By function, for g_free(). `callees` is from module_find_callees(). */
Halving *halvings_find(const DpModule *module, const FunctionId *callees);

/* Whether that field of the result, or the result if it is no tuple, has a slice for each trip. */
bool halving_stacks(const Halving *loop, uint32_t field);

/* The most calls of it that are under way at once. */
static inline uint32_t halving_depth(const Halving *loop) {
    return g_bit_storage(loop->trips) + 1;
}

#endif

/* The loop node: loop(body, count, condition, state...).
 *
 * It makes trips while the condition holds, and at most `count` of them. Each calls the body, which
 * maps (trip, state...) to the tuple (condition, state..., slices...). The node's value is the
 * tuple (state..., stacks...), where a stack holds one slice of each trip along a new first axis.
 *
 * The body is a NODE_FUNCTION of the loop's own block that nothing else uses. So a function is the
 * body of at most one loop, and lowering can make the function itself go round. */
#ifndef DP_IR_LOOP_H
#define DP_IR_LOOP_H

#include "ir/module.h"

static inline FunctionId loop_function(const DpModule *module, NodeId loop) {
    return module_node(module, module_operand(module, loop, LOOP_BODY))->function;
}

static inline const Block *loop_body(const DpModule *module, NodeId loop) {
    return module_body(module, loop_function(module, loop));
}

static inline uint32_t loop_state_count(const DpModule *module, NodeId loop) {
    return module_node(module, loop)->operand_count - LOOP_STATE;
}

/* The body's parameter that numbers the trips from 0. */
static inline NodeId loop_trip(const DpModule *module, NodeId loop) {
    return ids_at(loop_body(module, loop)->nodes, 0);
}

static inline NodeId loop_state_parameter(const DpModule *module, NodeId loop, uint32_t index) {
    return ids_at(loop_body(module, loop)->nodes, 1 + index);
}

/* The node that says on which device a field of the body's result is: the field's own, or the whole
 * result if that is not put together in the body, in which case it is on one device. */
NodeId loop_yield(const DpModule *module, NodeId loop, uint32_t field);

/* Whether the body may end the loop before its count. */
bool loop_may_stop(const DpModule *module, NodeId loop);

/* The type of a stack of such slices, or NULL if they cannot be stacked. */
const Type *loop_stack_type(Store *store, const Type *slice);

/* By function: the loop whose body it is, or NO_ID. For g_free(). */
NodeId *module_find_loops(const DpModule *module);

/* A loop that has no body of its own, or NO_ID. The functions above need there to be none. */
NodeId module_find_bodiless_loop(const DpModule *module);

#endif

#include "ir/loop.h"

NodeId loop_yield(const DpModule *module, NodeId loop, uint32_t field) {
    NodeId result = loop_body(module, loop)->result;
    return module_node(module, result)->kind == NODE_TUPLE ? module_operand(module, result, field)
                                                           : result;
}

bool loop_may_stop(const DpModule *module, NodeId loop) {
    const Type *condition = module_node(module, loop_body(module, loop)->result)->type->parts[0];
    return !condition->known || !condition->known[0] || !expr_is(condition->known[0], true);
}

const Type *loop_stack_type(Store *store, const Type *slice) {
    if (slice->kind != TYPE_TENSOR || slice->count == DP_MAX_RANK)
        return NULL;
    int64_t dims[DP_MAX_RANK] = {DP_UNKNOWN_SIZE};
    for (uint32_t axis = 0; axis < slice->count; axis++)
        dims[axis + 1] = type_dim(slice, axis);
    return type_static_tensor(store, slice->dtype, slice->count + 1, dims);
}

NodeId *module_find_loops(const DpModule *module) {
    NodeId *loops = ids_unset(module->functions->len);
    for (NodeId id = 0; id < module->nodes->len; id++)
        if (module_node(module, id)->kind == NODE_LOOP)
            loops[loop_function(module, id)] = id;
    return loops;
}

NodeId module_find_bodiless_loop(const DpModule *module) {
    g_autofree uint8_t *uses = NULL;
    for (NodeId id = 0; id < module->nodes->len; id++) {
        if (module_node(module, id)->kind != NODE_LOOP)
            continue;
        uses = uses ? uses : module_count_uses(module);
        NodeId operand = module_operand(module, id, LOOP_BODY);
        const Node *body = module_node(module, operand);
        if (body->kind != NODE_FUNCTION || body->block != module_node(module, id)->block ||
            uses[operand] > 1 || module_function(module, body->function)->self != NO_ID)
            return id;
    }
    return NO_ID;
}

#include "ir/passes/wholes.h"

#include "ir/loop.h"
#include "ir/passes/analysis.h"

static NodeId find_whole(const DpModule *module, const NodeId *wholes, NodeId id) {
    const Node *node = module_node(module, id);
    if (node->kind != NODE_TUPLE || !node->operand_count)
        return id;
    NodeId whole = NO_ID;
    for (uint32_t i = 0; i < node->operand_count; i++) {
        NodeId operand = wholes[module_operand(module, id, i)];
        const Node *field = module_node(module, operand);
        if (field->kind != NODE_FIELD || field->field != i ||
            (i && module_operand(module, operand, 0) != whole))
            return id;
        whole = module_operand(module, operand, 0);
    }
    return types_alike(module_node(module, whole)->type, node->type) ? whole : id;
}

NodeId *module_find_wholes(const DpModule *module) {
    NodeId *wholes = ids_unset(module->nodes->len);
    for (NodeId id = 0; id < module->nodes->len; id++) {
        wholes[id] = find_whole(module, wholes, id);
        /* Only the fields of this tuple say where a loop's condition and slices are. */
        if (module_node(module, id)->kind == NODE_LOOP)
            wholes[loop_body(module, id)->result] = loop_body(module, id)->result;
    }
    return wholes;
}

#include "ir/text/annotations.h"

static bool is_elsewhere(const DpModule *module, NodeId operand, const Node *user) {
    DeviceId device = module_node(module, operand)->device;
    return device != user->device && device != DEVICE_ID_OPEN;
}

/* A host value that comes from no parameter may be a shape, which ties its users to nothing. */
static void annotate_planned(const DpModule *module, NodeId id, Annotation *all) {
    const Node *node = module_node(module, id);
    Annotation *own = &all[id];
    bool implied = node->kind <= NODE_FUNCTION || node_calls_first_operand(node) ||
                   node->kind == NODE_COPY || node->type->kind == TYPE_FUNCTION;
    own->anchors = implied && node->kind != NODE_CONSTANT;
    for (uint32_t i = 0; i < node->operand_count && !node_gives_shape(node); i++) {
        NodeId operand = module_operand(module, id, i);
        own->anchors |= all[operand].anchors && !node_reads_on_host(node, i) &&
                        !is_elsewhere(module, operand, node);
        if (node->kind == NODE_LET && module_node(module, operand)->kind == NODE_CONSTANT)
            all[operand].stated = true;
    }
    implied |= module->by_cost ? module_pin_for(module, node->type, node->device) == DEVICE_ID_OPEN
                               : own->anchors;
    own->stated = !implied && !node_gives_shape(node) && node->kind != NODE_LET;
    own->anchors |= own->stated && node->device != DEVICE_ID_HOST;
    /* A pass may leave a branch reading its condition on the host. In text, that takes a pin. */
    if (node->kind == NODE_IF || node->kind == NODE_MATCH) {
        NodeId subject = module_operand(module, id, 0);
        own->pins_subject = all[subject].anchors && is_elsewhere(module, subject, node);
    }
}

Annotation *annotations_choose(const DpModule *module) {
    Annotation *all = g_new0(Annotation, (size_t)module->nodes->len + 1);
    for (NodeId id = 0; id < module->nodes->len; id++) {
        const Node *node = module_node(module, id);
        if (module->planned)
            annotate_planned(module, id, all);
        else
            all[id].stated = node->kind != NODE_PARAMETER && node->kind != NODE_LET &&
                             node->device != DEVICE_ID_OPEN;
    }
    return all;
}

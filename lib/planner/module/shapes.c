#include "planner/module/shapes.h"

#include "ir/loop.h"

/* "As small as a shape": a little more than the highest rank. */
enum { MAX_SHAPE_ELEMENTS = 16 };

static bool is_small(const Type *type) {
    bool all = type->kind == TYPE_TUPLE && type->count;
    for (uint32_t i = 0; all && i < type->count; i++)
        all = is_small(type->parts[i]);
    int64_t count = type_element_count(type);
    return all || (count != DP_UNKNOWN_SIZE && count <= MAX_SHAPE_ELEMENTS);
}

static bool is_off_host(const DeviceTable *devices, DeviceId device) {
    return !device_compatible(device_table_get(devices, device), &HOST_DEVICE);
}

static bool *find_pinned_off_host(const DpModule *module, const DeviceTable *devices,
                                  const DeviceId *selected) {
    bool *pinned = g_new0(bool, (size_t)module->nodes->len + 1);
    for (NodeId id = module->nodes->len; id-- > 0;) {
        const Node *node = module_node(module, id);
        pinned[id] |= is_off_host(devices, node->device) || is_off_host(devices, selected[id]);
        bool annotates = node->kind == NODE_ON_DEVICE && is_off_host(devices, node->to);
        pinned[id] |= annotates;
        if ((annotates && node->constrain_body) ||
            (node->kind == NODE_COPY && is_off_host(devices, node->from)) ||
            (node->kind == NODE_LET && pinned[id]))
            pinned[module_operand(module, id, 0)] = true;
    }
    return pinned;
}

/* Whether an `if` only picks one of two shapes, and by a shape. */
static bool chooses_shape(const DpModule *module, NodeId id, const uint8_t *sorts) {
    const Node *node = module_node(module, id);
    bool all = node->type->kind == TYPE_TENSOR && is_small(node->type) &&
               sorts[module_operand(module, id, 0)] == SORT_SHAPE;
    for (BlockId arm = node->first_arm; all && arm != NO_ID;
         arm = module_block(module, arm)->next_arm) {
        NodeId result = module_block(module, arm)->result;
        all = sorts[result] == SORT_SHAPE || (sorts[result] == SORT_CONSTANT &&
                                              module_node(module, result)->kind == NODE_CONSTANT);
    }
    return all;
}

static Sort sort_of(const DpModule *module, NodeId id, const uint8_t *sorts) {
    const Node *node = module_node(module, id);
    if (node->kind == NODE_IF)
        return chooses_shape(module, id, sorts) ? SORT_SHAPE : SORT_DATA;
    bool computes = node->kind == NODE_OPERATOR || node->kind == NODE_TUPLE ||
                    node->kind == NODE_FIELD || node->kind == NODE_LET ||
                    node->kind == NODE_ON_DEVICE;
    if ((!computes && node->kind != NODE_CONSTANT) || !is_small(node->type))
        return SORT_DATA;
    bool is_size = node->kind == NODE_OPERATOR && (node->op->flags & OPERATOR_MAKES_SIZE);
    Sort sort = is_size ? SORT_SHAPE : SORT_CONSTANT;
    for (uint32_t i = 0; i < node->operand_count; i++) {
        Sort operand = sorts[module_operand(module, id, i)];
        if (node_reads_on_host(node, i))
            continue;
        if (operand == SORT_DATA &&
            module_node(module, module_operand(module, id, i))->kind != NODE_CONSTANT)
            return SORT_DATA;
        sort = MAX(sort, operand);
    }
    return sort;
}

typedef struct {
    bool on_host;
    bool elsewhere;
} Demand;

/* Arithmetic on constants that only shapes need is part of those shapes. */
static void pull_to_host(const DpModule *module, uint8_t *sorts) {
    g_autofree Demand *demands = g_new0(Demand, (size_t)module->nodes->len + 1);
    for (BlockId id = 0; id < module->blocks->len; id++)
        demands[module_block(module, id)->result].elsewhere = true;
    for (NodeId id = module->nodes->len; id-- > 0;) {
        const Node *node = module_node(module, id);
        bool only_on_host = demands[id].on_host && !demands[id].elsewhere;
        if (only_on_host && sorts[id] == SORT_CONSTANT)
            sorts[id] = SORT_SHAPE;
        if (only_on_host && node_is_main_parameter(module, node))
            sorts[id] = SORT_SHAPE_PARAMETER;
        for (uint32_t i = 0; i < node->operand_count && !node_gives_shape(node); i++) {
            Demand *demand = &demands[module_operand(module, id, i)];
            *(sorts[id] == SORT_SHAPE || node_reads_on_host(node, i) ? &demand->on_host
                                                                     : &demand->elsewhere) = true;
        }
    }
}

uint8_t *shapes_find(const DpModule *module, const DeviceTable *devices, const DeviceId *selected) {
    g_autofree bool *pinned = find_pinned_off_host(module, devices, selected);
    uint8_t *sorts = g_new0(uint8_t, (size_t)module->nodes->len + 1);
    for (NodeId id = 0; id < module->nodes->len; id++)
        if (module_node(module, id)->kind == NODE_LOOP)
            sorts[loop_trip(module, id)] = SORT_SHAPE;
    for (NodeId id = 0; id < module->nodes->len; id++) {
        if (sorts[id] == SORT_SHAPE || node_gives_shape(module_node(module, id)))
            sorts[id] = SORT_SHAPE;
        else if (!pinned[id])
            sorts[id] = (uint8_t)sort_of(module, id, sorts);
    }
    pull_to_host(module, sorts);
    return sorts;
}

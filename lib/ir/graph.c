#include "ir/module.h"

#include <devplan/graph.h>

static const Node *node_or_none(const DpModule *module, DpNode id) {
    static const Node NONE = {.kind = NODE_TUPLE, .block = DP_NONE};
    return id < module->nodes->len ? module_node(module, id) : &NONE;
}

static const Block *block_or_none(const DpModule *module, DpBlock id) {
    static const Block NONE = {.parent = DP_NONE, .next_arm = DP_NONE, .result = DP_NONE};
    return id < module->blocks->len ? module_block(module, id) : &NONE;
}

uint32_t dp_module_node_count(const DpModule *module) {
    return module->nodes->len;
}

DpNodeKind dp_node_kind(const DpModule *module, DpNode node) {
    switch (node_or_none(module, node)->kind) {
    case NODE_PARAMETER: return DP_NODE_PARAMETER;
    case NODE_CONSTANT: return DP_NODE_CONSTANT;
    case NODE_OPERATOR: return DP_NODE_OPERATOR;
    case NODE_COPY: return DP_NODE_COPY;
    case NODE_SELF:
    case NODE_GLOBAL:
    case NODE_FUNCTION: return DP_NODE_FUNCTION;
    case NODE_CALL: return DP_NODE_CALL;
    case NODE_LOOP: return DP_NODE_LOOP;
    case NODE_LET: return DP_NODE_LET;
    default: return node_has_arms(node_or_none(module, node)) ? DP_NODE_BRANCH : DP_NODE_OTHER;
    }
}

const char *dp_node_label(const DpModule *module, DpNode node) {
    return node < module->nodes->len ? node_label(module, node) : NULL;
}

const char *dp_node_name(const DpModule *module, DpNode node) {
    return node_or_none(module, node)->name;
}

char *dp_node_layer(const DpModule *module, DpNode node) {
    return node_layer(node_or_none(module, node));
}

char *dp_node_type(const DpModule *module, DpNode node) {
    return node < module->nodes->len ? type_text(module_node(module, node)->type) : NULL;
}

const char *dp_node_device(const DpModule *module, DpNode node) {
    DeviceId device = node_or_none(module, node)->device;
    return device == DEVICE_ID_OPEN ? NULL : device_table_name(module->devices, device);
}

uint32_t dp_node_line(const DpModule *module, DpNode node) {
    return place_line(module_place(module, node_or_none(module, node)->range));
}

uint32_t dp_node_operand_count(const DpModule *module, DpNode node) {
    return node_or_none(module, node)->operand_count;
}

DpNode dp_node_operand(const DpModule *module, DpNode node, uint32_t index) {
    return index < dp_node_operand_count(module, node) ? module_operand(module, node, index)
                                                       : DP_NONE;
}

DpBlock dp_node_block(const DpModule *module, DpNode node) {
    return node_or_none(module, node)->block;
}

bool dp_node_is_tensor(const DpModule *module, DpNode node) {
    const Type *type = node_or_none(module, node)->type;
    return type && type->kind == TYPE_TENSOR;
}

DpDType dp_node_dtype(const DpModule *module, DpNode node) {
    return dp_node_is_tensor(module, node) ? module_node(module, node)->type->dtype : DP_BOOL;
}

size_t dp_node_rank(const DpModule *module, DpNode node) {
    return dp_node_is_tensor(module, node) ? module_node(module, node)->type->count : 0;
}

int64_t dp_node_dim(const DpModule *module, DpNode node, size_t axis) {
    return axis < dp_node_rank(module, node)
               ? type_dim(module_node(module, node)->type, (uint32_t)axis)
               : 0;
}

const void *dp_node_data(const DpModule *module, DpNode node) {
    const Node *found = node_or_none(module, node);
    if (found->kind != NODE_CONSTANT || !type_element_count(found->type))
        return NULL;
    size_t size = 0;
    const void *stored = g_bytes_get_data(module_constant(module, found->constant)->data, &size);
    const void *elements = mappings_snapshot(module->store->mappings, stored, size);
    return elements != stored && !mappings_check(module->store->mappings, NULL) ? NULL : elements;
}

uint32_t dp_node_field(const DpModule *module, DpNode node) {
    const Node *found = node_or_none(module, node);
    return found->kind == NODE_FIELD ? found->field : DP_NONE;
}

const char *dp_node_attribute(const DpModule *module, DpNode node, const char *name) {
    const Attributes *attributes = node_or_none(module, node)->attributes;
    for (int i = 0; attributes && i < attributes->count; i++)
        if (g_strcmp0(attributes->items[i].name, name) == 0)
            return attributes->items[i].text;
    return NULL;
}

char *dp_node_attributes(const DpModule *module, DpNode node) {
    const Attributes *attributes = node_or_none(module, node)->attributes;
    GString *text = g_string_new(NULL);
    for (int i = 0; attributes && i < attributes->count; i++)
        g_string_append_printf(text, "%s%s=%s", i ? ", " : "", attributes->items[i].name,
                               attributes->items[i].text);
    return g_string_free(text, FALSE);
}

DpBlock dp_node_inner_block(const DpModule *module, DpNode node) {
    const Node *found = node_or_none(module, node);
    if (found->kind == NODE_SELF)
        return found->block;
    if (found->kind == NODE_GLOBAL || found->kind == NODE_FUNCTION)
        return module_function(module, found->function)->body;
    return node_has_arms(found) ? found->first_arm : DP_NONE;
}

uint32_t dp_module_block_count(const DpModule *module) {
    return module->blocks->len;
}

DpBlock dp_block_parent(const DpModule *module, DpBlock block) {
    return block_or_none(module, block)->parent;
}

DpBlock dp_block_next_arm(const DpModule *module, DpBlock block) {
    return block_or_none(module, block)->next_arm;
}

DpNode dp_block_result(const DpModule *module, DpBlock block) {
    return block_or_none(module, block)->result;
}

char *dp_block_label(const DpModule *module, DpBlock block) {
    if (block >= module->blocks->len)
        return NULL;
    const Block *found = module_block(module, block);
    const Function *function = module_function(module, found->function);
    if (function->body == block)
        return function->name ? g_strconcat("@", function->name, NULL) : g_strdup("fn");
    if (found->pattern)
        return g_strdup(found->pattern->constructor ? found->pattern->constructor->name : "_");
    if (found->next_arm != NO_ID)
        return g_strdup("then");
    for (BlockId earlier = block; earlier-- > found->parent;)
        if (module_block(module, earlier)->next_arm == block)
            return g_strdup("else");
    return g_strdup("let");
}

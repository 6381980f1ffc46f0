/* Takes tuples apart, so that planning can place and copy each field by itself, and puts back
 * together those that it left whole. */
#include "ir/passes/analysis.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"
#include "ir/passes/wholes.h"

/* What stands for an old value: its fields if it is a tuple, else a node. */
typedef struct Part {
    struct Part *fields;
    NodeId node; /* new; or old if it is a constant, which is made anew for each use */
    bool is_constant;
    const char *name; /* of the `let` of a constant */
} Part;

typedef struct {
    Arena arena;
    Part *parts; /* by old node */
} Splitter;

static Part part_of(const Rewriter *rewriter, NodeId id) {
    const Splitter *splitter = rewriter->data;
    const Node *node = module_node(rewriter->from, id);
    return node->kind == NODE_CONSTANT ? (Part){.node = id, .is_constant = true, .name = node->name}
                                       : splitter->parts[id];
}

static Part new_tuple(Rewriter *rewriter, const Type *type) {
    Splitter *splitter = rewriter->data;
    return (Part){.fields = ARENA_NEW(&splitter->arena, Part, type->count), .node = NO_ID};
}

/* Takes each field out of `tuple`, the new node for `id`. */
static Part take_apart(Rewriter *rewriter, NodeId id, NodeId tuple) {
    const Type *type = module_node(rewriter->to, tuple)->type;
    if (!type_has_fields(type))
        return (Part){.node = tuple};
    Part part = new_tuple(rewriter, type);
    for (uint32_t i = 0; i < type->count; i++) {
        Node field = {.kind = NODE_FIELD,
                      .range = module_node(rewriter->from, id)->range,
                      .type = type->parts[i],
                      .field = i};
        part.fields[i] = take_apart(rewriter, id, rewriter_add(rewriter, id, field, &tuple, 1));
    }
    return part;
}

/* A node for one use of the old node `id`, or of a part of it that has that type. */
static NodeId assemble(Rewriter *rewriter, NodeId id, Part part, const Type *type) {
    if (part.is_constant) {
        NodeId constant = rewriter_use(rewriter, part.node);
        module_node(rewriter->to, constant)->name = part.name;
        return constant;
    }
    if (!part.fields)
        return part.node;
    g_autofree NodeId *fields = ids_unset(type->count);
    for (uint32_t i = 0; i < type->count; i++)
        fields[i] = assemble(rewriter, id, part.fields[i], type->parts[i]);
    const Node *old = module_node(rewriter->from, id);
    Node tuple = {.kind = NODE_TUPLE,
                  .range = old->range,
                  .type = type,
                  .name = old->kind == NODE_TUPLE && old->type == type ? old->name : NULL};
    return rewriter_add(rewriter, id, tuple, fields, type->count);
}

/* What is declared but not defined takes and gives its tuples whole. */
static bool is_external(const DpModule *module, BlockId block) {
    return module_node(module, module_block(module, block)->result)->kind == NODE_EXTERN;
}

static NodeId assemble_operand(Rewriter *rewriter, NodeId user G_GNUC_UNUSED,
                               uint32_t index G_GNUC_UNUSED, NodeId operand) {
    return assemble(rewriter, operand, part_of(rewriter, operand),
                    module_node(rewriter->from, operand)->type);
}

/* Repeats the pin or copy `id` on each field. */
static Part distribute(Rewriter *rewriter, NodeId id, Part operand, const Type *type) {
    if (!operand.fields) {
        Node node = *module_node(rewriter->from, id);
        NodeId field = assemble(rewriter, id, operand, type);
        node.type = type;
        return (Part){.node = rewriter_add(rewriter, id, node, &field, 1)};
    }
    Part part = new_tuple(rewriter, type);
    for (uint32_t i = 0; i < type->count; i++)
        part.fields[i] = distribute(rewriter, id, operand.fields[i], type->parts[i]);
    return part;
}

/* Lets messages find the fields of `part` by the name and line of the old node `id`. */
static void label(Rewriter *rewriter, NodeId id, Part part, const Type *type) {
    const Node *old = module_node(rewriter->from, id);
    Node node = {
        .kind = NODE_LET, .is_label = true, .range = old->range, .type = type, .name = old->name};
    if (!part.fields && !part.is_constant)
        rewriter_add(rewriter, id, node, &part.node, 1);
    for (uint32_t i = 0; part.fields && i < type->count; i++)
        label(rewriter, id, part.fields[i], type->parts[i]);
}

/* The first field that the program itself takes gives its name, place and pin to the one taken
 * ahead. */
static Part take_field(Rewriter *rewriter, NodeId id) {
    const Node *node = module_node(rewriter->from, id);
    const Splitter *splitter = rewriter->data;
    Part part = splitter->parts[module_operand(rewriter->from, id, 0)].fields[node->field];
    Node *taken = part.fields || part.is_constant ? NULL : module_node(rewriter->to, part.node);
    if (taken && taken->kind == NODE_FIELD && !taken->name) {
        taken->name = node->name;
        taken->range = node->range;
    }
    if (taken && taken->kind == NODE_FIELD && taken->device == DEVICE_ID_OPEN)
        taken->device = node->device;
    if (!part.fields)
        label(rewriter, id, part, node->type);
    return part;
}

static Part pass_on(Rewriter *rewriter, NodeId id) {
    const Node *node = module_node(rewriter->from, id);
    Part operand = part_of(rewriter, module_operand(rewriter->from, id, 0));
    bool only_names = node->kind == NODE_LET && node->device == DEVICE_ID_OPEN;
    if (!only_names || (!operand.is_constant && !operand.fields))
        return distribute(rewriter, id, operand, node->type);
    operand.name = node->name;
    return operand;
}

/* Parameters come first in their block, so their fields are taken after the last of them. */
static Part add_parameter(Rewriter *rewriter, NodeId id) {
    Splitter *splitter = rewriter->data;
    BlockId block_id = module_node(rewriter->from, id)->block;
    const Block *block = module_block(rewriter->from, block_id);
    splitter->parts[id] = (Part){.node = rewriter_copy(rewriter, id)};
    if (id != ids_at(block->nodes, block->parameter_count - 1) ||
        is_external(rewriter->from, block_id))
        return splitter->parts[id];
    for (uint32_t i = 0; i < block->parameter_count; i++) {
        NodeId parameter = ids_at(block->nodes, i);
        splitter->parts[parameter] =
            take_apart(rewriter, parameter, splitter->parts[parameter].node);
        if (splitter->parts[parameter].fields)
            label(rewriter, parameter, splitter->parts[parameter],
                  module_node(rewriter->from, parameter)->type);
    }
    return splitter->parts[id];
}

static Part split(Rewriter *rewriter, NodeId id) {
    const Node *node = module_node(rewriter->from, id);
    if (node->kind == NODE_PARAMETER)
        return add_parameter(rewriter, id);
    if (node->kind == NODE_FIELD)
        return take_field(rewriter, id);
    if (node_passes_on(node))
        return pass_on(rewriter, id);
    if (node->kind == NODE_EXTERN)
        return (Part){.node = rewriter_copy(rewriter, id)};
    if (node->kind != NODE_TUPLE || !node->operand_count)
        return take_apart(rewriter, id, rewriter_copy(rewriter, id));
    Part tuple = new_tuple(rewriter, node->type);
    for (uint32_t i = 0; i < node->operand_count; i++)
        tuple.fields[i] = part_of(rewriter, module_operand(rewriter->from, id, i));
    return tuple;
}

static NodeId split_node(Rewriter *rewriter, NodeId id) {
    Splitter *splitter = rewriter->data;
    Part part = split(rewriter, id);
    if (part.fields && module_node(rewriter->from, id)->kind != NODE_PARAMETER)
        label(rewriter, id, part, module_node(rewriter->from, id)->type);
    splitter->parts[id] = part;
    return part.is_constant ? NO_ID : part.node;
}

DpModule *module_split_tuples(const DpModule *module) {
    g_autofree Part *parts = g_new0(Part, (size_t)module->nodes->len + 1);
    Splitter splitter = {.parts = parts};
    DpModule *result = rewriter_run(&(Rewriter){
        .from = module, .data = &splitter, .node = split_node, .operand = assemble_operand});
    arena_clear(&splitter.arena);
    return result;
}

typedef struct {
    NodeId *wholes;
    bool *used;
} Joiner;

static bool is_dropped(const Joiner *joiner, const DpModule *module, NodeId id) {
    return joiner->wholes[id] != id || module_node(module, id)->is_label ||
           (module_node(module, id)->kind == NODE_FIELD && !joiner->used[id]);
}

/* Only its fields say where a tuple on several devices is, so they stay, unless they would come
 * after a call or branch that ends its block. `used` marks the results of blocks so far. */
static void keep_scattered_fields(const Joiner *joiner, const DpModule *module) {
    g_autofree bool *telling = g_new0(bool, (size_t)module->nodes->len + 1);
    for (NodeId id = 0; id < module->nodes->len; id++) {
        const Node *node = module_node(module, id);
        bool kept = node->kind == NODE_FIELD ? telling[module_operand(module, id, 0)]
                                             : node->kind == NODE_PARAMETER || !joiner->used[id];
        telling[id] = kept && module->planned && node->device == DEVICE_ID_OPEN;
        joiner->used[id] |= kept && node->kind == NODE_FIELD;
    }
}

static NodeId join(Rewriter *rewriter, NodeId id) {
    const Joiner *joiner = rewriter->data;
    if (!is_dropped(joiner, rewriter->from, id))
        return rewriter_copy(rewriter, id);
    return joiner->wholes[id] == id ? NO_ID : rewriter->nodes[joiner->wholes[id]];
}

DpModule *module_join_tuples(const DpModule *module) {
    g_autofree NodeId *wholes = module_find_wholes(module);
    g_autofree bool *used = g_new0(bool, (size_t)module->nodes->len + 1);
    Joiner joiner = {wholes, used};

    for (BlockId id = 0; id < module->blocks->len; id++)
        used[wholes[module_block(module, id)->result]] = true;
    keep_scattered_fields(&joiner, module);
    for (NodeId id = module->nodes->len; id-- > 0;)
        for (uint32_t i = 0;
             i < module_node(module, id)->operand_count && !is_dropped(&joiner, module, id); i++)
            used[wholes[module_operand(module, id, i)]] = true;
    return rewriter_run(&(Rewriter){.from = module, .data = &joiner, .node = join});
}

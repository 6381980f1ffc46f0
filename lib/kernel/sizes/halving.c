#include "kernel/sizes/halving.h"

#include "ir/passes/analysis.h"
#include "kernel/sizes/frequency.h"

typedef struct {
    uint32_t entry_count; /* a use that is no call counts as several */
    uint32_t again_count;
    NodeId entry;
    NodeId again[2];
} Calls;

/* The operand of a call of that operator, or NO_ID, which it also passes on. */
static NodeId operand_of(const DpModule *module, NodeId id, const char *name, uint32_t index) {
    return id != NO_ID && trips_is_call_of(module, id, name)
               ? trips_underlying(module, module_operand(module, id, index))
               : NO_ID;
}

static bool is_two(const DpModule *module, NodeId id) {
    const Node *node = id == NO_ID ? NULL : module_node(module, id);
    return node && node->kind == NODE_CONSTANT && dtype_is_integer(node->type->dtype) &&
           type_element_count(node->type) == 1 &&
           dtype_read_integer(node->type->dtype,
                              constant_small_data(module_constant(module, node->constant)), 0) == 2;
}

static bool passes(const DpModule *module, NodeId call, NodeId start, NodeId end) {
    return trips_underlying(module, module_operand(module, call, 1)) == start &&
           trips_underlying(module, module_operand(module, call, 2)) == end;
}

/* The `if` of `body` whose second arm makes the call, and which gives what that does; or NO_ID. */
static NodeId find_branch(const DpModule *module, const Block *body, const Node *call) {
    for (uint32_t i = 0; i < body->nodes->len; i++) {
        const Node *node = module_node(module, ids_at(body->nodes, i));
        if (node->kind == NODE_IF &&
            module_block(module, node->first_arm)->next_arm == call->block &&
            types_alike(node->type, call->type))
            return ids_at(body->nodes, i);
    }
    return NO_ID;
}

static Halving recognise(const DpModule *module, const Block *body, const Calls *calls) {
    NodeId branch = find_branch(module, body, module_node(module, calls->again[0]));
    if (body->parameter_count < 2 || branch == NO_ID)
        return (Halving){0};
    NodeId start = ids_at(body->nodes, 0);
    NodeId end = ids_at(body->nodes, 1);
    NodeId condition = trips_underlying(module, module_operand(module, branch, 0));
    NodeId length = operand_of(module, condition, "less", 0);
    NodeId middle = trips_underlying(module, module_operand(module, calls->again[0], 2));
    NodeId half = operand_of(module, middle, "add", 1);
    const Block *trip = module_block(module, module_node(module, branch)->first_arm);
    bool found = is_two(module, operand_of(module, condition, "less", 1)) &&
                 operand_of(module, length, "subtract", 0) == end &&
                 operand_of(module, length, "subtract", 1) == start &&
                 operand_of(module, middle, "add", 0) == start &&
                 operand_of(module, half, "divide", 0) == length &&
                 is_two(module, operand_of(module, half, "divide", 1)) &&

                 passes(module, calls->again[0], start, middle) &&
                 passes(module, calls->again[1], middle, end);
    return (Halving){.found = found,
                     .start = module_operand(module, calls->entry, 1),
                     .end = module_operand(module, calls->entry, 2),
                     .first_half = calls->again[0],
                     .result = body->result,
                     .whole = module_node(module, calls->again[0])->type,
                     .single = module_node(module, trip->result)->type};
}

static void note_use(const DpModule *module, NodeId user, uint32_t index, FunctionId function,
                     Calls *calls) {
    const Node *node = module_node(module, user);
    if (node->kind != NODE_CALL || index != 0) {
        calls->entry_count += node_passes_on(node) ? 0 : 2;
    } else if (module_block(module, node->block)->function == function) {
        calls->again[calls->again_count++ != 0] = user;
    } else {
        calls->entry = user;
        calls->entry_count++;
    }
}

Halving *halvings_find(const DpModule *module, const FunctionId *callees) {
    Halving *loops = g_new0(Halving, (size_t)module->functions->len + 1);
    g_autofree Calls *calls = g_new0(Calls, (size_t)module->functions->len + 1);
    for (NodeId id = 0; id < module->nodes->len; id++) {
        for (uint32_t i = 0; i < module_node(module, id)->operand_count; i++) {
            FunctionId function = callees[module_operand(module, id, i)];
            if (function != NO_ID)
                note_use(module, id, i, function, &calls[function]);
        }
    }
    for (FunctionId id = 0; id < module->functions->len; id++)
        if (calls[id].entry_count == 1 && calls[id].again_count == 2)
            loops[id] = recognise(module, module_body(module, id), &calls[id]);
    return loops;
}

bool halving_stacks(const Halving *loop, uint32_t field) {
    bool is_tuple = loop->whole->kind == TYPE_TUPLE;
    const Type *whole = is_tuple ? loop->whole->parts[field] : loop->whole;
    const Type *single = is_tuple ? loop->single->parts[field] : loop->single;
    return whole->kind == TYPE_TENSOR && whole->count && type_dim(whole, 0) == DP_UNKNOWN_SIZE &&
           type_dim(single, 0) == 1;
}

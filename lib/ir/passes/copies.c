/* Finds where a value already is, instead of copying it there or taking it out of a tuple. */
#include "ir/passes/analysis.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

typedef struct {
    const DpModule *module;
    NodeId *origins;      /* by node: the one that computed its value, on whichever device */
    NodeId *replacements; /* by node: itself, or an earlier one with its value and device */
    GHashTable *replicas; /* (origin, device) to 1 + the latest node that brought it there */
} Tracker;

/* The earlier node whose value `id` passes on, or NO_ID. */
static NodeId source_of(const Tracker *tracker, NodeId id) {
    const DpModule *module = tracker->module;
    const Node *node = module_node(module, id);
    if (node_is_pin(module, node) ||
        (node->kind != NODE_LET && node->kind != NODE_COPY && node->kind != NODE_FIELD))
        return NO_ID;
    NodeId source = module_operand(module, id, 0);
    if (node->kind == NODE_FIELD) {
        NodeId tuple = tracker->origins[source];
        if (module_node(module, tuple)->kind != NODE_TUPLE)
            return NO_ID;
        source = module_operand(module, tuple, node->field);
    }
    const Node *found = module_node(module, source);
    return types_alike(found->type, node->type) && !node_is_pin(module, found) ? source : NO_ID;
}

/* A node that has the value of `id` on the same device, and that its users can see. */
static NodeId find_replica(Tracker *tracker, NodeId id) {
    const DpModule *module = tracker->module;
    const Node *node = module_node(module, id);
    NodeId origin = tracker->origins[id];
    if (module_node(module, origin)->device == node->device)
        return origin;
    gpointer key = GSIZE_TO_POINTER((gsize)node->device << 32 | origin);
    NodeId earlier = GPOINTER_TO_UINT(g_hash_table_lookup(tracker->replicas, key)) - 1;
    if (earlier != NO_ID && node_is_visible(module, earlier, node->block))
        return earlier;
    g_hash_table_insert(tracker->replicas, key, GUINT_TO_POINTER(id + 1));
    return id;
}

static void track(Tracker *tracker, NodeId id) {
    const Node *node = module_node(tracker->module, id);
    NodeId source = source_of(tracker, id);
    tracker->origins[id] = source == NO_ID ? id : tracker->origins[source];
    bool replaceable = source != NO_ID && node->kind != NODE_LET && type_is_movable(node->type);
    tracker->replacements[id] = replaceable ? find_replica(tracker, id) : id;
}

static NodeId copy_unless_replaced(Rewriter *rewriter, NodeId id) {
    const Tracker *tracker = rewriter->data;
    return tracker->replacements[id] == id ? rewriter_copy(rewriter, id) : NO_ID;
}

/* A shape is the same wherever the tensor is, and it is the host that decides a branch. */
static bool prefers_origin(const DpModule *module, NodeId user, NodeId origin) {
    const Node *node = module_node(module, user);
    return node_gives_shape(node) ||
           (node->kind == NODE_IF && module_node(module, origin)->device == DEVICE_ID_HOST);
}

static NodeId use_replacement(Rewriter *rewriter, NodeId user, uint32_t index G_GNUC_UNUSED,
                              NodeId operand) {
    const Tracker *tracker = rewriter->data;
    NodeId origin = tracker->origins[operand];
    return rewriter_use(rewriter, user != NO_ID && prefers_origin(rewriter->from, user, origin)
                                      ? origin
                                      : tracker->replacements[operand]);
}

DpModule *module_eliminate_copies(const DpModule *module) {
    g_autofree NodeId *origins = ids_unset(module->nodes->len);
    g_autofree NodeId *replacements = ids_unset(module->nodes->len);
    g_autoptr(GHashTable) replicas = g_hash_table_new(NULL, NULL);
    Tracker tracker = {module, origins, replacements, replicas};
    bool passes_values_on = false;
    for (NodeId id = 0; id < module->nodes->len; id++) {
        track(&tracker, id);
        passes_values_on |= origins[id] != id;
    }
    if (!passes_values_on)
        return NULL;
    return rewriter_run(&(Rewriter){.from = module,
                                    .data = &tracker,
                                    .node = copy_unless_replaced,
                                    .operand = use_replacement});
}

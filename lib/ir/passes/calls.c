#include "ir/passes/calls.h"

FunctionId *module_find_callees(const DpModule *module) {
    FunctionId *callees = ids_unset(module->nodes->len);
    for (NodeId id = 0; id < module->nodes->len; id++) {
        const Node *node = module_node(module, id);
        if (node->kind == NODE_GLOBAL || node->kind == NODE_FUNCTION)
            callees[id] = node->function;
        else if (node->kind == NODE_SELF)
            callees[id] = module_block(module, node->block)->function;
        else if (node_passes_on(node))
            callees[id] = callees[module_operand(module, id, 0)];
    }
    return callees;
}

static void note_reference(CallGraph *graph, NodeId operand, Reference reference) {
    reference.function = graph->callees[operand];
    if (reference.function != NO_ID)
        g_array_append_val(graph->references, reference);
}

static void find_references(CallGraph *graph, const DpModule *module) {
    for (NodeId id = 0; id < module->nodes->len; id++) {
        const Node *node = module_node(module, id);
        for (uint32_t i = 0; i < node->operand_count && !node_passes_on(node); i++)
            note_reference(graph, module_operand(module, id, i),
                           (Reference){.block = node->block,
                                       .user = id,
                                       .is_call = node_calls_first_operand(node) && i == 0});
    }
    for (BlockId id = 0; id < module->blocks->len; id++)
        note_reference(graph, module_block(module, id)->result,
                       (Reference){.block = id, .user = NO_ID});
}

/* The edges that leave function `f` end at ends[i], for each i in group `f` of `leaving`. */
typedef struct {
    Groups leaving;
    const uint32_t *ends;
} CallEdges;

/* Appends the functions that `root` leads to, in postorder. One is new if its next edge is NO_ID.
 */
static void search(CallEdges edges, FunctionId root, uint32_t *next_edge, GArray *finished) {
    if (next_edge[root] != NO_ID)
        return;
    g_autoptr(GArray) path = ids_new();
    next_edge[root] = edges.leaving.start[root];
    for (ids_push(path, root); path->len;) {
        FunctionId at = ids_at(path, path->len - 1);
        if (next_edge[at] == edges.leaving.start[at + 1]) {
            ids_push(finished, ids_pop(path));
            continue;
        }
        FunctionId end = edges.ends[edges.leaving.members[next_edge[at]++]];
        if (next_edge[end] == NO_ID) {
            next_edge[end] = edges.leaving.start[end];
            ids_push(path, end);
        }
    }
}

/* Kosaraju's algorithm: searches along the edges, and then against them, latest finished first. */
static void find_groups(CallGraph *graph, const GArray *from, const GArray *to, uint32_t count) {
    g_auto(Groups) forwards = groups_by_key(ids_data(from), from->len, count);
    g_auto(Groups) backwards = groups_by_key(ids_data(to), to->len, count);
    g_autofree uint32_t *next_forwards = ids_unset(count);
    g_autofree uint32_t *next_backwards = ids_unset(count);
    g_autoptr(GArray) finished = ids_new();
    g_autoptr(GArray) group = ids_new();
    for (FunctionId id = 0; id < count; id++)
        search((CallEdges){forwards, ids_data(to)}, id, next_forwards, finished);
    while (finished->len) {
        search((CallEdges){backwards, ids_data(from)}, ids_pop(finished), next_backwards, group);
        graph->group_count += group->len != 0;
        while (group->len)
            graph->groups[ids_pop(group)] = graph->group_count - 1;
    }
}

static void group_functions(CallGraph *graph, const DpModule *module) {
    g_autoptr(GArray) from = ids_new();
    g_autoptr(GArray) to = ids_new();
    for (uint32_t i = 0; i < graph->references->len; i++) {
        ids_push(from, module_block(module, call_graph_reference(graph, i)->block)->function);
        ids_push(to, call_graph_reference(graph, i)->function);
    }
    for (FunctionId id = 0; id < module->functions->len; id++) {
        BlockId outer = module_body(module, id)->parent;
        if (outer == NO_ID)
            continue;
        ids_push(from, module_block(module, outer)->function);
        ids_push(to, id);
    }
    find_groups(graph, from, to, module->functions->len);
    graph->members = groups_by_key(graph->groups, module->functions->len, graph->group_count);
    for (uint32_t i = 0; i < graph->references->len; i++)
        ids_data(to)[i] = graph->groups[ids_at(to, i)];
    graph->referrers = groups_by_key(ids_data(to), graph->references->len, graph->group_count);
}

static void classify_groups(CallGraph *graph, const DpModule *module) {
    graph->recursive = g_new0(bool, (size_t)graph->group_count + 1);
    graph->reached = g_new0(bool, (size_t)graph->group_count + 1);
    for (uint32_t group = 0; group < graph->group_count; group++) {
        graph->reached[group] = module->main == NO_ID || graph->groups[module->main] == group;
        for (uint32_t i = graph->referrers.start[group]; i < graph->referrers.start[group + 1];
             i++) {
            uint32_t referrer = call_graph_group_at(
                graph, module, call_graph_reference(graph, graph->referrers.members[i])->block);
            graph->recursive[group] |= referrer == group;
            graph->reached[group] |= graph->reached[referrer];
        }
    }
}

CallGraph call_graph_new(const DpModule *module) {
    CallGraph graph = {.callees = module_find_callees(module),
                       .references = g_array_new(FALSE, FALSE, sizeof(Reference)),
                       .groups = ids_unset(module->functions->len)};
    find_references(&graph, module);
    group_functions(&graph, module);
    classify_groups(&graph, module);
    return graph;
}

void call_graph_clear(CallGraph *graph) {
    g_free(graph->callees);
    g_array_unref(graph->references);
    g_free(graph->groups);
    groups_clear(&graph->members);
    groups_clear(&graph->referrers);
    g_free(graph->recursive);
    g_free(graph->reached);
}

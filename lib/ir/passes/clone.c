/* Gives each use of a function a clone of its own, so that planning can place each differently. */
#include "ir/passes/calls.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

enum {
    SPARE_GROWTH = 4096, /* nodes that any module may gain, besides twice its size */
    MAX_CLONE_DEPTH = 16 /* closures that are being cloned for one another */
};

typedef struct {
    CallGraph graph;
    uint64_t *sizes;  /* by group, in nodes, with those of its local functions */
    bool *shared;     /* by group: it is not to be cloned */
    bool *taken;      /* by group: a use has the original */
    GArray *pending;  /* clones to define: the group, then the new id of its first global */
    uint32_t current; /* the group whose clone is being defined, or NO_ID */
    uint32_t *ranks;  /* by global function: how many of its group's come before it */
    FunctionId first; /* of that clone */
    uint64_t budget;
    uint32_t depth;
} Cloner;

/* Whether a use in `block` gets a new clone of the group. */
static bool grants_clone(Rewriter *rewriter, uint32_t group, BlockId block) {
    Cloner *cloner = rewriter->data;
    if (!cloner->graph.reached[call_graph_group_at(&cloner->graph, rewriter->from, block)])
        return false;
    bool granted = cloner->taken[group] && !cloner->shared[group] &&
                   cloner->sizes[group] <= cloner->budget && cloner->depth < MAX_CLONE_DEPTH;
    cloner->taken[group] = true;
    cloner->budget -= granted ? cloner->sizes[group] : 0;
    return granted;
}

static void set_family(DpModule *module, FunctionId id, FunctionId original) {
    module_function(module, id)->family = original + 1;
}

/* Returns the new id of the group's first global function. The others follow it. */
static FunctionId declare_clone(Rewriter *rewriter, uint32_t group) {
    Cloner *cloner = rewriter->data;
    const Groups *members = &cloner->graph.members;
    FunctionId first = rewriter->to->functions->len;
    for (uint32_t i = members->start[group]; i < members->start[group + 1]; i++) {
        FunctionId id = members->members[i];
        if (cloner->ranks[id] == NO_ID)
            continue;
        FunctionId clone = module_add_function(rewriter->to, *module_function(rewriter->from, id));
        ids_push(rewriter->to->globals, clone);
        set_family(rewriter->to, clone, id);
        set_family(rewriter->to, rewriter->functions[id], id);
    }
    ids_push(cloner->pending, group);
    ids_push(cloner->pending, first);
    return first;
}

static void define_clones(Rewriter *rewriter) {
    Cloner *cloner = rewriter->data;
    const Groups *members = &cloner->graph.members;
    for (uint32_t next = 0; next < cloner->pending->len; next += 2) {
        uint32_t group = cloner->current = ids_at(cloner->pending, next);
        cloner->first = ids_at(cloner->pending, next + 1);
        for (uint32_t i = members->start[group]; i < members->start[group + 1]; i++) {
            FunctionId id = members->members[i];
            if (cloner->ranks[id] != NO_ID)
                rewriter_define(rewriter, id, cloner->first + cloner->ranks[id]);
        }
    }
}

static NodeId refer_to_global(Rewriter *rewriter, NodeId id) {
    Cloner *cloner = rewriter->data;
    const Node *node = module_node(rewriter->from, id);
    uint32_t group = cloner->graph.groups[node->function];
    FunctionId first = group == cloner->current ? cloner->first : NO_ID;
    bool inside = group == cloner->graph.groups[module_global_of(rewriter->from, node->block)];
    if (!inside && grants_clone(rewriter, group, node->block))
        first = declare_clone(rewriter, group);
    NodeId reference = rewriter_copy(rewriter, id);
    if (first != NO_ID)
        module_node(rewriter->to, reference)->function = first + cloner->ranks[node->function];
    return reference;
}

/* A closure that is recursive together with other functions is cloned only as part of them. */
static bool is_lone_closure(const Cloner *cloner, const Node *node) {
    if (node->kind != NODE_FUNCTION)
        return false;
    const uint32_t *start = &cloner->graph.members.start[cloner->graph.groups[node->function]];
    return start[1] == start[0] + 1;
}

static NodeId clone_node(Rewriter *rewriter, NodeId id) {
    Cloner *cloner = rewriter->data;
    const Node *node = module_node(rewriter->from, id);
    if (node->kind == NODE_GLOBAL)
        return refer_to_global(rewriter, id);
    NodeId copy = rewriter_copy(rewriter, id);
    if (is_lone_closure(cloner, node))
        cloner->taken[cloner->graph.groups[node->function]] = false;
    return copy;
}

/* A closure's clone is made where the closure is, and not at the use, which may be in a loop. */
static NodeId clone_closure(Rewriter *rewriter, NodeId closure, NodeId named) {
    Cloner *cloner = rewriter->data;
    const Node *node = module_node(rewriter->from, closure);
    BlockId block = rewriter->block;
    rewriter->block = rewriter->blocks[node->block];
    cloner->depth++;
    NodeId clone = rewriter_copy(rewriter, closure);
    cloner->depth--;
    set_family(rewriter->to, module_node(rewriter->to, clone)->function, node->function);
    set_family(rewriter->to, module_node(rewriter->to, rewriter->nodes[closure])->function,
               node->function);
    if (named != closure)
        clone = rewriter_add(rewriter, named, *module_node(rewriter->from, named), &clone, 1);
    rewriter->block = block;
    return clone;
}

static NodeId clone_operand(Rewriter *rewriter, NodeId user, uint32_t index, NodeId operand) {
    const Cloner *cloner = rewriter->data;
    const DpModule *module = rewriter->from;
    NodeId closure = module_node(module, operand)->kind == NODE_LET
                         ? module_operand(module, operand, 0)
                         : operand;
    const Node *node = module_node(module, closure);
    if (!is_lone_closure(cloner, node) ||
        (user != NO_ID && node_passes_on(module_node(module, user))))
        return rewriter_use(rewriter, operand);
    uint32_t group = cloner->graph.groups[node->function];
    return grants_clone(rewriter, group, user == NO_ID ? index : module_node(module, user)->block)
               ? clone_closure(rewriter, closure, operand)
               : rewriter_use(rewriter, operand);
}

/* A pin on a function value holds for all its uses, and a declaration is known by its name. */
static void survey_node(Cloner *cloner, const DpModule *module, NodeId id) {
    const Node *node = module_node(module, id);
    const uint32_t *groups = cloner->graph.groups;
    FunctionId holder = module_block(module, node->block)->function;
    if (node->kind == NODE_ON_DEVICE && cloner->graph.callees[id] != NO_ID)
        cloner->shared[groups[cloner->graph.callees[id]]] = true;
    cloner->shared[groups[holder]] |= node->kind == NODE_EXTERN || holder == module->main;
    cloner->sizes[groups[holder]]++;
    if (node->kind == NODE_FUNCTION && groups[node->function] != groups[holder])
        cloner->sizes[groups[holder]] += cloner->sizes[groups[node->function]];
}

static uint32_t *rank_globals(const DpModule *module, const CallGraph *graph) {
    uint32_t *ranks = ids_unset(module->functions->len);
    g_autofree uint32_t *counts = g_new0(uint32_t, (size_t)graph->group_count + 1);
    for (FunctionId id = 0; id < module->functions->len; id++)
        if (module_body(module, id)->parent == NO_ID)
            ranks[id] = counts[graph->groups[id]]++;
    return ranks;
}

DpModule *module_clone_functions(const DpModule *module) {
    g_auto(CallGraph) graph = call_graph_new(module);
    g_autofree uint64_t *sizes = g_new0(uint64_t, (size_t)graph.group_count + 1);
    g_autofree bool *shared = g_new0(bool, (size_t)graph.group_count + 1);
    g_autofree bool *taken = g_new0(bool, (size_t)graph.group_count + 1);
    g_autofree uint32_t *ranks = rank_globals(module, &graph);
    g_autoptr(GArray) pending = ids_new();
    Cloner cloner = {.graph = graph,
                     .sizes = sizes,
                     .shared = shared,
                     .taken = taken,
                     .pending = pending,
                     .current = NO_ID,
                     .ranks = ranks,
                     .budget = 2 * (uint64_t)module->nodes->len + SPARE_GROWTH};
    for (NodeId id = 0; id < module->nodes->len; id++)
        survey_node(&cloner, module, id);
    return rewriter_run(&(Rewriter){.from = module,
                                    .data = &cloner,
                                    .node = clone_node,
                                    .operand = clone_operand,
                                    .finish = define_clones,
                                    .renumbers_functions = true});
}

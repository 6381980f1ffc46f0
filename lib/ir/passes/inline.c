/* Puts the bodies of small functions, and of those that are called once, in place of their calls.
 */
#include "ir/passes/analysis.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

enum {
    SMALL_FUNCTION = 64,  /* nodes */
    SPARE_GROWTH = 4096,  /* nodes that any module may gain, besides twice its size */
    MAX_INLINE_DEPTH = 16 /* bodies within bodies */
};

typedef struct {
    uint32_t size;   /* in nodes, with those of its local functions */
    uint32_t height; /* how deep blocks nest in its body */
    uint32_t calls;
    uint32_t open_references; /* to functions that may yet turn out to be recursive */
    bool is_declared_only;
} Summary;

typedef struct {
    Summary *summaries;  /* by function */
    FunctionId *callees; /* by node: the function that it is known to be, or NO_ID */
    uint64_t budget;
    uint32_t depth;
} Inliner;

static FunctionId holder_of(const DpModule *module, NodeId id) {
    return module_block(module, module_node(module, id)->block)->function;
}

static void summarize_node(Inliner *inliner, const DpModule *module, NodeId id) {
    const Node *node = module_node(module, id);
    FunctionId holder = holder_of(module, id);
    Summary *summary = &inliner->summaries[holder];
    uint32_t height = module_block(module, node->block)->depth - module_body(module, holder)->depth;
    FunctionId first =
        node->operand_count ? inliner->callees[module_operand(module, id, 0)] : NO_ID;
    if (node->kind == NODE_GLOBAL || node->kind == NODE_FUNCTION)
        inliner->callees[id] = node->function;
    if (node->kind == NODE_LET && !node_is_pin(module, node))
        inliner->callees[id] = first;
    if (node->kind == NODE_CALL && first != NO_ID)
        inliner->summaries[first].calls++;
    if (node->kind == NODE_FUNCTION) {
        summary->size += inliner->summaries[node->function].size;
        height += inliner->summaries[node->function].height;
    }
    summary->size++;
    summary->height =
        MAX(summary->height, height + (node->kind == NODE_FUNCTION || node_has_arms(node)));
    summary->is_declared_only |= node->kind == NODE_EXTERN;
}

/* Leaves references open only in the functions from which a cycle of references can be reached. */
static void find_recursion(Inliner *inliner, const DpModule *module) {
    g_auto(Groups) references =
        groups_by_key(inliner->callees, module->nodes->len, module->functions->len);
    g_autoptr(GArray) closed = ids_new();
    for (NodeId id = 0; id < module->nodes->len; id++)
        inliner->summaries[holder_of(module, id)].open_references += inliner->callees[id] != NO_ID;
    for (FunctionId id = 0; id < module->functions->len; id++)
        if (!inliner->summaries[id].open_references)
            ids_push(closed, id);
    while (closed->len) {
        FunctionId id = ids_pop(closed);
        for (uint32_t i = references.start[id]; i < references.start[id + 1]; i++) {
            FunctionId holder = holder_of(module, references.members[i]);
            if (!--inliner->summaries[holder].open_references)
                ids_push(closed, holder);
        }
    }
}

/* Whether the call's boundary does nothing: it checks no size, and pins nothing. */
static bool is_transparent(const DpModule *module, NodeId call, FunctionId callee) {
    const Function *function = module_function(module, callee);
    const Block *body = module_body(module, callee);
    const Node *result = module_node(module, body->result);
    if (!module->planned && (function->primitive || function->result_device != DEVICE_ID_OPEN ||
                             result->kind == NODE_ON_DEVICE))
        return false;
    for (uint32_t i = 0; i < body->parameter_count; i++) {
        const Node *parameter = module_node(module, ids_at(body->nodes, i));
        const Node *argument = module_node(module, module_operand(module, call, i + 1));
        if (node_is_pin(module, parameter) || !types_alike(parameter->type, argument->type))
            return false;
    }
    return types_alike(result->type, module_node(module, call)->type);
}

static bool should_inline(const Rewriter *rewriter, NodeId call, FunctionId callee) {
    const Inliner *inliner = rewriter->data;
    const Summary *summary = &inliner->summaries[callee];
    const Function *function = module_function(rewriter->from, callee);
    bool possible = !summary->open_references && function->self == NO_ID &&
                    !summary->is_declared_only && !function->type_parameters.count;
    bool affordable =
        (summary->size <= SMALL_FUNCTION || summary->calls == 1) &&
        summary->size <= inliner->budget && inliner->depth < MAX_INLINE_DEPTH &&
        module_block(rewriter->to, rewriter->block)->depth + summary->height < MAX_NESTING / 2;
    return possible && affordable && is_transparent(rewriter->from, call, callee);
}

static NodeId inline_call(Rewriter *rewriter, NodeId id) {
    Inliner *inliner = rewriter->data;
    const DpModule *module = rewriter->from;
    const Node *node = module_node(module, id);
    FunctionId callee = node->kind == NODE_CALL && !node->lowered
                            ? inliner->callees[module_operand(module, id, 0)]
                            : NO_ID;
    if (callee == NO_ID || !should_inline(rewriter, id, callee))
        return rewriter_copy(rewriter, id);

    /* The callee is not recursive, so nothing else is using the map of its nodes just now. */
    const Block *body = module_body(module, callee);
    for (uint32_t i = 0; i < body->parameter_count; i++)
        rewriter->nodes[ids_at(body->nodes, i)] =
            rewriter_use(rewriter, module_operand(module, id, i + 1));
    inliner->budget -= inliner->summaries[callee].size;
    inliner->depth++;
    NodeId result =
        rewriter_splice(rewriter, module_function(module, callee)->body, body->parameter_count);
    inliner->depth--;
    return result;
}

static bool has_calls(const DpModule *module) {
    for (NodeId id = 0; id < module->nodes->len; id++)
        if (module_node(module, id)->kind == NODE_CALL)
            return true;
    return false;
}

DpModule *module_inline_calls(const DpModule *module) {
    if (!has_calls(module))
        return NULL;
    g_autofree Summary *summaries = g_new0(Summary, (size_t)module->functions->len + 1);
    g_autofree FunctionId *callees = ids_unset(module->nodes->len);
    Inliner inliner = {summaries, callees, 2 * (uint64_t)module->nodes->len + SPARE_GROWTH, 0};
    for (NodeId id = 0; id < module->nodes->len; id++)
        summarize_node(&inliner, module, id);
    find_recursion(&inliner, module);
    return rewriter_run(&(Rewriter){
        .from = module, .data = &inliner, .node = inline_call, .renumbers_functions = true});
}

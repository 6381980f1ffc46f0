/* Merges the clones of a function that planning placed alike, and names the others.
 *
 * Clones start out as one class. Classes are split until their members read the same, a reference
 * to a function reading as that function's class, so recursive groups merge as a whole. */
#include "ir/passes/calls.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

#include <string.h>

typedef struct {
    const DpModule *module;
    const FunctionId *callees;
    FunctionId *classes; /* by function: the first of its class */
    uint32_t *positions; /* by node of the function being spelt: where in `spelling` it is */
    GArray *spelling;
    GArray *spelt;    /* the nodes that have a position */
    NodeId *closures; /* by local function that stays: the new node that stands for it */
} Merger;

typedef enum { WORD_INSIDE, WORD_FUNCTION, WORD_OUTSIDE } Word;

static void spell_operand(Merger *merger, NodeId id) {
    FunctionId callee = merger->callees[id];
    if (merger->positions[id] != NO_ID)
        g_array_append_vals(merger->spelling, (uint32_t[]){WORD_INSIDE, merger->positions[id]}, 2);
    else if (callee != NO_ID)
        g_array_append_vals(merger->spelling, (uint32_t[]){WORD_FUNCTION, merger->classes[callee]},
                            2);
    else
        g_array_append_vals(merger->spelling, (uint32_t[]){WORD_OUTSIDE, id}, 2);
}

/* Clones differ only in their devices, their copies and the clones that they refer to. */
static void spell_block(Merger *merger, BlockId block_id) {
    const DpModule *module = merger->module;
    const Block *block = module_block(module, block_id);
    ids_push(merger->spelling, block->nodes->len);
    for (uint32_t i = 0; i < block->nodes->len; i++) {
        NodeId id = ids_at(block->nodes, i);
        const Node *node = module_node(module, id);
        merger->positions[id] = merger->spelling->len;
        ids_push(merger->spelt, id);
        g_array_append_vals(merger->spelling, (uint32_t[]){node->kind, node->device}, 2);
        for (uint32_t k = 0; k < node->operand_count; k++)
            spell_operand(merger, module_operand(module, id, k));
        if (node->kind == NODE_FIELD)
            ids_push(merger->spelling, node->field);
        if (node->kind == NODE_GLOBAL)
            ids_push(merger->spelling, merger->classes[node->function]);
        if (node->kind == NODE_FUNCTION)
            spell_block(merger, module_function(module, node->function)->body);
        for (BlockId arm = node_first_arm(node); arm != NO_ID;
             arm = module_block(module, arm)->next_arm)
            spell_block(merger, arm);
    }
    spell_operand(merger, block->result);
}

static GBytes *spell_function(Merger *merger, FunctionId id) {
    const Function *function = module_function(merger->module, id);
    const uint32_t heading[] = {merger->classes[id], module_body(merger->module, id)->parent};
    g_array_append_vals(g_array_set_size(merger->spelling, 0), heading, G_N_ELEMENTS(heading));
    spell_block(merger, function->body);
    while (merger->spelt->len)
        merger->positions[ids_pop(merger->spelt)] = NO_ID;
    return g_bytes_new(merger->spelling->data, merger->spelling->len * sizeof(uint32_t));
}

/* Returns whether any class was split. */
static bool refine(Merger *merger) {
    uint32_t count = merger->module->functions->len;
    g_autoptr(GHashTable) firsts =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    FunctionId *classes = ids_unset(count);
    bool split = false;
    for (FunctionId id = 0; id < count; id++) {
        classes[id] = id;
        if (!module_function(merger->module, id)->family)
            continue;
        g_autoptr(GBytes) spelling = spell_function(merger, id);
        if (!g_hash_table_contains(firsts, spelling))
            g_hash_table_insert(firsts, g_bytes_ref(spelling), GUINT_TO_POINTER(id));
        classes[id] = GPOINTER_TO_UINT(g_hash_table_lookup(firsts, spelling));
        split |= classes[id] != merger->classes[id];
    }
    g_free(merger->classes);
    merger->classes = classes;
    return split;
}

static FunctionId *class_by_family(const DpModule *module) {
    FunctionId *classes = ids_unset(module->functions->len);
    g_autofree FunctionId *firsts = ids_unset((size_t)module->functions->len + 1);
    for (FunctionId id = 0; id < module->functions->len; id++) {
        uint32_t family = module_function(module, id)->family;
        firsts[family] = MIN(firsts[family], id);
        classes[id] = family ? firsts[family] : id;
    }
    return classes;
}

/* The `let` right after a closure names it, and goes if the closure does. */
static NodeId merge(Rewriter *rewriter, NodeId id) {
    Merger *merger = rewriter->data;
    const Node *node = module_node(rewriter->from, id);
    FunctionId function = merger->callees[id];
    bool is_closure = node->kind == NODE_FUNCTION ||
                      (node->kind == NODE_LET && module_operand(rewriter->from, id, 0) == id - 1 &&
                       module_node(rewriter->from, id - 1)->kind == NODE_FUNCTION);
    if (is_closure && merger->classes[function] != function)
        return merger->closures[merger->classes[function]];
    NodeId copy = rewriter_copy(rewriter, id);
    if (is_closure)
        merger->closures[function] = copy;
    if (node->kind == NODE_GLOBAL)
        module_node(rewriter->to, copy)->function = rewriter->functions[merger->classes[function]];
    return copy;
}

/* The first of a family keeps its name, and the others become @f_1, @f_2 and so on. */
static void name_clones(DpModule *module) {
    g_autoptr(GHashTable) suffixes = g_hash_table_new(g_str_hash, g_str_equal);
    for (uint32_t i = 0; i < module->globals->len; i++) {
        Function *function = module_function(module, ids_at(module->globals, i));
        const char *original = function->name;
        uint32_t suffix = GPOINTER_TO_UINT(g_hash_table_lookup(suffixes, original));
        while (g_hash_table_contains(suffixes, function->name)) {
            g_autofree char *name = g_strdup_printf("%s_%u", original, ++suffix);
            mutex_lock(&module->store->lock);
            function->name = store_string(module->store, name, strlen(name));
            mutex_unlock(&module->store->lock);
        }
        g_hash_table_insert(suffixes, (gpointer)function->name, NULL);
        g_hash_table_insert(suffixes, (gpointer)original, GUINT_TO_POINTER(suffix));
    }
    for (FunctionId id = 0; id < module->functions->len; id++)
        module_function(module, id)->family = 0;
}

DpModule *module_merge_clones(const DpModule *module) {
    g_autofree FunctionId *callees = module_find_callees(module);
    g_autofree uint32_t *positions = ids_unset(module->nodes->len);
    g_autofree NodeId *closures = ids_unset(module->functions->len);
    g_autoptr(GArray) spelling = ids_new();
    g_autoptr(GArray) spelt = ids_new();
    Merger merger = {module, callees, class_by_family(module), positions, spelling,
                     spelt,  closures};
    while (refine(&merger))
        continue;
    g_autofree bool *dropped = g_new0(bool, (size_t)module->functions->len + 1);
    for (FunctionId id = 0; id < module->functions->len; id++)
        dropped[id] = merger.classes[id] != id;
    DpModule *merged = rewriter_run(&(Rewriter){.from = module,
                                                .data = &merger,
                                                .node = merge,
                                                .renumbers_functions = true,
                                                .dropped = dropped});
    g_free(merger.classes);
    name_clones(merged);
    return merged;
}

/* Constant folding. A folded result is a constant on the device that would have computed it. It
 * enters the module only where something that does not fold reads it. */
#include "ir/origin.h"
#include "ir/passes/analysis.h"
#include "ir/passes/folder.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

/* Of the elements of all constants, for a weight that is used in many ways. */
enum { MOST_GROWTH = 4 };

static int64_t count_elements(const GArray *constants) {
    int64_t count = 0;
    for (uint32_t i = 0; i < constants->len; i++)
        count += type_element_count(constants_at(constants, i)->type);
    return count;
}

/* Of a tensor or a tuple of tensors. DP_UNKNOWN_SIZE unless the type is static. */
static int64_t result_elements(const Type *type) {
    if (type->kind != TYPE_TUPLE)
        return type_element_count(type);
    int64_t total = 0;
    for (uint32_t i = 0; i < type->count; i++) {
        int64_t count = type_element_count(type->parts[i]);
        if (count == DP_UNKNOWN_SIZE || __builtin_add_overflow(total, count, &total))
            return DP_UNKNOWN_SIZE;
    }
    return total;
}

/* What is known of an old node. */
typedef struct {
    GArray *tensors;  /* its value, or the fields of that; NULL unless it is constant */
    uint32_t readers; /* that have not had their turn */
    uint32_t number;  /* 1 + its place among the new module's constants, once it has one */
    int64_t charged;  /* to `room` */
} Folded;

typedef struct {
    Folder *folder;
    Folded *nodes;
    const uint32_t *uses; /* by old constant */
    int64_t room;         /* for the elements of big results */
} Folding;

/* Appends the tensors of an operand, if it is constant. */
static bool gather(const Rewriter *rewriter, NodeId operand, GArray *tensors) {
    const Folding *folding = rewriter->data;
    const Node *node = module_node(rewriter->from, operand);
    const GArray *known = folding->nodes[operand].tensors;
    if (node_is_pin(rewriter->from, node))
        return false;
    if (node->kind == NODE_CONSTANT)
        constants_add(tensors, module_constant(rewriter->from, node->constant));
    for (uint32_t i = 0; known && i < known->len; i++)
        constants_add(tensors, constants_at(known, i));
    return known || node->kind == NODE_CONSTANT;
}

static bool is_constant(const Rewriter *rewriter, NodeId id) {
    const Folding *folding = rewriter->data;
    return folding->nodes[id].tensors || module_node(rewriter->from, id)->kind == NODE_CONSTANT;
}

/* The tensors of all the operands in a row, or NULL if one is not constant. */
static GArray *gather_operands(const Rewriter *rewriter, NodeId id) {
    uint32_t count = module_node(rewriter->from, id)->operand_count;
    for (uint32_t i = 0; i < count; i++)
        if (!is_constant(rewriter, module_operand(rewriter->from, id, i)))
            return NULL;
    g_autoptr(GArray) tensors = constants_new();
    for (uint32_t i = 0; i < count; i++)
        if (!gather(rewriter, module_operand(rewriter->from, id, i), tensors))
            return NULL;
    return g_steal_pointer(&tensors);
}

/* Kernels read a matrix either way round, so one that stays, like a tied embedding, is enough. */
static bool transposes_shared_matrix(const Rewriter *rewriter, NodeId id) {
    const Node *node = module_node(rewriter->from, id);
    if (!g_str_equal(node->op->name, "transpose") || node->type->count != 2)
        return false;
    const Node *matrix = module_node(rewriter->from, module_operand(rewriter->from, id, 0));
    return matrix->kind == NODE_CONSTANT &&
           ((const Folding *)rewriter->data)->uses[matrix->constant] > 1;
}

/* A broadcast is cheaper to repeat than to store. */
static GArray *fold_if_worth_it(Rewriter *rewriter, NodeId id, const GArray *operands) {
    Folding *folding = rewriter->data;
    const Node *node = module_node(rewriter->from, id);
    int64_t count = result_elements(node->type);
    bool is_big = count > FEW_FOLDED_ELEMENTS;
    if (count == DP_UNKNOWN_SIZE ||
        (is_big && (count > MIN(count_elements(operands), folding->room) ||
                    transposes_shared_matrix(rewriter, id))))
        return NULL;
    GArray *results = folder_fold(folding->folder, node, operands);
    folding->nodes[id].charged = results && is_big ? count : 0;
    folding->room -= folding->nodes[id].charged;
    return results;
}

/* Whether the tensors are the whole of a value of that type, with no size to check or forget. */
static bool make_up(const GArray *tensors, const Type *type) {
    bool is_tuple = type->kind == TYPE_TUPLE;
    bool alike = tensors->len == (is_tuple ? type->count : 1);
    for (uint32_t i = 0; alike && i < tensors->len; i++)
        alike = types_alike(constants_at(tensors, i)->type, is_tuple ? type->parts[i] : type);
    return alike;
}

/* A copy of a constant becomes a constant too, which is put on its device once, at load. */
static bool node_moves(const DpModule *module, const Node *node) {
    return node->kind == NODE_LET || node->kind == NODE_TUPLE || node->kind == NODE_FIELD ||
           (node->kind == NODE_COPY && module->planned);
}

static bool node_computes(const Node *node) {
    return node->kind == NODE_OPERATOR && !node_is_opaque(node);
}

static GArray *value_of(Rewriter *rewriter, NodeId id) {
    const Node *node = module_node(rewriter->from, id);
    bool moves = node_moves(rewriter->from, node);
    g_autoptr(GArray) operands =
        moves || node_computes(node) ? gather_operands(rewriter, id) : NULL;
    if (!operands)
        return NULL;
    if (!moves)
        return fold_if_worth_it(rewriter, id, operands);
    if (node->kind == NODE_FIELD) {
        GArray *field = constants_new();
        constants_add(field, constants_at(operands, node->field));
        g_array_unref(operands);
        operands = field;
    }
    return make_up(operands, node->type) ? g_steal_pointer(&operands) : NULL;
}

static NodeId add_constant(Rewriter *rewriter, NodeId id) {
    Folded *folded = &((Folding *)rewriter->data)->nodes[id];
    if (!folded->number)
        folded->number =
            1 + constants_add(rewriter->to->constants, constants_at(folded->tensors, 0));
    Node node = *module_node(rewriter->from, id);
    node.kind = NODE_CONSTANT;
    node.attributes = NULL;
    node.constant = folded->number - 1;
    return rewriter_add(rewriter, id, node, NULL, 0);
}

static void forget(Folding *folding, NodeId id) {
    Folded *folded = &folding->nodes[id];
    g_clear_pointer(&folded->tensors, g_array_unref);
    if (!folded->number)
        folding->room += folded->charged;
}

static NodeId fold(Rewriter *rewriter, NodeId id) {
    Folding *folding = rewriter->data;
    const Node *node = module_node(rewriter->from, id);
    folding->nodes[id].tensors = value_of(rewriter, id);
    NodeId replacement = NO_ID;
    if (!folding->nodes[id].tensors || node->kind == NODE_LET || node->type->kind != TYPE_TENSOR)
        replacement = rewriter_copy(rewriter, id);
    else if (node_is_pin(rewriter->from, node))
        replacement = add_constant(rewriter, id);
    for (uint32_t i = 0; i < node->operand_count; i++) {
        NodeId operand = module_operand(rewriter->from, id, i);
        if (--folding->nodes[operand].readers == 0)
            forget(folding, operand);
    }
    return replacement;
}

static NodeId use_folded(Rewriter *rewriter, NodeId user G_GNUC_UNUSED,
                         uint32_t index G_GNUC_UNUSED, NodeId operand) {
    const Folding *folding = rewriter->data;
    return rewriter->nodes[operand] == NO_ID && folding->nodes[operand].tensors
               ? add_constant(rewriter, operand)
               : rewriter_use(rewriter, operand);
}

/* Whether any node could fold, which the first to do so would on constants alone. */
static bool has_work(const DpModule *module) {
    for (NodeId id = 0; id < module->nodes->len; id++) {
        const Node *node = module_node(module, id);
        bool folds = node_moves(module, node) || node_computes(node);
        for (uint32_t i = 0; folds && i < node->operand_count; i++)
            folds = module_node(module, module_operand(module, id, i))->kind == NODE_CONSTANT;
        if (folds)
            return true;
    }
    return false;
}

DpModule *module_fold_constants(const DpModule *module) {
    if (!has_work(module))
        return NULL;
    g_autofree Folded *nodes = g_new0(Folded, (size_t)module->nodes->len + 1);
    for (uint32_t i = 0; i < module->operands->len; i++)
        nodes[ids_at(module->operands, i)].readers++;
    for (BlockId id = 0; id < module->blocks->len; id++)
        nodes[module_block(module, id)->result].readers++;
    g_autofree uint32_t *uses = g_new0(uint32_t, (size_t)module->constants->len + 1);
    for (NodeId id = 0; id < module->nodes->len; id++)
        if (module_node(module, id)->kind == NODE_CONSTANT)
            uses[module_node(module, id)->constant]++;
    g_auto(Folder) folder = folder_new(module->store);
    Folding folding = {&folder, nodes, uses, MOST_GROWTH * count_elements(module->constants)};
    DpModule *folded = rewriter_run(
        &(Rewriter){.from = module, .data = &folding, .node = fold, .operand = use_folded});
    for (NodeId id = 0; id < module->nodes->len; id++)
        forget(&folding, id);
    return folded;
}

/* Callers give @main a flat list of tensors. This puts its tuples together again. */
#include "kernel/graph/translator.h"

static void add_leaves(KernelGraph *graph, const Type *type, NodeId parameter) {
    for (uint32_t i = 0; type->kind == TYPE_TUPLE && i < type->count; i++)
        add_leaves(graph, type->parts[i], parameter);
    if (type->kind != TYPE_TUPLE)
        ids_push(graph->parameters, parameter);
}

static uint32_t pack(KernelGraph *graph, const Type *type, uint32_t *next_leaf) {
    if (type->kind != TYPE_TUPLE)
        return (*next_leaf)++;
    g_autofree Operand *operands = g_new(Operand, type->count + 2);
    operands[0] = writes(graph_new_object(graph));
    operands[1] = number(0);
    for (uint32_t i = 0; i < type->count; i++)
        operands[i + 2] = reads(pack(graph, type->parts[i], next_leaf));
    graph_add(graph, STEP_RECORD, operands, type->count + 2);
    return operands[0].number;
}

void translate_packing_entry(Translator *translator) {
    const DpModule *module = translator->module;
    KernelGraph *graph = translator->graph;
    const Block *body = module_body(module, module->main);
    for (uint32_t i = 0; i < body->parameter_count; i++)
        add_leaves(graph, module_node(module, ids_at(body->nodes, i))->type,
                   ids_at(body->nodes, i));
    graph->object_count = graph->parameters->len;

    g_autofree Operand *operands = g_new(Operand, body->parameter_count + 1);
    operands[0] = numbered(OPERAND_FUNCTION, translator->program->function_graphs[module->main]);
    uint32_t next_leaf = 0;
    for (uint32_t i = 0; i < body->parameter_count; i++)
        operands[i + 1] =
            reads(pack(graph, module_node(module, ids_at(body->nodes, i))->type, &next_leaf));
    graph_add(graph, STEP_TAIL_CALL, operands, body->parameter_count + 1);
}

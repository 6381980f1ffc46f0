/* Values: making them from objects and constants, taking them apart, and moving them. */
#include "ir/formula/algebra.h"
#include "ir/formula/known.h"
#include "kernel/graph/translator.h"

const Translated *value_new(Translator *translator, Translated value) {
    return arena_copy(&translator->graph->formula.arena, &value, sizeof value);
}

const Translated *value_of_stage(Translator *translator, const Stage *stage) {
    return value_new(translator, (Translated){.kind = TRANSLATED_TENSOR, .stage = stage});
}

const Translated *value_new_tuple(Translator *translator, uint32_t count) {
    const Translated **fields =
        ARENA_NEW(&translator->graph->formula.arena, const Translated *, count);
    return value_new(translator,
                     (Translated){.kind = TRANSLATED_TUPLE, .number = count, .fields = fields});
}

static const Translated *value_of_object(Translator *translator, uint32_t object) {
    return value_new(translator, (Translated){.kind = TRANSLATED_OBJECT, .number = object});
}

const Translated *value_of_input(Translator *translator, const Shape *shape,
                                 const Expr *const *known, uint32_t object, DeviceId device) {
    const Stage *stage = formula_add(&translator->graph->formula,
                                     (Stage){.kind = STAGE_INPUT, .shape = *shape, .known = known});
    translator_adopt_stages(translator, device, NULL);
    graph_stage_info(translator->graph, stage)->object = object;
    return value_of_stage(translator, stage);
}

/* The constants among the elements that a type knows. Its symbols mean nothing here. */
static const Expr *const *constant_elements(Translator *translator, const Type *type) {
    if (!type->known)
        return NULL;
    int64_t count = type_element_count(type);
    const Expr **elements = ARENA_NEW(&translator->graph->formula.arena, const Expr *, count);
    for (int64_t i = 0; i < count; i++)
        if (type->known[i] && expr_is_constant(type->known[i]))
            elements[i] =
                expr_integer(translator->program->pool, type->dtype, expr_value(type->known[i]));
    return elements;
}

/* The size that a dimension of an object has, once that has been checked against its type. */
static const Expr *read_dimension(Translator *translator, uint32_t object, const Type *type,
                                  uint32_t axis) {
    ExprPool *pool = translator->program->pool;
    bool fixed = type_dim(type, axis) != DP_UNKNOWN_SIZE;
    GHashTable *named = type->dims[axis] ? translator->named_sizes : NULL;
    const Expr *wanted = named ? g_hash_table_lookup(named, type->dims[axis]) : NULL;
    if (fixed)
        wanted = expr_size(pool, type_dim(type, axis));
    /* Types let an unknown size pass for a known one, so only then can a known one be wrong. */
    if (fixed && !translator->has_unknown_sizes)
        return wanted;
    const Expr *actual = expr_fresh_dimension(pool);
    EMIT(translator->graph, STEP_DIM, binds(actual), reads(object), number(axis));
    if (wanted)
        translator_check(translator, equal(actual, wanted),
                         fixed ? "a dimension is {} where its type says {}"
                               : "a dimension is {} where an earlier one of the same name is {}",
                         actual, wanted);
    else if (named)
        g_hash_table_insert(named, (gpointer)type->dims[axis], (gpointer)actual);
    return wanted ? wanted : actual;
}

const Translated *value_from_object(Translator *translator, uint32_t object, const Type *type,
                                    DeviceId device) {
    if (type->kind != TYPE_TENSOR)
        return value_of_object(translator, object);
    Shape shape = {.dtype = type->dtype, .rank = (int)type->count};
    for (uint32_t axis = 0; axis < type->count; axis++)
        shape.dims[axis] = read_dimension(translator, object, type, axis);
    return value_of_input(translator, &shape, constant_elements(translator, type), object, device);
}

uint32_t value_to_object(Translator *translator, const Translated *value) {
    KernelGraph *graph = translator->graph;
    if (value->kind == TRANSLATED_TENSOR)
        return graph_object(graph, value->stage);
    if (value->kind == TRANSLATED_OBJECT)
        return value->number;
    uint32_t object = graph_new_object(graph);
    if (value->kind == TRANSLATED_GLOBAL) {
        uint32_t function = kernel_program_add_function(translator->program, value->number);
        EMIT(graph, STEP_CLOSURE, writes(object), numbered(OPERAND_FUNCTION, function));
        return object;
    }
    g_autofree uint32_t *fields = ids_unset(value->number);
    for (uint32_t i = 0; i < value->number; i++)
        fields[i] = value_to_object(translator, value->fields[i]);
    return graph_add_reading(graph, STEP_RECORD, object, number(0), fields, value->number);
}

const Translated *value_field(Translator *translator, const Translated *tuple, const Type *type,
                              uint32_t index, DeviceId device) {
    if (tuple->kind == TRANSLATED_TUPLE)
        return tuple->fields[index];
    uint32_t object = graph_new_object(translator->graph);
    EMIT(translator->graph, STEP_FIELD, writes(object), reads(tuple->number), number(index));
    return value_from_object(translator, object, type->parts[index], device);
}

const Translated *value_of_constant(Translator *translator, const Node *node) {
    KernelGraph *graph = translator->graph;
    const Stage *stage =
        constant_stage(&graph->formula, module_constant(translator->module, node->constant));
    translator_adopt_stages(translator, node->device, node->name);
    graph_stage_info(graph, stage)->constant = node->constant;
    graph_add(graph, STEP_STAGE, NULL, 0)->stage = stage;
    return value_of_stage(translator, stage);
}

/* A tensor that follows from sizes is not copied, but defined again where it is wanted. It then
 * joins the kernels that read it, which get the sizes as arguments. NULL for any other. */
static const Stage *rematerialize(Translator *translator, const Stage *stage, DeviceId device) {
    const Expr *body = stage_known_body(stage);
    if (!body || !device_has_kernels(device_table_get(translator->module->devices, device)))
        return NULL;
    const Stage *again = formula_map(&translator->graph->formula, &stage->shape, body);
    translator_adopt_stages(translator, device, "sizes");
    return again;
}

const Translated *value_copy(Translator *translator, const Translated *value, DeviceId from,
                             DeviceId to) {
    if (value->kind == TRANSLATED_TUPLE) {
        const Translated *copy = value_new_tuple(translator, value->number);
        for (uint32_t i = 0; i < value->number; i++)
            copy->fields[i] = value_copy(translator, value->fields[i], from, to);
        return copy;
    }
    const Stage *stage = value->stage;
    const Stage *again = stage ? rematerialize(translator, stage, to) : NULL;
    if (again)
        return value_of_stage(translator, again);
    uint32_t source = value_to_object(translator, value);
    uint32_t object = graph_new_object(translator->graph);
    EMIT(translator->graph, STEP_COPY, writes(object), reads(source), device_operand(from),
         device_operand(to))
        ->stage = stage;
    return stage ? value_of_input(translator, &stage->shape, stage->known, object, to)
                 : value_of_object(translator, object);
}

#include "kernel/sizes/instance.h"

#include "ir/formula/known.h"
#include "ir/formula/scalar.h"

#include <math.h>

bool instance_bounds_results(const Instance *instance) {
    for (int i = 0; i < instance->call.result_count; i++) {
        const Shape *shape = &instance->call.results[i]->shape;
        for (int axis = 0; axis < shape->rank; axis++)
            if (!ranges_bound(instance->ranges, shape->dims[axis]))
                return false;
    }
    return instance->call.result_count > 0;
}

static const Stage *add_operand(Instance *instance, const Extent *extent) {
    ExprPool *pool = instance->formula.pool;
    Stage stage = {.kind = STAGE_INPUT,
                   .shape = {extent->dtype, (int)extent->count},
                   .data = extent->elements};
    for (uint32_t axis = 0; axis < extent->count; axis++) {
        bool unknown = extent->unknown_axes >> axis & 1;
        stage.shape.dims[axis] =
            unknown ? expr_fresh_dimension(pool) : expr_size(pool, extent->dims[axis]);
        if (unknown)
            ranges_bind(instance->ranges, stage.shape.dims[axis],
                        interval_point((double)extent->dims[axis]));
    }
    return formula_add(&instance->formula, stage);
}

Instance *instance_of_call(ExprPool *pool, const Node *node, const Extent *operands,
                           uint32_t unknown_size) {
    Instance *instance = g_new(Instance, 1);
    *instance = (Instance){.ranges = ranges_new(&instance->formula, unknown_size)};
    Formula *formula = &instance->formula;
    formula_init(formula, pool);
    if (node->op->flags & OPERATOR_TAKES_TUPLE)
        operands = operands->fields[0];
    const Stage **inputs = ARENA_NEW(&formula->arena, const Stage *, operands->count);
    for (uint32_t i = 0; i < operands->count; i++)
        inputs[i] = add_operand(instance, operands->fields[i]);
    instance->call = (OperatorCall){.op = node->op,
                                    .attributes = node->attributes,
                                    .formula = formula,
                                    .operands = inputs,
                                    .operand_count = (int)operands->count,
                                    .label = node->op->name};
    if (!operator_define(&instance->call))
        instance->call.result_count = 0;
    for (uint32_t i = 0; instance->call.result_count && i < formula->events->len; i++) {
        const Event *event = &g_array_index(formula->events, Event, i);
        if (event->kind == EVENT_READ)
            ranges_bind(instance->ranges, event->value,
                        ranges_of_element(instance->ranges, event->stage, event->position));
        else if (event->kind == EVENT_CHECK)
            ranges_assume(instance->ranges, event->value);
    }
    return instance;
}

void instance_free(Instance *instance) {
    ranges_free(instance->ranges);
    formula_clear(&instance->formula);
    g_free(instance);
}

bool instance_is_oblivious(const Instance *instance) {
    const Formula *formula = &instance->formula;
    bool oblivious = instance->call.result_count > 0;
    for (uint32_t i = 0; i < formula->events->len; i++)
        oblivious &= g_array_index(formula->events, Event, i).kind != EVENT_READ;
    for (uint32_t i = 0; i < formula->stages->len; i++)
        oblivious &= formula_stage(formula, i)->kind != STAGE_ELIMINATE;
    return oblivious;
}

static bool find_elements(const Instance *instance, const Stage *stage, const Type *type,
                          void *elements) {
    for (int64_t i = 0; i < type_element_count(type); i++) {
        const Expr *element = stage_known_element(stage, i);
        if (element && expr_is_constant(element)) {
            scalar_store(type->dtype, elements, (size_t)i, element->value);
            continue;
        }
        const Expr *size = dtype_is_float(type->dtype) ? NULL : stage_known_size(stage, i);
        if (!size)
            return false;
        Interval range = ranges_of(instance->ranges, NULL, size);
        if (range.low != range.high)
            return false;
        int64_t value =
            expr_is_constant(size) ? expr_value(size) : (int64_t)CLAMP(range.low, -0x1p62, 0x1p62);
        scalar_store(type->dtype, elements, (size_t)i, scalar_of_integer(type->dtype, value));
    }
    return true;
}

/* A reshape keeps its elements, even where its dimensions are guesses. */
static void keep_count(const Instance *instance, const Stage *view, int64_t *dims) {
    double count = ranges_count(instance->ranges, &view->shape);
    double kept = ranges_count(instance->ranges, &view->base->shape);
    for (int axis = 0; axis < view->shape.rank && count > 0 && count < kept; axis++) {
        if (isinf(ranges_of(instance->ranges, NULL, view->shape.dims[axis]).high)) {
            dims[axis] =
                (int64_t)fmin(ceil((double)dims[axis] * kept / count), (double)MAX_TENSOR_BYTES);
            return;
        }
    }
}

static const Extent *result_extent(const Instance *instance, Extents *extents, const Stage *stage,
                                   const Type *type) {
    int64_t dims[DP_MAX_RANK];
    int64_t elements[MAX_KNOWN_ELEMENTS];
    if (type->kind != TYPE_TENSOR || (int)type->count != stage->shape.rank)
        return extent_of_type(extents, type);
    for (int axis = 0; axis < stage->shape.rank; axis++)
        dims[axis] = (int64_t)ranges_most(instance->ranges, NULL, stage->shape.dims[axis]);
    if (stage->kind == STAGE_VIEW)
        keep_count(instance, stage, dims);
    bool known = type_is_followed(type) && find_elements(instance, stage, type, elements);
    return extent_of_tensor(extents, type, dims, known ? elements : NULL);
}

const Extent *instance_extent(const Instance *instance, Extents *extents, const Type *type) {
    const OperatorCall *call = &instance->call;
    if (!call->result_count || (call->returns_tuple && (int)type->count != call->result_count))
        return extent_of_type(extents, type);
    if (!call->returns_tuple)
        return result_extent(instance, extents, call->results[0], type);
    g_autofree const Extent **fields = g_new(const Extent *, type->count);
    for (uint32_t i = 0; i < type->count; i++)
        fields[i] = result_extent(instance, extents, call->results[i], type->parts[i]);
    return extent_of_tuple(extents, type->count, fields);
}

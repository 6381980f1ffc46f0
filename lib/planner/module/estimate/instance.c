/* Sizes are bounded by interval arithmetic, which follows loads into the stages that they read. So
 * a count of flags is at most their number, and a slice at most its axis, whatever the operator. */
#include "planner/module/estimate/instance.h"

#include "ir/formula/known.h"
#include "ir/formula/scalar.h"

#include <math.h>

typedef struct {
    double low, high;
} Range;

static const Range ANY = {-INFINITY, INFINITY};
static const Range FLAG = {0, 1};

typedef struct {
    const Instance *instance;
    const Stage *stage; /* whose loop variables are meant; may be NULL */
    bool guessing;      /* a size that nothing bounds is the unknown size */
    GHashTable *known;  /* expressions to their ranges */
    bool narrowed;
} Bounding;

static Range point(double value) {
    return (Range){value, value};
}

static Range hull(Range a, Range b) {
    return (Range){fmin(a.low, b.low), fmax(a.high, b.high)};
}

static double product(double a, double b) {
    return a == 0 || b == 0 ? 0 : a * b;
}

static Range multiply(Range a, Range b) {
    return hull(hull(point(product(a.low, b.low)), point(product(a.low, b.high))),
                hull(point(product(a.high, b.low)), point(product(a.high, b.high))));
}

static Range divide(Range a, Range b) {
    if (b.low == b.high && b.low != 0)
        return hull(point(trunc(a.low / b.low)), point(trunc(a.high / b.low)));
    if (b.low >= 0 && a.low >= 0)
        return (Range){0, trunc(a.high / fmax(b.low, 1))};
    return hull(a, (Range){-a.high, -a.low});
}

static Range decide(bool always, bool never) {
    return (Range){always, !never};
}

static Range combine(const Expr *expr, Range a, Range b) {
    bool points = a.low == a.high && b.low == b.high;
    switch (expr->kind) {
    case EXPR_ADD: return (Range){a.low + b.low, a.high + b.high};
    case EXPR_SUBTRACT: return (Range){a.low - b.high, a.high - b.low};
    case EXPR_MULTIPLY: return multiply(a, b);
    case EXPR_DIVIDE: return divide(a, b);
    case EXPR_REMAINDER:
        return points && b.low != 0 ? point(fmod(a.low, b.low)) : hull(a, point(0));
    case EXPR_MINIMUM: return (Range){fmin(a.low, b.low), fmin(a.high, b.high)};
    case EXPR_MAXIMUM: return (Range){fmax(a.low, b.low), fmax(a.high, b.high)};
    case EXPR_EQUAL: return decide(points && a.low == b.low, a.high < b.low || b.high < a.low);
    case EXPR_LESS: return decide(a.high < b.low, a.low >= b.high);
    case EXPR_LESS_EQUAL: return decide(a.high <= b.low, a.low > b.high);
    default: break;
    }
    if (expr->dtype != DP_BOOL)
        return ANY;
    if (expr->kind == EXPR_AND)
        return (Range){fmin(a.low, b.low), fmin(a.high, b.high)};
    if (expr->kind == EXPR_OR)
        return (Range){fmax(a.low, b.low), fmax(a.high, b.high)};
    return points && expr->kind == EXPR_XOR ? point(a.low != b.low) : FLAG;
}

static Range bound(Bounding *bounding, const Expr *expr);

static Range bound_in(const Instance *instance, const Stage *stage, const Expr *expr,
                      bool guessing) {
    g_autoptr(GHashTable) known = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return bound(&(Bounding){instance, stage, guessing, known, false}, expr);
}

static Range bound_data(const Instance *instance, const Stage *input) {
    size_t count = input->data && dtype_is_integer(input->shape.dtype)
                       ? (size_t)instance_count(instance, &input->shape)
                       : 0;
    Range range = ANY;
    for (size_t i = 0; i < count; i++) {
        Range element = point((double)dtype_read_integer(input->shape.dtype, input->data, i));
        range = i ? hull(range, element) : element;
    }
    return range;
}

/* Of all the elements of a stage. */
static Range bound_stage(const Instance *instance, const Stage *stage, bool guessing) {
    if (stage->kind == STAGE_VIEW)
        return bound_stage(instance, stage->base, guessing);
    if (stage->shape.dtype == DP_BOOL)
        return FLAG;
    if (!stage->body)
        return bound_data(instance, stage);
    Range body = bound_in(instance, stage, stage->body, guessing);
    if (stage->kind == STAGE_SCAN) {
        const Expr *length = stage->domain->dims[stage->domain->rank - 1];
        return multiply(body, (Range){0, bound_in(instance, NULL, length, guessing).high});
    }
    if (stage->base)
        return hull(body, bound_stage(instance, stage->base, guessing));
    return stage->kind == STAGE_MAP ? body : ANY;
}

static Range bound_leaf(Bounding *bounding, const Expr *expr) {
    const Instance *instance = bounding->instance;
    if (expr->kind == EXPR_CONSTANT)
        return point((double)expr_value(expr));
    if (expr->kind == EXPR_LOAD)
        return bound_stage(instance, formula_stage(&instance->formula, expr->value),
                           bounding->guessing);
    if (expr->kind == EXPR_INDEX) {
        const Shape *domain = bounding->stage ? bounding->stage->domain : NULL;
        bool is_axis = domain && expr->value < (uint64_t)domain->rank;
        return (Range){0, is_axis ? fmax(bound(bounding, domain->dims[expr->value]).high - 1, 0)
                                  : INFINITY};
    }
    const Range *range = g_hash_table_lookup(instance->symbols, expr);
    if (bounding->guessing && (!range || isinf(range->high)))
        return point(instance->unknown_size);
    return range ? *range : ANY;
}

/* Of `expr`, where a symbol is known to be in `range`. */
static Range bound_given(const Bounding *outer, const Expr *symbol, Range range, const Expr *expr) {
    g_autoptr(GHashTable) known = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_hash_table_insert(known, (gpointer)symbol, g_memdup2(&range, sizeof range));
    return bound(&(Bounding){outer->instance, outer->stage, outer->guessing, known, true}, expr);
}

/* A test of a symbol, such as whether a slice's bound is negative, narrows it on each side. */
static Range bound_choice(Bounding *bounding, const Expr *choice) {
    const Expr *const *operands = choice->operands;
    const Expr *test = operands[0];
    Range condition = bound(bounding, test);
    if (condition.low == condition.high)
        return bound(bounding, operands[condition.low != 0 ? 1 : 2]);
    if (bounding->narrowed || test->kind != EXPR_LESS || test->operands[0]->kind != EXPR_SYMBOL)
        return hull(bound(bounding, operands[1]), bound(bounding, operands[2]));
    const Expr *symbol = test->operands[0];
    Range whole = bound(bounding, symbol);
    Range limit = bound(bounding, test->operands[1]);
    return hull(bound_given(bounding, symbol, (Range){whole.low, fmin(whole.high, limit.high - 1)},
                            operands[1]),
                bound_given(bounding, symbol, (Range){fmax(whole.low, limit.low), whole.high},
                            operands[2]));
}

static Range bound_afresh(Bounding *bounding, const Expr *expr) {
    const Expr *const *operands = expr->operands;
    if (dtype_is_float(expr->dtype))
        return ANY;
    if (expr->kind <= EXPR_LOAD)
        return bound_leaf(bounding, expr);
    if (expr->kind == EXPR_WHEN || expr->kind == EXPR_SELECT)
        return bound_choice(bounding, expr);
    if (expr->kind == EXPR_REDUCE && expr->value == EXPR_ADD)
        return multiply(bound(bounding, operands[2]),
                        (Range){0, bound(bounding, operands[1]).high});
    if (expr->kind == EXPR_REDUCE && (expr->value == EXPR_MINIMUM || expr->value == EXPR_MAXIMUM))
        return bound(bounding, operands[2]);
    if (expr->kind == EXPR_CAST && expr->dtype != DP_BOOL)
        return bound(bounding, operands[0]);
    if (expr->count == 2)
        return combine(expr, bound(bounding, operands[0]), bound(bounding, operands[1]));
    return expr->dtype == DP_BOOL ? FLAG : ANY;
}

static Range bound(Bounding *bounding, const Expr *expr) {
    const Range *known = g_hash_table_lookup(bounding->known, expr);
    if (known)
        return *known;
    const Range *assumed =
        expr->kind == EXPR_SYMBOL ? NULL : g_hash_table_lookup(bounding->instance->symbols, expr);
    Range range = assumed ? *assumed : bound_afresh(bounding, expr);
    g_hash_table_insert(bounding->known, (gpointer)expr, g_memdup2(&range, sizeof range));
    return range;
}

double instance_most(const Instance *instance, const Stage *stage, const Expr *expr) {
    if (expr_is_constant(expr))
        return fmax((double)expr_value(expr), 0);
    double most = bound_in(instance, stage, expr, false).high;
    /* A bound this large only comes from a guard against overflow. */
    if (!(most < INT32_MAX))
        most = bound_in(instance, stage, expr, true).high;
    return isfinite(most) ? CLAMP(most, 0, (double)MAX_TENSOR_BYTES) : instance->unknown_size;
}

bool instance_bounds_results(const Instance *instance) {
    for (int i = 0; i < instance->call.result_count; i++) {
        const Shape *shape = &instance->call.results[i]->shape;
        for (int axis = 0; axis < shape->rank; axis++)
            if (!(bound_in(instance, NULL, shape->dims[axis], false).high < INT32_MAX))
                return false;
    }
    return instance->call.result_count > 0;
}

double instance_least(const Instance *instance, const Stage *stage, const Expr *expr) {
    return bound_in(instance, stage, expr, false).low;
}

double instance_count(const Instance *instance, const Shape *shape) {
    double count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= instance_most(instance, NULL, shape->dims[axis]);
    return count;
}

static void bind(Instance *instance, const Expr *symbol, Range range) {
    g_hash_table_insert(instance->symbols, (gpointer)symbol,
                        arena_copy(&instance->formula.arena, &range, sizeof range));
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
            bind(instance, stage.shape.dims[axis], point((double)extent->dims[axis]));
    }
    return formula_add(&instance->formula, stage);
}

/* A run ends at a check that fails, so a size that must not exceed another is bounded by it. */
static void assume(Instance *instance, const Expr *condition) {
    if (condition->kind == EXPR_AND) {
        assume(instance, condition->operands[0]);
        assume(instance, condition->operands[1]);
    } else if (condition->kind == EXPR_LESS || condition->kind == EXPR_LESS_EQUAL) {
        Range low = bound_in(instance, NULL, condition->operands[0], false);
        Range high = bound_in(instance, NULL, condition->operands[1], false);
        if (high.high < low.high && low.low <= high.high && high.high < INT32_MAX)
            bind(instance, condition->operands[0], (Range){low.low, high.high});
    }
}

Instance *instance_of_call(ExprPool *pool, const Node *node, const Extent *operands,
                           uint32_t unknown_size) {
    Instance *instance = g_new(Instance, 1);
    *instance = (Instance){.symbols = g_hash_table_new(NULL, NULL), .unknown_size = unknown_size};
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
            bind(instance, event->value, bound_stage(instance, event->stage, false));
        else if (event->kind == EVENT_CHECK)
            assume(instance, event->value);
    }
    return instance;
}

void instance_free(Instance *instance) {
    g_hash_table_unref(instance->symbols);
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
        Range range = size ? bound_in(instance, NULL, size, false) : ANY;
        if (!size || range.low != range.high)
            return false;
        int64_t value =
            expr_is_constant(size) ? expr_value(size) : (int64_t)CLAMP(range.low, -0x1p62, 0x1p62);
        scalar_store(type->dtype, elements, (size_t)i, scalar_of_integer(type->dtype, value));
    }
    return true;
}

/* A reshape keeps its elements, even where its dimensions are guesses. */
static void keep_count(const Instance *instance, const Stage *view, int64_t *dims) {
    double count = instance_count(instance, &view->shape);
    double kept = instance_count(instance, &view->base->shape);
    for (int axis = 0; axis < view->shape.rank && count > 0 && count < kept; axis++) {
        if (isinf(bound_in(instance, NULL, view->shape.dims[axis], false).high)) {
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
        dims[axis] = (int64_t)instance_most(instance, NULL, stage->shape.dims[axis]);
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

#include "kernel/sizes/ranges.h"

#include <math.h>

static const Interval ANY = {-INFINITY, INFINITY};
static const Interval FLAG = {0, 1};

/* A test narrows its symbol only so far into the sides. */
enum { MOST_NARROWED_DEPTH = 32 };

/* With a guess, a symbol that nothing bounds is the unknown size. */
typedef enum { WITHOUT_GUESS, WITH_GUESS, GUESS_COUNT } Guessing;

struct Ranges {
    const Formula *formula;
    uint32_t unknown_size;
    Arena arena;
    GHashTable *sizes[GUESS_COUNT]; /* a size to its Interval */
    GHashTable *elements;           /* a stage to its elements, or to NULL if they are unknown */
};

typedef struct {
    Ranges *ranges;
    const Shape *domain;
    Guessing guessing;
    GHashTable *known; /* the other expressions to their Interval. Made when it is needed */
    bool narrowed;     /* `known` holds a symbol, so sizes must be found afresh */
    int depth;
} Bounding;

static Interval hull(Interval a, Interval b) {
    return (Interval){fmin(a.low, b.low), fmax(a.high, b.high)};
}

static double product(double a, double b) {
    return a == 0 || b == 0 ? 0 : a * b;
}

static Interval multiply(Interval a, Interval b) {
    return hull(
        hull(interval_point(product(a.low, b.low)), interval_point(product(a.low, b.high))),
        hull(interval_point(product(a.high, b.low)), interval_point(product(a.high, b.high))));
}

static Interval divide(Interval a, Interval b) {
    if (b.low == b.high && b.low != 0)
        return hull(interval_point(trunc(a.low / b.low)), interval_point(trunc(a.high / b.low)));
    if (b.low >= 0 && a.low >= 0)
        return (Interval){0, trunc(a.high / fmax(b.low, 1))};
    return hull(a, (Interval){-a.high, -a.low});
}

static Interval decide(bool always, bool never) {
    return (Interval){always, !never};
}

static Interval combine(const Expr *expr, Interval a, Interval b) {
    bool points = a.low == a.high && b.low == b.high;
    switch (expr->kind) {
    case EXPR_ADD: return (Interval){a.low + b.low, a.high + b.high};
    case EXPR_SUBTRACT: return (Interval){a.low - b.high, a.high - b.low};
    case EXPR_MULTIPLY: return multiply(a, b);
    case EXPR_DIVIDE: return divide(a, b);
    case EXPR_REMAINDER:
        return points && b.low != 0 ? interval_point(fmod(a.low, b.low))
                                    : hull(a, interval_point(0));
    case EXPR_MINIMUM: return (Interval){fmin(a.low, b.low), fmin(a.high, b.high)};
    case EXPR_MAXIMUM: return (Interval){fmax(a.low, b.low), fmax(a.high, b.high)};
    case EXPR_EQUAL: return decide(points && a.low == b.low, a.high < b.low || b.high < a.low);
    case EXPR_LESS: return decide(a.high < b.low, a.low >= b.high);
    case EXPR_LESS_EQUAL: return decide(a.high <= b.low, a.low > b.high);
    default: break;
    }
    if (expr->dtype != DP_BOOL)
        return ANY;
    if (expr->kind == EXPR_AND)
        return (Interval){fmin(a.low, b.low), fmin(a.high, b.high)};
    if (expr->kind == EXPR_OR)
        return (Interval){fmax(a.low, b.low), fmax(a.high, b.high)};
    return points && expr->kind == EXPR_XOR ? interval_point(a.low != b.low) : FLAG;
}

static Interval bound(Bounding *bounding, const Expr *expr);

static void remember(Ranges *ranges, GHashTable *table, const Expr *expr, Interval interval) {
    g_hash_table_insert(table, (gpointer)expr,
                        arena_copy(&ranges->arena, &interval, sizeof interval));
}

static Interval bound_in(Ranges *ranges, const Shape *domain, const Expr *expr, Guessing guessing) {
    Bounding bounding = {ranges, domain, .guessing = guessing};
    Interval interval = bound(&bounding, expr);
    g_clear_pointer(&bounding.known, g_hash_table_unref);
    return interval;
}

static Interval bound_data(Ranges *ranges, const Shape *shape, const void *data) {
    size_t count = data && dtype_is_integer(shape->dtype) ? (size_t)ranges_count(ranges, shape) : 0;
    Interval interval = ANY;
    for (size_t i = 0; i < count; i++) {
        Interval element = interval_point((double)dtype_read_integer(shape->dtype, data, i));
        interval = i ? hull(interval, element) : element;
    }
    return interval;
}

/* Whether the stage's body is not to be looked at. `data` is then its elements, or NULL. */
static bool is_given(const Ranges *ranges, const Stage *stage, const void **data) {
    if (g_hash_table_lookup_extended(ranges->elements, stage, NULL, (gpointer *)data))
        return true;
    *data = stage->data;
    return stage->kind == STAGE_INPUT;
}

/* Of all the elements of a stage. */
static Interval bound_stage(Ranges *ranges, const Stage *stage, Guessing guessing) {
    const void *data = NULL;
    if (stage->shape.dtype == DP_BOOL)
        return FLAG;
    if (dtype_is_float(stage->shape.dtype))
        return ANY;
    if (is_given(ranges, stage, &data))
        return bound_data(ranges, &stage->shape, data);
    if (stage->kind == STAGE_VIEW)
        return bound_stage(ranges, stage->base, guessing);
    if (stage->kind == STAGE_ELIMINATE)
        return FLAG;
    if (stage->kind == STAGE_SELECT)
        return ANY;
    Interval body = bound_in(ranges, stage->domain, stage->body, guessing);
    if (stage->kind == STAGE_SCAN || stage->kind == STAGE_COLUMN_SCAN) {
        const Expr *length =
            stage->domain->dims[stage->domain->rank - (stage->kind == STAGE_SCAN ? 1 : 2)];
        return multiply(body, (Interval){0, bound_in(ranges, NULL, length, guessing).high});
    }
    return stage->base ? hull(body, bound_stage(ranges, stage->base, guessing)) : body;
}

static Interval bound_leaf(Bounding *bounding, const Expr *expr) {
    Ranges *ranges = bounding->ranges;
    if (expr->kind == EXPR_CONSTANT)
        return interval_point((double)expr_value(expr));
    if (expr->kind == EXPR_LOAD && ranges->formula)
        return bound_stage(ranges, formula_stage(ranges->formula, expr->value), bounding->guessing);
    if (expr->kind == EXPR_LOAD)
        return expr->dtype == DP_BOOL ? FLAG : ANY;
    if (expr->kind == EXPR_INDEX) {
        const Shape *domain = bounding->domain;
        bool is_axis = domain && expr->value < (uint64_t)domain->rank;
        return (Interval){0, is_axis ? fmax(bound(bounding, domain->dims[expr->value]).high - 1, 0)
                                     : INFINITY};
    }
    const Interval *known = g_hash_table_lookup(ranges->sizes[WITHOUT_GUESS], expr);
    if (bounding->guessing && (!known || isinf(known->high)))
        return interval_point(ranges->unknown_size);
    return known ? *known : ANY;
}

/* Of `expr`, where a symbol is known to be in `interval`. */
static Interval bound_given(const Bounding *outer, const Expr *symbol, Interval interval,
                            const Expr *expr) {
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
    remember(outer->ranges, known, symbol, interval);
    return bound(
        &(Bounding){outer->ranges, outer->domain, outer->guessing, known, .narrowed = true}, expr);
}

/* A test of a symbol, such as whether a slice's bound is negative, narrows it on each side. */
static Interval bound_choice(Bounding *bounding, const Expr *choice) {
    const Expr *const *operands = choice->operands;
    const Expr *test = operands[0];
    Interval condition = bound(bounding, test);
    if (condition.low == condition.high)
        return bound(bounding, operands[condition.low != 0 ? 1 : 2]);
    if (bounding->narrowed || test->kind != EXPR_LESS || test->operands[0]->kind != EXPR_SYMBOL)
        return hull(bound(bounding, operands[1]), bound(bounding, operands[2]));
    const Expr *symbol = test->operands[0];
    Interval whole = bound(bounding, symbol);
    Interval limit = bound(bounding, test->operands[1]);
    return hull(bound_given(bounding, symbol,
                            (Interval){whole.low, fmin(whole.high, limit.high - 1)}, operands[1]),
                bound_given(bounding, symbol, (Interval){fmax(whole.low, limit.low), whole.high},
                            operands[2]));
}

static Interval bound_afresh(Bounding *bounding, const Expr *expr) {
    const Expr *const *operands = expr->operands;
    if (dtype_is_float(expr->dtype))
        return ANY;
    if (expr->kind <= EXPR_LOAD)
        return bound_leaf(bounding, expr);
    if (expr->kind == EXPR_WHEN || expr->kind == EXPR_SELECT)
        return bound_choice(bounding, expr);
    if (expr->kind == EXPR_REDUCE && expr->value == EXPR_ADD)
        return multiply(bound(bounding, operands[2]),
                        (Interval){0, bound(bounding, operands[1]).high});
    if (expr->kind == EXPR_REDUCE && (expr->value == EXPR_MINIMUM || expr->value == EXPR_MAXIMUM))
        return bound(bounding, operands[2]);
    if (expr->kind == EXPR_CAST && expr->dtype != DP_BOOL)
        return bound(bounding, operands[0]);
    if (expr->count == 2)
        return combine(expr, bound(bounding, operands[0]), bound(bounding, operands[1]));
    return expr->dtype == DP_BOOL ? FLAG : ANY;
}

static void bound_size(gpointer size, gpointer data) {
    const Bounding *outer = data;
    Bounding bounding = {outer->ranges, NULL, .guessing = outer->guessing};
    remember(outer->ranges, outer->ranges->sizes[outer->guessing], size,
             bound_afresh(&bounding, size));
}

/* Sizes mean the same everywhere, so each is bounded once. */
static Interval bound_shared(Bounding *bounding, const Expr *size) {
    GHashTable *sizes = bounding->ranges->sizes[bounding->guessing];
    expr_visit(size, sizes, bound_size, bounding);
    return *(const Interval *)g_hash_table_lookup(sizes, size);
}

static Interval bound(Bounding *bounding, const Expr *expr) {
    if (expr_is_constant(expr) && !dtype_is_float(expr->dtype))
        return interval_point((double)expr_value(expr));
    if (expr->is_size && (!bounding->narrowed || bounding->depth > MOST_NARROWED_DEPTH))
        return bound_shared(bounding, expr);
    if (!bounding->known)
        bounding->known = g_hash_table_new(NULL, NULL);
    const Interval *known = g_hash_table_lookup(bounding->known, expr);
    if (known)
        return *known;
    bounding->depth++;
    Interval interval = bound_afresh(bounding, expr);
    bounding->depth--;
    /* What was bound or assumed still holds, where the narrowed symbol tells less. */
    if (expr->is_size) {
        Interval shared = bound_shared(bounding, expr);
        if (shared.low <= interval.high && interval.low <= shared.high)
            interval = (Interval){fmax(interval.low, shared.low), fmin(interval.high, shared.high)};
    }
    remember(bounding->ranges, bounding->known, expr, interval);
    return interval;
}

Ranges *ranges_new(const Formula *formula, uint32_t unknown_size) {
    Ranges *ranges = g_new(Ranges, 1);
    *ranges = (Ranges){formula, unknown_size,
                       .sizes = {g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL)},
                       .elements = g_hash_table_new(NULL, NULL)};
    return ranges;
}

void ranges_free(Ranges *ranges) {
    g_hash_table_unref(ranges->elements);
    for (Guessing guessing = 0; guessing < GUESS_COUNT; guessing++)
        g_hash_table_unref(ranges->sizes[guessing]);
    arena_clear(&ranges->arena);
    g_free(ranges);
}

void ranges_bind(Ranges *ranges, const Expr *size, Interval interval) {
    remember(ranges, ranges->sizes[WITHOUT_GUESS], size, interval);
    if (isfinite(interval.high))
        remember(ranges, ranges->sizes[WITH_GUESS], size, interval);
}

void ranges_bind_elements(Ranges *ranges, const Stage *stage, const void *data) {
    g_hash_table_insert(ranges->elements, (gpointer)stage, (gpointer)data);
}

void ranges_assume(Ranges *ranges, const Expr *condition) {
    for (; condition->kind == EXPR_AND; condition = condition->operands[0])
        ranges_assume(ranges, condition->operands[1]);
    if (condition->kind != EXPR_LESS && condition->kind != EXPR_LESS_EQUAL)
        return;
    Interval low = ranges_of(ranges, NULL, condition->operands[0]);
    Interval high = ranges_of(ranges, NULL, condition->operands[1]);
    if (high.high < low.high && low.low <= high.high && high.high < INT32_MAX)
        ranges_bind(ranges, condition->operands[0], (Interval){low.low, high.high});
}

Interval ranges_of(Ranges *ranges, const Shape *domain, const Expr *expr) {
    return bound_in(ranges, domain, expr, WITHOUT_GUESS);
}

Interval ranges_of_element(Ranges *ranges, const Stage *stage, int64_t position) {
    const void *data = NULL;
    if (is_given(ranges, stage, &data) && data &&
        (double)position < ranges_count(ranges, &stage->shape))
        return interval_point(
            (double)dtype_read_integer(stage->shape.dtype, data, (size_t)position));
    return bound_stage(ranges, stage, WITHOUT_GUESS);
}

bool ranges_bound(Ranges *ranges, const Expr *size) {
    return ranges_of(ranges, NULL, size).high < INT32_MAX;
}

static double upper_end(Ranges *ranges, const Shape *domain, const Expr *expr) {
    double most = bound_in(ranges, domain, expr, WITHOUT_GUESS).high;
    /* A bound this large may come only from a guard against overflow. */
    if (!(most < INT32_MAX))
        most = bound_in(ranges, domain, expr, WITH_GUESS).high;
    return isfinite(most) ? CLAMP(most, -(double)MAX_TENSOR_BYTES, (double)MAX_TENSOR_BYTES)
                          : ranges->unknown_size;
}

double ranges_likely(Ranges *ranges, const Expr *size) {
    return upper_end(ranges, NULL, size);
}

double ranges_most(Ranges *ranges, const Shape *domain, const Expr *expr) {
    return fmax(upper_end(ranges, domain, expr), 0);
}

double ranges_count(Ranges *ranges, const Shape *shape) {
    double count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= ranges_most(ranges, NULL, shape->dims[axis]);
    return count;
}

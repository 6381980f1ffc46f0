#include "ir/formula/known.h"

#include "ir/formula/algebra.h"
#include "ir/formula/precision.h"
#include "ir/formula/scalar.h"

/* Bounds on the search for one element, and on what is found, whose sizes count as one part. */
enum { MOST_STEPS = 1024, MOST_PARTS = 32 };

/* -1 unless it is constant. */
static int64_t element_count(const Stage *stage) {
    for (int axis = 0; axis < stage->shape.rank; axis++)
        if (!expr_is_constant(stage->shape.dims[axis]))
            return -1;
    return expr_value(shape_count(stage->formula->pool, &stage->shape));
}

const Expr *stage_known_element(const Stage *stage, int64_t position) {
    if (position < 0 || position >= element_count(stage))
        return NULL;
    while (!stage->known && stage->kind == STAGE_VIEW)
        stage = stage->base;
    DpDType dtype = stage->shape.dtype;
    if (stage->data)
        return expr_make(stage->formula->pool, EXPR_CONSTANT, dtype,
                         scalar_load(dtype, stage->data, (size_t)position), 0, NULL);
    return stage->known ? stage->known[position] : NULL;
}

typedef struct {
    const Formula *formula;
    Position at;
    int steps;
    bool failed;
} ElementSearch;

static const Expr *unfold_load(ExprRewrite *rewrite, const Expr *load) {
    const Stage *stage =
        formula_stage(((const ElementSearch *)rewrite->data)->formula, load->value);
    Position at = {0};
    for (int axis = 0; axis < load->count; axis++) {
        at.at[axis] = expr_rewrite(rewrite, load->operands[axis]);
        if (!expr_is_constant(at.at[axis]))
            return NULL;
    }
    const Expr *flat = shape_flatten(rewrite->pool, &stage->shape, &at);
    return expr_is_constant(flat) ? stage_known_element(stage, expr_value(flat)) : NULL;
}

static const Expr *unfold_reduction(ExprRewrite *rewrite, const Expr *reduction) {
    const ElementSearch *search = rewrite->data;
    const Expr *extent = expr_rewrite(rewrite, reduction->operands[1]);
    if (reduction->value == EXPR_BISECT || !expr_is_constant(extent) ||
        expr_value(extent) > MAX_KNOWN_ELEMENTS)
        return NULL;
    const Expr *total = expr_identity(rewrite->pool, (ExprKind)reduction->value, reduction->dtype);
    for (int64_t step = 0; step < expr_value(extent) && !search->failed; step++) {
        const Expr *replacements[MAX_INDICES] = {0};
        replacements[reduction->operands[0]->value] = expr_size(rewrite->pool, step);
        const Expr *term = expr_substitute(reduction->operands[2], replacements);
        total = expr_binary((ExprKind)reduction->value, total, expr_rewrite(rewrite, term));
    }
    return total;
}

/* The side that is not chosen need not be known. */
static const Expr *unfold_choice(ExprRewrite *rewrite, const Expr *choice) {
    const Expr *condition = expr_rewrite(rewrite, choice->operands[0]);
    if (expr_is_constant(condition))
        return expr_rewrite(rewrite, choice->operands[expr_value(condition) ? 1 : 2]);
    return expr_select(condition, expr_rewrite(rewrite, choice->operands[1]),
                       expr_rewrite(rewrite, choice->operands[2]));
}

static const Expr *unfold(ExprRewrite *rewrite, const Expr *expr) {
    ElementSearch *search = rewrite->data;
    search->failed |= search->steps++ == MOST_STEPS;
    if (search->failed || expr->is_size || expr_is_constant(expr))
        return expr;
    const Expr *found = NULL;
    switch (expr->kind) {
    case EXPR_INDEX: return search->at.at[expr->value];
    case EXPR_WHEN:
    case EXPR_SELECT: return unfold_choice(rewrite, expr);
    case EXPR_LOAD: found = unfold_load(rewrite, expr); break;
    case EXPR_REDUCE: found = unfold_reduction(rewrite, expr); break;
    default:
        if (expr->kind >= EXPR_MULTIPLY_ADD)
            return NULL;
    }
    search->failed |= !found;
    return found ? found : expr;
}

static const Expr *find_element(const Stage *map, int64_t position) {
    ExprPool *pool = map->formula->pool;
    ElementSearch search = {map->formula,
                            .at = shape_unflatten(&map->shape, expr_size(pool, position))};
    g_auto(ExprRewrite) rewrite = {.rule = unfold, .data = &search, .pool = pool};
    const Expr *element = expr_rewrite(&rewrite, expr_as_stored(map->body));
    if (search.failed)
        return NULL;
    g_autoptr(GPtrArray) parts = expr_parts(&element, 1);
    return parts->len <= MOST_PARTS ? element : NULL;
}

const Expr *const *stage_find_known(const Stage *stage) {
    int64_t count = element_count(stage);
    if (count <= 0 || count > MAX_KNOWN_ELEMENTS)
        return NULL;
    if (stage->kind == STAGE_VIEW)
        return count == element_count(stage->base) ? stage->base->known : NULL;
    if (stage->kind != STAGE_MAP)
        return stage->known;
    const Expr *elements[MAX_KNOWN_ELEMENTS];
    bool any = false;
    for (int64_t i = 0; i < count; i++)
        any |= (elements[i] = find_element(stage, i)) != NULL;
    return any ? arena_copy(&stage->formula->arena, elements, (size_t)count * sizeof(Expr *))
               : NULL;
}

static const Expr *widen(ExprRewrite *rewrite, const Expr *expr) {
    if (expr->is_size)
        return expr;
    if (expr->dtype != DP_INT32 || expr->kind == EXPR_BITCAST)
        return NULL;
    if (expr_is_constant(expr))
        return expr_cast(expr, DP_INT64);
    const Expr *operands[3];
    for (int i = 0; i < expr->count; i++)
        operands[i] = expr_rewrite(rewrite, expr->operands[i]);
    return expr_make(rewrite->pool, expr->kind, DP_INT64, expr->value, expr->count, operands);
}

const Expr *stage_known_size(const Stage *stage, int64_t position) {
    const Expr *element = stage_known_element(stage, position);
    if (!element)
        return NULL;
    g_auto(ExprRewrite) rewrite = {.rule = widen, .pool = element->pool};
    const Expr *size = expr_cast(expr_rewrite(&rewrite, element), DP_INT64);
    return size->is_size ? size : NULL;
}

const Expr *stage_known_body(const Stage *stage) {
    if (!stage->known)
        return NULL;
    Position axes = formula_axes(stage->formula);
    const Expr *flat = shape_flatten(stage->formula->pool, &stage->shape, &axes);
    const Expr *body = stage->known[0];
    for (int64_t i = 1; body && i < element_count(stage); i++)
        body = stage->known[i] ? expr_select(equal_int(flat, i), stage->known[i], body) : NULL;
    return body;
}

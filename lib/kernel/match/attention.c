#include "kernel/match/attention.h"

#include "ir/formula/elementary.h"

/* With fewer queries than this, the work is in reading, which separate kernels spread wider. */
enum { NARROWEST_HEAD = 8, FEWEST_QUERIES = 5 };

bool is_sum_of_products(const Expr *expr) {
    return expr->kind == EXPR_REDUCE && expr->value == EXPR_ADD && expr->dtype == DP_FLOAT32 &&
           expr->operands[1]->is_size && expr->operands[2]->kind == EXPR_MULTIPLY;
}

static Axes axes_of_reduction(const Expr *reduction) {
    Axes axes = axes_none(reduction->pool);
    axes_append(&axes, reduction->operands[0], reduction->operands[1]);
    return axes;
}

/* How many reductions `expr` holds, and the first of them, which holds no other. */
static int count_reductions(const Expr *expr, const Expr **first) {
    g_autoptr(GPtrArray) parts = expr_parts(&expr, 1);
    int count = 0;
    for (guint i = 0; i < parts->len; i++)
        if (((const Expr *)parts->pdata[i])->kind == EXPR_REDUCE && count++ == 0)
            *first = parts->pdata[i];
    return count;
}

/* Notes the choices that put zeros in place of whole rows of weights, and returns what is left. */
static const Expr *strip_guards(const Expr *weight, Attention *found) {
    const Expr *key_index = axes_last_index(&found->matmul.depth);
    found->fully_masked = expr_integer(weight->pool, DP_BOOL, false);
    for (; weight->kind == EXPR_SELECT && weight->operands[1] == real_like(weight, 0);
         weight = weight->operands[2]) {
        const Expr *condition = weight->operands[0];
        const Expr *reduction = NULL;
        if (condition == is_nan(weight->operands[2]))
            found->zeroes_nan = true;
        else if (condition->indices & key_index->indices || count_reductions(condition, &reduction))
            break;
        else
            found->fully_masked = bit_or(found->fully_masked, condition);
    }
    return weight;
}

/* The score of which `weight` is the softmax over `keys`, or NULL. */
static const Expr *score_of(const Expr *weight, const Axes *keys) {
    const Expr *index = axes_last_index(keys);
    if (weight->kind != EXPR_DIVIDE)
        return NULL;
    const Expr *power = weight->operands[0];
    if (weight->operands[1] != expr_reduce(EXPR_ADD, index, keys->count, power))
        return NULL;
    g_autoptr(GPtrArray) parts = expr_certain_parts(power);
    for (guint i = 0; i < parts->len; i++) {
        const Expr *part = parts->pdata[i];
        if (part->kind != EXPR_SUBTRACT ||
            part->operands[1] != expr_reduce(EXPR_MAXIMUM, index, keys->count, part->operands[0]))
            continue;
        const Expr *expected = expr_unary(EXPR_EXP, part);
        if (power == expected || power == elementary_expand(expected))
            return part->operands[0];
    }
    return NULL;
}

/* A tile computes the dot for every query and key. So it must have no guard, as it has in scores
 * that are padded or joined to others, where its loads are out of range. */
static bool match_dot(Attention *found) {
    uint64_t keys = axes_last_index(&found->matmul.depth)->indices;
    g_autoptr(GPtrArray) unguarded = expr_certain_parts(found->score);
    if (count_reductions(found->score, &found->dot) != 1 || !is_sum_of_products(found->dot) ||
        !g_ptr_array_find(unguarded, found->dot, NULL))
        return false;
    const Expr *const *factors = found->dot->operands[2]->operands;
    int key = factors[1]->indices & keys ? 1 : 0;
    found->query = factors[1 - key];
    found->key = factors[key];
    found->features = axes_of_reduction(found->dot);
    return !(found->query->indices & keys);
}

/* The weights must depend on every axis but the last, which runs along the values. */
static bool assign_axes(const Axes *axes, Attention *found) {
    Contraction *matmul = &found->matmul;
    uint64_t shared = found->key->indices | matmul->right->indices;
    for (int axis = 0; axis < axes->rank - 1; axis++) {
        const Expr *index = axes->indices[axis];
        if (!(found->score->indices & index->indices))
            return false;
        axes_append(shared & index->indices ? &matmul->batch : &matmul->rows, index,
                    axes->extents[axis]);
    }
    axes_append(&matmul->columns, axes_last_index(axes), axes_last_extent(axes));
    return !(matmul->left->indices & axes_last_index(axes)->indices);
}

static bool is_head_size(const Expr *size) {
    return expr_is_constant(size) && expr_value(size) >= NARROWEST_HEAD &&
           expr_value(size) <= WIDE_HEAD && expr_value(size) % HEAD_LANES == 0;
}

static bool choose_width(Attention *found) {
    const Expr *queries = found->matmul.rows.count;
    const Expr *columns = found->matmul.columns.count;
    if (!is_head_size(found->features.count) || !is_head_size(columns) ||
        (expr_is_constant(queries) && expr_value(queries) < FEWEST_QUERIES))
        return false;
    int64_t widest = MAX(expr_value(found->features.count), expr_value(columns));
    found->width = widest <= NARROW_HEAD ? NARROW_HEAD : WIDE_HEAD;
    return true;
}

static bool match(const Expr *sum, const Axes *axes, Attention *found) {
    const Expr *const *factors = sum->operands[2]->operands;
    Axes none = axes_none(sum->pool);
    *found = (Attention){
        .matmul = {sum, factors[0], factors[1], none, none, none, .depth = axes_of_reduction(sum)}};
    found->score = score_of(strip_guards(factors[0], found), &found->matmul.depth);
    return found->score && match_dot(found) && assign_axes(axes, found) && choose_width(found);
}

bool attention_find(const Expr *body, const Axes *axes, Attention *attention) {
    g_autoptr(GPtrArray) parts = expr_certain_parts(body);
    for (guint i = 0; axes->rank && i < parts->len; i++)
        if (is_sum_of_products(parts->pdata[i]) && match(parts->pdata[i], axes, attention))
            return true;
    return false;
}

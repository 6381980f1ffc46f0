#include "kernel/match/attention.h"

#include "ir/formula/elementary.h"
#include "ir/formula/precision.h"

#include <math.h>

/* With fewer queries than this, the work is in reading, which separate kernels spread wider than
 * float32's tiles do. */
enum { NARROWEST_HEAD = 8, FEWEST_QUERIES = 5 };

/* A kernel with so few reductions leaves these unused. */
enum { GROUP_VARIABLE = MAX_INDICES - 2, MEMBER_VARIABLE };

bool is_sum_of_products(const Expr *expr) {
    return expr->kind == EXPR_REDUCE && expr->value == EXPR_ADD && expr->dtype == DP_FLOAT32 &&
           expr->operands[1]->is_size && expr->operands[2]->kind == EXPR_MULTIPLY;
}

const Expr *narrow_factor(const Expr *factor) {
    bool widens = factor->kind == EXPR_CAST && dtype_is_half(factor->operands[0]->dtype);
    return widens ? factor->operands[0] : factor;
}

const Expr *attention_round_weight(const Expr *weight, DpDType half) {
    return expr_cast(expr_as_stored(expr_cast(weight, half)), DP_FLOAT32);
}

const Expr *attention_limit_score(const Expr *score, const Expr *key_index, KeyRange range) {
    return expr_select(bit_and(at_most(range.first, key_index), less(key_index, range.end)), score,
                       real_like(score, -INFINITY));
}

const Expr *attention_append_statistics(const Attention *attention, const Expr *column) {
    const Expr *columns = attention->matmul.columns.count;
    const Expr *is_row_max = equal(column, plus_int(columns, SPLIT_ROW_MAX));
    return expr_when(less(column, columns), attention->matmul.sum,
                     expr_select(is_row_max, attention->row_max, attention->total));
}

bool attention_is_uneven(const Attention *attention) {
    const Axes *rows = &attention->matmul.rows;
    for (int axis = 0; axis < rows->rank; axis++)
        if (attention->range.end->indices & rows->indices[axis]->indices)
            return true;
    return false;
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

/* Whether `expr` can be had for a query before any of its keys is visited. */
static bool is_of_query(const Expr *expr, const Attention *found) {
    const Expr *reduction = NULL;
    return !(expr->indices & axes_last_index(&found->matmul.depth)->indices) &&
           !count_reductions(expr, &reduction);
}

/* Notes the choices that put zeros in place of whole rows of weights, and returns what is left. */
static const Expr *strip_guards(const Expr *weight, Attention *found) {
    found->fully_masked = expr_integer(weight->pool, DP_BOOL, false);
    for (; weight->kind == EXPR_SELECT && weight->operands[1] == real_like(weight, 0);
         weight = weight->operands[2]) {
        const Expr *condition = weight->operands[0];
        if (condition == is_nan(weight->operands[2]))
            found->zeroes_nan = true;
        else if (!is_of_query(condition, found))
            break;
        else
            found->fully_masked = bit_or(found->fully_masked, condition);
    }
    return weight;
}

/* The weight before it is rounded to `dtype`, or NULL if it is not. */
static const Expr *strip_rounding(const Expr *weight, DpDType dtype) {
    if (dtype == DP_FLOAT32)
        return weight;
    const Expr *exact = weight;
    while (exact->kind == EXPR_CAST || exact->kind == EXPR_BITCAST)
        exact = exact->operands[0];
    return weight == attention_round_weight(exact, dtype) ? exact : NULL;
}

static bool match_softmax(const Expr *weight, Attention *found) {
    const Axes *keys = &found->matmul.depth;
    const Expr *index = axes_last_index(keys);
    if (weight->kind != EXPR_DIVIDE)
        return false;
    const Expr *power = weight->operands[0];
    found->total = weight->operands[1];
    if (found->total != expr_reduce(EXPR_ADD, index, keys->count, power))
        return false;
    g_autoptr(GPtrArray) parts = expr_certain_parts(power);
    for (guint i = 0; i < parts->len; i++) {
        const Expr *part = parts->pdata[i];
        if (part->kind != EXPR_SUBTRACT ||
            part->operands[1] != expr_reduce(EXPR_MAXIMUM, index, keys->count, part->operands[0]))
            continue;
        const Expr *expected = expr_unary(EXPR_EXP, part);
        found->score = part->operands[0];
        found->row_max = part->operands[1];
        if (power == expected || power == elementary_expand(expected))
            return true;
    }
    return false;
}

static void strip_range(Attention *found) {
    const Expr *score = found->score;
    const Expr *test = score->kind == EXPR_SELECT ? score->operands[0] : NULL;
    if (!test || test->kind != EXPR_AND || test->operands[0]->kind != EXPR_LESS_EQUAL ||
        test->operands[1]->kind != EXPR_LESS)
        return;
    KeyRange range = {test->operands[0]->operands[0], test->operands[1]->operands[1]};
    const Expr *key_index = axes_last_index(&found->matmul.depth);
    if (is_of_query(range.first, found) && is_of_query(range.end, found) &&
        score == attention_limit_score(score->operands[1], key_index, range)) {
        found->range = range;
        found->score = score->operands[1];
    }
}

static void strip_shortcuts(Attention *found) {
    found->range = (KeyRange){expr_size(found->score->pool, 0), found->matmul.depth.count};
    found->is_plain = expr_integer(found->score->pool, DP_BOOL, true);
    if (attention_has_ranges(found))
        strip_range(found);
    const Expr *score = found->plain_score = found->score;
    if (attention_has_ranges(found) && score->kind == EXPR_WHEN &&
        is_of_query(score->operands[0], found)) {
        found->is_plain = score->operands[0];
        found->plain_score = score->operands[1];
        found->score = score->operands[2];
    }
}

/* A tile computes the dot for every query and key. So it must have no guard, as it has in scores
 * that are padded or joined to others, where its loads are out of range. */
static const Expr *dot_of(const Expr *score) {
    const Expr *dot = NULL;
    g_autoptr(GPtrArray) unguarded = expr_certain_parts(score);
    bool is_dot = count_reductions(score, &dot) == 1 && is_sum_of_products(dot) &&
                  g_ptr_array_find(unguarded, dot, NULL);
    return is_dot ? dot : NULL;
}

/* A factor as the tiles hold it, or NULL if it is of another type. */
static const Expr *factor_in(const Expr *factor, DpDType dtype) {
    factor = dtype == DP_FLOAT32 ? factor : narrow_factor(factor);
    return factor->dtype == dtype ? factor : NULL;
}

static bool match_dot(Attention *found) {
    uint64_t keys = axes_last_index(&found->matmul.depth)->indices;
    found->dot = dot_of(found->score);
    if (!found->dot || found->dot != dot_of(found->plain_score))
        return false;
    const Expr *const *factors = found->dot->operands[2]->operands;
    int key = factors[1]->indices & keys ? 1 : 0;
    found->query = factor_in(factors[1 - key], found->dtype);
    found->key = factor_in(factors[key], found->dtype);
    found->matmul.right = factor_in(found->matmul.right, found->dtype);
    found->features = axes_of_reduction(found->dot);
    return found->query && found->key && found->matmul.right && !(found->query->indices & keys);
}

/* The constant by which the key and the value always divide `head`, or NULL. */
static const Expr *find_group_size(const Attention *found, const Expr *head) {
    g_autoptr(GPtrArray) parts = expr_parts((const Expr *[]){found->key, found->matmul.right}, 2);
    const Expr *size = NULL;
    for (guint i = 0; i < parts->len; i++) {
        const Expr *part = parts->pdata[i];
        for (int k = 0; k < part->count; k++) {
            if (part->operands[k] != head)
                continue;
            if (part->kind != EXPR_DIVIDE || (size && size != part->operands[1]))
                return NULL;
            size = part->operands[1];
        }
    }
    return size && expr_is_constant(size) && expr_value(size) > 0 ? size : NULL;
}

/* Makes the groups along an axis of the batch an axis in its place, if it has any. Their members
 * are appended to `members`. */
static bool group_heads(Attention *found, const Expr *head, const Expr *heads, Axes *members) {
    const Expr *size =
        !attention_has_ranges(found) || found->head ? NULL : find_group_size(found, head);
    if (!size || !expr_is(modulo(heads, size), 0))
        return false;
    const Expr *group = expr_index(head->pool, GROUP_VARIABLE);
    axes_append(&found->matmul.batch, group, divide(heads, size));
    axes_append(members, expr_index(head->pool, MEMBER_VARIABLE), size);
    found->head = head;
    found->head_position = plus(times(group, size), axes_last_index(members));
    return true;
}

/* The weights must depend on every axis but the last, which runs along the values. The rows of a
 * matrix differ in their queries, and have the same keys and values. */
static bool assign_axes(const Axes *axes, Attention *found) {
    Contraction *matmul = &found->matmul;
    uint64_t shared = found->key->indices | matmul->right->indices | ~found->query->indices;
    Axes members = axes_none(matmul->sum->pool);
    for (int axis = 0; axis < axes->rank - 1; axis++) {
        const Expr *index = axes->indices[axis];
        if (!(found->row_max->indices & index->indices))
            return false;
        if (!(shared & index->indices))
            axes_append(&matmul->rows, index, axes->extents[axis]);
        else if (!group_heads(found, index, axes->extents[axis], &members))
            axes_append(&matmul->batch, index, axes->extents[axis]);
    }
    if (members.rank)
        axes_append(&matmul->rows, axes_last_index(&members), members.count);
    axes_append(&matmul->columns, axes_last_index(axes), axes_last_extent(axes));
    return !(matmul->left->indices & axes_last_index(axes)->indices);
}

static bool is_head_size(const Expr *size, const Attention *found) {
    bool by_cores = attention_uses_tensor_cores(found);
    int64_t widest = found->on_host ? WIDEST_HOST_HEAD : by_cores ? WIDEST_HALF_HEAD : WIDE_HEAD;
    int64_t lanes = found->on_host ? 1 : by_cores ? HALF_HEAD_LANES : HEAD_LANES;
    return expr_is_constant(size) && expr_value(size) >= NARROWEST_HEAD &&
           expr_value(size) <= widest && expr_value(size) % lanes == 0;
}

static bool choose_width(Attention *found) {
    const Expr *queries = found->matmul.rows.count;
    const Expr *columns = found->matmul.columns.count;
    if (!is_head_size(found->features.count, found) || !is_head_size(columns, found))
        return false;
    int64_t widest = MAX(expr_value(found->features.count), expr_value(columns));
    found->width = widest <= NARROW_HEAD ? NARROW_HEAD : WIDE_HEAD;
    return attention_has_ranges(found) || !expr_is_constant(queries) ||
           expr_value(queries) >= FEWEST_QUERIES;
}

static bool match(const Expr *sum, const Axes *axes, Attention *found) {
    if (!is_sum_of_products(sum))
        return false;
    const Expr *const *factors = sum->operands[2]->operands;
    Axes none = axes_none(sum->pool);
    *found = (Attention){
        .matmul = {sum, factors[0], factors[1], none, none, none, .depth = axes_of_reduction(sum)},
        .on_host = found->on_host,
        .allows_tf32 = found->allows_tf32,
        .dtype = narrow_factor(factors[0])->dtype,
        .is_split = expr_integer(sum->pool, DP_BOOL, false)};
    const Expr *weight = strip_rounding(factors[0], found->dtype);
    if (!weight || !match_softmax(strip_guards(weight, found), found))
        return false;
    strip_shortcuts(found);
    return match_dot(found) && assign_axes(axes, found) && choose_width(found);
}

/* The choice stands for the sum in the epilogue. */
static bool match_unless_split(const Expr *choice, const Axes *axes, Attention *found) {
    if (choice->kind != EXPR_WHEN || !choice->operands[0]->is_size ||
        !match(choice->operands[2], axes, found))
        return false;
    found->matmul.sum = choice;
    found->is_split = choice->operands[0];
    found->merged = choice->operands[1];
    return attention_has_ranges(found);
}

static bool match_splits(const Expr *body, Axes axes, Attention *found) {
    if (body->kind != EXPR_WHEN || !is_sum_of_products(body->operands[1]))
        return false;
    axes.extents[axes.rank - 1] = minus_int(axes_last_extent(&axes), SPLIT_STATISTICS);
    if (!match(body->operands[1], &axes, found))
        return false;
    found->statistics = body->operands[2];
    return attention_has_ranges(found) &&
           body == attention_append_statistics(found, axes_last_index(&axes));
}

static bool match_any(const Expr *body, const Axes *axes, Attention *attention) {
    g_autoptr(GPtrArray) parts = expr_certain_parts(body);
    for (guint i = 0; i < parts->len; i++)
        if (match(parts->pdata[i], axes, attention) ||
            match_unless_split(parts->pdata[i], axes, attention))
            return true;
    return match_splits(body, *axes, attention);
}

/* Heads that do not suit tensor cores may still suit the tiles of float32. */
bool attention_find(const Expr *body, const Axes *axes, AttentionTarget target,
                    Attention *attention) {
    attention->on_host = target == ATTENTION_ON_HOST;
    attention->allows_tf32 = target == ATTENTION_IN_TF32;
    return axes->rank && (match_any(body, axes, attention) ||
                          (target == ATTENTION_IN_TF32 &&
                           attention_find(body, axes, ATTENTION_ON_CUDA, attention)));
}

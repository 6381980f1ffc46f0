/* Walking and rewriting expressions. Recursion is bounded by the size of one kernel. */
#include "ir/formula/expr.h"

const Expr *expr_rewrite_operands(ExprRewrite *rewrite, const Expr *expr) {
    const Expr *operands[DP_MAX_RANK];
    bool is_unchanged = rewrite->pool == expr->pool;
    for (int i = 0; i < expr->count; i++) {
        operands[i] = expr_rewrite(rewrite, expr->operands[i]);
        is_unchanged &= operands[i] == expr->operands[i];
    }
    return is_unchanged ? expr
                        : expr_make(rewrite->pool, expr->kind, expr->dtype, expr->value,
                                    expr->count, operands);
}

const Expr *expr_rewrite(ExprRewrite *rewrite, const Expr *expr) {
    const Expr *result = expr_map_get(&rewrite->done, expr);
    if (result)
        return result;
    result = rewrite->rule(rewrite, expr);
    if (!result)
        result = expr_rewrite_operands(rewrite, expr);
    expr_map_set(&rewrite->done, expr, result);
    return result;
}

void expr_rewrite_clear(ExprRewrite *rewrite) {
    expr_map_clear(&rewrite->done);
}

static const Expr *replace_index(ExprRewrite *rewrite, const Expr *expr) {
    const Expr *const *replacements = rewrite->data;
    if (expr->kind == EXPR_INDEX)
        return replacements[expr->value];
    return expr->is_size ? expr : NULL;
}

const Expr *expr_substitute(const Expr *expr, const Expr *const replacements[MAX_INDICES]) {
    g_auto(ExprRewrite) rewrite = {
        .rule = replace_index, .data = (void *)replacements, .pool = expr->pool};
    return expr_rewrite(&rewrite, expr);
}

const Expr *expr_with_index(const Expr *expr, const Expr *index, const Expr *replacement) {
    const Expr *replacements[MAX_INDICES] = {0};
    replacements[index->value] = replacement;
    return expr_substitute(expr, replacements);
}

typedef struct {
    const Expr *from;
    const Expr *to;
} Replacement;

static const Expr *replace_part(ExprRewrite *rewrite, const Expr *expr) {
    const Replacement *replacement = rewrite->data;
    if (expr == replacement->from)
        return replacement->to;
    return expr->is_size ? expr : NULL;
}

const Expr *expr_replace(const Expr *expr, const Expr *from, const Expr *to) {
    g_auto(ExprRewrite) rewrite = {
        .rule = replace_part, .data = &(Replacement){from, to}, .pool = expr->pool};
    return expr_rewrite(&rewrite, expr);
}

static void collect(const Expr *expr, ExprMap *seen, GPtrArray *parts) {
    if (!expr || expr_map_get(seen, expr))
        return;
    expr_map_set(seen, expr, expr);
    for (int i = 0; !expr->is_size && i < expr->count; i++)
        collect(expr->operands[i], seen, parts);
    g_ptr_array_add(parts, (gpointer)expr);
}

GPtrArray *expr_parts(const Expr *const *roots, int count) {
    g_auto(ExprMap) seen = {0};
    GPtrArray *parts = g_ptr_array_sized_new(EXPR_MAP_FIRST_SIZE);
    for (int i = 0; i < count; i++)
        collect(roots[i], &seen, parts);
    return parts;
}

bool expr_contains(const Expr *root, ExprKind kind) {
    g_autoptr(GPtrArray) parts = expr_parts(&root, 1);
    for (guint i = 0; i < parts->len; i++)
        if (((const Expr *)parts->pdata[i])->kind == kind)
            return true;
    return false;
}

GPtrArray *expr_certain_parts(const Expr *root) {
    g_auto(ExprMap) certain = {0};
    g_autoptr(GPtrArray) parts = expr_parts(&root, 1);
    expr_map_set(&certain, root, root);
    for (guint i = parts->len; i-- > 0;) {
        const Expr *part = parts->pdata[i];
        if (!expr_map_get(&certain, part))
            continue;
        for (int k = 0; k < part->count; k++)
            if (!(part->kind == EXPR_WHEN && k != 0) && !(part->kind == EXPR_REDUCE && k != 1))
                expr_map_set(&certain, part->operands[k], part);
    }
    GPtrArray *ordered = g_ptr_array_new();
    for (guint i = 0; i < parts->len; i++)
        if (expr_map_get(&certain, parts->pdata[i]))
            g_ptr_array_add(ordered, parts->pdata[i]);
    return ordered;
}

void expr_visit(const Expr *root, GHashTable *done, GFunc visit, void *data) {
    if (g_hash_table_contains(done, root))
        return;
    g_autoptr(GPtrArray) pending = g_ptr_array_new();
    g_ptr_array_add(pending, (gpointer)root);
    while (pending->len) {
        const Expr *part = pending->pdata[pending->len - 1];
        int missing = 0;
        while (missing < part->count && g_hash_table_contains(done, part->operands[missing]))
            missing++;
        if (missing < part->count)
            g_ptr_array_add(pending, (gpointer)part->operands[missing]);
        else
            visit(g_ptr_array_steal_index(pending, pending->len - 1), data);
    }
}

/* Walking and rewriting expressions. Recursion is bounded by the size of one kernel. */
#include "ir/formula/expr.h"

const Expr *expr_rewrite_operands(ExprRewrite *rewrite, const Expr *expr) {
    const Expr *operands[DP_MAX_RANK];
    for (int i = 0; i < expr->count; i++)
        operands[i] = expr_rewrite(rewrite, expr->operands[i]);
    return expr_make(rewrite->pool, expr->kind, expr->dtype, expr->value, expr->count, operands);
}

const Expr *expr_rewrite(ExprRewrite *rewrite, const Expr *expr) {
    if (!rewrite->done)
        rewrite->done = g_hash_table_new(NULL, NULL);
    const Expr *result = g_hash_table_lookup(rewrite->done, expr);
    if (result)
        return result;
    result = rewrite->rule(rewrite, expr);
    if (!result)
        result = expr_rewrite_operands(rewrite, expr);
    g_hash_table_insert(rewrite->done, (gpointer)expr, (gpointer)result);
    return result;
}

void expr_rewrite_clear(ExprRewrite *rewrite) {
    g_clear_pointer(&rewrite->done, g_hash_table_unref);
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

static void collect(const Expr *expr, GHashTable *seen, GPtrArray *parts) {
    if (!expr || !g_hash_table_add(seen, (gpointer)expr))
        return;
    for (int i = 0; !expr->is_size && i < expr->count; i++)
        collect(expr->operands[i], seen, parts);
    g_ptr_array_add(parts, (gpointer)expr);
}

GPtrArray *expr_parts(const Expr *const *roots, int count) {
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GPtrArray *parts = g_ptr_array_new();
    for (int i = 0; i < count; i++)
        collect(roots[i], seen, parts);
    return parts;
}

GPtrArray *expr_certain_parts(const Expr *root) {
    g_autoptr(GHashTable) certain = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) parts = expr_parts(&root, 1);
    g_hash_table_add(certain, (gpointer)root);
    for (guint i = parts->len; i-- > 0;) {
        const Expr *part = parts->pdata[i];
        if (!g_hash_table_contains(certain, part))
            continue;
        for (int k = 0; k < part->count; k++)
            if (!(part->kind == EXPR_WHEN && k != 0) && !(part->kind == EXPR_REDUCE && k != 1))
                g_hash_table_add(certain, (gpointer)part->operands[k]);
    }
    GPtrArray *ordered = g_ptr_array_new();
    for (guint i = 0; i < parts->len; i++)
        if (g_hash_table_contains(certain, parts->pdata[i]))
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

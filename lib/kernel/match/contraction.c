#include "kernel/match/contraction.h"

static bool is_whole_sum(const Expr *expr) {
    return expr->kind == EXPR_REDUCE && expr->value == EXPR_ADD && expr->dtype != DP_BOOL &&
           expr->operands[1]->is_size;
}

static bool match(const Kernel *kernel, const Expr *sum, Contraction *found) {
    Axes none = axes_none(sum->pool);
    *found = (Contraction){.sum = sum, .batch = none, .rows = none, .columns = none, .depth = none};
    const Expr *term = sum;
    for (; is_whole_sum(term) && found->depth.rank < DP_MAX_RANK; term = term->operands[2])
        axes_append(&found->depth, term->operands[0], term->operands[1]);
    if (term == sum || term->kind != EXPR_MULTIPLY)
        return false;

    uint64_t last = index_bit((uint64_t)kernel->rank - 1);
    int right = term->operands[1]->indices & last ? 1 : 0;
    found->left = term->operands[1 - right];
    found->right = term->operands[right];
    if (found->left->indices & last || !(found->right->indices & last))
        return false;
    for (int axis = 0; axis < kernel->rank; axis++) {
        const Expr *index = expr_index(sum->pool, axis);
        Axes *role = &found->rows;
        if (found->right->indices & index->indices)
            role = found->left->indices & index->indices ? &found->batch : &found->columns;
        axes_append(role, index, kernel->extents[axis]);
    }
    return true;
}

bool contraction_find(const Kernel *kernel, Contraction *contraction) {
    g_autoptr(GPtrArray) parts = expr_certain_parts(kernel->body);
    for (guint i = 0; i < parts->len; i++)
        if (match(kernel, parts->pdata[i], contraction))
            return true;
    return false;
}

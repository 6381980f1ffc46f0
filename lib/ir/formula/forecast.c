#include "ir/formula/forecast.h"

#include "ir/formula/evaluate.h"

#include <math.h>
#include <string.h>

/* Two loads, an operation and a sum, as in a matmul. */
enum { STEPS_PER_TURN = 4 };

static double number_of(const Expr *size) {
    return expr_is_constant(size) ? (double)expr_value(size) : INFINITY;
}

/* The turns of the longest nest of loops in an expression. */
static double count_turns(const Expr *root) {
    g_autoptr(GPtrArray) parts = expr_parts(&root, 1);
    g_autoptr(GHashTable) by_part = g_hash_table_new(NULL, NULL);
    g_autofree double *turns = g_new(double, parts->len);
    double most = 1;
    for (uint32_t i = 0; i < parts->len; i++) {
        const Expr *part = parts->pdata[i];
        most = 1;
        for (int k = 0; !part->is_size && k < part->count; k++)
            most = fmax(most, *(const double *)g_hash_table_lookup(by_part, part->operands[k]));
        if (part->kind == EXPR_REDUCE) {
            double extent = fmax(number_of(part->operands[1]), 1);
            most *= part->value == EXPR_BISECT ? log2(extent) + 1 : extent;
        }
        turns[i] = most;
        g_hash_table_insert(by_part, (gpointer)part, &turns[i]);
    }
    return most;
}

double formula_forecast_work(const Formula *formula) {
    double work = 0;
    for (uint32_t i = 0; i < formula->stages->len; i++) {
        const Stage *stage = formula_stage(formula, i);
        if (stage->kind == STAGE_ELIMINATE)
            return INFINITY;
        double points = stage->body ? number_of(shape_count(formula->pool, stage->domain)) : 0;
        if (points > 0)
            work += STEPS_PER_TURN * points * count_turns(stage->body);
    }
    return work;
}

static const Expr *truth(ExprPool *pool, bool value) {
    return expr_integer(pool, DP_BOOL, value);
}

static const Expr *any_of(const Expr *a, const Expr *b) {
    return expr_is(a, false) ? b : expr_is(b, false) ? a : expr_binary(EXPR_OR, a, b);
}

/* Rewrites an expression to the condition under which evaluating it reaches a fault. */
static const Expr *fault_condition(ExprRewrite *rewrite, const Expr *expr) {
    const Expr *any = truth(rewrite->pool, expr->kind == EXPR_FAULT);
    for (int i = 0; !expr->is_size && i < expr->count; i++) {
        const Expr *own = expr_rewrite(rewrite, expr->operands[i]);
        const Expr *never = truth(rewrite->pool, false);
        if (own != never && expr->kind == EXPR_WHEN && i > 0)
            own = expr_when(expr->operands[0], i == 1 ? own : never, i == 1 ? never : own);
        if (own != never && expr->kind == EXPR_REDUCE && i == 2)
            own = expr_reduce(EXPR_OR, expr->operands[0], expr->operands[1], own);
        any = any_of(any, own);
    }
    return any;
}

/* Evaluates the condition along the axes that it depends on. For a gather, that reads the indices
 * and not the table. */
static bool may_hold(const Stage *stage, const Expr *condition, uint64_t work_limit) {
    g_auto(Formula) trial;
    formula_init(&trial, stage->formula->pool);
    for (uint32_t i = 0; i < stage->number; i++) {
        const Stage *earlier = formula_stage(stage->formula, i);
        formula_add(&trial, (Stage){.kind = STAGE_INPUT,
                                    .shape = earlier->shape,
                                    .data = stage_holder(earlier)->data});
    }
    Shape shape = *stage->domain;
    for (int axis = 0; axis < shape.rank; axis++)
        if (!(condition->indices & index_bit((uint64_t)axis)))
            shape.dims[axis] = expr_size(trial.pool, 1);
    const Stage *holds = formula_map(&trial, &shape, condition);
    g_autoptr(Evaluation) evaluation = formula_evaluate(&trial, work_limit);
    const EvaluatedStage *found = evaluation_stage(evaluation, holds);
    return !found || memchr(found->data, true, found->bytes);
}

bool formula_may_fail(const Formula *formula, uint64_t work_limit) {
    for (uint32_t i = 0; i < formula->events->len; i++)
        if (g_array_index(formula->events, Event, i).kind != EVENT_STAGE)
            return true;
    g_auto(ExprRewrite) rewrite = {.rule = fault_condition, .pool = formula->pool};
    for (uint32_t i = 0; formula->faults->len && i < formula->stages->len; i++) {
        const Stage *stage = formula_stage(formula, i);
        if (!stage->body)
            continue;
        const Expr *condition = expr_rewrite(&rewrite, stage->body);
        if (stage->extra)
            condition = any_of(condition, expr_rewrite(&rewrite, stage->extra));
        if (!expr_is(condition, false) && may_hold(stage, condition, work_limit))
            return true;
    }
    return false;
}

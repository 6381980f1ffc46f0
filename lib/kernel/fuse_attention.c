/* From a matmul, this walks back through the stages that nothing else reads, as far as another
 * matmul. It then writes all that lies between the two into the later one, and keeps the result
 * if that is attention. Masks, and the moves around the heads, are left to fusion.
 *
 * Between matmuls of 16 bits, all is written in float32, and only the weights are rounded. */
#include "kernel/fuse.h"

#include "ir/formula/precision.h"
#include "ir/formula/scalar.h"
#include "kernel/element.h"
#include "kernel/key_ranges.h"

#include <math.h>

/* Exporters need about half of either. */
enum { MOST_STAGES = 32, MOST_EXPANSIONS = 48 };

typedef struct {
    const KernelGraph *graph;
    const Readers *readers; /* by stage */
    DpDType dtype;          /* in which the matmuls are to take their factors */
    const Stage *scores;    /* the earlier matmul */
    GPtrArray *between;     /* it, and the stages that lead from it to the later one */
    int expansions;
    bool failed;
} Joining;

static bool is_matmul(const Stage *stage) {
    return stage->kind == STAGE_MAP && stage->body->kind == EXPR_REDUCE &&
           is_sum_of_products(expr_in_float32(stage->body));
}

static bool may_vanish(const KernelGraph *graph, const Stage *stage) {
    return (stage->kind == STAGE_MAP || stage->kind == STAGE_VIEW) &&
           graph_stage_info(graph, stage)->object == NO_ID;
}

/* `last`, and the stages that serve it alone, each after its readers. It stops at matmuls. */
static GPtrArray *find_single_use_producers(const Joining *joining, const Stage *last) {
    g_autoptr(GHashTable) reads = g_hash_table_new(NULL, NULL);
    GPtrArray *producers = g_ptr_array_new();
    g_ptr_array_add(producers, (gpointer)last);
    for (guint next = 0; next < MIN(producers->len, MOST_STAGES); next++) {
        if (next && is_matmul(producers->pdata[next]))
            continue;
        g_autoptr(GPtrArray) sources = stage_sources(producers->pdata[next]);
        for (guint i = 0; i < sources->len; i++) {
            Stage *source = sources->pdata[i];
            guint count = GPOINTER_TO_UINT(g_hash_table_lookup(reads, source)) + 1;
            g_hash_table_insert(reads, source, GUINT_TO_POINTER(count));
            if (count == joining->readers[source->number].count &&
                may_vanish(joining->graph, source))
                g_ptr_array_add(producers, source);
        }
    }
    return producers;
}

static bool reads_any(const Stage *stage, GPtrArray *stages) {
    g_autoptr(GPtrArray) sources = stage_sources(stage);
    for (guint i = 0; i < sources->len; i++)
        if (g_ptr_array_find(stages, sources->pdata[i], NULL))
            return true;
    return false;
}

/* The element of `stage` where `load` reads it. Its reduction, if any, counts with `variable`. */
static const Expr *element_at(Joining *joining, const Stage *stage, const Expr *load,
                              int variable) {
    const Expr *element = stage_element(stage, REGROUPS_BATCH);
    if (element && joining->dtype != DP_FLOAT32)
        element = expr_in_float32(stage->kind == STAGE_MAP ? stage->body : element);
    bool reduces = element && element->kind == EXPR_REDUCE;
    if (!element || joining->expansions++ == MOST_EXPANSIONS ||
        (reduces && load->indices & index_bit((uint64_t)variable))) {
        joining->failed = true;
        return load;
    }
    const Expr *replacements[MAX_INDICES] = {0};
    for (int axis = 0; axis < load->count; axis++)
        replacements[axis] = load->operands[axis];
    g_autoptr(GPtrArray) parts = expr_parts(&element, 1);
    for (guint i = 0; i + 1 < parts->len; i++)
        joining->failed |= ((const Expr *)parts->pdata[i])->kind == EXPR_REDUCE;
    if (reduces)
        replacements[element->operands[0]->value] = expr_index(load->pool, variable);
    return expr_substitute(element, replacements);
}

/* If `expr` is x times or over an ordinary number, returns x and multiplies `scale` to match. */
static const Expr *unscaled(const Joining *joining, const Expr *expr, double *scale) {
    bool divides = expr->kind == EXPR_DIVIDE;
    for (int i = divides; (divides || expr->kind == EXPR_MULTIPLY) && i < 2; i++) {
        const Expr *operand = expr->operands[i];
        const Expr *constant = expr_cast(
            as_constant(&joining->graph->formula, narrow_factor(operand)), operand->dtype);
        if (!expr_is_constant(constant) || constant->dtype != DP_FLOAT32)
            continue;
        double number = scalar_to_real(DP_FLOAT32, constant->value);
        double combined = divides ? *scale / number : *scale * number;
        if (!isnormal((float)combined))
            continue;
        *scale = combined;
        return expr->operands[1 - i];
    }
    return NULL;
}

/* A factor, without the scaling and widening that a kernel of its own would do. */
static const Expr *strip_scale(Joining *joining, const Expr *factor, double *scale) {
    const Expr *load = joining->dtype == DP_FLOAT32 ? factor : narrow_factor(factor);
    const Stage *stage = loaded_stage(&joining->graph->formula, load);
    if (!stage || stage->kind != STAGE_MAP || !may_vanish(joining->graph, stage))
        return factor;
    Joining trial = *joining;
    double combined = *scale;
    const Expr *element = element_at(&trial, stage, load, FEATURE_VARIABLE);
    const Expr *rest = unscaled(joining, element, &combined);
    if (!rest && load->dtype == DP_FLOAT32 && narrow_factor(element)->dtype != DP_FLOAT32)
        rest = element;
    if (trial.failed || !rest)
        return factor;
    if ((joining->dtype == DP_FLOAT32 ? rest : narrow_factor(rest))->kind != EXPR_LOAD)
        return factor;
    joining->expansions = trial.expansions;
    *scale = combined;
    return strip_scale(joining, rest, scale);
}

/* In float32 the queries take both scales, since they are read once and nothing waits for the
 * keys. In 16 bits that would round them. */
static const Expr *gather_scales(Joining *joining, const Expr *dot) {
    double scale = 1;
    const Expr *query = strip_scale(joining, dot->operands[2]->operands[0], &scale);
    const Expr *key = strip_scale(joining, dot->operands[2]->operands[1], &scale);
    if (scale != 1 && joining->dtype == DP_FLOAT32) {
        query = times(query, real_like(query, scale));
        scale = 1;
    }
    dot = expr_reduce(EXPR_ADD, dot->operands[0], dot->operands[1], times(query, key));
    return scale == 1 ? dot : times(dot, real_like(dot, scale));
}

static const Expr *expand(ExprRewrite *rewrite, const Expr *expr) {
    Joining *joining = rewrite->data;
    if (expr->is_size || joining->failed)
        return expr;
    /* A division would cost a third as much as the dot that it scales. */
    double scale = 1;
    const Expr *dividend = expr->kind == EXPR_DIVIDE ? unscaled(joining, expr, &scale) : NULL;
    if (dividend)
        return times(expr_rewrite(rewrite, dividend), real_like(expr, scale));
    const Expr *load = joining->dtype == DP_FLOAT32 ? expr : narrow_factor(expr);
    const Stage *stage = loaded_stage(&joining->graph->formula, load);
    if (!stage)
        return NULL;
    if (!g_ptr_array_find(joining->between, stage, NULL))
        return expr_cast(as_constant(&joining->graph->formula, load), expr->dtype);
    bool is_dot = stage == joining->scores;
    const Expr *element =
        element_at(joining, stage, load, is_dot ? FEATURE_VARIABLE : KEY_VARIABLE);
    joining->failed |= is_dot && !is_sum_of_products(element);
    if (joining->failed)
        return expr;
    return expr_cast(is_dot ? gather_scales(joining, element) : expr_rewrite(rewrite, element),
                     expr->dtype);
}

/* The later matmul, with the stages before it written in. */
static const Expr *expand_sum(Joining *joining, const Stage *last) {
    const Expr *sum = expr_in_float32(last->body);
    const Expr *key_index = expr_index(sum->pool, KEY_VARIABLE);
    const Expr *replacements[MAX_INDICES] = {0};
    replacements[sum->operands[0]->value] = key_index;
    const Expr *const *factors = expr_substitute(sum->operands[2], replacements)->operands;
    g_auto(ExprRewrite) rewrite = {.rule = expand, .data = joining, .pool = sum->pool};
    const Expr *weight = expr_rewrite(&rewrite, factors[0]);
    const Expr *value = expr_rewrite(&rewrite, factors[1]);
    if (joining->dtype != DP_FLOAT32) {
        double scale = 1;
        const Expr *narrow = strip_scale(joining, value, &scale);
        value = scale == 1 ? narrow : value;
        weight = attention_round_weight(weight, joining->dtype);
    }
    sum = expr_reduce(EXPR_ADD, key_index, sum->operands[1], times(weight, value));
    return expr_cast(sum, last->body->dtype);
}

/* With wide heads the matmuls are most of the work, and a library's TF32 does them twice as fast as
 * tiles of float32. */
static bool is_worthwhile(const Joining *joining, const Stage *stage, const Expr *body) {
    Attention attention;
    return attention_fits(joining->graph, stage, body, &attention) &&
           (attention_has_ranges(&attention) || attention.width == NARROW_HEAD ||
            !joining->graph->allows_tf32);
}

/* The body of the first of the producers as attention to the one at `scores`, or NULL. */
static const Expr *join(Joining joining, const GPtrArray *producers, guint scores) {
    const Stage *last = producers->pdata[0];
    g_autoptr(GPtrArray) between = g_ptr_array_new();
    joining.between = between;
    joining.scores = producers->pdata[scores];
    for (guint i = scores; i > 0; i--)
        if (i == scores || reads_any(producers->pdata[i], between))
            g_ptr_array_add(between, producers->pdata[i]);

    const Expr *body = expand_sum(&joining, last);
    if (joining.failed || !is_worthwhile(&joining, last, body))
        return NULL;
    for (guint i = 0; i < between->len; i++) {
        const Stage *stage = between->pdata[i];
        StageInfo *info = graph_stage_info(joining.graph, stage);
        info->fused_into = last;
        info->reduces = is_matmul(stage);
    }
    return body;
}

bool attention_fits(const KernelGraph *graph, const Stage *stage, const Expr *body,
                    Attention *found) {
    Axes axes = axes_none(body->pool);
    for (int axis = 0; axis < stage->domain->rank; axis++)
        if (!expr_is(stage->domain->dims[axis], 1))
            axes_append(&axes, expr_index(body->pool, axis), stage->domain->dims[axis]);
    AttentionTarget target =
        attention_target(graph_device(graph, stage)->kind == DEVICE_CPU, graph->allows_tf32);
    return attention_find(body, &axes, target, found ? found : &(Attention){0});
}

/* The type that the stage's elements get, if all that happens to them is moves and then a cast. */
static DpDType final_dtype(const Joining *joining, const Stage *stage) {
    while (stage->shape.dtype == DP_FLOAT32 && may_vanish(joining->graph, stage) &&
           joining->readers[stage->number].count == 1) {
        const Stage *reader = joining->readers[stage->number].last;
        const Expr *body = reader->kind == STAGE_MAP ? reader->body : NULL;
        body = body && body->kind == EXPR_CAST ? body->operands[0] : body;
        if (reader->kind != STAGE_VIEW && !(body && body->kind == EXPR_LOAD))
            break;
        stage = reader;
    }
    return stage->shape.dtype;
}

/* Weights may be rounded to 16 bits if the program does that, or does it to the result. */
static const Expr *join_in_best_type(Joining joining, const GPtrArray *producers, guint scores) {
    const Stage *last = producers->pdata[0];
    const Expr *product = expr_in_float32(last->body)->operands[2];
    DpDType own = narrow_factor(product->operands[0])->dtype;
    joining.dtype = final_dtype(&joining, last);
    const Expr *body =
        own == DP_FLOAT32 && dtype_is_half(joining.dtype) ? join(joining, producers, scores) : NULL;
    joining.dtype = own;
    return body ? body : join(joining, producers, scores);
}

/* Attention to the first matmul among the producers that allows it, or NULL. A softmax must lie
 * between the two, and so at least one other reduction. */
static const Expr *join_any(Joining joining, const GPtrArray *producers) {
    const Expr *body = NULL;
    bool has_reduction = false;
    for (guint i = 1; !body && i < producers->len; i++) {
        const Stage *stage = producers->pdata[i];
        if (!is_matmul(stage))
            has_reduction |=
                stage->kind == STAGE_MAP && expr_in_float32(stage->body)->kind == EXPR_REDUCE;
        else if (has_reduction)
            body = join_in_best_type(joining, producers, i);
    }
    return body;
}

static bool may_be_attention(const KernelGraph *graph, const Stage *stage) {
    return is_matmul(stage) && device_has_kernels(graph_device(graph, stage));
}

void graph_fuse_attention(KernelGraph *graph) {
    g_autofree Readers *readers = NULL;
    g_autoptr(GHashTable) joined = g_hash_table_new(NULL, NULL);
    for (uint32_t number = graph->formula.stages->len; number-- > 0;) {
        Stage *stage = graph->formula.stages->pdata[number];
        if (!may_be_attention(graph, stage))
            continue;
        readers = readers ? readers : formula_count_readers(&graph->formula);
        Joining joining = {.graph = graph, .readers = readers};
        g_autoptr(GPtrArray) producers = find_single_use_producers(&joining, stage);
        const Expr *body = join_any(joining, producers);
        if (body) {
            stage->body = body;
            graph_stage_info(graph, stage)->label = "attention";
            g_hash_table_add(joined, stage);
        }
    }
    if (g_hash_table_size(joined))
        graph_narrow_key_ranges(graph, joined);
}

#include "kernel/widening.h"

/* In about instructions. Readers repeat the work, and this also bounds how much it adds to them. */
enum { HEAVIEST_WIDENING = 96 };

/* Of a stage that follows from constants by light work on each element. */
typedef struct {
    const Stage *largest; /* of those constants; NULL for any other stage */
    int weight;
} Derivation;

static int64_t count_elements(const Stage *constant) {
    return expr_value(shape_count(constant->formula->pool, &constant->shape));
}

static Derivation derive_map(const Derivation *derivations, const Stage *stage) {
    g_autoptr(GPtrArray) parts = expr_parts(&stage->body, 1);
    Derivation derivation = {0};
    for (uint32_t i = 0; i < parts->len; i++) {
        const Expr *part = parts->pdata[i];
        const Derivation *from = part->kind == EXPR_LOAD ? &derivations[part->value] : NULL;
        derivation.weight += expr_weight(part) + (from ? from->weight : 0);
        if (part->kind == EXPR_REDUCE || (from && !from->largest) ||
            derivation.weight > HEAVIEST_WIDENING)
            return (Derivation){0};
        if (from && (!derivation.largest ||
                     count_elements(from->largest) > count_elements(derivation.largest)))
            derivation.largest = from->largest;
    }
    return derivation;
}

void graph_find_widenings(KernelGraph *graph) {
    uint32_t count = graph->formula.stages->len;
    g_autofree Derivation *derivations = g_new0(Derivation, (size_t)count + 1);
    for (uint32_t i = 0; i < count; i++) {
        const Stage *stage = formula_stage(&graph->formula, i);
        StageInfo *info = graph_stage_info(graph, stage);
        if (info->constant != NO_ID)
            derivations[i].largest = stage;
        else if (info->object == NO_ID && stage->kind == STAGE_VIEW)
            derivations[i] = derivations[stage->base->number];
        else if (info->object == NO_ID && stage->kind == STAGE_MAP)
            derivations[i] = derive_map(derivations, stage);
        info->widens =
            derivations[i].largest &&
            dp_dtype_size(stage->shape.dtype) > dp_dtype_size(derivations[i].largest->shape.dtype);
    }
}

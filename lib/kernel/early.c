#include "kernel/early.h"

#include "kernel/element.h"

typedef struct {
    const Stage *first_reader; /* of those that run; NULL if there is none */
    uint32_t heavy_before;     /* the stages before it that reduce, scan or scatter */
    bool is_computed;          /* from such a stage, so putting it off keeps a temporary */
} Outlook;

static bool is_heavy(const Stage *stage) {
    if (stage->kind != STAGE_MAP)
        return stage->body != NULL;
    return expr_contains(stage->body, EXPR_REDUCE);
}

static void find_first_readers(const KernelGraph *graph, Outlook *outlooks) {
    for (uint32_t number = graph->stages->len; number-- > 0;) {
        const Stage *stage = formula_stage(&graph->formula, number);
        if (!outlooks[number].first_reader && graph_stage_info(graph, stage)->object == NO_ID)
            continue;
        g_autoptr(GPtrArray) sources = stage_sources(stage);
        for (guint i = 0; i < sources->len; i++)
            outlooks[((const Stage *)sources->pdata[i])->number].first_reader = stage;
    }
}

static void follow_heavy_stages(const KernelGraph *graph, Outlook *outlooks) {
    for (uint32_t number = 0; number < graph->stages->len; number++) {
        const Stage *stage = formula_stage(&graph->formula, number);
        Outlook *outlook = &outlooks[number];
        outlook->is_computed = is_heavy(stage);
        outlooks[number + 1].heavy_before = outlook->heavy_before + outlook->is_computed;
        g_autoptr(GPtrArray) sources = stage_sources(stage);
        for (guint i = 0; i < sources->len; i++)
            outlook->is_computed |=
                outlooks[((const Stage *)sources->pdata[i])->number].is_computed;
    }
}

/* A stage that only moves data keeps no more than it would take itself, and those inside one
 * operator are left as it made them. */
void graph_store_early(KernelGraph *graph) {
    g_autofree Outlook *outlooks = g_new0(Outlook, (size_t)graph->stages->len + 1);
    find_first_readers(graph, outlooks);
    follow_heavy_stages(graph, outlooks);
    for (uint32_t number = 0; number < graph->stages->len; number++) {
        const Stage *stage = formula_stage(&graph->formula, number);
        const Stage *reader = outlooks[number].first_reader;
        if (reader && outlooks[number].is_computed && stage->kind == STAGE_MAP &&
            stage->body->kind != EXPR_LOAD &&
            graph_stage_info(graph, reader)->node != graph_stage_info(graph, stage)->node &&
            outlooks[reader->number].heavy_before > outlooks[number + 1].heavy_before)
            graph_object(graph, stage);
    }
}

#include "planner/cost/incumbent.h"

#include "planner/cost/refine.h"

#include <string.h>

Incumbent incumbent_new(Instance *instance, uint32_t *where) {
    size_t slots = instance_slot(instance, instance->node_count, 0);
    Incumbent incumbent = {
        .layout = layout_new(instance, where),
        .random = g_rand_new_with_seed(1),
        .where = where,
        .priced = g_memdup2(instance->model->times, slots * sizeof(double)),
    };
    incumbent.score = layout_score(&incumbent.layout);
    return incumbent;
}

void incumbent_clear(Incumbent *incumbent) {
    layout_clear(&incumbent->layout);
    g_rand_free(incumbent->random);
    g_free(incumbent->priced);
}

static void keep(Incumbent *incumbent) {
    incumbent->score = layout_score(&incumbent->layout);
    memcpy(incumbent->where, incumbent->layout.where,
           incumbent->layout.instance->node_count * sizeof(uint32_t));
}

void incumbent_try(Incumbent *incumbent, const uint32_t *where) {
    layout_set(&incumbent->layout, where);
    if (score_beats(layout_score(&incumbent->layout), incumbent->score))
        keep(incumbent);
}

/* Starts from one column of the mix, and moves towards the others. */
static void blend_from(Incumbent *incumbent, const Relaxation *relaxation, const uint32_t *lean,
                       uint32_t start, bool backwards) {
    Layout *layout = &incumbent->layout;
    layout_set(layout, relaxation->columns[start]);
    for (int pass = 0; pass < 2; pass++)
        for (uint32_t column = 0; column < relaxation->master.column_count; column++)
            if (relaxation->master.mix[column] > 0)
                refine_towards(layout, relaxation->columns[column], backwards);
    if (layout_score(layout).excess)
        refine_towards(layout, lean, backwards);
    if (layout_score(layout).excess)
        refine_towards(layout, incumbent->where, backwards);

    refine_by_expansion(layout, layout->instance->model->times);
    incumbent_try(incumbent, layout->where);
}

void incumbent_blend(Incumbent *incumbent, const Relaxation *relaxation, const uint32_t *lean,
                     uint64_t effort) {
    const Instance *instance = incumbent->layout.instance;
    const Master *master = &relaxation->master;
    uint64_t limit = instance->work + effort;
    uint32_t first = 0;
    for (double chance = g_rand_double(incumbent->random);
         first + 1 < master->column_count && chance >= master->mix[first];)
        chance -= master->mix[first++];
    bool backwards = g_rand_boolean(incumbent->random);
    for (uint32_t i = 0; i < 2 * master->column_count && instance->work <= limit; i++) {
        uint32_t column = (first + i) % master->column_count;
        if (master->mix[column] > 0)
            blend_from(incumbent, relaxation, lean, column,
                       backwards == (i < master->column_count));
    }
}

void incumbent_trade(Incumbent *incumbent, uint64_t effort) {
    Layout *layout = &incumbent->layout;
    layout_set(layout, incumbent->where);
    refine_by_trading(layout, incumbent->priced, incumbent->bound, incumbent->random, effort);
    refine_by_expansion(layout, layout->instance->model->times);
    incumbent_try(incumbent, layout->where);
}

void incumbent_favour(Incumbent *incumbent) {
    Instance *instance = incumbent->layout.instance;
    g_autofree uint32_t *where = g_memdup2(incumbent->where, instance->node_count * sizeof *where);
    instance_expand(instance, instance->model->times, where, instance->model->preferred, true);
    layout_set(&incumbent->layout, where);
    if (!score_beats(incumbent->score, layout_score(&incumbent->layout)))
        keep(incumbent);
}

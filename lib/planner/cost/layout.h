/* A placement under change, with its cost and memory kept up to date and a way back. */
#ifndef DP_PLANNER_COST_LAYOUT_H
#define DP_PLANNER_COST_LAYOUT_H

#include "planner/cost/memory.h"

/* Fitting comes before cost. */
typedef struct {
    uint64_t excess;
    double cost;
} Score;

static inline bool score_beats(Score a, Score b) {
    return a.excess != b.excess ? a.excess < b.excess : a.cost < b.cost * (1 - 1e-12);
}

typedef struct {
    Instance *instance;
    Memory memory;
    uint32_t *where;
    double cost;       /* gathers rounding errors until the next layout_set() */
    uint32_t *readers; /* by hyperedge, then device: how many are there */
    struct Step *journal;
    size_t step_count; /* moves since the last layout_commit() */
    size_t step_room;
} Layout;

Layout layout_new(Instance *instance, const uint32_t *where);
void layout_clear(Layout *layout);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Layout, layout_clear)

static inline Score layout_score(const Layout *layout) {
    return (Score){memory_total_excess(&layout->memory), layout->cost};
}

/* What the copies would cost more if a node were on another device. */
double layout_copy_change(const Layout *layout, uint32_t node, uint32_t to);

void layout_move(Layout *layout, uint32_t node, uint32_t to);

/* Takes back all but the first `step_count` moves. */
void layout_undo(Layout *layout, size_t step_count);

static inline void layout_commit(Layout *layout) {
    layout->step_count = 0;
}

/* Moves every node, and commits. `where` may be the layout's own. */
void layout_set(Layout *layout, const uint32_t *where);

#endif

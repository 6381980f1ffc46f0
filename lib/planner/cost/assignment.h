/* A placement under change. Its cost and memory are kept up to date, and moves can be undone. */
#ifndef DP_PLANNER_COST_ASSIGNMENT_H
#define DP_PLANNER_COST_ASSIGNMENT_H

#include "planner/cost/memory.h"

/* Less excess over the budgets is better, and only then a lower cost. */
typedef struct {
    uint64_t excess;
    double cost;
} Score;

static inline bool score_beats(Score a, Score b) {
    return a.excess != b.excess ? a.excess < b.excess : a.cost < b.cost * (1 - 1e-12);
}

typedef struct {
    CostInstance *instance;
    Memory memory;
    uint32_t *where;
    double cost;       /* gathers rounding errors until the next assignment_set() */
    uint32_t *readers; /* by hyperedge, then device: how many are there */
    struct JournalEntry *journal;
    size_t move_count; /* moves since the last assignment_commit() */
    size_t journal_room;
} DeviceAssignment;

DeviceAssignment assignment_new(CostInstance *instance, const uint32_t *where);
void assignment_clear(DeviceAssignment *assignment);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DeviceAssignment, assignment_clear)

static inline Score assignment_score(const DeviceAssignment *assignment) {
    return (Score){memory_total_excess(&assignment->memory), assignment->cost};
}

/* What the copies would cost more if a node were on another device. */
double assignment_copy_change(const DeviceAssignment *assignment, uint32_t node, uint32_t to);

void assignment_move(DeviceAssignment *assignment, uint32_t node, uint32_t to);

/* Takes back all but the first `move_count` moves. */
void assignment_undo(DeviceAssignment *assignment, size_t move_count);

static inline void assignment_commit(DeviceAssignment *assignment) {
    assignment->move_count = 0;
}

/* Moves every node, and commits. `where` may be the assignment's own. */
void assignment_set(DeviceAssignment *assignment, const uint32_t *where);

#endif

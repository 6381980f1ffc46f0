/* Expansion moves: every node either keeps its device or switches to one given device, and a
 * minimum cut finds the best such move. With two devices, one move from "all on the other one"
 * covers every placement. */
#ifndef DP_PLANNER_EXPANSION_H
#define DP_PLANNER_EXPANSION_H

#include "support/ids.h"

#include <stdbool.h>

/* What a placement costs, read from its owner's own structures. A hyperedge is a value that is
 * stored with its first member, and copied once to each other device that has a member. */
typedef struct {
    void *owner;
    uint32_t node_count;
    uint32_t hyperedge_count;
    uint32_t device_count;
    /* Valid until the next call. */
    const uint32_t *(*members)(void *owner, uint32_t hyperedge, uint32_t *count);
    /* Of one copy between different devices. Finite. */
    double (*copy_cost)(void *owner, uint32_t hyperedge, uint32_t from, uint32_t to);
    /* What the node itself costs more on `to` than on `from`. Infinite if it may not go there. */
    double (*move_cost)(void *owner, uint32_t node, uint32_t from, uint32_t to);
} Objective;

/* Makes the best move that switches nodes to `target`: as many as can be if `largest`, else as
 * few. Where `target` is a cheaper source of copies to a third device, the move may fall short
 * of the best, but it never adds cost. Returns a measure of the work done. */
uint64_t expand(const Objective *objective, uint32_t *where, uint32_t target, bool largest);

#endif

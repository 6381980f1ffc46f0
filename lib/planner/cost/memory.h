/* The memory that nodes take on each device, kept up to date as they come and go. */
#ifndef DP_PLANNER_COST_MEMORY_H
#define DP_PLANNER_COST_MEMORY_H

#include "planner/cost/instance.h"

/* A range of steps in the segment tree. */
typedef struct {
    uint64_t covering; /* the bytes of the holds that were added to this segment as a whole */
    uint64_t peak;     /* of the holds that were added to this segment or to those within it */

} Segment;

typedef struct {
    CostInstance *instance;
    uint32_t hold_count;
    Hold *holds;         /* their steps count only the moments at which a peak can be */
    uint32_t step_count; /* a power of two */
    Groups holds_of;     /* by node */
    double *weights;     /* by node: the bytes of its holds */
    uint32_t *holders;   /* by hold, then device: how many of its members are there */
    /* By device: a binary tree from index 1, or NULL if all holds would fit. */
    Segment **segments;
    bool limited; /* some device has such a tree */
} Memory;

/* No node is anywhere yet. */
Memory memory_new(CostInstance *instance);
void memory_clear(Memory *memory);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Memory, memory_clear)

/* Either device may be NO_ID, for nowhere. */
void memory_move(Memory *memory, uint32_t node, uint32_t from, uint32_t to);

static inline bool memory_limits(const Memory *memory, uint32_t device) {
    return memory->segments[device];
}

/* The bytes by which a device is over its capacity, and those that it has left at its peak. */
uint64_t memory_excess(const Memory *memory, uint32_t device);
uint64_t memory_room(const Memory *memory, uint32_t device);

uint64_t memory_total_excess(const Memory *memory);

/* Whether adding the node to a device would add no excess there. */
bool memory_admits(Memory *memory, uint32_t node, uint32_t device);

#endif

/* A lower bound on the cost among any number of devices, without regard to memory. */
#ifndef DP_PLANNER_COST_BOUND_H
#define DP_PLANNER_COST_BOUND_H

#include "planner/cost/instance.h"

/* More than rounding can add to a sum, as a part of the size of its terms. */
#define ROUNDING_MARGIN 1e-10

typedef struct DualBound DualBound;

DualBound *bound_new(CostInstance *instance);
void bound_free(DualBound *bound);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DualBound, bound_free)

/* Returns a cost that no placement under `times` beats. Goes on from the last call, and stops
 * when it reaches `enough`, gains too little, or has spent `effort`. */
double bound_raise(DualBound *bound, const double *times, double enough, uint64_t effort);

/* After bound_raise(): puts each node on the device where its belief is least. */
void bound_suggest(const DualBound *bound, uint32_t *where);

/* After bound_raise(): adds to each node's `slack` how much `where` costs more around it than
 * the bound expects. */
void bound_add_slack(DualBound *bound, const uint32_t *where, double *slack);

#endif

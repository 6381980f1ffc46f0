/* Improving an assignment under hard budgets. None of these makes its score worse. */
#ifndef DP_PLANNER_COST_REFINE_H
#define DP_PLANNER_COST_REFINE_H

#include "planner/cost/assignment.h"

/* Moves nodes to where `goal` has them, in their order or against it, and keeps each run of
 * moves that pays. Nodes are mostly numbered along the data flow, so this splits a pipeline just
 * where a device is full. */
void refine_towards(DeviceAssignment *assignment, const uint32_t *goal, bool backwards);

/* An expansion move to each device, as far as its room allows. */
void refine_by_expansion(DeviceAssignment *assignment, const double *times);

/* Exchanges clusters of nodes between devices at random, until `effort` is spent. `priced` are
 * times with a price on memory, and `bound` is a cost that no assignment beats. */
void refine_by_annealing(DeviceAssignment *assignment, const double *priced, double bound,
                         GRand *random, uint64_t effort);

#endif

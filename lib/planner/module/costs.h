/* How long the kernels of a lowered module take, node by node. docs/costs.md gives the model.
 * Times are in microseconds. */
#ifndef DP_PLANNER_MODULE_COSTS_H
#define DP_PLANNER_MODULE_COSTS_H

#include "kernel/lowered.h"
#include "kernel/work.h"
#include "planner/module/profile.h"

/* By node of the lowered module. */
typedef struct {
    /* Its share of the kernels that it is in, and the downloads of the sizes that it reads, over a
     * whole run. */
    double *times;
    /* If its result is fused into a reader: what a second kernel, a store and a load would add.
     * Else 0. */
    double *cuts;
} NodeCosts;

/* Prices what is on devices of the kind of `device`, as if it were on that one. `costs` may be NULL
 * for the defaults. */
NodeCosts node_costs_new(const LoweredModule *lowered, const Workload *workload,
                         const DpCosts *costs, const Device *device);
void node_costs_clear(NodeCosts *costs);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(NodeCosts, node_costs_clear)

/* trial.c: the module lowered with all that can go to `device` there, at the default sizes. NULL if
 * it cannot be planned. */
LoweredModule *trial_of_module(const DpModule *module, const Device *device);

/* The Work of each launch on `device`, with all of the module there and its sizes at their
 * defaults. NULL if the module cannot be planned. */
GArray *module_work_on(const DpModule *module, const Device *device);

#endif

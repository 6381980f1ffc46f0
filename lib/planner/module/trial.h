/* A trial lowers the module with everything on one device that can go there. Its kernels are those
 * that would run on that kind of device, and its nodes are tagged with the problem's values. */
#ifndef DP_PLANNER_MODULE_TRIAL_H
#define DP_PLANNER_MODULE_TRIAL_H

#include "kernel/lowered.h"
#include "planner/module/walk.h"

/* NULL if the pins contradict each other, which solving will report. */
LoweredModule *trial_new(Walk *walk, DeviceId device);

static inline ValueId lowered_value(const LoweredModule *lowered, NodeId id) {
    return ids_at(lowered->module->tags->by_node, id);
}

/* times.c: gives each operator its time on each device, and each cut its price, from one trial for
 * each kind of device. Returns the trial that suits walk_set_holds(), or NULL if there is none or
 * the problem has no budget. */
LoweredModule *walk_set_times(Walk *walk, const DpCosts *costs);

/* memory.c: makes the buffers of `lowered`, which must have no storage yet, the problem's holds. */
void walk_set_holds(Walk *walk, const LoweredModule *lowered);

/* Likewise, but only what a device holds however the rest is placed. */
void walk_set_least_holds(Walk *walk, const LoweredModule *lowered);

#endif

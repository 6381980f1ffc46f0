/* The time that a device takes for a kernel's work, in microseconds. */
#ifndef DP_PLANNER_MODULE_SPEED_H
#define DP_PLANNER_MODULE_SPEED_H

#include "kernel/work.h"
#include "planner/module/profile.h"

typedef struct {
    double overhead; /* what any kernel like it takes, however little it has to do */
    double busy;
} KernelTime;

KernelTime kernel_time(const Work *work, const CostParameters *device);

static inline double kernel_total(KernelTime time) {
    return time.overhead + time.busy;
}

#endif

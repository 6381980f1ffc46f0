/* A plan: the problem that a module posed, its solution, and the module that results. */
#ifndef DP_PLANNER_MODULE_PLAN_H
#define DP_PLANNER_MODULE_PLAN_H

#include "planner/module/attempts.h"

struct DpPlan {
    DpPolicy policy;
    bool has_estimates;
    Walk walk;
    Attempt chosen;
};

void plan_append_reason(const DpPlan *plan, NodeId node, GString *out);

/* The size that planning took a node of the result to have. */
ByteCount plan_size_of(const DpPlan *plan, NodeId node);

/* estimates.c: lines of the text report, and members of the JSON one. Nothing without estimates. */
void plan_append_estimates(const DpPlan *plan, GString *out);
void plan_append_estimates_json(const DpPlan *plan, GString *out);

/* layer_table.c: a paragraph of the text report. Nothing if the program names no layers. */
void plan_append_layers(const DpPlan *plan, uint32_t most_ranges, GString *out);

#endif

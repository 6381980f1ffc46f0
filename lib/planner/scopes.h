/* Solving when several memory scopes share the budget of their device. */
#ifndef DP_PLANNER_SCOPES_H
#define DP_PLANNER_SCOPES_H

#include "planner/cost/solver.h"
#include "planner/pricing.h"

/* As model_solve(), and the scopes of each device together also stay within its budget. Leaves in
 * the model the capacity that each scope was given. */
Solution scopes_solve(Pricing *pricing, const Problem *problem);

#endif

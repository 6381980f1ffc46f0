/* Memory constraints for the master problem, found where its mix of placements is over budget. */
#ifndef DP_PLANNER_COST_ROWS_H
#define DP_PLANNER_COST_ROWS_H

#include "planner/cost/memory.h"

/* The uses of the nodes on `device` sum to no more than is allowed. */
typedef struct {
    uint32_t device;
    double allowed; /* 1, or 0 if there is no room at all */
    double *uses;   /* by node, for g_free(). NULL if there is no row */
} Row;

/* `fractions` is the part of each node that the mix has on the device. */

/* The device's budget as a mean over the steps at which the mix is over it, the worst counting
 * most, and with each hold shared out among its members. */
Row row_of_peaks(const Memory *memory, uint32_t device, const double *fractions);

/* What follows from a row because nodes are whole: room for 3.7 equal layers is room for 3. */
Row row_rounded(CostInstance *instance, const Row *row, const double *fractions);

#endif

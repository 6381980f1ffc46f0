/* The restricted master problem of column generation: the best prices for memory, as far as the
 * placements seen so far can tell. */
#ifndef DP_PLANNER_COST_MASTER_H
#define DP_PLANNER_COST_MASTER_H

#include <stdint.h>

enum { MOST_ROWS = 24, MOST_COLUMNS = 48 };

/* A row is a linear memory constraint, and a column is a placement. */
typedef struct {
    uint32_t row_count;
    uint32_t column_count;
    double costs[MOST_COLUMNS];
    /* As a part of the budget; negative for room. */
    double violation[MOST_COLUMNS][MOST_ROWS];
    double prices[MOST_ROWS];
    /* By column: the weights of the cheapest convex combination that keeps the rows, if any
     * does. */
    double mix[MOST_COLUMNS];
} Master;

/* Sets the prices, up to `most_price`, at which the least of cost + prices * violation is
 * greatest, and returns that value. Sets the mix too. */
double master_solve(Master *master, double most_price);

#endif

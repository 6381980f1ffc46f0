/* Lagrangian relaxation: budgets give way to prices on memory, under which the cheapest
 * placement is one that expansion moves can find. */
#ifndef DP_PLANNER_COST_RELAXATION_H
#define DP_PLANNER_COST_RELAXATION_H

#include "planner/cost/master.h"
#include "planner/cost/rows.h"

typedef struct {
    const Memory *memory;
    Master master;
    Row rows[MOST_ROWS];
    uint32_t *columns[MOST_COLUMNS];
    double *priced; /* times, with the prices added */
    /* The prices of the whole budgets: a placement that fits costs at least its priced cost less
     * this. */
    double offset;
    /* The last column's priced cost, which is the least that was found, less the offset. */
    double estimate;
} Relaxation;

/* `where` is a first column. */
Relaxation *relaxation_new(const Memory *memory, const uint32_t *where);
void relaxation_free(Relaxation *relaxation);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Relaxation, relaxation_free)

/* Finds good prices for the placements that `times` allows, starting from the rows and columns
 * of earlier calls. Stops early once the estimate reaches `enough`, or `effort` is spent. Only a
 * `thorough` call adds rounded rows. */
void relaxation_solve(Relaxation *relaxation, const double *times, double enough, uint64_t effort,
                      bool thorough);

static inline const uint32_t *relaxation_last_column(const Relaxation *relaxation) {
    return relaxation->columns[relaxation->master.column_count - 1];
}

#endif

/* The best placement so far, and the ways to look for a better one. */
#ifndef DP_PLANNER_COST_INCUMBENT_H
#define DP_PLANNER_COST_INCUMBENT_H

#include "planner/cost/layout.h"
#include "planner/cost/relaxation.h"

typedef struct {
    Layout layout; /* where candidates are made */
    GRand *random;
    uint32_t *where; /* borrowed */
    Score score;
    double bound;   /* no placement costs less */
    double *priced; /* the times, with the prices on memory that gave that bound */
} Incumbent;

/* `where` is the first candidate, and holds the best from then on. */
Incumbent incumbent_new(Instance *instance, uint32_t *where);
void incumbent_clear(Incumbent *incumbent);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Incumbent, incumbent_clear)

/* Leaves the layout at `where`. */
void incumbent_try(Incumbent *incumbent, const uint32_t *where);

/* Makes the relaxation's mix of placements into whole ones that fit: in one way, and in more while
 * `effort` lasts. `lean` is a placement that takes little memory. */
void incumbent_blend(Incumbent *incumbent, const Relaxation *relaxation, const uint32_t *lean,
                     uint64_t effort);

/* Searches around the best. */
void incumbent_trade(Incumbent *incumbent, uint64_t effort);

/* Moves to the preferred what can go there for nothing. */
void incumbent_favour(Incumbent *incumbent);

#endif

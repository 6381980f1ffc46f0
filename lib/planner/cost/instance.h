/* A model made ready for search, and what every part of the solver asks of it. */
#ifndef DP_PLANNER_COST_INSTANCE_H
#define DP_PLANNER_COST_INSTANCE_H

#include "planner/cost/model.h"

/* Functions that take `times` use those instead of the model's, so that a caller can add prices
 * for memory and forbid devices. */
typedef struct {
    const Model *model;
    uint32_t node_count;
    uint32_t device_count;
    uint32_t hyperedge_count;
    Hyperedge *hyperedges; /* those with a reader, in the order of their first members */
    uint32_t *members;     /* of `hyperedges`; none is twice in one */
    uint32_t member_count;
    Groups hyperedges_of; /* by node */
    /* The cost of a copy for which there is no link: over twice the cost of any placement that
     * needs none. Being finite, it lets a search count such copies and remove them one by one. */
    double no_route;
    double tolerance; /* a gain of less than this part of the cost is not worth a search */
    uint64_t work;    /* done so far, in units of a few nanoseconds */
} CostInstance;

CostInstance instance_new(const Model *model);
void instance_clear(CostInstance *instance);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CostInstance, instance_clear)

/* Where a table by node or hyperedge, then device, has its entry. */
static inline size_t instance_slot(const CostInstance *instance, uint32_t row, uint32_t device) {
    return ((size_t)row * instance->device_count) + device;
}

static inline double instance_copy_time(const CostInstance *instance, const Hyperedge *hyperedge,
                                        uint32_t from, uint32_t to) {
    double price = model_copy_time(instance->model, hyperedge, from, to);
    return price < instance->no_route ? price : instance->no_route;
}

double instance_cost(CostInstance *instance, const double *times, const uint32_t *where);

/* Moves each node that is nowhere, or where it may not be, to the preferred device if it may go
 * there and otherwise to its fastest. Returns whether any moved. */
bool instance_legalise(const CostInstance *instance, const double *times, uint32_t *where);

/* One expansion move. */
void instance_expand(CostInstance *instance, const double *times, uint32_t *where, uint32_t target,
                     bool largest);

/* Improves `where` by expansion moves, without regard to memory, and returns its cost. With two
 * devices it becomes the optimum, and ties go to the preferred one. */
double instance_minimise(CostInstance *instance, const double *times, uint32_t *where);

#endif

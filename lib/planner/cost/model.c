/* The cost and the peak of a placement, computed from scratch. The peak is a sweep over the
 * starts and ends of live ranges. */
#include "planner/cost/model.h"

#include <math.h>

Model model_new(uint32_t node_count, uint32_t device_count) {
    size_t pairs = (size_t)device_count * device_count;
    Model model = {
        .node_count = node_count,
        .device_count = device_count,
        .times = g_new0(double, ((size_t)node_count * device_count) + 1),
        .transfer_costs = g_new0(TransferCost, pairs),
        .capacities = g_new(uint64_t, device_count),
        .members = ids_new(),
        .hyperedges = g_array_new(FALSE, FALSE, sizeof(Hyperedge)),
        .holds = g_array_new(FALSE, FALSE, sizeof(Hold)),
    };
    for (uint32_t from = 0; from < device_count; from++) {
        model.capacities[from] = UNLIMITED;
        for (uint32_t to = 0; to < device_count; to++)
            model_transfer_cost(&model, from, to)->latency = from == to ? 0 : INFINITY;
    }
    return model;
}

void model_clear(Model *model) {
    g_clear_pointer(&model->times, g_free);
    g_clear_pointer(&model->transfer_costs, g_free);
    g_clear_pointer(&model->capacities, g_free);
    g_clear_pointer(&model->members, g_array_unref);
    g_clear_pointer(&model->hyperedges, g_array_unref);
    g_clear_pointer(&model->holds, g_array_unref);
}

double model_cost(const Model *model, const uint32_t *where) {
    double cost = 0;
    for (uint32_t node = 0; node < model->node_count; node++)
        cost += *model_time(model, node, where[node]);
    g_autofree uint32_t *last_hyperedge =
        ids_unset(model->device_count); /* that reached each device */
    for (uint32_t index = 0; index < model->hyperedges->len; index++) {
        const Hyperedge *hyperedge = &g_array_index(model->hyperedges, Hyperedge, index);
        const uint32_t *members = model_members(model, hyperedge->members);
        for (uint32_t i = 0; i < hyperedge->members.count; i++) {
            if (i && last_hyperedge[where[members[i]]] != index)
                cost += model_copy_time(model, hyperedge, where[members[0]], where[members[i]]);
            last_hyperedge[where[members[i]]] = index;
        }
    }
    return cost;
}

typedef struct {
    uint64_t moment; /* twice the step, plus one for an end */
    uint64_t bytes;
} SweepEvent;

static gint by_moment(gconstpointer first, gconstpointer second) {
    uint64_t a = ((const SweepEvent *)first)->moment;
    uint64_t b = ((const SweepEvent *)second)->moment;
    return (a > b) - (a < b);
}

static bool is_on(const Model *model, Members members, const uint32_t *where, uint32_t device) {
    for (uint32_t i = 0; i < members.count; i++)
        if (where[model_members(model, members)[i]] == device)
            return true;
    return false;
}

uint64_t model_peak(const Model *model, const uint32_t *where, uint32_t device) {
    g_autoptr(GArray) changes = g_array_new(FALSE, FALSE, sizeof(SweepEvent));
    for (uint32_t index = 0; index < model->holds->len; index++) {
        const Hold *hold = &g_array_index(model->holds, Hold, index);
        const SweepEvent both[] = {{2 * (uint64_t)hold->first, hold->bytes},
                                   {(2 * (uint64_t)hold->last) + 1, hold->bytes}};
        if (is_on(model, hold->members, where, device))
            g_array_append_vals(changes, both, 2);
    }
    g_array_sort(changes, by_moment);
    uint64_t taken = 0;
    uint64_t peak = 0;
    for (uint32_t i = 0; i < changes->len; i++) {
        SweepEvent change = g_array_index(changes, SweepEvent, i);
        if (change.moment % 2)
            taken -= change.bytes;
        else if (!g_uint64_checked_add(&taken, taken, change.bytes))
            return UINT64_MAX;
        peak = MAX(peak, taken);
    }
    return peak;
}

#include "planner/cost/layout.h"

/* How things were before a move. */
typedef struct Step {
    uint32_t node;
    uint32_t device;
    double cost;
} Step;

static void relocate(Layout *layout, uint32_t node, uint32_t to) {
    Instance *instance = layout->instance;
    uint32_t from = layout->where[node];
    for (uint32_t i = instance->hyperedges_of.start[node];
         i < instance->hyperedges_of.start[node + 1]; i++) {
        uint32_t hyperedge = instance->hyperedges_of.members[i];
        instance->work++;
        if (instance->members[instance->hyperedges[hyperedge].members.first] == node)
            continue;
        layout->readers[instance_slot(instance, hyperedge, to)]++;
        if (from != NO_ID)
            layout->readers[instance_slot(instance, hyperedge, from)]--;
    }
    memory_move(&layout->memory, node, from, to);
    layout->where[node] = to;
    instance->work += 2;
}

Layout layout_new(Instance *instance, const uint32_t *where) {
    Layout layout = {
        .instance = instance,
        .memory = memory_new(instance),
        .where = ids_unset(instance->node_count),
        .readers = g_new0(uint32_t, instance_slot(instance, instance->hyperedge_count, 0)),
    };
    layout_set(&layout, where);
    return layout;
}

void layout_clear(Layout *layout) {
    memory_clear(&layout->memory);
    g_free(layout->where);
    g_free(layout->readers);
    g_free(layout->journal);
}

double layout_copy_change(const Layout *layout, uint32_t node, uint32_t to) {
    Instance *instance = layout->instance;
    uint32_t from = layout->where[node];
    double change = 0;
    for (uint32_t i = instance->hyperedges_of.start[node];
         i < instance->hyperedges_of.start[node + 1]; i++) {
        uint32_t index = instance->hyperedges_of.members[i];
        const Hyperedge *hyperedge = &instance->hyperedges[index];
        const uint32_t *readers = &layout->readers[instance_slot(instance, index, 0)];
        uint32_t value = instance->members[hyperedge->members.first];
        instance->work += 3;
        if (value == node) {
            for (uint32_t device = 0; device < instance->device_count; device++)
                if (readers[device])
                    change += instance_price(instance, hyperedge, to, device) -
                              instance_price(instance, hyperedge, from, device);
            continue;
        }
        if (readers[to] == 0)
            change += instance_price(instance, hyperedge, layout->where[value], to);
        if (readers[from] == 1)
            change -= instance_price(instance, hyperedge, layout->where[value], from);
    }
    return change;
}

void layout_move(Layout *layout, uint32_t node, uint32_t to) {
    if (layout->step_count == layout->step_room) {
        layout->step_room = MAX(64, 2 * layout->step_room);
        layout->journal = g_renew(Step, layout->journal, layout->step_room);
    }
    layout->journal[layout->step_count++] = (Step){node, layout->where[node], layout->cost};
    const double *times = model_time(layout->instance->model, node, 0);
    layout->cost += times[to] - times[layout->where[node]] + layout_copy_change(layout, node, to);
    relocate(layout, node, to);
}

void layout_undo(Layout *layout, size_t step_count) {
    while (layout->step_count > step_count) {
        Step step = layout->journal[--layout->step_count];
        relocate(layout, step.node, step.device);
        layout->cost = step.cost;
    }
}

void layout_set(Layout *layout, const uint32_t *where) {
    for (uint32_t node = 0; node < layout->instance->node_count; node++)
        if (layout->where[node] != where[node])
            relocate(layout, node, where[node]);
    layout->cost = instance_cost(layout->instance, layout->instance->model->times, where);
    layout_commit(layout);
}

/* The repair policy's placement as a minimum cut of a hypergraph. The nodes are the classes of
 * values that must share a device, and each value is a hyperedge over its readers that costs its
 * bytes. Between two devices one cut is exact. Among more it is a multiway cut, which is
 * NP-hard, so expansion moves are repeated until none gains. */
#include "planner/cut.h"

#include "planner/expansion.h"

#include <math.h>

typedef struct {
    const Problem *problem;
    Unifier *classes;
    const GArray *reads;
    Groups hyperedges; /* by value: the reads of it */
    /* Of the current hyperedge: the classes of the value and of its readers. */
    GArray *members;
    uint32_t *seen; /* by device: the last stamp that met it */
    uint32_t stamp;
} Cutter;

static const uint32_t *hyperedge_members(void *owner, ValueId value, uint32_t *count) {
    Cutter *cutter = owner;
    const uint32_t *reads = &cutter->hyperedges.members[cutter->hyperedges.start[value]];
    *count = 1 + cutter->hyperedges.start[value + 1] - cutter->hyperedges.start[value];
    if (cutter->members->len < *count)
        g_array_set_size(cutter->members, *count);
    uint32_t *members = ids_data(cutter->members);
    for (uint32_t i = 0; i < *count; i++)
        members[i] = unifier_find(
            cutter->classes, i ? g_array_index(cutter->reads, Read, reads[i - 1]).user : value);
    return members;
}

/* Even an empty copy is worth avoiding. */
static double copy_cost(void *owner, ValueId value, DeviceId from G_GNUC_UNUSED,
                        DeviceId to G_GNUC_UNUSED) {
    const ProblemValue *copied = problem_value(((const Cutter *)owner)->problem, value);
    return (double)MAX(copied->bytes, 1) * MAX(copied->frequency, 1);
}

static bool first_sight(Cutter *cutter, DeviceId device) {
    bool first = cutter->seen[device] != cutter->stamp;
    cutter->seen[device] = cutter->stamp;
    return first;
}

static double total_cost(Cutter *cutter, const DeviceId *where) {
    double cost = 0;
    for (ValueId value = 0; value < cutter->classes->count; value++) {
        uint32_t count = 0;
        const uint32_t *members = hyperedge_members(cutter, value, &count);
        cutter->stamp++;
        for (uint32_t i = 0; i < count; i++)
            if (first_sight(cutter, where[members[i]]) && i)
                cost += copy_cost(cutter, value, where[members[0]], where[members[i]]);
    }
    return cost;
}

static bool may_go_to(const Problem *problem, const Domain *class, DeviceId device) {
    return class->device == DEVICE_ID_OPEN ||
           device_matches(problem_device(problem, class->device), problem_device(problem, device));
}

/* Only the root of a class moves, and it is free wherever it may go. */
static double class_move_cost(void *owner, DomainId id, DeviceId from G_GNUC_UNUSED, DeviceId to) {
    Cutter *cutter = owner;
    bool movable = unifier_find(cutter->classes, id) == id &&
                   may_go_to(cutter->problem, &cutter->classes->domains[id], to);
    return movable ? 0 : INFINITY;
}

/* The preferred device comes last, so that its move decides the ties. */
static GArray *devices_in_use(Cutter *cutter, const DeviceId *where, DeviceId preferred) {
    GArray *devices = ids_new();
    cutter->stamp++;
    first_sight(cutter, preferred);
    for (DomainId id = 0; id < cutter->classes->count; id++)
        if (first_sight(cutter, where[id]))
            ids_push(devices, where[id]);
    ids_push(devices, preferred);
    return devices;
}

static void improve(Cutter *cutter, DeviceId *where, DeviceId preferred) {
    g_autoptr(GArray) devices = devices_in_use(cutter, where, preferred);
    const Objective objective = {
        .owner = cutter,
        .node_count = cutter->classes->count,
        .hyperedge_count = cutter->classes->count,
        .device_count = device_table_count(cutter->problem->devices),
        .members = hyperedge_members,
        .copy_cost = copy_cost,
        .move_cost = class_move_cost,
    };
    if (devices->len == 2) {
        expand(&objective, where, ids_at(devices, 0), false);
        return;
    }
    double cost = total_cost(cutter, where);
    for (bool cheaper = true; cheaper;) {
        for (uint32_t i = 0; i < devices->len; i++)
            expand(&objective, where, ids_at(devices, i), ids_at(devices, i) == preferred);
        double before = cost;
        cost = total_cost(cutter, where);
        cheaper = cost < before;
    }
}

DeviceId *cut_place(const Problem *problem, Unifier *classes, const GArray *reads,
                    DeviceId preferred) {
    DeviceId *where = ids_unset(classes->count);
    for (ValueId value = 0; value < classes->count; value++) {
        const Domain *class = unifier_class(classes, value);
        where[value] = may_go_to(problem, class, preferred)
                           ? preferred
                           : problem_complete_device(problem, class->device, preferred);
    }
    g_autofree uint32_t *read_values = ids_unset(reads->len);
    for (uint32_t i = 0; i < reads->len; i++)
        read_values[i] = g_array_index(reads, Read, i).value;
    g_auto(Groups) hyperedges = groups_by_key(read_values, reads->len, classes->count);
    g_autoptr(GArray) members = ids_new();
    g_autofree uint32_t *seen = g_new0(uint32_t, device_table_count(problem->devices));
    Cutter cutter = {problem, classes, reads, hyperedges, members, seen, 0};
    improve(&cutter, where, preferred);
    for (ValueId value = 0; value < classes->count; value++)
        where[value] = where[unifier_find(classes, value)];
    return where;
}

/* Incremental evaluation for local search. Each hyperedge counts its readers on each device, so
 * the change in cost of a move takes time in proportion to the node's hyperedges, and not to
 * their members. A journal of moves lets a search try several and take them back. */
#include "planner/cost/assignment.h"

/* How things were before a move. */
typedef struct JournalEntry {
    uint32_t node;
    uint32_t device;
    double cost;
} JournalEntry;

static void relocate(DeviceAssignment *assignment, uint32_t node, uint32_t to) {
    CostInstance *instance = assignment->instance;
    uint32_t from = assignment->where[node];
    for (uint32_t i = instance->hyperedges_of.start[node];
         i < instance->hyperedges_of.start[node + 1]; i++) {
        uint32_t hyperedge = instance->hyperedges_of.members[i];
        instance->work++;
        if (instance->members[instance->hyperedges[hyperedge].members.first] == node)
            continue;
        assignment->readers[instance_slot(instance, hyperedge, to)]++;
        if (from != NO_ID)
            assignment->readers[instance_slot(instance, hyperedge, from)]--;
    }
    memory_move(&assignment->memory, node, from, to);
    assignment->where[node] = to;
    instance->work += 2;
}

DeviceAssignment assignment_new(CostInstance *instance, const uint32_t *where) {
    DeviceAssignment assignment = {
        .instance = instance,
        .memory = memory_new(instance),
        .where = ids_unset(instance->node_count),
        .readers = g_new0(uint32_t, instance_slot(instance, instance->hyperedge_count, 0)),
    };
    assignment_set(&assignment, where);
    return assignment;
}

void assignment_clear(DeviceAssignment *assignment) {
    memory_clear(&assignment->memory);
    g_free(assignment->where);
    g_free(assignment->readers);
    g_free(assignment->journal);
}

double assignment_copy_change(const DeviceAssignment *assignment, uint32_t node, uint32_t to) {
    CostInstance *instance = assignment->instance;
    uint32_t from = assignment->where[node];
    double change = 0;
    for (uint32_t i = instance->hyperedges_of.start[node];
         i < instance->hyperedges_of.start[node + 1]; i++) {
        uint32_t index = instance->hyperedges_of.members[i];
        const Hyperedge *hyperedge = &instance->hyperedges[index];
        const uint32_t *readers = &assignment->readers[instance_slot(instance, index, 0)];
        uint32_t value = instance->members[hyperedge->members.first];
        instance->work += 3;
        if (value == node) {
            for (uint32_t device = 0; device < instance->device_count; device++)
                if (readers[device])
                    change += instance_copy_time(instance, hyperedge, to, device) -
                              instance_copy_time(instance, hyperedge, from, device);
            continue;
        }
        if (readers[to] == 0)
            change += instance_copy_time(instance, hyperedge, assignment->where[value], to);
        if (readers[from] == 1)
            change -= instance_copy_time(instance, hyperedge, assignment->where[value], from);
    }
    return change;
}

void assignment_move(DeviceAssignment *assignment, uint32_t node, uint32_t to) {
    if (assignment->move_count == assignment->journal_room) {
        assignment->journal_room = MAX(64, 2 * assignment->journal_room);
        assignment->journal = g_renew(JournalEntry, assignment->journal, assignment->journal_room);
    }
    assignment->journal[assignment->move_count++] =
        (JournalEntry){node, assignment->where[node], assignment->cost};
    const double *times = model_time(assignment->instance->model, node, 0);
    assignment->cost +=
        times[to] - times[assignment->where[node]] + assignment_copy_change(assignment, node, to);
    relocate(assignment, node, to);
}

void assignment_undo(DeviceAssignment *assignment, size_t move_count) {
    while (assignment->move_count > move_count) {
        JournalEntry entry = assignment->journal[--assignment->move_count];
        relocate(assignment, entry.node, entry.device);
        assignment->cost = entry.cost;
    }
}

void assignment_set(DeviceAssignment *assignment, const uint32_t *where) {
    for (uint32_t node = 0; node < assignment->instance->node_count; node++)
        if (assignment->where[node] != where[node])
            relocate(assignment, node, where[node]);
    assignment->cost =
        instance_cost(assignment->instance, assignment->instance->model->times, where);
    assignment_commit(assignment);
}

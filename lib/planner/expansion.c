/* Alpha-expansion, the graph-cut move of Boykov, Veksler and Zabih, on a hypergraph.
 *
 * Each node has two choices, to stay or to switch to the target, and so becomes a vertex that a
 * cut puts on the sink's side or on the source's. The arcs are chosen so that a cut costs what
 * its placement does, up to a constant. A node's own change in cost is an arc from the source or
 * to the sink. A copy depends on many nodes at once, and needs an auxiliary vertex that infinite
 * arcs tie to them: the copy to a device is saved only if all its readers there switch, and a
 * copy to the target is needed if any reader ends up there while the value stays. */
#include "planner/expansion.h"

#include "planner/flow.h"
#include "support/partition.h"

#include <math.h>

/* The readers of the current hyperedge that are on one device. */
typedef struct {
    uint32_t hyperedge; /* the last that had any */
    uint32_t vertex;    /* on the source's side only if they all switch */
    bool auxiliary;     /* `vertex` is not that of a lone reader */
} ReaderGroup;

typedef struct {
    const Objective *objective;
    uint32_t *where;
    uint32_t target;
    Network network; /* the source's side ends up on the target */
    /* By node: the source if it is on the target, the sink if it cannot go there, and otherwise
     * NO_ID until it enters the network. */
    uint32_t *vertices;
    uint32_t *entered; /* the nodes in the network */
    uint32_t entered_count;
    ReaderGroup *groups; /* by device */
    uint32_t *devices;   /* those with a group in the current hyperedge */
} Expansion;

static double move_cost(const Expansion *move, uint32_t node) {
    return move->objective->move_cost(move->objective->owner, node, move->where[node],
                                      move->target);
}

static double copy_cost(const Expansion *move, uint32_t hyperedge, uint32_t from, uint32_t to) {
    return from == to ? 0 : move->objective->copy_cost(move->objective->owner, hyperedge, from, to);
}

static uint32_t enter(Expansion *move, uint32_t node) {
    if (move->vertices[node] == NO_ID) {
        uint32_t vertex = move->vertices[node] = network_add_vertex(&move->network);
        double more = move_cost(move, node);
        network_add_arc(&move->network, more > 0 ? vertex : FLOW_SOURCE,
                        more > 0 ? FLOW_SINK : vertex, fabs(more));
        move->entered[move->entered_count++] = node;
    }
    return move->vertices[node];
}

static void join_group(Expansion *move, ReaderGroup *group, uint32_t reader) {
    if (group->vertex == FLOW_SINK || reader == FLOW_SINK) {
        group->vertex = FLOW_SINK;
        return;
    }
    if (!group->auxiliary) {
        uint32_t all = network_add_vertex(&move->network);
        network_add_arc(&move->network, all, group->vertex, INFINITY);
        *group = (ReaderGroup){group->hyperedge, all, true};
    }
    network_add_arc(&move->network, group->vertex, reader, INFINITY);
}

/* Sorts the readers that are not on the target into groups, and returns how many there are. */
static uint32_t form_groups(Expansion *move, uint32_t hyperedge, const uint32_t *readers,
                            uint32_t count) {
    uint32_t group_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t vertex = enter(move, readers[i]);
        ReaderGroup *group = &move->groups[move->where[readers[i]]];
        if (vertex == FLOW_SOURCE)
            continue;
        if (group->hyperedge == hyperedge) {
            join_group(move, group, vertex);
        } else {
            *group = (ReaderGroup){hyperedge, vertex, false};
            move->devices[group_count++] = move->where[readers[i]];
        }
    }
    return group_count;
}

/* A vertex that is on the source's side if any reader ends up on the target. */
static uint32_t any_arrival(Expansion *move, const uint32_t *readers, uint32_t count) {
    if (count == 1)
        return move->vertices[readers[0]];
    for (uint32_t i = 0; i < count; i++)
        if (move->vertices[readers[i]] == FLOW_SOURCE)
            return FLOW_SOURCE;
    uint32_t any = network_add_vertex(&move->network);
    for (uint32_t i = 0; i < count; i++)
        network_add_arc(&move->network, move->vertices[readers[i]], any, INFINITY);
    return any;
}

static void add_hyperedge(Expansion *move, uint32_t hyperedge) {
    uint32_t count = 0;
    const uint32_t *members = move->objective->members(move->objective->owner, hyperedge, &count);
    uint32_t source = move->where[members[0]];
    uint32_t value = enter(move, members[0]);
    double arrival = copy_cost(move, hyperedge, source, move->target);
    for (uint32_t i = form_groups(move, hyperedge, members + 1, count - 1); i-- > 0;) {
        uint32_t device = move->devices[i];
        uint32_t all = move->groups[device].vertex;
        double now = copy_cost(move, hyperedge, source, device);
        double then = value == FLOW_SINK ? now : copy_cost(move, hyperedge, move->target, device);
        network_add_arc(&move->network, FLOW_SOURCE, all, MIN(now, then));
        network_add_arc(&move->network, value, all, then - now);
        /* The saving of a cheaper source is lost only if both the value and the group stay,
         * which no cut can express. So it is charged whenever the value stays, and a lone reader
         * that leaves gets it back. */
        network_add_arc(&move->network, FLOW_SOURCE, value, now - then);
        if (count == 2 && now > then)
            arrival -= now - then;
    }
    if (value != FLOW_SOURCE)
        network_add_arc(&move->network, any_arrival(move, members + 1, count - 1), value, arrival);
}

/* Hyperedges that share no movable node cannot affect each other. Pins split a program into many
 * such components, and a small network for each is faster than a large one, and takes less
 * memory. */
static Groups group_hyperedges_by_component(const Expansion *move) {
    const Objective *objective = move->objective;
    g_autofree uint32_t *components = partition_new(objective->node_count);
    g_autofree uint32_t *keys = ids_unset(objective->hyperedge_count);
    for (uint32_t hyperedge = 0; hyperedge < objective->hyperedge_count; hyperedge++) {
        uint32_t count = 0;
        const uint32_t *members = objective->members(objective->owner, hyperedge, &count);
        for (uint32_t i = 0; count > 1 && i < count; i++) {
            if (move->vertices[members[i]] == NO_ID && keys[hyperedge] == NO_ID)
                keys[hyperedge] = members[i];
            else if (move->vertices[members[i]] == NO_ID)
                partition_join(components, keys[hyperedge], members[i]);
        }
    }
    for (uint32_t hyperedge = 0; hyperedge < objective->hyperedge_count; hyperedge++)
        if (keys[hyperedge] != NO_ID)
            keys[hyperedge] = partition_find(components, keys[hyperedge]);
    return groups_by_key(keys, objective->hyperedge_count, objective->node_count);
}

static void cut_component(Expansion *move, bool largest) {
    g_autofree bool *switches = network_cut(&move->network, largest);
    for (uint32_t i = 0; i < move->entered_count; i++)
        if (switches[move->vertices[move->entered[i]]])
            move->where[move->entered[i]] = move->target;
    move->entered_count = 0;
    network_reset(&move->network);
}

uint64_t expand(const Objective *objective, uint32_t *where, uint32_t target, bool largest) {
    uint32_t count = objective->node_count;
    g_autofree uint32_t *vertices = ids_unset(count);
    g_autofree uint32_t *entered = g_new(uint32_t, count);
    g_autofree uint32_t *devices = g_new(uint32_t, objective->device_count);
    g_autofree ReaderGroup *groups = g_new(ReaderGroup, objective->device_count);
    for (uint32_t device = 0; device < objective->device_count; device++)
        groups[device].hyperedge = NO_ID;
    Expansion move = {objective, where, target, network_new(), vertices,
                      entered,   0,     groups, devices};
    for (uint32_t node = 0; node < count; node++) {
        if (where[node] == target)
            vertices[node] = FLOW_SOURCE;
        else if (isinf(move_cost(&move, node)))
            vertices[node] = FLOW_SINK;
    }
    g_auto(Groups) components = group_hyperedges_by_component(&move);
    for (uint32_t node = 0; node < count; node++) {
        for (uint32_t i = components.start[node]; i < components.start[node + 1]; i++)
            add_hyperedge(&move, components.members[i]);
        if (move.entered_count)
            cut_component(&move, largest);
        else if (vertices[node] == NO_ID && /* it is in no hyperedge */
                 (largest ? move_cost(&move, node) <= 0 : move_cost(&move, node) < 0))
            where[node] = target;
    }
    uint64_t work = move.network.work + (8 * ((uint64_t)count + objective->hyperedge_count));
    network_clear(&move.network);
    return work;
}

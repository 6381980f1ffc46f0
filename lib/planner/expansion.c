#include "planner/expansion.h"

#include "planner/flow.h"
#include "support/partition.h"

#include <math.h>

/* The readers of the hyperedge at hand that are on one device. */
typedef struct {
    uint32_t hyperedge; /* the last that had any */
    uint32_t vertex;    /* on the source's side only if they all switch */
    bool auxiliary;     /* `vertex` is not that of a lone reader */
} Party;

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
    Party *parties;    /* by device */
    uint32_t *devices; /* those with a party in the hyperedge at hand */
} Move;

static double surcharge(const Move *move, uint32_t node) {
    return move->objective->surcharge(move->objective->owner, node, move->where[node],
                                      move->target);
}

static double price(const Move *move, uint32_t hyperedge, uint32_t from, uint32_t to) {
    return from == to ? 0 : move->objective->price(move->objective->owner, hyperedge, from, to);
}

static uint32_t enter(Move *move, uint32_t node) {
    if (move->vertices[node] == NO_ID) {
        uint32_t vertex = move->vertices[node] = network_add_vertex(&move->network);
        double more = surcharge(move, node);
        network_add_arc(&move->network, more > 0 ? vertex : FLOW_SOURCE,
                        more > 0 ? FLOW_SINK : vertex, fabs(more));
        move->entered[move->entered_count++] = node;
    }
    return move->vertices[node];
}

static void join_party(Move *move, Party *party, uint32_t reader) {
    if (party->vertex == FLOW_SINK || reader == FLOW_SINK) {
        party->vertex = FLOW_SINK;
        return;
    }
    if (!party->auxiliary) {
        uint32_t all = network_add_vertex(&move->network);
        network_add_arc(&move->network, all, party->vertex, INFINITY);
        *party = (Party){party->hyperedge, all, true};
    }
    network_add_arc(&move->network, party->vertex, reader, INFINITY);
}

/* Sorts the readers that are not on the target into parties, and returns how many there are. */
static uint32_t form_parties(Move *move, uint32_t hyperedge, const uint32_t *readers,
                             uint32_t count) {
    uint32_t party_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t vertex = enter(move, readers[i]);
        Party *party = &move->parties[move->where[readers[i]]];
        if (vertex == FLOW_SOURCE)
            continue;
        if (party->hyperedge == hyperedge) {
            join_party(move, party, vertex);
        } else {
            *party = (Party){hyperedge, vertex, false};
            move->devices[party_count++] = move->where[readers[i]];
        }
    }
    return party_count;
}

/* A vertex that is on the source's side if any reader ends up on the target. */
static uint32_t any_arrival(Move *move, const uint32_t *readers, uint32_t count) {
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

static void charge_hyperedge(Move *move, uint32_t hyperedge) {
    uint32_t count = 0;
    const uint32_t *members = move->objective->members(move->objective->owner, hyperedge, &count);
    uint32_t home = move->where[members[0]];
    uint32_t value = enter(move, members[0]);
    double arrival = price(move, hyperedge, home, move->target);
    for (uint32_t i = form_parties(move, hyperedge, members + 1, count - 1); i-- > 0;) {
        uint32_t device = move->devices[i];
        uint32_t all = move->parties[device].vertex;
        double now = price(move, hyperedge, home, device);
        double then = value == FLOW_SINK ? now : price(move, hyperedge, move->target, device);
        network_add_arc(&move->network, FLOW_SOURCE, all, MIN(now, then));
        network_add_arc(&move->network, value, all, then - now);
        /* No cut can charge this only if both the value and the party stay. So it is charged if the
         * value stays, and a lone reader that leaves gets it back. */
        network_add_arc(&move->network, FLOW_SOURCE, value, now - then);
        if (count == 2 && now > then)
            arrival -= now - then;
    }
    if (value != FLOW_SOURCE)
        network_add_arc(&move->network, any_arrival(move, members + 1, count - 1), value, arrival);
}

/* Hyperedges that share no movable node cannot affect each other. Pins split a program into many
 * such islands, and a small network for each is faster than a large one, and takes less memory. */
static Groups group_hyperedges_by_island(const Move *move) {
    const Objective *objective = move->objective;
    g_autofree uint32_t *islands = partition_new(objective->node_count);
    g_autofree uint32_t *keys = ids_unset(objective->hyperedge_count);
    for (uint32_t hyperedge = 0; hyperedge < objective->hyperedge_count; hyperedge++) {
        uint32_t count = 0;
        const uint32_t *members = objective->members(objective->owner, hyperedge, &count);
        for (uint32_t i = 0; count > 1 && i < count; i++) {
            if (move->vertices[members[i]] == NO_ID && keys[hyperedge] == NO_ID)
                keys[hyperedge] = members[i];
            else if (move->vertices[members[i]] == NO_ID)
                partition_join(islands, keys[hyperedge], members[i]);
        }
    }
    for (uint32_t hyperedge = 0; hyperedge < objective->hyperedge_count; hyperedge++)
        if (keys[hyperedge] != NO_ID)
            keys[hyperedge] = partition_find(islands, keys[hyperedge]);
    return groups_by_key(keys, objective->hyperedge_count, objective->node_count);
}

static void cut_island(Move *move, bool eager) {
    g_autofree bool *switches = network_cut(&move->network, eager);
    for (uint32_t i = 0; i < move->entered_count; i++)
        if (switches[move->vertices[move->entered[i]]])
            move->where[move->entered[i]] = move->target;
    move->entered_count = 0;
    network_reset(&move->network);
}

uint64_t expand(const Objective *objective, uint32_t *where, uint32_t target, bool eager) {
    uint32_t count = objective->node_count;
    g_autofree uint32_t *vertices = ids_unset(count);
    g_autofree uint32_t *entered = g_new(uint32_t, count);
    g_autofree uint32_t *devices = g_new(uint32_t, objective->device_count);
    g_autofree Party *parties = g_new(Party, objective->device_count);
    for (uint32_t device = 0; device < objective->device_count; device++)
        parties[device].hyperedge = NO_ID;
    Move move = {objective, where, target, network_new(), vertices, entered, 0, parties, devices};
    for (uint32_t node = 0; node < count; node++) {
        if (where[node] == target)
            vertices[node] = FLOW_SOURCE;
        else if (isinf(surcharge(&move, node)))
            vertices[node] = FLOW_SINK;
    }
    g_auto(Groups) islands = group_hyperedges_by_island(&move);
    for (uint32_t node = 0; node < count; node++) {
        for (uint32_t i = islands.start[node]; i < islands.start[node + 1]; i++)
            charge_hyperedge(&move, islands.members[i]);
        if (move.entered_count)
            cut_island(&move, eager);
        else if (vertices[node] == NO_ID && /* it is in no hyperedge */
                 (eager ? surcharge(&move, node) <= 0 : surcharge(&move, node) < 0))
            where[node] = target;
    }
    uint64_t work = move.network.work + (8 * ((uint64_t)count + objective->hyperedge_count));
    network_clear(&move.network);
    return work;
}

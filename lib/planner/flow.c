/* Minimum cuts by the push-relabel method of Goldberg and Tarjan, in waves.
 *
 * The arcs from the source and to the sink start out full, which leaves each vertex with a balance:
 * a surplus or a deficit. The flow is at its maximum once no surplus can reach a deficit over arcs
 * with capacity left. Until then, a breadth-first search labels each vertex with its level, the
 * distance to a deficit. A wave then visits the vertices from the farthest in, and pushes each
 * surplus to lower levels. A vertex that cannot get rid of its surplus rises, and tries again.
 *
 * The networks of programs are long and thin, and on those the textbook method takes quadratic
 * time: a wave stops at the nearest deficits, so a long run of small ones takes a wave for every
 * few. Two additions avoid that.
 *
 * - After each wave the network is reversed, so that deficits flow towards surpluses. One wave
 *   gathers a whole run of small balances into one, and their number falls geometrically.
 * - A value that every layer reads makes short but narrow paths, which break a large balance up
 *   again. So some waves ignore narrow arcs (capacity scaling). */
#include "planner/flow.h"

#include <string.h>

enum {
    /* A surplus that has no way out would rise for long, where the next search finds that out at
     * once. So a vertex rises only this often in one wave. */
    MOST_RISES = 4,
    /* One wave in this many uses all arcs. It is odd, so that those go both ways. */
    SCALING_PERIOD = 3,
    /* The first waves all do, since most networks are done by then. */
    PLAIN_WAVES = 2 * SCALING_PERIOD,
    /* Later waves keep one direction and use all arcs. Levels then only grow, which proves that the
     * method ends. */
    MOST_REVERSALS = 100 * SCALING_PERIOD,
};

/* An arc is narrow if it has room for no more than this part of the largest surplus. */
static const double narrow_part = 0.25;

typedef struct FlowVertex {
    double balance;
    /* The arcs out of a vertex form a ring, and pushing resumes where it stopped, so that a vertex
     * with many arcs does not scan the full ones again. NO_ID if there are none. */
    uint32_t current_arc;
    uint32_t level; /* at most the distance to a deficit; NO_ID if there is no way to one */
} FlowVertex;

/* Arcs come in pairs: arc ^ 1 is the way back. */
typedef struct FlowArc {
    double left;
    uint32_t head;
    uint32_t next; /* with the same tail */
} FlowArc;

Network network_new(void) {
    Network network = {0};
    network_reset(&network);
    return network;
}

void network_clear(Network *network) {
    g_free(network->vertices);
    g_free(network->arcs);
}

void network_reset(Network *network) {
    network->vertex_count = network->arc_count = 0;
    while (network->vertex_count < FLOW_FIRST_VERTEX)
        network_add_vertex(network);
}

uint32_t network_add_vertex(Network *network) {
    if (network->vertex_count == network->vertex_room) {
        network->vertex_room = MAX(64, 2 * network->vertex_room);
        network->vertices = g_renew(FlowVertex, network->vertices, network->vertex_room);
    }
    network->vertices[network->vertex_count] = (FlowVertex){0, NO_ID, NO_ID};
    return network->vertex_count++;
}

static void link_arc(Network *network, uint32_t from, uint32_t to, double capacity) {
    if (network->arc_count == network->arc_room) {
        network->arc_room = MAX(64, 2 * network->arc_room);
        network->arcs = g_renew(FlowArc, network->arcs, network->arc_room);
    }
    uint32_t index = network->arc_count++;
    uint32_t *current = &network->vertices[from].current_arc;
    uint32_t *before = *current == NO_ID ? current : &network->arcs[*current].next;
    network->arcs[index] = (FlowArc){capacity, to, *current == NO_ID ? index : *before};
    *before = index;
}

void network_add_arc(Network *network, uint32_t from, uint32_t to, double capacity) {
    if (capacity <= 0 || from == to || from == FLOW_SINK || to == FLOW_SOURCE ||
        (from == FLOW_SOURCE && to == FLOW_SINK))
        return;
    if (from == FLOW_SOURCE) {
        network->vertices[to].balance += capacity;
    } else if (to == FLOW_SINK) {
        network->vertices[from].balance -= capacity;
    } else if (network->arc_count && network->arcs[network->arc_count - 1].head == to &&
               network->arcs[network->arc_count - 2].head == from) {
        network->arcs[network->arc_count - 1].left += capacity; /* the way back of the last arc */
    } else {
        link_arc(network, from, to, capacity);
        link_arc(network, to, from, 0);
    }
}

typedef struct {
    FlowVertex *vertices;
    FlowArc *arcs;
    uint32_t vertex_count;
    uint32_t reversed; /* 1 if balances are negated, and each arc has the capacity of its pair */
    double narrow;     /* arcs with no more capacity left are ignored */
    uint32_t *order;   /* the vertices that have a level, nearest to a deficit first */
    uint32_t reached;  /* how many those are */
    uint8_t *tries;    /* by vertex: how often it may still rise; 0 until the wave comes to it */
    uint32_t *active;  /* a stack of the vertices that have a surplus and tries left */
    uint32_t active_count;
    uint64_t work;
} Wave;

static void reverse(Wave *wave) {
    wave->reversed ^= 1;
    for (uint32_t id = 0; id < wave->vertex_count; id++)
        wave->vertices[id].balance = -wave->vertices[id].balance;
}

/* Global relabelling. Returns whether any surplus can reach a deficit. */
static bool measure_levels(Wave *wave) {
    FlowVertex *vertices = wave->vertices;
    const FlowArc *arcs = wave->arcs;
    uint32_t *order = wave->order;
    uint32_t inward = wave->reversed ^ 1;
    uint32_t end = 0;
    for (uint32_t id = 0; id < wave->vertex_count; id++) {
        bool deficit = vertices[id].balance < 0;
        vertices[id].level = deficit ? 0 : NO_ID;
        order[end] = id;
        end += deficit;
    }
    bool surplus = false;
    uint64_t scanned = 0;
    for (uint32_t next = 0; next < end; next++) {
        const FlowVertex vertex = vertices[order[next]];
        surplus |= vertex.balance > 0;
        uint32_t arc = vertex.current_arc;
        if (arc == NO_ID)
            continue;
        do {
            if (vertices[arcs[arc].head].level == NO_ID && arcs[arc ^ inward].left > wave->narrow) {
                vertices[arcs[arc].head].level = vertex.level + 1;
                order[end++] = arcs[arc].head;
            }
            arc = arcs[arc].next;
            scanned++;
        } while (arc != vertex.current_arc);
    }
    wave->reached = end;
    wave->work += wave->vertex_count + scanned;
    return surplus;
}

static void activate(Wave *wave, uint32_t id) {
    if (wave->tries[id])
        wave->active[wave->active_count++] = id;
}

static void push(Wave *wave, FlowVertex *tail, uint32_t arc) {
    uint32_t id = wave->arcs[arc].head;
    FlowVertex *head = &wave->vertices[id];
    double amount = MIN(tail->balance, wave->arcs[arc ^ wave->reversed].left);
    if (head->balance <= 0 && head->balance + amount > 0)
        activate(wave, id);
    wave->arcs[arc ^ wave->reversed].left -= amount;
    wave->arcs[arc ^ wave->reversed ^ 1].left += amount;
    head->balance += amount;
    tail->balance -= amount;
}

/* Pushes a surplus to lower levels. If some stays, the vertex rises above its lowest neighbour. */
static void discharge(Wave *wave, uint32_t id) {
    FlowVertex *vertex = &wave->vertices[id];
    uint32_t lowest = NO_ID;
    uint32_t arc = vertex->current_arc;
    do {
        wave->work++;
        uint32_t level = wave->vertices[wave->arcs[arc].head].level;
        bool open = wave->arcs[arc ^ wave->reversed].left > wave->narrow;
        if (open && level < vertex->level) {
            push(wave, vertex, arc);
            if (vertex->balance <= 0) {
                vertex->current_arc = arc;
                return;
            }
        } else if (open) {
            lowest = MIN(lowest, level);
        }
        arc = wave->arcs[arc].next;
    } while (arc != vertex->current_arc);
    vertex->level = lowest < wave->vertex_count ? lowest + 1 : NO_ID;
    wave->tries[id] = vertex->level == NO_ID ? 0 : wave->tries[id] - 1;
    activate(wave, id);
}

/* A surplus that is pushed ahead of the wave waits for it there, and so merges with others. */
static void run_wave(Wave *wave) {
    memset(wave->tries, 0, wave->vertex_count);
    for (uint32_t i = wave->reached; i-- > 0;) {
        uint32_t id = wave->order[i];
        wave->tries[id] = MOST_RISES;
        if (wave->vertices[id].balance > 0)
            activate(wave, id);
        while (wave->active_count)
            discharge(wave, wave->active[--wave->active_count]);
    }
}

/* Among those that could reach a deficit before the last wave. */
static double largest_surplus(const Wave *wave) {
    double largest = 0;
    for (uint32_t i = 0; i < wave->reached; i++)
        largest = MAX(largest, wave->vertices[wave->order[i]].balance);
    return largest;
}

static void maximise_flow(Wave *wave) {
    for (uint64_t count = 1;; count++) {
        if (measure_levels(wave))
            run_wave(wave);
        else if (wave->narrow == 0)
            return;
        if (count > MOST_REVERSALS)
            continue;
        if (count % SCALING_PERIOD == SCALING_PERIOD - 1 || count == MOST_REVERSALS)
            wave->narrow = 0;
        else if (count % SCALING_PERIOD == 0 && count >= PLAIN_WAVES)
            wave->narrow = narrow_part * largest_surplus(wave);
        reverse(wave);
    }
}

bool *network_cut(Network *network, bool largest) {
    uint32_t count = network->vertex_count;
    g_autofree uint32_t *lists = g_new(uint32_t, 2 * (size_t)count);
    g_autofree uint8_t *tries = g_new(uint8_t, count);
    Wave wave = {
        .vertices = network->vertices,
        .arcs = network->arcs,
        .vertex_count = count,
        .order = lists,
        .tries = tries,
        .active = lists + count,
    };
    maximise_flow(&wave);
    /* The largest side is all that cannot reach a deficit. The smallest is all that a surplus can
     * reach, which are the vertices that have a level in the reversed network. */
    if (wave.reversed == largest) {
        reverse(&wave);
        measure_levels(&wave);
    }
    network->work += wave.work;
    bool *source_side = g_new(bool, count);
    for (uint32_t id = 0; id < count; id++)
        source_side[id] = id < FLOW_FIRST_VERTEX
                              ? id == FLOW_SOURCE
                              : (network->vertices[id].level == NO_ID) == largest;
    return source_side;
}

#include "planner/cost/refine.h"

#include <math.h>

void refine_towards(Layout *layout, const uint32_t *goal, bool backwards) {
    uint32_t count = layout->instance->node_count;
    Score best = layout_score(layout);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t node = backwards ? count - 1 - i : i;
        if (layout->where[node] == goal[node])
            continue;
        layout_move(layout, node, goal[node]);
        Score score = layout_score(layout);
        if (score_beats(score, best)) {
            best = score;
            layout_commit(layout);
        } else if (score.excess > best.excess) {
            layout_undo(layout, 0);
        }
    }
    layout_undo(layout, 0);
    layout->instance->work += count;
}

void refine_by_expansion(Layout *layout, const double *times) {
    Instance *instance = layout->instance;
    size_t slots = instance_slot(instance, instance->node_count, 0);
    g_autofree double *admitted = g_memdup2(times, slots * sizeof *times);
    for (uint32_t target = 0; target < instance->device_count; target++) {
        for (uint32_t node = 0; node < instance->node_count; node++)
            if (layout->where[node] != target && !memory_admits(&layout->memory, node, target))
                admitted[instance_slot(instance, node, target)] = INFINITY;
        g_autofree uint32_t *goal = g_memdup2(layout->where, instance->node_count * sizeof *goal);
        instance_expand(instance, admitted, goal, target, false);
        refine_towards(layout, goal, false);
    }
}

enum {
    MOST_NEIGHBOURS = 24, /* that a cluster chooses its next node from */
    MOST_EVICTIONS = 8,   /* to make room for one cluster */
    EVICTION_CHOICES = 3,
    REFILL_OFFERS = 8,
    MOST_PATIENCE = 6,
    MOST_DRAWS = 16, /* in search of a node that suits */
};

typedef struct {
    Layout *layout;
    const double *priced;
    GRand *random;
    GArray *loaded; /* the nodes that take memory */
} Trader;

static uint32_t draw(const Trader *trader, uint32_t count) {
    trader->layout->instance->work += 3;
    return (uint32_t)(((uint64_t)g_rand_int(trader->random) * count) >> 32);
}

/* The nodes next to a cluster that could follow it from one device to another. */
typedef struct {
    uint32_t from;
    uint32_t to;
    uint32_t count;
    uint32_t nodes[MOST_NEIGHBOURS];
} Rim;

static void widen_rim(const Layout *layout, Rim *rim, uint32_t node) {
    Instance *instance = layout->instance;
    for (uint32_t i = instance->hyperedges_of.start[node];
         i < instance->hyperedges_of.start[node + 1]; i++) {
        Members members = instance->hyperedges[instance->hyperedges_of.members[i]].members;
        for (uint32_t j = 0; j < MIN(members.count, MOST_NEIGHBOURS / 2); j++) {
            uint32_t other = instance->members[members.first + j];
            bool wanted = layout->where[other] == rim->from && rim->count < MOST_NEIGHBOURS &&
                          isfinite(*model_time(instance->model, other, rim->to));
            for (uint32_t k = 0; wanted && k < rim->count; k++)
                wanted = rim->nodes[k] != other;
            if (wanted)
                rim->nodes[rim->count++] = other;
            instance->work += 2;
        }
    }
}

/* Removes the node that is cheapest to move, and adds what that costs to `change`. */
static uint32_t take_cheapest(const Trader *trader, Rim *rim, double *change) {
    uint32_t best = 0;
    double least = INFINITY;
    for (uint32_t i = 0; i < rim->count; i++) {
        const double *times =
            &trader->priced[instance_slot(trader->layout->instance, rim->nodes[i], 0)];
        double own = times[rim->to] - times[rim->from] +
                     layout_copy_change(trader->layout, rim->nodes[i], rim->to);
        if (own < least) {
            least = own;
            best = i;
        }
    }
    *change += least;
    uint32_t node = rim->nodes[best];
    rim->nodes[best] = rim->nodes[--rim->count];
    return node;
}

/* Moves a node together with the neighbours that are better off following it, whether or not they
 * fit. Looks `patience` nodes past the best cluster so far. Returns the change in priced cost. */
static double move_cluster(const Trader *trader, uint32_t seed, uint32_t to, uint32_t patience) {
    Layout *layout = trader->layout;
    Rim rim = {layout->where[seed], to, 1, {seed}};
    double change = 0;
    double least = INFINITY;
    size_t start = layout->step_count;
    size_t kept = start;
    while (rim.count && layout->step_count <= MIN(kept + patience, start + MOST_NEIGHBOURS)) {
        uint32_t node = take_cheapest(trader, &rim, &change);
        layout_move(layout, node, to);
        widen_rim(layout, &rim, node);
        if (change < least) {
            least = change;
            kept = layout->step_count;
        }
    }
    layout_undo(layout, kept);
    return least;
}

/* Draws a move among those from `from` and to `to`, where NO_ID is any device. */
static bool draw_move(const Trader *trader, uint32_t from, uint32_t *to, uint32_t *node) {
    const Layout *layout = trader->layout;
    const Instance *instance = layout->instance;
    bool anywhere = from == NO_ID && *to == NO_ID && draw(trader, 2);
    for (int i = 0; i < MOST_DRAWS; i++) {
        *node = anywhere || !trader->loaded->len
                    ? draw(trader, instance->node_count)
                    : ids_at(trader->loaded, draw(trader, trader->loaded->len));
        if (from != NO_ID && layout->where[*node] != from)
            continue;
        uint32_t device =
            *to != NO_ID ? *to
                         : (layout->where[*node] + 1 + draw(trader, instance->device_count - 1)) %
                               instance->device_count;
        if (device != layout->where[*node] &&
            isfinite(trader->priced[instance_slot(instance, *node, device)])) {
            *to = device;
            return true;
        }
    }
    return false;
}

/* Moves out the cluster, of a few, that costs the least per byte of excess that it removes. */
static bool evict(const Trader *trader) {
    Layout *layout = trader->layout;
    uint32_t from = draw(trader, layout->instance->device_count);
    while (!memory_excess(&layout->memory, from))
        from = (from + 1) % layout->instance->device_count;
    Score before = layout_score(layout);
    size_t mark = layout->step_count;
    uint32_t best_node = NO_ID;
    uint32_t best_to = NO_ID;
    double least = INFINITY;
    for (uint32_t i = 0; i < EVICTION_CHOICES; i++) {
        uint32_t node = 0;
        uint32_t to = NO_ID;
        if (!draw_move(trader, from, &to, &node))
            continue;
        uint64_t over = memory_excess(&layout->memory, from);
        move_cluster(trader, node, to, 1);
        Score after = layout_score(layout);
        double relief = (double)(over - memory_excess(&layout->memory, from));
        double rate = (after.cost - before.cost) / relief;
        if (relief > 0 && after.excess < before.excess && rate < least) {
            least = rate;
            best_node = node;
            best_to = to;
        }
        layout_undo(layout, mark);
    }
    if (best_node != NO_ID)
        move_cluster(trader, best_node, best_to, 1);
    return best_node != NO_ID;
}

/* Offers the room on a device to a few clusters. */
static void refill(const Trader *trader, uint32_t device) {
    Layout *layout = trader->layout;
    for (uint32_t i = 0, node = 0; i < REFILL_OFFERS && draw_move(trader, NO_ID, &device, &node);
         i++) {
        if (!memory_admits(&layout->memory, node, device))
            continue;
        Score before = layout_score(layout);
        size_t mark = layout->step_count;
        move_cluster(trader, node, device, 1);
        if (!score_beats(layout_score(layout), before))
            layout_undo(layout, mark);
    }
}

/* Moves one cluster and mends what that does to memory. Keeps it all if it costs under `leeway`. */
static void trade(const Trader *trader, double leeway, double bound) {
    Layout *layout = trader->layout;
    uint32_t node = 0;
    uint32_t to = NO_ID;
    if (!draw_move(trader, NO_ID, &to, &node))
        return;
    Score limit = layout_score(layout);
    limit.cost += leeway;
    size_t mark = layout->step_count;
    uint32_t from = layout->where[node];
    /* What a move loses at these prices, mending seldom wins back. */
    if (move_cluster(trader, node, to, draw(trader, MOST_PATIENCE + 1)) <= limit.cost - bound ||
        limit.excess) {
        for (int i = 0; i < MOST_EVICTIONS && layout_score(layout).excess > limit.excess; i++)
            if (!evict(trader))
                break;
        if (layout_score(layout).excess <= limit.excess && layout->memory.weights[node] > 0)
            refill(trader, memory_limits(&layout->memory, from) ? from : to);
    }
    if (!score_beats(layout_score(layout), limit))
        layout_undo(layout, mark);
}

void refine_by_trading(Layout *layout, const double *priced, double bound, GRand *random,
                       uint64_t effort) {
    Instance *instance = layout->instance;
    g_autoptr(GArray) loaded = ids_new();
    for (uint32_t node = 0; node < instance->node_count; node++)
        if (layout->memory.weights[node] > 0)
            ids_push(loaded, node);
    const Trader trader = {layout, priced, random, loaded};
    Score best = layout_score(layout);
    /* Simulated annealing, from a leeway of about two nodes' part of the gap down to none. */
    double heat = 2 * fmax(best.cost - bound, 0) / instance->node_count;
    for (uint64_t end = instance->work + effort; instance->work < end;) {
        double left = (double)(end - instance->work) / (double)effort;
        trade(&trader, -heat * left * log(1 - g_rand_double(random)), bound);
        instance->work += 20;
        if (score_beats(layout_score(layout), best)) {
            best = layout_score(layout);
            layout_commit(layout);
        }
    }
    layout_undo(layout, 0);
}

#include "planner/flow.h"

#include <criterion/criterion.h>
#include <math.h>

enum { VERTICES = 9, MOST_ARCS = 30 };

typedef struct {
    uint32_t from;
    uint32_t to;
    double capacity;
} Arc;

/* Small capacities make ties common. No infinite arc leaves the source. */
static int make_arcs(GRand *random, Arc *arcs) {
    int count = g_rand_int_range(random, 0, MOST_ARCS + 1);
    for (int i = 0; i < count; i++) {
        arcs[i].from = g_rand_int(random) % VERTICES;
        arcs[i].to = g_rand_int(random) % VERTICES;
        arcs[i].capacity = g_rand_int_range(random, 0, 6);
        if (arcs[i].capacity == 5 && arcs[i].from != FLOW_SOURCE)
            arcs[i].capacity = INFINITY;
    }
    return count;
}

static uint32_t side_by_flow(const Arc *arcs, int count, bool largest) {
    g_auto(Network) network = network_new();
    while (network.vertex_count < VERTICES)
        network_add_vertex(&network);
    for (int i = 0; i < count; i++)
        network_add_arc(&network, arcs[i].from, arcs[i].to, arcs[i].capacity);
    g_autofree bool *source_side = network_cut(&network, largest);
    uint32_t side = 0;
    for (uint32_t vertex = 0; vertex < VERTICES; vertex++)
        side |= (uint32_t)source_side[vertex] << vertex;
    return side;
}

/* The union of all minimum cuts' sides is the largest one, and their intersection the smallest. */
static uint32_t side_by_brute_force(const Arc *arcs, int count, bool largest) {
    double least = INFINITY;
    uint32_t best = 0;
    for (uint32_t side = 1 << FLOW_SOURCE; side < 1 << VERTICES; side += 1 << FLOW_FIRST_VERTEX) {
        double cost = 0;
        for (int i = 0; i < count; i++)
            if ((side >> arcs[i].from & 1) && !(side >> arcs[i].to & 1))
                cost += arcs[i].capacity;
        if (cost < least)
            best = side;
        else if (cost == least)
            best = largest ? best | side : best & side;
        least = fmin(least, cost);
    }
    return best;
}

Test(flow, finds_the_smallest_and_the_largest_minimum_cut) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 4000; round++) {
        Arc arcs[MOST_ARCS];
        int count = make_arcs(random, arcs);
        bool largest = round % 2;
        cr_assert_eq(side_by_flow(arcs, count, largest), side_by_brute_force(arcs, count, largest),
                     "round %d", round);
    }
}

Test(flow, cuts_a_long_path_at_its_narrowest_arc) {
    enum { LENGTH = 500000, NARROWEST = 123456 };
    g_auto(Network) network = network_new();
    uint32_t last = FLOW_SOURCE;
    for (int i = 0; i < LENGTH; i++) {
        uint32_t next = network_add_vertex(&network);
        network_add_arc(&network, last, next, last == NARROWEST ? 1 : 2);
        last = next;
    }
    network_add_arc(&network, last, FLOW_SINK, 2);
    g_autofree bool *source_side = network_cut(&network, true);
    cr_assert(source_side[NARROWEST] && !source_side[NARROWEST + 1]);
}

/* A chain that is dear to cut. Its first half leans slightly to the source and its second half to
 * the sink, so all flow has far to go. With `shared`, every vertex also has narrow arcs to and from
 * a hub, as the readers of one mask do. Returns the work for each vertex and arc. */
static double work_on_chain(uint32_t length, bool shared) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_auto(Network) network = network_new();
    uint32_t hub = network_add_vertex(&network);
    for (uint32_t i = 0; i < length; i++) {
        uint32_t vertex = network_add_vertex(&network);
        network_add_arc(&network, FLOW_SOURCE, vertex, i < length / 2 ? 1.001 : 1);
        network_add_arc(&network, vertex, FLOW_SINK, i < length / 2 ? 1 : 1.002);
        if (i) {
            network_add_arc(&network, vertex - 1, vertex, length);
            network_add_arc(&network, vertex, vertex - 1, length);
        }
        if (shared) {
            network_add_arc(&network, vertex, hub, g_rand_double_range(random, 0, 1e-4));
            network_add_arc(&network, hub, vertex, g_rand_double_range(random, 0, 1e-4));
        }
    }
    g_autofree bool *source_side = network_cut(&network, true);
    cr_expect(!source_side[hub + 1] && !source_side[hub + length]);
    return (double)network.work / (network.vertex_count + network.arc_count);
}

/* Surpluses and deficits that almost cancel are what a price on memory makes of equal layers. What
 * is left of each must travel to the start of the chain. */
static double work_on_layers(uint32_t count) {
    g_auto(Network) network = network_new();
    uint32_t last = network_add_vertex(&network);
    network_add_arc(&network, last, FLOW_SINK, 5);
    for (uint32_t i = 0; i < 3 * count; i++) {
        uint32_t vertex = network_add_vertex(&network);
        network_add_arc(&network, FLOW_SOURCE, vertex, i % 3 == 0 ? 1 + (4.0 / count) : 0);
        network_add_arc(&network, vertex, FLOW_SINK, i % 3 == 1 ? 1 : 0);
        network_add_arc(&network, last, vertex, 10);
        network_add_arc(&network, vertex, last, 10);
        last = vertex;
    }
    g_autofree bool *source_side = network_cut(&network, true);
    cr_expect_not(source_side[last]);
    return (double)network.work / (network.vertex_count + network.arc_count);
}

Test(flow, visits_each_arc_of_a_long_network_a_few_times) {
    enum { MOST_VISITS = 40 };
    for (uint32_t length = 1000; length <= 100000; length *= 10) {
        cr_expect_leq(work_on_chain(length, false), MOST_VISITS, "%u", length);
        cr_expect_leq(work_on_chain(length, true), MOST_VISITS, "%u", length);
        cr_expect_leq(work_on_layers(length), MOST_VISITS, "%u", length);
    }
}

/* Minimum cuts, by pushing and relabelling. Nothing recurses. */
#ifndef DP_PLANNER_FLOW_H
#define DP_PLANNER_FLOW_H

#include "support/ids.h"

#include <stdbool.h>

enum { FLOW_SOURCE, FLOW_SINK, FLOW_FIRST_VERTEX };

typedef struct {
    uint32_t vertex_count;
    uint32_t vertex_room;
    uint32_t arc_count;
    uint32_t arc_room;
    struct FlowVertex *vertices;
    struct FlowArc *arcs;
    uint64_t work; /* vertices and arcs visited by all cuts so far */
} Network;

Network network_new(void);
void network_clear(Network *network);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Network, network_clear)

/* Leaves the source and the sink, and keeps the memory for the next network. */
void network_reset(Network *network);

uint32_t network_add_vertex(Network *network);

/* `capacity` may be infinite, except out of the source. */
void network_add_arc(Network *network, uint32_t from, uint32_t to, double capacity);

/* Returns, for g_free(), which vertices are on the source's side of a minimum cut: the largest
 * such side or the smallest. Uses up the capacities. */
bool *network_cut(Network *network, bool largest);

#endif

/* Queues runs of launches, as graphs where that pays. Safe to use from several threads at once.
 *
 * A run is looked up by all that it holds, addresses too, so a graph can never be stale: at worst
 * it is not asked for again. A run's outline is its kernels and their item counts. The first run
 * of an outline is launched kernel by kernel, the second is recorded, and later ones are replayed,
 * after an update if their arguments differ. Runs whose item counts keep changing share one more
 * graph, which is updated for each. */
#ifndef DP_RUNTIME_DEVICE_GRAPHS_H
#define DP_RUNTIME_DEVICE_GRAPHS_H

#include "runtime/device/backend.h"

/* Arguments that keep coming back get graphs of their own, up to so many for one outline. */
enum { MOST_GRAPHS = 128, MOST_GRAPHS_ALIKE = 8, LONGEST_RUN = 512 };

/* The driver does not say what a graph takes of the card, so the account is charged these,
 * which are a little more than was measured with CUDA 13. */
enum { GRAPH_BYTES = 128 << 10, GRAPH_BYTES_PER_LAUNCH = 4 << 10 };

typedef struct {
    Launch *launches;
    uint32_t count;
    uint64_t *words; /* the launches' arguments, one after another */
    uint32_t word_count;
} LaunchRun;

typedef struct {
    uint64_t replays; /* all the graphs that were queued, of which: */
    uint64_t recordings;
    uint64_t updates;
} GraphCounts;

typedef struct Graphs Graphs;

/* Borrows `backend`, which must have graphs. All runs are of one loaded code, which outlives it.
 * It keeps more graphs for each place where a weight that is not resident may end one. */
Graphs *graphs_new(Backend *backend, uint32_t break_count);
void graphs_free(Graphs *graphs);

/* Adds to `counts`. */
bool graphs_queue(Graphs *graphs, const LaunchRun *run, GraphCounts *counts,
                  DpDiagnostics *diagnostics);

#endif

#include "runtime/device/graphs.h"

#include "support/fork.h"

#include <string.h>

/* Each plan has its own graphs, and so has each of two buffers that runs take by turns. */
enum { GRAPHS_PER_BREAK = 4, ALIKE_PER_BREAK = 2, SIGHTINGS_PER_GRAPH = 8 };

/* Times count the runs that were queued, from 1. */
typedef uint64_t Time;

typedef struct {
    uint64_t hash;
    GQueue graphs; /* oldest first, which is the one that a cycle of runs wants next */
} RunOutline;

typedef struct {
    RunOutline *outline;
    GList alike_link;
    GList age_link;
    Time used;
    LaunchRun run; /* a copy, whose launches' `arguments` are not to be followed */
    void *handle;  /* NULL if the back end or its account refused, so they are not asked again */
} Graph;

/* An outline, or a whole run, for which there was no graph. */
typedef struct {
    uint64_t hash;
    Time first;
    Time time;
} Sighting;

struct Graphs {
    Backend *backend;
    ExtraHolder holder;
    uint32_t break_count;
    size_t most_graphs;
    size_t most_alike;
    pthread_mutex_t lock; /* guards the rest, and is held from an update to its launch */
    Time now;
    GQueue ages;          /* Graph, oldest first */
    GHashTable *outlines; /* of those, by hash */
    Sighting *sightings;  /* a circular buffer */
    size_t sighting_count;
    GHashTable *latest_sightings; /* a set, by hash */
};

static size_t graph_bytes(const LaunchRun *run) {
    return GRAPH_BYTES + ((size_t)run->count * GRAPH_BYTES_PER_LAUNCH);
}

static void drop_handle(Backend *backend, Graph *graph) {
    if (!graph->handle)
        return;
    backend->table->free_graph(backend, g_steal_pointer(&graph->handle));
    account_remove_extra(&backend->account, graph_bytes(&graph->run));
}

static void forget_oldest(Graphs *graphs) {
    g_autofree Graph *graph = g_queue_pop_head_link(&graphs->ages)->data;
    g_queue_unlink(&graph->outline->graphs, &graph->alike_link);
    if (!graph->outline->graphs.length)
        g_hash_table_remove(graphs->outlines, graph->outline);
    drop_handle(graphs->backend, graph);
    g_free(graph->run.launches);
    g_free(graph->run.words);
}

static void forget_all(void *data) {
    Graphs *graphs = data;
    while (graphs->ages.length)
        forget_oldest(graphs);
}

Graphs *graphs_new(Backend *backend, uint32_t break_count) {
    Graphs *graphs = g_new0(Graphs, 1);
    graphs->backend = backend;
    graphs->break_count = break_count;
    graphs->most_graphs = MOST_GRAPHS + ((size_t)GRAPHS_PER_BREAK * break_count);
    graphs->most_alike = MOST_GRAPHS_ALIKE + ((size_t)ALIKE_PER_BREAK * break_count);
    graphs->outlines = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    graphs->sightings = g_new0(Sighting, SIGHTINGS_PER_GRAPH * graphs->most_graphs);
    graphs->latest_sightings = g_hash_table_new(g_int64_hash, g_int64_equal);
    pthread_mutex_init(&graphs->lock, NULL);
    extras_add_holder(&backend->extras, &graphs->holder, forget_all, graphs);
    return graphs;
}

void graphs_free(Graphs *graphs) {
    if (!graphs)
        return;
    extras_remove_holder(&graphs->holder);
    forget_all(graphs);
    g_hash_table_unref(graphs->outlines);
    g_hash_table_unref(graphs->latest_sightings);
    g_free(graphs->sightings);
    pthread_mutex_destroy(&graphs->lock);
    g_free(graphs);
}

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

static size_t count_words(const LaunchRun *run, uint32_t launch) {
    const uint64_t *end = launch + 1 < run->count ? run->launches[launch + 1].arguments
                                                  : run->words + run->word_count;
    return (size_t)(end - run->launches[launch].arguments);
}

/* An elastic outline leaves out the items, which an update can change. It has the arguments of
 * library calls instead, since capturing those again takes longer than to launch them. */
static uint64_t hash_outline(const LaunchRun *run, bool is_elastic) {
    uint64_t hash = mix(run->count, is_elastic);
    for (uint32_t i = 0; i < run->count; i++) {
        const Launch *launch = &run->launches[i];
        hash = mix(mix(hash, launch->kernel | (uint64_t)launch->library << 32),
                   is_elastic ? 0 : (uint64_t)launch->items);
        for (size_t word = 0; is_elastic && launch->library && word < count_words(run, i); word++)
            hash = mix(hash, launch->arguments[word]);
    }
    return hash;
}

static uint64_t hash_whole(const LaunchRun *run, uint64_t outline) {
    for (uint32_t i = 0; i < run->word_count; i++)
        outline = mix(outline, run->words[i]);
    return outline;
}

static bool same_outline(const LaunchRun *a, const LaunchRun *b, bool is_elastic) {
    bool same = a->count == b->count;
    for (uint32_t i = 0; same && i < a->count; i++)
        same = a->launches[i].kernel == b->launches[i].kernel &&
               (is_elastic || a->launches[i].items == b->launches[i].items) &&
               a->launches[i].library == b->launches[i].library;
    return same;
}

/* Notes a sighting, and returns the one before, whose time is 0 if none is remembered. */
static Sighting sight(Graphs *graphs, uint64_t hash) {
    Sighting *sighting = g_hash_table_lookup(graphs->latest_sightings, &hash);
    if (!sighting) {
        size_t capacity = SIGHTINGS_PER_GRAPH * graphs->most_graphs;
        sighting = &graphs->sightings[graphs->sighting_count++ % capacity];
        if (sighting->time)
            g_hash_table_remove(graphs->latest_sightings, sighting);
        *sighting = (Sighting){hash, graphs->now, 0};
        g_hash_table_add(graphs->latest_sightings, sighting);
    }
    Sighting before = *sighting;
    sighting->time = graphs->now;
    return before;
}

static bool is_full(const Graphs *graphs) {
    return graphs->ages.length == graphs->most_graphs;
}

/* Whether a run that was last seen at `seen` may have a graph. Recording is slow, so a graph gives
 * way only to a run that came back sooner than it has: a cycle of more runs than fit then keeps
 * some of its graphs, instead of recording each one every time. */
static bool make_room(Graphs *graphs, const LaunchRun *run, Time seen) {
    for (const Graph *oldest;
         (oldest = g_queue_peek_head(&graphs->ages)) && oldest->used < seen &&
         (is_full(graphs) || account_spare(&graphs->backend->account) < graph_bytes(run));)
        forget_oldest(graphs);
    return seen && !is_full(graphs);
}

static Graph *add_graph(Graphs *graphs, uint64_t hash) {
    RunOutline *outline = g_hash_table_lookup(graphs->outlines, &hash);
    if (!outline) {
        outline = g_memdup2(&(RunOutline){hash, G_QUEUE_INIT}, sizeof *outline);
        g_hash_table_add(graphs->outlines, outline);
    }
    Graph *graph = g_new(Graph, 1);
    *graph = (Graph){outline, .alike_link.data = graph, .age_link.data = graph};
    g_queue_push_tail_link(&outline->graphs, &graph->alike_link);
    g_queue_push_tail_link(&graphs->ages, &graph->age_link);
    return graph;
}

static void move_to_end(GQueue *queue, GList *link) {
    g_queue_unlink(queue, link);
    g_queue_push_tail_link(queue, link);
}

static void note_use(Graphs *graphs, Graph *graph) {
    graph->used = graphs->now;
    move_to_end(&graph->outline->graphs, &graph->alike_link);
    move_to_end(&graphs->ages, &graph->age_link);
}

static void record(Backend *backend, Graph *graph, const LaunchRun *run, GraphCounts *counts) {
    graph->run = *run;
    graph->run.launches = g_memdup2(run->launches, run->count * sizeof *run->launches);
    graph->run.words = g_memdup2(run->words, run->word_count * sizeof *run->words);
    graph->handle = NULL;
    if (!account_add_extra(&backend->account, graph_bytes(run), 0))
        return;
    graph->handle = backend->table->record_graph(backend, run->launches, run->count);
    if (!graph->handle)
        account_remove_extra(&backend->account, graph_bytes(run));
    counts->recordings += graph->handle != NULL;
}

static void update(Backend *backend, Graph *graph, const LaunchRun *run, GraphCounts *counts) {
    bool changed[LONGEST_RUN];
    for (uint32_t i = 0; i < run->count; i++) {
        const uint64_t *start = run->launches[i].arguments;
        changed[i] = memcmp(start, graph->run.words + (start - run->words),
                            count_words(run, i) * sizeof *start) != 0 ||
                     graph->run.launches[i].items != run->launches[i].items;
        graph->run.launches[i].items = run->launches[i].items;
    }
    memcpy(graph->run.words, run->words, run->word_count * sizeof *run->words);
    if (graph->handle &&
        backend->table->update_graph(backend, graph->handle, run->launches, changed))
        counts->updates++;
    else
        drop_handle(backend, graph);
}

static bool same_run(const LaunchRun *a, const LaunchRun *b) {
    return a->word_count == b->word_count &&
           memcmp(a->words, b->words, a->word_count * sizeof *a->words) == 0 &&
           same_outline(a, b, false);
}

static GQueue graphs_of(const Graphs *graphs, uint64_t hash) {
    const RunOutline *outline = g_hash_table_lookup(graphs->outlines, &hash);
    return outline ? outline->graphs : (GQueue)G_QUEUE_INIT;
}

/* The graph that now stands for `run`, or NULL. */
static Graph *obtain(Graphs *graphs, const LaunchRun *run, GraphCounts *counts) {
    uint64_t outline = hash_outline(run, false);
    GQueue alike = graphs_of(graphs, outline);
    for (const GList *link = alike.head; link; link = link->next)
        if (same_run(&((const Graph *)link->data)->run, run))
            return link->data;
    Sighting outline_seen = sight(graphs, outline);
    Time whole_seen = sight(graphs, hash_whole(run, outline)).time;
    /* The layers of one call repeat an outline that the next, with a longer cache, never has. */
    bool is_lasting = whole_seen || graphs->now - outline_seen.first > graphs->break_count;
    if (is_lasting && alike.length < graphs->most_alike &&
        make_room(graphs, run, alike.length ? whole_seen : outline_seen.time)) {
        Graph *graph = add_graph(graphs, outline);
        record(graphs->backend, graph, run, counts);
        return graph;
    }
    Graph *oldest = alike.head ? alike.head->data : NULL;
    if (!oldest || !same_outline(&oldest->run, run, false))
        return NULL;
    update(graphs->backend, oldest, run, counts);
    return oldest;
}

/* The same for a run whose items are new, as when a cache grows. One graph serves all such runs. */
static Graph *obtain_elastic(Graphs *graphs, const LaunchRun *run, GraphCounts *counts) {
    uint64_t outline = hash_outline(run, true);
    GQueue alike = graphs_of(graphs, outline);
    Graph *graph = g_queue_peek_head(&alike);
    if (graph && !same_outline(&graph->run, run, true))
        return NULL;
    if (graph) {
        update(graphs->backend, graph, run, counts);
    } else if (make_room(graphs, run, sight(graphs, outline).time)) {
        graph = add_graph(graphs, outline);
        record(graphs->backend, graph, run, counts);
    }
    return graph;
}

bool graphs_queue(Graphs *graphs, const LaunchRun *run, GraphCounts *counts,
                  DpDiagnostics *diagnostics) {
    Backend *backend = graphs->backend;
    mutex_lock(&graphs->lock);
    graphs->now++;
    Graph *graph = obtain(graphs, run, counts);
    /* Between streamed weights, an update for each layer would cost more than its few launches. */
    if (!graph && !graphs->break_count)
        graph = obtain_elastic(graphs, run, counts);
    if (graph)
        note_use(graphs, graph);
    bool replayed = graph && graph->handle;
    bool queued = !replayed || backend->table->launch_graph(backend, graph->handle, diagnostics);
    mutex_unlock(&graphs->lock);
    counts->replays += replayed;
    for (uint32_t i = 0; !replayed && queued && i < run->count; i++)
        queued = backend->table->launch(backend, &run->launches[i], diagnostics);
    return queued;
}

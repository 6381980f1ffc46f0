#include "kernel/sizes/frequency.h"

#include "ir/passes/analysis.h"
#include "ir/passes/calls.h"

#include <math.h>

/* What never runs still counts a little, so that it is placed sensibly. */
static const double LEAST = 1e-6;
static const double MOST = 1e12;

/* For the cost policy a function counts a shade more than what calls it. A copy that would take as
 * long on either side of a call is then left to the caller, so clones differ only where that pays.
 */
static const double CALLEE_MARKUP = 1 + 1e-6;

typedef struct {
    const DpModule *module;
    const CallGraph *graph;
    const NodeId *owners;
    const bool *recurs; /* by block: it holds a reference to its own function's group */
    uint32_t trip_count;
    const double *trips;
    float *frequencies;
    bool *uncounted; /* by function, or NULL */
} Counter;

static const Reference *referrer(const Counter *counter, uint32_t index) {
    return call_graph_reference(counter->graph, counter->graph->referrers.members[index]);
}

static uint32_t group_at(const Counter *counter, BlockId block) {
    return call_graph_group_at(counter->graph, counter->module, block);
}

static bool *find_recurring_blocks(const DpModule *module, const CallGraph *graph) {
    bool *recurs = g_new0(bool, (size_t)module->blocks->len + 1);
    for (uint32_t i = 0; i < graph->references->len; i++) {
        const Reference *reference = call_graph_reference(graph, i);
        for (BlockId block = reference->block;
             block != NO_ID &&
             call_graph_group_at(graph, module, block) == graph->groups[reference->function];
             block = module_block(module, block)->parent)
            recurs[block] = true;
    }
    return recurs;
}

/* The one call by which a group of one function repeats itself, or NO_ID. */
static NodeId find_back_call(const Counter *counter, uint32_t group) {
    const Groups *referrers = &counter->graph->referrers;
    NodeId call = NO_ID;
    for (uint32_t i = referrers->start[group]; i < referrers->start[group + 1]; i++) {
        const Reference *reference = referrer(counter, i);
        if (group_at(counter, reference->block) != group)
            continue;
        if (call != NO_ID || !reference->is_call ||
            module_block(counter->module, reference->block)->function != reference->function)
            return NO_ID;
        call = reference->user;
    }
    return call;
}

/* Whether the group calls itself twice on one path, as a walk over a tree does. Its work
 * is then done in the arms that do not recur. */
static bool forks(const Counter *counter, uint32_t group) {
    const Groups *referrers = &counter->graph->referrers;
    BlockId previous = NO_ID;
    for (uint32_t i = referrers->start[group]; i < referrers->start[group + 1]; i++) {
        BlockId block = referrer(counter, i)->block;
        if (group_at(counter, block) != group)
            continue;
        if (previous != NO_ID && module_common_block(counter->module, previous, block) == previous)
            return true;
        previous = block;
    }
    return false;
}

/* A function that is handed to a loop, as to a map or a fold, is taken to run on each trip. */
static double entries_by(const Counter *counter, const Reference *reference) {
    const DpModule *module = counter->module;
    bool is_argument = !reference->is_call && reference->user != NO_ID &&
                       module_node(module, reference->user)->kind == NODE_CALL;
    FunctionId taker =
        is_argument ? counter->graph->callees[module_operand(module, reference->user, 0)] : NO_ID;
    bool repeats = taker != NO_ID && counter->graph->recursive[counter->graph->groups[taker]];
    return (double)counter->frequencies[reference->block] * (repeats ? counter->trip_count : 1);
}

typedef struct {
    double exits; /* by an arm that does not recur: usually one for each entry from outside */
    double runs;  /* of each of its functions */
} Count;

static Count count_group(const Counter *counter, uint32_t group) {
    const CallGraph *graph = counter->graph;
    NodeId again = find_back_call(counter, group);
    Count count = {0};
    for (uint32_t i = graph->referrers.start[group]; i < graph->referrers.start[group + 1]; i++) {
        const Reference *reference = referrer(counter, i);
        if (group_at(counter, reference->block) == group)
            continue;
        double counted = again != NO_ID && reference->is_call
                             ? trips_count(counter->module, counter->owners, reference->user, again)
                             : NAN;
        bool is_body =
            reference->is_call && module_node(counter->module, reference->user)->kind == NODE_LOOP;
        bool repeats = is_body || graph->recursive[group];
        if (is_body)
            counted = counter->trips[reference->function];
        if (counter->uncounted && repeats && isnan(counted))
            counter->uncounted[reference->function] = true;
        double trips = isnan(counted) ? counter->trip_count : MAX(counted, 1);
        double entries =
            entries_by(counter, reference) * (counter->module->by_cost ? CALLEE_MARKUP : 1);
        count.exits += entries;
        count.runs += entries * (repeats ? trips : 1);
    }
    FunctionId main = counter->module->main;
    bool is_entry = main == NO_ID ? count.exits == 0 : graph->groups[main] == group;
    if (is_entry && counter->uncounted && main != NO_ID)
        counter->uncounted[main] = graph->recursive[group];
    if (is_entry)
        count = (Count){1, graph->recursive[group] ? counter->trip_count : 1};
    return forks(counter, group) ? (Count){count.runs, count.runs} : count;
}

static bool leaves_loop(const Counter *counter, BlockId arm) {
    const DpModule *module = counter->module;
    bool another_recurs = false;
    for (BlockId other = module_node(module, counter->owners[arm])->first_arm; other != NO_ID;
         other = module_block(module, other)->next_arm)
        another_recurs |= counter->recurs[other];
    return another_recurs && !counter->recurs[arm];
}

static double frequency_of(const Counter *counter, BlockId block, Count count) {
    if (counter->owners[block] == NO_ID)
        return count.runs;
    return leaves_loop(counter, block)
               ? count.exits
               : counter->frequencies[module_block(counter->module, block)->parent];
}

static float *count_all(const DpModule *module, uint32_t trip_count, const double *trips,
                        bool *uncounted) {
    g_auto(CallGraph) graph = call_graph_new(module);
    g_autofree NodeId *owners = module_find_owners(module);
    g_autofree bool *recurs = find_recurring_blocks(module, &graph);
    Counter counter = {module,
                       &graph,
                       owners,
                       recurs,
                       trip_count,
                       trips,
                       g_new0(float, (size_t)module->blocks->len + 1),
                       uncounted};
    g_autofree uint32_t *groups = ids_unset(module->blocks->len);
    for (BlockId block = 0; block < module->blocks->len; block++)
        groups[block] = group_at(&counter, block);
    g_auto(Groups) blocks = groups_by_key(groups, module->blocks->len, graph.group_count);
    for (uint32_t group = 0; group < graph.group_count; group++) {
        Count count = count_group(&counter, group);
        for (uint32_t i = blocks.start[group]; i < blocks.start[group + 1]; i++) {
            double frequency = frequency_of(&counter, blocks.members[i], count);
            counter.frequencies[blocks.members[i]] = (float)CLAMP(frequency, LEAST, MOST);
        }
    }
    return counter.frequencies;
}

float *frequencies_find(const DpModule *module, uint32_t trip_count, const double *trips) {
    return count_all(module, trip_count, trips, NULL);
}

bool *frequencies_find_uncounted(const DpModule *module, const double *trips) {
    bool *uncounted = g_new0(bool, (size_t)module->functions->len + 1);
    g_free(count_all(module, 1, trips, uncounted));
    return uncounted;
}

/* States a lowered module's buffers as holds, so that the solver can keep within a budget.
 *
 * A buffer is held wherever the operators that make it or read it go. That is exact for the
 * placement that was lowered. Another one cuts kernels elsewhere and needs other copies, so what
 * the solver finds is lowered and counted again (attempts.c).
 *
 * The least holds are those of any placement: the weights, and what each kernel's reducing anchor
 * reads and writes while it runs. */
#include "kernel/element.h"
#include "kernel/timeline.h"
#include "planner/module/trial.h"

typedef struct {
    Walk *walk;
    const LoweredModule *lowered;
    const Timeline *timeline;
    uint32_t *first_buffers; /* by graph. The weights come before all of those */
    GArray *buffers;         /* these two pair a buffer with a value that holds it */
    GArray *values;
} HoldBuilder;

static uint32_t buffer_number(const HoldBuilder *builder, uint32_t graph, uint32_t index) {
    const LiveRange *range = liveness_range(&builder->timeline->liveness[graph], index);
    return range->kind == BUFFER_WEIGHT ? range->constant : builder->first_buffers[graph] + index;
}

/* A tuple that is split is held wherever one of its fields is. */
static void add_value(HoldBuilder *builder, uint32_t buffer, ValueId value, const Type *type) {
    bool is_split = type->kind == TYPE_TUPLE && walk_is_split(builder->walk, value);
    for (uint32_t i = 0; is_split && i < type->count; i++)
        add_value(builder, buffer, walk_field_of(builder->walk, value, i), type->parts[i]);
    if (!problem_value(builder->walk->problem, value)->is_function) {
        ids_push(builder->buffers, buffer);
        ids_push(builder->values, value);
    }
}

static void add_holder(HoldBuilder *builder, uint32_t graph, uint32_t range, NodeId node) {
    if (range != NO_ID)
        add_value(builder, buffer_number(builder, graph, range),
                  lowered_value(builder->lowered, node),
                  module_node(builder->lowered->module, node)->type);
}

static uint32_t range_of_stage(const HoldBuilder *builder, uint32_t graph, const Stage *stage) {
    const KernelGraph *owner = kernel_program_graph(builder->lowered->program, graph);
    uint32_t object = graph_stage_info(owner, stage_holder(stage))->object;
    return object == NO_ID ? NO_ID : builder->timeline->liveness[graph].holders[object];
}

/* Each operator of a kernel holds its output, for want of the intermediate that a cut would store.
 * What is loaded on the way to the anchor is the anchor's operand too. */
static void add_holders_of_stage(HoldBuilder *builder, uint32_t index, const Stage *stage,
                                 const Stage *kernel) {
    const KernelGraph *graph = kernel_program_graph(builder->lowered->program, index);
    const Stage *anchor = graph_stage_info(graph, kernel)->anchor;
    NodeId node = graph_stage_info(graph, stage)->node;
    bool feeds_anchor = stage->number < anchor->number && graph_stage_info(graph, anchor)->reduces;
    add_holder(builder, index, range_of_stage(builder, index, kernel), node);
    g_autoptr(GPtrArray) sources = stage_sources(stage);
    for (guint i = 0; i < sources->len; i++) {
        uint32_t range = range_of_stage(builder, index, sources->pdata[i]);
        add_holder(builder, index, range, node);
        if (feeds_anchor)
            add_holder(builder, index, range, graph_stage_info(graph, anchor)->node);
    }
}

static void add_holders(HoldBuilder *builder, uint32_t index) {
    const KernelGraph *graph = kernel_program_graph(builder->lowered->program, index);
    const Liveness *liveness = &builder->timeline->liveness[index];
    /* A copy has the tag of its source, which does not hold it. */
    for (uint32_t i = 0; i < liveness->ranges->len; i++)
        if (liveness_range(liveness, i)->kind != BUFFER_COPY)
            add_holder(builder, index, i, liveness_range(liveness, i)->node);
    g_autofree const Stage **kernels = graph_find_kernels(graph);
    for (uint32_t i = 0; i < graph->stages->len; i++)
        if (kernels[i] && formula_stage(&graph->formula, i)->body)
            add_holders_of_stage(builder, index, formula_stage(&graph->formula, i), kernels[i]);
}

/* Of the stored tensors that a stage reads, apart from weights. */
static uint64_t operand_bytes(const HoldBuilder *builder, uint32_t graph, const Stage *stage) {
    g_autoptr(GPtrArray) sources = stage_sources(stage);
    g_autoptr(GHashTable) counted = g_hash_table_new(NULL, NULL);
    uint64_t bytes = 0;
    for (guint i = 0; i < sources->len; i++) {
        uint32_t index = range_of_stage(builder, graph, sources->pdata[i]);
        LiveRange *range =
            index == NO_ID ? NULL : liveness_range(&builder->timeline->liveness[graph], index);
        if (range && range->kind != BUFFER_WEIGHT && range->kind != BUFFER_RECEIVED &&
            g_hash_table_add(counted, range))
            bytes = bytes_add(bytes, range->bytes);
    }
    return bytes;
}

/* A buffer that stays from the start of the run does not tell when its kernel runs. */
static void hold_for_anchor(const HoldBuilder *builder, const Residence *stay) {
    const KernelGraph *graph = kernel_program_graph(builder->lowered->program, stay->graph);
    const LiveRange *output = timeline_range(builder->timeline, stay);
    if (output->kind != BUFFER_TEMPORARY || stay->first == 0 ||
        step_at(graph->steps, output->first)->kind != STEP_ALLOCATE)
        return;
    const Stage *anchor =
        graph_stage_info(graph, step_at(graph->steps, output->first)->stage)->anchor;
    if (!anchor || !graph_stage_info(graph, anchor)->reduces)
        return;
    Ranges *ranges = graph_sizes_ranges(builder->lowered->sizes, stay->graph);
    uint64_t written = (uint64_t)MIN(ranges_bytes(ranges, &anchor->shape), (double)output->bytes);
    ValueId value = lowered_value(builder->lowered, graph_stage_info(graph, anchor)->node);
    if (!problem_value(builder->walk->problem, value)->is_function)
        problem_add_hold(builder->walk->problem,
                         bytes_add(written, operand_bytes(builder, stay->graph, anchor)), &value, 1,
                         stay->first, stay->first);
}

static void set_holds(Walk *walk, const LoweredModule *lowered, bool only_least) {
    const KernelProgram *program = lowered->program;
    g_auto(Timeline) timeline = timeline_new(program, lowered->sizes);
    g_autofree uint32_t *first_buffers = ids_unset(program->graphs->len);
    g_autoptr(GArray) buffers = ids_new();
    g_autoptr(GArray) values = ids_new();
    HoldBuilder builder = {walk, lowered, &timeline, first_buffers, buffers, values};
    uint32_t count = program->constants->len;
    for (uint32_t index = 0; index < program->graphs->len; index++) {
        if (!timeline.liveness[index].ranges)
            continue;
        first_buffers[index] = count;
        count += timeline.liveness[index].ranges->len;
        add_holders(&builder, index);
    }

    problem_clear_holds(walk->problem);
    g_auto(Groups) holders = groups_by_key(ids_data(buffers), buffers->len, count);
    for (uint32_t i = 0; i < buffers->len; i++)
        holders.members[i] = ids_at(values, holders.members[i]);
    for (uint32_t i = 0; i < timeline.residences->len; i++) {
        const Residence *stay = &g_array_index(timeline.residences, Residence, i);
        if (only_least && !stay->is_weight) {
            hold_for_anchor(&builder, stay);
            continue;
        }
        uint32_t buffer = buffer_number(&builder, stay->graph, stay->range);
        problem_add_hold(walk->problem, stay->bytes, holders.members + holders.start[buffer],
                         holders.start[buffer + 1] - holders.start[buffer], stay->first,
                         stay->last);
    }
}

void walk_set_holds(Walk *walk, const LoweredModule *lowered) {
    set_holds(walk, lowered, false);
}

void walk_set_least_holds(Walk *walk, const LoweredModule *lowered) {
    set_holds(walk, lowered, true);
}

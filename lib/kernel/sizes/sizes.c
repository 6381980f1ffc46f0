/* A worklist over the nodes. An extent starts unset, and where values meet it only grows. */
#include "kernel/sizes/sizes.h"

#include "ir/loop.h"
#include "ir/passes/calls.h"
#include "kernel/sizes/frequency.h"

#include <math.h>
#include <string.h>

/* A loop's parameter that has grown this often is taken to grow as much with each further trip,
 * and is left. Any other value has as many growths again, to take that in. */
enum { MOST_GROWTHS = 8 };

typedef struct {
    const Operator *op;
    const Attributes *attributes;
    const Extent *operands;
} InstanceQuery;

struct Sizes {
    const DpModule *module;
    Extents extents;
    const Extent **of_node;
    ExprPool *pool;
    GHashTable *instances; /* by InstanceQuery */
    GPtrArray *scratch;
    FunctionId *callees;
    NodeId *loops; /* by function: the loop node whose body it is, or NO_ID */
    double *trips;
    uint32_t trip_count;
};

typedef struct {
    Sizes *sizes;
    GArray *sources, *targets; /* of each edge */
    Groups edges;              /* by source */
    bool *meets;               /* by node: it joins what its edges bring */
    bool *queued;
    uint8_t *growths;
    GArray *queue;
    float *frequencies; /* NULL until a loop grows something */
} Spreading;

static guint hash_query(gconstpointer key) {
    const InstanceQuery *query = key;
    return (g_direct_hash(query->operands) * 31 + g_direct_hash(query->op)) * 31 +
           g_direct_hash(query->attributes);
}

static gboolean same_query(gconstpointer a, gconstpointer b) {
    return memcmp(a, b, sizeof(InstanceQuery)) == 0;
}

/* NULL while one of them is unset. */
static const Extent *operand_tuple(Sizes *sizes, NodeId id) {
    uint32_t count = module_node(sizes->module, id)->operand_count;
    g_ptr_array_set_size(sizes->scratch, (gint)count);
    const Extent **fields = (const Extent **)sizes->scratch->pdata;
    for (uint32_t i = 0; i < count; i++) {
        fields[i] = sizes->of_node[module_operand(sizes->module, id, i)];
        if (!fields[i])
            return NULL;
    }
    return extent_of_tuple(&sizes->extents, count, fields);
}

static Instance *shared_instance(Sizes *sizes, const Node *node, const Extent *operands) {
    InstanceQuery query = {node->op, node->attributes, operands};
    Instance *instance = g_hash_table_lookup(sizes->instances, &query);
    if (!instance) {
        instance = instance_of_call(sizes->pool, node, operands, sizes->extents.unknown_size);
        g_hash_table_insert(sizes->instances,
                            arena_copy(&sizes->extents.arena, &query, sizeof query), instance);
    }
    return instance;
}

/* Calls that differ only in elements that do not matter to them share one too. */
static Instance *find_instance(Sizes *sizes, const Node *node, const Extent *operands) {
    Instance *general =
        shared_instance(sizes, node, extent_forget_elements(&sizes->extents, operands));
    return instance_is_oblivious(general) ? general : shared_instance(sizes, node, operands);
}

/* Elements matter to a result whose own are followed, but such an instance is not worth keeping. */
static const Extent *derive_result(Sizes *sizes, const Node *node, const Extent *operands) {
    Extents *extents = &sizes->extents;
    if ((node->type->kind == TYPE_TENSOR && !type_is_followed(node->type)) ||
        operands == extent_forget_elements(extents, operands))
        return instance_extent(find_instance(sizes, node, operands), extents, node->type);
    Instance *instance = instance_of_call(sizes->pool, node, operands, extents->unknown_size);
    const Extent *extent = instance_extent(instance, extents, node->type);
    instance_free(instance);
    return extent;
}

Instance *sizes_instance(Sizes *sizes, NodeId id) {
    return find_instance(sizes, module_node(sizes->module, id), operand_tuple(sizes, id));
}

/* NaN unless it is known. */
static double number_at(const Sizes *sizes, NodeId id) {
    const Extent *extent = sizes->of_node[id];
    return extent && extent->elements
               ? (double)dtype_read_integer(extent->dtype, extent->elements, 0)
               : NAN;
}

int64_t sizes_assumed_trips(const Sizes *sizes, FunctionId body) {
    return isnan(sizes->trips[body]) ? sizes->trip_count : (int64_t)sizes->trips[body];
}

static const Extent *stack_of(Sizes *sizes, const Type *type, const Extent *slice, int64_t trips) {
    int64_t dims[DP_MAX_RANK] = {trips};
    for (uint32_t axis = 0; axis < slice->count; axis++)
        dims[axis + 1] = slice->dims[axis];
    return extent_of_tensor(&sizes->extents, type, dims, NULL);
}

/* The parameters have met the state that every trip leaves, so they hold the last too. */
static const Extent *derive_loop(Sizes *sizes, NodeId id) {
    const DpModule *module = sizes->module;
    const Type *type = module_node(module, id)->type;
    const Extent *yield = sizes->of_node[loop_body(module, id)->result];
    if (!yield)
        return NULL;
    g_autofree const Extent **fields = g_new(const Extent *, type->count);
    for (uint32_t i = 0; i < type->count; i++)
        fields[i] = i < loop_state_count(module, id)
                        ? sizes->of_node[loop_state_parameter(module, id, i)]
                        : stack_of(sizes, type->parts[i], yield->fields[1 + i],
                                   sizes_assumed_trips(sizes, loop_function(module, id)));
    return extent_of_tuple(&sizes->extents, type->count, fields);
}

static FunctionId function_at(const DpModule *module, NodeId id) {
    return module_block(module, module_node(module, id)->block)->function;
}

/* The extent of a node from those of its operands, or NULL while one is unset. */
static const Extent *derive(Sizes *sizes, NodeId id) {
    const Node *node = module_node(sizes->module, id);
    Extents *extents = &sizes->extents;
    const Extent *operands = operand_tuple(sizes, id);
    if (!operands)
        return NULL;
    switch (node->kind) {
    case NODE_CONSTANT:
        return extent_of_tensor(
            extents, node->type, NULL,
            constant_small_data(module_constant(sizes->module, node->constant)));
    case NODE_OPERATOR: return derive_result(sizes, node, operands);
    case NODE_LOOP: return derive_loop(sizes, id);
    case NODE_TUPLE: return operands;
    case NODE_FIELD: return operands->fields[0]->fields[node->field];
    case NODE_LET:
    case NODE_ON_DEVICE:
    case NODE_COPY:
        return extent_join(extents, node->type, operands->fields[0], operands->fields[0]);
    default: return extent_of_type(extents, node->type);
    }
}

static void add_edge(Spreading *spreading, NodeId source, NodeId target, bool meets) {
    ids_push(spreading->sources, source);
    ids_push(spreading->targets, target);
    spreading->meets[target] = meets;
}

static void add_edges(Spreading *spreading, NodeId id) {
    const DpModule *module = spreading->sizes->module;
    const Node *node = module_node(module, id);
    FunctionId callee =
        node->kind == NODE_CALL ? spreading->sizes->callees[module_operand(module, id, 0)] : NO_ID;
    if (callee != NO_ID) {
        const Block *body = module_body(module, callee);
        for (uint32_t i = 0; i < body->parameter_count; i++)
            add_edge(spreading, module_operand(module, id, i + 1), ids_at(body->nodes, i), true);
        add_edge(spreading, body->result, id, true);
    } else if (node_has_arms(node)) {
        for (BlockId arm = node->first_arm; arm != NO_ID; arm = module_block(module, arm)->next_arm)
            add_edge(spreading, module_block(module, arm)->result, id, true);
    } else {
        for (uint32_t i = 0; i < node->operand_count; i++)
            add_edge(spreading, module_operand(module, id, i), id, false);
    }
    if (node->kind != NODE_LOOP)
        return;
    add_edge(spreading, loop_body(module, id)->result, id, false);
    for (uint32_t i = 0; i < loop_state_count(module, id); i++)
        spreading->meets[loop_state_parameter(module, id, i)] = true;
}

static void enqueue(Spreading *spreading, NodeId id) {
    if (!spreading->queued[id])
        ids_push(spreading->queue, id);
    spreading->queued[id] = true;
}

static double trips_of(Spreading *spreading, FunctionId function) {
    Sizes *sizes = spreading->sizes;
    if (sizes->loops[function] != NO_ID)
        return (double)sizes_assumed_trips(sizes, function);
    if (!spreading->frequencies)
        spreading->frequencies = frequencies_find(sizes->module, sizes->trip_count, sizes->trips);
    return spreading->frequencies[module_function(sizes->module, function)->body];
}

static void meet(Spreading *spreading, NodeId source, NodeId id, const Extent *incoming) {
    Sizes *sizes = spreading->sizes;
    const Node *node = module_node(sizes->module, id);
    const Extent *old = sizes->of_node[id];
    const Extent *joined = extent_join(&sizes->extents, node->type, old ? old : incoming, incoming);
    if (joined == old || spreading->growths[id] == 2 * MOST_GROWTHS)
        return;
    FunctionId function = function_at(sizes->module, id);
    bool is_trip = node->kind == NODE_PARAMETER && function_at(sizes->module, source) == function;
    if (++spreading->growths[id] >= MOST_GROWTHS && is_trip) {
        double left = fmax(round(trips_of(spreading, function)) + 1 - MOST_GROWTHS, 0);
        joined = extent_extrapolate(&sizes->extents, node->type, old, joined, left);
        spreading->growths[id] = 2 * MOST_GROWTHS;
    }
    if (spreading->growths[id] == 2 * MOST_GROWTHS)
        joined = extent_join(&sizes->extents, node->type, joined,
                             extent_of_type(&sizes->extents, node->type));
    sizes->of_node[id] = joined;
    enqueue(spreading, id);
}

/* Counts a loop's trips, and has its parameters meet the initial state and the next. This waits for
 * all the operands, so that growth is never extrapolated before the count is known. */
static void carry_state(Spreading *spreading, NodeId id) {
    Sizes *sizes = spreading->sizes;
    const DpModule *module = sizes->module;
    const Extent *operands = operand_tuple(sizes, id);
    if (!operands)
        return;
    sizes->trips[loop_function(module, id)] =
        trips_of_loop(module, id, number_at(sizes, module_operand(module, id, LOOP_COUNT)));
    const Extent *yield = sizes->of_node[loop_body(module, id)->result];
    for (uint32_t i = 0; i < loop_state_count(module, id); i++) {
        NodeId parameter = loop_state_parameter(module, id, i);
        meet(spreading, id, parameter, operands->fields[LOOP_STATE + i]);
        if (yield)
            meet(spreading, parameter, parameter, yield->fields[1 + i]);
    }
}

static void drain(Spreading *spreading) {
    Sizes *sizes = spreading->sizes;
    for (uint32_t next = 0; next < spreading->queue->len; next++) {
        NodeId id = ids_at(spreading->queue, next);
        spreading->queued[id] = false;
        if (module_node(sizes->module, id)->kind == NODE_LOOP)
            carry_state(spreading, id);
        bool given = spreading->meets[id] ||
                     (sizes->of_node[id] && module_node(sizes->module, id)->kind == NODE_PARAMETER);
        const Extent *extent = given ? sizes->of_node[id] : derive(sizes, id);
        if (!extent || (!given && extent == sizes->of_node[id]))
            continue;
        sizes->of_node[id] = extent;
        for (uint32_t i = spreading->edges.start[id]; i < spreading->edges.start[id + 1]; i++) {
            NodeId target = ids_at(spreading->targets, spreading->edges.members[i]);
            if (spreading->meets[target])
                meet(spreading, id, target, extent);
            else
                enqueue(spreading, target);
        }
    }
    g_array_set_size(spreading->queue, 0);
}

static void spread(Sizes *sizes) {
    const DpModule *module = sizes->module;
    uint32_t count = module->nodes->len;
    g_autoptr(GArray) sources = ids_new();
    g_autoptr(GArray) targets = ids_new();
    g_autoptr(GArray) queue = ids_new();
    g_autofree bool *meets = g_new0(bool, count);
    g_autofree bool *queued = g_new0(bool, count);
    g_autofree uint8_t *growths = g_new0(uint8_t, count);
    Spreading spreading = {sizes, sources, targets, {0}, meets, queued, growths, queue, NULL};
    for (NodeId id = 0; id < count; id++) {
        add_edges(&spreading, id);
        enqueue(&spreading, id);
    }
    spreading.edges = groups_by_key(ids_data(sources), sources->len, count);
    drain(&spreading);
    /* What is still unset is in a function that only calls itself, or comes from one. */
    for (NodeId id = 0; id < count; id++) {
        if (sizes->of_node[id])
            continue;
        meet(&spreading, id, id, extent_of_type(&sizes->extents, module_node(module, id)->type));
        drain(&spreading);
    }
    groups_clear(&spreading.edges);
    g_free(spreading.frequencies);
}

/* Returns false at the first node that is not static, or is a loop, whose count has to be followed.
 */
static bool take_static_types(Sizes *sizes) {
    const DpModule *module = sizes->module;
    for (NodeId id = 0; id < module->nodes->len; id++)
        if (module_node(module, id)->kind == NODE_LOOP ||
            extent_of_type(&sizes->extents, module_node(module, id)->type)->size.estimated)
            return false;
    for (NodeId id = 0; id < module->nodes->len; id++)
        sizes->of_node[id] = extent_of_type(&sizes->extents, module_node(module, id)->type);
    return true;
}

Sizes *sizes_new(const DpModule *module, const SizeOptions *options, DpDiagnostics *diagnostics) {
    g_autoptr(Sizes) sizes = g_new(Sizes, 1);
    *sizes = (Sizes){.module = module,
                     .of_node = g_new0(const Extent *, (size_t)module->nodes->len + 1),
                     .pool = expr_pool_new(),
                     .instances = g_hash_table_new_full(hash_query, same_query, NULL,
                                                        (GDestroyNotify)instance_free),
                     .scratch = g_ptr_array_new(),
                     .callees = module_find_callees(module),
                     .loops = module_find_loops(module),
                     .trips = g_new(double, (size_t)module->functions->len + 1),
                     .trip_count = options->trip_count};
    for (FunctionId id = 0; id < module->functions->len; id++)
        sizes->trips[id] = NAN;
    extents_init(&sizes->extents, options->unknown_size);
    if (!size_hints_apply(options->hints, module, &sizes->extents, sizes->of_node, diagnostics))
        return NULL;
    if (!take_static_types(sizes))
        spread(sizes);
    return g_steal_pointer(&sizes);
}

void sizes_free(Sizes *sizes) {
    if (!sizes)
        return;
    g_free(sizes->trips);
    g_free(sizes->loops);
    g_free(sizes->callees);
    g_ptr_array_unref(sizes->scratch);
    g_hash_table_unref(sizes->instances);
    expr_pool_free(sizes->pool);
    extents_clear(&sizes->extents);
    g_free((void *)sizes->of_node);
    g_free(sizes);
}

const Extent *sizes_extent(const Sizes *sizes, NodeId id) {
    return sizes->of_node[id];
}

const double *sizes_trips(const Sizes *sizes) {
    return sizes->trips;
}

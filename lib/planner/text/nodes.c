/* The nodes of a problem in JSON. */
#include "planner/text/loader.h"

#include <math.h>

/* Edge k leads from readers[k] to sources[k], which are nodes. */
typedef struct {
    GArray *readers;
    GArray *sources;
} InputEdges;

static void add_edge(const Loader *loader, const InputEdges *edges, uint32_t reader,
                     const JsonCursor *name) {
    uint32_t source = name->value ? named_list_find(&loader->nodes, name) : NO_ID;
    if (source != NO_ID) {
        ids_push(edges->readers, reader);
        ids_push(edges->sources, source);
    }
}

static void list_edges(const Loader *loader, const InputEdges *edges, uint32_t index) {
    JsonCursor node = cursor_element(&loader->nodes.list, index);
    for (const char *const *key = KEYS("view_of", "copy_of"); *key; key++) {
        JsonCursor name = cursor_member(&node, *key);
        add_edge(loader, edges, index, &name);
    }
    for (const char *const *key = KEYS("host_inputs", "inputs", "reads"); *key; key++) {
        JsonCursor names = cursor_member(&node, *key);
        for (size_t i = 0; i < cursor_length(&names); i++) {
            JsonCursor name = cursor_element(&names, i);
            add_edge(loader, edges, index, &name);
        }
    }
}

/* The order of the list, but with what a node reads moved before it, unless that closes a cycle. */
static GArray *find_order(const Loader *loader) {
    uint32_t count = loader->nodes.count;
    g_autoptr(GArray) readers = ids_new();
    g_autoptr(GArray) sources = ids_new();
    for (uint32_t node = 0; node < count; node++)
        list_edges(loader, &(InputEdges){readers, sources}, node);
    g_auto(Groups) edges = groups_by_key(ids_data(readers), readers->len, count);
    g_autofree uint32_t *next = ids_unset(count); /* by node that was reached: its edge to follow */
    g_autoptr(GArray) path = ids_new();
    GArray *order = ids_new();
    for (uint32_t start = 0; start < count; start++) {
        if (next[start] == NO_ID)
            ids_push(path, start);
        while (path->len) {
            uint32_t node = ids_at(path, path->len - 1);
            next[node] = next[node] == NO_ID ? edges.start[node] : next[node] + 1;
            if (next[node] == edges.start[node + 1])
                ids_push(order, ids_pop(path));
            else if (next[ids_at(sources, edges.members[next[node]])] == NO_ID)
                ids_push(path, ids_at(sources, edges.members[next[node]]));
        }
    }
    return order;
}

static ValueId earlier_value(const Loader *loader, const JsonCursor *name) {
    ValueId value = loader_value(loader, name);
    if (value == NO_ID)
        cursor_refuse(name, "bad-problem",
                      "closes a cycle, which only `inputs` and `reads` may do");
    return value;
}

static ValueId add_value(const Loader *loader, const JsonCursor *node) {
    JsonCursor viewed = cursor_member(node, "view_of");
    JsonCursor copied = cursor_member(node, "copy_of");
    JsonCursor bytes = cursor_member(node, "bytes");
    if (!!viewed.value + !!copied.value + !!bytes.value > 1)
        cursor_refuse(node, "bad-problem", "may have only one of `bytes`, `view_of` and `copy_of`");
    if (viewed.value)
        return dp_problem_add_view(loader->problem, node->index, earlier_value(loader, &viewed));
    if (copied.value)
        return dp_problem_add_copy(loader->problem, node->index, earlier_value(loader, &copied),
                                   node->index);
    return dp_problem_add_value(loader->problem, node->index, cursor_bytes(&bytes, MOST_BYTES));
}

/* A call's value is followed by one for each argument, which may thus be copied. */
static void add_values(Loader *loader, const JsonCursor *node) {
    loader->values[node->index] = add_value(loader, node);
    JsonCursor inputs = cursor_member(node, "inputs");
    for (size_t i = 0; cursor_member(node, "call").value && i < cursor_length(&inputs); i++)
        dp_problem_add_value(loader->problem, node->index, 0);
    JsonCursor on_host = cursor_member(node, "host_inputs");
    for (size_t i = 0; i < cursor_length(&on_host); i++) {
        JsonCursor name = cursor_element(&on_host, i);
        if (problem_find_available(loader->problem, &HOST_DEVICE) == NO_ID)
            cursor_refuse(&on_host, "bad-problem", "needs the host, and no device is called cpu");
        dp_problem_read_on_host(loader->problem, earlier_value(loader, &name), node->index);
    }
}

void nodes_add_values(Loader *loader) {
    g_autoptr(GArray) order = find_order(loader);
    for (uint32_t i = 0; i < order->len; i++) {
        JsonCursor node = cursor_element(&loader->nodes.list, ids_at(order, i));
        add_values(loader, &node);
    }
}

static void add_times(Loader *loader, const JsonCursor *cost, ValueId value) {
    if (cursor_is_object(cost, NULL) && !json_object_size(cost->value))
        cursor_refuse(cost, "bad-problem", "names no device, so the node can go nowhere");
    for (void *at = json_object_iter(cost->value); at;
         at = json_object_iter_next(cost->value, at)) {
        JsonCursor time = {cost->document, cost, json_object_iter_key(at), 0,
                           json_object_iter_value(at)};
        DeviceId device = loader_device_named(loader, &time, time.key);
        dp_problem_allow(loader->problem, value, device, cursor_amount(&time));
    }
}

static bool is_allowed(const Problem *problem, ValueId value, DeviceId pinned) {
    for (uint32_t i = 0; i < problem->available->len; i++) {
        DeviceId device = ids_at(problem->available, i);
        if (device_compatible(problem_device(problem, device), problem_device(problem, pinned)) &&
            isfinite(problem_time(problem, value, device)))
            return true;
    }
    return false;
}

static void add_pin(Loader *loader, const JsonCursor *pin, ValueId value) {
    DeviceId device = loader_device(loader, pin);
    dp_problem_pin(loader->problem, value, device, pin->parent->index);
    if (pin->document->failed || is_allowed(loader->problem, value, device))
        return;
    JsonCursor name = cursor_member(pin->parent, "name");
    diagnostic_set_help(cursor_refuse(pin, "no-kernel", "is %s, which is not in the cost of `%s`",
                                      cursor_name(pin), cursor_name(&name)),
                        "a node may go only on the devices in its `cost`");
}

static void add_call(const Loader *loader, const JsonCursor *call, const JsonCursor *inputs,
                     ValueId value) {
    uint32_t index = named_list_find(&loader->functions, call);
    if (index == NO_ID)
        return;
    JsonCursor function = cursor_element(&loader->functions.list, index);
    size_t expected = json_array_size(cursor_member(&function, "parameters").value);
    g_autoptr(GArray) arguments = ids_new();
    for (uint32_t i = 0; i < cursor_length(inputs); i++)
        ids_push(arguments, value + 1 + i);
    if (arguments->len != expected)
        cursor_refuse(call, "bad-problem", "is `%s`, which takes %zu input%s and is given %u",
                      cursor_name(call), expected, text_plural(expected), arguments->len);
    dp_problem_call(loader->problem, loader->values[loader->nodes.count + index],
                    ids_data(arguments), arguments->len, value, call->parent->index);
}

static void add_operands(const Loader *loader, const JsonCursor *node, ValueId value) {
    JsonCursor call = cursor_member(node, "call");
    JsonCursor inputs = cursor_member(node, "inputs");
    JsonCursor reads = cursor_member(node, "reads");
    for (uint32_t i = 0; i < cursor_length(&inputs); i++) {
        JsonCursor name = cursor_element(&inputs, i);
        dp_problem_use(loader->problem, loader_value(loader, &name),
                       call.value ? value + 1 + i : value, node->index);
    }
    for (uint32_t i = 0; i < cursor_length(&reads); i++) {
        JsonCursor name = cursor_element(&reads, i);
        dp_problem_read(loader->problem, loader_value(loader, &name), value, node->index);
    }
    if (call.value)
        add_call(loader, &call, &inputs, value);
}

static void add_options(Loader *loader, const JsonCursor *node, ValueId value) {
    JsonCursor member = cursor_member(node, "pin");
    if (member.value)
        add_pin(loader, &member, value);
    member = cursor_member(node, "resident");
    if (member.value)
        dp_problem_hold(loader->problem, cursor_bytes(&member, MOST_BYTES), &value, 1, 0,
                        UINT32_MAX);
    member = cursor_member(node, "frequency");
    if (member.value)
        dp_problem_set_frequency(loader->problem, value, cursor_amount(&member));
    member = cursor_member(node, "like");
    if (member.value)
        dp_problem_fall_back(loader->problem, value, loader_value(loader, &member));
    member = cursor_member(node, "estimated");
    if (cursor_flag(&member))
        dp_problem_mark_estimated(loader->problem, value);
}

static bool any_has_cost(const NamedList *nodes) {
    for (uint32_t i = 0; i < nodes->count; i++) {
        JsonCursor node = cursor_element(&nodes->list, i);
        if (cursor_member(&node, "cost").value)
            return true;
    }
    return false;
}

void nodes_add_constraints(Loader *loader) {
    bool timed = any_has_cost(&loader->nodes);
    for (uint32_t i = 0; i < loader->nodes.count; i++) {
        JsonCursor node = cursor_element(&loader->nodes.list, i);
        JsonCursor cost = cursor_member(&node, "cost");
        bool computes = cursor_member(&node, "bytes").value && !cursor_member(&node, "call").value;
        if (cost.value || (timed && computes))
            add_times(loader, &cost, loader->values[i]);
        add_operands(loader, &node, loader->values[i]);
        add_options(loader, &node, loader->values[i]);
    }
}

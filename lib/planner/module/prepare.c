#include "planner/module/prepare.h"

#include "ir/passes/passes.h"

/* The devices of a module that was planned before are now its pins. */
static void keep_true_pins(DpModule *module) {
    for (NodeId id = 0; id < module->nodes->len; id++) {
        Node *node = module_node(module, id);
        node->device = module_pin_for(module, node->type, node->device);
    }
    for (FunctionId id = 0; id < module->functions->len; id++) {
        Function *function = module_function(module, id);
        function->result_device =
            module_pin_for(module, function->result_type, function->result_device);
    }
}

static GArray *take_tags(DpModule *module) {
    GArray *tags = g_array_ref(module->tags->by_node);
    g_clear_pointer(&module->tags, tags_free);
    return tags;
}

void walk_prepare(Walk *walk) {
    DpModule tagged = *walk->source;
    tagged.tags = tags_new(tagged.nodes->len);
    g_autoptr(DpModule) split = module_split_tuples(&tagged);
    tags_free(tagged.tags);
    keep_true_pins(split);
    walk->module = walk->prepared = module_clone_functions(split);
    walk->sources = take_tags(walk->prepared);
    walk->prepared->by_cost = true;

    g_autofree DeviceId *selected = walk->selected;
    walk->selected = g_new0(DeviceId, (size_t)walk->module->nodes->len + 1);
    for (NodeId id = 0; id < walk->module->nodes->len; id++) {
        NodeId source = walk_source_node(walk, id);
        if (module_node(walk->module, id)->kind == module_node(walk->source, source)->kind)
            walk->selected[id] = selected[source];
    }
}

DpModule *walk_tidy(DpModule *planned, GArray *provenance) {
    planned->tags = tags_new(planned->nodes->len);
    g_autoptr(DpModule) joined = module_join_tuples(planned);
    dp_module_free(planned);
    DpModule *merged = module_merge_clones(joined);

    g_autoptr(GArray) tags = take_tags(merged);
    g_autofree Provenance *before = g_array_steal(provenance, NULL);
    for (NodeId id = 0; id < tags->len; id++)
        g_array_append_val(provenance, before[ids_at(tags, id)]);
    return merged;
}

/* Builds functions and branches. */
#include "ir/build/builder.h"

/* The text of a module nests a little deeper than its blocks, and must still parse. */
enum { MAX_BUILT_DEPTH = MAX_NESTING - 4 };

static void open_block(DpBuilder *builder, FunctionId function, OpenBlock frame) {
    builder->block = module_add_block(builder->module, builder->block, function);
    g_array_append_val(builder->frames, frame);
    if (module_block(builder->module, builder->block)->depth > MAX_BUILT_DEPTH)
        builder_fail(builder, "too-deep", "branches and functions nest more than %d deep",
                     MAX_BUILT_DEPTH);
}

static FunctionId open_function(const DpBuilder *builder) {
    return module_block(builder->module, builder->block)->function;
}

/* Ends the open block, which must be of that kind. */
static bool close_block(DpBuilder *builder, OpenBlockKind kind, NodeId result, OpenBlock *frame) {
    static const char *const CLOSERS[] = {[FRAME_FUNCTION] = "dp_build_end_function",
                                          [FRAME_THEN] = "dp_build_else",
                                          [FRAME_ELSE] = "dp_build_end_if"};
    GArray *frames = builder->frames;
    if (!frames->len) {
        builder_fail(builder, "invalid-build", "%s has nothing to end", CLOSERS[kind]);
        return false;
    }
    *frame = g_array_index(frames, OpenBlock, frames->len - 1);
    if (frame->kind != kind)
        builder_fail(builder, "invalid-build", "expected %s, not %s", CLOSERS[frame->kind],
                     CLOSERS[kind]);
    if (!builder_can_read(builder, result))
        return false;
    DeviceId device = kind == FRAME_FUNCTION
                          ? module_function(builder->module, open_function(builder))->result_device
                          : builder->device;
    result = builder_constant_on(builder, result, device);
    module_block(builder->module, builder->block)->result = result;
    builder->block = module_block(builder->module, builder->block)->parent;
    g_array_set_size(frames, frames->len - 1);
    return true;
}

static FunctionId declare_function(DpBuilder *builder, const char *name) {
    return module_add_function(
        builder->module,
        (Function){.name = name, .body = NO_ID, .self = NO_ID, .range = builder->range});
}

/* Declares it if it is new. NO_ID after a mistake. */
static FunctionId global_named(DpBuilder *builder, const char *name) {
    gpointer found = name ? g_hash_table_lookup(builder->globals, name) : NULL;
    if (found)
        return GPOINTER_TO_UINT(found) - 1;
    name = builder_name(builder, name);
    if (!name)
        return NO_ID;
    FunctionId id = declare_function(builder, name);
    g_hash_table_insert(builder->globals, (gpointer)name, GUINT_TO_POINTER(id + 1));
    return id;
}

DpNode dp_build_global(DpBuilder *builder, const char *name) {
    return builder_add(
        builder, (Node){.kind = NODE_GLOBAL, .function = global_named(builder, name)}, NULL, 0);
}

static FunctionId define_global(DpBuilder *builder, const char *name) {
    FunctionId id = global_named(builder, name);
    if (builder->block != NO_ID)
        builder_fail(builder, "invalid-build", "@%s cannot be defined inside another function",
                     name);
    if (id != NO_ID && module_function(builder->module, id)->body != NO_ID)
        builder_fail(builder, "duplicate-name", "@%s is defined twice", name);
    if (builder->failed)
        return NO_ID;
    ids_push(builder->module->globals, id);
    if (g_str_equal(name, "main"))
        builder->module->main = id;
    return id;
}

void dp_build_function(DpBuilder *builder, const char *name, const char *type, const char *device) {
    if (!name && builder->block == NO_ID)
        builder_fail(builder, "invalid-build", "a global function needs a name");
    FunctionId id = name ? define_global(builder, name) : declare_function(builder, NULL);
    if (builder->failed)
        return;
    open_block(builder, id, (OpenBlock){.kind = FRAME_FUNCTION});
    g_hash_table_remove_all(builder->parameters);
    Function *function = module_function(builder->module, id);
    function->body = builder->block;
    function->result_type = builder_type(builder, type);
    function->result_device = builder_device(builder, device);
}

static bool takes_parameters(const DpBuilder *builder) {
    const GArray *frames = builder->frames;
    if (!frames->len || g_array_index(frames, OpenBlock, frames->len - 1).kind != FRAME_FUNCTION)
        return false;
    const Block *block = module_block(builder->module, builder->block);
    return block->nodes->len == block->parameter_count;
}

DpNode dp_build_parameter(DpBuilder *builder, const char *name, const char *type,
                          const char *device) {
    Node node = {.kind = NODE_PARAMETER, .name = builder_name(builder, name)};
    node.type = builder_type(builder, type);
    node.device = builder_device(builder, device);
    if (builder->failed)
        return DP_NONE;
    if (!takes_parameters(builder))
        builder_fail(builder, "invalid-build",
                     "the parameter %%%s must come before the other nodes of a function", name);
    if (!g_hash_table_add(builder->parameters, (gpointer)node.name))
        builder_fail(builder, "duplicate-name", "there are two parameters %%%s", name);
    return builder_add(builder, node, NULL, 0);
}

DpNode dp_build_end_function(DpBuilder *builder, DpNode result) {
    BlockId body = builder->block;
    OpenBlock frame;
    if (!close_block(builder, FRAME_FUNCTION, result, &frame) || builder->block == NO_ID)
        return DP_NONE;
    Node node = {.kind = NODE_FUNCTION, .function = module_block(builder->module, body)->function};
    return builder_add(builder, node, NULL, 0);
}

void dp_build_if(DpBuilder *builder, DpNode condition) {
    if (builder_can_read(builder, condition))
        open_block(builder, open_function(builder),
                   (OpenBlock){FRAME_THEN, condition, builder->module->blocks->len});
}

void dp_build_else(DpBuilder *builder, DpNode then_result) {
    OpenBlock frame;
    if (!close_block(builder, FRAME_THEN, then_result, &frame))
        return;
    frame.kind = FRAME_ELSE;
    open_block(builder, open_function(builder), frame);
    module_block(builder->module, frame.first_arm)->next_arm = builder->block;
}

DpNode dp_build_end_if(DpBuilder *builder, DpNode else_result) {
    OpenBlock frame;
    if (!close_block(builder, FRAME_ELSE, else_result, &frame))
        return DP_NONE;
    return builder_add(builder, (Node){.kind = NODE_IF, .first_arm = frame.first_arm},
                       &frame.condition, 1);
}

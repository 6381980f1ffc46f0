/* Finds what each closure reads from the functions around it. */
#include "kernel/graph/translator.h"

typedef struct {
    const DpModule *module;
    GArray **captures;
    GHashTable *known; /* a function and a node, to its place among the captures */
} CaptureFinder;

static void note_read(CaptureFinder *finder, BlockId reader, NodeId id) {
    const DpModule *module = finder->module;
    FunctionId home = module_block(module, module_node(module, id)->block)->function;
    FunctionId function = module_block(module, reader)->function;
    while (function != home && id_pairs_find(finder->known, function, id) == NO_ID) {
        id_pairs_set(finder->known, function, id, finder->captures[function]->len);
        ids_push(finder->captures[function], id);
        function = module_block(module, module_body(module, function)->parent)->function;
    }
}

GArray **module_find_captures(const DpModule *module) {
    g_autoptr(GHashTable) known = id_pairs_new();
    CaptureFinder finder = {module, g_new(GArray *, module->functions->len), known};
    for (FunctionId id = 0; id < module->functions->len; id++)
        finder.captures[id] = ids_new();
    for (NodeId id = 0; id < module->nodes->len; id++)
        for (uint32_t i = 0; i < module_node(module, id)->operand_count; i++)
            note_read(&finder, module_node(module, id)->block, module_operand(module, id, i));
    for (BlockId id = 0; id < module->blocks->len; id++)
        note_read(&finder, id, module_block(module, id)->result);
    return finder.captures;
}

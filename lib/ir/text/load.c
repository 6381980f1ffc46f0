/* From a file or a string to a typed module. */
#include "ir/passes/rewriter.h"
#include "ir/text/parser.h"
#include "ir/types/infer.h"
#include "support/encoding.h"
#include "support/file.h"

struct DpParseOptions {
    GArray *meta_devices;
    GPtrArray *operators;
};

DpParseOptions *dp_parse_options_new(void) {
    DpParseOptions *options = g_new0(DpParseOptions, 1);
    options->operators = g_ptr_array_new();
    return options;
}

void dp_parse_options_free(DpParseOptions *options) {
    if (!options)
        return;
    g_clear_pointer(&options->meta_devices, g_array_unref);
    g_ptr_array_unref(options->operators);
    g_free(options);
}

void dp_parse_options_add_operator(DpParseOptions *options, const DpOperator *op) {
    g_ptr_array_add(options->operators, (gpointer)op);
}

bool dp_parse_options_set_meta_devices(DpParseOptions *options, const char *devices,
                                       DpDiagnostics *diagnostics) {
    GArray *list = device_parse_list(devices, diagnostics);
    if (!list)
        return false;
    g_clear_pointer(&options->meta_devices, g_array_unref);
    options->meta_devices = list;
    return true;
}

static NodeId drop_marked(Rewriter *rewriter, NodeId id) {
    return ((const bool *)rewriter->data)[id] ? NO_ID : rewriter_copy(rewriter, id);
}

/* Takes over `module`, and returns it without those of the `nodes` that nothing uses. */
static DpModule *without_unused(DpModule *module, const GArray *nodes) {
    if (!nodes->len)
        return module;
    g_autofree bool *unused = g_new0(bool, module->nodes->len);
    for (uint32_t i = 0; i < nodes->len; i++)
        unused[ids_at(nodes, i)] = true;
    for (uint32_t i = 0; i < module->operands->len; i++)
        unused[ids_at(module->operands, i)] = false;
    for (BlockId id = 0; id < module->blocks->len; id++)
        unused[module_block(module, id)->result] = false;
    DpModule *rest = rewriter_run(&(Rewriter){.from = module, .data = unused, .node = drop_marked});
    dp_module_free(module);
    return rest;
}

static DpModule *parse_source(Source *source, const DpParseOptions *options,
                              DpDiagnostics *diagnostics) {
    g_autoptr(DpModule) module = module_new(store_new(source), device_table_new());
    g_autoptr(GArray) argument_tuples = ids_new();
    g_autoptr(GString) word = g_string_new(NULL);
    g_autoptr(GArray) operands = ids_new();
    g_autoptr(GHashTable) variables = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GArray) shadowed = g_array_new(FALSE, FALSE, sizeof(Shadowed));
    g_autoptr(GHashTable) globals = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) data_types = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) constructors = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GArray) type_uses = g_array_new(FALSE, FALSE, sizeof(TypeUse));
    g_autoptr(GPtrArray) type_parameters = g_ptr_array_new();
    g_autoptr(GHashTable) meta_constants = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) free_variables = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    Parser parser = {
        .module = module,
        .store = module->store,
        .diagnostics = diagnostics,
        .lexer = {.text = module->store->source->text, .end = module->store->source->length},
        .word = word,
        .operands = operands,
        .argument_tuples = argument_tuples,
        .block = NO_ID,
        .variables = variables,
        .shadowed = shadowed,
        .free_variables = free_variables,
        .globals = globals,
        .data_types = data_types,
        .constructors = constructors,
        .type_uses = type_uses,
        .type_parameters = type_parameters,
        .meta_devices = options ? options->meta_devices : NULL,
        .meta_constants = meta_constants,
        .operators = options ? options->operators : NULL,
    };
    parse_module(&parser);
    json_decref(parser.metadata);
    return parser.failed ? NULL : without_unused(g_steal_pointer(&module), argument_tuples);
}

/* Takes over `bytes`. */
static DpModule *parse(const char *name, char *bytes, size_t length, const DpParseOptions *options,
                       DpDiagnostics *diagnostics) {
    char *text = encoding_to_utf8(name, bytes, &length, MAX_SOURCE_LENGTH, diagnostics);
    if (!text)
        return NULL;
    g_autoptr(DpModule) module =
        parse_source(source_new(name, text, (uint32_t)length), options, diagnostics);
    return module && module_infer_types(module, diagnostics) ? g_steal_pointer(&module) : NULL;
}

DpModule *dp_module_parse(const char *name, const char *text, size_t length,
                          const DpParseOptions *options, DpDiagnostics *diagnostics) {
    char *copy = file_copy_text(name, text, length, MAX_SOURCE_LENGTH, diagnostics);
    return copy ? parse(name, copy, length, options, diagnostics) : NULL;
}

DpModule *dp_module_load(const char *path, const DpParseOptions *options,
                         DpDiagnostics *diagnostics) {
    size_t length = 0;
    char *text = file_read_at_most(path, MAX_SOURCE_LENGTH, &length, diagnostics);
    return text ? parse(path, text, length, options, diagnostics) : NULL;
}

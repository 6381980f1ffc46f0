/* Models whose files are rewritten while they are in use, or lie behind links. */
#include "models.h"

#include "common/modules.h"
#include "ir/module.h"

#include <fcntl.h>
#include <glib/gstdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { INITIALIZER = 5, SIDE = 1024 };

static char *folder;

static void enter_folder(void) {
    folder = g_dir_make_tmp("devplan-XXXXXX", NULL);
    cr_assert_eq(g_chdir(folder), 0);
}

static void remove_folder(void) {
    char *command[] = {"rm", "-r", folder, NULL};
    g_spawn_sync("/", command, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, NULL, NULL, NULL);
    g_free(folder);
}

TestSuite(changing, .init = enter_folder, .fini = remove_folder);

static GString *float_proto(const char *name, int rows, int columns) {
    GString *tensor = g_string_new(NULL);
    proto_integer(tensor, 1, rows);
    proto_integer(tensor, 1, columns);
    proto_integer(tensor, 2, 1);
    proto_string(tensor, 8, name);
    return tensor;
}

/* Each element is the number of its column. */
static void add_weight(GString *graph, const char *name, int rows) {
    size_t count = (size_t)rows * SIDE;
    g_autofree float *elements = g_new(float, count);
    for (size_t i = 0; i < count; i++)
        elements[i] = (float)(i % SIDE);
    GString *tensor = float_proto(name, rows, SIDE);
    proto_bytes(tensor, 9, elements, count * sizeof *elements);
    proto_message(graph, INITIALIZER, tensor);
}

/* Its weights are folded, scaled, sliced, merged and left as they are. */
static GString *busy_model(void) {
    GString *weights = g_string_new(NULL);
    add_weight(weights, "v", SIDE);
    add_weight(weights, "w", SIDE);
    add_weight(weights, "twin", SIDE);
    add_weight(weights, "scale", 1);
    add_weight(weights, "pair", 2);
    return model_proto("input x float32 1 1024; constant i <int64 1: 3>;"
                       "t = Transpose v; a = MatMul x t; b = Mul a scale; c = MatMul b w;"
                       "d = MatMul c twin; e = Gather scale i axis=1; f = Gather w i;"
                       "g = Flatten pair axis=0; h = ReduceSum g; y = Sum d e f h; output y",
                       weights);
}

/* As onnx.save() does it. */
static void overwrite(const char *path, const GString *contents) {
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    cr_assert_eq(write(file, contents->str, contents->len), (ssize_t)contents->len);
    close(file);
}

static bool compile_and_save(const DpModule *module, DpDiagnostics *diagnostics) {
    g_autoptr(DpPlan) plan = module ? dp_plan_module(module, NULL, diagnostics) : NULL;
    DpExecutable *executable = plan ? dp_compile(plan, NULL, diagnostics) : NULL;
    bool saved = executable && dp_executable_save(executable, "/dev/null", diagnostics);
    dp_executable_free(executable);
    return saved;
}

Test(changing, nothing_reads_through_the_mapping) {
    g_autoptr(GString) model = busy_model();
    overwrite("model.onnx", model);
    g_autoptr(DpDiagnostics) said = dp_diagnostics_new();
    g_autoptr(DpModule) module = dp_onnx_load("model.onnx", said);
    ASSERT_OK(module, said);
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    unsigned hidden = 0;
    for (uint32_t i = 0; i < module->constants->len; i++) {
        size_t size = 0;
        char *data = (char *)g_bytes_get_data(module_constant(module, i)->data, &size);
        size_t lead = (uintptr_t)data % page;
        if (mappings_contain(module->store->mappings, data))
            hidden += mprotect(data - lead, lead + size, PROT_NONE) == 0;
    }
    cr_assert_geq(hidden, 3);
    ASSERT_OK(compile_and_save(module, said), said);
    for (NodeId id = 0; id < module->nodes->len; id++)
        if (dp_node_data(module, id) && dp_node_dim(module, id, 1) == SIDE)
            cr_assert_eq(((const float *)dp_node_data(module, id))[SIDE - 1], SIDE - 1);
}

typedef struct {
    const GString *model;
    gulong delay;
} Rewrite;

static gpointer rewrite_later(gpointer data) {
    const Rewrite *rewrite = data;
    g_usleep(rewrite->delay);
    overwrite("model.onnx", rewrite->model);
    return NULL;
}

Test(changing, saving_over_a_model_at_any_moment_is_file_changed) {
    g_autoptr(GString) model = busy_model();
    unsigned noticed = 0;
    for (gulong delay = 50; delay < 200000; delay += delay / 2) {
        overwrite("model.onnx", model);
        /* The clock of files ticks too slowly to tell this writing from the next. */
        cr_assert_eq(utimensat(AT_FDCWD, "model.onnx", (struct timespec[2]){{0}}, 0), 0);
        g_autoptr(DpDiagnostics) said = dp_diagnostics_new();
        Rewrite rewrite = {model, delay};
        GThread *writer = g_thread_new("writer", rewrite_later, &rewrite);
        g_autoptr(DpModule) module = dp_onnx_load("model.onnx", said);
        bool saved = compile_and_save(module, said);
        g_thread_join(writer);
        const char *code = saved ? "" : dp_diagnostic_code(dp_diagnostics_get(said, 0));
        noticed += g_str_equal(code, "file-changed");
        /* A file that was opened while it was half written is simply cut short. */
        cr_assert(saved || g_str_equal(code, "file-changed") ||
                      (!module && g_str_equal(code, "bad-model")),
                  "%s", code);
    }
    cr_assert_gt(noticed, 0);
}

static DpModule *load_snapshot(const char *model, const char *data, DpDiagnostics *diagnostics) {
    unlink("snapshots/main/model.onnx");
    unlink("snapshots/main/model.data");
    cr_assert_eq(symlink(model, "snapshots/main/model.onnx"), 0);
    cr_assert_eq(symlink(data, "snapshots/main/model.data"), 0);
    dp_diagnostics_clear(diagnostics);
    return dp_onnx_load("snapshots/main/model.onnx", diagnostics);
}

Test(changing, links_may_lead_to_the_blobs_that_hold_the_model_and_nowhere_else) {
    static const char *const FOLDERS[] = {"blobs", "blobs/deeper", "other/blobs", "plain"};
    GString *tensor = float_proto("w", 1, 1);
    GString *location = g_string_new(NULL);
    proto_string(location, 1, "location");
    proto_string(location, 2, "model.data");
    proto_message(tensor, 13, location);
    proto_integer(tensor, 14, 1);
    g_autoptr(GString) model = model_proto("output w", proto_field(INITIALIZER, tensor));
    g_autoptr(GString) data = g_string_new_len((const char *)&(float){7}, sizeof(float));
    cr_assert_eq(g_mkdir_with_parents("snapshots/main", 0700), 0);
    for (size_t i = 0; i < G_N_ELEMENTS(FOLDERS); i++) {
        g_autofree char *first = g_build_filename(FOLDERS[i], "a", NULL);
        g_autofree char *second = g_build_filename(FOLDERS[i], "b", NULL);
        cr_assert_eq(g_mkdir_with_parents(FOLDERS[i], 0700), 0);
        overwrite(first, model);
        overwrite(second, data);
    }
    cr_assert_eq(symlink("../plain/b", "blobs/onward"), 0);

    g_autoptr(DpDiagnostics) said = dp_diagnostics_new();
    g_autoptr(DpModule) module = load_snapshot("../../blobs/a", "../../blobs/b", said);
    ASSERT_OK(module, said);
    cr_assert_eq(*(const float *)g_bytes_get_data(module_constant(module, 0)->data, NULL), 7);
    cr_assert(g_str_has_suffix(dp_onnx_data_file(module, 0), "/blobs/b"));
    cr_assert_null(dp_onnx_data_file(module, 1));

    static const char *const REFUSED[][2] = {
        {"../../blobs/a", "../../plain/b"},        {"../../blobs/a", "../../other/blobs/b"},
        {"../../blobs/a", "../../blobs/deeper/b"}, {"../../blobs/a", "../../blobs/onward"},
        {"../../plain/a", "../../blobs/b"},        {"../../plain/a", "../../plain/b"}};
    for (size_t i = 0; i < G_N_ELEMENTS(REFUSED); i++)
        expect_import_error(load_snapshot(REFUSED[i][0], REFUSED[i][1], said), said,
                            "is outside the model's folder");
}

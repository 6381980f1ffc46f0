#include "onnx/files.h"

#include "ir/module.h"
#include "support/diagnostics.h"

#include <devplan/onnx.h>

#include <errno.h>
#include <stdlib.h>

/* NULL with errno set if there is no such file. */
static char *resolve_links(const char *path) {
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? g_strdup(resolved) : NULL;
}

/* Hugging Face's cache keeps each file in a folder blobs/, and links to it under its own name. */
static char *find_blobs(const char *model) {
    g_autofree char *target =
        g_file_test(model, G_FILE_TEST_IS_SYMLINK) ? resolve_links(model) : NULL;
    g_autofree char *folder = target ? g_path_get_dirname(target) : NULL;
    return folder && g_str_has_suffix(folder, "/blobs") ? g_steal_pointer(&folder) : NULL;
}

bool model_files_open(ModelFiles *files, const char *path, DpDiagnostics *diagnostics) {
    g_autofree char *folder = g_path_get_dirname(path);
    *files = (ModelFiles){.mappings = mappings_new(),
                          .paths = g_ptr_array_new_with_free_func(g_free),
                          .blobs = find_blobs(path),
                          .failures = diagnostics};
    files->main = mappings_add(files->mappings, path, diagnostics);
    if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
        files->folder = resolve_links(folder);
    if (!files->mappings->len)
        return files->main != NULL;
    files->replica = replica_new(files->mappings, files->main);
    if (!files->replica)
        diagnostics_error(diagnostics, "out-of-memory", "no room to read %s", path);
    return files->replica != NULL;
}

void model_files_clear(ModelFiles *files) {
    g_clear_pointer(&files->external, g_hash_table_unref);
    g_clear_pointer(&files->paths, g_ptr_array_unref);
    g_clear_pointer(&files->folder, g_free);
    g_clear_pointer(&files->blobs, g_free);
    g_clear_pointer(&files->replica, replica_free);
    g_clear_pointer(&files->main, g_bytes_unref);
    g_clear_pointer(&files->mappings, g_ptr_array_unref);
}

Bytes model_files_contents(const ModelFiles *files) {
    return (Bytes){files->replica ? replica_start(files->replica)
                                  : g_bytes_get_data(files->main, NULL),
                   g_bytes_get_size(files->main)};
}

GBytes *model_files_borrow(const ModelFiles *files, Bytes part) {
    /* The parser has most likely read these bytes along with their neighbours. */
    enum { FEW_BYTES = 4096 };
    if (files->replica && part.size < FEW_BYTES) {
        replica_fill(files->replica, part.data, part.size);
        return g_bytes_new(part.data, part.size);
    }
    return g_bytes_new_from_bytes(
        files->main, (size_t)(part.data - model_files_contents(files).data), part.size);
}

static bool is_inside(const char *path, const char *folder) {
    g_autofree char *prefix = g_build_filename(folder, "/", NULL);
    return g_str_has_prefix(path, prefix);
}

static bool is_blob(const ModelFiles *files, const char *path) {
    g_autofree char *folder = g_path_get_dirname(path);
    return g_strcmp0(folder, files->blobs) == 0;
}

static GBytes *map_external(const ModelFiles *files, const char *location, char **error) {
    const char *folder = files->folder;
    /* The spelling is judged first, so that a model cannot learn which files exist elsewhere. */
    g_autofree char *spelled = g_canonicalize_filename(location, folder);
    bool inside = !g_path_is_absolute(location) && is_inside(spelled, folder);
    g_autofree char *path = inside ? resolve_links(spelled) : NULL;
    if (inside && !path) {
        *error =
            g_strdup_printf("its data file `%s` cannot be read: %s", location, g_strerror(errno));
        return NULL;
    }
    if (!inside || !(is_inside(path, folder) || is_blob(files, path))) {
        *error = g_strdup_printf("its data file `%s` is outside the model's folder", location);
        return NULL;
    }
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR)) {
        *error = g_strdup_printf("its data file `%s` is not a file that can be read", location);
        return NULL;
    }
    GBytes *data = mappings_add(files->mappings, path, files->failures);
    if (data)
        g_ptr_array_add(files->paths, g_steal_pointer(&path));
    else
        *error = g_strdup_printf("its data file `%s` cannot be read", location);
    return data;
}

GBytes *model_files_external(ModelFiles *files, const char *location, char **error) {
    if (!files->folder) {
        *error = g_strdup_printf("its data is in `%s`, and the model has no folder", location);
        return NULL;
    }
    if (!files->external)
        files->external =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
    GBytes *data = g_hash_table_lookup(files->external, location);
    if (data)
        return data;
    data = map_external(files, location, error);
    if (data)
        g_hash_table_insert(files->external, g_strdup(location), data);
    return data;
}

const char *dp_onnx_data_file(const DpModule *module, size_t index) {
    const GPtrArray *paths = module->store->data_files;
    return paths && index < paths->len ? paths->pdata[index] : NULL;
}

/* The files that hold a model's tensors. Weights are left in them (support/mappings.h). */
#ifndef DP_ONNX_FILES_H
#define DP_ONNX_FILES_H

#include "onnx/wire.h"
#include "support/mappings.h"

typedef struct {
    GBytes *main;
    Replica *replica;     /* of that, for parsing, if it is mapped */
    char *blobs;          /* the store of a model hub's cache that the model links into, or NULL */
    GPtrArray *paths;     /* of the external data, with links resolved */
    char *folder;         /* where external data may be, with links resolved; NULL for nowhere */
    GHashTable *external; /* location to GBytes */
    Mappings *mappings;
    DpDiagnostics *failures; /* is told why a file of external data could not be read */
    size_t expanded;         /* the bytes that their sparse tensors have been given */
} ModelFiles;

bool model_files_open(ModelFiles *files, const char *path, DpDiagnostics *diagnostics);
void model_files_clear(ModelFiles *files);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ModelFiles, model_files_clear)

/* The main file, to be read through model_files_wire(). */
Bytes model_files_contents(const ModelFiles *files);

static inline Wire model_files_wire(const ModelFiles *files, Arena *arena) {
    return (Wire){.arena = arena, .replica = files->replica};
}

/* A new reference to a part of those contents, or to a copy if it is small. */
GBytes *model_files_borrow(const ModelFiles *files, Bytes part);

/* A whole file beside or below the model, which `files` owns. Returns NULL with `error` set, for
 * g_free(). */
GBytes *model_files_external(ModelFiles *files, const char *location, char **error);

#endif

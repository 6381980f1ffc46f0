/* The linker sends the runtime's calls of the system's loader here. */
#include "faults/mock_loader.h"

#include <glib.h>

/* By name. A library's handle is its function. */
static GHashTable *files;

void mock_loader_set(const char *file, MockLibrary *library) {
    if (!files)
        files = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_insert(files, (gpointer)file, (gpointer)library);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
void *__real_dlopen(const char *file, int flags);
void *__real_dlsym(void *handle, const char *symbol);
int __real_dlinfo(void *handle, int request, void *answer);

void *__wrap_dlopen(const char *file, int flags) {
    return files ? g_hash_table_lookup(files, file) : __real_dlopen(file, flags);
}

void *__wrap_dlsym(void *handle, const char *symbol) {
    return files ? (void *)((MockLibrary *)handle)(symbol) : __real_dlsym(handle, symbol);
}

int __wrap_dlinfo(void *handle, int request, void *answer) {
    return files ? -1 : __real_dlinfo(handle, request, answer);
}
/* NOLINTEND(bugprone-reserved-identifier) */

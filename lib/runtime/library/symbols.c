#include "runtime/library/symbols.h"

#include <dlfcn.h>
#include <glib.h>
#include <string.h>

void *library_open(const char *file) {
    return dlopen(file, RTLD_NOW | RTLD_LOCAL);
}

bool library_start(const char *const *files, LibraryStarter *start, void *data) {
    for (; *files; files++) {
        void *library = library_open(*files);
        if (library && start(library, data))
            return true;
    }
    return false;
}

/* For g_free(), or NULL. */
static Dl_serinfo *search_path_of(void *library) {
    Dl_serinfo sizes;
    if (dlinfo(library, RTLD_DI_SERINFOSIZE, &sizes) != 0)
        return NULL;
    g_autofree Dl_serinfo *path = g_malloc(MAX(sizes.dls_size, sizeof sizes));
    *path = sizes;
    return dlinfo(library, RTLD_DI_SERINFO, path) == 0 ? g_steal_pointer(&path) : NULL;
}

void *library_open_for(void *dependent, const char *file) {
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
    g_autofree Dl_serinfo *path = search_path_of(dependent);
    const Dl_serpath *folders = path ? path->dls_serpath : NULL;
    for (unsigned i = 0; !library && path && i < path->dls_cnt; i++) {
        g_autofree char *candidate = g_build_filename(folders[i].dls_name, file, NULL);
        library = library_open(candidate);
    }
    return library ? library : library_open(file);
}

const char *library_find(void *library, const Symbol *symbols, void *functions) {
    for (; symbols->name; symbols++) {
        void *function = dlsym(library, symbols->name);
        if (!function)
            break;
        memcpy((char *)functions + symbols->offset, (const void *)&function, sizeof function);
    }
    return symbols->name;
}

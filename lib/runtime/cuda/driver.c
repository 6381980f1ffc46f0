#include "runtime/cuda/driver.h"

#include "runtime/library/symbols.h"
#include "support/fork.h"

#include <dlfcn.h>
#include <glib.h>

#define SYMBOL_ROW(name, official, suffix, ...) {#official suffix, offsetof(CudaDriver, name)},
static const Symbol SYMBOLS[] = {DRIVER_FUNCTIONS(SYMBOL_ROW){0}};
static const Symbol GRAPH_SYMBOLS[] = {DRIVER_GRAPH_FUNCTIONS(SYMBOL_ROW){0}};
static const Symbol CAPTURE_SYMBOLS[] = {DRIVER_CAPTURE_FUNCTIONS(SYMBOL_ROW){0}};
static const Symbol OVERLAP_SYMBOLS[] = {DRIVER_OVERLAP_FUNCTIONS(SYMBOL_ROW){0}};

char *driver_start(CudaDriver *driver, const char *library) {
    void *handle = library_open(library);
    if (!handle)
        return g_strdup_printf("no CUDA driver was found (%s)", dlerror());
    const char *missing = library_find(handle, SYMBOLS, driver);
    if (missing)
        return g_strdup_printf("the CUDA driver is too old: %s lacks %s", library, missing);
    driver->has_graphs = !library_find(handle, GRAPH_SYMBOLS, driver);
    driver->has_capture = driver->has_graphs && !library_find(handle, CAPTURE_SYMBOLS, driver);
    driver->has_overlap = !library_find(handle, OVERLAP_SYMBOLS, driver);
    CudaResult result = driver->init(0);
    if (result == DRIVER_SUCCESS)
        return NULL;
    driver->is_inherited =
        result == DRIVER_NOT_INITIALIZED && (fork_count() || fork_made_this_thread());
    if (driver->is_inherited)
        return g_strdup(
            "CUDA was started before this process was forked, and does not survive a fork");
    g_autofree char *cause = driver_explain(driver, result);
    return g_strdup_printf("the CUDA driver does not start: %s", cause);
}

char *driver_explain(const CudaDriver *driver, CudaResult result) {
    const char *name = NULL;
    const char *text = NULL;
    if (driver->error_name(result, &name) != DRIVER_SUCCESS ||
        driver->error_text(result, &text) != DRIVER_SUCCESS)
        return g_strdup_printf("CUDA error %u", result);
    return g_strdup_printf("%s (%s)", text, name);
}

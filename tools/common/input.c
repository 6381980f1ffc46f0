#include "common/input.h"

#include "common/cleanup.h"

#include <devplan/onnx.h>

#include <glib.h>
#include <stdio.h>
#include <string.h>

/* Whether `path` is a regular file that starts so. Looking into a pipe would take bytes from its
 * real reader. */
static bool starts_with(const char *path, const char *magic) {
    FILE *file = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? fopen(path, "rb") : NULL;
    if (!file)
        return false;
    while (*magic && fgetc(file) == (unsigned char)*magic)
        magic++;
    (void)fclose(file);
    return !*magic;
}

bool input_is_executable(const char *path) {
    return g_str_has_suffix(path, ".dpx") || starts_with(path, "\211DPX");
}

/* Writers put the fields in order, so the tag of `dims`, plain or packed, or of `data_type` is
 * first. */
static bool is_tensor_proto(const char *path) {
    return g_str_has_suffix(path, ".pb") ||
           (!g_str_has_suffix(path, ".npy") &&
            (starts_with(path, "\x08") || starts_with(path, "\x0a") || starts_with(path, "\x10")));
}

DpTensor *input_load(const char *path, DpDiagnostics *diagnostics) {
    if (!is_tensor_proto(path))
        return dp_tensor_load_npy(path, diagnostics);
    DpOnnxTensor *stored = dp_onnx_tensor_load(path, diagnostics);
    DpTensor *tensor =
        stored
            ? dp_tensor_new(dp_onnx_tensor_dtype(stored), dp_onnx_tensor_rank(stored),
                            dp_onnx_tensor_dims(stored), dp_onnx_tensor_data(stored), diagnostics)
            : NULL;
    dp_onnx_tensor_free(stored);
    return tensor;
}

/* The FILE of `input` if that is NAME=FILE, and else NULL. */
static const char *file_for(const char *input, const char *name) {
    size_t length = strlen(name);
    return g_str_has_prefix(input, name) && input[length] == '=' ? input + length + 1 : NULL;
}

bool input_shape(const char *name, size_t rank, int64_t *dims, void *inputs) {
    for (char **input = inputs; input && *input; input++) {
        const char *path = file_for(*input + (**input == '%' && *name != '%'), name);
        /* A pipe can be read only once, and the run needs it. */
        if (!path || !g_file_test(path, G_FILE_TEST_IS_REGULAR))
            continue;
        g_autoptr(DpTensor) tensor = input_load(path, NULL);
        if (!tensor || dp_tensor_rank(tensor) != rank)
            return false;
        memcpy(dims, dp_tensor_dims(tensor), rank * sizeof *dims);
        return true;
    }
    return false;
}

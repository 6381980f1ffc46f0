/* A TensorProto in a file of its own. */
#include "onnx/tensor.h"
#include "support/diagnostics.h"

#include <devplan/onnx.h>

struct DpOnnxTensor {
    OnnxTensor tensor;
};

/* The caller gets a plain pointer, which must stay good whatever becomes of the file. */
static bool detach(OnnxTensor *tensor, const ModelFiles *files, DpDiagnostics *diagnostics) {
    g_autoptr(GBytes) mapped = tensor->data;
    tensor->data = mappings_detach(files->mappings, mapped, diagnostics);
    return tensor->data;
}

static bool check_tensor(const OnnxTensor *tensor, const char *path, DpDiagnostics *diagnostics) {
    if (tensor->error)
        diagnostics_error(diagnostics, "bad-tensor", "%s is not a valid TensorProto: %s", path,
                          tensor->error);
    else if (tensor->foreign)
        diagnostics_error(diagnostics, "unsupported", "%s is %s, which is not supported", path,
                          tensor->foreign);
    return !tensor->error && !tensor->foreign;
}

DpOnnxTensor *dp_onnx_tensor_load(const char *path, DpDiagnostics *diagnostics) {
    g_auto(ModelFiles) files;
    if (!model_files_open(&files, path, diagnostics))
        return NULL;
    Arena arena = {0};
    DpOnnxTensor *loaded = g_new(DpOnnxTensor, 1);
    OnnxTensor *tensor = &loaded->tensor;
    Wire wire = model_files_wire(&files, &arena);
    *tensor = onnx_tensor_read(&wire, &files, model_files_contents(&files));
    tensor->name = NULL;
    arena_clear(&arena);
    if (mappings_check(files.mappings, diagnostics) && check_tensor(tensor, path, diagnostics) &&
        detach(tensor, &files, diagnostics))
        return loaded;
    dp_onnx_tensor_free(loaded);
    return NULL;
}

void dp_onnx_tensor_free(DpOnnxTensor *tensor) {
    if (tensor)
        onnx_tensor_clear(&tensor->tensor);
    g_free(tensor);
}

DpDType dp_onnx_tensor_dtype(const DpOnnxTensor *tensor) {
    return tensor->tensor.dtype;
}

size_t dp_onnx_tensor_rank(const DpOnnxTensor *tensor) {
    return tensor->tensor.rank;
}

const int64_t *dp_onnx_tensor_dims(const DpOnnxTensor *tensor) {
    return tensor->tensor.dims;
}

const void *dp_onnx_tensor_data(const DpOnnxTensor *tensor) {
    return g_bytes_get_data(tensor->tensor.data, NULL);
}

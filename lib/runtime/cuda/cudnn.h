/* The part of cuDNN 9's graph API that devplan uses. A test compares it with cudnn.h. */
#ifndef DP_RUNTIME_CUDA_CUDNN_H
#define DP_RUNTIME_CUDA_CUDNN_H

#include "runtime/cuda/driver.h"
#include "runtime/library/symbols.h"
#include "support/library_call.h"

#include <glib.h>

typedef unsigned DnnStatus;
typedef struct cudnnContext *DnnHandle;
typedef void *DnnObject;

/* Our name, the header's name, and the value. */
#define DNN_CONSTANTS(X)                                                                           \
    X(DNN_SUCCESS, CUDNN_STATUS_SUCCESS, 0)                                                        \
    X(DNN_FLOAT32, CUDNN_DATA_FLOAT, 0)                                                            \
    X(DNN_FLOAT16, CUDNN_DATA_HALF, 2)                                                             \
    X(DNN_BFLOAT16, CUDNN_DATA_BFLOAT16, 9)                                                        \
    X(DNN_CORRELATION, CUDNN_CROSS_CORRELATION, 1)                                                 \
    X(DNN_ADD, CUDNN_POINTWISE_ADD, 0)                                                             \
    X(DNN_RELU, CUDNN_POINTWISE_RELU_FWD, 100)                                                     \
    X(DNN_LIKELY_ENGINES, CUDNN_HEUR_MODE_A, 3)                                                    \
    X(DNN_FALLBACK_ENGINES, CUDNN_HEUR_MODE_FALLBACK, 2)                                           \
    X(DNN_IS_HANDLE, CUDNN_TYPE_HANDLE, 0)                                                         \
    X(DNN_IS_DTYPE, CUDNN_TYPE_DATA_TYPE, 1)                                                       \
    X(DNN_IS_BOOL, CUDNN_TYPE_BOOLEAN, 2)                                                          \
    X(DNN_IS_INTEGER, CUDNN_TYPE_INT64, 3)                                                         \
    X(DNN_IS_FLOAT, CUDNN_TYPE_FLOAT, 4)                                                           \
    X(DNN_IS_POINTER, CUDNN_TYPE_VOID_PTR, 6)                                                      \
    X(DNN_IS_CONVOLUTION_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 7)                                     \
    X(DNN_IS_SEARCH_MODE, CUDNN_TYPE_HEUR_MODE, 8)                                                 \
    X(DNN_IS_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, 11)                                        \
    X(DNN_IS_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, 14)                                        \
    X(DNN_IS_OBJECT, CUDNN_TYPE_BACKEND_DESCRIPTOR, 15)                                            \
    X(DNN_IS_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, 19)                                          \
    X(DNN_TENSOR, CUDNN_BACKEND_TENSOR_DESCRIPTOR, 17)                                             \
    X(DNN_TENSOR_ALIGNMENT, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 900)                                 \
    X(DNN_TENSOR_DTYPE, CUDNN_ATTR_TENSOR_DATA_TYPE, 901)                                          \
    X(DNN_TENSOR_EXTENTS, CUDNN_ATTR_TENSOR_DIMENSIONS, 902)                                       \
    X(DNN_TENSOR_STRIDES, CUDNN_ATTR_TENSOR_STRIDES, 903)                                          \
    X(DNN_TENSOR_NUMBER, CUDNN_ATTR_TENSOR_UNIQUE_ID, 906)                                         \
    X(DNN_TENSOR_IS_VIRTUAL, CUDNN_ATTR_TENSOR_IS_VIRTUAL, 907)                                    \
    X(DNN_WINDOW, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, 1)                                         \
    X(DNN_WINDOW_DTYPE, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, 100)                                     \
    X(DNN_WINDOW_MODE, CUDNN_ATTR_CONVOLUTION_CONV_MODE, 101)                                      \
    X(DNN_WINDOW_DILATIONS, CUDNN_ATTR_CONVOLUTION_DILATIONS, 102)                                 \
    X(DNN_WINDOW_STRIDES, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 103)                              \
    X(DNN_WINDOW_AFTER, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 104)                                 \
    X(DNN_WINDOW_BEFORE, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 105)                                 \
    X(DNN_WINDOW_RANK, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 106)                                   \
    X(DNN_CONVOLVE, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, 10)                    \
    X(DNN_CONVOLVE_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 700)                     \
    X(DNN_CONVOLVE_BETA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 701)                       \
    X(DNN_CONVOLVE_WINDOW, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, 702)                \
    X(DNN_CONVOLVE_WEIGHTS, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, 703)                       \
    X(DNN_CONVOLVE_INPUT, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, 704)                         \
    X(DNN_CONVOLVE_OUTPUT, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, 705)                        \
    X(DNN_FUNCTION, CUDNN_BACKEND_POINTWISE_DESCRIPTOR, 0)                                         \
    X(DNN_FUNCTION_MODE, CUDNN_ATTR_POINTWISE_MODE, 0)                                             \
    X(DNN_FUNCTION_DTYPE, CUDNN_ATTR_POINTWISE_MATH_PREC, 1)                                       \
    X(DNN_APPLY, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, 13)                                 \
    X(DNN_APPLY_FUNCTION, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, 750)                       \
    X(DNN_APPLY_INPUT, CUDNN_ATTR_OPERATION_POINTWISE_XDESC, 751)                                  \
    X(DNN_APPLY_ADDEND, CUDNN_ATTR_OPERATION_POINTWISE_BDESC, 752)                                 \
    X(DNN_APPLY_OUTPUT, CUDNN_ATTR_OPERATION_POINTWISE_YDESC, 753)                                 \
    X(DNN_APPLY_INPUT_SCALE, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 754)                           \
    X(DNN_APPLY_ADDEND_SCALE, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 755)                          \
    X(DNN_GRAPH, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, 15)                                      \
    X(DNN_GRAPH_HANDLE, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, 800)                                     \
    X(DNN_GRAPH_OPERATIONS, CUDNN_ATTR_OPERATIONGRAPH_OPS, 801)                                    \
    X(DNN_SEARCH, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, 4)                                          \
    X(DNN_SEARCH_MODE, CUDNN_ATTR_ENGINEHEUR_MODE, 200)                                            \
    X(DNN_SEARCH_GRAPH, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, 201)                                \
    X(DNN_SEARCH_RESULTS, CUDNN_ATTR_ENGINEHEUR_RESULTS, 202)                                      \
    X(DNN_SETTING, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 3)                                          \
    X(DNN_SETTING_ENGINE, CUDNN_ATTR_ENGINECFG_ENGINE, 300)                                        \
    X(DNN_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 2)                                              \
    X(DNN_ENGINE_NUMBER, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, 1301)                                     \
    X(DNN_ENGINE_NUMERICS, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, 1303)                                 \
    X(DNN_ENGINE_BEHAVIOR, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, 1305)                                  \
    X(DNN_USES_TENSOR_CORES, CUDNN_NUMERICAL_NOTE_TENSOR_CORE, 0)                                  \
    X(DNN_ROUNDS_INPUTS, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, 1)                              \
    X(DNN_ROUNDS_SUMS, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, 2)                        \
    X(DNN_USES_FFT, CUDNN_NUMERICAL_NOTE_FFT, 3)                                                   \
    X(DNN_VARIES, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, 4)                                        \
    X(DNN_USES_WINOGRAD, CUDNN_NUMERICAL_NOTE_WINOGRAD, 5)                                         \
    X(DNN_USES_LARGE_WINOGRAD, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13, 8)                        \
    X(DNN_COMPILES, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION, 0)                                    \
    X(DNN_PLAN, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, 5)                                        \
    X(DNN_PLAN_HANDLE, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, 400)                                      \
    X(DNN_PLAN_SETTING, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, 401)                              \
    X(DNN_PLAN_WORKSPACE, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 402)                           \
    X(DNN_PACK, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, 16)                                         \
    X(DNN_PACK_NUMBERS, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, 1000)                                  \
    X(DNN_PACK_POINTERS, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, 1001)                              \
    X(DNN_PACK_WORKSPACE, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, 1003)

/* Our name, the header's name, the result, and the parameters. */
#define DNN_FUNCTIONS(X)                                                                           \
    X(cuda_version, cudnnGetCudartVersion, size_t, void)                                           \
    X(create, cudnnCreate, DnnStatus, DnnHandle *)                                                 \
    X(destroy, cudnnDestroy, DnnStatus, DnnHandle)                                                 \
    X(set_stream, cudnnSetStream, DnnStatus, DnnHandle, CudaStream)                                \
    X(object_create, cudnnBackendCreateDescriptor, DnnStatus, unsigned, DnnObject *)               \
    X(object_destroy, cudnnBackendDestroyDescriptor, DnnStatus, DnnObject)                         \
    X(set, cudnnBackendSetAttribute, DnnStatus, DnnObject, unsigned, unsigned, int64_t,            \
      const void *)                                                                                \
    X(get, cudnnBackendGetAttribute, DnnStatus, DnnObject, unsigned, unsigned, int64_t, int64_t *, \
      void *)                                                                                      \
    X(finish, cudnnBackendFinalize, DnnStatus, DnnObject)                                          \
    X(execute, cudnnBackendExecute, DnnStatus, DnnHandle, DnnObject, DnnObject)

enum { DNN_CONSTANTS(DECLARE_CONSTANT) };

typedef struct {
    DNN_FUNCTIONS(DECLARE_FUNCTION)
    DnnHandle handle;
} Dnn;

/* Fills in the functions, but not the handle. Fails unless the whole library is there. */
bool dnn_find(Dnn *dnn);

/* Objects that are destroyed together. It is a reference-counted box. */
typedef struct {
    const Dnn *dnn;
    GPtrArray *objects;
} DnnScope;

DnnScope *dnn_scope_new(const Dnn *dnn);
void dnn_scope_release(DnnScope *scope);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DnnScope, dnn_scope_release)

typedef struct {
    unsigned name;
    unsigned type;
    int64_t count; /* 0 leaves it unset */
    const void *values;
} DnnAttribute;

/* An object for the library to fill in, or NULL. */
DnnObject dnn_blank(DnnScope *scope, unsigned kind);

/* A finished object, or NULL. An attribute that is a NULL object makes it fail. */
DnnObject dnn_make(DnnScope *scope, unsigned kind, const DnnAttribute *attributes, size_t count);

#define DNN_MAKE(scope, kind, ...)                                                                 \
    dnn_make(scope, kind, (const DnnAttribute[]){__VA_ARGS__},                                     \
             sizeof((const DnnAttribute[]){__VA_ARGS__}) / sizeof(DnnAttribute))

/* cudnn_graph.c: the operations of a convolution, in an order that ready kernels exist for. Each
 * tensor's number is 1 + its role. With a bias there is always a residual, though it may be scaled
 * by 0 and never read. Returns how many operations there are; 0 if the library has no such form. */
enum { MOST_OPERATIONS = 4 };
int dnn_describe(DnnScope *scope, const LibraryCall *call,
                 DnnObject operations[static MOST_OPERATIONS]);

#endif

/* The part of the CUDA Driver API that devplan uses, declared here so that building needs no
 * toolkit and starting needs no driver. A test compares it with cuda.h. */
#ifndef DP_RUNTIME_CUDA_DRIVER_H
#define DP_RUNTIME_CUDA_DRIVER_H

#include <devplan/diagnostics.h>

#define CUDA_DRIVER_LIBRARY "libcuda.so.1"

typedef unsigned CudaResult;
typedef unsigned long long CudaAddress;
typedef struct CUctx_st *CudaContext;
typedef struct CUstream_st *CudaStream;
typedef struct CUevent_st *CudaEvent;
typedef struct CUmod_st *CudaModule;
typedef struct CUfunc_st *CudaFunction;
typedef struct CUgraph_st *CudaGraph;
typedef struct CUgraphNode_st *CudaNode;
typedef struct CUgraphExec_st *CudaInstance;
typedef struct CUgreenCtx_st *CudaGreenContext;
typedef struct CUdevResourceDesc_st *CudaResourceSet;

/* Pointers to these stand for pointers to cuda.h's structs, which are named below. */
typedef struct {
    CudaFunction function;
    unsigned grid[3];
    unsigned block[3];
    unsigned shared_bytes;
    void **parameters;
    void *unused[3];
} CudaKernelNode;
typedef struct {
    unsigned verdict;
    CudaNode culprits[2];
} CudaUpdateResult;
typedef struct {
    uint64_t opaque[32]; /* with room to spare */
} CudaResource;
typedef struct {
    uint64_t name;
    int value[16];
} CudaAttribute;
typedef struct {
    unsigned grid[3];
    unsigned block[3];
    unsigned shared_bytes;
    CudaStream stream;
    const CudaAttribute *attributes;
    unsigned attribute_count;
} CudaLaunchConfig;
typedef struct {
    unsigned char from_port, to_port, type, unused[5];
} CudaEdge;
typedef const struct CUlaunchConfig_st *CudaLaunchConfigPointer;
typedef const struct CUgraphEdgeData_st *CudaEdgePointer;
typedef const struct CUDA_KERNEL_NODE_PARAMS_v2_st *CudaKernelNodePointer;
typedef struct CUgraphExecUpdateResultInfo_st *CudaUpdateResultPointer;
typedef struct CUdevResource_st *CudaResourcePointer;

/* Our name, cuda.h's name, and the value. */
#define DRIVER_CONSTANTS(X)                                                                        \
    X(DRIVER_SUCCESS, CUDA_SUCCESS, 0)                                                             \
    X(DRIVER_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)                                           \
    X(DRIVER_NOT_INITIALIZED, CUDA_ERROR_NOT_INITIALIZED, 3)                                       \
    X(DRIVER_CAPTURE_IMPLICIT, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)                            \
    X(DRIVER_UNIFIED_ADDRESSING, CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 41)                       \
    X(DRIVER_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                   \
    X(DRIVER_CAPABILITY_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                   \
    X(DRIVER_STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING, 1)                                       \
    X(DRIVER_EVENT_DISABLE_TIMING, CU_EVENT_DISABLE_TIMING, 2)                                     \
    X(DRIVER_CAPTURE_NONE, CU_STREAM_CAPTURE_STATUS_NONE, 0)                                       \
    X(DRIVER_CAPTURE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                   \
    X(DRIVER_HOST_PORTABLE, CU_MEMHOSTALLOC_PORTABLE, 1)                                           \
    X(DRIVER_HOST_MAPPED, CU_MEMHOSTALLOC_DEVICEMAP, 2)                                            \
    X(DRIVER_PIN_PORTABLE, CU_MEMHOSTREGISTER_PORTABLE, 1)                                         \
    X(DRIVER_JIT_ERROR_LOG, CU_JIT_ERROR_LOG_BUFFER, 5)                                            \
    X(DRIVER_JIT_ERROR_LOG_SIZE, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)

#define DRIVER_CAPTURE_CONSTANTS(X)                                                                \
    X(DRIVER_MULTIPROCESSORS, CU_DEV_RESOURCE_TYPE_SM, 1)                                          \
    X(DRIVER_GREEN_DEFAULT_STREAM, CU_GREEN_CTX_DEFAULT_STREAM, 1)

#define DRIVER_OVERLAP_CONSTANTS(X)                                                                \
    X(DRIVER_MAY_OVERLAP, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6)                \
    X(DRIVER_PROGRAMMATIC_PORT, CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 1)                         \
    X(DRIVER_PROGRAMMATIC_EDGE, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC, 1)

/* Our name, cuda.h's name, the suffix of its symbol, and the parameters. */
#define DRIVER_FUNCTIONS(X)                                                                        \
    X(init, cuInit, "", unsigned)                                                                  \
    X(version, cuDriverGetVersion, "", int *)                                                      \
    X(error_name, cuGetErrorName, "", CudaResult, const char **)                                   \
    X(error_text, cuGetErrorString, "", CudaResult, const char **)                                 \
    X(card_count, cuDeviceGetCount, "", int *)                                                     \
    X(card_get, cuDeviceGet, "", int *, int)                                                       \
    X(card_attribute, cuDeviceGetAttribute, "", int *, unsigned, int)                              \
    X(card_reaches, cuDeviceCanAccessPeer, "", int *, int, int)                                    \
    X(context_reach, cuCtxEnablePeerAccess, "", CudaContext, unsigned)                             \
    X(context_retain, cuDevicePrimaryCtxRetain, "", CudaContext *, int)                            \
    X(context_release, cuDevicePrimaryCtxRelease, "_v2", int)                                      \
    X(context_push, cuCtxPushCurrent, "_v2", CudaContext)                                          \
    X(context_pop, cuCtxPopCurrent, "_v2", CudaContext *)                                          \
    X(swap_capture_mode, cuThreadExchangeStreamCaptureMode, "", unsigned *)                        \
    X(stream_create, cuStreamCreate, "", CudaStream *, unsigned)                                   \
    X(stream_destroy, cuStreamDestroy, "_v2", CudaStream)                                          \
    X(stream_wait, cuStreamSynchronize, "", CudaStream)                                            \
    X(stream_follow, cuStreamWaitEvent, "", CudaStream, CudaEvent, unsigned)                       \
    X(stream_context, cuStreamGetCtx, "", CudaStream, CudaContext *)                               \
    X(stream_capturing, cuStreamIsCapturing, "", CudaStream, unsigned *)                           \
    X(event_create, cuEventCreate, "", CudaEvent *, unsigned)                                      \
    X(event_destroy, cuEventDestroy, "_v2", CudaEvent)                                             \
    X(event_record, cuEventRecord, "", CudaEvent, CudaStream)                                      \
    X(event_wait, cuEventSynchronize, "", CudaEvent)                                               \
    X(event_elapsed, cuEventElapsedTime, "", float *, CudaEvent, CudaEvent)                        \
    X(memory_allocate, cuMemAlloc, "_v2", CudaAddress *, size_t)                                   \
    X(memory_info, cuMemGetInfo, "_v2", size_t *, size_t *)                                        \
    X(memory_free, cuMemFree, "_v2", CudaAddress)                                                  \
    X(pinned_allocate, cuMemHostAlloc, "", void **, size_t, unsigned)                              \
    X(pinned_free, cuMemFreeHost, "", void *)                                                      \
    X(pin, cuMemHostRegister, "_v2", void *, size_t, unsigned)                                     \
    X(unpin, cuMemHostUnregister, "", void *)                                                      \
    X(copy, cuMemcpyAsync, "", CudaAddress, CudaAddress, size_t, CudaStream)                       \
    X(module_load, cuModuleLoadDataEx, "", CudaModule *, const void *, unsigned, unsigned *,       \
      void **)                                                                                     \
    X(module_unload, cuModuleUnload, "", CudaModule)                                               \
    X(module_function, cuModuleGetFunction, "", CudaFunction *, CudaModule, const char *)          \
    X(launch, cuLaunchKernel, "", CudaFunction, unsigned, unsigned, unsigned, unsigned, unsigned,  \
      unsigned, unsigned, CudaStream, void **, void **)

/* Drivers before CUDA 12 lack some of these, and do without graphs. */
#define DRIVER_GRAPH_FUNCTIONS(X)                                                                  \
    X(graph_create, cuGraphCreate, "", CudaGraph *, unsigned)                                      \
    X(graph_add_kernel, cuGraphAddKernelNode, "_v2", CudaNode *, CudaGraph, const CudaNode *,      \
      size_t, CudaKernelNodePointer)                                                               \
    X(graph_destroy, cuGraphDestroy, "", CudaGraph)                                                \
    X(instance_create, cuGraphInstantiate, "WithFlags", CudaInstance *, CudaGraph,                 \
      unsigned long long)                                                                          \
    X(instance_destroy, cuGraphExecDestroy, "", CudaInstance)                                      \
    X(instance_set_kernel, cuGraphExecKernelNodeSetParams, "_v2", CudaInstance, CudaNode,          \
      CudaKernelNodePointer)                                                                       \
    X(instance_update, cuGraphExecUpdate, "_v2", CudaInstance, CudaGraph, CudaUpdateResultPointer) \
    X(instance_launch, cuGraphLaunch, "", CudaInstance, CudaStream)

/* Drivers before CUDA 12.4 have no green contexts, and capture nothing. */
#define DRIVER_CAPTURE_FUNCTIONS(X)                                                                \
    X(card_resource, cuDeviceGetDevResource, "", int, CudaResourcePointer, unsigned)               \
    X(resource_set_create, cuDevResourceGenerateDesc, "", CudaResourceSet *, CudaResourcePointer,  \
      unsigned)                                                                                    \
    X(green_create, cuGreenCtxCreate, "", CudaGreenContext *, CudaResourceSet, int, unsigned)      \
    X(green_destroy, cuGreenCtxDestroy, "", CudaGreenContext)                                      \
    X(green_as_context, cuCtxFromGreenCtx, "", CudaContext *, CudaGreenContext)                    \
    X(capture_begin, cuStreamBeginCapture, "_v2", CudaStream, unsigned)                            \
    X(capture_state, cuStreamGetCaptureInfo_v2, "", CudaStream, unsigned *, uint64_t *,            \
      CudaGraph *, const CudaNode **, size_t *)                                                    \
    X(capture_end, cuStreamEndCapture, "", CudaStream, CudaGraph *)

/* With a driver before CUDA 12.3, no kernel overlaps the one before it. */
#define DRIVER_OVERLAP_FUNCTIONS(X)                                                                \
    X(launch_with, cuLaunchKernelEx, "", CudaLaunchConfigPointer, CudaFunction, void **, void **)  \
    X(graph_add_edges, cuGraphAddDependencies_v2, "", CudaGraph, const CudaNode *,                 \
      const CudaNode *, CudaEdgePointer, size_t)

#define DRIVER_ENUMERATOR(name, official, value) name = (value),
enum {
    DRIVER_CONSTANTS(DRIVER_ENUMERATOR) DRIVER_CAPTURE_CONSTANTS(DRIVER_ENUMERATOR)
        DRIVER_OVERLAP_CONSTANTS(DRIVER_ENUMERATOR)
};
#undef DRIVER_ENUMERATOR

#define DRIVER_MEMBER(name, official, suffix, ...) CudaResult (*(name))(__VA_ARGS__);
typedef struct {
    DRIVER_FUNCTIONS(DRIVER_MEMBER)
    DRIVER_GRAPH_FUNCTIONS(DRIVER_MEMBER)
    DRIVER_CAPTURE_FUNCTIONS(DRIVER_MEMBER)
    DRIVER_OVERLAP_FUNCTIONS(DRIVER_MEMBER)
    bool has_graphs;
    bool has_capture;
    bool has_overlap;
    bool is_inherited; /* it did not start, since the parent of this process had started it */
} CudaDriver;
#undef DRIVER_MEMBER

/* Loads and starts the driver, which then stays loaded. Returns NULL, or why it cannot be used, for
 * g_free(). */
char *driver_start(CudaDriver *driver, const char *library);

/* "out of memory (CUDA_ERROR_OUT_OF_MEMORY)", for g_free(). */
char *driver_explain(const CudaDriver *driver, CudaResult result);

#endif

/* A graph of generated kernels is built node by node. One that calls a library is captured. */
#include "runtime/cuda/graph.h"

#include "runtime/cuda/launch.h"

typedef struct {
    CudaGraph graph; /* kept for its nodes, by which those of the instance are named */
    CudaInstance instance;
    bool is_captured;
    uint32_t count;
    CudaNode nodes[]; /* by launch; NULL for a library's, which may be any number of nodes */
} RecordedGraph;

static bool add_node(const CudaDriver *driver, RecordedGraph *recording, const Launch *launches,
                     uint32_t index) {
    static const CudaEdge PROGRAMMATIC = {DRIVER_PROGRAMMATIC_PORT,
                                          .type = DRIVER_PROGRAMMATIC_EDGE};
    LaunchDescription description;
    if (cuda_describe_launch(driver, &launches[index], &description) != DRIVER_SUCCESS)
        return false;
    CudaNode *node = &recording->nodes[index];
    bool overlaps = index && description.overlaps;
    const CudaNode *awaited = index && !overlaps ? node - 1 : NULL;
    return driver->graph_add_kernel(node, recording->graph, awaited, awaited != NULL,
                                    (CudaKernelNodePointer)&description.node) == DRIVER_SUCCESS &&
           (!overlaps ||
            driver->graph_add_edges(recording->graph, node - 1, node,
                                    (CudaEdgePointer)&PROGRAMMATIC, 1) == DRIVER_SUCCESS);
}

static bool record_by_nodes(const CudaDriver *driver, RecordedGraph *recording,
                            const Launch *launches) {
    CudaGraph graph = NULL;
    if (driver->graph_create(&graph, 0) != DRIVER_SUCCESS)
        return false;
    recording->graph = graph;
    for (uint32_t i = 0; i < recording->count; i++)
        if (!add_node(driver, recording, launches, i))
            return false;
    return true;
}

typedef struct {
    const Cuda *cuda;
    const Capture *capture;
    const Launch *launches;
    uint32_t count;
    CudaNode *nodes; /* filled in, unless it is NULL */
} CapturedRun;

static bool queue_run(const void *data, CudaStream stream) {
    const CapturedRun *run = data;
    for (uint32_t i = 0; i < run->count; i++) {
        if (cuda_launch_on(run->cuda, stream, &run->launches[i]) != DRIVER_SUCCESS)
            return false;
        if (run->nodes && run->launches[i].library == LIBRARY_NONE)
            run->nodes[i] = capture_latest_node(run->capture);
    }
    return true;
}

/* The libraries are locked. Returns NULL if that fails. */
static CudaGraph capture_run(const Cuda *cuda, const Launch *launches, uint32_t count,
                             CudaNode *nodes) {
    CapturedRun run = {cuda, libraries_capture(cuda->libraries), launches, count, nodes};
    return run.capture ? capture_graph(run.capture, queue_run, &run) : NULL;
}

static bool record_by_capture(const Cuda *cuda, RecordedGraph *recording, const Launch *launches) {
    libraries_lock(cuda->libraries);
    recording->graph = capture_run(cuda, launches, recording->count, recording->nodes);
    libraries_unlock(cuda->libraries);
    return recording->graph;
}

void cuda_free_graph(Backend *backend, void *graph) {
    const Cuda *cuda = (Cuda *)backend;
    g_autofree RecordedGraph *recording = graph;
    if (!recording->graph || !cuda_enter(cuda, NULL))
        return;
    if (recording->instance)
        cuda->driver.instance_destroy(recording->instance);
    cuda_leave(cuda, cuda->driver.graph_destroy(recording->graph));
}

void *cuda_record_graph(Backend *backend, const Launch *launches, uint32_t count) {
    const Cuda *cuda = (Cuda *)backend;
    if (!cuda_enter(cuda, NULL))
        return NULL;
    RecordedGraph *recording = g_malloc0(sizeof *recording + count * sizeof(CudaNode));
    recording->count = count;
    for (uint32_t i = 0; i < count; i++)
        recording->is_captured |= launches[i].library != LIBRARY_NONE;
    bool recorded = recording->is_captured ? record_by_capture(cuda, recording, launches)
                                           : record_by_nodes(&cuda->driver, recording, launches);
    CudaInstance instance = NULL;
    if (recorded && cuda->driver.instance_create(&instance, recording->graph, 0) == DRIVER_SUCCESS)
        recording->instance = instance;
    cuda_leave(cuda, DRIVER_SUCCESS);
    if (recording->instance)
        return recording;
    cuda_free_graph(backend, recording);
    return NULL;
}

/* In the context that the nodes were made in. */
static bool update_nodes(const CudaDriver *driver, const RecordedGraph *recording,
                         const Launch *launches, const bool *changed) {
    for (uint32_t i = 0; i < recording->count; i++) {
        LaunchDescription description;
        if (changed[i] &&
            (cuda_describe_launch(driver, &launches[i], &description) != DRIVER_SUCCESS ||
             driver->instance_set_kernel(recording->instance, recording->nodes[i],
                                         (CudaKernelNodePointer)&description.node) !=
                 DRIVER_SUCCESS))
            return false;
    }
    return true;
}

/* What a library made of its arguments is its own secret, so it is asked again. */
static bool update_by_capture(const Cuda *cuda, const RecordedGraph *recording,
                              const Launch *launches) {
    CudaGraph graph = capture_run(cuda, launches, recording->count, NULL);
    if (!graph)
        return false;
    CudaUpdateResult verdict;
    CudaResult result =
        cuda->driver.instance_update(recording->instance, graph, (CudaUpdateResultPointer)&verdict);
    cuda->driver.graph_destroy(graph);
    return result == DRIVER_SUCCESS;
}

/* The libraries are locked. */
static bool update_captured(const Cuda *cuda, const RecordedGraph *recording,
                            const Launch *launches, const bool *changed) {
    for (uint32_t i = 0; i < recording->count; i++)
        if (changed[i] && !recording->nodes[i])
            return update_by_capture(cuda, recording, launches);
    const Capture *capture = libraries_capture(cuda->libraries);
    if (!capture_enter(capture))
        return false;
    bool updated = update_nodes(&cuda->driver, recording, launches, changed);
    capture_leave(capture);
    return updated;
}

bool cuda_update_graph(Backend *backend, void *graph, const Launch *launches, const bool *changed) {
    const Cuda *cuda = (Cuda *)backend;
    const RecordedGraph *recording = graph;
    if (!cuda_enter(cuda, NULL))
        return false;
    libraries_lock(cuda->libraries);
    bool updated = recording->is_captured
                       ? update_captured(cuda, recording, launches, changed)
                       : update_nodes(&cuda->driver, recording, launches, changed);
    libraries_unlock(cuda->libraries);
    cuda_leave(cuda, DRIVER_SUCCESS);
    return updated;
}

bool cuda_launch_graph(Backend *backend, void *graph, DpDiagnostics *diagnostics) {
    const Cuda *cuda = (Cuda *)backend;
    const RecordedGraph *recording = graph;
    if (!cuda_enter(cuda, diagnostics))
        return false;
    libraries_lock(cuda->libraries);
    CudaResult result = cuda->driver.instance_launch(recording->instance, cuda->stream);
    libraries_unlock(cuda->libraries);
    return cuda_check(cuda, cuda_leave(cuda, result), "launching a graph", diagnostics);
}

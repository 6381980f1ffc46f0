#include "runtime/cuda/capture.h"

#include <glib.h>

static bool create_context(Capture *capture, int card) {
    const CudaDriver *driver = capture->driver;
    CudaResource multiprocessors = {0};
    CudaResourcePointer resource = (CudaResourcePointer)&multiprocessors;
    CudaResourceSet all = NULL;
    CudaGreenContext green = NULL;
    if (driver->card_resource(card, resource, DRIVER_MULTIPROCESSORS) != DRIVER_SUCCESS ||
        driver->resource_set_create(&all, resource, 1) != DRIVER_SUCCESS ||
        driver->green_create(&green, all, card, DRIVER_GREEN_DEFAULT_STREAM) != DRIVER_SUCCESS)
        return false;
    capture->green = green;
    return driver->green_as_context(&capture->context, green) == DRIVER_SUCCESS;
}

static bool create_stream(Capture *capture) {
    if (!capture_enter(capture))
        return false;
    CudaStream stream = NULL;
    if (capture->driver->stream_create(&stream, DRIVER_STREAM_NON_BLOCKING) == DRIVER_SUCCESS)
        capture->stream = stream;
    capture_leave(capture);
    return capture->stream;
}

Capture *capture_new(const CudaDriver *driver, int card) {
    Capture *capture = g_new0(Capture, 1);
    capture->driver = driver;
    if (!driver->has_capture || !create_context(capture, card) || !create_stream(capture))
        g_clear_pointer(&capture, capture_free);
    return capture;
}

void capture_free(Capture *capture) {
    if (capture->stream)
        capture->driver->stream_destroy(capture->stream);
    if (capture->green)
        capture->driver->green_destroy(capture->green);
    g_free(capture);
}

bool capture_enter(const Capture *capture) {
    return capture->driver->context_push(capture->context) == DRIVER_SUCCESS;
}

void capture_leave(const Capture *capture) {
    CudaContext popped = NULL;
    capture->driver->context_pop(&popped);
}

/* The capture is relaxed so that it forbids nothing to the process's other threads. */
CudaGraph capture_graph(const Capture *capture, Queueing *queue, const void *data) {
    const CudaDriver *driver = capture->driver;
    if (driver->capture_begin(capture->stream, DRIVER_CAPTURE_RELAXED) != DRIVER_SUCCESS)
        return NULL;
    bool whole = queue(data, capture->stream);
    CudaGraph graph = NULL;
    if (driver->capture_end(capture->stream, &graph) != DRIVER_SUCCESS)
        return NULL;
    if (!whole)
        driver->graph_destroy(g_steal_pointer(&graph));
    return graph;
}

CudaNode capture_latest_node(const Capture *capture) {
    unsigned status = 0;
    const CudaNode *leaves = NULL;
    size_t count = 0;
    CudaResult result =
        capture->driver->capture_state(capture->stream, &status, NULL, NULL, &leaves, &count);
    return result == DRIVER_SUCCESS && count == 1 ? leaves[0] : NULL;
}

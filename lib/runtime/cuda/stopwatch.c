#include "runtime/cuda/stopwatch.h"

#include <math.h>

bool stopwatch_init(Stopwatch *stopwatch) {
    const CudaDriver *driver = stopwatch->driver;
    return !driver->stream_create(&stopwatch->stream, DRIVER_STREAM_NON_BLOCKING) &&
           !driver->event_create(&stopwatch->ends[0], 0) &&
           !driver->event_create(&stopwatch->ends[1], 0);
}

void stopwatch_clear(Stopwatch *stopwatch) {
    for (int i = 0; i < 2 && stopwatch->ends[i]; i++)
        stopwatch->driver->event_destroy(stopwatch->ends[i]);
    if (stopwatch->stream)
        stopwatch->driver->stream_destroy(stopwatch->stream);
}

bool stopwatch_try(const Stopwatch *stopwatch, Queueing *queue, const void *data) {
    bool queued = queue(data, stopwatch->stream);
    return stopwatch->driver->stream_wait(stopwatch->stream) == DRIVER_SUCCESS && queued;
}

/* The first launch uploads the graph, and keeps the card busy while the second is queued. */
static float time_instance(const Stopwatch *stopwatch, CudaInstance instance) {
    const CudaDriver *driver = stopwatch->driver;
    CudaResult result = DRIVER_SUCCESS;
    for (int i = 0; i < 2; i++) {
        result |= driver->instance_launch(instance, stopwatch->stream);
        result |= driver->event_record(stopwatch->ends[i], stopwatch->stream);
    }
    float milliseconds = 0;
    result |= driver->stream_wait(stopwatch->stream);
    result |= driver->event_elapsed(&milliseconds, stopwatch->ends[0], stopwatch->ends[1]);
    return result == DRIVER_SUCCESS ? milliseconds : INFINITY;
}

typedef struct {
    Queueing *queue;
    const void *data;
    int count;
} Repetition;

static bool queue_repeatedly(const void *data, CudaStream stream) {
    const Repetition *repetition = data;
    for (int i = 0; i < repetition->count; i++)
        if (!repetition->queue(repetition->data, stream))
            return false;
    return true;
}

float stopwatch_time(const Stopwatch *stopwatch, const Capture *capture, Queueing *queue,
                     const void *data, int repeats) {
    const CudaDriver *driver = stopwatch->driver;
    CudaGraph graph = capture_graph(capture, queue_repeatedly, &(Repetition){queue, data, repeats});
    if (!graph)
        return INFINITY;
    float milliseconds = INFINITY;
    CudaInstance instance = NULL;
    if (driver->instance_create(&instance, graph, 0) == DRIVER_SUCCESS) {
        milliseconds = time_instance(stopwatch, instance);
        driver->instance_destroy(instance);
    }
    driver->graph_destroy(graph);
    return milliseconds;
}

/* Times work on a stream of its own, as a graph would run it: without the cost of queueing it,
 * which for a library is more than many a kernel takes. Used in the card's context. */
#ifndef DP_RUNTIME_CUDA_STOPWATCH_H
#define DP_RUNTIME_CUDA_STOPWATCH_H

#include "runtime/cuda/capture.h"

typedef struct {
    const CudaDriver *driver;
    CudaStream stream;
    CudaEvent ends[2];
} Stopwatch;

/* `driver` is set, and the rest is zero. It must be cleared even if this fails. */
bool stopwatch_init(Stopwatch *stopwatch);
void stopwatch_clear(Stopwatch *stopwatch);

/* Runs the work once, which also makes the driver load its code. */
bool stopwatch_try(const Stopwatch *stopwatch, Queueing *queue, const void *data);

/* In milliseconds for all the repeats; INFINITY if it cannot be captured. */
float stopwatch_time(const Stopwatch *stopwatch, const Capture *capture, Queueing *queue,
                     const void *data, int repeats);

#endif

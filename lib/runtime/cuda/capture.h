/* Captures graphs where no other user of the card can be hurt by it.
 *
 * What a vendor's library launches can be learnt only by capturing a stream. But while any stream
 * of a context is capturing, in any mode, waiting for that context fails or crashes, and other
 * threads may wait for the primary context at any time. So devplan captures in a green context of
 * its own, which has all of the card's multiprocessors and shares the primary context's memory and
 * code. The graphs run on the queue like any others.
 *
 * Each function is called in the primary context, and by one thread at a time. */
#ifndef DP_RUNTIME_CUDA_CAPTURE_H
#define DP_RUNTIME_CUDA_CAPTURE_H

#include "runtime/cuda/driver.h"

typedef struct {
    const CudaDriver *driver;
    CudaGreenContext green;
    CudaContext context; /* the same, as other functions take it */
    CudaStream stream;   /* runs nothing */
} Capture;

/* NULL if the driver or the card has no green contexts. Borrows `driver`. */
Capture *capture_new(const CudaDriver *driver, int card);
void capture_free(Capture *capture);

/* Between these two the green context is current. */
bool capture_enter(const Capture *capture);
void capture_leave(const Capture *capture);

/* Puts work on `stream`. Any other stream that it uses must be of the green context too. */
typedef bool Queueing(const void *data, CudaStream stream);

/* NULL if `queue` or the driver fails. */
CudaGraph capture_graph(const Capture *capture, Queueing *queue, const void *data);

/* For `queue`: the node that its latest kernel became, or NULL. */
CudaNode capture_latest_node(const Capture *capture);

#endif

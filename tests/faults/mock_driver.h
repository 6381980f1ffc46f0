/* A mock of the CUDA driver, which asks the saboteur, and fails the test if it is misused. */
#ifndef DP_TESTS_FAULTS_MOCK_DRIVER_H
#define DP_TESTS_FAULTS_MOCK_DRIVER_H

#include "runtime/cuda/driver.h"

#include <devplan/executable.h>

/* Skips the test if this build cannot mock the driver. Call it before allocating anything. */
void mock_driver_require(void);

/* From now on CUDA devices are opened on the mock, which runs the host code of `executable` for its
 * kernels. NULL ends that. */
void mock_driver_install(const DpExecutable *executable);

typedef struct {
    bool is_callers_turn; /* the test plays the program around devplan, which may capture */
    bool has_twin;        /* there is a second card */
    bool reaches_twin;
    unsigned peer_accesses; /* that have been enabled */
    bool lacks_green_contexts;
    bool lacks_overlap;
    unsigned overlaps;          /* launches and edges of graphs that were programmatic */
    float library_milliseconds; /* that a library's call takes. A kernel takes 1 */
    unsigned library_calls;     /* that have run */
    size_t bytes;               /* of its memory that are taken, with the rounding to pages */
    size_t most_bytes;
    size_t total_bytes; /* that it says it has */
} MockCard;

extern MockCard mock_card;

/* For a mock of a library. The call takes time, and computes nothing. */
void mock_driver_queue_library_call(CudaStream stream);

#endif

/* The thresholds at which kernels are made or run in another way. The planner's cost model predicts
 * those choices without linking the code that makes them, so both read the numbers here. */
#ifndef DP_SUPPORT_TUNING_H
#define DP_SUPPORT_TUNING_H

#include "support/dtype.h"

/* Fusion. A kernel's weight is about its instructions, and its limit bounds compile time and
 * recursion. */
enum {
    MAX_KERNEL_WEIGHT = 256,
    /* Lanes do better to go across rows that are no longer than this. */
    SHORT_ROW = 8,
    MAX_ROW_PASSES = 4
};

/* Scheduling. */
enum {
    SHORTEST_HOST_DIVISION = 8,
    /* With fewer outputs than this, a thread for each leaves most of a GPU idle. */
    FEW_OUTPUTS = 4096,
    /* Some ten microseconds of work, which pays for waking a thread. */
    GRAIN_OPERATIONS = 1 << 15
};

/* A tile of a contraction on the host has so many rows of so many bytes. A thread takes a column of
 * several, because packing the right factor for them costs as much as one or two. */
enum { TILE_ROWS = 6, TILE_BYTES = 256, MOST_SHARING_TILES = 8 };

static inline unsigned host_tile_columns(DpDType dtype) {
    size_t bytes = dp_dtype_size(dtype);
    return TILE_BYTES / (unsigned)(bytes < sizeof(float) ? sizeof(float) : bytes);
}

/* Below these counts of multiplications, calling a library costs more than it saves. */
enum { LEAST_HOST_WORK = 1 << 16, LEAST_CUDA_WORK = 1 << 19 };

#endif

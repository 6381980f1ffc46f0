/* A library call at the sizes of one launch, and the forms in which libraries want it. */
#ifndef DP_RUNTIME_LIBRARY_WORK_H
#define DP_RUNTIME_LIBRARY_WORK_H

#include "runtime/device/backend.h"

/* The first element of each tensor, or 0. */
typedef struct {
    Address of[ROLE_COUNT];
} Addresses;

Addresses library_call_addresses(const LibraryCall *call, const uint64_t *arguments);

size_t library_call_output_bytes(const LibraryCall *call);

/* A run may find that a bias or residual broadcasts, or that an image is all padding. */
bool library_call_is_plain(const LibraryCall *call);

/* The extents of a tensor of a convolution. */
void convolution_extents(const LibraryCall *convolution, OperandRole role,
                         int64_t extents[static CALL_MOST_RANK]);

enum { AXIS_OUTER, AXIS_INNER, AXIS_ROW, AXIS_COLUMN, AXIS_DEPTH, MATRIX_AXES };

/* Two levels of batch over left (row, depth) * right (depth, column). The output's columns are
 * adjacent, and the bias runs along them. Each matrix has a stride of 1 along one axis, and along
 * the other one that is no less than the first one's extent. */
typedef struct {
    int64_t extents[MATRIX_AXES];
    int64_t strides[ROLE_COUNT][MATRIX_AXES];
    OperandRole
        sources[ROLE_COUNT]; /* the library call's roles: its factors may have been swapped */
} Matrices;

/* Takes a matmul, or a convolution of kernel size 1 and no padding. Fails if it has no such form.
 */
bool library_call_as_matrices(const LibraryCall *call, Matrices *matrices);

#endif

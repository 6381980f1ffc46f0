/* How one launch reaches a card: as its generated kernel, or through a library. */
#ifndef DP_RUNTIME_CUDA_LAUNCH_H
#define DP_RUNTIME_CUDA_LAUNCH_H

#include "runtime/cuda/state.h"

/* `node` points into `parameters`, and those into a Launch. */
typedef struct {
    CudaKernelNode node;
    void *parameters[1 + MAX_KERNEL_ARGUMENTS];
    bool overlaps; /* see LoadedKernel */
} LaunchDescription;

/* The next three need the card's context to be the current one. */

/* Describes the generated kernel, and loads it if it has waited so far. */
CudaResult cuda_describe_launch(const CudaDriver *driver, const Launch *launch,
                                LaunchDescription *description);

/* Queues the generated kernel. It overlaps the one before it only in a graph, where that is known
 * to be a launch of the same call. On the queue, it could be anything of any thread. */
CudaResult cuda_launch_kernel(const CudaDriver *driver, CudaStream stream, const Launch *launch,
                              bool is_captured);

/* Queues the launch's library call, for which the libraries must be locked, or else its kernel. */
CudaResult cuda_launch_on(const Cuda *cuda, CudaStream stream, const Launch *launch);

/* The entries of the same names in BackendTable. */
bool cuda_launch(Backend *backend, const Launch *launch, DpDiagnostics *diagnostics);
Library cuda_choose_library(Backend *backend, const Launch *launch);

#endif

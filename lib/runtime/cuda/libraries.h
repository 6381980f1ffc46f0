/* One card's use of cuBLASLt and cuDNN. Each is opened by the first library call that is large
 * enough to want it. Used in the card's context, from any number of threads. */
#ifndef DP_RUNTIME_CUDA_LIBRARIES_H
#define DP_RUNTIME_CUDA_LIBRARIES_H

#include "runtime/cuda/capture.h"
#include "runtime/device/backend.h"

typedef struct Libraries Libraries;

/* Queues a launch's generated kernel. */
typedef CudaResult KernelLauncher(const CudaDriver *driver, CudaStream stream, const Launch *launch,
                                  bool is_captured);

/* Borrows `driver` and `account`. The queue must be idle when they are freed. */
Libraries *libraries_new(const CudaDriver *driver, int card, CudaStream queue,
                         KernelLauncher *launch_kernel, Account *account);
void libraries_free(Libraries *libraries);

/* Frees the workspaces, and forgets the algorithms that were chosen with them. The queue is idle,
 * no other thread uses the libraries, and no graph that names a workspace is launched afterwards.
 */
void libraries_shed(Libraries *libraries);

/* As `choose_library` in backend.h. */
Library libraries_choose(Libraries *libraries, const DpExecutable *executable,
                         const Launch *launch);

/* The lock is held for the next two, through a whole capture, and to launch a graph. All calls
 * share one workspace, so none may join the queue between the kernels of another. And cuDNN has
 * streams of its own, which stay in a capture until it ends. */
void libraries_lock(Libraries *libraries);
void libraries_unlock(Libraries *libraries);

/* Where their calls can be captured, or NULL. */
const Capture *libraries_capture(const Libraries *libraries);

/* `stream` is the queue, or that capture's. After a failure, the generated kernel can still do the
 * work. */
bool libraries_run(Libraries *libraries, const DpExecutable *executable, const Launch *launch,
                   CudaStream stream);

#endif

/* An executable's kernels on a card.
 *
 * The driver compiles PTX on one core, and one module at a time however many threads ask. Most of
 * that time would go to matmuls that a library then takes over. So each part of the PTX is a
 * module of its own, and one whose kernels all have a library call waits until it is needed.
 * None waits in a program with state, whose second call is likely to need them all. */
#ifndef DP_RUNTIME_CUDA_MODULES_H
#define DP_RUNTIME_CUDA_MODULES_H

#include "runtime/cuda/driver.h"
#include "runtime/format/executable.h"
#include "runtime/format/ptx.h"

typedef struct PtxParts PtxParts;

typedef struct {
    CudaFunction function;
    bool overlaps; /* it may start before the kernel ahead of it is done, and waits for that */
} LoadedKernel;

typedef struct {
    const DpExecutable *executable;
    PtxParts *parts;
    LoadedKernel *kernels; /* to be read through modules_kernel() */
} CudaCode;

/* Refuses PTX that is too new for the card or its driver, of which a module that waits would tell
 * only in the middle of a run. `name` is the device's. */
bool modules_suit(const CudaDriver *driver, int card, const char *name,
                  const DpExecutable *executable, DpDiagnostics *diagnostics);

/* The next three need the card's context to be the current one. */

/* Even after a failure, `*code` must be unloaded. What the compiler says is appended to `log`. */
CudaResult modules_load(const CudaDriver *driver, int card, const DpExecutable *executable,
                        CudaCode **code, GString *log);
void modules_unload(const CudaDriver *driver, CudaCode *code);

/* Gives a kernel, and loads it if it has waited so far. Safe on several threads. */
CudaResult modules_kernel(const CudaDriver *driver, const CudaCode *code, uint32_t kernel,
                          LoadedKernel *loaded);

#endif

/* Restates the loops of a map so that lanes have a long run of neighbours to read. None
 * of this changes the order of the output. */
#ifndef DP_KERNEL_LOOPS_H
#define DP_KERNEL_LOOPS_H

#include "kernel/kernel.h"

/* Where the body divides the last variable by a length, as a tile or a grouped convolution does,
 * makes two loops of it. The sizes must still be the stage's, whose factors are known. */
void kernel_split_last_axis(Kernel *kernel);

/* Makes one loop of nested reductions that step evenly through memory, and one of a very short last
 * axis and the one before it, or of a convolution's few columns. The loads must have flat offsets.
 */
void kernel_merge_short_loops(Kernel *kernel);

/* For a GPU's tiles: gives the groups of a convolution a loop of their own, and makes one loop of
 * the steps of its depth that are neighbours, as in a patch. The loads must have flat offsets. */
void kernel_restate_convolution(Kernel *kernel);

#endif

/* The buffer plan: which memory each stored tensor takes. */
#ifndef DP_KERNEL_BUFFERS_H
#define DP_KERNEL_BUFFERS_H

#include "kernel/graph/graph.h"

/* An arena is one storage for the temporaries of a straight run of code, in which those that are
 * never live together overlap. It takes one allocation, and gives the same addresses in each run.
 * But it outlives its tensors and has gaps, so separate storage can take less. */
typedef enum { STORAGE_IN_ARENAS, STORAGE_SEPARATE } StorageMode;

/* Lets each tensor that has a donor take its place, if nothing needs the donor afterwards. */
void graph_overwrite_donors(KernelGraph *graph);

/* Replaces each STEP_ALLOCATE by a place in some storage. */
void graph_plan_buffers(KernelGraph *graph, StorageMode mode);

#endif

/* A fused stage is computed where its reader is, and its operands stay in memory until then. So a
 * running sum that is fused keeps all its terms. This trades such fusion for memory. */
#ifndef DP_KERNEL_EARLY_H
#define DP_KERNEL_EARLY_H

#include "kernel/graph/graph.h"

/* Comes before fusion. Has each value stored where it is defined, if other kernels run before its
 * first reader. */
void graph_store_early(KernelGraph *graph);

#endif

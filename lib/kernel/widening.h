/* Finds the stages that widen a weight, such as the cast and scale of a quantised one. Fusion
 * computes them wherever they are read, however often, so that the weight stays small. */
#ifndef DP_KERNEL_WIDENING_H
#define DP_KERNEL_WIDENING_H

#include "kernel/graph/graph.h"

/* Sets `widens` for each stage. */
void graph_find_widenings(KernelGraph *graph);

#endif

/* With very few rows, a matmul on a GPU is quick beside a launch. So it computes its left factor,
 * such as a norm or a gate, by itself: that is its prologue. Every block repeats that work, which
 * would not pay for more rows, and no library does it. Each run decides from its sizes.
 *
 * A kernel that a library takes over is not compiled until it is needed, which stalls that run. So
 * unless few rows are certain or likely, it is left to the library for those too. */
#ifndef DP_KERNEL_PROLOGUE_H
#define DP_KERNEL_PROLOGUE_H

#include "kernel/fuse.h"

/* Makes the left factor of such a matmul `when(few rows, its expression, its load)`, and sets
 * `has_prologue` there and `is_prologue` for the stage that it loads. */
void graph_fuse_prologues(KernelGraph *graph, Fused *fused);

#endif

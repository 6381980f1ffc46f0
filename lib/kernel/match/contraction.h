/* Finds the matmul in a kernel, whichever operator it came from.
 *
 * A contraction is a sum of products that every element of a MAP needs. Its two factors are any
 * expressions, so a convolution is one too: its left factor is the padded image. */
#ifndef DP_KERNEL_MATCH_CONTRACTION_H
#define DP_KERNEL_MATCH_CONTRACTION_H

#include "kernel/axes.h"

typedef struct {
    const Expr *sum; /* a part of the body; the rest is the epilogue */
    const Expr *left;
    const Expr *right;
    Axes batch;   /* the axes that both factors depend on */
    Axes rows;    /* those that `right` does not depend on */
    Axes columns; /* those that only `right` depends on, which end with the kernel's last */
    Axes depth;   /* the variables of the sum */
} Contraction;

bool contraction_find(const Kernel *kernel, Contraction *contraction);

#endif

/* Finds a window that slides over an image with its channels last, and keeps them apart: that of a
 * depthwise convolution or of a pooling.
 *
 * A step of such a reduction reads the place `stride * i + dilation * k` of a row, less the
 * padding, where `i` is a loop variable of the kernel and `k` is that of the innermost reduction.
 * Neighbouring outputs therefore read many of the same places, and multiply them by the same
 * weights. */
#ifndef DP_KERNEL_MATCH_WINDOW_H
#define DP_KERNEL_MATCH_WINDOW_H

#include "kernel/axes.h"

typedef struct {
    const Expr *total; /* a part of the body; the rest is the epilogue */
    Axes rows;         /* the variables of all its reductions but the innermost */
    const Expr *row;   /* the innermost reduction */
    int64_t width;     /* its extent */
    int axis;          /* of the kernel, along which that slides */
    int64_t stride, dilation;
    const Expr *pixel; /* the part of a step that reads the image, or its padding */
    const Expr *load;  /* that one's load */
    const Expr *place; /* and its place in the row */
} SlidingWindow;

bool sliding_window_find(const Kernel *kernel, SlidingWindow *window);

/* The innermost reduction with one step as its body: step `k` of a row, for the output that is
 * `distance` further along the axis. Steps that read the same place share that part. */
const Expr *sliding_window_step(const SlidingWindow *window, const Expr *row, int64_t distance,
                                int64_t k);

/* How many places of a row are read for so many neighbouring outputs, at most. */
int64_t sliding_window_places(const SlidingWindow *window, int64_t outputs);

/* So many neighbouring outputs, for so many channels. */
typedef struct {
    unsigned length;
    unsigned lanes;
} StripShape;

/* The 32-bit registers that hold a strip's totals, and its pixels and weights of so many rows. */
int64_t sliding_window_registers(const SlidingWindow *window, StripShape strip, int64_t rows);

#endif

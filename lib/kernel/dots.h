/* A matmul of few rows on CUDA whose right factor is transposed: a set of dot products, whose time
 * is that of reading the factor. */
#ifndef DP_KERNEL_DOTS_H
#define DP_KERNEL_DOTS_H

#include "kernel/match/contraction.h"

enum { MOST_TEAM_COLUMNS = 16 };

/* A block makes some columns of one row. It has one team of threads or several. */
typedef struct {
    unsigned run;     /* the neighbouring steps of the depth that a thread takes at once */
    unsigned team;    /* the threads that divide the depth: whole warps */
    unsigned columns; /* of each team, which share its loads of the left factor */
} Dots;

Dots dots_choose(const Contraction *matmul);

/* Takes out of a product those factors that do not depend on `step`, and returns them, or NULL if
 * none is a reduction. The rest is then no longer rounded to 16 bits. */
const Expr *dots_take_scale(const Expr **product, const Expr *step);

static inline unsigned dots_block_columns(Dots dots) {
    return CUDA_BLOCK_THREADS / dots.team * dots.columns;
}

#endif

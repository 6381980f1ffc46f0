/* Fusion: a stage that need not be stored is computed inside the kernels that read it.
 * Whatever crosses devices is stored, so a kernel never spans two. */
#ifndef DP_KERNEL_FUSE_H
#define DP_KERNEL_FUSE_H

#include "kernel/match/attention.h"
#include "kernel/program.h"

/* A stored stage's expressions, which load from stored stages only. */
typedef struct {
    const Expr *body;
    const Expr *extra;
    bool is_library_call;
    const Stage *sole_reader; /* whose kernel has the one load of it, if nothing else needs it */

    /* See prologue.h. The conditions are sizes, or NULL for never. */
    const Expr *is_prologue;
    const Expr *has_prologue;
    const Expr *library_body; /* what it is without one, or NULL if that is `body` */
} Fused;

/* Gives an object to every stage that must be stored, starting from those that have one, and says
 * in each StageInfo what became of the stage. Returns a Fused by stage, for g_free(); its body is
 * NULL where there is no kernel. */
Fused *graph_fuse(KernelGraph *graph, KernelOptions options);

/* fuse_attention.c: comes first, since fusion alone would store both the scores and the weights.
 * Rewrites the last matmul of each attention so that it computes the scores and their
 * softmax itself, as match/attention.h describes. The stages that held those are left unread. */
void graph_fuse_attention(KernelGraph *graph);

/* Whether a kernel that stores `body` as `stage` would be scheduled as attention. `found` may be
 * NULL. */
bool attention_fits(const KernelGraph *graph, const Stage *stage, const Expr *body,
                    Attention *found);

#endif

/* Recognises the kernels that a vendor's library can stand for: see support/library_call.h. */
#ifndef DP_KERNEL_MATCH_LIBRARY_CALL_H
#define DP_KERNEL_MATCH_LIBRARY_CALL_H

#include "kernel/program.h"

/* A kernel that stores `body` as `stage`. Its reduction comes from `anchor`. */
typedef struct {
    const KernelGraph *graph;
    const Stage *stage;
    const Stage *anchor;
    const Expr *body;
    bool tf32;
    const Expr *declines; /* a size that says when the call is to be empty, or NULL */
} LibraryCandidate;

/* Whether a library can run it, and it may be large enough to gain by that. */
bool library_call_fits(LibraryCandidate candidate);

/* Gives the kernel of a candidate that fits its library call, and the arguments that this needs.
 * Returns the operand that the library does better to overwrite, or NULL. */
const Stage *library_call_attach(LibraryCandidate candidate, KernelTable *table,
                                 KernelCall *launch);

#endif

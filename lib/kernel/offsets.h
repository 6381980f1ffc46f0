/* Offsets for temporaries that share one storage. */
#ifndef DP_KERNEL_OFFSETS_H
#define DP_KERNEL_OFFSETS_H

#include "kernel/sizes/ranges.h"

typedef struct {
    const Expr *bytes;
    uint32_t first; /* the steps at which it is live, both included */
    uint32_t last;
    const Expr *offset;
} Temporary;

/* Gives offsets to temporaries, which are in order of `first`, and returns the size of the storage.
 * At any sizes, those that are live together do not overlap, and no offset falls as a size rises.
 * The layout is tightest at the sizes of `typical`. */
const Expr *offsets_assign(Temporary *temporaries, uint32_t count, Ranges *typical);

#endif

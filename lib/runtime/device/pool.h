/* Keeps a back end's freed memory for reuse. Safe to use from several threads at once.
 *
 * A block may be given back while queued work still uses it: whatever its next owner does with it
 * joins the same queue, and so comes later. Of the idle blocks of a size, the lowest is taken
 * first, so that a run which is repeated gets the same addresses, in whatever order it gave them
 * back. */
#ifndef DP_RUNTIME_DEVICE_POOL_H
#define DP_RUNTIME_DEVICE_POOL_H

#include "runtime/device/backend.h"

/* A pool keeps at most this much idle memory, plus twice the most that was ever in use at once. */
#define POOL_SPARE_BYTES ((size_t)256 << 20)

typedef struct Pool Pool;

typedef struct {
    Address address;
    size_t size;
    GQueue *peers;    /* the idle blocks of its class of sizes */
    GList class_link; /* while idle: among those, */
    GList age_link;   /* and among all of them */
} PoolBlock;

/* The pool borrows `backend`. All its blocks must be back before it is freed. */
Pool *pool_new(Backend *backend, MemoryKind kind);
void pool_free(Pool *pool);

/* While the budgets that were added come to more than 0, the pool rounds sizes no further than it
 * must, and frees idle blocks rather than hold more than their sum. */
void pool_add_budget(Pool *pool, size_t bytes);
void pool_remove_budget(Pool *pool, size_t bytes);

/* Returns a block of at least `size` bytes, which may be 0, with any contents; or NULL. */
PoolBlock *pool_take(Pool *pool, size_t size, DpDiagnostics *diagnostics);
void pool_give_back(Pool *pool, PoolBlock *block);

/* Whether `block` holds `size` bytes, and wastes no more than the pool would. */
bool pool_block_suits(const PoolBlock *block, size_t size);

/* The blocks that it ever asked the back end for. */
uint64_t pool_allocation_count(const Pool *pool);

/* The most that it ever held of the back end's memory, in use or idle. */
size_t pool_most_held(Pool *pool);

#endif

/* What the files of 16-bit attention share: the state of a block, which makes a tile of rows. */
#ifndef DP_LOWER_LLVM_HALF_TILE_H
#define DP_LOWER_LLVM_HALF_TILE_H

#include "lower/llvm/fragments.h"
#include "lower/llvm/queries.h"

enum { WARPS = CUDA_BLOCK_THREADS / WARP_THREADS, WARP_ROWS = HALF_TILE_ROWS / WARPS };

/* Of the keys, for a set of queries: some of them see those from the first bound to the second,
 * and from the third to the fourth all do, with no mask. */
enum { SEEN_FIRST, SEEN_END, PLAIN_FIRST, PLAIN_END, BOUNDS };

typedef struct {
    const Kernel *kernel;
    const Attention *attention;
    unsigned chunk; /* its keys */
    Span visited;   /* the keys that the block must visit */
    LLVMValueRef first_row;
    Buffer chunks;      /* shared: for each stage, keys and then values */
    Buffer warp_bounds; /* shared: (WARPS, BOUNDS) */
    ThreadArray bounds;
    ThreadArray turns; /* its warp's bounds, as numbers of chunks */
    Fragments queries;
    Fragments scores;
    Fragments weights;
    Fragments sums;
    ThreadArray scale; /* by which `scores` become exponents */
    ThreadArray is_lagging;
    /* These are by row. The maxima are exponents. */
    ThreadArray new_maxima; /* of this thread's new scores */
    ThreadArray row_maxima; /* never minus infinity, so that a hidden key's weight is 0, not NaN */
    ThreadArray totals;     /* of this thread's weights */
} HalfTile;

/* half_bounds.c. The block takes one turn for each chunk that it visits. */

/* Returns the keys that the block must visit. It waits for the whole block. */
Span find_bounds(Emitter *emitter, const HalfTile *tile);

/* Once those are in the tile: gives each warp its turns, and returns how many the block has. */
LLVMValueRef find_turns(Emitter *emitter, const HalfTile *tile);

/* Whether a warp's turn `number` is from its bound `first` up to the next. */
LLVMValueRef is_within(const Emitter *emitter, const HalfTile *tile, Phase warps,
                       LLVMValueRef number, unsigned first);

/* half_softmax.c: turns a warp's dots into weights, which are ready in the phase that it returns.
 */
Phase weigh_dots(Emitter *emitter, const HalfTile *tile, Phase phase, LLVMValueRef first_key,
                 LLVMValueRef is_plain);

static inline LLVMValueRef own_row(const Emitter *emitter, const HalfTile *tile, Phase phase,
                                   unsigned row) {
    LLVMValueRef warp = split_number(emitter, phase.thread, WARP_THREADS).row;
    LLVMValueRef first = size_plus(emitter, size_times(emitter, warp, WARP_ROWS),
                                   fragment_origin(emitter, phase).row);
    return size_plus(emitter, tile->first_row, past(emitter, first, row * FRAGMENT_BLOCK));
}

static inline LLVMValueRef own_column(const Emitter *emitter, Phase phase, unsigned block) {
    return past(emitter, fragment_origin(emitter, phase).column, block * FRAGMENT_BLOCK);
}

static inline LLVMValueRef to_int32(const Emitter *emitter, LLVMValueRef size) {
    return LLVMBuildTrunc(emitter->builder, size, register_type(emitter, DP_INT32), "");
}

static inline LLVMValueRef on_int32(const Emitter *emitter, ExprKind kind, LLVMValueRef a,
                                    LLVMValueRef b) {
    return build_binary(emitter, kind, DP_INT32, a, b);
}

#endif

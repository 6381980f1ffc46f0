/* Chunks of a matrix in shared memory, laid out for the target's tensor cores. If it has
 * some, a chunk is copied in the background, and that takes no registers. */
#ifndef DP_LOWER_LLVM_CHUNKS_H
#define DP_LOWER_LLVM_CHUNKS_H

#include "lower/llvm/phase.h"

/* Both sides of a chunk are multiples of CHUNK_MULTIPLE. In float32 the height may be half that. It
 * moves in pieces of 16 bytes.
 *
 * Eight neighbouring rows are read at once, so they must lie in different banks. For warps, each
 * row is padded by a piece. Warp groups need panels of PANEL_WIDTH, one after another, in each row
 * of which a piece's place is its number xor the row's, modulo 8. */
enum { CHUNK_MULTIPLE = 16, PANEL_WIDTH = 64 };

typedef struct {
    Buffer shared;
    DpDType dtype;
    unsigned height;
    unsigned width;
    unsigned stride; /* the numbers from one row to the next */
} Chunk;

/* For rows of `across`, which is one axis of known length. Past that, a chunk is zero. */
static inline unsigned chunk_width(const Axes *across) {
    unsigned length = (unsigned)expr_value(across->count);
    return (length + CHUNK_MULTIPLE - 1) / CHUNK_MULTIPLE * CHUNK_MULTIPLE;
}

/* One that has no place yet. A product reads it down the columns, unless it is transposed. */
Chunk chunk_shaped(const Emitter *emitter, DpDType dtype, unsigned height, unsigned width,
                   bool is_transposed);

/* In numbers. */
unsigned chunk_size(const Emitter *emitter, Chunk chunk);

/* Where the piece with that place begins. */
Buffer chunk_piece(const Emitter *emitter, Chunk chunk, Corner place);

/* Shared memory for chunks of so many numbers in all. */
Buffer chunks_new(const Emitter *emitter, DpDType dtype, unsigned size);

typedef struct {
    const Expr *element;
    const Axes *down;
    const Axes *across;
    Span rows; /* from the chunk's first. It is zero from their end on */
} ChunkSource;

/* Starts this thread's part of a copy. */
void chunk_copy(Emitter *emitter, Phase phase, Chunk chunk, ChunkSource source);

/* Waits for all the copies that the block has started, and for all its threads. */
void chunks_await(const Emitter *emitter);

#endif

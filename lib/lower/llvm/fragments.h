/* Matrices that a warp holds in registers, in the layout of tensor cores, and their products.
 *
 * Four neighbouring threads are a quad. Quad g has the rows g, g + 8, and so on. In each block of
 * eight columns, its member t has the pair 2t and 2t + 1. So the sums of one product, once each
 * pair is packed into a word, are the left factor of the next without moving.
 *
 * TF32's instruction wants the steps t and t + 4 there. Both factors give it 2t and 2t + 1 instead,
 * which leaves the sum the same.
 *
 * A target without tensor cores, and the emulated device, do the same with ordinary arithmetic. */
#ifndef DP_LOWER_LLVM_FRAGMENTS_H
#define DP_LOWER_LLVM_FRAGMENTS_H

#include "lower/llvm/chunks.h"

/* The sides of every matrix are multiples of CHUNK_MULTIPLE. */
enum { QUAD = 4, PAIR = 2, FRAGMENT_BLOCK = 8 };

typedef struct {
    ThreadArray own; /* (rows, blocks) pairs. Sums are float32, and a left factor is in words */
    DpDType dtype;
    unsigned rows; /* of one thread */
    unsigned blocks;
    Chunk
        kept; /* for warp groups: the rows of all the block's warps, if they are in shared memory */
} Fragments;

Fragments fragments_new_sums(const Emitter *emitter, unsigned rows, unsigned columns);
Fragments fragments_new_left(const Emitter *emitter, DpDType dtype, unsigned rows,
                             unsigned columns);

/* The left factor of many products. Once it is set, the whole block calls
 * fragments_keep(), and then chunks_await(). */
Fragments fragments_new_kept(const Emitter *emitter, DpDType dtype, unsigned rows,
                             unsigned columns);
void fragments_keep(const Emitter *emitter, Phase phase, Fragments matrix);

/* The first of the elements of `own` that hold a pair. */
static inline unsigned fragment_at(Fragments matrix, unsigned row, unsigned block) {
    return (row * matrix.blocks + block) * (matrix.dtype == DP_FLOAT32 ? PAIR : 1);
}

/* Where in the matrix the thread's pair in its first row and the first block lies. */
Corner fragment_origin(const Emitter *emitter, Phase phase);

/* Rounds a vector of two numbers into a left factor. */
void fragment_set(const Emitter *emitter, Phase phase, Fragments left, unsigned row, unsigned block,
                  LLVMValueRef pair);

/* Sets a left factor of 16 bits to the start of a chunk that is not swizzled. */
void fragments_load(const Emitter *emitter, Phase phase, Fragments left, Chunk chunk);

typedef struct {
    Chunk chunk;
    bool is_transposed;
} RightFactor;

/* How many neighbouring warps must multiply together. */
static inline unsigned fragments_team(const Emitter *emitter) {
    return emitter->tensor_cores == FOR_WARP_GROUPS ? 4 : 1;
}

/* Adds the product to `sums`. The whole team is here, and `left` is from an earlier phase. */
void fragments_multiply(Emitter *emitter, Phase phase, Fragments sums, Fragments left,
                        RightFactor right);

/* warp_groups.c: the same on a target that has those, for 16 rows a warp. */
void multiply_by_warp_groups(const Emitter *emitter, Phase phase, Fragments sums, Fragments left,
                             RightFactor right);

#endif

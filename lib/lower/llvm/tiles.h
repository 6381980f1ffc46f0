/* The loops of kernels whose items are tiles of a matrix, and what they share. */
#ifndef DP_LOWER_LLVM_TILES_H
#define DP_LOWER_LLVM_TILES_H

#include "lower/llvm/nest.h"

/* host_tiles.c and block_tiles.c: in place of emit_nest(), for a contraction. */
void emit_host_tiles(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                     ItemRange range);
void emit_block_tiles(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                      ItemRange range);

/* attention_tiles.c: and for attention, which only CUDA has. */
void emit_attention_tiles(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                          ItemRange range);

typedef struct {
    LLVMValueRef row;
    LLVMValueRef column;
} Corner;

/* Binds the batch of an item of that size, and returns where in the matrix it begins. */
Corner enter_tile(Emitter *emitter, const Contraction *matmul, LLVMValueRef item, unsigned rows,
                  unsigned columns);

/* Computes and stores the current elements, given their `sum`. */
void emit_epilogue(Emitter *emitter, const Kernel *kernel, const Contraction *matmul,
                   LLVMValueRef sum);

typedef struct {
    LLVMValueRef begin;
    LLVMValueRef end;
} Span;

static inline Span span_within(const Emitter *emitter, LLVMValueRef begin, LLVMValueRef length,
                               LLVMValueRef limit) {
    return (Span){begin, size_least(emitter, size_plus(emitter, begin, length), limit)};
}

static inline LLVMValueRef span_length(const Emitter *emitter, Span span) {
    return size_minus(emitter, span.end, span.begin);
}

#endif

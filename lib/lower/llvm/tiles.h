/* The loops of kernels whose items are tiles of a matrix, and what they share. */
#ifndef DP_LOWER_LLVM_TILES_H
#define DP_LOWER_LLVM_TILES_H

#include "lower/llvm/nest.h"

/* host_tiles.c and block_tiles.c: in place of emit_nest(), for a contraction. */
void emit_host_tiles(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                     ItemRange range);
void emit_block_tiles(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                      ItemRange range);

/* block_dots.c: a thin tile of the latter, with that `left` factor, and the room that it needs. */
void emit_block_dots(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                     const Expr *left, Buffer shared, LLVMValueRef item);
unsigned block_dots_sum_count(Dots dots);

/* core_tiles.c: likewise a tile on tensor cores. Its room is in float32 numbers. */
void emit_core_tile(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                    CoreShape shape, Buffer shared, LLVMValueRef item);
unsigned core_tiles_room(void);

/* host_attention.c, attention_tiles.c and half_attention.c: and for attention. */
void emit_host_attention(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                         ItemRange range);
void emit_attention_tiles(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                          ItemRange range);
void emit_half_attention(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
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

static inline LLVMValueRef build_real(const Emitter *emitter, double value) {
    return LLVMConstReal(register_type(emitter, DP_FLOAT32), value);
}

static inline LLVMValueRef on_reals(const Emitter *emitter, ExprKind kind, LLVMValueRef a,
                                    LLVMValueRef b) {
    return build_binary(emitter, kind, DP_FLOAT32, a, b);
}

static inline LLVMValueRef choose(const Emitter *emitter, LLVMValueRef condition, LLVMValueRef a,
                                  LLVMValueRef b) {
    return LLVMBuildSelect(emitter->builder, condition, a, b, "");
}

static inline LLVMValueRef past(const Emitter *emitter, LLVMValueRef first, unsigned distance) {
    return size_plus(emitter, first, build_size(emitter, distance));
}

/* One number stays a scalar. */
static inline LLVMValueRef build_vector(const Emitter *emitter, const LLVMValueRef *numbers,
                                        unsigned count) {
    LLVMValueRef vector = count > 1 ? build_splat(emitter, numbers[0], count) : numbers[0];
    for (unsigned lane = 1; lane < count; lane++)
        vector = LLVMBuildInsertElement(emitter->builder, vector, numbers[lane],
                                        build_size(emitter, lane), "");
    return vector;
}

static inline LLVMValueRef lane_of(const Emitter *emitter, LLVMValueRef vector, unsigned lane) {
    return is_vector(vector)
               ? LLVMBuildExtractElement(emitter->builder, vector, build_size(emitter, lane), "")
               : vector;
}

/* Past the end, the last position stands in, so that a mask can be read without a branch. */
static inline void set_nearest(Emitter *emitter, const Axes *axes, LLVMValueRef position) {
    scope_set_axes(emitter, axes,
                   size_least(emitter, position, emit_scalar(emitter, minus_int(axes->count, 1))));
}

#endif

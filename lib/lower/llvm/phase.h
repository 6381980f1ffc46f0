/* The code of a block of CUDA threads, as a series of phases: the regions between barriers.
 *
 * In a phase, no thread reads what another writes. So the emulated device can run a phase as a
 * loop over the threads (loop fission at barriers), and the same code is tested without a GPU.
 * Only memory outlives a phase, which is why a thread keeps its variables in a ThreadArray. */
#ifndef DP_LOWER_LLVM_PHASE_H
#define DP_LOWER_LLVM_PHASE_H

#include "lower/llvm/tiles.h"

typedef struct {
    LLVMValueRef thread;
    LLVMValueRef first; /* on the host: the thread at which the loop begins */
    Loop loop;          /* on the host */
    Branch branch;      /* on CUDA, if some warps stay out */
} Phase;

Phase phase_begin(Emitter *emitter);

/* For the first `threads` alone, which are whole warps. */
Phase phase_begin_for(Emitter *emitter, LLVMValueRef threads);

/* For code that each warp runs by itself, up to phase_leave(). Here `thread` is the warp's number,
 * and a phase of its threads begins with phase_begin_warp(). */
Phase warps_begin(Emitter *emitter);
Phase phase_begin_warp(Emitter *emitter, Phase warps);

/* Goes on to a phase of the same threads, which see what the rest of their own warp has written. */
Phase phase_next_in_warp(Emitter *emitter, Phase phase);

/* Waits for the whole block. */
void phase_end(Emitter *emitter, Phase phase);

/* Waits for nobody. */
void phase_leave(Emitter *emitter, Phase phase);

/* Limits the kernel's registers, so that so many of its blocks fit a multiprocessor together.
 * The assembler then also takes those registers, and does not save them by loading late. */
void reserve_room_for_blocks(const Emitter *emitter, int32_t blocks);

/* So many numbers for each thread, which on CUDA are registers. */
typedef struct {
    Buffer buffer;
    DpDType dtype;
    unsigned count;
} ThreadArray;

ThreadArray thread_array_new(const Emitter *emitter, DpDType dtype, unsigned count);
Buffer thread_array_at(const Emitter *emitter, ThreadArray own, Phase phase, unsigned element);

static inline LLVMValueRef own_get(const Emitter *emitter, ThreadArray own, Phase phase,
                                   unsigned element) {
    return buffer_load(emitter, thread_array_at(emitter, own, phase, element), 1);
}

static inline void own_set(const Emitter *emitter, ThreadArray own, Phase phase, unsigned element,
                           LLVMValueRef value) {
    buffer_store(emitter, thread_array_at(emitter, own, phase, element), value);
}

static inline void own_fill(const Emitter *emitter, ThreadArray own, Phase phase, double value) {
    for (unsigned element = 0; element < own.count; element++)
        own_set(emitter, own, phase, element, build_real(emitter, value));
}

static inline void own_add_product(const Emitter *emitter, ThreadArray own, Phase phase,
                                   unsigned element, LLVMValueRef a, LLVMValueRef b) {
    own_set(emitter, own, phase, element,
            build_multiply_add(emitter, DP_FLOAT32, a, b, own_get(emitter, own, phase, element)));
}

/* The element as the thread `member` of this one's `team` has it. It is 32 bits, from an earlier
 * phase, and its number is the same in the whole warp. */
LLVMValueRef thread_array_fetch(const Emitter *emitter, ThreadArray own, Phase phase,
                                LLVMValueRef element, LLVMValueRef member, unsigned team);

/* Combines an element among each `team` neighbours in a warp. It is from an earlier phase. */
LLVMValueRef thread_array_combine(Emitter *emitter, ThreadArray own, Phase phase, unsigned element,
                                  ExprKind combiner, unsigned team);

/* Whether the one int32 of any thread of the warp is not zero. It is from an earlier phase. */
LLVMValueRef thread_array_any(Emitter *emitter, ThreadArray own, Phase phase);

/* The sum of so many numbers that lie `stride` apart. */
LLVMValueRef sum_slices(const Emitter *emitter, DpDType dtype, Buffer first, unsigned slices,
                        unsigned stride);

/* Where `number` falls in rows of `length`, a power of two. */
static inline Corner split_number(const Emitter *emitter, LLVMValueRef number, unsigned length) {
    return (Corner){
        LLVMBuildLShr(emitter->builder, number, build_size(emitter, g_bit_storage(length) - 1), ""),
        build_on_sizes(emitter, EXPR_AND, number, build_size(emitter, length - 1))};
}

static inline Buffer shared_at(const Emitter *emitter, Buffer buffer, Corner place,
                               unsigned stride) {
    return buffer_at(emitter, buffer_row(emitter, buffer, place.row, stride), place.column);
}

static inline LLVMValueRef is_among(Emitter *emitter, LLVMValueRef position, const Axes *axes) {
    return build_on_sizes(emitter, EXPR_LESS, position, emit_scalar(emitter, axes->count));
}

#endif

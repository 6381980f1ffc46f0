/* The packed weights of a block of host_bytes.c.
 *
 * The instructions are exact only for weights that are small enough, as nearly all of a trained
 * model's are. So packing looks at the weights, and sorts each strip of columns into three lists:
 * - *doubles*, which are eight steps that can be multiplied in the quickest way;
 * - *singles*, which are four. With VNNI, weights too large even for that are a sum of several;
 * - *pairs*, for such weights without VNNI: two steps, with both factors in int16.
 * Each entry names the steps of the left factor that it is for. Large weights cost time, and never
 * a bit of the result.
 *
 * With VNNI every eight steps have a double, of their weights clamped to bytes. So the doubles are
 * a plain matrix, which AMX multiplies where the kernel may use it (amx.h). */
#ifndef DP_LOWER_LLVM_BYTE_LISTS_H
#define DP_LOWER_LLVM_BYTE_LISTS_H

#include "lower/llvm/byte_dot.h"
#include "lower/llvm/host_block.h"

enum {
    DOUBLE = MOST_QUADS * QUAD,
    LONGEST_CHUNK = 640,
    ROW_BYTES = LONGEST_CHUNK + 2 * BYTE_LANES,
    MOST_QUAD_ENTRIES = 4 /* that one quad of weights becomes */
};

typedef struct {
    unsigned longest;
    unsigned unit; /* a chunk ends at a multiple of this, and early if the lists are full */
    unsigned room; /* the quads that a strip's lists can hold */
} ChunkSizes;

/* The packed weights of a strip. Doubles fill the arrays from the front, and the others from the
 * back.
 */
typedef struct {
    Buffer quads;   /* (room, strip) */
    Buffer steps;   /* by entry: where its left factor begins in the chunk */
    Buffer front;   /* one number: the end of the doubles */
    Buffer back;    /* and the start of the pairs */
    Buffer middle;  /* and that of the singles */
    Buffer weights; /* by column: the sum of its weights */
} StripLists;

typedef struct {
    const OutputBlock *block;
    const ByteFactors *factors;
    unsigned lanes; /* of a register */
    unsigned strip;
    unsigned rows; /* whose sums stay in registers together */
    ChunkSizes sizes;
    Buffer left;      /* (rows, ROW_BYTES) */
    Buffer wide_left; /* the same in int16, if the chunk has pairs */
    StripLists lists; /* of all strips, one after another */
    Span chunk;
    LLVMValueRef step;    /* the first of those being packed */
    LLVMValueRef is_full; /* this and the next are variables */
    LLVMValueRef has_pairs;
} ByteBlock;

/* `column` counts from the block's first. */
static inline StripLists lists_at(const Emitter *emitter, const ByteBlock *bytes,
                                  LLVMValueRef column) {
    const StripLists *all = &bytes->lists;
    LLVMValueRef strip = size_divide(emitter, column, build_size(emitter, bytes->strip));
    return (StripLists){buffer_row(emitter, all->quads, column, bytes->sizes.room),
                        buffer_row(emitter, all->steps, strip, bytes->sizes.room),
                        buffer_at(emitter, all->front, strip),
                        buffer_at(emitter, all->back, strip),
                        buffer_at(emitter, all->middle, strip),
                        buffer_at(emitter, all->weights, column)};
}

static inline LLVMValueRef step_of_entry(const Emitter *emitter, const StripLists *lists,
                                         LLVMValueRef entry) {
    return build_cast(emitter, DP_UINT16, DP_INT64,
                      buffer_load(emitter, buffer_at(emitter, lists->steps, entry), 1));
}

static inline Loop begin_strips(Emitter *emitter, const ByteBlock *bytes) {
    return loop_begin(emitter, build_size(emitter, 0), span_length(emitter, bytes->block->columns));
}

static inline bool has_zero_point(const ByteBlock *bytes) {
    return !expr_is(bytes->factors->zero, 0);
}

/* Packs the chunk, and shortens it to what there was room for. */
void byte_lists_pack(Emitter *emitter, ByteBlock *bytes);

#endif

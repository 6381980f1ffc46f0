/* A block's scale and zero point are scalars while the lanes stay within the block. Packed fields
 * are loaded as words, each of which is broadcast to its lanes and shifted by a different amount in
 * each. */
#include "lower/llvm/packed.h"

#include "ir/formula/algebra.h"
#include "kernel/affine.h"
#include "kernel/schedule.h"

#include <float.h>
#include <limits.h>

enum { WORD_BITS = 32, HALF_WORD = WORD_BITS / 2 };

/* The first lane's value of a variable that is spread from a multiple of the lanes, or NULL. */
static LLVMValueRef aligned_start(const Emitter *emitter, const Expr *index) {
    if (index->kind != EXPR_INDEX || index->indices != emitter->scope->spread)
        return NULL;
    const LaneValue *value = scope_find(emitter, index);
    bool aligned = value->stride == build_size(emitter, 1) &&
                   value->zero_bits >= g_bit_storage(emitter->scope->lanes) - 1;
    return aligned ? value->base : NULL;
}

LLVMValueRef try_block_number(Emitter *emitter, const Expr *expr) {
    const Expr *index = expr;
    while (index->kind == EXPR_DIVIDE)
        index = index->operands[0];
    LLVMValueRef start = aligned_start(emitter, index);
    int64_t length = start ? affine_run_length(expr, index) : 0;
    return length && length % emitter->scope->lanes == 0
               ? size_divide(emitter, start, build_size(emitter, length))
               : NULL;
}

LLVMValueRef try_block_test(Emitter *emitter, const Expr *condition) {
    if (condition->kind != EXPR_LESS || !condition->operands[1]->is_size)
        return NULL;
    const Expr *bound = condition->operands[1];
    LLVMValueRef start = aligned_start(emitter, condition->operands[0]);
    return start && expr_is(modulo_int(bound, emitter->scope->lanes), 0)
               ? build_on_sizes(emitter, EXPR_LESS, start, emit_scalar(emitter, bound))
               : NULL;
}

/* Gives each lane the word that holds its field. The fields take at least a byte. Only the
 * runtime's own tensors are known to be aligned, and only a GPU needs that. */
static LLVMValueRef load_words(Emitter *emitter, PackedField field, const Expr *index) {
    enum { MOST_ALIGNED_BITS = 4 };
    LLVMBuilderRef builder = emitter->builder;
    unsigned lanes = emitter->scope->lanes;
    LLVMValueRef start = aligned_start(emitter, index);
    int64_t per_byte = CHAR_BIT / field.bits;
    scope_push(emitter);
    scope_set_index(emitter, index, start);
    /* Unlike a signed quotient, this one is a counter of the loop to LLVM. */
    scope_remember(emitter, divide_int(index, per_byte),
                   (LaneValue){.base = size_divide(emitter, start, build_size(emitter, per_byte)),
                               .zero_bits = g_bit_storage(lanes / (unsigned)per_byte) - 1});
    LaneValue offset = emit_value(emitter, field.byte->operands[0]);
    scope_pop(emitter);

    unsigned sharing = MIN(lanes, WORD_BITS / field.bits);
    LLVMTypeRef word = LLVMIntTypeInContext(emitter->context, sharing * field.bits);
    LLVMValueRef words =
        build_input_load(emitter, LLVMVectorType(word, lanes / sharing),
                         build_address(emitter, field.byte->value, DP_UINT8, offset.base),
                         emitter->on_cuda ? 1U << MIN(offset.zero_bits, MOST_ALIGNED_BITS) : 1);
    words = LLVMBuildZExt(builder, words, type_like(words, register_type(emitter, DP_INT32)), "");
    LLVMValueRef sources[MOST_LANES];
    for (unsigned lane = 0; lane < lanes; lane++)
        sources[lane] = build_int32(emitter, (int32_t)(lane / sharing));
    return LLVMBuildShuffleVector(builder, words, words, LLVMConstVector(sources, lanes), "");
}

/* Where in its word each lane's field begins. */
static LLVMValueRef field_shifts(const Emitter *emitter, unsigned bits) {
    LLVMValueRef shifts[MOST_LANES];
    for (unsigned lane = 0; lane < emitter->scope->lanes; lane++)
        shifts[lane] = build_int32(emitter, (int32_t)(lane * bits % WORD_BITS));
    return LLVMConstVector(shifts, emitter->scope->lanes);
}

LLVMValueRef try_bit_fields(Emitter *emitter, const Expr *expr) {
    const Scope *scope = emitter->scope;
    if (!(expr->indices & scope->spread) || scope->mask || expr->kind != EXPR_AND)
        return NULL;
    const Expr *index = expr_index(expr->pool, __builtin_ctzll(scope->spread));
    PackedField field;
    if (!aligned_start(emitter, index) || !packed_field_find(expr, index, &field) ||
        field.bits * scope->lanes < CHAR_BIT)
        return NULL;
    LLVMValueRef words = LLVMBuildLShr(emitter->builder, load_words(emitter, field, index),
                                       field_shifts(emitter, field.bits), "");
    return LLVMBuildAnd(emitter->builder, words,
                        integer_like(emitter, words, (1U << field.bits) - 1), "");
}

static bool can_centre_fields(const BlockedWeight *weight, unsigned lanes) {
    const Expr *zero = weight->zero->kind == EXPR_CAST ? weight->zero->operands[0] : weight->zero;
    bool is_small_integer = !dtype_is_float(zero->dtype) && zero->bounds.low >= INT16_MIN &&
                            zero->bounds.high <= INT16_MAX;
    return weight->field.bits * lanes >= CHAR_BIT &&
           (is_small_integer ||
            zero == expr_real(zero->pool, DP_FLOAT32, 1 << (weight->field.bits - 1)));
}

BlockedWeight find_centrable_weight(const Contraction *matmul, unsigned lanes) {
    BlockedWeight weight;
    return blocked_weight_find(matmul, &weight) && can_centre_fields(&weight, lanes)
               ? weight
               : (BlockedWeight){0};
}

/* (x & mask) | bits. Unless it is told, a GPU takes two instructions for that. */
static LLVMValueRef mask_and_merge(const Emitter *emitter, LLVMValueRef x, LLVMValueRef mask,
                                   LLVMValueRef bits) {
    LLVMBuilderRef builder = emitter->builder;
    if (!emitter->on_cuda)
        return LLVMBuildOr(builder, LLVMBuildAnd(builder, x, mask, ""), bits, "");
    for (unsigned lane = 0; lane < emitter->scope->lanes; lane++) {
        LLVMValueRef place = build_size(emitter, lane);
        LLVMValueRef operands[] = {LLVMBuildExtractElement(builder, x, place, ""),
                                   LLVMGetAggregateElement(mask, lane),
                                   LLVMGetAggregateElement(bits, lane)};
        x = LLVMBuildInsertElement(builder, x,
                                   build_assembly(emitter, "lop3.b32 $0, $1, $2, $3, 0xea;",
                                                  "=r,r,n,n", LLVMTypeOf(operands[0]), operands, 3),
                                   place, "");
    }
    return x;
}

/* Each lane's half of a word, and the place in it at which its field begins. */
typedef struct {
    LLVMValueRef halves;
    LLVMValueRef places;
    LLVMValueRef masks;
} FieldsInPlace;

static FieldsInPlace load_fields_in_place(Emitter *emitter, PackedField field, const Expr *index) {
    LLVMBuilderRef builder = emitter->builder;
    LLVMValueRef shifts = field_shifts(emitter, field.bits);
    LLVMValueRef places =
        LLVMBuildAnd(builder, shifts, integer_like(emitter, shifts, HALF_WORD - 1), "");
    return (FieldsInPlace){
        LLVMBuildLShr(builder, load_words(emitter, field, index),
                      LLVMBuildSub(builder, shifts, places, ""), ""),
        places,
        LLVMBuildShl(builder, integer_like(emitter, shifts, (1U << field.bits) - 1), places, "")};
}

/* A field becomes a part of the fraction of the power of two in which its lowest bit is worth 1,
 * and that power is subtracted with the zero point. */
LLVMValueRef build_centred_fields(Emitter *emitter, const BlockedWeight *weight,
                                  const Expr *index) {
    enum { FRACTION_BITS = 23, BIAS = 127 };
    LLVMBuilderRef builder = emitter->builder;
    FieldsInPlace fields = load_fields_in_place(emitter, weight->field, index);
    LLVMValueRef powers = LLVMBuildShl(
        builder,
        LLVMBuildSub(builder, integer_like(emitter, fields.places, BIAS + FRACTION_BITS),
                     fields.places, ""),
        integer_like(emitter, fields.places, FRACTION_BITS), "");
    LLVMValueRef raised = mask_and_merge(emitter, fields.halves, fields.masks, powers);
    LLVMTypeRef reals = type_like(powers, register_type(emitter, DP_FLOAT32));
    LLVMValueRef origins =
        LLVMBuildFAdd(builder, LLVMBuildBitCast(builder, powers, reals, ""),
                      value_vector(emitter, emit_value(emitter, weight->zero)), "");
    return LLVMBuildFSub(builder, LLVMBuildBitCast(builder, raised, reals, ""), origins, "");
}

LLVMValueRef build_subnormal_fields(Emitter *emitter, PackedField field, const Expr *index) {
    FieldsInPlace fields = load_fields_in_place(emitter, field, index);
    return LLVMBuildBitCast(emitter->builder,
                            mask_and_merge(emitter, fields.halves, fields.masks,
                                           integer_like(emitter, fields.masks, 0)),
                            type_like(fields.masks, register_type(emitter, DP_FLOAT32)), "");
}

int subnormal_field_exponent(PackedField field, unsigned lane) {
    return FLT_MIN_EXP - FLT_MANT_DIG + (int)(lane * field.bits % HALF_WORD);
}

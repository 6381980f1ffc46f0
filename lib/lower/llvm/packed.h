/* Reading quantised weights across the lanes without gathers. */
#ifndef DP_LOWER_LLVM_PACKED_H
#define DP_LOWER_LLVM_PACKED_H

#include "kernel/match/blocks.h"
#include "lower/llvm/emitter.h"

/* If `expr` divides the spread variable into blocks, and one of them holds all the lanes, returns
 * its number as a scalar. Else NULL. */
LLVMValueRef try_block_number(Emitter *emitter, const Expr *expr);

/* Likewise if `condition` tests that variable against the end of a block, as a concatenation does.
 */
LLVMValueRef try_block_test(Emitter *emitter, const Expr *condition);

/* If `expr` is a bit_field() whose lanes are neighbours in memory, returns them. Else NULL. */
LLVMValueRef try_bit_fields(Emitter *emitter, const Expr *expr);

/* The fields of a weight less its zero point, as float32, while `index` is spread over so many
 * lanes. It takes a GPU two instructions for each. A weight that does not suit is all NULL. */
BlockedWeight find_centrable_weight(const Contraction *matmul, unsigned lanes);
LLVMValueRef build_centred_fields(Emitter *emitter, const BlockedWeight *weight, const Expr *index);

/* The fields alone, in one instruction each: their bits, taken for float32 where they lie. So each
 * is multiplied by two to the exponent of its lane. */
LLVMValueRef build_subnormal_fields(Emitter *emitter, PackedField field, const Expr *index);
int subnormal_field_exponent(PackedField field, unsigned lane);

#endif

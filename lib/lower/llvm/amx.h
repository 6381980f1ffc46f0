/* Intel's Advanced Matrix Extensions, for bytes. They have eight registers of 16 rows by 64 bytes.
 * One instruction, tdpbusd, multiplies 16 rows of unsigned bytes by 16 columns of signed quads
 * (byte_dot.h), and adds the products to sums of int32. It is exact. */
#ifndef DP_LOWER_LLVM_AMX_H
#define DP_LOWER_LLVM_AMX_H

#include "lower/llvm/emitter.h"

enum { AMX_ROWS = 16, AMX_COLUMNS = 16, AMX_DEPTH = 64 };

/* The registers' shapes belong to the thread, and other code on it sets its own. So these two
 * enclose every use. They do nothing unless the emitter's `may_use_amx` holds. */
void amx_configure(Emitter *emitter);
void amx_release(Emitter *emitter);

typedef struct {
    Buffer first;
    unsigned stride; /* of its rows, in elements */
} AmxMatrix;

/* Adds to AMX_ROWS rows of `sums` the product of the bytes `left` and of `quads`. The `columns` are
 * one to four times AMX_COLUMNS, and the `steps` are rounded up to a multiple of AMX_DEPTH. */
void amx_multiply(Emitter *emitter, AmxMatrix sums, AmxMatrix left, AmxMatrix quads,
                  unsigned columns, LLVMValueRef steps);

#endif

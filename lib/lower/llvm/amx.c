#include "lower/llvm/amx.h"

#include "lower/llvm/byte_dot.h"

/* The registers before LEFT hold sums. Those after it take the weights in turn, so that one can
 * load while another is multiplied. */
enum { LEFT = 4, FIRST_WEIGHTS, REGISTERS = 8 };

/* The operand of ldtilecfg. */
typedef struct {
    uint8_t palette;
    uint8_t reserved[15];
    uint8_t row_bytes[16][2]; /* little-endian */
    uint8_t rows[16];
} TileConfiguration;

void amx_configure(Emitter *emitter) {
    if (!emitter->may_use_amx)
        return;
    TileConfiguration shapes = {.palette = 1};
    for (unsigned i = 0; i < REGISTERS; i++) {
        shapes.row_bytes[i][0] = AMX_DEPTH;
        shapes.rows[i] = AMX_ROWS;
    }
    LLVMValueRef bytes =
        LLVMConstStringInContext(emitter->context, (const char *)&shapes, sizeof shapes, true);
    LLVMValueRef constant = LLVMAddGlobal(emitter->module, LLVMTypeOf(bytes), "tile_shapes");
    LLVMSetLinkage(constant, LLVMPrivateLinkage);
    LLVMSetGlobalConstant(constant, true);
    LLVMSetInitializer(constant, bytes);
    Branch branch = branch_begin(emitter, emitter->may_use_amx);
    build_intrinsic(emitter, "llvm.x86.ldtilecfg", NULL, &constant);
    branch_end(emitter, branch);
}

void amx_release(Emitter *emitter) {
    if (!emitter->may_use_amx)
        return;
    Branch branch = branch_begin(emitter, emitter->may_use_amx);
    build_intrinsic(emitter, "llvm.x86.tilerelease", NULL, NULL);
    branch_end(emitter, branch);
}

static LLVMValueRef tile_register(const Emitter *emitter, unsigned number) {
    return LLVMConstInt(LLVMInt8TypeInContext(emitter->context), number, false);
}

#define LOAD "llvm.x86.tileloadd64"
#define STORE "llvm.x86.tilestored64"

/* Loads or stores a register, `offset` elements into the matrix. */
static void move_register(const Emitter *emitter, const char *intrinsic, unsigned number,
                          AmxMatrix matrix, unsigned offset) {
    Buffer first = buffer_at(emitter, matrix.first, build_size(emitter, offset));
    build_intrinsic(
        emitter, intrinsic, NULL,
        (LLVMValueRef[]){tile_register(emitter, number), first.address,
                         build_size(emitter, (int64_t)matrix.stride * first.element_bytes)});
}

void amx_multiply(Emitter *emitter, AmxMatrix sums, AmxMatrix left, AmxMatrix quads,
                  unsigned columns, LLVMValueRef steps) {
    unsigned across = columns / AMX_COLUMNS;
    for (unsigned k = 0; k < across; k++)
        move_register(emitter, LOAD, k, sums, k * AMX_COLUMNS);
    Loop loop = loop_begin(emitter, build_size(emitter, 0), steps);
    left.first = buffer_at(emitter, left.first, loop.counter);
    quads.first = buffer_row(emitter, quads.first, loop.counter, quads.stride / QUAD);
    move_register(emitter, LOAD, LEFT, left, 0);
    for (unsigned k = 0; k < across; k++) {
        unsigned weights = FIRST_WEIGHTS + k % (REGISTERS - FIRST_WEIGHTS);
        move_register(emitter, LOAD, weights, quads, k * AMX_COLUMNS);
        build_intrinsic(emitter, "llvm.x86.tdpbusd", NULL,
                        (LLVMValueRef[]){tile_register(emitter, k), tile_register(emitter, LEFT),
                                         tile_register(emitter, weights)});
    }
    loop_end(emitter, loop, build_size(emitter, AMX_DEPTH));
    for (unsigned k = 0; k < across; k++)
        move_register(emitter, STORE, k, sums, k * AMX_COLUMNS);
}

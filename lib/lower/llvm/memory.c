/* Loads and stores. How the offset varies across the lanes picks the access: a scalar if it is
 * uniform, a vector if its stride is 1, and otherwise a gather. */
#include "lower/llvm/emitter.h"

#include <llvm-c/Target.h>
#include <string.h>

typedef struct {
    uint64_t tensor;
    DpDType dtype;
    LaneValue offset;
} TensorAccess;

enum { SPLIT_LEVELS = 3 };

static bool is_sum(LLVMValueRef value) {
    return LLVMIsAInstruction(value) && LLVMGetInstructionOpcode(value) == LLVMAdd;
}

/* Takes so many `levels` of sums apart. */
static LLVMValueRef advance(const Emitter *emitter, LLVMTypeRef element, LLVMValueRef pointer,
                            LLVMValueRef offset, int levels) {
    if (!levels || !is_sum(offset))
        return LLVMBuildGEP2(emitter->builder, element, pointer, &offset, 1, "");
    pointer = advance(emitter, element, pointer, LLVMGetOperand(offset, 0), levels - 1);
    return advance(emitter, element, pointer, LLVMGetOperand(offset, 1), levels - 1);
}

static LLVMValueRef address(const Emitter *emitter, const TensorAccess *access,
                            LLVMValueRef offset) {
    return advance(emitter, memory_type(emitter, access->dtype), emitter->tensors[access->tensor],
                   offset, emitter->steps_by_terms ? SPLIT_LEVELS : 0);
}

/* The elements that the first lane's offset is known to be a multiple of, up to a whole vector.
 * The runtime's own tensors are aligned for any vector. */
static unsigned aligned_lanes(const Emitter *emitter, const TensorAccess *access) {
    if (!access->offset.stride)
        return 1;
    return 1U << MIN(access->offset.zero_bits, g_bit_storage(emitter->scope->lanes) - 1);
}

/* An input on the host may be borrowed, from NumPy say, and aligned only for its elements. */
static unsigned alignment(const Emitter *emitter, const TensorAccess *access) {
    unsigned lanes = emitter->on_cuda || access->tensor == 0 ? aligned_lanes(emitter, access) : 1;
    return MIN(lanes * (unsigned)dp_dtype_size(access->dtype), TENSOR_ALIGNMENT);
}

static void annotate(const Emitter *emitter, LLVMValueRef instruction, const char *name,
                     LLVMValueRef operand) {
    LLVMMetadataRef item = operand ? LLVMValueAsMetadata(operand) : NULL;
    LLVMMetadataRef node = LLVMMDNodeInContext2(emitter->context, &item, item ? 1 : 0);
    LLVMSetMetadata(instruction,
                    LLVMGetMDKindIDInContext(emitter->context, name, (unsigned)strlen(name)),
                    LLVMMetadataAsValue(emitter->context, node));
}

/* In one instruction. NULL if there is none for that. */
static LLVMValueRef load_streaming(const Emitter *emitter, LLVMTypeRef type, LLVMValueRef pointer,
                                   unsigned alignment) {
    static const struct {
        const char *text, *constraints;
    } BY_WORDS[] = {[2] = {"ld.global.cs.v2.b32 {$0, $1}, [$2];", "=r,=r,l"},
                    [4] = {"ld.global.cs.v4.b32 {$0, $1, $2, $3}, [$4];", "=r,=r,=r,=r,l"}};
    unsigned bytes = (unsigned)LLVMStoreSizeOfType(LLVMGetModuleDataLayout(emitter->module), type);
    unsigned count = bytes / sizeof(int32_t);
    if ((bytes != 8 && bytes != 16) || alignment < bytes)
        return NULL;
    LLVMTypeRef word = register_type(emitter, DP_INT32);
    LLVMTypeRef fields = LLVMStructTypeInContext(
        emitter->context, (LLVMTypeRef[]){word, word, word, word}, count, false);
    LLVMValueRef loaded = build_assembly(emitter, BY_WORDS[count].text, BY_WORDS[count].constraints,
                                         fields, &pointer, 1);
    LLVMValueRef words = LLVMConstNull(LLVMVectorType(word, count));
    for (unsigned i = 0; i < count; i++)
        words = LLVMBuildInsertElement(emitter->builder, words,
                                       LLVMBuildExtractValue(emitter->builder, loaded, i, ""),
                                       build_size(emitter, i), "");
    return LLVMBuildBitCast(emitter->builder, words, type, "");
}

static LLVMValueRef load_aligned(const Emitter *emitter, LLVMTypeRef type, LLVMValueRef pointer,
                                 unsigned alignment) {
    LLVMValueRef load = LLVMBuildLoad2(emitter->builder, type, pointer, "");
    LLVMSetAlignment(load, alignment);
    return load;
}

/* Only the output changes. Saying so frees loads to move, and gives ld.global.nc on CUDA. */
LLVMValueRef build_input_load(const Emitter *emitter, LLVMTypeRef type, LLVMValueRef pointer,
                              unsigned alignment) {
    LLVMValueRef load =
        emitter->loads_once ? load_streaming(emitter, type, pointer, alignment) : NULL;
    if (load)
        return load;
    load = load_aligned(emitter, type, pointer, alignment);
    annotate(emitter, load, "invariant.load", NULL);
    return load;
}

static LLVMValueRef load_plainly(const Emitter *emitter, const TensorAccess *access,
                                 LLVMTypeRef type) {
    return (access->tensor ? build_input_load : load_aligned)(
        emitter, type, address(emitter, access, access->offset.base), alignment(emitter, access));
}

static LLVMTypeRef vector_type(const Emitter *emitter, DpDType dtype) {
    return LLVMVectorType(memory_type(emitter, dtype), emitter->scope->lanes);
}

static LLVMValueRef load_active_lanes(const Emitter *emitter, const char *intrinsic, DpDType dtype,
                                      LLVMValueRef addresses) {
    LLVMTypeRef type = vector_type(emitter, dtype);
    LLVMValueRef mask = emitter->scope->mask;
    if (!mask)
        mask = LLVMConstAllOnes(
            LLVMVectorType(register_type(emitter, DP_BOOL), emitter->scope->lanes));
    return build_intrinsic(emitter, intrinsic, (LLVMTypeRef[]){type, LLVMTypeOf(addresses), NULL},
                           (LLVMValueRef[]){addresses,
                                            build_int32(emitter, (int32_t)dp_dtype_size(dtype)),
                                            mask, LLVMConstNull(type)});
}

static LLVMValueRef load_masked(const Emitter *emitter, const TensorAccess *access) {
    return load_active_lanes(emitter, "llvm.masked.load", access->dtype,
                             address(emitter, access, access->offset.base));
}

/* Before AVX-512, a masked load of elements narrower than a float is a branch for each lane. */
static LLVMValueRef load_neighbours(Emitter *emitter, const TensorAccess *access) {
    LLVMTypeRef type = vector_type(emitter, access->dtype);
    LLVMValueRef mask = emitter->scope->mask;
    if (!mask)
        return load_plainly(emitter, access, type);
    if (emitter->on_cuda || emitter->vector_bytes == 64 ||
        dp_dtype_size(access->dtype) >= sizeof(float))
        return load_masked(emitter, access);
    LLVMValueRef result = variable_new(emitter, LLVMConstNull(type));
    Branch branch = branch_begin(emitter, build_all(emitter, mask));
    variable_set(emitter, result, load_plainly(emitter, access, type));
    branch = branch_otherwise(emitter, branch);
    variable_set(emitter, result, load_masked(emitter, access));
    branch_end(emitter, branch);
    return variable_get(emitter, result);
}

static LLVMValueRef gather(const Emitter *emitter, const TensorAccess *access) {
    return load_active_lanes(emitter, "llvm.masked.gather", access->dtype,
                             address(emitter, access, value_vector(emitter, access->offset)));
}

static LLVMValueRef load_ramp(Emitter *emitter, const TensorAccess *access) {
    LLVMValueRef one = build_size(emitter, 1);
    LLVMValueRef stride = access->offset.stride;
    if (LLVMIsConstant(stride))
        return stride == one ? load_neighbours(emitter, access) : gather(emitter, access);

    LLVMValueRef result = variable_new(emitter, LLVMConstNull(vector_type(emitter, access->dtype)));
    Branch branch = branch_begin(emitter, build_on_sizes(emitter, EXPR_EQUAL, stride, one));
    variable_set(emitter, result, load_neighbours(emitter, access));
    branch = branch_otherwise(emitter, branch);
    variable_set(emitter, result, gather(emitter, access));
    branch_end(emitter, branch);
    return variable_get(emitter, result);
}

LLVMValueRef build_load(Emitter *emitter, uint64_t tensor, DpDType dtype, LaneValue offset) {
    TensorAccess access = {tensor, dtype, offset};
    LLVMValueRef loaded = NULL;
    if (offset.stride)
        loaded = load_ramp(emitter, &access);
    else if (is_vector(offset.base))
        loaded = gather(emitter, &access);
    else
        loaded = load_plainly(emitter, &access, memory_type(emitter, dtype));
    return from_memory_form(emitter, dtype, loaded);
}

LLVMValueRef build_load_bits(const Emitter *emitter, const Expr *load, LaneValue offset,
                             LLVMTypeRef type) {
    return load_plainly(emitter, &(TensorAccess){load->value, load->dtype, offset}, type);
}

LLVMValueRef build_address(const Emitter *emitter, uint64_t tensor, DpDType dtype,
                           LLVMValueRef offset) {
    return address(emitter, &(TensorAccess){.tensor = tensor, .dtype = dtype}, offset);
}

void build_prefetch(const Emitter *emitter, uint64_t tensor, DpDType dtype, LLVMValueRef offset) {
    enum { FOR_READING = 0, SECOND_LEVEL = 2, DATA_CACHE = 1 };
    LLVMValueRef pointer = build_address(emitter, tensor, dtype, offset);
    build_intrinsic(emitter, "llvm.prefetch", (LLVMTypeRef[]){LLVMTypeOf(pointer), NULL},
                    (LLVMValueRef[]){pointer, build_int32(emitter, FOR_READING),
                                     build_int32(emitter, SECOND_LEVEL),
                                     build_int32(emitter, DATA_CACHE)});
}

static LLVMValueRef store_plainly(const Emitter *emitter, const TensorAccess *access,
                                  LLVMValueRef stored) {
    LLVMValueRef store =
        LLVMBuildStore(emitter->builder, stored, address(emitter, access, access->offset.base));
    LLVMSetAlignment(store, alignment(emitter, access));
    return store;
}

/* Of a constant mask whose active lanes come first. Else 0. */
static unsigned count_leading_lanes(const Emitter *emitter, LLVMValueRef mask) {
    unsigned count = 0;
    for (unsigned lane = 0; LLVMIsAConstantVector(mask) && lane < emitter->scope->lanes; lane++)
        if (LLVMGetAggregateElement(mask, lane) == build_true(emitter) && count++ != lane)
            return 0;
    return count;
}

/* In a piece for each bit of the count. */
static void store_leading_lanes(const Emitter *emitter, TensorAccess access, LLVMValueRef stored,
                                unsigned count) {
    access.offset.zero_bits = 0;
    for (unsigned first = 0; first < count;) {
        unsigned width = 1U << (g_bit_storage(count - first) - 1);
        store_plainly(emitter, &access, slice_vector(emitter, stored, first, width));
        access.offset.base = size_plus(emitter, access.offset.base, build_size(emitter, width));
        first += width;
    }
}

/* Some processors take a dozen cycles over a masked store, even if all its lanes are active. */
static void store_active_lanes(Emitter *emitter, const TensorAccess *access, LLVMValueRef stored) {
    LLVMValueRef mask = emitter->scope->mask;
    unsigned leading = count_leading_lanes(emitter, mask);
    if (leading) {
        store_leading_lanes(emitter, *access, stored, leading);
        return;
    }
    Branch branch = branch_begin(emitter, build_all(emitter, mask));
    store_plainly(emitter, access, stored);
    branch = branch_otherwise(emitter, branch);
    LLVMValueRef first = address(emitter, access, access->offset.base);
    build_intrinsic(
        emitter, "llvm.masked.store", (LLVMTypeRef[]){LLVMTypeOf(stored), LLVMTypeOf(first), NULL},
        (LLVMValueRef[]){stored, first, build_int32(emitter, (int32_t)alignment(emitter, access)),
                         mask});
    branch_end(emitter, branch);
}

void build_store(Emitter *emitter, DpDType dtype, LaneValue offset, LaneValue value,
                 LLVMValueRef streaming) {
    TensorAccess access = {0, dtype, offset};
    LLVMValueRef stored =
        to_memory_form(emitter, dtype, offset.stride ? value_vector(emitter, value) : value.base);
    if (offset.stride && emitter->scope->mask) {
        store_active_lanes(emitter, &access, stored);
    } else if (streaming && aligned_lanes(emitter, &access) == emitter->scope->lanes) {
        Branch branch = branch_begin(emitter, streaming);
        annotate(emitter, store_plainly(emitter, &access, stored), "nontemporal",
                 build_int32(emitter, 1));
        branch = branch_otherwise(emitter, branch);
        store_plainly(emitter, &access, stored);
        branch_end(emitter, branch);
    } else {
        store_plainly(emitter, &access, stored);
    }
}

/* Tries until no other thread has changed the element in between. The first try guesses 0. */
static void update_by_exchange(Emitter *emitter, ExprKind combiner, DpDType dtype,
                               LLVMValueRef pointer, LLVMValueRef value) {
    LLVMBuilderRef builder = emitter->builder;
    LLVMTypeRef bits = LLVMIntTypeInContext(emitter->context, dtype_bits(dtype));
    LLVMValueRef seen = variable_new(emitter, LLVMConstNull(bits));
    Loop loop = loop_begin(emitter, build_size(emitter, 0), build_size(emitter, 1));
    LLVMValueRef old = variable_get(emitter, seen);
    LLVMValueRef combined = build_binary(
        emitter, combiner, dtype, LLVMBuildBitCast(builder, old, LLVMTypeOf(value), ""), value);
    LLVMValueRef outcome =
        LLVMBuildAtomicCmpXchg(builder, pointer, old, LLVMBuildBitCast(builder, combined, bits, ""),
                               LLVMAtomicOrderingMonotonic, LLVMAtomicOrderingMonotonic, false);
    variable_set(emitter, seen, LLVMBuildExtractValue(builder, outcome, 0, ""));
    loop_end(emitter, loop,
             LLVMBuildZExt(builder, LLVMBuildExtractValue(builder, outcome, 1, ""),
                           register_type(emitter, DP_INT64), ""));
}

void build_update(Emitter *emitter, ExprKind combiner, DpDType dtype, LLVMValueRef offset,
                  LLVMValueRef value) {
    LLVMValueRef pointer = build_address(emitter, 0, dtype, offset);
    if (combiner == EXPR_ADD)
        LLVMBuildAtomicRMW(emitter->builder,
                           dtype_is_float(dtype) ? LLVMAtomicRMWBinOpFAdd : LLVMAtomicRMWBinOpAdd,
                           pointer, value, LLVMAtomicOrderingMonotonic, false);
    else
        update_by_exchange(emitter, combiner, dtype, pointer, value);
}

/* Writes expressions as LLVM IR, for the host and for CUDA, vectorising as it goes.
 *
 * At most one loop variable at a time is spread over the lanes of a vector. Invariants:
 * - A value that does not depend on that variable is a scalar. Any other is a ramp or a vector,
 *   or a scalar if it follows from the number of a block that holds all the lanes (packed.h).
 * - Code runs only while some lane is active, so a scalar load or a fault needs no mask.
 * - An inactive lane holds some number, never poison, and touches no memory.
 * - A bool is an i1 in a register and a byte in memory.
 * - A 16-bit float is a float in a register and an i16 in memory. */
#ifndef DP_LOWER_LLVM_EMITTER_H
#define DP_LOWER_LLVM_EMITTER_H

#include "kernel/axes.h"
#include "lower/llvm/target.h"

#include <llvm-c/Core.h>

enum { CACHE_LINE = 64 };

/* An expression across the lanes. With a `stride` it is a ramp: lane k is base + k * stride. */
typedef struct {
    LLVMValueRef base;
    LLVMValueRef stride;
    unsigned zero_bits; /* the low bits of a scalar integer `base` that are known to be zero */
} LaneValue;

/* What holds in one loop body or one side of a branch. */
typedef struct Scope Scope;
struct Scope {
    Scope *outer;
    GHashTable *values; /* Expr to LaneValue, for those first computed here */
    uint64_t bound;     /* the loop variables that get their values here */
    uint64_t spread;    /* the loop variable that differs between lanes, if any */
    unsigned lanes;
    LLVMValueRef mask; /* the active lanes; NULL for all */
    bool whole_team;   /* all threads of a CUDA item are here, with the same values */
};

typedef struct {
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMValueRef function;
    bool on_cuda;
    bool converts_float16; /* the target has instructions for it */
    bool steps_by_terms;   /* a pointer adds its offset's terms in turn, so that loops hoist some */
    unsigned vector_bytes; /* of a register of the host */
    unsigned integer_bytes; /* see target.h */
    bool has_vnni;
    LLVMValueRef may_use_amx; /* a bool at run time, or NULL if the kernel has no code for it */
    bool loads_once; /* on CUDA: what is loaded now should be the first to leave the caches */
    TensorCores tensor_cores;
    LLVMValueRef fault;
    const LLVMValueRef *tensors;
    const LLVMValueRef *sizes;
    unsigned team;       /* on CUDA, the threads of one item */
    LLVMValueRef member; /* and this thread's number among them */
    unsigned team_lanes; /* the steps of a reduction that it takes at once */
    Scope *scope;
} Emitter;

/* primitive.c: types, constants and arithmetic, on scalars and vectors alike. */

LLVMTypeRef register_type(const Emitter *emitter, DpDType dtype);
LLVMTypeRef memory_type(const Emitter *emitter, DpDType dtype);
LLVMValueRef to_memory_form(const Emitter *emitter, DpDType dtype, LLVMValueRef x);
LLVMValueRef from_memory_form(const Emitter *emitter, DpDType dtype, LLVMValueRef x);
LLVMValueRef build_constant(const Emitter *emitter, const Expr *constant);
LLVMValueRef build_true(const Emitter *emitter);
LLVMValueRef build_int32(const Emitter *emitter, int32_t value);
LLVMValueRef build_size(const Emitter *emitter, int64_t value);
LLVMValueRef build_splat(const Emitter *emitter, LLVMValueRef scalar, unsigned lanes);

/* Both have as many lanes as `model`. */
LLVMTypeRef type_like(LLVMValueRef model, LLVMTypeRef element);
LLVMValueRef integer_like(const Emitter *emitter, LLVMValueRef model, uint64_t value);

/* `overloads` are the types that complete the name, and end with NULL. NULL stands for none. */
LLVMValueRef build_intrinsic(const Emitter *emitter, const char *name, LLVMTypeRef *overloads,
                             LLVMValueRef *arguments);

/* Inline assembly, which stays where it is. Its operands are $0, $1 and so on. */
LLVMValueRef build_assembly(const Emitter *emitter, const char *text, const char *constraints,
                            LLVMTypeRef result, LLVMValueRef *arguments, unsigned count);

/* What scalar_apply() does. */
LLVMValueRef build_primitive(const Emitter *emitter, ExprKind kind, DpDType from, DpDType to,
                             LLVMValueRef *operands);

static inline LLVMValueRef build_cast(const Emitter *emitter, DpDType from, DpDType to,
                                      LLVMValueRef x) {
    return build_primitive(emitter, EXPR_CAST, from, to, &x);
}

/* Whether all lanes of a vector of bools hold. */
static inline LLVMValueRef build_all(const Emitter *emitter, LLVMValueRef lanes) {
    return build_intrinsic(emitter, "llvm.vector.reduce.and",
                           (LLVMTypeRef[]){LLVMTypeOf(lanes), NULL}, &lanes);
}

/* The same for a kind from EXPR_ADD to EXPR_LESS_EQUAL. */
LLVMValueRef build_binary(const Emitter *emitter, ExprKind kind, DpDType dtype, LLVMValueRef a,
                          LLVMValueRef b);

/* Of a position by a count that is not zero, so with none of build_binary()'s tests. */
LLVMValueRef size_divide(const Emitter *emitter, LLVMValueRef position, LLVMValueRef count);
LLVMValueRef size_modulo(const Emitter *emitter, LLVMValueRef position, LLVMValueRef count);

static inline LLVMValueRef build_on_sizes(const Emitter *emitter, ExprKind kind, LLVMValueRef a,
                                          LLVMValueRef b) {
    return build_binary(emitter, kind, DP_INT64, a, b);
}

static inline LLVMValueRef size_plus(const Emitter *emitter, LLVMValueRef a, LLVMValueRef b) {
    return build_on_sizes(emitter, EXPR_ADD, a, b);
}

static inline LLVMValueRef size_minus(const Emitter *emitter, LLVMValueRef a, LLVMValueRef b) {
    return build_on_sizes(emitter, EXPR_SUBTRACT, a, b);
}

static inline LLVMValueRef size_least(const Emitter *emitter, LLVMValueRef a, LLVMValueRef b) {
    return build_on_sizes(emitter, EXPR_MINIMUM, a, b);
}

static inline LLVMValueRef size_times(const Emitter *emitter, LLVMValueRef a, unsigned factor) {
    return build_on_sizes(emitter, EXPR_MULTIPLY, a, build_size(emitter, factor));
}

/* a * b + c, for any number type. */
static inline LLVMValueRef build_multiply_add(const Emitter *emitter, DpDType dtype, LLVMValueRef a,
                                              LLVMValueRef b, LLVMValueRef c) {
    if (dtype_is_float(dtype))
        return build_primitive(emitter, EXPR_MULTIPLY_ADD, dtype, dtype, (LLVMValueRef[]){a, b, c});
    return build_binary(emitter, EXPR_ADD, dtype, build_binary(emitter, EXPR_MULTIPLY, dtype, a, b),
                        c);
}

static inline bool is_vector(LLVMValueRef x) {
    return LLVMGetTypeKind(LLVMTypeOf(x)) == LLVMVectorTypeKind;
}

/* half.c: the memory form of 16-bit floats. */

LLVMValueRef build_widening(const Emitter *emitter, DpDType half, LLVMValueRef x);
LLVMValueRef build_narrowing(const Emitter *emitter, DpDType half, LLVMValueRef x);

/* shuffle.c */

/* Takes two rows of a matrix that are `distance` apart, and swaps the upper one's odd groups of so
 * many lanes with the lower one's even groups. */
void swap_lanes(const Emitter *emitter, LLVMValueRef *upper, LLVMValueRef *lower,
                unsigned distance);

/* The bits of a vector, as elements of another type. */
LLVMValueRef reinterpret_vector(const Emitter *emitter, LLVMValueRef x, DpDType dtype);

LLVMValueRef slice_vector(const Emitter *emitter, LLVMValueRef x, unsigned first, unsigned lanes);

/* Takes a lane from each in turn. */
LLVMValueRef interleave_vectors(const Emitter *emitter, LLVMValueRef even, LLVMValueRef odd);

/* Of `count` vectors, a power of two, which it overwrites. */
LLVMValueRef concatenate_vectors(const Emitter *emitter, LLVMValueRef *parts, unsigned count);

/* Of a square whose side is a power of two, or of several side by side. */
void transpose_vectors(const Emitter *emitter, LLVMValueRef *rows, unsigned side);

/* control.c: scopes, variables, branches and loops. A loop body and each side of a branch is a
 * scope of its own. */

void scope_push(Emitter *emitter);
void scope_pop(Emitter *emitter);

/* NULL if `expr` has not been computed on every path to here. */
const LaneValue *scope_find(const Emitter *emitter, const Expr *expr);
void scope_remember(Emitter *emitter, const Expr *expr, LaneValue value);

/* Gives a loop variable one value in all lanes. */
void scope_set_index(Emitter *emitter, const Expr *index, LLVMValueRef value);

/* Gives the variables the position that is `flat` in row-major order. No extent is 0. */
void scope_set_axes(Emitter *emitter, const Axes *axes, LLVMValueRef flat);

/* Gives one the values from `first`, a multiple of `lanes`, on. All lanes become active. */
void scope_spread_index(Emitter *emitter, const Expr *index, LLVMValueRef first, unsigned lanes);

/* The lanes that are active and in which `condition` holds. */
LLVMValueRef scope_narrowed_mask(const Emitter *emitter, LLVMValueRef condition);

LLVMValueRef build_stack_slot(const Emitter *emitter, LLVMTypeRef type);
LLVMValueRef variable_new(const Emitter *emitter, LLVMValueRef initial);
LLVMValueRef variable_get(const Emitter *emitter, LLVMValueRef variable);
void variable_set(const Emitter *emitter, LLVMValueRef variable, LLVMValueRef value);

/* The block in which the current side's successor begins. */
typedef LLVMBasicBlockRef Branch;

Branch branch_begin(Emitter *emitter, LLVMValueRef condition);

/* The same for a condition that may differ between lanes, and then narrows the mask. */
Branch branch_where(Emitter *emitter, LLVMValueRef condition);
Branch branch_otherwise(Emitter *emitter, Branch branch);
void branch_end(Emitter *emitter, Branch branch);

typedef struct {
    LLVMValueRef counter;
    LLVMValueRef end;
    LLVMBasicBlockRef exit;
} Loop;

/* Counts from `begin` while below `end`, by a step that the body may compute. */
Loop loop_begin(Emitter *emitter, LLVMValueRef begin, LLVMValueRef end);
void loop_end(Emitter *emitter, Loop loop, LLVMValueRef step);

/* A loop that spreads its variable over lanes, and masks those past the extent. */
typedef struct {
    const Expr *index;
    const Expr *extent;
    unsigned lanes;
    bool compact;   /* one masked body, instead of a whole one and a masked tail */
    bool unaligned; /* a compact one may begin anywhere, unless the lanes divide its extent */
    bool overlaps;  /* no masks: the last vector moves back into an extent that has room for one */
    void (*body)(Emitter *emitter, const void *data);
    const void *data;
} Sweep;

/* `begin` is a multiple of the lanes. So is `end`, unless it is the extent. */
void build_sweep(Emitter *emitter, const Sweep *sweep, LLVMValueRef begin, LLVMValueRef end);

/* The same between any two places. */
void build_unaligned_sweep(Emitter *emitter, const Sweep *sweep, LLVMValueRef begin,
                           LLVMValueRef end);

/* The same without masks, for at least one vector. The last may repeat some of the one before. */
void build_overlapping_sweep(Emitter *emitter, const Sweep *sweep, int64_t begin, int64_t end);

/* A variable with a bit for each active lane in which `condition` holds. */
LLVMValueRef lane_set_new(const Emitter *emitter, LLVMValueRef condition);

/* Has a turn for each lane that is in the set now. */
Loop lane_set_loop(Emitter *emitter, LLVMValueRef set);

/* Takes the lowest lane out of the set, and returns its number. */
LLVMValueRef lane_set_take(const Emitter *emitter, LLVMValueRef set);

/* team.c: for a warp or a block, all of whose threads are here. */

/* The whole extent, whose vectors the threads take in turn. The lanes must divide it. `work` is
 * what the body computes. */
void team_sweep(Emitter *emitter, const Sweep *sweep, const Expr *work);

/* Gives each thread the combination of all their `x`. */
LLVMValueRef team_combine(Emitter *emitter, ExprKind combiner, DpDType dtype, LLVMValueRef x);

/* The same within each so many neighbours of a warp, a power of two. */
LLVMValueRef warp_combine(const Emitter *emitter, ExprKind combiner, DpDType dtype, LLVMValueRef x,
                          int32_t lanes);

/* The sums of a warp's `x`: up to this thread's, and of all. */
typedef struct {
    LLVMValueRef running;
    LLVMValueRef total;
} WarpSums;

WarpSums warp_scan(const Emitter *emitter, DpDType dtype, LLVMValueRef x);

static inline void build_barrier(const Emitter *emitter) {
    build_intrinsic(emitter, "llvm.nvvm.barrier0", NULL, NULL);
}

/* memory.c: tensors. */

LLVMValueRef build_load(Emitter *emitter, uint64_t tensor, DpDType dtype, LaneValue offset);

/* The neighbouring elements of all lanes as they lie in memory, in any type of that size. */
LLVMValueRef build_load_bits(const Emitter *emitter, const Expr *load, LaneValue offset,
                             LLVMTypeRef type);

/* Loads from an input. `alignment` is in bytes. */
LLVMValueRef build_input_load(const Emitter *emitter, LLVMTypeRef type, LLVMValueRef pointer,
                              unsigned alignment);

/* The address of an element, which need not be in the tensor. */
LLVMValueRef build_address(const Emitter *emitter, uint64_t tensor, DpDType dtype,
                           LLVMValueRef offset);

/* Asks the host's second cache for a line, at a scalar offset that need not be in the tensor. */
void build_prefetch(const Emitter *emitter, uint64_t tensor, DpDType dtype, LLVMValueRef offset);

/* Stores to the output, at a scalar offset or a ramp of stride 1. `streaming` may be NULL; where
 * it is true at run time, whole aligned vectors bypass the caches. */
void build_store(Emitter *emitter, DpDType dtype, LaneValue offset, LaneValue value,
                 LLVMValueRef streaming);

/* Combines a scalar of 4 or 8 bytes with an element of the output, atomically. */
void build_update(Emitter *emitter, ExprKind combiner, DpDType dtype, LLVMValueRef offset,
                  LLVMValueRef value);

/* buffer.c: scratch memory, which holds numbers as registers do. On CUDA, a vector in it must start
 * at a multiple of its lanes. */

typedef struct {
    LLVMValueRef address;
    LLVMTypeRef element;
    unsigned element_bytes;
} Buffer;

Buffer buffer_new(const Emitter *emitter, DpDType dtype, unsigned count);

/* One for all the threads of a CUDA block. */
Buffer buffer_new_shared(const Emitter *emitter, DpDType dtype, unsigned count);

/* The part of it from `offset` on. */
Buffer buffer_at(const Emitter *emitter, Buffer buffer, LLVMValueRef offset);

static inline Buffer buffer_row(const Emitter *emitter, Buffer buffer, LLVMValueRef row,
                                unsigned stride) {
    return buffer_at(emitter, buffer, size_times(emitter, row, stride));
}

/* Both ignore the mask. One lane is a scalar. */
LLVMValueRef buffer_load(const Emitter *emitter, Buffer buffer, unsigned lanes);
void buffer_store(const Emitter *emitter, Buffer buffer, LLVMValueRef value);

/* expression.c */

LaneValue emit_value(Emitter *emitter, const Expr *expr);

/* For an expression that is the same in all lanes. */
static inline LLVMValueRef emit_scalar(Emitter *emitter, const Expr *expr) {
    return emit_value(emitter, expr).base;
}

/* Computes now what `expr` is sure to need, and does not depend on `index`. */
void emit_invariants(Emitter *emitter, const Expr *expr, const Expr *index);

/* If `expr` is `idle` wherever a guard of its own fails, the branch is taken only if that holds in
 * some active lane. Otherwise it is always taken. */
Branch branch_unless_idle(Emitter *emitter, const Expr *expr, const Expr *idle);

LLVMValueRef value_vector(const Emitter *emitter, LaneValue value);

/* As a vector if `model` differs between lanes, and otherwise as a scalar. */
LLVMValueRef value_shaped_like(const Emitter *emitter, LaneValue value, const Expr *model);

/* reduction.c */

LLVMValueRef emit_reduction(Emitter *emitter, const Expr *expr);

/* Combines its body, at the current value of its index, with the variable `total`. */
void emit_reduction_step(Emitter *emitter, const Expr *expr, LLVMValueRef total);

#endif

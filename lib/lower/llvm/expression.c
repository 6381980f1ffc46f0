/* Expressions as instructions. Recursion is bounded by the size of one kernel. */
#include "ir/formula/derived.h"
#include "ir/formula/quick.h"
#include "kernel/schedule.h"
#include "lower/llvm/host_gather.h"
#include "lower/llvm/packed.h"

enum { MAX_OPERANDS = 3, SIZE_BITS = 64 };

LLVMValueRef value_vector(const Emitter *emitter, LaneValue value) {
    if (is_vector(value.base))
        return value.base;
    unsigned lanes = emitter->scope->lanes;
    LLVMValueRef bases = build_splat(emitter, value.base, lanes);
    if (!value.stride)
        return bases;
    LLVMValueRef numbers[MOST_LANES];
    for (unsigned lane = 0; lane < lanes; lane++)
        numbers[lane] = LLVMConstInt(LLVMTypeOf(value.base), lane, false);
    LLVMValueRef steps = LLVMBuildMul(emitter->builder, LLVMConstVector(numbers, lanes),
                                      build_splat(emitter, value.stride, lanes), "");
    return LLVMBuildAdd(emitter->builder, bases, steps, "");
}

static bool varies(const Emitter *emitter, const Expr *expr) {
    return expr->indices & emitter->scope->spread;
}

LLVMValueRef value_shaped_like(const Emitter *emitter, LaneValue value, const Expr *model) {
    return varies(emitter, model) ? value_vector(emitter, value) : value.base;
}

static LaneValue value_of(Emitter *emitter, const Expr *expr);

static void emit_common_parts(Emitter *emitter, const Expr *a, const Expr *b) {
    g_autoptr(GPtrArray) first = expr_certain_parts(a);
    g_autoptr(GPtrArray) second = expr_certain_parts(b);
    for (guint i = 0; i < first->len; i++)
        if (g_ptr_array_find(second, first->pdata[i], NULL))
            value_of(emitter, first->pdata[i]);
}

static bool costs_nothing(const Emitter *emitter, const Expr *expr) {
    return expr->is_size || expr_is_constant(expr) || scope_find(emitter, expr);
}

static LLVMValueRef build_any(const Emitter *emitter, LLVMValueRef lanes) {
    return build_intrinsic(emitter, "llvm.vector.reduce.or",
                           (LLVMTypeRef[]){LLVMTypeOf(lanes), NULL}, &lanes);
}

/* The value of `side` in the active lanes where `chosen` holds. Skips it if there are none. */
static LLVMValueRef emit_masked_side(Emitter *emitter, const Expr *side, LLVMValueRef chosen) {
    if (costs_nothing(emitter, side))
        return value_vector(emitter, value_of(emitter, side));
    unsigned lanes = emitter->scope->lanes;
    LLVMValueRef result = variable_new(
        emitter, LLVMConstNull(LLVMVectorType(register_type(emitter, side->dtype), lanes)));
    Branch branch = branch_where(emitter, chosen);
    variable_set(emitter, result, value_vector(emitter, emit_value(emitter, side)));
    branch_end(emitter, branch);
    return variable_get(emitter, result);
}

static LLVMValueRef emit_when(Emitter *emitter, const Expr *when) {
    const Expr *a = when->operands[1];
    const Expr *b = when->operands[2];
    LLVMValueRef condition = try_block_test(emitter, when->operands[0]);
    if (!condition)
        condition = value_of(emitter, when->operands[0]).base;
    emit_common_parts(emitter, a, b);
    if (is_vector(condition)) {
        LLVMValueRef opposite = LLVMBuildNot(emitter->builder, condition, "");
        LLVMValueRef first = emit_masked_side(emitter, a, condition);
        LLVMValueRef second = emit_masked_side(emitter, b, opposite);
        return LLVMBuildSelect(emitter->builder, condition, first, second, "");
    }
    LaneValue zero = {.base = LLVMConstNull(register_type(emitter, when->dtype))};
    LLVMValueRef result = variable_new(emitter, value_shaped_like(emitter, zero, when));
    Branch branch = branch_begin(emitter, condition);
    variable_set(emitter, result, value_shaped_like(emitter, emit_value(emitter, a), when));
    branch = branch_otherwise(emitter, branch);
    variable_set(emitter, result, value_shaped_like(emitter, emit_value(emitter, b), when));
    branch_end(emitter, branch);
    return variable_get(emitter, result);
}

static LLVMValueRef emit_fault(Emitter *emitter, const Expr *fault) {
    const Expr *message =
        fault->count ? fault->operands[0] : expr_size(fault->pool, (int64_t)fault->value);
    LLVMValueRef store = LLVMBuildStore(
        emitter->builder, emit_scalar(emitter, expr_cast(plus_int(message, 1), DP_INT32)),
        emitter->fault);
    LLVMSetAlignment(store, sizeof(uint32_t));
    return LLVMConstNull(register_type(emitter, fault->dtype));
}

/* Whether scalars and ramps give a scalar or a ramp. */
static bool stays_linear(const Expr *expr, const LaneValue *operands) {
    bool sums = expr->kind == EXPR_ADD || expr->kind == EXPR_SUBTRACT;
    if (expr->dtype != DP_INT64 || (!sums && expr->kind != EXPR_MULTIPLY))
        return false;
    return !is_vector(operands[0].base) && !is_vector(operands[1].base) &&
           (sums || !operands[0].stride || !operands[1].stride);
}

static LaneValue combine_linearly(const Emitter *emitter, ExprKind kind, LaneValue a, LaneValue b) {
    LaneValue result = {.base = build_on_sizes(emitter, kind, a.base, b.base)};
    if (kind == EXPR_MULTIPLY) {
        result.zero_bits = MIN(a.zero_bits + b.zero_bits, SIZE_BITS);
        if (a.stride || b.stride)
            result.stride = build_on_sizes(emitter, kind, a.stride ? a.stride : a.base,
                                           b.stride ? b.stride : b.base);
        return result;
    }
    LLVMValueRef zero = build_size(emitter, 0);
    result.zero_bits = MIN(a.zero_bits, b.zero_bits);
    if (a.stride || b.stride)
        result.stride =
            build_on_sizes(emitter, kind, a.stride ? a.stride : zero, b.stride ? b.stride : zero);
    return result;
}

/* A host with AVX rounds in one instruction. */
static bool is_native_rint(const Emitter *emitter, const Expr *expr) {
    return emitter->vector_bytes >= 32 && expr->kind == EXPR_SELECT && expr->dtype == DP_FLOAT32 &&
           expr->operands[0]->kind == EXPR_LESS && expr == math_rint(expr->operands[2]);
}

/* Whether the host compares a scalar with a ramp whose lanes are close together. */
static bool compares_ramp(const Emitter *emitter, const Expr *expr, const LaneValue *operands) {
    if (emitter->on_cuda || expr->kind < EXPR_EQUAL || expr->kind > EXPR_LESS_EQUAL ||
        is_vector(operands[0].base) || is_vector(operands[1].base) ||
        !operands[0].stride == !operands[1].stride)
        return false;
    LLVMValueRef stride = operands[0].stride ? operands[0].stride : operands[1].stride;
    return LLVMIsAConstantInt(stride) && LLVMConstIntGetSExtValue(stride) < INT16_MAX &&
           LLVMConstIntGetSExtValue(stride) > -INT16_MAX;
}

/* Only the distance between the two bases matters, so 32 bits do, in half the registers. */
static LLVMValueRef compare_ramp(const Emitter *emitter, ExprKind kind, LaneValue a, LaneValue b) {
    LLVMTypeRef narrow = register_type(emitter, DP_INT32);
    LaneValue *ramp = a.stride ? &a : &b;
    LaneValue *bound = a.stride ? &b : &a;
    LLVMValueRef distance =
        build_intrinsic(emitter, "llvm.ssub.sat", (LLVMTypeRef[]){LLVMTypeOf(a.base), NULL},
                        (LLVMValueRef[]){bound->base, ramp->base});
    distance = size_least(
        emitter, build_on_sizes(emitter, EXPR_MAXIMUM, distance, build_size(emitter, INT32_MIN)),
        build_size(emitter, INT32_MAX));
    bound->base = LLVMBuildTrunc(emitter->builder, distance, narrow, "");
    *ramp = (LaneValue){LLVMConstNull(narrow), .stride = LLVMConstTrunc(ramp->stride, narrow)};
    return build_binary(emitter, kind, DP_INT32, value_vector(emitter, a),
                        value_vector(emitter, b));
}

static LLVMValueRef emit_load(Emitter *emitter, const Expr *load) {
    LaneValue offset = value_of(emitter, load->operands[0]);
    LLVMValueRef gathered = try_host_gather(emitter, load);
    return gathered ? gathered : build_load(emitter, load->value, load->dtype, offset);
}

static LaneValue emit_operation(Emitter *emitter, const Expr *expr) {
    if (is_native_rint(emitter, expr)) {
        LLVMValueRef x = value_of(emitter, expr->operands[2]).base;
        return (LaneValue){.base = build_intrinsic(emitter, "llvm.roundeven",
                                                   (LLVMTypeRef[]){LLVMTypeOf(x), NULL}, &x)};
    }
    LLVMValueRef packed =
        expr->kind == EXPR_DIVIDE ? try_block_number(emitter, expr) : try_bit_fields(emitter, expr);
    if (!packed && expr->kind == EXPR_REMAINDER)
        packed = try_periodic_constant(emitter, expr);
    if (packed)
        return (LaneValue){.base = packed};
    LaneValue values[MAX_OPERANDS] = {0};
    bool is_uniform = true;
    for (int i = 0; i < expr->count; i++) {
        values[i] = value_of(emitter, expr->operands[i]);
        is_uniform &= !values[i].stride && !is_vector(values[i].base);
    }
    if (stays_linear(expr, values))
        return combine_linearly(emitter, expr->kind, values[0], values[1]);
    if (compares_ramp(emitter, expr, values))
        return (LaneValue){.base = compare_ramp(emitter, expr->kind, values[0], values[1])};
    LLVMValueRef operands[MAX_OPERANDS] = {0};
    for (int i = 0; i < expr->count; i++)
        operands[i] = is_uniform ? values[i].base : value_shaped_like(emitter, values[i], expr);
    if (expr->kind == EXPR_SELECT)
        return (LaneValue){
            .base = LLVMBuildSelect(emitter->builder, operands[0], operands[1], operands[2], "")};
    return (LaneValue){.base = build_primitive(emitter, expr->kind, expr->operands[0]->dtype,
                                               expr->dtype, operands)};
}

/* A loop variable never gets here: its scope knows it. */
static LaneValue compute(Emitter *emitter, const Expr *expr) {
    switch (expr->kind) {
    case EXPR_CONSTANT:
        return (LaneValue){.base = build_constant(emitter, expr),
                           .zero_bits =
                               expr->value ? (unsigned)__builtin_ctzll(expr->value) : SIZE_BITS};
    case EXPR_SYMBOL: return (LaneValue){.base = emitter->sizes[expr->value]};
    case EXPR_LOAD: return (LaneValue){.base = emit_load(emitter, expr)};
    case EXPR_FAULT: return (LaneValue){.base = emit_fault(emitter, expr)};
    case EXPR_REDUCE: return (LaneValue){.base = emit_reduction(emitter, expr)};
    case EXPR_WHEN: return (LaneValue){.base = emit_when(emitter, expr)};
    case EXPR_QUICK_EXP2:
    case EXPR_QUICK_RECIPROCAL:
        return emitter->on_cuda ? emit_operation(emitter, expr)
                                : value_of(emitter, quick_emulate(expr));
    default: return emit_operation(emitter, expr);
    }
}

static LaneValue value_of(Emitter *emitter, const Expr *expr) {
    const LaneValue *known = scope_find(emitter, expr);
    if (known)
        return *known;
    LaneValue value = compute(emitter, expr);
    scope_remember(emitter, expr, value);
    return value;
}

static void emit_parts_without(Emitter *emitter, const Expr *expr, uint64_t indices) {
    g_autoptr(GPtrArray) parts = expr_certain_parts(expr);
    for (guint i = 0; i < parts->len; i++)
        if (!(((const Expr *)parts->pdata[i])->indices & indices))
            value_of(emitter, parts->pdata[i]);
}

void emit_invariants(Emitter *emitter, const Expr *expr, const Expr *index) {
    emit_parts_without(emitter, expr, index->indices);
}

Branch branch_unless_idle(Emitter *emitter, const Expr *expr, const Expr *idle) {
    if (expr->kind != EXPR_WHEN || expr->operands[2] != idle)
        return branch_begin(emitter, build_true(emitter));
    LLVMValueRef holds = emit_value(emitter, expr->operands[0]).base;
    return branch_begin(emitter, is_vector(holds)
                                     ? build_any(emitter, scope_narrowed_mask(emitter, holds))
                                     : holds);
}

LaneValue emit_value(Emitter *emitter, const Expr *expr) {
    emit_parts_without(emitter, expr, 0);
    return value_of(emitter, expr);
}

/* The primitives of expr.h as instructions. ir/formula/scalar.c defines what each means. */
#include "lower/llvm/emitter.h"

#include <math.h>
#include <string.h>

LLVMTypeRef memory_type(const Emitter *emitter, DpDType dtype) {
    if (dtype == DP_FLOAT32)
        return LLVMFloatTypeInContext(emitter->context);
    if (dtype == DP_FLOAT64)
        return LLVMDoubleTypeInContext(emitter->context);
    return LLVMIntTypeInContext(emitter->context, dtype_bits(dtype));
}

LLVMTypeRef register_type(const Emitter *emitter, DpDType dtype) {
    return dtype == DP_BOOL ? LLVMInt1TypeInContext(emitter->context)
                            : memory_type(emitter, computing_dtype(dtype));
}

LLVMTypeRef type_like(LLVMValueRef model, LLVMTypeRef element) {
    return is_vector(model) ? LLVMVectorType(element, LLVMGetVectorSize(LLVMTypeOf(model)))
                            : element;
}

LLVMValueRef build_true(const Emitter *emitter) {
    return LLVMConstAllOnes(register_type(emitter, DP_BOOL));
}

LLVMValueRef build_int32(const Emitter *emitter, int32_t value) {
    return LLVMConstInt(register_type(emitter, DP_INT32), (uint32_t)value, false);
}

LLVMValueRef build_size(const Emitter *emitter, int64_t value) {
    return LLVMConstInt(register_type(emitter, DP_INT64), (uint64_t)value, true);
}

LLVMValueRef build_constant(const Emitter *emitter, const Expr *constant) {
    LLVMTypeRef type = register_type(emitter, constant->dtype);
    if (!dtype_is_float(constant->dtype))
        return LLVMConstInt(type, constant->value, dtype_is_signed(constant->dtype));
    LLVMTypeRef bits =
        LLVMIntTypeInContext(emitter->context, dtype_bits(computing_dtype(constant->dtype)));
    return LLVMConstBitCast(LLVMConstInt(bits, constant->value, false), type);
}

LLVMValueRef build_splat(const Emitter *emitter, LLVMValueRef scalar, unsigned lanes) {
    LLVMValueRef empty = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(scalar), lanes));
    LLVMValueRef first =
        LLVMBuildInsertElement(emitter->builder, empty, scalar, build_int32(emitter, 0), "");
    LLVMValueRef zeros = LLVMConstNull(LLVMVectorType(register_type(emitter, DP_INT32), lanes));
    return LLVMBuildShuffleVector(emitter->builder, first, empty, zeros, "");
}

LLVMValueRef integer_like(const Emitter *emitter, LLVMValueRef model, uint64_t value) {
    LLVMTypeRef type = LLVMTypeOf(model);
    if (!is_vector(model))
        return LLVMConstInt(type, value, false);
    return build_splat(emitter, LLVMConstInt(LLVMGetElementType(type), value, false),
                       LLVMGetVectorSize(type));
}

LLVMValueRef build_intrinsic(const Emitter *emitter, const char *name, LLVMTypeRef *overloads,
                             LLVMValueRef *arguments) {
    size_t count = 0;
    while (overloads && overloads[count])
        count++;
    LLVMValueRef callee = LLVMGetIntrinsicDeclaration(
        emitter->module, LLVMLookupIntrinsicID(name, strlen(name)), overloads, count);
    return LLVMBuildCall2(emitter->builder, LLVMGlobalGetValueType(callee), callee, arguments,
                          LLVMCountParams(callee), "");
}

LLVMValueRef build_assembly(const Emitter *emitter, const char *text, const char *constraints,
                            LLVMTypeRef result, LLVMValueRef *arguments, unsigned count) {
    g_autofree LLVMTypeRef *parameters = g_new(LLVMTypeRef, count + 1);
    for (unsigned i = 0; i < count; i++)
        parameters[i] = LLVMTypeOf(arguments[i]);
    LLVMTypeRef type = LLVMFunctionType(result, parameters, count, false);
    LLVMValueRef callee =
        LLVMGetInlineAsm(type, text, strlen(text), constraints, strlen(constraints), true, false,
                         LLVMInlineAsmDialectATT, false);
    return LLVMBuildCall2(emitter->builder, type, callee, arguments, count, "");
}

static LLVMValueRef is_nonzero(const Emitter *emitter, LLVMValueRef x) {
    return LLVMBuildICmp(emitter->builder, LLVMIntNE, x, LLVMConstNull(LLVMTypeOf(x)), "");
}

LLVMValueRef to_memory_form(const Emitter *emitter, DpDType dtype, LLVMValueRef x) {
    if (dtype_is_half(dtype))
        return build_narrowing(emitter, dtype, x);
    if (dtype != DP_BOOL)
        return x;
    return LLVMBuildZExt(emitter->builder, x, type_like(x, memory_type(emitter, dtype)), "");
}

LLVMValueRef from_memory_form(const Emitter *emitter, DpDType dtype, LLVMValueRef x) {
    if (dtype_is_half(dtype))
        return build_widening(emitter, dtype, x);
    return dtype == DP_BOOL ? is_nonzero(emitter, x) : x;
}

/* The host has no saturating conversion of a vector, and LLVM would take it lane by lane. The ends
 * of a narrow type are floats, so clamping to them is exact. */
static LLVMValueRef saturate_narrowly(const Emitter *emitter, DpDType to, LLVMValueRef x) {
    LLVMBuilderRef builder = emitter->builder;
    unsigned lanes = LLVMGetVectorSize(LLVMTypeOf(x));
    LLVMTypeRef real = LLVMGetElementType(LLVMTypeOf(x));
    int range = 1 << dtype_bits(to);
    int least = dtype_is_signed(to) ? -range / 2 : 0;
    LLVMValueRef low = build_splat(emitter, LLVMConstReal(real, least), lanes);
    LLVMValueRef high = build_splat(emitter, LLVMConstReal(real, least + range - 1), lanes);
    if (least)
        x = LLVMBuildSelect(builder, LLVMBuildFCmp(builder, LLVMRealORD, x, x, ""), x,
                            LLVMConstNull(LLVMTypeOf(x)), "");
    x = LLVMBuildSelect(builder, LLVMBuildFCmp(builder, LLVMRealOGT, x, low, ""), x, low, "");
    x = LLVMBuildSelect(builder, LLVMBuildFCmp(builder, LLVMRealOLT, x, high, ""), x, high, "");
    return LLVMBuildCast(builder, least ? LLVMFPToSI : LLVMFPToUI, x,
                         type_like(x, register_type(emitter, to)), "");
}

/* The same for any type. A lane that is out of range is converted too, and then replaced. */
static LLVMValueRef saturate_widely(const Emitter *emitter, DpDType to, LLVMValueRef x) {
    LLVMBuilderRef builder = emitter->builder;
    unsigned lanes = LLVMGetVectorSize(LLVMTypeOf(x));
    LLVMTypeRef real = LLVMGetElementType(LLVMTypeOf(x));
    bool is_signed = dtype_is_signed(to);
    uint64_t most = UINT64_MAX >> (dtype_bits(DP_UINT64) - dtype_bits(to) + is_signed);
    double beyond = ldexp(1, (int)(dtype_bits(to) - is_signed));
    LLVMValueRef whole = LLVMBuildCast(builder, is_signed ? LLVMFPToSI : LLVMFPToUI, x,
                                       type_like(x, register_type(emitter, to)), "");
    LLVMValueRef high = build_splat(emitter, LLVMConstReal(real, beyond), lanes);
    LLVMValueRef low = build_splat(emitter, LLVMConstReal(real, is_signed ? -beyond : 0), lanes);
    whole = LLVMBuildSelect(builder, LLVMBuildFCmp(builder, LLVMRealOGE, x, high, ""),
                            integer_like(emitter, whole, most), whole, "");
    whole = LLVMBuildSelect(builder, LLVMBuildFCmp(builder, LLVMRealOLT, x, low, ""),
                            integer_like(emitter, whole, is_signed ? most + 1 : 0), whole, "");
    return LLVMBuildSelect(builder, LLVMBuildFCmp(builder, LLVMRealUNO, x, x, ""),
                           LLVMConstNull(LLVMTypeOf(whole)), whole, "");
}

static LLVMValueRef cast(const Emitter *emitter, DpDType from, DpDType to, LLVMValueRef x) {
    LLVMBuilderRef builder = emitter->builder;
    LLVMTypeRef type = type_like(x, register_type(emitter, to));
    if (!dtype_is_float(from)) {
        if (to == DP_BOOL)
            return is_nonzero(emitter, x);
        if (!dtype_is_float(to))
            return LLVMBuildIntCast2(builder, x, type, dtype_is_signed(from), "");
        return LLVMBuildCast(builder, dtype_is_signed(from) ? LLVMSIToFP : LLVMUIToFP, x, type, "");
    }
    if (to == DP_BOOL)
        return LLVMBuildFCmp(builder, LLVMRealUNE, x, LLVMConstNull(LLVMTypeOf(x)), "");
    if (dtype_is_float(to))
        return LLVMBuildFPCast(builder, x, type, "");
    if (!emitter->on_cuda && is_vector(x))
        return (dp_dtype_size(to) < sizeof(float) ? saturate_narrowly : saturate_widely)(emitter,
                                                                                         to, x);
    return build_intrinsic(emitter, dtype_is_signed(to) ? "llvm.fptosi.sat" : "llvm.fptoui.sat",
                           (LLVMTypeRef[]){type, LLVMTypeOf(x), NULL}, &x);
}

static LLVMValueRef bitcast(const Emitter *emitter, DpDType from, DpDType to, LLVMValueRef x) {
    LLVMValueRef bits = LLVMBuildBitCast(emitter->builder, to_memory_form(emitter, from, x),
                                         type_like(x, memory_type(emitter, to)), "");
    return from_memory_form(emitter, to, bits);
}

/* `a` if it is NaN or beats `b`. Against a constant number, one comparison says both. The host has
 * an instruction for all but the NaN. */
static LLVMValueRef real_extreme(const Emitter *emitter, bool least, LLVMValueRef a,
                                 LLVMValueRef b) {
    LLVMBuilderRef builder = emitter->builder;
    if (LLVMIsConstant(b) && LLVMIsNull(LLVMBuildFCmp(builder, LLVMRealUNO, b, b, "")))
        return LLVMBuildSelect(
            builder, LLVMBuildFCmp(builder, least ? LLVMRealULT : LLVMRealUGT, a, b, ""), a, b, "");
    LLVMValueRef beats = LLVMBuildFCmp(builder, least ? LLVMRealOLT : LLVMRealOGT, a, b, "");
    LLVMValueRef is_nan = LLVMBuildFCmp(builder, LLVMRealUNO, a, a, "");
    if (emitter->on_cuda)
        return LLVMBuildSelect(builder, LLVMBuildOr(builder, beats, is_nan, ""), a, b, "");
    return LLVMBuildSelect(builder, is_nan, a, LLVMBuildSelect(builder, beats, a, b, ""), "");
}

static LLVMValueRef real_binary(const Emitter *emitter, ExprKind kind, LLVMValueRef a,
                                LLVMValueRef b) {
    LLVMBuilderRef builder = emitter->builder;
    switch (kind) {
    case EXPR_ADD: return LLVMBuildFAdd(builder, a, b, "");
    case EXPR_SUBTRACT: return LLVMBuildFSub(builder, a, b, "");
    case EXPR_MULTIPLY: return LLVMBuildFMul(builder, a, b, "");
    case EXPR_DIVIDE: return LLVMBuildFDiv(builder, a, b, "");
    case EXPR_MINIMUM:
    case EXPR_MAXIMUM: return real_extreme(emitter, kind == EXPR_MINIMUM, a, b);
    case EXPR_EQUAL: return LLVMBuildFCmp(builder, LLVMRealOEQ, a, b, "");
    case EXPR_LESS: return LLVMBuildFCmp(builder, LLVMRealOLT, a, b, "");
    default: return LLVMBuildFCmp(builder, LLVMRealOLE, a, b, "");
    }
}

/* The divisors that can trap, 0 and -1, are replaced by 1. For them the quotient is a * b. */
static LLVMValueRef quotient(const Emitter *emitter, bool is_signed, LLVMValueRef a,
                             LLVMValueRef b) {
    LLVMBuilderRef builder = emitter->builder;
    LLVMValueRef one = integer_like(emitter, b, 1);
    LLVMValueRef safe = is_nonzero(emitter, b);
    if (is_signed)
        safe = LLVMBuildICmp(builder, LLVMIntUGT, LLVMBuildAdd(builder, b, one, ""), one, "");
    LLVMValueRef divided = LLVMBuildBinOp(builder, is_signed ? LLVMSDiv : LLVMUDiv, a,
                                          LLVMBuildSelect(builder, safe, b, one, ""), "");
    return LLVMBuildSelect(builder, safe, divided, LLVMBuildMul(builder, a, b, ""), "");
}

static LLVMValueRef shift(const Emitter *emitter, LLVMOpcode opcode, DpDType dtype, LLVMValueRef a,
                          LLVMValueRef b) {
    LLVMValueRef count =
        LLVMBuildAnd(emitter->builder, b, integer_like(emitter, b, dtype_bits(dtype) - 1), "");
    return LLVMBuildBinOp(emitter->builder, opcode, a, count, "");
}

static LLVMValueRef integer_binary(const Emitter *emitter, ExprKind kind, DpDType dtype,
                                   LLVMValueRef a, LLVMValueRef b) {
    LLVMBuilderRef builder = emitter->builder;
    bool is_signed = dtype_is_signed(dtype);
    LLVMIntPredicate below = is_signed ? LLVMIntSLT : LLVMIntULT;
    switch (kind) {
    case EXPR_ADD: return LLVMBuildAdd(builder, a, b, "");
    case EXPR_SUBTRACT: return LLVMBuildSub(builder, a, b, "");
    case EXPR_MULTIPLY: return LLVMBuildMul(builder, a, b, "");
    case EXPR_DIVIDE: return quotient(emitter, is_signed, a, b);
    case EXPR_REMAINDER:
        return LLVMBuildSub(builder, a,
                            LLVMBuildMul(builder, quotient(emitter, is_signed, a, b), b, ""), "");
    case EXPR_MINIMUM:
        return LLVMBuildSelect(builder, LLVMBuildICmp(builder, below, a, b, ""), a, b, "");
    case EXPR_MAXIMUM:
        return LLVMBuildSelect(builder, LLVMBuildICmp(builder, below, a, b, ""), b, a, "");
    case EXPR_AND: return LLVMBuildAnd(builder, a, b, "");
    case EXPR_OR: return LLVMBuildOr(builder, a, b, "");
    case EXPR_XOR: return LLVMBuildXor(builder, a, b, "");
    case EXPR_SHIFT_LEFT: return shift(emitter, LLVMShl, dtype, a, b);
    case EXPR_SHIFT_RIGHT: return shift(emitter, is_signed ? LLVMAShr : LLVMLShr, dtype, a, b);
    case EXPR_EQUAL: return LLVMBuildICmp(builder, LLVMIntEQ, a, b, "");
    case EXPR_LESS: return LLVMBuildICmp(builder, below, a, b, "");
    default: return LLVMBuildICmp(builder, is_signed ? LLVMIntSLE : LLVMIntULE, a, b, "");
    }
}

/* Arithmetic on 0 and 1, with any other result counting as 1, is logic. */
static LLVMValueRef bool_binary(const Emitter *emitter, ExprKind kind, LLVMValueRef a,
                                LLVMValueRef b) {
    LLVMBuilderRef builder = emitter->builder;
    switch (kind) {
    case EXPR_ADD:
    case EXPR_MAXIMUM:
    case EXPR_OR: return LLVMBuildOr(builder, a, b, "");
    case EXPR_SUBTRACT:
    case EXPR_XOR: return LLVMBuildXor(builder, a, b, "");
    case EXPR_REMAINDER:
    case EXPR_SHIFT_RIGHT: return LLVMBuildAnd(builder, a, LLVMBuildNot(builder, b, ""), "");
    case EXPR_SHIFT_LEFT: return a;
    case EXPR_EQUAL: return LLVMBuildXor(builder, LLVMBuildNot(builder, a, ""), b, "");
    case EXPR_LESS: return LLVMBuildAnd(builder, LLVMBuildNot(builder, a, ""), b, "");
    case EXPR_LESS_EQUAL: return LLVMBuildOr(builder, LLVMBuildNot(builder, a, ""), b, "");
    default: return LLVMBuildAnd(builder, a, b, "");
    }
}

LLVMValueRef build_binary(const Emitter *emitter, ExprKind kind, DpDType dtype, LLVMValueRef a,
                          LLVMValueRef b) {
    if (dtype == DP_BOOL)
        return bool_binary(emitter, kind, a, b);
    return dtype_is_float(dtype) ? real_binary(emitter, kind, a, b)
                                 : integer_binary(emitter, kind, dtype, a, b);
}

/* LLVM does not step a pointer through a loop if its start comes from an unsigned division that
 * might trap, and computes each address afresh. A freeze costs nothing, and hides the division. */
static LLVMValueRef divide_position(const Emitter *emitter, LLVMOpcode opcode,
                                    LLVMValueRef position, LLVMValueRef count) {
    LLVMValueRef result = LLVMBuildBinOp(emitter->builder, opcode, position, count, "");
    if (emitter->on_cuda || LLVMIsConstant(count))
        return result;
    return LLVMBuildFreeze(emitter->builder, result, "");
}

LLVMValueRef size_divide(const Emitter *emitter, LLVMValueRef position, LLVMValueRef count) {
    return divide_position(emitter, LLVMUDiv, position, count);
}

LLVMValueRef size_modulo(const Emitter *emitter, LLVMValueRef position, LLVMValueRef count) {
    return divide_position(emitter, LLVMURem, position, count);
}

/* A GPU's intrinsics take scalars only. */
static LLVMValueRef on_each_lane(const Emitter *emitter, const char *intrinsic, LLVMValueRef x) {
    if (!is_vector(x))
        return build_intrinsic(emitter, intrinsic, NULL, &x);
    for (unsigned lane = 0; lane < LLVMGetVectorSize(LLVMTypeOf(x)); lane++) {
        LLVMValueRef position = build_int32(emitter, (int32_t)lane);
        LLVMValueRef element = LLVMBuildExtractElement(emitter->builder, x, position, "");
        x = LLVMBuildInsertElement(
            emitter->builder, x, build_intrinsic(emitter, intrinsic, NULL, &element), position, "");
    }
    return x;
}

LLVMValueRef build_primitive(const Emitter *emitter, ExprKind kind, DpDType from, DpDType to,
                             LLVMValueRef *operands) {
    LLVMTypeRef overloads[] = {LLVMTypeOf(operands[0]), NULL};
    switch (kind) {
    case EXPR_MULTIPLY_ADD: return build_intrinsic(emitter, "llvm.fmuladd", overloads, operands);
    case EXPR_CAST: return cast(emitter, from, to, operands[0]);
    case EXPR_BITCAST: return bitcast(emitter, from, to, operands[0]);
    case EXPR_SQRT: return build_intrinsic(emitter, "llvm.sqrt", overloads, operands);
    case EXPR_QUICK_EXP2: return on_each_lane(emitter, "llvm.nvvm.ex2.approx.ftz.f", operands[0]);
    case EXPR_QUICK_RECIPROCAL:
        return on_each_lane(emitter, "llvm.nvvm.rcp.approx.ftz.f", operands[0]);
    default: return build_binary(emitter, kind, from, operands[0], operands[1]);
    }
}

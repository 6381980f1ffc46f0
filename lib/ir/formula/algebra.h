/* Short names for building expressions, so that formulas read like formulas. Four are longer
 * than usual, because <stdlib.h> declares `div`, and `and`, `or` and `xor` are operators to C++
 * and to clang-format. */
#ifndef DP_IR_FORMULA_ALGEBRA_H
#define DP_IR_FORMULA_ALGEBRA_H

#include "ir/formula/expr.h"

/* A constant of the same type as `model`. */
static inline const Expr *real_like(const Expr *model, double value) {
    return expr_real(model->pool, model->dtype, value);
}
static inline const Expr *int_like(const Expr *model, int64_t value) {
    return expr_integer(model->pool, model->dtype, value);
}

#define DEFINE_BINARY(name, kind)                                                                  \
    static inline const Expr *name(const Expr *a, const Expr *b) {                                 \
        return expr_binary(kind, a, b);                                                            \
    }                                                                                              \
    static inline const Expr *name##_int(const Expr *a, int64_t b) {                               \
        return expr_binary(kind, a, int_like(a, b));                                               \
    }

DEFINE_BINARY(plus, EXPR_ADD)
DEFINE_BINARY(minus, EXPR_SUBTRACT)
DEFINE_BINARY(times, EXPR_MULTIPLY)
DEFINE_BINARY(divide, EXPR_DIVIDE)
DEFINE_BINARY(modulo, EXPR_REMAINDER)
DEFINE_BINARY(minimum, EXPR_MINIMUM)
DEFINE_BINARY(maximum, EXPR_MAXIMUM)
DEFINE_BINARY(bit_and, EXPR_AND)
DEFINE_BINARY(bit_or, EXPR_OR)
DEFINE_BINARY(bit_xor, EXPR_XOR)
DEFINE_BINARY(shift_left, EXPR_SHIFT_LEFT)
DEFINE_BINARY(shift_right, EXPR_SHIFT_RIGHT)
DEFINE_BINARY(equal, EXPR_EQUAL)
DEFINE_BINARY(less, EXPR_LESS)
DEFINE_BINARY(at_most, EXPR_LESS_EQUAL)

#undef DEFINE_BINARY

static inline const Expr *greater_int(const Expr *a, int64_t b) {
    return less(int_like(a, b), a);
}
static inline const Expr *at_least_int(const Expr *a, int64_t b) {
    return at_most(int_like(a, b), a);
}
static inline const Expr *invert(const Expr *x) {
    return bit_xor_int(x, -1);
}
static inline const Expr *is_nan(const Expr *x) {
    return invert(equal(x, x));
}

static inline const Expr *half_of(const Expr *x) {
    return times(x, real_like(x, 0.5));
}

static inline const Expr *clamp(const Expr *x, const Expr *low, const Expr *high) {
    return minimum(maximum(x, low), high);
}

/* 0 <= index < extent */
static inline const Expr *within(const Expr *index, const Expr *extent) {
    return bit_and(at_least_int(index, 0), less(index, extent));
}

/* For a >= 0 and b > 0. */
static inline const Expr *ceil_divide(const Expr *a, const Expr *b) {
    return divide(plus(a, minus_int(b, 1)), b);
}

#endif

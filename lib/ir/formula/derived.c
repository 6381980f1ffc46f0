#include "ir/formula/derived.h"

#include "ir/formula/elementary.h"
#include "ir/formula/float_parts.h"

#include <math.h>

static const Expr *root(const Expr *x) {
    return expr_unary(EXPR_SQRT, x);
}

static const Expr *one_minus(const Expr *x) {
    return minus(real_like(x, 1), x);
}

/* log(1 + x) / x changes so slowly that it may be taken at the x that the rounded sum stands for.
 */
const Expr *math_log1p(const Expr *x) {
    const Expr *sum = plus_int(x, 1);
    const Expr *scaled = times(expr_unary(EXPR_LOG, sum), divide(x, minus_int(sum, 1)));
    return expr_select(bit_or(equal_int(sum, 1), equal(x, real_like(x, INFINITY))), x, scaled);
}

const Expr *math_expm1(const Expr *x) {
    const Expr *tangent = expr_unary(EXPR_TANH, half_of(x));
    return expr_select(less_int(x, 1), divide(times_int(tangent, 2), one_minus(tangent)),
                       minus_int(expr_unary(EXPR_EXP, x), 1));
}

/* Two identities bring the argument below tan(pi / 12), where the series is short. */
const Expr *math_atan(const Expr *x) {
    const Expr *size = math_abs(x);
    const Expr *steep = greater_int(size, 1);
    const Expr *slope = expr_select(steep, divide(real_like(x, 1), size), size);
    const Expr *pivot = real_like(x, 1 / sqrt(3));
    const Expr *rotated = less(real_like(x, 2 - sqrt(3)), slope);
    const Expr *small =
        expr_select(rotated, divide(minus(slope, pivot), plus_int(times(slope, pivot), 1)), slope);

    double coefficients[MAX_TERMS];
    int count = is_single(x) ? 7 : 14;
    for (int i = 0; i < count; i++)
        coefficients[i] = (i % 2 ? -1.0 : 1.0) / (2 * i + 1);
    const Expr *angle =
        expr_multiply_add(small, polynomial(times(small, small), coefficients, count),
                          expr_select(rotated, real_like(x, G_PI / 6), real_like(x, 0)));
    return flip_sign(expr_select(steep, minus(real_like(x, G_PI_2), angle), angle), x);
}

const Expr *math_asin(const Expr *x) {
    return math_atan(divide(x, root(times(one_minus(x), plus_int(x, 1)))));
}

const Expr *math_acos(const Expr *x) {
    return times_int(math_atan(root(divide(one_minus(x), plus_int(x, 1)))), 2);
}

const Expr *math_cosh(const Expr *x) {
    const Expr *factor = expr_unary(EXPR_EXP, half_of(math_abs(x)));
    const Expr *larger = times(half_of(factor), factor);
    return plus(larger, divide(real_like(x, 0.25), larger));
}

const Expr *math_sinh(const Expr *x) {
    return times(expr_unary(EXPR_TANH, x), math_cosh(x));
}

/* log(1 + excess), where that is log(2 x) for a large x, whose `excess` may have overflowed. */
static const Expr *area(const Expr *x, const Expr *excess) {
    const Expr *large = greater_int(x, 1 << 28);
    return plus(math_log1p(expr_select(large, minus_int(x, 1), excess)),
                expr_select(large, real_like(x, G_LN2), real_like(x, 0)));
}

const Expr *math_asinh(const Expr *x) {
    const Expr *size = math_abs(x);
    const Expr *square = times(size, size);
    return flip_sign(area(size, plus(size, divide(square, plus_int(root(plus_int(square, 1)), 1)))),
                     x);
}

const Expr *math_acosh(const Expr *x) {
    const Expr *above = minus_int(x, 1);
    return area(x, plus(above, times(root(above), root(plus_int(x, 1)))));
}

const Expr *math_atanh(const Expr *x) {
    const Expr *size = math_abs(x);
    return flip_sign(half_of(math_log1p(divide(times_int(size, 2), one_minus(size)))), x);
}

/* Adding 2^mantissa pushes the fraction out, and the processor rounds to even. */
const Expr *math_rint(const Expr *x) {
    const Expr *whole_from = real_like(x, ldexp(1, mantissa_bits(x)));
    const Expr *size = math_abs(x);
    return expr_select(less(size, whole_from),
                       flip_sign(minus(plus(size, whole_from), whole_from), x), x);
}

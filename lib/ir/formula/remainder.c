/* The remainder of floats, exact whatever the quotient. Each float is a whole mantissa times a
 * power of two, so this is arithmetic modulo the divisor's mantissa. */
#include "ir/formula/derived.h"
#include "ir/formula/elementary.h"
#include "ir/formula/float_parts.h"

#include <math.h>

enum { MANTISSA_BITS = 52, EXPONENT_BITS = 11 };

/* A float64 that is not negative: mantissa * 2^(exponent - 1075). Both are int64. */
typedef struct {
    const Expr *mantissa;
    const Expr *exponent;
} SplitFloat;

static SplitFloat parts_of(const Expr *x) {
    const Expr *exponent = maximum_int(shift_right_int(bits_of(x), MANTISSA_BITS), 1);
    return (SplitFloat){minus(bits_of(x), shift_left_int(minus_int(exponent, 1), MANTISSA_BITS)),
                        exponent};
}

/* For a < modulus < 2^53 and b < 2^54. The quotient in float64 is off by a few at most, so what it
 * leaves fits int64, though the two products wrap. */
static const Expr *product_modulo(const Expr *a, const Expr *b, const Expr *modulus) {
    const Expr *quotient = divide(times(expr_cast(a, DP_FLOAT64), expr_cast(b, DP_FLOAT64)),
                                  expr_cast(modulus, DP_FLOAT64));
    const Expr *rest =
        modulo(minus(times(a, b), times(expr_cast(quotient, DP_INT64), modulus)), modulus);
    return expr_select(less_int(rest, 0), plus(rest, modulus), rest);
}

/* A number below 2^53 that is 2^exponent, modulo `modulus`. A shift does for the exponent's high
 * bits, and each of the others takes a squaring. */
static const Expr *power_of_two(const Expr *exponent, const Expr *modulus) {
    enum { SQUARINGS = EXPONENT_BITS - 5 };
    const Expr *one = int_like(exponent, 1);
    const Expr *power = modulo(shift_left(one, shift_right_int(exponent, SQUARINGS)), modulus);
    for (int bit = SQUARINGS - 1; bit >= 0; bit--)
        power = product_modulo(
            power, shift_left(power, bit_and_int(shift_right_int(exponent, bit), 1)), modulus);
    return expr_when(at_most_int(exponent, MANTISSA_BITS), shift_left(one, exponent), power);
}

/* For float64 with 0 < b <= a < infinity. */
static const Expr *exact_remainder(const Expr *a, const Expr *b) {
    SplitFloat dividend = parts_of(a);
    SplitFloat divisor = parts_of(b);
    const Expr *power =
        power_of_two(maximum_int(minus(dividend.exponent, divisor.exponent), 0), divisor.mantissa);
    const Expr *rest =
        product_modulo(modulo(dividend.mantissa, divisor.mantissa), power, divisor.mantissa);
    const Expr *scale = expr_bitcast(shift_left_int(divisor.exponent, MANTISSA_BITS), DP_FLOAT64);
    return times(times(expr_cast(rest, DP_FLOAT64), real_like(a, ldexp(1, -MANTISSA_BITS))), scale);
}

const Expr *math_remainder(const Expr *x, const Expr *y) {
    const Expr *a = math_abs(expr_cast(x, DP_FLOAT64));
    const Expr *b = math_abs(expr_cast(y, DP_FLOAT64));
    const Expr *defined = bit_and(greater_int(b, 0), less(a, real_like(a, INFINITY)));
    const Expr *rest = expr_select(defined, exact_remainder(a, b), real_like(a, NAN));
    if (is_single(x)) {
        /* A float64 holds the product of a float32 and a quotient of 29 bits. */
        const Expr *quotient = divide(a, b);
        rest =
            expr_when(less_int(quotient, 1 << 29), minus(a, times(math_trunc(quotient), b)), rest);
    }
    return expr_select(less(a, b), x, flip_sign(expr_cast(rest, x->dtype), x));
}

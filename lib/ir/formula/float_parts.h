/* The bits of floating-point expressions, and polynomials: what the elementary functions share. */
#ifndef DP_IR_FORMULA_FLOAT_PARTS_H
#define DP_IR_FORMULA_FLOAT_PARTS_H

#include "ir/formula/algebra.h"

static inline bool is_single(const Expr *x) {
    return computing_dtype(x->dtype) == DP_FLOAT32;
}
static inline int mantissa_bits(const Expr *x) {
    return is_single(x) ? 23 : 52;
}
static inline int exponent_bias(const Expr *x) {
    return is_single(x) ? 127 : 1023;
}
static inline const Expr *bits_of(const Expr *x) {
    return expr_bitcast(x, is_single(x) ? DP_INT32 : DP_INT64);
}

static inline const Expr *sign_bit(const Expr *x) {
    return bit_and(bits_of(x), bits_of(real_like(x, -0.0)));
}

/* `x`, negated if `sign` has its sign bit set. */
static inline const Expr *flip_sign(const Expr *x, const Expr *sign) {
    return expr_bitcast(bit_xor(bits_of(x), sign_bit(sign)), x->dtype);
}

static inline const Expr *polynomial(const Expr *x, const double *coefficients, int count) {
    const Expr *sum = real_like(x, coefficients[count - 1]);
    for (int i = count - 2; i >= 0; i--)
        sum = expr_multiply_add(sum, x, real_like(x, coefficients[i]));
    return sum;
}

static inline double factorial(int n) {
    double product = 1;
    for (int i = 2; i <= n; i++)
        product *= i;
    return product;
}

enum { MAX_TERMS = 20 };

/* The nearest whole number to a small x * scale, as a float and as an integer. */
typedef struct {
    const Expr *real;
    const Expr *integer;
} Rounded;

/* Adding 1.5 * 2^mantissa pushes the fraction out and leaves the integer in the low bits. */
static inline Rounded nearest_whole(const Expr *x, double scale) {
    const Expr *shifter = real_like(x, is_single(x) ? 0x1.8p23 : 0x1.8p52);
    const Expr *shifted = expr_multiply_add(x, real_like(x, scale), shifter);
    return (Rounded){minus(shifted, shifter), minus(bits_of(shifted), bits_of(shifter))};
}

/* sin(x + quarter_turns * pi / 2) */
const Expr *sine(const Expr *x, int quarter_turns);

#endif

/* Sine and cosine: reduce the argument to within pi / 4 of a quarter turn, then sum a series.
 * The reduction is in float64 for both types, and holds for every finite argument. */
#include "ir/formula/elementary.h"
#include "ir/formula/float_parts.h"

typedef struct {
    const Expr *turns; /* quarter turns; only the two lowest bits count */
    const Expr *rest;
} Reduced;

#define LARGE_ARGUMENT 0x1p20

/* Cody and Waite: pi / 2 in pieces so short that their products with the turns are exact. */
static Reduced reduce_small(const Expr *x) {
    static const double HALF_PI[] = {0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69,
                                     0x1.b839a252049c1p-104};
    Rounded turns = nearest_whole(x, 2 / G_PI);
    for (size_t i = 0; i < G_N_ELEMENTS(HALF_PI); i++)
        x = expr_multiply_add(turns.real, real_like(x, -HALF_PI[i]), x);
    return (Reduced){turns.integer, x};
}

/* The binary expansion of 2 / pi, after one word of zeros. */
static const uint64_t TWO_OVER_PI[] = {
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
    0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
    0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,
    0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
};

enum { WINDOW_WORDS = 3 };

static const Expr *table_word(const Expr *word, int ahead) {
    const Expr *found = int_like(word, 0);
    for (int i = 0; i + WINDOW_WORDS < (int)G_N_ELEMENTS(TWO_OVER_PI); i++)
        found =
            expr_select(equal_int(word, i), int_like(word, (int64_t)TWO_OVER_PI[i + ahead]), found);
    return found;
}

/* The 64 bits of the table that begin `ahead` words after bit `start`. */
static const Expr *table_window(const Expr *start, int ahead) {
    const Expr *word = shift_right_int(start, 6);
    const Expr *shift = bit_and_int(start, 63);
    const Expr *next = shift_right_int(table_word(word, ahead + 1), 1);
    return bit_or(shift_left(table_word(word, ahead), shift),
                  shift_right(next, bit_xor_int(shift, 63)));
}

static const Expr *high_product(const Expr *a, const Expr *b) {
    const Expr *a_low = bit_and_int(a, UINT32_MAX);
    const Expr *b_low = bit_and_int(b, UINT32_MAX);
    const Expr *a_high = shift_right_int(a, 32);
    const Expr *b_high = shift_right_int(b, 32);
    const Expr *first = plus(times(a_high, b_low), shift_right_int(times(a_low, b_low), 32));
    const Expr *second = plus(times(a_low, b_high), bit_and_int(first, UINT32_MAX));
    return plus(times(a_high, b_high),
                plus(shift_right_int(first, 32), shift_right_int(second, 32)));
}

/* Payne and Hanek: multiply the mantissa by just those bits of 2 / pi that decide the quarter
 * turn and its fraction. Earlier bits only add whole turns. */
static Reduced reduce_large(const Expr *x) {
    const Expr *bits = expr_bitcast(x, DP_UINT64);
    const Expr *mantissa = bit_or_int(bit_and_int(bits, (INT64_C(1) << 52) - 1), INT64_C(1) << 52);
    const Expr *start = plus_int(shift_right_int(bits, 52), 62 - 1075);
    const Expr *middle_word = table_window(start, 1);
    const Expr *partial = times(mantissa, middle_word);
    const Expr *low = plus(partial, high_product(mantissa, table_window(start, 2)));
    const Expr *high =
        plus(plus(times(mantissa, table_window(start, 0)), high_product(mantissa, middle_word)),
             expr_cast(less(low, partial), DP_UINT64));

    const Expr *fraction =
        expr_cast(bit_or(shift_left_int(high, 2), shift_right_int(low, 62)), DP_INT64);
    const Expr *sum = expr_multiply_add(expr_cast(shift_left_int(low, 2), DP_FLOAT64),
                                        real_like(x, 0x1p-64), expr_cast(fraction, DP_FLOAT64));
    const Expr *turns = shift_right_int(plus_int(high, INT64_C(1) << 61), 62);
    /* x - x turns an infinite argument into NaN. */
    return (Reduced){expr_cast(turns, DP_INT64),
                     expr_multiply_add(sum, real_like(x, G_PI_2 * 0x1p-64), minus(x, x))};
}

/* -1/first! + z/(first + 2)! - ... */
static const Expr *alternating_series(const Expr *z, int first) {
    double coefficients[MAX_TERMS];
    int count = is_single(z) ? 5 : 8;
    for (int i = 0; i < count; i++)
        coefficients[i] = (i % 2 ? 1 : -1) / factorial(first + 2 * i);
    return polynomial(z, coefficients, count);
}

const Expr *sine(const Expr *x, int quarter_turns) {
    const Expr *size = expr_cast(math_abs(x), DP_FLOAT64);
    const Expr *large = less(real_like(size, LARGE_ARGUMENT), size);
    Reduced near = reduce_small(size);
    Reduced far = reduce_large(size);
    const Expr *turns =
        plus_int(expr_cast(expr_when(large, far.turns, near.turns), DP_INT32), quarter_turns);
    const Expr *rest = expr_cast(expr_when(large, far.rest, near.rest), x->dtype);

    const Expr *square = times(rest, rest);
    const Expr *odd = expr_multiply_add(times(rest, square), alternating_series(square, 3), rest);
    const Expr *even = expr_multiply_add(square, alternating_series(square, 2), real_like(x, 1));
    const Expr *value = expr_select(equal_int(bit_and_int(turns, 1), 0), odd, even);
    value = expr_select(equal_int(bit_and_int(turns, 2), 0), value, math_negate(value));
    return quarter_turns % 2 ? value : flip_sign(value, x);
}

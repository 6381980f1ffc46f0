#include "support/half.h"

#include <math.h>

enum { SIGN_BIT = 0x8000 };

typedef struct {
    int fraction_bits;
    int least_exponent; /* of a normal number */
    int infinity;
} FloatFormat;

static FloatFormat layout_of(DpDType dtype) {
    return dtype == DP_FLOAT16 ? (FloatFormat){10, -14, 0x7c00} : (FloatFormat){7, -126, 0x7f80};
}

double half_to_real(DpDType dtype, uint16_t bits) {
    FloatFormat format = layout_of(dtype);
    int magnitude = bits & ~SIGN_BIT;
    int binade = MAX((magnitude >> format.fraction_bits) - 1, 0);
    double size = ldexp(magnitude - (binade << format.fraction_bits),
                        binade + format.least_exponent - format.fraction_bits);
    if (magnitude >= format.infinity)
        size = magnitude == format.infinity ? INFINITY : NAN;
    return bits & SIGN_BIT ? -size : size;
}

uint16_t half_of_real(DpDType dtype, double value) {
    FloatFormat format = layout_of(dtype);
    int magnitude = format.infinity | (isnan(value) ? 1 << (format.fraction_bits - 1) : 0);
    if (isfinite(value)) {
        int exponent = MAX(value == 0 ? INT_MIN : ilogb(value), format.least_exponent);
        /* The leading 1 is among these units, and carries into the exponent field. */
        int units = (int)nearbyint(ldexp(fabs(value), format.fraction_bits - exponent));
        magnitude =
            MIN(((exponent - format.least_exponent) << format.fraction_bits) + units, magnitude);
    }
    return (uint16_t)(magnitude | (signbit(value) ? SIGN_BIT : 0));
}

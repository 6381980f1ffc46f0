/* The accuracy that docs/kernels.md states, against the C library in long double.
 * With --verbose, the tests print the largest errors that they find. */
#include "common/programs.h"
#include "ir/formula/scalar.h"

#include <float.h>
#include <math.h>

enum { SAMPLE_COUNT = 1 << 17 };

typedef struct {
    const char *name;
    long double (*unary)(long double);
    double bounds[2];                                /* in ulps, for float32 and float64 */
    long double (*binary)(long double, long double); /* in place of `unary` */
} Function;

static long double sigmoid(long double x) {
    return 1 / (1 + expl(-x));
}

static const Function FUNCTIONS[] = {
    {"exp", expl, {1.5, 1.5}},   {"log", logl, {1.5, 1.5}},    {"log2", log2l, {2, 2}},
    {"tanh", tanhl, {3, 3}},     {"sigmoid", sigmoid, {3, 3}}, {"erf", erfl, {3, 3}},
    {"sin", sinl, {2, 3}},       {"cos", cosl, {2, 3}},        {"power", NULL, {1, 1.5}, powl},
    {"sqrt", sqrtl, {0.5, 0.5}}, {"floor", floorl, {0, 0}},    {"ceil", ceill, {0, 0}},
    {"trunc", truncl, {0, 0}},   {"round", roundl, {0, 0}},    {"rint", rintl, {0, 0}},
    {"expm1", expm1l, {8, 8}},   {"log1p", log1pl, {8, 8}},    {"asin", asinl, {8, 8}},
    {"acos", acosl, {8, 8}},     {"atan", atanl, {8, 8}},      {"sinh", sinhl, {8, 8}},
    {"cosh", coshl, {8, 8}},     {"asinh", asinhl, {8, 8}},    {"acosh", acoshl, {8, 8}},
    {"atanh", atanhl, {8, 8}},   {"mod", NULL, {0, 0}, fmodl},
};

/* Each also counts negated. The last two are the float32 and the float64 that lie nearest to a
 * multiple of pi / 2. */
static const double SPECIAL[] = {0,
                                 0.5,
                                 1,
                                 1.5,
                                 2,
                                 2.5,
                                 3,
                                 0x1.fffffep-2,
                                 0x1.fffffffffffffp-2,
                                 88.72,
                                 103.9,
                                 709.78,
                                 745.1,
                                 0x1p20,
                                 0x1p23 - 0.5,
                                 0x1p23 + 1,
                                 0x1p52 - 0.5,
                                 0x1p52 + 1,
                                 FLT_TRUE_MIN,
                                 FLT_MIN,
                                 FLT_MAX,
                                 DBL_TRUE_MIN,
                                 DBL_MIN,
                                 DBL_MAX,
                                 INFINITY,
                                 NAN,
                                 0x1.f37c8ap+95,
                                 0x1.6ac5b262ca1ffp+849};
enum { SPECIAL_COUNT = 2 * G_N_ELEMENTS(SPECIAL) };

static double special(size_t which) {
    return which % 2 ? -SPECIAL[which / 2] : SPECIAL[which / 2];
}

typedef struct {
    DpDType dtype;
    void *x;
    void *y; /* the second operands, chosen to suit power */
} Samples;

static double element(DpDType dtype, const void *data, size_t position) {
    return scalar_to_real(dtype, scalar_load(dtype, data, position));
}

static double random_argument(GRand *random, DpDType dtype) {
    double unit = g_rand_double_range(random, -1, 1);
    switch (g_rand_int_range(random, 0, 6)) {
    case 0: return scalar_to_real(dtype, (uint64_t)g_rand_int(random) << 32 | g_rand_int(random));
    case 1: return 1 + ldexp(unit, -g_rand_int_range(random, 0, 40));
    case 2: return G_PI_2 * round(ldexp(unit, g_rand_int_range(random, 0, 24)));
    case 3: return ldexp(unit, g_rand_int_range(random, -30, 60));
    default: return ldexp(unit, g_rand_int_range(random, 0, 11));
    }
}

/* Spreads the powers of `x` over the whole range of the type, and a little past it. */
static double random_exponent(GRand *random, DpDType dtype, double x) {
    double range = dtype == DP_FLOAT32 ? 160 : 1100;
    double y = g_rand_double_range(random, -range, range) / log2(fabs(x));
    return x < 0 ? round(y) : y;
}

static Samples samples_new(DpDType dtype) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    Samples samples = {dtype, g_malloc_n(SAMPLE_COUNT, dp_dtype_size(dtype)),
                       g_malloc_n(SAMPLE_COUNT, dp_dtype_size(dtype))};
    for (size_t i = 0; i < SAMPLE_COUNT; i++) {
        bool is_special = i / SPECIAL_COUNT < SPECIAL_COUNT;
        double x = is_special ? special(i / SPECIAL_COUNT) : random_argument(random, dtype);
        scalar_store(dtype, samples.x, i, scalar_of_real(dtype, x));
        double y = is_special ? special(i % SPECIAL_COUNT)
                              : random_exponent(random, dtype, element(dtype, samples.x, i));
        scalar_store(dtype, samples.y, i, scalar_of_real(dtype, y));
    }
    return samples;
}

/* A wrong NaN, infinity or sign, even that of a zero, is infinitely far off. */
static double error_in_ulps(DpDType dtype, double got, long double exact) {
    bool single = dtype == DP_FLOAT32;
    double rounded = single ? (float)exact : (double)exact;
    if (isnan(got) || isnan(rounded))
        return isnan(got) && isnan(rounded) ? 0 : INFINITY;
    if (!signbit(got) != !signbit(rounded))
        return INFINITY;
    if (isinf(got) || isinf(rounded) || exact == 0)
        return got == rounded ? 0 : INFINITY;
    int exponent = MAX(ilogbl(exact) + 1, single ? FLT_MIN_EXP : DBL_MIN_EXP);
    return (double)ldexpl(fabsl(got - exact), (single ? FLT_MANT_DIG : DBL_MANT_DIG) - exponent);
}

static void check_results(const Function *function, const Samples *samples, const void *results) {
    DpDType dtype = samples->dtype;
    double worst = 0;
    size_t where = 0;
    for (size_t i = 0; i < SAMPLE_COUNT; i++) {
        double x = element(dtype, samples->x, i);
        long double exact = function->unary ? function->unary(x)
                                            : function->binary(x, element(dtype, samples->y, i));
        double error = error_in_ulps(dtype, element(dtype, results, i), exact);
        if (error > worst) {
            worst = error;
            where = i;
        }
    }
    cr_log_info("%s %s: %.2f ulps", function->name, dp_dtype_name(dtype), worst);
    cr_expect_leq(worst, function->bounds[dtype == DP_FLOAT64],
                  "%s %s is %g ulps off at x = %a, y = %a, where it gives %a", function->name,
                  dp_dtype_name(dtype), worst, element(dtype, samples->x, where),
                  element(dtype, samples->y, where), element(dtype, results, where));
}

static void check_function(const Function *function, const Samples *samples, Hardware hardware) {
    const char *type = dp_dtype_name(samples->dtype);
    g_autofree char *text = g_strdup_printf(
        "#[version = \"0.0.5\"]\n"
        "def @main(%%x: Tensor[(%d), %s], %%y: Tensor[(%d), %s]) { %s(%s) }",
        SAMPLE_COUNT, type, SAMPLE_COUNT, type, function->name, function->unary ? "%x" : "%x, %y");
    g_auto(Fixture) fixture = fixture_new(text, hardware);
    int64_t length = SAMPLE_COUNT;
    FIXTURE_RUN(&fixture, dp_tensor_new(samples->dtype, 1, &length, samples->x, NULL),
                dp_tensor_new(samples->dtype, 1, &length, samples->y, NULL));
    DpTensor *result = fixture_result(&fixture, 0);
    check_results(function, samples, dp_tensor_data(result));
    dp_tensor_free(result);
}

static void check_functions(Hardware hardware) {
    for (DpDType dtype = DP_FLOAT32; dtype <= DP_FLOAT64; dtype++) {
        Samples samples = samples_new(dtype);
        for (size_t i = 0; i < G_N_ELEMENTS(FUNCTIONS); i++)
            check_function(&FUNCTIONS[i], &samples, hardware);
        g_free(samples.x);
        g_free(samples.y);
    }
}

Test(math, accurate_on_cpu) {
    check_functions(ON_CPU);
}

Test(math, accurate_without_fused_multiply_add) {
    check_functions(ON_OLDEST_CPU);
}

Test(math, accurate_on_gpu) {
    test_require_gpu();
    check_functions(ON_GPU);
}

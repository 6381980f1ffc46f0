#include "lower/small_numbers.h"

#include "ir/formula/scalar.h"

#include <math.h>

DpTensor *small_numbers_new(int rank, const int64_t *dims, bool has_specials) {
    static const float SPECIALS[] = {NAN, -NAN, INFINITY, -INFINITY, -0.0F};
    size_t count = 1;
    for (int axis = 0; axis < rank; axis++)
        count *= (size_t)dims[axis];
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)count);
    g_autofree float *elements = g_new(float, count);
    for (size_t i = 0; i < count; i++)
        elements[i] = has_specials && !g_rand_int_range(random, 0, 100)
                          ? SPECIALS[g_rand_int_range(random, 0, G_N_ELEMENTS(SPECIALS))]
                          : (float)g_rand_int_range(random, -100, 100);
    return dp_tensor_new(DP_FLOAT32, (size_t)rank, dims, elements, NULL);
}

void expect_reference(Fixture *fixture, const Reference *reference, const char *text) {
    for (guint index = 0; index < reference->results->len; index++) {
        const DpTensor *wanted = reference->results->pdata[index];
        g_autoptr(DpTensor) got = fixture_result(fixture, index);
        cr_assert_eq(dp_tensor_bytes(got), dp_tensor_bytes(wanted), "result %u of %s", index, text);
        DpDType dtype = dp_tensor_dtype(wanted);
        for (size_t i = 0; i < dp_tensor_bytes(got) / dp_dtype_size(dtype); i++) {
            double a = scalar_to_real(dtype, scalar_load(dtype, dp_tensor_data(got), i));
            double b = scalar_to_real(dtype, scalar_load(dtype, dp_tensor_data(wanted), i));
            if (a != b && !(isnan(a) && isnan(b)) && !(fabs(a - b) < 1e-3))
                cr_assert_fail("element %zu of result %u is %g, not %g: %s", i, index, a, b, text);
        }
    }
}

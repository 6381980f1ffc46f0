#include "support/dtype.h"

#include <criterion/criterion.h>

Test(dtype, sizes_cannot_overflow) {
    size_t bytes = 1;
    cr_assert(tensor_byte_count(DP_FLOAT64, 2, (int64_t[]){3, 0}, &bytes));
    cr_assert_eq(bytes, 0);
    cr_assert_not(tensor_byte_count(DP_INT8, 2, (int64_t[]){INT64_MAX, INT64_MAX}, &bytes));
    cr_assert_not(tensor_byte_count(DP_INT8, 1, (int64_t[]){-1}, &bytes));
    cr_assert_not(tensor_byte_count((DpDType)99, 0, NULL, &bytes));
}

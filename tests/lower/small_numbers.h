/* Inputs whose sums are exact in any order, for comparing a schedule with the reference. */
#ifndef DP_TESTS_LOWER_SMALL_NUMBERS_H
#define DP_TESTS_LOWER_SMALL_NUMBERS_H

#include "common/programs.h"
#include "lower/differential/reference.h"

/* Whole numbers in float32, with many ties. The specials are NaN, infinities and a negative zero.
 */
DpTensor *small_numbers_new(int rank, const int64_t *dims, bool has_specials);

/* `text` is the program, to be shown if a result differs. */
void expect_reference(Fixture *fixture, const Reference *reference, const char *text);

#endif

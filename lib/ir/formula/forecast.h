/* What can be said of a formula's evaluation beforehand, without the inputs that have no data. */
#ifndef DP_IR_FORMULA_FORECAST_H
#define DP_IR_FORMULA_FORECAST_H

#include "ir/formula/formula.h"

/* About the steps that formula_evaluate() takes. Infinite if a size or the length of a loop is not
 * a constant. */
double formula_forecast_work(const Formula *formula);

/* False if no check and no fault can end the evaluation, whatever the inputs without data hold.
 * Finding out takes at most `work_limit` steps for each stage. */
bool formula_may_fail(const Formula *formula, uint64_t work_limit);

#endif

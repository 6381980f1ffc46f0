/* Interval arithmetic: the least and the most that integer expressions can be.
 *
 * It follows loads into the stages that they read. So a count of flags is at most their number, and
 * a slice at most its axis, whatever the operator. */
#ifndef DP_KERNEL_SIZES_RANGES_H
#define DP_KERNEL_SIZES_RANGES_H

#include "ir/formula/formula.h"

/* Either end may be infinite. */
typedef struct {
    double low, high;
} Interval;

static inline Interval interval_point(double value) {
    return (Interval){value, value};
}

typedef struct Ranges Ranges;

/* Loads are from `formula`, and can give anything if that is NULL. */
Ranges *ranges_new(const Formula *formula, uint32_t unknown_size);
void ranges_free(Ranges *ranges);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ranges, ranges_free)

/* These say what is known. They do not change answers that were already given. */

void ranges_bind(Ranges *ranges, const Expr *size, Interval interval);

/* The stage's elements are `data`, or unknown if that is NULL, whatever its body says. */
void ranges_bind_elements(Ranges *ranges, const Stage *stage, const void *data);

/* A run ends at a check that fails, so a size that must not exceed another is bounded by it. */
void ranges_assume(Ranges *ranges, const Expr *condition);

/* Loop variables run over `domain`, which may be NULL for a size. */
Interval ranges_of(Ranges *ranges, const Shape *domain, const Expr *expr);

/* Of the element at a flat position. */
Interval ranges_of_element(Ranges *ranges, const Stage *stage, int64_t position);

/* Whether anything but a guard against overflow bounds the size. */
bool ranges_bound(Ranges *ranges, const Expr *size);

/* The most that it can be, and at least 0. Where nothing bounds it, the symbols in it that nothing
 * bounds take the unknown size. */
double ranges_most(Ranges *ranges, const Shape *domain, const Expr *expr);

/* The same for a size that may be negative, such as a stride. */
double ranges_likely(Ranges *ranges, const Expr *size);

/* The most elements, and the most bytes, that a tensor of that shape can have. */
double ranges_count(Ranges *ranges, const Shape *shape);

static inline double ranges_bytes(Ranges *ranges, const Shape *shape) {
    return ranges_count(ranges, shape) * (double)dp_dtype_size(shape->dtype);
}

#endif

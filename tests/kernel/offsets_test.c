/* Offsets in an arena, for sizes that only a run knows. */
#include "ir/formula/algebra.h"
#include "kernel/offsets.h"

#include <criterion/criterion.h>

enum { COUNT = 40, STEPS = 60, TYPICAL = 100 };

typedef struct {
    ExprPool *pool;
    const Expr *rows;
    const Expr *columns;
    Temporary temporaries[COUNT];
    const Expr *size;
} Layout;

static Layout random_layout(uint32_t seed) {
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    Layout layout = {.pool = expr_pool_new()};
    layout.rows = expr_fresh_dimension(layout.pool);
    layout.columns = expr_fresh_dimension(layout.pool);
    const Expr *units[] = {expr_size(layout.pool, 1000), layout.rows, layout.columns,
                           times(layout.rows, layout.columns), plus(layout.rows, layout.columns)};
    for (uint32_t i = 0; i < COUNT; i++) {
        uint32_t first = i * STEPS / COUNT;
        const Expr *unit = units[g_rand_int_range(random, 0, G_N_ELEMENTS(units))];
        layout.temporaries[i] =
            (Temporary){times_int(unit, g_rand_int_range(random, 1, 600)), first,
                        first + (uint32_t)g_rand_int_range(random, 0, 12), NULL};
    }
    g_autoptr(Ranges) typical = ranges_new(NULL, TYPICAL);
    layout.size = offsets_assign(layout.temporaries, COUNT, typical);
    return layout;
}

/* Returns the size of the arena. */
static double check_at(const Layout *layout, double rows, double columns) {
    g_autoptr(Ranges) sizes = ranges_new(NULL, 0);
    ranges_bind(sizes, layout->rows, interval_point(rows));
    ranges_bind(sizes, layout->columns, interval_point(columns));
    double size = ranges_most(sizes, NULL, layout->size);
    for (const Temporary *a = layout->temporaries; a < layout->temporaries + COUNT; a++) {
        double start = ranges_most(sizes, NULL, a->offset);
        double end = start + ranges_most(sizes, NULL, a->bytes);
        cr_assert((int64_t)start % TENSOR_ALIGNMENT == 0 && end <= size);
        for (const Temporary *b = layout->temporaries; b < a; b++) {
            double other = ranges_most(sizes, NULL, b->offset);
            if (b->last >= a->first)
                cr_assert(end <= other || other + ranges_most(sizes, NULL, b->bytes) <= start);
        }
    }
    return size;
}

Test(offsets, what_is_live_together_never_overlaps_and_smaller_sizes_take_no_more) {
    static const double SIZES[] = {0, 1, 7, TYPICAL, 5000};
    for (uint32_t seed = 0; seed < 10; seed++) {
        Layout layout = random_layout(seed);
        for (size_t i = 0; i < G_N_ELEMENTS(SIZES); i++) {
            double previous = 0;
            for (size_t k = 0; k < G_N_ELEMENTS(SIZES); k++) {
                double size = check_at(&layout, SIZES[i], SIZES[k]);
                cr_expect_geq(size, previous);
                previous = size;
            }
        }
        expr_pool_free(layout.pool);
    }
}

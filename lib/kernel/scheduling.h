/* What the files that choose schedules share. */
#ifndef DP_KERNEL_SCHEDULING_H
#define DP_KERNEL_SCHEDULING_H

#include "kernel/affine.h"
#include "kernel/schedule.h"

/* So many blocks of threads give nearly each multiprocessor of a large GPU one. */
enum { ENOUGH_BLOCKS = 128 };

/* Some ten microseconds of work, which pays for waking a thread. */
enum { GRAIN_OPERATIONS = 1 << 15 };

enum { GUESSED_EXTENT = 256 };

static inline double guess_extent(const Expr *extent) {
    return expr_is_constant(extent) ? (double)MAX(expr_value(extent), 1) : GUESSED_EXTENT;
}

/* The loads in an expression that may not read neighbours as a loop variable counts. */
static inline int count_gathers(const Expr *expr, const Expr *index) {
    LoadCounts counts = affine_count_loads(expr, index);
    return counts.of[LOAD_SCATTERED] + counts.of[LOAD_UNKNOWN_STRIDE];
}

static inline const Expr *last_axis(const Kernel *kernel) {
    return expr_index(kernel->body->pool, kernel->rank - 1);
}

static inline bool is_below(const Expr *size, int64_t limit) {
    return expr_is_constant(size) && expr_value(size) < limit;
}

/* An extent that moves with a loop variable is that of a small window, unless it is the length of a
 * chunk, which only the last falls short of. */
static inline const Expr *usual_extent(const Expr *reduction) {
    const Expr *extent = reduction->operands[1];
    return extent->kind == EXPR_MINIMUM && extent->indices ? extent->operands[0] : extent;
}

/* tile_schedules.c: each gives a MAP its tiles, if it is attention or a contraction that suits
 * them. */
bool schedule_queries(Schedule *schedule, const Kernel *kernel);
bool schedule_tiles(Schedule *schedule, const Kernel *kernel);

/* cuda_schedules.c: gives a MAP one of the divisions that only CUDA has, if one suits it. */
bool schedule_cuda_map(Schedule *schedule, const Kernel *kernel);

#endif

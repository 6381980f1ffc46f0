/* The divisions of a map that only CUDA has. Each serves a class of kernels that would be slow with
 * a thread for each element. */
#include "kernel/scheduling.h"

enum {
    LINE_BYTES = 128, /* of a GPU's caches */
    /* A thread keeps a vector for each output of its strip, and for each place of a row. */
    SHORTEST_LONG_STRIP = 4,
    MOST_PLACES = 14,
    /* Fewer would leave much of a GPU idle. A small strip has so many outputs, and as many lanes.
     */
    ENOUGH_LARGE_STRIPS = 96 * CUDA_BLOCK_THREADS,
    SMALL_STRIP = 2,
    FEWEST_COLUMNS = 8,
    /* With so many vectors of columns, or with fewer steps than this, each is left to one thread.
     */
    ENOUGH_COLUMNS = 256 * CUDA_BLOCK_THREADS,
    SHORT_COLUMN = 16,
    LONG_COLUMN = 256,
    NARROWEST_SQUARE = 16
};

/* The most lanes up to `most` that leave no part of a vector at the end of a row. */
static unsigned dividing_lanes(const Kernel *kernel, unsigned most) {
    while (most > 1 && !expr_is(modulo_int(kernel->extents[kernel->rank - 1], most), 0))
        most /= 2;
    return most;
}

/* Loading and converting a place or a weight counts as two multiply-adds. */
static int64_t strips_cost(const SlidingWindow *window, int64_t extent, int64_t length) {
    int64_t loads = sliding_window_places(window, length) + window->width;
    return (extent + length - 1) / length * (length * window->width + 2 * loads);
}

static unsigned long_strip(const SlidingWindow *window, const Expr *extent) {
    int64_t longest = LONGEST_STRIP;
    while (longest > SHORTEST_LONG_STRIP && sliding_window_places(window, longest) > MOST_PLACES)
        longest--;
    if (!expr_is_constant(extent))
        return (unsigned)longest;
    int64_t outputs = MAX(expr_value(extent), 1);
    int64_t best = MIN(longest, outputs);
    for (int64_t length = best - 1; length >= SHORTEST_LONG_STRIP; length--)
        if (strips_cost(window, outputs, length) < strips_cost(window, outputs, best))
            best = length;
    return (unsigned)best;
}

/* A block that takes few channels has many rows of them, which share their loads in the cache. */
static const Expr *channel_group(const Expr *channels, const SlidingWindow *window) {
    int64_t line = LINE_BYTES / (int64_t)dp_dtype_size(window->load->dtype);
    for (int64_t group = line; group >= line / 2; group /= 2)
        if (!is_below(channels, 2 * line) && expr_is(modulo_int(channels, group), 0))
            return int_like(channels, group);
    return channels;
}

static StripShape shape_strip(const Kernel *kernel, const SlidingWindow *window, StripShape most) {
    while (most.lanes > 1 && sliding_window_registers(window, most, 1) > STRIP_REGISTERS)
        most.lanes /= 2;
    return (StripShape){most.length, dividing_lanes(kernel, most.lanes)};
}

static const Expr *count_strips(const Kernel *kernel, const SlidingWindow *window,
                                StripShape shape) {
    Kernel strips = *kernel;
    const Expr **along = &strips.extents[window->axis];
    *along = ceil_divide(*along, int_like(*along, shape.length));
    strips.extents[kernel->rank - 1] = divide_int(kernel->extents[kernel->rank - 1], shape.lanes);
    return axes_of_kernel(&strips).count;
}

static bool schedule_strips(Schedule *schedule, const Kernel *kernel) {
    SlidingWindow *window = &schedule->window;
    if (kernel->rank == DP_MAX_RANK || !sliding_window_find(kernel, window))
        return false;
    const Expr *extent = kernel->extents[window->axis];
    StripShape large = schedule->large_strip =
        shape_strip(kernel, window, (StripShape){long_strip(window, extent), CUDA_LANES});
    StripShape small = schedule->small_strip =
        shape_strip(kernel, window,
                    (StripShape){(unsigned)CLAMP(extent->bounds.low, 1, SMALL_STRIP), SMALL_STRIP});
    const Expr *strips = count_strips(kernel, window, large);
    schedule->division = BY_STRIPS;
    schedule->lanes = large.lanes;
    schedule->channel_group = channel_group(kernel->extents[kernel->rank - 1], window);
    schedule->large_tiles =
        bit_and(at_least_int(extent, large.length), at_least_int(strips, ENOUGH_LARGE_STRIPS));
    schedule->items =
        expr_select(schedule->large_tiles, strips, count_strips(kernel, window, small));
    schedule->grain = CUDA_BLOCK_THREADS;
    return true;
}

static bool loads_only_halves(const Expr *expr) {
    g_autoptr(GPtrArray) parts = expr_parts(&expr, 1);
    for (guint i = 0; i < parts->len; i++) {
        const Expr *part = parts->pdata[i];
        if (part->kind == EXPR_LOAD && !dtype_is_half(part->dtype))
            return false;
    }
    return true;
}

static bool match_columns(const Kernel *kernel, const Expr *total, ColumnReduction *found) {
    if (total->kind != EXPR_REDUCE || total->value == EXPR_BISECT || total->dtype == DP_BOOL)
        return false;
    *found = (ColumnReduction){total, total, axes_none(total->pool),
                               .length = expr_size(total->pool, 1)};
    for (; found->term->kind == EXPR_REDUCE && found->term->value == total->value &&
           found->steps.rank < DP_MAX_RANK;
         found->term = found->term->operands[2]) {
        const Expr *extent = found->term->operands[1];
        if (!usual_extent(found->term)->is_size ||
            extent->indices & (last_axis(kernel)->indices | axes_variables(&found->steps)))
            return false;
        axes_append(&found->steps, found->term->operands[0], extent);
        found->length = times(found->length, usual_extent(found->term));
    }
    const Expr *term = found->term;
    return term->indices & last_axis(kernel)->indices && !expr_contains(term, EXPR_REDUCE) &&
           !count_gathers(term, last_axis(kernel)) &&
           count_gathers(term, axes_last_index(&found->steps));
}

static bool find_columns(const Kernel *kernel, ColumnReduction *found) {
    g_autoptr(GPtrArray) parts = expr_certain_parts(kernel->body);
    for (guint i = 0; i < parts->len; i++)
        if (match_columns(kernel, parts->pdata[i], found))
            return !expr_contains(expr_replace(kernel->body, found->total, found->term),
                                  EXPR_REDUCE);
    return false;
}

/* A block's vectors are half a line of the cache if the columns are long, and else a whole one. */
static bool schedule_columns(Schedule *schedule, const Kernel *kernel) {
    ColumnReduction *columns = &schedule->columns;
    if (is_below(kernel->extents[kernel->rank - 1], FEWEST_COLUMNS) ||
        !find_columns(kernel, columns))
        return false;
    bool of_halves = loads_only_halves(columns->term);
    unsigned lanes = dividing_lanes(kernel, of_halves ? HALF_CUDA_LANES : CUDA_LANES);
    unsigned width = LINE_BYTES / (unsigned)dp_dtype_size(of_halves ? DP_FLOAT16 : DP_FLOAT32);
    if (of_halves && columns->length->bounds.low >= LONG_COLUMN)
        width /= 2;
    columns->vectors = width / lanes;
    const Expr *vectors = divide_int(axes_of_kernel(kernel).count, lanes);
    schedule->division = BY_COLUMNS;
    schedule->lanes = lanes;
    schedule->threads_per_item = CUDA_BLOCK_THREADS;
    schedule->grain = 1;
    schedule->large_tiles =
        bit_or(at_least_int(vectors, ENOUGH_COLUMNS), less_int(columns->length, SHORT_COLUMN));
    schedule->items = expr_select(schedule->large_tiles,
                                  ceil_divide(vectors, int_like(vectors, CUDA_BLOCK_THREADS)),
                                  ceil_divide(vectors, int_like(vectors, columns->vectors)));
    return true;
}

unsigned schedule_square_side(const Expr *extent) {
    bool wastes = is_below(extent, (int64_t)4 * LARGE_SIDE) &&
                  (expr_value(extent) + SMALL_SIDE - 1) / SMALL_SIDE % 2;
    return wastes ? SMALL_SIDE : LARGE_SIDE;
}

Axes schedule_squares_of(const Kernel *kernel, int down_axis) {
    Axes squares = axes_none(kernel->body->pool);
    for (int axis = 0; axis < kernel->rank; axis++) {
        const Expr *extent = kernel->extents[axis];
        if (axis == down_axis || axis == kernel->rank - 1)
            extent = ceil_divide(extent, int_like(extent, schedule_square_side(extent)));
        axes_append(&squares, expr_index(extent->pool, axis), extent);
    }
    return squares;
}

/* The least part of the body that has all its gathers. */
static const Expr *find_gathering_part(const Kernel *kernel, int gathers) {
    g_autoptr(GPtrArray) parts = expr_certain_parts(kernel->body);
    guint i = 0;
    while (count_gathers(parts->pdata[i], last_axis(kernel)) < gathers)
        i++;
    return parts->pdata[i];
}

/* Matrices of which nothing is known may be tiny, and a block is too much for each of many. */
static bool suits_squares(const Kernel *kernel, int axis) {
    const Expr *down = kernel->extents[axis];
    const Expr *across = kernel->extents[kernel->rank - 1];
    return !is_below(down, NARROWEST_SQUARE) && !is_below(across, NARROWEST_SQUARE) &&
           (kernel->rank == 2 || expr_is_constant(down) || expr_is_constant(across));
}

static bool schedule_block_squares(Schedule *schedule, const Kernel *kernel) {
    int gathers = count_gathers(kernel->body, last_axis(kernel));
    if (!gathers || expr_contains(kernel->body, EXPR_REDUCE))
        return false;
    const Expr *transposed = find_gathering_part(kernel, gathers);
    for (int axis = kernel->rank - 2; axis >= 0; axis--) {
        const Expr *index = expr_index(transposed->pool, axis);
        if (!suits_squares(kernel, axis) || !(transposed->indices & index->indices) ||
            count_gathers(transposed, index))
            continue;
        schedule->division = BY_SQUARES;
        schedule->down_axis = axis;
        schedule->transposed = transposed;
        schedule->threads_per_item = CUDA_BLOCK_THREADS;
        schedule->grain = 1;
        schedule->items = schedule_squares_of(kernel, axis).count;
        return true;
    }
    return false;
}

bool schedule_cuda_map(Schedule *schedule, const Kernel *kernel) {
    return schedule_strips(schedule, kernel) || schedule_columns(schedule, kernel) ||
           schedule_block_squares(schedule, kernel);
}

/* A schedule is chosen from a kernel's expressions alone. Matmuls and attention get tiles. Any
 * other loop nest is divided along its rows, its last axis or its reductions, whichever lets
 * neighbouring lanes or threads read neighbouring elements. */
#include "kernel/schedule.h"

#include "ir/formula/algebra.h"
#include "kernel/lane_pattern.h"
#include "kernel/scheduling.h"

enum {
    LONGEST_WARP_ROW = 1024,
    HEAVY_PARTS = 200,
    SHORTEST_HOST_DIVISION = 8,
    /* With fewer outputs than this, a thread for each leaves most of a GPU idle. */
    FEW_OUTPUTS = 4096,
    /* So many long reductions keep a lone thread for too long, as in a mask's summary. */
    MANY_PASSES = 4,
    LIGHT_STEP_PARTS = 20,
    FEWEST_SHARED_PARTS = 8,
    ENOUGH_ROWS = 64,
    NARROWEST_SQUARE = 3,
    /* A row this long wastes few lanes of two vectors at a time. */
    SHORTEST_WIDE_ROW = 8 * HOST_LANES,
    RECURRENCE_GRAIN = 4
};

static GPtrArray *find_reductions(const Expr *expr) {
    g_autoptr(GPtrArray) parts = expr_parts(&expr, 1);
    GPtrArray *reductions = g_ptr_array_new();
    for (guint i = 0; i < parts->len; i++)
        if (((const Expr *)parts->pdata[i])->kind == EXPR_REDUCE)
            g_ptr_array_add(reductions, parts->pdata[i]);
    return reductions;
}

unsigned schedule_reduction_lanes(const Expr *reduction) {
    bool widens = usual_extent(reduction)->bounds.low >= SHORTEST_WIDE_ROW &&
                  dp_dtype_size(reduction->dtype) <= sizeof(float) &&
                  !count_gathers(reduction->operands[2], reduction->operands[0]);
    return widens ? 2 * HOST_LANES : schedule_lanes(reduction->operands[1], HOST_LANES);
}

bool schedule_divides(const Expr *reduction, bool on_cuda) {
    const Expr *extent = usual_extent(reduction);
    if (reduction->value == EXPR_BISECT || extent->indices ||
        is_below(extent, on_cuda ? WARP_THREADS : SHORTEST_HOST_DIVISION))
        return false;
    g_autoptr(GPtrArray) inner = find_reductions(reduction->operands[2]);
    for (guint i = 0; i < inner->len; i++)
        if (((const Expr *)inner->pdata[i])->indices & reduction->operands[0]->indices)
            return false;
    return true;
}

/* Whether a branch or the length of a loop depends on a variable. */
static bool has_varying_control(const Expr *expr, const Expr *index) {
    g_autoptr(GPtrArray) parts = expr_parts(&expr, 1);
    for (guint i = 0; i < parts->len; i++) {
        const Expr *part = parts->pdata[i];
        if ((part->kind == EXPR_WHEN || part->kind == EXPR_REDUCE) &&
            part->operands[part->kind == EXPR_REDUCE]->indices & index->indices)
            return true;
    }
    return false;
}

unsigned schedule_lanes(const Expr *extent, unsigned most) {
    unsigned lanes = most;
    while (lanes > 1 && is_below(extent, lanes / 2 + 1))
        lanes /= 2;
    return lanes;
}

static const Expr *extent_product(const Kernel *kernel, int end) {
    Axes axes = axes_of_kernel(kernel);
    return axes_leading(&axes, end).count;
}

/* Whether a GPU's thread would wait for the flag of each step before it starts on the next, or
 * would only repeat what its neighbours do. */
static bool holds_up_thread(const Kernel *kernel, const Expr *reduction) {
    const Expr *step = reduction->operands[2];
    return (step->kind == EXPR_WHEN && step->operands[0]->kind == EXPR_LOAD) ||
           (!(reduction->indices >> DP_MAX_RANK) &&
            !(reduction->indices & last_axis(kernel)->indices));
}

/* Whether a MAP does better to divide its reductions than its last axis. */
static bool favours_reductions(const Kernel *kernel, const GPtrArray *reductions, bool for_cuda) {
    bool idle = for_cuda && is_below(extent_product(kernel, kernel->rank), FEW_OUTPUTS);
    int saved = 0;
    int passes = 0;
    for (guint i = 0; i < reductions->len; i++) {
        const Expr *reduction = reductions->pdata[i];
        if (!schedule_divides(reduction, for_cuda))
            continue;
        if (idle)
            return true;
        passes += holds_up_thread(kernel, reduction) ? MANY_PASSES : 1;
        saved += count_gathers(reduction->operands[2], last_axis(kernel)) -
                 count_gathers(reduction->operands[2], reduction->operands[0]);
    }
    return saved > 0 || (for_cuda && saved == 0 && passes >= MANY_PASSES);
}

/* Several elements per thread pay only if they come and go in wide, aligned accesses. */
static bool suits_cuda_lanes(const Kernel *kernel, unsigned lanes) {
    const Expr *last = kernel->extents[kernel->rank - 1];
    bool aligned = kernel->rank == 1 || expr_is(modulo_int(last, lanes), 0);
    return aligned && !is_below(last, lanes) &&
           !affine_count_loads(kernel->body, last_axis(kernel)).of[LOAD_SCATTERED];
}

int schedule_varying_parts(const Expr *expr, const Expr *index) {
    g_autoptr(GPtrArray) parts = expr_parts(&expr, 1);
    int count = 0;
    for (guint i = 0; i < parts->len; i++)
        count += (((const Expr *)parts->pdata[i])->indices & index->indices) != 0;
    return count;
}

bool schedule_spans_row(const Kernel *kernel, const Expr *part) {
    return part->kind == EXPR_REDUCE && part->value != EXPR_BISECT &&
           part->operands[1] == kernel->extents[kernel->rank - 1] &&
           !(part->indices & last_axis(kernel)->indices);
}

static bool summarises_rows(const Kernel *kernel) {
    g_autoptr(GPtrArray) parts = expr_certain_parts(kernel->body);
    for (guint i = 0; i < parts->len; i++)
        if (schedule_spans_row(kernel, parts->pdata[i]))
            return true;
    return false;
}

/* The threads that divide a loop. An unknown one takes a block only if warps would be too few. */
static unsigned team_for(const Expr *extent, const Expr *items) {
    bool is_long = expr_is_constant(extent) ? expr_value(extent) > LONGEST_WARP_ROW
                                            : is_below(items, ENOUGH_BLOCKS);
    return is_long ? CUDA_BLOCK_THREADS : WARP_THREADS;
}

static unsigned team_for_reductions(const Kernel *kernel, const GPtrArray *reductions) {
    const Expr *outputs = extent_product(kernel, kernel->rank);
    unsigned team = WARP_THREADS;
    for (guint i = 0; is_below(outputs, FEW_OUTPUTS) && i < reductions->len; i++) {
        const Expr *reduction = reductions->pdata[i];
        if (schedule_divides(reduction, true))
            team = MAX(team, team_for(reduction->operands[1], outputs));
    }
    return team;
}

/* The threads, fewer than a warp, among which a short row divides evenly in whole vectors of 16-bit
 * elements. 0 if there are none. */
static unsigned part_of_warp(const Expr *length) {
    enum { SMALLEST_TEAM = 4, MOST_TURNS = 5 };
    int64_t team = (expr_value(length) & -expr_value(length)) / HALF_CUDA_LANES;
    bool suits = team >= SMALLEST_TEAM && team < WARP_THREADS &&
                 expr_value(length) <= MOST_TURNS * team * HALF_CUDA_LANES;
    return suits ? (unsigned)team : 0;
}

/* Single 16-bit elements are too small to keep a GPU's memory busy. So each thread of a team takes
 * vectors, if the row is known to hold a whole number of them, and enough for the team. */
static unsigned cuda_row_lanes(const Kernel *kernel, const GPtrArray *reductions) {
    const Expr *last = kernel->extents[kernel->rank - 1];
    bool suits = dtype_is_half(kernel->dtype) && expr_is_constant(last) &&
                 !count_gathers(kernel->body, last_axis(kernel));
    for (guint i = 0; suits && i < reductions->len; i++) {
        const Expr *reduction = reductions->pdata[i];
        suits = schedule_spans_row(kernel, reduction) &&
                !count_gathers(reduction->operands[2], reduction->operands[0]);
    }
    if (suits && part_of_warp(last))
        return HALF_CUDA_LANES;
    unsigned lanes = suits ? HALF_CUDA_LANES : 1;
    while (lanes > 1 && (expr_value(last) % lanes || is_below(last, (int64_t)lanes * WARP_THREADS)))
        lanes /= 2;
    return lanes;
}

/* With vectors, a row takes a block only if it has work for all of it. */
static unsigned team_for_row(const Expr *length, const Expr *rows, unsigned lanes) {
    if (is_below(length, WARP_THREADS))
        return 1;
    if (lanes == HALF_CUDA_LANES && expr_is_constant(length) && part_of_warp(length))
        return part_of_warp(length);
    bool is_short = lanes > 1 && is_below(length, (int64_t)lanes * CUDA_BLOCK_THREADS) &&
                    !is_below(rows, ENOUGH_BLOCKS);
    return is_short ? WARP_THREADS : team_for(length, rows);
}

/* An empty row is no item. The host's grain rests on a guess of an unknown length, so a longer row
 * counts as several. */
static const Expr *count_row_items(const Expr *length, bool for_cuda) {
    return for_cuda || expr_is_constant(length)
               ? minimum_int(length, 1)
               : ceil_divide(length, int_like(length, GUESSED_EXTENT));
}

/* An elementary function is a long chain of steps that each wait for the last. Where that wastes
 * few lanes, the host keeps twice as many such chains on their way. */
static unsigned lanes_for_chains(const Kernel *kernel) {
    enum { SHORTEST_CHAIN = 20 };
    const Expr *last = kernel->extents[kernel->rank - 1];
    int steps = schedule_varying_parts(kernel->body, last_axis(kernel));
    bool is_long = expr_is_constant(last)
                       ? !is_below(last, SHORTEST_WIDE_ROW) ||
                             expr_is(modulo_int(last, (int64_t)2 * HOST_LANES), 0)
                       : kernel->rank == 1;
    bool is_chain = steps > SHORTEST_CHAIN && steps <= HEAVY_PARTS &&
                    computing_dtype(kernel->dtype) == DP_FLOAT32 &&
                    !count_gathers(kernel->body, last_axis(kernel)) &&
                    !has_varying_control(kernel->body, last_axis(kernel));
    return is_long && is_chain ? 2 * HOST_LANES : schedule_lanes(last, HOST_LANES);
}

static void schedule_rows(Schedule *schedule, const Kernel *kernel, const GPtrArray *reductions) {
    const Expr *last = kernel->extents[kernel->rank - 1];
    schedule->division = BY_ROWS;
    schedule->lanes =
        schedule->for_cuda ? cuda_row_lanes(kernel, reductions) : lanes_for_chains(kernel);
    const Expr *rows = extent_product(kernel, kernel->rank - 1);
    schedule->threads_per_item *= team_for_row(last, rows, schedule->lanes);
    schedule->row_items = count_row_items(last, schedule->for_cuda);
    schedule->items = times(rows, schedule->row_items);
}

static int count_host_gathers(const Kernel *kernel) {
    return lane_pattern_count_gathers(kernel->body,
                                      (Spread){last_axis(kernel), HOST_LANES, HOST_LANES});
}

/* Several vectors keep several sums on their way, and share the work of each step's position. That
 * pays where a step is light, as in a depthwise convolution or the sum of a column. */
static unsigned host_lanes(const Kernel *kernel, const GPtrArray *reductions) {
    const Expr *last = kernel->extents[kernel->rank - 1];
    bool widens = false;
    for (guint i = 0; i < reductions->len; i++) {
        const Expr *reduction = reductions->pdata[i];
        if (!(reduction->indices & last_axis(kernel)->indices))
            continue;
        if (dp_dtype_size(reduction->dtype) > sizeof(float) ||
            schedule_varying_parts(reduction, last_axis(kernel)) > LIGHT_STEP_PARTS ||
            has_varying_control(reduction, last_axis(kernel)))
            return schedule_lanes(last, HOST_LANES);
        widens = expr_is_constant(last) && !count_host_gathers(kernel);
    }
    unsigned lanes = widens ? MOST_LANES : HOST_LANES;
    while (lanes > HOST_LANES && is_below(last, lanes))
        lanes /= 2;
    return schedule_lanes(last, lanes);
}

/* Jams the rows of a kernel that gathers, if most of its work is to find where. */
static void schedule_jam(Schedule *schedule, const Kernel *kernel) {
    const Expr *last = last_axis(kernel);
    if (kernel->may_overwrite || !count_host_gathers(kernel))
        return;
    g_autoptr(GPtrArray) parts = expr_parts(&kernel->body, 1);
    for (int axis = kernel->rank - 2; axis >= 0; axis--) {
        const Expr *index = expr_index(last->pool, axis);
        int own = 0;
        bool is_ragged = false;
        for (guint i = 0; i < parts->len; i++) {
            const Expr *part = parts->pdata[i];
            own += part->indices & index->indices && part->indices & last->indices;
            is_ragged |= part->kind == EXPR_REDUCE &&
                         (part->value == EXPR_BISECT || part->operands[1]->indices & last->indices);
        }
        int shared = schedule_varying_parts(kernel->body, last) - own;
        if (is_ragged || shared < FEWEST_SHARED_PARTS || shared < 2 * own ||
            has_varying_control(kernel->body, index))
            continue;
        schedule->jammed_axis = axis;
        schedule->jammed_rows =
            (unsigned)CLAMP(kernel->extents[axis]->bounds.high, 1, MOST_JAMMED_ROWS);
        return;
    }
}

/* Whether threads lose nothing if each takes whole rows. */
static bool suits_whole_rows(const Kernel *kernel, const Schedule *schedule) {
    double rows = 1;
    for (int axis = 0; axis < kernel->rank - 1; axis++)
        rows *= (double)MAX(kernel->extents[axis]->bounds.low, 1);
    return !kernel->may_overwrite && expr_is_constant(schedule->row_items) &&
           !expr_is(schedule->row_items, 0) &&
           (rows >= ENOUGH_ROWS || expr_value(schedule->row_items) <= schedule->grain);
}

static void schedule_elements(Schedule *schedule, const Kernel *kernel,
                              const GPtrArray *reductions) {
    const Expr *last = kernel->extents[kernel->rank - 1];
    if (favours_reductions(kernel, reductions, schedule->for_cuda))
        schedule->threads_per_item *= team_for_reductions(kernel, reductions);
    else if (!schedule->for_cuda)
        schedule->lanes =
            reductions->len ? host_lanes(kernel, reductions) : lanes_for_chains(kernel);
    else if (!schedule->heavy && dtype_is_half(kernel->dtype) &&
             suits_cuda_lanes(kernel, HALF_CUDA_LANES))
        schedule->lanes = HALF_CUDA_LANES;
    else if (!schedule->heavy && suits_cuda_lanes(kernel, CUDA_LANES))
        schedule->lanes = CUDA_LANES;
    schedule->row_items = ceil_divide(last, int_like(last, schedule->lanes));
    if (!schedule->for_cuda && schedule->lanes > 1)
        schedule_jam(schedule, kernel);
    Kernel groups = *kernel;
    const Expr **jammed = &groups.extents[schedule->jammed_axis];
    *jammed = ceil_divide(*jammed, int_like(last, schedule->jammed_rows));
    schedule->items = times(extent_product(&groups, kernel->rank - 1), schedule->row_items);
}

GuardedOffset schedule_unguard(const Expr *offset, const Expr *last_index) {
    bool is_guarded =
        offset->kind == EXPR_WHEN && !(offset->operands[0]->indices & last_index->indices);
    return is_guarded ? (GuardedOffset){offset->operands[0], offset->operands[1]}
                      : (GuardedOffset){expr_integer(offset->pool, DP_BOOL, true), offset};
}

/* An item is one update, even where the host's lanes take several. */
static void schedule_scatter(Schedule *schedule, const Kernel *kernel) {
    const Expr *offset = expr_cast(kernel->extra, DP_INT64);
    const Expr *stride =
        affine_stride(schedule_unguard(offset, last_axis(kernel)).offset, last_axis(kernel));
    schedule->row_items = kernel->extents[kernel->rank - 1];
    schedule->items = extent_product(kernel, kernel->rank);
    if (!schedule->for_cuda && stride && expr_is(stride, 1) &&
        !is_below(schedule->row_items, HOST_LANES))
        schedule->lanes = HOST_LANES;
}

/* Counts each part of the body once per turn of the loops that it depends on. An item runs the
 * loops of the reductions, and those of the axes from `first_inner_axis` on. A turn of a
 * reduction that lanes divide covers a vector of its steps. */
static uint32_t estimate_grain(const Kernel *kernel, const GPtrArray *reductions,
                               int first_inner_axis, bool divided) {
    double turns[MAX_INDICES] = {0};
    for (int axis = first_inner_axis; axis < kernel->rank; axis++)
        turns[axis] = guess_extent(kernel->extents[axis]) / (divided ? HOST_LANES : 1);
    for (guint i = 0; i < reductions->len; i++) {
        const Expr *reduction = reductions->pdata[i];
        turns[reduction->operands[0]->value] =
            guess_extent(reduction->operands[1]) /
            (divided && schedule_divides(reduction, false) ? HOST_LANES : 1);
    }
    g_autoptr(GPtrArray) parts = expr_parts(&kernel->body, 1);
    double operations = 1;
    for (guint i = 0; i < parts->len; i++) {
        double repeats = 1;
        for (uint64_t index = 0; index < MAX_INDICES; index++)
            if (((const Expr *)parts->pdata[i])->indices & index_bit(index))
                repeats *= MAX(turns[index], 1);
        operations += repeats;
    }
    return (uint32_t)MAX(GRAIN_OPERATIONS / operations, 1);
}

/* The last of the other axes along which a kernel reads only neighbours, or -1. */
static int find_contiguous_axis(const Kernel *kernel) {
    int axis = kernel->rank - 2;
    while (axis >= 0 && (kernel->extents[axis]->bounds.high < HOST_LANES ||
                         count_gathers(kernel->body, expr_index(kernel->body->pool, axis))))
        axis--;
    return axis;
}

/* Light work on the host that would gather along its last axis, and not along another. */
static bool schedule_squares(Schedule *schedule, const Kernel *kernel,
                             const GPtrArray *reductions) {
    const Expr *across = kernel->extents[kernel->rank - 1];
    if (schedule->for_cuda || schedule->heavy || kernel->dtype == DP_BOOL ||
        is_below(across, NARROWEST_SQUARE) || !count_host_gathers(kernel))
        return false;
    int axis = find_contiguous_axis(kernel);
    if (axis < 0)
        return false;
    Kernel panels = *kernel;
    panels.extents[axis] = ceil_divide(kernel->extents[axis], int_like(across, PANEL_HEIGHT));
    panels.extents[kernel->rank - 1] = ceil_divide(across, int_like(across, HOST_LANES));
    schedule->division = BY_SQUARES;
    schedule->down_axis = axis;
    schedule->lanes = HOST_LANES;
    schedule->items = extent_product(&panels, kernel->rank);
    uint32_t height = (uint32_t)MIN(kernel->extents[axis]->bounds.high, PANEL_HEIGHT);
    schedule->grain = MAX(estimate_grain(kernel, reductions, kernel->rank, false) / height, 1);
    return true;
}

static void schedule_column_scan(Schedule *schedule, const Kernel *kernel) {
    const Expr *across = kernel->extents[kernel->rank - 1];
    schedule->lanes = HOST_LANES;
    schedule->row_items = ceil_divide(across, int_like(across, SCAN_STRIP));
    schedule->items = times(extent_product(kernel, kernel->rank - 2), schedule->row_items);
}

static void schedule_recurrence(Schedule *schedule, const Kernel *kernel) {
    const Expr *last = kernel->extents[kernel->rank - 1];
    schedule->row_items = ceil_divide(last, int_like(last, RECURRENCE_BLOCK));
    schedule->items = times(extent_product(kernel, kernel->rank - 1), schedule->row_items);
    schedule->grain = RECURRENCE_GRAIN;
}

/* With nothing to select, a row is no item. */
static void schedule_selection(Schedule *schedule, const Kernel *kernel) {
    schedule->lanes = HOST_LANES;
    schedule->row_items = count_row_items(kernel->extents[kernel->rank - 1], false);
    schedule->items = times(times(extent_product(kernel, kernel->rank - 1), schedule->row_items),
                            minimum_int(kernel->extra, 1));
}

Schedule schedule_choose(const Kernel *kernel, bool for_cuda) {
    g_autoptr(GPtrArray) reductions = find_reductions(kernel->body);
    g_autoptr(GPtrArray) parts = expr_parts(&kernel->body, 1);
    Schedule schedule = {.for_cuda = for_cuda,
                         .heavy = reductions->len > 0 || parts->len > HEAVY_PARTS,
                         .lanes = 1,
                         .jammed_rows = 1,
                         .threads_per_item = for_cuda ? 1 : 0};
    if (kernel->kind == STAGE_MAP &&
        (schedule_queries(&schedule, kernel) || schedule_tiles(&schedule, kernel) ||
         schedule_squares(&schedule, kernel, reductions)))
        return schedule;
    if (kernel->kind == STAGE_RECURRENCE) {
        schedule_recurrence(&schedule, kernel);
        return schedule;
    }
    bool by_rows = kernel->kind == STAGE_MAP && summarises_rows(kernel);
    if (for_cuda && kernel->kind == STAGE_MAP && !by_rows && schedule_cuda_map(&schedule, kernel))
        return schedule;
    int item_axes = kernel->rank;
    if (kernel->kind == STAGE_SCAN || kernel->kind == STAGE_SELECT || by_rows) {
        item_axes--;
    } else if (kernel->kind == STAGE_COLUMN_SCAN) {
        item_axes -= 2;
    } else if (kernel->kind == STAGE_ELIMINATE) {
        item_axes = 1;
        schedule.threads_per_item *= CUDA_BLOCK_THREADS;
    }
    if (kernel->kind == STAGE_SCAN && !is_below(kernel->extents[kernel->rank - 1], WARP_THREADS))
        schedule.threads_per_item *= WARP_THREADS;
    if (by_rows)
        schedule_rows(&schedule, kernel, reductions);
    else if (kernel->kind == STAGE_MAP)
        schedule_elements(&schedule, kernel, reductions);
    else if (kernel->kind == STAGE_SCATTER)
        schedule_scatter(&schedule, kernel);
    else if (kernel->kind == STAGE_COLUMN_SCAN)
        schedule_column_scan(&schedule, kernel);
    else if (kernel->kind == STAGE_SELECT)
        schedule_selection(&schedule, kernel);
    else if (kernel->kind == STAGE_ELIMINATE)
        schedule.items = times(kernel->extents[0], minimum_int(kernel->extents[1], 1));
    else
        schedule.items = extent_product(kernel, item_axes);
    /* One thread combines in order, so that the host's sums are the same in every run. */
    schedule.grain = kernel->combiner == NO_COMBINER
                         ? estimate_grain(kernel, reductions, item_axes,
                                          by_rows || kernel->kind == STAGE_COLUMN_SCAN ||
                                              (kernel->kind == STAGE_MAP && schedule.lanes == 1))
                         : UINT32_MAX;
    if (schedule_is_host_map(&schedule, kernel)) {
        unsigned vectors = MAX(schedule.lanes / HOST_LANES, 1) * schedule.jammed_rows;
        schedule.grain = MAX(schedule.grain / vectors, 1);
        schedule.whole_rows = suits_whole_rows(kernel, &schedule);
    }
    return schedule;
}

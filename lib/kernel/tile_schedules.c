/* The tiles of matmuls, convolutions and attention, on the host and on CUDA. */
#include "ir/formula/algebra.h"
#include "kernel/scheduling.h"

enum {
    /* A contraction with less than this of depth or of columns gains nothing from tiles. */
    SHORTEST_TILED = 8,
    /* Dot products unpack a weight again for every few rows. Beyond these, tiles do better. */
    MOST_UNPACKING_ROWS = 8,
    TILED_GRAIN = 840, /* which any number up to MOST_SHARING_TILES divides */
    QUERY_GRAIN = 16,
    /* Short tiles of queries do more work in all, so tall ones win before they fill the GPU. */
    ENOUGH_TALL_TILES = 64
};

static const Expr *count_tiles(const Contraction *matmul, unsigned rows, unsigned columns) {
    const Expr *down = ceil_divide(matmul->rows.count, int_like(matmul->rows.count, rows));
    const Expr *across = ceil_divide(matmul->columns.count, int_like(down, columns));
    return times(matmul->batch.count, times(down, across));
}

/* The loads that leave their neighbourhood along the last of the axes. */
static int count_jumps(const Expr *factor, const Axes *axes) {
    const Expr *index = axes_last_index(axes);
    return count_gathers(factor, index) - affine_count_loads(factor, index).in_runs;
}

/* Whether the factor reads neighbours along `down` sooner than along `across`. */
static bool is_transposed(const Expr *factor, const Axes *down, const Axes *across) {
    return down->rank && count_jumps(factor, down) < count_jumps(factor, across);
}

/* Only a plain matmul has a way to do without tiles when it finds that it has few rows. */
static const Expr *has_few_rows(const Schedule *schedule) {
    const Contraction *matmul = &schedule->contraction;
    /* The host's dot products would gather such a left factor again for every few columns. */
    bool gathers = schedule->right_is_transposed &&
                   count_gathers(matmul->left, axes_last_index(&matmul->depth));
    int64_t limit = schedule->for_cuda || gathers ? FEWEST_TILED_ROWS : MOST_THIN_ROWS + 1;
    if (!schedule->for_cuda && contraction_block_length(matmul))
        limit = MIN(limit, MOST_UNPACKING_ROWS + 1);
    bool possible = matmul->depth.rank == 1 && matmul->columns.rank == 1;
    for (int axis = 0; axis < matmul->rows.rank; axis++)
        possible &= matmul->rows.extents[axis]->bounds.low < limit;
    return possible ? less_int(matmul->rows.count, limit)
                    : expr_integer(matmul->sum->pool, DP_BOOL, false);
}

/* A thread should take tiles enough to be worth its start, and to share their packing: a column of
 * them, if that is short. The rows may be unknown, but the grain is a constant, so a tile counts as
 * its part of the grain. Reading the right factor takes about as long as multiplying it. */
static const Expr *count_tile_items(const Contraction *matmul, unsigned rows, unsigned columns) {
    double operations = 2 * guess_extent(matmul->depth.count) * TILE_ROWS * columns / HOST_LANES;
    const Expr *down = ceil_divide(matmul->rows.count, int_like(matmul->rows.count, rows));
    const Expr *together = maximum_int(minimum_int(down, MOST_SHARING_TILES),
                                       (int64_t)MAX(GRAIN_OPERATIONS / operations, 1));
    return maximum_int(divide(int_like(down, TILED_GRAIN), together), 1);
}

/* Where each column lies in one piece, narrow thin tiles cost nothing and divide more evenly. */
static void schedule_host_tiles(Schedule *schedule) {
    const Contraction *matmul = &schedule->contraction;
    unsigned columns = host_tile_columns(matmul->sum->dtype);
    unsigned thin_columns = schedule->right_is_transposed ? HOST_LANES : columns;
    const Expr *tiles =
        expr_select(schedule->thin, count_tiles(matmul, MOST_THIN_ROWS, thin_columns),
                    count_tiles(matmul, TILE_ROWS, columns));
    schedule->thin_columns = thin_columns;
    schedule->grain = TILED_GRAIN;
    schedule->tile_items =
        expr_select(schedule->thin, count_tile_items(matmul, MOST_THIN_ROWS, thin_columns),
                    count_tile_items(matmul, TILE_ROWS, columns));
    schedule->items = times(tiles, schedule->tile_items);
}

/* Neighbouring tiles share the rounding of their rows, so a thread takes a few. */
static void schedule_rounded_tiles(Schedule *schedule) {
    const Contraction *matmul = &schedule->contraction;
    double operations = guess_extent(matmul->depth.count) * ROUNDED_SIDE / 2;
    schedule->division = BY_TILES;
    schedule->thin = expr_integer(matmul->sum->pool, DP_BOOL, false);
    schedule->grain = (uint32_t)MAX(GRAIN_OPERATIONS / operations, 2);
    schedule->tile_items = expr_size(matmul->sum->pool, 1);
    schedule->items = count_tiles(matmul, ROUNDED_SIDE, ROUNDED_SIDE);
}

/* Where sizes choose between a prologue and a load, each kind of tile gets only its own. */
static void schedule_prologue(Schedule *schedule) {
    const Expr *left = schedule->contraction.left;
    schedule->prologue = left;
    schedule->has_prologue = schedule->thin;
    if (left->kind != EXPR_WHEN || !left->operands[0]->is_size)
        return;
    schedule->has_prologue = left->operands[0];
    schedule->prologue = left->operands[1];
    schedule->contraction.left = left->operands[2];
    schedule->thin = bit_or(schedule->thin, schedule->has_prologue);
}

static bool has_whole_pieces(const Axes *axes) {
    return axes->count->bounds.low > 0 &&
           expr_is(modulo_int(axes_last_extent(axes), CORE_PIECE), 0);
}

/* Tensor cores take factors that have one 16-bit type or may be rounded to one, and whose
 * neighbours make whole pieces. */
static void choose_core_dtype(Schedule *schedule, const Kernel *kernel) {
    const Contraction *matmul = &schedule->contraction;
    DpDType dtype = narrow_factor(matmul->left)->dtype;
    if (!dtype_is_half(dtype) || narrow_factor(matmul->right)->dtype != dtype)
        dtype = kernel->factor_dtype;
    if (computing_dtype(matmul->sum->dtype) == DP_FLOAT32 && !schedule->left_is_transposed &&
        has_whole_pieces(&matmul->depth) &&
        (schedule->right_is_transposed || has_whole_pieces(&matmul->columns)) &&
        !expr_is(schedule->thin, 1))
        schedule->core_dtype = dtype;
}

static void schedule_blocks(Schedule *schedule, const Kernel *kernel) {
    const Contraction *matmul = &schedule->contraction;
    choose_core_dtype(schedule, kernel);
    bool by_cores = schedule_uses_tensor_cores(schedule);
    const Expr *small = by_cores
                            ? count_tiles(matmul, SMALL_CORE_TILE.rows, SMALL_CORE_TILE.columns)
                            : count_tiles(matmul, SMALL_SIDE, SMALL_SIDE);
    const Expr *large = by_cores
                            ? count_tiles(matmul, LARGE_CORE_TILE.rows, LARGE_CORE_TILE.columns)
                            : count_tiles(matmul, LARGE_SIDE, LARGE_SIDE);
    schedule->threads_per_item = CUDA_BLOCK_THREADS;
    schedule->grain = 1;
    schedule->large_tiles =
        is_below(matmul->columns.count, (by_cores ? SMALL_CORE_TILE.columns : SMALL_SIDE) + 1)
            ? expr_integer(large->pool, DP_BOOL, false)
            : at_least_int(large, ENOUGH_BLOCKS);
    if (by_cores)
        schedule->large_tiles =
            bit_and(schedule->large_tiles,
                    greater_int(matmul->rows.count, (int64_t)2 * SMALL_CORE_TILE.rows));
    if (schedule->right_is_transposed)
        schedule->dots = dots_choose(matmul);
    unsigned thin_columns = schedule->dots.run ? dots_block_columns(schedule->dots) : THIN_COLUMNS;
    schedule->items = expr_select(schedule->thin, count_tiles(matmul, 1, thin_columns),
                                  expr_select(schedule->large_tiles, large, small));
}

bool schedule_tiles(Schedule *schedule, const Kernel *kernel) {
    Contraction *matmul = &schedule->contraction;
    if (!contraction_find(kernel, matmul) || is_below(matmul->depth.count, SHORTEST_TILED) ||
        is_below(matmul->columns.count, SHORTEST_TILED))
        return false;
    if (kernel->may_round_left && !schedule->for_cuda &&
        blocked_weight_find(matmul, &schedule->blocked)) {
        schedule_rounded_tiles(schedule);
        return true;
    }
    schedule->left_is_transposed = is_transposed(matmul->left, &matmul->rows, &matmul->depth);
    schedule->right_is_transposed = is_transposed(matmul->right, &matmul->depth, &matmul->columns);
    if (!schedule->for_cuda && !schedule->right_is_transposed && matmul->columns.rank == 1)
        byte_factors_find(matmul, &schedule->bytes);
    schedule->thin = has_few_rows(schedule);
    if (is_below(matmul->rows.count, FEWEST_TILED_ROWS) && expr_is(schedule->thin, 0) &&
        !schedule_multiplies_bytes(schedule))
        return false;
    /* A block is too much for each of many tiny matrices. */
    if (schedule->for_cuda &&
        is_below(times(matmul->rows.count, matmul->columns.count), CUDA_BLOCK_THREADS) &&
        is_below(matmul->depth.count, SMALL_SIDE))
        return false;
    schedule->division = BY_TILES;
    if (kernel->has_prologue && schedule->right_is_transposed && !expr_is(schedule->thin, 0))
        schedule_prologue(schedule);
    if (schedule->prologue)
        schedule->prologue_scale =
            dots_take_scale(&schedule->prologue, axes_last_index(&matmul->depth));
    if (schedule->for_cuda)
        schedule_blocks(schedule, kernel);
    else
        schedule_host_tiles(schedule);
    return true;
}

/* A tile counts as its part of the grain, as that of a matmul does. */
static void schedule_host_queries(Schedule *schedule) {
    const Attention *attention = &schedule->attention;
    const Contraction *sums = &attention->matmul;
    schedule->contraction =
        (Contraction){attention->dot, attention->query, attention->key,     sums->batch,
                      sums->rows,     sums->depth,      attention->features};
    schedule->right_is_transposed =
        is_transposed(attention->key, &attention->features, &sums->depth);
    schedule->thin = at_most_int(sums->rows.count, MOST_THIN_QUERIES);
    schedule->grain = QUERY_GRAIN;
    const Expr *scores =
        times(minimum_int(sums->rows.count, HOST_ITEM_QUERIES),
              expr_select(attention->is_split, int_like(sums->rows.count, 1), sums->depth.count));
    int64_t width = expr_value(attention->features.count) + expr_value(sums->columns.count);
    const Expr *parts =
        divide_int(scores, (int64_t)GRAIN_OPERATIONS * HOST_LANES / QUERY_GRAIN / width);
    schedule->tile_items = minimum_int(maximum_int(parts, 1), QUERY_GRAIN);
    schedule->items =
        times(count_tiles(sums, HOST_ITEM_QUERIES, WIDEST_HOST_HEAD), schedule->tile_items);
}

bool schedule_queries(Schedule *schedule, const Kernel *kernel) {
    Axes axes = axes_of_kernel(kernel);
    AttentionTarget target = attention_target(!schedule->for_cuda, kernel->allows_tf32);
    if (!attention_find(kernel->body, &axes, target, &schedule->attention))
        return false;
    const Contraction *matmul = &schedule->attention.matmul;
    schedule->division = BY_QUERIES;
    if (!schedule->for_cuda) {
        schedule_host_queries(schedule);
        return true;
    }
    schedule->threads_per_item = CUDA_BLOCK_THREADS;
    schedule->grain = 1;
    if (attention_uses_tensor_cores(&schedule->attention)) {
        /* To merge splits, a thread takes one element. */
        schedule->items =
            expr_select(schedule->attention.is_split,
                        ceil_divide(axes.count, int_like(axes.count, CUDA_BLOCK_THREADS)),
                        count_tiles(matmul, HALF_TILE_ROWS, WIDEST_HALF_HEAD));
        return true;
    }
    unsigned width = schedule->attention.width;
    const Expr *tall = count_tiles(matmul, TALL_TILE_OUTPUTS / width, width);
    schedule->large_tiles = bit_and(at_least_int(tall, ENOUGH_TALL_TILES),
                                    greater_int(matmul->rows.count, (int64_t)2 * SHORT_TILE_ROWS));
    schedule->items =
        expr_select(schedule->large_tiles, tall, count_tiles(matmul, SHORT_TILE_ROWS, width));
    return true;
}

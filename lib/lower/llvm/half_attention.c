/* Attention on tensor cores, in 16 bits or TF32, by the FlashAttention-2 method. attention_tiles.c
 * explains the online softmax.
 *
 * A block makes the outputs of a tile of queries. Each warp owns some of them, and keeps their
 * scores, weights and sums in registers, as fragments. The warps share only the chunks of keys and
 * values, of which the next is copied while they work on the current one. */
#include "lower/llvm/half_tile.h"

#include <float.h>
#include <math.h>

enum {
    STAGES = 2,           /* the chunks of keys in shared memory */
    SHARED_BYTES = 48000, /* leaves room for the bounds in the 48 KiB that any GPU gives */
    /* With heads up to one of these widths, two blocks on a multiprocessor gain more than they lose
     * by spilling registers. Warp groups need more of those, and splits are in a hurry. */
    WIDEST_PAIRED_HEAD = 128,
    WIDEST_PAIRED_WITHOUT_SPILLS = 96
};

/* Before the keys. */

static void load_queries(Emitter *emitter, const HalfTile *tile, Phase phase, unsigned row) {
    const Attention *attention = tile->attention;
    for (unsigned block = 0; block < tile->queries.blocks; block++) {
        LLVMValueRef pair = build_splat(emitter, build_real(emitter, 0), PAIR);
        if (block < attention->features.count->value / FRAGMENT_BLOCK) {
            scope_push(emitter);
            scope_spread_index(emitter, axes_last_index(&attention->features),
                               own_column(emitter, phase, block), PAIR);
            pair = value_vector(emitter, emit_value(emitter, attention->query));
            scope_pop(emitter);
        }
        fragment_set(emitter, phase, tile->queries, row, block, pair);
    }
}

static void start_tile(Emitter *emitter, const HalfTile *tile) {
    Phase phase = phase_begin(emitter);
    for (unsigned row = 0; row < tile->queries.rows; row++) {
        push_query(emitter, tile->attention, own_row(emitter, tile, phase, row));
        load_queries(emitter, tile, phase, row);
        scope_pop(emitter);
    }
    fragments_keep(emitter, phase, tile->queries);
    own_fill(emitter, tile->sums.own, phase, 0);
    own_fill(emitter, tile->totals, phase, 0);
    own_fill(emitter, tile->row_maxima, phase, -FLT_MAX);
    phase_leave(emitter, phase);
}

/* Chunks. */

typedef struct {
    LLVMValueRef first_key;
    Chunk keys;
    Chunk values;
} Turn;

/* One whose chunks have no places yet. */
static Turn turn_shaped(const Emitter *emitter, const Attention *attention, unsigned keys) {
    return (Turn){.keys = chunk_shaped(emitter, attention->dtype, keys,
                                       chunk_width(&attention->features), true),
                  .values = chunk_shaped(emitter, attention->dtype, keys,
                                         chunk_width(&attention->matmul.columns), false)};
}

static unsigned stage_size(const Emitter *emitter, const Attention *attention, unsigned keys) {
    Turn turn = turn_shaped(emitter, attention, keys);
    return chunk_size(emitter, turn.keys) + chunk_size(emitter, turn.values);
}

static Turn turn_at(const Emitter *emitter, const HalfTile *tile, LLVMValueRef number) {
    Turn turn = turn_shaped(emitter, tile->attention, tile->chunk);
    turn.first_key =
        size_plus(emitter, tile->visited.begin, size_times(emitter, number, tile->chunk));
    turn.keys.shared =
        buffer_row(emitter, tile->chunks, split_number(emitter, number, STAGES).column,
                   stage_size(emitter, tile->attention, tile->chunk));
    turn.values.shared =
        buffer_at(emitter, turn.keys.shared, build_size(emitter, chunk_size(emitter, turn.keys)));
    return turn;
}

static void fetch_chunks(Emitter *emitter, const HalfTile *tile, LLVMValueRef number) {
    const Attention *attention = tile->attention;
    const Contraction *matmul = &attention->matmul;
    Turn turn = turn_at(emitter, tile, number);
    Span rows = {turn.first_key, tile->visited.end};
    Branch exists = branch_begin(emitter, build_on_sizes(emitter, EXPR_LESS, rows.begin, rows.end));
    Phase phase = phase_begin(emitter);
    chunk_copy(emitter, phase, turn.keys,
               (ChunkSource){attention->key, &matmul->depth, &attention->features, rows});
    chunk_copy(emitter, phase, turn.values,
               (ChunkSource){matmul->right, &matmul->depth, &matmul->columns, rows});
    phase_leave(emitter, phase);
    branch_end(emitter, exists);
}

static void attend_to_chunk(Emitter *emitter, const HalfTile *tile, LLVMValueRef number) {
    Turn turn = turn_at(emitter, tile, number);
    Phase warps = warps_begin(emitter);
    Branch seen = branch_begin(emitter, is_within(emitter, tile, warps, number, SEEN_FIRST));
    Phase phase = phase_begin_warp(emitter, warps);
    own_fill(emitter, tile->scores.own, phase, 0);
    fragments_multiply(emitter, phase, tile->scores, tile->queries,
                       (RightFactor){turn.keys, .is_transposed = true});
    phase = weigh_dots(emitter, tile, phase, turn.first_key,
                       is_within(emitter, tile, warps, number, PLAIN_FIRST));
    fragments_multiply(emitter, phase, tile->sums, tile->weights,
                       (RightFactor){.chunk = turn.values});
    phase_leave(emitter, phase);
    branch_end(emitter, seen);
    phase_leave(emitter, warps);
}

/* After the keys. */

/* Stores `element` at the current row's pair of columns from `first` on. */
static void store_pair(Emitter *emitter, const HalfTile *tile, LLVMValueRef first,
                       const Expr *element, LLVMValueRef sums) {
    const Contraction *matmul = &tile->attention->matmul;
    Kernel kernel = *tile->kernel;
    kernel.body = element;
    scope_push(emitter);
    scope_spread_index(emitter, axes_last_index(&matmul->columns), first, PAIR);
    emit_epilogue(emitter, &kernel, matmul, sums);
    scope_pop(emitter);
}

/* A maximum that lags serves as well, since the total is relative to it. */
static void store_statistics(Emitter *emitter, const HalfTile *tile, Phase phase, unsigned row,
                             LLVMValueRef total) {
    const Attention *attention = tile->attention;
    Branch leads =
        branch_begin(emitter, build_on_sizes(emitter, EXPR_EQUAL, own_column(emitter, phase, 0),
                                             build_size(emitter, 0)));
    LLVMValueRef row_max = on_reals(emitter, EXPR_MULTIPLY, build_real(emitter, G_LN2),
                                    own_get(emitter, tile->row_maxima, phase, row));
    scope_remember(emitter, attention->row_max, (LaneValue){.base = row_max});
    scope_remember(emitter, attention->total, (LaneValue){.base = total});
    store_pair(emitter, tile, emit_scalar(emitter, attention->matmul.columns.count),
               attention->statistics, NULL);
    branch_end(emitter, leads);
}

static void finish_row(Emitter *emitter, const HalfTile *tile, Phase phase, unsigned row) {
    const Attention *attention = tile->attention;
    const Contraction *matmul = &attention->matmul;
    LLVMValueRef total = thread_array_combine(emitter, tile->totals, phase, row, EXPR_ADD, QUAD);
    LLVMValueRef position = own_row(emitter, tile, phase, row);
    Branch inside = branch_begin(emitter, is_among(emitter, position, &matmul->rows));
    push_query(emitter, attention, position);
    Normaliser normaliser = normaliser_of(emitter, attention, total);
    for (unsigned block = 0; block < matmul->columns.count->value / FRAGMENT_BLOCK; block++) {
        LLVMValueRef results[PAIR];
        for (unsigned i = 0; i < PAIR; i++) {
            LLVMValueRef sum =
                own_get(emitter, tile->sums.own, phase, fragment_at(tile->sums, row, block) + i);
            results[i] = normalise(emitter, normaliser, sum);
        }
        store_pair(emitter, tile, own_column(emitter, phase, block),
                   attention->statistics ? matmul->sum : tile->kernel->body,
                   build_vector(emitter, results, PAIR));
    }
    if (attention->statistics)
        store_statistics(emitter, tile, phase, row, total);
    scope_pop(emitter);
    branch_end(emitter, inside);
}

/* The whole block. */

static HalfTile tile_new(const Emitter *emitter, const Kernel *kernel, const Attention *attention) {
    HalfTile tile = {kernel, attention, .chunk = HALF_CHUNK_KEYS};
    /* The one target with warp groups has room for the longest chunks of any head. */
    while (emitter->tensor_cores != FOR_WARP_GROUPS &&
           dp_dtype_size(attention->dtype) * STAGES * stage_size(emitter, attention, tile.chunk) >
               SHARED_BYTES)
        tile.chunk /= 2;
    tile.chunks =
        chunks_new(emitter, attention->dtype, STAGES * stage_size(emitter, attention, tile.chunk));
    tile.turns = thread_array_new(emitter, DP_INT32, BOUNDS);
    tile.warp_bounds = buffer_new_shared(emitter, DP_INT64, WARPS * BOUNDS);
    tile.bounds = thread_array_new(emitter, DP_INT64, BOUNDS);
    tile.queries =
        fragments_new_kept(emitter, attention->dtype, WARP_ROWS, chunk_width(&attention->features));
    tile.scores = fragments_new_sums(emitter, WARP_ROWS, tile.chunk);
    tile.weights = fragments_new_left(emitter, attention->dtype, WARP_ROWS, tile.chunk);
    tile.sums = fragments_new_sums(emitter, WARP_ROWS, chunk_width(&attention->matmul.columns));
    tile.scale = thread_array_new(emitter, DP_FLOAT32, 1);
    tile.is_lagging = thread_array_new(emitter, DP_INT32, 1);
    tile.new_maxima = thread_array_new(emitter, DP_FLOAT32, tile.sums.rows);
    tile.row_maxima = thread_array_new(emitter, DP_FLOAT32, tile.sums.rows);
    tile.totals = thread_array_new(emitter, DP_FLOAT32, tile.sums.rows);
    return tile;
}

/* Binds the batch of an item, and returns its first row. Under a causal mask the last rows have
 * most to do, so those of all the batch go first, and no long item is left to run alone. */
static LLVMValueRef enter_item(Emitter *emitter, const Attention *attention, LLVMValueRef item) {
    const Contraction *matmul = &attention->matmul;
    if (!attention_is_uneven(attention))
        return enter_tile(emitter, matmul, item, HALF_TILE_ROWS, WIDEST_HALF_HEAD).row;
    LLVMValueRef batch = emit_scalar(emitter, matmul->batch.count);
    scope_set_axes(emitter, &matmul->batch, size_modulo(emitter, item, batch));
    LLVMValueRef last =
        emit_scalar(emitter, divide_int(minus_int(matmul->rows.count, 1), HALF_TILE_ROWS));
    return size_times(emitter, size_minus(emitter, last, size_divide(emitter, item, batch)),
                      HALF_TILE_ROWS);
}

static void emit_tile(Emitter *emitter, HalfTile *tile) {
    /* Any row will do to say which keys and values the tile has. */
    push_query(emitter, tile->attention, tile->first_row);
    tile->visited = find_bounds(emitter, tile);
    fetch_chunks(emitter, tile, build_size(emitter, 0));
    start_tile(emitter, tile);
    Loop loop = loop_begin(emitter, build_size(emitter, 0), find_turns(emitter, tile));
    chunks_await(emitter);
    fetch_chunks(emitter, tile, past(emitter, loop.counter, 1));
    attend_to_chunk(emitter, tile, loop.counter);
    loop_end(emitter, loop, build_size(emitter, 1));
    scope_pop(emitter);

    Phase phase = phase_begin(emitter);
    for (unsigned row = 0; row < tile->sums.rows; row++)
        finish_row(emitter, tile, phase, row);
    phase_end(emitter, phase);
}

static void emit_merging(Emitter *emitter, const Kernel *kernel, const Attention *attention,
                         LLVMValueRef item) {
    Axes axes = axes_of_kernel(kernel);
    Phase phase = phase_begin(emitter);
    LLVMValueRef position =
        size_plus(emitter, size_times(emitter, item, CUDA_BLOCK_THREADS), phase.thread);
    Branch inside = branch_begin(emitter, is_among(emitter, position, &axes));
    scope_set_axes(emitter, &axes, position);
    emit_epilogue(emitter, kernel, &attention->matmul, emit_scalar(emitter, attention->merged));
    branch_end(emitter, inside);
    phase_leave(emitter, phase);
}

static int32_t count_resident_blocks(const Emitter *emitter, const Attention *attention) {
    unsigned width =
        MAX(chunk_width(&attention->features), chunk_width(&attention->matmul.columns));
    width *= attention->dtype == DP_FLOAT32 ? 2 : 1;
    bool may_spill = emitter->tensor_cores != FOR_WARP_GROUPS && !attention->statistics;
    return width <= (may_spill ? WIDEST_PAIRED_HEAD : WIDEST_PAIRED_WITHOUT_SPILLS) ? 2 : 1;
}

void emit_half_attention(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                         ItemRange range) {
    const Attention *attention = &schedule->attention;
    HalfTile tile = tile_new(emitter, kernel, attention);
    emitter->steps_by_terms = emitter->on_cuda;
    reserve_room_for_blocks(emitter, count_resident_blocks(emitter, attention));
    Branch branch = branch_begin(emitter, emit_scalar(emitter, invert(attention->is_split)));
    Loop loop = loop_begin(emitter, range.begin, range.end);
    tile.first_row = enter_item(emitter, attention, loop.counter);
    emit_tile(emitter, &tile);
    loop_end(emitter, loop, range.step);
    if (attention->merged) {
        branch = branch_otherwise(emitter, branch);
        loop = loop_begin(emitter, range.begin, range.end);
        emit_merging(emitter, kernel, attention, loop.counter);
        loop_end(emitter, loop, range.step);
    }
    branch_end(emitter, branch);
}

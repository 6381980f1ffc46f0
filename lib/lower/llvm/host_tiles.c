/* A matmul or convolution on the host, by the method of GotoBLAS: cache blocking, packing and a
 * register micro-kernel.
 *
 * A thread makes one block of the output at a time. For each chunk of the depth, it packs both
 * factors: it evaluates them into small buffers on the stack. Whatever they are (transposed,
 * padded, 16-bit), the micro-kernel then reads neighbours from the nearest cache, with no mask
 * and no test, and keeps a tile of sums in registers. The epilogue runs once the block's sums
 * are whole. */
#include "lower/llvm/tiles.h"

enum {
    CHUNK = 128,
    BLOCK_TILES = 34,
    PREFETCHED_STEPS = 4,
    /* Packing stores whole vectors, so it may pass the end of a row. */
    SLACK = HOST_LANES,
    LEFT_STRIDE = CHUNK + SLACK,
    /* A thin block is one tile high, and up to so many wide. */
    THIN_TILES = 32,
    THIN_ROWS = FEWEST_TILED_ROWS - 1,
    STREAMED_STEPS = 8
};

G_STATIC_ASSERT((THIN_ROWS * THIN_TILES) <= (TILE_ROWS * BLOCK_TILES));

typedef struct {
    const Kernel *kernel;
    const Schedule *schedule;
    const Contraction *matmul;
    unsigned width;        /* the most columns of a block */
    unsigned strip;        /* those of a tile, which stays in registers */
    unsigned right_stride; /* the width, and any slack */
    Buffer left;           /* (TILE_ROWS, LEFT_STRIDE) */
    Buffer right;          /* (CHUNK, right_stride) */
    Buffer sums;           /* (rows, sums_stride) */
    LLVMValueRef sums_stride;
    Span rows;
    Span columns;
} OutputBlock;

/* Positions of some axes, paired with a row of a buffer. */
typedef struct RowWalk RowWalk;
struct RowWalk {
    const OutputBlock *block;
    const Axes *axes;
    Span span;
    unsigned lanes;
    Buffer row;
    const Expr *value;
    void (*visit)(Emitter *emitter, const RowWalk *walk, Buffer place);
    const void *data;
    LLVMValueRef shift; /* from the last variable to its place in the row */
};

static void visit_lanes(Emitter *emitter, const void *data) {
    const RowWalk *walk = data;
    LLVMValueRef index = emit_scalar(emitter, axes_last_index(walk->axes));
    walk->visit(emitter, walk,
                buffer_at(emitter, walk->row, size_plus(emitter, index, walk->shift)));
}

/* Visits the span in runs along the last axis. It begins at a multiple of the lanes. */
static void walk_runs(Emitter *emitter, RowWalk walk) {
    const Axes *axes = walk.axes;
    Sweep sweep = {.index = axes_last_index(axes),
                   .extent = axes_last_extent(axes),
                   .lanes = walk.lanes,
                   .compact = axes->rank > 1 || !walk.value,
                   .unaligned = axes->rank > 1,
                   .body = visit_lanes,
                   .data = &walk};
    Loop loop = loop_begin(emitter, walk.span.begin, walk.span.end);
    LLVMValueRef first = loop.counter;
    LLVMValueRef end = walk.span.end;
    if (axes->rank > 1) {
        scope_set_axes(emitter, axes, loop.counter);
        first = emit_scalar(emitter, sweep.index);
        end = size_least(emitter, emit_scalar(emitter, sweep.extent),
                         size_plus(emitter, first, size_minus(emitter, end, loop.counter)));
    }
    walk.shift = size_minus(emitter, size_minus(emitter, loop.counter, walk.span.begin), first);
    build_sweep(emitter, &sweep, first, end);
    loop_end(emitter, loop, size_minus(emitter, end, first));
}

static void put_value(Emitter *emitter, const RowWalk *walk, Buffer place) {
    LaneValue value = emit_value(emitter, walk->value);
    buffer_store(emitter, place, walk->lanes > 1 ? value_vector(emitter, value) : value.base);
}

static void pack(Emitter *emitter, const Expr *value, const Axes *axes, Span span, Buffer row) {
    walk_runs(emitter, (RowWalk){.axes = axes,
                                 .span = span,
                                 .lanes = schedule_lanes(axes_last_extent(axes), HOST_LANES),
                                 .row = row,
                                 .value = value,
                                 .visit = put_value});
}

static LLVMValueRef zeros(const OutputBlock *block) {
    return LLVMConstNull(LLVMVectorType(block->sums.element, block->strip));
}

static void pack_right(Emitter *emitter, const OutputBlock *block, Span chunk) {
    const Contraction *matmul = block->matmul;
    Loop loop = loop_begin(emitter, chunk.begin, chunk.end);
    scope_set_axes(emitter, &matmul->depth, loop.counter);
    Buffer row = buffer_row(emitter, block->right, size_minus(emitter, loop.counter, chunk.begin),
                            block->right_stride);
    if (!expr_is(modulo_int(matmul->columns.count, block->strip), 0)) {
        /* Whatever the stack held might be subnormal, and slow. */
        LLVMValueRef last =
            size_minus(emitter, span_length(emitter, block->columns), build_size(emitter, 1));
        last = build_on_sizes(emitter, EXPR_AND, last, build_size(emitter, -(int64_t)block->strip));
        buffer_store(emitter, buffer_at(emitter, row, last), zeros(block));
    }
    pack(emitter, matmul->right, &matmul->columns, block->columns, row);
    loop_end(emitter, loop, build_size(emitter, 1));
}

/* A tile that passes the last row repeats it. */
static void pack_left(Emitter *emitter, const OutputBlock *block, LLVMValueRef first_row,
                      Span chunk) {
    const Contraction *matmul = block->matmul;
    LLVMValueRef one = build_size(emitter, 1);
    Loop loop = loop_begin(emitter, build_size(emitter, 0), build_size(emitter, TILE_ROWS));
    scope_set_axes(emitter, &matmul->rows,
                   size_least(emitter, size_plus(emitter, first_row, loop.counter),
                              size_minus(emitter, block->rows.end, one)));
    pack(emitter, matmul->left, &matmul->depth, chunk,
         buffer_row(emitter, block->left, loop.counter, LEFT_STRIDE));
    loop_end(emitter, loop, one);
}

/* Adds the chunk's products to the tile at `sums`. */
static void multiply_tile(Emitter *emitter, const OutputBlock *block, Buffer right, Buffer sums,
                          Span chunk) {
    LLVMValueRef totals[TILE_ROWS];
    Buffer places[TILE_ROWS];
    for (int row = 0; row < TILE_ROWS; row++) {
        totals[row] = variable_new(emitter, zeros(block));
        places[row] = buffer_row(emitter, sums, build_size(emitter, row), block->width);
    }
    Branch resumes = branch_begin(
        emitter, build_on_sizes(emitter, EXPR_LESS, build_size(emitter, 0), chunk.begin));
    for (int row = 0; row < TILE_ROWS; row++)
        variable_set(emitter, totals[row], buffer_load(emitter, places[row], block->strip));
    branch_end(emitter, resumes);

    Loop loop = loop_begin(emitter, build_size(emitter, 0), span_length(emitter, chunk));
    LLVMValueRef across = buffer_load(
        emitter, buffer_row(emitter, right, loop.counter, block->right_stride), block->strip);
    Buffer left = buffer_at(emitter, block->left, loop.counter);
    for (int row = 0; row < TILE_ROWS; row++) {
        LLVMValueRef factor = buffer_load(
            emitter, buffer_row(emitter, left, build_size(emitter, row), LEFT_STRIDE), 1);
        variable_set(emitter, totals[row],
                     build_multiply_add(emitter, block->matmul->sum->dtype,
                                        build_splat(emitter, factor, block->strip), across,
                                        variable_get(emitter, totals[row])));
    }
    loop_end(emitter, loop, build_size(emitter, 1));
    for (int row = 0; row < TILE_ROWS; row++)
        buffer_store(emitter, places[row], variable_get(emitter, totals[row]));
}

static bool reads_memory(const Expr *expr) {
    g_autoptr(GPtrArray) parts = expr_parts(&expr, 1);
    for (guint i = 0; i < parts->len; i++)
        if (((const Expr *)parts->pdata[i])->kind == EXPR_LOAD)
            return true;
    return false;
}

/* The right factor's first load that depends on all its variables: the weight, and not its
 * scale. NULL if there is none, or if finding its place would take other loads. */
static const Expr *streaming_load(const Contraction *matmul) {
    g_autoptr(GPtrArray) parts = expr_parts(&matmul->right, 1);
    for (guint i = 0; i < parts->len; i++) {
        const Expr *part = parts->pdata[i];
        if (part->kind == EXPR_REDUCE || part->kind == EXPR_FAULT)
            return NULL;
        if (part->kind == EXPR_LOAD && part->indices == matmul->right->indices)
            return reads_memory(part->operands[0]) ? NULL : part;
    }
    return NULL;
}

/* While one tile is multiplied, a few rows of the next chunk are on their way: the processor does
 * not foresee such short runs itself. `turn` counts the tiles of this chunk. */
static void prefetch_right(Emitter *emitter, const OutputBlock *block, Span chunk,
                           LLVMValueRef turn) {
    const Contraction *matmul = block->matmul;
    const Expr *load = streaming_load(matmul);
    if (!load || block->schedule->right_is_transposed)
        return;
    Span next = span_within(emitter, chunk.end, build_size(emitter, CHUNK),
                            emit_scalar(emitter, matmul->depth.count));
    Span steps = span_within(
        emitter, size_plus(emitter, next.begin, size_times(emitter, turn, PREFETCHED_STEPS)),
        build_size(emitter, PREFETCHED_STEPS), next.end);
    Loop loop = loop_begin(emitter, steps.begin, steps.end);
    scope_set_axes(emitter, &matmul->depth, loop.counter);
    scope_set_axes(emitter, &matmul->columns, block->columns.begin);
    LLVMValueRef offset = emit_scalar(emitter, load->operands[0]);
    for (unsigned i = 0; i < block->width; i += CACHE_LINE / (unsigned)dp_dtype_size(load->dtype))
        build_prefetch(emitter, load->value, load->dtype,
                       size_plus(emitter, offset, build_size(emitter, i)));
    loop_end(emitter, loop, build_size(emitter, 1));
}

static Buffer sums_of_row(const Emitter *emitter, const OutputBlock *block, LLVMValueRef row) {
    return buffer_at(emitter, block->sums,
                     build_on_sizes(emitter, EXPR_MULTIPLY,
                                    size_minus(emitter, row, block->rows.begin),
                                    block->sums_stride));
}

static void sum_by_tiles(Emitter *emitter, const OutputBlock *block) {
    LLVMValueRef zero = build_size(emitter, 0);
    const Expr *depth = block->matmul->depth.count;
    /* With no depth, one empty chunk still clears the sums. */
    Loop chunks = loop_begin(emitter, zero, emit_scalar(emitter, maximum_int(depth, 1)));
    Span chunk = span_within(emitter, chunks.counter, build_size(emitter, CHUNK),
                             emit_scalar(emitter, depth));
    pack_right(emitter, block, chunk);
    LLVMValueRef turns = variable_new(emitter, zero);
    Loop tiles = loop_begin(emitter, block->rows.begin, block->rows.end);
    pack_left(emitter, block, tiles.counter, chunk);
    Buffer sums = sums_of_row(emitter, block, tiles.counter);
    Loop strips = loop_begin(emitter, zero, span_length(emitter, block->columns));
    LLVMValueRef turn = variable_get(emitter, turns);
    prefetch_right(emitter, block, chunk, turn);
    variable_set(emitter, turns, size_plus(emitter, turn, build_size(emitter, 1)));
    multiply_tile(emitter, block, buffer_at(emitter, block->right, strips.counter),
                  buffer_at(emitter, sums, strips.counter), chunk);
    loop_end(emitter, strips, build_size(emitter, block->strip));
    loop_end(emitter, tiles, build_size(emitter, TILE_ROWS));
    loop_end(emitter, chunks, build_size(emitter, CHUNK));
}

/* Walks over the columns of each of the block's rows, beside their sums. */
static void walk_sums(Emitter *emitter, const OutputBlock *block, RowWalk walk) {
    Loop loop = loop_begin(emitter, block->rows.begin, block->rows.end);
    scope_set_axes(emitter, &block->matmul->rows, loop.counter);
    walk.block = block;
    walk.axes = &block->matmul->columns;
    walk.span = block->columns;
    walk.lanes = schedule_lanes(axes_last_extent(walk.axes), walk.lanes);
    walk.row = sums_of_row(emitter, block, loop.counter);
    walk_runs(emitter, walk);
    loop_end(emitter, loop, build_size(emitter, 1));
}

/* A few steps of the depth, with the left factor at each for some rows. */
typedef struct {
    unsigned rows;
    unsigned count;
    LLVMValueRef first;
    LLVMValueRef left[THIN_ROWS][STREAMED_STEPS];
} DepthSteps;

static void add_steps(Emitter *emitter, const RowWalk *walk, Buffer place) {
    const DepthSteps *steps = walk->data;
    const Contraction *matmul = walk->block->matmul;
    unsigned stride = THIN_TILES * walk->block->width;
    Buffer places[THIN_ROWS];
    LLVMValueRef totals[THIN_ROWS];
    for (unsigned row = 0; row < steps->rows; row++) {
        places[row] = buffer_row(emitter, place, build_size(emitter, row), stride);
        totals[row] = buffer_load(emitter, places[row], walk->lanes);
    }
    emit_invariants(emitter, matmul->right, axes_last_index(&matmul->depth));
    for (unsigned step = 0; step < steps->count; step++) {
        scope_push(emitter);
        scope_set_axes(emitter, &matmul->depth,
                       size_plus(emitter, steps->first, build_size(emitter, step)));
        LLVMValueRef right = value_vector(emitter, emit_value(emitter, matmul->right));
        for (unsigned row = 0; row < steps->rows; row++)
            totals[row] = build_multiply_add(
                emitter, matmul->sum->dtype,
                build_splat(emitter, steps->left[row][step], walk->lanes), right, totals[row]);
        scope_pop(emitter);
    }
    for (unsigned row = 0; row < steps->rows; row++)
        buffer_store(emitter, places[row], totals[row]);
}

/* Adds the products of a span of the depth, `count` steps at a time. Rows past the last repeat it.
 */
static void stream_span(Emitter *emitter, const OutputBlock *block, unsigned rows, unsigned count,
                        Span depth) {
    const Contraction *matmul = block->matmul;
    LLVMValueRef last_row = size_minus(emitter, block->rows.end, build_size(emitter, 1));
    Loop loop = loop_begin(emitter, depth.begin, depth.end);
    DepthSteps steps = {rows, count, .first = loop.counter};
    for (unsigned i = 0; i < rows * count; i++) {
        scope_push(emitter);
        scope_set_axes(emitter, &matmul->rows,
                       size_least(emitter, build_size(emitter, i / count), last_row));
        scope_set_axes(emitter, &matmul->depth,
                       size_plus(emitter, loop.counter, build_size(emitter, i % count)));
        steps.left[i / count][i % count] = emit_scalar(emitter, matmul->left);
        scope_pop(emitter);
    }
    walk_runs(emitter, (RowWalk){.block = block,
                                 .axes = &matmul->columns,
                                 .span = block->columns,
                                 .lanes = schedule_lanes(matmul->columns.count, HOST_LANES),
                                 .row = block->sums,
                                 .value = matmul->right,
                                 .visit = add_steps,
                                 .data = &steps});
    loop_end(emitter, loop, build_size(emitter, count));
}

static void stream_rows(Emitter *emitter, const OutputBlock *block, unsigned rows) {
    LLVMValueRef zero = build_size(emitter, 0);
    Loop loop = loop_begin(emitter, zero, span_length(emitter, block->columns));
    for (unsigned row = 0; row < rows; row++)
        buffer_store(
            emitter,
            buffer_at(emitter, sums_of_row(emitter, block, build_size(emitter, row)), loop.counter),
            LLVMConstNull(LLVMVectorType(block->sums.element, HOST_LANES)));
    loop_end(emitter, loop, build_size(emitter, HOST_LANES));

    const Expr *depth = block->matmul->depth.count;
    LLVMValueRef whole = emit_scalar(emitter, bit_and_int(depth, -STREAMED_STEPS));
    stream_span(emitter, block, rows, STREAMED_STEPS, (Span){zero, whole});
    if (!expr_is(modulo_int(depth, STREAMED_STEPS), 0))
        stream_span(emitter, block, rows, 1, (Span){whole, emit_scalar(emitter, depth)});
}

/* Reads the right factor in the order of memory, and converts each element once for all rows. */
static void sum_by_streaming(Emitter *emitter, const OutputBlock *block) {
    const Expr *rows = block->matmul->rows.count;
    if (expr_is_constant(rows)) {
        stream_rows(emitter, block, (unsigned)expr_value(rows));
        return;
    }
    Branch branch = branch_begin(emitter, emit_scalar(emitter, equal_int(rows, 1)));
    stream_rows(emitter, block, 1);
    branch = branch_otherwise(emitter, branch);
    stream_rows(emitter, block, THIN_ROWS);
    branch_end(emitter, branch);
}

static bool streams(const OutputBlock *block) {
    return !block->schedule->right_is_transposed && block->matmul->right->kind != EXPR_LOAD;
}

/* For so few rows that packing would cost more than it saves. */
static void sum_directly(Emitter *emitter, const OutputBlock *block) {
    if (streams(block))
        sum_by_streaming(emitter, block);
    else
        walk_sums(emitter, block,
                  (RowWalk){.lanes = block->schedule->right_is_transposed ? 1 : block->width,
                            .value = block->matmul->sum,
                            .visit = put_value});
}

static void sum_block(Emitter *emitter, const OutputBlock *block) {
    const Expr *thin = block->schedule->thin;
    if (expr_is_constant(thin)) {
        (expr_is(thin, 0) ? sum_by_tiles : sum_directly)(emitter, block);
        return;
    }
    Branch branch = branch_begin(emitter, emit_scalar(emitter, thin));
    sum_directly(emitter, block);
    branch = branch_otherwise(emitter, branch);
    sum_by_tiles(emitter, block);
    branch_end(emitter, branch);
}

static void finish_elements(Emitter *emitter, const RowWalk *walk, Buffer place) {
    emit_epilogue(emitter, walk->block->kernel, walk->block->matmul,
                  buffer_load(emitter, place, walk->lanes));
}

static OutputBlock describe_block(const Emitter *emitter, const Kernel *kernel,
                                  const Schedule *schedule) {
    const Contraction *matmul = &schedule->contraction;
    DpDType dtype = matmul->sum->dtype;
    OutputBlock block = {kernel, schedule, matmul, .width = host_tile_columns(dtype)};
    /* A tile's sums take 12 of 16 registers, or 24 of the 32 that come with 512 bits. */
    unsigned strip_bytes = emitter->vector_bytes * (emitter->vector_bytes < 64 ? 2 : 4);
    block.strip = schedule_lanes(matmul->columns.count, block.width * strip_bytes / TILE_BYTES);
    block.strip = MAX(block.strip, 2);
    block.right_stride = block.width + (matmul->columns.rank > 1 ? SLACK : 0);
    block.left = buffer_new(emitter, dtype, TILE_ROWS * LEFT_STRIDE);
    block.right = buffer_new(emitter, dtype, CHUNK * block.right_stride);
    block.sums = buffer_new(emitter, dtype, BLOCK_TILES * TILE_ROWS * block.width + SLACK);
    return block;
}

/* The first tile whose first item is not before `item`. */
static LLVMValueRef tile_from(Emitter *emitter, const Schedule *schedule, LLVMValueRef item) {
    LLVMValueRef each = emit_scalar(emitter, schedule->tile_items);
    LLVMValueRef last = size_minus(emitter, size_plus(emitter, item, each), build_size(emitter, 1));
    return size_divide(emitter, last, each);
}

static LLVMValueRef count_tiles(Emitter *emitter, Span span, unsigned side) {
    return size_divide(
        emitter, size_plus(emitter, span_length(emitter, span), build_size(emitter, side - 1)),
        build_size(emitter, side));
}

/* Neighbouring tiles make one block. They lie in a column, or in a row if it is thin. */
void emit_host_tiles(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                     ItemRange range) {
    OutputBlock block = describe_block(emitter, kernel, schedule);
    const Expr *one = int_like(schedule->items, 1);
    const Expr *most_across =
        streams(&block) ? expr_select(schedule->thin, int_like(one, THIN_TILES), one) : one;
    LLVMValueRef across = emit_scalar(emitter, most_across);
    block.sums_stride = size_times(emitter, across, block.width);
    range.begin = tile_from(emitter, schedule, range.begin);
    range.end = tile_from(emitter, schedule, range.end);
    Loop loop = loop_begin(emitter, range.begin, range.end);
    Corner corner = enter_tile(emitter, block.matmul, loop.counter, TILE_ROWS, block.width);
    LLVMValueRef left = size_minus(emitter, range.end, loop.counter);
    LLVMValueRef down = size_least(emitter, left, build_size(emitter, BLOCK_TILES));
    block.rows = span_within(emitter, corner.row, size_times(emitter, down, TILE_ROWS),
                             emit_scalar(emitter, block.matmul->rows.count));
    block.columns = span_within(emitter, corner.column,
                                size_times(emitter, size_least(emitter, left, across), block.width),
                                emit_scalar(emitter, block.matmul->columns.count));
    sum_block(emitter, &block);
    walk_sums(emitter, &block, (RowWalk){.lanes = HOST_LANES, .visit = finish_elements});
    loop_end(emitter, loop,
             build_on_sizes(emitter, EXPR_MULTIPLY, count_tiles(emitter, block.rows, TILE_ROWS),
                            count_tiles(emitter, block.columns, block.width)));
}

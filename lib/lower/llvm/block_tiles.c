/* A matmul or convolution on CUDA, by shared-memory tiling with register blocking: a block of
 * threads makes a square tile of the output.
 *
 * The depth goes by in chunks. The threads fetch a chunk of both operands into shared memory, so
 * that the block reads each element from global memory once. Each thread then accumulates a
 * small square of the tile in registers, while its loads for the next chunk are under way. At
 * the end the sums pass through shared memory, so that the epilogue's loads and stores are
 * coalesced. */
#include "lower/llvm/phase.h"

enum {
    THREAD_SIDE = 4, /* the side of one thread's square */
    UNROLLED_STEPS = 8,
    FETCHES = 4, /* by one thread, of each factor's chunk */
    PADDING = 4  /* spreads a column over the banks, and keeps vectors aligned */
};
G_STATIC_ASSERT(CUDA_BLOCK_THREADS / (LARGE_SIDE / THREAD_SIDE) == LARGE_SIDE / THREAD_SIDE);
G_STATIC_ASSERT(CUDA_BLOCK_THREADS / THIN_COLUMNS == THIN_COLUMNS);

typedef struct {
    const Expr *value;
    const Axes *axes; /* its rows or its columns */
    bool along_depth; /* neighbouring threads fetch neighbours in depth */
    LLVMValueRef first;
    Buffer shared; /* (chunk, stride) */
    ThreadArray fetched;
    LLVMValueRef indices[FETCHES][DP_MAX_RANK]; /* of `axes`, for each of this thread's fetches */
} TileOperand;

typedef struct {
    const Kernel *kernel;
    const Contraction *matmul;
    unsigned side;
    unsigned slices; /* the groups of threads that each cover the tile, for a part of each chunk */
    unsigned chunk;
    unsigned stride;
    TileOperand factors[2];
    ThreadArray totals;
    Buffer sums; /* (slices, side, side), in place of the factors */
} MatmulTile;

static Buffer total_at(const Emitter *emitter, const MatmulTile *tile, Phase phase, unsigned row) {
    return thread_array_at(emitter, tile->totals, phase, row * THREAD_SIDE);
}

/* The place in the factor's chunk of one of a thread's fetches. The row is its depth. */
static Corner fetch_place(const Emitter *emitter, const MatmulTile *tile, const TileOperand *factor,
                          Phase phase, unsigned fetch) {
    unsigned length = factor->along_depth ? tile->chunk : tile->side;
    Corner place = split_number(emitter, phase.thread, length);
    place.row =
        size_plus(emitter, place.row, build_size(emitter, fetch * CUDA_BLOCK_THREADS / length));
    return factor->along_depth ? (Corner){place.column, place.row} : place;
}

/* A tile that passes the last row or column repeats it, so that no fetch needs a test for that. */
static void locate_fetches(Emitter *emitter, const MatmulTile *tile, TileOperand *factor,
                           Phase phase) {
    LLVMValueRef last = emit_scalar(emitter, minus_int(factor->axes->count, 1));
    for (unsigned fetch = 0; fetch < FETCHES; fetch++) {
        Corner place = fetch_place(emitter, tile, factor, phase, fetch);
        scope_push(emitter);
        scope_set_axes(emitter, factor->axes,
                       size_least(emitter, size_plus(emitter, factor->first, place.column), last));
        for (int axis = 0; axis < factor->axes->rank; axis++)
            factor->indices[fetch][axis] = emit_scalar(emitter, factor->axes->indices[axis]);
        scope_pop(emitter);
    }
}

/* The chunk begins within the depth. Past its end, a factor is zero. */
static void fetch_chunk(Emitter *emitter, const MatmulTile *tile, const TileOperand *factor,
                        Phase phase, LLVMValueRef first_step) {
    const Axes *depth = &tile->matmul->depth;
    bool is_whole = expr_is(modulo_int(depth->count, tile->chunk), 0);
    for (unsigned fetch = 0; fetch < FETCHES; fetch++) {
        Corner place = fetch_place(emitter, tile, factor, phase, fetch);
        LLVMValueRef step = size_plus(emitter, place.row, first_step);
        Buffer fetched = thread_array_at(emitter, factor->fetched, phase, fetch);
        buffer_store(emitter, fetched, LLVMConstNull(fetched.element));
        Branch inside =
            branch_begin(emitter, is_whole ? build_true(emitter) : is_among(emitter, step, depth));
        scope_set_axes(emitter, depth, step);
        for (int axis = 0; axis < factor->axes->rank; axis++)
            scope_set_index(emitter, factor->axes->indices[axis], factor->indices[fetch][axis]);
        buffer_store(emitter, fetched, emit_scalar(emitter, factor->value));
        branch_end(emitter, inside);
    }
}

static void share_chunk(Emitter *emitter, const MatmulTile *tile, const TileOperand *factor,
                        Phase phase) {
    for (unsigned fetch = 0; fetch < FETCHES; fetch++) {
        Corner place = fetch_place(emitter, tile, factor, phase, fetch);
        Buffer fetched = thread_array_at(emitter, factor->fetched, phase, fetch);
        buffer_store(emitter, shared_at(emitter, factor->shared, place, tile->stride),
                     buffer_load(emitter, fetched, 1));
    }
}

/* The rows go on counting through the slices. */
static Corner own_corner(const Emitter *emitter, const MatmulTile *tile, Phase phase) {
    Corner place = split_number(emitter, phase.thread, tile->side / THREAD_SIDE);
    return (Corner){size_times(emitter, place.row, THREAD_SIDE),
                    size_times(emitter, place.column, THREAD_SIDE)};
}

static void multiply_step(Emitter *emitter, const MatmulTile *tile, Phase phase, Buffer left,
                          Buffer right) {
    LLVMValueRef down = buffer_load(emitter, left, THREAD_SIDE);
    LLVMValueRef across = buffer_load(emitter, right, THREAD_SIDE);
    for (unsigned row = 0; row < THREAD_SIDE; row++) {
        LLVMValueRef factor =
            LLVMBuildExtractElement(emitter->builder, down, build_size(emitter, row), "");
        Buffer total = total_at(emitter, tile, phase, row);
        buffer_store(emitter, total,
                     build_multiply_add(emitter, tile->matmul->sum->dtype,
                                        build_splat(emitter, factor, THREAD_SIDE), across,
                                        buffer_load(emitter, total, THREAD_SIDE)));
    }
}

static void multiply_chunk(Emitter *emitter, const MatmulTile *tile, Phase phase) {
    Corner own = own_corner(emitter, tile, phase);
    Corner slice = split_number(emitter, own.row, tile->side);
    unsigned steps = tile->chunk / tile->slices;
    Loop loop = loop_begin(emitter, build_size(emitter, 0), build_size(emitter, steps));
    LLVMValueRef first = size_plus(emitter, size_times(emitter, slice.row, steps), loop.counter);
    Buffer left =
        shared_at(emitter, tile->factors[0].shared, (Corner){first, slice.column}, tile->stride);
    Buffer right =
        shared_at(emitter, tile->factors[1].shared, (Corner){first, own.column}, tile->stride);
    for (unsigned step = 0; step < UNROLLED_STEPS; step++) {
        LLVMValueRef offset = build_size(emitter, (int64_t)step * tile->stride);
        multiply_step(emitter, tile, phase, buffer_at(emitter, left, offset),
                      buffer_at(emitter, right, offset));
    }
    loop_end(emitter, loop, build_size(emitter, UNROLLED_STEPS));
}

/* Each turn fetches one chunk and multiplies the one before. */
static void sum_chunks(Emitter *emitter, MatmulTile *tile) {
    LLVMValueRef zero = build_size(emitter, 0);
    /* LLVM would not take a division by an unknown size out of the loop. */
    for (int i = 0; emitter->on_cuda && i < 2; i++)
        locate_fetches(emitter, tile, &tile->factors[i], phase_begin(emitter));
    Loop loop = loop_begin(emitter, zero,
                           emit_scalar(emitter, plus_int(tile->matmul->depth.count, tile->chunk)));
    Phase phase = phase_begin(emitter);
    Branch more = branch_begin(emitter, is_among(emitter, loop.counter, &tile->matmul->depth));
    for (int i = 0; i < 2; i++) {
        if (!emitter->on_cuda)
            locate_fetches(emitter, tile, &tile->factors[i], phase);
        fetch_chunk(emitter, tile, &tile->factors[i], phase, loop.counter);
    }
    branch_end(emitter, more);
    Branch first = branch_begin(emitter, build_on_sizes(emitter, EXPR_EQUAL, loop.counter, zero));
    for (unsigned row = 0; row < THREAD_SIDE; row++)
        buffer_store(emitter, total_at(emitter, tile, phase, row),
                     LLVMConstNull(LLVMVectorType(tile->totals.buffer.element, THREAD_SIDE)));
    first = branch_otherwise(emitter, first);
    multiply_chunk(emitter, tile, phase);
    branch_end(emitter, first);
    phase_end(emitter, phase);

    phase = phase_begin(emitter);
    for (int i = 0; i < 2; i++)
        share_chunk(emitter, tile, &tile->factors[i], phase);
    phase_end(emitter, phase);
    loop_end(emitter, loop, build_size(emitter, tile->chunk));
}

static void share_totals(Emitter *emitter, const MatmulTile *tile) {
    Phase phase = phase_begin(emitter);
    Buffer own = shared_at(emitter, tile->sums, own_corner(emitter, tile, phase), tile->side);
    for (unsigned row = 0; row < THREAD_SIDE; row++)
        buffer_store(emitter, buffer_row(emitter, own, build_size(emitter, row), tile->side),
                     buffer_load(emitter, total_at(emitter, tile, phase, row), THREAD_SIDE));
    phase_end(emitter, phase);
}

/* Binds the column at `offset` in the span, in a branch that is taken if there is one. */
static Branch enter_column(Emitter *emitter, const Contraction *matmul, Span columns,
                           LLVMValueRef offset) {
    LLVMValueRef column = size_plus(emitter, columns.begin, offset);
    Branch inside = branch_begin(emitter, build_on_sizes(emitter, EXPR_LESS, column, columns.end));
    scope_set_axes(emitter, &matmul->columns, column);
    return inside;
}

static void finish_tile(Emitter *emitter, const MatmulTile *tile) {
    const Contraction *matmul = tile->matmul;
    Phase phase = phase_begin(emitter);
    Corner place = split_number(emitter, phase.thread, tile->side);
    Span columns = {tile->factors[1].first, emit_scalar(emitter, matmul->columns.count)};
    Branch inside = enter_column(emitter, matmul, columns, place.column);
    Span rows = span_within(emitter, tile->factors[0].first, build_size(emitter, tile->side),
                            emit_scalar(emitter, matmul->rows.count));
    Loop loop = loop_begin(emitter, place.row, span_length(emitter, rows));
    scope_set_axes(emitter, &matmul->rows, size_plus(emitter, rows.begin, loop.counter));
    Buffer sum = shared_at(emitter, tile->sums, (Corner){loop.counter, place.column}, tile->side);
    emit_epilogue(
        emitter, tile->kernel, matmul,
        sum_slices(emitter, matmul->sum->dtype, sum, tile->slices, tile->side * tile->side));
    loop_end(emitter, loop, build_size(emitter, CUDA_BLOCK_THREADS / tile->side));
    branch_end(emitter, inside);
    phase_end(emitter, phase);
}

static void emit_tile(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                      Buffer shared, LLVMValueRef item, unsigned side) {
    const Contraction *matmul = &schedule->contraction;
    DpDType dtype = matmul->sum->dtype;
    Corner corner = enter_tile(emitter, matmul, item, side, side);
    MatmulTile tile = {kernel,
                       matmul,
                       side,
                       .slices = LARGE_SIDE * LARGE_SIDE / (side * side),
                       .chunk = FETCHES * CUDA_BLOCK_THREADS / side,
                       .stride = side + PADDING,
                       .sums = shared};
    tile.totals = thread_array_new(emitter, dtype, THREAD_SIDE * THREAD_SIDE);
    tile.factors[0] = (TileOperand){
        matmul->left, &matmul->rows, !schedule->left_is_transposed,
        corner.row,   shared,        .fetched = thread_array_new(emitter, dtype, FETCHES)};
    tile.factors[1] =
        (TileOperand){matmul->right,
                      &matmul->columns,
                      schedule->right_is_transposed,
                      corner.column,
                      buffer_row(emitter, shared, build_size(emitter, tile.chunk), tile.stride),
                      .fetched = thread_array_new(emitter, dtype, FETCHES)};
    sum_chunks(emitter, &tile);
    share_totals(emitter, &tile);
    finish_tile(emitter, &tile);
}

/* Adds to `total` the products at `count` steps of the depth, every so many from `first` on. */
static void accumulate(Emitter *emitter, const Contraction *matmul, LLVMValueRef total,
                       LLVMValueRef first, unsigned count) {
    for (unsigned turn = 0; turn < count; turn++) {
        scope_push(emitter);
        scope_set_axes(emitter, &matmul->depth, past(emitter, first, turn * THIN_COLUMNS));
        LLVMValueRef left = emit_scalar(emitter, matmul->left);
        LLVMValueRef right = emit_scalar(emitter, matmul->right);
        variable_set(emitter, total,
                     build_multiply_add(emitter, matmul->sum->dtype, left, right,
                                        variable_get(emitter, total)));
        scope_pop(emitter);
    }
}

/* What one thread adds up of a column. Nearly all the time goes in waiting for loads, so several
 * are started at once. */
static LLVMValueRef accumulate_slice(Emitter *emitter, const Contraction *matmul,
                                     LLVMValueRef own) {
    enum { STRIDE = UNROLLED_STEPS * THIN_COLUMNS };
    const Expr *steps = matmul->depth.count;
    LLVMValueRef total =
        variable_new(emitter, LLVMConstNull(register_type(emitter, matmul->sum->dtype)));
    LLVMValueRef whole = emit_scalar(emitter, bit_and_int(steps, -STRIDE));
    Loop loop = loop_begin(emitter, build_size(emitter, 0), whole);
    accumulate(emitter, matmul, total, size_plus(emitter, own, loop.counter), UNROLLED_STEPS);
    loop_end(emitter, loop, build_size(emitter, STRIDE));
    if (!expr_is(modulo_int(steps, STRIDE), 0)) {
        loop = loop_begin(emitter, size_plus(emitter, own, whole), emit_scalar(emitter, steps));
        accumulate(emitter, matmul, total, loop.counter, 1);
        loop_end(emitter, loop, build_size(emitter, THIN_COLUMNS));
    }
    return variable_get(emitter, total);
}

/* With too few rows for a square, a block makes a few columns of one row, and its threads divide
 * the depth as well. block_dots.c does that for a right factor that is transposed. */
static void emit_thin_tile(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                           Buffer shared, LLVMValueRef item) {
    const Contraction *matmul = &schedule->contraction;
    Corner corner = enter_tile(emitter, matmul, item, 1, THIN_COLUMNS);
    scope_set_axes(emitter, &matmul->rows, corner.row);
    Span columns = span_within(emitter, corner.column, build_size(emitter, THIN_COLUMNS),
                               emit_scalar(emitter, matmul->columns.count));

    Phase phase = phase_begin(emitter);
    Corner place = split_number(emitter, phase.thread, THIN_COLUMNS);
    Branch inside = enter_column(emitter, matmul, columns, place.column);
    buffer_store(emitter, shared_at(emitter, shared, place, THIN_COLUMNS),
                 accumulate_slice(emitter, matmul, place.row));
    branch_end(emitter, inside);
    phase_end(emitter, phase);

    phase = phase_begin(emitter);
    inside = enter_column(emitter, matmul, columns, phase.thread);
    LLVMValueRef sum =
        sum_slices(emitter, matmul->sum->dtype, buffer_at(emitter, shared, phase.thread),
                   THIN_COLUMNS, THIN_COLUMNS);
    emit_epilogue(emitter, kernel, matmul, sum);
    branch_end(emitter, inside);
    phase_end(emitter, phase);
}

typedef enum { WITH_PROLOGUE, THIN, SMALL, LARGE, TILE_SHAPE_COUNT } TileShape;

/* Where sizes are unknown, the kernel holds each shape of tile that they could call for. */
void emit_block_tiles(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                      ItemRange range) {
    const Contraction *matmul = &schedule->contraction;
    emitter->steps_by_terms = emitter->on_cuda;
    const Expr *square = invert(schedule->thin);
    const Expr *has_prologue = schedule->prologue ? schedule->has_prologue : int_like(square, 0);
    const Expr *conditions[] = {[WITH_PROLOGUE] = has_prologue,
                                [THIN] = bit_and(schedule->thin, invert(has_prologue)),
                                [SMALL] = bit_and(square, invert(schedule->large_tiles)),
                                [LARGE] = bit_and(square, schedule->large_tiles)};
    bool has_dots = schedule->right_is_transposed;
    bool by_cores = schedule_uses_tensor_cores(schedule);
    if (by_cores)
        reserve_room_for_blocks(emitter, 2);
    Buffer shared = buffer_new_shared(emitter, matmul->sum->dtype,
                                      MAX(by_cores ? core_tiles_room() : LARGE_SIDE * LARGE_SIDE,
                                          has_dots ? block_dots_sum_count(schedule->dots) : 0));
    for (TileShape shape = 0; shape < TILE_SHAPE_COUNT; shape++) {
        if (expr_is(conditions[shape], 0))
            continue;
        Branch branch = branch_begin(emitter, emit_scalar(emitter, conditions[shape]));
        Loop loop = loop_begin(emitter, range.begin, range.end);
        if (shape > THIN && by_cores)
            emit_core_tile(emitter, kernel, schedule,
                           shape == SMALL ? SMALL_CORE_TILE : LARGE_CORE_TILE, shared,
                           loop.counter);
        else if (shape > THIN)
            emit_tile(emitter, kernel, schedule, shared, loop.counter,
                      shape == SMALL ? SMALL_SIDE : LARGE_SIDE);
        else if (has_dots)
            emit_block_dots(emitter, kernel, schedule,
                            shape == THIN ? matmul->left : schedule->prologue, shared,
                            loop.counter);
        else
            emit_thin_tile(emitter, kernel, schedule, shared, loop.counter);
        loop_end(emitter, loop, range.step);
        branch_end(emitter, branch);
    }
}

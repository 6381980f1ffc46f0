/* A matmul or convolution in 16 bits on CUDA's tensor cores: a block makes a tile of the output.
 *
 * The factors are any expressions, such as a weight that is unpacked or an image that is padded. So
 * the threads compute the next chunk of each in registers, while the warps multiply the current
 * ones from shared memory. At the end the sums pass through there too, a slab of rows at a time, so
 * that the epilogue's accesses are coalesced. */
#include "lower/llvm/fragments.h"
#include "lower/llvm/packed.h"

enum { WARP_COUNT = CUDA_BLOCK_THREADS / WARP_THREADS, STAGES = 2, MOST_PIECES = 2 };

typedef struct {
    const Expr *value;
    const Axes *down; /* of its chunk, whose pieces lie along `across` */
    const Axes *across;
    Chunk chunk;           /* in the first stage */
    Corner origin;         /* of the first chunk */
    bool is_down_depth;    /* the depth runs down */
    BlockedWeight blocked; /* all NULL unless its fields can be centred */
} CoreFactor;

typedef struct {
    const Kernel *kernel;
    const Contraction *matmul;
    CoreShape shape;
    Corner corner;
    CoreFactor factors[2];
    unsigned stage_size;
    Fragments left;
    Fragments sums;
    Buffer slab;
} CoreTile;

static unsigned warps_down(CoreShape shape) {
    return WARP_COUNT / shape.warps_across;
}

static Corner warp_place(const Emitter *emitter, const CoreTile *tile, Phase phase) {
    return split_number(emitter, split_number(emitter, phase.thread, WARP_THREADS).row,
                        tile->shape.warps_across);
}

/* Spreads the last of the axes over the lanes, from a position that is a multiple of them. */
static void spread_axes(Emitter *emitter, const Axes *axes, LLVMValueRef first, unsigned lanes) {
    scope_set_axes(emitter, axes, first);
    const Expr *last = axes_last_index(axes);
    scope_spread_index(emitter, last, emit_scalar(emitter, last), lanes);
}

static unsigned count_pieces(const CoreFactor *factor) {
    return factor->chunk.height * factor->chunk.width / CORE_PIECE / CUDA_BLOCK_THREADS;
}

static Corner piece_place(const Emitter *emitter, const CoreFactor *factor, Phase phase,
                          unsigned piece) {
    Corner place = split_number(emitter, past(emitter, phase.thread, piece * CUDA_BLOCK_THREADS),
                                factor->chunk.width / CORE_PIECE);
    return (Corner){place.row, size_times(emitter, place.column, CORE_PIECE)};
}

static LLVMValueRef emit_factor(Emitter *emitter, const CoreFactor *factor) {
    if (!factor->blocked.scale)
        return value_vector(emitter, emit_value(emitter, factor->value));
    return LLVMBuildFMul(
        emitter->builder,
        build_centred_fields(emitter, &factor->blocked, axes_last_index(factor->across)),
        value_vector(emitter, emit_value(emitter, factor->blocked.scale)), "");
}

/* Past an edge the last piece stands in, so that no load needs a branch. Past the depth, it is then
 * replaced by zeros. */
static LLVMValueRef compute_piece(Emitter *emitter, const CoreTile *tile, const CoreFactor *factor,
                                  Corner place, LLVMValueRef first_step) {
    const Axes *depth = &tile->matmul->depth;
    place = (Corner){size_plus(emitter, factor->origin.row, place.row),
                     size_plus(emitter, factor->origin.column, place.column)};
    LLVMValueRef *step = factor->is_down_depth ? &place.row : &place.column;
    *step = size_plus(emitter, *step, first_step);
    scope_push(emitter);
    set_nearest(emitter, factor->down, place.row);
    LLVMValueRef last = emit_scalar(emitter, minus_int(factor->across->count, CORE_PIECE));
    spread_axes(emitter, factor->across, size_least(emitter, place.column, last), CORE_PIECE);
    LLVMValueRef piece = to_memory_form(emitter, factor->chunk.dtype, emit_factor(emitter, factor));
    scope_pop(emitter);
    if (expr_is(modulo_int(depth->count, tile->shape.depth), 0))
        return piece;
    return choose(emitter, is_among(emitter, *step, depth), piece,
                  LLVMConstNull(LLVMTypeOf(piece)));
}

static Chunk chunk_in_turn(const Emitter *emitter, const CoreTile *tile, int factor,
                           LLVMValueRef turn) {
    Chunk chunk = tile->factors[factor].chunk;
    chunk.shared = buffer_row(emitter, chunk.shared, split_number(emitter, turn, STAGES).column,
                              tile->stage_size);
    return chunk;
}

typedef struct {
    LLVMValueRef of[2][MOST_PIECES];
} ThreadPieces;

static ThreadPieces compute_pieces(Emitter *emitter, const CoreTile *tile, Phase phase,
                                   LLVMValueRef turn) {
    ThreadPieces pieces = {0};
    for (int i = 0; i < 2; i++)
        for (unsigned piece = 0; piece < count_pieces(&tile->factors[i]); piece++)
            pieces.of[i][piece] =
                compute_piece(emitter, tile, &tile->factors[i],
                              piece_place(emitter, &tile->factors[i], phase, piece),
                              size_times(emitter, turn, tile->shape.depth));
    return pieces;
}

static void share_pieces(const Emitter *emitter, const CoreTile *tile, Phase phase,
                         LLVMValueRef turn, const ThreadPieces *pieces) {
    for (int i = 0; i < 2; i++)
        for (unsigned piece = 0; piece < count_pieces(&tile->factors[i]); piece++)
            buffer_store(emitter,
                         chunk_piece(emitter, chunk_in_turn(emitter, tile, i, turn),
                                     piece_place(emitter, &tile->factors[i], phase, piece)),
                         pieces->of[i][piece]);
}

static void take_turn(Emitter *emitter, const CoreTile *tile, LLVMValueRef turn) {
    Phase phase = phase_begin(emitter);
    Chunk left = chunk_in_turn(emitter, tile, 0, turn);
    left.shared = buffer_row(emitter, left.shared, warp_place(emitter, tile, phase).row,
                             tile->left.rows * FRAGMENT_BLOCK * left.stride);
    fragments_load(emitter, phase, tile->left, left);

    phase = phase_next_in_warp(emitter, phase);
    LLVMValueRef next = past(emitter, turn, 1);
    ThreadPieces pieces = compute_pieces(emitter, tile, phase, next);
    RightFactor right = {chunk_in_turn(emitter, tile, 1, turn), !tile->factors[1].is_down_depth};
    right.chunk.shared = buffer_row(
        emitter, right.chunk.shared, warp_place(emitter, tile, phase).column,
        tile->sums.blocks * FRAGMENT_BLOCK * (right.is_transposed ? right.chunk.stride : 1));
    fragments_multiply(emitter, phase, tile->sums, tile->left, right);
    share_pieces(emitter, tile, phase, next, &pieces);
    phase_end(emitter, phase);
}

static void sum_chunks(Emitter *emitter, const CoreTile *tile) {
    const Expr *depth = tile->matmul->depth.count;
    LLVMValueRef zero = build_size(emitter, 0);
    Phase phase = phase_begin(emitter);
    own_fill(emitter, tile->sums.own, phase, 0);
    ThreadPieces pieces = compute_pieces(emitter, tile, phase, zero);
    share_pieces(emitter, tile, phase, zero, &pieces);
    phase_end(emitter, phase);
    Loop loop =
        loop_begin(emitter, zero,
                   emit_scalar(emitter, ceil_divide(depth, int_like(depth, tile->shape.depth))));
    take_turn(emitter, tile, loop.counter);
    loop_end(emitter, loop, build_size(emitter, 1));
}

/* Slab k has each thread's row k: so eight rows of each warp. */

static unsigned slab_stride(const CoreTile *tile) {
    return tile->shape.columns + FRAGMENT_BLOCK;
}

static void share_slab(Emitter *emitter, const CoreTile *tile, LLVMValueRef number) {
    Phase phase = phase_begin(emitter);
    Corner warp = warp_place(emitter, tile, phase);
    Corner origin = fragment_origin(emitter, phase);
    Corner place = {size_plus(emitter, size_times(emitter, warp.row, FRAGMENT_BLOCK), origin.row),
                    size_plus(emitter,
                              size_times(emitter, warp.column, tile->sums.blocks * FRAGMENT_BLOCK),
                              origin.column)};
    Buffer first = shared_at(emitter, tile->slab, place, slab_stride(tile));
    for (unsigned row = 0; row < tile->sums.rows; row++) {
        Branch is_due = branch_begin(
            emitter, build_on_sizes(emitter, EXPR_EQUAL, number, build_size(emitter, row)));
        for (unsigned block = 0; block < tile->sums.blocks; block++) {
            Buffer own = thread_array_at(emitter, tile->sums.own, phase,
                                         fragment_at(tile->sums, row, block));
            buffer_store(emitter,
                         buffer_row(emitter, first, build_size(emitter, block), FRAGMENT_BLOCK),
                         buffer_load(emitter, own, PAIR));
        }
        branch_end(emitter, is_due);
    }
    phase_end(emitter, phase);
}

static void finish_slab(Emitter *emitter, const CoreTile *tile, LLVMValueRef number) {
    const Contraction *matmul = tile->matmul;
    unsigned lanes =
        expr_is(modulo_int(axes_last_extent(&matmul->columns), CUDA_LANES), 0) ? CUDA_LANES : 1;
    unsigned across = tile->shape.columns / lanes;
    Phase phase = phase_begin(emitter);
    Loop loop =
        loop_begin(emitter, phase.thread,
                   build_size(emitter, (int64_t)warps_down(tile->shape) * FRAGMENT_BLOCK * across));
    Corner place = split_number(emitter, loop.counter, across);
    place.column = size_times(emitter, place.column, lanes);
    Corner warp = split_number(emitter, place.row, FRAGMENT_BLOCK);
    LLVMValueRef block = size_plus(emitter, size_times(emitter, warp.row, tile->sums.rows), number);
    LLVMValueRef row = size_plus(emitter, size_plus(emitter, tile->corner.row, warp.column),
                                 size_times(emitter, block, FRAGMENT_BLOCK));
    LLVMValueRef column = size_plus(emitter, tile->corner.column, place.column);
    Branch inside =
        branch_begin(emitter, LLVMBuildAnd(emitter->builder, is_among(emitter, row, &matmul->rows),
                                           is_among(emitter, column, &matmul->columns), ""));
    scope_set_axes(emitter, &matmul->rows, row);
    spread_axes(emitter, &matmul->columns, column, lanes);
    emit_epilogue(
        emitter, tile->kernel, matmul,
        buffer_load(emitter, shared_at(emitter, tile->slab, place, slab_stride(tile)), lanes));
    branch_end(emitter, inside);
    loop_end(emitter, loop, build_size(emitter, CUDA_BLOCK_THREADS));
    phase_end(emitter, phase);
}

static void lay_out_factors(const Emitter *emitter, CoreTile *tile, const Schedule *schedule) {
    const Contraction *matmul = tile->matmul;
    CoreShape shape = tile->shape;
    DpDType dtype = schedule->core_dtype;
    LLVMValueRef zero = build_size(emitter, 0);
    CoreFactor *left = &tile->factors[0];
    CoreFactor *right = &tile->factors[1];
    *left = (CoreFactor){matmul->left,
                         &matmul->rows,
                         &matmul->depth,
                         chunk_shaped(emitter, dtype, shape.rows, shape.depth, true),
                         {tile->corner.row, zero},
                         .is_down_depth = false};
    if (schedule->right_is_transposed)
        *right = (CoreFactor){matmul->right,
                              &matmul->columns,
                              &matmul->depth,
                              chunk_shaped(emitter, dtype, shape.columns, shape.depth, true),
                              {tile->corner.column, zero},
                              .is_down_depth = false};
    else
        *right = (CoreFactor){matmul->right,
                              &matmul->depth,
                              &matmul->columns,
                              chunk_shaped(emitter, dtype, shape.depth, shape.columns, false),
                              {zero, tile->corner.column},
                              .is_down_depth = true};
    if (schedule->right_is_transposed)
        right->blocked = find_centrable_weight(matmul, CORE_PIECE);
    left->chunk.shared =
        (Buffer){tile->slab.address, memory_type(emitter, dtype), sizeof(uint16_t)};
    right->chunk.shared = buffer_at(emitter, left->chunk.shared,
                                    build_size(emitter, chunk_size(emitter, left->chunk)));
    tile->stage_size = chunk_size(emitter, left->chunk) + chunk_size(emitter, right->chunk);
}

unsigned core_tiles_room(void) {
    CoreShape shape = LARGE_CORE_TILE;
    return STAGES * (shape.rows + shape.columns) * (shape.depth + CORE_PIECE) / PAIR;
}

void emit_core_tile(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                    CoreShape shape, Buffer shared, LLVMValueRef item) {
    const Contraction *matmul = &schedule->contraction;
    CoreTile tile = {kernel, matmul, shape,
                     enter_tile(emitter, matmul, item, shape.rows, shape.columns), .slab = shared};
    unsigned warp_rows = shape.rows / warps_down(shape);
    lay_out_factors(emitter, &tile, schedule);
    tile.left = fragments_new_left(emitter, schedule->core_dtype, warp_rows, shape.depth);
    tile.sums = fragments_new_sums(emitter, warp_rows, shape.columns / shape.warps_across);
    sum_chunks(emitter, &tile);
    Loop loop = loop_begin(emitter, build_size(emitter, 0), build_size(emitter, tile.sums.rows));
    share_slab(emitter, &tile, loop.counter);
    finish_slab(emitter, &tile, loop.counter);
    loop_end(emitter, loop, build_size(emitter, 1));
}

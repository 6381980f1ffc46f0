/* A matmul or convolution of quantised bytes on the host. It is blocked and packed as in
 * host_tiles.c, but four steps of the depth share a lane (byte_dot.h), and the weights are packed
 * as lists (byte_lists.h).
 *
 * The left factor keeps its zero point. Each column's sums start at minus that, times the sum of
 * the column's weights. */
#include "lower/llvm/amx.h"
#include "lower/llvm/byte_lists.h"

static const ChunkSizes VECTOR_CHUNKS = {LONGEST_CHUNK, BYTE_LANES, 208};
/* AMX takes more rows at a time, which share the first cache and the stack with the weights. */
static const ChunkSizes AMX_CHUNKS = {512, AMX_DEPTH, 176};

static ByteBlock byte_block_new(const Emitter *emitter, const OutputBlock *block) {
    ByteBlock bytes = {block, &block->schedule->bytes, .lanes = integer_lanes(emitter)};
    /* Without VNNI, the factors and partial sums of a double take half of 16 registers. */
    bytes.rows = emitter->has_vnni ? TILE_ROWS : 4;
    bytes.sizes = VECTOR_CHUNKS;
    if (emitter->may_use_amx) {
        bytes.rows = AMX_ROWS;
        bytes.sizes = AMX_CHUNKS;
    }
    unsigned across = emitter->has_vnni ? block->registers * 3 / 4 / TILE_ROWS : 2;
    bytes.strip =
        MAX(schedule_lanes(block->matmul->columns.count, across * bytes.lanes), bytes.lanes);
    unsigned strips = block->width / bytes.strip;
    bytes.left =
        buffer_at(emitter, buffer_new(emitter, DP_UINT8, bytes.rows * ROW_BYTES + CACHE_LINE),
                  build_size(emitter, CACHE_LINE));
    if (!emitter->has_vnni)
        bytes.wide_left = buffer_new(emitter, DP_INT16, bytes.rows * ROW_BYTES);
    bytes.lists = (StripLists){buffer_new(emitter, DP_INT32, bytes.sizes.room * block->width),
                               buffer_new(emitter, DP_UINT16, bytes.sizes.room * strips),
                               buffer_new(emitter, DP_INT64, strips),
                               buffer_new(emitter, DP_INT64, strips),
                               buffer_new(emitter, DP_INT64, strips),
                               buffer_new(emitter, DP_INT32, block->width)};
    return bytes;
}

enum { MOST_ACROSS = 4 };

typedef struct {
    const ByteBlock *bytes;
    StripLists lists;
    Buffer left;          /* from its first row on */
    LLVMValueRef doubles; /* the end of those that it takes */
    unsigned rows;
    unsigned across;                             /* registers */
    LLVMValueRef totals[TILE_ROWS][MOST_ACROSS]; /* variables */
} ByteTile;

static LLVMValueRef load_register(const Emitter *emitter, const ByteBlock *bytes, Buffer strip,
                                  unsigned number) {
    return buffer_load(emitter,
                       buffer_row(emitter, strip, build_size(emitter, number), bytes->lanes),
                       bytes->lanes);
}

/* Adds the products of a list whose entries have `count` quads. */
static void multiply_list(Emitter *emitter, const ByteTile *tile, Span entries, unsigned count) {
    const ByteBlock *bytes = tile->bytes;
    Loop loop = loop_begin(emitter, entries.begin, entries.end);
    Buffer left =
        buffer_at(emitter, tile->left, step_of_entry(emitter, &tile->lists, loop.counter));
    Buffer entry = buffer_row(emitter, tile->lists.quads, loop.counter, bytes->strip);
    /* VNNI gains nothing from taking two quads at once, and has better uses for the registers. */
    unsigned together = emitter->has_vnni ? 1 : count;
    for (unsigned first = 0; first < count; first += together) {
        LLVMValueRef weights[MOST_ACROSS][MOST_QUADS];
        for (unsigned k = 0; k < tile->across; k++)
            for (unsigned i = 0; i < together; i++)
                weights[k][i] =
                    load_register(emitter, bytes, entry, (first + i) * tile->across + k);
        for (unsigned row = 0; row < tile->rows; row++) {
            LLVMValueRef quads[MOST_QUADS];
            for (unsigned i = 0; i < together; i++)
                quads[i] =
                    splat_lane(emitter,
                               buffer_at(emitter, left,
                                         build_size(emitter, row * ROW_BYTES + (first + i) * QUAD)),
                               bytes->lanes);
            for (unsigned k = 0; k < tile->across; k++)
                variable_set(emitter, tile->totals[row][k],
                             build_byte_dot(emitter, quads, weights[k], together,
                                            variable_get(emitter, tile->totals[row][k])));
        }
    }
    loop_end(emitter, loop, build_size(emitter, count));
}

/* The same for pairs. */
static void multiply_pairs(Emitter *emitter, const ByteTile *tile, Span entries) {
    const ByteBlock *bytes = tile->bytes;
    Loop loop = loop_begin(emitter, entries.begin, entries.end);
    Buffer left =
        buffer_at(emitter, bytes->wide_left, step_of_entry(emitter, &tile->lists, loop.counter));
    Buffer entry = buffer_row(emitter, tile->lists.quads, loop.counter, bytes->strip);
    for (unsigned row = 0; row < tile->rows; row++) {
        LLVMValueRef pair = splat_lane(
            emitter, buffer_row(emitter, left, build_size(emitter, row), ROW_BYTES), bytes->lanes);
        for (unsigned k = 0; k < tile->across; k++)
            variable_set(
                emitter, tile->totals[row][k],
                build_binary(
                    emitter, EXPR_ADD, DP_INT32, variable_get(emitter, tile->totals[row][k]),
                    build_pair_products(emitter, pair, load_register(emitter, bytes, entry, k))));
    }
    loop_end(emitter, loop, build_size(emitter, 1));
}

/* What the left factor's zero point takes from each sum of a register's columns. */
static LLVMValueRef correction(Emitter *emitter, const ByteTile *tile, unsigned number) {
    const ByteBlock *bytes = tile->bytes;
    LLVMValueRef weights = load_register(emitter, bytes, tile->lists.weights, number);
    if (!has_zero_point(bytes))
        return LLVMConstNull(LLVMTypeOf(weights));
    const Expr *zero = expr_cast(bytes->factors->zero, DP_INT32);
    LLVMValueRef factor = emit_scalar(emitter, minus(int_like(zero, 0), zero));
    return build_binary(emitter, EXPR_MULTIPLY, DP_INT32, weights,
                        build_splat(emitter, factor, bytes->lanes));
}

/* Adds the chunk's products to the tile at `sums`. */
static void multiply_tile(Emitter *emitter, ByteTile *tile, Buffer sums) {
    const ByteBlock *bytes = tile->bytes;
    unsigned row_registers = bytes->block->width / bytes->lanes;
    for (unsigned k = 0; k < tile->across; k++) {
        LLVMValueRef start = correction(emitter, tile, k);
        for (unsigned row = 0; row < tile->rows; row++)
            tile->totals[row][k] = variable_new(
                emitter,
                build_binary(emitter, EXPR_ADD, DP_INT32, start,
                             load_register(emitter, bytes, sums, row * row_registers + k)));
    }
    Span doubles = {build_size(emitter, 0), tile->doubles};
    Span singles = {buffer_load(emitter, tile->lists.middle, 1),
                    build_size(emitter, bytes->sizes.room)};
    multiply_list(emitter, tile, doubles, MOST_QUADS);
    multiply_list(emitter, tile, singles, 1);
    if (!emitter->has_vnni)
        multiply_pairs(emitter, tile,
                       (Span){buffer_load(emitter, tile->lists.back, 1), singles.begin});
    for (unsigned row = 0; row < tile->rows; row++)
        for (unsigned k = 0; k < tile->across; k++)
            buffer_store(emitter,
                         buffer_row(emitter, sums, build_size(emitter, row * row_registers + k),
                                    bytes->lanes),
                         variable_get(emitter, tile->totals[row][k]));
}

static void widen_row(Emitter *emitter, const ByteBlock *bytes, LLVMValueRef row) {
    Buffer from = buffer_row(emitter, bytes->left, row, ROW_BYTES);
    Buffer to = buffer_row(emitter, bytes->wide_left, row, ROW_BYTES);
    Branch branch = branch_begin(emitter, variable_get(emitter, bytes->has_pairs));
    Loop loop = loop_begin(emitter, build_size(emitter, 0), span_length(emitter, bytes->chunk));
    LLVMValueRef steps = buffer_load(emitter, buffer_at(emitter, from, loop.counter), BYTE_LANES);
    buffer_store(emitter, buffer_at(emitter, to, loop.counter),
                 build_cast(emitter, DP_UINT8, DP_INT16, steps));
    loop_end(emitter, loop, build_size(emitter, BYTE_LANES));
    branch_end(emitter, branch);
}

static void pack_rows(Emitter *emitter, const ByteBlock *bytes, LLVMValueRef first,
                      LLVMValueRef count) {
    const ByteFactors *factors = bytes->factors;
    Loop loop = loop_begin(emitter, build_size(emitter, 0), count);
    scope_set_axes(emitter, &bytes->block->matmul->rows, size_plus(emitter, first, loop.counter));
    Buffer row = buffer_row(emitter, bytes->left, loop.counter, ROW_BYTES);
    Branch branch = branch_begin(emitter, emit_scalar(emitter, factors->is_interior));
    pack_byte_row(emitter, &factors->interior, bytes->chunk, row);
    branch = branch_otherwise(emitter, branch);
    pack_byte_row(emitter, &factors->left, bytes->chunk, row);
    branch_end(emitter, branch);
    if (!emitter->has_vnni)
        widen_row(emitter, bytes, loop.counter);
    loop_end(emitter, loop, build_size(emitter, 1));
}

/* While a few rows are multiplied, their share of the next chunk of weights is on its way. After a
 * block's last chunk comes the first of the next columns. */
static void prefetch_weights(Emitter *emitter, const ByteBlock *bytes, LLVMValueRef steps_per_tile,
                             LLVMValueRef tile) {
    const OutputBlock *block = bytes->block;
    Contraction merged = *block->matmul;
    merged.right = bytes->factors->right.value;
    merged.depth = bytes->factors->right.depth;
    LLVMValueRef goes_on = build_on_sizes(emitter, EXPR_LESS, bytes->chunk.end,
                                          emit_scalar(emitter, merged.depth.count));
    LLVMValueRef first =
        size_plus(emitter, choose(emitter, goes_on, bytes->chunk.end, build_size(emitter, 0)),
                  build_on_sizes(emitter, EXPR_MULTIPLY, steps_per_tile, tile));
    LLVMValueRef column = choose(emitter, goes_on, block->columns.begin, block->columns.end);
    Loop loop = loop_begin(emitter, first, size_plus(emitter, first, steps_per_tile));
    prefetch_weight(emitter, &merged, loop.counter, past(emitter, column, block->width - 1), 1);
    loop_end(emitter, loop, build_size(emitter, 1));
}

/* AMX's last turn may pass the end of the doubles, where it must find zeros. They stay within the
 * room of the last unit. */
static void pad_doubles(Emitter *emitter, const ByteBlock *bytes) {
    Loop strips = begin_strips(emitter, bytes);
    StripLists lists = lists_at(emitter, bytes, strips.counter);
    Loop loop = loop_begin(
        emitter, buffer_load(emitter, lists.front, 1),
        size_times(emitter, span_parts(emitter, bytes->chunk, AMX_DEPTH), AMX_DEPTH / QUAD));
    buffer_store(emitter, buffer_row(emitter, lists.quads, loop.counter, bytes->strip),
                 LLVMConstNull(LLVMVectorType(lists.quads.element, bytes->strip)));
    loop_end(emitter, loop, build_size(emitter, 1));
    loop_end(emitter, strips, build_size(emitter, bytes->strip));
}

/* Vectors add the correction and the singles to a `count` of rows, a few at a time. They take the
 * doubles too if the system withholds AMX. Rows past the count get sums that nothing reads. */
static void multiply_amx_tile(Emitter *emitter, ByteTile tile, Buffer sums, LLVMValueRef count) {
    const ByteBlock *bytes = tile.bytes;
    unsigned width = bytes->block->width;
    tile.rows = AMX_ROWS / 4;
    tile.doubles = choose(emitter, emitter->may_use_amx, build_size(emitter, 0), tile.doubles);
    Loop loop = loop_begin(emitter, build_size(emitter, 0), count);
    tile.left = buffer_row(emitter, bytes->left, loop.counter, ROW_BYTES);
    multiply_tile(emitter, &tile, buffer_row(emitter, sums, loop.counter, width));
    loop_end(emitter, loop, build_size(emitter, tile.rows));
    Branch branch = branch_begin(emitter, emitter->may_use_amx);
    amx_multiply(emitter, (AmxMatrix){sums, width}, (AmxMatrix){bytes->left, ROW_BYTES},
                 (AmxMatrix){tile.lists.quads, bytes->strip}, bytes->strip,
                 span_length(emitter, bytes->chunk));
    branch_end(emitter, branch);
}

/* Takes a span of rows so many at a time. */
static void multiply_rows(Emitter *emitter, const ByteBlock *bytes, Span span, unsigned rows) {
    const OutputBlock *block = bytes->block;
    LLVMValueRef tiles =
        build_on_sizes(emitter, EXPR_MULTIPLY, span_parts(emitter, block->rows, bytes->rows),
                       span_parts(emitter, block->columns, bytes->strip));
    LLVMValueRef share =
        past(emitter, size_divide(emitter, span_length(emitter, bytes->chunk), tiles), 1);
    LLVMValueRef turns = variable_new(emitter, build_size(emitter, 0));
    Loop loop = loop_begin(emitter, span.begin, span.end);
    LLVMValueRef count = build_size(emitter, rows);
    if (emitter->may_use_amx)
        count = size_least(emitter, count, size_minus(emitter, span.end, loop.counter));
    pack_rows(emitter, bytes, loop.counter, count);
    Buffer sums = block_sums_of_row(emitter, block, loop.counter);
    Loop strips = begin_strips(emitter, bytes);
    if (rows > 1) {
        LLVMValueRef turn = variable_get(emitter, turns);
        prefetch_weights(emitter, bytes, share, turn);
        variable_set(emitter, turns, past(emitter, turn, 1));
    }
    StripLists lists = lists_at(emitter, bytes, strips.counter);
    ByteTile tile = {bytes,
                     lists,
                     .left = bytes->left,
                     .doubles = buffer_load(emitter, lists.front, 1),
                     .rows = rows,
                     .across = bytes->strip / bytes->lanes};
    sums = buffer_at(emitter, sums, strips.counter);
    if (emitter->may_use_amx)
        multiply_amx_tile(emitter, tile, sums, count);
    else
        multiply_tile(emitter, &tile, sums);
    loop_end(emitter, strips, build_size(emitter, bytes->strip));
    loop_end(emitter, loop, build_size(emitter, rows));
}

/* What is left of the depth is divided evenly, since a short chunk costs as much to start. */
static Span next_chunk(const Emitter *emitter, const ByteBlock *bytes, Span rest) {
    LLVMValueRef units = span_parts(emitter, rest, bytes->sizes.unit);
    LLVMValueRef chunks = span_parts(emitter, rest, bytes->sizes.longest);
    LLVMValueRef spare = size_minus(emitter, chunks, build_size(emitter, 1));
    units = size_divide(emitter, size_plus(emitter, units, spare), chunks);
    return span_within(emitter, rest.begin, size_times(emitter, units, bytes->sizes.unit),
                       rest.end);
}

void block_sum_bytes(Emitter *emitter, const OutputBlock *block) {
    ByteBlock bytes = byte_block_new(emitter, block);
    Span rows = block->rows;
    block_clear_sums(emitter, block);
    amx_configure(emitter);
    Loop chunks = loop_begin(emitter, build_size(emitter, 0),
                             emit_scalar(emitter, block->matmul->depth.count));
    bytes.chunk = next_chunk(emitter, &bytes, (Span){chunks.counter, chunks.end});
    byte_lists_pack(emitter, &bytes);
    if (emitter->may_use_amx) {
        pad_doubles(emitter, &bytes);
        multiply_rows(emitter, &bytes, rows, bytes.rows);
    } else {
        LLVMValueRef tail = span_tail(emitter, rows, bytes.rows);
        multiply_rows(emitter, &bytes, (Span){rows.begin, tail}, bytes.rows);
        multiply_rows(emitter, &bytes, (Span){tail, rows.end}, 1);
    }
    loop_end(emitter, chunks, span_length(emitter, bytes.chunk));
    amx_release(emitter);
}

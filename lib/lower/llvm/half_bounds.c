/* Which keys a tile of 16-bit attention visits, from the ranges of its queries.
 *
 * The block visits the keys that any of its queries can see, and a warp skips the chunks that none
 * of its own can. Where the mask does nothing to a warp's part of a chunk, it is not read. */
#include "lower/llvm/half_tile.h"

static const ExprKind BOUND_COMBINERS[BOUNDS] = {EXPR_MINIMUM, EXPR_MAXIMUM, EXPR_MAXIMUM,
                                                 EXPR_MINIMUM};

/* A row past the last sees nothing, so that a warp of those idles. */
static void include_bounds(Emitter *emitter, const HalfTile *tile, Phase phase, unsigned row) {
    const Attention *attention = tile->attention;
    Span range = keys_of_query(emitter, attention);
    LLVMValueRef zero = build_size(emitter, 0);
    LLVMValueRef sees = LLVMBuildAnd(
        emitter->builder, build_on_sizes(emitter, EXPR_LESS, range.begin, range.end),
        is_among(emitter, own_row(emitter, tile, phase, row), &attention->matmul.rows), "");
    LLVMValueRef bounds[BOUNDS] = {
        choose(emitter, sees, range.begin, emit_scalar(emitter, attention->matmul.depth.count)),
        choose(emitter, sees, range.end, zero), range.begin,
        choose(emitter, emit_scalar(emitter, attention->is_plain), range.end, zero)};
    for (unsigned i = 0; i < BOUNDS; i++)
        own_set(emitter, tile->bounds, phase, i,
                row ? build_on_sizes(emitter, BOUND_COMBINERS[i], bounds[i],
                                     own_get(emitter, tile->bounds, phase, i))
                    : bounds[i]);
}

static Buffer bound_at(const Emitter *emitter, const HalfTile *tile, LLVMValueRef warp,
                       unsigned bound) {
    return shared_at(emitter, tile->warp_bounds, (Corner){warp, build_size(emitter, bound)},
                     BOUNDS);
}

/* Of the queries of so many warps from `first` on. */
static LLVMValueRef load_bound(const Emitter *emitter, const HalfTile *tile, unsigned bound,
                               LLVMValueRef first, unsigned warps) {
    LLVMValueRef result = NULL;
    for (unsigned warp = 0; warp < warps; warp++) {
        LLVMValueRef x =
            buffer_load(emitter, bound_at(emitter, tile, past(emitter, first, warp), bound), 1);
        result = warp ? build_on_sizes(emitter, BOUND_COMBINERS[bound], result, x) : x;
    }
    return result;
}

Span find_bounds(Emitter *emitter, const HalfTile *tile) {
    Phase phase = phase_begin(emitter);
    for (unsigned row = 0; row < tile->queries.rows; row++) {
        push_query(emitter, tile->attention, own_row(emitter, tile, phase, row));
        include_bounds(emitter, tile, phase, row);
        scope_pop(emitter);
    }
    phase = phase_next_in_warp(emitter, phase);
    Corner thread = split_number(emitter, phase.thread, WARP_THREADS);
    for (unsigned i = 0; i < BOUNDS; i++) {
        LLVMValueRef bound =
            thread_array_combine(emitter, tile->bounds, phase, i, BOUND_COMBINERS[i], WARP_THREADS);
        Branch leads = branch_begin(
            emitter, build_on_sizes(emitter, EXPR_EQUAL, thread.column, build_size(emitter, 0)));
        buffer_store(emitter, bound_at(emitter, tile, thread.row, i), bound);
        branch_end(emitter, leads);
    }
    phase_end(emitter, phase);
    LLVMValueRef zero = build_size(emitter, 0);
    return (Span){load_bound(emitter, tile, SEEN_FIRST, zero, WARPS),
                  load_bound(emitter, tile, SEEN_END, zero, WARPS)};
}

/* The number of the chunk in which `key` lies or, rounding up, of the first from it on. */
static LLVMValueRef turn_of_key(const Emitter *emitter, const HalfTile *tile, LLVMValueRef key,
                                bool rounds_up) {
    key = build_on_sizes(emitter, EXPR_MAXIMUM, size_least(emitter, key, tile->visited.end),
                         tile->visited.begin);
    LLVMValueRef distance = size_minus(emitter, key, tile->visited.begin);
    return split_number(emitter, past(emitter, distance, rounds_up ? tile->chunk - 1 : 0),
                        tile->chunk)
        .row;
}

/* A chunk is seen if any of it is, by any warp that multiplies with this one. */
LLVMValueRef find_turns(Emitter *emitter, const HalfTile *tile) {
    Phase phase = phase_begin(emitter);
    LLVMValueRef warp = split_number(emitter, phase.thread, WARP_THREADS).row;
    for (unsigned i = 0; i < BOUNDS; i++) {
        unsigned warps = i <= SEEN_END ? fragments_team(emitter) : 1;
        LLVMValueRef first = size_times(emitter, split_number(emitter, warp, warps).row, warps);
        LLVMValueRef turn = turn_of_key(emitter, tile, load_bound(emitter, tile, i, first, warps),
                                        i == SEEN_END || i == PLAIN_FIRST);
        own_set(emitter, tile->turns, phase, i, to_int32(emitter, turn));
    }
    phase_leave(emitter, phase);
    return turn_of_key(emitter, tile, tile->visited.end, true);
}

LLVMValueRef is_within(const Emitter *emitter, const HalfTile *tile, Phase warps,
                       LLVMValueRef number, unsigned first) {
    Phase leader = {.thread = size_times(emitter, warps.thread, WARP_THREADS)};
    number = to_int32(emitter, number);
    return LLVMBuildAnd(
        emitter->builder,
        on_int32(emitter, EXPR_LESS_EQUAL, own_get(emitter, tile->turns, leader, first), number),
        on_int32(emitter, EXPR_LESS, number, own_get(emitter, tile->turns, leader, first + 1)), "");
}

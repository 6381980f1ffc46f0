/* An ELIMINATE stage on CUDA, whose body gives its conflicts as words of bits. A block takes a row
 * in tiles, with an element for each thread.
 *
 * An element survives if no earlier survivor beats it. Within a tile, all threads apply that rule
 * at once to a guess of the survivors, until the guess stays as it is. Each turn settles at least
 * one more link of every chain of conflicts, so few turns are needed, and the result is the greedy
 * one. The tile's survivors then clear the flags of all later elements that they beat. */
#include "lower/llvm/phase.h"

enum { ROW, WORD, CANDIDATE };

enum { TILE_WORDS = CUDA_BLOCK_THREADS / CONFLICT_BITS };
G_STATIC_ASSERT((int)CONFLICT_BITS == (int)WARP_THREADS);

typedef struct {
    const Kernel *kernel;
    Axes candidates;
    const Expr *flag;      /* of the candidate */
    LLVMValueRef first;    /* of the tile */
    ThreadArray conflicts; /* of a thread's element, with those of the tile */
    ThreadArray bit;       /* that element's, in its warp's word, or 0 if it is out already */
    ThreadArray vote;      /* the same if it survives the guess */
    ThreadArray word;      /* the votes of the warp */
    Buffer survivors;      /* shared: the guess, a word for each warp */
    Buffer changes;        /* shared: the bits in which that differs from the one before */
} EliminationTile;

static LLVMValueRef on_words(const Emitter *emitter, ExprKind kind, LLVMValueRef a,
                             LLVMValueRef b) {
    return build_binary(emitter, kind, DP_UINT32, a, b);
}

static LLVMValueRef shared_word(const Emitter *emitter, Buffer words, unsigned word) {
    return buffer_load(emitter, buffer_at(emitter, words, build_size(emitter, word)), 1);
}

static LLVMValueRef is_clear(const Emitter *emitter, LLVMValueRef word) {
    return LLVMBuildIsNull(emitter->builder, word, "");
}

/* The candidate's conflicts with one word of the tile. A word that is not before it has none. */
static LLVMValueRef load_conflicts(Emitter *emitter, const EliminationTile *tile, unsigned word,
                                   bool is_before) {
    const Expr *body = tile->kernel->body;
    const Expr *index = expr_index(body->pool, WORD);
    if (!is_before)
        body = expr_when(less(times_int(index, CONFLICT_BITS), tile->candidates.indices[0]), body,
                         int_like(body, 0));
    scope_push(emitter);
    scope_set_index(emitter, index,
                    past(emitter, split_number(emitter, tile->first, CONFLICT_BITS).row, word));
    LLVMValueRef conflicts = emit_scalar(emitter, body);
    scope_pop(emitter);
    return conflicts;
}

static LLVMValueRef is_unbeaten(const Emitter *emitter, const EliminationTile *tile,
                                const LLVMValueRef conflicts[TILE_WORDS]) {
    LLVMValueRef beaten = build_int32(emitter, 0);
    for (unsigned word = 0; word < TILE_WORDS; word++)
        beaten = on_words(emitter, EXPR_OR, beaten,
                          on_words(emitter, EXPR_AND, conflicts[word],
                                   shared_word(emitter, tile->survivors, word)));
    return is_clear(emitter, beaten);
}

static void store_flag(Emitter *emitter, const EliminationTile *tile, LLVMValueRef flag) {
    build_store(emitter, DP_BOOL, emit_value(emitter, tile->flag->operands[0]),
                (LaneValue){.base = flag}, NULL);
}

/* A thread only ever touches the flags at its own place in each tile. */
static void load_tile(Emitter *emitter, const EliminationTile *tile) {
    LLVMValueRef zero = build_int32(emitter, 0);
    Phase phase = phase_begin(emitter);
    Corner place = split_number(emitter, phase.thread, WARP_THREADS);
    LLVMValueRef candidate = size_plus(emitter, tile->first, phase.thread);
    own_set(emitter, tile->bit, phase, 0, zero);
    for (unsigned word = 0; word < TILE_WORDS; word++)
        own_set(emitter, tile->conflicts, phase, word, zero);
    Branch inside = branch_begin(emitter, is_among(emitter, candidate, &tile->candidates));
    scope_set_axes(emitter, &tile->candidates, candidate);
    LLVMValueRef flag = emit_scalar(emitter, expr_cast(tile->flag, DP_UINT32));
    for (unsigned word = 0; word < TILE_WORDS; word++)
        own_set(emitter, tile->conflicts, phase, word, load_conflicts(emitter, tile, word, false));
    own_set(emitter, tile->bit, phase, 0,
            on_words(emitter, EXPR_SHIFT_LEFT, flag,
                     build_cast(emitter, DP_INT64, DP_UINT32, place.column)));
    branch_end(emitter, inside);
    phase_leave(emitter, phase);
}

static void vote(Emitter *emitter, const EliminationTile *tile) {
    Phase phase = phase_begin(emitter);
    LLVMValueRef conflicts[TILE_WORDS];
    for (unsigned word = 0; word < TILE_WORDS; word++)
        conflicts[word] = own_get(emitter, tile->conflicts, phase, word);
    own_set(emitter, tile->vote, phase, 0,
            choose(emitter, is_unbeaten(emitter, tile, conflicts),
                   own_get(emitter, tile->bit, phase, 0), build_int32(emitter, 0)));
    phase = phase_next_in_warp(emitter, phase);
    own_set(emitter, tile->word, phase, 0,
            thread_array_combine(emitter, tile->vote, phase, 0, EXPR_OR, WARP_THREADS));
    phase_end(emitter, phase);
}

/* Makes the votes the next guess. At the start of a row there are none, and no guess before. */
static void publish(Emitter *emitter, const EliminationTile *tile, bool has_votes) {
    Phase phase = phase_begin(emitter);
    Corner place = split_number(emitter, phase.thread, WARP_THREADS);
    Branch leads = branch_begin(emitter, is_clear(emitter, place.column));
    Buffer survivors = buffer_at(emitter, tile->survivors, place.row);
    LLVMValueRef word =
        has_votes ? own_get(emitter, tile->word, phase, 0) : build_int32(emitter, 0);
    if (has_votes)
        buffer_store(emitter, buffer_at(emitter, tile->changes, place.row),
                     on_words(emitter, EXPR_XOR, word, buffer_load(emitter, survivors, 1)));
    buffer_store(emitter, survivors, word);
    branch_end(emitter, leads);
    phase_end(emitter, phase);
}

/* Any first guess will do, so it is what the tile before has left. */
static void settle(Emitter *emitter, const EliminationTile *tile) {
    Loop loop = loop_begin(emitter, build_size(emitter, 0), build_size(emitter, 1));
    vote(emitter, tile);
    publish(emitter, tile, true);
    LLVMValueRef changes = build_int32(emitter, 0);
    for (unsigned word = 0; word < TILE_WORDS; word++)
        changes = on_words(emitter, EXPR_OR, changes, shared_word(emitter, tile->changes, word));
    loop_end(emitter, loop, build_cast(emitter, DP_BOOL, DP_INT64, is_clear(emitter, changes)));
}

static LLVMValueRef count_survivors(const Emitter *emitter, const EliminationTile *tile) {
    LLVMValueRef count = build_int32(emitter, 0);
    for (unsigned word = 0; word < TILE_WORDS; word++) {
        LLVMValueRef bits = shared_word(emitter, tile->survivors, word);
        count = on_words(
            emitter, EXPR_ADD, count,
            build_intrinsic(emitter, "llvm.ctpop", (LLVMTypeRef[]){LLVMTypeOf(bits), NULL}, &bits));
    }
    return build_cast(emitter, DP_UINT32, DP_INT64, count);
}

/* Stores the tile's flags, and clears the later ones up to `end` that its survivors beat. */
static void store_flags(Emitter *emitter, const EliminationTile *tile, LLVMValueRef end) {
    Phase phase = phase_begin(emitter);
    LLVMValueRef own = size_plus(emitter, tile->first, phase.thread);
    Branch inside = branch_begin(emitter, is_among(emitter, own, &tile->candidates));
    scope_set_axes(emitter, &tile->candidates, own);
    store_flag(emitter, tile,
               build_cast(emitter, DP_UINT32, DP_BOOL, own_get(emitter, tile->vote, phase, 0)));
    branch_end(emitter, inside);

    Loop later = loop_begin(emitter, past(emitter, own, CUDA_BLOCK_THREADS), end);
    scope_set_axes(emitter, &tile->candidates, later.counter);
    Branch is_left = branch_begin(emitter, emit_scalar(emitter, tile->flag));
    LLVMValueRef conflicts[TILE_WORDS];
    for (unsigned word = 0; word < TILE_WORDS; word++)
        conflicts[word] = load_conflicts(emitter, tile, word, true);
    store_flag(emitter, tile, is_unbeaten(emitter, tile, conflicts));
    branch_end(emitter, is_left);
    loop_end(emitter, later, build_size(emitter, CUDA_BLOCK_THREADS));
    phase_end(emitter, phase);
}

static void emit_row(Emitter *emitter, EliminationTile *tile) {
    const Expr *limit = expr_cast(tile->kernel->extra, DP_INT64);
    LLVMValueRef zero = build_size(emitter, 0);
    LLVMValueRef length = emit_scalar(emitter, tile->candidates.count);
    LLVMValueRef wanted = variable_new(
        emitter,
        emit_scalar(emitter, expr_select(less_int(limit, 0), tile->candidates.count, limit)));
    publish(emitter, tile, false);
    LLVMValueRef wants_any =
        build_on_sizes(emitter, EXPR_LESS, zero, variable_get(emitter, wanted));
    Loop tiles = loop_begin(emitter, zero, choose(emitter, wants_any, length, zero));
    tile->first = tiles.counter;
    load_tile(emitter, tile);
    settle(emitter, tile);
    LLVMValueRef left =
        size_minus(emitter, variable_get(emitter, wanted), count_survivors(emitter, tile));
    LLVMValueRef goes_on = build_on_sizes(emitter, EXPR_LESS, zero, left);
    variable_set(emitter, wanted, left);
    store_flags(emitter, tile, choose(emitter, goes_on, length, zero));
    loop_end(emitter, tiles,
             choose(emitter, goes_on, build_size(emitter, CUDA_BLOCK_THREADS), length));
}

void emit_block_elimination(Emitter *emitter, const Kernel *kernel, ItemRange range) {
    ExprPool *pool = kernel->body->pool;
    const Expr *row = expr_index(pool, ROW);
    EliminationTile tile = {kernel,
                            axes_none(pool),
                            .conflicts = thread_array_new(emitter, DP_UINT32, TILE_WORDS),
                            .bit = thread_array_new(emitter, DP_UINT32, 1),
                            .vote = thread_array_new(emitter, DP_UINT32, 1),
                            .word = thread_array_new(emitter, DP_UINT32, 1),
                            .survivors = buffer_new_shared(emitter, DP_UINT32, TILE_WORDS),
                            .changes = buffer_new_shared(emitter, DP_UINT32, TILE_WORDS)};
    axes_append(&tile.candidates, expr_index(pool, CANDIDATE), kernel->extents[CANDIDATE]);
    const Expr *offset = plus(times(row, tile.candidates.count), tile.candidates.indices[0]);
    tile.flag = expr_make(pool, EXPR_LOAD, DP_BOOL, 0, 1, &offset);
    Loop rows = loop_begin(emitter, range.begin, range.end);
    scope_set_index(emitter, row, rows.counter);
    emit_row(emitter, &tile);
    loop_end(emitter, rows, range.step);
}

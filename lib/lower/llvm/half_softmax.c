/* The online softmax of 16-bit attention, on one chunk of a warp's scores.
 *
 * It would take as many instructions as the products, so two things trim it. Scores become
 * exponents of two, by a multiply-add that also takes off the row maximum. And that maximum may
 * lag behind the true one, so that most chunks rescale nothing. */
#include "ir/formula/elementary.h"
#include "ir/formula/scalar.h"
#include "lower/llvm/half_tile.h"

#include <math.h>

/* So a weight is at most 256, which float16 holds. */
enum { MOST_LAG = 8 };

/* Scores. A thread's are numbered along its row, two to a block. Their distances from the chunk's
 * first key are 32 bits, which a GPU computes with in half the steps and registers. */

/* A key before the chunk is taken to be at its start, and one far past it to be nearer. */
static LLVMValueRef distance_of_key(const Emitter *emitter, LLVMValueRef first_key,
                                    LLVMValueRef key) {
    LLVMValueRef distance =
        size_minus(emitter, build_on_sizes(emitter, EXPR_MAXIMUM, key, first_key), first_key);
    return to_int32(emitter, size_least(emitter, distance, build_size(emitter, INT16_MAX)));
}

static LLVMValueRef past_first_score(const Emitter *emitter, unsigned number) {
    return build_int32(emitter, (int32_t)(number / PAIR * FRAGMENT_BLOCK + number % PAIR));
}

static LLVMValueRef greater_number(const Emitter *emitter, LLVMValueRef a, LLVMValueRef b) {
    return build_intrinsic(emitter, "llvm.maxnum", (LLVMTypeRef[]){LLVMTypeOf(a), NULL},
                           (LLVMValueRef[]){a, b});
}

/* score / ln 2, but the lowest scores, which masks hold, stay finite and in order. */
static LLVMValueRef exponent_of(const Emitter *emitter, LLVMValueRef score) {
    return build_multiply_add(emitter, DP_FLOAT32,
                              greater_number(emitter, score, build_real(emitter, -0x1p100)),
                              build_real(emitter, 1 / G_LN2 - 1), score);
}

/* Turns the current row's dots into the exponents of `score`. Past the end, the last key stands in,
 * so that a mask can be read without a branch. */
static void score_row(Emitter *emitter, const HalfTile *tile, Phase phase, LLVMValueRef first_key,
                      unsigned row, const Expr *score) {
    const Axes *keys = &tile->attention->matmul.depth;
    LLVMValueRef first = to_int32(emitter, own_column(emitter, phase, 0));
    LLVMValueRef last =
        distance_of_key(emitter, first_key, emit_scalar(emitter, minus_int(keys->count, 1)));
    for (unsigned number = 0; number < tile->scores.blocks * PAIR; number++) {
        unsigned element = fragment_at(tile->scores, row, 0) + number;
        LLVMValueRef distance =
            on_int32(emitter, EXPR_ADD, first, past_first_score(emitter, number));
        distance = LLVMBuildZExt(emitter->builder, on_int32(emitter, EXPR_MINIMUM, distance, last),
                                 register_type(emitter, DP_INT64), "");
        scope_push(emitter);
        scope_set_axes(emitter, keys, size_plus(emitter, first_key, distance));
        scope_remember(emitter, tile->attention->dot,
                       (LaneValue){.base = own_get(emitter, tile->scores.own, phase, element)});
        own_set(emitter, tile->scores.own, phase, element,
                exponent_of(emitter, emit_scalar(emitter, score)));
        scope_pop(emitter);
    }
}

static void hide_outside_range(Emitter *emitter, const HalfTile *tile, Phase phase,
                               LLVMValueRef first_key, unsigned row) {
    Span range = keys_of_query(emitter, tile->attention);
    LLVMValueRef first = to_int32(emitter, own_column(emitter, phase, 0));
    LLVMValueRef begin =
        on_int32(emitter, EXPR_SUBTRACT, distance_of_key(emitter, first_key, range.begin), first);
    LLVMValueRef end =
        on_int32(emitter, EXPR_SUBTRACT, distance_of_key(emitter, first_key, range.end), first);
    for (unsigned number = 0; number < tile->scores.blocks * PAIR; number++) {
        unsigned element = fragment_at(tile->scores, row, 0) + number;
        LLVMValueRef distance = past_first_score(emitter, number);
        LLVMValueRef is_seen =
            LLVMBuildAnd(emitter->builder, on_int32(emitter, EXPR_LESS_EQUAL, begin, distance),
                         on_int32(emitter, EXPR_LESS, distance, end), "");
        own_set(emitter, tile->scores.own, phase, element,
                choose(emitter, is_seen, own_get(emitter, tile->scores.own, phase, element),
                       build_real(emitter, -INFINITY)));
    }
}

static void score_masked_row(Emitter *emitter, const HalfTile *tile, Phase phase,
                             LLVMValueRef first_key, unsigned row) {
    const Attention *attention = tile->attention;
    Branch branch = branch_begin(emitter, emit_scalar(emitter, attention->is_plain));
    score_row(emitter, tile, phase, first_key, row, attention->plain_score);
    if (attention->score != attention->plain_score) {
        branch = branch_otherwise(emitter, branch);
        score_row(emitter, tile, phase, first_key, row, attention->score);
    }
    branch_end(emitter, branch);
    hide_outside_range(emitter, tile, phase, first_key, row);
}

/* The positive constant by which a plain score is its dot, or 0 if there is none. */
static double find_scale(const Attention *attention) {
    double scale = 1;
    const Expr *score = attention->plain_score;
    for (; score->kind == EXPR_MULTIPLY && expr_is_constant(score->operands[1]);
         score = score->operands[0])
        scale *= scalar_to_real(DP_FLOAT32, score->operands[1]->value);
    return score == attention->dot && scale > 0 && isnormal((float)(scale / G_LN2)) ? scale : 0;
}

static void score_chunk(Emitter *emitter, const HalfTile *tile, Phase phase, LLVMValueRef first_key,
                        bool is_plain) {
    double scale = is_plain ? find_scale(tile->attention) : 0;
    own_fill(emitter, tile->scale, phase, scale > 0 ? scale / G_LN2 : 1);
    for (unsigned row = 0; scale == 0 && row < tile->scores.rows; row++) {
        push_query(emitter, tile->attention, own_row(emitter, tile, phase, row));
        if (is_plain)
            score_row(emitter, tile, phase, first_key, row, tile->attention->plain_score);
        else
            score_masked_row(emitter, tile, phase, first_key, row);
        scope_pop(emitter);
    }
}

/* The softmax. A score that is NaN is left out of the maximum, and shows in the total. */

static void find_new_maxima(const Emitter *emitter, const HalfTile *tile, Phase phase) {
    LLVMValueRef lags = LLVMConstNull(register_type(emitter, DP_BOOL));
    for (unsigned row = 0; row < tile->scores.rows; row++) {
        unsigned first = fragment_at(tile->scores, row, 0);
        LLVMValueRef most = own_get(emitter, tile->scores.own, phase, first);
        for (unsigned i = first + 1; i < fragment_at(tile->scores, row + 1, 0); i++)
            most = greater_number(emitter, most, own_get(emitter, tile->scores.own, phase, i));
        most = on_reals(emitter, EXPR_MULTIPLY, most, own_get(emitter, tile->scale, phase, 0));
        LLVMValueRef row_max = own_get(emitter, tile->row_maxima, phase, row);
        own_set(emitter, tile->new_maxima, phase, row, greater_number(emitter, most, row_max));
        LLVMValueRef lag = on_reals(emitter, EXPR_SUBTRACT, most, row_max);
        lags = LLVMBuildOr(emitter->builder, lags,
                           on_reals(emitter, EXPR_LESS, build_real(emitter, MOST_LAG), lag), "");
    }
    own_set(emitter, tile->is_lagging, phase, 0,
            LLVMBuildZExt(emitter->builder, lags, register_type(emitter, DP_INT32), ""));
}

/* A GPU's own approximation is far more exact than the 16 bits of a weight. */
static LLVMValueRef power_of_two(Emitter *emitter, const HalfTile *tile, LLVMValueRef exponent) {
    if (emitter->on_cuda)
        return build_intrinsic(emitter, "llvm.nvvm.ex2.approx.ftz.f", NULL, &exponent);
    const Expr *x = expr_make(tile->kernel->body->pool, EXPR_SYMBOL, DP_FLOAT32, 0, 0, NULL);
    scope_push(emitter);
    scope_remember(emitter, x, (LaneValue){.base = exponent});
    LLVMValueRef power = emit_scalar(
        emitter, elementary_expand(expr_unary(EXPR_EXP, times(x, real_like(x, G_LN2)))));
    scope_pop(emitter);
    return power;
}

static void own_scale(const Emitter *emitter, ThreadArray own, Phase phase, unsigned element,
                      LLVMValueRef factor) {
    own_set(emitter, own, phase, element,
            on_reals(emitter, EXPR_MULTIPLY, own_get(emitter, own, phase, element), factor));
}

static void raise_maximum(Emitter *emitter, const HalfTile *tile, Phase phase, unsigned row) {
    LLVMValueRef row_max =
        thread_array_combine(emitter, tile->new_maxima, phase, row, EXPR_MAXIMUM, QUAD);
    LLVMValueRef rescaling = power_of_two(
        emitter, tile,
        on_reals(emitter, EXPR_SUBTRACT, own_get(emitter, tile->row_maxima, phase, row), row_max));
    own_set(emitter, tile->row_maxima, phase, row, row_max);
    own_scale(emitter, tile->totals, phase, row, rescaling);
    for (unsigned i = fragment_at(tile->sums, row, 0); i < fragment_at(tile->sums, row + 1, 0); i++)
        own_scale(emitter, tile->sums.own, phase, i, rescaling);
}

static void weigh_block(Emitter *emitter, const HalfTile *tile, Phase phase, unsigned row,
                        unsigned block) {
    LLVMValueRef scale = own_get(emitter, tile->scale, phase, 0);
    LLVMValueRef shift =
        LLVMBuildFNeg(emitter->builder, own_get(emitter, tile->row_maxima, phase, row), "");
    LLVMValueRef total = own_get(emitter, tile->totals, phase, row);
    LLVMValueRef weights[PAIR];
    for (unsigned i = 0; i < PAIR; i++) {
        LLVMValueRef score =
            own_get(emitter, tile->scores.own, phase, fragment_at(tile->scores, row, block) + i);
        weights[i] = power_of_two(emitter, tile,
                                  build_multiply_add(emitter, DP_FLOAT32, score, scale, shift));
        total = on_reals(emitter, EXPR_ADD, total, weights[i]);
    }
    own_set(emitter, tile->totals, phase, row, total);
    fragment_set(emitter, phase, tile->weights, row, block, build_vector(emitter, weights, PAIR));
}

static void weigh_chunk(Emitter *emitter, const HalfTile *tile, Phase phase) {
    Branch lags = branch_begin(emitter, thread_array_any(emitter, tile->is_lagging, phase));
    for (unsigned row = 0; row < tile->scores.rows; row++)
        raise_maximum(emitter, tile, phase, row);
    branch_end(emitter, lags);
    for (unsigned block = 0; block < tile->scores.blocks; block++)
        for (unsigned row = 0; row < tile->scores.rows; row++)
            weigh_block(emitter, tile, phase, row, block);
}

Phase weigh_dots(Emitter *emitter, const HalfTile *tile, Phase phase, LLVMValueRef first_key,
                 LLVMValueRef is_plain) {
    Branch plain = branch_begin(emitter, is_plain);
    score_chunk(emitter, tile, phase, first_key, true);
    plain = branch_otherwise(emitter, plain);
    score_chunk(emitter, tile, phase, first_key, false);
    branch_end(emitter, plain);
    find_new_maxima(emitter, tile, phase);
    phase = phase_next_in_warp(emitter, phase);
    weigh_chunk(emitter, tile, phase);
    return phase_next_in_warp(emitter, phase);
}

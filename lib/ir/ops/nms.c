/* Non-maximum suppression in chunks. The greedy method is serial, since only a survivor
 * suppresses. So each round runs it on the next chunk of boxes alone, as an ELIMINATE stage, and
 * a parallel map then tests all later boxes against that chunk's survivors. The host stores no
 * table of pairs. A GPU first tests those of a chunk in parallel, into a matrix of bits. */
#include "ir/ops/nms.h"

#include <float.h>

enum { MOST_ROUNDS = 16, SHORTEST_CHUNK = 512 };

/* The matrix of a longer chunk would take more memory than all the rest. */
enum { LONGEST_MATRIX = 8192 };

enum { ROW, BOX };

/* What is worked out once for each box. Each has a row of its own, so vectors load it in one. */
enum { LOW_X, LOW_Y, HIGH_X, HIGH_Y, AREA, CLASS, FIELDS };

typedef struct {
    OperatorCall *call;
    const NmsOptions *options;
    const Stage *geometry;       /* (rows, fields, boxes) */
    const Stage *survivor_count; /* see add_survivor_count(); NULL in the first round */
} Nms;

static const Stage *add_geometry(OperatorCall *call, const NmsOptions *options) {
    const Expr *const *at = call->axes.at;
    const Expr *geometry[FIELDS];
    for (int direction = 0; direction < 2; direction++) {
        const Expr *ends[2];
        for (int i = 0; i < 2; i++)
            ends[i] = ELEMENT_AT(options->boxes, at[ROW], at[2],
                                 size_of(call, options->coordinates + direction + (i ? 2 : 0)));
        geometry[LOW_X + direction] = minimum(ends[0], ends[1]);
        geometry[HIGH_X + direction] = maximum(ends[0], ends[1]);
    }
    geometry[AREA] =
        times(minus(geometry[HIGH_X], geometry[LOW_X]), minus(geometry[HIGH_Y], geometry[LOW_Y]));
    geometry[CLASS] =
        ELEMENT_AT(options->boxes, at[ROW], at[2], size_of(call, MAX(options->class, 0)));
    int count = options->class < 0 ? CLASS : FIELDS;
    const Expr *const *dims = options->boxes->shape.dims;
    Shape shape = {.rank = 3, .dims = {dims[ROW], size_of(call, count), dims[BOX]}};
    const Expr *chosen = geometry[0];
    for (int which = 1; which < count; which++)
        chosen = expr_when(equal_int(at[1], which), geometry[which], chosen);
    return add_map(call, &shape, chosen);
}

static const Expr *box_field(const Nms *nms, int which, const Expr *box) {
    return ELEMENT_AT(nms->geometry, nms->call->axes.at[ROW], size_of(nms->call, which), box);
}

/* These two are one instruction each, because they need not keep a NaN: the area does that. */
static const Expr *lesser(const Expr *a, const Expr *b) {
    return expr_select(less(a, b), a, b);
}

static const Expr *larger(const Expr *a, const Expr *b) {
    return expr_select(less(b, a), a, b);
}

static const Expr *overlap_length(const Nms *nms, int direction, const Expr *a, const Expr *b) {
    const Expr *length =
        minus(lesser(box_field(nms, HIGH_X + direction, a), box_field(nms, HIGH_X + direction, b)),
              larger(box_field(nms, LOW_X + direction, a), box_field(nms, LOW_X + direction, b)));
    return larger(length, int_like(length, 0));
}

/* False only if intersection / union is below the threshold, however that is rounded: a float that
 * is below a rounded product is below the exact one. It spares nearly every pair the division. */
static const Expr *may_reach(const Expr *threshold, const Expr *intersection,
                             const Expr *union_area) {
    const Expr *lower =
        minus(times(threshold, real_like(union_area, 0.99)), real_like(union_area, FLT_MIN));
    return invert(less(intersection, times(larger(lower, int_like(union_area, 0)), union_area)));
}

static const Expr *suppresses(const Nms *nms, const Expr *better, const Expr *worse) {
    const NmsOptions *options = nms->options;
    const Expr *intersection =
        times(overlap_length(nms, 0, better, worse), overlap_length(nms, 1, better, worse));
    const Expr *union_area =
        minus(plus(box_field(nms, AREA, better), box_field(nms, AREA, worse)), intersection);
    const Expr *ratio = expr_select(at_most_int(union_area, 0), int_like(union_area, 0),
                                    divide(intersection, union_area));
    const Expr *does = (options->at_threshold ? at_most : less)(options->threshold, ratio);
    if (options->class >= 0) {
        const Expr *class = box_field(nms, CLASS, better);
        does = bit_and(does, at_least_int(class, 0));
        if (!options->across_classes)
            does = bit_and(does, equal(class, box_field(nms, CLASS, worse)));
    }
    return expr_when(may_reach(options->threshold, intersection, union_area), does,
                     int_like(does, false));
}

/* Flags for the boxes from `start` on. */
typedef struct {
    const Stage *flags;
    const Expr *start;
} BoxFlags;

static Shape with_length(const Stage *model, const Expr *length) {
    Shape shape = model->shape;
    shape.dims[BOX] = length;
    return shape;
}

/* Most of the best boxes survive, so the limit is expected to end the work about that far in. */
static const Expr *is_past_limit(const Nms *nms, const Expr *start) {
    const Expr *limit = nms->options->limit;
    return bit_and(at_least_int(limit, 0), at_most(limit, start));
}

/* The same in each round, so that all rounds are the same kernels. */
static const Expr *box_of_chunk(const OperatorCall *call) {
    return expr_index(call->pool, DP_MAX_RANK);
}

/* At (row, word, box): a bit for each better box of that word that is left and suppresses it. */
static const Expr *conflict_word(const Nms *nms, BoxFlags left) {
    OperatorCall *call = nms->call;
    const Expr *first = times_int(call->axes.at[1], CONFLICT_BITS);
    const Expr *worse = call->axes.at[2];
    const Expr *bit = box_of_chunk(call);
    const Expr *better = plus(first, bit);
    const Expr *none = expr_integer(call->pool, DP_UINT32, 0);
    const Expr *does = suppresses(nms, plus(left.start, better), plus(left.start, worse));
    const Expr *conflict =
        expr_when(element_along(call, left.flags, BOX, better),
                  shift_left(expr_cast(does, DP_UINT32), expr_cast(bit, DP_UINT32)), none);
    const Expr *word = expr_reduce(EXPR_OR, bit, size_of(call, CONFLICT_BITS),
                                   expr_when(less(better, worse), conflict, none));
    return expr_when(bit_and(less(first, worse), element_along(call, left.flags, BOX, worse)), word,
                     none);
}

/* The body of the elimination of the first `length` of those that are left. */
static const Expr *chunk_conflicts(const Nms *nms, BoxFlags left, const Expr *length) {
    OperatorCall *call = nms->call;
    const Expr *const *pair = &call->axes.at[BOX];
    if (call->on_host)
        return suppresses(nms, plus(left.start, pair[0]), plus(left.start, pair[1]));
    const Expr *fits = at_most_int(length, LONGEST_MATRIX);
    const Expr *words = ceil_divide(length, size_of(call, CONFLICT_BITS));
    Stage matrix = {.kind = STAGE_MAP,
                    .shape = {DP_UINT32,
                              3,
                              {left.flags->shape.dims[ROW],
                               expr_select(fits, words, size_of(call, 0)), length}},
                    .body = conflict_word(nms, left),
                    .likely_idle = is_past_limit(nms, left.start)};
    return expr_when(fits, element(call, add_stage(call, matrix)), matrix.body);
}

/* The survivors among the first `length` of those that are left. */
static BoxFlags add_chunk(const Nms *nms, BoxFlags left, const Expr *length) {
    OperatorCall *call = nms->call;
    const Expr *conflicts = chunk_conflicts(nms, left, length);
    Shape shape = with_length(left.flags, length);
    const Stage *candidates = add_map(call, &shape, element(call, left.flags));
    Shape pairs = candidates->shape;
    shape_append(call, &pairs, length);
    Stage chunk = {.kind = STAGE_ELIMINATE,
                   .shape = candidates->shape,
                   .domain = &pairs,
                   .base = candidates,
                   .body = conflicts,
                   .extra = nms->options->limit,
                   .likely_idle = is_past_limit(nms, left.start)};
    return (BoxFlags){add_stage(call, chunk), left.start};
}

/* A column of how many have survived in the chunk and before it; empty if no box `remains`. */
static const Stage *add_survivor_count(OperatorCall *call, const Stage *earlier, BoxFlags chunk,
                                       const Expr *remains) {
    const Expr *survives = element_along(call, chunk.flags, BOX, box_of_chunk(call));
    const Expr *count = expr_reduce(EXPR_ADD, box_of_chunk(call), chunk.flags->shape.dims[BOX],
                                    expr_cast(survives, DP_INT32));
    Shape shape = with_length(chunk.flags, minimum_int(remains, 1));
    return add_map(call, &shape, earlier ? plus(element(call, earlier), count) : count);
}

/* What is left after the chunk, from `start` on: nothing, once the limit is reached. */
static BoxFlags add_rest(Nms *nms, BoxFlags left, BoxFlags chunk, const Expr *start) {
    OperatorCall *call = nms->call;
    const Expr *box = call->axes.at[BOX];
    const Expr *length = chunk.flags->shape.dims[BOX];
    const Expr *remains = maximum_int(minus(nms->options->boxes->shape.dims[BOX], start), 0);
    const Expr *no = expr_integer(call->pool, DP_BOOL, false);

    nms->survivor_count = add_survivor_count(call, nms->survivor_count, chunk, remains);
    const Expr *count = element_along(call, nms->survivor_count, BOX, size_of(call, 0));
    const Expr *limit = nms->options->limit;
    const Expr *has_room = bit_or(less_int(limit, 0), less(expr_cast(count, DP_INT64), limit));

    const Expr *survivor = box_of_chunk(call);
    const Expr *overlaps = suppresses(nms, plus(left.start, survivor), plus(start, box));
    const Expr *suppressed =
        expr_reduce(EXPR_OR, survivor, length,
                    expr_when(element_along(call, chunk.flags, BOX, survivor), overlaps, no));
    const Expr *was_left = element_along(call, left.flags, BOX, plus(length, box));
    Stage rest = {.kind = STAGE_MAP,
                  .shape = with_length(left.flags, remains),
                  .body = expr_when(bit_and(was_left, has_room), invert(suppressed), no),
                  .likely_idle = is_past_limit(nms, start)};
    return (BoxFlags){add_stage(call, rest), start};
}

const Stage *add_survivors(OperatorCall *call, const NmsOptions *options, const Stage *candidates) {
    Nms nms = {call, options, add_geometry(call, options), NULL};
    const Expr *most = maximum_int(
        ceil_divide(candidates->shape.dims[BOX], size_of(call, MOST_ROUNDS)), SHORTEST_CHUNK);
    const Expr *box = call->axes.at[BOX];
    BoxFlags left = {candidates, size_of(call, 0)};
    const Expr *survives = NULL;
    for (int round = 1;; round++) {
        const Expr *count = left.flags->shape.dims[BOX];
        bool is_last = round == MOST_ROUNDS || expr_is(at_most(count, most), true);
        BoxFlags chunk = add_chunk(&nms, left, is_last ? count : minimum(count, most));
        if (is_last && round == 1)
            return chunk.flags;
        const Expr *flag = element_along(call, chunk.flags, BOX, minus(box, chunk.start));
        survives = survives ? expr_when(less(box, chunk.start), survives, flag) : flag;
        if (is_last)
            return add_map(call, &candidates->shape, survives);
        left = add_rest(&nms, left, chunk, times_int(most, round));
    }
}

/* Elimination is serial, so it gets only a share of the boxes at a time. The survivors of each
 * share then thin out all the later boxes in parallel. No table of pairs is needed. */
#include "ir/ops/overlap.h"

#include <float.h>

enum { MOST_ROUNDS = 16, SHORTEST_SHARE = 512 };

enum { ROW, BOX };

/* What is worked out once for each box. Each has a row of its own, so vectors load it in one. */
enum { LOW_X, LOW_Y, HIGH_X, HIGH_Y, AREA, CLASS, TRAITS };

typedef struct {
    OperatorCall *call;
    const Rivalry *rivalry;
    const Stage *traits; /* (rows, traits, boxes) */
    const Stage *tally;  /* see add_tally(); NULL in the first round */
} Contest;

static const Stage *add_traits(OperatorCall *call, const Rivalry *rivalry) {
    const Expr *const *at = call->axes.at;
    const Expr *traits[TRAITS];
    for (int direction = 0; direction < 2; direction++) {
        const Expr *ends[2];
        for (int i = 0; i < 2; i++)
            ends[i] = ELEMENT_AT(rivalry->boxes, at[ROW], at[2],
                                 size_of(call, rivalry->coordinates + direction + (i ? 2 : 0)));
        traits[LOW_X + direction] = minimum(ends[0], ends[1]);
        traits[HIGH_X + direction] = maximum(ends[0], ends[1]);
    }
    traits[AREA] =
        times(minus(traits[HIGH_X], traits[LOW_X]), minus(traits[HIGH_Y], traits[LOW_Y]));
    traits[CLASS] =
        ELEMENT_AT(rivalry->boxes, at[ROW], at[2], size_of(call, MAX(rivalry->class, 0)));
    int count = rivalry->class < 0 ? CLASS : TRAITS;
    const Expr *const *dims = rivalry->boxes->shape.dims;
    Shape shape = {.rank = 3, .dims = {dims[ROW], size_of(call, count), dims[BOX]}};
    const Expr *chosen = traits[0];
    for (int which = 1; which < count; which++)
        chosen = expr_when(equal_int(at[1], which), traits[which], chosen);
    return add_map(call, &shape, chosen);
}

static const Expr *trait(const Contest *contest, int which, const Expr *box) {
    return ELEMENT_AT(contest->traits, contest->call->axes.at[ROW], size_of(contest->call, which),
                      box);
}

/* These two are one instruction each, because they need not keep a NaN: the area does that. */
static const Expr *lesser(const Expr *a, const Expr *b) {
    return expr_select(less(a, b), a, b);
}

static const Expr *larger(const Expr *a, const Expr *b) {
    return expr_select(less(b, a), a, b);
}

static const Expr *shared_length(const Contest *contest, int direction, const Expr *a,
                                 const Expr *b) {
    const Expr *length =
        minus(lesser(trait(contest, HIGH_X + direction, a), trait(contest, HIGH_X + direction, b)),
              larger(trait(contest, LOW_X + direction, a), trait(contest, LOW_X + direction, b)));
    return larger(length, int_like(length, 0));
}

/* False only if shared / whole is below the threshold, however that is rounded: a float that is
 * below a rounded product is below the exact one. It spares nearly every pair the division. */
static const Expr *may_reach(const Expr *threshold, const Expr *shared, const Expr *whole) {
    const Expr *lower = minus(times(threshold, real_like(whole, 0.99)), real_like(whole, FLT_MIN));
    return invert(less(shared, times(larger(lower, int_like(whole, 0)), whole)));
}

static const Expr *suppresses(const Contest *contest, const Expr *better, const Expr *worse) {
    const Rivalry *rivalry = contest->rivalry;
    const Expr *shared =
        times(shared_length(contest, 0, better, worse), shared_length(contest, 1, better, worse));
    const Expr *whole =
        minus(plus(trait(contest, AREA, better), trait(contest, AREA, worse)), shared);
    const Expr *ratio =
        expr_select(at_most_int(whole, 0), int_like(whole, 0), divide(shared, whole));
    const Expr *does = (rivalry->at_threshold ? at_most : less)(rivalry->threshold, ratio);
    if (rivalry->class >= 0) {
        const Expr *class = trait(contest, CLASS, better);
        does = bit_and(does, at_least_int(class, 0));
        if (!rivalry->across_classes)
            does = bit_and(does, equal(class, trait(contest, CLASS, worse)));
    }
    return expr_when(may_reach(rivalry->threshold, shared, whole), does, int_like(does, false));
}

/* Flags for the boxes from `start` on. */
typedef struct {
    const Stage *flags;
    const Expr *start;
} Stretch;

static Shape with_length(const Stage *model, const Expr *length) {
    Shape shape = model->shape;
    shape.dims[BOX] = length;
    return shape;
}

/* Most of the best boxes survive, so the limit is expected to end the work about that far in. */
static const Expr *is_past_limit(const Contest *contest, const Expr *start) {
    const Expr *limit = contest->rivalry->limit;
    return bit_and(at_least_int(limit, 0), at_most(limit, start));
}

/* The survivors among the first `length` of those that are left. */
static Stretch add_share(const Contest *contest, Stretch left, const Expr *length) {
    OperatorCall *call = contest->call;
    const Expr *const *pair = &call->axes.at[BOX];
    Shape shape = with_length(left.flags, length);
    const Stage *candidates = add_map(call, &shape, element(call, left.flags));
    Shape pairs = candidates->shape;
    shape_append(call, &pairs, length);
    Stage share = {.kind = STAGE_ELIMINATE,
                   .shape = candidates->shape,
                   .domain = &pairs,
                   .base = candidates,
                   .body =
                       suppresses(contest, plus(left.start, pair[0]), plus(left.start, pair[1])),
                   .extra = contest->rivalry->limit,
                   .likely_idle = is_past_limit(contest, left.start)};
    return (Stretch){add_stage(call, share), left.start};
}

/* The same in each round, so that all rounds are the same kernels. */
static const Expr *box_of_share(const OperatorCall *call) {
    return expr_index(call->pool, DP_MAX_RANK);
}

/* A column of how many have survived in the share and before it; empty if no box `remains`. */
static const Stage *add_tally(OperatorCall *call, const Stage *earlier, Stretch share,
                              const Expr *remains) {
    const Expr *survives = element_along(call, share.flags, BOX, box_of_share(call));
    const Expr *count = expr_reduce(EXPR_ADD, box_of_share(call), share.flags->shape.dims[BOX],
                                    expr_cast(survives, DP_INT32));
    Shape shape = with_length(share.flags, minimum_int(remains, 1));
    return add_map(call, &shape, earlier ? plus(element(call, earlier), count) : count);
}

/* What is left after the share, from `start` on: nothing, once the limit is reached. */
static Stretch add_rest(Contest *contest, Stretch left, Stretch share, const Expr *start) {
    OperatorCall *call = contest->call;
    const Expr *box = call->axes.at[BOX];
    const Expr *length = share.flags->shape.dims[BOX];
    const Expr *remains = maximum_int(minus(contest->rivalry->boxes->shape.dims[BOX], start), 0);
    const Expr *no = expr_integer(call->pool, DP_BOOL, false);

    contest->tally = add_tally(call, contest->tally, share, remains);
    const Expr *count = element_along(call, contest->tally, BOX, size_of(call, 0));
    const Expr *limit = contest->rivalry->limit;
    const Expr *has_room = bit_or(less_int(limit, 0), less(expr_cast(count, DP_INT64), limit));

    const Expr *rival = box_of_share(call);
    const Expr *wins = suppresses(contest, plus(left.start, rival), plus(start, box));
    const Expr *beaten = expr_reduce(
        EXPR_OR, rival, length, expr_when(element_along(call, share.flags, BOX, rival), wins, no));
    const Expr *was_left = element_along(call, left.flags, BOX, plus(length, box));
    Stage rest = {.kind = STAGE_MAP,
                  .shape = with_length(left.flags, remains),
                  .body = expr_when(bit_and(was_left, has_room), invert(beaten), no),
                  .likely_idle = is_past_limit(contest, start)};
    return (Stretch){add_stage(call, rest), start};
}

const Stage *add_survivors(OperatorCall *call, const Rivalry *rivalry, const Stage *candidates) {
    Contest contest = {call, rivalry, add_traits(call, rivalry), NULL};
    const Expr *most = maximum_int(
        ceil_divide(candidates->shape.dims[BOX], size_of(call, MOST_ROUNDS)), SHORTEST_SHARE);
    const Expr *box = call->axes.at[BOX];
    Stretch left = {candidates, size_of(call, 0)};
    const Expr *survives = NULL;
    for (int round = 1;; round++) {
        const Expr *count = left.flags->shape.dims[BOX];
        bool is_last = round == MOST_ROUNDS || expr_is(at_most(count, most), true);
        Stretch share = add_share(&contest, left, is_last ? count : minimum(count, most));
        if (is_last && round == 1)
            return share.flags;
        const Expr *flag = element_along(call, share.flags, BOX, minus(box, share.start));
        survives = survives ? expr_when(less(box, share.start), survives, flag) : flag;
        if (is_last)
            return add_map(call, &candidates->shape, survives);
        left = add_rest(&contest, left, share, times_int(most, round));
    }
}

#include "ir/ops/sort.h"

/* An integer that compares as `key` does: int32 if the key has at most 32 bits, and else int64. */
static const Expr *ordinal(const Expr *key) {
    bool wide = dp_dtype_size(key->dtype) > sizeof(int32_t);
    DpDType dtype = wide ? DP_INT64 : DP_INT32;
    if (!dtype_is_float(key->dtype)) {
        const Expr *integer = expr_cast(key, dtype);
        bool is_signed = dtype_class(key->dtype) == DTYPE_SIGNED;
        return is_signed ? integer : bit_xor_int(integer, wide ? INT64_MIN : INT32_MIN);
    }
    /* Adding zero makes the two zeros one. */
    const Expr *real = plus_int(expr_cast(key, wide ? DP_FLOAT64 : DP_FLOAT32), 0);
    const Expr *bits = expr_bitcast(real, dtype);
    const Expr *highest = int_like(bits, wide ? INT64_MAX : INT32_MAX);
    return expr_select(is_nan(real), highest,
                       expr_select(less_int(bits, 0), bit_xor(bits, highest), bits));
}

/* What is sorted are int64 items, with an element's index in their low bits. */
typedef struct {
    OperatorCall *call;
    int axis;
    const Stage *ordinals; /* by index; NULL if they fit above the index in each item */
    const Stage *rows;     /* of ordinals, where an index stands for a whole row; else NULL */
    const Stage *first;    /* the items before the first level */
    int first_depth;       /* each run of them is sorted, and has two to this power */
    const Expr *merges;    /* whether they are several runs, if they are that many */
    const Stage *items;    /* sorted runs, end to end; NULL before the first level */
    const Expr *count;     /* of those in a row */
    const Expr *run;       /* how many elements have gone into each run; a power of two */
    const Expr *limit;     /* how many of them it keeps at most, likewise; NULL for all */
} Sorting;

static const Expr *item_at(const Sorting *sorting, const Expr *place) {
    const Expr *first = element_along(sorting->call, sorting->first, sorting->axis, place);
    if (!sorting->items)
        return first;
    return expr_when(equal_int(sorting->run, INT64_C(1) << sorting->first_depth), first,
                     element_along(sorting->call, sorting->items, sorting->axis, place));
}

/* The loop variables. The comparison that follows a bisection contains it, so has its own. */
enum { BISECTING = DP_MAX_RANK, PROBE_COLUMN, WINNER_COLUMN };

/* Lexicographic order: the first column in which two rows differ decides. */
static const Expr *row_precedes(const Stage *rows, const Expr *left, const Expr *right, int index) {
    const Expr *column = expr_index(left->pool, index);
    const Expr *a = ELEMENT_AT(rows, left, column);
    const Expr *b = ELEMENT_AT(rows, right, column);
    /* The lowest bit of a verdict is set if the left is greater. Equal rows get an even one. */
    const Expr *verdict = expr_select(equal(a, b), int_like(column, INT64_MAX - 1),
                                      plus(times_int(column, 2), expr_cast(less(b, a), DP_INT64)));
    const Expr *first = expr_reduce(EXPR_MINIMUM, column, rows->shape.dims[1], verdict);
    return equal_int(bit_and_int(minimum_int(first, INT64_MAX - 1), 1), 0);
}

/* Whether the item at `left` goes before the one at `right`, which is in the next run. */
static const Expr *precedes(const Sorting *sorting, const Expr *left, const Expr *right,
                            int index) {
    const Expr *keys[] = {item_at(sorting, left), item_at(sorting, right)};
    if (sorting->rows)
        return row_precedes(sorting->rows, keys[0], keys[1], index);
    for (int i = 0; sorting->ordinals && i < 2; i++)
        keys[i] = element_along(sorting->call, sorting->ordinals, sorting->axis, keys[i]);
    return at_most(keys[0], keys[1]);
}

/* The stage whose element is the item at `offset` in the merger of the two runs of up to `length`
 * that begin at `left`. Where runs are long, only the first of each block searches for its place,
 * and the others go on from there. */
static Stage merger(const Sorting *sorting, const Expr *left, const Expr *length,
                    const Expr *offset) {
    const Expr *right = minimum(plus(left, length), sorting->count);
    const Expr *end = minimum(plus(right, length), sorting->count);
    /* The items before it come from both runs. Find where those of the left one stop. */
    const Expr *earliest = plus(left, maximum_int(minus(offset, minus(end, right)), 0));
    const Expr *latest = minimum(plus(left, offset), right);
    const Expr *diagonal = plus(plus(left, right), offset);
    const Expr *step = expr_index(left->pool, BISECTING);
    const Expr *probe = plus(earliest, step);
    const Expr *taken =
        precedes(sorting, probe, minus_int(minus(diagonal, probe), 1), PROBE_COLUMN);
    const Expr *from_left = plus(earliest, expr_bisect(step, minus(latest, earliest), taken));
    bool recurs = INT64_C(1) << sorting->first_depth >= RECURRENCE_BLOCK;
    if (recurs)
        from_left = expr_when(equal_int(bit_and_int(offset, RECURRENCE_BLOCK - 1), 0), from_left,
                              expr_index(left->pool, sorting->axis + 1));
    const Expr *from_right = minus(diagonal, from_left);

    const Expr *has_left = less(from_left, right);
    const Expr *left_wins =
        expr_when(bit_and(has_left, less(from_right, end)),
                  precedes(sorting, from_left, from_right, WINNER_COLUMN), has_left);
    if (!recurs)
        return (Stage){.kind = STAGE_MAP,
                       .body = item_at(sorting, expr_select(left_wins, from_left, from_right))};
    /* A choice might become a branch, which the host would guess wrong half the time. */
    const Expr *wins = expr_cast(left_wins, DP_INT64);
    const Expr *winner = plus(from_right, times(wins, minus(from_left, from_right)));
    return (Stage){
        .kind = STAGE_RECURRENCE, .body = item_at(sorting, winner), .extra = plus(from_left, wins)};
}

static const Expr *within_limit(const Sorting *sorting, const Expr *length) {
    return sorting->limit ? minimum(length, sorting->limit) : length;
}

/* The items in a row once each `pair` of runs is cut down to `kept`. */
static const Expr *count_kept(const Sorting *sorting, const Expr *pair, const Expr *kept) {
    if (!sorting->limit)
        return sorting->count;
    const Expr *count = plus(times(divide(sorting->count, pair), kept),
                             minimum(modulo(sorting->count, pair), kept));
    /* It changes nothing, but lets the planner bound the level where the limit comes from data. */
    return expr_is_constant(sorting->limit)
               ? count
               : minimum(count, sorting->first->shape.dims[sorting->axis]);
}

/* Merges the runs in pairs. A level that turns out not to be `needed` has no elements. */
static void add_level(Sorting *sorting, const Expr *needed) {
    const Expr *length = within_limit(sorting, sorting->run);
    const Expr *pair = times_int(length, 2);
    const Expr *kept = within_limit(sorting, pair);
    const Expr *place = sorting->call->axes.at[sorting->axis];
    const Expr *offset = bit_and(place, minus_int(kept, 1));
    Stage level = merger(sorting, times(minus(place, offset), divide(pair, kept)), length, offset);

    const Expr *count = count_kept(sorting, pair, kept);
    level.shape = sorting->first->shape;
    level.shape.dims[sorting->axis] = expr_select(needed, count, int_like(count, 0));
    sorting->items = add_stage(sorting->call, level);
    sorting->count = expr_select(needed, count, sorting->count);
    sorting->run = expr_select(needed, times_int(sorting->run, 2), sorting->run);
}

/* Merges the first items, and gives the indices of the first `count`. */
static const Stage *add_levels(Sorting *sorting, const Expr *count) {
    OperatorCall *call = sorting->call;
    Shape shape = sorting->first->shape;
    int axis = sorting->axis = shape.rank - 1;
    const Expr *extent = sorting->count = shape.dims[axis];
    sorting->run = size_of(call, INT64_C(1) << sorting->first_depth);
    sorting->limit = count == extent ? NULL : power_of_two_from(count);
    if (sorting->limit && sorting->first_depth)
        sorting->limit = maximum(sorting->limit, sorting->run);
    /* The levels that a short axis does without come first, so the result is always in the last. */
    for (int depth = POSITION_BITS - 1; depth >= sorting->first_depth; depth--) {
        const Expr *needed = bit_and(sorting->merges, greater_int(extent, INT64_C(1) << depth));
        if (!expr_is(needed, false))
            add_level(sorting, needed);
    }
    shape.dims[axis] = count;
    return add_map(call, &shape, bit_and_int(item_at(sorting, call->axes.at[axis]), INT32_MAX));
}

static Sorting open_sorting(OperatorCall *call, const Expr *extent) {
    require(call, at_most_int(extent, INT32_MAX), extent, NULL, "{} elements are too many to sort");
    return (Sorting){.call = call, .merges = expr_integer(call->pool, DP_BOOL, true)};
}

/* Beyond runs of this length, merging is quicker than a heap, and has work for more threads. */
enum { HEAP_DEPTH = 10, HEAP_RUN = 1 << HEAP_DEPTH };

/* A heap takes a whole row if that is short, or if at most one in so many elements is wanted. */
enum { SELECTIVITY = 8 };

/* Selects from each `run` of the keys along their last axis, and makes the runs a new axis. The
 * last run is filled up with keys that lose to all others. */
static const Stage *add_selection(OperatorCall *call, const Shape *shape, const Expr *key,
                                  const Expr *run, const Expr *kept) {
    int last = shape->rank - 1;
    const Expr *extent = shape->dims[last];
    Shape domain = *shape;
    domain.dims[last] = run == extent ? size_of(call, 1) : ceil_divide(extent, maximum_int(run, 1));
    shape_append(call, &domain, run);
    const Expr *index = plus(times(call->axes.at[last], run), call->axes.at[last + 1]);
    key = expr_with_index(key, call->axes.at[last], index);
    if (run != extent)
        key = expr_when(less(index, extent), key,
                        expr_identity(call->pool, EXPR_MINIMUM, key->dtype));
    Stage selection = {
        .kind = STAGE_SELECT, .shape = domain, .domain = &domain, .body = key, .extra = kept};
    selection.shape.dtype = DP_INT64;
    selection.shape.dims[last + 1] = times_int(kept, selection_entry_words(key->dtype));
    return add_stage(call, selection);
}

/* The host's first items: the best of a whole row, or else sorted runs of it. */
static void start_with_heaps(Sorting *sorting, const Shape *keys, const Expr *key,
                             const Expr *count) {
    OperatorCall *call = sorting->call;
    int last = keys->rank - 1;
    const Expr *extent = keys->dims[last];
    const Expr *merges = sorting->merges =
        bit_and(greater_int(extent, HEAP_RUN), less(divide_int(extent, SELECTIVITY), count));
    const Expr *heap_run = size_of(call, HEAP_RUN);
    const Stage *entries = add_selection(call, keys, key, expr_select(merges, heap_run, extent),
                                         expr_select(merges, heap_run, count));
    const Expr *place = call->axes.at[last];
    const Expr *start =
        bit_and(place, expr_select(merges, size_of(call, -HEAP_RUN), size_of(call, 0)));
    Position position = call->axes;
    position.at[last] = shift_right_int(start, HEAP_DEPTH);
    position.at[last + 1] = times_int(minus(place, start), selection_entry_words(key->dtype));
    Shape shape = *keys;
    shape.dims[last] = expr_select(merges, extent, count);
    sorting->first = add_map(call, &shape, plus(stage_load(entries, &position), start));
    sorting->first_depth = HEAP_DEPTH;
}

/* Counting takes about as long as the levels that it saves, and has three launches in all. */
enum { COUNTED_DEPTH = 7, COUNTED_RUN = 1 << COUNTED_DEPTH };

/* A GPU's first items: each goes to its place in a run, which is how many of those precede it. */
static void start_by_counting(Sorting *sorting, const Stage *items) {
    OperatorCall *call = sorting->call;
    int last = items->shape.rank - 1;
    const Stage *keys = sorting->ordinals ? sorting->ordinals : items;
    const Expr *place = call->axes.at[last];
    const Expr *start = bit_and_int(place, -COUNTED_RUN);
    const Expr *step = expr_index(call->pool, DP_MAX_RANK);
    const Expr *own = element(call, keys);
    const Expr *other = element_along(call, keys, last, plus(start, step));
    const Expr *is_before = less(other, own);
    if (sorting->ordinals)
        is_before = bit_or(is_before, bit_and(equal(other, own), less(plus(start, step), place)));
    const Expr *length = minimum(size_of(call, COUNTED_RUN), minus(items->shape.dims[last], start));
    const Expr *rank = expr_reduce(EXPR_ADD, step, length, expr_cast(is_before, DP_INT32));
    Position target = call->axes;
    target.at[last] = plus(start, expr_cast(rank, DP_INT64));
    sorting->first =
        add_stage(call, (Stage){.kind = STAGE_SCATTER,
                                .shape = items->shape,
                                .base = add_map(call, &items->shape, size_of(call, 0)),
                                .body = element(call, items),
                                .extra = shape_flatten(call->pool, &items->shape, &target)});
    sorting->first_depth = COUNTED_DEPTH;
}

const Stage *add_sorted_order(OperatorCall *call, const Stage *keys, bool descending,
                              const Expr *count) {
    int axis = keys->shape.rank - 1;
    Sorting sorting = open_sorting(call, keys->shape.dims[axis]);
    const Expr *key = ordinal(element(call, keys));
    key = descending ? invert(key) : key;
    const Expr *item = call->axes.at[axis];
    if (key->dtype == DP_INT64)
        sorting.ordinals = add_map(call, &keys->shape, key);
    else
        item = plus(shift_left_int(expr_cast(key, DP_INT64), POSITION_BITS), item);
    if (call->on_host && keys->shape.rank < DP_MAX_RANK)
        start_with_heaps(&sorting, &keys->shape, key, count);
    else
        start_by_counting(&sorting, add_map(call, &keys->shape, item));
    return add_levels(&sorting, count);
}

static void define_argsort_rows(OperatorCall *call) {
    const Stage *x = call->operands[0];
    if (!require_rank(call, 0, 2))
        return;
    Sorting sorting = open_sorting(call, x->shape.dims[0]);
    sorting.rows = add_map(call, &x->shape, ordinal(element(call, x)));
    sorting.first =
        add_map(call, &(Shape){.rank = 1, .dims = {x->shape.dims[0]}}, call->axes.at[0]);
    set_result(call, add_levels(&sorting, x->shape.dims[0]));
}

/* Takes a sorted vector for all the values, or else one for each row of them. */
static void define_searchsorted(OperatorCall *call) {
    const Stage *sorted = call->operands[0];
    const Stage *values = call->operands[1];
    int last = sorted->shape.rank - 1;
    if (!require_rank_at_least(call, 0, 1) || !require_same_dtype(call, 0, 1) ||
        (last > 0 && !require_rank(call, 1, last + 1)))
        return;
    for (int axis = 0; axis < last; axis++)
        require_same(call, sorted->shape.dims[axis], values->shape.dims[axis],
                     "the outer sizes of the sequence and of the values");
    const Expr *step = fresh_index(call);
    const Expr *probe = element_along(call, sorted, last, step);
    const Expr *value = element(call, values);
    const Expr *is_before =
        attribute_flag(call, "right", false) ? at_most(probe, value) : less(probe, value);
    set_map_result(call, &values->shape,
                   expr_cast(expr_bisect(step, sorted->shape.dims[last], is_before),
                             attribute_dtype(call, "dtype", DP_INT32)));
}

typedef enum { GIVE_BOTH, GIVE_VALUES, GIVE_INDICES } Outcome;

/* Gives the first `count` elements along `axis`, their indices, or both. */
static void set_sorted_result(OperatorCall *call, int axis, bool ascending, const Expr *count,
                              Outcome outcome) {
    const Stage *x = call->operands[0];
    int last = x->shape.rank - 1;
    Shape moved = x->shape;
    moved.dims[axis] = x->shape.dims[last];
    moved.dims[last] = x->shape.dims[axis];
    Position swapped = call->axes;
    swapped.at[axis] = call->axes.at[last];
    swapped.at[last] = call->axes.at[axis];
    const Stage *keys = add_map(call, &moved, stage_load(x, &swapped));
    bool descending = !attribute_flag(call, "is_ascend", ascending);
    const Expr *index = stage_load(add_sorted_order(call, keys, descending, count), &swapped);

    Shape shape = x->shape;
    shape.dims[axis] = count;
    const Stage *results[] = {
        add_map(call, &shape, element_along(call, x, axis, index)),
        add_map(call, &shape, expr_cast(index, attribute_dtype(call, "dtype", DP_INT32)))};
    if (outcome == GIVE_BOTH)
        set_tuple_result(call, 2, results);
    else
        set_result(call, results[outcome == GIVE_INDICES]);
}

static void define_sort(OperatorCall *call) {
    const Shape *shape = &call->operands[0]->shape;
    int axis = attribute_axis(call, -1, shape->rank);
    if (!call->error)
        set_sorted_result(call, axis, true, shape->dims[axis], (Outcome)call->op->variant);
}

static void define_topk(OperatorCall *call) {
    static const char *const OUTCOMES[] = {"both", "values", "indices", NULL};
    Outcome outcome = (Outcome)attribute_choice(call, "ret_type", OUTCOMES);
    const Shape *shape = &call->operands[0]->shape;
    int axis = attribute_axis(call, -1, shape->rank);
    const Expr *count = call->op->host_operands ? read_scalar(call, 1)
                                                : size_of(call, attribute_integer(call, "k", 1));
    if (call->error)
        return;
    const Expr *extent = shape->dims[axis];
    if (!attribute_flag(call, "allowzero", false))
        count = expr_select(less_int(count, 1), extent, count);
    if (require(call, bit_and(at_least_int(count, 0), at_most(count, extent)), count, extent,
                "cannot take the top {} of {} elements"))
        set_sorted_result(call, axis, false, count, outcome);
}

static const AttributeSpec SORT[] = {
    {"axis", ATTR_INTEGER}, {"is_ascend", ATTR_BOOL}, {"dtype", ATTR_STRING}, {0}};
static const AttributeSpec TOPK[] = {{"k", ATTR_INTEGER},
                                     {"axis", ATTR_INTEGER},
                                     {"ret_type", ATTR_STRING},
                                     {"is_ascend", ATTR_BOOL},
                                     {"dtype", ATTR_STRING},
                                     {"allowzero", ATTR_BOOL},
                                     {0}};

static const Operator OPERATORS[] = {
    {"argsort", 1, define_sort, SORT, .variant = GIVE_INDICES},
    {"argsort_rows", 1, .define = define_argsort_rows},
    {"dyn.topk", 2, define_topk, TOPK, .host_operands = OPERAND(1)},
    {"searchsorted", 2, define_searchsorted,
     .attributes = ATTRIBUTES({"right", ATTR_BOOL}, {"dtype", ATTR_STRING})},
    {"sort", 1, define_sort, SORT, .variant = GIVE_VALUES},
    {"topk", 1, define_topk, .attributes = TOPK},
};

const OperatorFamily SORT_FAMILY = {OPERATORS, G_N_ELEMENTS(OPERATORS)};

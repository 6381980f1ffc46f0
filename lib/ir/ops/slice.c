/* Operators that cut regular pieces out of a tensor. */
#include "ir/ops/define.h"

enum { MOST_SECTIONS = 8192 };

/* The elements start, start + stride, ... of one axis. */
typedef struct {
    const Expr *start;
    const Expr *stride;
    const Expr *count;
} Range;

/* Python's rule: a negative bound counts from the end, and one out of range is clamped.
 * `lowest` is 0, or -1 when going backwards. */
static const Expr *clamp_bound(const Expr *bound, const Expr *extent, const Expr *lowest) {
    const Expr *highest = plus(extent, lowest);
    /* The two usual ways to ask for a whole axis should leave its size recognisable. */
    if (expr_is(bound, 0) && expr_is(lowest, 0))
        return bound;
    if (expr_is(at_least_int(bound, MAX_TENSOR_BYTES), true))
        return highest;
    /* The host computes both sides, so this one must not overflow for a huge bound. */
    const Expr *from_end = plus(minimum_int(bound, 0), extent);
    return expr_select(less_int(bound, 0), maximum(from_end, lowest), minimum(bound, highest));
}

/* A NULL bound takes in the whole of that side. */
static Range range_to_end(OperatorCall *call, const Expr *extent, const Expr *begin,
                          const Expr *end, const Expr *stride) {
    require(call, invert(equal_int(stride, 0)), NULL, NULL, "a stride cannot be 0");
    const Expr *far = size_of(call, MAX_TENSOR_BYTES);
    const Expr *zero = size_of(call, 0);
    stride = clamp(stride, minus(zero, far), far);
    const Expr *backwards = less_int(stride, 0);
    const Expr *lowest = expr_select(backwards, size_of(call, -1), zero);
    const Expr *start =
        clamp_bound(begin ? begin : expr_select(backwards, far, zero), extent, lowest);
    const Expr *stop =
        end ? clamp_bound(end, extent, lowest) : expr_select(backwards, lowest, extent);

    const Expr *distance = expr_select(backwards, minus(start, stop), minus(stop, start));
    if (distance != extent)
        distance = maximum(distance, zero);
    return (Range){start, stride, ceil_divide(distance, maximum(stride, minus(zero, stride)))};
}

/* A NULL or negative size takes all that is left. */
static Range range_of_size(OperatorCall *call, const Expr *extent, const Expr *begin,
                           const Expr *size) {
    const Expr *zero = size_of(call, 0);
    const Expr *start = begin ? clamp_bound(begin, extent, zero) : zero;
    const Expr *left = minus(extent, start);
    return (Range){start, size_of(call, 1),
                   size ? expr_select(less_int(size, 0), left, minimum(size, left)) : left};
}

/* One of the three lists: that operand if the host reads it, or else the attribute. */
static Shape slice_list(OperatorCall *call, int operand, const char *name) {
    return call->op->host_operands ? read_sizes(call, operand)
                                   : shape_of_list(call, attribute_list(call, name));
}

static const Expr *entry(const Shape *list, int place, const Expr *fallback) {
    return place < list->rank ? list->dims[place] : fallback;
}

static void define_strided_slice(OperatorCall *call) {
    static const char *const MODES[] = {"end", "size", NULL};
    const Stage *x = call->operands[0];
    bool by_size = attribute_choice(call, "slice_mode", MODES) == 1;
    Shape begins = slice_list(call, 1, "begin");
    Shape ends = slice_list(call, 2, "end");
    Shape strides = by_size ? (Shape){0} : slice_list(call, 3, "strides");
    Integers axes = attribute_list(call, "axes");
    axis_set(call, axes, x->shape.rank);
    int count = MAX(begins.rank, MAX(ends.rank, strides.rank));
    int available = axes.count ? axes.count : x->shape.rank;
    if (count > available)
        refuse(call, "there are bounds for %d axes, but only %d to slice", count, available);

    Shape shape = x->shape;
    Position position = call->axes;
    for (int i = 0; i < count && !call->error; i++) {
        int axis = axes.count ? normal_axis(call, axes.at[i], shape.rank) : i;
        const Expr *begin = entry(&begins, i, NULL);
        const Expr *end = entry(&ends, i, NULL);
        Range range = by_size ? range_of_size(call, shape.dims[axis], begin, end)
                              : range_to_end(call, shape.dims[axis], begin, end,
                                             entry(&strides, i, size_of(call, 1)));
        shape.dims[axis] = range.count;
        position.at[axis] = plus(range.start, times(position.at[axis], range.stride));
    }
    set_map_result(call, &shape, stage_load(x, &position));
}

static void define_slice_like(OperatorCall *call) {
    const Stage *x = call->operands[0];
    const Shape *like = &call->operands[1]->shape;
    Shape shape = x->shape;
    AxisSet axes = axis_set(call, attribute_list(call, "axes"), shape.rank);
    if (!axes)
        axes = all_axes(MIN(shape.rank, like->rank));
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!has_axis(axes, axis) || !require_rank_at_least(call, 1, axis + 1))
            continue;
        require(call, at_most(like->dims[axis], shape.dims[axis]), like->dims[axis],
                shape.dims[axis], "cannot take {} elements from an axis of size {}");
        shape.dims[axis] = like->dims[axis];
    }
    set_map_result(call, &shape, element(call, x));
}

static const Stage *add_section(OperatorCall *call, int axis, const Expr *start,
                                const Expr *count) {
    const Stage *x = call->operands[0];
    Shape shape = x->shape;
    shape.dims[axis] = count;
    return add_map(call, &shape, element_along(call, x, axis, plus(start, call->axes.at[axis])));
}

static void split_evenly(OperatorCall *call, int axis, int count) {
    const Expr *extent = call->operands[0]->shape.dims[axis];
    require(call, equal_int(modulo_int(extent, count), 0), extent, NULL,
            "an axis of size {} does not split into %d equal sections", count);
    const Expr *length = divide_int(extent, count);
    const Stage **sections = ARENA_NEW(&call->formula->arena, const Stage *, count);
    for (int i = 0; i < count; i++)
        sections[i] = add_section(call, axis, times_int(length, i), length);
    set_tuple_result(call, count, sections);
}

static void split_at(OperatorCall *call, int axis, Integers cuts) {
    const Stage **sections = ARENA_NEW(&call->formula->arena, const Stage *, cuts.count + 1);
    const Expr *start = size_of(call, 0);
    for (int i = 0; i <= cuts.count; i++) {
        const Expr *end =
            i < cuts.count ? size_of(call, cuts.at[i]) : call->operands[0]->shape.dims[axis];
        if (!require(call, at_most(start, end), start, end,
                     "a section would run from {} back to {}"))
            return;
        sections[i] = add_section(call, axis, start, minus(end, start));
        start = end;
    }
    set_tuple_result(call, cuts.count + 1, sections);
}

/* The second operand holds the length of each section. */
static void define_split_lengths(OperatorCall *call) {
    const Shape *shape = &call->operands[0]->shape;
    int axis = attribute_axis(call, 0, shape->rank);
    int count = (int)in_range(call, "the number of sections", host_vector_length(call, 1), 1,
                              MOST_SECTIONS);
    if (call->error)
        return;
    const Expr *extent = shape->dims[axis];
    const Expr **lengths = ARENA_NEW(&call->formula->arena, const Expr *, count);
    for (int i = 0; i < count; i++)
        lengths[i] = read_size(call, call->operands[1], i);
    /* Checking each length keeps their sum from wrapping round to the size of the axis. From
     * `length <= extent` the planner would count every section as large as the whole. */
    for (int i = 0; i < count; i++)
        require(call,
                bit_and(at_least_int(lengths[i], 0), at_least_int(minus(extent, lengths[i]), 0)),
                lengths[i], extent, "cannot take {} elements from an axis of size {}");
    const Expr **edges = edges_of_lengths(call, count, lengths);
    require_same(call, edges[count], extent, "the sum of the lengths and the size of the axis");
    const Stage **sections = ARENA_NEW(&call->formula->arena, const Stage *, count);
    for (int i = 0; i < count; i++)
        sections[i] = add_section(call, axis, edges[i], lengths[i]);
    set_tuple_result(call, count, sections);
}

static void define_split(OperatorCall *call) {
    static const char NAME[] = "indices_or_sections";
    int axis = attribute_axis(call, 0, call->operands[0]->shape.rank);
    if (!require_attribute(call, NAME))
        return;
    const Attribute *cuts = attribute_find(call, NAME);
    if (cuts->kind == ATTR_LIST)
        split_at(call, axis, attribute_list(call, NAME));
    else
        split_evenly(call, axis, (int)in_range(call, NAME, cuts->integer, 1, MOST_SECTIONS));
}

static const AttributeSpec STRIDED_SLICE[] = {{"begin", ATTR_LIST},   {"end", ATTR_LIST},
                                              {"strides", ATTR_LIST}, {"slice_mode", ATTR_STRING},
                                              {"axes", ATTR_LIST},    {0}};

static const Operator OPERATORS[] = {
    {"dyn.split", 2, define_split_lengths, ATTRIBUTES({"axis", ATTR_INTEGER}),
     .host_operands = OPERAND(1)},
    {"dyn.strided_slice", 4, define_strided_slice, STRIDED_SLICE,
     .host_operands = OPERAND(1) | OPERAND(2) | OPERAND(3)},
    {"slice_like", 2, define_slice_like, .attributes = ATTRIBUTES({"axes", ATTR_LIST})},
    {"split", 1, define_split,
     .attributes = ATTRIBUTES({"indices_or_sections", ATTR_LIST}, {"axis", ATTR_INTEGER})},
    {"strided_slice", 1, define_strided_slice, .attributes = STRIDED_SLICE},
};

const OperatorFamily SLICE_FAMILY = {OPERATORS, G_N_ELEMENTS(OPERATORS)};

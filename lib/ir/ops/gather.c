/* Operators that read or write at indices held in a tensor, or that find such indices. */
#include "ir/ops/combine.h"

static const char OUT_OF_RANGE[] = "an index is out of range";

/* An index of operand 1, along an axis of that extent. */
static const Expr *load_index(const OperatorCall *call, const Position *position,
                              const Expr *extent) {
    const Expr *index = expr_cast(stage_load(call->operands[1], position), DP_INT64);
    if (!attribute_flag(call, "from_end", false))
        return index;
    return plus(index, expr_select(less_int(index, 0), extent, size_of(call, 0)));
}

static const Expr *load_or_fault(OperatorCall *call, const Expr *in_bounds, const Expr *load) {
    return expr_when(in_bounds, load, fault(call, load->dtype, OUT_OF_RANGE));
}

/* The number of leading axes that the data shares with the indices, from their axis `first`. */
static int batch_rank(OperatorCall *call, const Shape *data, int most, int first) {
    const Shape *indices = &call->operands[1]->shape;
    int rank = (int)in_range(call, "batch_dims", attribute_integer(call, "batch_dims", 0), 0,
                             MIN(most, indices->rank - first));
    for (int axis = 0; axis < rank; axis++)
        require_same(call, data->dims[axis], indices->dims[first + axis], "the batch sizes");
    return rank;
}

typedef enum { TAKE_CLIP, TAKE_WRAP, TAKE_FAST } TakeMode;

static void define_take(OperatorCall *call) {
    static const char *const MODES[] = {"clip", "wrap", "fast", NULL};
    TakeMode mode = (TakeMode)attribute_choice(call, "mode", MODES);
    const Stage *x = call->operands[0];
    const Stage *indices = call->operands[1];
    if (!attribute_find(call, "axis"))
        x = add_flat_view(call, x);
    int axis = attribute_axis(call, 0, x->shape.rank);
    int batch = batch_rank(call, &x->shape, axis, 0);
    Shape shape = {0};
    shape_extend(call, &shape, &x->shape, 0, axis);
    shape_extend(call, &shape, &indices->shape, batch, indices->shape.rank);
    int rest = shape.rank;
    shape_extend(call, &shape, &x->shape, axis + 1, x->shape.rank);
    if (!require_dtype(call, 1, INTEGERS))
        return;

    Position position = call->axes;
    for (int k = batch; k < indices->shape.rank; k++)
        position.at[k] = call->axes.at[axis + k - batch];
    const Expr *extent = x->shape.dims[axis];
    const Expr *index = load_index(call, &position, extent);
    if (mode == TAKE_CLIP)
        index = clamp(index, size_of(call, 0), minus_int(extent, 1));
    else if (mode == TAKE_WRAP)
        index = floor_remainder(modulo(index, extent), extent);
    require(call, bit_or(greater_int(extent, 0), equal_int(shape_count(call->pool, &shape), 0)),
            NULL, NULL, "cannot take elements from an empty axis");

    position = call->axes;
    position.at[axis] = index;
    for (int k = axis + 1; k < x->shape.rank; k++)
        position.at[k] = call->axes.at[rest++];
    const Expr *load = stage_load(x, &position);
    set_map_result(call, &shape,
                   mode == TAKE_FAST ? load_or_fault(call, within(index, extent), load) : load);
}

/* The places in the data, operand 0, that the elements of a tensor of some shape stand for. */
typedef struct {
    Shape shape;
    Position position;
    const Expr *in_bounds;
} Places;

/* Each index replaces one coordinate of its own position. */
static Places places_along_axis(OperatorCall *call) {
    const Shape *data = &call->operands[0]->shape;
    Places places = {call->operands[1]->shape, call->axes, NULL};
    int axis = attribute_axis(call, 0, data->rank);
    if (!require_dtype(call, 1, INTEGERS) || !require_rank(call, 1, data->rank))
        return places;
    for (int other = 0; other < data->rank; other++) {
        const Expr *wanted = places.shape.dims[other];
        if (other != axis)
            require(call, at_most(wanted, data->dims[other]), wanted, data->dims[other],
                    "along axis %d the indices have size {}, but the data only {}", other);
    }
    places.position.at[axis] = load_index(call, &call->axes, data->dims[axis]);
    places.in_bounds = within(places.position.at[axis], data->dims[axis]);
    return places;
}

/* How many axes each index of gather_nd covers: the size of the first axis of the indices. */
static int coordinate_count(OperatorCall *call, int most) {
    const Expr *count = call->operands[1]->shape.dims[0];
    const Attribute *stated = attribute_find(call, "index_rank");
    if (stated)
        count = require_same(call, count, size_of(call, stated->integer),
                             "the first size of the indices and index_rank");
    if (!expr_is_constant(count)) {
        refuse(call, "index_rank is needed, as the first size of the indices is unknown");
        return 0;
    }
    return (int)in_range(call, "the first size of the indices", expr_value(count), 0, most);
}

/* The first axis of the indices holds the leading coordinates of a slice. */
static Places places_of_slices(OperatorCall *call) {
    const Shape *data = &call->operands[0]->shape;
    const Shape *indices = &call->operands[1]->shape;
    Places places = {.position = call->axes, .in_bounds = expr_integer(call->pool, DP_BOOL, true)};
    if (!require_dtype(call, 1, INTEGERS) || !require_rank_at_least(call, 1, 1))
        return places;
    int batch = batch_rank(call, data, data->rank, 1);
    int indexed = batch + coordinate_count(call, data->rank - batch);
    shape_extend(call, &places.shape, indices, 1, indices->rank);
    int rest = places.shape.rank;
    shape_extend(call, &places.shape, data, indexed, data->rank);
    if (call->error)
        return places;

    Position coordinate = {0};
    for (int axis = 1; axis < indices->rank; axis++)
        coordinate.at[axis] = call->axes.at[axis - 1];
    for (int axis = batch; axis < indexed; axis++) {
        coordinate.at[0] = size_of(call, axis - batch);
        places.position.at[axis] = load_index(call, &coordinate, data->dims[axis]);
        places.in_bounds =
            bit_and(places.in_bounds, within(places.position.at[axis], data->dims[axis]));
    }
    for (int axis = indexed; axis < data->rank; axis++)
        places.position.at[axis] = call->axes.at[rest++];
    return places;
}

enum { ALONG_AXIS, OF_SLICES };

static Places find_places(OperatorCall *call) {
    return call->op->variant == ALONG_AXIS ? places_along_axis(call) : places_of_slices(call);
}

static void define_gather(OperatorCall *call) {
    Places places = find_places(call);
    if (!call->error)
        set_map_result(
            call, &places.shape,
            load_or_fault(call, places.in_bounds, stage_load(call->operands[0], &places.position)));
}

static ExprKind requested_combiner(OperatorCall *call) {
    static const char *const NAMES[] = {"update", "add", "mul", "min", "max", NULL};
    static const ExprKind KINDS[] = {NO_COMBINER, EXPR_ADD, EXPR_MULTIPLY, EXPR_MINIMUM,
                                     EXPR_MAXIMUM};
    return KINDS[attribute_choice(call, call->op->variant == ALONG_AXIS ? "reduction" : "mode",
                                  NAMES)];
}

static void define_scatter(OperatorCall *call) {
    const Stage *x = call->operands[0];
    const Stage *updates = call->operands[2];
    ExprKind combiner = requested_combiner(call);
    Places places = find_places(call);
    if (!require_same_dtype(call, 0, 2) || !require_rank(call, 2, places.shape.rank))
        return;
    for (int axis = 0; axis < places.shape.rank; axis++)
        require_same(call, updates->shape.dims[axis], places.shape.dims[axis],
                     "the size of the updates and the one that the indices ask for");

    DpDType dtype = x->shape.dtype;
    if (combiner != NO_COMBINER && dp_dtype_size(dtype) < 4)
        dtype = dtype_is_float(dtype) ? DP_FLOAT32 : DP_INT32;
    const Stage *base = add_map(call, &x->shape, expr_cast(element(call, x), dtype));
    const Expr *nowhere = minimum_int(fault(call, DP_INT64, OUT_OF_RANGE), -1);
    const Stage *result = add_stage(
        call, (Stage){.kind = STAGE_SCATTER,
                      .shape = base->shape,
                      .domain = &places.shape,
                      .base = base,
                      .combiner = combiner,
                      .body = expr_cast(element(call, updates), dtype),
                      .extra = expr_when(places.in_bounds,
                                         shape_flatten(call->pool, &x->shape, &places.position),
                                         nowhere)});
    if (dtype != x->shape.dtype)
        result = add_map(call, &x->shape, expr_cast(element(call, result), x->shape.dtype));
    set_result(call, result);
}

static void define_argwhere(OperatorCall *call) {
    const Stage *x = call->operands[0];
    const Stage *flat = add_flat_view(call, x);
    Shape one_row = {.rank = 2, .dims = {size_of(call, 1), flat->shape.dims[0]}};
    const Expr *is_set = expr_cast(ELEMENT_AT(flat, call->axes.at[1]), DP_BOOL);
    Compaction found = add_compaction(call, add_map(call, &one_row, is_set));

    int rank = x->shape.rank;
    Shape shape = {.rank = 2, .dims = {read_size(call, found.counts, 0), size_of(call, rank)}};
    const Expr *source = ELEMENT_AT(found.sources, size_of(call, 0), call->axes.at[0]);
    Position position = shape_unflatten(&x->shape, expr_cast(source, DP_INT64));
    set_map_result(call, &shape,
                   expr_cast(select_size(call, call->axes.at[1], rank, position.at), DP_INT32));
}

#define INDEXING(...) ATTRIBUTES(__VA_ARGS__, {"from_end", ATTR_BOOL})

static const Operator OPERATORS[] = {
    {"argwhere", 1, .define = define_argwhere},
    {"gather", 2, define_gather, INDEXING({"axis", ATTR_INTEGER}), .variant = ALONG_AXIS},
    {"gather_nd", 2, define_gather,
     INDEXING({"batch_dims", ATTR_INTEGER}, {"index_rank", ATTR_INTEGER}), .variant = OF_SLICES},
    {"scatter_elements", 3, define_scatter,
     INDEXING({"axis", ATTR_INTEGER}, {"reduction", ATTR_STRING}), .variant = ALONG_AXIS},
    {"scatter_nd", 3, define_scatter, INDEXING({"mode", ATTR_STRING}, {"index_rank", ATTR_INTEGER}),
     .variant = OF_SLICES},
    {"take", 2, define_take,
     .attributes =
         INDEXING({"batch_dims", ATTR_INTEGER}, {"axis", ATTR_INTEGER}, {"mode", ATTR_STRING})},
};

const OperatorFamily GATHER_FAMILY = {OPERATORS, G_N_ELEMENTS(OPERATORS)};

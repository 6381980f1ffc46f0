#include "onnx/ops/compose.h"

const Value *make_like(Import *import, const Value *model, double value) {
    return make_real(import, model->dtype, value);
}

const Value *make_size(Import *import, int64_t value) {
    return make_integer(import, DP_INT64, value);
}

const Value *emit_widened(Import *import, const Value *value) {
    return value ? emit_cast(import, value, computing_dtype(value->dtype)) : NULL;
}

void set_rounded_output(Import *import, int index, const Value *value) {
    set_output(import, index, emit_cast(import, value, get_input(import, 0)->dtype));
}

const char *widened_result_text(const Value *weight) {
    return dtype_is_half(weight->dtype) ? "out_dtype=\"float32\"" : "";
}

const Value *emit_flat(Import *import, const Value *value) {
    return value->rank == 1 ? value : emit(import, "reshape", OF(value), "newshape=[-1]");
}

const Value *emit_shape(Import *import, const Value *value, int first, int end) {
    const Value *shape = emit(import, "shape_of", OF(value), "dtype=\"int64\"");
    if (first == 0 && end == value->rank)
        return shape;
    return emit(import, "strided_slice", OF(shape), "begin=[%d], end=[%d]", first, end);
}

const Value *emit_count(Import *import, const Value *value, int first, int end) {
    return EMIT(import, "prod", emit_shape(import, value, first, end));
}

const Value *emit_vector(Import *import, Values parts) {
    Values vectors = new_values(import, parts.count);
    for (int i = 0; i < parts.count; i++)
        vectors.at[i] = emit_flat(import, parts.at[i]);
    return emit(import, "concatenate", vectors, NULL);
}

/* Each part is an argument of the kernel, so many are joined in rounds. */
const Value *emit_joined(Import *import, Values parts, int axis) {
    enum { MOST_JOINED = 48 };
    while (parts.count > 1) {
        Values joined = new_values(import, (parts.count + MOST_JOINED - 1) / MOST_JOINED);
        for (int i = 0, first = 0; i < joined.count; i++, first += MOST_JOINED)
            joined.at[i] = emit(import, "concatenate",
                                (Values){MIN(MOST_JOINED, parts.count - first), parts.at + first},
                                "axis=%d", axis);
        parts = joined;
    }
    return parts.count ? parts.at[0] : make_size(import, 0);
}

const Value *emit_reshape(Import *import, const Value *value, const Value *shape) {
    if (!shape->data)
        return emit(import, "dyn.reshape", OF(value, shape), "allowzero=True");
    return emit(import, "reshape", OF(value), "newshape=%s, allowzero=True",
                list_text(import, known_integers(import, shape, "the shape")));
}

const Value *emit_iota(Import *import, const Value *count) {
    return EMIT(import, "dyn.arange", make_size(import, 0), count, make_size(import, 1));
}

const Value *emit_trailing(Import *import, const Value *value, int count) {
    if (count == 0 || value->rank == 0)
        return value;
    return emit(import, "expand_dims", OF(value), "axis=%d, num_newaxis=%d", value->rank, count);
}

bool needs_rank(Import *import, const Value *value, const char *what, int least, int most) {
    if (value->rank < least || value->rank > most)
        invalid(import, "%s must have rank %d%s, not %d", what, value->rank < least ? least : most,
                least == most         ? ""
                : value->rank < least ? " or more"
                                      : " or less",
                value->rank);
    return !import_failed(import);
}

const Value *emit_with(Import *import, const char *op, const Value *value, double number) {
    return EMIT(import, op, value, make_like(import, value, number));
}

const Value *emit_plus(Import *import, const Value *value, const Value *term) {
    return term ? EMIT(import, "add", value, emit_cast(import, term, value->dtype)) : value;
}

const Value *emit_new_axes(Import *import, const Value *value, int axis, int count) {
    return count > 0
               ? emit(import, "expand_dims", OF(value), "axis=%d, num_newaxis=%d", axis, count)
               : value;
}

const Value *emit_squeeze(Import *import, const Value *value, int axis) {
    return emit(import, "squeeze", OF(value), "axis=[%d]", axis);
}

const Value *emit_along(Import *import, const Value *vector, int axis, int rank) {
    return vector->rank == 1 ? emit_trailing(import, vector, MAX(rank - 1 - axis, 0)) : vector;
}

const Value *emit_places(Import *import, const Value *value, int axis) {
    return emit_trailing(import, emit_iota(import, emit_dim(import, value, axis)),
                         value->rank - 1 - axis);
}

const Value *emit_moved_axis(Import *import, const Value *value, int from, int to) {
    if (from == to)
        return value;
    IntegerList axes = new_integers(import, value->rank, from);
    for (int axis = 0, next = 0; axis < axes.count; axis++) {
        next += next == from;
        if (axis != to)
            axes.at[axis] = next++;
    }
    return emit(import, "transpose", OF(value), "axes=%s", list_text(import, axes));
}

const Value *emit_range(Import *import, const Value *value, int axis, const Value *first,
                        const Value *end) {
    return emit(import, "dyn.strided_slice",
                OF(value, emit_flat(import, first), emit_flat(import, end),
                   make_integers(import, INTEGERS_OF(1))),
                "axes=[%d]", axis);
}

const Value *emit_rows(Import *import, const Value *table, const Value *indices) {
    return emit(import, "take", OF(table, indices), "axis=0, mode=\"fast\"");
}

static const Value *emit_step(Import *import, const Value *series, const Value *time) {
    const Value *one = make_integers(import, INTEGERS_OF(1));
    return emit(import, "dyn.strided_slice",
                OF(series, emit_new_axes(import, time, 0, 1), one, one), "slice_mode=\"size\"");
}

const Value *emit_at_time(Import *import, const Value *series, const Value *time) {
    return emit_squeeze(import, emit_step(import, series, time), 0);
}

const Value *emit_at_time_as(Import *import, const Value *series, const Value *time, Values dims) {
    const Value *shape = emit_vector(import, OF(make_size(import, 1), emit_vector(import, dims)));
    return emit_squeeze(
        import, EMIT(import, "dyn.broadcast_to", emit_step(import, series, time), shape), 0);
}

const Value *emit_entry(Import *import, const Value *value, int64_t index) {
    if (value->rank > 0 && value->dims[0] == 1 && index == 0)
        return emit_squeeze(import, value, 0);
    return emit_rows(import, value, make_size(import, index));
}

const Value *emit_reduce_from(Import *import, const char *op, const Value *value, int first) {
    if (first >= value->rank)
        return value;
    return emit(import, op, OF(value), "axis=%s, keepdims=True",
                list_text(import, integers_between(import, first, value->rank)));
}

IntegerList integers_between(Import *import, int first, int end) {
    IntegerList list = new_integers(import, MAX(end - first, 0), 0);
    for (int i = 0; i < list.count; i++)
        list.at[i] = first + i;
    return list;
}

AxisList get_axes(Import *import, int input) {
    const Value *value = has_attribute(import, "axes")
                             ? make_integers(import, get_integers(import, "axes"))
                             : optional_input(import, input);
    if (!value || value->count == 0)
        return (AxisList){0};
    if (value->count == DP_UNKNOWN_SIZE)
        unsupported(import, "the number of its axes is not known");
    else if (value->count > DP_MAX_RANK)
        unsupported(import, "it has more than %d axes", DP_MAX_RANK);
    if (import_failed(import))
        return (AxisList){0};
    return (AxisList){(int)value->count,
                      value->data ? known_integers(import, value, "the axes").at : NULL,
                      emit_cast(import, emit_flat(import, value), DP_INT64)};
}

const Value *emit_axis_mask(Import *import, AxisList axes, int rank) {
    return emit(import, "scatter_elements",
                OF(make_integers(import, new_integers(import, rank, 0)), axes.value,
                   make_integers(import, new_integers(import, axes.count, 1))),
                "from_end=True");
}

/* The k-th axis that is kept comes after all those up to which at most k are kept. */
const Value *emit_shape_without(Import *import, const Value *value, AxisList axes) {
    if (axes.count > value->rank)
        invalid(import, "it has %d axes, but its input only %d", axes.count, value->rank);
    const Value *kept =
        EMIT(import, "subtract", make_size(import, 1), emit_axis_mask(import, axes, value->rank));
    const Value *places = emit_iota(import, make_size(import, value->rank - axes.count));
    const Value *earlier =
        EMIT(import, "less_equal", EMIT(import, "cumsum", kept), emit_trailing(import, places, 1));
    const Value *sources =
        emit(import, "sum", OF(emit_cast(import, earlier, DP_INT64)), "axis=[1]");
    return EMIT(import, "take", emit_shape(import, value, 0, value->rank), sources);
}

const Value *get_shape_input(Import *import, int input) {
    const Value *shape = emit_flat(import, get_input(import, input));
    int64_t rank = expected_dim(import, shape, 0);
    if (rank == DP_UNKNOWN_SIZE)
        rank = declared_rank(import, 0);
    if (rank < 0)
        unsupported(import, "the rank of its result is not known");
    else if (rank > DP_MAX_RANK)
        unsupported(import, "its result has more than %d dimensions", DP_MAX_RANK);
    assume_size(import, shape, 0, rank, true);
    return shape->count == rank
               ? shape
               : emit_reshape(import, shape, make_integers(import, INTEGERS_OF(rank)));
}

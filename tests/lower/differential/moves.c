/* Statements that only move elements. */
#include "lower/differential/generator.h"

bool write_transpose(Generator *generator, Value x) {
    if (x.rank < 2)
        return false;
    int64_t axes[HIGHEST_RANK] = {0};
    for (int axis = 0; axis < x.rank; axis++) {
        int other = below(generator, axis + 1);
        axes[axis] = axes[other];
        axes[other] = axis;
    }
    Value result = x;
    for (int axis = 0; axis < x.rank; axis++) {
        result.dims[axis] = x.dims[axes[axis]];
        axes[axis] = spell_axis(generator, (int)axes[axis], x.rank);
    }
    define(generator, result, "transpose(%s, axes=%s)", x.name, list_text(axes, x.rank).text);
    return true;
}

static int64_t any_divisor(Generator *generator, int64_t number) {
    int64_t divisor = 1 + below(generator, MIN(number, 8));
    while (number % divisor)
        divisor--;
    return divisor;
}

/* Merges two neighbours, splits an axis, or both. */
static Value regroup(Generator *generator, Value x) {
    bool merges = x.rank == HIGHEST_RANK || (x.rank > 1 && one_in(generator, 2));
    if (merges) {
        int axis = below(generator, x.rank - 1);
        x.dims[axis + 1] *= x.dims[axis];
        x = without_axis(x, axis);
    }
    if (merges && one_in(generator, 2))
        return x;
    int axis = below(generator, x.rank);
    int64_t part = any_divisor(generator, x.dims[axis]);
    x.dims[axis] /= part;
    return with_axis(x, axis + below(generator, 2), part);
}

bool write_reshape(Generator *generator, Value x) {
    int axis = below(generator, x.rank + 1);
    if (axis < x.rank && x.dims[axis] == 1) {
        define(generator, without_axis(x, axis), "squeeze(%s, axis=[%d])", x.name, axis);
    } else if (x.rank < HIGHEST_RANK && (!x.rank || one_in(generator, 5))) {
        define(generator, with_axis(x, axis, 1), "expand_dims(%s, axis=%d)", x.name, axis);
    } else if (!count_of(x)) {
        return false;
    } else if (one_in(generator, 5)) {
        Value like = partner(generator, regroup(generator, x));
        like.noise = x.noise;
        define(generator, like, "dyn.reshape(%s, shape_of(%s, dtype=\"int64\"))", x.name,
               like.name);
    } else {
        Value result = regroup(generator, x);
        Value stated = result;
        if (axis < stated.rank)
            stated.dims[axis] = -1;
        define(generator, result, "reshape(%s, newshape=%s)", x.name,
               list_text(stated.dims, stated.rank).text);
    }
    return true;
}

bool write_slice(Generator *generator, Value x) {
    if (!x.rank || !count_of(x))
        return false;
    bool names_axes = one_in(generator, 2);
    int first = names_axes ? below(generator, x.rank) : 0;
    int count = 1 + below(generator, x.rank - first);
    int64_t begins[HIGHEST_RANK];
    int64_t ends[HIGHEST_RANK];
    int64_t strides[HIGHEST_RANK];
    int64_t axes[HIGHEST_RANK];
    Value result = x;
    for (int i = 0; i < count; i++) {
        int64_t length = x.dims[first + i];
        int64_t low = below(generator, (length + 2) / 3);
        int64_t high = length - below(generator, (length + 2) / 3);
        int64_t step = one_in(generator, 4) ? 2 : 1;
        bool backwards = one_in(generator, 6);
        begins[i] = backwards ? high - 1 : low;
        ends[i] = backwards ? low - 1 - length : high;
        strides[i] = backwards ? -step : step;
        axes[i] = spell_axis(generator, first + i, x.rank);
        result.dims[first + i] = (high - low + step - 1) / step;
    }
    define(generator, result, "strided_slice(%s, begin=%s, end=%s, strides=%s, axes=%s)", x.name,
           list_text(begins, count).text, list_text(ends, count).text,
           list_text(strides, count).text, names_axes ? list_text(axes, count).text : "None");
    return true;
}

bool write_join(Generator *generator, Value x) {
    if (!x.rank || count_of(x) > MOST_ELEMENTS / 3)
        return false;
    int axis = below(generator, x.rank);
    bool stacks = x.rank < HIGHEST_RANK && one_in(generator, 4);
    Value like = x;
    if (!stacks && one_in(generator, 2))
        like.dims[axis] = below(generator, x.dims[axis] + 1);
    Value y = partner(generator, like);
    Value result = stacks ? with_axis(x, axis, 3) : x;
    if (!stacks)
        result.dims[axis] += 2 * y.dims[axis];
    result.noise = MAX(x.noise, y.noise);
    define(generator, result, "%s((%s, %s, %s), axis=%d)", stacks ? "stack" : "concatenate", y.name,
           x.name, y.name, spell_axis(generator, axis, result.rank));
    return true;
}

bool write_split(Generator *generator, Value x) {
    int axis = x.rank ? below(generator, x.rank) : 0;
    if (!x.rank || x.dims[axis] < 2)
        return false;
    int64_t cut = one_in(generator, 2) ? x.dims[axis] / 2 : 1 + below(generator, x.dims[axis] - 1);
    Value tuple = fresh(generator, "", x);
    EMIT(generator, "  %s = split(%s, indices_or_sections=%s, axis=%d);\n", tuple.name, x.name,
         list_text(&cut, 1).text, spell_axis(generator, axis, x.rank));
    for (int field = 0; field < 2; field++) {
        Value part = x;
        part.dims[axis] = field ? x.dims[axis] - cut : cut;
        define(generator, part, "%s.%d", tuple.name, field);
    }
    return true;
}

bool write_padding(Generator *generator, Value x) {
    if (!x.rank || !count_of(x))
        return false;
    g_autoptr(GString) widths = g_string_new(NULL);
    Value result = x;
    for (int axis = 0; axis < x.rank; axis++) {
        int64_t pair[2] = {0};
        for (int end = 0; end < 2 && count_of(result) < MOST_ELEMENTS / 2; end++)
            result.dims[axis] += pair[end] = below(generator, MIN(x.dims[axis], 3));
        g_string_append_printf(widths, "%s%s", axis ? ", " : "", list_text(pair, 2).text);
    }
    define(generator, result, "nn.pad(%s, %s, pad_width=[%s], pad_mode=\"%s\")", x.name,
           scalar(x.dtype, 1).name, widths->str,
           ANY_OF(generator, "constant", "constant", "edge", "reflect", "wrap"));
    return true;
}

bool write_repetition(Generator *generator, Value x) {
    if (!x.rank || count_of(x) > MOST_ELEMENTS / 3)
        return false;
    int axis = below(generator, x.rank);
    int64_t repeats[HIGHEST_RANK] = {1, 1, 1, 1, 1};
    Value result = x;
    result.dims[axis] *= repeats[axis] = 2 + below(generator, 2);
    if (x.dims[axis] == 1 && count_of(x))
        define(generator, result, "broadcast_to(%s, shape=%s)", x.name,
               list_text(result.dims, x.rank).text);
    else if (one_in(generator, 3))
        define(generator, x, "reverse(%s, axis=%d)", x.name, spell_axis(generator, axis, x.rank));
    else if (one_in(generator, 2))
        define(generator, result, "tile(%s, reps=%s)", x.name, list_text(repeats, x.rank).text);
    else
        define(generator, result, "repeat(%s, repeats=%d, axis=%d)", x.name, (int)repeats[axis],
               spell_axis(generator, axis, x.rank));
    return true;
}

/* Indices that are within an axis of that length. */
static Value indices_within(Generator *generator, Value like, int64_t length) {
    Value any = partner(generator, with_dtype(like, DP_INT32));
    return define(generator, any, "floor_mod(%s, %d)", any.name, (int)length);
}

bool write_lookup(Generator *generator, Value x) {
    if (!x.rank || !count_of(x))
        return false;
    int axis = below(generator, x.rank);
    Value result = x;
    result.dims[axis] = 1 + below(generator, x.dims[axis]);
    if (one_in(generator, 2)) {
        Value indices =
            partner(generator, (Value){.dtype = DP_INT32, .rank = 1, .dims = {result.dims[axis]}});
        define(generator, result, "take(%s, %s, axis=%d, mode=\"%s\")", x.name, indices.name, axis,
               ANY_OF(generator, "clip", "wrap"));
        return true;
    }
    Value indices = indices_within(generator, result, x.dims[axis]);
    if (x.dtype == DP_BOOL || one_in(generator, 2)) {
        define(generator, result, "gather(%s, %s, axis=%d)", x.name, indices.name, axis);
        return true;
    }
    Value updates = partner(generator, result);
    define(generator, rounded(x, updates),
           "scatter_elements(%s, %s, %s, axis=%d, reduction=\"%s\")", x.name, indices.name,
           updates.name, axis, dtype_is_half(x.dtype) ? "max" : ANY_OF(generator, "add", "max"));
    return true;
}

Value new_view(Generator *generator, Value like, bool is_weight, double bound) {
    int axis = below(generator, like.rank);
    int kind = below(generator, 5);
    Value stored = like;
    like.noise = 0;
    if (kind == 0)
        return define(generator, like, "reverse(%s, axis=%d)",
                      new_input(generator, stored, is_weight, -bound, bound).name, axis);
    if (kind <= 2) {
        stored.dims[axis] = 3 + kind * like.dims[axis];
        return define(generator, like,
                      "strided_slice(%s, begin=[2], end=[-1], strides=[%d], axes=[%d])",
                      new_input(generator, stored, is_weight, -bound, bound).name, kind, axis);
    }
    int other = below(generator, like.rank);
    int64_t axes[HIGHEST_RANK] = {0, 1, 2, 3, 4};
    stored.dims[axis] = like.dims[axes[axis] = other];
    stored.dims[other] = like.dims[axes[other] = axis];
    return define(generator, like, "transpose(%s, axes=%s)",
                  new_input(generator, stored, is_weight, -bound, bound).name,
                  list_text(axes, like.rank).text);
}

Value conform(Generator *generator, Value x, Value like) {
    x = as_float(generator, x, like.dtype);
    if (have_same_shape(x, like))
        return x;
    Value indices = new_input(generator, with_dtype(like, DP_INT32), true, 0, 0);
    like.noise = x.noise;
    return define(generator, like, "take(%s, multiply(%s, 37), mode=\"wrap\")", x.name,
                  indices.name);
}

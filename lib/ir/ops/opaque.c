/* opaque(...) stands for another system's operator that devplan cannot run. It states the types of
 * its results and no computation, so it can be planned and drawn, but not compiled. */
#include "ir/ops/define.h"

static const Stage *add_result(OperatorCall *call, const char *dtype, Integers dims) {
    Shape shape = {0};
    if (!dtype_parse(dtype, &shape.dtype))
        refuse(call, "`%s` is not an element type", dtype);
    for (int axis = 0; axis < dims.count; axis++)
        shape_append(call, &shape,
                     dims.at[axis] == DP_UNKNOWN_SIZE ? expr_fresh_dimension(call->pool)
                                                      : size_of(call, dims.at[axis]));
    require_valid_shape(call, &shape);
    return add_stage(call, (Stage){.kind = STAGE_INPUT, .shape = shape});
}

static void define_opaque(OperatorCall *call) {
    g_auto(GStrv) dtypes = g_strsplit(attribute_string(call, "dtypes", ""), " ", 0);
    Integers ranks = attribute_list(call, "ranks");
    Integers left = attribute_list(call, "shapes");
    require_attribute(call, "kind");
    if (g_strv_length(dtypes) != (guint)ranks.count)
        refuse(call, "dtypes and ranks must each have an entry for every result");
    const Stage **results = ARENA_NEW(&call->formula->arena, const Stage *, ranks.count);
    for (int i = 0; i < ranks.count && !call->error; i++) {
        int rank = (int)in_range(call, "ranks", ranks.at[i], 0, left.count);
        results[i] = add_result(call, dtypes[i], (Integers){rank, left.at});
        left = (Integers){left.count - rank, rank ? left.at + rank : left.at};
    }
    if (call->error)
        return;
    if (ranks.count == 1)
        set_result(call, results[0]);
    else
        set_tuple_result(call, ranks.count, results);
}

enum { MOST_OPERANDS = 1 << 24 };

const Operator OPAQUE_OPERATOR = {"opaque", MOST_OPERANDS, define_opaque,
                                  ATTRIBUTES({"kind", ATTR_STRING}, {"reason", ATTR_STRING},
                                             {"dtypes", ATTR_STRING}, {"ranks", ATTR_LIST},
                                             {"shapes", ATTR_LIST}),
                                  .optional_operands = MOST_OPERANDS};

/* Operators that give the same elements another shape. They move no data. */
#include "ir/formula/sizes.h"
#include "ir/ops/define.h"

/* What an entry of `newshape` may stand for. */
enum { COPY_ONE = 0, INFER = -1, COPY_REST = -2, MERGE_TWO = -3, SPLIT_ONE = -4 };

static int find_dimension(const Shape *shape, const Expr *dim) {
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] == dim)
            return axis;
    return -1;
}

/* Whether a size is made of dimensions of `from`. It is then no code: it is 0 only if `from` is
 * empty, and means 0. */
static bool is_literal(OperatorCall *call, const Expr *size, const Shape *from) {
    return !expr_is_constant(size) &&
           (find_dimension(from, size) >= 0 ||
            (size->bounds.low >= 0 && size_cancel(shape_count(call->pool, from), size)));
}

/* The dimension that, with those of `known`, holds the elements of `from`. Cancelling shared
 * factors keeps it simple, and gives an answer even where one of them is 0.
 * Also demands that `known` be a valid shape. */
static const Expr *missing_dimension(OperatorCall *call, const Shape *from, const Shape *known) {
    Shape above = *from;
    Shape below = *known;
    for (int axis = 0; axis < below.rank; axis++) {
        int match = find_dimension(&above, below.dims[axis]);
        if (match >= 0)
            above.dims[match] = below.dims[axis] = size_of(call, 1);
    }
    const Expr *count = shape_count(call->pool, &above);
    for (int axis = 0; axis < below.rank; axis++) {
        const Expr *left =
            below.dims[axis]->bounds.low >= 0 ? size_cancel(count, below.dims[axis]) : NULL;
        if (left) {
            count = left;
            below.dims[axis] = size_of(call, 1);
        }
    }
    require_valid_shape(call, &below);
    return divide(count, shape_count(call->pool, &below));
}

static void set_reshaped_result(OperatorCall *call, const Shape *shape) {
    const Stage *x = call->operands[0];
    const Expr *before = shape_count(call->pool, &x->shape);
    const Expr *after = shape_count(call->pool, shape);
    require(call, equal(before, after), before, after, "cannot reshape {} elements into {}");
    set_result(call, add_view(call, x, shape));
}

/* Reshapes to `wanted`, in which one dimension may be INFER, perhaps only at run time. */
static void set_inferred_result(OperatorCall *call, const Shape *wanted) {
    const Shape *from = &call->operands[0]->shape;
    const Expr *inferred[DP_MAX_RANK];
    const Expr *inferred_count = size_of(call, 0);
    Shape shape = *wanted;
    for (int axis = 0; axis < shape.rank; axis++) {
        const Expr *dim = shape.dims[axis];
        inferred[axis] = is_literal(call, dim, from) ? expr_integer(call->pool, DP_BOOL, false)
                                                     : equal_int(dim, INFER);
        inferred_count = plus(inferred_count, expr_cast(inferred[axis], DP_INT64));
        shape.dims[axis] = expr_select(inferred[axis], size_of(call, 1), dim);
    }
    require(call, at_most_int(inferred_count, 1), inferred_count, NULL,
            "only one dimension can be -1, not {}");
    const Expr *missing = missing_dimension(call, from, &shape);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = expr_select(inferred[axis], missing, wanted->dims[axis]);
    set_reshaped_result(call, &shape);
}

/* The operand's dimension at `*next`, which then moves on. */
static const Expr *take_dimension(OperatorCall *call, int *next) {
    const Shape *from = &call->operands[0]->shape;
    if (*next < from->rank)
        return from->dims[(*next)++];
    refuse(call, "newshape refers to more than the operand's %d dimensions", from->rank);
    return size_of(call, 1);
}

static void split_dimension(OperatorCall *call, Shape *shape, const Expr *whole,
                            const int64_t parts[2]) {
    const Expr *first = size_of(call, parts[0]);
    const Expr *second = size_of(call, parts[1]);
    if (parts[0] == INFER && parts[1] == INFER)
        refuse(call, "only one of the two sizes after -4 can be -1");
    shape_append(call, shape, parts[0] == INFER ? divide(whole, second) : first);
    shape_append(call, shape, parts[1] == INFER ? divide(whole, first) : second);
}

static void define_reshape(OperatorCall *call) {
    require_attribute(call, "newshape");
    Integers codes = attribute_list(call, "newshape");
    bool allows_zero = attribute_flag(call, "allowzero", false);
    const Shape *from = &call->operands[0]->shape;
    Shape shape = {0};
    int next = 0;
    for (int i = 0; i < codes.count; i++) {
        int64_t code = codes.at[i];
        if (code == COPY_ONE && !allows_zero) {
            shape_append(call, &shape, take_dimension(call, &next));
        } else if (code >= INFER) {
            shape_append(call, &shape, size_of(call, code));
            next++;
        } else if (code == COPY_REST) {
            shape_extend(call, &shape, from, next, from->rank);
            next = from->rank;
        } else if (code == MERGE_TWO) {
            const Expr *first = take_dimension(call, &next);
            shape_append(call, &shape, times(first, take_dimension(call, &next)));
        } else if (code == SPLIT_ONE && i + 2 < codes.count) {
            split_dimension(call, &shape, take_dimension(call, &next), &codes.at[i + 1]);
            i += 2;
        } else {
            refuse(call, "newshape cannot hold %" PRId64 " at position %d", code, i);
        }
    }
    set_inferred_result(call, &shape);
}

static void define_dynamic_reshape(OperatorCall *call) {
    const Shape *from = &call->operands[0]->shape;
    Shape shape = read_sizes(call, 1);
    int copying = attribute_flag(call, "allowzero", false) ? 0 : MIN(shape.rank, from->rank);
    for (int axis = 0; axis < copying; axis++) {
        const Expr *size = shape.dims[axis];
        if (!is_literal(call, size, from))
            shape.dims[axis] = expr_select(equal_int(size, COPY_ONE), from->dims[axis], size);
    }
    set_inferred_result(call, &shape);
}

/* `newshape` repeats what is known of the shape operand. */
static void define_reshape_tensor(OperatorCall *call) {
    Shape shape = read_sizes(call, 1);
    Integers stated = attribute_list(call, "newshape");
    for (int axis = 0; stated.count == shape.rank && axis < shape.rank; axis++)
        if (stated.at[axis] > 0)
            shape.dims[axis] = require_same(call, shape.dims[axis], size_of(call, stated.at[axis]),
                                            "the shape operand and newshape");
    require_valid_shape(call, &shape);
    set_reshaped_result(call, &shape);
}

/* A place between dimensions, from 0 to `rank`. */
static int attribute_boundary(OperatorCall *call, const char *name, int fallback, int rank) {
    int place = (int)in_range(call, name, attribute_integer(call, name, fallback), -rank, rank);
    return place < 0 ? place + rank : place;
}

static void define_reshape_like(OperatorCall *call) {
    const Shape *from = &call->operands[0]->shape;
    const Shape *like = &call->operands[1]->shape;
    Shape shape = {0};
    shape_extend(call, &shape, from, 0, attribute_boundary(call, "lhs_begin", 0, from->rank));
    shape_extend(call, &shape, like, attribute_boundary(call, "rhs_begin", 0, like->rank),
                 attribute_boundary(call, "rhs_end", like->rank, like->rank));
    shape_extend(call, &shape, from, attribute_boundary(call, "lhs_end", from->rank, from->rank),
                 from->rank);
    set_reshaped_result(call, &shape);
}

static AxisSet unit_axes(OperatorCall *call, const Shape *shape) {
    AxisSet axes = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!expr_is_constant(shape->dims[axis]))
            refuse(call, "the attribute 'axis' is needed, as dimension %d is unknown", axis);
        if (expr_is(shape->dims[axis], 1))
            axes |= axis_bit(axis);
    }
    return axes;
}

static void define_squeeze(OperatorCall *call) {
    const Stage *x = call->operands[0];
    AxisSet axes = attribute_find(call, "axis")
                       ? axis_set(call, attribute_list(call, "axis"), x->shape.rank)
                       : unit_axes(call, &x->shape);
    Shape shape = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        const Expr *dim = x->shape.dims[axis];
        if (has_axis(axes, axis))
            require(call, equal_int(dim, 1), dim, NULL, "axis %d has size {}, not 1", axis);
        else
            shape_append(call, &shape, dim);
    }
    set_result(call, add_view(call, x, &shape));
}

static void define_expand_dims(OperatorCall *call) {
    const Stage *x = call->operands[0];
    require_attribute(call, "axis");
    int axis = attribute_axis(call, 0, x->shape.rank + 1);
    int64_t added =
        in_range(call, "num_newaxis", attribute_integer(call, "num_newaxis", 1), 0, DP_MAX_RANK);
    Shape shape = {0};
    shape_extend(call, &shape, &x->shape, 0, axis);
    for (int64_t i = 0; i < added; i++)
        shape_append(call, &shape, size_of(call, 1));
    shape_extend(call, &shape, &x->shape, axis, x->shape.rank);
    set_result(call, add_view(call, x, &shape));
}

static void define_batch_flatten(OperatorCall *call) {
    const Stage *x = call->operands[0];
    if (!require_rank_at_least(call, 0, 1))
        return;
    const Expr *rest = shape_product(call->pool, &x->shape, 1, x->shape.rank);
    set_result(call, add_view(call, x, &(Shape){.rank = 2, .dims = {x->shape.dims[0], rest}}));
}

static const AttributeSpec RESHAPE[] = {{"newshape", ATTR_LIST}, {"allowzero", ATTR_BOOL}, {0}};
static const AttributeSpec RESHAPE_LIKE[] = {{"lhs_begin", ATTR_INTEGER},
                                             {"lhs_end", ATTR_INTEGER},
                                             {"rhs_begin", ATTR_INTEGER},
                                             {"rhs_end", ATTR_INTEGER},
                                             {0}};

static const Operator OPERATORS[] = {
    {"dyn.reshape", 2, define_dynamic_reshape, RESHAPE, .host_operands = OPERAND(1)},
    {"expand_dims", 1, define_expand_dims,
     .attributes = ATTRIBUTES({"axis", ATTR_INTEGER}, {"num_newaxis", ATTR_INTEGER})},
    {"nn.batch_flatten", 1, .define = define_batch_flatten},
    {"reshape", 1, define_reshape, .attributes = RESHAPE},
    {"reshape_like", 2, define_reshape_like, .attributes = RESHAPE_LIKE},
    {"squeeze", 1, define_squeeze, .attributes = ATTRIBUTES({"axis", ATTR_LIST})},
    {"vm.reshape_tensor", 2, define_reshape_tensor, RESHAPE, .host_operands = OPERAND(1)},
};

const OperatorFamily RESHAPE_FAMILY = {OPERATORS, G_N_ELEMENTS(OPERATORS)};

/* Padding. A negative width crops, and what is cropped supplies no padding. */
#include "ir/formula/elementary.h"
#include "ir/ops/define.h"

typedef enum { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP } PadMode;

enum { BEFORE, AFTER, SIDES };

/* Brings back an index that is up to `width` outside an axis. */
static const Expr *fold_inside(OperatorCall *call, PadMode mode, const Expr *index,
                               const Expr *extent, const Expr *width) {
    const Expr *last = minus_int(extent, 1);
    const Expr *needed = mode == PAD_REFLECT ? width : size_of(call, 0);
    require(call, bit_or(at_most_int(width, 0), at_most(needed, last)), extent, width,
            "an axis of size {} is too short to supply {} elements of padding");
    if (mode == PAD_EDGE)
        return clamp(index, size_of(call, 0), last);
    if (mode == PAD_WRAP)
        return floor_remainder(modulo(index, extent), extent);
    return minus(last, math_abs(minus(last, math_abs(index))));
}

/* The width at a flat position of the table, which is an operand if the host reads one. */
static const Expr *width_at(OperatorCall *call, int position) {
    return call->op->host_operands ? read_size(call, call->operands[1], position)
                                   : size_of(call, attribute_list(call, "pad_width").at[position]);
}

/* The constant is the last operand. */
static void set_padded_result(OperatorCall *call) {
    static const char *const MODES[] = {"constant", "edge", "reflect", "wrap", NULL};
    PadMode mode = (PadMode)attribute_choice(call, "pad_mode", MODES);
    const Stage *x = call->operands[0];
    Shape shape = x->shape;
    Position position = {0};
    const Expr *inside = expr_integer(call->pool, DP_BOOL, true);
    for (int axis = 0; axis < shape.rank; axis++) {
        const Expr *before = width_at(call, SIDES * axis + BEFORE);
        const Expr *after = width_at(call, SIDES * axis + AFTER);
        const Expr *width = maximum(before, after);
        require(call,
                bit_and(at_least_int(minimum(before, after), -INT32_MAX),
                        at_most_int(width, INT32_MAX)),
                before, after, "the widths {} and {} are out of range");
        const Expr *extent = x->shape.dims[axis];
        const Expr *index = minus(call->axes.at[axis], before);
        bool grows = !expr_is(greater_int(width, 0), false);
        if (grows && mode == PAD_CONSTANT) {
            inside = bit_and(inside, within(index, extent));
        } else if (grows) {
            const Expr *shift = minimum_int(before, 0);
            const Expr *left = plus(extent, plus(shift, minimum_int(after, 0)));
            index = minus(fold_inside(call, mode, plus(index, shift), left, width), shift);
        }
        position.at[axis] = index;
        shape.dims[axis] = plus(extent, plus(before, after));
    }
    require_valid_shape(call, &shape);
    set_map_result(call, &shape,
                   expr_when(inside, stage_load(x, &position),
                             scalar_operand(call, call->operand_count - 1, shape.dtype)));
}

static void define_pad(OperatorCall *call) {
    int rank = call->operands[0]->shape.rank;
    if (attribute_list(call, "pad_width").count == SIDES * rank)
        set_padded_result(call);
    else
        refuse(call, "pad_width must hold two numbers for each of the %d axes", rank);
}

static void define_dynamic_pad(OperatorCall *call) {
    int rank = call->operands[0]->shape.rank;
    const Expr *const *dims = call->operands[1]->shape.dims;
    if (require_dtype(call, 1, INTEGERS) && require_rank(call, 1, 2) &&
        require(call, bit_and(equal_int(dims[0], rank), equal_int(dims[1], SIDES)), dims[0],
                dims[1], "the widths must have the shape (%d, 2), not ({}, {})", rank))
        set_padded_result(call);
}

static const Operator OPERATORS[] = {
    {"dyn.nn.pad", 3, define_dynamic_pad, ATTRIBUTES({"pad_mode", ATTR_STRING}),
     .host_operands = OPERAND(1)},
    {"nn.pad", 2, define_pad,
     .attributes = ATTRIBUTES({"pad_width", ATTR_LIST}, {"pad_mode", ATTR_STRING})},
};

const OperatorFamily PAD_FAMILY = {OPERATORS, G_N_ELEMENTS(OPERATORS)};

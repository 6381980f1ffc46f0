/* Explicit memory, as Relay has it after memory planning. Storage is a vector of bytes. Tensors are
 * immutable here and nothing writes into one afterwards, so what is allocated reads as zeros. */
#include "ir/ops/define.h"

/* (size, alignment), or (size, shape, alignment). Every allocation is aligned enough. */
static void define_alloc_storage(OperatorCall *call) {
    Shape shape = {DP_UINT8, 1, {read_scalar(call, 0)}};
    if (require_valid_shape(call, &shape))
        set_map_result(call, &shape, expr_integer(call->pool, DP_UINT8, 0));
}

/* (storage, offset, shape) */
static void define_alloc_tensor(OperatorCall *call) {
    const Shape *storage = &call->operands[0]->shape;
    if (storage->dtype != DP_UINT8 || storage->rank != 1) {
        refuse(call, "operand 1 must be storage from memory.alloc_storage");
        return;
    }
    const Expr *offset = read_scalar(call, 1);
    Shape shape = read_sizes(call, 2);
    const char *stated = attribute_find(call, "assert_shape") ? "assert_shape" : "const_shape";
    if (attribute_list(call, stated).count) {
        Shape known = shape_of_list(call, attribute_list(call, stated));
        if (known.rank != shape.rank)
            refuse(call, "%s has %d dimensions, but the shape has %d", stated, known.rank,
                   shape.rank);
        for (int axis = 0; axis < MIN(known.rank, shape.rank); axis++)
            shape.dims[axis] = require_same(call, shape.dims[axis], known.dims[axis],
                                            "the stated and the given dimensions");
    }
    shape.dtype = attribute_dtype(call, "dtype", DP_FLOAT32);
    if (!require_valid_shape(call, &shape))
        return;
    const Expr *bytes =
        times_int(shape_count(call->pool, &shape), (int64_t)dp_dtype_size(shape.dtype));
    require(call, bit_and(at_least_int(offset, 0), at_most(offset, minus(storage->dims[0], bytes))),
            bytes, offset, "{} bytes at offset {} do not fit the storage");
    set_map_result(call, &shape, expr_integer(call->pool, shape.dtype, 0));
}

static const Operator OPERATORS[] = {
    {"memory.alloc_storage", 3, define_alloc_storage, ATTRIBUTES({"dtype", ATTR_STRING}),
     .host_operands = OPERAND(0) | OPERAND(1) | OPERAND(2), .optional_operands = 1},
    {"memory.alloc_tensor", 3, define_alloc_tensor,
     ATTRIBUTES({"dtype", ATTR_STRING}, {"assert_shape", ATTR_LIST}, {"const_shape", ATTR_LIST}),
     .host_operands = OPERAND(1) | OPERAND(2)},
};

const OperatorFamily STORAGE_FAMILY = {OPERATORS, G_N_ELEMENTS(OPERATORS)};

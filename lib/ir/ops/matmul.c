/* Matrix multiplication. Axes before the last two are a batch, and broadcast. */
#include "ir/ops/define.h"

enum { BIAS = 2 };

/* The left or the right operand. */
typedef struct {
    const Stage *stage;
    Shape batch;
    int summed; /* the axis that is summed over */
    int kept;   /* the axis that the result keeps; negative for a vector */
} MatmulOperand;

static MatmulOperand factor_of(const Stage *stage, bool sums_last_axis) {
    int last = stage->shape.rank - 1;
    MatmulOperand factor = {stage, stage->shape, sums_last_axis ? last : last - 1,
                            sums_last_axis ? last - 1 : last};
    factor.batch.rank = MAX(last - 1, 0);
    return factor;
}

/* Appends the axis that the factor keeps to `shape`, and returns the factor's part of a term. */
static const Expr *factor_element(OperatorCall *call, const MatmulOperand *factor,
                                  const Shape *batch, const Expr *step, Shape *shape) {
    Position position = broadcast_position(call, &factor->batch, batch);
    position.at[factor->summed] = step;
    if (factor->kept >= 0) {
        position.at[factor->kept] = call->axes.at[shape->rank];
        shape_append(call, shape, factor->stage->shape.dims[factor->kept]);
    }
    return stage_load(factor->stage, &position);
}

/* Adds the optional third operand, which must broadcast to `shape`, before `sum` is rounded. */
static const Expr *with_bias(OperatorCall *call, const Shape *shape, const Expr *sum) {
    if (call->operand_count <= BIAS)
        return sum;
    const Stage *bias = call->operands[BIAS];
    int missing = shape->rank - bias->shape.rank;
    if (missing < 0)
        refuse(call, "the bias has more dimensions than the result");
    for (int axis = 0; axis < bias->shape.rank && !call->error; axis++) {
        const Expr *from = bias->shape.dims[axis];
        const Expr *to = shape->dims[missing + axis];
        require(call, bit_or(equal(from, to), equal_int(from, 1)), from, to,
                "cannot broadcast the bias from size {} to {}");
    }
    if (!require_same_dtype(call, 0, BIAS))
        return sum;
    return plus(sum, expr_cast(element_broadcast(call, bias, shape), sum->dtype));
}

static void set_matmul_result(OperatorCall *call, bool transpose_a, bool transpose_b) {
    DpDType dtype = accumulator_dtype(call);
    MatmulOperand a = factor_of(call->operands[0], !transpose_a);
    MatmulOperand b = factor_of(call->operands[1], transpose_b);
    const Expr *depth = require_same(call, a.stage->shape.dims[a.summed],
                                     b.stage->shape.dims[b.summed], "the summed sizes");
    const Attribute *units = attribute_find(call, "units");
    if (units)
        require_same(call, size_of(call, units->integer), b.stage->shape.dims[b.kept],
                     "units and the weight's size");
    Shape batch = broadcast_shapes(call, &a.batch, &b.batch);
    Shape shape = batch;
    const Expr *step = fresh_index(call);
    const Expr *left = expr_cast(factor_element(call, &a, &batch, step, &shape), dtype);
    const Expr *right = expr_cast(factor_element(call, &b, &batch, step, &shape), dtype);
    const Expr *sum = expr_reduce(EXPR_ADD, step, depth, times(left, right));
    set_map_result(call, &shape, with_bias(call, &shape, sum));
    DpDType factor_dtype = attribute_dtype(call, "factor_dtype", dtype);
    if (call->error)
        return;
    Stage *result = call->formula->stages->pdata[call->results[0]->number];
    result->may_round_left = attribute_flag(call, "may_round_data", false);
    if (factor_dtype != dtype)
        result->factor_dtype = factor_dtype;
}

static void define_dense(OperatorCall *call) {
    if (require_rank_at_least(call, 0, 1) && require_rank(call, 1, 2))
        set_matmul_result(call, false, true);
}

static void define_matmul(OperatorCall *call) {
    if (require_rank_at_least(call, 0, 2) && require_rank_at_least(call, 1, 2))
        set_matmul_result(call, attribute_flag(call, "transpose_a", false),
                          attribute_flag(call, "transpose_b", false));
}

static void define_batch_matmul(OperatorCall *call) {
    if (require_rank(call, 0, 3) && require_rank(call, 1, 3))
        define_matmul(call);
}

static const AttributeSpec BATCH_MATMUL[] = {
    {"out_dtype", ATTR_STRING}, {"transpose_a", ATTR_BOOL}, {"transpose_b", ATTR_BOOL}, {0}};
static const AttributeSpec DENSE[] = {{"units", ATTR_INTEGER},
                                      {"out_dtype", ATTR_STRING},
                                      {"may_round_data", ATTR_BOOL},
                                      {"factor_dtype", ATTR_STRING},
                                      {0}};
static const AttributeSpec MATMUL[] = {{"units", ATTR_INTEGER},
                                       {"out_dtype", ATTR_STRING},
                                       {"may_round_data", ATTR_BOOL},
                                       {"transpose_a", ATTR_BOOL},
                                       {"transpose_b", ATTR_BOOL},
                                       {"factor_dtype", ATTR_STRING},
                                       {0}};

static const Operator OPERATORS[] = {
    {"nn.batch_matmul", 2, define_batch_matmul, .attributes = BATCH_MATMUL},
    {"nn.dense", 3, define_dense, DENSE, .optional_operands = 1},
    {"nn.matmul", 3, define_matmul, MATMUL, .optional_operands = 1},
};

const OperatorFamily MATMUL_FAMILY = {OPERATORS, G_N_ELEMENTS(OPERATORS)};

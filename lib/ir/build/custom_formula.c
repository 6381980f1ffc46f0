/* The formula language for embedders. The built-in operators are trusted to get types and bounds
 * right; here every step is checked. */
#include "ir/build/custom.h"
#include "ir/ops/define.h"

/* Walks over expressions recurse. */
enum { MAX_EXPR_DEPTH = 200 };

typedef struct {
    const Expr *expr;
    uint32_t depth;
} CheckedExpr;

struct DpFormula {
    OperatorCall *call;
    GArray *terms;  /* a DpExpr is 1 + an index of this */
    uint32_t depth; /* of the deepest term taken since the last was made */
    bool has_shape;
    Shape shape;
    const Expr *extents[MAX_INDICES]; /* of the loop variables that may be used */
};

static const struct {
    const char *name;
    ExprKind kind;
    unsigned dtypes;
    bool combines;
} BINARY[] = {
    [DP_BINARY_ADD] = {"add", EXPR_ADD, NUMBERS, true},
    [DP_BINARY_SUBTRACT] = {"subtract", EXPR_SUBTRACT, NUMBERS, false},
    [DP_BINARY_MULTIPLY] = {"multiply", EXPR_MULTIPLY, NUMBERS, true},
    [DP_BINARY_DIVIDE] = {"divide", EXPR_DIVIDE, NUMBERS, false},
    [DP_BINARY_MINIMUM] = {"minimum", EXPR_MINIMUM, NUMBERS, true},
    [DP_BINARY_MAXIMUM] = {"maximum", EXPR_MAXIMUM, NUMBERS, true},
    [DP_BINARY_REMAINDER] = {"remainder", EXPR_REMAINDER, INTEGERS, false},
    [DP_BINARY_POWER] = {"power", EXPR_POWER, FLOATS, false},
    [DP_BINARY_AND] = {"and", EXPR_AND, BITS, true},
    [DP_BINARY_OR] = {"or", EXPR_OR, BITS, true},
    [DP_BINARY_XOR] = {"xor", EXPR_XOR, BITS, false},
    [DP_BINARY_EQUAL] = {"equal", EXPR_EQUAL, NUMBERS | BOOLS, false},
    [DP_BINARY_LESS] = {"less", EXPR_LESS, NUMBERS, false},
    [DP_BINARY_LESS_EQUAL] = {"less or equal", EXPR_LESS_EQUAL, NUMBERS, false},
};

static bool is_sound(const DpFormula *formula) {
    return !formula->call->error;
}

static DpExpr make(DpFormula *formula, const Expr *expr) {
    CheckedExpr term = {expr, formula->depth + 1};
    formula->depth = 0;
    if (term.depth > MAX_EXPR_DEPTH)
        refuse(formula->call, "an expression nests more than %d deep", MAX_EXPR_DEPTH);
    if (!is_sound(formula))
        return 0;
    g_array_append_val(formula->terms, term);
    return formula->terms->len;
}

/* This and the other `take` functions give NULL once the call has been refused. */
static const Expr *take(DpFormula *formula, DpExpr handle) {
    if (handle == 0 || handle > formula->terms->len)
        refuse(formula->call, "%u is not an expression of this formula", handle);
    if (!is_sound(formula))
        return NULL;
    CheckedExpr term = g_array_index(formula->terms, CheckedExpr, handle - 1);
    formula->depth = MAX(formula->depth, term.depth);
    return term.expr;
}

static const Expr *take_typed(DpFormula *formula, DpExpr handle, DpDType dtype, const char *what) {
    const Expr *expr = take(formula, handle);
    if (expr && expr->dtype != dtype)
        refuse(formula->call, "%s must be %s, not %s", what, dp_dtype_name(dtype),
               dp_dtype_name(expr->dtype));
    return is_sound(formula) ? expr : NULL;
}

static const Expr *take_size(DpFormula *formula, DpExpr handle, DpDType dtype, const char *what) {
    const Expr *expr = take_typed(formula, handle, dtype, what);
    if (expr && !expr->is_size)
        refuse(formula->call, "%s may depend only on constants, dimensions and host elements",
               what);
    return is_sound(formula) ? expr : NULL;
}

static const Expr *take_for(DpFormula *formula, DpExpr handle, DpBinary operation) {
    const Expr *expr = take(formula, handle);
    if ((size_t)operation >= G_N_ELEMENTS(BINARY))
        refuse(formula->call, "%d is not a DpBinary", (int)operation);
    else if (expr && !(BINARY[operation].dtypes & 1U << dtype_class(expr->dtype)))
        refuse(formula->call, "%s does not apply to %s", BINARY[operation].name,
               dp_dtype_name(expr->dtype));
    return is_sound(formula) ? expr : NULL;
}

static const Stage *take_operand(DpFormula *formula, uint32_t operand) {
    if (operand >= (uint32_t)formula->call->operand_count)
        refuse(formula->call, "there is no operand of index %u", operand);
    return is_sound(formula) ? formula->call->operands[operand] : NULL;
}

static bool is_on_host(const DpFormula *formula, uint32_t operand) {
    return formula->call->op->host_operands & OPERAND(operand);
}

static bool check_dtype(DpFormula *formula, DpDType dtype) {
    if (!dp_dtype_name(dtype))
        refuse(formula->call, "%d is not an element type", (int)dtype);
    return is_sound(formula);
}

static bool check_axis(DpFormula *formula, const Shape *shape, size_t axis) {
    if (axis >= (size_t)shape->rank)
        refuse(formula->call, "there is no axis %zu in a tensor of rank %d", axis, shape->rank);
    return is_sound(formula);
}

size_t dp_formula_rank(DpFormula *formula, uint32_t operand) {
    const Stage *stage = take_operand(formula, operand);
    return stage ? (size_t)stage->shape.rank : 0;
}

DpDType dp_formula_dtype(DpFormula *formula, uint32_t operand) {
    const Stage *stage = take_operand(formula, operand);
    return stage ? stage->shape.dtype : DP_BOOL;
}

double dp_formula_attribute(DpFormula *formula, const char *name, double fallback) {
    if (name && operator_attribute(formula->call->op, name))
        return attribute_real(formula->call, name, fallback);
    refuse(formula->call, "the attribute '%s' was never declared", name ? name : "");
    return fallback;
}

static void set_shape(DpFormula *formula, const Shape *shape) {
    if (formula->has_shape)
        refuse(formula->call, "the shape is set twice");
    formula->has_shape = true;
    formula->shape = *shape;
    for (int axis = 0; axis < shape->rank; axis++)
        formula->extents[axis] = shape->dims[axis];
}

void dp_formula_set_shape(DpFormula *formula, size_t rank, const DpExpr *dims) {
    Shape shape = {0};
    for (size_t axis = 0; axis < rank && is_sound(formula); axis++) {
        const Expr *dim = take_size(formula, dims ? dims[axis] : 0, DP_INT64, "a dimension");
        if (dim)
            shape_append(formula->call, &shape, dim);
    }
    if (require_valid_shape(formula->call, &shape))
        set_shape(formula, &shape);
}

void dp_formula_set_shape_like(DpFormula *formula, uint32_t operand) {
    const Stage *stage = take_operand(formula, operand);
    if (stage)
        set_shape(formula, &stage->shape);
}

DpExpr dp_formula_refuse(DpFormula *formula, const char *message) {
    refuse(formula->call, "%s", message ? message : "it refuses these operands");
    return 0;
}

void dp_formula_require(DpFormula *formula, DpExpr condition, const char *message) {
    const Expr *holds = take_size(formula, condition, DP_BOOL, "a requirement");
    if (holds)
        require(formula->call, holds, NULL, NULL, "%s", message ? message : "a requirement fails");
}

DpExpr dp_expr_integer(DpFormula *formula, DpDType dtype, int64_t value) {
    return check_dtype(formula, dtype)
               ? make(formula, expr_integer(formula->call->pool, dtype, value))
               : 0;
}

DpExpr dp_expr_real(DpFormula *formula, DpDType dtype, double value) {
    return check_dtype(formula, dtype) ? make(formula, expr_real(formula->call->pool, dtype, value))
                                       : 0;
}

DpExpr dp_expr_dim(DpFormula *formula, uint32_t operand, size_t axis) {
    const Stage *stage = take_operand(formula, operand);
    return stage && check_axis(formula, &stage->shape, axis)
               ? make(formula, stage->shape.dims[axis])
               : 0;
}

DpExpr dp_expr_host_element(DpFormula *formula, uint32_t operand, uint32_t position) {
    OperatorCall *call = formula->call;
    const Stage *stage = take_operand(formula, operand);
    if (!stage)
        return 0;
    if (!is_on_host(formula, operand))
        refuse(call, "operand %u is not declared a host operand", operand + 1);
    const Expr *count = shape_count(call->pool, &stage->shape);
    if (!require_dtype(call, (int)operand, INTEGERS) ||
        !require(call, greater_int(count, position), count, NULL,
                 "operand %u has {} elements, so none at position %u", operand + 1, position))
        return 0;
    return make(formula, read_size(call, stage, position));
}

DpExpr dp_expr_index(DpFormula *formula, size_t axis) {
    if (!formula->has_shape)
        refuse(formula->call, "the shape must be set before its indices are used");
    return check_axis(formula, &formula->shape, axis) ? make(formula, formula->call->axes.at[axis])
                                                      : 0;
}

DpExpr dp_expr_load(DpFormula *formula, uint32_t operand, size_t rank, const DpExpr *indices) {
    OperatorCall *call = formula->call;
    const Stage *stage = take_operand(formula, operand);
    if (!stage || !require_rank(call, (int)operand, (int)MIN(rank, INT_MAX)))
        return 0;
    if (is_on_host(formula, operand))
        refuse(call, "operand %u is on the host, so a kernel cannot load from it", operand + 1);
    Position position = {0};
    const Expr *inside = expr_integer(call->pool, DP_BOOL, true);
    for (size_t axis = 0; axis < rank; axis++) {
        const Expr *index = take_typed(formula, indices ? indices[axis] : 0, DP_INT64, "an index");
        const Expr *dim = stage->shape.dims[axis];
        if (!index)
            return 0;
        position.at[axis] = index;
        if (index->kind != EXPR_INDEX || formula->extents[index->value] != dim)
            inside = bit_and(inside, within(index, dim));
    }
    const Expr *load = stage_load(stage, &position);
    return make(formula, expr_when(inside, load, int_like(load, 0)));
}

DpExpr dp_expr_unary(DpFormula *formula, DpUnary function, DpExpr x) {
    static const ExprKind KINDS[] = {
        [DP_UNARY_SQRT] = EXPR_SQRT, [DP_UNARY_EXP] = EXPR_EXP,         [DP_UNARY_LOG] = EXPR_LOG,
        [DP_UNARY_TANH] = EXPR_TANH, [DP_UNARY_SIGMOID] = EXPR_SIGMOID, [DP_UNARY_ERF] = EXPR_ERF,
        [DP_UNARY_SIN] = EXPR_SIN,   [DP_UNARY_COS] = EXPR_COS};
    const Expr *argument = take(formula, x);
    if (!argument)
        return 0;
    if ((size_t)function >= G_N_ELEMENTS(KINDS) || !dtype_is_float(argument->dtype))
        return dp_formula_refuse(formula, "dp_expr_unary takes a DpUnary and a float");
    return make(formula, expr_unary(KINDS[function], argument));
}

DpExpr dp_expr_binary(DpFormula *formula, DpBinary operation, DpExpr a, DpExpr b) {
    const Expr *left = take_for(formula, a, operation);
    const Expr *right = left ? take_typed(formula, b, left->dtype, "the right side") : NULL;
    return right ? make(formula, expr_binary(BINARY[operation].kind, left, right)) : 0;
}

DpExpr dp_expr_select(DpFormula *formula, DpExpr condition, DpExpr a, DpExpr b) {
    const Expr *test = take_typed(formula, condition, DP_BOOL, "a condition");
    const Expr *first = take(formula, a);
    const Expr *second = first ? take_typed(formula, b, first->dtype, "the second choice") : NULL;
    return second ? make(formula, expr_select(test, first, second)) : 0;
}

DpExpr dp_expr_cast(DpFormula *formula, DpExpr x, DpDType dtype) {
    const Expr *value = take(formula, x);
    return check_dtype(formula, dtype) ? make(formula, expr_cast(value, dtype)) : 0;
}

/* Lowering needs loop variables of its own as well. */
enum { MAX_COUNTERS = 16 };

DpExpr dp_expr_counter(DpFormula *formula, DpExpr extent) {
    OperatorCall *call = formula->call;
    const Expr *size = take_size(formula, extent, DP_INT64, "an extent");
    if (call->next_index == DP_MAX_RANK + MAX_COUNTERS)
        refuse(call, "a definition may take at most %d counters", MAX_COUNTERS);
    if (!size || !require(call, at_least_int(size, 0), size, NULL, "an extent would be {}"))
        return 0;
    const Expr *counter = fresh_index(call);
    formula->extents[counter->value] = size;
    return make(formula, counter);
}

DpExpr dp_expr_reduce(DpFormula *formula, DpBinary combiner, DpExpr counter, DpExpr body) {
    const Expr *index = take(formula, counter);
    const Expr *term = take_for(formula, body, combiner);
    if (!index || !term)
        return 0;
    if (!BINARY[combiner].combines)
        refuse(formula->call, "%s cannot combine a reduction", BINARY[combiner].name);
    if (index->kind != EXPR_INDEX || index->value < DP_MAX_RANK || !formula->extents[index->value])
        refuse(formula->call, "a reduction needs a counter that no other has used");
    if (!is_sound(formula))
        return 0;
    const Expr *extent = g_steal_pointer(&formula->extents[index->value]);
    return make(formula, expr_reduce(BINARY[combiner].kind, index, extent, term));
}

void custom_define(OperatorCall *call, DpDefinition *definition, void *data) {
    g_autoptr(GArray) terms = g_array_new(FALSE, FALSE, sizeof(CheckedExpr));
    DpFormula formula = {.call = call, .terms = terms};
    const Expr *body = take(&formula, definition(&formula, data));
    if (!formula.has_shape)
        refuse(call, "its definition sets no shape");
    if (body && body->indices >> DP_MAX_RANK)
        refuse(call, "its definition uses a counter outside of that counter's reduction");
    if (body && is_sound(&formula))
        set_map_result(call, &formula.shape, body);
}

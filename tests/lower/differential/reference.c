#include "lower/differential/reference.h"

#include "ir/formula/evaluate.h"
#include "ir/formula/scalar.h"

#include <math.h>

/* Whichever members its type calls for. */
typedef struct Datum {
    Shape shape;
    const void *data;
    struct Datum **parts; /* a tuple's fields, a cell's content, or by node what a closure sees */
    FunctionId function;
} Datum;

typedef struct {
    const DpModule *module;
    ExprPool *pool;
    Arena arena;
    Reference *reference;
} Interpreter;

static Datum *datum_new(Interpreter *interpreter, Datum datum) {
    return arena_copy(&interpreter->arena, &datum, sizeof datum);
}

static Datum *tensor_new(Interpreter *interpreter, DpDType dtype, size_t rank, const int64_t *dims,
                         const void *data) {
    Datum tensor = {.shape = {.dtype = dtype, .rank = (int)rank}};
    size_t count = 1;
    for (size_t axis = 0; axis < rank; axis++) {
        tensor.shape.dims[axis] = expr_size(interpreter->pool, dims[axis]);
        count *= (size_t)dims[axis];
    }
    tensor.data = count ? arena_copy(&interpreter->arena, data, count * dp_dtype_size(dtype)) : "";
    for (size_t i = 0; dtype_is_float(dtype) && i < count; i++) {
        double size = fabs(scalar_to_real(dtype, scalar_load(dtype, data, i)));
        interpreter->reference->peak =
            isnan(size) ? INFINITY : MAX(interpreter->reference->peak, size);
    }
    return datum_new(interpreter, tensor);
}

static Datum *constant_new(Interpreter *interpreter, const Constant *constant) {
    int64_t dims[DP_MAX_RANK];
    for (uint32_t axis = 0; axis < constant->type->count; axis++)
        dims[axis] = type_dim(constant->type, axis);
    return tensor_new(interpreter, constant->type->dtype, constant->type->count, dims,
                      g_bytes_get_data(constant->data, NULL));
}

static Datum *apply_operator(Interpreter *interpreter, const Node *node, Datum **operands,
                             uint32_t count) {
    g_auto(Formula) formula;
    formula_init(&formula, interpreter->pool);
    const Stage **inputs = ARENA_NEW(&formula.arena, const Stage *, count);
    for (uint32_t i = 0; i < count; i++)
        inputs[i] = formula_add(
            &formula,
            (Stage){.kind = STAGE_INPUT, .shape = operands[i]->shape, .data = operands[i]->data});
    OperatorCall call = {.op = node->op,
                         .attributes = node->attributes,
                         .formula = &formula,
                         .operands = inputs,
                         .operand_count = (int)count,
                         .label = node->op->name};
    g_autoptr(Evaluation) evaluation =
        operator_define(&call) ? formula_evaluate(&formula, UINT32_MAX) : NULL;
    interpreter->reference->error =
        g_strdup(evaluation ? evaluation_error(evaluation) : call.error);
    if (interpreter->reference->error)
        return NULL;
    Datum **results = ARENA_NEW(&interpreter->arena, Datum *, call.result_count);
    for (int i = 0; i < call.result_count; i++) {
        const Shape *shape = &call.results[i]->shape;
        const EvaluatedStage *result = evaluation_stage(evaluation, call.results[i]);
        results[i] =
            tensor_new(interpreter, shape->dtype, (size_t)shape->rank, result->dims, result->data);
    }
    return call.returns_tuple ? datum_new(interpreter, (Datum){.parts = results}) : results[0];
}

static Datum *run_block(Interpreter *interpreter, BlockId id, Datum **values);

static Datum *apply_function(Interpreter *interpreter, Datum *callee, Datum *const *arguments) {
    const DpModule *module = interpreter->module;
    const Function *function = module_function(module, callee->function);
    const Block *body = module_block(module, function->body);
    Datum **values = ARENA_NEW(&interpreter->arena, Datum *, module->nodes->len);
    for (NodeId id = 0; callee->parts && id < module->nodes->len; id++)
        values[id] = callee->parts[id];
    for (uint32_t i = 0; i < body->parameter_count; i++)
        values[ids_at(body->nodes, i)] = arguments[i];
    if (function->self != NO_ID)
        values[function->self] = callee;
    return run_block(interpreter, function->body, values);
}

/* That field of each trip's result, one after the other. */
static Datum *stack_new(Interpreter *interpreter, const Type *type, const GPtrArray *yields,
                        uint32_t field) {
    int64_t dims[DP_MAX_RANK] = {yields->len};
    for (uint32_t axis = 1; axis < type->count; axis++)
        dims[axis] = MAX(type_dim(type, axis), 0);
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    for (guint trip = 0; trip < yields->len; trip++) {
        const Datum *slice = ((const Datum *)yields->pdata[trip])->parts[field];
        size_t size = dp_dtype_size(type->dtype);
        for (int axis = 0; axis < slice->shape.rank; axis++)
            size *= (size_t)(dims[axis + 1] = expr_value(slice->shape.dims[axis]));
        g_byte_array_append(bytes, slice->data, (guint)size);
    }
    return tensor_new(interpreter, type->dtype, type->count, dims, bytes->data);
}

static Datum *run_loop(Interpreter *interpreter, const Node *node, Datum **operands) {
    uint32_t states = node->operand_count - LOOP_STATE;
    /* The condition, and then the state. A trip's number takes the condition's place. */
    Datum **carried = operands + LOOP_CONDITION;
    g_autoptr(GPtrArray) yields = g_ptr_array_new();
    for (int64_t trip = 0;
         trip < *(const int64_t *)operands[LOOP_COUNT]->data && *(const bool *)carried[0]->data;
         trip++) {
        carried[0] = tensor_new(interpreter, DP_INT64, 0, NULL, &trip);
        Datum *yield = apply_function(interpreter, operands[LOOP_BODY], carried);
        if (interpreter->reference->error)
            return NULL;
        g_ptr_array_add(yields, yield);
        for (uint32_t i = 0; i <= states; i++)
            carried[i] = yield->parts[i];
    }
    Datum **parts = ARENA_NEW(&interpreter->arena, Datum *, node->type->count);
    for (uint32_t i = 0; i < node->type->count; i++)
        parts[i] = i < states ? carried[1 + i]
                              : stack_new(interpreter, node->type->parts[i], yields, 1 + i);
    return datum_new(interpreter, (Datum){.parts = parts});
}

static Datum *run_node(Interpreter *interpreter, NodeId id, Datum **values) {
    const DpModule *module = interpreter->module;
    const Node *node = module_node(module, id);
    Datum **operands = ARENA_NEW(&interpreter->arena, Datum *, node->operand_count + 1);
    for (uint32_t i = 0; i < node->operand_count; i++)
        operands[i] = values[module_operand(module, id, i)];
    switch (node->kind) {
    case NODE_PARAMETER:
    case NODE_SELF: return values[id];
    case NODE_CONSTANT: return constant_new(interpreter, module_constant(module, node->constant));
    case NODE_GLOBAL:
    case NODE_FUNCTION:
        return datum_new(interpreter, (Datum){.parts = values, .function = node->function});
    case NODE_OPERATOR:
        return node->op->flags & OPERATOR_TAKES_TUPLE
                   ? apply_operator(interpreter, node, operands[0]->parts,
                                    module_node(module, module_operand(module, id, 0))->type->count)
                   : apply_operator(interpreter, node, operands, node->operand_count);
    case NODE_CALL: return apply_function(interpreter, operands[0], operands + 1);
    case NODE_LOOP: return run_loop(interpreter, node, operands);
    case NODE_TUPLE:
    case NODE_CELL: return datum_new(interpreter, (Datum){.parts = operands});
    case NODE_FIELD: return operands[0]->parts[node->field];
    case NODE_CELL_READ: return operands[0]->parts[0];
    case NODE_CELL_WRITE: return operands[0]->parts[0] = operands[1];
    case NODE_SCOPE: return run_block(interpreter, node->first_arm, values);
    case NODE_IF:
        return run_block(interpreter,
                         *(const bool *)operands[0]->data
                             ? node->first_arm
                             : module_block(module, node->first_arm)->next_arm,
                         values);
    default: return operands[0];
    }
}

static Datum *run_block(Interpreter *interpreter, BlockId id, Datum **values) {
    const Block *block = module_block(interpreter->module, id);
    for (uint32_t i = 0; !interpreter->reference->error && i < block->nodes->len; i++)
        values[ids_at(block->nodes, i)] = run_node(interpreter, ids_at(block->nodes, i), values);
    return values[block->result];
}

static void free_tensor(gpointer tensor) {
    dp_tensor_free(tensor);
}

Reference reference_run(const DpModule *module, const DpTensor *const *arguments) {
    Reference reference = {.results = g_ptr_array_new_with_free_func(free_tensor)};
    Interpreter interpreter = {.module = module, .pool = expr_pool_new(), .reference = &reference};
    size_t count = dp_module_parameter_count(module);
    Datum **given = ARENA_NEW(&interpreter.arena, Datum *, count);
    for (size_t i = 0; i < count; i++)
        given[i] =
            tensor_new(&interpreter, dp_tensor_dtype(arguments[i]), dp_tensor_rank(arguments[i]),
                       dp_tensor_dims(arguments[i]), dp_tensor_data(arguments[i]));
    const Datum *tuple = apply_function(&interpreter, &(Datum){.function = module->main}, given);
    const Type *type = module_function(module, module->main)->result_type;
    for (uint32_t i = 0; !reference.error && i < type->count; i++) {
        const Shape *shape = &tuple->parts[i]->shape;
        int64_t dims[DP_MAX_RANK];
        for (int axis = 0; axis < shape->rank; axis++)
            dims[axis] = expr_value(shape->dims[axis]);
        g_ptr_array_add(reference.results, dp_tensor_new(shape->dtype, (size_t)shape->rank, dims,
                                                         tuple->parts[i]->data, NULL));
    }
    arena_clear(&interpreter.arena);
    expr_pool_free(interpreter.pool);
    return reference;
}

void reference_clear(Reference *reference) {
    g_ptr_array_unref(reference->results);
    g_free(reference->error);
}

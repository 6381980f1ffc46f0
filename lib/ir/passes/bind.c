/* Binds a parameter of @main to a weight. */
#include "ir/passes/rewriter.h"
#include "support/diagnostics.h"

typedef struct {
    NodeId parameter;
    Node constant;
} BoundParameter;

static NodeId drop_parameter(Rewriter *rewriter, NodeId id) {
    const BoundParameter *binding = rewriter->data;
    return id == binding->parameter ? NO_ID : rewriter_copy(rewriter, id);
}

static NodeId use_constant(Rewriter *rewriter, NodeId user G_GNUC_UNUSED,
                           uint32_t index G_GNUC_UNUSED, NodeId operand) {
    const BoundParameter *binding = rewriter->data;
    return operand == binding->parameter
               ? module_add_node(rewriter->to, rewriter->block, binding->constant, NULL, 0)
               : rewriter_use(rewriter, operand);
}

static NodeId find_parameter(const DpModule *module, const char *name, DpDiagnostics *diagnostics) {
    Suggestion suggestion = suggestion_for(name);
    for (uint32_t i = 0; i < dp_module_parameter_count(module); i++)
        if (g_str_equal(name, dp_module_parameter_name(module, i)))
            return ids_at(module_body(module, module->main)->nodes, i);
    for (uint32_t i = 0; i < dp_module_parameter_count(module); i++)
        suggestion_offer(&suggestion, dp_module_parameter_name(module, i));
    diagnostic_suggest(
        diagnostics_error(diagnostics, "unknown-name", "@main has no parameter %%%s", name), "%",
        &suggestion);
    return NO_ID;
}

static bool fits(const Type *type, DpDType dtype, size_t rank, const int64_t *dims) {
    bool same = type->kind == TYPE_TENSOR && type->dtype == dtype && type->count == rank;
    for (uint32_t axis = 0; same && axis < rank; axis++)
        same = type_dim(type, axis) == DP_UNKNOWN_SIZE || type_dim(type, axis) == dims[axis];
    return same;
}

static bool may_bind(const DpModule *module, const Node *parameter, DpDType dtype, size_t rank,
                     const int64_t *dims, DpDiagnostics *diagnostics) {
    if (!fits(parameter->type, dtype, rank, dims)) {
        g_autofree char *wanted = type_summary(parameter->type);
        g_autofree char *given = tensor_type_text(dtype, rank, dims);
        diagnostics_error_at(diagnostics, module_place(module, parameter->range), "type-error",
                             "%%%s is %s, but its weight is %s", parameter->name, wanted, given);
        return false;
    }
    for (NodeId id = 0; id < module->nodes->len; id++) {
        const Node *node = module_node(module, id);
        if (node->kind == NODE_GLOBAL && node->function == module->main) {
            diagnostics_error_at(diagnostics, module_place(module, node->range), "unsupported",
                                 "%%%s cannot be bound, because the program calls @main itself",
                                 parameter->name);
            return false;
        }
    }
    return true;
}

bool dp_module_bind_parameter(DpModule *module, const char *name, DpDType dtype, size_t rank,
                              const int64_t *dims, const void *data, DpDiagnostics *diagnostics) {
    size_t bytes = 0;
    if (!constant_is_valid(dtype, rank, dims, data, &bytes)) {
        diagnostics_error(diagnostics, "bad-tensor",
                          "the weight for %%%s needs a valid type and shape, and its data", name);
        return false;
    }
    BoundParameter binding = {.parameter = find_parameter(module, name, diagnostics)};
    if (binding.parameter == NO_ID ||
        !may_bind(module, module_node(module, binding.parameter), dtype, rank, dims, diagnostics))
        return false;
    uint32_t constant = module_copy_constant(module, dtype, rank, dims, data);
    if (constant == NO_ID) {
        diagnostics_error(diagnostics, "out-of-memory", "no room for the %s of %%%s",
                          text_of_bytes(bytes).text, name);
        return false;
    }
    binding.constant = *module_node(module, binding.parameter);
    binding.constant.kind = NODE_CONSTANT;
    binding.constant.type = module_constant(module, constant)->type;
    binding.constant.constant = constant;

    Rewriter rewriter = {
        .from = module, .data = &binding, .node = drop_parameter, .operand = use_constant};
    g_autoptr(DpModule) other = rewriter_run(&rewriter);
    DpModule bound = *other;
    *other = *module;
    *module = bound;
    return true;
}

/* What a node stands for in the model that it was imported from. */
#ifndef DP_IR_ORIGIN_H
#define DP_IR_ORIGIN_H

#include "ir/module.h"
#include "ir/ops/families.h"

/* Of an operator: its name or, if it is opaque, the name of what it stands for. */
const char *node_operator_name(const Node *node);

/* "take at model.relay:5", as run-time messages call a node. For g_free(). */
char *node_describe(const DpModule *module, NodeId id);

/* A span that names a layer and its kind of operator: "conv1:0:0 op=Conv". */
const char *layer_span(Store *store, const char *layer, const char *kind);

/* Records where a layer with a flat name lies in its model, as in "layers.3.mlp.linear_12". That is
 * not printed with the span. node_qualified_name() gives it back, or NULL. */
void span_qualify(Store *store, const char *span, const char *name);
const char *node_qualified_name(const DpModule *module, const Node *node);

/* The model's own name for the node's operator, such as "Conv", for g_free(); or NULL. */
char *node_origin_kind(const Node *node);

static inline bool node_is_opaque(const Node *node) {
    return node->kind == NODE_OPERATOR && node->op == &OPAQUE_OPERATOR;
}

/* Returns whether there is no opaque node. If there are, one error lists them all. */
bool module_check_runnable(const DpModule *module, DpDiagnostics *diagnostics);

#endif

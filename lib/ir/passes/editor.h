/* A rewriter for passes that restate the operators of a planned module in terms of others. */
#ifndef DP_IR_PASSES_EDITOR_H
#define DP_IR_PASSES_EDITOR_H

#include "ir/passes/folder.h"
#include "ir/passes/rewriter.h"

/* How an old node is used. A `let` is only another name for its origin. */
typedef struct {
    NodeId origin;
    uint32_t readers; /* of an origin, counting the blocks whose result it is */
    NodeId reader;    /* the last of them, or NO_ID */
} Usage;

typedef struct Editor Editor;

/* Set `data` and the hooks, and leave the rest zero. */
struct Editor {
    Rewriter rewriter;
    void *data;
    bool (*applies)(const Node *node); /* a module without such a node is left as it is */
    void (*survey)(Editor *editor);    /* is called first, if set */
    /* Returns the new node that stands for `id`, or NO_ID to copy it. */
    NodeId (*restate)(Editor *editor, NodeId id);

    Usage *usage;               /* by old node */
    uint32_t *constant_readers; /* by old constant */
    NodeId current;             /* the old node whose device, name and place new ones get */
    Folder *folder;
    GHashTable *types;
    GHashTable *folded; /* a call on constants to 1 + the constant that it gave */
    bool changed;
    bool refused; /* an operator did not accept its operands, so the pass is given up */
};

/* Returns the new module, without what has lost its use, or NULL if nothing was restated. */
DpModule *editor_run(Editor *editor, const DpModule *module);

static inline const Node *editor_old(const Editor *editor, NodeId id) {
    return module_node(editor->rewriter.from, id);
}

/* The origin of an old node's operand. */
static inline NodeId editor_source(const Editor *editor, NodeId id, uint32_t index) {
    return editor->usage[module_operand(editor->rewriter.from, id, index)].origin;
}

/* The new node that stands for that. */
static inline NodeId editor_operand(Editor *editor, NodeId id, uint32_t index) {
    return rewriter_use(&editor->rewriter, editor_source(editor, id, index));
}

/* The constant that an old node's operand is, or NULL. */
const Constant *editor_constant(const Editor *editor, NodeId id, uint32_t index);

/* Whether that operand is a constant that nothing else reads. */
bool editor_owns_constant(const Editor *editor, NodeId id, uint32_t index);

/* The one reader of an old node, if that is in its block and on its device. Else NO_ID. */
NodeId editor_sole_reader(const Editor *editor, NodeId id);

/* `attributes`, which may be NULL, with one more or one changed. */
const Attributes *editor_set(Editor *editor, const Attributes *attributes, Attribute attribute);

static inline Attribute integer_attribute(const char *name, int64_t value) {
    return (Attribute){.name = name, .kind = ATTR_INTEGER, .integer = value, .real = (double)value};
}
static inline Attribute string_attribute(const char *name, const char *value) {
    return (Attribute){.name = name, .kind = ATTR_STRING, .string = value};
}
static inline Attribute list_attribute(const char *name, const int64_t *values, int count) {
    return (Attribute){.name = name, .kind = ATTR_LIST, .count = count, .integers = values};
}

/* These append a node and return it. Their operands are new nodes. */

/* Calls an operator. One of constants is folded, so no run rearranges a weight. For an operator
 * that takes a tuple, the operands are the fields. */
NodeId editor_call(Editor *editor, const Operator *op, const Attributes *attributes,
                   const NodeId *operands, uint32_t count);

/* The same for an operator with one operand and one attribute. */
NodeId editor_apply(Editor *editor, const char *op, NodeId operand, Attribute attribute);
NodeId editor_combine(Editor *editor, const char *op, NodeId left, NodeId right);
NodeId editor_tuple(Editor *editor, const NodeId *fields, uint32_t count);
NodeId editor_field(Editor *editor, NodeId tuple, uint32_t index);

/* A constant with `count` numbers along `axis`, and no other axis longer than 1. */
NodeId editor_vector(Editor *editor, DpDType dtype, const double *numbers, int64_t count, int axis,
                     int rank);

/* Questions about an operator call. */

bool node_calls(const Node *node, const char *op);
const Attribute *node_attribute(const Node *node, const char *name);
int64_t node_integer(const Node *node, const char *name, int64_t fallback);

/* The attribute "axis", counted from the front. */
int node_axis(const Node *node, int64_t fallback, int rank);

#endif

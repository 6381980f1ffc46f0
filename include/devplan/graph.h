/* Reading a module as a graph.
 *
 * Nodes and blocks are numbered from 0, and a node's operands have smaller numbers. A block is
 * the body of a function or an arm of an `if` or `match`. Numbers that are out of range give
 * DP_NONE, NULL or 0. */
#ifndef DEVPLAN_GRAPH_H
#define DEVPLAN_GRAPH_H

#include <devplan/module.h>

typedef uint32_t DpBlock;

typedef enum {
    DP_NODE_PARAMETER, /* of a function, or a variable of a pattern */
    DP_NODE_CONSTANT,
    DP_NODE_OPERATOR,
    DP_NODE_COPY,
    DP_NODE_FUNCTION, /* a function as a value */
    DP_NODE_CALL,     /* its first operand is the function */
    DP_NODE_BRANCH,   /* its value is the result of one of its blocks */
    DP_NODE_LET,      /* a name for its operand */
    DP_NODE_OTHER,    /* tuples, fields, constructors, references and annotations */
    DP_NODE_LOOP      /* its operands are its body, count, first condition and initial state */
} DpNodeKind;

/* How many nodes there are, and what each is. Thread-safe. */
DP_API uint32_t dp_module_node_count(const DpModule *module);
DP_API DpNodeKind dp_node_kind(const DpModule *module, DpNode node);

/* What it does: "nn.relu", "if", "tuple", or the name of a global function. Thread-safe. */
DP_API const char *dp_node_label(const DpModule *module, DpNode node);

/* Its variable without the %, or NULL. Thread-safe. */
DP_API const char *dp_node_name(const DpModule *module, DpNode node);

/* The layer of the original model that a span= comment names, or NULL. Thread-safe. */
DP_API char *dp_node_layer(const DpModule *module, DpNode node);

/* Its type as Relay writes it. Thread-safe. */
DP_API char *dp_node_type(const DpModule *module, DpNode node);

/* NULL while it is open, and for a planned tuple whose fields are on several devices.
 * Thread-safe. */
DP_API const char *dp_node_device(const DpModule *module, DpNode node);

/* Its line in the source, or 0. Thread-safe. */
DP_API uint32_t dp_node_line(const DpModule *module, DpNode node);

/* The nodes that it reads. Thread-safe. */
DP_API uint32_t dp_node_operand_count(const DpModule *module, DpNode node);
DP_API DpNode dp_node_operand(const DpModule *module, DpNode node, uint32_t index);

/* The block that it is part of. Thread-safe. */
DP_API DpBlock dp_node_block(const DpModule *module, DpNode node);

/* Whether its value is a tensor. Thread-safe. */
DP_API bool dp_node_is_tensor(const DpModule *module, DpNode node);

/* The type of that tensor, with DP_UNKNOWN_SIZE for a `?`. For any other value, 0. Thread-safe. */
DP_API DpDType dp_node_dtype(const DpModule *module, DpNode node);
DP_API size_t dp_node_rank(const DpModule *module, DpNode node);
DP_API int64_t dp_node_dim(const DpModule *module, DpNode node, size_t axis);

/* A constant's elements in row-major order, or NULL if it has none or is no constant. A weight that
 * lies in a model's file is read into memory, and is NULL if the file has changed. Thread-safe. */
DP_API const void *dp_node_data(const DpModule *module, DpNode node);

/* Which field of its operand it takes, or DP_NONE if it takes none. Thread-safe. */
DP_API uint32_t dp_node_field(const DpModule *module, DpNode node);

/* The value of an operator call's attribute as Relay writes it, or NULL if the call omits it.
 * Thread-safe. */
DP_API const char *dp_node_attribute(const DpModule *module, DpNode node, const char *name);

/* All that the call states, as the builder takes them: "axis=1, keepdims=True". Thread-safe. */
DP_API char *dp_node_attributes(const DpModule *module, DpNode node);

/* A function's body, or a branch's first arm. Thread-safe. */
DP_API DpBlock dp_node_inner_block(const DpModule *module, DpNode node);

/* How many blocks there are. Thread-safe. */
DP_API uint32_t dp_module_block_count(const DpModule *module);

/* The block around it, which has a smaller number. A global function's body has none.
 * Thread-safe. */
DP_API DpBlock dp_block_parent(const DpModule *module, DpBlock block);

/* The next arm of the same branch, or DP_NONE. Thread-safe. */
DP_API DpBlock dp_block_next_arm(const DpModule *module, DpBlock block);

/* The node whose value the block gives. Thread-safe. */
DP_API DpNode dp_block_result(const DpModule *module, DpBlock block);

/* "@main", "fn", "then", "else", or the head of a pattern. Thread-safe. */
DP_API char *dp_block_label(const DpModule *module, DpBlock block);

#endif

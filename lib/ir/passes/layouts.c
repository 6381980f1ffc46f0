/* Lays constant weights out as kernels want them, and keeps images channels-last between layers.
 *
 * A value is *turned* if the new module also has it with axis 1 moved to the end. A convolution
 * with a constant weight turns its result, and so does any operator that reads a turned value and
 * can work on it. Each also gets a transpose that turns it back, which stays only if it finds a
 * reader.
 */
#include "ir/passes/passes.h"
#include "ir/passes/products.h"

#include <string.h>

enum { CHANNEL = 1, LEAST_RANK = 3 };

typedef struct {
    NodeId *turned;  /* by old node: the new one that computes it turned, or NO_ID */
    NodeId *entries; /* by old node: the latest transpose that has turned it, or NO_ID */
    bool *kept;      /* by old constant: something other than a product reads it */
} Layouts;

static const Type *new_type(const Editor *editor, NodeId id) {
    return module_node(editor->rewriter.to, id)->type;
}

static NodeId turned_operand(const Editor *editor, NodeId id, uint32_t index) {
    return ((const Layouts *)editor->data)->turned[editor_source(editor, id, index)];
}

static int operand_rank(const Editor *editor, NodeId id, uint32_t index) {
    return (int)editor_old(editor, editor_source(editor, id, index))->type->count;
}

/* Where an axis is once its tensor is turned. */
static int64_t turned_axis(int64_t axis, int rank) {
    axis = axis < 0 ? axis + rank : axis;
    return axis == CHANNEL ? rank - 1 : axis - (axis > CHANNEL);
}

static NodeId transpose(Editor *editor, NodeId value, const int64_t *axes, int rank) {
    for (int axis = 0; axis < rank; axis++)
        if (axes[axis] != axis)
            return editor_apply(editor, "transpose", value, list_attribute("axes", axes, rank));
    return value;
}

/* Fills `axes` with those of an old transpose, counted from the front. */
static void read_transpose(const Node *node, int rank, int64_t *axes) {
    const Attribute *stated = node_attribute(node, "axes");
    for (int axis = 0; axis < rank; axis++)
        axes[axis] =
            stated && stated->count ? (stated->integers[axis] + rank) % rank : rank - 1 - axis;
}

/* Turns an old value, after giving it `rank` axes as broadcasting would. */
static NodeId enter(Editor *editor, NodeId id, int rank) {
    const Node *node = editor_old(editor, id);
    int missing = rank - (int)node->type->count;
    int64_t sources[DP_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        sources[axis] = axis;
    bool composes = !missing && node_calls(node, "transpose");
    if (composes)
        read_transpose(node, rank, sources);
    NodeId value = composes ? editor_operand(editor, id, 0) : rewriter_use(&editor->rewriter, id);
    if (missing) {
        const Attributes *axes = editor_set(editor, NULL, integer_attribute("axis", 0));
        axes = editor_set(editor, axes, integer_attribute("num_newaxis", missing));
        value = editor_call(editor, operator_find("expand_dims"), axes, &value, 1);
    }
    int64_t axes[DP_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        axes[turned_axis(axis, rank)] = sources[axis];
    return transpose(editor, value, axes, rank);
}

static NodeId turn_operand(Editor *editor, NodeId id, uint32_t index, int rank) {
    Layouts *layouts = editor->data;
    NodeId source = editor_source(editor, id, index);
    if (operand_rank(editor, id, index) != rank)
        return enter(editor, source, rank);
    if (layouts->turned[source] != NO_ID)
        return layouts->turned[source];
    NodeId *entry = &layouts->entries[source];
    if (*entry == NO_ID || !node_is_visible(editor->rewriter.to, *entry, editor->rewriter.block))
        *entry = enter(editor, source, rank);
    return *entry;
}

/* A tensor of fewer axes, such as a mean that batch normalisation hands on, was never turned. */
static NodeId turn_back(Editor *editor, NodeId value) {
    const Type *type = new_type(editor, value);
    int count = (int)type->count;
    if (type->kind == TYPE_TUPLE) {
        g_autofree NodeId *fields = g_new(NodeId, type->count);
        for (uint32_t i = 0; i < type->count; i++)
            fields[i] = turn_back(editor, editor_field(editor, value, i));
        return editor_tuple(editor, fields, type->count);
    }
    int64_t axes[DP_MAX_RANK];
    for (int axis = 0; axis < count; axis++)
        axes[axis] = turned_axis(axis, count);
    return count < LEAST_RANK ? value : transpose(editor, value, axes, count);
}

static NodeId give_turned(Editor *editor, NodeId id, NodeId value) {
    ((Layouts *)editor->data)->turned[id] = value;
    return turn_back(editor, value);
}

/* Calls the operator of `id` anew, with the operands in the set `turning` turned. */
static NodeId call_turned(Editor *editor, NodeId id, const Attributes *attributes, uint32_t turning,
                          int rank) {
    const Node *node = editor_old(editor, id);
    NodeId holder = node->op->flags & OPERATOR_TAKES_TUPLE ? editor_source(editor, id, 0) : id;
    uint32_t count = editor_old(editor, holder)->operand_count;
    g_autofree NodeId *operands = g_new(NodeId, count);
    for (uint32_t i = 0; i < count; i++)
        operands[i] = holder != id || turning >> i & 1 ? turn_operand(editor, holder, i, rank)
                                                       : editor_operand(editor, id, i);
    return editor_call(editor, node->op, attributes, operands, count);
}

/* Weights. */

/* Laying out a weight that must also stay as it is, like a tied embedding, would double it. */
static bool has_free_weight(const Editor *editor, NodeId id) {
    const Node *weight = editor_old(editor, editor_source(editor, id, PRODUCT_WEIGHT));
    return weight->kind == NODE_CONSTANT &&
           !((const Layouts *)editor->data)->kept[weight->constant];
}

static void find_kept(Editor *editor) {
    const DpModule *module = editor->rewriter.from;
    for (NodeId id = 0; id < module->nodes->len; id++) {
        const Node *node = module_node(module, id);
        for (uint32_t i = 0; node->kind != NODE_LET && i < node->operand_count; i++) {
            const Node *operand = editor_old(editor, editor_source(editor, id, i));
            if (operand->kind == NODE_CONSTANT && !(i == PRODUCT_WEIGHT && node_is_product(node)))
                ((Layouts *)editor->data)->kept[operand->constant] = true;
        }
    }
}

/* Restates the product `id` with another input and weight. A bias operand stays as it is. */
static NodeId call_product(Editor *editor, NodeId id, const Operator *op,
                           const Attributes *attributes, NodeId data, NodeId weight) {
    const Node *node = editor_old(editor, id);
    NodeId bias = product_has_bias(node) ? editor_operand(editor, id, PRODUCT_BIAS) : NO_ID;
    return editor_call(editor, op, attributes, (NodeId[]){data, weight, bias}, node->operand_count);
}

static NodeId lay_out_product(Editor *editor, NodeId id) {
    const Node *node = editor_old(editor, id);
    if (!product_transposes_weight(node) || !has_free_weight(editor, id) ||
        operand_rank(editor, id, PRODUCT_DATA) < 2)
        return NO_ID;
    int rank = operand_rank(editor, id, PRODUCT_WEIGHT);
    int64_t axes[DP_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        axes[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    NodeId data = editor_operand(editor, id, PRODUCT_DATA);
    NodeId weight = transpose(editor, editor_operand(editor, id, PRODUCT_WEIGHT), axes, rank);
    Attribute plain = {.name = "transpose_b", .kind = ATTR_BOOL};
    return call_product(editor, id,
                        node_calls(node, "nn.dense") ? operator_find("nn.matmul") : node->op,
                        editor_set(editor, node->attributes, plain), data, weight);
}

/* The CPU's kernels run along the outputs. The GPU's order is that of cuDNN. */
static Order best_weight_order(const Editor *editor, const Node *node) {
    if (device_table_get(editor->rewriter.from->devices, node->device)->kind != DEVICE_CUDA)
        return order_around(node, "", "IO");
    return convolution_is_transposed(node) ? order_around(node, "I", "O")
                                           : order_around(node, "O", "I");
}

static bool same_order(Order a, Order b) {
    return g_str_equal(a.letters, b.letters);
}

/* `attributes`, saying that a convolution or a pooling takes and gives channels last. */
static const Attributes *channels_last(Editor *editor, const Node *node, const char *name) {
    Order last = order_around(node, "N", "C");
    const Attributes *attributes =
        editor_set(editor, node->attributes, string_attribute(name, last.letters));
    return node_attribute(node, "out_layout")
               ? editor_set(editor, attributes, string_attribute("out_layout", ""))
               : attributes;
}

/* Whether a convolution or a pooling both takes and gives that order. */
static bool works_in(const Node *node, const char *name, Order order) {
    return same_order(order, order_stated(node, name, order_around(node, "NC", ""))) &&
           same_order(order, order_stated(node, "out_layout", order));
}

static NodeId lay_out_convolution(Editor *editor, NodeId id) {
    const Node *node = editor_old(editor, id);
    bool turns = works_in(node, "data_layout", order_around(node, "NC", ""));
    if (!editor_constant(editor, id, PRODUCT_WEIGHT) ||
        !(turns || works_in(node, "data_layout", order_around(node, "N", "C"))))
        return NO_ID;
    int rank = (int)node->type->count;
    Order best = best_weight_order(editor, node);
    int64_t axes[DP_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        axes[axis] = order_axis(order_of_weight(node), best.letters[axis]);
    NodeId data = turns ? turn_operand(editor, id, PRODUCT_DATA, rank)
                        : editor_operand(editor, id, PRODUCT_DATA);
    NodeId weight = transpose(editor, editor_operand(editor, id, PRODUCT_WEIGHT), axes, rank);
    const Attributes *attributes = editor_set(editor, channels_last(editor, node, "data_layout"),
                                              string_attribute("kernel_layout", best.letters));
    NodeId result = call_product(editor, id, node->op, attributes, data, weight);
    return turns ? give_turned(editor, id, result) : result;
}

/* Operators that can work on turned values. Each of these returns NO_ID if it cannot. */

static NodeId follow_elementwise(Editor *editor, NodeId id) {
    const Node *node = editor_old(editor, id);
    int rank = (int)node->type->count;
    uint32_t turning = 0;
    bool reads_turned = false;
    for (uint32_t i = 0; i < node->operand_count; i++) {
        const Type *type = editor_old(editor, editor_source(editor, id, i))->type;
        reads_turned |= (int)type->count == rank && turned_operand(editor, id, i) != NO_ID;
        turning |= (uint32_t)(type_element_count(type) != 1 || (int)type->count == rank) << i;
    }
    return reads_turned
               ? give_turned(editor, id, call_turned(editor, id, node->attributes, turning, rank))
               : NO_ID;
}

/* The first operand, or each of its fields, is turned, and the attribute "axis" with it. */
static NodeId follow_axis(Editor *editor, NodeId id, int64_t usual_axis, int rank) {
    const Node *node = editor_old(editor, id);
    Attribute axis =
        integer_attribute("axis", turned_axis(node_axis(node, usual_axis, rank), rank));
    return give_turned(
        editor, id, call_turned(editor, id, editor_set(editor, node->attributes, axis), 1, rank));
}

static NodeId follow_concatenation(Editor *editor, NodeId id) {
    NodeId tuple = editor_source(editor, id, 0);
    const Node *fields = editor_old(editor, tuple);
    for (uint32_t i = 0; fields->kind == NODE_TUPLE && i < fields->operand_count; i++)
        if (turned_operand(editor, tuple, i) != NO_ID)
            return follow_axis(editor, id, 0, (int)editor_old(editor, id)->type->count);
    return NO_ID;
}

static NodeId follow_pooling(Editor *editor, NodeId id, int rank) {
    const Node *node = editor_old(editor, id);
    if (node_integer(node, "return_indices", false) ||
        !works_in(node, "layout", order_around(node, "NC", "")))
        return NO_ID;
    return give_turned(editor, id,
                       call_turned(editor, id, channels_last(editor, node, "layout"), 1, rank));
}

/* Fills `axes` with the turned entries of a list, or of a number that stands for one. */
static int turn_axes(const Attribute *stated, int rank, int64_t *axes) {
    int count = !stated ? 0 : stated->kind == ATTR_LIST ? stated->count : 1;
    for (int i = 0; i < count; i++)
        axes[i] =
            turned_axis(stated->kind == ATTR_LIST ? stated->integers[i] : stated->integer, rank);
    return count;
}

static NodeId follow_reduction(Editor *editor, NodeId id, int rank) {
    const Node *node = editor_old(editor, id);
    int64_t axes[DP_MAX_RANK];
    int count = turn_axes(node_attribute(node, "axis"), rank, axes);
    uint32_t listed = 0;
    for (int i = 0; i < count; i++)
        listed |= 1U << axes[i];
    uint32_t left = node_integer(node, "exclude", false) || !count ? listed : ~listed;
    /* What is left is in its old order, unless it has both the channels and a spatial axis. */
    uint32_t channel = 1U << (rank - 1);
    bool in_order = !(left & channel) || !(left & (channel - 2));
    bool keeps_axes = node_integer(node, "keepdims", false);
    if (!keeps_axes && !in_order)
        return NO_ID;
    NodeId result = call_turned(
        editor, id, editor_set(editor, node->attributes, list_attribute("axis", axes, count)), 3,
        rank);
    return keeps_axes ? give_turned(editor, id, result) : result;
}

static NodeId follow_slice(Editor *editor, NodeId id, int rank) {
    const Node *node = editor_old(editor, id);
    int64_t axes[DP_MAX_RANK];
    int count = turn_axes(node_attribute(node, "axes"), rank, axes);
    for (int axis = 0; !count && axis < rank; axis++)
        axes[axis] = turned_axis(axis, rank);
    Attribute turned = list_attribute("axes", axes, count ? count : rank);
    return give_turned(
        editor, id, call_turned(editor, id, editor_set(editor, node->attributes, turned), 1, rank));
}

static NodeId follow_padding(Editor *editor, NodeId id, int rank) {
    const Node *node = editor_old(editor, id);
    const int64_t *stated = node_attribute(node, "pad_width")->integers;
    int64_t widths[DP_MAX_RANK][2];
    for (int axis = 0; axis < rank; axis++, stated += 2)
        memcpy(widths[turned_axis(axis, rank)], stated, sizeof *widths);
    Attribute turned = list_attribute("pad_width", (const int64_t *)widths, 2 * rank);
    return give_turned(
        editor, id, call_turned(editor, id, editor_set(editor, node->attributes, turned), 1, rank));
}

static NodeId follow_transpose(Editor *editor, NodeId id, int rank) {
    int64_t axes[DP_MAX_RANK];
    read_transpose(editor_old(editor, id), rank, axes);
    for (int axis = 0; axis < rank; axis++)
        axes[axis] = turned_axis(axes[axis], rank);
    return transpose(editor, turned_operand(editor, id, 0), axes, rank);
}

static NodeId follow_field(Editor *editor, NodeId id) {
    const Node *node = editor_old(editor, id);
    NodeId tuple = turned_operand(editor, id, 0);
    return tuple != NO_ID && node->type->count >= LEAST_RANK
               ? give_turned(editor, id, editor_field(editor, tuple, node->field))
               : NO_ID;
}

/* The operators that treat one axis of their first operand specially, with its default. */
static const struct {
    const char *op;
    int axis;
} ALONG_AXIS[] = {
    {"dyn.image.resize_axis", -1},
    {"dyn.split", 0},
    {"image.resize_axis", -1},
    {"nn.batch_norm", 1},
    {"nn.bias_add", 1},
    {"nn.layer_norm", -1},
    {"nn.log_softmax", -1},
    {"nn.lrn", 1},
    {"nn.prelu", 1},
    {"nn.softmax", -1},
    {"repeat", 0},
    {"reverse", 0},
    {"split", 0},
};

static bool is_elementwise(const Node *node) {
    return (node_is_in_family(node, &UNARY_FAMILY) || node_is_in_family(node, &BINARY_FAMILY)) &&
           !operator_attribute(node->op, "axis") && !node_calls(node, "cast_like");
}

/* The indices that argmax gives would change with the order of the axes. */
static bool is_plain_reduction(const Node *node) {
    return node_is_in_family(node, &REDUCE_FAMILY) && operator_attribute(node->op, "keepdims") &&
           !operator_attribute(node->op, "select_last_index");
}

/* For an operator whose first operand is a turned tensor. */
static NodeId follow_first(Editor *editor, NodeId id) {
    const Node *node = editor_old(editor, id);
    int rank = operand_rank(editor, id, 0);
    for (size_t i = 0; i < G_N_ELEMENTS(ALONG_AXIS); i++)
        if (node_calls(node, ALONG_AXIS[i].op))
            return follow_axis(editor, id, ALONG_AXIS[i].axis, rank);
    if (node_is_in_family(node, &POOL_FAMILY))
        return follow_pooling(editor, id, rank);
    if (is_plain_reduction(node))
        return follow_reduction(editor, id, rank);
    if (node_calls(node, "strided_slice") || node_calls(node, "dyn.strided_slice"))
        return follow_slice(editor, id, rank);
    if (node_calls(node, "nn.pad"))
        return follow_padding(editor, id, rank);
    if (node_calls(node, "nn.dropout"))
        return give_turned(editor, id, call_turned(editor, id, node->attributes, 1, rank));
    return node_calls(node, "transpose") ? follow_transpose(editor, id, rank) : NO_ID;
}

static NodeId restate(Editor *editor, NodeId id) {
    const Node *node = editor_old(editor, id);
    if (node->kind == NODE_FIELD)
        return follow_field(editor, id);
    if (node->kind != NODE_OPERATOR || !node->operand_count)
        return NO_ID;
    if (node_is_convolution(node))
        return lay_out_convolution(editor, id);
    if (node_is_product(node))
        return lay_out_product(editor, id);
    if (is_elementwise(node))
        return follow_elementwise(editor, id);
    if (node_calls(node, "concatenate"))
        return follow_concatenation(editor, id);
    return turned_operand(editor, id, 0) == NO_ID ? NO_ID : follow_first(editor, id);
}

DpModule *module_choose_layouts(const DpModule *module) {
    g_autofree NodeId *turned = ids_unset(module->nodes->len);
    g_autofree NodeId *entries = ids_unset(module->nodes->len);
    g_autofree bool *kept = g_new0(bool, (size_t)module->constants->len + 1);
    Editor editor = {.data = &(Layouts){turned, entries, kept},
                     .applies = node_is_product,
                     .survey = find_kept,
                     .restate = restate};
    return editor_run(&editor, module);
}

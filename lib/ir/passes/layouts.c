/* Lays constant weights out as kernels want them, and keeps images channels last between layers.
 *
 * This is layout propagation. A convolution with a constant weight gives its result channels last,
 * with axis 1 moved to the end, and so does any operator that reads such a value and can work on
 * it. Each also gets a transpose back to channels first, which stays only if it finds a reader. */
#include "ir/passes/contractions.h"
#include "ir/passes/conversions.h"
#include "ir/passes/passes.h"
#include "support/library_call.h"

#include <string.h>

enum { CHANNEL = 1, LEAST_RANK = 3 };

typedef struct {
    NodeId *channels_last; /* by old node: the new one that has it channels last, or NO_ID */
    NodeId *transposes;    /* by old node: the latest transpose of it to channels last, or NO_ID */
    bool *is_planar;       /* by old node: no transpose and no other convolution leads to it */
    bool *kept;            /* by old constant: something other than a contraction reads it */
} Layouts;

static const Type *new_type(const Editor *editor, NodeId id) {
    return module_node(editor->rewriter.to, id)->type;
}

static NodeId channels_last_operand(const Editor *editor, NodeId id, uint32_t index) {
    return ((const Layouts *)editor->data)->channels_last[editor_source(editor, id, index)];
}

static int operand_rank(const Editor *editor, NodeId id, uint32_t index) {
    return (int)editor_old(editor, editor_source(editor, id, index))->type->count;
}

/* Where an axis is once the channels are last. */
static int64_t channels_last_axis(int64_t axis, int rank) {
    axis = axis < 0 ? axis + rank : axis;
    return axis == CHANNEL ? rank - 1 : axis - (axis > CHANNEL);
}

/* Of an image's axes after the channels, or 0 if one is unknown. */
static int64_t count_pixels(const Type *type) {
    int64_t count = 1;
    for (uint32_t axis = CHANNEL + 1; axis < type->count; axis++)
        if (type_dim(type, axis) <= 0 ||
            __builtin_mul_overflow(count, type_dim(type, axis), &count))
            return 0;
    return count;
}

/* Whether an old node is a reshape that only regroups the pixels of each image, as between a
 * sequence of patches and their grid. */
static bool regroups_pixels(const Editor *editor, NodeId id) {
    const Node *node = editor_old(editor, id);
    if (!node_calls(node, "reshape"))
        return false;
    const Type *from = editor_operand_type(editor, id, 0);
    return MIN(from->count, node->type->count) >= LEAST_RANK &&
           type_dim(from, 0) == type_dim(node->type, 0) && type_dim(from, CHANNEL) > 0 &&
           type_dim(from, CHANNEL) == type_dim(node->type, CHANNEL) && count_pixels(from) &&
           count_pixels(from) == count_pixels(node->type);
}

/* That reshape, of a value that has its channels last. */
static NodeId regroup_channels_last(Editor *editor, NodeId id, NodeId value) {
    const Node *node = editor_old(editor, id);
    int rank = (int)node->type->count;
    int64_t dims[DP_MAX_RANK] = {0};
    for (int axis = CHANNEL; axis < rank; axis++)
        dims[channels_last_axis(axis, rank)] = type_dim(node->type, (uint32_t)axis);
    return editor_apply(editor, "reshape", value, list_attribute("newshape", dims, rank));
}

/* Moves the channels of an old value last, after giving it `rank` axes as broadcasting would. */
static NodeId permute(Editor *editor, NodeId id, int rank) {
    const Node *node = editor_old(editor, id);
    int missing = rank - (int)node->type->count;
    if (!missing && regroups_pixels(editor, id) &&
        node_calls(editor_old(editor, editor_source(editor, id, 0)), "transpose"))
        return regroup_channels_last(
            editor, id, permute(editor, editor_source(editor, id, 0), operand_rank(editor, id, 0)));
    int64_t sources[DP_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        sources[axis] = axis;
    bool composes = !missing && node_calls(node, "transpose");
    if (composes)
        node_transposed_axes(node, sources);
    NodeId value = composes ? editor_operand(editor, id, 0) : rewriter_use(&editor->rewriter, id);
    if (missing) {
        const Attributes *axes = editor_set(editor, NULL, integer_attribute("axis", 0));
        axes = editor_set(editor, axes, integer_attribute("num_newaxis", missing));
        value = editor_call(editor, operator_find("expand_dims"), axes, &value, 1);
    }
    int64_t axes[DP_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        axes[channels_last_axis(axis, rank)] = sources[axis];
    return editor_transpose(editor, value, axes, rank);
}

/* Whether an old node widens bytes on the host, with one zero point for all of them. */
static bool centres_bytes(const Editor *editor, NodeId id) {
    const Node *node = editor_old(editor, id);
    return node_centres_bytes(editor, id) && node->device == DEVICE_ID_HOST &&
           (node->operand_count == 1 || operand_rank(editor, id, 1) == 0);
}

static NodeId to_channels_last(Editor *editor, NodeId id, uint32_t index, int rank);

/* Quantised integers are transposed while they are still bytes. */
static NodeId permute_bytes(Editor *editor, NodeId id, int rank) {
    const Node *node = editor_old(editor, id);
    NodeId operands[] = {to_channels_last(editor, id, 0, rank),
                         node->operand_count > 1 ? editor_operand(editor, id, 1) : NO_ID};
    return editor_call(editor, node->op, node->attributes, operands, node->operand_count);
}

static NodeId to_channels_last(Editor *editor, NodeId id, uint32_t index, int rank) {
    Layouts *layouts = editor->data;
    NodeId source = editor_source(editor, id, index);
    if (operand_rank(editor, id, index) != rank)
        return permute(editor, source, rank);
    if (layouts->channels_last[source] != NO_ID)
        return layouts->channels_last[source];
    NodeId *latest = &layouts->transposes[source];
    if (*latest == NO_ID || !node_is_visible(editor->rewriter.to, *latest, editor->rewriter.block))
        *latest = (centres_bytes(editor, source) ? permute_bytes : permute)(editor, source, rank);
    return *latest;
}

/* A tensor of fewer axes, such as a mean that batch normalisation hands on, was never transposed.
 */
static NodeId to_channels_first(Editor *editor, NodeId value) {
    const Type *type = new_type(editor, value);
    int count = (int)type->count;
    if (type->kind == TYPE_TUPLE) {
        g_autofree NodeId *fields = g_new(NodeId, type->count);
        for (uint32_t i = 0; i < type->count; i++)
            fields[i] = to_channels_first(editor, editor_field(editor, value, i));
        return editor_tuple(editor, fields, type->count);
    }
    int64_t axes[DP_MAX_RANK];
    for (int axis = 0; axis < count; axis++)
        axes[axis] = channels_last_axis(axis, count);
    return count < LEAST_RANK ? value : editor_transpose(editor, value, axes, count);
}

static NodeId set_result(Editor *editor, NodeId id, NodeId value) {
    ((Layouts *)editor->data)->channels_last[id] = value;
    return to_channels_first(editor, value);
}

/* Calls the operator of `id` anew, with the operands in the set `permuted` channels last. */
static NodeId call_channels_last(Editor *editor, NodeId id, const Attributes *attributes,
                                 uint32_t permuted, int rank) {
    const Node *node = editor_old(editor, id);
    NodeId holder = node->op->flags & OPERATOR_TAKES_TUPLE ? editor_source(editor, id, 0) : id;
    uint32_t count = editor_old(editor, holder)->operand_count;
    g_autofree NodeId *operands = g_new(NodeId, count);
    for (uint32_t i = 0; i < count; i++)
        operands[i] = holder != id || permuted >> i & 1 ? to_channels_last(editor, holder, i, rank)
                                                        : editor_operand(editor, id, i);
    return editor_call(editor, node->op, attributes, operands, count);
}

/* Weights. */

/* Laying out a weight that must also stay as it is, like a tied embedding, would double it. */
static bool has_free_weight(const Editor *editor, NodeId id) {
    uint32_t weight = editor_weight(editor, editor_source(editor, id, CONTRACTION_WEIGHT));
    return weight != NO_ID && !((const Layouts *)editor->data)->kept[weight];
}

static void find_kept(Editor *editor) {
    const DpModule *module = editor->rewriter.from;
    for (NodeId id = 0; id < module->nodes->len; id++) {
        const Node *node = module_node(module, id);
        for (uint32_t i = 0; i < node->operand_count; i++) {
            uint32_t weight = editor_weight(editor, editor_source(editor, id, i));
            if (weight != NO_ID && weight != editor_weight(editor, id) && node->kind != NODE_LET &&
                !(i == CONTRACTION_WEIGHT && node_is_contraction(node)))
                ((Layouts *)editor->data)->kept[weight] = true;
        }
    }
}

/* Restates the contraction `id` with another input and weight. A bias operand stays as it is. */
static NodeId call_contraction(Editor *editor, NodeId id, const Operator *op,
                               const Attributes *attributes, NodeId data, NodeId weight) {
    const Node *node = editor_old(editor, id);
    NodeId bias = contraction_has_bias(node) ? editor_operand(editor, id, CONTRACTION_BIAS) : NO_ID;
    return editor_call(editor, op, attributes, (NodeId[]){data, weight, bias}, node->operand_count);
}

/* Weights of 16-bit floats are those of large models, whose time goes in reading them. As (N, K),
 * each host thread reads one piece. Every device has the same layout, so that they can share it. */
static bool is_best_transposed(const Editor *editor, NodeId id) {
    uint32_t weight = editor_weight(editor, editor_source(editor, id, CONTRACTION_WEIGHT));
    return dtype_is_half(module_constant(editor->rewriter.from, weight)->type->dtype);
}

/* Whether the node's weight may have a layout that suits the host alone. */
static bool has_host_weight(const Editor *editor, const Node *node) {
    return node->device == DEVICE_ID_HOST && !editor->rewriter.from->shares_weights;
}

/* A size that is unknown may be 1, as in a step of generation or of a recurrent layer. */
static bool may_have_few_rows(const Type *result) {
    double rows = 1;
    for (uint32_t axis = 0; axis + 1 < result->count; axis++)
        rows *= (double)MAX(type_dim(result, axis), 1);
    return rows <= MOST_THIN_ROWS;
}

/* The host multiplies few rows fastest by long columns that each lie in one piece, which its
 * threads read apart. Many rows pack the weight anyway. */
static bool suits_dot_products(const Editor *editor, NodeId id) {
    enum { SHORTEST_COLUMN = 128 };
    const Node *node = editor_old(editor, id);
    const Type *weight = editor_operand_type(editor, id, CONTRACTION_WEIGHT);
    return has_host_weight(editor, node) && may_have_few_rows(node->type) &&
           weight->dtype == DP_FLOAT32 && weight->count == 2 &&
           type_dim(weight, matmul_transposes_weight(node)) >= SHORTEST_COLUMN &&
           editor->constant_readers[editor_weight(
               editor, editor_source(editor, id, CONTRACTION_WEIGHT))] == 1;
}

/* Folding leaves the transpose of a weight that must also stay as it is. A matmul takes that in, so
 * that its weight is a constant like any other's. */
static NodeId absorb_transpose(Editor *editor, NodeId id) {
    const Node *node = editor_old(editor, id);
    NodeId weight = editor_source(editor, id, CONTRACTION_WEIGHT);
    const Node *transpose = editor_old(editor, weight);
    int64_t axes[DP_MAX_RANK];
    if (!node_calls(node, "nn.matmul") || !node_calls(transpose, "transpose") ||
        transpose->type->count != 2 || operand_rank(editor, id, CONTRACTION_DATA) < 2 ||
        editor_weight(editor, editor_source(editor, weight, 0)) == NO_ID)
        return NO_ID;
    node_transposed_axes(transpose, axes);
    if (axes[0] == 0)
        return NO_ID;
    Attribute flipped = {
        .name = "transpose_b", .kind = ATTR_BOOL, .integer = !matmul_transposes_weight(node)};
    return call_contraction(editor, id, node->op, editor_set(editor, node->attributes, flipped),
                            editor_operand(editor, id, CONTRACTION_DATA),
                            editor_operand(editor, weight, 0));
}

static NodeId lay_out_matmul(Editor *editor, NodeId id) {
    const Node *node = editor_old(editor, id);
    NodeId absorbed = absorb_transpose(editor, id);
    if (absorbed != NO_ID)
        return absorbed;
    int rank = operand_rank(editor, id, CONTRACTION_WEIGHT);
    if (!has_free_weight(editor, id) || operand_rank(editor, id, CONTRACTION_DATA) < 2 || rank < 2)
        return NO_ID;
    /* Packed bits are read fastest along the axis that they came packed along. */
    bool transposed = weight_is_packed(editor, editor_source(editor, id, CONTRACTION_WEIGHT)) ||
                              matmul_borrows_weight(editor, id)
                          ? matmul_transposes_weight(node)
                          : is_best_transposed(editor, id) || suits_dot_products(editor, id);
    bool moves = transposed != matmul_transposes_weight(node);
    if (!moves && !node_calls(node, "nn.dense"))
        return NO_ID;
    int64_t axes[DP_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        axes[axis] = axis < rank - 2 || !moves ? axis : 2 * rank - 3 - axis;
    NodeId data = editor_operand(editor, id, CONTRACTION_DATA);
    NodeId weight =
        editor_transpose(editor, editor_operand(editor, id, CONTRACTION_WEIGHT), axes, rank);
    Attribute layout = {.name = "transpose_b", .kind = ATTR_BOOL, .integer = transposed};
    return call_contraction(editor, id,
                            node_calls(node, "nn.dense") ? operator_find("nn.matmul") : node->op,
                            editor_set(editor, node->attributes, layout), data, weight);
}

/* Whether each channel of a convolution's result comes from one of its input alone. */
static bool is_depthwise(const Editor *editor, NodeId id) {
    const Node *node = editor_old(editor, id);
    const Type *weight = editor_operand_type(editor, id, CONTRACTION_WEIGHT);
    AxisOrder order = order_of_weight(node);
    int64_t groups = node_integer(node, "groups", 1);
    return groups > 1 && !convolution_is_transposed(node) &&
           type_dim(weight, (uint32_t)order_axis(order, 'O')) == groups &&
           type_dim(weight, (uint32_t)order_axis(order, 'I')) == 1;
}

/* Generated kernels run along the outputs. The GPU leaves all but depthwise convolutions to cuDNN,
 * and has its order. */
static AxisOrder best_weight_order(const Editor *editor, NodeId id) {
    const DpModule *module = editor->rewriter.from;
    const Node *node = editor_old(editor, id);
    if (is_depthwise(editor, id) ||
        (device_table_get(module->devices, node->device)->kind != DEVICE_CUDA &&
         !module->shares_weights))
        return order_around(node, "", "IO");
    return convolution_is_transposed(node) ? order_around(node, "I", "O")
                                           : order_around(node, "O", "I");
}

static bool same_order(AxisOrder a, AxisOrder b) {
    return g_str_equal(a.letters, b.letters);
}

/* `attributes`, saying that a convolution or a pooling takes and gives channels last. */
static const Attributes *channels_last_attributes(Editor *editor, const Node *node,
                                                  const char *name) {
    AxisOrder last = order_around(node, "N", "C");
    const Attributes *attributes =
        editor_set(editor, node->attributes, string_attribute(name, last.letters));
    return node_attribute(node, "out_layout")
               ? editor_set(editor, attributes, string_attribute("out_layout", ""))
               : attributes;
}

/* Whether a convolution or a pooling both takes and gives that order. */
static bool works_in(const Node *node, const char *name, AxisOrder order) {
    return same_order(order, order_stated(node, name, order_around(node, "NC", ""))) &&
           same_order(order, order_stated(node, "out_layout", order));
}

/* A depthwise convolution on the host runs as well along long rows as along the channels, so it is
 * not worth the first transpose of an image. */
static bool stays_planar(const Editor *editor, NodeId id) {
    enum { SHORTEST_ROW = 48 };
    const Node *node = editor_old(editor, id);
    const Type *image = editor_operand_type(editor, id, CONTRACTION_DATA);
    int64_t row = type_dim(node->type, node->type->count - 1);
    return has_host_weight(editor, node) &&
           ((const Layouts *)editor->data)
               ->is_planar[editor_source(editor, id, CONTRACTION_DATA)] &&
           dtype_is_float(node->type->dtype) &&
           works_in(node, "data_layout", order_around(node, "NC", "")) &&
           node_integer(node, "groups", 1) > 1 &&
           node_integer(node, "groups", 1) == type_dim(image, CHANNEL) &&
           (row == DP_UNKNOWN_SIZE || row >= SHORTEST_ROW);
}

static void find_planar(Editor *editor) {
    bool *is_planar = ((Layouts *)editor->data)->is_planar;
    for (NodeId id = 0; id < editor->rewriter.from->nodes->len; id++) {
        const Node *node = editor_old(editor, id);
        is_planar[id] = !node_calls(node, "transpose") &&
                        (!node_is_convolution(node) || stays_planar(editor, id));
        for (uint32_t i = 0; i < node->operand_count; i++)
            is_planar[id] &= is_planar[editor_source(editor, id, i)];
    }
}

static NodeId lay_out_convolution(Editor *editor, NodeId id) {
    const Node *node = editor_old(editor, id);
    bool is_channels_first = works_in(node, "data_layout", order_around(node, "NC", ""));
    if (editor_weight(editor, editor_source(editor, id, CONTRACTION_WEIGHT)) == NO_ID ||
        ((const Layouts *)editor->data)->is_planar[id] ||
        !(is_channels_first || works_in(node, "data_layout", order_around(node, "N", "C"))))
        return NO_ID;
    int rank = (int)node->type->count;
    AxisOrder best = best_weight_order(editor, id);
    int64_t axes[DP_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        axes[axis] = order_axis(order_of_weight(node), best.letters[axis]);
    NodeId data = is_channels_first ? to_channels_last(editor, id, CONTRACTION_DATA, rank)
                                    : editor_operand(editor, id, CONTRACTION_DATA);
    NodeId weight =
        editor_transpose(editor, editor_operand(editor, id, CONTRACTION_WEIGHT), axes, rank);
    const Attributes *attributes =
        editor_set(editor, channels_last_attributes(editor, node, "data_layout"),
                   string_attribute("kernel_layout", best.letters));
    NodeId result = call_contraction(editor, id, node->op, attributes, data, weight);
    return is_channels_first ? set_result(editor, id, result) : result;
}

/* Operators that can work with the channels last. Each of these returns NO_ID if it cannot. */

/* A program's own transpose counts too, once a convolution has undone it. */
static bool has_channels_last(const Editor *editor, NodeId id, uint32_t index) {
    NodeId source = editor_source(editor, id, index);
    return channels_last_operand(editor, id, index) != NO_ID ||
           (node_calls(editor_old(editor, source), "transpose") &&
            ((const Layouts *)editor->data)->transposes[source] != NO_ID);
}

static NodeId follow_elementwise(Editor *editor, NodeId id) {
    const Node *node = editor_old(editor, id);
    int rank = (int)node->type->count;
    uint32_t permuted = 0;
    bool reads_channels_last = false;
    for (uint32_t i = 0; i < node->operand_count; i++) {
        const Type *type = editor_old(editor, editor_source(editor, id, i))->type;
        reads_channels_last |= (int)type->count == rank && has_channels_last(editor, id, i);
        permuted |= (uint32_t)(type_element_count(type) != 1 || (int)type->count == rank) << i;
    }
    return reads_channels_last
               ? set_result(editor, id,
                            call_channels_last(editor, id, node->attributes, permuted, rank))
               : NO_ID;
}

/* The first operand, or each of its fields, goes channels last, and "axis" follows. */
static NodeId follow_axis(Editor *editor, NodeId id, int64_t usual_axis, int rank) {
    const Node *node = editor_old(editor, id);
    Attribute axis =
        integer_attribute("axis", channels_last_axis(node_axis(node, usual_axis, rank), rank));
    return set_result(
        editor, id,
        call_channels_last(editor, id, editor_set(editor, node->attributes, axis), 1, rank));
}

static NodeId follow_concatenation(Editor *editor, NodeId id) {
    NodeId tuple = editor_source(editor, id, 0);
    const Node *fields = editor_old(editor, tuple);
    for (uint32_t i = 0; fields->kind == NODE_TUPLE && i < fields->operand_count; i++)
        if (channels_last_operand(editor, tuple, i) != NO_ID)
            return follow_axis(editor, id, 0, (int)editor_old(editor, id)->type->count);
    return NO_ID;
}

static NodeId follow_pooling(Editor *editor, NodeId id, int rank) {
    const Node *node = editor_old(editor, id);
    if (node_integer(node, "return_indices", false) ||
        !works_in(node, "layout", order_around(node, "NC", "")))
        return NO_ID;
    return set_result(
        editor, id,
        call_channels_last(editor, id, channels_last_attributes(editor, node, "layout"), 1, rank));
}

/* Fills `axes` with where those of a list, or one number, are once the channels are last. */
static int channels_last_axes(const Attribute *stated, int rank, int64_t *axes) {
    int count = !stated ? 0 : stated->kind == ATTR_LIST ? stated->count : 1;
    for (int i = 0; i < count; i++)
        axes[i] = channels_last_axis(
            stated->kind == ATTR_LIST ? stated->integers[i] : stated->integer, rank);
    return count;
}

static NodeId follow_reduction(Editor *editor, NodeId id, int rank) {
    const Node *node = editor_old(editor, id);
    int64_t axes[DP_MAX_RANK];
    int count = channels_last_axes(node_attribute(node, "axis"), rank, axes);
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
    NodeId result = call_channels_last(
        editor, id, editor_set(editor, node->attributes, list_attribute("axis", axes, count)), 3,
        rank);
    return keeps_axes ? set_result(editor, id, result) : result;
}

static NodeId follow_slice(Editor *editor, NodeId id, int rank) {
    const Node *node = editor_old(editor, id);
    int64_t axes[DP_MAX_RANK];
    int count = channels_last_axes(node_attribute(node, "axes"), rank, axes);
    for (int axis = 0; !count && axis < rank; axis++)
        axes[axis] = channels_last_axis(axis, rank);
    Attribute moved = list_attribute("axes", axes, count ? count : rank);
    return set_result(
        editor, id,
        call_channels_last(editor, id, editor_set(editor, node->attributes, moved), 1, rank));
}

static NodeId follow_padding(Editor *editor, NodeId id, int rank) {
    const Node *node = editor_old(editor, id);
    const int64_t *stated = node_attribute(node, "pad_width")->integers;
    int64_t widths[DP_MAX_RANK][2];
    for (int axis = 0; axis < rank; axis++, stated += 2)
        memcpy(widths[channels_last_axis(axis, rank)], stated, sizeof *widths);
    Attribute moved = list_attribute("pad_width", (const int64_t *)widths, 2 * rank);
    return set_result(
        editor, id,
        call_channels_last(editor, id, editor_set(editor, node->attributes, moved), 1, rank));
}

static NodeId follow_transpose(Editor *editor, NodeId id, int rank) {
    int64_t axes[DP_MAX_RANK];
    node_transposed_axes(editor_old(editor, id), axes);
    for (int axis = 0; axis < rank; axis++)
        axes[axis] = channels_last_axis(axes[axis], rank);
    return editor_transpose(editor, channels_last_operand(editor, id, 0), axes, rank);
}

static bool is_reshape(const Node *node) {
    return node_calls(node, "reshape") || node_calls(node, "dyn.reshape");
}

/* Whether `split` has the shape of `whole`, but for two axes of known sizes as its channels. */
static bool splits_channels(const Type *whole, const Type *split) {
    bool splits = whole->count >= LEAST_RANK && split->count == whole->count + 1 &&
                  type_dim(split, CHANNEL) > 0 && type_dim(split, CHANNEL + 1) > 0;
    for (uint32_t axis = 0; splits && axis < whole->count; axis++)
        splits =
            axis == CHANNEL
                ? type_dim(whole, axis) == type_dim(split, CHANNEL) * type_dim(split, CHANNEL + 1)
                : whole->dims[axis] && whole->dims[axis] == split->dims[axis + (axis > CHANNEL)];
    return splits;
}

/* `axes` in their order, but for `first` and the one after it. */
static void swap_axes(int64_t *axes, int count, int first) {
    for (int axis = 0; axis < count; axis++)
        axes[axis] = axis + (axis == first) - (axis == first + 1);
}

/* ShuffleNet's shuffle splits the channels into groups, swaps those two axes and joins them. `id`
 * is its last reshape. */
static NodeId follow_shuffle(Editor *editor, NodeId id) {
    NodeId swap = editor_source(editor, id, 0);
    const Node *node = editor_old(editor, id);
    if (node->device != DEVICE_ID_HOST || !node_calls(editor_old(editor, swap), "transpose") ||
        !splits_channels(node->type, editor_old(editor, swap)->type))
        return NO_ID;
    int rank = (int)node->type->count;
    NodeId split = editor_source(editor, swap, 0);
    const Type *groups = editor_old(editor, split)->type;
    int64_t stated[DP_MAX_RANK];
    int64_t axes[DP_MAX_RANK];
    node_transposed_axes(editor_old(editor, swap), stated);
    swap_axes(axes, rank + 1, CHANNEL);
    if (memcmp(stated, axes, groups->count * sizeof *axes) != 0 ||
        !is_reshape(editor_old(editor, split)) ||
        channels_last_operand(editor, split, 0) == NO_ID ||
        !splits_channels(editor_operand_type(editor, split, 0), groups))
        return NO_ID;
    int64_t shape[DP_MAX_RANK] = {0}; /* a zero keeps a size */
    shape[rank - 1] = type_dim(groups, CHANNEL);
    shape[rank] = type_dim(groups, CHANNEL + 1);
    NodeId value = editor_apply(editor, "reshape", channels_last_operand(editor, split, 0),
                                list_attribute("newshape", shape, rank + 1));
    swap_axes(axes, rank + 1, rank - 1);
    value = editor_transpose(editor, value, axes, rank + 1);
    shape[rank - 1] *= shape[rank];
    return set_result(
        editor, id,
        editor_apply(editor, "reshape", value, list_attribute("newshape", shape, rank)));
}

static NodeId follow_field(Editor *editor, NodeId id) {
    const Node *node = editor_old(editor, id);
    NodeId tuple = channels_last_operand(editor, id, 0);
    return tuple != NO_ID && node->type->count >= LEAST_RANK
               ? set_result(editor, id, editor_field(editor, tuple, node->field))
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

/* The indices that argmax gives would change with the order of the axes. */
static bool is_plain_reduction(const Node *node) {
    return node_is_in_family(node, &REDUCE_FAMILY) && operator_attribute(node->op, "keepdims") &&
           !operator_attribute(node->op, "select_last_index");
}

/* For an operator whose first operand is there channels last. */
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
        return set_result(editor, id, call_channels_last(editor, id, node->attributes, 1, rank));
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
    if (node_is_contraction(node))
        return lay_out_matmul(editor, id);
    if (regroups_pixels(editor, id) && channels_last_operand(editor, id, 0) != NO_ID)
        return set_result(editor, id,
                          regroup_channels_last(editor, id, channels_last_operand(editor, id, 0)));
    if (node_is_elementwise(node))
        return follow_elementwise(editor, id);
    if (node_calls(node, "concatenate"))
        return follow_concatenation(editor, id);
    if (is_reshape(node))
        return follow_shuffle(editor, id);
    return channels_last_operand(editor, id, 0) == NO_ID ? NO_ID : follow_first(editor, id);
}

static void survey(Editor *editor) {
    find_kept(editor);
    find_planar(editor);
}

DpModule *module_choose_layouts(const DpModule *module) {
    g_autofree NodeId *channels_last = ids_unset(module->nodes->len);
    g_autofree NodeId *transposes = ids_unset(module->nodes->len);
    g_autofree bool *is_planar = g_new0(bool, (size_t)module->nodes->len + 1);
    g_autofree bool *kept = g_new0(bool, (size_t)module->constants->len + 1);
    Editor editor = {.data = &(Layouts){channels_last, transposes, is_planar, kept},
                     .applies = node_is_contraction,
                     .survey = survey,
                     .restate = restate};
    return editor_run(&editor, module);
}

/* Matmuls of one input with constant weights, such as those for the queries, keys and values
 * of attention, become one wide matmul and a slice for each. So do their biases, and
 * casts that follow all of them. */
#include "ir/passes/contractions.h"
#include "ir/passes/conversions.h"
#include "ir/passes/passes.h"

typedef struct {
    NodeId matmul;
    NodeId biased; /* itself or its one reader, if that adds a bias, or NO_ID */
    int64_t width;
} GroupedMatmul;

typedef struct {
    GArray *members;
    uint64_t bytes;  /* of their weights */
    bool has_biases; /* every member has */
} MatmulGroup;

typedef struct {
    uint64_t most_bytes;
    GPtrArray *all;       /* owns the groups */
    GHashTable *by_key;   /* the latest of each kind */
    MatmulGroup **groups; /* by old node, of the first member */
    NodeId *slices;       /* by old node: the new one that replaces it, or NO_ID */
} Merging;

static void group_free(gpointer data) {
    MatmulGroup *group = data;
    g_array_unref(group->members);
    g_free(group);
}

static const GroupedMatmul *member_at(const MatmulGroup *group, uint32_t index) {
    return &g_array_index(group->members, GroupedMatmul, index);
}

static bool is_plain_matmul(const Node *node) {
    return node_calls(node, "nn.matmul") && !node_integer(node, "transpose_a", false);
}

/* The axis of the weight that has the result's columns. */
static int column_axis(const Node *matmul) {
    return matmul_transposes_weight(matmul) ? 0 : 1;
}

static bool is_bias_vector(const Constant *bias, int64_t width) {
    return bias && bias->type->count == 1 && type_dim(bias->type, 0) == width;
}

static NodeId find_bias(const Editor *editor, NodeId id, int64_t width) {
    if (contraction_has_bias(editor_old(editor, id)))
        return is_bias_vector(editor_constant(editor, id, CONTRACTION_BIAS), width) ? id : NO_ID;
    NodeId reader = editor_sole_reader(editor, id);
    if (reader == NO_ID || !(node_calls(editor_old(editor, reader), "add") ||
                             node_calls(editor_old(editor, reader), "nn.bias_add")))
        return NO_ID;
    const Constant *bias =
        constant_along(editor, reader, id, (int)editor_old(editor, id)->type->count - 1);
    return is_bias_vector(bias, width) ? reader : NO_ID;
}

static void enlist(Editor *editor, NodeId id) {
    Merging *merging = editor->data;
    const Node *node = editor_old(editor, id);
    const Type *weight = editor_operand_type(editor, id, CONTRACTION_WEIGHT);
    if (weight->count != 2 || weight->dtype != node->type->dtype)
        return;
    int axis = column_axis(node);
    int64_t width = type_dim(weight, (uint32_t)axis);
    GroupedMatmul member = {id, find_bias(editor, id, width), width};
    g_autoptr(GString) key = g_string_new(NULL);
    g_string_printf(key, "%u %u %u %d %d", editor_source(editor, id, CONTRACTION_DATA), node->block,
                    node->operand_count, axis, (int)node_integer(node, "may_round_data", false));
    const Attribute *factors = node_attribute(node, "factor_dtype");
    g_string_append(key, factors ? factors->string : "");
    if ((contraction_has_bias(node) && member.biased == NO_ID) ||
        !weight_append_form(key, editor, editor_source(editor, id, CONTRACTION_WEIGHT), axis))
        return;
    MatmulGroup *group = g_hash_table_lookup(merging->by_key, key->str);
    uint64_t bytes = type_byte_count(weight, 0).bytes;
    if (!group || group->bytes + bytes > merging->most_bytes) {
        group = merging->groups[id] = g_new(MatmulGroup, 1);
        *group = (MatmulGroup){g_array_new(FALSE, FALSE, sizeof(GroupedMatmul)), 0, true};
        g_ptr_array_add(merging->all, group);
        g_hash_table_insert(merging->by_key, g_strdup(key->str), group);
    }
    group->bytes += bytes;
    group->has_biases &= member.biased != NO_ID;
    g_array_append_val(group->members, member);
}

static void find_groups(Editor *editor) {
    for (NodeId id = 0; id < editor->rewriter.from->nodes->len; id++)
        if (is_plain_matmul(editor_old(editor, id)) &&
            editor_owns_weight(editor, id, CONTRACTION_WEIGHT) &&
            !matmul_borrows_weight(editor, id))
            enlist(editor, id);
}

static NodeId bias_of(const Editor *editor, const GroupedMatmul *member) {
    if (member->biased == member->matmul)
        return editor_source(editor, member->matmul, CONTRACTION_BIAS);
    return editor_source(editor, member->biased,
                         editor_source(editor, member->biased, 0) == member->matmul);
}

/* The weights or the biases, side by side. */
static NodeId join_constants(Editor *editor, const MatmulGroup *group, bool biases) {
    g_autofree NodeId *parts = g_new(NodeId, group->members->len);
    for (uint32_t i = 0; i < group->members->len; i++) {
        const GroupedMatmul *member = member_at(group, i);
        parts[i] = biases ? bias_of(editor, member)
                          : editor_source(editor, member->matmul, CONTRACTION_WEIGHT);
    }
    int axis = biases ? 0 : column_axis(editor_old(editor, member_at(group, 0)->matmul));
    return editor_join(editor, parts, group->members->len, axis);
}

static NodeId last_merged(const MatmulGroup *group, uint32_t index) {
    return group->has_biases ? member_at(group, index)->biased : member_at(group, index)->matmul;
}

/* The first member's cast, if nothing but a cast to that type reads each member. Else NULL. */
static const Node *common_cast(const Editor *editor, const MatmulGroup *group) {
    const Node *first = NULL;
    for (uint32_t i = 0; i < group->members->len; i++) {
        NodeId reader = editor_sole_reader(editor, last_merged(group, i));
        const Node *cast = reader == NO_ID ? NULL : editor_old(editor, reader);
        if (!cast || !node_calls(cast, "cast") ||
            (first && cast->type->dtype != first->type->dtype))
            return NULL;
        first = first ? first : cast;
    }
    return first;
}

static void merge(Editor *editor, const MatmulGroup *group) {
    Merging *merging = editor->data;
    NodeId first = member_at(group, 0)->matmul;
    const Node *node = editor_old(editor, first);
    static const char *const KEPT[] = {"out_dtype", "transpose_b", "may_round_data",
                                       "factor_dtype"};
    const Attributes *attributes = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(KEPT); i++) {
        const Attribute *kept = node_attribute(node, KEPT[i]);
        attributes = kept ? editor_set(editor, attributes, *kept) : attributes;
    }
    NodeId data = editor_operand(editor, first, CONTRACTION_DATA);
    NodeId weights = join_constants(editor, group, false);
    NodeId biases = group->has_biases ? join_constants(editor, group, true) : NO_ID;
    NodeId whole = editor_call(editor, node->op, attributes, (NodeId[]){data, weights, biases},
                               node->operand_count);
    if (group->has_biases && !contraction_has_bias(node))
        whole = editor_combine(editor, "add", whole, biases);
    const Node *cast = common_cast(editor, group);
    if (cast)
        whole = editor_call(editor, cast->op, cast->attributes, &whole, 1);
    int64_t begin = 0;
    for (uint32_t i = 0; i < group->members->len; i++) {
        const GroupedMatmul *member = member_at(group, i);
        editor->current = last_merged(group, i);
        if (cast)
            editor->current = editor_sole_reader(editor, editor->current);
        merging->slices[editor->current] =
            editor_slice(editor, whole, (int)editor_new(editor, whole)->type->count - 1,
                         (IndexRange){begin, begin + member->width});
        begin += member->width;
    }
}

static NodeId restate(Editor *editor, NodeId id) {
    Merging *merging = editor->data;
    if (merging->groups[id] && merging->groups[id]->members->len > 1)
        merge(editor, merging->groups[id]);
    return merging->slices[id];
}

DpModule *module_merge_matmuls_within(const DpModule *module, uint64_t most_bytes) {
    g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func(group_free);
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autofree MatmulGroup **groups = g_new0(MatmulGroup *, (size_t)module->nodes->len + 1);
    g_autofree NodeId *slices = ids_unset(module->nodes->len);
    Editor editor = {.data = &(Merging){most_bytes, all, by_key, groups, slices},
                     .applies = is_plain_matmul,
                     .survey = find_groups,
                     .restate = restate};
    return editor_run(&editor, module);
}

DpModule *module_merge_matmuls(const DpModule *module) {
    return module_merge_matmuls_within(module, UINT64_MAX);
}

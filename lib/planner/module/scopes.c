/* A model is mostly lists of like blocks, and those blocks are what its authors call layers. So a
 * layer is the outermost scope that is an item of a list, or that has no list inside it. */
#include "planner/module/scopes.h"

#include <stdbool.h>
#include <string.h>

/* Deeper scopes are not told apart, which keeps the time linear in the length of a name. */
enum { DEEPEST_SCOPE = 16 };

typedef struct {
    char *path;
    uint32_t parent; /* which has a smaller id, or NO_ID */
    uint32_t eldest; /* the first scope whose path differs only in its last number */
    uint32_t depth;
    uint32_t children;
    bool has_siblings; /* of an eldest */
    bool is_index;     /* its own name is only a number, as in layers.3 */
    bool holds_list;
    bool is_used; /* something is directly in it */
} NamedScope;

struct ScopeTree {
    GArray *scopes;
    GHashTable *by_path; /* to 1 + the id */
    GHashTable *by_stem; /* to 1 + the id of the eldest */
    uint32_t roots;
    bool has_indices;
};

static NamedScope *scope_at(const ScopeTree *tree, uint32_t id) {
    return &g_array_index(tree->scopes, NamedScope, id);
}

ScopeTree *scopes_new(void) {
    ScopeTree *tree = g_new0(ScopeTree, 1);
    tree->scopes = g_array_new(FALSE, FALSE, sizeof(NamedScope));
    tree->by_path = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    tree->by_stem = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return tree;
}

void scopes_free(ScopeTree *tree) {
    g_array_unref(tree->scopes);
    g_hash_table_unref(tree->by_path);
    g_hash_table_unref(tree->by_stem);
    g_free(tree);
}

size_t scope_stem_length(const char *name) {
    size_t length = strlen(name);
    while (length && g_ascii_isdigit(name[length - 1]))
        length--;
    return length;
}

/* PyTorch's TorchScript exporter repeats the name of a list in those of its items, as in
 * /body/body.4/, and marks the later calls of an item, as in /layers.0_2/. */
static char *path_of_slashed(const char *name) {
    g_auto(GStrv) parts = g_strsplit(name, "/", DEEPEST_SCOPE);
    GString *path = g_string_new(NULL);
    const char *outer = "";
    for (char **part = parts; part[1]; outer = *part++) {
        char *index = strrchr(*part, '.');
        size_t digits = index ? strspn(index + 1, "0123456789") : 0;
        if (digits && index[1 + digits] == '_')
            index[1 + digits] = '\0';
        if (*outer && g_str_has_prefix(*part, outer) && (*part)[strlen(outer)] == '.')
            g_string_append(path, *part + strlen(outer));
        else if (**part)
            g_string_append(g_string_append(path, path->len ? "." : ""), *part);
    }
    return g_string_free(path, FALSE);
}

/* In a name without dots, an underscore after a number ends a scope. */
static char *path_of(const char *name) {
    if (strchr(name, '/'))
        return path_of_slashed(name);
    char *path = g_strdup(name);
    if (!strchr(path, '.'))
        for (char *at = path; *at; at++)
            if (g_ascii_isdigit(at[0]) && at[1] == '_')
                at[1] = '.';
    char *last = strrchr(path, '.');
    *(last ? last : path) = '\0';
    return path;
}

static uint32_t find(GHashTable *table, const char *key) {
    return GPOINTER_TO_UINT(g_hash_table_lookup(table, key)) - 1;
}

static uint32_t find_eldest(ScopeTree *tree, const char *path, uint32_t id) {
    g_autofree char *stem = g_strndup(path, scope_stem_length(path));
    if (g_str_equal(stem, path))
        return id;
    uint32_t eldest = find(tree->by_stem, stem);
    if (eldest == NO_ID)
        g_hash_table_insert(tree->by_stem, g_steal_pointer(&stem), GUINT_TO_POINTER(id + 1));
    else
        scope_at(tree, eldest)->has_siblings = true;
    return MIN(eldest, id);
}

static uint32_t enter(ScopeTree *tree, uint32_t parent, const char *path) {
    uint32_t id = find(tree->by_path, path);
    if (id != NO_ID)
        return id;
    id = tree->scopes->len;
    size_t stem = scope_stem_length(path);
    NamedScope scope = {.path = g_strdup(path),
                        .parent = parent,
                        .depth = parent == NO_ID ? 0 : scope_at(tree, parent)->depth + 1,
                        .eldest = find_eldest(tree, path, id),
                        .is_index = path[stem] && (!stem || path[stem - 1] == '.')};
    g_array_append_val(tree->scopes, scope);
    g_hash_table_insert(tree->by_path, scope.path, GUINT_TO_POINTER(id + 1));
    tree->has_indices |= scope.is_index;
    ++*(parent == NO_ID ? &tree->roots : &scope_at(tree, parent)->children);
    return id;
}

uint32_t scopes_add(ScopeTree *tree, const char *name) {
    g_autofree char *path = name ? path_of(name) : NULL;
    if (!path || !*path)
        return NO_ID;
    uint32_t id = NO_ID;
    char *end = path;
    for (uint32_t depth = 0; end && depth < DEEPEST_SCOPE; depth++) {
        end = strchr(end + 1, '.');
        g_autofree char *prefix = end ? g_strndup(path, (size_t)(end - path)) : g_strdup(path);
        id = enter(tree, id, prefix);
    }
    scope_at(tree, id)->is_used = true;
    return id;
}

/* A model that has no indices may number its blocks as block_3. In one that has, such numbers only
 * tell conv1 from conv2. That in gpt2 makes no list either, since it has no sibling. */
static bool is_item(const ScopeTree *tree, const NamedScope *scope) {
    return scope->is_index || (!tree->has_indices && scope_at(tree, scope->eldest)->has_siblings);
}

static void find_lists(ScopeTree *tree) {
    for (uint32_t id = tree->scopes->len; id-- > 0;) {
        const NamedScope *scope = scope_at(tree, id);
        if (scope->parent != NO_ID)
            scope_at(tree, scope->parent)->holds_list |= is_item(tree, scope) || scope->holds_list;
    }
}

/* By scope: the scope that is its layer. What is directly in a scope above the layers makes a layer
 * of that too. A scope that wraps the whole model is above them, even if it holds no list. */
static uint32_t *find_owners(const ScopeTree *tree) {
    uint32_t *owners = ids_unset(tree->scopes->len);
    g_autofree bool *is_above = g_new0(bool, tree->scopes->len);
    bool wraps = tree->roots == 1;
    for (uint32_t id = 0; id < tree->scopes->len; id++) {
        const NamedScope *scope = scope_at(tree, id);
        bool is_inside = scope->parent != NO_ID && !is_above[scope->parent];
        owners[id] = is_inside ? owners[scope->parent] : id;
        is_above[id] = !is_inside && (wraps || (scope->holds_list && !is_item(tree, scope)));
        wraps &= scope->children == 1;
    }
    return owners;
}

static const NamedScope *ancestor(const ScopeTree *tree, const NamedScope *scope, uint32_t depth) {
    while (scope->depth > depth)
        scope = scope_at(tree, scope->parent);
    return scope;
}

static gint in_tree_order(gconstpointer left, gconstpointer right, gpointer tree) {
    const NamedScope *a = scope_at(tree, *(const uint32_t *)left);
    const NamedScope *b = scope_at(tree, *(const uint32_t *)right);
    gint by_depth = (gint)a->depth - (gint)b->depth;
    a = ancestor(tree, a, b->depth);
    b = ancestor(tree, b, a->depth);
    if (a == b)
        return by_depth;
    while (a->parent != b->parent) {
        a = scope_at(tree, a->parent);
        b = scope_at(tree, b->parent);
    }
    if (a->eldest != b->eldest)
        return a->eldest < b->eldest ? -1 : 1;
    if (strlen(a->path) != strlen(b->path))
        return strlen(a->path) < strlen(b->path) ? -1 : 1;
    return strcmp(a->path, b->path);
}

uint32_t *scopes_choose_layers(ScopeTree *tree, GPtrArray *names) {
    find_lists(tree);
    uint32_t *owners = find_owners(tree);
    g_autoptr(GArray) layers = ids_new();
    g_autofree uint32_t *indices = ids_unset(tree->scopes->len);
    for (uint32_t id = 0; id < tree->scopes->len; id++)
        if (scope_at(tree, id)->is_used && indices[owners[id]] == NO_ID) {
            indices[owners[id]] = 0;
            ids_push(layers, owners[id]);
        }
    g_array_sort_with_data(layers, in_tree_order, tree);
    for (uint32_t i = 0; i < layers->len; i++) {
        indices[ids_at(layers, i)] = names->len;
        g_ptr_array_add(names, g_strdup(scope_at(tree, ids_at(layers, i))->path));
    }
    for (uint32_t id = 0; id < tree->scopes->len; id++)
        owners[id] = indices[owners[id]];
    return owners;
}

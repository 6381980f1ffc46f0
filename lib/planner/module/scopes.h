/* The tree of scopes that a model's names spell, and the level of it that counts as its layers. */
#ifndef DP_PLANNER_MODULE_SCOPES_H
#define DP_PLANNER_MODULE_SCOPES_H

#include "support/ids.h"

typedef struct ScopeTree ScopeTree;

ScopeTree *scopes_new(void);
void scopes_free(ScopeTree *tree);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ScopeTree, scopes_free)

/* The scope that holds the thing of that name. That is model.layers.3.mlp for both
 * /model/layers.3/mlp/Mul and model.layers.3.mlp.weight, and stage1.conv2 for stage1_conv2_bias.
 * NO_ID for NULL, and for a flat name such as node_linear_12. */
uint32_t scopes_add(ScopeTree *tree, const char *name);

/* Appends the layers' names to `names`: each scope before those inside it, siblings in order of
 * appearance, and the items of a list by number. Returns the index of each scope's layer, for
 * g_free(). */
uint32_t *scopes_choose_layers(ScopeTree *tree, GPtrArray *names);

/* The length of a name without the number that ends it. */
size_t scope_stem_length(const char *name);

#endif

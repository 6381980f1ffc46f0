/* The open branches of a search. Each is the model with some devices forbidden to some nodes. */
#ifndef DP_PLANNER_COST_BRANCH_H
#define DP_PLANNER_COST_BRANCH_H

#include "planner/cost/memory.h"

typedef struct {
    Memory *memory;    /* empty between calls */
    GArray *bans;      /* each extends a list that branches share */
    GSequence *open;   /* by bound */
    uint32_t last_ban; /* of the current branch */
    double *times;     /* of the current branch: infinite where forbidden */
} SearchTree;

/* Has one open branch, which forbids nothing. */
SearchTree tree_new(Memory *memory);
void tree_clear(SearchTree *tree);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SearchTree, tree_clear)

/* The least bound of an open branch. Infinite if there is none. */
double tree_bound(const SearchTree *tree);

/* Makes that branch the current one, and also forbids what cannot fit beside the nodes that have
 * one device left. Returns false if that leaves no placement. */
bool tree_take(SearchTree *tree);

/* In the current branch: the one device that is left to a node, or NO_ID if there are several. */
uint32_t tree_only_device(const SearchTree *tree, uint32_t node);

/* Opens two parts of the current branch: with the node on the device, and with it elsewhere. */
void tree_split(SearchTree *tree, uint32_t node, uint32_t device, double bound);

#endif

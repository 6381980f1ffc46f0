/* Makes a new module from an old one, node by node. Every transformation is built on this. */
#ifndef DP_IR_PASSES_REWRITER_H
#define DP_IR_PASSES_REWRITER_H

#include "ir/module.h"

typedef struct Rewriter Rewriter;

/* Set `from`, `data` and the hooks that are wanted, and leave the rest zero. */
struct Rewriter {
    const DpModule *from;
    void *data;

    /* Returns the new node that stands for `id`, or NO_ID if nothing will use it.
     * By default: rewriter_copy(). */
    NodeId (*node)(Rewriter *rewriter, NodeId id);

    /* Returns the new node that `user` should take as an operand. For the result of a block,
     * `user` is NO_ID and `index` is the block. By default: rewriter_use(). */
    NodeId (*operand)(Rewriter *rewriter, NodeId user, uint32_t index, NodeId operand);

    /* Called last, to define the global functions that the other hooks have added. */
    void (*finish)(Rewriter *rewriter);

    /* Gives functions new ids, which a pass must ask for if it may drop or repeat one. Only then
     * may it leave out the global functions that `dropped` marks. */
    bool renumbers_functions;
    const bool *dropped;

    DpModule *to;          /* has the same ids for devices and constants */
    BlockId block;         /* the new block being filled */
    NodeId *nodes;         /* old id to new */
    BlockId *blocks;       /* old id to new */
    FunctionId *functions; /* old id to new, of global functions */
};

DpModule *rewriter_run(Rewriter *rewriter);

/* The same program, in which each use of a constant has a node of its own. */
DpModule *module_copy(const DpModule *module);

/* Appends a node that is made for the old node `id`. */
NodeId rewriter_add(Rewriter *rewriter, NodeId id, Node node, const NodeId *operands,
                    uint32_t count);

/* Gives the new function `new_id` a copy of the body of the old one `id`. Returns `new_id`. */
FunctionId rewriter_define(Rewriter *rewriter, FunctionId id, FunctionId new_id);

/* Appends a copy of an old node, with its operands and its blocks rewritten. */
NodeId rewriter_copy(Rewriter *rewriter, NodeId id);

/* Appends the nodes of an old block, from position `first` on, to the block being filled. Returns
 * what stands for its result. */
NodeId rewriter_splice(Rewriter *rewriter, BlockId id, uint32_t first);

/* What stands for an old node. A constant is made anew for each use, so the rewriter does not
 * copy constants until they are used. */
NodeId rewriter_use(Rewriter *rewriter, NodeId id);

#endif

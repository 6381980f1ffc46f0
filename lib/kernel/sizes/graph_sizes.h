/* Numbers for the symbolic sizes of a program, and for how often its steps run. */
#ifndef DP_KERNEL_SIZES_GRAPH_SIZES_H
#define DP_KERNEL_SIZES_GRAPH_SIZES_H

#include "kernel/program.h"
#include "kernel/sizes/sizes.h"

typedef struct {
    Sizes *nodes;       /* of the program's module */
    float *frequencies; /* by block */
    GPtrArray *ranges;  /* by graph */
    uint32_t unknown_size;
} GraphSizes;

/* Borrows `program`. The hints must be known to apply. */
GraphSizes *graph_sizes_new(const KernelProgram *program, const SizeOptions *options);
void graph_sizes_free(GraphSizes *sizes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GraphSizes, graph_sizes_free)

static inline Ranges *graph_sizes_ranges(const GraphSizes *sizes, uint32_t graph) {
    return sizes->ranges->pdata[graph];
}

/* How often a node runs in one run of the program. */
static inline double graph_sizes_frequency(const GraphSizes *sizes, const DpModule *module,
                                           NodeId id) {
    return sizes->frequencies[module_node(module, id)->block];
}

#endif

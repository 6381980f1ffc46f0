/* Liveness: the buffers of one function, and the steps during which each holds memory. */
#ifndef DP_KERNEL_LIVE_RANGES_H
#define DP_KERNEL_LIVE_RANGES_H

#include "ir/passes/calls.h"
#include "kernel/sizes/graph_sizes.h"

/* By object: the last step that uses its memory, also through a view, or NO_ID if it is handed to
 * something that may keep it. For g_free(). */
uint32_t *graph_last_local_uses(const KernelGraph *graph);

typedef enum {
    BUFFER_WEIGHT,
    BUFFER_PARAMETER,
    BUFFER_TEMPORARY, /* one tensor's storage, or an arena */
    BUFFER_COPY,
    BUFFER_RECEIVED /* from a call, a cell or the arms of a branch */
} BufferKind;

/* Memory that one object brings into a function. Views, tuples and closures add none, but keep
 * theirs live. What comes from elsewhere counts in full, whatever it may share. */
typedef struct {
    BufferKind kind;
    DeviceId device; /* open if it could be on any */
    uint64_t bytes;
    uint32_t first; /* steps, both included */
    uint32_t last;
    bool escapes; /* into a reference, a data type or an unknown function, so it may never end */
    NodeId node;
    uint32_t constant; /* of a weight: its index in the program */
} LiveRange;

typedef struct {
    GArray *ranges;    /* LiveRange */
    uint32_t *holders; /* by object: the range whose memory it is or is a part of, or NO_ID */
} Liveness;

/* What is known of a program's functions. */
typedef struct {
    const KernelProgram *program;
    const GraphSizes *sizes;
    CallGraph calls;
    bool *escapes; /* by graph: it is used other than by calling it */
} LivenessContext;

LivenessContext liveness_context_new(const KernelProgram *program, const GraphSizes *sizes);
void liveness_context_clear(LivenessContext *context);

/* The graph that a step calls, or NO_ID if it is no call or calls an unknown function. */
uint32_t liveness_callee(const LivenessContext *context, const Step *step);

Liveness liveness_of_graph(const LivenessContext *context, uint32_t index);
void liveness_clear(Liveness *liveness);

static inline LiveRange *liveness_range(const Liveness *liveness, uint32_t index) {
    return &g_array_index(liveness->ranges, LiveRange, index);
}

#endif

/* How large each value of a module is taken to be, given hints for its unknown dimensions.
 *
 * The hints flow through operators and calls. Where values meet, the largest holds. A size that
 * depends on data is the most that its operator allows, so the results are upper bounds when the
 * hints are. What nothing bounds takes `unknown_size`, and a loop that cannot be counted makes
 * `trip_count` trips. */
#ifndef DP_KERNEL_SIZES_SIZES_H
#define DP_KERNEL_SIZES_SIZES_H

#include "kernel/sizes/hints.h"
#include "kernel/sizes/instance.h"

enum { DEFAULT_UNKNOWN_SIZE = 64, DEFAULT_TRIP_COUNT = 10 };

/* What to take for the things that a module leaves unknown. */
typedef struct {
    GArray *hints; /* from size_hints_new(), or NULL */
    uint32_t unknown_size;
    uint32_t trip_count;
} SizeOptions;

#define DEFAULT_SIZE_OPTIONS ((SizeOptions){NULL, DEFAULT_UNKNOWN_SIZE, DEFAULT_TRIP_COUNT})

typedef struct Sizes Sizes;

/* Borrows `module`, planned or not. Fails if a hint names no unknown dimension.
 * The result belongs to one thread at a time. */
Sizes *sizes_new(const DpModule *module, const SizeOptions *options, DpDiagnostics *diagnostics);
void sizes_free(Sizes *sizes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sizes, sizes_free)

/* A node's dimensions, or its fields. */
const Extent *sizes_extent(const Sizes *sizes, NodeId id);

static inline ByteCount sizes_bytes(const Sizes *sizes, NodeId id) {
    return sizes_extent(sizes, id)->size;
}

/* By function: the trips, at these sizes, of the loop node whose body it is. NaN if they cannot be
 * counted, or if it is no such body. */
const double *sizes_trips(const Sizes *sizes);

/* The trips that the loop node with that body is taken to make: those, or else the `trip_count`. */
int64_t sizes_assumed_trips(const Sizes *sizes, FunctionId body);

/* The stages of an operator call at these sizes. Calls that are alike share them. */
Instance *sizes_instance(Sizes *sizes, NodeId id);

#endif

/* How often things run. A loop is a function that calls itself, or a group that call each other. */
#ifndef DP_KERNEL_SIZES_FREQUENCY_H
#define DP_KERNEL_SIZES_FREQUENCY_H

#include "kernel/sizes/halving.h"

/* Exporters write "no bound" as the greatest integer. */
enum { UNBOUNDED_TRIPS = INT32_MAX };

/* By block, how often it runs in one run, for g_free(). A loop whose trips cannot be counted makes
 * `trip_count` of them. Each arm of a branch counts in full, unless it leaves a loop.
 * `halvings`, with their trips, may be NULL. */
float *frequencies_find(const DpModule *module, uint32_t trip_count, const Halving *halvings);

/* By function, for g_free(): whether it is a loop that takes that `trip_count`. */
bool *frequencies_find_uncounted(const DpModule *module, const Halving *halvings);

/* trips.c: how often a function that `entry` calls goes on to call itself by `again`, its only such
 * call. NaN unless it counts between constants. `owners` is from module_find_owners(). */
double trips_count(const DpModule *module, const NodeId *owners, NodeId entry, NodeId again);

bool trips_is_call_of(const DpModule *module, NodeId id, const char *name);

/* The node whose value it has, as far as counting goes. */
NodeId trips_underlying(const DpModule *module, NodeId id);

#endif

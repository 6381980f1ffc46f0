/* How often things run. A loop is a loop node, a function that calls itself, or a group that call
 * each other. */
#ifndef DP_KERNEL_SIZES_FREQUENCY_H
#define DP_KERNEL_SIZES_FREQUENCY_H

#include "ir/module.h"

/* By block, how often it runs in one run, for g_free(). A loop whose trips cannot be counted makes
 * `trip_count` of them. Each arm of a branch counts in full, unless it leaves a loop.
 * `trips` is from sizes_trips(). */
float *frequencies_find(const DpModule *module, uint32_t trip_count, const double *trips);

/* By function, for g_free(): whether it is a loop that takes that `trip_count`. */
bool *frequencies_find_uncounted(const DpModule *module, const double *trips);

/* trips.c: how often a function that `entry` calls goes on to call itself by `again`, its only such
 * call. NaN unless it counts between constants. `owners` is from module_find_owners(). */
double trips_count(const DpModule *module, const NodeId *owners, NodeId entry, NodeId again);

/* The trips of a loop node, given its count or NaN. A condition that counts between constants
 * bounds them too. NaN if nothing does. */
double trips_of_loop(const DpModule *module, NodeId id, double count);

#endif

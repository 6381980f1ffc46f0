/* Runs a few long tasks on all cores. Kernels, which are short, have runtime/cpu/workers.h. */
#ifndef DP_SUPPORT_PARALLEL_H
#define DP_SUPPORT_PARALLEL_H

#include <glib.h>

/* The processors that this thread may run on. */
unsigned processor_count(void);

/* Calls task(item, data) for each of `items`, starting them in order, and returns when all are
 * done. The caller takes part, so this works even if no thread can be started. A fork() waits for
 * the tasks that have begun, since LLVM has locks of its own. */
void parallel_for_each(void *const *items, unsigned count, GFunc task, void *data);

#endif

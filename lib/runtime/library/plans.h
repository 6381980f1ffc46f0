/* What libraries have prepared for the library calls that were used last. Its user does the
 * locking. */
#ifndef DP_RUNTIME_LIBRARY_PLANS_H
#define DP_RUNTIME_LIBRARY_PLANS_H

#include "support/library_call.h"

#include <glib.h>

enum { MOST_PLANS = 1024 };

typedef struct Plans Plans;

Plans *plans_new(GDestroyNotify free_plan);
void plans_free(Plans *plans);

/* Library calls that differ only in which arguments hold their tensors share a plan. */
bool plans_find(Plans *plans, const LibraryCall *call, void **plan);

/* Replaces any plan that the library call had. A NULL plan records that the generated kernel is to
 * run it. */
void plans_add(Plans *plans, const LibraryCall *call, void *plan);

#endif

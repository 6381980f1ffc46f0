/* Kernels that differ only in their literals: offsets, scalars and the messages of faults.
 *
 * Each kernel takes milliseconds to compile, and an unrolled program may have thousands that are
 * alike, such as one for each column of a tensor. The first few of a pattern keep their literals.
 * Later ones take those that have been seen to vary as arguments, and so become one kernel. */
#ifndef DP_KERNEL_VARIANTS_H
#define DP_KERNEL_VARIANTS_H

#include "kernel/kernel.h"

/* For g_hash_table_unref(). */
GHashTable *kernel_patterns_new(void);

/* Counts the call's kernel as one more variant of its pattern, and generalises it if there are
 * many. */
void kernel_call_generalize(KernelCall *call, GHashTable *patterns, bool for_cuda);

#endif

/* Assertions about the library's own state. No input can make one false, so only debug builds pay
 * for them. */
#ifndef DP_SUPPORT_INVARIANT_H
#define DP_SUPPORT_INVARIANT_H

#include <glib.h>
#include <stdbool.h>

#ifdef NDEBUG
#define CHECKS_INVARIANTS false
#else
#define CHECKS_INVARIANTS true
#endif

/* The condition is compiled in every build, and evaluated only in a debug build. */
#define INVARIANT(condition) g_assert(!CHECKS_INVARIANTS || (condition))

#endif

/* Printing and optimising modules, and finding their nodes by dp_node_label(). */
#ifndef DP_TESTS_COMMON_MODULES_H
#define DP_TESTS_COMMON_MODULES_H

#include "common/programs.h"

/* What the module of `text` prints as, for g_free(). */
char *test_reprint(const char *text);

/* Asserts that they succeed. */
DpModule *test_run_standard_passes(const DpModule *module);

/* The first with that label. Asserts that there is one. */
DpNode test_find_node(const DpModule *module, const char *label);

/* Of those with that label, and on that device unless it is NULL. */
uint32_t test_count_nodes(const DpModule *module, const char *label, const char *device);

#endif

/* Sees through the taking apart of tuples. */
#ifndef DP_IR_PASSES_WHOLES_H
#define DP_IR_PASSES_WHOLES_H

#include "ir/module.h"

/* By node, for g_free(): the tuple whose fields it only puts together again, or itself. The result
 * of a loop's body is always itself. */
NodeId *module_find_wholes(const DpModule *module);

#endif

/* The files that a command reads and writes. Each is claimed before anything is written, so that no
 * output replaces an input or another output, under whatever name or link. */
#ifndef DP_TOOLS_COMMON_CLAIMS_H
#define DP_TOOLS_COMMON_CLAIMS_H

#include "common/outcome.h"

/* Each fails with `same-file` if the file is claimed already, unless both claims are for reading.
 * `path` may be NULL. Devices and pipes are free for all. */
bool claim_input(const char *path, Outcome *outcome);
bool claim_output(const char *path, Outcome *outcome);

bool is_claimed(const char *path, const Outcome *outcome);

bool is_same_file(const char *path, const char *other);

#endif

/* From a file and the planning and compiling flags to an executable. */
#ifndef DP_TOOLS_DEVPLAN_COMPILING_H
#define DP_TOOLS_DEVPLAN_COMPILING_H

#include "common/planning.h"

/* Start from all zeros. */
typedef struct {
    Planning planning;
    char *cpu_target;
    char *cuda_arch;
    gboolean tf32;
    gboolean without_emulation; /* the executable need not run on emulated devices */
} Compiling;

void compiling_add_flags(Compiling *compiling, GOptionContext *flags);
bool compiling_has_flags(const Compiling *compiling);

/* These two compile the plan that planning_run() has made. */
DpExecutable *compiling_run(const Compiling *compiling, Outcome *outcome);

/* Prints a level of the IR on standard output. */
bool compiling_dump(const Compiling *compiling, DpLevel level, Outcome *outcome);

void compiling_clear(Compiling *compiling);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Compiling, compiling_clear)

#endif

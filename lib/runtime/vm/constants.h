/* Puts a program's constants on their devices, which are open. */
#ifndef DP_RUNTIME_VM_CONSTANTS_H
#define DP_RUNTIME_VM_CONSTANTS_H

#include "runtime/vm/program.h"

/* Fills in the `constant_bytes` of each site's memory. */
void constants_count(DpProgram *program);

bool constants_load(DpProgram *program, DpDiagnostics *diagnostics);

#endif

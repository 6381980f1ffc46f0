/* From a program of kernels to an executable. */
#ifndef DP_LOWER_LOWERING_H
#define DP_LOWER_LOWERING_H

#include "kernel/program.h"
#include "runtime/format/executable.h"

/* refusals.c: reports the first thing that keeps a program from running, if there is one. */
bool program_check_runnable(const KernelProgram *program, DpDiagnostics *diagnostics);

/* signature.c: fills in the executable's parameters and results. */
bool lower_signature(const DpModule *module, DpExecutable *executable, DpDiagnostics *diagnostics);

/* Takes over `name`. */
DpTensorSpec lower_tensor_spec(const DpExecutable *executable, char *name, const Type *type,
                               DeviceId device);

/* constants.c: computes the constants that were deferred, and fills in the executable's. Returns
 * the index there of each of the program's, for g_free(), or NULL. */
uint32_t *lower_constants(const KernelProgram *program, DpExecutable *executable,
                          DpDiagnostics *diagnostics);

/* assemble.c: fills in the functions, their literals and their messages. */
void lower_functions(const KernelProgram *program, const uint32_t *constants,
                     DpExecutable *executable);

#endif

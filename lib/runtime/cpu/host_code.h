/* An executable's machine code, mapped so that it can run. */
#ifndef DP_RUNTIME_CPU_HOST_CODE_H
#define DP_RUNTIME_CPU_HOST_CODE_H

#include "runtime/cpu/workers.h"
#include "runtime/device/backend.h"

typedef struct {
    const DpExecutable *executable;
    char *pages;
    size_t size;
    bool may_use_amx;
} HostCode;

/* Borrows `executable`, which has host code. The pages are never both writable and executable. */
HostCode *host_code_load(const DpExecutable *executable, DpDiagnostics *diagnostics);
void host_code_free(HostCode *code);

/* Runs a launch whose code is a HostCode, and returns when it is done. */
void host_code_run(const Launch *launch, Workers *workers);

#endif

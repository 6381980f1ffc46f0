/* Compilation units: the kernels for one target, in LLVM modules that share nothing and so
 * compile in parallel. Where a unit ends depends only on the kernels, so the code is the same on
 * any number of cores. */
#ifndef DP_LOWER_LLVM_UNITS_H
#define DP_LOWER_LLVM_UNITS_H

#include "lower/llvm/target.h"

typedef struct {
    const Target *target;
    LLVMModuleRef module; /* in a context of its own; NULL once it is compiled */
    size_t instructions;
    bool closed;   /* to more kernels */
    GBytes *code;  /* as from target_compile() */
    char *problem; /* if there is no code */
} Unit;

/* An array of Unit pointers, which owns them. */
GPtrArray *units_new(void);

/* The module to which the next kernel for `target` is to be added. One that is `apart` shares it
 * with no other. */
LLVMModuleRef units_open_module(GPtrArray *units, const Target *target, bool apart);

/* Compiles those of both arrays. */
bool units_compile(const GPtrArray *first, const GPtrArray *second, DpDiagnostics *diagnostics);

#endif

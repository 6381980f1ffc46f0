/* From kernels to machine code and PTX. This folder is all that knows LLVM. */
#ifndef DP_LOWER_LLVM_CODEGEN_H
#define DP_LOWER_LLVM_CODEGEN_H

#include "kernel/kernel_table.h"
#include "runtime/format/executable.h"

typedef struct {
    const char *cpu_target; /* NULL for this processor */
    const char *cuda_arch;  /* NULL for the oldest supported */
    bool emulation;         /* also compile CUDA kernels for the host, for the emulated device */
} CodegenOptions;

typedef struct Codegen Codegen;

/* Fails for a target that target.c does not list. Code is added to `executable`. */
Codegen *codegen_new(DpExecutable *executable, const CodegenOptions *options,
                     DpDiagnostics *diagnostics);
void codegen_free(Codegen *codegen);

/* Gives the executable the table's kernels and library calls, under the same numbers. */
void codegen_add(Codegen *codegen, const KernelTable *table);

/* The LLVM IR of what was added, before it is optimised. For g_free(). */
char *codegen_to_text(const Codegen *codegen);

/* Compiles what was added. */
bool codegen_finish(Codegen *codegen, DpDiagnostics *diagnostics);

#endif

/* A target, and LLVM's way from a module for it to an object file or PTX. */
#ifndef DP_LOWER_LLVM_TARGET_H
#define DP_LOWER_LLVM_TARGET_H

#include "support/diagnostics.h"

#include <llvm-c/TargetMachine.h>

/* The instructions that multiply matrices of both 16-bit types: mma from sm_80 on, and wgmma on
 * Hopper alone. Either comes with asynchronous copies. */
typedef enum { NO_TENSOR_CORES, FOR_WARPS, FOR_WARP_GROUPS } TensorCores;

typedef struct {
    bool is_cuda;
    bool converts_float16; /* to and from float32, by instructions */
    TensorCores tensor_cores;
    unsigned vector_bytes;  /* of a register of the host */
    unsigned integer_bytes; /* of one in which it multiplies bytes, or 0 if it cannot */
    const char *vnni;       /* the feature that gives such a register vpdpbusd, or NULL */
    bool has_amx;           /* for bytes, and then it has VNNI too */
    char *processor;
    char *features; /* all others that the code may use, with a space between */
} Target;

/* Both take NULL for the default, and fail for a name that is not accepted. */
bool target_init_host(Target *target, const char *processor, DpDiagnostics *diagnostics);
bool target_init_cuda(Target *target, const char *architecture, DpDiagnostics *diagnostics);

/* The oldest target that has those. */
void target_init_tensor_cores(Target *target, TensorCores tensor_cores);
void target_clear(Target *target);

LLVMModuleRef target_new_module(const Target *target, LLVMContextRef context);

/* The features with VNNI, and perhaps AMX, for g_free(). */
char *target_features_for_bytes(const Target *target, bool with_amx);

/* Lets one function use those. A file that has no such function then runs without them. */
void target_allow_bytes(const Target *target, bool with_amx, LLVMValueRef function);

/* Optimises the module, and sets `code` to an ELF object for the host or to text for CUDA. Returns
 * NULL, or what went wrong for g_free(). Modules of different contexts may be compiled at once. */
char *target_compile(const Target *target, LLVMModuleRef module, GBytes **code);

#endif

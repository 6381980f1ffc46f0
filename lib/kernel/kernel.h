/* A kernel: a fused stage as a loop nest that stands alone. */
#ifndef DP_KERNEL_KERNEL_H
#define DP_KERNEL_KERNEL_H

#include "ir/formula/formula.h"
#include "support/device.h"
#include "support/launch_limits.h"

/* One loop nest. It names nothing outside itself, so equal kernels compare equal:
 * - EXPR_LOAD has one operand, a flat offset in elements, and `value` is a tensor argument;
 * - EXPR_SYMBOL k is size argument k;
 * - EXPR_FAULT's `value` is a message of the program, unless it has that as its operand.
 * With the fault word, it has at most MAX_KERNEL_ARGUMENTS arguments.
 * Elementary functions are not yet expanded. Tensor 0 is the output and overlaps no other, unless
 * the kernel `may_overwrite` a library call's residual, and so must compute each element only once.
 *
 * Loop variable k runs up to extents[k]; the rank is at least 1. By kind:
 * - MAP, RECURRENCE and SCAN store at the row-major offset of the loop variables;
 * - COLUMN_SCAN does too, with `extra` in place of the variable before the last;
 * - SELECT stores `extra` entries for each row;
 * - SCATTER stores `body` at offset `extra`, and skips `body` where that is negative;
 * - ELIMINATE has the extents (rows, n, n), and tensor 0 holds its flags already. */
typedef struct {
    StageKind kind;
    DpDType dtype;
    int rank;
    const Expr *extents[DP_MAX_RANK];
    const Expr *body;
    const Expr *extra;
    ExprKind combiner;
    uint32_t tensor_count;
    uint32_t size_count;
    uint32_t library_call; /* 1 + the number of one that may run in its place, or 0 */
    DpDType factor_dtype;  /* as its anchor has */
    bool may_round_left;   /* as its anchor may */
    bool may_overwrite;    /* its output may lie over that call's residual */
    bool has_prologue;     /* see prologue.h */
    bool allows_tf32;      /* in attention on a GPU */
} Kernel;

/* Equal for equal kernels, and for no others. */
GBytes *kernel_key(const Kernel *kernel, bool for_cuda);

/* Whether code can be generated for it. Any other device is scheduled as a GPU is, to be priced. */
static inline bool device_has_kernels(const Device *device) {
    return device_kind_is_built_in(device->kind);
}

/* A kernel, and the arguments that make it compute one stage. */
typedef struct {
    Kernel kernel;
    GPtrArray *tensors; /* stages */
    GPtrArray *sizes;   /* expressions */
} KernelCall;

/* `body` and `extra` are the stage's, once it is fused. The faults of its formula are the program's
 * messages from `first_fault` on. */
KernelCall kernel_call_of_stage(const Stage *stage, const Expr *body, const Expr *extra,
                                uint32_t first_fault, bool on_host);
void kernel_call_clear(KernelCall *call);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(KernelCall, kernel_call_clear)

/* The number of a tensor or size among the arguments, to which it is added if need be. */
uint32_t kernel_call_add_tensor(KernelCall *call, const Stage *stage);
uint32_t kernel_call_add_size(KernelCall *call, const Expr *size);

/* An expression in the kernel's size arguments, in terms of the caller's sizes. */
const Expr *kernel_call_outer_size(const KernelCall *call, const Expr *size);

#endif

/* A kernel as an LLVM function, with the calling convention of runtime/format/executable.h. */
#ifndef DP_LOWER_LLVM_NEST_H
#define DP_LOWER_LLVM_NEST_H

#include "kernel/schedule.h"
#include "lower/llvm/amx.h"
#include "lower/llvm/emitter.h"
#include "lower/llvm/target.h"

/* The items that one thread does. */
typedef struct {
    LLVMValueRef begin;
    LLVMValueRef end;
    LLVMValueRef step;
} ItemRange;

static inline bool uses_vnni(const Target *target, const Schedule *schedule) {
    return target->vnni && (schedule_multiplies_bytes(schedule) || schedule_rounds_left(schedule));
}

/* A shorter depth would be mostly padding, and with few rows the weights are not packed. */
static inline bool uses_amx(const Target *target, const Schedule *schedule) {
    return target->has_amx && schedule_multiplies_bytes(schedule) && !expr_is(schedule->thin, 1) &&
           schedule->contraction.depth.count->bounds.high >= AMX_DEPTH;
}

/* entry.c: adds the function `name` to the target's module. The kernel holds no elementary
 * function. */
void emit_kernel(const Target *target, LLVMModuleRef module, const char *name, const Kernel *kernel,
                 const Schedule *schedule);

/* nest.c: the loops of that function, for a map by rows or by CUDA's elements, a scan, a recurrence
 * or a scatter. */
void emit_nest(Emitter *emitter, const Kernel *kernel, const Schedule *schedule, ItemRange range);

/* For groups of `size` items, such as rows or tiles: those whose first item is in the range. */
ItemRange range_in_groups(Emitter *emitter, ItemRange range, const Expr *size);

/* The items that are left of a loop over them, up to the end of the current row. */
typedef struct {
    LLVMValueRef row;
    LLVMValueRef first; /* in the row */
    LLVMValueRef count;
} RowRun;

RowRun run_in_row(Emitter *emitter, const Kernel *kernel, const Schedule *schedule, Loop items);

/* host_map.c: for a map that the host does by elements. */
void emit_host_map(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                   ItemRange range);

/* host_transpose.c: for a map that goes by squares. */
void emit_host_squares(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                       ItemRange range);

/* block_transpose.c: and for the same on CUDA. */
void emit_block_squares(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                        ItemRange range);

/* block_columns.c: for a map that goes by columns. */
void emit_block_columns(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                        ItemRange range);

/* strips.c: for a map that goes by strips. */
void emit_strips(Emitter *emitter, const Kernel *kernel, const Schedule *schedule, ItemRange range);

/* host_scan.c */
void emit_column_scan(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                      ItemRange range);

/* selection.c */
void emit_selection(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                    ItemRange range);

/* elimination.c and block_elimination.c */
void emit_elimination(Emitter *emitter, const Kernel *kernel, ItemRange range);
void emit_block_elimination(Emitter *emitter, const Kernel *kernel, ItemRange range);

/* The newest that a kernel has code for. Only attention in 16 bits has any for warp groups. */
static inline TensorCores best_tensor_cores(const Schedule *schedule) {
    if (!schedule_uses_tensor_cores(schedule))
        return NO_TENSOR_CORES;
    return schedule->division == BY_QUERIES && dtype_is_half(schedule->attention.dtype)
               ? FOR_WARP_GROUPS
               : FOR_WARPS;
}

#endif

#include "lower/llvm/phase.h"

#include <string.h>

static Phase begin_loop(Emitter *emitter, LLVMValueRef first, LLVMValueRef end) {
    Loop loop = loop_begin(emitter, first, end);
    return (Phase){loop.counter, first, .loop = loop};
}

Phase phase_begin_for(Emitter *emitter, LLVMValueRef threads) {
    if (emitter->on_cuda)
        return (Phase){emitter->member,
                       .branch = branch_begin(
                           emitter, build_on_sizes(emitter, EXPR_LESS, emitter->member, threads))};
    return begin_loop(emitter, build_size(emitter, 0), threads);
}

Phase phase_begin(Emitter *emitter) {
    return emitter->on_cuda ? (Phase){.thread = emitter->member}
                            : phase_begin_for(emitter, build_size(emitter, CUDA_BLOCK_THREADS));
}

Phase warps_begin(Emitter *emitter) {
    if (emitter->on_cuda)
        return (Phase){.thread = split_number(emitter, emitter->member, WARP_THREADS).row};
    return phase_begin_for(emitter, build_size(emitter, CUDA_BLOCK_THREADS / WARP_THREADS));
}

Phase phase_begin_warp(Emitter *emitter, Phase warps) {
    if (emitter->on_cuda)
        return phase_begin(emitter);
    LLVMValueRef first = size_times(emitter, warps.thread, WARP_THREADS);
    return begin_loop(emitter, first, past(emitter, first, WARP_THREADS));
}

void phase_leave(Emitter *emitter, Phase phase) {
    if (!emitter->on_cuda)
        loop_end(emitter, phase.loop, build_size(emitter, 1));
    else if (phase.branch)
        branch_end(emitter, phase.branch);
}

void phase_end(Emitter *emitter, Phase phase) {
    phase_leave(emitter, phase);
    if (emitter->on_cuda)
        build_barrier(emitter);
}

Phase phase_next_in_warp(Emitter *emitter, Phase phase) {
    if (emitter->on_cuda) {
        build_intrinsic(emitter, "llvm.nvvm.bar.warp.sync", NULL,
                        (LLVMValueRef[]){build_int32(emitter, -1)});
        return phase;
    }
    phase_leave(emitter, phase);
    return begin_loop(emitter, phase.first, phase.loop.end);
}

static void annotate_kernel(const Emitter *emitter, const char *name, int32_t value) {
    LLVMMetadataRef items[] = {LLVMValueAsMetadata(emitter->function),
                               LLVMMDStringInContext2(emitter->context, name, strlen(name)),
                               LLVMValueAsMetadata(build_int32(emitter, value))};
    LLVMMetadataRef node = LLVMMDNodeInContext2(emitter->context, items, G_N_ELEMENTS(items));
    LLVMAddNamedMetadataOperand(emitter->module, "nvvm.annotations",
                                LLVMMetadataAsValue(emitter->context, node));
}

void reserve_room_for_blocks(const Emitter *emitter, int32_t blocks) {
    if (!emitter->on_cuda)
        return;
    annotate_kernel(emitter, "maxntidx", CUDA_BLOCK_THREADS);
    annotate_kernel(emitter, "minctasm", blocks);
}

ThreadArray thread_array_new(const Emitter *emitter, DpDType dtype, unsigned count) {
    return (ThreadArray){
        buffer_new(emitter, dtype, count * (emitter->on_cuda ? 1 : CUDA_BLOCK_THREADS)), dtype,
        count};
}

Buffer thread_array_at(const Emitter *emitter, ThreadArray own, Phase phase, unsigned element) {
    Buffer first =
        emitter->on_cuda ? own.buffer : buffer_row(emitter, own.buffer, phase.thread, own.count);
    return buffer_at(emitter, first, build_size(emitter, element));
}

LLVMValueRef thread_array_fetch(const Emitter *emitter, ThreadArray own, Phase phase,
                                LLVMValueRef element, LLVMValueRef member, unsigned team) {
    LLVMValueRef leader =
        build_on_sizes(emitter, EXPR_AND, phase.thread, build_size(emitter, -(int64_t)team));
    Phase owner = {.thread = size_plus(emitter, leader, member)};
    LLVMValueRef x = buffer_load(
        emitter, buffer_at(emitter, thread_array_at(emitter, own, owner, 0), element), 1);
    if (!emitter->on_cuda)
        return x;
    LLVMValueRef lane =
        LLVMBuildTrunc(emitter->builder, split_number(emitter, owner.thread, WARP_THREADS).column,
                       register_type(emitter, DP_INT32), "");
    return build_intrinsic(emitter, "llvm.nvvm.shfl.sync.idx.i32", NULL,
                           (LLVMValueRef[]){build_int32(emitter, -1), x, lane,
                                            build_int32(emitter, WARP_THREADS - 1)});
}

LLVMValueRef thread_array_combine(Emitter *emitter, ThreadArray own, Phase phase, unsigned element,
                                  ExprKind combiner, unsigned team) {
    LLVMValueRef x = buffer_load(emitter, thread_array_at(emitter, own, phase, element), 1);
    if (emitter->on_cuda)
        return warp_combine(emitter, combiner, own.dtype, x, (int32_t)team);
    LLVMValueRef total = variable_new(emitter, x);
    Loop loop = loop_begin(emitter, build_size(emitter, 1), build_size(emitter, team));
    Phase partner = {.thread = build_on_sizes(emitter, EXPR_XOR, phase.thread, loop.counter)};
    variable_set(
        emitter, total,
        build_binary(emitter, combiner, own.dtype, variable_get(emitter, total),
                     buffer_load(emitter, thread_array_at(emitter, own, partner, element), 1)));
    loop_end(emitter, loop, build_size(emitter, 1));
    return variable_get(emitter, total);
}

LLVMValueRef thread_array_any(Emitter *emitter, ThreadArray own, Phase phase) {
    LLVMValueRef x = emitter->on_cuda
                         ? own_get(emitter, own, phase, 0)
                         : thread_array_combine(emitter, own, phase, 0, EXPR_OR, WARP_THREADS);
    LLVMValueRef holds = LLVMBuildIsNotNull(emitter->builder, x, "");
    if (!emitter->on_cuda)
        return holds;
    return build_intrinsic(emitter, "llvm.nvvm.vote.any.sync", NULL,
                           (LLVMValueRef[]){build_int32(emitter, -1), holds});
}

LLVMValueRef sum_slices(const Emitter *emitter, DpDType dtype, Buffer first, unsigned slices,
                        unsigned stride) {
    LLVMValueRef sum = buffer_load(emitter, first, 1);
    for (unsigned slice = 1; slice < slices; slice++)
        sum = build_binary(
            emitter, EXPR_ADD, dtype, sum,
            buffer_load(emitter, buffer_row(emitter, first, build_size(emitter, slice), stride),
                        1));
    return sum;
}

#include "lower/llvm/phase.h"

#include <string.h>

Phase phase_begin_for(Emitter *emitter, LLVMValueRef threads) {
    if (emitter->on_cuda)
        return (Phase){emitter->member,
                       .branch = branch_begin(
                           emitter, build_on_sizes(emitter, EXPR_LESS, emitter->member, threads))};
    Loop loop = loop_begin(emitter, build_size(emitter, 0), threads);
    return (Phase){loop.counter, .loop = loop};
}

Phase phase_begin(Emitter *emitter) {
    return emitter->on_cuda ? (Phase){.thread = emitter->member}
                            : phase_begin_for(emitter, build_size(emitter, CUDA_BLOCK_THREADS));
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
    return phase_begin_for(emitter, phase.loop.end);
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

#include "support/library_call.h"

#include <stddef.h>

LibraryCall library_call_fill(const LibraryCallTemplate *call, const uint64_t *arguments) {
    LibraryCallTemplate filled = *call;
    for (int word = 0; word < CALL_WORDS; word++)
        if (call->sources[word])
            filled.words[word] = (int64_t)arguments[call->sources[word]];
    return filled.fixed;
}

static bool is_between(int64_t value, int64_t least, int64_t most) {
    return value >= least && value <= most;
}

static bool is_fixed(const LibraryCallTemplate *call, const int64_t *member) {
    return !call->sources[member - call->words];
}

bool library_call_is_valid(const LibraryCallTemplate *call, uint32_t tensor_count,
                           uint32_t size_count) {
    const LibraryCall *fixed = &call->fixed;
    bool valid =
        is_between(fixed->kind, 0, CALL_KIND_COUNT - 1) && library_call_takes(fixed->dtype) &&
        is_between(fixed->activation, 0, ACTIVATION_COUNT - 1) &&
        (fixed->kind == CALL_MATMUL
             ? is_between(fixed->rank, 1, CALL_MOST_RANK)
             : is_between(fixed->rank, IMAGE_SPATIAL + 1, IMAGE_SPATIAL + CALL_MOST_SPATIAL));
    for (size_t word = 0; word < CALL_WORDS; word++)
        valid &= !call->sources[word] ||
                 (word >= offsetof(LibraryCall, extents) / sizeof(int64_t) &&
                  is_between(call->sources[word], tensor_count + 1, tensor_count + size_count));
    for (OperandRole role = 0; role < ROLE_COUNT; role++)
        valid &= is_fixed(call, &fixed->tensors[role].argument) &&
                 is_between(fixed->tensors[role].argument, role < ROLE_BIAS, tensor_count);
    return valid;
}

double library_call_work(const LibraryCall *call) {
    double work = 1;
    for (int axis = 0; axis < call->rank; axis++)
        work *= (double)call->extents[axis];
    if (call->kind == CALL_MATMUL)
        return work;
    for (int dim = 0; dim < convolution_spatial_rank(call); dim++)
        work *= (double)call->windows[dim].kernel_size;
    return work * (double)call->depth;
}

#include "support/routine.h"

#include <stddef.h>

Routine routine_fill(const ExecutableRoutine *routine, const uint64_t *arguments) {
    ExecutableRoutine filled = *routine;
    for (int word = 0; word < ROUTINE_WORDS; word++)
        if (routine->sources[word])
            filled.words[word] = (int64_t)arguments[routine->sources[word]];
    return filled.routine;
}

static bool is_between(int64_t value, int64_t least, int64_t most) {
    return value >= least && value <= most;
}

static bool is_fixed(const ExecutableRoutine *routine, const int64_t *member) {
    return !routine->sources[member - routine->words];
}

bool routine_is_valid(const ExecutableRoutine *routine, uint32_t tensor_count,
                      uint32_t size_count) {
    const Routine *fixed = &routine->routine;
    bool valid = is_between(fixed->kind, 0, ROUTINE_KIND_COUNT - 1) &&
                 routine_takes(fixed->dtype) &&
                 is_between(fixed->activation, 0, ACTIVATION_COUNT - 1) &&
                 (fixed->kind == ROUTINE_PRODUCT
                      ? is_between(fixed->rank, 1, ROUTINE_MOST_RANK)
                      : is_between(fixed->rank, IMAGE_SIDES + 1, IMAGE_SIDES + ROUTINE_MOST_SIDES));
    for (size_t word = 0; word < ROUTINE_WORDS; word++)
        valid &= !routine->sources[word] ||
                 (word >= offsetof(Routine, extents) / sizeof(int64_t) &&
                  is_between(routine->sources[word], tensor_count + 1, tensor_count + size_count));
    for (RoutineRole role = 0; role < ROLE_COUNT; role++)
        valid &= is_fixed(routine, &fixed->tensors[role].argument) &&
                 is_between(fixed->tensors[role].argument, role < ROLE_BIAS, tensor_count);
    return valid;
}

double routine_work(const Routine *routine) {
    double work = 1;
    for (int axis = 0; axis < routine->rank; axis++)
        work *= (double)routine->extents[axis];
    if (routine->kind == ROUTINE_PRODUCT)
        return work;
    for (int side = 0; side < routine_side_count(routine); side++)
        work *= (double)routine->windows[side].taps;
    return work * (double)routine->depth;
}

/* The times of one run. */
#ifndef DP_RUNTIME_PROFILE_PROFILE_H
#define DP_RUNTIME_PROFILE_PROFILE_H

#include "runtime/vm/program.h"

struct DpActivity {
    char *name;
    const char *origin;
    const char *device;
    uint32_t site;
    bool is_copy;
    uint64_t count;
    uint64_t bytes;
    double time;
};

typedef struct {
    DpActivity *activity;
    uint64_t bytes;
    double start;
    double duration;
} ProfileSpan;

struct DpProfile {
    const DpProgram *program;
    GPtrArray *activities;
    GArray *spans;
    double time;
};

#endif

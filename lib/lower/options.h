/* The options of a compilation. */
#ifndef DP_LOWER_OPTIONS_H
#define DP_LOWER_OPTIONS_H

#include <devplan/compile.h>

struct DpCompileOptions {
    char *cpu_target;
    char *cuda_arch;
    bool without_emulation;
    bool tf32;
    const DpPipeline *pipeline;
};

#endif

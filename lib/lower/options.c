#include "lower/options.h"

#include <glib.h>

DpCompileOptions *dp_compile_options_new(void) {
    return g_new0(DpCompileOptions, 1);
}

void dp_compile_options_free(DpCompileOptions *options) {
    if (!options)
        return;
    g_free(options->cpu_target);
    g_free(options->cuda_arch);
    g_free(options);
}

void dp_compile_options_set_cpu_target(DpCompileOptions *options, const char *name) {
    g_free(options->cpu_target);
    options->cpu_target = g_strdup(name);
}

void dp_compile_options_set_cuda_arch(DpCompileOptions *options, const char *name) {
    g_free(options->cuda_arch);
    options->cuda_arch = g_strdup(name);
}

void dp_compile_options_set_tf32(DpCompileOptions *options, bool tf32) {
    options->tf32 = tf32;
}

void dp_compile_options_set_emulation(DpCompileOptions *options, bool emulation) {
    options->without_emulation = !emulation;
}

void dp_compile_options_set_pipeline(DpCompileOptions *options, const DpPipeline *pipeline) {
    options->pipeline = pipeline;
}

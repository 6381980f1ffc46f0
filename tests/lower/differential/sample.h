/* Random, well-typed programs with their inputs. A seed always gives the same one in one build:
 * the order in which a call's arguments draw numbers is the C compiler's. */
#ifndef DP_TESTS_LOWER_DIFFERENTIAL_SAMPLE_H
#define DP_TESTS_LOWER_DIFFERENTIAL_SAMPLE_H

#include <devplan/module.h>
#include <devplan/runtime.h>

#include <glib.h>

/* A parameter of @main. */
typedef struct {
    char *name;
    DpTensor *tensor;
    bool is_weight; /* to be bound as a constant */
} Input;

typedef struct {
    char *text;
    GArray *inputs;
    GArray *noises; /* by result: the coarsest rounding behind it, or 0 if it must be exact */
} Sample;

Sample sample_generate(uint32_t seed);
void sample_clear(Sample *sample);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Sample, sample_clear)

/* Binds the weights of the sample's module, and appends its other inputs to `arguments`. */
bool sample_bind(const Sample *sample, DpModule *module, GPtrArray *arguments,
                 DpDiagnostics *diagnostics);

typedef struct {
    uint32_t first;
    uint32_t last;
} Seeds;

/* Those that DEVPLAN_SEEDS=FIRST-LAST names, or else the first `usual`. */
Seeds sample_seeds(uint32_t usual);

#endif

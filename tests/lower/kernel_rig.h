/* Runs hand-built kernels on a back end, and compares them with a plain interpreter. */
#ifndef DP_TESTS_LOWER_KERNEL_RIG_H
#define DP_TESTS_LOWER_KERNEL_RIG_H

#include "ir/formula/algebra.h"
#include "lower/llvm/codegen.h"

typedef enum {
    RIG_CPU,
    RIG_OLDEST_CPU, /* no AVX, no fused multiply-add, no masked accesses */
    RIG_NARROW_CPU, /* no AVX, but it multiplies bytes */
    RIG_EMULATED,
    RIG_GPU,
    RIG_PTXAS /* assembles the PTX, and runs nothing */
} RigTarget;

typedef struct Rig Rig;

/* Skips the test if this machine lacks the target. */
Rig *rig_new(RigTarget target);
ExprPool *rig_pool(const Rig *rig);
bool rig_is_cuda(const Rig *rig);

/* Both add an argument to the kernel being built. An input's elements are numbers as in scalar.h,
 * and rig_load() reads them. */
uint64_t rig_input(Rig *rig, DpDType dtype, const uint64_t *elements, size_t count);
const Expr *rig_size(Rig *rig, int64_t value);

/* An input of small whole numbers, whose sums are exact in any order. */
uint64_t rig_small_input(Rig *rig, DpDType dtype, size_t count);
const Expr *rig_load(const Rig *rig, uint64_t input, const Expr *offset);

/* Ends the kernel, filling in its type, rank and argument counts. Its output has `count` elements,
 * and starts as small numbers. */
void rig_add(Rig *rig, const char *label, Kernel kernel, size_t count);

/* Compiles, checks every output and fault word, and frees the rig. */
void rig_check(Rig *rig);

/* The first loop variable of reductions. */
enum { REDUCED = DP_MAX_RANK };

static inline const Expr *variable(const Rig *rig, int number) {
    return expr_index(rig_pool(rig), number);
}

static inline const Expr *fixed(const Rig *rig, int64_t size) {
    return expr_size(rig_pool(rig), size);
}

static inline const Expr *flat(const Expr *row, const Expr *width, const Expr *column) {
    return plus(times(row, width), column);
}

/* Tests in RIG_SUITE of the kernels that add_NAME() builds. */
#define ON_TARGET(name, suffix, target)                                                            \
    Test(RIG_SUITE, name##_##suffix) {                                                             \
        Rig *rig = rig_new(target);                                                                \
        add_##name(rig);                                                                           \
        rig_check(rig);                                                                            \
    }

#define ON_EVERY_TARGET(name)                                                                      \
    ON_TARGET(name, on_cpu, RIG_CPU)                                                               \
    ON_TARGET(name, on_oldest_cpu, RIG_OLDEST_CPU)                                                 \
    ON_TARGET(name, emulated, RIG_EMULATED)                                                        \
    ON_TARGET(name, on_gpu, RIG_GPU)                                                               \
    ON_TARGET(name, through_ptxas, RIG_PTXAS)

#endif

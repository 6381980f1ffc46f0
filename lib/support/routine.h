/* What a kernel computes, in terms that a vendor's library can take:
 *
 *   output = activation(left * right + bias + residual)
 *
 * where * is a matrix product, or a convolution of the image `left` with the weights `right`. */
#ifndef DP_SUPPORT_ROUTINE_H
#define DP_SUPPORT_ROUTINE_H

#include "support/dtype.h"

typedef enum { ROUTINE_PRODUCT, ROUTINE_CONVOLUTION, ROUTINE_KIND_COUNT } RoutineKind;
typedef enum { ACTIVATION_NONE, ACTIVATION_RELU, ACTIVATION_GELU, ACTIVATION_COUNT } Activation;
typedef enum {
    ROLE_OUTPUT,
    ROLE_LEFT,
    ROLE_RIGHT,
    ROLE_BIAS,
    ROLE_RESIDUAL,
    ROLE_COUNT
} RoutineRole;

/* The axes of a convolution's images. Its weights have (outputs, inputs of a group, taps...). */
enum { IMAGE_BATCH, IMAGE_CHANNEL, IMAGE_SIDES };
enum { ROUTINE_MOST_RANK = 6, ROUTINE_MOST_SIDES = 3 };

typedef struct {
    int64_t argument; /* the kernel's, which holds its address; 0 for an absent bias or residual */
    int64_t is_constant;
    int64_t offset; /* this and the strides count elements */
    int64_t strides[ROUTINE_MOST_RANK];
} RoutineTensor;

typedef struct {
    int64_t extent; /* of the input */
    int64_t taps;
    int64_t stride;
    int64_t dilation;
    int64_t before; /* padding */
    int64_t after;
} RoutineWindow;

/* Every member is a word, and those not in use are 0, so routines compare and hash as memory.
 * A product's axes are its output's and then the one that is summed over. A convolution's are its
 * output's. The output is dense, and overlaps no other tensor, except that on the host a product or
 * a convolution of one tap may be written over its residual. */
typedef struct {
    int64_t kind;
    int64_t dtype; /* of all its tensors */
    int64_t activation;
    int64_t allows_tf32;
    int64_t rank;
    int64_t extents[ROUTINE_MOST_RANK];
    RoutineTensor tensors[ROLE_COUNT];
    int64_t groups;
    int64_t depth; /* the input channels of a group */
    RoutineWindow windows[ROUTINE_MOST_SIDES];
} Routine;

enum { ROUTINE_WORDS = sizeof(Routine) / sizeof(int64_t) };

/* A routine with gaps, which a launch's sizes fill. */
typedef struct {
    union {
        Routine routine;
        int64_t words[ROUTINE_WORDS];
    };
    uint8_t sources[ROUTINE_WORDS]; /* by word: the argument that holds it, or 0 */
} ExecutableRoutine;

static inline bool routine_takes(int64_t dtype) {
    return dtype == DP_FLOAT32 || dtype == DP_FLOAT16 || dtype == DP_BFLOAT16;
}

Routine routine_fill(const ExecutableRoutine *routine, const uint64_t *arguments);

/* Whether it suits a kernel with so many tensors and sizes. */
bool routine_is_valid(const ExecutableRoutine *routine, uint32_t tensor_count, uint32_t size_count);

/* Below these counts of multiplications, calling a library costs more than it saves. */
enum { LEAST_HOST_WORK = 1 << 16, LEAST_CUDA_WORK = 1 << 19 };

/* Its multiplications, to be held against LEAST_HOST_WORK or LEAST_CUDA_WORK. */
double routine_work(const Routine *routine);

static inline bool routine_has(const Routine *routine, RoutineRole role) {
    return routine->tensors[role].argument != 0;
}

static inline int routine_side_count(const Routine *convolution) {
    return (int)convolution->rank - IMAGE_SIDES;
}

#endif

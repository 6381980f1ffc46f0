/* The parts of the library path that need neither a compiler nor a GPU. */
#include "runtime/declarations.h"
#include "runtime/library/plans.h"
#include "runtime/library/work.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#if __has_include(<dnnl.h>)
#include <dnnl.h>
#define DNNL_TYPES_ARE_OFFICIAL
typedef dnnl_exec_arg_t DnnlArgument;
typedef dnnl_version_t DnnlVersion;
#if DNNL_VERSION_MAJOR == 2
typedef dnnl_memory_desc_t DnnlLayout;
typedef dnnl_convolution_desc_t DnnlConvolution;
typedef dnnl_matmul_desc_t DnnlProduct;
#else
typedef struct dnnl_memory_desc DnnlLayout;
typedef void DnnlConvolution;
typedef void DnnlProduct;
#endif
#include "runtime/cpu/dnnl.h"

Test(libraries, declarations_match_onednn) {
    ONEDNN_CONSTANTS(EXPECT_CONSTANT)
    ONEDNN_FUNCTIONS(EXPECT_FUNCTION)
    ONEDNN_OPTIONAL_FUNCTIONS(EXPECT_FUNCTION)
    cr_expect_eq(ONEDNN_MOST_RANK, DNNL_MAX_NDIMS);
    cr_expect_eq(sizeof(DnnlArgument), 16);
    cr_expect_eq(offsetof(DnnlArgument, memory), 8);
    cr_expect_eq(offsetof(DnnlVersion, cpu_runtime), 24);
#if DNNL_VERSION_MAJOR == 2
    ONEDNN_2_CONSTANTS(EXPECT_CONSTANT)
    ONEDNN_2_FUNCTIONS(EXPECT_FUNCTION)
    cr_expect_leq(sizeof(DnnlLayout), ONEDNN_LAYOUT_BYTES);
    cr_expect_leq(MAX(sizeof(DnnlConvolution), sizeof(DnnlProduct)), ONEDNN_OPERATION_BYTES);
#else
    ONEDNN_3_CONSTANTS(EXPECT_CONSTANT)
    ONEDNN_3_FUNCTIONS(EXPECT_FUNCTION)
#endif
}
#endif

#if __has_include(<cublasLt.h>)
#include <cublasLt.h>
#define BLAS_TYPES_ARE_OFFICIAL
typedef cublasLtMatmulDesc_t BlasProduct;
typedef cublasLtMatrixLayout_t BlasMatrix;
typedef cublasLtMatmulPreference_t BlasWishes;
typedef cublasLtMatmulAlgo_t BlasAlgorithm;
typedef cublasLtMatmulHeuristicResult_t BlasProposal;
#include "runtime/cuda/cublaslt.h"

Test(libraries, declarations_match_cublaslt) {
    BLAS_CONSTANTS(EXPECT_CONSTANT)
    BLAS_FUNCTIONS(EXPECT_FUNCTION)
    cr_expect_eq(BLAS_RELU | BLAS_BIAS, CUBLASLT_EPILOGUE_RELU_BIAS);
    cr_expect_eq(sizeof(BlasProposal), 96);
    cr_expect_eq(offsetof(BlasProposal, workspaceSize), 64);
    cr_expect_eq(offsetof(BlasProposal, state), 72);
}
#endif

#include "runtime/cuda/cudnn.h"

#if __has_include(<cudnn_graph.h>)
#include <cudnn_graph.h>

Test(libraries, declarations_match_cudnn) {
    DNN_CONSTANTS(EXPECT_CONSTANT)
    DNN_FUNCTIONS(EXPECT_FUNCTION);
}
#endif

/* From 2 x 9 x 9 x 4, channels last, to 8 channels. */
static Routine convolution(int64_t taps, int64_t stride) {
    int64_t side = (9 - taps) / stride + 1;
    RoutineWindow window = {9, taps, stride, 1, 0, 0};
    return (Routine){.kind = ROUTINE_CONVOLUTION,
                     .dtype = DP_FLOAT32,
                     .rank = 4,
                     .extents = {2, 8, side, side},
                     .tensors = {[ROLE_OUTPUT] = {1, .strides = {side * side * 8, 1, side * 8, 8}},
                                 [ROLE_LEFT] = {2, .strides = {324, 1, 36, 4}},
                                 [ROLE_RIGHT] = {3, .strides = {taps * taps * 4, 1, taps * 4, 4}}},
                     .groups = 1,
                     .depth = 4,
                     .windows = {window, window}};
}

Test(libraries, cudnn_accepts_the_operations_of_a_convolution) {
    Dnn dnn = {0};
    if (!dnn_find(&dnn))
        cr_skip_test("cuDNN was not found");
    g_autoptr(DnnScope) scope = dnn_scope_new(&dnn);
    DnnObject operations[MOST_OPERATIONS];
    Routine routine = convolution(3, 2);
    cr_expect_eq(dnn_describe(scope, &routine, operations), 1);
    routine.tensors[ROLE_BIAS] = (RoutineTensor){4, .strides = {0, 1}};
    cr_expect_eq(dnn_describe(scope, &routine, operations), 3);
    routine.activation = ACTIVATION_RELU;
    routine.dtype = DP_FLOAT16;
    cr_expect_eq(dnn_describe(scope, &routine, operations), 4);
    routine.tensors[ROLE_RIGHT] = (RoutineTensor){3, .strides = {36, 9, 3, 1}};
    cr_expect_eq(dnn_describe(scope, &routine, operations), 0, "the layouts differ");
}

#define EXPECT_AXES(array, ...)                                                                    \
    cr_expect_arr_eq(array, ((int64_t[MATRIX_AXES]){__VA_ARGS__}), sizeof(array))

Test(libraries, a_convolution_of_one_tap_is_a_product) {
    Matrices matrices;
    Routine routine = convolution(1, 1);
    cr_assert(routine_as_matrices(&routine, &matrices));
    EXPECT_AXES(matrices.extents, 1, 1, 162, 8, 4);
    EXPECT_AXES(matrices.strides[ROLE_LEFT], 0, 0, 4, 0, 1);
    EXPECT_AXES(matrices.strides[ROLE_RIGHT], 0, 0, 0, 4, 1);
    routine = convolution(1, 2);
    cr_assert(routine_as_matrices(&routine, &matrices));
    EXPECT_AXES(matrices.extents, 2, 5, 5, 8, 4);
    EXPECT_AXES(matrices.strides[ROLE_LEFT], 324, 72, 8, 0, 1);
    routine = convolution(3, 1);
    cr_expect_not(routine_as_matrices(&routine, &matrices));
}

static void count_freed(gpointer count) {
    ++*(int *)count;
}

Test(libraries, plans_are_bounded_and_the_oldest_goes_first) {
    Plans *plans = plans_new(count_freed);
    int freed = 0;
    void *found = NULL;
    for (int size = 0; size < MOST_PLANS + 2; size++) {
        plans_add(plans, &(Routine){.depth = size}, &freed);
        cr_expect(plans_find(plans, &(Routine){.depth = 0}, &found));
    }
    cr_expect_eq(freed, 2);
    cr_expect_not(plans_find(plans, &(Routine){.depth = 2}, &found));
    cr_expect(plans_find(plans, &(Routine){.depth = 3}, &found));
    plans_free(plans);
    cr_expect_eq(freed, MOST_PLANS + 2);
}

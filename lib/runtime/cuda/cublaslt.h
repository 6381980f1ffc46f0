/* The part of cuBLASLt that devplan uses, which is the same in CUDA 12 and 13. A test compares it
 * with cublasLt.h. */
#ifndef DP_RUNTIME_CUDA_CUBLASLT_H
#define DP_RUNTIME_CUDA_CUBLASLT_H

#include "runtime/cuda/driver.h"
#include "runtime/library/symbols.h"

#include <stdint.h>

typedef unsigned BlasStatus;
typedef struct cublasLtContext *BlasHandle;

/* That test puts the header's types in place of these. */
#ifndef BLAS_TYPES_ARE_OFFICIAL
typedef struct BlasMatmul *BlasMatmul;
typedef struct BlasMatrix *BlasMatrix;
typedef struct BlasWishes *BlasWishes;
typedef struct {
    uint64_t data[8];
} BlasAlgorithm;
typedef struct {
    BlasAlgorithm algorithm;
    size_t workspace_bytes;
    BlasStatus status;
    float waves;
    int reserved[4];
} BlasProposal;
#endif

/* Our name, the header's name, and the value. */
#define BLAS_CONSTANTS(X)                                                                          \
    X(BLAS_SUCCESS, CUBLAS_STATUS_SUCCESS, 0)                                                      \
    X(BLAS_FLOAT32, CUDA_R_32F, 0)                                                                 \
    X(BLAS_FLOAT16, CUDA_R_16F, 2)                                                                 \
    X(BLAS_BFLOAT16, CUDA_R_16BF, 14)                                                              \
    X(BLAS_IN_FLOAT32, CUBLAS_COMPUTE_32F, 68)                                                     \
    X(BLAS_STRICTLY_IN_FLOAT32, CUBLAS_COMPUTE_32F_PEDANTIC, 69)                                   \
    X(BLAS_IN_TF32, CUBLAS_COMPUTE_32F_FAST_TF32, 77)                                              \
    X(BLAS_AS_IS, CUBLAS_OP_N, 0)                                                                  \
    X(BLAS_TRANSPOSED, CUBLAS_OP_T, 1)                                                             \
    X(BLAS_TRANSPOSE_A, CUBLASLT_MATMUL_DESC_TRANSA, 3)                                            \
    X(BLAS_TRANSPOSE_B, CUBLASLT_MATMUL_DESC_TRANSB, 4)                                            \
    X(BLAS_EPILOGUE, CUBLASLT_MATMUL_DESC_EPILOGUE, 7)                                             \
    X(BLAS_BIAS_POINTER, CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8)                                     \
    X(BLAS_NO_EPILOGUE, CUBLASLT_EPILOGUE_DEFAULT, 1)                                              \
    X(BLAS_RELU, CUBLASLT_EPILOGUE_RELU, 2)                                                        \
    X(BLAS_BIAS, CUBLASLT_EPILOGUE_BIAS, 4)                                                        \
    X(BLAS_BATCH_COUNT, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5)                                     \
    X(BLAS_BATCH_STRIDE, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6)                           \
    X(BLAS_MOST_WORKSPACE, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)                            \
    X(BLAS_REDUCTIONS, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3)                              \
    X(BLAS_REDUCE_IN_FLOAT32, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)                           \
    X(BLAS_ALIGNMENT_A, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)                             \
    X(BLAS_ALIGNMENT_B, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6)                             \
    X(BLAS_ALIGNMENT_C, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7)                             \
    X(BLAS_ALIGNMENT_D, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)

/* Our name, the header's name, the result, and the parameters. */
#define BLAS_FUNCTIONS(X)                                                                          \
    X(create, cublasLtCreate, BlasStatus, BlasHandle *)                                            \
    X(matmul_create, cublasLtMatmulDescCreate, BlasStatus, BlasMatmul *, unsigned, unsigned)       \
    X(matmul_set, cublasLtMatmulDescSetAttribute, BlasStatus, BlasMatmul, unsigned, const void *,  \
      size_t)                                                                                      \
    X(matmul_destroy, cublasLtMatmulDescDestroy, BlasStatus, BlasMatmul)                           \
    X(matrix_create, cublasLtMatrixLayoutCreate, BlasStatus, BlasMatrix *, unsigned, uint64_t,     \
      uint64_t, int64_t)                                                                           \
    X(matrix_set, cublasLtMatrixLayoutSetAttribute, BlasStatus, BlasMatrix, unsigned,              \
      const void *, size_t)                                                                        \
    X(matrix_destroy, cublasLtMatrixLayoutDestroy, BlasStatus, BlasMatrix)                         \
    X(wishes_create, cublasLtMatmulPreferenceCreate, BlasStatus, BlasWishes *)                     \
    X(wishes_set, cublasLtMatmulPreferenceSetAttribute, BlasStatus, BlasWishes, unsigned,          \
      const void *, size_t)                                                                        \
    X(wishes_destroy, cublasLtMatmulPreferenceDestroy, BlasStatus, BlasWishes)                     \
    X(propose, cublasLtMatmulAlgoGetHeuristic, BlasStatus, BlasHandle, BlasMatmul, BlasMatrix,     \
      BlasMatrix, BlasMatrix, BlasMatrix, BlasWishes, int, BlasProposal *, int *)                  \
    X(check, cublasLtMatmulAlgoCheck, BlasStatus, BlasHandle, BlasMatmul, BlasMatrix, BlasMatrix,  \
      BlasMatrix, BlasMatrix, const BlasAlgorithm *, BlasProposal *)                               \
    X(multiply, cublasLtMatmul, BlasStatus, BlasHandle, BlasMatmul, const void *, const void *,    \
      BlasMatrix, const void *, BlasMatrix, const void *, const void *, BlasMatrix, void *,        \
      BlasMatrix, const BlasAlgorithm *, void *, size_t, CudaStream)

enum { BLAS_CONSTANTS(DECLARE_CONSTANT) };

typedef struct {
    BLAS_FUNCTIONS(DECLARE_FUNCTION)
    BlasHandle handle;
} Blas;

#endif

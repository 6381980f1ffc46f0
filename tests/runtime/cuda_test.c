#include "runtime/cuda/cuda.h"
#include "runtime/cuda/streams.h"
#include "runtime/declarations.h"
#include "runtime/rig.h"

RIG_SUITE(cuda);

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif

#if defined CUDA_VERSION && CUDA_VERSION >= 12000
#include <cudaTypedefs.h>

/* Where a function has several versions, cuda.h makes its name a macro for the current symbol.
 * Drivers before CUDA 12.8 have only the first cuEventElapsedTime, which later ones keep. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);

/* Likewise, CUDA 13 declares only a later cuStreamGetCaptureInfo, which CUDA 12.2 lacks. */
__typeof__(*(PFN_cuStreamGetCaptureInfo_v11030)0) cuStreamGetCaptureInfo_v2;

#define CHECK_FUNCTION(name, official, suffix, ...)                                                \
    cr_expect_str_eq(#official suffix, G_STRINGIFY(official));                                     \
    cr_expect(__builtin_types_compatible_p(__typeof__(&(official)),                                \
                                           __typeof__(((CudaDriver *)0)->name)),                   \
              #official);

#define CHECK_MEMBER(member, official)                                                             \
    cr_expect_eq(offsetof(CudaKernelNode, member), offsetof(CUDA_KERNEL_NODE_PARAMS, official))

Test(cuda, declarations_match_the_toolkit) {
    DRIVER_FUNCTIONS(CHECK_FUNCTION)
    DRIVER_GRAPH_FUNCTIONS(CHECK_FUNCTION)
    DRIVER_CONSTANTS(EXPECT_CONSTANT)
    cr_expect(CUDA_LEGACY_STREAM == CU_STREAM_LEGACY &&
              CUDA_PER_THREAD_STREAM == CU_STREAM_PER_THREAD);
    CHECK_MEMBER(grid, gridDimX);
    CHECK_MEMBER(block, blockDimX);
    CHECK_MEMBER(shared_bytes, sharedMemBytes);
    CHECK_MEMBER(parameters, kernelParams);
    cr_expect_eq(sizeof(CudaKernelNode), sizeof(CUDA_KERNEL_NODE_PARAMS));
    cr_expect_eq(sizeof(CudaUpdateResult), sizeof(CUgraphExecUpdateResultInfo));
#if CUDA_VERSION >= 12040
    DRIVER_CAPTURE_FUNCTIONS(CHECK_FUNCTION)
    DRIVER_CAPTURE_CONSTANTS(EXPECT_CONSTANT)
    DRIVER_OVERLAP_FUNCTIONS(CHECK_FUNCTION)
    DRIVER_OVERLAP_CONSTANTS(EXPECT_CONSTANT)
    cr_expect_eq(sizeof(CudaAttribute), sizeof(CUlaunchAttribute));
    cr_expect_eq(offsetof(CudaAttribute, value), offsetof(CUlaunchAttribute, value));
    cr_expect_eq(offsetof(CudaLaunchConfig, attribute_count), offsetof(CUlaunchConfig, numAttrs));
    cr_expect_eq(offsetof(CudaEdge, type), offsetof(CUgraphEdgeData, type));
    cr_expect_geq(sizeof(CudaResource), sizeof(CUdevResource));
#endif
}
#else
Test(cuda, declarations_match_the_toolkit) {
    cr_skip_test("no toolkit of CUDA 12 or later was found when the tests were built");
}
#endif

Test(cuda, a_missing_driver_is_one_clear_error) {
    const Device gpu = {DEVICE_CUDA, 0, ""};
    cr_expect_null(cuda_open(&gpu, 0, NULL, "libdevplan-absent.so", rig.diagnostics));
    EXPECT_ERROR("device-unavailable", "cannot use cuda:0: no CUDA driver", "--emulate");
    cr_expect_null(cuda_open(&gpu, 0, NULL, "libm.so.6", rig.diagnostics));
    EXPECT_ERROR("device-unavailable", "lacks cuInit", "--emulate");
}

Test(cuda, a_program_reports_only_the_first_device_that_it_lacks) {
    parameter("x", device("cuda:98"), DP_INT32, DIMS(1));
    result(device("cuda:99"), DP_INT32, DIMS(1));
    function("main", 1);
    EMIT(OP_COPY, 0, 0, device("cuda:98"), device("cuda:99"));
    EMIT(OP_RETURN, 0);
    DpRuntime *real = dp_runtime_new(NULL);
    cr_expect_null(dp_program_new(real, rig.executable, rig.diagnostics));
    EXPECT_ERROR("device-unavailable", "cuda:98", "--emulate");
    dp_runtime_free(real);
}

Test(cuda, a_device_binds_only_to_its_own_kind) {
    DpRuntimeOptions *options = dp_runtime_options_new();
    cr_expect_not(dp_runtime_options_bind(options, "cuda:1", "cpu", rig.diagnostics));
    EXPECT_ERROR("bad-device", "cannot bind cuda:1 to cpu", "--emulate");
    cr_expect_not(dp_runtime_options_bind(options, "cdua:1", "cuda:0", rig.diagnostics));
    EXPECT_ERROR("bad-device", "cdua:1");
    dp_runtime_options_free(options);
}

Test(cuda, a_missing_card_suggests_binding) {
    use_real_gpu();
    cr_expect_not(dp_runtime_open(rig.runtime, "cuda:99", rig.diagnostics));
    EXPECT_ERROR("device-unavailable", "card 99", "--bind cuda:99=cuda:0");
}

Test(cuda, bad_ptx_is_reported_with_the_compilers_log) {
    use_real_gpu();
    assemble_increment("cuda:0");
    strstr(rig.executable->ptx, "mad.lo")[0] = 'b';
    cr_expect_null(dp_program_new(rig.runtime, rig.executable, rig.diagnostics));
    EXPECT_ERROR("device-error", "cannot load the kernels", "line 8");
}

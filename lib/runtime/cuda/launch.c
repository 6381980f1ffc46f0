#include "runtime/cuda/launch.h"

#include "runtime/cuda/modules.h"

/* Kernels loop when the grid is too small, so it is kept to what 32 bits can count in threads. */
enum { MAX_BLOCKS = 1 << 22 };

static unsigned block_count(int64_t items, uint32_t threads_per_item) {
    int64_t threads = 0;
    if (__builtin_mul_overflow(items, threads_per_item, &threads))
        return MAX_BLOCKS;
    return (unsigned)MIN((threads - 1) / CUDA_BLOCK_THREADS + 1, MAX_BLOCKS);
}

CudaResult cuda_describe_launch(const CudaDriver *driver, const Launch *launch,
                                CudaKernelNode *node, void *parameters[static MOST_PARAMETERS]) {
    const CudaCode *code = launch->code;
    const ExecutableKernel *kernel = executable_kernel(code->executable, launch->kernel);
    parameters[0] = (void *)&launch->items;
    for (uint32_t i = 0; i < kernel_argument_count(kernel); i++)
        parameters[1 + i] = (void *)&launch->arguments[i];
    *node = (CudaKernelNode){.grid = {block_count(launch->items, kernel->threads_per_item), 1, 1},
                             .block = {CUDA_BLOCK_THREADS, 1, 1},
                             .parameters = parameters};
    return modules_function(driver, code, launch->kernel, &node->function);
}

CudaResult cuda_launch_kernel(const CudaDriver *driver, CudaStream stream, const Launch *launch) {
    void *parameters[MOST_PARAMETERS];
    CudaKernelNode node;
    CudaResult result = cuda_describe_launch(driver, launch, &node, parameters);
    if (result != DRIVER_SUCCESS)
        return result;
    return driver->launch(node.function, node.grid[0], node.grid[1], node.grid[2], node.block[0],
                          node.block[1], node.block[2], node.shared_bytes, stream, parameters,
                          NULL);
}

CudaResult cuda_launch_on(const Cuda *cuda, CudaStream stream, const Launch *launch) {
    const CudaCode *code = launch->code;
    if (launch->library && libraries_run(cuda->libraries, code->executable, launch, stream))
        return DRIVER_SUCCESS;
    return cuda_launch_kernel(&cuda->driver, stream, launch);
}

Library cuda_choose_library(Backend *backend, const Launch *launch) {
    const Cuda *cuda = (Cuda *)backend;
    const CudaCode *code = launch->code;
    if (!cuda_enter(cuda, NULL))
        return LIBRARY_NONE;
    Library library = libraries_choose(cuda->libraries, code->executable, launch);
    cuda_leave(cuda, DRIVER_SUCCESS);
    return library;
}

bool cuda_launch(Backend *backend, const Launch *launch, DpDiagnostics *diagnostics) {
    const Cuda *cuda = (Cuda *)backend;
    if (!cuda_enter(cuda, diagnostics))
        return false;
    if (launch->library)
        libraries_lock(cuda->libraries);
    CudaResult result = cuda_leave(cuda, cuda_launch_on(cuda, cuda->stream, launch));
    if (launch->library)
        libraries_unlock(cuda->libraries);
    if (result == DRIVER_SUCCESS)
        return true;
    const CudaCode *code = launch->code;
    g_autofree char *action =
        g_strconcat("launching ", executable_kernel(code->executable, launch->kernel)->name, NULL);
    return cuda_check(cuda, result, action, diagnostics);
}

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
                                LaunchDescription *description) {
    const CudaCode *code = launch->code;
    const ExecutableKernel *kernel = executable_kernel(code->executable, launch->kernel);
    description->parameters[0] = (void *)&launch->items;
    for (uint32_t i = 0; i < kernel_argument_count(kernel); i++)
        description->parameters[1 + i] = (void *)&launch->arguments[i];
    LoadedKernel loaded = {0};
    CudaResult result = modules_kernel(driver, code, launch->kernel, &loaded);
    description->node = (CudaKernelNode){
        loaded.function, .grid = {block_count(launch->items, kernel->threads_per_item), 1, 1},
        .block = {CUDA_BLOCK_THREADS, 1, 1}, .parameters = description->parameters};
    description->overlaps = loaded.overlaps;
    return result;
}

CudaResult cuda_launch_kernel(const CudaDriver *driver, CudaStream stream, const Launch *launch,
                              bool is_captured) {
    static const CudaAttribute MAY_OVERLAP = {DRIVER_MAY_OVERLAP, {true}};
    LaunchDescription description;
    CudaResult result = cuda_describe_launch(driver, launch, &description);
    if (result != DRIVER_SUCCESS)
        return result;
    const CudaKernelNode *node = &description.node;
    if (!is_captured || !description.overlaps)
        return driver->launch(node->function, node->grid[0], 1, 1, node->block[0], 1, 1, 0, stream,
                              node->parameters, NULL);
    CudaLaunchConfig config = {
        {node->grid[0], 1, 1}, {node->block[0], 1, 1}, 0, stream, &MAY_OVERLAP, 1};
    return driver->launch_with((CudaLaunchConfigPointer)&config, node->function, node->parameters,
                               NULL);
}

CudaResult cuda_launch_on(const Cuda *cuda, CudaStream stream, const Launch *launch) {
    const CudaCode *code = launch->code;
    if (launch->library && libraries_run(cuda->libraries, code->executable, launch, stream))
        return DRIVER_SUCCESS;
    return cuda_launch_kernel(&cuda->driver, stream, launch, stream != cuda->stream);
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

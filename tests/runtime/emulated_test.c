/* That the emulated device is unforgiving in the ways that it promises. */
#include "runtime/rig.h"
#include "runtime/runtime.h"
#include "runtime/tensor/tensor.h"

RIG_SUITE(emulated);

static Processor *gpu(int32_t index) {
    return runtime_processor(rig.runtime, &(Device){DEVICE_CUDA, index, ""}, NULL);
}

Test(emulated, its_addresses_are_not_the_hosts_and_fresh_memory_is_poisoned) {
    DpTensor *fresh =
        keep(tensor_handle(tensor_allocate(gpu(0), DP_INT32, DIMS(2), NULL), "cuda:0"));
    cr_expect_neq(tensor_location(fresh->value).address >> 48, 0);
    expect_ints(fresh, INTS(-1, -1));
}

Test(emulated, the_queue_runs_only_as_far_as_it_must) {
    Address source = tensor_location(moved(ints(INTS(7)), "cuda:0")->value).address;
    Backend *backend = gpu(0)->backend;
    int32_t arrived[2] = {0, 0};
    cr_assert(
        backend->table->copy(backend, address_of(&arrived[0]), source, sizeof(int32_t), NULL));
    cr_assert(backend->table->set_fence(backend, 2, NULL));
    cr_assert(
        backend->table->copy(backend, address_of(&arrived[1]), source, sizeof(int32_t), NULL));
    cr_expect(arrived[0] == 0 && arrived[1] == 0);
    cr_assert(backend->table->wait_for_fence(backend, 2, NULL));
    cr_expect(arrived[0] == 7 && arrived[1] == 0);
    cr_assert(backend->table->wait(backend, NULL));
    cr_expect_eq(arrived[1], 7);
}

Test(emulated, a_kernel_cannot_reach_other_memory) {
    add_kernel();
    Address foreign = tensor_location(moved(ints(INTS(7)), "cuda:1")->value).address;
    Backend *backend = gpu(0)->backend;
    void *code = backend->table->load(backend, rig.executable, NULL);
    uint64_t arguments[] = {0, foreign, foreign, 1};
    cr_assert(backend->table->launch(backend, &(Launch){code, 0, 1, .arguments = arguments}, NULL));
    cr_expect_not(backend->table->wait(backend, rig.diagnostics));
    EXPECT_ERROR("device-error", "cuda:0", "not in its memory");
    backend->table->unload(backend, code);
}

Test(emulated, a_kernel_without_host_code_is_refused_at_load) {
    assemble_increment("cuda:0");
    g_array_index(rig.executable->kernels, ExecutableKernel, 0).host_offset = NO_HOST_CODE;
    cr_expect_null(dp_program_new(rig.runtime, rig.executable, rig.diagnostics));
    EXPECT_ERROR("missing-code", "increase has no host code", "emulated cuda:0");
}

Test(emulated, other_kinds_run_only_when_emulated) {
    expect_ints(moved(ints(INTS(3)), "vulkan:2"), INTS(3));
    DpRuntime *real = dp_runtime_new(NULL);
    cr_expect(dp_runtime_open(real, "cpu:3", NULL));
    cr_expect_not(dp_runtime_open(real, "vulkan:2", rig.diagnostics));
    EXPECT_ERROR("device-unavailable", "vulkan:2", "--emulate");
    cr_expect_not(dp_runtime_open(real, "any", rig.diagnostics));
    EXPECT_ERROR("bad-device", "`any`");
    dp_runtime_free(real);
}

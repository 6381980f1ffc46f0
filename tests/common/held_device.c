#include "common/held_device.h"

DpRuntime *test_hold_device(Hardware hardware) {
    DpRuntime *runtime = test_runtime(hardware);
    cr_assert(hardware != ON_GPU || dp_runtime_open(runtime, "cuda:0", NULL));
    return runtime;
}

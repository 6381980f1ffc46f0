/* Making a card's context is slow, so a test that has many runtimes keeps one open throughout. */
#ifndef DP_TESTS_COMMON_HELD_DEVICE_H
#define DP_TESTS_COMMON_HELD_DEVICE_H

#include "common/programs.h"

/* A runtime, for dp_runtime_free(), that has opened cuda:0 if `hardware` is a real GPU. */
DpRuntime *test_hold_device(Hardware hardware);

#endif

/* What the compiler and the runtime must agree on about every launch. */
#ifndef DP_SUPPORT_LAUNCH_LIMITS_H
#define DP_SUPPORT_LAUNCH_LIMITS_H

enum { CUDA_BLOCK_THREADS = 256, MAX_KERNEL_ARGUMENTS = 256 };

#endif

/* The instruction sets that host code may use. The compiler allows LLVM no others, and an
 * executable lists those that it was allowed. Lists have LLVM's names, with a space between. */
#ifndef DP_RUNTIME_FORMAT_CPU_FEATURES_H
#define DP_RUNTIME_FORMAT_CPU_FEATURES_H

#include <stdbool.h>

/* The levels of the x86-64 psABI, less what compiled arithmetic has no use for. */
#define CPU_LEVEL_1 "sse2"
#define CPU_LEVEL_2 CPU_LEVEL_1 " sse3 ssse3 sse4.1 sse4.2 popcnt"
#define CPU_LEVEL_3 CPU_LEVEL_2 " avx f16c fma bmi lzcnt avx2 bmi2 movbe"
#define CPU_LEVEL_4 CPU_LEVEL_3 " avx512f avx512bw avx512cd avx512dq avx512vl"

/* Code that lists this one runs without it too: see HostKernel. */
#define CPU_AMX "amx-int8"

/* Those that this processor has and its system enables, for g_free(). None unless it is x86-64. */
char *cpu_features_of_host(void);

/* Asks Linux to let all threads of the process use AMX, and returns whether they may. From then on
 * a signal's frame can be 8 KiB larger, so this is only for code that uses it. */
bool cpu_features_request_amx(void);

bool cpu_features_include(const char *list, const char *feature);

/* Those of `needed` that are not `present`, for g_free(). */
char *cpu_features_lacking(const char *needed, const char *present);

#endif

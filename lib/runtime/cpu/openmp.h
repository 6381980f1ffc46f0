/* The OpenMP runtime that oneDNN brings, and the size of the teams that it gives.
 *
 * oneDNN divides its work among a number of threads when it makes a primitive, and leaves out the
 * share of any thread that it is not given later. So devplan must know how many it will be. */
#ifndef DP_RUNTIME_CPU_OPENMP_H
#define DP_RUNTIME_CPU_OPENMP_H

#include "runtime/library/symbols.h"

#include <stdbool.h>

/* LLVM's and Intel's runtimes have GCC's entry point too. */
#define OPENMP_FUNCTIONS(X)                                                                        \
    X(max_threads, omp_get_max_threads, int, void)                                                 \
    X(set_max_threads, omp_set_num_threads, void, int)                                             \
    X(is_dynamic, omp_get_dynamic, int, void)                                                      \
    X(set_dynamic, omp_set_dynamic, void, int)                                                     \
    X(thread_limit, omp_get_thread_limit, int, void)                                               \
    X(max_active_levels, omp_get_max_active_levels, int, void)                                     \
    X(in_parallel, omp_in_parallel, int, void)                                                     \
    X(team_size, omp_get_num_threads, int, void)                                                   \
    X(thread_number, omp_get_thread_num, int, void)                                                \
    X(parallel, GOMP_parallel, void, void (*)(void *), void *, unsigned, unsigned)

typedef struct {
    OPENMP_FUNCTIONS(DECLARE_FUNCTION)
} OpenMp;

/* Looks in `library` and in what that depends on. */
bool openmp_find(OpenMp *openmp, void *library);

/* What belongs to the calling thread, and so to the embedder. */
typedef struct {
    int max_threads;
    int is_dynamic;
} OpenMpSettings;

/* Asks for teams of that size, however busy the machine is. Returns what is to be restored. */
OpenMpSettings openmp_ask_for(const OpenMp *openmp, unsigned threads);
void openmp_restore(const OpenMp *openmp, OpenMpSettings settings);

/* Starts a team and counts it, since each runtime has limits of its own beside the standard's. */
unsigned openmp_count_team(const OpenMp *openmp);

/* Whether a team of that size is still allowed where the caller is now. Inside a parallel region
 * none is: oneDNN keeps to one thread there, even if regions may nest. */
bool openmp_allows(const OpenMp *openmp, unsigned threads);

#endif

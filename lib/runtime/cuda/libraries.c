#include "runtime/cuda/libraries.h"

#include "runtime/cuda/stopwatch.h"
#include "runtime/cuda/vendor.h"
#include "runtime/library/plans.h"
#include "support/fork.h"

#include <math.h>
#include <string.h>

enum { BLAS, DNN, VENDOR_COUNT };
static const Vendor *const VENDORS[VENDOR_COUNT] = {&CUBLASLT_VENDOR, &CUDNN_VENDOR};

/* The generated kernel competes for small work, and with a library that needs several calls. */
enum { CONTESTED_WORK = 1 << 25, BRIEF_WORK = 1 << 29, BRIEF_REPEATS = 6 };

/* Comparing candidates may take this long, plus a share of the time since the card was opened.
 * Past that, the library's own guess stands. */
enum { FREE_NANOSECONDS = 1500000000, TIME_PER_COMPARING = 20 };

enum { SMALLEST_WORKSPACE = 4 << 20 };

struct Libraries {
    const CudaDriver *driver;
    int card;
    CudaStream queue;
    KernelLauncher *launch_kernel;
    int64_t opened;
    pthread_mutex_t lock; /* guards the rest */
    Capture *capture;     /* made with the first library, if it can be */
    bool was_sought[VENDOR_COUNT];
    void *sessions[VENDOR_COUNT];
    Plans *winners; /* Candidate */
    int64_t time_comparing;
    GArray *workspaces; /* CudaAddress. The last is in use; graphs may still name the others. */
    size_t workspace_bytes;
};

static void discard(gpointer data) {
    Candidate *candidate = data;
    candidate->vendor->discard(candidate);
}

Libraries *libraries_new(const CudaDriver *driver, int card, CudaStream queue,
                         KernelLauncher *launch_kernel) {
    Libraries *libraries = g_new(Libraries, 1);
    *libraries = (Libraries){driver,
                             card,
                             queue,
                             launch_kernel,
                             nanoseconds_now(),
                             .winners = plans_new(discard),
                             .workspaces = g_array_new(FALSE, FALSE, sizeof(CudaAddress))};
    pthread_mutex_init(&libraries->lock, NULL);
    return libraries;
}

void libraries_free(Libraries *libraries) {
    plans_free(libraries->winners);
    for (int vendor = VENDOR_COUNT; vendor-- > 0;)
        if (libraries->sessions[vendor])
            VENDORS[vendor]->close(libraries->sessions[vendor]);
    g_clear_pointer(&libraries->capture, capture_free);
    for (guint i = 0; i < libraries->workspaces->len; i++)
        libraries->driver->memory_free(g_array_index(libraries->workspaces, CudaAddress, i));
    g_array_unref(libraries->workspaces);
    pthread_mutex_destroy(&libraries->lock);
    g_free(libraries);
}

static bool reserve_workspace(Libraries *libraries, size_t bytes) {
    if (libraries->workspaces->len && bytes <= libraries->workspace_bytes)
        return true;
    size_t size = MAX(MAX(bytes, 2 * libraries->workspace_bytes), SMALLEST_WORKSPACE);
    CudaAddress address = 0;
    if (libraries->driver->memory_allocate(&address, size) != DRIVER_SUCCESS)
        return false;
    g_array_append_val(libraries->workspaces, address);
    libraries->workspace_bytes = size;
    return true;
}

static void *open_vendor(Libraries *libraries, const Vendor *vendor) {
    if (!libraries->capture && !libraries->sessions[BLAS] && !libraries->sessions[DNN])
        libraries->capture = capture_new(libraries->driver, libraries->card);
    return vendor->open(libraries->card, libraries->capture);
}

static void ask(Libraries *libraries, int vendor, const LibraryCall *call, GPtrArray *candidates) {
    if (!libraries->was_sought[vendor])
        libraries->sessions[vendor] = open_vendor(libraries, VENDORS[vendor]);
    libraries->was_sought[vendor] = true;
    if (libraries->sessions[vendor])
        VENDORS[vendor]->propose(libraries->sessions[vendor], call, candidates);
}

/* cuDNN has nothing to add where a convolution is a single matmul. */
static GPtrArray *find_candidates(Libraries *libraries, const LibraryCall *call) {
    GPtrArray *candidates = g_ptr_array_new_with_free_func(discard);
    if (!library_call_is_plain(call))
        return candidates;
    Matrices matrices;
    bool is_matmul = library_call_as_matrices(call, &matrices);
    bool is_single = is_matmul && matrices.extents[AXIS_INNER] == 1;
    if (is_single)
        ask(libraries, BLAS, call, candidates);
    if (call->kind == CALL_CONVOLUTION && !candidates->len)
        ask(libraries, DNN, call, candidates);
    if (is_matmul && !is_single)
        ask(libraries, BLAS, call, candidates);
    return candidates;
}

/* A launch that reads its own inputs, whatever they hold by now, and writes to spare memory. */
typedef struct {
    const Libraries *libraries;
    Stopwatch stopwatch;
    Launch launch;
    uint64_t arguments[MAX_KERNEL_ARGUMENTS];
    Addresses tensors;
    CudaAddress spare; /* the workspace, and then the output */
    int repeats;
    const Candidate *candidate; /* NULL for the generated kernel */
} Trial;

static bool queue_trial(const void *data, CudaStream stream) {
    const Trial *trial = data;
    if (trial->candidate)
        return trial->candidate->vendor->run(trial->candidate, &trial->tensors, trial->spare,
                                             stream);
    return trial->libraries->launch_kernel(trial->libraries->driver, stream, &trial->launch) ==
           DRIVER_SUCCESS;
}

static bool start_trial(Trial *trial, const LibraryCall *call, const GPtrArray *candidates) {
    const CudaDriver *driver = trial->libraries->driver;
    size_t workspace = 0;
    for (guint i = 0; i < candidates->len; i++)
        workspace = MAX(workspace, ((const Candidate *)candidates->pdata[i])->workspace_bytes);
    workspace = tensor_storage_bytes(workspace);
    if (!stopwatch_init(&trial->stopwatch) ||
        driver->memory_allocate(&trial->spare, workspace + library_call_output_bytes(call)) !=
            DRIVER_SUCCESS)
        return false;
    trial->arguments[call->tensors[ROLE_OUTPUT].argument] = trial->spare + workspace;
    trial->launch.arguments = trial->arguments;
    trial->tensors = library_call_addresses(call, trial->arguments);
    trial->repeats = library_call_work(call) < BRIEF_WORK ? BRIEF_REPEATS : 1;
    return driver->stream_wait(trial->libraries->queue) == DRIVER_SUCCESS;
}

static bool try_candidate(Trial *trial, const Candidate *candidate) {
    trial->candidate = candidate;
    return stopwatch_try(&trial->stopwatch, queue_trial, trial);
}

static float time_candidate(Trial *trial, const Candidate *candidate) {
    return try_candidate(trial, candidate)
               ? stopwatch_time(&trial->stopwatch, trial->libraries->capture, queue_trial, trial,
                                trial->repeats)
               : INFINITY;
}

static bool may_compare(const Libraries *libraries) {
    return libraries->capture &&
           libraries->time_comparing <
               FREE_NANOSECONDS + (nanoseconds_now() - libraries->opened) / TIME_PER_COMPARING;
}

/* The winner's index, or the count if that is the generated kernel. */
static guint find_winner(Libraries *libraries, Trial *trial, const LibraryCall *call,
                         const GPtrArray *candidates) {
    guint first = 0;
    while (first < candidates->len && !try_candidate(trial, candidates->pdata[first]))
        first++;
    if (first == candidates->len || !may_compare(libraries))
        return first;
    int64_t started = nanoseconds_now();
    bool contested = library_call_work(call) < CONTESTED_WORK || trial->candidate->call_count > 1;
    guint winner = first;
    float least = INFINITY;
    for (guint i = first; i < candidates->len + contested; i++) {
        float time = time_candidate(trial, i < candidates->len ? candidates->pdata[i] : NULL);
        if (time < least) {
            least = time;
            winner = i;
        }
    }
    libraries->time_comparing += nanoseconds_now() - started;
    return winner;
}

static Candidate *hold_contest(Libraries *libraries, const LibraryCall *call, const Launch *launch,
                               uint32_t argument_count) {
    g_autoptr(GPtrArray) candidates = find_candidates(libraries, call);
    Trial trial = {libraries, {.driver = libraries->driver}, .launch = *launch};
    memcpy(trial.arguments, launch->arguments, argument_count * sizeof *trial.arguments);
    guint winner = candidates->len && start_trial(&trial, call, candidates)
                       ? find_winner(libraries, &trial, call, candidates)
                       : candidates->len;
    stopwatch_clear(&trial.stopwatch);
    if (trial.spare)
        libraries->driver->memory_free(trial.spare);
    if (winner == candidates->len ||
        !reserve_workspace(libraries,
                           ((const Candidate *)candidates->pdata[winner])->workspace_bytes))
        return NULL;
    return g_ptr_array_steal_index(candidates, winner);
}

Library libraries_choose(Libraries *libraries, const DpExecutable *executable,
                         const Launch *launch) {
    LibraryCall call =
        library_call_fill(executable_library_call(executable, launch->kernel), launch->arguments);
    if (library_call_work(&call) < LEAST_CUDA_WORK)
        return LIBRARY_NONE;
    void *winner = NULL;
    libraries_lock(libraries);
    if (!plans_find(libraries->winners, &call, &winner)) {
        winner = hold_contest(libraries, &call, launch,
                              kernel_argument_count(executable_kernel(executable, launch->kernel)));
        plans_add(libraries->winners, &call, winner);
    }
    Library library = winner ? ((const Candidate *)winner)->vendor->library : LIBRARY_NONE;
    libraries_unlock(libraries);
    return library;
}

void libraries_lock(Libraries *libraries) {
    mutex_lock(&libraries->lock);
}

void libraries_unlock(Libraries *libraries) {
    mutex_unlock(&libraries->lock);
}

const Capture *libraries_capture(const Libraries *libraries) {
    return libraries->capture;
}

bool libraries_run(Libraries *libraries, const DpExecutable *executable, const Launch *launch,
                   CudaStream stream) {
    LibraryCall call =
        library_call_fill(executable_library_call(executable, launch->kernel), launch->arguments);
    Addresses tensors = library_call_addresses(&call, launch->arguments);
    void *found = NULL;
    const GArray *workspaces = libraries->workspaces;
    const Candidate *winner = plans_find(libraries->winners, &call, &found) ? found : NULL;
    return winner &&
           winner->vendor->run(winner, &tensors,
                               g_array_index(workspaces, CudaAddress, workspaces->len - 1), stream);
}

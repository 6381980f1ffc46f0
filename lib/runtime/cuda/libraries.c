#include "runtime/cuda/libraries.h"

#include "runtime/cuda/modules.h"
#include "runtime/cuda/stopwatch.h"
#include "runtime/cuda/vendor.h"
#include "runtime/library/plans.h"
#include "support/fork.h"

#include <math.h>
#include <string.h>

enum { BLAS, DNN, VENDOR_COUNT };
static const Vendor *const VENDORS[VENDOR_COUNT] = {&CUBLASLT_VENDOR, &CUDNN_VENDOR};

enum { CONTESTED_WORK = 1 << 25, BRIEF_WORK = 1 << 29, BRIEF_REPEATS = 6 };
static const double SLOW_WORK_PER_MILLISECOND = 5e9;

/* Comparing candidates may take this long, plus a share of the time since the card was opened.
 * Past that, the library's own guess stands. */
enum { FREE_NANOSECONDS = 1500000000, TIME_PER_COMPARING = 20 };

enum { MOST_PREPARED_ROWS = 1 << 14 };

enum { SMALLEST_WORKSPACE = 4 << 20 };

typedef struct {
    CudaAddress address;
    size_t size;
} Workspace;

struct Libraries {
    const CudaDriver *driver;
    int card;
    CudaStream queue;
    KernelLauncher *launch_kernel;
    Account *account;
    int64_t opened;
    pthread_mutex_t lock; /* guards the rest */
    Capture *capture;     /* made with the first library, if it can be */
    bool was_sought[VENDOR_COUNT];
    void *sessions[VENDOR_COUNT];
    Plans *winners;  /* Candidate */
    Plans *pioneers; /* Candidate: the first winner of each magnitude of each family */
    int64_t time_comparing;
    Workspace workspace; /* all zeros until a winner needs one */
    GArray *outgrown;    /* Workspace. Graphs may still name them. */
};

static void discard(gpointer data) {
    Candidate *candidate = data;
    if (!candidate->sharers--)
        candidate->vendor->discard(candidate);
}

Libraries *libraries_new(const CudaDriver *driver, int card, CudaStream queue,
                         KernelLauncher *launch_kernel, Account *account) {
    Libraries *libraries = g_new(Libraries, 1);
    *libraries = (Libraries){driver,
                             card,
                             queue,
                             launch_kernel,
                             account,
                             nanoseconds_now(),
                             .winners = plans_new(discard),
                             .pioneers = plans_new(discard),
                             .outgrown = g_array_new(FALSE, FALSE, sizeof(Workspace))};
    pthread_mutex_init(&libraries->lock, NULL);
    return libraries;
}

/* All zeros if the account or the card has no room. The context is current, so this cannot go
 * through extra_allocate(). */
static Workspace workspace_new(const Libraries *libraries, size_t size) {
    CudaAddress address = 0;
    if (!account_add_extra(libraries->account, size, 0))
        return (Workspace){0};
    if (libraries->driver->memory_allocate(&address, size) == DRIVER_SUCCESS)
        return (Workspace){address, size};
    account_remove_extra(libraries->account, size);
    return (Workspace){0};
}

static void workspace_free(const Libraries *libraries, Workspace workspace) {
    if (!workspace.address)
        return;
    libraries->driver->memory_free(workspace.address);
    account_remove_extra(libraries->account, workspace.size);
}

static void free_workspaces(Libraries *libraries) {
    workspace_free(libraries, libraries->workspace);
    libraries->workspace = (Workspace){0};
    for (guint i = 0; i < libraries->outgrown->len; i++)
        workspace_free(libraries, g_array_index(libraries->outgrown, Workspace, i));
    g_array_set_size(libraries->outgrown, 0);
}

void libraries_shed(Libraries *libraries) {
    if (!libraries->workspace.address)
        return;
    plans_free(libraries->winners);
    plans_free(libraries->pioneers);
    libraries->winners = plans_new(discard);
    libraries->pioneers = plans_new(discard);
    free_workspaces(libraries);
}

void libraries_free(Libraries *libraries) {
    plans_free(libraries->winners);
    plans_free(libraries->pioneers);
    for (int vendor = VENDOR_COUNT; vendor-- > 0;)
        if (libraries->sessions[vendor])
            VENDORS[vendor]->close(libraries->sessions[vendor]);
    g_clear_pointer(&libraries->capture, capture_free);
    free_workspaces(libraries);
    g_array_unref(libraries->outgrown);
    pthread_mutex_destroy(&libraries->lock);
    g_free(libraries);
}

/* The other half is left for trials and graphs. */
static size_t room_for_workspace(const Libraries *libraries) {
    return account_spare(libraries->account) / 2;
}

/* It doubles if there is room, so that few are outgrown. */
static bool reserve_workspace(Libraries *libraries, size_t bytes) {
    if (bytes <= libraries->workspace.size)
        return true;
    size_t ample = MAX(2 * libraries->workspace.size, SMALLEST_WORKSPACE);
    Workspace larger =
        workspace_new(libraries, MAX(bytes, MIN(ample, room_for_workspace(libraries))));
    if (!larger.address)
        return false;
    g_array_append_val(libraries->outgrown, libraries->workspace);
    libraries->workspace = larger;
    return true;
}

static void *open_vendor(Libraries *libraries, const Vendor *vendor) {
    if (!libraries->capture && !libraries->sessions[BLAS] && !libraries->sessions[DNN])
        libraries->capture = capture_new(libraries->driver, libraries->card);
    return vendor->open(libraries->card, libraries->capture);
}

static size_t most_workspace(const Libraries *libraries) {
    return MAX(libraries->workspace.size, room_for_workspace(libraries));
}

static void ask(Libraries *libraries, int vendor, const LibraryCall *call, GPtrArray *candidates) {
    if (!libraries->was_sought[vendor])
        libraries->sessions[vendor] = open_vendor(libraries, VENDORS[vendor]);
    libraries->was_sought[vendor] = true;
    if (libraries->sessions[vendor])
        VENDORS[vendor]->propose(libraries->sessions[vendor], call, most_workspace(libraries),
                                 candidates);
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
    Workspace spare; /* the output, and then a workspace if the shared one is too small */
    CudaAddress workspace;
    int repeats;
    const Candidate *candidate; /* NULL for the generated kernel */
} Trial;

static bool queue_trial(const void *data, CudaStream stream) {
    const Trial *trial = data;
    if (trial->candidate)
        return trial->candidate->vendor->run(trial->candidate, &trial->tensors, trial->workspace,
                                             stream);
    return trial->libraries->launch_kernel(trial->libraries->driver, stream, &trial->launch,
                                           stream != trial->stopwatch.stream) == DRIVER_SUCCESS;
}

static bool start_trial(Trial *trial, const LibraryCall *call, const GPtrArray *candidates) {
    const CudaDriver *driver = trial->libraries->driver;
    size_t workspace = 0;
    for (guint i = 0; i < candidates->len; i++)
        workspace = MAX(workspace, ((const Candidate *)candidates->pdata[i])->workspace_bytes);
    Workspace shared = trial->libraries->workspace;
    size_t own = workspace > shared.size ? workspace : 0;
    size_t output = tensor_storage_bytes(library_call_output_bytes(call));
    trial->spare = workspace_new(trial->libraries, output + own);
    if (!trial->spare.address || !stopwatch_init(&trial->stopwatch))
        return false;
    trial->arguments[call->tensors[ROLE_OUTPUT].argument] = trial->spare.address;
    trial->workspace = own ? trial->spare.address + output : shared.address;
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

/* The generated kernel competes for small work, with a library that needs several calls, and with
 * one that has found no use for the tensor cores. */
static bool is_contested(const LibraryCall *call, const Candidate *first, double milliseconds) {
    double work = library_call_work(call);
    return work < CONTESTED_WORK || first->call_count > 1 ||
           (call->kind == CALL_CONVOLUTION && call->dtype != DP_FLOAT32 &&
            work < SLOW_WORK_PER_MILLISECOND * milliseconds);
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
    guint winner = first;
    float least = INFINITY;
    for (guint i = first; i < candidates->len; i++) {
        float time = time_candidate(trial, candidates->pdata[i]);
        if (time < least) {
            least = time;
            winner = i;
        }
    }
    if (is_contested(call, candidates->pdata[first], (double)least / trial->repeats) &&
        time_candidate(trial, NULL) < least)
        winner = candidates->len;
    libraries->time_comparing += nanoseconds_now() - started;
    return winner;
}

/* With no room for a trial, the library's first choice stands untried. */
static Candidate *hold_contest(Libraries *libraries, const LibraryCall *call, const Launch *launch,
                               bool has_trials) {
    const CudaCode *code = launch->code;
    uint32_t argument_count =
        kernel_argument_count(executable_kernel(code->executable, launch->kernel));
    g_autoptr(GPtrArray) candidates = find_candidates(libraries, call);
    Trial trial = {libraries, {.driver = libraries->driver}, .launch = *launch};
    memcpy(trial.arguments, launch->arguments, argument_count * sizeof *trial.arguments);
    guint winner = has_trials && candidates->len && start_trial(&trial, call, candidates)
                       ? find_winner(libraries, &trial, call, candidates)
                       : 0;
    stopwatch_clear(&trial.stopwatch);
    workspace_free(libraries, trial.spare);
    return winner < candidates->len ? g_ptr_array_steal_index(candidates, winner) : NULL;
}

static bool is_decided_by_runs(const LibraryCallTemplate *family, int64_t axis) {
    return family->sources[&family->fixed.extents[axis] - family->words];
}

/* Calls are of one family if they differ only in what a run decides. The magnitude of a call is the
 * power of two to which the product of those extents rounds up. NULL stands for the whole family.
 */
static LibraryCall pioneer_key(const LibraryCallTemplate *family, const LibraryCall *call) {
    uint64_t size = 1;
    for (int64_t axis = 0; call && axis < call->rank; axis++)
        size *= is_decided_by_runs(family, axis) ? (uint64_t)call->extents[axis] : 1;
    uint64_t marks[MAX_KERNEL_ARGUMENTS];
    for (size_t i = 0; i < G_N_ELEMENTS(marks); i++)
        marks[i] = call ? g_bit_storage(2 * size - 1) : 0;
    return library_call_fill(family, marks);
}

static bool has_pioneer(Libraries *libraries, const LibraryCall *key) {
    void *pioneer = NULL;
    return plans_find(libraries->pioneers, key, &pioneer);
}

/* Gives a matmul so many rows, if that is all that its runs decide. */
static bool set_rows(const LibraryCallTemplate *family, LibraryCall *call, int64_t rows) {
    for (int64_t axis = call->rank; axis-- > 0;)
        if (is_decided_by_runs(family, axis)) {
            call->extents[axis] = rows;
            rows = 1;
        }
    Matrices matrices;
    return rows == 1 && call->kind == CALL_MATMUL &&
           (call->tensors[ROLE_LEFT].is_constant || call->tensors[ROLE_RIGHT].is_constant) &&
           library_call_as_matrices(call, &matrices) && matrices.extents[AXIS_OUTER] == 1 &&
           matrices.extents[AXIS_INNER] == 1;
}

/* A library loads an algorithm's code when it first queues it, which takes as long as many whole
 * calls. So each magnitude gets its algorithm now, and that is captured into a graph that never
 * runs. */
static void prepare_magnitudes(Libraries *libraries, const LibraryCallTemplate *family,
                               const Launch *launch, LibraryCall call) {
    Trial trial = {.tensors = library_call_addresses(&call, launch->arguments)};
    trial.workspace = trial.tensors.of[ROLE_OUTPUT];
    for (int64_t rows = 1;
         rows <= MOST_PREPARED_ROWS && may_compare(libraries) && set_rows(family, &call, rows);
         rows *= 2) {
        LibraryCall key = pioneer_key(family, &call);
        if (library_call_work(&call) < LEAST_CUDA_WORK || has_pioneer(libraries, &key))
            continue;
        int64_t started = nanoseconds_now();
        Candidate *pioneer = hold_contest(libraries, &call, launch, false);
        plans_add(libraries->pioneers, &key, pioneer);
        trial.candidate = pioneer;
        CudaGraph graph = pioneer ? capture_graph(libraries->capture, queue_trial, &trial) : NULL;
        if (graph)
            libraries->driver->graph_destroy(graph);
        libraries->time_comparing += nanoseconds_now() - started;
    }
}

static Candidate *share(Candidate *candidate) {
    if (candidate)
        candidate->sharers++;
    return candidate;
}

static Candidate *with_workspace(Libraries *libraries, Candidate *winner) {
    if (winner && !reserve_workspace(libraries, winner->workspace_bytes))
        g_clear_pointer(&winner, discard);
    return winner;
}

/* Only the first matmul of a family is timed at once, so that no new size stalls. A call that has
 * the magnitude of an earlier one takes that one's algorithm, whose code is loaded already. */
static Candidate *choose_anew(Libraries *libraries, const LibraryCallTemplate *family,
                              const Launch *launch, const LibraryCall *call) {
    LibraryCall whole = pioneer_key(family, NULL), near = pioneer_key(family, call);
    bool is_first = !has_pioneer(libraries, &whole);
    void *found = NULL;
    bool is_near = plans_find(libraries->pioneers, &near, &found);
    bool is_timed = is_first || (!is_near && call->kind == CALL_CONVOLUTION);
    const Candidate *pioneer = found;
    Candidate *winner = pioneer && library_call_is_plain(call)
                            ? pioneer->vendor->adapt(pioneer, call, most_workspace(libraries))
                            : NULL;
    if (!winner && (pioneer || !is_near || library_call_work(call) >= CONTESTED_WORK))
        winner = hold_contest(libraries, call, launch, is_timed);
    winner = with_workspace(libraries, winner);
    if (winner && !is_timed && call->kind == CALL_MATMUL)
        winner->timed_in_run = launch->run + 1;
    if (!is_near)
        plans_add(libraries->pioneers, &near, share(winner));
    if (is_first)
        plans_add(libraries->pioneers, &whole, NULL);
    if (is_first && winner)
        prepare_magnitudes(libraries, family, launch, *call);
    return winner;
}

Library libraries_choose(Libraries *libraries, const DpExecutable *executable,
                         const Launch *launch) {
    const LibraryCallTemplate *family = executable_library_call(executable, launch->kernel);
    LibraryCall call = library_call_fill(family, launch->arguments);
    if (library_call_work(&call) < LEAST_CUDA_WORK)
        return LIBRARY_NONE;
    void *winner = NULL;
    libraries_lock(libraries);
    bool is_known = plans_find(libraries->winners, &call, &winner);
    bool has_settled = winner && ((const Candidate *)winner)->timed_in_run == launch->run &&
                       may_compare(libraries);
    if (!is_known || has_settled) {
        winner = is_known ? with_workspace(libraries, hold_contest(libraries, &call, launch, true))
                          : choose_anew(libraries, family, launch, &call);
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
    const Candidate *winner = plans_find(libraries->winners, &call, &found) ? found : NULL;
    return winner && winner->vendor->run(winner, &tensors, libraries->workspace.address, stream);
}

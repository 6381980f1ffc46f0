/* Finds cuDNN's engines for a convolution, and runs them. */
#include "runtime/cuda/cudnn.h"

#include "runtime/cuda/vendor.h"

enum { MOST_WORKSPACE_BYTES = 512 << 20, MOST_SETTINGS = 128, MOST_NOTES = 32, NO_ENGINE = -1 };

typedef struct {
    Candidate base;
    DnnScope *scope;
    DnnObject plan;
    int64_t engine;
} DnnCandidate;

#define SYMBOL_ROW(name, official, ...) {#official, offsetof(Dnn, name)},
static const Symbol SYMBOLS[] = {DNN_FUNCTIONS(SYMBOL_ROW){0}};

/* libcudnn.so.9 opens the rest of the library when it first needs it, and aborts the process if it
 * cannot. So does the rest with the cuBLASLt of the CUDA that it was built for. */
static bool open_whole(void *library, void *data) {
    static const char *const PARTS[] = {"libcudnn_graph.so.9", "libcudnn_heuristic.so.9",
                                        "libcudnn_engines_runtime_compiled.so.9",
                                        "libcudnn_engines_precompiled.so.9"};
    Dnn *dnn = data;
    void *part = library_find(library, SYMBOLS, dnn) ? NULL : library;
    for (size_t i = 0; part && i < G_N_ELEMENTS(PARTS); i++)
        part = library_open_for(library, PARTS[i]);
    if (!part)
        return false;
    g_autofree char *blas = g_strdup_printf("libcublasLt.so.%zu", dnn->cuda_version() / 1000);
    return library_open_for(part, blas);
}

bool dnn_find(Dnn *dnn) {
    return library_start((const char *[]){"libcudnn.so.9", NULL}, open_whole, dnn);
}

/* A handle has streams of its own, which join a capture, so it is made in the capture's context. */
static void *dnn_open(G_GNUC_UNUSED int card, const Capture *capture) {
    g_autofree Dnn *dnn = g_new0(Dnn, 1);
    if (!dnn_find(dnn) || (capture && !capture_enter(capture)))
        return NULL;
    DnnStatus status = dnn->create(&dnn->handle);
    if (capture)
        capture_leave(capture);
    return status == DNN_SUCCESS ? g_steal_pointer(&dnn) : NULL;
}

static void dnn_close(void *session) {
    g_autofree Dnn *dnn = session;
    dnn->destroy(dnn->handle);
}

/* Whether the engine has none of the notes whose bits are set. */
static bool lacks_notes(const Dnn *dnn, DnnObject engine, unsigned name, unsigned type,
                        uint32_t unwanted) {
    unsigned notes[MOST_NOTES];
    int64_t count = 0;
    if (dnn->get(engine, name, type, MOST_NOTES, &count, notes) != DNN_SUCCESS)
        return false;
    for (int64_t i = 0; i < MIN(count, MOST_NOTES); i++)
        if (notes[i] < MOST_NOTES && unwanted >> notes[i] & 1)
            return false;
    return true;
}

static uint32_t unwanted_numerics(const LibraryCall *call) {
    uint32_t always = 1 << DNN_ROUNDS_INPUTS | 1 << DNN_ROUNDS_SUMS | 1 << DNN_USES_FFT |
                      1 << DNN_VARIES | 1 << DNN_USES_LARGE_WINOGRAD;
    if (call->dtype != DP_FLOAT32)
        return always | 1 << DNN_USES_WINOGRAD;
    return call->allows_tf32 ? always : always | 1 << DNN_USES_TENSOR_CORES;
}

/* The number of the setting's engine, or NO_ENGINE if that will not do. One that compiles its
 * kernel first would take about a second for each convolution. */
static int64_t acceptable_engine(DnnScope *scope, const LibraryCall *call, DnnObject setting) {
    const Dnn *dnn = scope->dnn;
    DnnObject engine = dnn_blank(scope, DNN_ENGINE);
    int64_t count = 0;
    int64_t number = NO_ENGINE;
    bool is_acceptable =
        engine &&
        dnn->get(setting, DNN_SETTING_ENGINE, DNN_IS_OBJECT, 1, &count, (void *)&engine) ==
            DNN_SUCCESS &&
        lacks_notes(dnn, engine, DNN_ENGINE_NUMERICS, DNN_IS_NUMERICAL_NOTE,
                    unwanted_numerics(call)) &&
        lacks_notes(dnn, engine, DNN_ENGINE_BEHAVIOR, DNN_IS_BEHAVIOR_NOTE, 1 << DNN_COMPILES) &&
        dnn->get(engine, DNN_ENGINE_NUMBER, DNN_IS_INTEGER, 1, &count, &number) == DNN_SUCCESS;
    return is_acceptable ? number : NO_ENGINE;
}

static void add_candidate(DnnScope *scope, DnnObject setting, int64_t engine, size_t most_workspace,
                          GPtrArray *candidates) {
    const Dnn *dnn = scope->dnn;
    DnnObject plan = DNN_MAKE(scope, DNN_PLAN, {DNN_PLAN_HANDLE, DNN_IS_HANDLE, 1, &dnn->handle},
                              {DNN_PLAN_SETTING, DNN_IS_OBJECT, 1, &setting});
    int64_t count = 0;
    int64_t bytes = 0;
    if (!plan ||
        dnn->get(plan, DNN_PLAN_WORKSPACE, DNN_IS_INTEGER, 1, &count, &bytes) != DNN_SUCCESS ||
        (size_t)bytes > MIN(most_workspace, MOST_WORKSPACE_BYTES))
        return;
    DnnCandidate candidate = {
        {&CUDNN_VENDOR, (size_t)bytes, .call_count = 1}, g_rc_box_acquire(scope), plan, engine};
    g_ptr_array_add(candidates, g_memdup2(&candidate, sizeof candidate));
}

/* Engines with their settings, likeliest first. Returns how many. */
static int64_t find_settings(DnnScope *scope, DnnObject graph, unsigned mode,
                             DnnObject settings[static MOST_SETTINGS]) {
    const Dnn *dnn = scope->dnn;
    DnnObject search = DNN_MAKE(scope, DNN_SEARCH, {DNN_SEARCH_GRAPH, DNN_IS_OBJECT, 1, &graph},
                                {DNN_SEARCH_MODE, DNN_IS_SEARCH_MODE, 1, &mode});
    int64_t count = 0;
    if (!search ||
        dnn->get(search, DNN_SEARCH_RESULTS, DNN_IS_OBJECT, 0, &count, NULL) != DNN_SUCCESS)
        return 0;
    int64_t room = MIN(count, MOST_SETTINGS);
    for (int64_t i = 0; i < room; i++) {
        settings[i] = dnn_blank(scope, DNN_SETTING);
        if (!settings[i])
            return 0;
    }
    if (!room || dnn->get(search, DNN_SEARCH_RESULTS, DNN_IS_OBJECT, room, &count,
                          (void *)settings) != DNN_SUCCESS)
        return 0;
    return MIN(count, room);
}

/* Appends the likeliest few of any engine, or only the first of the `wanted` one. */
static void find_plans(const Dnn *dnn, const LibraryCall *call, int64_t wanted,
                       size_t most_workspace, GPtrArray *candidates) {
    static const unsigned MODES[] = {DNN_LIKELY_ENGINES, DNN_FALLBACK_ENGINES};
    g_autoptr(DnnScope) scope = dnn_scope_new(dnn);
    DnnObject operations[MOST_OPERATIONS];
    int count = dnn_describe(scope, call, operations);
    if (!count)
        return;
    DnnObject graph =
        DNN_MAKE(scope, DNN_GRAPH, {DNN_GRAPH_OPERATIONS, DNN_IS_OBJECT, count, operations},
                 {DNN_GRAPH_HANDLE, DNN_IS_HANDLE, 1, &dnn->handle});
    guint before = candidates->len;
    guint end = before + (wanted == NO_ENGINE ? MOST_CANDIDATES : 1);
    for (size_t mode = 0; candidates->len == before && mode < G_N_ELEMENTS(MODES); mode++) {
        DnnObject settings[MOST_SETTINGS];
        int64_t found = find_settings(scope, graph, MODES[mode], settings);
        for (int64_t i = 0; i < found && candidates->len < end; i++) {
            int64_t engine = acceptable_engine(scope, call, settings[i]);
            if (engine != NO_ENGINE && (wanted == NO_ENGINE || engine == wanted))
                add_candidate(scope, settings[i], engine, most_workspace, candidates);
        }
    }
}

static void dnn_propose(void *session, const LibraryCall *call, size_t most_workspace,
                        GPtrArray *candidates) {
    find_plans(session, call, NO_ENGINE, most_workspace, candidates);
}

static Candidate *dnn_adapt(const Candidate *base, const LibraryCall *call, size_t most_workspace) {
    const DnnCandidate *model = (const DnnCandidate *)base;
    g_autoptr(GPtrArray) found = g_ptr_array_new();
    find_plans(model->scope->dnn, call, model->engine, most_workspace, found);
    return found->len ? found->pdata[0] : NULL;
}

static void dnn_discard(Candidate *candidate) {
    dnn_scope_release(((DnnCandidate *)candidate)->scope);
    g_free(candidate);
}

static bool dnn_run(const Candidate *base, const Addresses *tensors, Address workspace,
                    CudaStream stream) {
    const DnnCandidate *candidate = (const DnnCandidate *)base;
    const Dnn *dnn = candidate->scope->dnn;
    int64_t count = tensors->of[ROLE_BIAS] ? ROLE_COUNT : ROLE_BIAS;
    int64_t numbers[ROLE_COUNT];
    void *pointers[ROLE_COUNT];
    for (OperandRole role = 0; role < count; role++) {
        numbers[role] = 1 + role;
        pointers[role] = address_pointer(tensors->of[tensors->of[role] ? role : ROLE_OUTPUT]);
    }
    void *room = address_pointer(workspace);
    g_autoptr(DnnScope) scope = dnn_scope_new(dnn);
    DnnObject pack = DNN_MAKE(scope, DNN_PACK, {DNN_PACK_POINTERS, DNN_IS_POINTER, count, pointers},
                              {DNN_PACK_NUMBERS, DNN_IS_INTEGER, count, numbers},
                              {DNN_PACK_WORKSPACE, DNN_IS_POINTER, 1, &room});
    return pack && dnn->set_stream(dnn->handle, stream) == DNN_SUCCESS &&
           dnn->execute(dnn->handle, candidate->plan, pack) == DNN_SUCCESS;
}

const Vendor CUDNN_VENDOR = {LIBRARY_CUDNN, dnn_open,    dnn_close, dnn_propose,
                             dnn_adapt,     dnn_discard, dnn_run};

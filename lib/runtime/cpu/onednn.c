#include "runtime/cpu/onednn.h"

#include "runtime/cpu/winograd.h"
#include "runtime/device/pool.h"
#include "runtime/library/plans.h"
#include "support/fork.h"

#include <string.h>

/* Other sizes may want other layouts, or other parts, of one constant. Past this many, it is packed
 * in every call, as weights that are not constant are. */
enum { MOST_PACKINGS = 4 };

enum { MOST_CACHED_WEIGHTS = 1 << 20 };

typedef struct {
    Primitive *primitive; /* for its layouts */
    LibraryOperand weights;
    PoolBlock *block;
} Packing;

struct Onednn {
    Workers *workers;
    Pool *pool;
    pthread_mutex_t lock; /* guards the rest */
    bool was_sought;
    bool is_open;
    Dnnl dnnl;
    unsigned team_size;   /* that OpenMP gives; 0 until it is known */
    Plans *primitives[2]; /* for one thread, and for a team */
    GHashTable *packings; /* by a constant's address, an array of them */
};

Onednn *onednn_new(Backend *backend, Workers *workers) {
    Onednn *onednn = g_new0(Onednn, 1);
    onednn->workers = workers;
    onednn->pool = pool_new(backend, MEMORY_DEVICE);
    pthread_mutex_init(&onednn->lock, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(onednn->primitives); i++)
        onednn->primitives[i] = plans_new(primitive_release);
    onednn->packings = g_hash_table_new(NULL, NULL);
    return onednn;
}

static void free_packings(G_GNUC_UNUSED gpointer constant, gpointer list, gpointer pool) {
    g_autoptr(GArray) packings = list;
    for (guint i = 0; i < packings->len; i++) {
        primitive_release(g_array_index(packings, Packing, i).primitive);
        pool_give_back(pool, g_array_index(packings, Packing, i).block);
    }
}

void onednn_free(Onednn *onednn) {
    g_hash_table_foreach(onednn->packings, free_packings, onednn->pool);
    g_hash_table_unref(onednn->packings);
    for (size_t i = 0; i < G_N_ELEMENTS(onednn->primitives); i++)
        plans_free(onednn->primitives[i]);
    if (onednn->is_open)
        dnnl_close(&onednn->dnnl);
    pthread_mutex_destroy(&onednn->lock);
    pool_free(onednn->pool);
    g_free(onednn);
}

/* One library call, on its way through the library. */
typedef struct Request {
    Onednn *onednn;
    LibraryCall call;
    const uint64_t *arguments;
    unsigned threads;
    Primitive *primitive; /* made for so many */
    bool is_done;
    void (*step)(struct Request *request);
} Request;

static void take_step(void *data) {
    Request *request = data;
    const OpenMp *openmp = &request->onednn->dnnl.openmp;
    OpenMpSettings settings = openmp_ask_for(openmp, request->threads);
    request->step(request);
    openmp_restore(openmp, settings);
}

/* Takes a step with OpenMP set to the request's threads, or none if it cannot have a thread. */
static void with_threads(Request *request, void (*step)(Request *request)) {
    request->step = step;
    workers_lead_team(request->onednn->workers, take_step, request);
}

static void count_team(Request *request) {
    request->onednn->team_size = openmp_count_team(&request->onednn->dnnl.openmp);
}

/* The threads that the caller is sure to get. */
static unsigned find_threads(Onednn *onednn) {
    const OpenMp *openmp = &onednn->dnnl.openmp;
    if (!openmp_allows(openmp, onednn->team_size))
        return 1;
    if (!onednn->team_size)
        with_threads(&(Request){onednn, .threads = workers_thread_count(onednn->workers)},
                     count_team);
    return MAX(onednn->team_size, 1);
}

/* On many threads the library takes twice as long as the generated kernel over one row, as long as
 * the weights are in the caches. */
static bool is_one_short_row(const LibraryCall *call) {
    Matrices matrices;
    return call->kind == CALL_MATMUL && call->dtype == DP_FLOAT32 &&
           library_call_work(call) <= MOST_CACHED_WEIGHTS &&
           library_call_as_matrices(call, &matrices) && matrices.sources[ROLE_LEFT] == ROLE_LEFT &&
           matrices.extents[AXIS_ROW] * matrices.extents[AXIS_INNER] == 1;
}

static void make_primitive(Request *request) {
    Onednn *onednn = request->onednn;
    const Dnnl *dnnl = &onednn->dnnl;
    request->primitive = winograd_new(dnnl, &request->call, workers_thread_count(onednn->workers));
    if (!request->primitive)
        request->primitive = primitive_new(dnnl, &request->call);
    if (request->primitive)
        workers_join_team(onednn->workers,
                          (Team){dnnl->openmp.parallel, dnnl->openmp.thread_number});
}

static void find_or_make(Request *request) {
    request->threads = find_threads(request->onednn);
    Plans *primitives = request->onednn->primitives[request->threads > 1];
    void *found = NULL;
    if (plans_find(primitives, &request->call, &found)) {
        request->primitive = found;
        return;
    }
    if (library_call_is_plain(&request->call))
        with_threads(request, make_primitive);
    plans_add(primitives, &request->call, request->primitive);
}

/* Gives the request its threads and its primitive, which is for primitive_release(). */
static bool find_primitive(Request *request) {
    Onednn *onednn = request->onednn;
    mutex_lock(&onednn->lock);
    if (!onednn->was_sought)
        onednn->is_open = dnnl_open(&onednn->dnnl);
    onednn->was_sought = true;
    if (onednn->is_open)
        find_or_make(request);
    if (request->primitive)
        primitive_retain(request->primitive);
    mutex_unlock(&onednn->lock);
    return request->primitive;
}

bool onednn_takes(Onednn *onednn, const LibraryCallTemplate *call, const uint64_t *arguments) {
    Request request = {onednn, .call = library_call_fill(call, arguments)};
    if (library_call_work(&request.call) < LEAST_HOST_WORK || is_one_short_row(&request.call) ||
        !find_primitive(&request))
        return false;
    primitive_release(request.primitive);
    return true;
}

/* One launch. */
typedef struct {
    Onednn *onednn;
    Primitive *primitive;
    const LibraryCall *call;
    const LibraryOperand *weights; /* the primitive's right factor */
    Addresses tensors;             /* in the primitive's roles */
} PrimitiveRun;

static PoolBlock *pack(const PrimitiveRun *task) {
    const Primitive *primitive = task->primitive;
    Address weights = task->tensors.of[ROLE_RIGHT];
    PoolBlock *block =
        pool_take(task->onednn->pool,
                  primitive->is_winograd ? winograd_packed_bytes(primitive)
                                         : primitive->dnnl->layout_bytes(primitive->packed_weights),
                  NULL);
    if (block &&
        !(primitive->is_winograd ? winograd_pack(primitive, task->call, block->address, weights)
                                 : primitive_pack(primitive, block->address, weights)))
        pool_give_back(task->onednn->pool, g_steal_pointer(&block));
    return block;
}

static bool serves(const Packing *packing, const PrimitiveRun *task) {
    const Primitive *first = packing->primitive;
    const Primitive *second = task->primitive;
    return packing->weights.offset == task->weights->offset &&
           first->is_winograd == second->is_winograd &&
           (!first->is_winograd || memcmp(packing->weights.strides, task->weights->strides,
                                          sizeof task->weights->strides) == 0) &&
           first->dnnl->layouts_equal(first->layouts[ROLE_RIGHT], second->layouts[ROLE_RIGHT]) &&
           first->dnnl->layouts_equal(first->packed_weights, second->packed_weights);
}

static const PoolBlock *find_or_pack(const PrimitiveRun *task, GArray *packings) {
    for (guint i = 0; i < packings->len; i++)
        if (serves(&g_array_index(packings, Packing, i), task))
            return g_array_index(packings, Packing, i).block;
    PoolBlock *block = packings->len < MOST_PACKINGS ? pack(task) : NULL;
    if (block)
        g_array_append_vals(
            packings, (&(Packing){primitive_retain(task->primitive), *task->weights, block}), 1);
    return block;
}

/* The weights lie in `constant`. The block lasts as long as the program. */
static const PoolBlock *pack_once(const PrimitiveRun *task, Address constant) {
    Onednn *onednn = task->onednn;
    mutex_lock(&onednn->lock);
    GArray *packings = g_hash_table_lookup(onednn->packings, address_pointer(constant));
    if (!packings) {
        packings = g_array_new(FALSE, FALSE, sizeof(Packing));
        g_hash_table_insert(onednn->packings, address_pointer(constant), packings);
    }
    const PoolBlock *block = find_or_pack(task, packings);
    mutex_unlock(&onednn->lock);
    return block;
}

static bool run_packed(const PrimitiveRun *task) {
    const Primitive *primitive = task->primitive;
    const Address *tensors = task->tensors.of;
    Onednn *onednn = task->onednn;
    PoolBlock *scratch = pool_take(
        onednn->pool,
        primitive->is_winograd
            ? winograd_scratch_bytes(primitive, task->call, workers_thread_count(onednn->workers))
            : onednn->dnnl.layout_bytes(primitive->scratch),
        NULL);
    if (!scratch)
        return false;
    if (tensors[ROLE_RESIDUAL] && tensors[ROLE_RESIDUAL] != tensors[ROLE_OUTPUT] &&
        !primitive->is_winograd)
        workers_copy(onednn->workers, address_pointer(tensors[ROLE_OUTPUT]),
                     address_pointer(tensors[ROLE_RESIDUAL]),
                     library_call_output_bytes(task->call));
    bool done = primitive->is_winograd ? winograd_run(primitive, task->call, &task->tensors,
                                                      scratch->address, onednn->workers)
                                       : primitive_run(primitive, &task->tensors, scratch->address);
    pool_give_back(onednn->pool, scratch);
    return done;
}

static bool run_primitive(Onednn *onednn, Primitive *primitive, const LibraryCall *call,
                          const uint64_t *arguments) {
    Addresses given = library_call_addresses(call, arguments);
    PrimitiveRun task = {onednn, primitive, call, &call->tensors[primitive->sources[ROLE_RIGHT]],
                         given};
    for (OperandRole role = ROLE_LEFT; role <= ROLE_RIGHT; role++)
        task.tensors.of[role] = given.of[primitive->sources[role]];
    if (!primitive->packed_weights)
        return run_packed(&task);
    const PoolBlock *kept =
        task.weights->is_constant ? pack_once(&task, arguments[task.weights->argument]) : NULL;
    PoolBlock *passing = kept ? NULL : pack(&task);
    if (!kept && !passing)
        return false;
    task.tensors.of[ROLE_RIGHT] = (kept ? kept : passing)->address;
    bool done = run_packed(&task);
    if (passing)
        pool_give_back(onednn->pool, passing);
    return done;
}

static void run_request(Request *request) {
    request->is_done =
        run_primitive(request->onednn, request->primitive, &request->call, request->arguments);
}

bool onednn_run(Onednn *onednn, const LibraryCallTemplate *call, const uint64_t *arguments) {
    Request request = {onednn, library_call_fill(call, arguments), .arguments = arguments};
    if (!find_primitive(&request))
        return false;
    with_threads(&request, run_request);
    primitive_release(request.primitive);
    return request.is_done;
}

#include "runtime/cpu/onednn.h"

#include "runtime/cpu/winograd.h"
#include "runtime/device/pool.h"
#include "runtime/library/plans.h"

#include <pthread.h>
#include <string.h>

/* Other sizes may want other layouts, or other parts, of one constant. Past this many, it is packed
 * in every call, as weights that are not constant are. */
enum { MOST_PACKINGS = 4 };

enum { MOST_CACHED_WEIGHTS = 1 << 20 };

typedef struct {
    Primitive *primitive; /* for its layouts */
    RoutineTensor weights;
    Block *block;
} Packing;

struct Onednn {
    Workers *workers;
    Pool *pool;
    pthread_mutex_t lock; /* guards the rest */
    bool was_sought;
    bool is_open;
    Dnnl dnnl;
    Plans *primitives;
    GHashTable *packings; /* by a constant's address, an array of them */
};

Onednn *onednn_new(Backend *backend, Workers *workers) {
    Onednn *onednn = g_new0(Onednn, 1);
    onednn->workers = workers;
    onednn->pool = pool_new(backend, MEMORY_DEVICE);
    pthread_mutex_init(&onednn->lock, NULL);
    onednn->primitives = plans_new(primitive_release);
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
    plans_free(onednn->primitives);
    if (onednn->is_open)
        dnnl_close(&onednn->dnnl);
    pthread_mutex_destroy(&onednn->lock);
    pool_free(onednn->pool);
    g_free(onednn);
}

/* OpenMP's limit belongs to the calling thread, whose own this returns, to be put back. */
static int limit_threads(const Onednn *onednn) {
    int before = onednn->dnnl.thread_limit();
    onednn->dnnl.set_thread_limit((int)workers_thread_count(onednn->workers));
    return before;
}

/* On many threads the library takes twice as long as the generated kernel over one row, as long as
 * the weights are in the caches. */
static bool is_one_short_row(const Routine *routine) {
    Matrices matrices;
    return routine->kind == ROUTINE_PRODUCT && routine->dtype == DP_FLOAT32 &&
           routine_work(routine) <= MOST_CACHED_WEIGHTS &&
           routine_as_matrices(routine, &matrices) && matrices.sources[ROLE_LEFT] == ROLE_LEFT &&
           matrices.extents[AXIS_ROW] * matrices.extents[AXIS_INNER] == 1;
}

static Primitive *make_primitive(Onednn *onednn, const Routine *routine) {
    if (is_one_short_row(routine))
        return NULL;
    if (!onednn->was_sought)
        onednn->is_open = dnnl_open(&onednn->dnnl);
    onednn->was_sought = true;
    if (!onednn->is_open || !routine_is_plain(routine))
        return NULL;
    int limit = limit_threads(onednn);
    Primitive *primitive =
        winograd_new(&onednn->dnnl, routine, workers_thread_count(onednn->workers));
    if (!primitive)
        primitive = primitive_new(&onednn->dnnl, routine);
    onednn->dnnl.set_thread_limit(limit);
    if (primitive)
        workers_join_team(onednn->workers,
                          (Team){onednn->dnnl.parallel, onednn->dnnl.thread_number});
    return primitive;
}

/* For primitive_release(), or NULL. */
static Primitive *find_primitive(Onednn *onednn, const Routine *routine) {
    void *primitive = NULL;
    pthread_mutex_lock(&onednn->lock);
    if (!plans_find(onednn->primitives, routine, &primitive)) {
        primitive = make_primitive(onednn, routine);
        plans_add(onednn->primitives, routine, primitive);
    }
    if (primitive)
        primitive_retain(primitive);
    pthread_mutex_unlock(&onednn->lock);
    return primitive;
}

bool onednn_takes(Onednn *onednn, const ExecutableRoutine *routine, const uint64_t *arguments) {
    Routine filled = routine_fill(routine, arguments);
    Primitive *primitive =
        routine_work(&filled) < LEAST_HOST_WORK ? NULL : find_primitive(onednn, &filled);
    if (primitive)
        primitive_release(primitive);
    return primitive;
}

/* One launch. */
typedef struct {
    Onednn *onednn;
    Primitive *primitive;
    const Routine *routine;
    const RoutineTensor *weights; /* the primitive's right factor */
    Addresses tensors;            /* in the primitive's roles */
} Task;

static Block *pack(const Task *task) {
    const Primitive *primitive = task->primitive;
    Address weights = task->tensors.of[ROLE_RIGHT];
    Block *block =
        pool_take(task->onednn->pool,
                  primitive->is_winograd ? winograd_packed_bytes(primitive)
                                         : primitive->dnnl->layout_bytes(primitive->packed_weights),
                  NULL);
    if (block &&
        !(primitive->is_winograd ? winograd_pack(primitive, task->routine, block->address, weights)
                                 : primitive_pack(primitive, block->address, weights)))
        pool_give_back(task->onednn->pool, g_steal_pointer(&block));
    return block;
}

static bool serves(const Packing *packing, const Task *task) {
    const Primitive *first = packing->primitive;
    const Primitive *second = task->primitive;
    return packing->weights.offset == task->weights->offset &&
           first->is_winograd == second->is_winograd &&
           (!first->is_winograd || memcmp(packing->weights.strides, task->weights->strides,
                                          sizeof task->weights->strides) == 0) &&
           first->dnnl->layouts_equal(first->layouts[ROLE_RIGHT], second->layouts[ROLE_RIGHT]) &&
           first->dnnl->layouts_equal(first->packed_weights, second->packed_weights);
}

static const Block *find_or_pack(const Task *task, GArray *packings) {
    for (guint i = 0; i < packings->len; i++)
        if (serves(&g_array_index(packings, Packing, i), task))
            return g_array_index(packings, Packing, i).block;
    Block *block = packings->len < MOST_PACKINGS ? pack(task) : NULL;
    if (block)
        g_array_append_vals(
            packings, (&(Packing){primitive_retain(task->primitive), *task->weights, block}), 1);
    return block;
}

/* The weights lie in `constant`. The block lasts as long as the program. */
static const Block *pack_once(const Task *task, Address constant) {
    Onednn *onednn = task->onednn;
    pthread_mutex_lock(&onednn->lock);
    GArray *packings = g_hash_table_lookup(onednn->packings, address_pointer(constant));
    if (!packings) {
        packings = g_array_new(FALSE, FALSE, sizeof(Packing));
        g_hash_table_insert(onednn->packings, address_pointer(constant), packings);
    }
    const Block *block = find_or_pack(task, packings);
    pthread_mutex_unlock(&onednn->lock);
    return block;
}

static bool run_packed(const Task *task) {
    const Primitive *primitive = task->primitive;
    const Address *tensors = task->tensors.of;
    Onednn *onednn = task->onednn;
    Block *scratch = pool_take(onednn->pool,
                               primitive->is_winograd
                                   ? winograd_scratch_bytes(primitive, task->routine,
                                                            workers_thread_count(onednn->workers))
                                   : onednn->dnnl.layout_bytes(primitive->scratch),
                               NULL);
    if (!scratch)
        return false;
    if (tensors[ROLE_RESIDUAL] && tensors[ROLE_RESIDUAL] != tensors[ROLE_OUTPUT] &&
        !primitive->is_winograd)
        workers_copy(onednn->workers, address_pointer(tensors[ROLE_OUTPUT]),
                     address_pointer(tensors[ROLE_RESIDUAL]), routine_output_bytes(task->routine));
    bool done = primitive->is_winograd ? winograd_run(primitive, task->routine, &task->tensors,
                                                      scratch->address, onednn->workers)
                                       : primitive_run(primitive, &task->tensors, scratch->address);
    pool_give_back(onednn->pool, scratch);
    return done;
}

static bool run_primitive(Onednn *onednn, Primitive *primitive, const Routine *routine,
                          const uint64_t *arguments) {
    Addresses given = routine_addresses(routine, arguments);
    Task task = {onednn, primitive, routine, &routine->tensors[primitive->sources[ROLE_RIGHT]],
                 given};
    for (RoutineRole role = ROLE_LEFT; role <= ROLE_RIGHT; role++)
        task.tensors.of[role] = given.of[primitive->sources[role]];
    if (!primitive->packed_weights)
        return run_packed(&task);
    const Block *kept =
        task.weights->is_constant ? pack_once(&task, arguments[task.weights->argument]) : NULL;
    Block *passing = kept ? NULL : pack(&task);
    if (!kept && !passing)
        return false;
    task.tensors.of[ROLE_RIGHT] = (kept ? kept : passing)->address;
    bool done = run_packed(&task);
    if (passing)
        pool_give_back(onednn->pool, passing);
    return done;
}

bool onednn_run(Onednn *onednn, const ExecutableRoutine *routine, const uint64_t *arguments) {
    Routine filled = routine_fill(routine, arguments);
    Primitive *primitive = find_primitive(onednn, &filled);
    if (!primitive)
        return false;
    int limit = limit_threads(onednn);
    bool done = run_primitive(onednn, primitive, &filled, arguments);
    onednn->dnnl.set_thread_limit(limit);
    primitive_release(primitive);
    return done;
}

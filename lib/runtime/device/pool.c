#include "runtime/device/pool.h"

#include "support/dtype.h"
#include "support/fork.h"

#include <stdatomic.h>

/* Sizes are rounded up to multiples of 256, and to eight steps per doubling: at most an eighth of
 * a large block is wasted. */
enum { SMALLEST_SHIFT = 8, STEP_BITS = 3, CLASS_COUNT = 48 << STEP_BITS };

/* Only so many idle blocks of a size are kept in order, so that giving one back stays cheap. */
enum { MOST_ORDERED = 64 };

struct Pool {
    Backend *backend;
    MemoryKind kind;
    pthread_mutex_t lock;
    GQueue classes[CLASS_COUNT]; /* the idle blocks, lowest first */
    GQueue ages;
    size_t budget; /* 0 for none */
    size_t idle_bytes;
    size_t used_bytes;
    size_t peak_bytes; /* in use */
    size_t most_held;  /* in use or idle */
    _Atomic uint64_t allocation_count;
};

typedef struct {
    size_t index;
    size_t size;
} SizeClass;

static SizeClass size_class(size_t size) {
    size_t last = size ? size - 1 : 0;
    size_t shift = MAX(g_bit_storage(last), SMALLEST_SHIFT + STEP_BITS + 1) - STEP_BITS - 1;
    size_t step = last >> shift;
    return (SizeClass){((shift - SMALLEST_SHIFT) << STEP_BITS) + step, (step + 1) << shift};
}

Pool *pool_new(Backend *backend, MemoryKind kind) {
    Pool *pool = g_new0(Pool, 1);
    pool->backend = backend;
    pool->kind = kind;
    pthread_mutex_init(&pool->lock, NULL);
    return pool;
}

static void remove_idle(Pool *pool, PoolBlock *block) {
    g_queue_unlink(block->peers, &block->class_link);
    g_queue_unlink(&pool->ages, &block->age_link);
    pool->idle_bytes -= block->size;
}

/* Frees the blocks that have been idle longest. */
static void trim(Pool *pool, size_t most_idle_bytes) {
    while (pool->idle_bytes > most_idle_bytes) {
        PoolBlock *block = g_queue_peek_tail(&pool->ages);
        remove_idle(pool, block);
        pool->backend->table->release(pool->backend, pool->kind, block->address, block->size);
        g_free(block);
    }
}

void pool_free(Pool *pool) {
    trim(pool, 0);
    pthread_mutex_destroy(&pool->lock);
    g_free(pool);
}

void pool_add_budget(Pool *pool, size_t bytes) {
    mutex_lock(&pool->lock);
    pool->budget += bytes;
    mutex_unlock(&pool->lock);
}

void pool_remove_budget(Pool *pool, size_t bytes) {
    mutex_lock(&pool->lock);
    pool->budget -= bytes;
    mutex_unlock(&pool->lock);
}

static PoolBlock *find_idle(const GQueue *peers, size_t size) {
    const GList *link = peers->head;
    while (link && ((const PoolBlock *)link->data)->size != size)
        link = link->next;
    return link ? link->data : NULL;
}

static PoolBlock *allocate(Pool *pool, GQueue *peers, size_t size, DpDiagnostics *diagnostics) {
    Backend *backend = pool->backend;
    if (pool->budget)
        trim(pool, pool->budget - MIN(pool->budget, pool->used_bytes + size));
    Address address = backend->table->allocate(backend, pool->kind, size, NULL);
    if (!address) {
        trim(pool, 0);
        address = backend->table->allocate(backend, pool->kind, size, diagnostics);
    }
    if (!address)
        return NULL;
    pool->allocation_count++;
    PoolBlock *block = g_new(PoolBlock, 1);
    *block = (PoolBlock){address, size, peers, {.data = block}, {.data = block}};
    return block;
}

PoolBlock *pool_take(Pool *pool, size_t size, DpDiagnostics *diagnostics) {
    if (size > MAX_TENSOR_BYTES) {
        report_out_of_memory(diagnostics, pool->backend->name.text, size);
        return NULL;
    }
    mutex_lock(&pool->lock);
    SizeClass class = size_class(size);
    GQueue *peers = &pool->classes[class.index];
    size = pool->budget ? tensor_storage_bytes(size) : class.size;
    PoolBlock *block = find_idle(peers, size);
    if (block)
        remove_idle(pool, block);
    else
        block = allocate(pool, peers, size, diagnostics);
    pool->used_bytes += block ? block->size : 0;
    pool->peak_bytes = MAX(pool->peak_bytes, pool->used_bytes);
    pool->most_held = MAX(pool->most_held, pool->used_bytes + pool->idle_bytes);
    mutex_unlock(&pool->lock);
    return block;
}

static void insert_in_order(GQueue *blocks, PoolBlock *block) {
    GList *next = blocks->head;
    for (int i = 0; i < MOST_ORDERED && next && ((PoolBlock *)next->data)->address < block->address;
         i++)
        next = next->next;
    g_queue_insert_before_link(blocks, next, &block->class_link);
}

void pool_give_back(Pool *pool, PoolBlock *block) {
    mutex_lock(&pool->lock);
    insert_in_order(block->peers, block);
    g_queue_push_head_link(&pool->ages, &block->age_link);
    pool->used_bytes -= block->size;
    pool->idle_bytes += block->size;
    trim(pool, POOL_SPARE_BYTES + 2 * pool->peak_bytes);
    mutex_unlock(&pool->lock);
}

bool pool_block_suits(const PoolBlock *block, size_t size) {
    return size <= block->size && block->size <= size_class(size).size;
}

uint64_t pool_allocation_count(const Pool *pool) {
    return pool->allocation_count;
}

size_t pool_most_held(Pool *pool) {
    mutex_lock(&pool->lock);
    size_t bytes = pool->most_held;
    mutex_unlock(&pool->lock);
    return bytes;
}

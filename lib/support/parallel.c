#include "support/parallel.h"

#include "support/fork.h"

#include <sched.h>
#include <stdatomic.h>

typedef struct {
    void *const *items;
    unsigned count;
    GFunc task;
    void *data;
    atomic_uint next;
} Batch;

unsigned processor_count(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return (unsigned)CPU_COUNT(&allowed);
    return g_get_num_processors();
}

static void *work_through(void *data) {
    Batch *batch = data;
    for (unsigned i; (i = atomic_fetch_add(&batch->next, 1)) < batch->count;) {
        fork_block();
        batch->task(batch->items[i], batch->data);
        fork_unblock();
    }
    return NULL;
}

void parallel_for_each(void *const *items, unsigned count, GFunc task, void *data) {
    Batch batch = {items, count, task, data, 0};
    unsigned wanted = MIN(count, processor_count());
    g_autofree pthread_t *helpers = g_new(pthread_t, wanted + 1);
    unsigned started = 0;
    while (started + 1 < wanted && !pthread_create(&helpers[started], NULL, work_through, &batch))
        started++;
    work_through(&batch);
    while (started)
        pthread_join(helpers[--started], NULL);
}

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
} TaskQueue;

unsigned processor_count(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return (unsigned)CPU_COUNT(&allowed);
    return g_get_num_processors();
}

static void *work_through(void *data) {
    TaskQueue *queue = data;
    for (unsigned i; (i = atomic_fetch_add(&queue->next, 1)) < queue->count;) {
        fork_block();
        queue->task(queue->items[i], queue->data);
        fork_unblock();
    }
    return NULL;
}

void parallel_for_each(void *const *items, unsigned count, GFunc task, void *data) {
    TaskQueue queue = {items, count, task, data, 0};
    unsigned wanted = MIN(count, processor_count());
    g_autofree pthread_t *helpers = g_new(pthread_t, wanted + 1);
    unsigned started = 0;
    while (started + 1 < wanted && !pthread_create(&helpers[started], NULL, work_through, &queue))
        started++;
    work_through(&queue);
    while (started)
        pthread_join(helpers[--started], NULL);
}

#include "runtime/cpu/stock.h"

#include <glib.h>
#include <sched.h>

/* Waking a thread can take longer than a kernel does, and the next kernel tends to follow at once.
 * So a thread polls for this long before it sleeps. */
enum { POLLING_MICROSECONDS = 200 };

void stock_init(Stock *stock) {
    *stock = (Stock){0};
    pthread_mutex_init(&stock->lock, NULL);
    pthread_cond_init(&stock->filled, NULL);
}

void stock_clear(Stock *stock) {
    pthread_cond_destroy(&stock->filled);
    pthread_mutex_destroy(&stock->lock);
}

/* One signal is enough, however long the sleeper takes to get up. */
static void wake(Stock *stock) {
    if (!stock->has_sleeper)
        return;
    pthread_mutex_lock(&stock->lock);
    stock->has_sleeper = false;
    pthread_mutex_unlock(&stock->lock);
    pthread_cond_signal(&stock->filled);
}

void stock_fill(Stock *stock, int64_t count) {
    stock->count = count;
    wake(stock);
}

void stock_close(Stock *stock) {
    stock->is_closed = true;
    wake(stock);
}

/* Looking first leaves an empty stock's line in every cache. */
int64_t stock_take(Stock *stock) {
    int64_t count = stock->count > 0 ? stock->count-- : 0;
    return MAX(count, 0);
}

static bool is_idle(Stock *stock) {
    return stock->count <= 0 && !stock->is_closed;
}

bool stock_await(Stock *stock) {
    int64_t deadline = g_get_monotonic_time() + POLLING_MICROSECONDS;
    while (is_idle(stock)) {
        if (g_get_monotonic_time() >= deadline) {
            pthread_mutex_lock(&stock->lock);
            stock->has_sleeper = true;
            if (is_idle(stock))
                pthread_cond_wait(&stock->filled, &stock->lock);
            stock->has_sleeper = false;
            pthread_mutex_unlock(&stock->lock);
            break;
        }
        sched_yield();
    }
    return !stock->is_closed;
}

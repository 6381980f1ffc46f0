#include "runtime/cpu/proxy.h"

#include "support/fork.h"

static void *serve(void *data) {
    Proxy *proxy = data;
    fork_share_block();
    while (semaphore_wait(&proxy->requests)) {
        if (!semaphore_try_take(&proxy->requests))
            continue;
        proxy->task(proxy->data);
        semaphore_post(&proxy->replies, 1);
    }
    return NULL;
}

static bool is_running(const Proxy *proxy) {
    return proxy->was_started && proxy->fork_count == fork_count();
}

static bool start(Proxy *proxy) {
    semaphore_init(&proxy->requests);
    semaphore_init(&proxy->replies);
    proxy->fork_count = fork_count();
    proxy->was_started = pthread_create(&proxy->thread, NULL, serve, proxy) == 0;
    return proxy->was_started;
}

bool proxy_run(Proxy *proxy, TeamTask *task, void *data) {
    if (!is_running(proxy) && !start(proxy))
        return false;
    proxy->task = task;
    proxy->data = data;
    fork_block();
    semaphore_post(&proxy->requests, 1);
    while (!semaphore_try_take(&proxy->replies))
        semaphore_wait(&proxy->replies);
    fork_unblock();
    return true;
}

void proxy_clear(Proxy *proxy) {
    if (!is_running(proxy))
        return;
    semaphore_close(&proxy->requests);
    pthread_join(proxy->thread, NULL);
    semaphore_clear(&proxy->requests);
    semaphore_clear(&proxy->replies);
}

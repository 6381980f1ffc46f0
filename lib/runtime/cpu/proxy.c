#include "runtime/cpu/proxy.h"

#include "support/fork.h"

static void *serve(void *data) {
    Proxy *proxy = data;
    fork_share_block();
    while (stock_await(&proxy->requests)) {
        if (!stock_take(&proxy->requests))
            continue;
        proxy->task(proxy->data);
        stock_fill(&proxy->replies, 1);
    }
    return NULL;
}

static bool is_running(const Proxy *proxy) {
    return proxy->was_started && proxy->fork_count == fork_count();
}

static bool start(Proxy *proxy) {
    stock_init(&proxy->requests);
    stock_init(&proxy->replies);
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
    stock_fill(&proxy->requests, 1);
    while (!stock_take(&proxy->replies))
        stock_await(&proxy->replies);
    fork_unblock();
    return true;
}

void proxy_clear(Proxy *proxy) {
    if (!is_running(proxy))
        return;
    stock_close(&proxy->requests);
    pthread_join(proxy->thread, NULL);
    stock_clear(&proxy->requests);
    stock_clear(&proxy->replies);
}

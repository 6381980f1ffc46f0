/* A thread that uses OpenMP on behalf of the one that came through a fork().
 *
 * libgomp keeps a pool of threads for each thread that has started a team. In a child, the thread
 * that forked still has its pool, whoever filled it, and would wait for threads that are gone. A
 * new thread gets a new pool. A process has only one such caller, so a proxy needs no lock. */
#ifndef DP_RUNTIME_CPU_PROXY_H
#define DP_RUNTIME_CPU_PROXY_H

#include "runtime/cpu/semaphore.h"

typedef void TeamTask(void *data);

/* It starts as zeros. */
typedef struct {
    Semaphore requests;
    Semaphore replies;
    TeamTask *task;
    void *data;
    bool was_started;
    unsigned fork_count; /* when it was */
    pthread_t thread;
} Proxy;

/* Runs `task` and waits for it. Fails if the system refuses a thread. */
bool proxy_run(Proxy *proxy, TeamTask *task, void *data);
void proxy_clear(Proxy *proxy);

#endif

/* Keeps the library usable in a child of fork().
 *
 * A child has only the thread that forked. A lock that another thread held would stay locked, and
 * what it guards half changed. So threads block fork() around such work, which is a read lock that
 * a pthread_atfork() handler takes for writing. Whatever owns threads or a device notes
 * fork_count(), and so can tell later that it was inherited.
 *
 * Before version 2.76, GLib takes its containers from an allocator with such locks. So forks are
 * also blocked while the objects of each request are made and freed: calls, diagnostics and
 * borrowed tensors. */
#ifndef DP_SUPPORT_FORK_H
#define DP_SUPPORT_FORK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/* The forks between the process that loaded the library and this one. */
unsigned fork_count(void);

/* Whether the caller is the thread that came through a fork(), even one from before the library
 * was loaded. */
bool fork_made_this_thread(void);

/* Between these two, a fork() on another thread waits. They nest, and inner ones cost little. */
void fork_block(void);
void fork_unblock(void);

static inline void fork_end_scope(const bool *scope __attribute__((unused))) {
    fork_unblock();
}

/* The same, up to the end of the enclosing braces. */
#define FORK_BLOCK_SCOPE()                                                                         \
    const bool fork_scope __attribute__((cleanup(fork_end_scope), unused)) = (fork_block(), true)

/* For a thread that works only while another one blocks forks and waits for it. It must not block
 * them again, since it would queue behind a fork() that waits for the other. */
void fork_share_block(void);

/* Lifts the caller's blocks, which must guard no lock, and puts them back. The embedder's code runs
 * in between: it may fork, or wait for a thread that does. */
unsigned fork_suspend_blocks(void);
void fork_resume_blocks(unsigned depth);

extern atomic_uint forks_waiting;

/* Lets a fork() that is waiting go first. The caller holds no lock. */
static inline void fork_yield(void) {
    if (atomic_load_explicit(&forks_waiting, memory_order_relaxed))
        fork_resume_blocks(fork_suspend_blocks());
}

/* A mutex that is always locked through these is unlocked in a child. */
static inline void mutex_lock(pthread_mutex_t *mutex) {
    fork_block();
    pthread_mutex_lock(mutex);
}

static inline void mutex_unlock(pthread_mutex_t *mutex) {
    pthread_mutex_unlock(mutex);
    fork_unblock();
}

static inline void mutex_end_scope(pthread_mutex_t *const *mutex) {
    mutex_unlock(*mutex);
}

/* Holds it up to the end of the enclosing braces. */
#define MUTEX_LOCK_SCOPE(mutex)                                                                    \
    pthread_mutex_t *const locked_mutex __attribute__((cleanup(mutex_end_scope))) = (mutex);       \
    mutex_lock(locked_mutex)

#endif

#include "support/fork.h"

#include <glib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* A thread that blocks forks may itself wait for something that the forking thread holds, such as
 * a lock from another library's fork handler. The parent must not hang, so the wait has an end. */
enum { MOST_WAITING_SECONDS = 10 };

/* In /proc/self/stat: the flags, counted in fields after the name, and Linux's PF_FORKNOEXEC. */
enum { FLAGS_FIELD = 7, FORKED_WITHOUT_EXEC = 0x40 };

atomic_uint forks_waiting;
static unsigned forks_so_far; /* changes only while the process has one thread */
static pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static _Thread_local struct {
    unsigned depth; /* of its blocks */
    bool has_closed_gate;
    enum { ORIGIN_UNKNOWN, ORIGIN_FORK, ORIGIN_OTHER } origin;
} this_thread;

/* A signal handler may fork on a thread that blocks forks, which must not wait for itself. */
static void before_fork(void) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += MOST_WAITING_SECONDS;
    forks_waiting++;
    this_thread.has_closed_gate =
        !this_thread.depth && pthread_rwlock_timedwrlock(&gate, &deadline) == 0;
}

static void after_fork_in_parent(void) {
    forks_waiting--;
    if (this_thread.has_closed_gate)
        pthread_rwlock_unlock(&gate);
}

static void after_fork_in_child(void) {
    forks_so_far++;
    forks_waiting = 0;
    this_thread.origin = ORIGIN_FORK;
    gate = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    fork_resume_blocks(this_thread.depth);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

unsigned fork_count(void) {
    return forks_so_far;
}

static bool process_was_forked(void) {
    g_autofree char *status = NULL;
    const char *name_end =
        g_file_get_contents("/proc/self/stat", &status, NULL, NULL) ? strrchr(status, ')') : NULL;
    g_auto(GStrv) fields = g_strsplit(name_end ? name_end : "", " ", -1);
    return g_strv_length(fields) > FLAGS_FIELD &&
           g_ascii_strtoull(fields[FLAGS_FIELD], NULL, 10) & FORKED_WITHOUT_EXEC;
}

bool fork_made_this_thread(void) {
    if (this_thread.origin == ORIGIN_UNKNOWN)
        this_thread.origin =
            gettid() == getpid() && process_was_forked() ? ORIGIN_FORK : ORIGIN_OTHER;
    return this_thread.origin == ORIGIN_FORK;
}

void fork_block(void) {
    if (!this_thread.depth++)
        pthread_rwlock_rdlock(&gate);
}

void fork_unblock(void) {
    if (!--this_thread.depth)
        pthread_rwlock_unlock(&gate);
}

void fork_share_block(void) {
    this_thread.depth++;
}

unsigned fork_suspend_blocks(void) {
    unsigned depth = this_thread.depth;
    this_thread.depth = 0;
    if (depth)
        pthread_rwlock_unlock(&gate);
    return depth;
}

void fork_resume_blocks(unsigned depth) {
    if (depth)
        pthread_rwlock_rdlock(&gate);
    this_thread.depth = depth;
}

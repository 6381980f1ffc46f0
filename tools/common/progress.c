/* A step is one call of the library, which says nothing until it returns. So a thread of its own
 * counts the seconds. */
#include "common/progress.h"

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

enum { QUIET_SECONDS = 2 };

#define ERASE_LINE "\r\033[K"

struct Progress {
    GThread *thread;
    GMutex lock; /* over the rest, and the line */
    GCond changed;
    const char *step;
    gint64 start;
    bool shown;
    bool finished;
};

static gpointer count_seconds(gpointer data) {
    Progress *progress = data;
    g_mutex_lock(&progress->lock);
    while (!progress->finished) {
        gint64 seconds = (g_get_monotonic_time() - progress->start) / G_TIME_SPAN_SECOND;
        if (progress->step && seconds >= QUIET_SECONDS) {
            (void)fprintf(stderr, ERASE_LINE "%s: %" G_GINT64_FORMAT " s", progress->step, seconds);
            progress->shown = true;
        }
        g_cond_wait_until(&progress->changed, &progress->lock,
                          progress->start + ((seconds + 1) * G_TIME_SPAN_SECOND));
    }
    g_mutex_unlock(&progress->lock);
    return NULL;
}

static void change(Progress *progress, const char *step, bool finished) {
    g_mutex_lock(&progress->lock);
    if (progress->shown)
        (void)fputs(ERASE_LINE, stderr);
    progress->shown = false;
    progress->step = step;
    progress->start = g_get_monotonic_time();
    progress->finished = finished;
    g_cond_signal(&progress->changed);
    g_mutex_unlock(&progress->lock);
}

Progress *progress_new(void) {
    Progress *progress = g_new0(Progress, 1);
    g_mutex_init(&progress->lock);
    g_cond_init(&progress->changed);
    progress->thread = g_thread_try_new("progress", count_seconds, progress, NULL);
    if (!progress->thread)
        g_clear_pointer(&progress, progress_free);
    return progress;
}

void progress_step(Progress *progress, const char *step) {
    if (progress)
        change(progress, step, false);
}

void progress_free(Progress *progress) {
    if (!progress)
        return;
    change(progress, NULL, true);
    g_clear_pointer(&progress->thread, g_thread_join);
    g_cond_clear(&progress->changed);
    g_mutex_clear(&progress->lock);
    g_free(progress);
}

/* A line on standard error that names the step of a command, once that has taken two seconds. */
#ifndef DP_TOOLS_COMMON_PROGRESS_H
#define DP_TOOLS_COMMON_PROGRESS_H

typedef struct Progress Progress;

/* Standard error must be a terminal. The other functions do nothing with NULL, which this returns
 * if it cannot start a thread. */
Progress *progress_new(void);
void progress_free(Progress *progress);

/* Erases the line, and starts a step that lasts until the next. `step` is a literal such as
 * "planning", or NULL to leave the terminal to other output. */
void progress_step(Progress *progress, const char *step);

#endif

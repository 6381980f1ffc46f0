/* What a command has to say on standard error, and the status that it exits with.
 * A step that fails records why and returns false; the command then stops. */
#ifndef DP_TOOLS_COMMON_OUTCOME_H
#define DP_TOOLS_COMMON_OUTCOME_H

#include "common/cleanup.h"
#include "common/progress.h"

typedef struct {
    DpDiagnostics *diagnostics; /* the library's */
    DpSeverity least_shown;
    const char *code; /* the tool's own error, or NULL */
    char *message;
    GHashTable *claims; /* claims.h */
    GString *warnings;  /* the tool's own, as they are shown */
    Progress *progress; /* NULL unless standard error is a terminal */
    bool misused;       /* the command line is at fault */
    bool answered;      /* --help or --version stopped the command, which is no failure */
    bool unheard;       /* standard output is a pipe that nobody reads any more */
} Outcome;

/* Whether the descriptor is a terminal whose user has not refused colour. */
bool wants_colour(int file);

/* Call first in main(). */
Outcome outcome_start(void);

/* Shows the diagnostics, frees `outcome` and returns the exit status. */
int outcome_finish(Outcome *outcome, bool succeeded);

/* These return false. `code` must be a literal. */
G_GNUC_PRINTF(3, 4) bool outcome_fail(Outcome *outcome, const char *code, const char *format, ...);
#define outcome_misuse(outcome, ...)                                                               \
    outcome_blame_usage(outcome, outcome_fail(outcome, "usage", __VA_ARGS__))

G_GNUC_PRINTF(4, 5)
void outcome_warn(Outcome *outcome, const char *code, const char *help, const char *format, ...);

/* Returns `accepted`. If that is false, the failure just recorded counts as wrong usage. */
bool outcome_blame_usage(Outcome *outcome, bool accepted);

#endif

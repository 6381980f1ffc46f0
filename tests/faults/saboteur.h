/* Decides which calls to a device fail, and counts what devices have handed out. Every test has a
 * process of its own, and these call devices from one thread, so the state is global. */
#ifndef DP_TESTS_FAULTS_SABOTEUR_H
#define DP_TESTS_FAULTS_SABOTEUR_H

#include <devplan/runtime.h>

#include <glib.h>

typedef struct {
    int64_t countdown;  /* to the call that fails, which takes it to 0. Negative for none */
    bool persists;      /* every call after that one fails too */
    const char *spared; /* a call that neither counts nor fails, or NULL */
    GPtrArray *victims; /* the names of the calls that have failed, in order */
    int64_t held;       /* blocks, code, graphs and so on that were not given back */
    bool lost_context;  /* the driver refused to enter one, so what is held there went with it */
    int64_t held_bytes; /* of the blocks, behind a wrapped table */
} Saboteur;

extern Saboteur saboteur;

/* Whether this call must fail. An error that it causes is expected to contain `name`. */
bool saboteur_strikes(const char *name);

/* Opens `device` and puts the saboteur in front of its back end. */
void sabotage_backend(DpRuntime *runtime, const char *device);

#endif

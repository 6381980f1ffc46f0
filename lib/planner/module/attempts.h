/* Solving a module's problem, and holding the program that results against the budgets. */
#ifndef DP_PLANNER_MODULE_ATTEMPTS_H
#define DP_PLANNER_MODULE_ATTEMPTS_H

#include "kernel/buffers.h"
#include "planner/module/walk.h"

/* A placement and the module that it gives. */
typedef struct {
    Placement *placement;
    DpModule *result;
    GArray *provenance; /* by node of `result` */

    /* With estimates: of the program that dp_compile() will make of it. The placement has the
     * peaks. */
    StorageMode storage;
    bool stores_early;
    double *launches; /* by device */
} Attempt;

/* Sets the result from the placement. */
bool attempt_apply(Attempt *attempt, const Walk *walk, DpDiagnostics *diagnostics);

/* Fills an empty attempt with the best placement that was found within the budgets. */
bool attempt_with_estimates(Attempt *attempt, Walk *walk, const DpPlanOptions *options,
                            DpDiagnostics *diagnostics);

void attempt_clear(Attempt *attempt);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Attempt, attempt_clear)

/* `peaks` is by device of `devices`, whose numbers are the problem's. */
bool peaks_fit_budgets(const Problem *problem, const DeviceTable *devices, const uint64_t *peaks);

#endif

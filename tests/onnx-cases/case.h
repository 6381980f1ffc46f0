/* One ONNX test case: a folder with model.onnx and folders of inputs and expected outputs. */
#ifndef DP_TESTS_ONNX_CASES_CASE_H
#define DP_TESTS_ONNX_CASES_CASE_H

#include <devplan/devplan.h>

#include <glib.h>

typedef enum {
    CASE_PASSED,
    CASE_REFUSED,  /* up front, naming the operators or the input at fault */
    CASE_DISPUTED, /* wrong, where the stored answer is known to be */
    CASE_WRONG,
    CASE_FAILED, /* with any other error */
    CASE_OUTCOME_COUNT
} CaseOutcome;

typedef struct {
    DpRuntime *runtime;
    const char *device;
    bool emulated;
} CaseTarget;

typedef struct {
    char *folder;
    CaseOutcome outcome;
    char *detail;
    char *kind;       /* of the operator that it tests; NULL if it has several */
    bool stayed_away; /* it had work to do, and none of it was planned on the device */
} Case;

/* Sets the outcome and the detail. Safe to call from several threads at once. */
void case_run(Case *test, const CaseTarget *target);

#endif

#include "harness.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <unistd.h>

void fuzz_fail(const char *promise, const char *evidence) {
    g_printerr("%s\n\nBroken promise: %s\n", evidence, promise);
    abort();
}

const char *fuzz_outcome(const DpDiagnostics *diagnostics) {
    for (size_t i = 0; i < dp_diagnostics_count(diagnostics); i++) {
        const DpDiagnostic *diagnostic = dp_diagnostics_get(diagnostics, i);
        if (dp_diagnostic_severity(diagnostic) == DP_SEVERITY_ERROR)
            return dp_diagnostic_code(diagnostic);
    }
    return "ok";
}

bool fuzz_check_call(const void *result, const DpDiagnostics *diagnostics) {
    if ((result != NULL) != g_str_equal(fuzz_outcome(diagnostics), "ok"))
        fuzz_fail("a call fails exactly if it gives an error", fuzz_outcome(diagnostics));
    fuzz_check_text(dp_diagnostics_to_text(diagnostics, DP_SEVERITY_REMARK, true));
    fuzz_check_json(dp_diagnostics_to_json(diagnostics));
    return result != NULL;
}

void fuzz_check_text(char *text) {
    if (!text)
        fuzz_fail("there is a text", "");
    dp_free(text);
}

void fuzz_check_json(char *text) {
    json_error_t error;
    json_t *value = json_loads(text, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &error);
    if (!value)
        fuzz_fail("a report is JSON", g_strconcat(text, error.text, NULL));
    json_decref(value);
    dp_free(text);
}

void fuzz_check_picture(DpPicture *picture) {
    if (picture)
        fuzz_check_text(dp_picture_to_dot(picture));
    dp_picture_free(picture);
}

size_t fuzz_check_printing(const DpModule *module) {
    char *text = dp_module_to_text(module);
    size_t length = strlen(text);
    DpDiagnostics *diagnostics = dp_diagnostics_new();
    DpModule *read_back = dp_module_parse("printed", text, length, NULL, diagnostics);
    /* What the printer spells out may take a text over the limit on nesting. */
    if (!read_back && !g_str_equal(fuzz_outcome(diagnostics), "too-deep")) {
        char *errors = dp_diagnostics_to_text(diagnostics, DP_SEVERITY_ERROR, false);
        fuzz_fail("printed text reads back", g_strconcat(text, errors, NULL));
    }
    dp_module_free(read_back);
    dp_diagnostics_free(diagnostics);
    dp_free(text);
    return length;
}

/* Returns the plan's peak of memory on the GPU, or 0. */
static uint64_t plan_once(const DpModule *module, DpPolicy policy, uint64_t budget,
                          size_t (*check)(const DpModule *)) {
    DpDiagnostics *diagnostics = dp_diagnostics_new();
    DpPlanOptions *options = dp_plan_options_new();
    dp_plan_options_set_policy(options, policy);
    dp_plan_options_set_default_device(options, "cuda:0", diagnostics);
    if (budget)
        dp_plan_options_set_budget(options, "cuda:0", budget, diagnostics);

    uint64_t peak = 0;
    DpPlan *plan = dp_plan_module(module, options, diagnostics);
    if (fuzz_check_call(plan, diagnostics)) {
        peak = dp_plan_peak_bytes(plan, "cuda:0");
        dp_plan_explain(plan, "result", diagnostics);
        fuzz_check_text(dp_plan_report_to_text(plan));
        fuzz_check_picture(dp_picture_of_plan(plan));
        if (check)
            check(dp_plan_result(plan));
    } else {
        fuzz_check_picture(dp_picture_of_module_conflicts(module, diagnostics));
    }
    fuzz_check_json(dp_plan_report_to_json(plan, policy, diagnostics));
    dp_plan_free(plan);
    dp_plan_options_free(options);
    dp_diagnostics_free(diagnostics);
    return peak;
}

void fuzz_plan(const DpModule *module, size_t (*check)(const DpModule *)) {
    uint64_t peak = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(FUZZ_POLICIES); i++)
        peak = plan_once(module, FUZZ_POLICIES[i], 0, check);
    if (peak > 1)
        plan_once(module, DP_POLICY_COST, peak / 2, check);
}

FuzzFile fuzz_file_of(int descriptor) {
    FuzzFile file = {.descriptor = descriptor};
    g_snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", descriptor);
    return file;
}

FuzzFile fuzz_pipe(FuzzFile *reading) {
    int ends[2];
    if (pipe2(ends, O_NONBLOCK) != 0)
        fuzz_fail("there is a pipe", g_strerror(errno));
    *reading = fuzz_file_of(ends[0]);
    return fuzz_file_of(ends[1]);
}

FuzzFile fuzz_file(const char *data, size_t size) {
    FuzzFile reading;
    g_auto(FuzzFile) writing = fuzz_pipe(&reading);
    if (write(writing.descriptor, data, size) != (ssize_t)size)
        fuzz_fail("the input fits into a pipe", g_strerror(errno));
    return reading;
}

void fuzz_file_close(FuzzFile *file) {
    close(file->descriptor);
}

#include "harness.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Noreturn void fail_claim(const char *claim, const DpDiagnostics *diagnostics) {
    fprintf(stderr, "failed: %s\n%s", claim,
            diagnostics ? dp_diagnostics_to_text(diagnostics, DP_SEVERITY_WARNING, false) : "");
    _Exit(EXIT_FAILURE);
}

typedef struct {
    Task *task;
    void *data;
    pthread_barrier_t *start;
    unsigned number;
    pthread_t thread;
} Runner;

static void *start_runner(void *data) {
    const Runner *runner = data;
    pthread_barrier_wait(runner->start);
    runner->task(runner->data, runner->number);
    return NULL;
}

void run_together(Task *task, void *data) {
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, THREAD_COUNT);
    Runner runners[THREAD_COUNT];
    for (unsigned i = 0; i < THREAD_COUNT; i++) {
        runners[i] = (Runner){task, data, &start, .number = i};
        REQUIRE(pthread_create(&runners[i].thread, NULL, start_runner, &runners[i]) == 0, NULL);
    }
    for (unsigned i = 0; i < THREAD_COUNT; i++)
        pthread_join(runners[i].thread, NULL);
    pthread_barrier_destroy(&start);
}

DpModule *parse_text(const char *text) {
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    DpModule *module = dp_module_parse("test.relay", text, strlen(text), NULL, diagnostics);
    REQUIRE(module, diagnostics);
    return module;
}

DpPlan *plan_for(const DpModule *module, DpPolicy policy, const char *default_device) {
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    DpPlanOptions *options = dp_plan_options_new();
    dp_plan_options_set_policy(options, policy);
    REQUIRE(dp_plan_options_set_default_device(options, default_device, diagnostics), diagnostics);
    DpPlan *plan = dp_plan_module(module, options, diagnostics);
    REQUIRE(plan, diagnostics);
    dp_plan_options_free(options);
    return plan;
}

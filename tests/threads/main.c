/* Runs each test in turn, and reports in TAP: on the standard output, or in the file that
 * --tap=FILE names, as Criterion's programs do. It ignores their other flags. */
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A deadlock, or a run that ignores its cancelling, then ends the process. */
enum { MOST_SECONDS = 600 };

/* The sanitizer sees LLVM's calls to the C library but not its atomics, and so takes what LLVM
 * makes on first use for a race. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void) {
    return "called_from_lib:libLLVM";
}
/* NOLINTEND(bugprone-reserved-identifier) */

typedef struct {
    const char *name;
    const char *device;
    bool emulate;
} Hardware;

/* oneDNN's threads are libgomp's, in which the sanitizer sees races that are not there. */
static DpRuntime *runtime_for(const Hardware *hardware) {
    DpRuntimeOptions *options = dp_runtime_options_new();
    dp_runtime_options_set_emulate(options, hardware->emulate);
    dp_runtime_options_set_libraries(options, false);
    dp_runtime_options_set_threads(options, 3);
    REQUIRE(dp_runtime_options_bind(options, "cuda:1", "cuda:0", NULL), NULL);
    REQUIRE(dp_runtime_options_bind(options, "cuda:2", "cuda:0", NULL), NULL);
    DpRuntime *runtime = dp_runtime_new(options);
    dp_runtime_options_free(options);
    return runtime;
}

static void test_on(const Hardware *hardware, FILE *tap) {
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    DpRuntime *runtime = runtime_for(hardware);
    if (dp_runtime_open(runtime, hardware->device, diagnostics)) {
        serve_all_threads(runtime, hardware->device);
        cancel_an_endless_loop(runtime, hardware->device);
        if (!g_str_equal(hardware->device, "cpu"))
            fill_a_pipeline(runtime);
        fprintf(tap, "ok - running on %s\n", hardware->name);
    } else {
        const DpDiagnostic *reason = dp_diagnostics_get(diagnostics, 0);
        REQUIRE(g_str_equal(dp_diagnostic_code(reason), "device-unavailable"), diagnostics);
        fprintf(tap, "ok - running on %s # SKIP %s\n", hardware->name,
                dp_diagnostic_message(reason));
    }
    dp_runtime_free(runtime);
}

int main(int argc, char **argv) {
    static const Hardware HARDWARE[] = {{"the CPU", "cpu", false},
                                        {"the emulated device", "cuda:0", true},
                                        {"a GPU", "cuda:0", false}};
    alarm(MOST_SECONDS);
    bool to_file = argc > 1 && g_str_has_prefix(argv[1], "--tap=");
    FILE *tap = to_file ? fopen(strchr(argv[1], '=') + 1, "w") : stdout;
    REQUIRE(tap, NULL);
    setlinebuf(tap);
    fprintf(tap, "1..%zu\n", 1 + G_N_ELEMENTS(HARDWARE));
    /* First, so that the threads also race to start LLVM. */
    share_a_module_and_a_plan();
    fprintf(tap, "ok - planning and compiling\n");
    for (size_t i = 0; i < G_N_ELEMENTS(HARDWARE); i++)
        test_on(&HARDWARE[i], tap);
    return fclose(tap) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

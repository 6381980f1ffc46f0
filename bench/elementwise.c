/* Times a fused chain of elementwise operators against a plain copy. README.md has the method. */
#include "copy.h"
#include "timing.h"

#include <devplan/devplan.h>

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ELEMENTS = 1 << 28, WARM_UPS = 3, SAMPLES = 21, MAX_THREADS = 1024 };
#define BYTES (ELEMENTS * sizeof(float))

static const char PROGRAM[] = "#[version = \"0.0.5\"]\n"
                              "def @main(%x: Tensor[(?), float32]) {\n"
                              "  %0 = multiply(%x, 1.5f);\n"
                              "  %1 = add(%0, 0.25f);\n"
                              "  %2 = nn.relu(%1);\n"
                              "  %3 = multiply(%2, %2);\n"
                              "  %4 = subtract(%3, 2f);\n"
                              "  clip(%4, a_min=-1f, a_max=6f)\n"
                              "}\n";

/* Multiples of 1/256 in [-2, 2), for which every step of the program is exact. */
static float input_at(size_t position) {
    return (float)((uint32_t)position * 2654435761U >> 22) / 256 - 2;
}

static float expected_at(size_t position) {
    float positive = fmaxf(input_at(position) * 1.5F + 0.25F, 0);
    return fminf(fmaxf(positive * positive - 2, -1), 6);
}

typedef struct {
    const char *device;
    DpRuntime *runtime;
    DpDiagnostics *diagnostics;
} Setting;

static DpExecutable *compile(const Setting *setting) {
    DpDiagnostics *diagnostics = setting->diagnostics;
    DpModule *module = dp_module_parse("chain", PROGRAM, strlen(PROGRAM), NULL, diagnostics);
    DpPlanOptions *options = dp_plan_options_new();
    DpPlan *plan = NULL;
    if (module && dp_plan_options_set_default_device(options, setting->device, diagnostics))
        plan = dp_plan_module(module, options, diagnostics);
    DpExecutable *executable = plan ? dp_compile(plan, NULL, diagnostics) : NULL;
    dp_plan_free(plan);
    dp_plan_options_free(options);
    dp_module_free(module);
    return executable;
}

static DpTensor *make_input(const Setting *setting) {
    float *data = malloc(BYTES);
    if (!data)
        return NULL;
    for (size_t i = 0; i < ELEMENTS; i++)
        data[i] = input_at(i);
    DpTensor *host = dp_tensor_new(DP_FLOAT32, 1, &(int64_t){ELEMENTS}, data, setting->diagnostics);
    free(data);
    DpTensor *input =
        host ? dp_tensor_to(host, setting->runtime, setting->device, setting->diagnostics) : NULL;
    dp_tensor_free(host);
    return input;
}

static DpCall *prepare_call(const Setting *setting) {
    DpExecutable *executable = compile(setting);
    DpProgram *program =
        executable ? dp_program_new(setting->runtime, executable, setting->diagnostics) : NULL;
    DpTensor *input = program ? make_input(setting) : NULL;
    DpCall *call = input ? dp_call_new(program) : NULL;
    if (call)
        dp_call_add_argument(call, input);
    dp_tensor_free(input);
    dp_program_free(program);
    dp_executable_free(executable);
    return call;
}

static bool result_is_right(const Setting *setting, const DpCall *call) {
    DpTensor *result = dp_call_result(call, 0);
    DpTensor *host = dp_tensor_to(result, setting->runtime, "cpu", setting->diagnostics);
    const float *data = host ? dp_tensor_data(host) : NULL;
    size_t right = 0;
    while (data && right < ELEMENTS && data[right] == expected_at(right))
        right++;
    if (data && right < ELEMENTS)
        fprintf(stderr, "element %zu is %g, not %g\n", right, data[right], expected_at(right));
    dp_tensor_free(host);
    dp_tensor_free(result);
    return right == ELEMENTS;
}

/* Returns the median. */
static double report_times(const char *what, double *times) {
    double median = median_of(times, SAMPLES);
    printf("  %8.3f ms (%.3f to %.3f) %7.1f GB/s  %s\n", median * 1e3, times[0] * 1e3,
           times[SAMPLES - 1] * 1e3, 2 * (double)BYTES / median / 1e9, what);
    return median;
}

/* The two take turns, so that both meet the same clocks and the same neighbours. */
static bool measure(const Setting *setting, DpCall *call, Copy *copy) {
    double chain_times[SAMPLES];
    double copy_times[SAMPLES];
    for (int i = -WARM_UPS; i < SAMPLES; i++) {
        double start = seconds_on(CLOCK_MONOTONIC);
        if (!dp_call_run(call, setting->diagnostics))
            return false;
        double middle = seconds_on(CLOCK_MONOTONIC);
        if (!copy->run(copy))
            return false;
        if (i >= 0) {
            copy_times[i] = seconds_on(CLOCK_MONOTONIC) - middle;
            chain_times[i] = middle - start;
        }
    }
    if (!result_is_right(setting, call))
        return false;
    printf("%s, %llu launch per call:\n", setting->device,
           (unsigned long long)dp_call_launch_count(call, NULL));
    double chain = report_times("fused chain", chain_times);
    printf("  %.1f%% of the copy's rate\n",
           100 * report_times(copy->description, copy_times) / chain);
    return true;
}

static bool benchmark(const Setting *setting, unsigned threads) {
    DpCall *call = prepare_call(setting);
    Copy *copy = NULL;
    if (call)
        copy = strcmp(setting->device, "cpu") == 0 ? host_copy_new(BYTES, threads)
                                                   : cuda_copy_new(BYTES);
    bool done = copy && measure(setting, call, copy);
    if (copy)
        copy->free(copy);
    dp_call_free(call);
    if (!done) {
        char *text = dp_diagnostics_to_text(setting->diagnostics, DP_SEVERITY_ERROR, false);
        fprintf(stderr, "%sthe benchmark failed on %s\n", text, setting->device);
        dp_free(text);
    }
    return done;
}

/* Returns 0 for wrong usage. */
static unsigned thread_count(int argc, char **argv) {
    if (argc == 1) {
        cpu_set_t allowed;
        return sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : (unsigned)CPU_COUNT(&allowed);
    }
    char *end = NULL;
    unsigned long count = strtoul(argv[1], &end, 10);
    return argc == 2 && !*end && count <= MAX_THREADS ? (unsigned)count : 0;
}

int main(int argc, char **argv) {
    unsigned threads = thread_count(argc, argv);
    if (!threads) {
        fprintf(stderr, "usage: %s [THREADS]\n", argv[0]);
        return 2;
    }
    DpRuntimeOptions *options = dp_runtime_options_new();
    dp_runtime_options_set_threads(options, threads);
    Setting setting = {"cpu", dp_runtime_new(options), dp_diagnostics_new()};
    dp_runtime_options_free(options);

    bool done = benchmark(&setting, threads);
    setting.device = "cuda:0";
    if (dp_runtime_open(setting.runtime, setting.device, NULL))
        done &= benchmark(&setting, threads);
    else
        puts("cuda:0 is skipped: there is no usable GPU");
    dp_diagnostics_free(setting.diagnostics);
    dp_runtime_free(setting.runtime);
    return done ? 0 : 1;
}

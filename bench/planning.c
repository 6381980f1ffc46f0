/* Times parsing, planning and printing of long programs. planning.md has the method. */
#include "timing.h"

#include <devplan/devplan.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACK_BYTES = 256 * 1024, PIN_SPACING = 50, SAMPLES = 5 };
enum { PARSE, PLAN, PRINT, TOTAL, PEAK, FIGURES };

typedef struct {
    int calls;
    bool conflicts;
    double figures[FIGURES]; /* milliseconds, and megabytes for PEAK */
} Sample;

/* A chain with skip connections, pinned in turn to the host and to a GPU. With `conflicts`, a
 * skip connection goes around each pin, so that every two neighbouring pins disagree. */
static void write_program(FILE *out, int calls, bool conflicts) {
    static const char *const OPERATORS[] = {"add", "subtract", "maximum"};
    fputs("#[version = \"0.0.5\"]\n"
          "def @main(%a: Tensor[(5, 7), float32], %b: Tensor[(5, 7), float32]) {\n"
          "  %0 = add(%b, %a);\n"
          "  %1 = subtract(%0, %b);\n",
          out);
    for (int i = 2; i < calls; i++) {
        bool after_pin = i % PIN_SPACING == 0;
        if (i % PIN_SPACING == PIN_SPACING - 1)
            fprintf(out, "  %%%d = on_device(%%%d, virtual_device=meta[VirtualDevice][%d]);\n", i,
                    i - 1, i / PIN_SPACING % 2);
        else
            fprintf(out, "  %%%d = %s(%%%d, %%%d);\n", i, OPERATORS[i % 3], i - 1,
                    after_pin && !conflicts ? i - 1 : i - 2);
    }
    fprintf(out, "  negative(%%%d)\n}\n", calls - 1);
}

static double processor_milliseconds(void) {
    return seconds_on(CLOCK_PROCESS_CPUTIME_ID) * 1e3;
}

static void require(bool done, const DpDiagnostics *diagnostics) {
    if (done)
        return;
    fputs(diagnostics ? dp_diagnostics_to_text(diagnostics, DP_SEVERITY_ERROR, false)
                      : "a sample failed\n",
          stderr);
    _exit(EXIT_FAILURE);
}

/* Runs in a process of its own, whose end frees everything. */
static void *measure(void *data) {
    Sample *sample = data;
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    require(stream, NULL);
    write_program(stream, sample->calls, sample->conflicts);
    require(fclose(stream) == 0, NULL);
    DpDiagnostics *diagnostics = dp_diagnostics_new();
    DpParseOptions *options = dp_parse_options_new();
    require(dp_parse_options_set_meta_devices(options, "cpu,cuda:0", diagnostics), diagnostics);

    double start = processor_milliseconds();
    DpModule *module = dp_module_parse("big.relay", text, length, options, diagnostics);
    require(module, diagnostics);
    free(text);
    double parsed = processor_milliseconds();
    DpPlan *plan = dp_plan_module(module, NULL, diagnostics);
    require(plan, diagnostics);
    double planned = processor_milliseconds();
    require(strstr(dp_module_to_text(dp_plan_result(plan)), "device_copy"), NULL);
    double printed = processor_milliseconds();
    require((dp_diagnostics_count(diagnostics) > 0) == sample->conflicts, NULL);

    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    sample->figures[PARSE] = parsed - start;
    sample->figures[PLAN] = planned - parsed;
    sample->figures[PRINT] = printed - planned;
    sample->figures[TOTAL] = printed - start;
    sample->figures[PEAK] = (double)usage.ru_maxrss * 1024 / 1e6;
    return NULL;
}

static void measure_on_small_stack(Sample *sample) {
    pthread_attr_t attributes;
    pthread_t thread;
    require(pthread_attr_init(&attributes) == 0 &&
                pthread_attr_setstacksize(&attributes, STACK_BYTES) == 0 &&
                pthread_create(&thread, &attributes, measure, sample) == 0 &&
                pthread_join(thread, NULL) == 0,
            NULL);
}

/* A fresh process gives every size a cold heap, and a peak of its own. */
static Sample take_sample(int calls, bool conflicts) {
    Sample sample = {.calls = calls, .conflicts = conflicts};
    int ends[2];
    require(pipe(ends) == 0, NULL);
    pid_t child = fork();
    require(child >= 0, NULL);
    if (child == 0) {
        measure_on_small_stack(&sample);
        _exit(write(ends[1], &sample, sizeof sample) != sizeof sample);
    }
    close(ends[1]);
    require(read(ends[0], &sample, sizeof sample) == sizeof sample, NULL);
    close(ends[0]);
    waitpid(child, NULL, 0);
    return sample;
}

static double median(const Sample *samples, int figure) {
    double values[SAMPLES];
    for (int i = 0; i < SAMPLES; i++)
        values[i] = samples[i].figures[figure];
    return median_of(values, SAMPLES);
}

/* The sizes take turns, so that a busy spell of the machine slows them all alike. */
static void report(bool conflicts) {
    enum { SIZES = 3 };
    static const int CALLS[SIZES] = {10000, 100000, 1000000};
    Sample samples[SIZES][SAMPLES];
    for (int i = 0; i < SAMPLES; i++)
        for (int size = 0; size < SIZES; size++)
            samples[size][i] = take_sample(CALLS[size], conflicts);
    printf("%s\n%9s %9s %9s %9s %9s %9s %12s %12s\n",
           conflicts ? "a conflict at every pin" : "no conflicts", "calls", "parse ms", "plan ms",
           "print ms", "total ms", "peak MB", "plan growth", "total growth");
    for (int size = 0; size < SIZES; size++) {
        printf("%9d", CALLS[size]);
        for (int figure = 0; figure < FIGURES; figure++)
            printf(" %9.1f", median(samples[size], figure));
        if (size)
            printf(" %12.1f %12.1f", median(samples[size], PLAN) / median(samples[size - 1], PLAN),
                   median(samples[size], TOTAL) / median(samples[size - 1], TOTAL));
        putchar('\n');
    }
    fflush(stdout);
}

int main(void) {
    report(false);
    report(true);
    return EXIT_SUCCESS;
}

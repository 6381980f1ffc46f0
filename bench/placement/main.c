/* Times the cost policy's plan beside all-CPU and all-GPU. bench/placement.md gives the method. */
#include "programs.h"
#include "timing.h"

#include <math.h>
#include <stdio.h>

enum { ROUNDS = 16, LONGEST_BURST = 200, WARMING_RUNS = 2, DETAIL_LINES = 12 };
static const double BURST_MICROSECONDS = 5000;

typedef enum { ALL_CPU, ALL_GPU, BY_COST, VARIANT_COUNT } VariantKind;
static const char *const VARIANT_NAMES[] = {"all-CPU", "all-GPU", "cost"};

typedef struct Variant {
    char *placement;             /* a digest of the planned program */
    const struct Variant *alike; /* itself, or an earlier one with the same placement */
    DpCall *call;
    double predicted;
    double measured;
    double noise; /* by how much the medians of the odd and the even rounds differ, as a part */
} Variant;

typedef struct {
    const Family *family;
    int size;
    Variant variants[VARIANT_COUNT];
    DpDiagnostics *diagnostics;
    bool ready;
} Case;

typedef struct {
    DpCosts *costs;
    DpRuntime *runtime;
    gboolean emulate;
    char *only;
    char *detail_path;
    GString *details;
} Bench;

static DpPlan *plan_variant(const Bench *bench, const DpModule *module, VariantKind kind,
                            DpDiagnostics *diagnostics) {
    DpPlanOptions *options = dp_plan_options_new();
    dp_plan_options_set_policy(options, DP_POLICY_COST);
    dp_plan_options_set_costs(options, bench->costs);
    dp_plan_options_set_devices(options, kind == ALL_CPU ? "cpu" : "cpu,cuda:0", NULL);
    if (kind == ALL_GPU)
        dp_plan_options_add_pin(options, "op:*", "cuda:0", NULL);
    dp_plan_options_add_pin(options, "result", "cpu", NULL);
    DpPlan *plan = dp_plan_module(module, options, diagnostics);
    dp_plan_options_free(options);
    return plan;
}

static DpCall *load(const Bench *bench, const DpPlan *plan, const Workload *workload,
                    DpDiagnostics *diagnostics) {
    DpCompileOptions *options = dp_compile_options_new();
    dp_compile_options_set_emulation(options, bench->emulate);
    DpExecutable *executable = dp_compile(plan, options, diagnostics);
    DpProgram *program =
        executable ? dp_program_new(bench->runtime, executable, diagnostics) : NULL;
    DpCall *call = program ? dp_call_new(program) : NULL;
    for (size_t i = 0; call && workload->inputs[i]; i++)
        dp_call_add_argument(call, workload->inputs[i]);
    dp_program_free(program);
    dp_executable_free(executable);
    dp_compile_options_free(options);
    return call;
}

static bool prepare_variant(const Bench *bench, Case *one, const Workload *workload,
                            VariantKind kind) {
    Variant *variant = &one->variants[kind];
    DpPlan *plan = plan_variant(bench, workload->module, kind, one->diagnostics);
    if (!plan)
        return false;
    variant->predicted = dp_plan_time(plan);
    char *text = dp_module_to_text(dp_plan_result(plan));
    variant->placement = g_compute_checksum_for_string(G_CHECKSUM_MD5, text, -1);
    dp_free(text);
    for (variant->alike = one->variants;
         !g_str_equal(variant->alike->placement, variant->placement);)
        variant->alike++;
    if (variant->alike == variant)
        variant->call = load(bench, plan, workload, one->diagnostics);
    dp_plan_free(plan);
    return variant->alike->call != NULL;
}

static void prepare(gpointer data, gpointer bench) {
    Case *one = data;
    Workload workload;
    one->ready = workload_init(&workload, one->family, one->size, one->diagnostics);
    for (VariantKind kind = 0; one->ready && kind < VARIANT_COUNT; kind++)
        one->ready = prepare_variant(bench, one, &workload, kind);
    workload_clear(&workload);
}

/* In microseconds; NaN if it fails. */
static double time_call(DpCall *call, DpDiagnostics *diagnostics) {
    double start = seconds_on(CLOCK_MONOTONIC);
    return dp_call_run(call, diagnostics) ? (seconds_on(CLOCK_MONOTONIC) - start) * 1e6 : NAN;
}

/* The first call of a burst refills the caches, and is left out unless it is the only one. */
static bool time_burst(DpCall *call, GArray *samples, DpDiagnostics *diagnostics) {
    double spent = time_call(call, diagnostics);
    if (spent >= BURST_MICROSECONDS)
        g_array_append_val(samples, spent);
    for (int i = 0; i < LONGEST_BURST && spent < BURST_MICROSECONDS; i++) {
        double time = time_call(call, diagnostics);
        g_array_append_val(samples, time);
        spent += time;
    }
    return !isnan(spent);
}

static double median(GArray *samples) {
    return median_of(&g_array_index(samples, double, 0), samples->len);
}

static void summarise(Variant *variant, GArray *even, GArray *odd) {
    double difference = fabs(median(even) - median(odd));
    variant->measured = median(g_array_append_vals(even, odd->data, odd->len));
    variant->noise = difference / variant->measured;
}

static bool measure(Case *one) {
    GArray *samples[VARIANT_COUNT][2];
    bool ran = true;
    for (VariantKind kind = 0; kind < VARIANT_COUNT; kind++)
        for (int half = 0; half < 2; half++)
            samples[kind][half] = g_array_new(FALSE, FALSE, sizeof(double));
    for (int round = 0; round < ROUNDS; round++)
        for (VariantKind kind = 0; ran && kind < VARIANT_COUNT; kind++)
            if (one->variants[kind].call)
                ran = time_burst(one->variants[kind].call, samples[kind][round % 2],
                                 one->diagnostics);
    for (VariantKind kind = 0; kind < VARIANT_COUNT; kind++) {
        Variant *variant = &one->variants[kind];
        if (ran && variant->call)
            summarise(variant, samples[kind][0], samples[kind][1]);
        variant->measured = variant->alike->measured;
        for (int half = 0; half < 2; half++)
            g_array_unref(samples[kind][half]);
    }
    return ran;
}

/* Takes memory, starts threads and libraries, and records graphs. */
static void warm_up(Case *one) {
    for (VariantKind kind = 0; kind < VARIANT_COUNT; kind++)
        for (int run = 0; one->ready && one->variants[kind].call && run < WARMING_RUNS; run++)
            one->ready = dp_call_run(one->variants[kind].call, one->diagnostics);
}

/* The longest kernels and copies of each distinct plan. */
static void add_details(GString *out, const Case *one) {
    for (VariantKind kind = 0; kind < VARIANT_COUNT; kind++) {
        const Variant *variant = &one->variants[kind];
        if (!variant->call)
            continue;
        dp_call_set_profiling(variant->call, true);
        for (int run = 0; run < 2; run++)
            dp_call_run(variant->call, one->diagnostics);
        char *table = dp_profile_to_text(dp_call_profile(variant->call));
        g_auto(GStrv) lines = g_strsplit(g_strchomp(table), "\n", 0);
        dp_free(table);
        g_string_append_printf(out, "\n%s %d, %s: predicted %.1f, measured %.1f, %d launches\n",
                               one->family->name, one->size, VARIANT_NAMES[kind],
                               variant->predicted, variant->measured,
                               (int)dp_call_launch_count(variant->call, NULL));
        for (int i = 1; lines[i]; i++)
            if (i <= DETAIL_LINES || !lines[i + 1])
                g_string_append_printf(out, "%s\n", lines[i]);
    }
}

/* Returns the cost plan's time over that of the better extreme. */
static double print_row(const Case *one) {
    const Variant *variants = one->variants;
    printf("| %s | %d %s |", one->family->name, one->size, one->family->unit);
    double noise = 0;
    for (VariantKind kind = 0; kind < VARIANT_COUNT; kind++) {
        printf(" %.1f | %.1f |", variants[kind].predicted, variants[kind].measured);
        noise = fmax(noise, variants[kind].noise);
    }
    double ratio =
        variants[BY_COST].measured / fmin(variants[ALL_CPU].measured, variants[ALL_GPU].measured);
    size_t alike = (size_t)(variants[BY_COST].alike - variants);
    printf(" %s | %.2f | %.0f%% |\n", alike == BY_COST ? "split" : VARIANT_NAMES[alike], ratio,
           100 * noise);
    (void)fflush(stdout);
    return ratio;
}

static void clear_case(Case *one) {
    for (VariantKind kind = 0; kind < VARIANT_COUNT; kind++) {
        dp_call_free(one->variants[kind].call);
        g_free(one->variants[kind].placement);
    }
    dp_diagnostics_free(one->diagnostics);
}

/* All are compiled at once and warmed up, and nothing is timed until that is over. */
static GArray *prepare_cases(Bench *bench) {
    GArray *cases = g_array_new(FALSE, FALSE, sizeof(Case));
    for (const Family *family = FAMILIES; family->name; family++)
        for (const int *size = family->sizes; *size; size++)
            if (!bench->only || g_str_equal(bench->only, family->name))
                g_array_append_vals(cases,
                                    &(Case){family, *size, .diagnostics = dp_diagnostics_new()}, 1);
    GThreadPool *pool = g_thread_pool_new(prepare, bench, (gint)g_get_num_processors(), TRUE, NULL);
    for (guint i = cases->len; i-- > 0;)
        g_thread_pool_push(pool, &g_array_index(cases, Case, i), NULL);
    g_thread_pool_free(pool, FALSE, TRUE);
    for (guint i = 0; i < cases->len; i++)
        warm_up(&g_array_index(cases, Case, i));
    return cases;
}

static bool complain(const DpDiagnostics *diagnostics) {
    char *text = dp_diagnostics_to_text(diagnostics, DP_SEVERITY_ERROR, false);
    (void)fputs(text, stderr);
    dp_free(text);
    return false;
}

static bool run_cases(Bench *bench) {
    g_autoptr(GArray) cases = prepare_cases(bench);
    printf("Times are in microseconds.\n\n| program | size | all-CPU predicted | measured | "
           "all-GPU predicted | measured "
           "| cost predicted | measured | plan | ratio to the better | noise |\n"
           "| --- | --- | --- | --- | --- | --- | --- | --- | --- | --- | --- |\n");
    bool all = cases->len > 0;
    double worst = 0;
    double best = INFINITY;
    for (guint i = 0; i < cases->len; i++) {
        Case *one = &g_array_index(cases, Case, i);
        if (one->ready && measure(one)) {
            double ratio = print_row(one);
            worst = fmax(worst, ratio);
            best = fmin(best, ratio);
            if (bench->detail_path)
                add_details(bench->details, one);
        } else {
            all = complain(one->diagnostics);
        }
        clear_case(one);
    }
    printf("\nThe worst ratio is %.2f (goal: at most 1.10), and the best %.2f (goal: below 1).\n",
           worst, best);
    return all;
}

int main(int argc, char **argv) {
    g_autoptr(GString) details = g_string_new(NULL);
    Bench bench = {.details = details};
    const GOptionEntry entries[] = {
        {"only", 0, 0, G_OPTION_ARG_STRING, (void *)&bench.only, "Run just this program", "NAME"},
        {"detail", 0, 0, G_OPTION_ARG_FILENAME, (void *)&bench.detail_path,
         "Save each plan's longest kernels and copies", "FILE"},
        {"emulate", 0, 0, G_OPTION_ARG_NONE, &bench.emulate, "Emulate the GPU", NULL},
        G_OPTION_ENTRY_NULL};
    g_autoptr(GOptionContext) flags = g_option_context_new("[PROFILE.json]");
    g_option_context_add_main_entries(flags, entries, NULL);
    if (!g_option_context_parse(flags, &argc, &argv, NULL) || argc > 2) {
        (void)fputs(
            "usage: bench-placement [PROFILE.json] [--only NAME] [--detail FILE] [--emulate]\n",
            stderr);
        return 2;
    }
    DpDiagnostics *diagnostics = dp_diagnostics_new();
    DpRuntimeOptions *options = dp_runtime_options_new();
    dp_runtime_options_set_emulate(options, bench.emulate);
    bench.runtime = dp_runtime_new(options);
    bench.costs = argc > 1 ? dp_costs_load(argv[1], diagnostics) : dp_costs_new();
    bool done = bench.costs && dp_runtime_open(bench.runtime, "cuda:0", diagnostics)
                    ? run_cases(&bench)
                    : complain(diagnostics);
    if (bench.detail_path && !g_file_set_contents(bench.detail_path, details->str, -1, NULL)) {
        (void)fprintf(stderr, "cannot write %s\n", bench.detail_path);
        done = false;
    }
    dp_costs_free(bench.costs);
    dp_runtime_free(bench.runtime);
    dp_runtime_options_free(options);
    dp_diagnostics_free(diagnostics);
    g_free(bench.only);
    g_free(bench.detail_path);
    return !done;
}

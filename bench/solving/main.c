/* Times the cost solver on problems of growing size. solving.md has the method. */
#include "problems.h"
#include "timing.h"

#include <stdio.h>

enum { SMALLEST = 1000, LARGEST = 100000, MOST_GPUS = 2, MOST_SAMPLES = 5 };

/* No more samples are taken after this many milliseconds. */
static const double patience = 500;

static const uint32_t BUDGETS[] = {0, 10, 50, 90};

typedef struct {
    double milliseconds;
    double gap; /* how far the plan is above its lower bound, as a part of that */
} Result;

static Result solve_once(const Case *test, DpPolicy policy) {
    DpProblem *problem = make_problem(test);
    DpDiagnostics *diagnostics = dp_diagnostics_new();
    double start = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    DpPlacement *placement = dp_problem_solve(problem, policy, diagnostics);
    Result result = {1e3 * (seconds_on(CLOCK_PROCESS_CPUTIME_ID) - start), 0};
    if (!placement) {
        fputs(dp_diagnostics_to_text(diagnostics, DP_SEVERITY_ERROR, false), stderr);
        exit(EXIT_FAILURE);
    }
    if (policy == DP_POLICY_COST)
        result.gap = (dp_placement_time(placement) / dp_placement_lower_bound(placement)) - 1;
    dp_placement_free(placement);
    dp_diagnostics_free(diagnostics);
    dp_problem_free(problem);
    return result;
}

static Result solve_fastest(const Case *test, DpPolicy policy) {
    Result best = solve_once(test, policy);
    for (int samples = 1; samples < MOST_SAMPLES && samples * best.milliseconds < patience;
         samples++) {
        Result next = solve_once(test, policy);
        if (next.milliseconds < best.milliseconds)
            best = next;
    }
    return best;
}

static void compare_with_repair(Shape shape) {
    const Case test = {shape, LARGEST, 1, 0};
    double repair = solve_fastest(&test, DP_POLICY_REPAIR).milliseconds;
    double cost = solve_fastest(&test, DP_POLICY_COST).milliseconds;
    printf("%-12s %10.1f %10.1f %8.1f\n", shape_name(shape), repair, cost, cost / repair);
}

static void show_growth(Case test) {
    printf("%-12s %4u %5u%%", shape_name(test.shape), test.gpus, test.budget);
    double before = 0;
    for (test.values = SMALLEST; test.values <= LARGEST; test.values *= 10) {
        Result result = solve_fastest(&test, DP_POLICY_COST);
        printf(" | %7.1f %5.2f%%", result.milliseconds, 100 * result.gap);
        if (before > 0)
            printf(" %5.1f", result.milliseconds / before);
        before = result.milliseconds;
    }
    putchar('\n');
    fflush(stdout);
}

int main(void) {
    printf("100,000 values, one GPU, no budget\n%-12s %10s %10s %8s\n", "shape", "repair ms",
           "cost ms", "ratio");
    for (Shape shape = 0; shape < SHAPE_COUNT; shape++)
        compare_with_repair(shape);
    printf("\nmilliseconds, gap and growth; a budget of 0%% is none\n");
    printf("%-12s %4s %6s | %14s | %20s | %20s\n", "shape", "GPUs", "budget", "1,000", "10,000",
           "100,000");
    for (Shape shape = 0; shape < SHAPE_COUNT; shape++)
        for (uint32_t gpus = 1; gpus <= MOST_GPUS; gpus++)
            for (size_t i = 0; i < sizeof BUDGETS / sizeof *BUDGETS; i++)
                show_growth((Case){.shape = shape, .gpus = gpus, .budget = BUDGETS[i]});
    return EXIT_SUCCESS;
}

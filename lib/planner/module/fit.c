/* Fits a device's parameters to measured times, by a pattern search. The model has steps and
 * corners, which would mislead a method that follows gradients. */
#include "planner/module/costs.h"
#include "planner/module/speed.h"
#include "support/diagnostics.h"

#include <math.h>

/* The unknowns are the parameters, and last the time that a run takes besides its kernels. */
enum { RUN_OVERHEAD = COST_PARAMETER_COUNT, UNKNOWN_COUNT };

/* Each step is a factor, and the square root of the one before. */
enum { STEP_COUNT = 7, MOST_MOVES = 100 };
static const double FIRST_STEP = 4;
static const double LEAST_GAIN = 1e-4;

/* No unknown moves by more than this factor. */
static const double FARTHEST = 1e5;

/* Errors are logarithms of ratios. Beyond this one they count by their size and not by its square,
 * so that one disturbed measurement does not bend the rest. */
static const double USUAL_ERROR = 0.15;

/* The weight of a parameter's distance from where it began, which settles what the times leave
 * open. */
static const double INERTIA = 0.015;

typedef struct {
    double of[UNKNOWN_COUNT];
} Guess;

typedef struct {
    GPtrArray *kernels; /* by module: an array of Work */
    const double *times;
    CostParameters start;
    double least_time;
    Guess best; /* as logarithms of factors on `start` and `least_time` */
    double loss;
} Fit;

static CostParameters parameters_of(const Fit *fit, const Guess *guess) {
    CostParameters parameters = fit->start;
    for (CostParameter parameter = 0; parameter < COST_PARAMETER_COUNT; parameter++)
        parameters.of[parameter] *= exp(guess->of[parameter]);
    parameters.of[COST_THREADS] = fmax(parameters.of[COST_THREADS], 1);
    return parameters;
}

static double overhead_of(const Fit *fit, const Guess *guess) {
    return fit->least_time * exp(guess->of[RUN_OVERHEAD]);
}

static double error_of(const Fit *fit, const Guess *guess) {
    CostParameters parameters = parameters_of(fit, guess);
    double error = 0;
    for (guint i = 0; i < fit->kernels->len; i++) {
        const GArray *works = fit->kernels->pdata[i];
        double predicted = overhead_of(fit, guess);
        for (guint k = 0; k < works->len; k++)
            predicted += kernel_total(kernel_time(&g_array_index(works, Work, k), &parameters));
        error += hypot(log(predicted / fit->times[i]), USUAL_ERROR);
    }
    return error;
}

/* Keeps `from`, with one unknown or two moved, if that is the best guess so far. */
static void try_move(Fit *fit, Guess from, int first, double by, int second, double and_by) {
    from.of[first] += by;
    from.of[second] += and_by;
    if (fmax(fabs(from.of[first]), fabs(from.of[second])) > log(FARTHEST))
        return;
    double loss = error_of(fit, &from);
    for (int unknown = 0; unknown < UNKNOWN_COUNT; unknown++)
        loss += INERTIA * fabs(from.of[unknown]);
    if (loss < fit->loss) {
        fit->best = from;
        fit->loss = loss;
    }
}

/* Takes the best move and not the first that helps, lest one parameter come to stand in for
 * another. Returns whether it gained much. */
static bool take_best_move(Fit *fit, double step, bool in_pairs) {
    static const double PARTS[] = {-1, 1, -0.25, 0.25};
    Guess from = fit->best;
    double before = fit->loss;
    for (int first = 0; first < UNKNOWN_COUNT; first++) {
        for (int sign = -1; sign <= 1; sign += 2) {
            try_move(fit, from, first, sign * step, first, 0);
            for (int second = 0; in_pairs && second < UNKNOWN_COUNT; second++)
                for (size_t i = 0; second != first && i < G_N_ELEMENTS(PARTS); i++)
                    try_move(fit, from, first, sign * step, second, PARTS[i] * step);
        }
    }
    return fit->loss < before - LEAST_GAIN;
}

/* The second round gets out of what coarse steps settled too soon. */
static void search(Fit *fit) {
    fit->loss = error_of(fit, &fit->best);
    for (int level = 0; level < 2 * STEP_COUNT; level++) {
        double step = ldexp(log(FIRST_STEP), -(level % STEP_COUNT));
        for (int i = 0; i < MOST_MOVES; i++)
            if (!take_best_move(fit, step, false) && !take_best_move(fit, step, true))
                break;
    }
}

static bool matters(const Fit *fit, CostParameter parameter) {
    Guess other = fit->best;
    other.of[parameter] = other.of[parameter] != 0 ? 0 : log(FIRST_STEP);
    return error_of(fit, &other) != error_of(fit, &fit->best);
}

/* Three digits are more than a measurement has. */
static double rounded(double value) {
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    return g_ascii_strtod(g_ascii_formatd(text, sizeof text, "%.3g", value), NULL);
}

double dp_costs_fit(DpCosts *costs, const char *device, const DpModule *const *modules,
                    const double *times, size_t count, DpDiagnostics *diagnostics) {
    Device parsed;
    if (!device_parse(device, &parsed, diagnostics))
        return NAN;
    g_autoptr(GPtrArray) kernels = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    Fit fit = {kernels, times, costs_parameters(costs, &parsed),
               .least_time = count ? times[0] : 0};
    for (size_t i = 0; i < count; i++) {
        if (!(times[i] > 0 && isfinite(times[i]))) {
            diagnostics_error(diagnostics, "bad-costs", "a measured time must be a number above 0");
            return NAN;
        }
        fit.least_time = fmin(fit.least_time, times[i]);
        GArray *works = module_work_on(modules[i], &parsed);
        if (!works) {
            diagnostics_error(diagnostics, "bad-costs", "module %zu cannot be planned on %s", i,
                              device);
            return NAN;
        }
        g_ptr_array_add(kernels, works);
    }
    search(&fit);
    CostParameters found = parameters_of(&fit, &fit.best);
    for (CostParameter parameter = 0; parameter < COST_PARAMETER_COUNT; parameter++)
        if (matters(&fit, parameter) &&
            !dp_costs_set_figure(costs, device, cost_parameter_name(parameter),
                                 rounded(found.of[parameter]), diagnostics))
            return NAN;
    return overhead_of(&fit, &fit.best);
}

/* The peak that a plan promises is that of the program that will run, so each placement is lowered
 * and counted before it is accepted.
 *
 * The first is found with no thought of memory, so a budget that does not bind changes nothing. If
 * it does not fit, the solver is given the buffers of a trial and tries again. Whatever a placement
 * then takes beyond a budget is withheld from the solver in the next attempt. */
#include "planner/module/attempts.h"

#include "ir/passes/verify.h"
#include "kernel/timeline.h"
#include "kernel/work.h"
#include "planner/module/prepare.h"
#include "planner/module/trial.h"

/* With the budgets in the problem. The last gives the solver no room at all where it was over. */
enum { MOST_ATTEMPTS = 4 };

/* Without arenas a run asks more of the pool, so a placement that keeps them may be this much
 * slower. */
static const double ARENAS_WORTH = 1.05;

bool attempt_apply(Attempt *attempt, const Walk *walk, DpDiagnostics *diagnostics) {
    attempt->provenance = g_array_new(FALSE, FALSE, sizeof(Provenance));
    attempt->result = walk_apply(walk, attempt->placement, attempt->provenance);
    if (walk->by_cost)
        attempt->result = walk_tidy(attempt->result, attempt->provenance);
    return module_verify(attempt->result, "planning", diagnostics);
}

void attempt_clear(Attempt *attempt) {
    g_clear_pointer(&attempt->provenance, g_array_unref);
    dp_module_free(attempt->result);
    dp_placement_free(attempt->placement);
    g_free(attempt->launches);
    *attempt = (Attempt){0};
}

static void attempt_move(Attempt *to, Attempt *from) {
    attempt_clear(to);
    *to = *from;
    *from = (Attempt){0};
}

/* How far the devices that share a memory pass its budget together. */
static uint64_t excess_in(const Problem *problem, DeviceId memory, const DeviceTable *devices,
                          const uint64_t *peaks) {
    uint64_t total = 0;
    for (DeviceId id = DEVICE_ID_HOST; id < device_table_count(devices); id++)
        if (device_matches(problem_device(problem, memory), device_table_get(devices, id)))
            total = bytes_add(total, peaks[id]);
    return total - MIN(total, problem_budget(problem, memory));
}

bool peaks_fit_budgets(const Problem *problem, const DeviceTable *devices, const uint64_t *peaks) {
    for (uint32_t i = 0; i < problem->memories->len; i++)
        if (excess_in(problem, ids_at(problem->memories, i), devices, peaks))
            return false;
    return true;
}

static double *count_launches(const LoweredModule *lowered) {
    double *counts = g_new0(double, device_table_count(lowered->module->devices));
    g_auto(Workload) workload = workload_new(lowered->program, lowered->sizes);
    for (uint32_t i = 0; i < workload.launches->len; i++)
        counts[workload_launch(&workload, i)->device] += workload_launch(&workload, i)->frequency;
    return counts;
}

typedef struct {
    Walk *walk;
    DpPolicy policy;
    GArray *room; /* a Budget for each of the problem's memories: what the solver may use */
    DpDiagnostics *diagnostics;
} BudgetSearch;

static Placement *solve_within_room(const BudgetSearch *search) {
    Problem *problem = search->walk->problem;
    guint stated = problem->budgets->len;
    g_array_append_vals(problem->budgets, search->room->data, search->room->len);
    Placement *placement = dp_problem_solve(problem, search->policy, search->diagnostics);
    g_array_set_size(problem->budgets, stated);
    return placement;
}

static void withhold_excess(const BudgetSearch *search, const Attempt *attempt,
                            const uint64_t *peaks, bool withholds_all) {
    const Problem *problem = search->walk->problem;
    for (uint32_t i = 0; i < search->room->len; i++) {
        Budget *room = &g_array_index(search->room, Budget, i);
        uint64_t excess = excess_in(problem, room->device, attempt->result->devices, peaks);
        uint64_t used = MIN(room->bytes, dp_placement_peak_bytes(attempt->placement, room->device));
        if (excess)
            room->bytes = withholds_all ? 0 : used - MIN(used, excess);
    }
}

typedef enum { ATTEMPT_FAILED, ATTEMPT_OVER_BUDGET, ATTEMPT_FITS } AttemptOutcome;

/* Also leaves the room for the next attempt, of which `left` remain. */
static AttemptOutcome make_attempt(const BudgetSearch *search, Attempt *attempt, int left) {
    const Walk *walk = search->walk;
    attempt->placement = solve_within_room(search);
    if (!attempt->placement || !attempt_apply(attempt, walk, search->diagnostics))
        return ATTEMPT_FAILED;
    g_autoptr(LoweredModule) lowered =
        lowered_module_new(attempt->result, true, &walk->size_options, search->diagnostics);
    if (!lowered)
        return ATTEMPT_FAILED;
    const DeviceTable *devices = lowered->module->devices;
    attempt->launches = count_launches(lowered);
    g_autofree uint64_t *separate =
        walk->problem->budgets->len ? program_peaks(lowered->program, lowered->sizes) : NULL;
    kernel_program_plan_buffers(lowered->program, STORAGE_IN_ARENAS);
    g_autofree uint64_t *in_arenas = program_peaks(lowered->program, lowered->sizes);
    withhold_excess(search, attempt, in_arenas, left == 1);

    bool keeps_arenas = peaks_fit_budgets(walk->problem, devices, in_arenas);
    const uint64_t *peaks = keeps_arenas ? in_arenas : separate;
    attempt->storage = keeps_arenas ? STORAGE_IN_ARENAS : STORAGE_SEPARATE;
    pricing_set_peaks(attempt->placement->pricing, walk->problem, peaks);
    return peaks_fit_budgets(walk->problem, devices, peaks) ? ATTEMPT_FITS : ATTEMPT_OVER_BUDGET;
}

/* Leaves in `best` the placement that fits or, failing that, the one that came closest. Returns
 * whether it fits in `fits`, and false after an error. */
static AttemptOutcome search_within_budgets(BudgetSearch *search, Attempt *best) {
    const Problem *problem = search->walk->problem;
    for (uint32_t i = 0; i < problem->memories->len; i++) {
        Budget whole = {ids_at(problem->memories, i),
                        problem_budget(problem, ids_at(problem->memories, i))};
        g_array_append_val(search->room, whole);
    }
    double lower_bound = best->placement->lower_bound;
    AttemptOutcome found = ATTEMPT_OVER_BUDGET;
    for (int left = MOST_ATTEMPTS; left-- > 0;) {
        g_auto(Attempt) attempt = {0};
        AttemptOutcome outcome = make_attempt(search, &attempt, left);
        if (outcome == ATTEMPT_FAILED)
            return outcome;
        /* With less room than the budgets give, the solver proves nothing about them. */
        bool had_whole_budgets = left == MOST_ATTEMPTS - 1;
        Placement *placement = attempt.placement;
        if (had_whole_budgets && !placement->is_over_budget)
            lower_bound = placement->lower_bound;
        placement->lower_bound = lower_bound;
        placement->is_proven &= had_whole_budgets;

        bool keeps_arenas = outcome == ATTEMPT_FITS && attempt.storage == STORAGE_IN_ARENAS;
        bool is_last = keeps_arenas || placement->is_over_budget;
        if (found != ATTEMPT_FITS ||
            (keeps_arenas &&
             dp_placement_time(placement) <= ARENAS_WORTH * dp_placement_time(best->placement))) {
            attempt_move(best, &attempt);
            found = outcome;
        }
        if (is_last)
            break;
    }
    return found;
}

/* The message names the largest buffers of the placement itself. */
static void report_excess(const BudgetSearch *search, Attempt *closest) {
    Walk *walk = search->walk;
    closest->result->tags = provenance_to_tags(closest->provenance);
    g_autoptr(LoweredModule) lowered =
        lowered_module_new(closest->result, true, &walk->size_options, NULL);
    if (lowered)
        walk_set_holds(walk, lowered);
    placement_check_budgets(closest->placement, search->diagnostics);
}

/* Only the cost policy gives a bound, so under the others the same problem is solved by it too. */
static double find_lower_bound(Problem *problem) {
    g_autoptr(Placement) cheapest = dp_problem_solve(problem, DP_POLICY_COST, NULL);
    return cheapest ? dp_placement_lower_bound(cheapest) : 0;
}

bool attempt_with_estimates(Attempt *attempt, Walk *walk, const DpPlanOptions *options,
                            DpDiagnostics *diagnostics) {
    walk->problem->owner.counts_memory = true;
    g_autoptr(LoweredModule) trial = walk_set_times(walk, options->costs);
    g_autoptr(GArray) room = g_array_new(FALSE, FALSE, sizeof(Budget));
    BudgetSearch search = {walk, options->policy, room, diagnostics};
    AttemptOutcome outcome = make_attempt(&search, attempt, MOST_ATTEMPTS);
    if (outcome == ATTEMPT_OVER_BUDGET && walk->by_cost && trial) {
        walk_set_holds(walk, trial);
        g_clear_pointer(&trial, lowered_module_free);
        outcome = search_within_budgets(&search, attempt);
    }
    if (outcome == ATTEMPT_OVER_BUDGET)
        report_excess(&search, attempt);
    if (outcome == ATTEMPT_FITS && !walk->by_cost)
        attempt->placement->lower_bound = find_lower_bound(walk->problem);
    return outcome == ATTEMPT_FITS;
}

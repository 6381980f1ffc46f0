/* The peak that a plan promises is that of the program that will run, so each placement is lowered
 * and counted before it is accepted.
 *
 * The first is found with no thought of memory, so a budget that does not bind changes nothing. If
 * it does not fit, the solver is given the buffers of a trial and tries again. Those are only near
 * the truth, so the room that the solver may use is searched for: what a placement takes beyond a
 * budget is withheld in the next attempt, and some is given back if that costs much time. */
#include "planner/module/attempts.h"

#include "ir/passes/verify.h"
#include "kernel/timeline.h"
#include "kernel/work.h"
#include "planner/module/prepare.h"
#include "planner/module/trial.h"

#include <math.h>

/* After the first. If none has fitted by the last, that has no room at all where they were over. */
enum { MOST_ATTEMPTS = 6 };

/* A placement that is slower by this factor counts as no worse. That ends the search, and is also
 * the price of keeping arenas, without which a run asks more of the pool. */
static const double TOLERANCE = 1.05;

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

static uint64_t total_excess(const Problem *problem, const DeviceTable *devices,
                             const uint64_t *peaks) {
    uint64_t total = 0;
    for (uint32_t i = 0; i < problem->memories->len; i++)
        total = bytes_add(total, excess_in(problem, ids_at(problem->memories, i), devices, peaks));
    return total;
}

bool peaks_fit_budgets(const Problem *problem, const DeviceTable *devices, const uint64_t *peaks) {
    return total_excess(problem, devices, peaks) == 0;
}

static double *count_launches(const LoweredModule *lowered) {
    double *counts = g_new0(double, device_table_count(lowered->module->devices));
    g_auto(Workload) workload = workload_new(lowered->program, lowered->sizes);
    for (uint32_t i = 0; i < workload.launches->len; i++)
        counts[workload_launch(&workload, i)->device] += workload_launch(&workload, i)->frequency;
    return counts;
}

/* The bytes of one memory that the solver may use, as it counts them. */
typedef struct {
    DeviceId memory;
    uint64_t bytes;
    uint64_t safe;     /* gave a placement that fits, or is 0 */
    uint64_t too_many; /* were used by one that does not, or is the budget */
    uint64_t excess;   /* of the latest placement, with arenas */
} Room;

typedef struct {
    Walk *walk;
    DpPolicy policy;
    GArray *rooms; /* none in the first attempt, and then one for each of the problem's memories */
    DpDiagnostics *diagnostics;
} BudgetSearch;

static Room *room_at(const BudgetSearch *search, uint32_t index) {
    return &g_array_index(search->rooms, Room, index);
}

static Placement *solve_within_rooms(const BudgetSearch *search) {
    Problem *problem = search->walk->problem;
    guint stated = problem->budgets->len;
    for (uint32_t i = 0; i < search->rooms->len; i++) {
        Budget budget = {room_at(search, i)->memory, room_at(search, i)->bytes};
        g_array_append_val(problem->budgets, budget);
    }
    Placement *placement = dp_problem_solve(problem, search->policy, search->diagnostics);
    g_array_set_size(problem->budgets, stated);
    return placement;
}

static uint64_t midway(const Room *room) {
    return room->safe + ((room->too_many - room->safe) / 2);
}

/* Must come while the placement still has the solver's own peaks. A large excess often belongs to
 * one placement alone, so no more than half of what is in doubt is withheld. */
static void resize_rooms(const BudgetSearch *search, const Attempt *attempt,
                         const uint64_t *peaks) {
    const Problem *problem = search->walk->problem;
    const DeviceTable *devices = attempt->result->devices;
    bool fits = peaks_fit_budgets(problem, devices, peaks);
    for (uint32_t i = 0; i < search->rooms->len; i++) {
        Room *room = room_at(search, i);
        room->excess = excess_in(problem, room->memory, devices, peaks);
        if (fits) {
            room->safe = room->bytes;
            room->bytes = midway(room);
        } else if (room->excess) {
            uint64_t used = dp_placement_peak_bytes(attempt->placement, room->memory);
            room->too_many = CLAMP(used, room->safe, room->bytes);
            room->bytes = MAX(room->too_many - MIN(room->too_many, room->excess), midway(room));
        }
    }
}

static void empty_overfull_rooms(const BudgetSearch *search) {
    for (uint32_t i = 0; i < search->rooms->len; i++)
        if (room_at(search, i)->excess)
            room_at(search, i)->bytes = 0;
}

typedef enum { ATTEMPT_FAILED, ATTEMPT_OVER_BUDGET, ATTEMPT_FITS } AttemptOutcome;

/* Whether the placement can neither fit nor be the one that an error describes: the first under
 * the cost policy, if its weights alone are too many. */
static bool is_hopeless(const BudgetSearch *search, const LoweredModule *lowered) {
    if (!search->walk->by_cost || search->rooms->len)
        return false;
    g_autofree uint64_t *weights = program_weight_bytes(lowered->program, lowered->sizes);
    return !peaks_fit_budgets(search->walk->problem, lowered->module->devices, weights);
}

/* The last resort, which a placement takes if it comes nearer to the budgets than with `peaks`. */
static void try_storing_early(const Walk *walk, Attempt *attempt, LoweredModule *lowered,
                              uint64_t **peaks) {
    const DeviceTable *devices = lowered->module->devices;
    lowered_module_redo(lowered, (KernelOptions){.stores_early = true}, &walk->size_options);
    g_autofree uint64_t *early = program_peaks(lowered->program, lowered->sizes);
    if (total_excess(walk->problem, devices, early) >= total_excess(walk->problem, devices, *peaks))
        return;
    attempt->stores_early = true;
    g_free(attempt->launches);
    attempt->launches = count_launches(lowered);
    g_free(*peaks);
    *peaks = g_steal_pointer(&early);
}

/* Also leaves the rooms for the next attempt. */
static AttemptOutcome make_attempt(const BudgetSearch *search, Attempt *attempt) {
    const Walk *walk = search->walk;
    attempt->placement = solve_within_rooms(search);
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
    resize_rooms(search, attempt, in_arenas);

    bool keeps_arenas = !separate || peaks_fit_budgets(walk->problem, devices, in_arenas);
    if (!keeps_arenas && !peaks_fit_budgets(walk->problem, devices, separate) &&
        !is_hopeless(search, lowered))
        try_storing_early(walk, attempt, lowered, &separate);
    const uint64_t *peaks = keeps_arenas ? in_arenas : separate;
    attempt->storage = keeps_arenas ? STORAGE_IN_ARENAS : STORAGE_SEPARATE;
    pricing_set_peaks(attempt->placement->pricing, walk->problem, peaks);
    return peaks_fit_budgets(walk->problem, devices, peaks) ? ATTEMPT_FITS : ATTEMPT_OVER_BUDGET;
}

static double weighted_time(const Attempt *attempt) {
    return dp_placement_time(attempt->placement) *
           (attempt->storage == STORAGE_IN_ARENAS ? 1 : TOLERANCE);
}

/* Leaves in `best` the fastest placement that fits or, failing that, the one that had least room.
 */
static AttemptOutcome search_rooms(const BudgetSearch *search, Attempt *best) {
    AttemptOutcome found = ATTEMPT_OVER_BUDGET;
    double out_of_reach = INFINITY; /* the time of the latest placement that was over budget */
    for (int left = MOST_ATTEMPTS; left-- > 0;) {
        if (!left && found != ATTEMPT_FITS)
            empty_overfull_rooms(search);
        g_auto(Attempt) attempt = {0};
        AttemptOutcome outcome = make_attempt(search, &attempt);
        if (outcome == ATTEMPT_FAILED)
            return outcome;
        if (outcome == ATTEMPT_OVER_BUDGET)
            out_of_reach = dp_placement_time(attempt.placement);
        bool has_arenas = attempt.storage == STORAGE_IN_ARENAS;
        bool is_smallest = attempt.placement->is_over_budget;
        if (found != ATTEMPT_FITS ||
            (outcome == ATTEMPT_FITS && weighted_time(&attempt) <= weighted_time(best))) {
            attempt_move(best, &attempt);
            found = outcome;
        }
        if (has_arenas ? dp_placement_time(best->placement) <= TOLERANCE * out_of_reach
                       : is_smallest)
            break;
    }
    return found;
}

/* The holds that guide the search may count too much, so what the solver proves with them is not
 * true of the budgets. The bound, and any claim that nothing fits, rest on the least holds. */
static AttemptOutcome search_within_budgets(const BudgetSearch *search, const LoweredModule *trial,
                                            Attempt *best) {
    Problem *problem = search->walk->problem;
    walk_set_least_holds(search->walk, trial);
    g_autoptr(Placement) relaxed = dp_problem_solve(problem, DP_POLICY_COST, NULL);
    double lower_bound = fmax(best->placement->lower_bound, relaxed ? relaxed->lower_bound : 0);
    bool is_proven = relaxed && relaxed->is_proven;
    g_clear_pointer(&relaxed, dp_placement_free);

    walk_set_holds(search->walk, trial);
    for (uint32_t i = 0; i < problem->memories->len; i++) {
        DeviceId memory = ids_at(problem->memories, i);
        uint64_t budget = problem_budget(problem, memory);
        g_array_append_vals(search->rooms, &(Room){memory, budget, .too_many = budget}, 1);
    }
    AttemptOutcome outcome = search_rooms(search, best);
    best->placement->lower_bound = fmin(lower_bound, dp_placement_time(best->placement));
    best->placement->is_proven = is_proven;
    return outcome;
}

/* The message names the largest buffers of the placement itself. */
static void report_excess(const BudgetSearch *search, Attempt *closest) {
    Walk *walk = search->walk;
    closest->result->tags = provenance_to_tags(closest->provenance);
    g_autoptr(LoweredModule) lowered =
        lowered_module_new(closest->result, true, &walk->size_options, NULL);
    if (lowered && closest->stores_early)
        lowered_module_redo(lowered, (KernelOptions){.stores_early = true}, &walk->size_options);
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
    g_autoptr(GArray) rooms = g_array_new(FALSE, FALSE, sizeof(Room));
    BudgetSearch search = {walk, options->policy, rooms, diagnostics};
    AttemptOutcome outcome = make_attempt(&search, attempt);
    if (outcome == ATTEMPT_OVER_BUDGET && walk->by_cost && trial)
        outcome = search_within_budgets(&search, trial, attempt);
    if (outcome == ATTEMPT_OVER_BUDGET)
        report_excess(&search, attempt);
    if (outcome == ATTEMPT_FITS && !walk->by_cost)
        attempt->placement->lower_bound = find_lower_bound(walk->problem);
    return outcome == ATTEMPT_FITS;
}

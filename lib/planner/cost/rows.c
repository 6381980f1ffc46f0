/* Cutting planes: linear constraints that every placement keeps if it fits, and that the
 * relaxation's mix violates.
 *
 * A surrogate constraint is a weighted mean of the constraints of single steps. One can stand
 * for all the steps that are over budget, so a few rows serve a model of any size. Mixed-integer
 * rounding then tightens a row with the fact that nodes are whole. */
#include "planner/cost/rows.h"

#include <math.h>

enum { MOST_UNITS = 8 }; /* that rounding tries */

/* A row that the mix violates by less than this part is not worth adding. */
static const double slight = 1e-3;

/* The part of a node that the mix has on a device, or more than all if it can go nowhere else. */
static double certainty(const Model *model, uint32_t node, uint32_t device,
                        const double *fractions) {
    for (uint32_t other = 0; other < model->device_count; other++)
        if (other != device && isfinite(*model_time(model, node, other)))
            return fractions[node];
    return 2;
}

/* The bytes of a hold that each member on `device` stands for. Any split gives a valid row, and
 * one among the members that are most surely there counts the whole hold against the mix. */
static void share_hold(const Model *model, const Hold *hold, uint32_t device,
                       const double *fractions, double *shares) {
    const uint32_t *members = model_members(model, hold->members);
    double most = 0;
    for (uint32_t i = 0; i < hold->members.count; i++) {
        shares[i] = certainty(model, members[i], device, fractions);
        most = MAX(most, shares[i]);
    }
    uint32_t sharers = 0;
    for (uint32_t i = 0; i < hold->members.count; i++)
        sharers += shares[i] >= most - slight;
    for (uint32_t i = 0; i < hold->members.count; i++)
        shares[i] = shares[i] >= most - slight ? (double)hold->bytes / sharers : 0;
}

/* Returns, for g_free(), the shares of all holds one after another. */
static double *share_holds(const Memory *memory, uint32_t device, const double *fractions) {
    double *shares = g_new(double, memory->holds_of.start[memory->instance->node_count]);
    double *next = shares;
    for (uint32_t index = 0; index < memory->hold_count; index++) {
        share_hold(memory->instance->model, &memory->holds[index], device, fractions, next);
        next += memory->holds[index].members.count;
    }
    return shares;
}

/* Returns, for g_free(), the prefix sums of the steps' weights. A step weighs the square of its
 * excess. */
static double *weigh_steps(const Memory *memory, double capacity, const double *shares,
                           const double *fractions) {
    double *sums = g_new0(double, (size_t)memory->step_count + 2);
    double *changes = sums + 1; /* each is read just before a sum takes its place */
    for (uint32_t index = 0; index < memory->hold_count; index++) {
        const Hold *hold = &memory->holds[index];
        double taken = 0;
        for (uint32_t i = 0; i < hold->members.count; i++)
            taken +=
                *shares++ * fractions[model_members(memory->instance->model, hold->members)[i]];
        changes[hold->first] += taken;
        changes[hold->last + 1] -= taken;
    }
    double taken = 0;
    for (uint32_t step = 0; step < memory->step_count; step++) {
        taken += changes[step];
        double over = fmax(taken - capacity - (slight * fmax(capacity, 1)), 0);
        sums[step + 1] = sums[step] + (over * over);
    }
    return sums;
}

Row row_of_peaks(const Memory *memory, uint32_t device, const double *fractions) {
    CostInstance *instance = memory->instance;
    double capacity = (double)instance->model->capacities[device];
    g_autofree double *shares = share_holds(memory, device, fractions);
    g_autofree double *step_weights = weigh_steps(memory, capacity, shares, fractions);
    instance->work += 6 * (uint64_t)memory->holds_of.start[instance->node_count];
    if (step_weights[memory->step_count] == 0)
        return (Row){0};
    Row row = {device, capacity > 0, g_new0(double, instance->node_count)};
    const double *share = shares;
    for (uint32_t index = 0; index < memory->hold_count; index++) {
        const Hold *hold = &memory->holds[index];
        double part = (step_weights[hold->last + 1] - step_weights[hold->first]) /
                      step_weights[memory->step_count];
        for (uint32_t i = 0; i < hold->members.count; i++)
            row.uses[model_members(instance->model, hold->members)[i]] +=
                *share++ * part / fmax(capacity, 1);
    }
    return row;
}

/* Mixed-integer rounding: an amount counts for its whole units, and for as much of its fraction
 * as is above the fraction of the room. */
static double round_use(double units, double room_rest) {
    double whole = floor(units);
    return whole + (MAX(units - whole - room_rest, 0) / (1 - room_rest));
}

/* By how much of the rounded room the mix violates the row, when counted in this unit. */
static double violation_in(CostInstance *instance, const Row *row, const double *fractions,
                           double unit) {
    double room = floor(1 / unit);
    double rest = (1 / unit) - room;
    if (room < 1 || rest > 0.999) /* which would magnify rounding errors */
        return 0;
    double used = 0;
    for (uint32_t node = 0; node < instance->node_count; node++)
        if (fractions[node] > 0)
            used += fractions[node] * round_use(row->uses[node] / unit, rest);
    instance->work += instance->node_count;
    return (used / room) - 1;
}

/* The units to try are the largest uses among the nodes that the mix splits. */
Row row_rounded(CostInstance *instance, const Row *row, const double *fractions) {
    double best_unit = 0;
    double most = slight;
    double unit = INFINITY;
    for (int i = 0; i < MOST_UNITS && row->allowed > 0; i++) {
        double below = unit;
        unit = 0;
        for (uint32_t node = 0; node < instance->node_count; node++)
            if (fractions[node] > slight && fractions[node] < 1 - slight && row->uses[node] < below)
                unit = MAX(unit, row->uses[node]);
        if (unit < slight)
            break;
        double violation = violation_in(instance, row, fractions, unit);
        if (violation > most) {
            most = violation;
            best_unit = unit;
        }
    }
    if (best_unit == 0)
        return (Row){0};
    double room = floor(1 / best_unit);
    Row rounded = {row->device, 1, g_new(double, instance->node_count)};
    for (uint32_t node = 0; node < instance->node_count; node++)
        rounded.uses[node] = round_use(row->uses[node] / best_unit, (1 / best_unit) - room) / room;
    return rounded;
}

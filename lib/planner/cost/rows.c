#include "planner/cost/rows.h"

#include <math.h>

enum { MOST_UNITS = 8 }; /* that rounding tries */

/* A row that the blend breaks by less than this part is not worth its place. */
static const double slight = 1e-3;

/* How surely a node is on a device, above all if it can go nowhere else. */
static double certainty(const Model *model, uint32_t node, uint32_t device,
                        const double *presence) {
    for (uint32_t other = 0; other < model->device_count; other++)
        if (other != device && isfinite(*model_time(model, node, other)))
            return presence[node];
    return 2;
}

/* The bytes of a hold that each member on `device` stands for. Any split gives a valid row, and one
 * among the members that are most surely there counts the whole hold against the blend. */
static void share_hold(const Model *model, const Hold *hold, uint32_t device,
                       const double *presence, double *shares) {
    const uint32_t *members = model_members(model, hold->members);
    double most = 0;
    for (uint32_t i = 0; i < hold->members.count; i++) {
        shares[i] = certainty(model, members[i], device, presence);
        most = MAX(most, shares[i]);
    }
    uint32_t sharers = 0;
    for (uint32_t i = 0; i < hold->members.count; i++)
        sharers += shares[i] >= most - slight;
    for (uint32_t i = 0; i < hold->members.count; i++)
        shares[i] = shares[i] >= most - slight ? (double)hold->bytes / sharers : 0;
}

/* Returns, for g_free(), the shares of all holds one after another. */
static double *share_holds(const Memory *memory, uint32_t device, const double *presence) {
    double *shares = g_new(double, memory->holds_of.start[memory->instance->node_count]);
    double *next = shares;
    for (uint32_t index = 0; index < memory->hold_count; index++) {
        share_hold(memory->instance->model, &memory->holds[index], device, presence, next);
        next += memory->holds[index].members.count;
    }
    return shares;
}

/* Returns, for g_free(), the emphasis on all steps before each. */
static double *emphasise_peaks(const Memory *memory, double capacity, const double *shares,
                               const double *presence) {
    double *sums = g_new0(double, (size_t)memory->step_count + 2);
    double *changes = sums + 1; /* each is read just before a sum takes its place */
    for (uint32_t index = 0; index < memory->hold_count; index++) {
        const Hold *hold = &memory->holds[index];
        double taken = 0;
        for (uint32_t i = 0; i < hold->members.count; i++)
            taken += *shares++ * presence[model_members(memory->instance->model, hold->members)[i]];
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

Row row_of_peaks(const Memory *memory, uint32_t device, const double *presence) {
    Instance *instance = memory->instance;
    double capacity = (double)instance->model->capacities[device];
    g_autofree double *shares = share_holds(memory, device, presence);
    g_autofree double *emphasis = emphasise_peaks(memory, capacity, shares, presence);
    instance->work += 6 * (uint64_t)memory->holds_of.start[instance->node_count];
    if (emphasis[memory->step_count] == 0)
        return (Row){0};
    Row row = {device, capacity > 0, g_new0(double, instance->node_count)};
    const double *share = shares;
    for (uint32_t index = 0; index < memory->hold_count; index++) {
        const Hold *hold = &memory->holds[index];
        double part =
            (emphasis[hold->last + 1] - emphasis[hold->first]) / emphasis[memory->step_count];
        for (uint32_t i = 0; i < hold->members.count; i++)
            row.uses[model_members(instance->model, hold->members)[i]] +=
                *share++ * part / fmax(capacity, 1);
    }
    return row;
}

/* Mixed-integer rounding: an amount counts for its whole units, and for as much of its rest as is
 * above that of the room. */
static double round_use(double units, double room_rest) {
    double whole = floor(units);
    return whole + (MAX(units - whole - room_rest, 0) / (1 - room_rest));
}

/* By how much of the rounded room the blend breaks the row, when counted in this unit. */
static double overuse_in(Instance *instance, const Row *row, const double *presence, double unit) {
    double room = floor(1 / unit);
    double rest = (1 / unit) - room;
    if (room < 1 || rest > 0.999) /* which would magnify rounding errors */
        return 0;
    double used = 0;
    for (uint32_t node = 0; node < instance->node_count; node++)
        if (presence[node] > 0)
            used += presence[node] * round_use(row->uses[node] / unit, rest);
    instance->work += instance->node_count;
    return (used / room) - 1;
}

/* The units to try are the largest uses among the nodes that the blend splits. */
Row row_rounded(Instance *instance, const Row *row, const double *presence) {
    double best_unit = 0;
    double most = slight;
    double unit = INFINITY;
    for (int i = 0; i < MOST_UNITS && row->allowed > 0; i++) {
        double below = unit;
        unit = 0;
        for (uint32_t node = 0; node < instance->node_count; node++)
            if (presence[node] > slight && presence[node] < 1 - slight && row->uses[node] < below)
                unit = MAX(unit, row->uses[node]);
        if (unit < slight)
            break;
        double overuse = overuse_in(instance, row, presence, unit);
        if (overuse > most) {
            most = overuse;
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

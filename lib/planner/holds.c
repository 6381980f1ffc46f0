/* What takes memory, and for how long. */
#include "planner/problem.h"

void problem_add_hold(Problem *problem, uint64_t bytes, const ValueId *values, uint32_t count,
                      uint32_t first, uint32_t last) {
    if (!bytes || !count)
        return;
    Hold hold = {{problem->holders->len, count}, bytes, first, last};
    g_array_append_val(problem->holds, hold);
    g_array_append_vals(problem->holders, values, count);
}

void problem_clear_holds(Problem *problem) {
    g_array_set_size(problem->holds, 0);
    g_array_set_size(problem->holders, 0);
}

void dp_problem_hold(DpProblem *problem, uint64_t bytes, const DpValue *values, uint32_t count,
                     uint32_t first, uint32_t last) {
    for (uint32_t i = 0; i < count; i++)
        if (!problem_check_value(problem, values[i], __func__))
            return;
    if (first > last) {
        problem_refuse(problem, "%s was given a first step, %u, after its last, %u", __func__,
                       first, last);
    } else {
        problem_add_hold(problem, bytes, values, count, first, last);
    }
}

/* A copy is made just before its first reader, so until any reader runs only the value is held. */
static void hold_until_read(Problem *problem, const GArray *members) {
    ValueId value = ids_at(members, 0);
    uint64_t bytes = problem_value(problem, value)->bytes;
    uint32_t first = UINT32_MAX;
    uint32_t last = members->len > 1 ? value : UINT32_MAX;
    for (uint32_t i = 1; i < members->len; i++) {
        first = MIN(first, ids_at(members, i));
        last = MAX(last, ids_at(members, i));
    }
    if (value < first)
        dp_problem_hold(problem, bytes, &value, 1, value, first - 1);
    dp_problem_hold(problem, bytes, ids_data(members), members->len, first, last);
}

void dp_problem_hold_live_values(DpProblem *problem) {
    if (!problem_check_open(problem, __func__))
        return;
    g_autofree ValueId *origins = problem_find_origins(problem, NULL);
    g_auto(Groups) reads = problem_group_reads(problem, origins);
    g_autoptr(GArray) members = ids_new();
    for (ValueId value = 0; value < problem->values->len; value++) {
        if (origins[value] != value)
            continue;
        ids_push(g_array_set_size(members, 0), value);
        for (uint32_t i = reads.start[value]; i < reads.start[value + 1]; i++)
            ids_push(members, problem_read_at(problem, reads.members[i])->user);
        hold_until_read(problem, members);
    }
}

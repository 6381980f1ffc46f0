/* Values that some devices cannot compute. Such a value moves by itself once the rest is placed,
 * so that one missing kernel does not drag a whole program off its accelerator. */
#include "planner/chain.h"
#include "planner/placement.h"

#include <math.h>

static bool can_compute(const Problem *problem, ValueId value, DeviceId device) {
    return isfinite(problem_time(problem, value, device));
}

static DeviceId find_fallback_device(const Problem *problem, ValueId value) {
    if (can_compute(problem, value, problem->default_device))
        return problem->default_device;
    for (uint32_t i = 0; i < problem->available->len; i++)
        if (can_compute(problem, value, ids_at(problem->available, i)))
            return ids_at(problem->available, i);
    return NO_ID;
}

static DpDiagnostic *report(const Problem *problem, DpSeverity severity, ValueId value,
                            DeviceId device, const char *outcome, DpDiagnostics *diagnostics) {
    Handle handle = problem_value(problem, value)->handle;
    g_autoptr(GString) operation = g_string_new(NULL);
    problem->owner.operation(problem->owner.data, handle, operation);
    DpDiagnostic *diagnostic =
        diagnostics_add(diagnostics, severity, "no-kernel", "%s has no kernel for %s%s",
                        operation->str, device_table_name(problem->devices, device), outcome);
    chain_add_step(problem, handle, DEVICE_ID_OPEN, "", diagnostic);
    return diagnostic;
}

static bool refuse_unsupported(const Placement *placement, bool movable_too,
                               DpDiagnostics *diagnostics) {
    const Problem *problem = placement->problem;
    bool none = true;
    for (ValueId value = 0; value < problem->values->len; value++) {
        if (can_compute(problem, value, placement->devices[value]))
            continue;
        DeviceId refuge = find_fallback_device(problem, value);
        if (refuge != NO_ID && !movable_too)
            continue;
        DpDiagnostic *error =
            report(problem, DP_SEVERITY_ERROR, value, placement->devices[value], "", diagnostics);
        if (refuge == NO_ID)
            diagnostic_set_help(error, "allow a device that can run it%s",
                                problem->owner.has_flags ? " with --devices" : "");
        else
            diagnostic_set_help(error, "pin it to %s, or use %s",
                                device_table_name(problem->devices, refuge),
                                problem_repair_name(problem));
        none = false;
    }
    return none;
}

bool placement_move_unsupported(Placement *placement, Unifier *classes,
                                DpDiagnostics *diagnostics) {
    const Problem *problem = placement->problem;
    if (!refuse_unsupported(placement, placement->policy == DP_POLICY_STRICT, diagnostics))
        return false;
    g_autofree DeviceId *refuges = NULL; /* by class */
    for (ValueId value = 0; value < classes->count; value++) {
        if (can_compute(problem, value, placement->devices[value]))
            continue;
        if (!refuges) {
            refuges = ids_unset(classes->count);
            placement->moved_from = g_new0(DeviceId, classes->count);
        }
        refuges[unifier_find(classes, value)] = find_fallback_device(problem, value);
        placement->moved_from[value] = placement->devices[value];
    }
    for (ValueId value = 0; refuges && value < classes->count; value++)
        if (refuges[unifier_find(classes, value)] != NO_ID)
            placement->devices[value] = refuges[unifier_find(classes, value)];
    /* What is tied to a value that moved may have no kernel where that went. */
    return !refuges || refuse_unsupported(placement, true, diagnostics);
}

void placement_report_moves(const Placement *placement, DpDiagnostics *diagnostics) {
    const Problem *problem = placement->problem;
    g_autofree uint64_t *bytes =
        g_new0(uint64_t, problem->values->len); /* copied to or from each value */
    for (uint32_t i = 0; i < placement->copies->len; i++) {
        const Copy *copy = placement_copy(placement, i);
        bytes[copy->value] += problem_value(problem, copy->value)->bytes;
        bytes[copy->read.user] += problem_value(problem, copy->value)->bytes;
    }
    for (ValueId value = 0; value < problem->values->len; value++) {
        if (placement->moved_from[value] == DEVICE_ID_OPEN)
            continue;
        g_autofree char *outcome =
            g_strdup_printf(", so it runs on %s, which moves %s",
                            device_table_name(problem->devices, placement->devices[value]),
                            text_of_bytes(bytes[value]).text);
        report(problem, DP_SEVERITY_WARNING, value, placement->moved_from[value], outcome,
               diagnostics);
    }
}

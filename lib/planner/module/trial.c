#include "planner/module/trial.h"

#include "ir/passes/passes.h"
#include "planner/module/costs.h"

/* Clones stay apart, and so do matmuls of one input, since the solver may yet separate them. */
LoweredModule *trial_new(Walk *walk, DeviceId device) {
    g_autoptr(Placement) placement = problem_place_towards(walk->problem, device);
    if (!placement)
        return NULL;
    g_autoptr(GArray) provenance = g_array_new(FALSE, FALSE, sizeof(Provenance));
    g_autoptr(DpModule) planned = walk_apply(walk, placement, provenance);
    planned->tags = provenance_to_tags(provenance);
    g_autoptr(DpModule) joined = walk->by_cost ? module_join_tuples(planned) : NULL;
    return lowered_module_new(joined ? joined : planned, false, &walk->size_options, NULL);
}

LoweredModule *trial_of_module(const DpModule *module, const Device *device) {
    g_autoptr(DpPlanOptions) options = dp_plan_options_new();
    options->default_device = *device;
    Walk walk;
    bool stated =
        walk_module(&walk, module, options, NULL) && problem_check_devices(walk.problem, NULL);
    LoweredModule *trial = stated ? trial_new(&walk, walk.problem->default_device) : NULL;
    walk_clear(&walk);
    return trial;
}

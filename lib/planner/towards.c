/* The placement that has all that it can on one device. */
#include "planner/placement.h"

#include <math.h>

static bool can_compute(const Problem *problem, ValueId value, DeviceId device) {
    return isfinite(problem_time(problem, value, device));
}

DeviceId *problem_devices_towards(const Problem *problem, Unifier *classes, DeviceId device) {
    DeviceId *devices = ids_unset(classes->count);
    for (ValueId value = 0; value < classes->count; value++) {
        DomainId root = unifier_find(classes, value);
        DeviceId stated = unifier_class(classes, value)->device;
        if (devices[root] == NO_ID)
            devices[root] = stated == DEVICE_ID_OPEN
                                ? device
                                : problem_complete_device(problem, stated, device);
        for (uint32_t i = 0;
             i < problem->available->len && !can_compute(problem, value, devices[root]); i++)
            if (can_compute(problem, value, ids_at(problem->available, i)))
                devices[root] = ids_at(problem->available, i);
    }
    for (ValueId value = 0; value < classes->count; value++)
        devices[value] = devices[unifier_find(classes, value)];
    return devices;
}

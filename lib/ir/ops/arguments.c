/* Reading a call's attributes, whose kinds operator_define() has checked. */
#include "ir/ops/define.h"

const Attribute *attribute_find(const OperatorCall *call, const char *name) {
    return attributes_find(call->attributes, name);
}

bool require_attribute(OperatorCall *call, const char *name) {
    if (!attribute_find(call, name))
        refuse(call, "the attribute '%s' is missing", name);
    return !call->error;
}

bool attribute_flag(const OperatorCall *call, const char *name, bool fallback) {
    return attribute_integer(call, name, fallback) != 0;
}

int64_t attribute_integer(const OperatorCall *call, const char *name, int64_t fallback) {
    const Attribute *attribute = attribute_find(call, name);
    return attribute ? attribute->integer : fallback;
}

double attribute_real(const OperatorCall *call, const char *name, double fallback) {
    const Attribute *attribute = attribute_find(call, name);
    return attribute ? attribute->real : fallback;
}

const char *attribute_string(const OperatorCall *call, const char *name, const char *fallback) {
    const Attribute *attribute = attribute_find(call, name);
    return attribute && *attribute->string ? attribute->string : fallback;
}

DpDType attribute_dtype(OperatorCall *call, const char *name, DpDType fallback) {
    const char *text = attribute_string(call, name, "void");
    DpDType dtype = fallback;
    if (!g_str_equal(text, "void") && !dtype_parse(text, &dtype))
        refuse(call, "%s=\"%s\" is not a supported element type", name, text);
    return dtype;
}

DpDType accumulator_dtype(OperatorCall *call) {
    require_dtype(call, 0, NUMBERS);
    require_dtype(call, 1, NUMBERS);
    DpDType dtype = attribute_dtype(call, "out_dtype", call->operands[0]->shape.dtype);
    if (dtype == DP_BOOL)
        refuse(call, "out_dtype cannot be bool");
    if (dtype != attribute_dtype(call, "out_dtype", call->operands[1]->shape.dtype))
        require_same_dtype(call, 0, 1);
    return dtype;
}

Integers attribute_list(const OperatorCall *call, const char *name) {
    const Attribute *attribute = attribute_find(call, name);
    if (!attribute)
        return (Integers){0};
    return attribute->kind == ATTR_LIST ? (Integers){attribute->count, attribute->integers}
                                        : (Integers){1, &attribute->integer};
}

int attribute_choice(OperatorCall *call, const char *name, const char *const *choices) {
    const char *text = attribute_string(call, name, choices[0]);
    for (int i = 0; choices[i]; i++)
        if (g_str_equal(text, choices[i]))
            return i;
    g_autofree char *known = g_strjoinv(", ", (char **)choices);
    refuse(call, "%s=\"%s\" is not supported; the choices are %s", name, text, known);
    return 0;
}

int64_t in_range(OperatorCall *call, const char *name, int64_t value, int64_t low, int64_t high) {
    if (value >= low && value <= high)
        return value;
    refuse(call, "%s must be from %" PRId64 " to %" PRId64 ", not %" PRId64, name, low, high,
           value);
    return low;
}

int normal_axis(OperatorCall *call, int64_t axis, int rank) {
    if (axis >= -rank && axis < rank)
        return (int)(axis < 0 ? axis + rank : axis);
    refuse(call, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    return 0;
}

int attribute_axis(OperatorCall *call, int64_t fallback, int rank) {
    return normal_axis(call, attribute_integer(call, "axis", fallback), rank);
}

AxisSet axis_set(OperatorCall *call, Integers axes, int rank) {
    AxisSet set = 0;
    for (int i = 0; i < axes.count; i++) {
        int axis = normal_axis(call, axes.at[i], rank);
        if (has_axis(set, axis))
            refuse(call, "axis %d is listed twice", axis);
        set |= axis_bit(axis);
    }
    return call->error ? 0 : set;
}

#include "runtime/library/work.h"

Addresses library_call_addresses(const LibraryCall *call, const uint64_t *arguments) {
    Addresses addresses = {0};
    for (OperandRole role = 0; role < ROLE_COUNT; role++) {
        const LibraryOperand *tensor = &call->tensors[role];
        if (library_call_has(call, role))
            addresses.of[role] = arguments[tensor->argument] +
                                 (size_t)tensor->offset * dp_dtype_size((DpDType)call->dtype);
    }
    return addresses;
}

static int output_rank(const LibraryCall *call) {
    return (int)call->rank - (call->kind == CALL_MATMUL);
}

size_t library_call_output_bytes(const LibraryCall *call) {
    size_t bytes = dp_dtype_size((DpDType)call->dtype);
    for (int axis = 0; axis < output_rank(call); axis++)
        bytes *= (size_t)call->extents[axis];
    return bytes;
}

bool library_call_is_plain(const LibraryCall *call) {
    for (int dim = 0; call->kind == CALL_CONVOLUTION && dim < convolution_spatial_rank(call); dim++)
        if (!call->windows[dim].extent)
            return false;
    const LibraryOperand *tensors = call->tensors;
    int bias_axis = call->kind == CALL_MATMUL ? output_rank(call) - 1 : IMAGE_CHANNEL;
    for (int axis = 0; axis < output_rank(call); axis++) {
        if (call->extents[axis] == 1)
            continue;
        if (library_call_has(call, ROLE_BIAS) &&
            tensors[ROLE_BIAS].strides[axis] != (axis == bias_axis))
            return false;
        if (library_call_has(call, ROLE_RESIDUAL) &&
            tensors[ROLE_RESIDUAL].strides[axis] != tensors[ROLE_OUTPUT].strides[axis])
            return false;
    }
    return true;
}

void convolution_extents(const LibraryCall *convolution, OperandRole role,
                         int64_t extents[static CALL_MOST_RANK]) {
    for (int axis = 0; axis < convolution->rank; axis++)
        extents[axis] = role == ROLE_BIAS && axis != IMAGE_CHANNEL ? 1 : convolution->extents[axis];
    if (role != ROLE_LEFT && role != ROLE_RIGHT)
        return;
    bool is_image = role == ROLE_LEFT;
    extents[IMAGE_BATCH] = convolution->extents[is_image ? IMAGE_BATCH : IMAGE_CHANNEL];
    extents[IMAGE_CHANNEL] = convolution->depth * (is_image ? convolution->groups : 1);
    for (int dim = 0; dim < convolution_spatial_rank(convolution); dim++)
        extents[IMAGE_SPATIAL + dim] =
            is_image ? convolution->windows[dim].extent : convolution->windows[dim].kernel_size;
}

typedef struct {
    int64_t extent;
    int64_t strides[ROLE_COUNT];
} MatmulAxis;

/* Those of a matmul's output that are longer than 1, outermost first, and the summed one. */
typedef struct {
    MatmulAxis kept[CALL_MOST_RANK];
    int count;
    MatmulAxis summed;
} MatmulAxes;

static MatmulAxis axis_of(const LibraryCall *call, int index) {
    MatmulAxis axis = {.extent = call->extents[index]};
    for (OperandRole role = 0; role < ROLE_COUNT; role++)
        axis.strides[role] = call->tensors[role].strides[index];
    return axis;
}

static void keep_axis(MatmulAxes *axes, MatmulAxis axis) {
    if (axis.extent == 1)
        return;
    int place = axes->count++;
    for (; place && axes->kept[place - 1].strides[ROLE_OUTPUT] < axis.strides[ROLE_OUTPUT]; place--)
        axes->kept[place] = axes->kept[place - 1];
    axes->kept[place] = axis;
}

static MatmulAxis take_axis(MatmulAxes *axes, int index) {
    if (index < 0)
        return (MatmulAxis){.extent = 1};
    MatmulAxis axis = axes->kept[index];
    for (axes->count--; index < axes->count; index++)
        axes->kept[index] = axes->kept[index + 1];
    return axis;
}

static bool find_axes(const LibraryCall *call, MatmulAxes *axes) {
    if (call->kind == CALL_MATMUL) {
        for (int index = 0; index < output_rank(call); index++)
            keep_axis(axes, axis_of(call, index));
        axes->summed = axis_of(call, output_rank(call));
        return true;
    }
    const int64_t *image = call->tensors[ROLE_LEFT].strides;
    const int64_t *weights = call->tensors[ROLE_RIGHT].strides;
    for (int index = 0; index < call->rank; index++) {
        MatmulAxis axis = axis_of(call, index);
        axis.strides[ROLE_RIGHT] = index == IMAGE_CHANNEL ? weights[0] : 0;
        if (index == IMAGE_CHANNEL)
            axis.strides[ROLE_LEFT] = 0;
        if (index >= IMAGE_SPATIAL) {
            const ConvolutionWindow *window = &call->windows[index - IMAGE_SPATIAL];
            if (window->kernel_size != 1 || window->before || window->after)
                return false;
            axis.strides[ROLE_LEFT] *= window->stride;
        }
        keep_axis(axes, axis);
    }
    axes->summed =
        (MatmulAxis){call->depth, {[ROLE_LEFT] = image[IMAGE_CHANNEL], [ROLE_RIGHT] = weights[1]}};
    return call->groups == 1;
}

static void merge_axes(MatmulAxes *axes) {
    for (int index = axes->count - 1; index > 0; index--) {
        MatmulAxis *inner = &axes->kept[index];
        const MatmulAxis *outer = inner - 1;
        bool adjacent = true;
        for (OperandRole role = 0; role < ROLE_COUNT; role++)
            adjacent &= outer->strides[role] == inner->strides[role] * inner->extent;
        if (adjacent) {
            inner->extent *= outer->extent;
            take_axis(axes, index - 1);
        }
    }
}

static void set_axis(Matrices *matrices, int index, MatmulAxis axis) {
    matrices->extents[index] = axis.extent;
    for (OperandRole role = 0; role < ROLE_COUNT; role++)
        matrices->strides[role][index] = axis.strides[matrices->sources[role]];
}

/* The stride along an axis of extent 1 is free, so this picks one that libraries accept. */
static bool settle_matrix(Matrices *matrices, OperandRole role, int first, int second) {
    const int64_t *extents = matrices->extents;
    int64_t *strides = matrices->strides[role];
    if (extents[second] == 1)
        strides[second] = strides[first] == 1 ? extents[first] : 1;
    if (extents[first] == 1)
        strides[first] = strides[second] == 1 ? extents[second] : 1;
    return strides[AXIS_OUTER] >= 0 && strides[AXIS_INNER] >= 0 &&
           ((strides[second] == 1 && strides[first] >= extents[second]) ||
            (strides[first] == 1 && strides[second] >= extents[first]));
}

bool library_call_as_matrices(const LibraryCall *call, Matrices *matrices) {
    MatmulAxes axes = {0};
    if (!find_axes(call, &axes) || !axes.count)
        return false;
    merge_axes(&axes);
    MatmulAxis column = take_axis(&axes, axes.count - 1);
    OperandRole left = column.strides[ROLE_LEFT] ? ROLE_RIGHT : ROLE_LEFT;
    OperandRole right = left == ROLE_LEFT ? ROLE_RIGHT : ROLE_LEFT;
    int row = -1;
    for (int index = 0; index < axes.count; index++)
        if (!axes.kept[index].strides[right] && axes.kept[index].strides[left] &&
            (row < 0 || axes.kept[index].extent >= axes.kept[row].extent))
            row = index;
    *matrices = (Matrices){.sources = {ROLE_OUTPUT, left, right, ROLE_BIAS, ROLE_RESIDUAL}};
    set_axis(matrices, AXIS_DEPTH, axes.summed);
    set_axis(matrices, AXIS_COLUMN, column);
    set_axis(matrices, AXIS_ROW, take_axis(&axes, row));
    set_axis(matrices, AXIS_INNER, take_axis(&axes, axes.count - 1));
    set_axis(matrices, AXIS_OUTER, take_axis(&axes, axes.count - 1));
    return !axes.count && !column.strides[left] &&
           column.strides[ROLE_BIAS] == library_call_has(call, ROLE_BIAS) &&
           settle_matrix(matrices, ROLE_OUTPUT, AXIS_ROW, AXIS_COLUMN) &&
           settle_matrix(matrices, ROLE_LEFT, AXIS_ROW, AXIS_DEPTH) &&
           settle_matrix(matrices, ROLE_RIGHT, AXIS_DEPTH, AXIS_COLUMN);
}

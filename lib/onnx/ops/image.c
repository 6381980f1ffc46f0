/* Padding, resizing and warping. What newer opsets take as inputs becomes attributes again if it is
 * constant, so a node means the same IR in every opset. */
#include "onnx/ops/compose.h"
#include "onnx/ops/families.h"

#include <math.h>

/* A (rank, 2) table, from `pads`, which has all the widths before `axes` and then all after. */
static const Value *emit_widths(Import *import, const Value *pads, const Value *axes, int rank) {
    const Value *table =
        EMIT(import, "transpose", emit(import, "reshape", OF(pads), "newshape=[2, -1]"));
    if (!axes)
        return table;
    const Value *zeros = emit(import, "zeros", NO_VALUES, "shape=[%d, 2], dtype=\"int64\"", rank);
    return emit(import, "scatter_nd", OF(zeros, emit_new_axes(import, axes, 0, 1), table),
                "from_end=True, index_rank=1");
}

static void convert_pad(Import *import) {
    static const char *const MODES[] = {"constant", "reflect", "edge", "wrap", NULL};
    const Value *x = get_input(import, 0);
    const char *mode = MODES[get_choice(import, "mode", MODES)];
    const Value *value = make_like(import, x, get_real(import, "value", 0));
    const Value *widths = NULL;
    if (get_opset(import) < 11) {
        widths = emit_widths(
            import,
            make_integers(import,
                          get_integers(import, get_opset(import) < 2 ? "paddings" : "pads")),
            NULL, x->rank);
    } else {
        const Value *stated = optional_input(import, 2);
        value = stated && stated->count ? stated : value;
        widths = emit_widths(import, get_input(import, 1), optional_input(import, 3), x->rank);
    }
    if (!widths->data) {
        set_output(import, 0,
                   emit(import, "dyn.nn.pad", OF(x, widths, value), "pad_mode=\"%s\"", mode));
        return;
    }
    IntegerList list = known_integers(import, widths, "pads");
    g_autoptr(GString) pairs = g_string_new(NULL);
    for (int i = 0; i + 1 < list.count; i += 2)
        g_string_append_printf(pairs, "%s%s", i ? ", " : "",
                               list_text(import, (IntegerList){2, list.at + i}));
    set_output(
        import, 0,
        emit(import, "nn.pad", OF(x, value), "pad_width=[%s], pad_mode=\"%s\"", pairs->str, mode));
}

/* A resizing, whose vectors have an entry for each of `axes`. */
typedef struct {
    IntegerList axes;
    const Value *scales; /* NULL if they follow from the sizes */
    const Value *sizes;  /* NULL if they follow from the scales */
    const Value *region; /* (axes, 2) for tf_crop_and_resize; else NULL */
    GString *attributes;
} ResizeArguments;

static const Value *emit_scaled_size(Import *import, const Value *dim, const Value *scale,
                                     const Value *region) {
    if (scale->data) {
        RealList known = known_reals(import, scale, "a scale");
        double factor = known.count ? known.at[0] : 1;
        if (!(factor > 0))
            invalid(import, "a scale must be positive");
        /* This keeps an unknown size symbolic. */
        if (!region && factor == floor(factor) && factor <= INT32_MAX)
            return emit_with(import, "multiply", dim, factor);
    }
    const Value *length = emit_cast(import, dim, DP_FLOAT32);
    if (region)
        length = EMIT(
            import, "multiply", length,
            EMIT(import, "subtract", emit_entry(import, region, 1), emit_entry(import, region, 0)));
    return emit_cast(import, EMIT(import, "multiply", length, scale), DP_INT64);
}

/* `x` itself if the axis is known to stay as it is. */
static const Value *emit_resized_axis(Import *import, const ResizeArguments *resizing,
                                      const Value *x, int place, DpDType dtype) {
    int axis = checked_axis(import, resizing->axes.at[place], x->rank);
    const Value *scale = resizing->scales ? emit_entry(import, resizing->scales, place)
                                          : make_real(import, DP_FLOAT32, 0);
    const Value *region = resizing->region ? emit_entry(import, resizing->region, place) : NULL;
    const Value *size = resizing->sizes
                            ? emit_entry(import, resizing->sizes, place)
                            : emit_scaled_size(import, emit_dim(import, x, axis), scale, region);
    RealList factor = scale->data ? known_reals(import, scale, "a scale") : (RealList){0};
    IntegerList fixed = size->data ? known_integers(import, size, "a size") : (IntegerList){0};
    Values operands = fixed.count ? OF(x, scale, region) : OF(x, size, scale, region);
    operands.count -= !region;
    g_autoptr(GString) attributes = g_string_new(resizing->attributes->str);
    if (dtype != x->dtype)
        g_string_append_printf(attributes, ", out_dtype=\"%s\"", dp_dtype_name(dtype));
    const Value *y =
        fixed.count
            ? emit(import, "image.resize_axis", operands, "axis=%d, size=%" PRId64 ", %s", axis,
                   fixed.at[0], attributes->str)
            : emit(import, "dyn.image.resize_axis", operands, "axis=%d, %s", axis, attributes->str);
    bool unchanged =
        !import_failed(import) && !region && factor.count &&
        (factor.at[0] == 1 || (factor.at[0] == 0 && y->type->dims[axis] == x->type->dims[axis]));
    return unchanged ? x : y;
}

/* Filters are separable, so each axis is resized in turn. */
static void set_resized(Import *import, const ResizeArguments *resizing, bool interpolates) {
    const Value *x = get_input(import, 0);
    const Value *given = resizing->sizes ? resizing->sizes : resizing->scales;
    if (given->rank != 1 ||
        (given->count != DP_UNKNOWN_SIZE && given->count != resizing->axes.count))
        invalid(import, "it needs a vector of %d scales or sizes", resizing->axes.count);
    int last = 0;
    while (last < resizing->axes.count &&
           emit_resized_axis(import, resizing, x, last, x->dtype) == x)
        last++;
    /* Only the last step rounds to the type of the input. */
    DpDType wide = float_dtype_for(x->dtype);
    const Value *y = x;
    for (int place = resizing->axes.count - 1; place >= last && !import_failed(import); place--)
        y = emit_resized_axis(import, resizing, y, place,
                              interpolates && place > last ? wide : x->dtype);
    set_output(import, 0, y);
}

static const char *const METHODS[] = {"nearest_neighbor", "linear", "cubic"};

static const Value *upsample_scales(Import *import) {
    if (get_opset(import) >= 9)
        return get_input(import, 1);
    RealList scales = get_opset(import) >= 7
                          ? get_reals(import, "scales")
                          : LIST_OF(RealList, double, 1, 1, get_real(import, "height_scale", 0),
                                    get_real(import, "width_scale", 0));
    return emit_cast(import,
                     make_constant(import, DP_FLOAT64, INTEGERS_OF(scales.count), scales.at),
                     DP_FLOAT32);
}

static void convert_upsample(Import *import) {
    bool linear = GET_CHOICE(import, "mode", "nearest", "linear", "bilinear");
    g_autoptr(GString) attributes = g_string_new(NULL);
    g_string_printf(attributes,
                    "method=\"%s\", coordinate_transformation_mode=\"asymmetric\", "
                    "rounding_method=\"ceil_if_shrinking\"",
                    METHODS[linear]);
    set_resized(import,
                &(ResizeArguments){integers_between(import, 0, get_input(import, 0)->rank),
                                   upsample_scales(import), .attributes = attributes},
                linear);
}

/* Replaces the sizes by those of one scale that fits inside them, or that covers them. */
static void keep_aspect_ratio(Import *import, ResizeArguments *resizing, const char *pick) {
    const Value *x = get_input(import, 0);
    Values dims = new_values(import, resizing->axes.count);
    for (int i = 0; i < dims.count; i++)
        dims.at[i] = emit_dim(import, x, checked_axis(import, resizing->axes.at[i], x->rank));
    const Value *lengths = emit_cast(import, emit(import, "stack", dims, NULL), DP_FLOAT32);
    const Value *scale =
        EMIT(import, pick,
             EMIT(import, "divide", emit_cast(import, resizing->sizes, DP_FLOAT32), lengths));
    resizing->scales = EMIT(import, "broadcast_to_like", scale, lengths);
    resizing->sizes = emit_cast(
        import, EMIT(import, "round", EMIT(import, "multiply", lengths, scale)), DP_INT64);
}

/* Exporters also leave an input out by making it empty. */
static const Value *nonempty_input(Import *import, int index) {
    const Value *input = optional_input(import, index);
    return input && input->count ? input : NULL;
}

static void convert_resize(Import *import) {
    static const char *const MAPPINGS[] = {
        "half_pixel",    "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn",
        "align_corners", "asymmetric",           "tf_crop_and_resize", NULL};
    static const char *const ROUNDINGS[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                            "ceil", NULL};
    if (get_opset(import) < 11) {
        convert_upsample(import);
        return;
    }
    int method = GET_CHOICE(import, "mode", "nearest", "linear", "cubic");
    int mapping = get_choice(import, "coordinate_transformation_mode", MAPPINGS);
    int policy =
        GET_CHOICE(import, "keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller");
    g_autoptr(GString) attributes = g_string_new(NULL);
    g_string_printf(attributes,
                    "method=\"%s\", coordinate_transformation_mode=\"%s\", rounding_method=\"%s\", "
                    "cubic_alpha=%s, exclude_outside=%d, antialias=%d, extrapolation_value=%s",
                    METHODS[method], MAPPINGS[mapping],
                    ROUNDINGS[get_choice(import, "nearest_mode", ROUNDINGS)],
                    real_text(import, get_real(import, "cubic_coeff_a", -0.75)),
                    get_flag(import, "exclude_outside", false),
                    get_flag(import, "antialias", false),
                    real_text(import, get_real(import, "extrapolation_value", 0)));
    const Value *region = nonempty_input(import, 1);
    ResizeArguments resizing = {get_integers(import, "axes"), nonempty_input(import, 2),
                                nonempty_input(import, 3), .attributes = attributes};
    if (!resizing.axes.count)
        resizing.axes = integers_between(import, 0, get_input(import, 0)->rank);
    if (!resizing.scales == !resizing.sizes) {
        invalid(import, "it needs either scales or sizes");
        return;
    }
    if (region && g_str_equal(MAPPINGS[mapping], "tf_crop_and_resize"))
        resizing.region = emit_widths(import, emit_cast(import, region, DP_FLOAT32), NULL, 0);
    if (resizing.sizes && policy)
        keep_aspect_ratio(import, &resizing, policy == 1 ? "min" : "max");
    set_resized(import, &resizing, method);
}

static void convert_grid_sample(Import *import) {
    static const char *const MODES[] = {"bilinear", "nearest", "bicubic", "linear",
                                        "nearest",  "cubic",   NULL};
    static const char *const PADDINGS[] = {"zeros", "border", "reflection", NULL};
    const Value *grid = get_input(import, 1);
    if (!needs_rank(import, grid, "the grid", 3, DP_MAX_RANK))
        return;
    /* The IR has the coordinates where an image has its channels. */
    grid = emit_moved_axis(import, grid, grid->rank - 1, 1);
    set_output(import, 0,
               emit(import, "image.grid_sample", OF(get_input(import, 0), grid),
                    "method=\"%s\", padding_mode=\"%s\", align_corners=%d",
                    MODES[get_choice(import, "mode", MODES) % 3],
                    PADDINGS[get_choice(import, "padding_mode", PADDINGS)],
                    get_flag(import, "align_corners", false)));
}

static const Converter CONVERTERS[] = {
    {"GridSample", .convert = convert_grid_sample},
    {"Pad", .convert = convert_pad},
    {"Resize", .convert = convert_resize},
    {"Upsample", .convert = convert_upsample},
};

const ConverterFamily IMAGE_CONVERTERS = {CONVERTERS, G_N_ELEMENTS(CONVERTERS)};

#include "ir/ops/window.h"

#include <string.h>

/* The letters of the operator's spatial axes. */
static const char *spatial_letters(const OperatorCall *call) {
    return &"DHW"[MOST_SPATIAL_DIMS - call->op->variant];
}

Layout attribute_layout(OperatorCall *call, const char *name, const char *roles,
                        const char *usual) {
    g_autofree char *letters = g_strconcat(roles, spatial_letters(call), NULL);
    g_autofree char *fallback = g_strconcat(usual, spatial_letters(call), NULL);
    const char *text = attribute_string(call, name, fallback);
    Layout layout = {.rank = SPATIAL + call->op->variant};
    for (int role = 0; role < layout.rank; role++) {
        const char *found = strchr(text, letters[role]);
        if (found && strlen(text) == strlen(letters))
            layout.axis[role] = (int)(found - text);
        else
            refuse(call, "%s=\"%s\" is not supported; it must be an order of the letters %s", name,
                   text, letters);
    }
    return layout;
}

const Expr *load_by_role(const Stage *stage, Layout layout, const Expr *const *indices) {
    Position position = {0};
    for (int role = 0; role < layout.rank; role++)
        position.at[layout.axis[role]] = indices[role];
    return stage_load(stage, &position);
}

bool open_image(OperatorCall *call, const char *layout_name, Image *image) {
    *image = (Image){.input = call->operands[0],
                     .spatial_rank = call->op->variant,
                     .layout = attribute_layout(call, layout_name, "NC", "NC"),
                     .inside = expr_integer(call->pool, DP_BOOL, true)};
    image->out_layout = attribute_string(call, "out_layout", NULL)
                            ? attribute_layout(call, "out_layout", "NC", "NC")
                            : image->layout;
    if (!require_dtype(call, 0, NUMBERS) || !require_rank(call, 0, image->layout.rank))
        return false;
    for (int role = 0; role < image->layout.rank; role++) {
        image->dims[role] = dim_of(image->input, image->layout, role);
        image->at[role] = image->source[role] = call->axes.at[image->out_layout.axis[role]];
    }
    return true;
}

const Stage *add_image(OperatorCall *call, const Image *image, const Expr *body) {
    Shape shape = {.rank = image->layout.rank};
    for (int role = 0; role < shape.rank; role++)
        shape.dims[image->out_layout.axis[role]] = image->dims[role];
    return add_map(call, &shape, body);
}

/* The list may also hold `most` numbers. */
static int64_t list_entry(OperatorCall *call, const char *name, int place, int most,
                          int64_t least) {
    Integers list = attribute_list(call, name);
    if (list.count == 0)
        return least;
    if (list.count != 1 && list.count != call->op->variant && list.count != most)
        refuse(call, "%s cannot hold %d numbers", name, list.count);
    return in_range(call, name, list.at[place % list.count], least, INT32_MAX);
}

int64_t spatial_entry(OperatorCall *call, const char *name, int dim, int64_t least) {
    return list_entry(call, name, dim, 1, least);
}

Window *open_window(OperatorCall *call, Image *image, int dim, const Expr *kernel_size) {
    int ends = 2 * image->spatial_rank;
    Window *window = &image->windows[dim];
    *window = (Window){
        .extent = image->dims[SPATIAL + dim],
        .kernel_size = kernel_size,
        .kernel_index = fresh_index(call),
        .stride = spatial_entry(call, "strides", dim, 1),
        .dilation = spatial_entry(call, "dilation", dim, 1),
        .before = size_of(call, list_entry(call, "padding", dim, ends, 0)),
        .after = size_of(call, list_entry(call, "padding", dim + image->spatial_rank, ends, 0))};
    require(call, greater_int(kernel_size, 0), NULL, NULL, "the window cannot be empty");
    window->span = plus_int(
        checked_product(call, minus_int(kernel_size, 1), size_of(call, window->dilation)), 1);
    return window;
}

Padding attribute_padding(OperatorCall *call) {
    static const char *const CHOICES[] = {"NOTSET", "SAME_UPPER", "SAME_LOWER", NULL};
    return (Padding)attribute_choice(call, "auto_pad", CHOICES);
}

void spread_padding(Window *window, Padding padding, const Expr *total) {
    total = maximum_int(total, 0);
    window->before = divide_int(plus_int(total, padding != PADDING_SAME_UPPER), 2);
    window->after = minus(total, window->before);
}

/* How many windows fit the padded axis. With "ceil_mode" the last may fit only in part. */
static const Expr *count_windows(OperatorCall *call, Window *window) {
    bool rounds_up = attribute_flag(call, "ceil_mode", false);
    window->may_overhang = rounds_up && window->stride > 1;
    const Expr *padded = plus(window->extent, plus(window->before, window->after));
    const Expr *room = plus_int(minus(padded, window->span), rounds_up ? window->stride - 1 : 0);
    require(call, at_least_int(room, 0), window->span, padded,
            "a window of size {} does not fit in a padded input of size {}");
    const Expr *last = divide_int(room, window->stride);
    if (!rounds_up || !attribute_flag(call, "start_inside", false))
        return plus_int(last, 1);
    const Expr *counts =
        less(times_int(last, window->stride), plus(window->extent, window->before));
    return plus(last, expr_cast(counts, DP_INT64));
}

void slide(OperatorCall *call, Image *image, int dim, const Expr *kernel_size) {
    int role = SPATIAL + dim;
    Window *window = open_window(call, image, dim, kernel_size);
    Padding padding = attribute_padding(call);
    if (padding == PADDING_STATED) {
        image->dims[role] = count_windows(call, window);
    } else {
        image->dims[role] = ceil_divide(window->extent, size_of(call, window->stride));
        const Expr *unused = minus(times_int(image->dims[role], window->stride), window->extent);
        spread_padding(window, padding, plus(minus_int(window->span, window->stride), unused));
    }
    window->start = minus(times_int(image->at[role], window->stride), window->before);
    image->source[role] = plus(window->start, times_int(window->kernel_index, window->dilation));
    if (!expr_is(window->before, 0) || !expr_is(window->after, 0) || window->may_overhang)
        image->inside = bit_and(image->inside, within(image->source[role], window->extent));
}

const Expr *window_element(const Image *image, const Expr *padding) {
    const Expr *load = load_by_role(image->input, image->layout, image->source);
    return expr_when(image->inside, expr_cast(load, padding->dtype), padding);
}

const Expr *reduce_window(ExprKind combiner, const Image *image, const Expr *body) {
    for (int dim = image->spatial_rank - 1; dim >= 0; dim--)
        body = expr_reduce(combiner, image->windows[dim].kernel_index,
                           image->windows[dim].kernel_size, body);
    return body;
}

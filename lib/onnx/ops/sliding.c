#include "onnx/ops/sliding.h"

#include "onnx/ops/compose.h"

enum { MOST_SPATIAL_DIMS = 3 };

void append_spatial_list(Import *import, GString *text, const char *name, IntegerList list,
                         int count) {
    if (list.count && list.count != count)
        invalid(import, "its %s has %d entries, not %d", name, list.count, count);
    if (list.count)
        g_string_append_printf(text, "%s%s=%s", text->len ? ", " : "", name,
                               list_text(import, list));
}

GString *sliding_attributes(Import *import, const Value *image, const char *size_name) {
    enum { STATED, VALID };
    static const char *const PADDINGS[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};
    int spatial_rank = image->rank - 2;
    if (needs_rank(import, image, "X", 3, DP_MAX_RANK) && spatial_rank > MOST_SPATIAL_DIMS)
        unsupported(import, "it has more than %d spatial axes", MOST_SPATIAL_DIMS);
    int padding =
        *get_string(import, "auto_pad", "") ? get_choice(import, "auto_pad", PADDINGS) : STATED;
    IntegerList pads = get_integers(import, "pads");
    GString *text = g_string_new(NULL);
    if (padding > VALID)
        g_string_append_printf(text, "auto_pad=\"%s\"", PADDINGS[padding]);
    else
        append_spatial_list(import, text, "padding",
                            pads.count && padding == STATED
                                ? pads
                                : new_integers(import, 2 * MAX(spatial_rank, 0), 0),
                            2 * spatial_rank);
    append_spatial_list(import, text, size_name, get_integers(import, "kernel_shape"),
                        spatial_rank);
    append_spatial_list(import, text, "strides", get_integers(import, "strides"), spatial_rank);
    append_spatial_list(import, text, "dilation", get_integers(import, "dilations"), spatial_rank);
    return text;
}

/* The report's table of layers: a row for each range of them and each device that it uses. */
#include "planner/module/layers.h"
#include "planner/module/plan.h"

/* A longer cell pushes the rest of its own row aside, and not every row. */
enum { WIDEST_COLUMN = 48 };

static const char SHAPES[] = "shape arithmetic";

typedef struct {
    size_t name;
    size_t weights;
} LayerColumns;

static size_t widen(size_t width, const char *text) {
    return MAX(width, MIN(text_width(text), WIDEST_COLUMN));
}

static LayerColumns measure(const GArray *ranges, uint32_t count) {
    LayerColumns widths = {widen(0, SHAPES), widen(0, "weights")};
    for (uint32_t i = 0; i < count; i++) {
        const LayerRange *range = &g_array_index(ranges, LayerRange, i);
        widths.name = widen(widths.name, range->name);
        for (guint j = 0; j < range->shares->len; j++) {
            g_autofree char *weights =
                layer_share_text(&g_array_index(range->shares, LayerShare, j));
            widths.weights = widen(widths.weights, weights);
        }
    }
    return widths;
}

static void append_cells(LayerColumns widths, const char *name, const char *device,
                         const char *weights, GString *out) {
    text_append_padded(g_string_append(out, "  "), name, widths.name);
    g_string_append_printf(out, "  %-8s ", device ? device : "several");
    text_append_padded(out, weights, widths.weights);
}

static void append_range(const DpPlan *plan, const LayerRange *range, LayerColumns widths,
                         GString *out) {
    for (guint i = 0; i < range->shares->len; i++) {
        const LayerShare *share = &g_array_index(range->shares, LayerShare, i);
        g_autofree char *weights = layer_share_text(share);
        append_cells(widths, i ? "" : range->name, share->device, weights, out);
        g_string_append_printf(out, "  %9u  %s: ", share->operators,
                               node_label(plan->chosen.result, share->heaviest));
        plan_append_reason(plan, share->heaviest, out);
        g_string_append_c(out, '\n');
    }
}

void plan_append_layers(const DpPlan *plan, uint32_t most_ranges, GString *out) {
    g_autoptr(ModelLayers) layers = layers_find(plan);
    if (!layers)
        return;
    g_autoptr(GArray) ranges = layers_fold(layers, NULL);
    uint32_t count = MIN(ranges->len, most_ranges);
    LayerColumns widths = measure(ranges, count);
    append_cells(widths, "layer", "device", "weights", g_string_append_c(out, '\n'));
    g_string_append(out, "  operators  reason of the heaviest\n");
    for (uint32_t i = 0; i < count; i++)
        append_range(plan, &g_array_index(ranges, LayerRange, i), widths, out);
    if (count < ranges->len) {
        uint32_t more = layers->names->len - g_array_index(ranges, LayerRange, count).first;
        g_string_append_printf(out, "  and %u more layer%s\n", more, text_plural(more));
    }
    if (layers->shape_operators) {
        append_cells(widths, SHAPES, "cpu", "", out);
        g_string_append_printf(out, "  %9u\n", layers->shape_operators);
    }
}

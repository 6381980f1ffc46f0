#include "picture/canvas.h"

#define FONT "fontname=\"DejaVu Sans\""

static const char PREAMBLE[] =
    "digraph plan {\n"
    "  graph [" FONT ", fontsize=11, labelloc=t, labeljust=l, nodesep=0.3, ranksep=0.35, "
    "pad=0.15, newrank=true, tooltip=\" \"];\n"
    "  node [" FONT ", fontsize=11, shape=box, style=filled, margin=\"0.1,0.05\", height=0.3];\n"
    "  edge [" FONT ", fontsize=10, color=\"#666666\", arrowsize=0.7, tooltip=\" \"];\n";

Canvas canvas_open(const Scene *scene, bool shows_pins) {
    return (Canvas){scene, legend_new(scene, shows_pins),
                    g_ptr_array_new_with_free_func((GDestroyNotify)shape_free),
                    g_new0(GString *, scene->frame_count)};
}

void canvas_label_with_frame(const Canvas *canvas, FrameId frame, DotStatement *shape) {
    g_autoptr(GString) label = g_string_new("<B>");
    markup_append_text(label, canvas->scene->frames[frame].title);
    attribute_set_label(shape, g_string_append(label, "</B>")->str);
}

/* Recurses as deep as frames nest, which is bounded. */
static void write_clusters(const Canvas *canvas, const Groups *children, uint32_t parent,
                           GString *out) {
    for (uint32_t i = children->start[parent]; i < children->start[parent + 1]; i++) {
        FrameId frame = children->members[i];
        if (!canvas->members[frame])
            continue;
        g_autoptr(DotStatement) style = shape_new(g_strdup("graph"));
        canvas_label_with_frame(canvas, frame, style);
        attribute_set(style, "style",
                      canvas->scene->frames[frame].parent == NO_ID ? "rounded" : "rounded,dashed");
        attribute_set(style, "color", "#999999");
        g_string_append_printf(out, "  subgraph cluster_%u {\n", frame);
        shape_write(style, out);
        g_string_append(out, canvas->members[frame]->str);
        g_string_free(canvas->members[frame], TRUE);
        write_clusters(canvas, children, frame, out);
        g_string_append(out, "  }\n");
    }
}

static void write_frames(const Canvas *canvas, GString *out) {
    uint32_t count = canvas->scene->frame_count; /* which also stands for the whole graph */
    g_autofree uint32_t *parents = g_new(uint32_t, count);
    for (FrameId frame = 0; frame < count; frame++)
        parents[frame] = MIN(canvas->scene->frames[frame].parent, count);
    g_auto(Groups) children = groups_by_key(parents, count, count + 1);
    write_clusters(canvas, &children, count, out);
}

char *canvas_finish(Canvas *canvas) {
    GString *out = g_string_new(PREAMBLE);
    g_autoptr(DotStatement) graph = shape_new(g_strdup("graph"));
    g_autofree char *key = legend_markup(canvas->legend);
    attribute_set_label(graph, key);
    shape_write(graph, out);
    for (guint i = 0; i < canvas->shapes->len; i++)
        shape_write(canvas->shapes->pdata[i], out);
    write_frames(canvas, out);
    legend_free(canvas->legend);
    g_ptr_array_unref(canvas->shapes);
    g_free((void *)canvas->members);
    return g_string_free(g_string_append(out, "}\n"), FALSE);
}

DotStatement *canvas_add_box(const Canvas *canvas, FrameId frame, const char *role, uint32_t number,
                             const char *device) {
    DotStatement *box = shape_new(g_strdup_printf("%s%u", role, number));
    g_ptr_array_add(canvas->shapes, box);
    Colours colours = legend_colours(canvas->legend, device);
    attribute_set(box, "color", colours.line);
    attribute_set(box, "fillcolor", colours.fill);
    for (FrameId outer = frame; outer != NO_ID && !canvas->members[outer];
         outer = canvas->scene->frames[outer].parent)
        canvas->members[outer] = g_string_new(NULL);
    if (frame != NO_ID)
        g_string_append_printf(canvas->members[frame], "    %s;\n", box->name);
    return box;
}

DotStatement *canvas_add_table(const Canvas *canvas, const char *markup) {
    DotStatement *box = canvas_add_box(canvas, NO_ID, "rows", 0, NULL);
    attribute_set(box, "shape", "plain");
    attribute_set(box, "tooltip", " ");
    attribute_set_label(box, markup);
    return box;
}

DotStatement *canvas_add_arrow(const Canvas *canvas, const DotStatement *tail,
                               const DotStatement *head) {
    DotStatement *arrow = shape_new(g_strconcat(tail->name, " -> ", head->name, NULL));
    g_ptr_array_add(canvas->shapes, arrow);
    return arrow;
}

void arrow_mark_as_copy(DotStatement *arrow, const char *caption) {
    g_autofree char *label = g_strdup_printf("<B>  %s </B>", caption);
    attribute_set_label(arrow, label);
    attribute_set(arrow, "color", COPY_COLOUR);
    attribute_set(arrow, "fontcolor", COPY_COLOUR);
    attribute_set(arrow, "penwidth", "2.5");
}

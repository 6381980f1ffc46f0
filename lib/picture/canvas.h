/* A graph in the DOT language in the making, with its key, and a cluster for each frame. */
#ifndef DP_PICTURE_CANVAS_H
#define DP_PICTURE_CANVAS_H

#include "picture/legend.h"
#include "picture/markup.h"

typedef struct {
    const Scene *scene;
    Legend *legend;
    GPtrArray *shapes;
    GString **members; /* by frame: the names of its boxes, or NULL if it has no cluster */
} Canvas;

Canvas canvas_open(const Scene *scene, bool shows_pins);

/* Returns the text for g_free(), and frees the shapes. */
char *canvas_finish(Canvas *canvas);

/* `role` and `number` make its name. `frame` may be NO_ID, and `device` NULL. */
DotStatement *canvas_add_box(const Canvas *canvas, FrameId frame, const char *role, uint32_t number,
                             const char *device);

/* An HTML-like table that stands in for the whole graph. */
DotStatement *canvas_add_table(const Canvas *canvas, const char *markup);
DotStatement *canvas_add_arrow(const Canvas *canvas, const DotStatement *tail,
                               const DotStatement *head);
void canvas_label_with_frame(const Canvas *canvas, FrameId frame, DotStatement *shape);

/* `caption` must not come from the program. */
void arrow_mark_as_copy(DotStatement *arrow, const char *caption);

#endif

/* Statements of the DOT language, such that the program's own names are never taken for markup. */
#ifndef DP_PICTURE_MARKUP_H
#define DP_PICTURE_MARKUP_H

#include "support/text.h"

#define SMALL_PRINT "<FONT POINT-SIZE=\"9\" COLOR=\"#333333\">"
#define PLAIN_TABLE "<TABLE BORDER=\"0\" CELLSPACING=\"0\" CELLPADDING=\"1\">"

/* A box, an arrow or the style of a graph. */
typedef struct {
    char *name;            /* as in "a", "a -> b" or "graph" */
    GPtrArray *attributes; /* as in "color=red" */
} DotStatement;

/* Takes over `name`. */
DotStatement *shape_new(char *name);
void shape_free(DotStatement *shape);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DotStatement, shape_free)
void shape_write(const DotStatement *shape, GString *out);

/* `value` must not come from the program. */
void attribute_set(DotStatement *shape, const char *name, const char *value);

/* `markup` is one of Graphviz's HTML-like labels. */
void attribute_set_label(DotStatement *shape, const char *markup);

/* `name` is "tooltip" or "labeltooltip". `text` is shown as it is. */
void attribute_set_tooltip(DotStatement *shape, const char *name, const char *text);

/* Appends `text` to a label, to be shown as it is, but without its middle if it is long. */
void markup_append_text(GString *markup, const char *text);

/* The same, with room for a line under the key. */
void markup_append_sentence(GString *markup, const char *text);

/* A short text as a row of a table, between the tags `open` and `close`. Skips NULL and "". */
void markup_append_row(GString *markup, const char *open, const char *text, const char *close);

#endif

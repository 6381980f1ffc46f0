#include "picture/markup.h"

enum { LONGEST_LINE = 48, LONGEST_SENTENCE = 160, LONGEST_TOOLTIP = 1000 };

DotStatement *shape_new(char *name) {
    DotStatement *shape = g_new(DotStatement, 1);
    shape->name = name;
    shape->attributes = g_ptr_array_new_with_free_func(g_free);
    return shape;
}

void shape_free(DotStatement *shape) {
    g_ptr_array_unref(shape->attributes);
    g_free(shape->name);
    g_free(shape);
}

void shape_write(const DotStatement *shape, GString *out) {
    g_string_append(g_string_append(out, "  "), shape->name);
    for (guint i = 0; i < shape->attributes->len; i++)
        g_string_append(g_string_append(out, i ? ", " : " ["), shape->attributes->pdata[i]);
    g_string_append(out, shape->attributes->len ? "];\n" : ";\n");
}

/* Takes over `attribute`, which replaces any of the same name. */
static void put(DotStatement *shape, char *attribute) {
    size_t length = strcspn(attribute, "=") + 1;
    for (guint i = shape->attributes->len; i-- > 0;)
        if (strncmp(shape->attributes->pdata[i], attribute, length) == 0)
            g_ptr_array_remove_index(shape->attributes, i);
    g_ptr_array_add(shape->attributes, attribute);
}

void attribute_set(DotStatement *shape, const char *name, const char *value) {
    put(shape, g_strconcat(name, "=\"", value, "\"", NULL));
}

void attribute_set_label(DotStatement *shape, const char *markup) {
    /* Graphviz shares equal strings, and with them the mark of being HTML. The wrapping keeps a
     * label from ever being equal to a tooltip. */
    put(shape, g_strconcat("label=<<FONT>", markup, "</FONT>>", NULL));
}

/* Valid UTF-8 of at most `longest` characters. */
static char *shorten(const char *text, glong longest) {
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    glong length = g_utf8_strlen(valid, -1);
    if (length <= longest)
        return g_steal_pointer(&valid);
    g_autofree char *start = g_utf8_substring(valid, 0, (longest / 2) - 1);
    return g_strconcat(start, "…", g_utf8_offset_to_pointer(valid, length - (longest / 2)), NULL);
}

/* Graphviz expands entities, and also escapes such as \N: once in labels, twice in tooltips. */
static void append_escaped(GString *out, const char *text, glong longest, const char *backslash) {
    g_autofree char *shown = shorten(text, longest);
    for (const char *next = shown; *next; next++) {
        switch (*next) {
        case '\\': g_string_append(out, backslash); break;
        case '&': g_string_append(out, "&amp;"); break;
        case '<': g_string_append(out, "&lt;"); break;
        case '>': g_string_append(out, "&gt;"); break;
        case '"': g_string_append(out, "&quot;"); break;
        case '\n': g_string_append(out, "&#10;"); break;
        default: g_string_append_c(out, g_ascii_iscntrl(*next) ? ' ' : *next); break;
        }
    }
}

void attribute_set_tooltip(DotStatement *shape, const char *name, const char *text) {
    g_autoptr(GString) escaped = g_string_new(NULL);
    append_escaped(escaped, text, LONGEST_TOOLTIP, "\\\\\\\\");
    attribute_set(shape, name, escaped->str);
}

void markup_append_text(GString *markup, const char *text) {
    append_escaped(markup, text, LONGEST_LINE, "\\\\");
}

void markup_append_sentence(GString *markup, const char *text) {
    append_escaped(markup, text, LONGEST_SENTENCE, "\\\\");
}

void markup_append_row(GString *markup, const char *open, const char *text, const char *close) {
    if (!text || !*text)
        return;
    g_string_append_printf(markup, "<TR><TD>%s", open);
    markup_append_text(markup, text);
    g_string_append_printf(markup, "%s</TD></TR>", close);
}

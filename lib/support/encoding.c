#include "support/encoding.h"

#include "support/diagnostics.h"
#include "support/file.h"

#include <string.h>

typedef struct {
    const char *encoding;
    const char *bytes;
    size_t length;
} ByteOrderMark;

/* That of UTF-32LE starts with that of UTF-16LE, so it comes first. */
static const ByteOrderMark MARKS[] = {
    {"UTF-8", "\xef\xbb\xbf", 3}, {"UTF-32LE", "\xff\xfe\0\0", 4}, {"UTF-32BE", "\0\0\xfe\xff", 4},
    {"UTF-16LE", "\xff\xfe", 2},  {"UTF-16BE", "\xfe\xff", 2},
};

static const ByteOrderMark *find_mark(const char *bytes, size_t length) {
    for (size_t i = 0; i < G_N_ELEMENTS(MARKS); i++)
        if (length >= MARKS[i].length && memcmp(bytes, MARKS[i].bytes, MARKS[i].length) == 0)
            return &MARKS[i];
    return NULL;
}

static char *ask_for_utf8(DpDiagnostic *error) {
    diagnostic_set_help(error, "save it as UTF-8");
    return NULL;
}

static char *convert(const char *name, char *bytes, size_t *length, DpDiagnostics *diagnostics) {
    g_autofree char *original = bytes;
    const ByteOrderMark *mark = find_mark(bytes, *length);
    if (!mark && memchr(bytes, '\0', MIN(*length, 2)))
        return ask_for_utf8(diagnostics_error(
            diagnostics, "bad-encoding",
            "%s is not text, or is UTF-16 or UTF-32 without a byte-order mark", name));
    if (!mark)
        return g_steal_pointer(&original);
    size_t rest = *length -= mark->length;
    if (g_str_equal(mark->encoding, "UTF-8"))
        return memmove(g_steal_pointer(&original), bytes + mark->length, rest + 1);
    char *text =
        g_convert(bytes + mark->length, (gssize)rest, "UTF-8", mark->encoding, NULL, length, NULL);
    return text ? text
                : ask_for_utf8(diagnostics_error(diagnostics, "bad-encoding",
                                                 "%s starts as %s, but is cut short or damaged",
                                                 name, mark->encoding));
}

char *encoding_to_utf8(const char *name, char *bytes, size_t *length, size_t most,
                       DpDiagnostics *diagnostics) {
    g_autofree char *text = convert(name, bytes, length, diagnostics);
    return text && file_check_length(name, *length, most, diagnostics) ? g_steal_pointer(&text)
                                                                       : NULL;
}

/* Text as editors and shells save it. */
#ifndef DP_SUPPORT_ENCODING_H
#define DP_SUPPORT_ENCODING_H

#include <devplan/diagnostics.h>

/* Takes over `bytes`, which have a NUL after them, and returns them as UTF-8 without a byte-order
 * mark, for g_free(). UTF-16 and UTF-32 are known by their marks. Anything else is taken for UTF-8
 * and not checked, so that a reader can point at a bad byte, or pass over it in a comment.
 * Refuses a result of more than `most` bytes. */
char *encoding_to_utf8(const char *name, char *bytes, size_t *length, size_t most,
                       DpDiagnostics *diagnostics);

#endif

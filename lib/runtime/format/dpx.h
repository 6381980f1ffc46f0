/* The .dpx file: a header, the tables, then the blobs that the tables refer to by number.
 * Each part is padded with zeros to a multiple of 8 bytes. docs/formats.md has the layout. */
#ifndef DP_RUNTIME_FORMAT_DPX_H
#define DP_RUNTIME_FORMAT_DPX_H

#include "support/mappings.h"

#include <stdint.h>
#include <string.h>

G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN);

#define DPX_MAGIC "\211DPX\r\n\032\n"
enum { DPX_WORD = 8 };

/* Goes up with anything that an earlier release could not read or run, such as a new opcode. The
 * loader keeps reading every version before it. */
enum { DPX_VERSION = 2 };

/* In place of a string's length or a blob's number. */
#define DPX_ABSENT UINT32_MAX

typedef struct {
    char magic[DPX_WORD];
    uint64_t version;
    uint64_t body_size; /* of all that follows the header */
    uint64_t checksum;  /* of the same */
} DpxHeader;

static inline size_t dpx_padding(size_t size) {
    return -size % DPX_WORD;
}

/* Continues `sum`, which starts at 0, over `data` and its padding. Every step is a bijection, so
 * damage within one word always shows. It is no defence against a forger. */
static inline uint64_t dpx_checksum(uint64_t sum, const void *data, size_t size) {
    for (size_t done = 0; done < size; done += DPX_WORD) {
        uint64_t word = 0;
        if (size - done >= DPX_WORD)
            memcpy(&word, (const char *)data + done, DPX_WORD);
        else
            memcpy(&word, (const char *)data + done, size - done);
        sum = (sum + word + 1) * UINT64_C(0x9e3779b97f4a7c15);
        sum ^= sum >> 32;
    }
    return sum;
}

/* The same over bytes that may lie in a file. */
static inline bool dpx_checksum_part(uint64_t *sum, GBytes *part, const Mappings *mappings,
                                     DpDiagnostics *diagnostics) {
    g_auto(Pieces) pieces = pieces_of(mappings, part);
    while (pieces_next(&pieces, diagnostics))
        *sum = dpx_checksum(*sum, pieces.data, pieces.size);
    return !pieces.failed;
}

#endif

#include "onnx/wire.h"

#include <glib.h>
#include <pb_decode.h>
#include <string.h>

/* A subgraph is three messages deeper than its graph. */
enum { MAX_MESSAGE_DEPTH = 100 };

/* A tag, and then a number or a length. */
enum { MAX_FIELD_HEAD = 20 };

/* Steps through the fields of a message that have one tag. */
typedef struct {
    Wire *wire;
    pb_istream_t stream;
    const uint8_t *end;
    uint32_t tag;

    pb_wire_type_t type;
    uint64_t number;
    Bytes bytes;
} FieldCursor;

static FieldCursor cursor_on(Wire *wire, Bytes message, uint32_t tag) {
    return (FieldCursor){.wire = wire,
                         .stream = pb_istream_from_buffer(message.data, message.size),
                         .end = message.data ? message.data + message.size : NULL,
                         .tag = tag};
}

static bool give_up(Wire *wire, const char *why) {
    if (!wire->broken)
        wire->broken = why;
    return false;
}

static bool read_payload(FieldCursor *cursor) {
    pb_istream_t *stream = &cursor->stream;
    cursor->number = 0;
    switch (cursor->type) {
    case PB_WT_VARINT: return pb_decode_varint(stream, &cursor->number);
    case PB_WT_32BIT: return pb_decode_fixed32(stream, &cursor->number);
    case PB_WT_64BIT: return pb_decode_fixed64(stream, &cursor->number);
    case PB_WT_STRING:
        if (!pb_decode_varint(stream, &cursor->number))
            return false;
        cursor->bytes = (Bytes){cursor->end - stream->bytes_left, cursor->number};
        return pb_read(stream, NULL, cursor->number);
    default: return false;
    }
}

static bool cursor_next(FieldCursor *cursor) {
    while (!cursor->wire->broken && cursor->stream.bytes_left) {
        size_t left = cursor->stream.bytes_left;
        replica_fill(cursor->wire->replica, cursor->end - left, MIN(left, MAX_FIELD_HEAD));
        uint32_t tag = 0;
        bool ended = false;
        if (!pb_decode_tag(&cursor->stream, &cursor->type, &tag, &ended) || !tag ||
            !read_payload(cursor))
            return give_up(cursor->wire, "it is cut short, or is not in Protocol Buffers' format");
        if (tag == cursor->tag)
            return true;
    }
    return false;
}

static bool cursor_holds(FieldCursor *cursor, pb_wire_type_t type) {
    return cursor->type == type || give_up(cursor->wire, "a field holds the wrong kind of value");
}

Bytes wire_bytes(Wire *wire, Bytes message, uint32_t tag) {
    Bytes last = {0};
    for (FieldCursor cursor = cursor_on(wire, message, tag);
         cursor_next(&cursor) && cursor_holds(&cursor, PB_WT_STRING);)
        last = cursor.bytes;
    return wire->broken ? (Bytes){0} : last;
}

int64_t wire_integer(Wire *wire, Bytes message, uint32_t tag, int64_t fallback) {
    for (FieldCursor cursor = cursor_on(wire, message, tag);
         cursor_next(&cursor) && cursor_holds(&cursor, PB_WT_VARINT);)
        fallback = (int64_t)cursor.number;
    return fallback;
}

const char *wire_text(Wire *wire, Bytes text) {
    if (!text.size)
        return "";
    replica_fill(wire->replica, text.data, text.size);
    char *copy = memcpy(arena_allocate(wire->arena, text.size + 1), text.data, text.size);
    if (g_utf8_validate_len(copy, text.size, NULL))
        return copy;
    /* Escapes keep two such names apart, where a replacement character would not. */
    g_autoptr(GString) escaped = g_string_new(NULL);
    for (size_t i = 0; i < text.size; i++)
        g_string_append_printf(escaped, g_ascii_isprint(copy[i]) ? "%c" : "\\x%02x", text.data[i]);
    return arena_copy(wire->arena, escaped->str, escaped->len + 1);
}

const char *wire_string(Wire *wire, Bytes message, uint32_t tag) {
    return wire_text(wire, wire_bytes(wire, message, tag));
}

size_t wire_count(Wire *wire, Bytes message, uint32_t tag) {
    size_t count = 0;
    for (FieldCursor cursor = cursor_on(wire, message, tag); cursor_next(&cursor);)
        count++;
    return count;
}

void *wire_list(Wire *wire, Bytes message, uint32_t tag, WireReader *read, size_t item_size,
                int *count) {
    enum { MAX_ITEMS = 1 << 22 };
    size_t wanted = wire_count(wire, message, tag);
    *count = 0;
    if (wanted > MAX_ITEMS)
        give_up(wire, "one of its lists has more than four million entries");
    if (wanted && wire->depth == MAX_MESSAGE_DEPTH)
        give_up(wire, "its graphs nest too deep");
    if (!wanted || wire->broken)
        return NULL;
    char *items = arena_allocate(wire->arena, wanted * item_size);
    wire->depth++;
    for (FieldCursor cursor = cursor_on(wire, message, tag);
         cursor_next(&cursor) && cursor_holds(&cursor, PB_WT_STRING);)
        read(wire, cursor.bytes, items + (size_t)(*count)++ * item_size);
    wire->depth--;
    return items;
}

size_t wire_numbers(Wire *wire, Bytes message, uint32_t tag, WireNumber encoding, void *items,
                    size_t item_size) {
    pb_wire_type_t type = encoding == WIRE_VARINT
                              ? PB_WT_VARINT
                              : (encoding == WIRE_FIXED32 ? PB_WT_32BIT : PB_WT_64BIT);
    size_t count = 0;
    for (FieldCursor cursor = cursor_on(wire, message, tag); cursor_next(&cursor);) {
        bool packed = cursor.type == PB_WT_STRING;
        if (!packed && cursor_holds(&cursor, type) && items)
            memcpy((char *)items + count * item_size, &cursor.number, item_size);
        count += !packed;
        Bytes numbers = packed ? cursor.bytes : (Bytes){0};
        replica_fill(wire->replica, numbers.data, numbers.size);
        FieldCursor run = cursor_on(wire, numbers, tag);
        for (run.type = type; run.stream.bytes_left; count++) {
            if (!read_payload(&run))
                return give_up(wire, "a list of numbers is cut short");
            if (items)
                memcpy((char *)items + count * item_size, &run.number, item_size);
        }
    }
    return count;
}

Bytes wire_packed(Wire *wire, Bytes message, uint32_t tag) {
    FieldCursor cursor = cursor_on(wire, message, tag);
    if (!cursor_next(&cursor) || cursor.type != PB_WT_STRING)
        return (Bytes){0};
    Bytes packed = cursor.bytes;
    return cursor_next(&cursor) ? (Bytes){0} : packed;
}

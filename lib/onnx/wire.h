/* Protocol Buffers' wire format, read in place. */
#ifndef DP_ONNX_WIRE_H
#define DP_ONNX_WIRE_H

#include "support/arena.h"
#include "support/replica.h"

#include <stdbool.h>
#include <stdint.h>

/* An encoded message, or the contents of a string. `data` is NULL for a field that is absent. */
typedef struct {
    const uint8_t *data;
    size_t size;
} Bytes;

/* Once it is broken, every field is absent. */
typedef struct {
    Arena *arena;
    Replica *replica;   /* what the messages lie in, or NULL if they are all in memory */
    const char *broken; /* why, or NULL */
    int depth;
} Wire;

/* Each of these finds the last field of `message` that has that tag. */
Bytes wire_bytes(Wire *wire, Bytes message, uint32_t tag);
int64_t wire_integer(Wire *wire, Bytes message, uint32_t tag, int64_t fallback);

/* A copy that ends in a NUL, and is valid UTF-8. Empty if the field is absent. */
const char *wire_string(Wire *wire, Bytes message, uint32_t tag);
const char *wire_text(Wire *wire, Bytes text);

size_t wire_count(Wire *wire, Bytes message, uint32_t tag);

/* Reads each message with that tag into an item of a new array. Refuses deep nesting. */
typedef void WireReader(Wire *wire, Bytes message, void *item);
void *wire_list(Wire *wire, Bytes message, uint32_t tag, WireReader *read, size_t item_size,
                int *count);

typedef enum { WIRE_VARINT = 0, WIRE_FIXED32 = 4, WIRE_FIXED64 = 8 } WireNumber;

/* Counts a repeated number, packed or not. Unless `items` is NULL, also stores the low `item_size`
 * bytes of each there. */
size_t wire_numbers(Wire *wire, Bytes message, uint32_t tag, WireNumber encoding, void *items,
                    size_t item_size);

/* The encoded numbers, if they are packed in one piece. */
Bytes wire_packed(Wire *wire, Bytes message, uint32_t tag);

#endif

#include "ir/text/array_blob.h"

#include <string.h>

#define ARRAY_MAGIC UINT64_C(0xDD5E40F096B4A13F)

/* Then come the dimensions and the number of bytes, each an int64, and then the elements. */
typedef struct {
    uint64_t magic;
    uint64_t reserved;
    int32_t device_kind;
    int32_t device_index;
    uint32_t rank;
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
} BlobHeader;

enum { CODE_SIGNED, CODE_UNSIGNED, CODE_FLOAT, CODE_BFLOAT = 4, CODE_BOOL = 6 };

static bool header_dtype(const BlobHeader *header, DpDType *dtype) {
    static const DTypeClass CLASSES[] = {
        [CODE_SIGNED] = DTYPE_SIGNED, [CODE_UNSIGNED] = DTYPE_UNSIGNED, [CODE_FLOAT] = DTYPE_FLOAT};
    if (header->lanes != 1)
        return false;
    if (header->code == CODE_BOOL || (header->code == CODE_UNSIGNED && header->bits == 1))
        return dtype_find(DTYPE_BOOL, 1, dtype);
    if (header->code == CODE_BFLOAT) {
        *dtype = DP_BFLOAT16;
        return header->bits == dtype_bits(*dtype);
    }
    return header->code <= CODE_FLOAT && header->bits % 8 == 0 &&
           dtype_find(CLASSES[header->code], header->bits / 8, dtype);
}

const char *array_blob_decode(Store *store, const char *base64, Constant *constant) {
    size_t length = strlen(base64);
    guchar *raw = g_try_malloc(length / 4 * 3 + 3);
    if (!raw)
        return "there is no room for its data";
    gsize size = g_base64_decode_step(base64, length, raw, &(gint){0}, &(guint){0});
    g_autoptr(GBytes) blob = g_bytes_new_take(raw, size);
    BlobHeader header;
    if (size < sizeof header)
        return "its data is cut short";
    memcpy(&header, raw, sizeof header);
    DpDType dtype = DP_BOOL;
    if (header.magic != ARRAY_MAGIC)
        return "its data is not an array";
    if (!header_dtype(&header, &dtype))
        return "its element type is not supported";
    if (header.rank > DP_MAX_RANK)
        return "it has too many dimensions";

    int64_t dims[DP_MAX_RANK];
    size_t start = sizeof header + (header.rank + 1) * sizeof(int64_t);
    size_t bytes = 0;
    if (size < start)
        return "its data is cut short";
    memcpy(dims, raw + sizeof header, header.rank * sizeof(int64_t));
    if (!tensor_byte_count(dtype, header.rank, dims, &bytes) || bytes != size - start)
        return "its data does not fit its shape";
    *constant = (Constant){.type = type_static_tensor(store, dtype, header.rank, dims),
                           .data = g_bytes_new_from_bytes(blob, start, bytes)};
    return NULL;
}

typedef struct {
    GString *out;
    gint state;
    gint saved;
} Encoder;

/* Straight into the text, since the weights of a model are most of it. NULL ends it. */
static void encode(Encoder *encoder, const void *data, size_t size) {
    GString *out = encoder->out;
    size_t length = out->len;
    g_string_set_size(out, length + (size / 3 + 2) * 4);
    length +=
        data ? g_base64_encode_step(data, size, FALSE, out->str + length, &encoder->state,
                                    &encoder->saved)
             : g_base64_encode_close(FALSE, out->str + length, &encoder->state, &encoder->saved);
    g_string_truncate(out, length);
}

bool array_blob_append(GString *out, const Store *store, const Constant *constant) {
    static const uint8_t CODES[] = {[DTYPE_BOOL] = CODE_UNSIGNED,
                                    [DTYPE_SIGNED] = CODE_SIGNED,
                                    [DTYPE_UNSIGNED] = CODE_UNSIGNED,
                                    [DTYPE_FLOAT] = CODE_FLOAT};
    const Type *type = constant->type;
    BlobHeader header = {.magic = ARRAY_MAGIC,
                         .device_kind = DEVICE_CPU,
                         .rank = type->count,
                         .code = type->dtype == DP_BFLOAT16 ? CODE_BFLOAT
                                                            : CODES[dtype_class(type->dtype)],
                         .bits = (uint8_t)(type->dtype == DP_BOOL ? 1 : dtype_bits(type->dtype)),
                         .lanes = 1};
    gsize bytes = g_bytes_get_size(constant->data);
    Encoder encoder = {.out = out};
    encode(&encoder, &header, sizeof header);
    for (uint32_t axis = 0; axis <= type->count; axis++) {
        int64_t number = axis < type->count ? type_dim(type, axis) : (int64_t)bytes;
        encode(&encoder, &number, sizeof number);
    }
    g_auto(Pieces) pieces = pieces_of(store->mappings, constant->data);
    while (pieces_next(&pieces, NULL))
        encode(&encoder, pieces.data, pieces.size);
    encode(&encoder, NULL, 0);
    return !pieces.failed;
}

#include "kernel/sizes/extent.h"

#include "ir/formula/scalar.h"

#include <string.h>

static size_t part_bytes(const Extent *extent) {
    return extent->count * (extent->dims ? sizeof *extent->dims : sizeof(Extent *));
}

static const void *parts_of(const Extent *extent) {
    return extent->dims ? (const void *)extent->dims : (const void *)extent->fields;
}

static guint hash_bytes(guint hash, const void *data, size_t size) {
    for (size_t i = 0; i < size; i++)
        hash = hash * 33 + ((const uint8_t *)data)[i];
    return hash;
}

static guint hash_extent(gconstpointer key) {
    const Extent *extent = key;
    guint hash = hash_bytes((guint)extent->size.bytes, parts_of(extent), part_bytes(extent));
    return hash_bytes(hash, extent->elements, extent->elements ? extent->size.bytes : 0);
}

static gboolean same_extent(gconstpointer first, gconstpointer second) {
    const Extent *a = first;
    const Extent *b = second;
    return a->kind == b->kind && a->dtype == b->dtype && a->count == b->count &&
           a->unknown_axes == b->unknown_axes && a->size.bytes == b->size.bytes &&
           a->size.estimated == b->size.estimated && !a->elements == !b->elements &&
           (!a->count || memcmp(parts_of(a), parts_of(b), part_bytes(a)) == 0) &&
           (!a->elements || memcmp(a->elements, b->elements, a->size.bytes) == 0);
}

void extents_init(Extents *extents, uint32_t unknown_size) {
    *extents = (Extents){.interned = g_hash_table_new(hash_extent, same_extent),
                         .of_type = g_hash_table_new(NULL, NULL),
                         .unknown_size = unknown_size};
}

void extents_clear(Extents *extents) {
    g_hash_table_unref(extents->of_type);
    g_hash_table_unref(extents->interned);
    arena_clear(&extents->arena);
}

static const Extent *intern(Extents *extents, Extent key) {
    Extent *extent = g_hash_table_lookup(extents->interned, &key);
    if (extent)
        return extent;
    extent = arena_copy(&extents->arena, &key, sizeof key);
    void *parts = arena_copy(&extents->arena, parts_of(&key), part_bytes(&key));
    if (key.dims)
        extent->dims = parts;
    else
        extent->fields = (const Extent *const *)parts;
    if (key.elements)
        extent->elements = arena_copy(&extents->arena, key.elements, key.size.bytes);
    g_hash_table_add(extents->interned, extent);
    return extent;
}

bool type_is_followed(const Type *type) {
    int64_t count = type_element_count(type);
    return count >= 0 && count <= MAX_KNOWN_ELEMENTS;
}

/* Returns `room` if inference has found all the elements, else NULL. */
static const void *inferred_elements(const Type *type, int64_t room[MAX_KNOWN_ELEMENTS]) {
    for (int64_t i = 0; i < type_element_count(type); i++) {
        if (!type->known || dtype_is_float(type->dtype) || !type->known[i] ||
            !expr_is_constant(type->known[i]))
            return NULL;
        scalar_store(type->dtype, room, (size_t)i,
                     scalar_of_integer(type->dtype, expr_value(type->known[i])));
    }
    return room;
}

const Extent *extent_of_tensor(Extents *extents, const Type *type, const int64_t *dims,
                               const void *elements) {
    int64_t own[DP_MAX_RANK];
    int64_t room[MAX_KNOWN_ELEMENTS];
    Extent key = {TYPE_TENSOR, type->dtype, type->count, .dims = own};
    if (type_is_followed(type))
        key.elements = elements ? elements : inferred_elements(type, room);
    for (uint32_t axis = 0; axis < type->count; axis++) {
        own[axis] = type_dim(type, axis);
        if (own[axis] != DP_UNKNOWN_SIZE)
            continue;
        own[axis] = dims ? CLAMP(dims[axis], 0, MAX_TENSOR_BYTES) : extents->unknown_size;
        key.unknown_axes |= 1U << axis;
    }
    size_t bytes = 0;
    bool fits = tensor_byte_count(type->dtype, type->count, own, &bytes);
    key.size = (ByteCount){fits ? bytes : MAX_TENSOR_BYTES, key.unknown_axes != 0};
    return intern(extents, key);
}

const Extent *extent_of_tuple(Extents *extents, uint32_t count, const Extent *const *fields) {
    Extent key = {TYPE_TUPLE, .count = count, .fields = fields};
    for (uint32_t i = 0; i < count; i++) {
        key.size.bytes = MIN(key.size.bytes + fields[i]->size.bytes, (uint64_t)MAX_TENSOR_BYTES);
        key.size.estimated |= fields[i]->size.estimated;
    }
    return intern(extents, key);
}

const Extent *extent_of_type(Extents *extents, const Type *type) {
    const Extent *extent = g_hash_table_lookup(extents->of_type, type);
    if (extent)
        return extent;
    if (type->kind == TYPE_TENSOR) {
        extent = extent_of_tensor(extents, type, NULL, NULL);
    } else if (type->kind == TYPE_TUPLE) {
        g_autofree const Extent **fields = g_new(const Extent *, type->count);
        for (uint32_t i = 0; i < type->count; i++)
            fields[i] = extent_of_type(extents, type->parts[i]);
        extent = extent_of_tuple(extents, type->count, fields);
    } else {
        extent = intern(extents,
                        (Extent){type->kind, .size = type_byte_count(type, extents->unknown_size)});
    }
    g_hash_table_insert(extents->of_type, (gpointer)type, (gpointer)extent);
    return extent;
}

const Extent *extent_forget_elements(Extents *extents, const Extent *extent) {
    Extent key = *extent;
    key.elements = NULL;
    if (extent->kind != TYPE_TUPLE)
        return extent->elements ? intern(extents, key) : extent;
    g_autofree const Extent **fields = g_new(const Extent *, extent->count);
    for (uint32_t i = 0; i < extent->count; i++)
        fields[i] = extent_forget_elements(extents, extent->fields[i]);
    return extent_of_tuple(extents, extent->count, fields);
}

const Extent *extent_join(Extents *extents, const Type *type, const Extent *a, const Extent *b) {
    /* A generic function's parameter holds whatever it is given. */
    if (type->kind == TYPE_PARAMETER)
        return a->size.bytes >= b->size.bytes ? a : b;
    bool fits = a->kind == type->kind && b->kind == type->kind && a->count == type->count &&
                b->count == type->count;
    if (fits && type->kind == TYPE_TENSOR) {
        int64_t dims[DP_MAX_RANK];
        for (uint32_t axis = 0; axis < type->count; axis++)
            dims[axis] = MAX(a->dims[axis], b->dims[axis]);
        bool keeps = a == b && a->dtype == type->dtype && !a->unknown_axes &&
                     a->size.bytes == extent_of_type(extents, type)->size.bytes;
        return extent_of_tensor(extents, type, dims, keeps ? a->elements : NULL);
    }
    if (!fits || type->kind != TYPE_TUPLE)
        return extent_of_type(extents, type);
    g_autofree const Extent **fields = g_new(const Extent *, type->count);
    for (uint32_t i = 0; i < type->count; i++)
        fields[i] = extent_join(extents, type->parts[i], a->fields[i], b->fields[i]);
    return extent_of_tuple(extents, type->count, fields);
}

const Extent *extent_extrapolate(Extents *extents, const Type *type, const Extent *before,
                                 const Extent *after, double steps) {
    if (type->kind == TYPE_TENSOR) {
        int64_t dims[DP_MAX_RANK];
        for (uint32_t axis = 0; axis < type->count; axis++) {
            double growth = (double)(after->dims[axis] - before->dims[axis]) * steps;
            dims[axis] = after->dims[axis] + (int64_t)MIN(growth, (double)MAX_TENSOR_BYTES);
        }
        return extent_of_tensor(extents, type, dims, NULL);
    }
    if (type->kind != TYPE_TUPLE)
        return after;
    g_autofree const Extent **fields = g_new(const Extent *, type->count);
    for (uint32_t i = 0; i < type->count; i++)
        fields[i] =
            extent_extrapolate(extents, type->parts[i], before->fields[i], after->fields[i], steps);
    return extent_of_tuple(extents, type->count, fields);
}

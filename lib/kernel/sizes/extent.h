/* A type with a number for each of its dimensions. Extents are interned, like types. */
#ifndef DP_KERNEL_SIZES_EXTENT_H
#define DP_KERNEL_SIZES_EXTENT_H

#include "ir/formula/known.h"
#include "ir/types/type.h"

typedef struct Extent {
    TypeKind kind;
    DpDType dtype;
    uint32_t count;        /* of a tensor's `dims`, or of a tuple's `fields`; else 0 */
    uint32_t unknown_axes; /* bit k: the program learns dimension k only when it runs */
    const int64_t *dims;
    const struct Extent *const *fields;
    const void *elements; /* NULL unless they are followed */
    ByteCount size;
} Extent;

typedef struct {
    Arena arena;
    GHashTable *interned;
    GHashTable *of_type;
    uint32_t unknown_size;
} Extents;

void extents_init(Extents *extents, uint32_t unknown_size);
void extents_clear(Extents *extents);

/* `dims` stands in for those that `type` leaves unknown. `elements` may be NULL. */
const Extent *extent_of_tensor(Extents *extents, const Type *type, const int64_t *dims,
                               const void *elements);
const Extent *extent_of_tuple(Extents *extents, uint32_t count, const Extent *const *fields);

/* With the unknown size for all that is unknown. */
const Extent *extent_of_type(Extents *extents, const Type *type);

/* The same sizes, with no elements followed. */
const Extent *extent_forget_elements(Extents *extents, const Extent *extent);

/* The least extent of `type` that holds both. */
const Extent *extent_join(Extents *extents, const Type *type, const Extent *a, const Extent *b);

/* What comes of `steps` more steps like the one between these two extents of `type`. */
const Extent *extent_extrapolate(Extents *extents, const Type *type, const Extent *before,
                                 const Extent *after, double steps);

/* Whether it is a tensor that is small enough to be a shape, pads or scales. */
bool type_is_followed(const Type *type);

#endif

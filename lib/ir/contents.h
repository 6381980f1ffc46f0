/* A set of the bytes of constants, by which equal ones come to share theirs. */
#ifndef DP_IR_CONTENTS_H
#define DP_IR_CONTENTS_H

#include "ir/constant.h"

/* Most weights differ in a small sample, and are never read further. Those that a sample does not
 * tell apart, such as sparse masks, are hashed whole. */
typedef struct {
    const Mappings *mappings;
    GHashTable *by_sample; /* a sample's hash, to the first GBytes that had it */
    GHashTable *by_whole;  /* the hash of all the bytes, likewise, for those that came later */
} ContentSet;

ContentSet content_set_new(const Mappings *mappings);
void content_set_clear(ContentSet *set);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ContentSet, content_set_clear)

/* Makes a constant that has its data share that of an equal one in the set, or else adds it. */
void content_set_intern(ContentSet *set, Constant *constant);

#endif

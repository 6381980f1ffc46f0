/* A private copy of a mapped file that is filled a page at a time, on demand. A parser can keep
 * pointers into it and read them twice, whatever happens to the file, and what it skips takes
 * neither time nor memory. */
#ifndef DP_SUPPORT_REPLICA_H
#define DP_SUPPORT_REPLICA_H

#include "support/mappings.h"

typedef struct Replica Replica;

/* Borrows `mappings` and `file`, which is one of them. NULL if there is no room. */
Replica *replica_new(const Mappings *mappings, GBytes *file);
void replica_free(Replica *replica);

const uint8_t *replica_start(const Replica *replica);

/* Call before reading that part of it. Does nothing if `replica` is NULL. */
void replica_fill(Replica *replica, const uint8_t *part, size_t size);

#endif

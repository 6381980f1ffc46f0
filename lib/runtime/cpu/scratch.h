/* Memory that a library call needs only while it runs. There is one buffer for each caller at a
 * time, which grows to the largest need that the host's account can spare. Its user does the
 * locking. */
#ifndef DP_RUNTIME_CPU_SCRATCH_H
#define DP_RUNTIME_CPU_SCRATCH_H

#include "runtime/device/backend.h"

typedef struct {
    Address address;
    size_t size;
} Scratch;

typedef struct Scratches Scratches;

/* Borrows `backend`. All buffers must be back before they are freed. */
Scratches *scratches_new(Backend *backend);
void scratches_free(Scratches *scratches);

/* Never fails for no bytes, whose address may be 0. */
bool scratch_take(Scratches *scratches, size_t size, Scratch *scratch);
void scratch_give_back(Scratches *scratches, Scratch scratch);

#endif

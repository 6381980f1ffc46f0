#include "support/replica.h"

#include <sys/mman.h>

enum { PAGE = 4096 };

struct Replica {
    const Mappings *mappings;
    const uint8_t *file;
    uint8_t *copy;
    size_t size;
    bool filled[]; /* by page */
};

Replica *replica_new(const Mappings *mappings, GBytes *file) {
    size_t size = g_bytes_get_size(file);
    g_autofree Replica *replica = g_try_malloc0(sizeof *replica + (size / PAGE) + 1);
    void *copy = replica ? mmap(NULL, size, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                         : MAP_FAILED;
    if (copy == MAP_FAILED)
        return NULL;
    /* Otherwise the few bytes between two weights could take a huge page. */
    madvise(copy, size, MADV_NOHUGEPAGE);
    *replica = (Replica){mappings, g_bytes_get_data(file, NULL), copy, size};
    return g_steal_pointer(&replica);
}

void replica_free(Replica *replica) {
    munmap(replica->copy, replica->size);
    g_free(replica);
}

const uint8_t *replica_start(const Replica *replica) {
    return replica->copy;
}

void replica_fill(Replica *replica, const uint8_t *part, size_t size) {
    if (!replica || !size)
        return;
    size_t offset = (size_t)(part - replica->copy);
    size_t last = (offset + size - 1) / PAGE;
    for (size_t page = offset / PAGE; page <= last; page++) {
        size_t start = page * PAGE;
        while (page <= last && !replica->filled[page])
            replica->filled[page++] = true;
        if (page * PAGE > start)
            mappings_copy(replica->mappings, replica->copy + start, replica->file + start,
                          MIN(page * PAGE, replica->size) - start);
    }
}

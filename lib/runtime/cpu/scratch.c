#include "runtime/cpu/scratch.h"

struct Scratches {
    Backend *backend;
    GArray *idle; /* Scratch */
};

Scratches *scratches_new(Backend *backend) {
    Scratches *scratches = g_new(Scratches, 1);
    *scratches = (Scratches){backend, g_array_new(FALSE, FALSE, sizeof(Scratch))};
    return scratches;
}

void scratches_free(Scratches *scratches) {
    for (guint i = 0; i < scratches->idle->len; i++) {
        Scratch scratch = g_array_index(scratches->idle, Scratch, i);
        extra_release(scratches->backend, scratch.address, scratch.size);
    }
    g_array_unref(scratches->idle);
    g_free(scratches);
}

/* An eighth more than is needed, where that can be spared, so that rising sizes seldom grow it. */
static Scratch regrow(Backend *backend, Scratch old, size_t size) {
    extra_release(backend, old.address, old.size);
    size = MAX(size, MIN(size + (size / 8), account_spare(&backend->account)));
    return (Scratch){extra_allocate(backend, size, 0), size};
}

bool scratch_take(Scratches *scratches, size_t size, Scratch *scratch) {
    GArray *idle = scratches->idle;
    Scratch last = idle->len ? g_array_index(idle, Scratch, idle->len - 1) : (Scratch){0};
    if (size > last.size && size - last.size > account_spare(&scratches->backend->account))
        return false;
    g_array_set_size(idle, idle->len - (idle->len > 0));
    *scratch = size > last.size ? regrow(scratches->backend, last, size) : last;
    return scratch->address || !size;
}

void scratch_give_back(Scratches *scratches, Scratch scratch) {
    if (scratch.address)
        g_array_append_val(scratches->idle, scratch);
}

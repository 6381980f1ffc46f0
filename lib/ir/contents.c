#include "ir/contents.h"

enum { SAMPLED_RUNS = 16, SAMPLED_RUN_BYTES = 256, WHOLE_RUN_BYTES = 16 << 10 };

static GHashTable *bytes_by_hash_new(void) {
    return g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_bytes_unref);
}

ContentSet content_set_new(const Mappings *mappings) {
    return (ContentSet){mappings, bytes_by_hash_new(), bytes_by_hash_new()};
}

void content_set_clear(ContentSet *set) {
    g_hash_table_unref(set->by_whole);
    g_hash_table_unref(set->by_sample);
}

/* FNV-1a over words, of `run_bytes` in every `stride`. */
static uint64_t hash_runs(const ContentSet *set, GBytes *contents, size_t run_bytes,
                          size_t stride) {
    size_t size = 0;
    const char *bytes = g_bytes_get_data(contents, &size);
    uint64_t hash = size;
    for (size_t start = 0; start < size; start += stride) {
        uint32_t run[WHOLE_RUN_BYTES / sizeof(uint32_t)];
        size_t length = MIN(size - start, run_bytes);
        size_t words = (length + sizeof *run - 1) / sizeof *run;
        run[words - 1] = 0;
        mappings_copy(set->mappings, run, bytes + start, length);
        for (size_t i = 0; i < words; i++)
            hash = (hash ^ run[i]) * UINT64_C(0x100000001b3);
    }
    return hash;
}

/* The first bytes with that hash, which may be these, if they are equal. Else NULL. */
static GBytes *find_or_add(const ContentSet *set, GHashTable *table, uint64_t hash, GBytes *bytes) {
    GBytes *first = g_hash_table_lookup(table, GSIZE_TO_POINTER(hash));
    if (first)
        return mappings_equal(set->mappings, first, bytes) ? first : NULL;
    g_hash_table_insert(table, GSIZE_TO_POINTER(hash), g_bytes_ref(bytes));
    return bytes;
}

/* A small constant must stay in memory, even if a weight in a file has the same bytes. */
static bool would_leave_memory(const ContentSet *set, const Constant *constant, GBytes *equal) {
    return constant_small_data(constant) &&
           mappings_contain(set->mappings, g_bytes_get_data(equal, NULL));
}

void content_set_intern(ContentSet *set, Constant *constant) {
    GBytes *own = constant->data;
    size_t stride = MAX(g_bytes_get_size(own) / SAMPLED_RUNS, SAMPLED_RUN_BYTES);
    GBytes *equal =
        find_or_add(set, set->by_sample, hash_runs(set, own, SAMPLED_RUN_BYTES, stride), own);
    if (!equal)
        equal = find_or_add(set, set->by_whole,
                            hash_runs(set, own, WHOLE_RUN_BYTES, WHOLE_RUN_BYTES), own);
    if (equal && !would_leave_memory(set, constant, equal)) {
        constant->data = g_bytes_ref(equal);
        g_bytes_unref(own);
    }
}

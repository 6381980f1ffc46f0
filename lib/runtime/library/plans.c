#include "runtime/library/plans.h"

#include <string.h>

typedef struct {
    LibraryCall key;
    void *plan;
    GList link;
} CachedPlan;

struct Plans {
    GHashTable *entries; /* by key */
    GQueue ages;         /* latest first */
    GDestroyNotify free_plan;
};

static guint hash_library_call(gconstpointer call) {
    const int64_t *words = call;
    uint64_t hash = 0;
    for (int word = 0; word < CALL_WORDS; word++)
        hash = hash * 33 + (uint64_t)words[word];
    return (guint)(hash ^ hash >> 32);
}

static gboolean equal_library_calls(gconstpointer first, gconstpointer second) {
    return memcmp(first, second, sizeof(LibraryCall)) == 0;
}

static LibraryCall key_of(const LibraryCall *call) {
    LibraryCall key = *call;
    for (OperandRole role = 0; role < ROLE_COUNT; role++)
        key.tensors[role].argument = library_call_has(call, role);
    return key;
}

Plans *plans_new(GDestroyNotify free_plan) {
    Plans *plans = g_new(Plans, 1);
    *plans =
        (Plans){g_hash_table_new(hash_library_call, equal_library_calls), G_QUEUE_INIT, free_plan};
    return plans;
}

static void drop(Plans *plans, CachedPlan *entry) {
    g_queue_unlink(&plans->ages, &entry->link);
    g_hash_table_remove(plans->entries, &entry->key);
    if (entry->plan)
        plans->free_plan(entry->plan);
    g_free(entry);
}

void plans_free(Plans *plans) {
    while (plans->ages.length)
        drop(plans, g_queue_peek_tail(&plans->ages));
    g_hash_table_unref(plans->entries);
    g_free(plans);
}

bool plans_find(Plans *plans, const LibraryCall *call, void **plan) {
    LibraryCall key = key_of(call);
    CachedPlan *entry = g_hash_table_lookup(plans->entries, &key);
    if (!entry)
        return false;
    g_queue_unlink(&plans->ages, &entry->link);
    g_queue_push_head_link(&plans->ages, &entry->link);
    *plan = entry->plan;
    return true;
}

void plans_add(Plans *plans, const LibraryCall *call, void *plan) {
    LibraryCall key = key_of(call);
    CachedPlan *old = g_hash_table_lookup(plans->entries, &key);
    if (old || plans->ages.length == MOST_PLANS)
        drop(plans, old ? old : g_queue_peek_tail(&plans->ages));
    CachedPlan *entry = g_new(CachedPlan, 1);
    *entry = (CachedPlan){key, plan, {.data = entry}};
    g_hash_table_insert(plans->entries, &entry->key, entry);
    g_queue_push_head_link(&plans->ages, &entry->link);
}

/* Open addressing with linear probing, at most three quarters full. */
#include "ir/formula/expr.h"

static ExprMapEntry *entries_of(ExprMap *map) {
    return map->more ? map->more : map->first;
}

static uint32_t size_of(const ExprMap *map) {
    return map->more ? map->size : EXPR_MAP_FIRST_SIZE;
}

static ExprMapEntry *probe(ExprMapEntry *entries, uint32_t size, const Expr *key) {
    uint32_t slot = key->hash & (size - 1);
    while (entries[slot].key && entries[slot].key != key)
        slot = (slot + 1) & (size - 1);
    return &entries[slot];
}

static void grow(ExprMap *map) {
    uint32_t size = 4 * size_of(map);
    ExprMapEntry *more = g_new0(ExprMapEntry, size);
    for (const ExprMapEntry *entry = entries_of(map); entry < entries_of(map) + size_of(map);
         entry++)
        if (entry->key)
            *probe(more, size, entry->key) = *entry;
    g_free(map->more);
    map->more = more;
    map->size = size;
}

const Expr *expr_map_get(ExprMap *map, const Expr *key) {
    return probe(entries_of(map), size_of(map), key)->value;
}

void expr_map_set(ExprMap *map, const Expr *key, const Expr *value) {
    if (map->count >= size_of(map) / 4 * 3)
        grow(map);
    ExprMapEntry *entry = probe(entries_of(map), size_of(map), key);
    map->count += !entry->key;
    *entry = (ExprMapEntry){key, value};
}

void expr_map_clear(ExprMap *map) {
    g_free(map->more);
    *map = (ExprMap){0};
}

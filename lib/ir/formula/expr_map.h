/* A table from expressions to expressions, for one walk over them.
 *
 * Compiling makes millions of walks over a few dozen expressions each, where setting up a
 * GHashTable would take most of the time. This one starts out inside its owner, on the stack. */
#ifndef DP_IR_FORMULA_EXPR_MAP_H
#define DP_IR_FORMULA_EXPR_MAP_H

#include <glib.h>
#include <stdint.h>

typedef struct Expr Expr;

typedef struct {
    const Expr *key;
    const Expr *value;
} ExprMapEntry;

enum { EXPR_MAP_FIRST_SIZE = 32 };

/* All zeros is an empty table. */
typedef struct {
    uint32_t count;
    uint32_t size;      /* of `more` */
    ExprMapEntry *more; /* the entries, once `first` is too small */
    ExprMapEntry first[EXPR_MAP_FIRST_SIZE];
} ExprMap;

/* NULL if it is not a key. */
const Expr *expr_map_get(ExprMap *map, const Expr *key);
void expr_map_set(ExprMap *map, const Expr *key, const Expr *value);
void expr_map_clear(ExprMap *map);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ExprMap, expr_map_clear)

#endif

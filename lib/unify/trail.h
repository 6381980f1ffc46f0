/* Explanations for union-find. Path compression forgets why two domains are in one set, so the
 * unions are also kept as the edges of a graph, each with its reason. A breadth-first search of
 * that graph gives the shortest chain of reasons from a domain to a cause, such as a pin. */
#ifndef DP_UNIFY_TRAIL_H
#define DP_UNIFY_TRAIL_H

#include "unify/unifier.h"

/* One union that was asked for or implied. `kind` and `reason` are the caller's. */
typedef struct {
    DomainId from;
    DomainId to;
    uint64_t reason;
    uint8_t kind;
} Link;

typedef struct {
    const Link *links;
    uint32_t link_count;
    uint32_t domain_count;
    Groups ends; /* by domain: 2 * link for its `from`, and 2 * link + 1 for its `to` */
} Trail;

/* Borrows `links`. */
Trail trail_new(const Link *links, uint32_t link_count, uint32_t domain_count);
void trail_clear(Trail *trail);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Trail, trail_clear)

static inline DomainId link_other_end(const Link *link, DomainId end) {
    return link->from == end ? link->to : link->from;
}

typedef struct {
    uint32_t source; /* the nearest one, or NO_ID if none was reached */
    uint32_t link;   /* the first step towards it, or NO_ID at the source itself */
    uint32_t distance;
} Footprint;

/* A breadth-first search from many sources at once. */
typedef struct {
    const Trail *trail;
    Footprint *footprints; /* by domain */
    GArray *sources;       /* their domains, until they have spread */
} Search;

typedef bool LinkFilter(const Link *link, const void *data);

Search search_new(const Trail *trail);
void search_clear(Search *search);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Search, search_clear)

/* Does nothing, and returns false, if the domain is reached already. */
bool search_add_source(Search *search, DomainId domain, uint32_t source);

/* Spreads from the new sources, over the links that pass, to what is not reached yet. */
void search_spread(Search *search, LinkFilter *passes, const void *data);

#endif

/* Ascent in the dual of the linear relaxation, by passing messages. A hyperedge hands each member a
 * cost per device and deducts it from its own, which changes no placement's total. So the cheapest
 * choice of every node and every hyperedge, each by itself, sums to a bound whatever the messages
 * are.
 *
 * A hyperedge chooses its value's device, the dearest device that it copies to, and whether it is
 * narrow or wide. A wide hyperedge may have readers on all cheaper devices too, for the price of
 * the cheapest copy. That takes quadratic time where all sets of devices would take exponential,
 * and is exact for three devices or one reader. */
#include "planner/cost/bound.h"

#include <math.h>
#include <string.h>

enum { PASSES_PER_CHECK = 4 };

/* Passes go on while they close this part of the gap between two checks. */
static const double worthwhile = 0.08;

typedef struct {
    double narrow;
    double wide;
} Choice;

struct Bound {
    Instance *instance;
    uint32_t *turns;  /* by member of a hyperedge: how many earlier hyperedges its node is in */
    double *messages; /* by member of a hyperedge, then device */
    double *beliefs;  /* by node, then device: its time and its messages */
    /* Of the hyperedge at hand: */
    double *offers;  /* by member, then device: what the hyperedge pays for having it there */
    double *margins; /* by device: the hyperedge's least cost with one member there */
    uint32_t
        *ranks;     /* by the value's device: all devices from the cheapest copy up, itself first */
    Choice *totals; /* like `ranks`: the price of the copies and the readers' best offers */
};

Bound *bound_new(Instance *instance) {
    size_t pairs = instance_slot(instance, instance->device_count, 0);
    uint32_t widest = 0;
    for (uint32_t hyperedge = 0; hyperedge < instance->hyperedge_count; hyperedge++)
        widest = MAX(widest, instance->hyperedges[hyperedge].members.count);
    Bound *bound = g_new(Bound, 1);
    *bound = (Bound){
        .instance = instance,
        .turns = g_new(uint32_t, instance->member_count),
        .messages = g_new0(double, instance_slot(instance, instance->member_count, 0)),
        .beliefs = g_new(double, instance_slot(instance, instance->node_count, 0)),
        .offers = g_new(double, instance_slot(instance, widest, 0)),
        .margins = g_new(double, instance->device_count),
        .ranks = g_new(uint32_t, pairs),
        .totals = g_new(Choice, pairs),
    };
    g_autofree uint32_t *seen = g_new0(uint32_t, instance->node_count);
    for (uint32_t member = 0; member < instance->member_count; member++)
        bound->turns[member] = seen[instance->members[member]]++;
    return bound;
}

void bound_free(Bound *bound) {
    g_free(bound->turns);
    g_free(bound->messages);
    g_free(bound->beliefs);
    g_free(bound->offers);
    g_free(bound->margins);
    g_free(bound->ranks);
    g_free(bound->totals);
    g_free(bound);
}

static double least_of(const double *values, uint32_t count) {
    double least = INFINITY;
    for (uint32_t i = 0; i < count; i++)
        least = MIN(least, values[i]);
    return least;
}

static void rank_copies(Bound *bound, const Hyperedge *hyperedge) {
    uint32_t count = bound->instance->device_count;
    for (uint32_t home = 0; home < count; home++) {
        uint32_t *ranks = &bound->ranks[(size_t)home * count];
        Choice *totals = &bound->totals[(size_t)home * count];
        for (uint32_t i = 0, device = home; i < count;
             i++, device = device + 1 < count ? device + 1 : 0) {
            double price = instance_price(bound->instance, hyperedge, home, device);
            uint32_t rank = i;
            for (; rank && totals[rank - 1].narrow > price; rank--) {
                totals[rank] = totals[rank - 1];
                ranks[rank] = ranks[rank - 1];
            }
            totals[rank].narrow = price;
            ranks[rank] = device;
        }
        for (uint32_t rank = 0; rank < count; rank++)
            totals[rank].wide = totals[rank].narrow + totals[1].narrow;
    }
}

/* Adds a reader's best offers to the totals, or takes them out with a `sign` of -1. A choice that
 * has no device for the reader stays infinite. */
static void count_reader(Bound *bound, const double *offers, double sign) {
    uint32_t count = bound->instance->device_count;
    const uint32_t *rank = bound->ranks;
    Choice *total = bound->totals;
    for (uint32_t home = 0; home < count; home++) {
        double wide = INFINITY;
        for (uint32_t i = 0; i < count; i++, rank++, total++) {
            double narrow = MIN(offers[home], offers[*rank]);
            wide = MIN(wide, narrow);
            total->narrow += narrow < INFINITY ? sign * narrow : narrow;
            total->wide += wide < INFINITY ? sign * wide : wide;
        }
    }
    bound->instance->work += (uint64_t)count * count;
}

static void open_hyperedge(Bound *bound, const Hyperedge *hyperedge) {
    rank_copies(bound, hyperedge);
    for (uint32_t i = 1; i < hyperedge->members.count; i++)
        count_reader(bound, &bound->offers[instance_slot(bound->instance, i, 0)], 1);
}

static void find_value_margins(Bound *bound) {
    uint32_t count = bound->instance->device_count;
    const Choice *total = bound->totals;
    for (uint32_t home = 0; home < count; home++) {
        double least = INFINITY;
        for (uint32_t i = 0; i < count; i++, total++)
            least = MIN(least, MIN(total->narrow, total->wide));
        bound->margins[home] = least + bound->offers[home];
    }
}

/* The reader is not in the totals. */
static void find_reader_margins(Bound *bound, const double *offers) {
    uint32_t count = bound->instance->device_count;
    double *margins = bound->margins;
    for (uint32_t device = 0; device < count; device++)
        margins[device] = INFINITY;
    for (uint32_t home = 0; home < count; home++) {
        const uint32_t *ranks = &bound->ranks[(size_t)home * count];
        const Choice *totals = &bound->totals[(size_t)home * count];
        double wide = INFINITY;
        for (uint32_t rank = count; rank-- > 0;) {
            wide = MIN(wide, totals[rank].wide);
            double least = MIN(wide, totals[rank].narrow) + bound->offers[home];
            margins[ranks[rank]] = MIN(margins[ranks[rank]], least);
            margins[home] = MIN(margins[home], least);
        }
    }
    for (uint32_t device = 0; device < count; device++)
        margins[device] += offers[device];
}

/* Hands a member a part of what the hyperedge knows about it. */
static void hand_back(Bound *bound, uint32_t member, double part) {
    const Instance *instance = bound->instance;
    double *offers = &bound->offers[instance_slot(instance, member, 0)];
    if (member) {
        count_reader(bound, offers, -1);
        find_reader_margins(bound, offers);
    } else {
        find_value_margins(bound);
    }
    double least = least_of(bound->margins, instance->device_count);
    for (uint32_t device = 0; device < instance->device_count; device++)
        if (bound->margins[device] < INFINITY)
            offers[device] -= part * (bound->margins[device] - least);
    if (member)
        count_reader(bound, offers, 1);
}

/* The part of a node's belief that a hyperedge takes: an even one among the hyperedges yet to come.
 */
static double part_for(const Bound *bound, uint32_t member, bool backwards) {
    const uint32_t *start = &bound->instance->hyperedges_of.start[bound->instance->members[member]];
    return 1.0 /
           (backwards ? bound->turns[member] + 1 : start[1] - start[0] - bound->turns[member]);
}

/* The hyperedge takes in what its members believe, and hands it on in the direction of the pass.
 * Along a chain that is dynamic programming, and one pass is exact. */
static void pass_messages(Bound *bound, uint32_t index, bool backwards) {
    const Instance *instance = bound->instance;
    const Hyperedge *hyperedge = &instance->hyperedges[index];
    uint32_t count = hyperedge->members.count;
    const uint32_t *members = &instance->members[hyperedge->members.first];
    double *messages = &bound->messages[instance_slot(instance, hyperedge->members.first, 0)];
    for (uint32_t i = 0, slot = 0; i < count; i++) {
        const double *beliefs = &bound->beliefs[instance_slot(instance, members[i], 0)];
        double part = part_for(bound, hyperedge->members.first + i, backwards);
        for (uint32_t device = 0; device < instance->device_count; device++, slot++)
            bound->offers[slot] = (part * beliefs[device]) - messages[slot];
    }
    open_hyperedge(bound, hyperedge);
    if (backwards)
        hand_back(bound, 0, 1);
    for (uint32_t i = 1; !backwards && i < count; i++)
        hand_back(bound, i, 1.0 / (count - i));
    for (uint32_t i = 0, slot = 0; i < count; i++) {
        double *beliefs = &bound->beliefs[instance_slot(instance, members[i], 0)];
        for (uint32_t device = 0; device < instance->device_count; device++, slot++) {
            double message = beliefs[device] < INFINITY ? -bound->offers[slot] : 0;
            beliefs[device] += message - messages[slot];
            messages[slot] = message;
        }
    }
}

static double rounded_down(double term) {
    return term - (ROUNDING_MARGIN * fabs(term));
}

/* The least that a hyperedge pays: anywhere, or with its members where `where` has them. */
static double hyperedge_floor(Bound *bound, const Hyperedge *hyperedge, const uint32_t *where) {
    const Instance *instance = bound->instance;
    const double *messages = &bound->messages[instance_slot(instance, hyperedge->members.first, 0)];
    for (uint32_t i = 0, slot = 0; i < hyperedge->members.count; i++) {
        uint32_t node = instance->members[hyperedge->members.first + i];
        for (uint32_t device = 0; device < instance->device_count; device++, slot++) {
            bool allowed = where ? where[node] == device
                                 : bound->beliefs[instance_slot(instance, node, device)] < INFINITY;
            bound->offers[slot] = allowed ? rounded_down(-messages[slot]) : INFINITY;
        }
    }
    open_hyperedge(bound, hyperedge);
    find_value_margins(bound);
    return least_of(bound->margins, instance->device_count);
}

/* Sums the beliefs afresh, so that the bound owes nothing to the rounding of earlier passes. */
static double evaluate(Bound *bound, const double *times) {
    const Instance *instance = bound->instance;
    uint32_t count = instance->device_count;
    memcpy(bound->beliefs, times, instance_slot(instance, instance->node_count, 0) * sizeof *times);
    for (uint32_t member = 0; member < instance->member_count; member++)
        for (uint32_t device = 0; device < count; device++)
            bound->beliefs[instance_slot(instance, instance->members[member], device)] +=
                rounded_down(bound->messages[instance_slot(instance, member, device)]);
    double sum = 0;
    for (uint32_t node = 0; node < instance->node_count; node++)
        sum += rounded_down(least_of(&bound->beliefs[instance_slot(instance, node, 0)], count));
    for (uint32_t hyperedge = 0; hyperedge < instance->hyperedge_count; hyperedge++)
        sum += rounded_down(hyperedge_floor(bound, &instance->hyperedges[hyperedge], NULL));
    return sum;
}

double bound_raise(Bound *bound, const double *times, double enough, uint64_t effort) {
    Instance *instance = bound->instance;
    uint64_t limit = instance->work + effort;
    double value = evaluate(bound, times);
    for (bool gaining = true; gaining && value < enough && instance->work < limit;) {
        for (uint32_t pass = 0; pass < PASSES_PER_CHECK; pass++)
            for (uint32_t i = 0; i < instance->hyperedge_count; i++)
                pass_messages(bound, pass % 2 ? instance->hyperedge_count - 1 - i : i, pass % 2);
        double before = value;
        value = evaluate(bound, times);
        gaining = value - before > worthwhile * (enough - value);
    }
    return value;
}

void bound_suggest(const Bound *bound, uint32_t *where) {
    for (uint32_t node = 0; node < bound->instance->node_count; node++) {
        const double *beliefs = &bound->beliefs[instance_slot(bound->instance, node, 0)];
        where[node] = 0;
        for (uint32_t device = 1; device < bound->instance->device_count; device++)
            where[node] = beliefs[device] < beliefs[where[node]] ? device : where[node];
    }
}

void bound_blame(Bound *bound, const uint32_t *where, double *blame) {
    const Instance *instance = bound->instance;
    for (uint32_t node = 0; node < instance->node_count; node++) {
        const double *beliefs = &bound->beliefs[instance_slot(instance, node, 0)];
        blame[node] += beliefs[where[node]] - least_of(beliefs, instance->device_count);
    }
    for (uint32_t index = 0; index < instance->hyperedge_count; index++) {
        const Hyperedge *hyperedge = &instance->hyperedges[index];
        double slack =
            hyperedge_floor(bound, hyperedge, where) - hyperedge_floor(bound, hyperedge, NULL);
        for (uint32_t i = 0; i < hyperedge->members.count; i++)
            blame[instance->members[hyperedge->members.first + i]] += slack;
    }
}

/* Greedy by size, made symbolic.
 *
 * Two temporaries interfere if they are live at the same step. At typical sizes each, largest
 * first, takes the lowest gap between those that it interferes with. That fixes only which of two
 * lies above the other. The real offset of a temporary is then the highest end of those below it,
 * as an expression of the program's sizes, so one layout serves every shape. */
#include "kernel/offsets.h"

#include "ir/formula/algebra.h"
#include "ir/formula/sizes.h"
#include "support/ids.h"

#include <math.h>

/* So many sizes that cannot be compared are kept apart, in case a later one makes them needless. */
enum { MOST_CANDIDATES = 8 };

typedef struct {
    Temporary *temporary;
    GPtrArray *neighbours; /* the slots that it interferes with */
    double bytes;          /* these two are at the typical sizes */
    double offset;         /* negative until it has one */
    const Expr *end;
    bool is_covered; /* another lies above it */
} Slot;

static void find_neighbours(Slot *slots, uint32_t count) {
    g_autoptr(GPtrArray) live = g_ptr_array_new();
    for (Slot *slot = slots; slot < slots + count; slot++) {
        for (guint i = live->len; i-- > 0;) {
            Slot *other = live->pdata[i];
            if (other->temporary->last < slot->temporary->first) {
                g_ptr_array_remove_index_fast(live, i);
                continue;
            }
            g_ptr_array_add(slot->neighbours, other);
            g_ptr_array_add(other->neighbours, slot);
        }
        g_ptr_array_add(live, slot);
    }
}

static gint largest_first(gconstpointer first, gconstpointer second) {
    const Slot *a = *(Slot *const *)first;
    const Slot *b = *(Slot *const *)second;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

static gint lowest_first(gconstpointer first, gconstpointer second) {
    const Slot *a = *(Slot *const *)first;
    const Slot *b = *(Slot *const *)second;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static void take_lowest_gap(Slot *slot) {
    g_ptr_array_sort(slot->neighbours, lowest_first);
    double offset = 0;
    for (guint i = 0; i < slot->neighbours->len; i++) {
        const Slot *other = slot->neighbours->pdata[i];
        if (other->offset >= offset + slot->bytes)
            break;
        if (other->offset >= 0)
            offset = fmax(offset, other->offset + other->bytes);
    }
    slot->offset = offset;
}

/* The greatest of several sizes, without those that are sure to be no greater than another. */
typedef struct {
    const Expr *candidates[MOST_CANDIDATES];
    int count;
} Greatest;

static const Expr *greatest_value(const Greatest *greatest, ExprPool *pool) {
    const Expr *value = greatest->count ? greatest->candidates[0] : expr_size(pool, 0);
    for (int i = 1; i < greatest->count; i++)
        value = maximum(value, greatest->candidates[i]);
    return value;
}

static void greatest_offer(Greatest *greatest, const Expr *size) {
    for (int i = greatest->count; i-- > 0;) {
        const Expr *larger = maximum(greatest->candidates[i], size);
        if (larger == greatest->candidates[i])
            return;
        if (larger == size)
            greatest->candidates[i] = greatest->candidates[--greatest->count];
    }
    if (greatest->count == MOST_CANDIDATES)
        *greatest = (Greatest){{greatest_value(greatest, size->pool)}, 1};
    greatest->candidates[greatest->count++] = size;
}

static bool interfere(const Slot *a, const Slot *b) {
    return a->temporary->first <= b->temporary->last && b->temporary->first <= a->temporary->last;
}

static const Expr *aligned(const Expr *bytes) {
    const Expr *unit = int_like(bytes, TENSOR_ALIGNMENT);
    return size_cancel(bytes, unit) ? bytes : times(ceil_divide(bytes, unit), unit);
}

/* Those below it have their ends by now. One that is also below a higher one adds nothing. */
static void rest_on_neighbours(Slot *slot, GPtrArray *supports) {
    g_ptr_array_sort(slot->neighbours, lowest_first);
    g_ptr_array_set_size(supports, 0);
    Greatest floor = {0};
    for (guint i = slot->neighbours->len; i-- > 0;) {
        Slot *below = slot->neighbours->pdata[i];
        if (!below->end)
            continue;
        below->is_covered = true;
        bool supports_it = true;
        for (guint k = 0; supports_it && k < supports->len; k++)
            supports_it = !interfere(below, supports->pdata[k]);
        if (supports_it) {
            g_ptr_array_add(supports, below);
            greatest_offer(&floor, below->end);
        }
    }
    Temporary *temporary = slot->temporary;
    temporary->offset = greatest_value(&floor, temporary->bytes->pool);
    slot->end = plus(temporary->offset, aligned(temporary->bytes));
}

const Expr *offsets_assign(Temporary *temporaries, uint32_t count, Ranges *typical) {
    g_autofree Slot *slots = g_new(Slot, count);
    g_autoptr(GPtrArray) order = g_ptr_array_sized_new(count);
    for (uint32_t i = 0; i < count; i++) {
        uint64_t bytes = (uint64_t)ranges_most(typical, NULL, temporaries[i].bytes);
        slots[i] = (Slot){&temporaries[i], g_ptr_array_new(), (double)tensor_storage_bytes(bytes),
                          .offset = -1};
        g_ptr_array_add(order, &slots[i]);
    }
    find_neighbours(slots, count);
    g_ptr_array_sort(order, largest_first);
    for (uint32_t i = 0; i < count; i++)
        take_lowest_gap(order->pdata[i]);

    g_ptr_array_sort(order, lowest_first);
    g_autoptr(GPtrArray) supports = g_ptr_array_new();
    for (uint32_t i = 0; i < count; i++)
        rest_on_neighbours(order->pdata[i], supports);
    Greatest top = {0};
    for (uint32_t i = 0; i < count; i++) {
        if (!slots[i].is_covered)
            greatest_offer(&top, slots[i].end);
        g_ptr_array_unref(slots[i].neighbours);
    }
    return greatest_value(&top, temporaries->bytes->pool);
}

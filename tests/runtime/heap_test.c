/* A heap in host memory, under random use. Each block is filled with a byte of its own. */
#include "runtime/device/heap.h"

#include <criterion/criterion.h>

enum { UNITS = 200, MOST_UNITS = 30, SLOTS = 24, STEPS = 20000 };

static unsigned char memory[UNITS * TENSOR_ALIGNMENT];
static const int OWNER;

typedef struct {
    PoolBlock *block;
    Address address;
    Address first_address;
} Slot;

static bool move(G_GNUC_UNUSED const void *device, Address to, Address from, size_t size,
                 G_GNUC_UNUSED DpDiagnostics *diagnostics) {
    memmove(address_pointer(to), address_pointer(from), size);
    return true;
}

static void fill(Heap *heap, Slot *slot, size_t size, int mark, bool movable) {
    slot->block = heap_take(heap, size);
    if (!slot->block && heap_compact(heap, size, (HeapCompaction){&OWNER, move, NULL}, NULL))
        slot->block = heap_take(heap, size);
    if (!slot->block)
        return;
    slot->first_address = slot->address = slot->block->address;
    slot->block->user = &slot->address;
    slot->block->owner = movable ? &OWNER : NULL;
    memset(address_pointer(slot->address), mark, size);
}

static void empty(Heap *heap, Slot *slot, int mark) {
    const unsigned char *bytes = address_pointer(slot->address);
    for (size_t i = 0; i < slot->block->size; i++)
        if (bytes[i] != mark)
            cr_assert_fail("block %d was overwritten", mark);
    if (!slot->block->owner && slot->address != slot->first_address)
        cr_assert_fail("block %d has no owner, and was moved", mark);
    heap_give_back(g_steal_pointer(&slot->block));
    heap_release(heap);
}

/* Returns how many requests were refused although their bytes were free. */
static int churn(int fixed_slots) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    PoolBlock whole = {.address = address_of(memory)};
    Heap *heap = heap_new(sizeof memory);
    heap_set_memory(heap, &whole);
    Slot slots[SLOTS] = {0};
    int refused = 0;
    for (int step = 0; step < STEPS; step++) {
        int index = g_rand_int_range(random, 0, SLOTS);
        size_t size = (size_t)g_rand_int_range(random, 0, MOST_UNITS) * TENSOR_ALIGNMENT;
        if (slots[index].block) {
            empty(heap, &slots[index], index);
            continue;
        }
        fill(heap, &slots[index], size, index, index >= fixed_slots);
        refused += !slots[index].block && size <= heap->free_bytes;
    }
    for (int index = 0; index < SLOTS; index++)
        if (slots[index].block)
            empty(heap, &slots[index], index);
    cr_expect_eq(heap->parts.length, 1);
    cr_expect_eq(heap_release(heap), &whole);
    return refused;
}

Test(heap, every_free_byte_can_be_had_if_all_blocks_may_move) {
    cr_expect_eq(churn(0), 0);
}

Test(heap, compaction_goes_around_blocks_that_may_not_move) {
    cr_expect_lt(churn(SLOTS / 4), churn(SLOTS));
}

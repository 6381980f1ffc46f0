#include "runtime/vm/site_memory.h"

/* From this many times its peak, a program can leave its tensors to the pool, and sets aside so
 * many times the peak for that. */
enum { AMPLE_PEAKS = 8, POOLED_PEAKS = 2 };

static size_t less(size_t bytes, size_t part) {
    return bytes - MIN(bytes, part);
}

void memory_plan_add(MemoryPlan *sum, MemoryPlan device) {
    sum->budget = sum->budget ? sum->budget : device.budget;
    sum->peak = bytes_add(sum->peak, device.peak);
    sum->arguments = bytes_add(sum->arguments, device.arguments);
}

static Heap *add_heap(const Processor *processor, size_t size, bool shared) {
    return size ? pool_add_heap(processor->pools[MEMORY_DEVICE], size, shared) : NULL;
}

size_t site_memory_constant_bytes(const SiteMemory *memory) {
    size_t sum = 0;
    for (ConstantGroup group = 0; group < CONSTANT_GROUPS; group++)
        sum += memory->constant_bytes[group];
    return sum;
}

/* Returns the share of the budget that is for tensors. An unknown peak may be all of it. */
static size_t provide_for_tensors(SiteMemory *memory) {
    const MemoryPlan *plan = &memory->plan;
    size_t peak = MIN(plan->peak, plan->budget);
    if (!peak)
        return plan->budget;
    if (peak <= plan->budget / AMPLE_PEAKS)
        return POOLED_PEAKS * peak;
    size_t live_bytes = less(peak, site_memory_constant_bytes(memory));
    size_t argument_bytes = MIN(live_bytes, plan->arguments);
    size_t run_bytes = live_bytes - argument_bytes;
    memory->run_heap = add_heap(memory->processor, run_bytes, false);
    memory->argument_heap = add_heap(memory->processor, argument_bytes, true);

    const size_t allocations[] = {run_bytes, argument_bytes,
                                  memory->constant_bytes[CONSTANTS_SMALL],
                                  memory->constant_bytes[CONSTANTS_LARGE]};
    size_t share = peak;
    for (size_t i = 0; i < G_N_ELEMENTS(allocations); i++)
        share += account_rounding(&memory->processor->backend->account, allocations[i]);
    return share;
}

void site_memory_claim(SiteMemory *memory, Processor *processor) {
    size_t budget = memory->plan.budget;
    size_t borrowed = memory->constant_bytes[CONSTANTS_BORROWED];
    memory->processor = processor;
    memory->claim = (MemoryClaim){.budget = SIZE_MAX};
    if (budget && budget <= MAX_TENSOR_BYTES)
        memory->claim =
            (MemoryClaim){less(budget, borrowed), less(provide_for_tensors(memory), borrowed)};
    account_add_claim(&processor->backend->account, memory->claim);
}

void site_memory_clear(SiteMemory *memory) {
    if (!memory->processor)
        return;
    Pool *pool = memory->processor->pools[MEMORY_DEVICE];
    pool_remove_heap(pool, memory->run_heap);
    pool_remove_heap(pool, memory->argument_heap);
    account_remove_claim(&memory->processor->backend->account, memory->claim);
}

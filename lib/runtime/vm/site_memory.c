#include "runtime/vm/site_memory.h"

#include "support/dtype.h"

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

static Pool *pool_of(const SiteMemory *memory) {
    return memory->processor->pools[MEMORY_DEVICE];
}

static Heap *add_heap(const SiteMemory *memory, size_t size, bool shared) {
    return size ? pool_add_heap(pool_of(memory), memory->whole, size, shared) : NULL;
}

size_t site_memory_constant_bytes(const SiteMemory *memory) {
    size_t sum = 0;
    for (ConstantGroup group = 0; group < CONSTANT_GROUPS; group++)
        sum += memory->constant_bytes[group];
    return sum;
}

/* Sets `whole` if that is needed, and returns the bytes that pages add. Memory that is held already
 * may be the arguments, for which the whole would then keep a second place. */
static size_t choose_allocations(SiteMemory *memory, size_t peak, size_t run_bytes,
                                 size_t argument_bytes) {
    const Account *account = &memory->processor->backend->account;
    const size_t parts[] = {run_bytes, argument_bytes, memory->constant_bytes[CONSTANTS_SMALL],
                            memory->constant_bytes[CONSTANTS_LARGE]};
    size_t total = 0;
    size_t apart = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        total += parts[i] ? tensor_storage_bytes(parts[i]) : 0;
        apart += account_rounding(account, parts[i]);
    }
    size_t together = account_rounding(account, total);
    if (peak + apart <= memory->plan.budget || together >= apart || account_held(account))
        return apart;
    memory->whole = add_heap(memory, total, false);
    return together;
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
    size_t rounding = choose_allocations(memory, peak, run_bytes, argument_bytes);
    memory->run_heap = add_heap(memory, run_bytes, false);
    memory->argument_heap = add_heap(memory, argument_bytes, true);
    return peak + rounding;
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

PoolBlock *site_memory_take_constants(const SiteMemory *memory, ConstantGroup group,
                                      DpDiagnostics *diagnostics) {
    size_t size = memory->constant_bytes[group];
    PoolBlock *part = memory->whole ? pool_take_from(pool_of(memory), memory->whole, size) : NULL;
    return part ? part : pool_take_exact(pool_of(memory), size, diagnostics);
}

void site_memory_clear(SiteMemory *memory) {
    if (!memory->processor)
        return;
    pool_remove_heap(pool_of(memory), memory->run_heap);
    pool_remove_heap(pool_of(memory), memory->argument_heap);
    pool_remove_heap(pool_of(memory), memory->whole);
    account_remove_claim(&memory->processor->backend->account, memory->claim);
}

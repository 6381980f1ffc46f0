/* Launches, copies and waits. */
#include "runtime/runtime.h"
#include "runtime/vm/queue_state.h"
#include "support/diagnostics.h"

/* A smaller upload passes the command buffer. Before a larger one, the device is given its work. */
enum { LARGE_UPLOAD_BYTES = 64 << 10 };

void queues_init(Queues *queues, const DpProgram *program) {
    queues->program = program;
    queues->recorder = NULL;
    queues->is_fetch_due = queues->has_rings = false;
    queues->states = g_new0(QueueState, program->site_count);
    stats_init(&queues->stats, program->executable->devices);
    for (uint32_t i = 0; i < program->site_count; i++) {
        const Site *site = &program->sites[i];
        queues->states[i].borrowed = g_ptr_array_new_with_free_func((GDestroyNotify)object_release);
        downloads_init(&queues->states[i].downloads, site->processor);
        handover_init(&queues->states[i].handover, site->processor);
        budget_init(&queues->states[i].budget, &site->memory);
        if (site->residency)
            queues->states[i].streamer = streamer_new(site);
        if (site->graphs)
            queues->states[i].commands = command_buffer_new(
                site->graphs, site->processor->pools[MEMORY_DEVICE], &queues->stats.graphs);
    }
}

void queues_clear(Queues *queues) {
    const DpProgram *program = queues->program;
    queues_reset(queues);
    recorder_free(queues->recorder);
    for (uint32_t site = 0; site < program->site_count; site++) {
        QueueState *state = &queues->states[site];
        command_buffer_free(state->commands);
        g_clear_pointer(&state->streamer, streamer_free);
        downloads_clear(&state->downloads);
        handover_clear(&state->handover);
        Backend *backend = program->sites[site].processor->backend;
        if (backend->table->clear_event)
            backend->table->clear_event(backend, state->end);
        budget_clear(&state->budget);
        g_ptr_array_unref(state->borrowed);
        object_release((Object *)state->nothing);
        if (state->fault_word)
            pool_give_back(program->sites[site].processor->pools[MEMORY_PINNED], state->fault_word);
    }
    g_free(queues->states);
    stats_clear(&queues->stats);
}

static uint64_t allocations_so_far(const Queues *queues, uint32_t site) {
    Pool *const *pools = queues->program->sites[site].processor->pools;
    return pool_allocation_count(pools[MEMORY_DEVICE]) +
           pool_allocation_count(pools[MEMORY_PINNED]);
}

bool queues_have_dropped_launches(Queues *queues) {
    bool any = false;
    for (uint32_t site = 0; site < queues->program->site_count; site++)
        if (queues->states[site].commands)
            any |= command_buffer_take_dropped(queues->states[site].commands);
    return any;
}

void queues_reset(Queues *queues) {
    queues_have_dropped_launches(queues);
    queues->run++;
    stats_reset(&queues->stats);
    for (uint32_t site = 0; site < queues->program->site_count; site++) {
        QueueState *state = &queues->states[site];
        pool_begin_plain_run(queues->program->sites[site].processor->pools[MEMORY_DEVICE]);
        g_clear_pointer(&state->meter, meter_release);
        state->given_bytes = site_memory_constant_bytes(&queues->program->sites[site].memory);
        if (budget_is_hard(&state->budget))
            budget_begin_attempt(&state->budget);
        state->peak_bytes = state->resident_bytes = state->streamed_bytes = 0;
        state->earlier_allocations = allocations_so_far(queues, site);
        state->allocations = 0;
    }
}

/* Queues every command buffer, even after an error, and reports the first. */
static bool flush(Queues *queues, DpDiagnostics *diagnostics) {
    bool succeeded = true;
    for (uint32_t site = 0; site < queues->program->site_count; site++) {
        QueueState *state = &queues->states[site];
        if (!state->commands)
            continue;
        succeeded &= command_buffer_flush(state->commands, succeeded ? diagnostics : NULL);
        g_ptr_array_set_size(state->borrowed, 0);
    }
    return succeeded;
}

static volatile uint32_t *fault_word(const QueueState *state) {
    return address_pointer(state->fault_word->address);
}

static bool is_faultless(const Queues *queues, uint32_t site, DpDiagnostics *diagnostics) {
    const QueueState *state = &queues->states[site];
    uint32_t fault = state->fault_word ? *fault_word(state) : 0;
    const GPtrArray *messages = queues->program->executable->messages;
    if (fault)
        diagnostics_error(diagnostics, "kernel-fault", "%s (on %s)",
                          fault <= messages->len ? (const char *)messages->pdata[fault - 1]
                                                 : "a kernel reported an unknown fault",
                          processor_name(queues->program->sites[site].processor));
    return !fault;
}

/* Notes that all of this call's work at `site` has run. Reports a fault there, and resets it. A
 * fault of a device that has handed results over comes first, since it may have spoilt these. */
static bool settle(Queues *queues, uint32_t site, DpDiagnostics *diagnostics) {
    QueueState *state = &queues->states[site];
    state->pending = state->computing = state->has_handed_over = false;
    downloads_deliver(&state->downloads);
    bool is_host = processor_is_host(queues->program->sites[site].processor);
    queues->stats.syncs += !is_host;
    bool faultless = true;
    for (uint32_t other = 0; faultless && !is_host && other < queues->program->site_count; other++)
        faultless =
            !queues->states[other].has_handed_over || is_faultless(queues, other, diagnostics);
    if (faultless && is_faultless(queues, site, diagnostics))
        return true;
    if (state->fault_word)
        *fault_word(state) = 0;
    return false;
}

/* Waits for the downloads from `site`, and not for the launches that came after them. */
static bool collect(Queues *queues, uint32_t site, DpDiagnostics *diagnostics) {
    QueueState *state = &queues->states[site];
    bool work_goes_on = state->downloads.is_marked;
    bool has_handed_over = state->has_handed_over;
    if (!flush(queues, diagnostics) || !downloads_wait(&state->downloads, diagnostics))
        return false;
    bool faultless = settle(queues, site, diagnostics);
    state->pending = state->computing = work_goes_on;
    state->has_handed_over = work_goes_on && has_handed_over;
    return faultless;
}

bool queues_await(Queues *queues, const Storage *storage, DpDiagnostics *diagnostics) {
    for (uint32_t site = 0; storage->is_awaited; site++)
        if (!downloads_are_none(&queues->states[site].downloads) &&
            !collect(queues, site, diagnostics))
            return false;
    return true;
}

bool queues_use(Queues *queues, DeviceId device, Storage *storage, DpDiagnostics *diagnostics) {
    if (storage->commands != commands_of(queues, device))
        g_ptr_array_add(state_of(queues, device)->borrowed, object_retain(&storage->object));
    return queues_await(queues, storage, diagnostics);
}

static bool prepare_fault_word(QueueState *state, const Processor *processor,
                               DpDiagnostics *diagnostics) {
    if (state->fault_word)
        return true;
    state->fault_word = pool_take(processor->pools[MEMORY_PINNED], sizeof(uint32_t), diagnostics);
    if (state->fault_word)
        *fault_word(state) = 0;
    return state->fault_word;
}

static Library choose_library(Queues *queues, Backend *backend, const Launch *launch) {
    const DpProgram *program = queues->program;
    if (!executable_library_call(program->executable, launch->kernel) ||
        !backend->table->choose_library || !runtime_options(program->runtime)->uses_libraries)
        return LIBRARY_NONE;
    Library library = backend->table->choose_library(backend, launch);
    queues->stats.library_calls[library]++;
    if (library && queues->recorder)
        recorder_note_library(queues->recorder, library);
    return library;
}

static bool defer(QueueState *state, const Launch *launch, const ExecutableKernel *kernel,
                  DpDiagnostics *diagnostics) {
    bool added =
        command_buffer_add(state->commands, launch, kernel_argument_count(kernel), diagnostics);
    if (command_buffer_is_empty(state->commands))
        g_ptr_array_set_size(state->borrowed, 0);
    return added;
}

bool queues_launch(Queues *queues, DeviceId device, uint32_t kernel, int64_t items,
                   uint64_t *arguments, DpDiagnostics *diagnostics) {
    uint32_t site = queues->program->site_of_device[device];
    const Processor *processor = queues->program->sites[site].processor;
    QueueState *state = &queues->states[site];
    if (!reclaim(state, diagnostics) || !prepare_fault_word(state, processor, diagnostics) ||
        !downloads_mark(&state->downloads, diagnostics))
        return false;
    arguments[0] = state->fault_word->address;
    state->pending = state->computing = true;
    queues->stats.launches[device]++;
    Launch launch = {queues->program->sites[site].code, kernel, items, arguments,
                     .run = queues->run};
    launch.library = choose_library(queues, processor->backend, &launch);
    const ExecutableKernel *entry = executable_kernel(queues->program->executable, kernel);
    /* The ring may reuse a streamed weight's place as soon as the program lets go of it. */
    bool has_loans = state->streamer && state->streamer->ring.loan_count;
    if (commands_of(queues, device) && !has_loans)
        return defer(state, &launch, entry, diagnostics);
    Backend *backend = processor->backend;
    if (!processor_is_host(processor))
        return (!has_loans || submit(state, diagnostics)) &&
               backend->table->launch(backend, &launch, diagnostics);
    /* The accelerators work while the host does, unless that is too brief to end a graph for. */
    return (items < entry->grain || flush(queues, diagnostics)) &&
           backend->table->launch(backend, &launch, diagnostics) &&
           settle(queues, site, diagnostics);
}

bool queues_begin_supplied(Queues *queues, DeviceId device, DpDiagnostics *diagnostics) {
    QueueState *state = state_of(queues, device);
    queues->stats.launches[device]++;
    if (processor_is_host(program_processor(queues->program, device)))
        return flush(queues, diagnostics);
    return reclaim(state, diagnostics) && downloads_mark(&state->downloads, diagnostics) &&
           submit(state, diagnostics);
}

void queues_end_supplied(Queues *queues, DeviceId device) {
    QueueState *state = state_of(queues, device);
    state->pending = state->computing = true;
}

static bool download_later(Queues *queues, uint32_t site, Tensor *to, const Tensor *from,
                           DpDiagnostics *diagnostics) {
    QueueState *state = &queues->states[site];
    if (!downloads_have_room(&state->downloads, from->size) && !collect(queues, site, diagnostics))
        return false;
    state->pending = true;
    return downloads_request(&state->downloads, to, from, diagnostics);
}

static bool hand_over(QueueState *target, const Tensor *to, QueueState *source, const Tensor *from,
                      DpDiagnostics *diagnostics) {
    target->pending = true;
    source->has_handed_over = source->pending;
    return handover_copy(&target->handover, to, &source->handover, from, diagnostics);
}

static bool transfer(Queues *queues, uint32_t target, Tensor *to, uint32_t source,
                     const Tensor *from, DpDiagnostics *diagnostics) {
    const Site *sites = queues->program->sites;
    bool from_host = processor_is_host(sites[source].processor);
    bool to_host = processor_is_host(sites[target].processor);
    Location place = tensor_location(to);
    bool may_overlap = !queues->recorder; /* it would hide from a profile what a copy costs */
    if (may_overlap && to_host && !from_host && from->size <= PENDING_DOWNLOAD_BYTES &&
        downloads_may_pin(&queues->states[source].downloads))
        return download_later(queues, source, to, from, diagnostics);
    if (may_overlap && from_host && !to_host && from->size >= LARGE_UPLOAD_BYTES &&
        queues->states[target].computing)
        return staging_upload_ahead(place.processor->staging, place.address, tensor_data(from),
                                    from->size, diagnostics);
    if (may_overlap && source != target &&
        processors_are_peers(sites[source].processor, sites[target].processor))
        return hand_over(&queues->states[target], to, &queues->states[source], from, diagnostics);
    if (!processor_copy(place, tensor_location(from), from->size, diagnostics))
        return false;
    /* What follows mirrors the waits that processor_copy() promises. */
    if (source != target && !from_host)
        return settle(queues, source, diagnostics) && settle(queues, target, diagnostics);
    queues->states[target].pending = true;
    return true;
}

Tensor *queues_copy(Queues *queues, const Tensor *tensor, DeviceId from, DeviceId to,
                    DpDiagnostics *diagnostics) {
    const DpProgram *program = queues->program;
    size_t least_to_flush = tensor_is_on(tensor, NULL) ? LARGE_UPLOAD_BYTES : 1;
    if (!start_fetching(queues, diagnostics) ||
        !queues_await(queues, tensor->storage, diagnostics) ||
        (tensor->size >= least_to_flush && !flush(queues, diagnostics)))
        return NULL;
    Storage *storage = allocate_for_copy(queues, to, tensor->size, diagnostics);
    if (!storage)
        return NULL;
    Tensor *copy =
        tensor_adopt(storage, 0, tensor->size, tensor->dtype, tensor->rank, tensor->dims);
    stats_add_copies(&queues->stats, (CopyStats){from, to, 1, tensor->size});
    if (tensor->size && !transfer(queues, program->site_of_device[to], copy,
                                  program->site_of_device[from], tensor, diagnostics))
        g_clear_pointer(&copy, tensor_release);
    return copy;
}

Storage *queues_move(Queues *queues, DeviceId device, const Tensor *tensor, size_t size,
                     DpDiagnostics *diagnostics) {
    /* The copy joins the queue at once, so the launches that fill the tensor must be there. */
    if (tensor->size &&
        (!queues_await(queues, tensor->storage, diagnostics) || !flush(queues, diagnostics)))
        return NULL;
    Storage *storage = queues_allocate(queues, device, size, diagnostics);
    if (!storage || !tensor->size)
        return storage;
    state_of(queues, device)->pending = true;
    if (processor_copy((Location){storage->processor, storage->address}, tensor_location(tensor),
                       tensor->size, diagnostics))
        return storage;
    object_release(&storage->object);
    return NULL;
}

/* While the host waits for one device, other calls fill the queues of the next. Events leave their
 * work out of the later waits. Returns whether each pending site has one. */
static bool mark_ends(Queues *queues, DpDiagnostics *diagnostics) {
    for (uint32_t site = 0; site < queues->program->site_count; site++) {
        const Processor *processor = queues->program->sites[site].processor;
        Backend *backend = processor->backend;
        QueueState *state = &queues->states[site];
        if (state->pending && processor->host &&
            !backend->table->set_event(backend, &state->end, diagnostics))
            return false;
    }
    return true;
}

static bool waits_for_several(const Queues *queues) {
    unsigned count = 0;
    for (uint32_t site = 0; site < queues->program->site_count; site++)
        count += queues->states[site].pending && queues->program->sites[site].processor->host;
    return count > 1;
}

static bool wait_for_end(const Processor *processor, const QueueState *state,
                         DpDiagnostics *diagnostics) {
    Backend *backend = processor->backend;
    if (backend->table->wait_for_event(backend, &state->end, diagnostics))
        return true;
    processor_wait(processor, NULL);
    return false;
}

bool queues_finish(Queues *queues, DpDiagnostics *diagnostics) {
    bool succeeded = flush(queues, diagnostics);
    bool has_ends = succeeded && waits_for_several(queues);
    if (has_ends)
        has_ends = succeeded = mark_ends(queues, diagnostics);
    for (uint32_t site = 0; site < queues->program->site_count; site++) {
        const Processor *processor = queues->program->sites[site].processor;
        QueueState *state = &queues->states[site];
        state->allocations = allocations_so_far(queues, site) - state->earlier_allocations;
        if (!state->pending)
            continue;
        DpDiagnostics *errors = succeeded ? diagnostics : NULL;
        succeeded &= has_ends && !processor_is_host(processor)
                         ? wait_for_end(processor, state, errors)
                         : processor_wait(processor, errors);
        succeeded &= settle(queues, site, succeeded ? diagnostics : NULL);
    }
    for (uint32_t site = 0; site < queues->program->site_count; site++)
        handover_forget(&queues->states[site].handover);
    return succeeded;
}

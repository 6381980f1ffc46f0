#include "runtime/cuda/cuda.h"

#include "runtime/cuda/fetch.h"
#include "runtime/cuda/graph.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/modules.h"
#include "runtime/cuda/state.h"
#include "runtime/cuda/streams.h"
#include "support/diagnostics.h"
#include "support/fork.h"

enum { PAGE_BYTES = 2 << 20 };

static Address cuda_allocate(Backend *backend, MemoryKind kind, size_t size,
                             DpDiagnostics *diagnostics) {
    const Cuda *cuda = (Cuda *)backend;
    if (!cuda_enter(cuda, diagnostics))
        return 0;
    CudaAddress address = 0;
    void *pinned = NULL;
    CudaResult result =
        cuda_leave(cuda, kind == MEMORY_DEVICE
                             ? cuda->driver.memory_allocate(&address, size)
                             : cuda->driver.pinned_allocate(
                                   &pinned, size, DRIVER_HOST_PORTABLE | DRIVER_HOST_MAPPED));
    if (result == DRIVER_OUT_OF_MEMORY && kind == MEMORY_DEVICE)
        diagnostic_set_help(report_out_of_memory(diagnostics, backend->name.text, size),
                            "plan the program within what the card has free: --budget %s=free",
                            backend->name.text);
    else if (result == DRIVER_OUT_OF_MEMORY)
        report_out_of_memory(diagnostics, backend->name.text, size);
    else if (cuda_check(cuda, result, "allocating memory", diagnostics))
        return kind == MEMORY_DEVICE ? address : address_of(pinned);
    return 0;
}

static bool cuda_measure_free(Backend *backend, size_t *bytes, DpDiagnostics *diagnostics) {
    const Cuda *cuda = (Cuda *)backend;
    size_t total = 0;
    return cuda_enter(cuda, diagnostics) &&
           cuda_check(cuda, cuda_leave(cuda, cuda->driver.memory_info(bytes, &total)),
                      "measuring its free memory", diagnostics);
}

static void cuda_release(Backend *backend, MemoryKind kind, Address address,
                         G_GNUC_UNUSED size_t size) {
    const Cuda *cuda = (Cuda *)backend;
    if (!cuda_enter(cuda, NULL))
        return;
    cuda->driver.stream_wait(cuda->stream);
    cuda_leave(cuda, kind == MEMORY_DEVICE ? cuda->driver.memory_free(address)
                                           : cuda->driver.pinned_free(address_pointer(address)));
}

static bool cuda_pin(Backend *backend, void *memory, size_t size) {
    const Cuda *cuda = (Cuda *)backend;
    return cuda_enter(cuda, NULL) &&
           cuda_leave(cuda, cuda->driver.pin(memory, size, DRIVER_PIN_PORTABLE)) == DRIVER_SUCCESS;
}

static void cuda_unpin(Backend *backend, void *memory) {
    const Cuda *cuda = (Cuda *)backend;
    if (!cuda_enter(cuda, NULL))
        return;
    cuda->driver.stream_wait(cuda->stream);
    cuda_leave(cuda, cuda->driver.unpin(memory));
}

static void cuda_unload(Backend *backend, void *code) {
    const Cuda *cuda = (Cuda *)backend;
    if (!cuda_is_usable(backend, NULL))
        return;
    bool entered = cuda_enter(cuda, NULL);
    if (entered)
        cuda->driver.stream_wait(cuda->stream);
    modules_unload(&cuda->driver, code);
    if (entered)
        cuda_leave(cuda, DRIVER_SUCCESS);
}

static void *cuda_load(Backend *backend, const DpExecutable *executable,
                       DpDiagnostics *diagnostics) {
    const Cuda *cuda = (Cuda *)backend;
    if (!modules_suit(&cuda->driver, cuda->card, backend->name.text, executable, diagnostics) ||
        !cuda_enter(cuda, diagnostics))
        return NULL;
    CudaCode *code = NULL;
    g_autoptr(GString) log = g_string_new(NULL);
    CudaResult result =
        cuda_leave(cuda, modules_load(&cuda->driver, cuda->card, executable, &code, log));
    if (result == DRIVER_SUCCESS)
        return code;
    g_autofree char *cause = driver_explain(&cuda->driver, result);
    diagnostics_error(diagnostics, "device-error", "%s cannot load the kernels: %s%s%s",
                      backend->name.text, cause, log->len ? "\n" : "", log->str);
    cuda_unload(backend, code);
    return NULL;
}

/* With unified addressing, the driver tells from each address whose memory it is. */
static bool cuda_copy(Backend *backend, Address to, Address from, size_t size,
                      DpDiagnostics *diagnostics) {
    const Cuda *cuda = (Cuda *)backend;
    return cuda_enter(cuda, diagnostics) &&
           cuda_check(cuda, cuda_leave(cuda, cuda->driver.copy(to, from, size, cuda->stream)),
                      "copying", diagnostics);
}

static bool cuda_copy_ahead(Backend *backend, Address to, Address from, size_t size,
                            DpDiagnostics *diagnostics) {
    const Cuda *cuda = (Cuda *)backend;
    if (!cuda_enter(cuda, diagnostics))
        return false;
    CudaResult result = cuda->driver.copy(to, from, size, cuda->ahead_stream);
    if (result == DRIVER_SUCCESS)
        result = cuda->driver.event_record(cuda->ahead_end, cuda->ahead_stream);
    if (result == DRIVER_SUCCESS)
        result = cuda->driver.stream_follow(cuda->stream, cuda->ahead_end, 0);
    return cuda_check(cuda, cuda_leave(cuda, result), "copying", diagnostics);
}

/* Without access, the driver takes copies through the host. Access is never given up, since others
 * in the process may have come to rely on it. They may also have enabled it, which is no error. */
static void seek_access(Cuda *cuda, const Cuda *peer) {
    uint64_t bit = (uint64_t)1 << (unsigned)peer->base.card % (CHAR_BIT * sizeof bit);
    int reaches = 0;
    if (peer->context != cuda->context && !(atomic_fetch_or(&cuda->known_peers, bit) & bit) &&
        cuda->driver.card_reaches(&reaches, cuda->card, peer->card) == DRIVER_SUCCESS && reaches)
        cuda->driver.context_reach(peer->context, 0);
}

static bool cuda_follow_peer(Backend *backend, Backend *peer, DeviceEvent event,
                             DpDiagnostics *diagnostics) {
    Cuda *cuda = (Cuda *)backend;
    if (!cuda_enter(cuda, diagnostics))
        return false;
    seek_access(cuda, (Cuda *)peer);
    CudaResult result = cuda->driver.stream_follow(cuda->stream, event.handle, 0);
    return cuda_check(cuda, cuda_leave(cuda, result), "following another device", diagnostics);
}

static bool cuda_set_fence(Backend *backend, unsigned fence, DpDiagnostics *diagnostics) {
    const Cuda *cuda = (Cuda *)backend;
    return cuda_enter(cuda, diagnostics) &&
           cuda_check(
               cuda, cuda_leave(cuda, cuda->driver.event_record(cuda->fences[fence], cuda->stream)),
               "setting a fence", diagnostics);
}

static bool wait_for_handle(const Cuda *cuda, CudaEvent event, DpDiagnostics *diagnostics) {
    return cuda_enter(cuda, diagnostics) &&
           cuda_check(cuda, cuda_leave(cuda, cuda->driver.event_wait(event)), "running its queue",
                      diagnostics);
}

static bool cuda_wait_for_fence(Backend *backend, unsigned fence, DpDiagnostics *diagnostics) {
    const Cuda *cuda = (Cuda *)backend;
    return wait_for_handle(cuda, cuda->fences[fence], diagnostics);
}

static bool cuda_wait_for_event(Backend *backend, const DeviceEvent *event,
                                DpDiagnostics *diagnostics) {
    return wait_for_handle((Cuda *)backend, event->handle, diagnostics);
}

static bool cuda_wait(Backend *backend, DpDiagnostics *diagnostics) {
    const Cuda *cuda = (Cuda *)backend;
    return cuda_enter(cuda, diagnostics) &&
           cuda_check(cuda, cuda_leave(cuda, cuda->driver.stream_wait(cuda->stream)),
                      "running its queue", diagnostics);
}

static bool cuda_set_event(Backend *backend, DeviceEvent *event, DpDiagnostics *diagnostics) {
    const Cuda *cuda = (Cuda *)backend;
    return cuda_record_event(cuda, event, 0, cuda->stream, diagnostics);
}

static bool cuda_elapsed(Backend *backend, DeviceEvent from, DeviceEvent to, double *microseconds,
                         DpDiagnostics *diagnostics) {
    const Cuda *cuda = (Cuda *)backend;
    if (!cuda_enter(cuda, diagnostics))
        return false;
    float milliseconds = 0;
    CudaResult result = cuda->driver.event_elapsed(&milliseconds, from.handle, to.handle);
    *microseconds = (double)milliseconds * 1000;
    return cuda_check(cuda, cuda_leave(cuda, result), "reading a timer", diagnostics);
}

static void cuda_clear_event(Backend *backend, DeviceEvent event) {
    const Cuda *cuda = (Cuda *)backend;
    if (event.handle && cuda_enter(cuda, NULL))
        cuda_leave(cuda, cuda->driver.event_destroy(event.handle));
}

static bool cuda_accepts_stream(Backend *backend, void *stream, DpDiagnostics *diagnostics) {
    const Cuda *cuda = (Cuda *)backend;
    if (!cuda_enter(cuda, diagnostics))
        return false;
    bool accepted =
        stream_check(&cuda->driver, cuda->context, stream, backend->name.text, diagnostics);
    cuda_leave(cuda, DRIVER_SUCCESS);
    return accepted;
}

static bool cuda_follow_stream(Backend *backend, void *stream, DpDiagnostics *diagnostics) {
    const Cuda *cuda = (Cuda *)backend;
    return cuda_enter(cuda, diagnostics) &&
           cuda_check(cuda, cuda_leave(cuda, stream_order(&cuda->driver, stream, cuda->stream)),
                      "following the caller's stream", diagnostics);
}

/* Also takes a device that was only partly opened, or whose context is lost with all it held. */
static void cuda_close(Backend *backend) {
    g_autofree Cuda *cuda = (Cuda *)backend;
    if (!cuda_is_usable(backend, NULL))
        return;
    bool entered = cuda->stream && cuda_enter(cuda, NULL);
    if (entered)
        cuda->driver.stream_wait(cuda->stream);
    g_clear_pointer(&cuda->libraries, libraries_free);
    if (entered) {
        for (unsigned i = 0; i < FENCE_COUNT && cuda->fences[i]; i++)
            cuda->driver.event_destroy(cuda->fences[i]);
        if (cuda->ahead_end)
            cuda->driver.event_destroy(cuda->ahead_end);
        if (cuda->ahead_stream)
            cuda->driver.stream_destroy(cuda->ahead_stream);
        if (cuda->copier_module)
            cuda->driver.module_unload(cuda->copier_module);
        if (cuda->fetch_stream)
            cuda->driver.stream_destroy(cuda->fetch_stream);
        if (!backend->stream)
            cuda->driver.stream_destroy(cuda->stream);
        cuda_leave(cuda, DRIVER_SUCCESS);
    }
    if (cuda->context)
        cuda->driver.context_release(cuda->card);
}

static bool cuda_lend_queue(Backend *backend, void **queue, DpDiagnostics *diagnostics) {
    *queue = ((const Cuda *)backend)->stream;
    return cuda_enter((const Cuda *)backend, diagnostics);
}

static void cuda_take_back_queue(Backend *backend) {
    cuda_leave((const Cuda *)backend, DRIVER_SUCCESS);
}

static const BackendTable CUDA_TABLE = {
    .runs_ptx = true,
    .close = cuda_close,
    .is_usable = cuda_is_usable,
    .allocate = cuda_allocate,
    .measure_free = cuda_measure_free,
    .release = cuda_release,
    .pin = cuda_pin,
    .unpin = cuda_unpin,
    .load = cuda_load,
    .unload = cuda_unload,
    .copy = cuda_copy,
    .copy_ahead = cuda_copy_ahead,
    .launch = cuda_launch,
    .enter = cuda_lend_queue,
    .leave = cuda_take_back_queue,
    .choose_library = cuda_choose_library,
    .record_graph = cuda_record_graph,
    .update_graph = cuda_update_graph,
    .launch_graph = cuda_launch_graph,
    .free_graph = cuda_free_graph,
    .set_fence = cuda_set_fence,
    .wait_for_fence = cuda_wait_for_fence,
    .wait = cuda_wait,
    .set_event = cuda_set_event,
    .elapsed = cuda_elapsed,
    .clear_event = cuda_clear_event,
    .wait_for_event = cuda_wait_for_event,
    .fetch = cuda_fetch,
    .signal = cuda_signal,
    .follow = cuda_follow,
    .follow_peer = cuda_follow_peer,
    .wait_for_fetches = cuda_wait_for_fetches,
    .copy_past_fetches = cuda_copy_past_fetches,
    .accepts_stream = cuda_accepts_stream,
    .follow_stream = cuda_follow_stream,
};

static bool start_driver(Cuda *cuda, const char *library, DpDiagnostics *diagnostics) {
    g_autofree char *obstacle = driver_start(&cuda->driver, library);
    if (obstacle)
        diagnostic_set_help(diagnostics_error(diagnostics, "device-unavailable",
                                              "cannot use %s: %s", cuda->base.name.text, obstacle),
                            "%s",
                            cuda->driver.is_inherited
                                ? CUDA_FORK_HELP
                                : "run on a machine with an NVIDIA GPU and its driver, or emulate "
                                  "the GPU with --emulate");
    cuda->base.has_graphs = cuda->driver.has_graphs;
    return !obstacle;
}

static bool find_card(Cuda *cuda, int number, DpDiagnostics *diagnostics) {
    const CudaDriver *driver = &cuda->driver;
    const char *name = cuda->base.name.text;
    int count = 0;
    if (!cuda_check(cuda, driver->card_count(&count), "counting cards", diagnostics))
        return false;
    if (number >= count) {
        DpDiagnostic *error = diagnostics_error(
            diagnostics, "device-unavailable",
            "cannot use %s: it needs card %d, and this machine has %d CUDA card%s", name, number,
            count, text_plural((size_t)count));
        diagnostic_set_help(error, "put it on another card with --bind %s=cuda:0, or use --emulate",
                            name);
        return false;
    }
    int unified = 0;
    if (!cuda_check(cuda, driver->card_get(&cuda->card, number), "finding its card", diagnostics) ||
        !cuda_check(cuda, driver->card_attribute(&unified, DRIVER_UNIFIED_ADDRESSING, cuda->card),
                    "examining its card", diagnostics))
        return false;
    if (!unified)
        diagnostics_error(diagnostics, "device-unavailable",
                          "cannot use %s: its card has no unified addressing", name);
    return unified;
}

static void shed_workspaces(void *data) {
    const Cuda *cuda = data;
    if (!cuda_enter(cuda, NULL))
        return;
    cuda->driver.stream_wait(cuda->stream);
    libraries_shed(cuda->libraries);
    cuda_leave(cuda, DRIVER_SUCCESS);
}

static bool create_queue(Cuda *cuda, DpDiagnostics *diagnostics) {
    const CudaDriver *driver = &cuda->driver;
    if (!cuda_check(cuda, driver->context_retain(&cuda->context, cuda->card),
                    "creating its context", diagnostics) ||
        (cuda->base.stream && !cuda_accepts_stream(&cuda->base, cuda->base.stream, diagnostics)) ||
        !cuda_enter(cuda, diagnostics))
        return false;
    cuda->stream = cuda->base.stream;
    CudaStream *streams[] = {&cuda->stream, &cuda->ahead_stream, &cuda->fetch_stream};
    CudaResult result = DRIVER_SUCCESS;
    for (size_t i = 0; result == DRIVER_SUCCESS && i < G_N_ELEMENTS(streams); i++)
        if (!*streams[i])
            result = driver->stream_create(streams[i], DRIVER_STREAM_NON_BLOCKING);
    if (result == DRIVER_SUCCESS)
        result = driver->event_create(&cuda->ahead_end, DRIVER_EVENT_DISABLE_TIMING);
    for (unsigned i = 0; result == DRIVER_SUCCESS && i < FENCE_COUNT; i++)
        result = driver->event_create(&cuda->fences[i], DRIVER_EVENT_DISABLE_TIMING);
    if (result == DRIVER_SUCCESS)
        cuda->libraries = libraries_new(driver, cuda->card, cuda->stream, cuda_launch_kernel,
                                        &cuda->base.account);
    return cuda_check(cuda, cuda_leave(cuda, result), "creating its queue", diagnostics);
}

Backend *cuda_open(const Device *device, int card, void *stream, const char *library,
                   DpDiagnostics *diagnostics) {
    Cuda *cuda = g_new0(Cuda, 1);
    cuda->base = (Backend){.table = &CUDA_TABLE,
                           .name = device_name(device),
                           .card = card,
                           .stream = stream,
                           .account = {.page_bytes = PAGE_BYTES}};
    cuda->fork_count = fork_count();
    pthread_mutex_init(&cuda->copier_lock, NULL);
    if (start_driver(cuda, library, diagnostics) && find_card(cuda, card, diagnostics) &&
        create_queue(cuda, diagnostics)) {
        extras_add_holder(&cuda->base.extras, &cuda->holder, shed_workspaces, cuda);
        return &cuda->base;
    }
    cuda_close(&cuda->base);
    return NULL;
}

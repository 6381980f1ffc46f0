/* What a kind of device must do. Pools, staging and checks are written once, above this table.
 *
 * A back end has one main queue. Copies and launches join it and run in order, perhaps much later,
 * and an error in them may surface at any later call. A built-in accelerator has a second queue, on
 * which it fetches weights. Every function but `close` may be called from several threads at once.
 */
#ifndef DP_RUNTIME_DEVICE_BACKEND_H
#define DP_RUNTIME_DEVICE_BACKEND_H

#include "runtime/device/account.h"
#include "runtime/device/extras.h"
#include "runtime/format/executable.h"

#include <devplan/backend.h>

typedef uint64_t Address;

static inline Address address_of(const void *pointer) {
    return (uintptr_t)pointer;
}

/* Only for host and pinned memory. */
static inline void *address_pointer(Address address) {
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

typedef enum {
    MEMORY_DEVICE,
    MEMORY_PINNED, /* the host and the queue both reach it, at the same address */
    MEMORY_KIND_COUNT
} MemoryKind;

typedef enum { QUEUE_MAIN, QUEUE_FETCH } QueueKind;

/* Each back end has this many fences: marks in its queue that the host can wait for. */
enum { FENCE_COUNT = 4 };

typedef enum {
    LIBRARY_NONE,
    LIBRARY_ONEDNN,
    LIBRARY_CUBLASLT,
    LIBRARY_CUDNN,
    LIBRARY_COUNT
} Library;

/* As its maker spells it. */
const char *library_name(Library library);

typedef struct {
    const void *code; /* from `load` */
    uint32_t kernel;
    int64_t items; /* above zero */
    const uint64_t *arguments;
    Library library; /* from `choose_library`: it runs in place of the kernel */
    uint64_t run;    /* counts the runs of its call, from 1 */
} Launch;

static inline uint32_t kernel_argument_count(const ExecutableKernel *kernel) {
    return 1 + kernel->tensor_count + kernel->size_count;
}

/* The embedder's code that queues some work. */
typedef struct {
    DpKernel *queue;
    void *data;
} SuppliedKernel;

/* The first member of each back end's own state. */
typedef struct {
    const struct BackendTable *table;
    DeviceName name; /* of the virtual device, for messages */
    bool has_graphs;
    int card;             /* of an accelerator: the number that other libraries know it by */
    void *stream;         /* the caller's, if that is its queue; otherwise NULL */
    atomic_uint fetchers; /* the runs that keep its link busy with fetches */
    Account account;      /* of MEMORY_DEVICE */
    Extras extras;        /* the holders of that account's */
} Backend;

/* The moment at which a queue reaches some point. It starts as zeros, and may be set again. */
typedef union {
    void *handle;
    int64_t nanoseconds;
    uint64_t position;
} DeviceEvent;

/* Of the host's monotonic clock. */
int64_t nanoseconds_now(void);

typedef struct BackendTable {
    bool runs_ptx; /* otherwise it runs the kernels' host code */
    void (*close)(Backend *backend);

    /* Only where a device does not survive fork(). If it was opened before one, each call to it in
     * the child fails, or does nothing if it would free something. */
    bool (*is_usable)(Backend *backend, DpDiagnostics *diagnostics);

    /* Returns `size` bytes, more than none, at a multiple of TENSOR_ALIGNMENT; or 0. */
    Address (*allocate)(Backend *backend, MemoryKind kind, size_t size, DpDiagnostics *diagnostics);

    /* Only for a card. The bytes of its memory that no process holds at this moment. */
    bool (*measure_free)(Backend *backend, size_t *bytes, DpDiagnostics *diagnostics);

    /* `release` and `unload` first let the queue finish with what they free. */
    void (*release)(Backend *backend, MemoryKind kind, Address address, size_t size);

    /* On accelerators. Makes whole pages of ordinary host memory, none of which is pinned yet, as
     * fast a source of copies as MEMORY_PINNED, for every back end with this table. It may be
     * refused. `unpin` first lets the queue finish. */
    bool (*pin)(Backend *backend, void *memory, size_t size);
    void (*unpin)(Backend *backend, void *memory);

    /* The code borrows `executable`. */
    void *(*load)(Backend *backend, const DpExecutable *executable, DpDiagnostics *diagnostics);
    void (*unload)(Backend *backend, void *code);

    /* Either end is this back end's memory, of either kind. The source may also be the memory of
     * another back end with the same table. One end may be ordinary host memory, which is slower.
     */
    bool (*copy)(Backend *backend, Address to, Address from, size_t size,
                 DpDiagnostics *diagnostics);

    /* On built-in accelerators. Copies pinned memory to device memory that nothing in the queue
     * uses, without waiting its turn. What is queued later waits for it. One thread at a time. */
    bool (*copy_ahead)(Backend *backend, Address to, Address from, size_t size,
                       DpDiagnostics *diagnostics);

    /* A built-in back end has the first, and an embedder's the second. */
    bool (*launch)(Backend *backend, const Launch *launch, DpDiagnostics *diagnostics);
    SuppliedKernel (*region)(Backend *backend, const void *code, uint32_t region);

    /* Between the first two, which do not nest, the embedder's code adds work to `*queue`, on
     * addresses as the third gives them. Each may be NULL if it would have nothing to do. */
    bool (*enter)(Backend *backend, void **queue, DpDiagnostics *diagnostics);
    void (*leave)(Backend *backend);
    DpAddress (*expose)(Backend *backend, Address address);

    /* The library that should run a launch whose kernel has a library call. For sizes that it has
     * not seen, this may allocate, measure and wait, so that `launch` then only queues work. It
     * writes to none of the launch's tensors. NULL for a back end that has no libraries. */
    Library (*choose_library)(Backend *backend, const Launch *launch);

    /* Only where `has_graphs`. A graph stands for launches that are queued with one call. Recording
     * runs nothing, and returns NULL if it is refused. An update has the launches that were
     * recorded, with other arguments or items where `changed` says so; if it fails, the graph can
     * only be freed. Neither updating nor freeing affects what is queued. One thread at a time for
     * each. */
    void *(*record_graph)(Backend *backend, const Launch *launches, uint32_t count);
    bool (*update_graph)(Backend *backend, void *graph, const Launch *launches,
                         const bool *changed);
    bool (*launch_graph)(Backend *backend, void *graph, DpDiagnostics *diagnostics);
    void (*free_graph)(Backend *backend, void *graph);

    bool (*set_fence)(Backend *backend, unsigned fence, DpDiagnostics *diagnostics);

    /* Waits for what was queued before the fence was last set, if it ever was. */
    bool (*wait_for_fence)(Backend *backend, unsigned fence, DpDiagnostics *diagnostics);

    /* Even if it fails, nothing that was queued runs afterwards. */
    bool (*wait)(Backend *backend, DpDiagnostics *diagnostics);

    /* An event must stay where it is until a wait, after which it can be compared with another.
     * Where `clear_event` is NULL, events are the host's clock, and `elapsed` is NULL too. */
    bool (*set_event)(Backend *backend, DeviceEvent *event, DpDiagnostics *diagnostics);
    bool (*elapsed)(Backend *backend, DeviceEvent from, DeviceEvent to, double *microseconds,
                    DpDiagnostics *diagnostics);
    void (*clear_event)(Backend *backend, DeviceEvent event);

    /* On accelerators. Waits for what was queued before the event was last set. */
    bool (*wait_for_event)(Backend *backend, const DeviceEvent *event, DpDiagnostics *diagnostics);

    /* On built-in accelerators. A fetch copies pinned memory to device memory, in order with other
     * fetches and with nothing else. `signal` sets an event, which is no timer, at the end of one
     * queue. `follow` makes what joins the other queue later wait for it, and it may then be set
     * again. Nothing that fetches use is freed before `wait_for_fetches`, which is like `wait`. */
    bool (*fetch)(Backend *backend, Address to, Address from, size_t size,
                  DpDiagnostics *diagnostics);
    bool (*signal)(Backend *backend, QueueKind queue, DeviceEvent *event,
                   DpDiagnostics *diagnostics);
    bool (*follow)(Backend *backend, QueueKind queue, DeviceEvent event,
                   DpDiagnostics *diagnostics);
    bool (*wait_for_fetches)(Backend *backend, DpDiagnostics *diagnostics);

    /* On built-in accelerators. Makes what joins the main queue later wait for an event that was
     * signalled on the main queue of `peer`, another back end with this table. It prepares for
     * copies from there. */
    bool (*follow_peer)(Backend *backend, Backend *peer, DeviceEvent event,
                        DpDiagnostics *diagnostics);

    /* Only where a copy to the device would wait for all the fetches before it. This is `copy` from
     * MEMORY_PINNED to device memory, by other means, so that it shares the link with them. */
    bool (*copy_past_fetches)(Backend *backend, Address to, Address from, size_t size,
                              DpDiagnostics *diagnostics);

    /* Only where callers have streams of their own. The first says whether one can be used at this
     * moment. The second makes what joins the queue later wait for what is on it by now. */
    bool (*accepts_stream)(Backend *backend, void *stream, DpDiagnostics *diagnostics);
    bool (*follow_stream)(Backend *backend, void *stream, DpDiagnostics *diagnostics);
} BackendTable;

/* Device memory that only buys speed; or 0 if the account or the device has no room for it. See
 * account_add_extra(). Releasing accepts 0. */
Address extra_allocate(Backend *backend, size_t size, size_t to_leave);
void extra_release(Backend *backend, Address address, size_t size);

DpDiagnostic *report_out_of_memory(DpDiagnostics *diagnostics, const char *device, size_t size);

#endif

/* One call's work on its program's devices: it counts that work, knows which queues it has yet to
 * wait for, and reads a device's fault word as soon as it knows that its kernels there have run.
 *
 * Where a site has graphs, launches gather in a command buffer until something needs their results,
 * or until the host is about to be busy or a weight is streamed. A small download is waited for
 * only when the host needs it. */
#ifndef DP_RUNTIME_VM_QUEUES_H
#define DP_RUNTIME_VM_QUEUES_H

#include "runtime/profile/recorder.h"
#include "runtime/vm/budget.h"
#include "runtime/vm/downloads.h"
#include "runtime/vm/handover.h"
#include "runtime/vm/program.h"
#include "runtime/vm/stats.h"
#include "runtime/vm/streamer.h"

typedef struct {
    PoolBlock *fault_word; /* pinned; taken at the first launch */
    bool pending;
    bool computing; /* what is pending includes launches */
    PendingDownloads downloads;
    Handover handover;
    bool has_handed_over;    /* another device works on results of what is pending */
    DeviceEvent end;         /* of the call's work, where it finishes on several devices */
    CommandBuffer *commands; /* NULL if launches are queued at once */
    GPtrArray *borrowed;     /* Storage that the command buffer uses, and that others could free */
    Storage *nothing;        /* of no bytes, for all empty tensors; taken for the first */
    Streamer *streamer;      /* NULL if no weight may be streamed */
    Meter *meter;
    RunBudget budget;
    size_t given_bytes;    /* constants and arguments, which others hold throughout the run */
    size_t peak_bytes;     /* of the meter, with the streamable weights that were resident */
    size_t resident_bytes; /* of those, when the run ended */
    size_t streamed_bytes;
    uint64_t earlier_allocations; /* by the site's pools, before the run */
    uint64_t allocations;
} QueueState;

typedef struct {
    const DpProgram *program;
    QueueState *states; /* by site */
    uint64_t run;       /* the number of the latest */
    Stats stats;
    Recorder *recorder; /* NULL unless the call is profiled */
    bool is_fetch_due;  /* the run has begun, and has yet to start fetching */
    bool has_rings;
} Queues;

/* Borrows `program`. `queues` must not be moved. */
void queues_init(Queues *queues, const DpProgram *program);
void queues_clear(Queues *queues);

/* Forgets the counts of the run before. */
void queues_reset(Queues *queues);

/* These bracket each plan that is tried. Ending includes queues_finish(). */
void queues_begin(Queues *queues, const ExecutablePlan *plan);
bool queues_end(Queues *queues, DpDiagnostics *diagnostics);

/* Counts storage that the run has just made on `device`, for as long as it lives. See also
 * storage_publish(). */
void queues_charge(Queues *queues, DeviceId device, Storage *storage);

/* Makes room for the arguments that the sites' budgets have been told of. This, and each function
 * below that allocates, fails without a diagnostic if a site's budget refuses. */
bool queues_admit(Queues *queues, DpDiagnostics *diagnostics);

/* A constant of the host that the program left out, loaded once there is room for it; or NULL. */
Tensor *queues_load_constant(Queues *queues, uint32_t constant, DpDiagnostics *diagnostics);

/* Charged storage, for launches to fill; or NULL. */
Storage *queues_allocate(Queues *queues, DeviceId device, size_t size, DpDiagnostics *diagnostics);

/* Must come before the host touches the contents of `storage`. */
bool queues_await(Queues *queues, const Storage *storage, DpDiagnostics *diagnostics);

/* Must be told of all the storage of the next launch. */
bool queues_use(Queues *queues, DeviceId device, Storage *storage, DpDiagnostics *diagnostics);

/* Fills in arguments[0], the fault word. */
bool queues_launch(Queues *queues, DeviceId device, uint32_t kernel, int64_t items,
                   uint64_t *arguments, DpDiagnostics *diagnostics);

/* These surround a launch that the embedder's code makes. The first queues all that is held back.
 */
bool queues_begin_supplied(Queues *queues, DeviceId device, DpDiagnostics *diagnostics);
void queues_end_supplied(Queues *queues, DeviceId device);

/* `tensor` is on `from`. The copy never shares its memory, which the program may yet reuse. */
Tensor *queues_copy(Queues *queues, const Tensor *tensor, DeviceId from, DeviceId to,
                    DpDiagnostics *diagnostics);

/* As queues_allocate(), with `size` bytes that begin as those of `tensor`, which is on `device`. */
Storage *queues_move(Queues *queues, DeviceId device, const Tensor *tensor, size_t size,
                     DpDiagnostics *diagnostics);

/* A new reference to a constant that may be streamed, if it is resident; otherwise NULL. `place` is
 * where `instruction`, which asks for it, stands in the forecast. */
Tensor *queues_find_weight(Queues *queues, Instruction instruction, ForecastCursor *place);

/* The same for one that was not found. Returns NULL after an error. */
Tensor *queues_stream_weight(Queues *queues, uint32_t constant, ForecastCursor place,
                             DpDiagnostics *diagnostics);

/* Fetches weights into whatever room the program has let go of. */
bool queues_fetch_ahead(Queues *queues, DpDiagnostics *diagnostics);

/* Whether a launch that was accepted has not reached its device, since this was last asked or the
 * queues were reset. */
bool queues_have_dropped_launches(Queues *queues);

/* Waits for every queue with work of this call, even after an error, and reports the first. */
bool queues_finish(Queues *queues, DpDiagnostics *diagnostics);

#endif

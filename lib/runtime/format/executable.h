/* What an executable holds. Lowering fills one in; after that nothing changes it. */
#ifndef DP_RUNTIME_FORMAT_EXECUTABLE_H
#define DP_RUNTIME_FORMAT_EXECUTABLE_H

#include "support/device.h"
#include "support/dtype.h"
#include "support/launch_limits.h"
#include "support/library_call.h"
#include "support/mappings.h"

#include <devplan/executable.h>

struct DpTensorSpec {
    char *name;
    DeviceId device;
    const char *device_name; /* belongs to the executable's device table */
    DpDType dtype;
    uint32_t rank;
    int64_t dims[DP_MAX_RANK];
    bool is_ignored; /* a parameter that nothing reads, and that any tensor fits */
    char *label;     /* of a result, whose name is its number: what the program calls it, or NULL */
    uint32_t state;  /* 1 + the number of the state that it is, or 0 */
};

/* The size of an argument along an axis or, if `parameter` is UINT32_MAX, a number. */
typedef struct {
    uint32_t parameter;
    uint32_t axis;
    int64_t number;
} InitialSize;

/* A result that a call keeps as the next argument for a parameter. */
typedef struct {
    uint32_t parameter;
    uint32_t result;

    /* UINT32_MAX, or the axis along which runs append. The elements then lie as if that axis were
     * the first, and a run may write to the storage behind them. */
    uint32_t growing_axis;
    uint32_t is_overwritten; /* some plan writes into the argument, with an OP_UNDO before */
    DeviceId last_device;    /* in the last plan; the others have it on the parameter's */
    uint32_t unused;         /* so that no padding is saved */
    InitialSize initial_sizes[DP_MAX_RANK]; /* of the zeros that it begins as */
} ExecutableState;

typedef struct {
    DpTensorSpec spec;
    GBytes *data; /* shared by the entries of a constant that is loaded on several devices */

    /* 0 if it is always on its device. Otherwise it is streamed unless there is room for it, and
     * room goes to the lowest numbers first. Only the launch that follows each OP_CONSTANT of it
     * reads it, perhaps through a reshape. */
    uint32_t priority;

    char *fingerprint; /* the same in every executable that borrows it; or NULL. It is not saved */
} ExecutableConstant;

/* A kernel does `items` independent pieces of work. Its arguments are 64-bit words: the address
 * of the fault word, the address of each tensor, then each size. A kernel that meets a bad index
 * stores 1 + the number of a message in the 32-bit fault word, and touches nothing else for it.
 * On CUDA, tensors start at multiples of TENSOR_ALIGNMENT. On the host, an input may be borrowed
 * memory that is aligned only to its elements. No kernel is launched for zero items.
 *
 * On the host it is a HostKernel, which does the items from `begin` up to `end`. One more word
 * follows its arguments: 1 if it may use AMX, and 0 if it must do without.
 * On CUDA its parameters are `items` and then the arguments. It wants items * threads_per_item
 * threads in blocks of CUDA_BLOCK_THREADS, and loops if the grid is smaller. */
typedef void HostKernel(const uint64_t *arguments, int64_t begin, int64_t end);
#define NO_HOST_CODE UINT32_MAX

typedef struct {
    char *name; /* also its entry in the PTX */
    uint32_t tensor_count;
    uint32_t size_count;
    uint32_t host_offset;      /* into `host_code`, or NO_HOST_CODE */
    uint32_t grain;            /* the fewest items that are worth another host thread */
    uint32_t threads_per_item; /* 0 if it has no PTX */
    uint32_t library_call;     /* 1 + the number of one that a library may run in its place, or 0 */
} ExecutableKernel;

/* What an embedder's compiler made of a region, for that device's back end to load. */
typedef struct {
    DeviceId device;
    GBytes *code;
} ExecutableRegion;

/* What the launches and copies from this offset on stand for in the source. For profiles alone. */
typedef struct {
    uint32_t offset;
    uint32_t message;
} Origin;

typedef struct {
    char *name;
    uint32_t parameter_count;
    uint32_t object_count;
    uint32_t size_count;
    GArray *code;    /* uint32_t */
    GArray *origins; /* Origin, by rising offset; may be NULL */
} ExecutableFunction;

/* What was planned for one device, in bytes. All are 0 for a device with no budget. */
typedef struct {
    uint64_t budget;    /* which it shares with the other scopes of its memory */
    uint64_t peak;      /* of its tensors, at the planned sizes; 0 if it is unknown */
    uint64_t arguments; /* their part of that peak */
    uint64_t room;      /* for its tensors, weights and ring together, if any weight may stream */
} MemoryPlan;

/* One way to run the program. A call takes the first that does not decline it, which a plan does
 * at an OP_GUARD, or where it would pass a budget. */
typedef struct {
    uint32_t function;   /* its entry, which is like function 0 */
    bool is_primary;     /* it is for the planned sizes, so its constants are loaded at once */
    uint64_t ring_bytes; /* through which weights are streamed, if some are not resident */
} ExecutablePlan;

/* The arrays own their elements' members. Function 0 is the entry: it takes one tensor per
 * parameter, and returns a tensor or nested tuples whose leaves are the results. */
struct DpExecutable {
    gatomicrefcount references;
    DeviceTable *devices;
    GArray *memory_plans;  /* MemoryPlan, by device; may be short */
    GArray *plans;         /* ExecutablePlan. With none, function 0 runs, whatever it takes */
    GArray *parameters;    /* DpTensorSpec */
    GArray *results;       /* DpTensorSpec */
    GArray *states;        /* ExecutableState */
    GArray *constants;     /* ExecutableConstant */
    Mappings *mappings;    /* the files that those may lie in */
    GArray *kernels;       /* ExecutableKernel */
    GArray *library_calls; /* LibraryCallTemplate */
    GArray *regions;       /* ExecutableRegion */
    GArray *functions;     /* ExecutableFunction */
    GArray *literals;      /* int64_t */
    GPtrArray *messages;   /* char * */
    GBytes *host_code;     /* x86-64 that runs at any page boundary and imports nothing, or NULL */
    char *cpu_target;      /* the processor that it was compiled for */
    char *cpu_features;    /* what it may use: see cpu_features.h */
    char *ptx;             /* or NULL */
};

/* An empty executable, with a device table that holds only what every table does. */
DpExecutable *executable_new(void);

/* Another reference, for dp_executable_free(). */
DpExecutable *executable_retain(const DpExecutable *executable);

static inline MemoryPlan executable_memory_plan(const DpExecutable *executable, DeviceId device) {
    const GArray *plans = executable->memory_plans;
    return device < plans->len ? g_array_index(plans, MemoryPlan, device) : (MemoryPlan){0};
}

static inline const ExecutablePlan *executable_plan(const DpExecutable *executable,
                                                    uint32_t index) {
    return &g_array_index(executable->plans, ExecutablePlan, index);
}

/* Also marks its parameter and its result, if there are such. */
void executable_add_state(DpExecutable *executable, const ExecutableState *state);

static inline const ExecutableState *executable_state(const DpExecutable *executable,
                                                      uint32_t index) {
    return &g_array_index(executable->states, ExecutableState, index);
}

/* Where a plan has a parameter or a result. */
static inline DeviceId executable_device_in_plan(const DpExecutable *executable,
                                                 const DpTensorSpec *spec, uint32_t plan) {
    return spec->state && plan + 1 == executable->plans->len
               ? executable_state(executable, spec->state - 1)->last_device
               : spec->device;
}

static inline const ExecutableConstant *executable_constant(const DpExecutable *executable,
                                                            uint32_t index) {
    return &g_array_index(executable->constants, ExecutableConstant, index);
}

static inline const ExecutableKernel *executable_kernel(const DpExecutable *executable,
                                                        uint32_t index) {
    return &g_array_index(executable->kernels, ExecutableKernel, index);
}

static inline const ExecutableRegion *executable_region(const DpExecutable *executable,
                                                        uint32_t index) {
    return &g_array_index(executable->regions, ExecutableRegion, index);
}

/* NULL if the kernel has none. */
static inline const LibraryCallTemplate *executable_library_call(const DpExecutable *executable,
                                                                 uint32_t kernel) {
    uint32_t call = executable_kernel(executable, kernel)->library_call;
    return call ? &g_array_index(executable->library_calls, LibraryCallTemplate, call - 1) : NULL;
}

static inline const ExecutableFunction *executable_function(const DpExecutable *executable,
                                                            uint32_t index) {
    return &g_array_index(executable->functions, ExecutableFunction, index);
}

/* "nn.dense at model.relay:5" for the instruction at `offset`, or NULL. */
const char *executable_origin(const DpExecutable *executable, const ExecutableFunction *function,
                              uint32_t offset);

/* Checks all that the VM relies on: operand ranges, jumps, and the ends of functions. */
bool executable_verify(const DpExecutable *executable, DpDiagnostics *diagnostics);

#endif

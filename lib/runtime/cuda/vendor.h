/* What a GPU's library must do. Each function is called in the card's context, and by one thread at
 * a time. */
#ifndef DP_RUNTIME_CUDA_VENDOR_H
#define DP_RUNTIME_CUDA_VENDOR_H

#include "runtime/cuda/capture.h"
#include "runtime/library/work.h"

enum { MOST_CANDIDATES = 6 /* from one library */ };

/* One way to run a library call: the first member of each library's own. */
typedef struct {
    const struct Vendor *vendor;
    size_t workspace_bytes;
    int64_t call_count;
    uint64_t timed_in_run; /* it was chosen untimed, and is to be timed if that run has it too */
    unsigned sharers;      /* the tables that hold it, besides the first */
} Candidate;

typedef struct Vendor {
    Library library;

    /* NULL if it is absent, or does not start. Its calls will be captured with `capture`, unless
     * that is NULL. */
    void *(*open)(int card, const Capture *capture);
    void (*close)(void *session);

    /* Appends those that the library expects to be fastest with so much workspace, best first. They
     * borrow `session`. */
    void (*propose)(void *session, const LibraryCall *call, size_t most_workspace,
                    GPtrArray *candidates);

    /* The algorithm of `model` for a call of other sizes, or NULL if it does not suit those. */
    Candidate *(*adapt)(const Candidate *model, const LibraryCall *call, size_t most_workspace);
    void (*discard)(Candidate *candidate);

    /* Only queues work, so it can be captured. */
    bool (*run)(const Candidate *candidate, const Addresses *tensors, Address workspace,
                CudaStream stream);
} Vendor;

extern const Vendor CUBLASLT_VENDOR;
extern const Vendor CUDNN_VENDOR;

/* In bytes, of an address that lies any sum of the `offsets`, which are or-ed together, into a
 * tensor of the library call. */
static inline uint32_t alignment_after(const LibraryCall *call, int64_t offsets) {
    uint64_t bits = (uint64_t)offsets * dp_dtype_size((DpDType)call->dtype) | TENSOR_ALIGNMENT;
    return (uint32_t)(bits & -bits);
}

#endif

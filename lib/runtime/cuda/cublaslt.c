/* cuBLASLt's matrices are column-major, so it is asked for the transposed matmul: its A is our
 * right factor, and its B our left one. */
#include "runtime/cuda/cublaslt.h"

#include "runtime/cuda/vendor.h"
#include "support/fork.h"

enum { MOST_WORKSPACE_BYTES = 32 << 20, MOST_CALLS = 64, VECTOR_BYTES = 16 };

/* Shared by a library call's candidates. The library takes one level of batch, and we loop over the
 * other. */
typedef struct {
    const Blas *blas;
    Matrices matrices;
    int batched;
    int looped;
    size_t element_size;
    size_t most_workspace;
    BlasMatmul matmul;
    BlasMatrix layouts[ROLE_BIAS];
    uint32_t alignments[ROLE_COUNT]; /* in bytes, of each matrix of the batches */
} MatmulProblem;

typedef struct {
    Candidate base;
    MatmulProblem *problem;
    BlasAlgorithm algorithm;
} BlasCandidate;

#define SYMBOL_ROW(name, official, ...) {#official, offsetof(Blas, name)},
static const Symbol SYMBOLS[] = {BLAS_FUNCTIONS(SYMBOL_ROW){0}};

static bool start(void *library, void *data) {
    Blas *blas = data;
    return !library_find(library, SYMBOLS, blas) && blas->create(&blas->handle) == BLAS_SUCCESS;
}

static Blas *blas_new(void) {
    static const char *const FILES[] = {"libcublasLt.so.13", "libcublasLt.so.12", NULL};
    g_autofree Blas *blas = g_new0(Blas, 1);
    return library_start(FILES, start, blas) ? g_steal_pointer(&blas) : NULL;
}

/* Destroying a handle waits for the whole card, which spoils any other thread's capture. So each
 * card has one for the life of the process. It holds no device memory, and threads may share it. */
static void *blas_open(int card, G_GNUC_UNUSED const Capture *capture) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static GHashTable *by_card;
    mutex_lock(&lock);
    if (!by_card)
        by_card = g_hash_table_new(NULL, NULL);
    Blas *blas = g_hash_table_lookup(by_card, GINT_TO_POINTER(card));
    if (!blas)
        blas = blas_new();
    g_hash_table_insert(by_card, GINT_TO_POINTER(card), blas);
    mutex_unlock(&lock);
    return blas;
}

static void blas_close(G_GNUC_UNUSED void *session) {
}

static void clear_problem(gpointer data) {
    const MatmulProblem *problem = data;
    for (OperandRole role = 0; role < ROLE_BIAS; role++)
        if (problem->layouts[role])
            problem->blas->matrix_destroy(problem->layouts[role]);
    if (problem->matmul)
        problem->blas->matmul_destroy(problem->matmul);
}

static bool runs_along(const Matrices *matrices, OperandRole role, int first, int second) {
    return matrices->strides[role][first] == 1 &&
           matrices->strides[role][second] >= matrices->extents[first];
}

static bool describe_matrix(MatmulProblem *problem, DpDType dtype, OperandRole role, int along,
                            int across) {
    static const unsigned TYPES[] = {
        [DP_FLOAT32] = BLAS_FLOAT32, [DP_FLOAT16] = BLAS_FLOAT16, [DP_BFLOAT16] = BLAS_BFLOAT16};
    const Blas *blas = problem->blas;
    const int64_t *extents = problem->matrices.extents;
    const int64_t *strides = problem->matrices.strides[role];
    int32_t count = (int32_t)extents[problem->batched];
    BlasMatrix *matrix = &problem->layouts[role];
    return !blas->matrix_create(matrix, TYPES[dtype], (uint64_t)extents[along],
                                (uint64_t)extents[across], strides[across]) &&
           !blas->matrix_set(*matrix, BLAS_BATCH_COUNT, &count, sizeof count) &&
           !blas->matrix_set(*matrix, BLAS_BATCH_STRIDE, &strides[problem->batched],
                             sizeof *strides);
}

static bool set_word(const MatmulProblem *problem, unsigned attribute, uint32_t value) {
    return !problem->blas->matmul_set(problem->matmul, attribute, &value, sizeof value);
}

static bool set_bias(const MatmulProblem *problem, Address bias) {
    return !problem->blas->matmul_set(problem->matmul, BLAS_BIAS_POINTER, &bias, sizeof bias);
}

static bool describe_factor(MatmulProblem *problem, DpDType dtype, OperandRole role, int first,
                            int second) {
    bool as_is = runs_along(&problem->matrices, role, first, second);
    return describe_matrix(problem, dtype, role, as_is ? first : second, as_is ? second : first) &&
           set_word(problem, role == ROLE_RIGHT ? BLAS_TRANSPOSE_A : BLAS_TRANSPOSE_B,
                    as_is ? BLAS_AS_IS : BLAS_TRANSPOSED);
}

static bool fits_library(const MatmulProblem *problem, const LibraryCall *call) {
    const Matrices *matrices = &problem->matrices;
    for (int axis = 0; axis < MATRIX_AXES; axis++)
        if (matrices->extents[axis] > INT32_MAX)
            return false;
    return call->activation != ACTIVATION_GELU &&
           matrices->extents[problem->looped] <= MOST_CALLS &&
           alignment_after(call, call->tensors[ROLE_BIAS].offset) >= VECTOR_BYTES;
}

/* NVIDIA_TF32_OVERRIDE=1 makes plain float32 round its factors. The strict type is as fast, but
 * would keep the 16-bit types off the tensor cores. */
static unsigned compute_type(const LibraryCall *call) {
    if (call->dtype != DP_FLOAT32)
        return BLAS_IN_FLOAT32;
    return call->allows_tf32 ? BLAS_IN_TF32 : BLAS_STRICTLY_IN_FLOAT32;
}

static void find_alignments(MatmulProblem *problem, const LibraryCall *call) {
    const Matrices *matrices = &problem->matrices;
    for (OperandRole role = 0; role < ROLE_COUNT; role++) {
        const int64_t *strides = matrices->strides[role == ROLE_RESIDUAL ? ROLE_OUTPUT : role];
        problem->alignments[role] =
            alignment_after(call, call->tensors[matrices->sources[role]].offset |
                                      strides[AXIS_OUTER] | strides[AXIS_INNER]);
    }
}

static bool describe(MatmulProblem *problem, const LibraryCall *call) {
    if (!library_call_as_matrices(call, &problem->matrices))
        return false;
    const int64_t *extents = problem->matrices.extents;
    problem->batched = extents[AXIS_OUTER] > extents[AXIS_INNER] ? AXIS_OUTER : AXIS_INNER;
    problem->looped = problem->batched == AXIS_OUTER ? AXIS_INNER : AXIS_OUTER;
    DpDType dtype = (DpDType)call->dtype;
    problem->element_size = dp_dtype_size(dtype);
    find_alignments(problem, call);
    bool has_bias = library_call_has(call, ROLE_BIAS);
    uint32_t epilogue = (has_bias ? BLAS_BIAS : 0) | (call->activation ? BLAS_RELU : 0);
    /* Until a run gives it the bias, the library wants to see how that will be aligned. */
    Address some_bias =
        TENSOR_ALIGNMENT + (size_t)call->tensors[ROLE_BIAS].offset * problem->element_size;
    return fits_library(problem, call) &&
           !problem->blas->matmul_create(&problem->matmul, compute_type(call), BLAS_FLOAT32) &&
           set_word(problem, BLAS_EPILOGUE, epilogue ? epilogue : BLAS_NO_EPILOGUE) &&
           (!has_bias || set_bias(problem, some_bias)) &&
           describe_factor(problem, dtype, ROLE_RIGHT, AXIS_COLUMN, AXIS_DEPTH) &&
           describe_factor(problem, dtype, ROLE_LEFT, AXIS_DEPTH, AXIS_ROW) &&
           describe_matrix(problem, dtype, ROLE_OUTPUT, AXIS_COLUMN, AXIS_ROW);
}

static bool state_wishes(const MatmulProblem *problem, const LibraryCall *call, BlasWishes wishes) {
    static const unsigned ALIGNMENTS[ROLE_COUNT] = {[ROLE_RIGHT] = BLAS_ALIGNMENT_A,
                                                    [ROLE_LEFT] = BLAS_ALIGNMENT_B,
                                                    [ROLE_RESIDUAL] = BLAS_ALIGNMENT_C,
                                                    [ROLE_OUTPUT] = BLAS_ALIGNMENT_D};
    const Blas *blas = problem->blas;
    uint64_t workspace = problem->most_workspace;
    uint32_t reductions = BLAS_REDUCE_IN_FLOAT32;
    BlasStatus status = blas->wishes_set(wishes, BLAS_MOST_WORKSPACE, &workspace, sizeof workspace);
    if (call->dtype != DP_FLOAT32)
        status |= blas->wishes_set(wishes, BLAS_REDUCTIONS, &reductions, sizeof reductions);
    for (OperandRole role = 0; role < ROLE_COUNT; role++)
        if (ALIGNMENTS[role])
            status |= blas->wishes_set(wishes, ALIGNMENTS[role], &problem->alignments[role],
                                       sizeof *problem->alignments);
    return status == BLAS_SUCCESS;
}

static int ask(const MatmulProblem *problem, const LibraryCall *call,
               BlasProposal proposals[static MOST_CANDIDATES]) {
    const Blas *blas = problem->blas;
    const BlasMatrix *layouts = problem->layouts;
    BlasWishes wishes = NULL;
    int count = 0;
    if (blas->wishes_create(&wishes) != BLAS_SUCCESS)
        return 0;
    bool answered = state_wishes(problem, call, wishes) &&
                    !blas->propose(blas->handle, problem->matmul, layouts[ROLE_RIGHT],
                                   layouts[ROLE_LEFT], layouts[ROLE_OUTPUT], layouts[ROLE_OUTPUT],
                                   wishes, MOST_CANDIDATES, proposals, &count);
    blas->wishes_destroy(wishes);
    return answered ? count : 0;
}

static Candidate *candidate_new(MatmulProblem *problem, const BlasProposal *proposal) {
    BlasCandidate candidate = {{&CUBLASLT_VENDOR, proposal->workspace_bytes,
                                .call_count = problem->matrices.extents[problem->looped]},
                               g_rc_box_acquire(problem),
                               proposal->algorithm};
    return g_memdup2(&candidate, sizeof candidate);
}

static void blas_propose(void *session, const LibraryCall *call, size_t most_workspace,
                         GPtrArray *candidates) {
    MatmulProblem *problem = g_rc_box_new0(MatmulProblem);
    problem->blas = session;
    problem->most_workspace = MIN(most_workspace, MOST_WORKSPACE_BYTES);
    BlasProposal proposals[MOST_CANDIDATES] = {0};
    int count = describe(problem, call) ? ask(problem, call, proposals) : 0;
    for (int i = 0; i < count; i++)
        if (proposals[i].status == BLAS_SUCCESS)
            g_ptr_array_add(candidates, candidate_new(problem, &proposals[i]));
    g_rc_box_release_full(problem, clear_problem);
}

/* The library's check does not see addresses. No algorithm needs more than a vector's alignment. */
static bool is_as_aligned(const MatmulProblem *problem, const MatmulProblem *model) {
    bool is = true;
    for (OperandRole role = 0; role < ROLE_COUNT; role++)
        is &= problem->alignments[role] >= MIN(model->alignments[role], VECTOR_BYTES);
    return is;
}

static Candidate *blas_adapt(const Candidate *base, const LibraryCall *call,
                             size_t most_workspace) {
    const BlasCandidate *model = (const BlasCandidate *)base;
    const Blas *blas = model->problem->blas;
    MatmulProblem *problem = g_rc_box_new0(MatmulProblem);
    problem->blas = blas;
    const BlasMatrix *layouts = problem->layouts;
    BlasProposal proposal = {.algorithm = model->algorithm};
    bool suits =
        describe(problem, call) && is_as_aligned(problem, model->problem) &&
        !blas->check(blas->handle, problem->matmul, layouts[ROLE_RIGHT], layouts[ROLE_LEFT],
                     layouts[ROLE_OUTPUT], layouts[ROLE_OUTPUT], &proposal.algorithm, &proposal) &&
        proposal.workspace_bytes <= MIN(most_workspace, MOST_WORKSPACE_BYTES);
    Candidate *candidate = suits ? candidate_new(problem, &proposal) : NULL;
    g_rc_box_release_full(problem, clear_problem);
    return candidate;
}

static void blas_discard(Candidate *candidate) {
    g_rc_box_release_full(((BlasCandidate *)candidate)->problem, clear_problem);
    g_free(candidate);
}

static bool blas_run(const Candidate *base, const Addresses *tensors, Address workspace,
                     CudaStream stream) {
    const BlasCandidate *candidate = (const BlasCandidate *)base;
    const MatmulProblem *problem = candidate->problem;
    const Matrices *matrices = &problem->matrices;
    const BlasMatrix *layouts = problem->layouts;
    OperandRole addend = tensors->of[ROLE_RESIDUAL] ? ROLE_RESIDUAL : ROLE_OUTPUT;
    const float alpha = 1;
    const float beta = addend == ROLE_RESIDUAL ? 1 : 0;
    bool queued = !tensors->of[ROLE_BIAS] || set_bias(problem, tensors->of[ROLE_BIAS]);
    for (int64_t index = 0; queued && index < base->call_count; index++) {
        void *at[ROLE_COUNT];
        for (OperandRole role = 0; role < ROLE_COUNT; role++)
            at[role] = address_pointer(tensors->of[matrices->sources[role]] +
                                       (size_t)(index * matrices->strides[role][problem->looped]) *
                                           problem->element_size);
        queued = !problem->blas->multiply(
            problem->blas->handle, problem->matmul, &alpha, at[ROLE_RIGHT], layouts[ROLE_RIGHT],
            at[ROLE_LEFT], layouts[ROLE_LEFT], &beta, at[addend], layouts[ROLE_OUTPUT],
            at[ROLE_OUTPUT], layouts[ROLE_OUTPUT], &candidate->algorithm,
            address_pointer(workspace), base->workspace_bytes, stream);
    }
    return queued;
}

const Vendor CUBLASLT_VENDOR = {LIBRARY_CUBLASLT, blas_open,    blas_close, blas_propose,
                                blas_adapt,       blas_discard, blas_run};

/* Vendors' libraries that are broken, and a mock of cuBLASLt on the mock of the driver. */
#include "common/counts.h"
#include "common/programs.h"
#include "common/random_weights.h"
#include "faults/mock_driver.h"
#include "faults/mock_loader.h"
#include "faults/saboteur.h"
#include "runtime/cpu/dnnl.h"
#include "runtime/cuda/cublaslt.h"
#include "runtime/cuda/cudnn.h"
#include "runtime/format/executable.h"
#include "runtime/runtime.h"

#define OFFER(official, function)                                                                  \
    if (g_str_equal(symbol, official))                                                             \
    return (MockFunction *)(function)

/* These two stand for functions of any parameters. */
static unsigned succeed(void) {
    return 0;
}

static unsigned fail(void) {
    return 1;
}

static void forbid(void) {
    cr_assert_fail("a function of the library was called that must not be");
}

static MockFunction *no_symbols(G_GNUC_UNUSED const char *symbol) {
    return NULL;
}

static const DnnlVersion *version_3(void) {
    static const DnnlVersion VERSION = {.major = 3, .cpu_runtime = ONEDNN_OPENMP};
    return &VERSION;
}

static const DnnlVersion *version_without_openmp(void) {
    static const DnnlVersion VERSION = {.major = 3};
    return &VERSION;
}

static MockFunction *onednn(const char *symbol) {
    OFFER("dnnl_version", version_3);
    return (MockFunction *)succeed;
}

static MockFunction *onednn_without_openmp(const char *symbol) {
    OFFER("dnnl_version", version_without_openmp);
    return forbid;
}

static MockFunction *onednn_without_engine(const char *symbol) {
    OFFER("dnnl_engine_create", fail);
    return onednn(symbol);
}

Test(libraries, onednn_is_found_under_a_minor_version, .init = mock_driver_require) {
    static const char *const FILES[] = {"libdnnl.so.3.0", "libdnnl.so.3.6", "libdnnl.so.3.13"};
    for (size_t i = 0; i < G_N_ELEMENTS(FILES); i++) {
        Dnnl dnnl;
        mock_loader_set(FILES[i], onednn);
        cr_expect(dnnl_open(&dnnl), "%s", FILES[i]);
        mock_loader_set(FILES[i], NULL);
        cr_expect_not(dnnl_open(&dnnl));
    }
}

Test(libraries, a_onednn_that_does_not_start_gives_way, .init = mock_driver_require) {
    MockLibrary *const broken[] = {no_symbols, onednn_without_openmp, onednn_without_engine};
    for (size_t i = 0; i < G_N_ELEMENTS(broken); i++) {
        Dnnl dnnl;
        mock_loader_set("libdnnl.so.3", broken[i]);
        mock_loader_set("libdnnl.so.2", NULL);
        cr_expect_not(dnnl_open(&dnnl));
        mock_loader_set("libdnnl.so.2", onednn);
        cr_expect(dnnl_open(&dnnl));
    }
}

static size_t cuda_12(void) {
    return 12080;
}

static MockFunction *cudnn(const char *symbol) {
    OFFER("cudnnGetCudartVersion", cuda_12);
    return forbid;
}

Test(libraries, cudnn_is_absent_unless_it_is_whole, .init = mock_driver_require) {
    static const char *const NEEDED[] = {
        "libcudnn_graph.so.9", "libcudnn_heuristic.so.9", "libcudnn_engines_precompiled.so.9",
        "libcudnn_engines_runtime_compiled.so.9", "libcublasLt.so.12"};
    mock_loader_set("libcudnn.so.9", cudnn);
    mock_loader_set("libcublasLt.so.13", no_symbols);
    for (size_t missing = 0; missing <= G_N_ELEMENTS(NEEDED); missing++) {
        for (size_t i = 0; i < G_N_ELEMENTS(NEEDED); i++)
            mock_loader_set(NEEDED[i], i == missing ? NULL : no_symbols);
        Dnn dnn;
        cr_expect_eq(dnn_find(&dnn), missing == G_N_ELEMENTS(NEEDED));
    }
}

static size_t workspace_wanted;
static int proposal_count;

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */
static BlasStatus propose(BlasHandle handle, BlasMatmul product, BlasMatrix a, BlasMatrix b,
                          BlasMatrix c, BlasMatrix d, BlasWishes wishes, int room,
                          BlasProposal *proposals, int *count) {
    *count = 1;
    proposal_count++;
    proposals->workspace_bytes = workspace_wanted;
    return BLAS_SUCCESS;
}

static BlasStatus multiply(BlasHandle handle, BlasMatmul product, const void *alpha, const void *a,
                           BlasMatrix a_layout, const void *b, BlasMatrix b_layout,
                           const void *beta, const void *c, BlasMatrix c_layout, void *d,
                           BlasMatrix d_layout, const BlasAlgorithm *algorithm, void *workspace,
                           size_t workspace_bytes, CudaStream stream) {
    if (workspace_bytes && !workspace)
        cr_assert_fail("a matmul has no workspace");
    mock_driver_queue_library_call(stream);
    return BLAS_SUCCESS;
}
/* NOLINTEND(misc-unused-parameters) */

static MockFunction *cublaslt(const char *symbol) {
    OFFER("cublasLtMatmulAlgoGetHeuristic", propose);
    OFFER("cublasLtMatmul", multiply);
    OFFER("cublasLtDestroy", forbid); /* it waits for the primary context */
    return (MockFunction *)succeed;
}

static MockFunction *cublaslt_without_handle(const char *symbol) {
    OFFER("cublasLtCreate", fail);
    return forbid;
}

enum { SIDE = 128, ROUNDS = 4 };

/* Its results do not rest on the mock's matmul, unless that is the generated kernel. */
static Fixture compiled;

static void set_up(void) {
    mock_driver_require();
    compiled = fixture_new("def @main(%x: Tensor[(128, 128), float32], %y: Tensor[(128, 128), "
                           "float32]) { (nn.dense(%x, %x), negative(%y)) }",
                           ON_EMULATED);
    saboteur = (Saboteur){.countdown = -1, .victims = g_ptr_array_new()};
    mock_driver_install(compiled.executable);
    mock_loader_set("libcublasLt.so.13", cublaslt);
}

static void tear_down(void) {
    if (!compiled.executable)
        return;
    mock_driver_install(NULL);
    g_ptr_array_unref(saboteur.victims);
    fixture_clear(&compiled);
}

TestSuite(contest, .init = set_up, .fini = tear_down);

static DpTensor *filled_with(float value, DpRuntime *runtime) {
    static float elements[SIDE * SIDE];
    for (size_t i = 0; i < G_N_ELEMENTS(elements); i++)
        elements[i] = value;
    g_autoptr(DpTensor) tensor =
        dp_tensor_new(DP_FLOAT32, 2, (int64_t[]){SIDE, SIDE}, elements, NULL);
    return dp_tensor_to(tensor, runtime, "cuda:0", NULL);
}

/* Returns whether it could be fetched. */
static bool expect_result(const Fixture *fixture, size_t index, float expected) {
    g_autoptr(DpTensor) result = dp_call_result(fixture->call, index);
    g_autoptr(DpTensor) fetched = dp_tensor_to(result, fixture->runtime, "cpu", NULL);
    if (fetched && *(const float *)dp_tensor_data(fetched) != expected)
        cr_assert_fail("result %zu is not %g", index, (double)expected);
    return fetched;
}

typedef struct {
    int rounds; /* that succeeded */
    uint64_t library_calls;
    uint64_t replays;
    uint64_t updates;
} Outcome;

static bool sheds_halfway;

static void shed_extras(DpRuntime *runtime) {
    Backend *backend = runtime_processor(runtime, &(Device){DEVICE_CUDA, 0, ""}, NULL)->backend;
    size_t before = mock_card.bytes;
    extras_enter(&backend->extras);
    cr_assert(extras_shed(&backend->extras));
    extras_leave(&backend->extras);
    cr_expect_eq(account_extra_bytes(&backend->account), 0);
    cr_expect_geq(before - mock_card.bytes, workspace_wanted);
}

/* In each round %y is somewhere else, and in the last one %x too. So a graph is recorded, updated
 * in a kernel, and updated in the library's call. */
static Outcome run_rounds(void) {
    g_auto(Fixture) fixture = {.runtime = test_runtime(ON_GPU)};
    g_autoptr(GPtrArray) tensors = g_ptr_array_new_with_free_func((GDestroyNotify)dp_tensor_free);
    Outcome outcome = {0};
    fixture.program = dp_program_new(fixture.runtime, compiled.executable, NULL);
    fixture.call = fixture.program ? dp_call_new(fixture.program) : NULL;
    for (int i = 0; i <= ROUNDS; i++)
        g_ptr_array_add(tensors, filled_with((float)i, fixture.runtime));
    if (!fixture.call || g_ptr_array_find(tensors, NULL, NULL))
        return outcome;
    for (int round = 1; round <= ROUNDS; round++) {
        if (sheds_halfway && round == 1 + (ROUNDS / 2))
            shed_extras(fixture.runtime);
        int x = round == ROUNDS ? 2 : 1;
        dp_call_set_argument(fixture.call, "x", tensors->pdata[x]);
        dp_call_set_argument(fixture.call, "y", tensors->pdata[round]);
        if (!dp_call_run(fixture.call, NULL))
            continue;
        uint64_t calls = test_count(fixture.call, "libraries", "cuBLASLt");
        outcome.rounds += expect_result(&fixture, 1, (float)-round) &&
                          (calls || expect_result(&fixture, 0, (float)(x * x * SIDE)));
        outcome.library_calls += calls;
        outcome.replays += test_replay_count(fixture.call);
        outcome.updates += test_count(fixture.call, "graphs", "updates");
    }
    return outcome;
}

static void expect_outcome(uint64_t library_calls, uint64_t replays, uint64_t updates) {
    Outcome outcome = run_rounds();
    cr_expect_eq(outcome.rounds, ROUNDS);
    cr_expect_eq(outcome.library_calls, library_calls);
    cr_expect_eq(outcome.replays, replays);
    cr_expect_eq(outcome.updates, updates);
    cr_expect_eq(saboteur.held, 0);
}

Test(contest, the_generated_kernel_wins_if_it_is_faster) {
    mock_card.library_milliseconds = 2;
    expect_outcome(0, ROUNDS - 1, ROUNDS - 2);
    cr_expect_gt(mock_card.library_calls, 0, "the library did not compete");
}

Test(contest, a_faster_library_wins_and_is_part_of_graphs) {
    mock_card.library_milliseconds = 0.5F;
    expect_outcome(ROUNDS, ROUNDS - 1, ROUNDS - 2);
}

/* Five arguments and two results. */
enum { TENSOR_BYTES = SIDE * SIDE * (int)sizeof(float), PEAK_BYTES = 7 * TENSOR_BYTES };

static void expect_outcome_with_spare(size_t spare, uint64_t library_calls, uint64_t replays) {
    MemoryPlan plan = {PEAK_BYTES + spare, PEAK_BYTES, (size_t)5 * TENSOR_BYTES};
    GArray *plans = g_array_set_size(compiled.executable->memory_plans, 0);
    for (DeviceId id = 0; id < device_table_count(compiled.executable->devices); id++)
        g_array_append_vals(plans, id > DEVICE_ID_HOST ? &plan : &(MemoryPlan){0}, 1);
    mock_card.most_bytes = 0;
    expect_outcome(library_calls, replays, replays ? replays - 1 : 0);
    cr_expect_leq(mock_card.most_bytes, plan.budget);
}

Test(contest, with_nothing_spare_a_library_runs_untried_if_it_needs_no_workspace) {
    mock_card.library_milliseconds = 2;
    expect_outcome_with_spare(0, ROUNDS, 0);
    cr_expect_eq(mock_card.library_calls, ROUNDS);
}

Test(contest, a_workspace_is_taken_only_from_what_is_spare) {
    mock_card.library_milliseconds = 0.5F;
    workspace_wanted = 3 << 20;
    expect_outcome_with_spare(3 << 20, 0, ROUNDS - 1); /* it would take two pages */
    expect_outcome_with_spare(5 << 20, ROUNDS, ROUNDS - 1);
}

/* The graph that names the workspace is recorded again, so it needs one update fewer. */
Test(contest, a_workspace_is_shed_with_its_graphs_and_taken_again) {
    mock_card.library_milliseconds = 0.5F;
    workspace_wanted = 3 << 20;
    sheds_halfway = true;
    expect_outcome(ROUNDS, ROUNDS - 1, ROUNDS - 3);
}

Test(contest, without_green_contexts_a_library_is_never_captured) {
    mock_card.lacks_green_contexts = true;
    expect_outcome(ROUNDS, 0, 0);
    cr_expect_eq(mock_card.library_calls, 1 + ROUNDS);
}

Test(contest, without_green_contexts_kernels_still_have_graphs) {
    mock_card.lacks_green_contexts = true;
    mock_loader_set("libcublasLt.so.13", NULL);
    expect_outcome(0, ROUNDS - 1, ROUNDS - 2);
}

Test(contest, a_cublaslt_that_does_not_start_gives_way) {
    mock_loader_set("libcublasLt.so.13", cublaslt_without_handle);
    expect_outcome(0, ROUNDS - 1, ROUNDS - 2);
    mock_loader_set("libcublasLt.so.12", cublaslt);
    expect_outcome(ROUNDS, ROUNDS - 1, ROUNDS - 2);
}

/* A call of the same executable, on the mock, whose library is the faster. */
static Fixture on_mock(const Fixture *emulated) {
    mock_driver_install(emulated->executable);
    mock_card.library_milliseconds = 0.5F;
    Fixture fixture = {.runtime = test_runtime(ON_GPU)};
    fixture.program = dp_program_new(fixture.runtime, emulated->executable, NULL);
    fixture.call = dp_call_new(fixture.program);
    return fixture;
}

static uint64_t count_library_calls(const Fixture *fixture, int64_t rows) {
    static const float ZEROS[(1 << 12) * SIDE];
    g_autoptr(DpTensor) x = dp_tensor_new(DP_FLOAT32, 2, (int64_t[]){rows, SIDE}, ZEROS, NULL);
    g_autoptr(DpTensor) there = dp_tensor_to(x, fixture->runtime, "cuda:0", NULL);
    dp_call_set_argument(fixture->call, "x", there);
    mock_card.library_calls = 0;
    cr_assert(dp_call_run(fixture->call, NULL));
    return mock_card.library_calls;
}

Test(contest, one_size_is_timed_and_nearby_sizes_share_an_algorithm) {
    enum { FEWEST_ROWS = 64, MAGNITUDES = 3 };
    g_auto(Fixture) rows = fixture_new("def @main(%x: Tensor[(?, 128), float32], %w: Tensor[(128, "
                                       "128), float32]) { nn.dense(%x, %w) }",
                                       ON_EMULATED);
    g_auto(Fixture) fixture = on_mock(&rows);
    g_autoptr(DpTensor) w = filled_with(1, fixture.runtime);
    dp_call_set_argument(fixture.call, "w", w);
    for (int64_t count = FEWEST_ROWS; count < FEWEST_ROWS << MAGNITUDES; count += 7) {
        cr_assert_eq(count_library_calls(&fixture, count) > 1, count == FEWEST_ROWS, "%d rows",
                     (int)count);
        cr_assert_eq(test_count(fixture.call, "libraries", "cuBLASLt"), 1);
    }
    cr_expect_eq(proposal_count, MAGNITUDES + 1);
}

Test(contest, the_first_call_prepares_other_sizes_and_one_that_stays_is_timed) {
    g_auto(Fixture) rows = fixture_of(
        with_constant_weights("def @main(%x: Tensor[(?, 128), float32], %w: Tensor[(128, 128), "
                              "float32]) { nn.dense(%x, %w) }"),
        ON_EMULATED);
    g_auto(Fixture) fixture = on_mock(&rows);
    cr_expect_gt(count_library_calls(&fixture, 100), 1);
    int prepared = proposal_count;
    for (int64_t count = 33; count < 1 << 12; count += count / 3)
        cr_expect_eq(count_library_calls(&fixture, count), 1, "%d rows", (int)count);
    cr_expect_eq(count_library_calls(&fixture, 777), 1);
    cr_expect_eq(proposal_count, prepared);
    cr_expect_gt(count_library_calls(&fixture, 777), 1);
    cr_expect_eq(count_library_calls(&fixture, 777), 1);
    cr_expect_eq(proposal_count, prepared + 1);
}

Test(contest, each_call_to_the_driver_may_fail) {
    for (int64_t trial = 1; saboteur.countdown <= 0; trial++) {
        saboteur.countdown = trial;
        saboteur.lost_context = false;
        saboteur.held = 0;
        run_rounds();
        if (saboteur.held && !saboteur.lost_context)
            cr_assert_fail("trial %d leaks", (int)trial);
    }
    static const char *const EXPECTED[] = {"green_create",  "green_as_context",   "capture_begin",
                                           "capture_state", "capture_end",        "instance_update",
                                           "event_elapsed", "instance_set_kernel"};
    for (size_t i = 0; i < G_N_ELEMENTS(EXPECTED); i++)
        cr_expect(
            g_ptr_array_find_with_equal_func(saboteur.victims, EXPECTED[i], g_str_equal, NULL),
            "%s never failed", EXPECTED[i]);
}

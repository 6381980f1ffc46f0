/* devplan beside a caller that uses CUDA itself, with a context and streams of its own. */
#include "runtime/cuda/streams.h"
#include "runtime/dlpack/types.h"
#include "runtime/rig.h"

#include <devplan/dlpack.h>
#include <dlfcn.h>

RIG_SUITE(stream);

static CudaDriver driver;

#define SUCCEEDS(call) cr_assert_eq(call, DRIVER_SUCCESS, #call)

static void *driver_symbol(const char *name) {
    void *symbol = dlsym(dlopen(CUDA_DRIVER_LIBRARY, RTLD_NOW), name);
    cr_assert(symbol, "%s", name);
    return symbol;
}

static CudaContext current_context(void) {
    CudaContext current = NULL;
    SUCCEEDS(((CudaResult(*)(CudaContext *))driver_symbol("cuCtxGetCurrent"))(&current));
    return current;
}

/* Returns the first card, or skips the test. */
static int start_driver(void) {
    use_real_gpu();
    cr_assert_null(driver_start(&driver, CUDA_DRIVER_LIBRARY));
    int card = 0;
    SUCCEEDS(driver.card_get(&card, 0));
    return card;
}

static void enter_primary_context(void) {
    int card = start_driver();
    CudaContext primary = NULL;
    SUCCEEDS(driver.context_retain(&primary, card));
    SUCCEEDS(driver.context_push(primary));
}

static CudaStream stream_new(void) {
    CudaStream stream = NULL;
    SUCCEEDS(driver.stream_create(&stream, DRIVER_STREAM_NON_BLOCKING));
    return stream;
}

static void linger(G_GNUC_UNUSED void *data) {
    g_usleep(G_USEC_PER_SEC / 5);
}

/* What is queued on `stream` next runs long after the host has moved on. */
static void hold_up(CudaStream stream) {
    typedef CudaResult Launcher(CudaStream, void (*)(void *), void *);
    SUCCEEDS(((Launcher *)driver_symbol("cuLaunchHostFunc"))(stream, linger, NULL));
}

static void queue_on(CudaStream stream) {
    DpRuntimeOptions *options = dp_runtime_options_new();
    cr_assert(dp_runtime_options_set_stream(options, "cuda:0", stream, NULL));
    restart_runtime(options, false);
}

/* One int32 on the card, as the caller would own it. */
typedef struct {
    CudaAddress address;
    int32_t *pinned;
    DLManagedTensor managed;
} Buffer;

static Buffer *buffer_new(void) {
    static Buffer buffer;
    static int64_t length = 1;
    SUCCEEDS(driver.memory_allocate(&buffer.address, sizeof(int32_t)));
    SUCCEEDS(driver.pinned_allocate((void **)&buffer.pinned, sizeof(int32_t), 0));
    buffer.managed.dl_tensor = (DLTensor){
        address_pointer(buffer.address), {kDLCUDA, 0}, 1, {kDLInt, 32, 1}, .shape = &length};
    return &buffer;
}

static void write_late(const Buffer *buffer, int32_t value, CudaStream stream) {
    *buffer->pinned = value;
    hold_up(stream);
    SUCCEEDS(driver.copy(buffer->address, address_of(buffer->pinned), sizeof value, stream));
}

static void give(Buffer *buffer, CudaStream stream) {
    dp_call_set_argument(
        rig.call, "x",
        keep(dp_tensor_from_dlpack(&buffer->managed, rig.runtime, NULL, stream, rig.diagnostics)));
}

/* The first run allocates, which may wait for the whole card, so the later ones are the test. */
Test(stream, a_run_waits_for_the_producer_on_gpu) {
    enter_primary_context();
    load_increment("cuda:0");
    Buffer *buffer = buffer_new();
    CudaStream streams[] = {NULL, stream_new(), NULL, CUDA_LEGACY_STREAM};
    for (int32_t i = 0; i < (int32_t)G_N_ELEMENTS(streams); i++) {
        write_late(buffer, 10 * i, streams[i]);
        give(buffer, streams[i]);
        expect_ints(run(), INTS(10 * i + 1));
        g_ptr_array_set_size(rig.tensors, 0);
    }
}

Test(stream, the_pool_waits_for_the_consumer_on_gpu) {
    enter_primary_context();
    Buffer *buffer = buffer_new();
    CudaStream consumer = stream_new();
    DpTensor *tensor = dp_tensor_to(ints(INTS(7)), rig.runtime, "cuda:0", rig.diagnostics);
    DLManagedTensor *loan = dp_tensor_to_dlpack(tensor, consumer, rig.diagnostics);
    cr_assert(loan);
    void *lent = loan->dl_tensor.data;
    hold_up(consumer);
    SUCCEEDS(driver.copy(address_of(buffer->pinned), address_of(lent), sizeof(int32_t), consumer));
    dp_tensor_free(tensor);
    loan->deleter(loan);

    loan = dp_tensor_to_dlpack(moved(ints(INTS(8)), "cuda:0"), NULL, rig.diagnostics);
    cr_expect_eq(loan->dl_tensor.data, lent, "the pool should have reused the block");
    loan->deleter(loan);
    SUCCEEDS(driver.stream_wait(consumer));
    cr_expect_eq(*buffer->pinned, 7);
}

/* The buffer is borrowed once, so only the queue itself can put each run after its write. */
static void check_shared_queue(CudaStream stream) {
    queue_on(stream);
    load_increment("cuda:0");
    Buffer *buffer = buffer_new();
    give(buffer, stream);
    for (int32_t value = 0; value < 4; value++) {
        write_late(buffer, 10 * value, stream);
        cr_assert(dp_call_run(rig.call, rig.diagnostics));
        DpTensor *sum = dp_call_result(rig.call, 0);
        expect_ints(sum, INTS(10 * value + 1));
        dp_tensor_free(sum);
    }
    rig_tear_down();
    SUCCEEDS(driver.stream_wait(stream)); /* it is still the caller's */
    rig_set_up();
}

Test(stream, the_queue_may_be_the_callers_stream_on_gpu) {
    enter_primary_context();
    check_shared_queue(stream_new());
    check_shared_queue(NULL);
}

Test(stream, a_capture_is_refused_and_left_whole_on_gpu) {
    enum { GLOBAL_CAPTURE = 0 };
    enter_primary_context();
    if (!driver.has_graphs)
        cr_skip_test("the CUDA driver has no graphs");
    CudaStream stream = stream_new();
    queue_on(stream);
    load_increment("cuda:0");
    Buffer *buffer = buffer_new();
    DpTensor *x = moved(ints(INTS(1)), "cuda:0");
    dp_call_add_argument(rig.call, x);

    SUCCEEDS(driver.capture_begin(stream, GLOBAL_CAPTURE));
    EXPECT_RUN_ERROR("bad-stream", "cuda:0", "being captured");
    cr_expect_null(dp_tensor_to(x, rig.runtime, "cpu", rig.diagnostics));
    EXPECT_ERROR("bad-stream", "being captured");
    cr_expect_null(dp_tensor_to_dlpack(x, stream, rig.diagnostics));
    EXPECT_ERROR("bad-stream", "being captured");
    cr_expect_null(
        dp_tensor_from_dlpack(&buffer->managed, rig.runtime, NULL, stream, rig.diagnostics));
    EXPECT_ERROR("bad-stream", "being captured");
    CudaGraph graph = NULL;
    SUCCEEDS(driver.capture_end(stream, &graph));
    SUCCEEDS(driver.graph_destroy(graph));
    expect_ints(run(), INTS(2));
}

#define KEEPING(context, statement)                                                                \
    do {                                                                                           \
        statement;                                                                                 \
        cr_expect_eq(current_context(), context, #statement);                                      \
    } while (0)

static void use_every_entry_point(CudaContext context) {
    KEEPING(context, use_real_gpu());
    KEEPING(context, load_increment("cuda:0"));
    KEEPING(context, dp_call_add_argument(rig.call, moved(ints(INTS(1)), "cuda:0")));
    for (int round = 0; round < 4; round++) { /* launched, recorded, updated and profiled */
        dp_call_set_profiling(rig.call, round == 3);
        KEEPING(context, expect_ints(moved(run(), "cuda:1"), INTS(2)));
    }
    DLManagedTensor *loan = NULL;
    KEEPING(context, loan = dp_tensor_to_dlpack(run(), NULL, rig.diagnostics));
    cr_assert(loan);
    KEEPING(context, keep(dp_tensor_from_dlpack(loan, rig.runtime, NULL, NULL, rig.diagnostics)));
    KEEPING(context, rig_tear_down());
    rig_set_up();
}

Test(stream, the_callers_context_is_left_as_it_was_on_gpu) {
    int card = start_driver();
    use_every_entry_point(NULL);
    CudaContext own = NULL;
    typedef CudaResult Creator(CudaContext *, unsigned, int);
    SUCCEEDS(((Creator *)driver_symbol("cuCtxCreate_v2"))(&own, 0, card));
    use_every_entry_point(own);

    queue_on(stream_new());
    KEEPING(own, cr_expect_not(dp_runtime_open(rig.runtime, "cuda:0", rig.diagnostics)));
    EXPECT_ERROR("bad-stream", "not in the primary context");
    queue_on(CUDA_PER_THREAD_STREAM);
    KEEPING(own, cr_expect_not(dp_runtime_open(rig.runtime, "cuda:0", rig.diagnostics)));
    EXPECT_ERROR("bad-stream", "per-thread");
}

Test(stream, only_a_cuda_device_takes_one_and_emulation_ignores_it) {
    DpRuntimeOptions *options = dp_runtime_options_new();
    cr_expect_not(dp_runtime_options_set_stream(options, "cpu", NULL, rig.diagnostics));
    EXPECT_ERROR("bad-device", "cpu has no streams");
    cr_expect(dp_runtime_options_set_stream(options, "cuda:0", "no stream at all", NULL));
    restart_runtime(options, true);
    expect_ints(moved(ints(INTS(1)), "cuda:0"), INTS(1));
}

/* Tensors in and out through DLPack. examples/dlpack tries the same with NumPy and PyTorch. */
#include "runtime/dlpack/types.h"
#include "runtime/rig.h"
#include "runtime/tensor/tensor.h"

#include <devplan/dlpack.h>

RIG_SUITE(dlpack);

static int deletions;
static int32_t elements[] = {1, 2, 3, 4, 5, 6};
static int64_t shape[DP_MAX_RANK + 1];

static void count_deletion(G_GNUC_UNUSED struct DLManagedTensor *self) {
    deletions++;
}

/* It is static, since the rig frees tensors after the test has returned. */
static DLManagedTensor source;

static DLTensor *offer(size_t rank, const int64_t *dims) {
    memcpy(shape, dims, rank * sizeof *dims);
    source = (DLManagedTensor){{elements, {kDLCPU, 0}, (int)rank, {kDLInt, 32, 1}, .shape = shape},
                               .deleter = count_deletion};
    return &source.dl_tensor;
}

static DpTensor *take(const char *on) {
    return dp_tensor_from_dlpack(&source, rig.runtime, on, NULL, rig.diagnostics);
}

#define EXPECT_REFUSAL(on, ...)                                                                    \
    do {                                                                                           \
        cr_expect_null(take(on));                                                                  \
        EXPECT_ERROR(__VA_ARGS__);                                                                 \
        cr_expect_eq(deletions, 0);                                                                \
    } while (0)

Test(dlpack, memory_is_borrowed_until_its_last_user_lets_go) {
    load_increment("cpu");
    offer(DIMS(4))->byte_offset = sizeof *elements;
    DpTensor *tensor = dp_tensor_from_dlpack(&source, NULL, NULL, NULL, rig.diagnostics);
    cr_assert_eq(dp_tensor_data(tensor), elements + 1);
    cr_expect_str_eq(dp_tensor_device(tensor), "cpu");
    dp_call_add_argument(rig.call, tensor);
    dp_tensor_free(tensor);
    expect_ints(run(), INTS(3, 4, 5, 6));
    cr_expect_eq(deletions, 0);
    dp_call_clear_arguments(rig.call);
    cr_expect_eq(deletions, 1);
}

Test(dlpack, a_loan_describes_the_tensor_and_outlives_everything) {
    DpTensor *tensor = dp_tensor_new(DP_INT32, DIMS(2, 1, 3), elements, NULL);
    struct DLManagedTensorVersioned *loan = dp_tensor_to_dlpack_versioned(tensor, NULL, NULL);
    const DLTensor *seen = &loan->dl_tensor;
    cr_expect_eq(seen->data, dp_tensor_data(tensor));
    dp_tensor_free(tensor);
    cr_expect(loan->version.major == 1 && loan->flags == DLPACK_FLAG_BITMASK_READ_ONLY);
    cr_expect(seen->device.device_type == kDLCPU && seen->ndim == 3 && seen->byte_offset == 0);
    cr_expect_arr_eq(seen->shape, ((int64_t[]){2, 1, 3}), 3 * sizeof(int64_t));
    cr_expect_arr_eq(seen->strides, ((int64_t[]){3, 3, 1}), 3 * sizeof(int64_t));
    cr_expect_arr_eq(seen->data, elements, sizeof elements);

    loan->version.major = 2;
    cr_expect_null(dp_tensor_from_dlpack_versioned(loan, NULL, NULL, NULL, rig.diagnostics));
    EXPECT_ERROR("bad-tensor", "DLPack 2.0");
    loan->version = (DLPackVersion){1, 9};
    cr_expect_eq(
        dp_tensor_data(keep(dp_tensor_from_dlpack_versioned(loan, NULL, NULL, NULL, NULL))),
        seen->data);
}

Test(dlpack, every_element_type_comes_back) {
    for (DpDType dtype = 0; dp_dtype_name(dtype); dtype++) {
        DLManagedTensor *loan = dp_tensor_to_dlpack(zeros(dtype, 0, NULL), NULL, NULL);
        cr_expect_eq(dp_tensor_dtype(keep(dp_tensor_from_dlpack(loan, NULL, NULL, NULL, NULL))),
                     dtype);
    }
}

Test(dlpack, strides_must_be_those_of_a_dense_tensor) {
    offer(DIMS(2, 3))->strides = (int64_t[]){1, 2};
    EXPECT_REFUSAL(NULL, "strided-tensor", "(2, 3)", "axis 1 has the stride 2, not 1");
    offer(DIMS(2, 3))->strides = (int64_t[]){0, 1};
    EXPECT_REFUSAL(NULL, "strided-tensor", "axis 0 has the stride 0, not 3", "contiguous");
    offer(DIMS(3))->strides = (int64_t[]){-1};
    EXPECT_REFUSAL(NULL, "strided-tensor", "stride -1");
    offer(DIMS(2, 1, 3))->strides = (int64_t[]){3, 77, 1};
    expect_ints(keep(take(NULL)), INTS(1, 2, 3, 4, 5, 6));
}

Test(dlpack, what_is_no_tensor_of_ours_is_refused) {
    offer(DIMS(2))->byte_offset = 2;
    EXPECT_REFUSAL(NULL, "misaligned-tensor", "multiple of 4 bytes", "2 past");
    offer(DIMS(2))->data = NULL;
    EXPECT_REFUSAL(NULL, "bad-tensor", "has no data");
    offer(DIMS(2))->shape = NULL;
    EXPECT_REFUSAL(NULL, "bad-tensor", "has no shape");
    offer(DIMS(2))->ndim = -1;
    EXPECT_REFUSAL(NULL, "bad-tensor", "rank -1");
    offer(DIMS(2))->ndim = DP_MAX_RANK + 1;
    EXPECT_REFUSAL(NULL, "bad-tensor", "at most 12 dimensions");
    offer(DIMS(2, -3));
    EXPECT_REFUSAL(NULL, "bad-tensor", "cannot be -3");
    offer(DIMS(INT64_MAX, 4));
    EXPECT_REFUSAL(NULL, "bad-tensor", "larger than the limit");
    offer(DIMS(2))->dtype = (DLDataType){kDLComplex, 64, 1};
    EXPECT_REFUSAL(NULL, "bad-tensor", "code 5, bits 64");
    offer(DIMS(1))->dtype.lanes = 4;
    EXPECT_REFUSAL(NULL, "bad-tensor", "lanes 4");
}

Test(dlpack, the_device_must_be_where_the_memory_is) {
    offer(DIMS(2));
    EXPECT_REFUSAL("cuda:0", "wrong-device", "is on the host", "cuda:0 is on emulated card 0");
    EXPECT_REFUSAL("cdua", "bad-device", "cdua");
    offer(DIMS(2))->device = (DLDevice){kDLCUDA, 1};
    EXPECT_REFUSAL(NULL, "wrong-device", "on CUDA card 1", "cuda:1 is on emulated card 1");
    EXPECT_REFUSAL("cpu", "wrong-device", "cpu is on the host");
    cr_expect_null(dp_tensor_from_dlpack(&source, NULL, NULL, NULL, rig.diagnostics));
    EXPECT_ERROR("wrong-runtime", "cuda:1 needs a runtime");
    offer(DIMS(2))->device.device_type = kDLMetal;
    EXPECT_REFUSAL(NULL, "bad-device", "type 8");
    offer(DIMS(2))->device.device_type = kDLCUDAHost;
    source.deleter = NULL;
    cr_expect_str_eq(dp_tensor_device(keep(take("cpu:1"))), "cpu:1");
}

Test(dlpack, an_empty_tensor_may_have_any_address_and_strides) {
    load_increment("cpu");
    offer(DIMS(0))->data = NULL;
    source.dl_tensor.strides = (int64_t[]){5};
    dp_call_add_argument(rig.call, keep(take(NULL)));
    cr_expect_eq(deletions, 1);
    DLManagedTensor *loan = dp_tensor_to_dlpack(run(), NULL, NULL);
    cr_expect(loan->dl_tensor.ndim == 1 && loan->dl_tensor.shape[0] == 0);
    loan->deleter(loan);
}

/* Offers the memory of a tensor on an accelerator, which the rig keeps. */
static void offer_on(const char *on, const DpTensor *contents) {
    DLManagedTensor *loan = dp_tensor_to_dlpack(moved(contents, on), NULL, rig.diagnostics);
    cr_assert(loan);
    offer(dp_tensor_rank(contents), dp_tensor_dims(contents))->data = loan->dl_tensor.data;
    source.dl_tensor.device = loan->dl_tensor.device;
    loan->deleter(loan);
}

static void check_round_trip(DLDeviceType type) {
    load_increment("cuda:0");
    offer_on("cuda:0", ints(INTS(1, 2, 3)));
    cr_expect(source.dl_tensor.device.device_type == type && !source.dl_tensor.device.device_id);
    source.dl_tensor.byte_offset = 16;
    EXPECT_REFUSAL(NULL, "misaligned-tensor", "on cuda:0", "multiple of 256");
    source.dl_tensor.byte_offset = 0;
    DpTensor *tensor = keep(take(NULL));
    cr_expect_eq(tensor_location(tensor->value).address, address_of(source.dl_tensor.data));
    dp_call_add_argument(rig.call, tensor);
    expect_ints(run(), INTS(2, 3, 4));
}

Test(dlpack, round_trip_emulated) {
    check_round_trip(kDLExtDev);
}

Test(dlpack, round_trip_on_gpu) {
    use_real_gpu();
    check_round_trip(kDLCUDA);
    expect_ints(keep(take("cuda:1")), INTS(1, 2, 3)); /* which is bound to the same card */
}

/* The emulated device, with streams that are words: it writes down what it is asked to do. */
static char journal[256];

static void note(const char *event) {
    g_strlcat(journal, event, sizeof journal);
}

static bool accepts_stream(G_GNUC_UNUSED Backend *backend, void *stream,
                           G_GNUC_UNUSED DpDiagnostics *diagnostics) {
    return !stream || !g_str_equal(stream, "captured");
}

static bool follow_stream(G_GNUC_UNUSED Backend *backend, void *stream,
                          G_GNUC_UNUSED DpDiagnostics *diagnostics) {
    note(stream ? stream : "");
    return true;
}

static bool wait_for_queue(Backend *backend, DpDiagnostics *diagnostics) {
    note("wait,");
    return rig.real_table->wait(backend, diagnostics);
}

static void note_deletion(G_GNUC_UNUSED struct DLManagedTensor *self) {
    note("delete,");
}

static void start_journal(void) {
    BackendTable *table = override_backend();
    table->accepts_stream = accepts_stream;
    table->follow_stream = follow_stream;
    table->wait = wait_for_queue;
}

Test(dlpack, the_queue_and_the_callers_streams_take_turns) {
    offer_on("cuda:0", ints(INTS(1)));
    source.deleter = note_deletion;
    start_journal();
    cr_expect_null(dp_tensor_from_dlpack(&source, rig.runtime, NULL, "captured", NULL));
    DpTensor *tensor = dp_tensor_from_dlpack(&source, rig.runtime, NULL, "producer,", NULL);
    cr_expect_null(dp_tensor_to_dlpack(tensor, "captured", NULL));
    DLManagedTensor *loan = dp_tensor_to_dlpack(tensor, "consumer,", NULL);
    dp_tensor_free(tensor);
    cr_expect_str_eq(journal, "producer,wait,");
    loan->deleter(loan);
    cr_expect_str_eq(journal, "producer,wait,consumer,wait,delete,");
}

Test(dlpack, memory_that_a_captured_graph_may_read_is_not_reused) {
    char stream[] = "consumer";
    DpTensor *tensor = moved(ints(INTS(1)), "cuda:0");
    start_journal();
    DLManagedTensor *loan = dp_tensor_to_dlpack(tensor, stream, NULL);
    g_strlcpy(stream, "captured", sizeof stream);
    loan->deleter(loan);
    cr_assert_eq(tensor->value->object.references, 2);
    tensor_release(tensor->value);
}

static bool supply_source(G_GNUC_UNUSED void *data, DpRuntime *runtime,
                          G_GNUC_UNUSED const DpTensor *const *arguments,
                          G_GNUC_UNUSED size_t argument_count, DpTensor **results,
                          G_GNUC_UNUSED size_t result_count, DpDiagnostics *diagnostics) {
    results[0] = dp_tensor_from_dlpack(&source, runtime, NULL, NULL, diagnostics);
    return results[0];
}

/* Emulated memory is the host's, under a tag in the top bits of its address. */
static void spoil(struct DLManagedTensor *self) {
    *(int32_t *)address_pointer(address_of(self->dl_tensor.data) << 16 >> 16) = -1;
    deletions++;
}

Test(dlpack, what_a_supplied_function_borrowed_stays_until_its_readers_have_run) {
    DpRuntimeOptions *options = dp_runtime_options_new();
    dp_runtime_options_add_function(options, "supply", supply_source, NULL);
    restart_runtime(options, true);
    offer_on("cuda:0", ints(INTS(41)));
    source.deleter = spoil;

    uint32_t kernel = add_kernel();
    result(device("cuda:0"), DP_INT32, DIMS(ANY));
    function("main", 0);
    EMIT(OP_EXTERNAL, 0, message("supply"), device("cuda:0"), 1);
    EMIT(OP_FIELD, 0, 0, 0);
    emit_add(0, 0, 1, device("cuda:0"), kernel);
    EMIT(OP_RETURN, 0);
    load();
    expect_ints(run(), INTS(42));
    cr_expect_eq(deletions, 1);
}

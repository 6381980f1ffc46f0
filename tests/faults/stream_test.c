/* The caller's streams, on the mock of the driver. runtime/stream_test.c needs a real one. */
#include "common/programs.h"
#include "faults/mock_driver.h"
#include "faults/saboteur.h"
#include "runtime/cuda/driver.h"
#include "runtime/dlpack/types.h"

typedef struct {
    Fixture compiled;
    CudaDriver driver;
    CudaContext context;
    CudaStream queue; /* of cuda:0 */
    CudaStream other;
    DpRuntime *runtime;
    DpCall *call;
    DpTensor *x;
} Caller;

static Caller caller;

/* The caller's context is current only here, so the mock sees if devplan forgets its own. */
#define AS_CALLER(call)                                                                            \
    do {                                                                                           \
        caller.driver.context_push(caller.context);                                                \
        mock_card.is_callers_turn = true;                                                          \
        cr_assert_eq(caller.driver.call, DRIVER_SUCCESS);                                          \
        mock_card.is_callers_turn = false;                                                         \
        caller.driver.context_pop(&caller.context);                                                \
    } while (0)

static void start(void) {
    mock_driver_require();
    caller.compiled = fixture_new("def @main(%x: int32) { negative(%x) }", ON_EMULATED);
    saboteur.victims = g_ptr_array_new();
    mock_driver_install(caller.compiled.executable);
    cr_assert_null(driver_start(&caller.driver, CUDA_DRIVER_LIBRARY));
    caller.driver.context_retain(&caller.context, 0);
    AS_CALLER(stream_create(&caller.queue, 0));
    AS_CALLER(stream_create(&caller.other, 0));

    DpRuntimeOptions *options = dp_runtime_options_new();
    cr_assert(dp_runtime_options_set_stream(options, "cuda:0", caller.queue, NULL));
    caller.runtime = dp_runtime_new(options);
    dp_runtime_options_free(options);
    DpProgram *program = dp_program_new(caller.runtime, caller.compiled.executable, NULL);
    cr_assert(program);
    caller.call = dp_call_new(program);
    dp_program_free(program);
    DpTensor *x = test_tensor("int32: 5");
    caller.x = dp_tensor_to(x, caller.runtime, "cuda:0", NULL);
    dp_tensor_free(x);
}

/* The mock fails the test if a stream is destroyed twice, or a context is left current. */
static void finish(void) {
    dp_tensor_free(caller.x);
    dp_call_free(caller.call);
    dp_runtime_free(caller.runtime);
    AS_CALLER(stream_destroy(caller.queue));
    AS_CALLER(stream_destroy(caller.other));
    caller.driver.context_release(0);
    cr_expect_eq(saboteur.held, 0);
    mock_driver_install(NULL);
    g_ptr_array_unref(saboteur.victims);
    fixture_clear(&caller.compiled);
}

/* Lends x, borrows it back and runs on it, with `failure` as the number of the call to the driver
 * that fails, if any, in the lending or the borrowing. */
static bool exchange(int64_t failure, DpDiagnostics *diagnostics) {
    saboteur.countdown = failure;
    DLManagedTensor *loan = dp_tensor_to_dlpack(caller.x, caller.other, diagnostics);
    DpTensor *borrowed =
        loan ? dp_tensor_from_dlpack(loan, caller.runtime, NULL, caller.other, diagnostics) : NULL;
    saboteur.countdown = -1;
    if (!borrowed) {
        if (loan)
            loan->deleter(loan);
        return false;
    }
    dp_call_set_argument(caller.call, "x", borrowed);
    dp_tensor_free(borrowed);
    ASSERT_OK(dp_call_run(caller.call, diagnostics), diagnostics);
    DpTensor *result = dp_call_result(caller.call, 0);
    DpTensor *seen = dp_tensor_to(result, caller.runtime, "cpu", diagnostics);
    cr_expect_eq(*(const int32_t *)dp_tensor_data(seen), -5);
    dp_tensor_free(seen);
    dp_tensor_free(result);
    return true;
}

static void expect_one_error(DpDiagnostics *diagnostics, const char *part) {
    cr_assert_eq(dp_diagnostics_count(diagnostics), 1);
    ASSERT_CONTAINS(dp_diagnostic_message(dp_diagnostics_get(diagnostics, 0)), part);
    dp_diagnostics_clear(diagnostics);
}

Test(streams, each_call_to_the_driver_may_fail_in_an_exchange) {
    start();
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    guint failures = 0;
    while (!exchange(failures + 1, diagnostics))
        expect_one_error(diagnostics, saboteur.victims->pdata[failures++]);
    cr_expect_eq(saboteur.victims->len, failures, "no failure may go unreported");
    cr_expect_str_eq(saboteur.victims->pdata[failures - 1], "stream_follow");
    finish();
}

static void end_capture(CudaStream stream) {
    CudaGraph graph = NULL;
    AS_CALLER(capture_end(stream, &graph));
    AS_CALLER(graph_destroy(graph));
}

Test(streams, one_that_is_being_captured_is_refused) {
    start();
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    AS_CALLER(capture_begin(caller.other, 0));
    cr_expect_not(exchange(-1, diagnostics));
    expect_one_error(diagnostics, "being captured");
    end_capture(caller.other);
    cr_expect(exchange(-1, diagnostics));

    AS_CALLER(capture_begin(caller.queue, 0));
    cr_expect_not(exchange(-1, diagnostics));
    expect_one_error(diagnostics, "being captured");
    cr_expect_not(dp_call_run(caller.call, diagnostics));
    expect_one_error(diagnostics, "being captured");
    cr_expect_null(dp_tensor_to(caller.x, caller.runtime, "cpu", diagnostics));
    expect_one_error(diagnostics, "being captured");
    cr_expect_null(dp_program_new(caller.runtime, caller.compiled.executable, diagnostics));
    expect_one_error(diagnostics, "being captured");
    end_capture(caller.queue);
    cr_expect(exchange(-1, diagnostics));
    finish();
}

/* Calls from several threads pass through three devices, and back to the first. */
#include "harness.h"

static const char PROGRAM[] =
    "def @main(%x {virtual_device=\"cpu\"}: Tensor[(?), int32], virtual_device=\"cpu\") {\n"
    "  %0 = on_device(add(%x, 1), virtual_device=\"cuda:0\");\n"
    "  %1 = on_device(multiply(%0, 3), virtual_device=\"cuda:1\");\n"
    "  %2 = on_device(add(%1, %0), virtual_device=\"cuda:2\");\n"
    "  on_device(subtract(%2, 4), virtual_device=\"cuda:0\")\n"
    "}\n";
enum { ROUNDS = 30 };

static void send_requests(void *program, unsigned thread) {
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    DpCall *call = dp_call_new(program);
    for (int32_t round = 0; round < ROUNDS; round++) {
        int64_t length = round % 3 ? 100 : 20000;
        int32_t first = (int32_t)thread * ROUNDS + round;
        g_autofree int32_t *elements = g_new(int32_t, (size_t)length);
        for (int32_t i = 0; i < length; i++)
            elements[i] = first + i;
        g_autoptr(DpTensor) x = dp_tensor_new(DP_INT32, 1, &length, elements, NULL);
        dp_call_set_argument(call, "x", x);
        REQUIRE(dp_call_run(call, diagnostics), diagnostics);
        g_autoptr(DpTensor) result = dp_call_result(call, 0);
        const int32_t *found = dp_tensor_data(result);
        for (int32_t i = 0; i < length; i++)
            if (found[i] != 4 * elements[i])
                fail_claim(g_strdup_printf("in round %d of thread %u, element %d is %d, not %d",
                                           round, thread, i, found[i], 4 * elements[i]),
                           NULL);
    }
    dp_call_free(call);
}

void fill_a_pipeline(DpRuntime *runtime) {
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    DpModule *module = parse_text(PROGRAM);
    DpPlan *plan = plan_for(module, DP_POLICY_REPAIR, "cuda:0");
    DpExecutable *executable = dp_compile(plan, NULL, diagnostics);
    REQUIRE(executable, diagnostics);
    DpProgram *program = dp_program_new(runtime, executable, diagnostics);
    REQUIRE(program, diagnostics);
    run_together(send_requests, program);
    dp_program_free(program);
    dp_executable_free(executable);
    dp_plan_free(plan);
    dp_module_free(module);
}

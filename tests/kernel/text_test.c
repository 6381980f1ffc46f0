/* Each NAME.relay in cases/ must lower to the kernels and steps in NAME.kernels. It is planned for
 * cuda:0 if NAME ends in _cuda. With DEVPLAN_UPDATE set, this writes those files instead. */
#include "common/programs.h"
#include "kernel/lowered.h"

#define CASES "tests/kernel/cases"

static char *lower_to_text(const char *name) {
    g_autofree char *path = g_strdup_printf(CASES "/%s.relay", name);
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    g_autoptr(DpModule) module = dp_module_load(path, NULL, diagnostics);
    ASSERT_OK(module, diagnostics);
    g_autoptr(DpPlanOptions) options = dp_plan_options_new();
    dp_plan_options_set_default_device(options, g_str_has_suffix(name, "_cuda") ? "cuda:0" : "cpu",
                                       NULL);
    g_autoptr(DpPlan) plan = dp_plan_module(module, options, diagnostics);
    ASSERT_OK(plan, diagnostics);
    g_autoptr(LoweredModule) lowered =
        lowered_module_new(dp_plan_result(plan), true, &DEFAULT_SIZE_OPTIONS, diagnostics);
    kernel_program_plan_buffers(lowered->program, STORAGE_IN_ARENAS);
    return kernel_program_to_text(lowered->program);
}

static void check_case(const char *name) {
    g_autofree char *text = lower_to_text(name);
    g_autofree char *path = g_strdup_printf(CASES "/%s.kernels", name);
    if (g_getenv("DEVPLAN_UPDATE"))
        cr_assert(g_file_set_contents(path, text, -1, NULL));
    g_autofree char *expected = test_read(path);
    cr_expect(g_str_equal(text, expected), "%s is not:\n%s", path, text);
}

Test(text, each_case_lowers_to_its_kernels) {
    g_autoptr(GDir) folder = g_dir_open(CASES, 0, NULL);
    cr_assert_not_null(folder);
    int count = 0;
    for (const char *file; (file = g_dir_read_name(folder));) {
        if (!g_str_has_suffix(file, ".relay"))
            continue;
        g_autofree char *name = g_strndup(file, strlen(file) - strlen(".relay"));
        check_case(name);
        count++;
    }
    cr_expect_gt(count, 0);
}

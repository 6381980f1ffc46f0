#include "common/modules.h"

char *test_reprint(const char *text) {
    DpModule *module = test_parse(text);
    char *printed = dp_module_to_text(module);
    dp_module_free(module);
    return printed;
}

DpModule *test_run_standard_passes(const DpModule *module) {
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    DpPipeline *pipeline = dp_pipeline_new();
    dp_pipeline_add_standard(pipeline);
    DpModule *result = dp_pipeline_run(pipeline, module, diagnostics);
    dp_pipeline_free(pipeline);
    ASSERT_OK(result, diagnostics);
    return result;
}

DpNode test_find_node(const DpModule *module, const char *label) {
    for (DpNode node = 0; node < dp_module_node_count(module); node++)
        if (g_str_equal(dp_node_label(module, node), label))
            return node;
    cr_assert_fail("there is no %s in\n%s", label, dp_module_to_text(module));
    return DP_NONE;
}

uint32_t test_count_nodes(const DpModule *module, const char *label, const char *device) {
    uint32_t count = 0;
    for (DpNode node = 0; node < dp_module_node_count(module); node++)
        count += g_str_equal(dp_node_label(module, node), label) &&
                 (!device || g_strcmp0(dp_node_device(module, node), device) == 0);
    return count;
}

/* Relay text is parsed, typed and planned. What is printed of it must read back. */
#include "harness.h"

/* One line can split a tensor into thousands of sections. Planning several of those four times
 * under the sanitizers would pass for a hang, though the time is in proportion to the sections. */
enum { LONGEST_PLANNED_TEXT = 128 * 1024 };

void fuzz_relay(const char *data, size_t size, DpDiagnostics *diagnostics) {
    DpParseOptions *options = dp_parse_options_new();
    dp_parse_options_set_meta_devices(options, "cpu,cuda:0,cuda:1", diagnostics);
    DpModule *module = dp_module_parse("input", data, size, options, diagnostics);
    if (fuzz_check_call(module, diagnostics) && fuzz_check_printing(module) <= LONGEST_PLANNED_TEXT)
        fuzz_plan(module, fuzz_check_printing);
    dp_module_free(module);
    dp_parse_options_free(options);
}

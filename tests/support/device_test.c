#include "common/programs.h"
#include "support/device.h"

Test(device, names_read_back_in_one_spelling) {
    static const char *const CASES[][2] = {
        {"cpu", "cpu"},
        {"llvm", "cpu"},
        {"cpu:0", "cpu"},
        {"cpu:1", "cpu:1"},
        {" CUDA:0", "cuda:0"},
        {"gpu", "cuda"},
        {"cuda:12/texture", "cuda:12/texture"},
        {"any/texture", "any/texture"},
        {"kind33:1", "kind33:1"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        Device device;
        cr_assert(device_parse(CASES[i][0], &device, NULL), "%s", CASES[i][0]);
        DeviceName name = device_name(&device);
        cr_assert_str_eq(name.text, CASES[i][1]);
    }
}

Test(device, a_bad_name_is_refused_with_a_suggestion) {
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    Device device;
    cr_assert_not(device_parse("cdua:0", &device, diagnostics));
    cr_assert_str_eq(dp_diagnostic_help(dp_diagnostics_get(diagnostics, 0)),
                     "did you mean `cuda`?");
    static const char *const BAD[] = {"", "cuda:", "cuda:-1", "cuda:x", "cuda:99999999999"};
    for (size_t i = 0; i < G_N_ELEMENTS(BAD); i++)
        cr_assert_not(device_parse(BAD[i], &device, NULL), "%s", BAD[i]);
}

Test(device, joining_merges_stated_parts) {
    DeviceTable *table = device_table_new();
    DeviceId cuda = device_table_add(table, &(Device){DEVICE_CUDA, 1, ""});
    DeviceId texture = device_table_add(table, &(Device){DEVICE_OPEN, DEVICE_OPEN, "texture"});
    DeviceId joined = DEVICE_ID_OPEN;
    cr_assert(device_table_join(table, cuda, texture, &joined));
    cr_assert_str_eq(device_table_name(table, joined), "cuda:1/texture");
    cr_assert_not(device_table_join(table, cuda, DEVICE_ID_HOST, &joined));
    device_table_free(table);
}

#include "common/programs.h"
#include "support/diagnostics.h"

Test(diagnostics, a_long_line_is_cut_around_the_mark) {
    g_autofree char *padding = g_strnfill(500, 'x');
    char *text = g_strdup_printf("first\r\n\xc3\xa9%s here %s", padding, padding);
    Source *source = source_new("long.relay", text, (uint32_t)strlen(text));
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    diagnostics_error_at(diagnostics, (Place){source, {(uint32_t)(strstr(text, "here") - text), 4}},
                         "syntax-error", "no");
    source_free(source);
    g_autofree char *shown = dp_diagnostics_to_text(diagnostics, DP_SEVERITY_REMARK, false);
    g_auto(GStrv) lines = g_strsplit(shown, "\n", -1);
    cr_assert_str_eq(lines[1], "  --> long.relay:2:503");
    cr_assert_lt(strlen(lines[2]), 140);
    cr_assert_eq(strstr(lines[2], "here") - lines[2], strstr(lines[3], "^^^^") - lines[3]);
    g_autofree char *coloured = dp_diagnostics_to_text(diagnostics, DP_SEVERITY_REMARK, true);
    cr_assert(g_str_has_prefix(coloured, "\033[1;31merror[syntax-error]"));
}

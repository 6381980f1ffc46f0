/* devplan compile */
#include "commands.h"
#include "compiling.h"

#include "common/claims.h"

bool command_compile(char **arguments, Outcome *outcome) {
    g_auto(Compiling) compiling = {0};
    g_autofree char *output = NULL;
    gboolean without_emulation = FALSE;
    const GOptionEntry entries[] = {
        FLAG_OUTPUT(&output, "X.dpx", "Where to save the executable"),
        FLAG_SWITCH("no-emulation", &without_emulation,
                    "Leave out the code that run --emulate needs"),
        G_OPTION_ENTRY_NULL,
    };
    g_autoptr(GOptionContext) flags = flags_new(
        "FILE -o X.dpx", "Plans and compiles a Relay program or an ONNX model. Needs no GPU.");
    g_option_context_add_main_entries(flags, entries, NULL);
    compiling_add_flags(&compiling, flags);
    g_autofree char *path = flags_parse(flags, arguments, outcome);
    if (!path)
        return false;
    if (!output)
        return outcome_misuse(outcome, "say where to save the executable, with -o X.dpx");
    if (!claim_output(output, outcome))
        return false;

    g_autoptr(DpExecutable) executable =
        compiling_run(&compiling, path, !without_emulation, outcome);
    return executable && dp_executable_save(executable, output, outcome->diagnostics);
}

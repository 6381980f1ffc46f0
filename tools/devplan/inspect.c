/* devplan inspect */
#include "commands.h"

#include "common/claims.h"
#include "common/flags.h"
#include "common/output.h"

bool command_inspect(char **arguments, Outcome *outcome) {
    gboolean wants_ptx = FALSE;
    const GOptionEntry entries[] = {
        FLAG_SWITCH("ptx", &wants_ptx, "Print the PTX of the CUDA kernels instead"),
        G_OPTION_ENTRY_NULL,
    };
    g_autoptr(GOptionContext) flags =
        flags_new("X.dpx", "Lists an executable's signature, constants, kernels and bytecode.");
    g_option_context_add_main_entries(flags, entries, NULL);
    g_autofree char *path = flags_parse(flags, arguments, outcome);
    progress_step(outcome->progress, "reading the program");
    g_autoptr(DpExecutable) executable =
        path && claim_input(path, outcome) ? dp_executable_load(path, outcome->diagnostics) : NULL;
    if (!executable)
        return false;

    if (wants_ptx) {
        const char *ptx = dp_executable_ptx(executable);
        return ptx ? output_print(ptx, outcome)
                   : outcome_fail(outcome, "no-ptx", "%s has no CUDA kernels", path);
    }
    g_autoptr(DpText) text = dp_executable_to_text(executable);
    return output_print(text, outcome);
}

/* devplan compile */
#include "commands.h"
#include "compiling.h"

#include "common/claims.h"

bool command_compile(char **arguments, Outcome *outcome) {
    g_auto(Compiling) compiling = {0};
    g_autofree char *output = NULL;
    g_autofree char *dump = NULL;
    const GOptionEntry entries[] = {
        FLAG_OUTPUT(&output, "X.dpx", "Where to save the executable"),
        FLAG_VALUE("dump", &dump, "kernels|llvm",
                   "Print that level of the IR; -o is then optional"),
        FLAG_SWITCH("no-emulation", &compiling.without_emulation,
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
    if (!output && !dump)
        return outcome_misuse(outcome, "say where to save the executable, with -o X.dpx");
    bool dumps_llvm = g_strcmp0(dump, "llvm") == 0;
    if (dump && !dumps_llvm && !g_str_equal(dump, "kernels"))
        return outcome_misuse(outcome, "--dump takes kernels or llvm, not `%s`", dump);
    if ((output && !claim_output(output, outcome)) ||
        !planning_run(&compiling.planning, path, outcome))
        return false;
    if (dump && !compiling_dump(&compiling, dumps_llvm ? DP_LEVEL_LLVM : DP_LEVEL_KERNELS, outcome))
        return false;
    if (!output)
        return true;
    g_autoptr(DpExecutable) executable = compiling_run(&compiling, outcome);
    progress_step(outcome->progress, "writing");
    return executable && dp_executable_save(executable, output, outcome->diagnostics);
}

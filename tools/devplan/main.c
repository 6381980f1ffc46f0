/* devplan: picks the command. docs/tools.md is the manual. */
#include "commands.h"

#include "common/claims.h"
#include "common/flags.h"
#include "common/output.h"

static const struct {
    const char *name;
    bool (*run)(char **arguments, Outcome *outcome);
    const char *summary;
} COMMANDS[] = {
    {"plan", command_plan, "Decide where every value lives, and say why"},
    {"explain", command_explain, "Say why one value is where it is, and why it is copied"},
    {"compile", command_compile, "Plan, compile and save as a .dpx file"},
    {"inspect", command_inspect, "List what a .dpx file holds"},
    {"run", command_run, "Run Relay text, an ONNX model or a .dpx file"},
    {"solve", command_solve, "Place another compiler's graph, given as JSON"},
    {"calibrate", command_calibrate, "Measure this machine, for --costs"},
};

static bool print_help(Outcome *outcome) {
    g_autoptr(GString) help = g_string_new("Usage:\n  devplan COMMAND FILE [OPTION...]\n\n"
                                           "Places a Relay program or an ONNX model on devices, "
                                           "compiles it and runs it.\n\nCommands:\n");
    for (size_t i = 0; i < G_N_ELEMENTS(COMMANDS); i++)
        g_string_append_printf(help, "  %-9s %s\n", COMMANDS[i].name, COMMANDS[i].summary);
    g_string_append(help, "\n`devplan COMMAND --help` lists a command's options, "
                          "and `devplan-dot` draws a plan.\n");
    return output_print(help->str, outcome);
}

static bool dispatch(char **arguments, Outcome *outcome) {
    const char *name = arguments[0];
    if (!name)
        return outcome_misuse(outcome, "no command was given");
    if (g_str_equal(name, "--help") || g_str_equal(name, "-h"))
        return print_help(outcome);
    if (g_str_equal(name, "--version"))
        return flags_print_version(outcome);
    for (size_t i = 0; i < G_N_ELEMENTS(COMMANDS); i++) {
        if (g_str_equal(name, COMMANDS[i].name)) {
            g_autofree char *full_name = g_strconcat("devplan ", name, NULL);
            g_set_prgname(full_name); /* for the command's --help */
            return claim_output("/dev/stdout", outcome) && COMMANDS[i].run(arguments, outcome);
        }
    }
    return outcome_misuse(outcome, "`%s` is not a command", name);
}

int main(int argc, char **argv) {
    Outcome outcome = outcome_start();
    return outcome_finish(&outcome, dispatch(argv + MIN(argc, 1), &outcome));
}

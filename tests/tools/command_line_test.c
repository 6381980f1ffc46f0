/* The flags, exit statuses and messages of `devplan`. */
#include "shell.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define RELU PROGRAMS "dynamic_relu.relay"
#define SCALE "def @main(%x: Tensor[(2), float32], %w: Tensor[(2), float32]) { multiply(%x, %w) }"

Test(command_line, help_and_version) {
    static const char *const COMMANDS[][2] = {
        {"devplan", "inspect"},
        {"devplan plan", "--meta-devices"},
        {"devplan compile", "--cuda-arch"},
        {"devplan inspect", "--ptx"},
        {"devplan run", "--emulate"},
        {"devplan-dot", "--pin"},
    };
    g_auto(Shell) shell = shell_new(ON_CPU);
    for (size_t i = 0; i < G_N_ELEMENTS(COMMANDS); i++) {
        shell_run(&shell, 0, "%s --help", COMMANDS[i][0]);
        ASSERT_CONTAINS(shell.out, COMMANDS[i][0]);
        ASSERT_CONTAINS(shell.out, COMMANDS[i][1]);
        shell_run(&shell, 0, "%s --version", COMMANDS[i][0]);
        ASSERT_CONTAINS(shell.out, dp_version());
    }
}

Test(command_line, wrong_usage_exits_with_2) {
    static const char *const CASES[][2] = {
        {"devplan", "no command"},
        {"devplan draw " RELU, "`draw` is not a command"},
        {"devplan plan", "no FILE"},
        {"devplan plan a b", "one FILE"},
        {"devplan plan " RELU " --emulate", "--emulate"},
        {"devplan plan " RELU " --devices", "--devices"},
        {"devplan plan " RELU " --policy fast --format json", "strict, repair or cost"},
        {"devplan plan " RELU " --format xml", "text or json"},
        {"devplan plan " RELU " --devices cpu,cdua:0", "`cdua:0` is not a device"},
        {"devplan plan " RELU " --pin nn.relu", "SELECTOR=DEVICE"},
        {"devplan plan " RELU " --unknown-size 0", "from 1 to"},
        {"devplan plan " RELU " --trip-count 4294967296", "from 1 to"},
        {"devplan compile " RELU, "-o X.dpx"},
        {"devplan run " RELU " --input values", "NAME=F.npy"},
        {"devplan run " RELU " --input values=a --input values=b", "`values` twice"},
        {"devplan run " RELU " --repeat -1", "--repeat"},
        {"devplan run " RELU " --threads many", "--threads"},
        {"devplan run " RELU " --bind cuda:0=cpu", "another kind of device"},
        {"devplan run a.dpx --policy repair", "already compiled"},
        {"devplan run a.dpx --cuda-arch sm_90", "already compiled"},
        {"devplan-dot " RELU, ".svg"},
        {"devplan-dot " RELU " -o $T/a.gif", ".svg"},
    };
    g_auto(Shell) shell = shell_new(ON_CPU);
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        shell_refuse(&shell, 2, CASES[i][0], CASES[i][1]);
        cr_assert_str_empty(shell.out);
    }
}

Test(command_line, bad_input_gives_one_message_and_exits_with_1) {
    static const char *const CASES[][2] = {
        {"devplan plan $T/absent.relay", "absent.relay: No such file"},
        {"devplan run $T/absent.dpx", "absent.dpx: No such file"},
        {"devplan plan $T", "Is a directory"},
        {"devplan plan $T/syntax.relay", "syntax.relay:2:"},
        {"devplan run $T/syntax.relay", "syntax.relay:2:"},
        {"devplan compile $T/unknown.relay -o $T/a.dpx", "nn.rleu"},
        {"devplan plan " RELU " --pin op:tanh=cpu", "matches nothing"},
        {"devplan compile " RELU " --cpu-target z80 -o $T/a.dpx", "z80"},
        {"devplan compile " RELU " -o $T/absent/a.dpx", "cannot write"},
        {"devplan inspect " RELU, "not a devplan executable"},
        {"devplan plan $T/compiled", "is a compiled program"},
        {"devplan inspect --ptx $T/compiled", "no CUDA kernels"},
    };
    g_auto(Shell) shell = shell_new(ON_CPU);
    shell_write(&shell, "syntax.relay", "def @main(%x: float32) {\n  add(%x %x)\n}");
    shell_write(&shell, "unknown.relay", "def @main(%x: float32) { nn.rleu(%x) }");
    shell_run(&shell, 0, "devplan compile " RELU " -o $T/compiled");
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        shell_refuse(&shell, 1, CASES[i][0], CASES[i][1]);
        cr_assert_str_empty(shell.out);
    }
    cr_assert_eq(shell_file_count(&shell), 3);
}

Test(command_line, a_missing_driver_is_reported_and_not_emulated) {
    DpRuntime *runtime = test_runtime(ON_GPU);
    bool has_gpu = dp_runtime_open(runtime, "cuda:0", NULL);
    dp_runtime_free(runtime);
    if (has_gpu)
        cr_skip_test("this machine has a CUDA driver");
    g_auto(Shell) shell = shell_new(ON_GPU);
    shell_write_tensor(&shell, "in.npy", "int32 1: 1");
    shell_refuse(&shell, 1, "devplan run " RELU " --devices cuda:0 --input values=$T/in.npy",
                 "driver");
    ASSERT_CONTAINS(shell.err, "--emulate");
}

Test(command_line, json_is_printed_whatever_fails) {
    static const char *const CASES[][2] = {
        {"$T/absent.relay", "file-error"},
        {"$T/syntax.relay", "syntax-error"},
        {PROGRAMS "shared_input.relay --policy strict", "device-conflict"},
        {RELU " --params $T", "no-weights"},
        {RELU " -o $T/absent/planned.relay", "file-error"},
    };
    g_auto(Shell) shell = shell_new(ON_CPU);
    shell_write(&shell, "syntax.relay", "def @main(");
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        shell_run(&shell, 1, "devplan plan --format json %s", CASES[i][0]);
        const char *code = member_string(shell_json(&shell, NULL), "diagnostics.0.code");
        cr_assert_str_eq(code, CASES[i][1], "%s gives %s", CASES[i][0], code);
    }
}

Test(command_line, pins_and_assumed_sizes_reach_the_plan) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    shell_run(&shell, 0,
              "devplan plan " RELU " --pin param:values=cpu --pin 'nn.*=cuda:1' "
              "--unknown-size 1000 --format json");
    json_t *report = shell_json(&shell, NULL);
    cr_assert_str_eq(member_string(report, "calls.0.device"), "cuda:1");
    cr_assert_str_eq(member_string(report, "copies.0.from"), "cpu");
    cr_assert_eq(json_integer_value(member(report, "copies.0.bytes")), 4000);
}

Test(command_line, plan_shows_remarks) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    shell_run(&shell, 0, "devplan plan " PROGRAMS "shared_input.relay");
    ASSERT_CONTAINS(shell.out, "repair plan:");
    ASSERT_CONTAINS(shell.err, "remark[");
}

TEST_ON_DEVICES(command_line, params_become_constants) {
    g_auto(Shell) shell = shell_new(hardware);
    shell_write(&shell, "a.relay", SCALE);
    shell_write_tensor(&shell, "w.npy", "float32 2: 10 100");
    shell_write_tensor(&shell, "in.npy", "float32 2: 3 4");
    shell_run(&shell, 0,
              "devplan run $T/a.relay $H --devices cuda:1 --bind cuda:1=cuda:0 --params $T "
              "--input x=$T/in.npy --output-dir $T --stats $T/stats.json");
    shell_expect_tensor(&shell, "0.npy", "float32 2: 30 400");
    cr_assert_null(member(shell_json(&shell, "stats.json"), "copies.0"));
    cr_assert_null(member(shell.json, "median_us"));
}

Test(command_line, params_that_do_not_fit_are_refused) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    shell_write(&shell, "a.relay", SCALE);
    shell_refuse(&shell, 1, "devplan plan $T/a.relay --params $T/absent", "No such file");
    shell_refuse(&shell, 1, "devplan plan $T/a.relay --params $T", "no NAME.npy");
    shell_write_tensor(&shell, "w.npy", "float32 1: 1");
    shell_refuse(&shell, 1, "devplan plan $T/a.relay --params $T", "but its weight is");
}

Test(command_line, repeat_adds_a_median_to_the_counts_of_one_call) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    shell_write_tensor(&shell, "in.npy", "int32 1: 1");
    shell_run(&shell, 0,
              "devplan run " RELU " --input values=$T/in.npy --repeat 4 --threads 2 "
              "--stats $T/stats.json");
    json_t *stats = shell_json(&shell, "stats.json");
    cr_assert(json_is_real(member(stats, "median_us")));
    cr_assert_eq(json_integer_value(member(stats, "launches.cpu")), 1);
}

Test(command_line, a_closed_pipe_ends_it_quietly) {
    static const char *const COMMANDS[] = {"plan " RELU, "plan " RELU " -o /dev/stdout",
                                           "plan " RELU " --format json", "run --help"};
    g_auto(Shell) shell = shell_new(ON_CPU);
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    close(ends[0]);
    shell.out_file = ends[1];
    for (size_t i = 0; i < G_N_ELEMENTS(COMMANDS); i++) {
        shell_run(&shell, 128 + SIGPIPE, "devplan %s", COMMANDS[i]);
        cr_assert_str_empty(shell.err);
    }
}

Test(command_line, a_full_disk_is_an_error_that_names_the_file) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    shell_write_tensor(&shell, "in.npy", "int32 1: 1");
    shell_refuse(&shell, 1, "devplan compile " RELU " -o /dev/full", "/dev/full: No space left");
    shell_refuse(&shell, 1, "devplan run " RELU " --input values=$T/in.npy --stats /dev/full",
                 "/dev/full: No space left");
    shell.largest_file = 16;
    shell_refuse(&shell, 1, "devplan run " RELU " --input values=$T/in.npy --output-dir $T",
                 "0.npy: File too large");
    cr_assert_eq(shell_file_count(&shell), 1);
    shell.out_file = open("/dev/full", O_WRONLY);
    shell_refuse(&shell, 1, "devplan plan " RELU, "standard output: No space left");
}

Test(command_line, a_failed_write_leaves_the_old_file) {
    static const char *const COMMANDS[] = {
        "devplan plan " RELU " -o $T/old.dot",
        "devplan compile " RELU " -o $T/old.dot",
        "devplan-dot " RELU " -o $T/old.dot",
    };
    g_auto(Shell) shell = shell_new(ON_CPU);
    shell_write(&shell, "old.dot", "old");
    shell.largest_file = 16;
    for (size_t i = 0; i < G_N_ELEMENTS(COMMANDS); i++) {
        shell_refuse(&shell, 1, COMMANDS[i], "old.dot: File too large");
        g_autofree char *text = shell_read(&shell, "old.dot");
        cr_assert_str_eq(text, "old");
        cr_assert_eq(shell_file_count(&shell), 1);
    }
}

/* Makes a terminal the standard error of the shell's commands, and returns its other end. */
static int open_terminal(Shell *shell) {
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    cr_assert(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    shell->err_file = open(ptsname(terminal), O_WRONLY | O_NOCTTY);
    return terminal;
}

static bool is_coloured_on_a_terminal(Shell *shell) {
    int terminal = open_terminal(shell);
    shell_run(shell, 1, "devplan plan $T/absent.relay");
    char first = 0;
    cr_assert_eq(read(terminal, &first, 1), 1);
    close(shell->err_file);
    close(terminal);
    return first == '\033';
}

Test(command_line, a_terminal_gets_colour_unless_it_is_refused) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    shell_set_variable(&shell, "TERM", "xterm");
    shell_set_variable(&shell, "NO_COLOR", "");
    cr_assert(is_coloured_on_a_terminal(&shell));
    shell_set_variable(&shell, "NO_COLOR", "1");
    cr_assert_not(is_coloured_on_a_terminal(&shell));
}

Test(command_line, only_a_terminal_is_shown_a_slow_step) {
    static const char SLOW[] = "/bin/sh -c '(sleep 4; cat %s) | %s plan /dev/stdin'";
    g_auto(Shell) shell = shell_new(ON_CPU);
    shell_set_variable(&shell, "TERM", "xterm");
    g_autofree char *tool = built_program("devplan");
    shell_run(&shell, 0, SLOW, PROGRAMS "nms.relay", tool);
    cr_assert_null(strchr(shell.err, '\r'), "%s", shell.err);

    int terminal = open_terminal(&shell);
    shell_run(&shell, 0, SLOW, PROGRAMS "nms.relay", tool);
    close(shell.err_file);
    char shown[512] = "";
    for (size_t size = 0; size + 1 < sizeof shown && read(terminal, &shown[size], 1) == 1;)
        size++;
    close(terminal);
    cr_assert(
        g_regex_match_simple("^(\r\033\\[Kreading the program: [2-9] s)+\r\033\\[K", shown, 0, 0),
        "%s", shown);
}

/* What the commands write, beside the files that they read and those that were there before. */
#include "onnx/models.h"
#include "shell.h"

static Shell shell_with_program(void) {
    Shell shell = shell_new(ON_CPU);
    shell_write(&shell, "one.relay", "def @main(%x: int8) { abs(%x) }");
    shell_write(&shell, "three.relay", "def @main(%x: int8) { (abs(%x), negative(%x), %x) }");
    shell_write_tensor(&shell, "x.npy", "int8: -3");
    return shell;
}

static bool exists(const Shell *shell, const char *name) {
    g_autofree char *path = shell_path(shell, name);
    return g_file_test(path, G_FILE_TEST_EXISTS);
}

static void write_model_with_data(const Shell *shell) {
    GString *tensor = g_string_new(NULL);
    GString *location = g_string_new(NULL);
    proto_integer(tensor, 2, 1);
    proto_string(tensor, 8, "w");
    proto_string(location, 1, "location");
    proto_string(location, 2, "data.dot");
    proto_message(tensor, 13, location);
    proto_integer(tensor, 14, 1);
    shell_write_bytes(shell, "m.onnx", model_proto("y = Neg w; output y", proto_field(5, tensor)));
    shell_write(shell, "data.dot", "abcd");
}

Test(outputs, none_replaces_an_input_or_another_output) {
    static const char *const COMMANDS[] = {
        "devplan compile $T/m.onnx -o $T/m.onnx",
        "devplan plan $T/m.onnx -o $T/./m.onnx",
        "devplan compile $T/m.onnx -o $T/data.dot",
        "devplan-dot $T/m.onnx -o $T/data.dot",
        "devplan-dot $T/one.relay -o $T/soft.dot",
        "devplan compile $T/one.relay -o $T/hard",
        "devplan compile $T/soft.dot -o $T/one.relay",
        "devplan plan $T/one.relay --params $T -o $T/x.npy",
        "devplan plan $T/one.relay --costs $T/data.dot -o $T/data.dot",
        "devplan run $T/one.relay --input x=$T/x.npy --stats $T/x.npy",
        "devplan run $T/one.relay --input x=$T/x.npy --trace $T/one.relay",
        "devplan run $T/one.relay --input x=$T/x.npy --output-dir $T",
        "devplan run $T/one.relay --input x=$T/x.npy --output-dir $T/new/..",
        "devplan run $T/one.relay --input x=$T/x.npy --stats $T/new --trace $T/dangling",
        "devplan run $T/one.relay --input x=$T/x.npy --output-dir $T/new --stats $T/dangling/0.npy",
    };
    g_auto(Shell) shell = shell_with_program();
    write_model_with_data(&shell);
    shell_run(&shell, 0,
              "/bin/sh -c 'cd $T; ln one.relay hard; ln -s one.relay soft.dot; "
              "ln -s x.npy 0.npy; ln -s new dangling'");
    static const char SUMS[] = "/bin/sh -c 'cd $T; ls -A; cksum m.onnx data.dot one.relay x.npy'";
    shell_run(&shell, 0, SUMS);
    g_autofree char *before = g_strdup(shell.out);
    for (size_t i = 0; i < G_N_ELEMENTS(COMMANDS); i++)
        shell_refuse(&shell, 1, COMMANDS[i], "error[same-file]");
    shell_run(&shell, 0, SUMS);
    cr_assert_str_eq(shell.out, before);

    shell_run(&shell, 0, "devplan plan $T/one.relay -o $T/one.relay");
    shell_run(&shell, 0,
              "devplan run $T/one.relay --input x=$T/x.npy --stats /dev/null --trace /dev/null");
}

Test(outputs, an_earlier_runs_results_go_and_other_files_stay) {
    g_auto(Shell) shell = shell_with_program();
    shell_run(&shell, 0, "devplan run $T/three.relay --input x=$T/x.npy --output-dir $T/out");
    shell_run(&shell, 0, "devplan run $T/one.relay --input x=$T/x.npy --output-dir $T/out");
    cr_assert_str_empty(shell.err);
    shell_run(&shell, 0, "/bin/ls -A $T/out");
    cr_assert_str_eq(shell.out, "0.npy\n");

    shell_run(&shell, 0, "devplan run $T/three.relay --input x=$T/x.npy --output-dir $T/out");
    shell_write_tensor(&shell, "out/2.npy", "int8 2: 1 2");
    shell_write_tensor(&shell, "out/7.npy", "int8: 7");
    shell_run(&shell, 0, "devplan run $T/one.relay --input x=$T/x.npy --output-dir $T/out");
    ASSERT_CONTAINS(shell.err, "2.npy and 1 more like it are not results of this run");
    cr_assert_not(exists(&shell, "out/1.npy"));
    shell_expect_tensor(&shell, "out/2.npy", "int8 2: 1 2");
    shell_expect_tensor(&shell, "out/7.npy", "int8: 7");
}

Test(outputs, an_earlier_result_that_is_an_input_stays) {
    g_auto(Shell) shell = shell_with_program();
    shell_run(&shell, 0, "devplan run $T/three.relay --input x=$T/x.npy --output-dir $T/out");
    shell_run(&shell, 0, "devplan run $T/one.relay --input x=$T/out/2.npy --output-dir $T/out");
    shell_expect_tensor(&shell, "out/2.npy", "int8: -3");
    shell_run(&shell, 0, "devplan run $T/one.relay --input x=$T/x.npy --output-dir $T/out");
    cr_assert_not(exists(&shell, "out/2.npy"));
}

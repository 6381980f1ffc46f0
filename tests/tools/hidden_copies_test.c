/* Sizes, offsets and shapes are the host's, so nothing is copied that the program did not ask for.
 */
#include "shell.h"

#define ONES "1 1 1 1 1 1 1 1 1 1 1 1 "
#define TWOS "2 2 2 2 2 2 2 2 2 2 2 2"

/* Runs on a 4 by 6 input, and returns how many kernels were launched. */
static json_int_t run_without_copies(Shell *shell, const char *program) {
    shell_write_tensor(shell, "x.npy", "float32 4x6: " ONES TWOS);
    shell_run(shell, 0,
              "devplan run %s $H --input x=$T/x.npy --output-dir $T --stats $T/stats.json",
              program);
    json_t *stats = shell_json(shell, "stats.json");
    expect_no_copy_or_host_kernel(stats);
    return json_integer_value(member(stats, "launches.cuda:0"));
}

TEST_ON_DEVICES(hidden_copies, add_is_one_kernel) {
    g_auto(Shell) shell = shell_new(hardware);
    cr_assert_eq(run_without_copies(&shell, PROGRAMS "legacy_add.relay"), 1);
    shell_expect_tensor(&shell, "0.npy", "float32 4x6: " TWOS " 4 4 4 4 4 4 4 4 4 4 4 4");
}

TEST_ON_DEVICES(hidden_copies, reshape_moves_no_data) {
    g_auto(Shell) shell = shell_new(hardware);
    cr_assert_eq(run_without_copies(&shell, PROGRAMS "legacy_reshape.relay"), 0);
    shell_expect_tensor(&shell, "0.npy", "float32 2x3x4: " ONES TWOS);
}

static void inspect(Shell *shell, const char *arguments) {
    shell_run(shell, 0, "devplan compile %s -o $T/a.dpx", arguments);
    shell_run(shell, 0, "devplan inspect $T/a.dpx");
}

Test(hidden_copies, sizes_offsets_and_shapes_are_in_the_bytecode) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    inspect(&shell, PROGRAMS "legacy_add.relay");
    ASSERT_CONTAINS(shell.out, "x: Tensor[(4, 6), float32] on cuda:0");
    ASSERT_CONTAINS(shell.out, "constants: none");
    ASSERT_CONTAINS(shell.out, "bytes=96");
    ASSERT_CONTAINS(shell.out, "offset=0, float32, shape=(4, 6)");
    cr_assert_null(strstr(shell.out, "copy"));

    inspect(&shell, PROGRAMS "legacy_reshape.relay");
    ASSERT_CONTAINS(shell.out, "constants: none\nkernels: none");
    ASSERT_CONTAINS(shell.out, "reshape r0, shape=(2, 3, 4)");
    cr_assert_null(strstr(shell.out, "alloc"));
}

Test(hidden_copies, inspect_lists_each_constant_with_its_shape_and_device) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    shell_write(&shell, "a.relay",
                "def @main(%x: Tensor[(3), float32], %w: Tensor[(3), float32],\n"
                "          %b: Tensor[(2, 1), float32]) { add(multiply(%x, %w), %b) }");
    shell_write_tensor(&shell, "w.npy", "float32 3: 1 2 3");
    shell_write_tensor(&shell, "b.npy", "float32 2x1: 4 5");
    inspect(&shell, "$T/a.relay --params $T --pin op:multiply=cpu --pin op:add=cuda:0");
    ASSERT_CONTAINS(shell.out, "Tensor[(3), float32] on cpu, 12 bytes");
    ASSERT_CONTAINS(shell.out, "Tensor[(2, 1), float32] on cuda:0, 8 bytes");
    ASSERT_CONTAINS(shell.out, "from=cpu, to=cuda:0");
}

TEST_ON_DEVICES(hidden_copies, example) {
    g_auto(Shell) shell = shell_new(hardware);
    shell_run(&shell, 0, "example-no-hidden-copies $H");
    cr_assert_eq(count_of(shell.out, "\"copies\": []"), 2);
}

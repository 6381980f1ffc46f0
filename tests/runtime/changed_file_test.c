/* What becomes of an executable whose file changes while it is loaded. */
#include "runtime/rig.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

RIG_SUITE(changed_file);

enum { LARGE = (5 << 20) / sizeof(int32_t) + 1, SMALL = 1000 };

/* Saves and loads a program that returns 1 + a constant of so many elements: 0, 1, 2 and so on. */
static void load_weights(size_t count) {
    g_autofree int32_t *weights = counting(count, 0);
    result(HOST, DP_INT32, DIMS(ANY));
    function("main", 0);
    EMIT(OP_CONSTANT, 0, constant(HOST, count, weights));
    constant(HOST, INTS(7, 8));
    emit_add(0, 0, 1, HOST, add_kernel());
    EMIT(OP_RETURN, 0);
    cr_assert(dp_executable_save(rig.executable, rig.path, NULL));
    /* The clock of files ticks too slowly to tell this writing from the next. */
    cr_assert_eq(utimensat(AT_FDCWD, rig.path, (struct timespec[2]){{0}}, 0), 0);
    reload();
}

static void expect_weights(size_t count) {
    const int32_t *sums = dp_tensor_data(run());
    size_t right = 0;
    while (right < count && sums[right] == (int32_t)right + 1)
        right++;
    cr_expect_eq(right, count);
}

static void expect_refusals(void) {
    cr_expect_null(dp_program_new(rig.runtime, rig.executable, rig.diagnostics));
    EXPECT_ERROR("file-changed", rig.path, "was written to after it was loaded", "rename");
    cr_expect_not(dp_executable_save(rig.executable, "/dev/null", rig.diagnostics));
    EXPECT_ERROR("file-changed", rig.path);
    g_autofree char *text = dp_executable_to_text(rig.executable);
    expect_contains(text, "Tensor[(2), int32] on cpu, 8 bytes\n");
}

Test(changed_file, truncating_is_an_error_and_spares_programs_that_exist) {
    load_weights(LARGE);
    load();
    cr_assert_eq(truncate(rig.path, 0), 0);
    expect_refusals();
    expect_weights(LARGE);
}

Test(changed_file, overwriting_one_byte_is_an_error) {
    load_weights(LARGE);
    int file = open(rig.path, O_WRONLY);
    cr_assert_eq(pwrite(file, "x", 1, LARGE), 1);
    close(file);
    expect_refusals();
}

Test(changed_file, saving_over_it_does_no_harm) {
    load_weights(LARGE);
    g_autoptr(GBytes) before = read_scratch();
    cr_assert(dp_executable_save(rig.executable, rig.path, NULL));
    g_autoptr(GBytes) after = read_scratch();
    cr_expect(g_bytes_equal(before, after));
    cr_assert_eq(truncate(rig.path, 0), 0);
    load();
    expect_weights(LARGE);
}

Test(changed_file, a_small_file_is_not_needed_again) {
    load_weights(SMALL);
    cr_assert_eq(truncate(rig.path, 0), 0);
    load();
    expect_weights(SMALL);
}

/* A program with an unknown length is compiled once, and its data stays on the GPU. */
#include "shell.h"

#include <math.h>

TEST_ON_DEVICES(unknown_length, one_executable_takes_any_length) {
    static const char *const CASES[][2] = {
        {"int32 5: -2 -1 0 1 2", "int32 5: 0 0 0 1 2"},
        {"int32 1: 7", "int32 1: 7"},
        {"int32 0:", "int32 0:"},
    };
    g_auto(Shell) shell = shell_new(hardware);
    shell_run(&shell, 0,
              "devplan compile " PROGRAMS "dynamic_relu.relay --devices cpu,cuda:0 -o $T/a.dpx");
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        shell_write_tensor(&shell, "in.npy", CASES[i][0]);
        shell_run(&shell, 0,
                  "devplan run $T/a.dpx $H --input values=$T/in.npy --output-dir $T "
                  "--stats $T/stats.json");
        shell_expect_tensor(&shell, "0.npy", CASES[i][1]);
        ASSERT_CONTAINS(shell.out, "on cuda:0");
        expect_no_copy_or_host_kernel(shell_json(&shell, "stats.json"));
    }
}

Test(unknown_length, shapes_are_planned_on_the_host_and_data_on_the_gpu) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    shell_run(&shell, 0,
              "devplan plan " PROGRAMS "shape_arithmetic.relay --devices cuda:0 --format json");
    json_t *calls = member(shell_json(&shell, NULL), "calls");
    cr_assert_eq(json_array_size(calls), 9);
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const char *op = member_string(json_array_get(calls, i), "op");
        const char *device = member_string(json_array_get(calls, i), "device");
        if (strstr("strided_slice multiply concatenate", op))
            cr_assert_str_eq(device, "cpu", "%s is on %s", op, device);
        if (strstr("tanh dyn.reshape sum divide", op))
            cr_assert_str_eq(device, "cuda:0", "%s is on %s", op, device);
    }
}

/* The program folds each row of six in two, and averages tanh over the rows. */
TEST_ON_DEVICES(unknown_length, shape_arithmetic_downloads_nothing) {
    g_autofree char *text = test_read(PROGRAMS "shape_arithmetic.relay");
    g_auto(Fixture) fixture = fixture_new(text, hardware);
    static const int64_t ROWS[] = {1, 33, 0, 4};
    for (size_t i = 0; i < G_N_ELEMENTS(ROWS); i++) {
        float values[33 * 6];
        double sums[3] = {0};
        for (int j = 0; j < ROWS[i] * 6; j++) {
            values[j] = (float)(j % 7) / 4 - 0.5F;
            sums[j % 3] += tanh((double)values[j]);
        }
        FIXTURE_RUN(&fixture, dp_tensor_new(DP_FLOAT32, 2, (int64_t[]){ROWS[i], 6}, values, NULL));
        double rows = (double)ROWS[i];
        g_autofree char *means =
            g_strdup_printf("float32 3: %f %f %f", sums[0] / rows, sums[1] / rows, sums[2] / rows);
        fixture_expect(&fixture, 0, means);
        cr_assert_eq(dp_call_copy_count(fixture.call, NULL, "cpu"), 0);
        cr_assert_gt(dp_call_launch_count(fixture.call, "cuda:0"), 0);
    }
}

TEST_ON_DEVICES(unknown_length, example) {
    g_auto(Shell) shell = shell_new(hardware);
    shell_run(&shell, 0, "example-unknown-length $H");
    cr_assert_eq(count_of(shell.out, "results on cuda:0, 0 downloads"), 3);
}

#include "planner/generated_runs.h"

#include "planner/generator.h"

#include <math.h>

void run_generated(Fixture *fixture) {
    FIXTURE_RUN(fixture, generate_argument(0), generate_argument(1), generate_argument(2));
}

static DpTensor *result_of(Fixture *fixture) {
    run_generated(fixture);
    return fixture_result(fixture, 0);
}

void expect_result_of_host(Fixture *placed, const char *text) {
    g_autoptr(GRegex) accelerator = g_regex_new("cuda:.", 0, 0, NULL);
    g_autofree char *on_host = g_regex_replace_literal(accelerator, text, -1, 0, "cpu", 0, NULL);
    g_auto(Fixture) plain = fixture_new(on_host, ON_CPU);
    DpTensor *expected = result_of(&plain);
    DpTensor *got = result_of(placed);
    cr_assert_eq(dp_tensor_bytes(got), dp_tensor_bytes(expected));
    for (size_t i = 0; i < dp_tensor_bytes(got) / sizeof(float); i++) {
        float a = ((const float *)dp_tensor_data(got))[i];
        float b = ((const float *)dp_tensor_data(expected))[i];
        CHECK(fabsf(a - b) <= 1e-5F * fmaxf(fabsf(b), 1), "%g is not %g in\n%s", a, b, text);
    }
    dp_tensor_free(expected);
    dp_tensor_free(got);
}

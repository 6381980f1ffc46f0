/* What becomes one kernel. */
#include "common/programs.h"

#define MAIN "def @main(%x: Tensor[(?, 2), float32]) { "

static void expect_run(const char *text, Hardware hardware, const char *argument, uint64_t launches,
                       const char *result) {
    g_auto(Fixture) fixture = fixture_new(text, hardware);
    FIXTURE_RUN(&fixture, test_tensor(argument));
    fixture_expect(&fixture, 0, result);
    uint64_t counted = dp_call_launch_count(fixture.call, NULL);
    cr_assert_eq(counted, launches, "%d launches for %s", (int)counted, text);
}

static void expect_launches(const char *text, uint64_t launches, const char *result) {
    expect_run(text, ON_EMULATED, "float32 2x2: 1 -2 3 -4", launches, result);
}

Test(fusion, elementwise_work_is_one_kernel) {
    expect_launches(MAIN "%0 = negative(%x); add(nn.relu(%0), multiply(%0, 2f)) }", 1,
                    "float32 2x2: -2 6 -6 12");
    expect_launches(MAIN "abs(expand_dims(transpose(negative(%x)), axis=0)) }", 1,
                    "float32 1x2x2: 1 3 2 4");
}

Test(fusion, a_slice_that_is_split_into_heads_is_not_copied) {
    expect_launches(
        MAIN "%0 = strided_slice(reshape(%x, newshape=[4]), begin=[3], end=[-9], strides=[-1]);"
             "transpose(reshape(%0, newshape=[-1, 2])) }",
        1, "float32 2x2: -4 -2 3 1");
}

Test(fusion, a_reduction_takes_its_operand_and_its_epilogue) {
    expect_launches(MAIN "negative(sum(abs(%x), axis=[1])) }", 1, "float32 2: -3 -7");
}

Test(fusion, no_work_is_repeated) {
    expect_launches(MAIN "subtract(%x, max(%x, axis=[1], keepdims=True)) }", 2,
                    "float32 2x2: 0 -3 0 -7");
    expect_launches(MAIN "nn.dense(abs(%x), %x) }", 2, "float32 2x2: -3 -5 -5 -7");
}

/* The program sees %x as (?, ?), and %y as the same numbers in (?, 10). */
static void expect_row_launches(const char *body, uint64_t launches, const char *result) {
    g_autofree char *text = g_strdup_printf(
        "def @main(%%x: Tensor[(?, ?), float32]) { let %%y = reshape(%%x, newshape=[-1, 10]); %s }",
        body);
    for (Hardware hardware = ON_CPU; hardware <= ON_EMULATED; hardware++)
        expect_run(text, hardware, "float32 2x10: 1 1 1 1 1 3 3 3 3 3  0 4 0 4 0 4 0 4 0 4",
                   launches, result);
}

Test(fusion, softmax_is_one_kernel) {
    expect_row_launches("nn.softmax(multiply(%x, 100f))", 1,
                        "float32 2x10: 0 0 0 0 0 .2 .2 .2 .2 .2  0 .2 0 .2 0 .2 0 .2 0 .2");
    expect_row_launches("exp(nn.log_softmax(multiply(%x, 100f)))", 1,
                        "float32 2x10: 0 0 0 0 0 .2 .2 .2 .2 .2  0 .2 0 .2 0 .2 0 .2 0 .2");
}

Test(fusion, a_layer_norm_in_parts_is_one_kernel) {
    expect_row_launches("%0 = add(%y, %y); %1 = subtract(%0, mean(%0, axis=[-1], keepdims=True));"
                        "divide(%1, sqrt(mean(power(%1, 2f), axis=[-1], keepdims=True)))",
                        1, "float32 2x10: -1 -1 -1 -1 -1 1 1 1 1 1  -1 1 -1 1 -1 1 -1 1 -1 1");
}

Test(fusion, a_reduction_is_not_repeated_along_a_row) {
    expect_row_launches("subtract(%y, max(%y, axis=[0], keepdims=True))", 3,
                        "float32 2x10: 0 -3 0 -3 0 -1 0 -1 0 -1  -1 0 -1 0 -1 0 -3 0 -3 0");
    expect_row_launches(
        "%0 = reshape(strided_slice(%y, begin=[0], end=[1], strides=[1]), newshape=[1, 10]);"
        "concatenate((subtract(%0, max(%0, axis=[1], keepdims=True)), %0))",
        3, "float32 2x10: -2 -2 -2 -2 -2 0 0 0 0 0  1 1 1 1 1 3 3 3 3 3");
}

Test(fusion, stops_at_a_device_and_drops_what_is_unused) {
    expect_launches(MAIN
                    "let %unused = exp(%x); negative(on_device(abs(%x), virtual_device=\"cpu\")) }",
                    2, "float32 2x2: -1 -2 -3 -4");
    expect_launches(
        MAIN "dyn.reshape(%x, prod(shape_of(%x, dtype=\"int64\"), axis=[0], keepdims=True)) }", 0,
        "float32 4: 1 -2 3 -4");
}

static void expect_one_kernel_and_no_copy(const char *text, const char *result) {
    expect_launches(text, 1, result);
    g_auto(Fixture) fixture = fixture_new(text, ON_EMULATED);
    g_autofree char *listing = dp_executable_to_text(fixture.executable);
    cr_assert_null(strstr(listing, "copy"), "%s", listing);
}

Test(fusion, sizes_reach_kernels_as_arguments) {
    expect_one_kernel_and_no_copy(MAIN
                                  "divide(%x, sqrt(cast(ndarray_size(%x), dtype=\"float32\"))) }",
                                  "float32 2x2: 0.5 -1 1.5 -2");
    expect_one_kernel_and_no_copy(
        MAIN "%0 = add(shape_of(%x), dyn.arange(0, 2, 1)); add(%x, cast(%0, dtype=\"float32\")) }",
        "float32 2x2: 3 1 5 -1");
    expect_one_kernel_and_no_copy(
        MAIN "%0 = take(shape_of(%x), 0); dyn.arange(%0, multiply(%0, 3), 1) }",
        "int32 4: 2 3 4 5");
}

Test(fusion, a_choice_between_shapes_stays_on_the_host) {
    g_auto(Fixture) fixture = fixture_new(MAIN "let %n = ndarray_size(%x);"
                                               "%0 = if (less(%n, 9)) { %n } else { 9 };"
                                               "dyn.reshape(negative(%x), stack((%0,))) }",
                                          ON_EMULATED);
    FIXTURE_RUN(&fixture, test_tensor("float32 2x2: 1 -2 3 -4"));
    fixture_expect(&fixture, 0, "float32 4: -1 2 -3 4");
    cr_assert_eq(dp_call_launch_count(fixture.call, "cuda:0"), 1);
    cr_assert_eq(dp_call_copy_count(fixture.call, NULL, NULL), 0);
}

/* What a run says of its time and memory. */
#include "tools/shell.h"

static const char SPLIT[] =
    "def @main(%x {virtual_device=VirtualDevice(device_type=1, virtual_device_id=0)}: "
    "Tensor[(?), float32]) {\n"
    "  %0 = on_device(exp(%x), virtual_device=\"cpu\");\n"
    "  %1 = on_device(tanh(%0), virtual_device=\"cuda:0\");\n"
    "  on_device(negative(%1), virtual_device=\"cpu\")\n"
    "}\n";

static const char LOOP[] =
    "def @repeat(%n: int32, %x: Tensor[(4), float32]) -> Tensor[(4), float32] {\n"
    "  if (equal(%n, 0)) { %x } else { @repeat(subtract(%n, 1), tanh(%x)) }\n"
    "}\n"
    "def @main(%x: Tensor[(4), float32]) { @repeat(5000, %x) }\n";

static DpTensor *zeros(int64_t count) {
    return dp_tensor_new(DP_FLOAT32, 1, &count, NULL, NULL);
}

static const DpActivity *activity_named(const DpProfile *profile, const char *part) {
    for (size_t i = 0; i < dp_profile_activity_count(profile); i++)
        if (strstr(dp_activity_name(dp_profile_activity(profile, i)), part))
            return dp_profile_activity(profile, i);
    cr_assert_fail("nothing is called %s", part);
    return NULL;
}

TEST_ON_DEVICES(profile, the_peak_counts_arguments_and_live_tensors_of_this_run_alone) {
    g_auto(Fixture) fixture = fixture_new(SPLIT, hardware);
    FIXTURE_RUN(&fixture, zeros(100000));
    g_autoptr(DpTensor) kept = dp_call_result(fixture.call, 0);
    FIXTURE_RUN(&fixture, zeros(1000));
    cr_expect_eq(dp_call_peak_bytes(fixture.call, "cuda:0"), 2 * 4096UL);
    cr_expect_eq(dp_call_peak_bytes(fixture.call, "cpu"), 3 * 4096UL);
    cr_expect_eq(dp_call_peak_bytes(fixture.call, NULL), 5 * 4096UL);
    cr_expect_eq(dp_call_peak_bytes(fixture.call, "cuda:7"), 0);
    cr_expect_geq(dp_call_reserved_bytes(fixture.call, "cuda:0"), 808000);
}

TEST_ON_DEVICES(profile, each_kernel_and_copy_is_timed) {
    g_auto(Fixture) fixture = fixture_new(SPLIT, hardware);
    cr_expect_null(dp_call_profile(fixture.call));
    dp_call_set_profiling(fixture.call, true);
    FIXTURE_RUN(&fixture, zeros(10));
    FIXTURE_RUN(&fixture, zeros(100000));
    const DpProfile *profile = dp_call_profile(fixture.call);
    cr_assert_eq(dp_profile_activity_count(profile), 5);
    cr_expect_null(dp_profile_activity(profile, 5));
    for (size_t i = 0; i < 5; i++) {
        const DpActivity *activity = dp_profile_activity(profile, i);
        cr_expect_eq(dp_activity_run_count(activity), 1);
        cr_expect_gt(dp_activity_time(activity), 0);
        cr_expect_leq(dp_activity_time(activity), dp_profile_time(profile));
    }
    cr_expect_str_eq(dp_activity_device(activity_named(profile, "tanh")), "cuda:0");
    cr_expect_str_eq(dp_activity_device(activity_named(profile, "exp")), "cpu");
    ASSERT_CONTAINS(dp_activity_origin(activity_named(profile, "tanh")), "tanh at test.relay:3");
    cr_expect_eq(dp_activity_bytes(activity_named(profile, "copy cuda:0 -> cpu")), 400000);
    g_autofree char *stats = dp_call_stats_to_json(fixture.call);
    ASSERT_CONTAINS(stats, "\"syncs\": 1,");
    dp_call_set_profiling(fixture.call, false);
    cr_expect_null(dp_call_profile(fixture.call));
}

TEST_ON_DEVICES(profile, a_long_loop_is_one_activity_for_each_launch) {
    g_auto(Fixture) fixture = fixture_new(LOOP, hardware);
    dp_call_set_profiling(fixture.call, true);
    FIXTURE_RUN(&fixture, zeros(4));
    cr_expect_eq(dp_activity_run_count(activity_named(dp_call_profile(fixture.call), "tanh")),
                 5000);
}

TEST_ON_DEVICES(profile, a_failed_run_does_not_spoil_the_next) {
    g_auto(Fixture) fixture = fixture_new("def @main(%x: Tensor[(?), float32], %y: Tensor[(?), "
                                          "float32]) { add(sum(%x, keepdims=True), add(%x, %y)) }",
                                          hardware);
    dp_call_set_profiling(fixture.call, true);
    cr_expect_not(FIXTURE_TRY(&fixture, zeros(2), zeros(3)));
    FIXTURE_RUN(&fixture, zeros(3), zeros(3));
    const DpProfile *profile = dp_call_profile(fixture.call);
    cr_expect_eq(dp_profile_activity_count(profile), dp_call_launch_count(fixture.call, NULL));
}

TEST_ON_DEVICES(profile, run_prints_a_table_and_saves_a_trace) {
    g_auto(Shell) shell = shell_new(hardware);
    shell_write(&shell, "split.relay", SPLIT);
    shell_write_tensor(&shell, "x.npy", "float32 2: 0 1");
    shell_run(&shell, 0, "devplan compile $T/split.relay -o $T/split.dpx");
    shell_run(&shell, 0,
              "devplan run $T/split.dpx $H --input x=$T/x.npy --profile --trace $T/trace.json");
    ASSERT_CONTAINS(shell.out, "copy cpu -> cuda:0");
    ASSERT_CONTAINS(shell.out, "negative at split.relay:4");
    json_t *events = member(shell_json(&shell, "trace.json"), "traceEvents");
    unsigned spans = 0;
    for (size_t i = 0; i < json_array_size(events); i++) {
        json_t *event = json_array_get(events, i);
        if (!g_str_equal(member_string(event, "ph"), "X"))
            continue;
        spans++;
        cr_expect(json_is_real(member(event, "ts")) && json_real_value(member(event, "dur")) >= 0);
    }
    cr_expect_eq(spans, 5);
}

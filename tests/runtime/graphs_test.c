/* When launches become graphs, and that holding them back changes no result. */
#include "common/counts.h"
#include "runtime/callers.h"
#include "runtime/device/command_buffer.h"
#include "runtime/device/graphs.h"
#include "runtime/rig.h"

RIG_SUITE(graphs_emulated);
RIG_SUITE(graphs_cuda);

static void emit_chain(int length) {
    for (int i = 0; i < length; i++)
        emit_add(0, 0, 1, GPU, 0);
}

static void load_chain(int length) {
    start_vector_main(GPU, GPU);
    emit_chain(length);
    EMIT(OP_RETURN, 0);
    load();
}

static void give(const DpTensor *x) {
    dp_call_set_argument(rig.call, "x", moved(x, "cuda:0"));
}

/* Runs, and holds on to no memory of the device. */
static void expect_run(size_t count, const int32_t *values) {
    guint kept = rig.tensors->len;
    expect_ints(run(), count, values);
    g_ptr_array_set_size(rig.tensors, (int)kept);
}

static GraphCounts latest_counts(void) {
    return (GraphCounts){test_replay_count(rig.call), test_count(rig.call, "graphs", "recordings"),
                         test_count(rig.call, "graphs", "updates")};
}

static void expect_counts(uint64_t replays, uint64_t recordings, uint64_t updates) {
    GraphCounts counts = latest_counts();
    g_autofree char *text = dp_call_stats_to_json(rig.call);
    cr_assert(counts.replays == replays && counts.recordings == recordings &&
                  counts.updates == updates,
              "%s", text);
}

ACCELERATOR_TEST(graphs, a_run_is_launched_then_recorded_then_replayed) {
    load_chain(5);
    give(ints(INTS(1, 2)));
    expect_run(INTS(6, 7));
    expect_counts(0, 0, 0);
    cr_expect_gt(test_count(rig.call, "allocations", "cuda:0"), 0);
    expect_run(INTS(6, 7));
    expect_counts(1, 1, 0);
    for (int round = 0; round < 3; round++) {
        expect_run(INTS(6, 7));
        expect_counts(1, 0, 0);
        cr_expect_eq(dp_call_launch_count(rig.call, NULL), 5);
        cr_expect_eq(test_count(rig.call, "allocations", NULL), 0);
    }
}

ACCELERATOR_TEST(graphs, a_long_run_goes_in_growing_pieces_and_reuses_its_memory) {
    enum { LENGTH = FIRST_RUN * (1 + RUN_GROWTH) + 1 };
    load_chain(LENGTH);
    give(ints(INTS(0)));
    for (int round = 0; round < 3; round++)
        expect_run(INTS(LENGTH));
    expect_counts(3, 0, 0);
    cr_expect_leq(dp_call_reserved_bytes(rig.call, "cuda:0"),
                  768 + (3 * GRAPH_BYTES) + (LENGTH * GRAPH_BYTES_PER_LAUNCH));
}

ACCELERATOR_TEST(graphs, new_addresses_update_a_graph) {
    enum { ROUNDS = 30 };
    load_chain(5);
    DpTensor *sums[ROUNDS];
    uint64_t recordings = 0;
    for (int32_t round = 0; round < ROUNDS; round++) {
        give(ints(INTS(round)));
        sums[round] = run();
        recordings += latest_counts().recordings;
    }
    expect_counts(1, 0, 1);
    cr_expect_eq(recordings, 1);
    for (int32_t round = 0; round < ROUNDS; round++)
        expect_ints(sums[round], INTS(round + 5));
}

ACCELERATOR_TEST(graphs, addresses_that_alternate_get_a_graph_each) {
    load_chain(5);
    give(ints(INTS(1)));
    DpTensor *held = NULL;
    for (int round = 0; round < 10; round++) {
        cr_assert(dp_call_run(rig.call, rig.diagnostics));
        dp_tensor_free(held);
        held = dp_call_result(rig.call, 0);
        if (round >= 8)
            expect_counts(1, 0, 0);
    }
    expect_ints(keep(held), INTS(6));
}

ACCELERATOR_TEST(graphs, a_size_that_changes_updates_a_graph) {
    start_vector_main(GPU, GPU);
    parameter("amount", HOST, DP_INT32, DIMS(1));
    g_array_index(rig.executable->functions, ExecutableFunction, 0).parameter_count++;
    emit_chain(2);
    EMIT(OP_READ, 0, 1, literal(0));
    EMIT(OP_LAUNCH, 0, GPU, literal(1), 2, 0, 0, 0);
    emit_chain(2);
    EMIT(OP_RETURN, 0);
    load();
    give(ints(INTS(100)));
    uint64_t recordings = 0;
    for (int32_t round = 0; round < 200; round++) {
        dp_call_set_argument(rig.call, "amount", ints(INTS(round % 50)));
        expect_run(INTS(104 + round % 50));
        cr_assert_eq(latest_counts().replays, round > 0);
        recordings += latest_counts().recordings;
    }
    cr_expect_eq(recordings, MOST_GRAPHS_ALIKE);
}

static GraphCounts run_lengths(int64_t first, int64_t count) {
    GraphCounts sum = {0};
    for (int64_t length = first; length < first + count; length++) {
        give(zeros(DP_INT32, DIMS(length)));
        cr_assert_eq(((const int32_t *)dp_tensor_data(moved(run(), "cpu")))[length - 1], 2);
        g_ptr_array_set_size(rig.tensors, 0);
        sum.replays += latest_counts().replays;
        sum.recordings += latest_counts().recordings;
    }
    return sum;
}

ACCELERATOR_TEST(graphs, one_graph_serves_a_growing_length) {
    load_chain(2);
    GraphCounts counts = run_lengths(1, 600);
    cr_expect_eq(counts.recordings, 1);
    cr_expect_eq(counts.replays, 599);
}

ACCELERATOR_TEST(graphs, graphs_are_kept_by_shape_within_a_bound) {
    enum { LENGTHS = MOST_GRAPHS + 20 };
    load_chain(2);
    run_lengths(1, LENGTHS);
    cr_expect_leq(run_lengths(1, LENGTHS).recordings, MOST_GRAPHS);
    GraphCounts third = run_lengths(1, LENGTHS);
    cr_expect_geq(third.replays, MOST_GRAPHS);
    cr_expect_leq(third.recordings, 1, "a cycle that does not fit must not push itself out");
    run_lengths(1000, 1);
    cr_expect_eq(run_lengths(1000, 1).recordings, 1, "but a new favourite gets in");
}

ACCELERATOR_TEST(graphs, a_small_upload_does_not_split_a_graph) {
    start_vector_main(GPU, GPU);
    result(GPU, DP_INT32, DIMS(ANY));
    emit_chain(3);
    EMIT(OP_CONSTANT, 1, constant(HOST, INTS(40)));
    emit_add(1, 1, 1, HOST, 0);
    EMIT(OP_COPY, 1, 1, HOST, GPU);
    emit_add(1, 1, 1, GPU, 0);
    EMIT(OP_RECORD, 2, 0, 0, 1);
    EMIT(OP_RETURN, 2);
    load();
    give(ints(INTS(1)));
    for (int round = 0; round < 3; round++) {
        expect_run(INTS(4));
        expect_ints(keep(dp_call_result(rig.call, 1)), INTS(42));
    }
    cr_expect_eq(test_replay_count(rig.call), 1);
}

ACCELERATOR_TEST(graphs, the_device_gets_its_work_before_the_host_is_busy) {
    start_vector_main(GPU, GPU);
    emit_chain(2);
    EMIT(OP_CONSTANT, 1, constant(HOST, 5000, (const int32_t[5000]){0}));
    emit_add(1, 1, 1, HOST, 0);
    emit_chain(3);
    EMIT(OP_RETURN, 0);
    load();
    give(ints(INTS(1)));
    for (int round = 0; round < 3; round++)
        expect_run(INTS(6));
    expect_counts(2, 0, 0);
}

ACCELERATOR_TEST(graphs, a_graph_reports_a_fault) {
    load_chain(3);
    for (int round = 0; round < 3; round++) {
        give(ints(INTS(1)));
        expect_run(INTS(4));
    }
    give(ints(INTS(FORBIDDEN - 2)));
    EXPECT_RUN_ERROR("kernel-fault", "forbidden");
    cr_expect_eq(test_replay_count(rig.call), 1);
    give(ints(INTS(2)));
    expect_run(INTS(5));
}

static void expect_no_replays(void) {
    give(ints(INTS(1)));
    for (int round = 0; round < 3; round++) {
        expect_run(INTS(4));
        expect_counts(0, 0, 0);
    }
}

ACCELERATOR_TEST(graphs, an_option_a_profile_and_a_full_budget_each_turn_graphs_off) {
    load_chain(3);
    dp_call_set_profiling(rig.call, true);
    expect_no_replays();

    plan_memory(GPU, (MemoryPlan){.budget = 1024, .peak = 1024});
    load();
    expect_no_replays();

    plan_memory(GPU, (MemoryPlan){0});
    DpRuntimeOptions *options = dp_runtime_options_new();
    dp_runtime_options_set_graphs(options, false);
    restart_runtime(options, emulate);
    load();
    expect_no_replays();
}

/* Returns its argument, and keeps a handle to it until the next call. */
static bool supply(void *data, DpRuntime *runtime, const DpTensor *const *arguments,
                   G_GNUC_UNUSED size_t argument_count, DpTensor **results,
                   G_GNUC_UNUSED size_t result_count, DpDiagnostics *diagnostics) {
    DpTensor **kept = data;
    dp_tensor_free(*kept);
    *kept = dp_tensor_to(arguments[0], runtime, "cuda:0", diagnostics);
    results[0] = dp_tensor_to(arguments[0], runtime, "cuda:0", diagnostics);
    return true;
}

ACCELERATOR_TEST(graphs, the_embedders_code_splits_a_graph_and_may_keep_its_arguments) {
    DpTensor *kept = NULL;
    DpRuntimeOptions *options = dp_runtime_options_new();
    dp_runtime_options_add_function(options, "supply", supply, (void *)&kept);
    restart_runtime(options, emulate);
    start_vector_main(GPU, GPU);
    emit_chain(2);
    EMIT(OP_EXTERNAL, 0, message("supply"), GPU, 1, 0);
    EMIT(OP_FIELD, 0, 0, 0);
    emit_chain(3);
    EMIT(OP_RETURN, 0);
    load();
    give(ints(INTS(1)));
    for (int round = 0; round < 3; round++)
        expect_run(INTS(6));
    cr_expect_eq(test_replay_count(rig.call), 2);
    g_clear_pointer(&rig.call, dp_call_free);
    expect_ints(keep(kept), INTS(3));
}

ACCELERATOR_TEST(graphs, a_moved_argument_lives_until_its_readers_are_queued) {
    start_vector_main(GPU, GPU);
    emit_add(0, 0, 1, GPU, 0); /* which drops the only reference to the argument */
    EMIT(OP_CONSTANT, 1, constant(HOST, INTS(40)));
    EMIT(OP_COPY, 1, 1, HOST, GPU);
    EMIT(OP_RETURN, 0);
    load();
    dp_call_set_move_arguments(rig.call, true);
    dp_call_set_argument(rig.call, "x", ints(INTS(1)));
    expect_run(INTS(2));
}

ACCELERATOR_TEST(graphs, threads_share_graphs_and_a_pool) {
    enum { CALLS = 300, STEPS = 100 };
    load_chain(STEPS);
    uint64_t replays = call_from_threads((Calls){.count = CALLS, .length = 1, .amount = STEPS});
    cr_expect_gt(replays, CALLS);
}

static int refusals;

static void *refuse_recording(G_GNUC_UNUSED Backend *backend, G_GNUC_UNUSED const Launch *launches,
                              G_GNUC_UNUSED uint32_t count) {
    refusals++;
    return NULL;
}

static bool refuse_update(G_GNUC_UNUSED Backend *backend, G_GNUC_UNUSED void *graph,
                          G_GNUC_UNUSED const Launch *launches, G_GNUC_UNUSED const bool *changed) {
    refusals++;
    return false;
}

Test(graphs_emulated, what_is_refused_is_launched_and_not_asked_again) {
    load_chain(3);
    BackendTable *table = override_backend();
    table->update_graph = refuse_update;
    for (int32_t round = 0; round < 5; round++) {
        give(ints(INTS(round)));
        expect_run(INTS(round + 3));
        expect_counts(round == 1, round == 1, 0);
    }
    cr_expect_eq(refusals, 1);
    table->record_graph = refuse_recording;
    load();
    expect_no_replays();
    cr_expect_eq(refusals, 2);
}

/* What a child of fork() can do with what it inherits. */
#include "common/counts.h"
#include "common/programs.h"
#include "faults/mock_driver.h"
#include "faults/saboteur.h"
#include "support/fork.h"

#include <sys/wait.h>
#include <unistd.h>

TestSuite(forks, .timeout = 600);

enum { SIDE = 512, CHILD_SECONDS = 120 };

#define MATRIX "Tensor[(512, 512), float32]"

/* Each turns ones into 512s, on several threads. The second does so through oneDNN if it can. */
static const char *const KERNELS =
    "def @main(%x: " MATRIX ") { add(tanh(subtract(%x, 1f)), 512f) }";
static const char *const MATMUL = "def @main(%x: " MATRIX ") { abs(nn.dense(%x, %x)) }";

/* A child cannot report to Criterion. It ends with the line that failed, modulo 256, as its status.
 */
#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition))                                                                          \
            _exit(__LINE__ % 256);                                                                 \
    } while (0)

typedef void Job(Fixture *fixture);

/* The child's status, or minus the signal that ended it. */
static int in_child(Job *job, Fixture *fixture) {
    pid_t child = fork();
    if (child == 0) {
        alarm(CHILD_SECONDS);
        job(fixture);
        _exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

static void expect_child(Job *job, Fixture *fixture) {
    int status = in_child(job, fixture);
    cr_assert_eq(status, 0, "the child ended with %d", status);
}

static DpCall *call_on_ones(DpProgram *program) {
    g_autofree float *ones = g_new(float, (size_t)SIDE *SIDE);
    for (int i = 0; i < SIDE * SIDE; i++)
        ones[i] = 1;
    g_autoptr(DpTensor) input = dp_tensor_new(DP_FLOAT32, 2, (int64_t[]){SIDE, SIDE}, ones, NULL);
    DpCall *call = dp_call_new(program);
    dp_call_add_argument(call, input);
    dp_call_set_move_arguments(call, true);
    return call;
}

/* Moves the fixture's program to a runtime of three threads, however many processors there are. */
static void reload(Fixture *fixture, bool emulate) {
    dp_call_free(fixture->call);
    dp_program_free(fixture->program);
    dp_runtime_free(fixture->runtime);
    DpRuntimeOptions *options = dp_runtime_options_new();
    dp_runtime_options_set_threads(options, 3);
    dp_runtime_options_set_emulate(options, emulate);
    fixture->runtime = dp_runtime_new(options);
    dp_runtime_options_free(options);
    fixture->program = dp_program_new(fixture->runtime, fixture->executable, NULL);
    fixture->call = fixture->program ? call_on_ones(fixture->program) : NULL;
}

static bool runs_rightly(const Fixture *fixture) {
    if (!dp_call_run(fixture->call, NULL))
        return false;
    g_autoptr(DpTensor) result = dp_call_result(fixture->call, 0);
    g_autoptr(DpTensor) fetched = dp_tensor_to(result, fixture->runtime, "cpu", NULL);
    bool right = fetched;
    for (int i = 0; right && i < SIDE * SIDE; i++)
        right = ((const float *)dp_tensor_data(fetched))[i] == SIDE;
    return right;
}

static Fixture warm_fixture(const char *text, Hardware hardware) {
    Fixture fixture = fixture_new(text, hardware);
    reload(&fixture, hardware == ON_EMULATED);
    cr_assert(runs_rightly(&fixture));
    return fixture;
}

static void run_and_free(Fixture *fixture) {
    uint64_t library_calls = test_count(fixture->call, "libraries", NULL);
    CHECK(runs_rightly(fixture));
    CHECK(test_count(fixture->call, "libraries", NULL) == library_calls);
    fixture_clear(fixture);
}

static void run_and_fork_again(Fixture *fixture) {
    CHECK(runs_rightly(fixture));
    CHECK(in_child(run_and_free, fixture) == 0);
    CHECK(in_child(fixture_clear, fixture) == 0);
    run_and_free(fixture);
}

static void load_and_run(Fixture *fixture) {
    reload(fixture, true);
    CHECK(runs_rightly(fixture));
}

static gpointer run_on_thread(gpointer fixture) {
    run_and_free(fixture);
    return NULL;
}

static void run_on_a_new_thread(Fixture *fixture) {
    g_thread_join(g_thread_new("caller", run_on_thread, fixture));
}

static void check_children(const char *text, Hardware hardware) {
    g_auto(Fixture) fixture = warm_fixture(text, hardware);
    expect_child(fixture_clear, &fixture);
    expect_child(run_and_fork_again, &fixture);
    expect_child(load_and_run, &fixture);
    expect_child(run_on_a_new_thread, &fixture);
    cr_expect(runs_rightly(&fixture));
}

Test(forks, a_child_runs_kernels) {
    check_children(KERNELS, ON_CPU);
}

Test(forks, a_child_runs_onednn) {
    check_children(MATMUL, ON_CPU);
}

Test(forks, a_child_runs_the_emulated_device) {
    check_children(KERNELS, ON_EMULATED);
}

static void compile_and_run(Fixture *fixture) {
    fixture->executable = dp_compile(fixture->plan, NULL, NULL);
    CHECK(fixture->executable);
    load_and_run(fixture);
}

Test(forks, a_child_compiles) {
    g_auto(Fixture) fixture = warm_fixture(MATMUL, ON_CPU);
    expect_child(compile_and_run, &fixture);
}

static atomic_bool should_stop;
static atomic_int started_callers;

static gpointer run_until_stopped(gpointer call) {
    bool succeeded = true;
    started_callers++;
    while (succeeded && !should_stop)
        succeeded = dp_call_run(call, NULL);
    return GINT_TO_POINTER(succeeded);
}

/* The emulated device holds its lock for most of a run, and the host its threads. */
static void fork_beside_callers(const char *text, Hardware hardware) {
    enum { CALLERS = 2, FORKS = 12 };
    g_auto(Fixture) fixture = warm_fixture(text, hardware);
    DpCall *calls[CALLERS];
    GThread *threads[CALLERS];
    should_stop = false;
    started_callers = 0;
    for (int i = 0; i < CALLERS; i++) {
        calls[i] = call_on_ones(fixture.program);
        threads[i] = g_thread_new("caller", run_until_stopped, calls[i]);
    }
    /* A thread that is starting may hold AddressSanitizer's lock, which a child would inherit. */
    while (started_callers < CALLERS)
        g_thread_yield();
    for (int i = 0; i < FORKS; i++) {
        cr_expect(runs_rightly(&fixture));
        expect_child(run_and_free, &fixture);
    }
    should_stop = true;
    for (int i = 0; i < CALLERS; i++) {
        cr_expect(g_thread_join(threads[i]));
        dp_call_free(calls[i]);
    }
}

Test(forks, other_threads_may_be_running) {
    fork_beside_callers(KERNELS, ON_EMULATED);
    fork_beside_callers(KERNELS, ON_CPU);
    fork_beside_callers(MATMUL, ON_CPU);
}

static gpointer fork_from_thread(gpointer fixture) {
    return GINT_TO_POINTER(in_child(run_and_free, fixture));
}

static bool wait_for_a_fork(void *fixture, G_GNUC_UNUSED DpRuntime *runtime,
                            const DpTensor *const *arguments, G_GNUC_UNUSED size_t count,
                            DpTensor **results, G_GNUC_UNUSED size_t result_count,
                            DpDiagnostics *diagnostics) {
    unsigned blocks = fork_suspend_blocks();
    fork_resume_blocks(blocks);
    cr_expect_eq(blocks, 0, "the run holds up forks");
    cr_expect_null(g_thread_join(g_thread_new("forker", fork_from_thread, fixture)));
    results[0] = dp_tensor_to(arguments[0], runtime, "cpu", diagnostics);
    return true;
}

Test(forks, a_supplied_function_may_wait_for_a_fork) {
    g_auto(Fixture) inherited = warm_fixture(KERNELS, ON_CPU);
    g_auto(Fixture) fixture = {.module = test_parse("def @wait(%x: " MATRIX ") -> " MATRIX ";\n"
                                                    "def @main(%x: " MATRIX ") { @wait(%x) }")};
    fixture.plan = dp_plan_module(fixture.module, NULL, NULL);
    fixture.executable = dp_compile(fixture.plan, NULL, NULL);
    DpRuntimeOptions *options = dp_runtime_options_new();
    dp_runtime_options_add_function(options, "wait", wait_for_a_fork, &inherited);
    fixture.runtime = dp_runtime_new(options);
    dp_runtime_options_free(options);
    fixture.program = dp_program_new(fixture.runtime, fixture.executable, NULL);
    fixture.call = call_on_ones(fixture.program);
    cr_expect(dp_call_run(fixture.call, NULL));
}

static bool blames_the_fork(DpDiagnostics *diagnostics) {
    g_autofree char *said = dp_diagnostics_to_text(diagnostics, DP_SEVERITY_ERROR, false);
    bool is_alone = dp_diagnostics_count(diagnostics) == 1;
    dp_diagnostics_clear(diagnostics);
    return is_alone && strstr(said, "device-unavailable") && strstr(said, "cuda:0") &&
           strstr(said, "forked");
}

static void be_refused_and_free(Fixture *fixture) {
    DpDiagnostics *said = fixture->diagnostics;
    DpTensor *result = dp_call_result(fixture->call, 0);
    CHECK(!dp_tensor_to(result, fixture->runtime, "cpu", said) && blames_the_fork(said));
    CHECK(!dp_call_run(fixture->call, said) && blames_the_fork(said));
    CHECK(!dp_program_new(fixture->runtime, fixture->executable, said) && blames_the_fork(said));
    CHECK(dp_runtime_open(fixture->runtime, "cpu", said));
    dp_tensor_free(result);
    fixture_clear(fixture);
}

static void check_inherited_card(Fixture *fixture) {
    reload(fixture, false);
    for (int i = 0; i < 3; i++)
        cr_assert(runs_rightly(fixture));
    expect_child(be_refused_and_free, fixture);
    cr_expect(runs_rightly(fixture));
}

Test(forks, a_card_of_the_parent_is_refused_and_can_be_freed) {
    mock_driver_require();
    g_auto(Fixture) fixture = fixture_new(KERNELS, ON_EMULATED);
    saboteur.countdown = -1;
    mock_driver_install(fixture.executable);
    check_inherited_card(&fixture);
    mock_driver_install(NULL);
}

static void open_anew(Fixture *fixture) {
    CHECK(!dp_runtime_open(dp_runtime_new(NULL), "cuda:0", fixture->diagnostics) &&
          blames_the_fork(fixture->diagnostics));
}

Test(forks, a_card_of_the_parent_is_refused_and_can_be_freed_on_gpu) {
    test_require_gpu();
    g_auto(Fixture) fixture = fixture_new(MATMUL, ON_GPU);
    check_inherited_card(&fixture);
    expect_child(open_anew, &fixture);
}

/* Uses a program from start to end, again and again, and makes the first call to a device fail,
 * then the second, and so on. A step that fails must say why and then work when it is tried again.
 */
#include "common/programs.h"
#include "faults/mock_driver.h"
#include "faults/saboteur.h"
#include "runtime/format/executable.h"

#include <inttypes.h>

#define CPU "virtual_device=\"cpu\""
#define GPU "virtual_device=\"cuda:0\""
#define VECTOR "Tensor[(?), int32]"

/* A program from one vector to another of the same length, in which each element is its own. */
typedef struct {
    const char *text;
    int32_t (*expected)(int32_t element);
    int64_t length;
    int rounds;
    bool profiles; /* in the last round */
    bool streams;  /* its large weights, of which only the first fits */
} Subject;

static int32_t varied_result(int32_t element) {
    return 3 * (element + 2);
}

/* A constant, a closure, a loop, a cell, a branch on a GPU's value, and copies in every direction.
 * Its rounds launch, record, update and replay graphs. */
static const Subject VARIED = {
    "def @repeat(%f: fn (" VECTOR ") -> " VECTOR ", %times {" CPU "}: int32, %v: " VECTOR ")\n"
    "    -> " VECTOR " {\n"
    "  if (on_device(greater(%times, 0), " CPU ")) {\n"
    "    @repeat(%f, on_device(subtract(%times, 1), " CPU "), %f(%v))\n"
    "  } else { %v }\n"
    "}\n"
    "def @main(%x {" CPU "}: " VECTOR ", " GPU ") {\n"
    "  let %successors = cumsum(ones(shape=[64], dtype=\"int32\"), axis=0);\n"
    "  let %cell = ref(@repeat(fn (%v: " VECTOR ") { take(%successors, %v) }, 2, %x));\n"
    "  %0 = on_device(ref_read(%cell), " GPU ");\n"
    "  %1 = device_copy(%0, src_virtual_device=\"cuda:0\", dst_virtual_device=\"cpu\");\n"
    "  %2 = on_device(abs(%0), " GPU ");\n"
    "  %3 = on_device(negative(%1), " CPU ");\n"
    "  %4 = on_device(add(%2, %2), virtual_device=\"cuda:1\");\n"
    "  if (greater(max(%0), 0)) { on_device(subtract(%4, %3), " GPU ") } else { %0 }\n"
    "}",
    varied_result, .length = 5, .rounds = 4, .profiles = true};

static int32_t bulky_result(int32_t element) {
    return element - 1;
}

/* An upload behind a launch and a download, each of two chunks of staging. */
static const Subject BULKY = {"def @main(%x {" CPU "}: " VECTOR ", " CPU ") {\n"
                              "  %0 = on_device(take(%x, 1), " CPU ");\n"
                              "  %1 = on_device(cumsum(expand_dims(%0, axis=0), axis=0), " GPU
                              ");\n"
                              "  on_device(subtract(%x, %1), " GPU ")\n"
                              "}",
                              bulky_result, .length = (1 << 20) + 1, .rounds = 1};

static int32_t weighty_result(int32_t element) {
    return 30 * (element + 1);
}

#define TABLE(step) "cumsum(full(" #step ", shape=[1024], dtype=\"int32\"), axis=0)"
enum { TABLE_BYTES = 1024 * sizeof(int32_t) };

/* Looks up multiples in five tables, of which four pass through a ring that holds two. */
static const Subject WEIGHTY = {
    "def @main(%x {" CPU "}: " VECTOR ", " GPU ") {\n"
    "  %0 = on_device(take(" TABLE(
        1) ", %x), " GPU ");\n"
           "  %1 = on_device(take(" TABLE(
               2) ", subtract(%0, 1)), " GPU ");\n"
                  "  %2 = on_device(take(" TABLE(
                      3) ", on_device(subtract(%1, 1), " CPU ")), " GPU ");\n"
                         "  %3 = on_device(take(" TABLE(5) ", subtract(%2, 1)), " GPU ");\n"
                                                           "  on_device(subtract(take(add(" TABLE(
                                                               1) ", 1), subtract(%3, 1)), 1), " GPU
                                                                  ")\n"
                                                                  "}",
    weighty_result,
    .length = 5,
    .rounds = 3,
    .profiles = true,
    .streams = true};

static void stream_tables(DpExecutable *executable) {
    for (uint32_t i = 0; i < executable->constants->len; i++) {
        ExecutableConstant *constant = &g_array_index(executable->constants, ExecutableConstant, i);
        if (g_bytes_get_size(constant->data) != TABLE_BYTES)
            continue;
        constant->priority = 1 + i;
        while (executable->memory_plans->len <= constant->spec.device)
            g_array_append_vals(executable->memory_plans, &(MemoryPlan){0}, 1);
        g_array_index(executable->memory_plans, MemoryPlan, constant->spec.device).room =
            (uint64_t)4 * TABLE_BYTES;
    }
    g_array_append_vals(executable->plans, &(ExecutablePlan){0, true, (uint64_t)2 * TABLE_BYTES},
                        1);
}

typedef enum { BEHIND_THE_TABLE, BEHIND_THE_DRIVER } Layer;

/* How long the devices go on failing. */
typedef enum { ONCE, UNTIL_REPORTED, FOR_GOOD } Outage;

typedef struct {
    const Subject *subject;
    Layer layer;
    Hardware hardware;
    Fixture compiled;
    DpTensor *input;
    GHashTable *reported; /* the names of the calls whose failure was an error, */
    GHashTable *absorbed; /* and of those that the runtime got round */

    /* Of one trial. */
    int64_t number;
    Outage outage;
    DpRuntime *runtime;
    DpProgram *program;
    DpCall *call;
    GPtrArray *tensors; /* held to the end, so that each round has other addresses */
} Sweep;

typedef bool Step(Sweep *sweep, DpDiagnostics *diagnostics);

static bool load(Sweep *sweep, DpDiagnostics *diagnostics) {
    sweep->program = dp_program_new(sweep->runtime, sweep->compiled.executable, diagnostics);
    return sweep->program;
}

static bool run(Sweep *sweep, DpDiagnostics *diagnostics) {
    bool succeeded = dp_call_run(sweep->call, diagnostics);
    DpTensor *result = dp_call_result(sweep->call, 0);
    if (succeeded != (result != NULL))
        cr_assert_fail("trial %" PRId64 " has a result without success, or the reverse",
                       sweep->number);
    if (result)
        g_ptr_array_add(sweep->tensors, result);
    return succeeded;
}

static bool fetch(Sweep *sweep, DpDiagnostics *diagnostics) {
    DpTensor *result = dp_tensor_to(sweep->tensors->pdata[sweep->tensors->len - 1], sweep->runtime,
                                    "cpu", diagnostics);
    if (!result)
        return false;
    const int32_t *given = dp_tensor_data(sweep->input);
    const int32_t *found = dp_tensor_data(result);
    int64_t length = sweep->subject->length;
    for (int64_t i = length - 1; i >= 0; i -= 1 + length / 1000)
        if (found[i] != sweep->subject->expected(given[i]))
            cr_assert_fail("trial %" PRId64 " gives %d for %d", sweep->number, found[i], given[i]);
    dp_tensor_free(result);
    return true;
}

/* The first of the calls that have failed which `message` names. */
static const char *culprit_of(const char *message) {
    for (guint i = 0; i < saboteur.victims->len; i++)
        if (strstr(message, saboteur.victims->pdata[i]))
            return saboteur.victims->pdata[i];
    return NULL;
}

/* Returns whether the trial can go on. */
static bool take(Sweep *sweep, Step *step) {
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    g_ptr_array_set_size(saboteur.victims, 0);
    bool succeeded = step(sweep, diagnostics);
    g_autofree char *said = dp_diagnostics_to_text(diagnostics, DP_SEVERITY_REMARK, false);
    const char *culprit = culprit_of(said);
    bool names_device = strstr(said, "cuda:") || strstr(said, "cpu");
    if (dp_diagnostics_count(diagnostics) != !succeeded ||
        !(succeeded || (culprit && names_device)))
        cr_assert_fail("trial %" PRId64 " %s, and says: %s", sweep->number,
                       succeeded ? "succeeds" : "fails", said);
    if (succeeded) {
        for (guint i = 0; i < saboteur.victims->len; i++)
            g_hash_table_add(sweep->absorbed, saboteur.victims->pdata[i]);
        return true;
    }
    g_hash_table_add(sweep->reported, (gpointer)culprit);
    if (sweep->outage == FOR_GOOD)
        return false;
    saboteur.persists = false;
    dp_diagnostics_clear(diagnostics);
    ASSERT_OK(step(sweep, diagnostics), diagnostics);
    return true;
}

static void use_program(Sweep *sweep) {
    if (!take(sweep, load))
        return;
    sweep->call = dp_call_new(sweep->program);
    dp_call_add_argument(sweep->call, sweep->input);
    for (int left = sweep->subject->rounds; left > 0; left--) {
        dp_call_set_profiling(sweep->call, sweep->subject->profiles && left == 1);
        if (!take(sweep, run) || !take(sweep, fetch))
            return;
    }
}

static void free_tensor(gpointer tensor) {
    dp_tensor_free(tensor);
}

/* Returns whether it made as many calls as the trial's number. */
static bool hold_trial(Sweep *sweep) {
    static const char *const DEVICES[] = {"cpu", "cuda:0", "cuda:1"};
    sweep->runtime = test_runtime(sweep->hardware);
    for (size_t i = 0; sweep->layer == BEHIND_THE_TABLE && i < G_N_ELEMENTS(DEVICES); i++)
        sabotage_backend(sweep->runtime, DEVICES[i]);
    sweep->tensors = g_ptr_array_new_with_free_func(free_tensor);
    saboteur.countdown = sweep->number;
    saboteur.persists = sweep->outage != ONCE;
    saboteur.lost_context = false;
    saboteur.held = 0;

    use_program(sweep);

    g_ptr_array_unref(sweep->tensors);
    dp_call_free(g_steal_pointer(&sweep->call));
    dp_program_free(sweep->program);
    dp_runtime_free(sweep->runtime);
    if (saboteur.held && !saboteur.lost_context)
        cr_assert_fail("trial %" PRId64 " leaks %" PRId64 " things", sweep->number, saboteur.held);
    return saboteur.countdown == 0;
}

static Sweep sweep_new(const Subject *subject, Layer layer, Hardware hardware) {
    if (layer == BEHIND_THE_DRIVER)
        mock_driver_require();
    Sweep sweep = {subject,
                   layer,
                   hardware,
                   fixture_new(subject->text, layer == BEHIND_THE_TABLE ? hardware : ON_EMULATED),
                   .reported = g_hash_table_new(g_str_hash, g_str_equal),
                   .absorbed = g_hash_table_new(g_str_hash, g_str_equal)};
    if (subject->streams)
        stream_tables(sweep.compiled.executable);
    g_autofree int32_t *elements = g_new(int32_t, subject->length);
    for (int64_t i = 0; i < subject->length; i++)
        elements[i] = (int32_t)i;
    sweep.input = dp_tensor_new(DP_INT32, 1, &subject->length, elements, NULL);
    saboteur.victims = g_ptr_array_new();
    if (layer == BEHIND_THE_DRIVER)
        mock_driver_install(sweep.compiled.executable);
    return sweep;
}

static void sweep_clear(Sweep *sweep) {
    mock_driver_install(NULL);
    g_ptr_array_unref(saboteur.victims);
    dp_tensor_free(sweep->input);
    g_hash_table_unref(sweep->absorbed);
    g_hash_table_unref(sweep->reported);
    fixture_clear(&sweep->compiled);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Sweep, sweep_clear)

static void fail_each_call(Sweep *sweep, Outage outage) {
    sweep->outage = outage;
    for (sweep->number = 1; hold_trial(sweep);)
        sweep->number++;
    cr_log_info("%" PRId64 " trials", sweep->number);
}

static void expect_among(GHashTable *names, const char *const *expected) {
    for (; *expected; expected++)
        cr_expect(g_hash_table_contains(names, *expected), "%s is missing", *expected);
}

/* These keep a sweep from passing because its program has ceased to make some call. */
#define EXPECT_AMONG(names, ...) expect_among(names, (const char *[]){__VA_ARGS__, NULL})

Test(injection, each_call_to_a_back_end_may_fail) {
    g_auto(Sweep) sweep = sweep_new(&VARIED, BEHIND_THE_TABLE, ON_EMULATED);
    fail_each_call(&sweep, ONCE);
    fail_each_call(&sweep, UNTIL_REPORTED);
    fail_each_call(&sweep, FOR_GOOD);
    EXPECT_AMONG(sweep.reported, "`allocate`", "`load`", "`copy`", "`launch`", "`launch_graph`",
                 "`set_event`", "`wait_for_event`", "`wait`");
    EXPECT_AMONG(sweep.absorbed, "`allocate`", "`record_graph`", "`update_graph`");
    cr_expect_eq(g_hash_table_size(sweep.absorbed), 3, "no other failure may go unreported");
}

Test(injection, each_call_to_a_back_end_may_fail_in_large_copies) {
    g_auto(Sweep) sweep = sweep_new(&BULKY, BEHIND_THE_TABLE, ON_EMULATED);
    fail_each_call(&sweep, ONCE);
    EXPECT_AMONG(sweep.reported, "`copy_ahead`", "`set_fence`", "`wait_for_fence`");
    cr_expect_eq(g_hash_table_size(sweep.absorbed), 1, "only an allocation is tried again");
}

Test(injection, each_call_to_a_back_end_may_fail_in_streaming) {
    g_auto(Sweep) sweep = sweep_new(&WEIGHTY, BEHIND_THE_TABLE, ON_EMULATED);
    fail_each_call(&sweep, ONCE);
    fail_each_call(&sweep, FOR_GOOD);
    EXPECT_AMONG(sweep.reported, "`fetch`", "`signal`", "`follow`", "`wait_for_fetches`");
}

Test(injection, each_call_to_a_back_end_may_fail_on_gpu) {
    test_require_gpu();
    g_auto(Sweep) sweep = sweep_new(&VARIED, BEHIND_THE_TABLE, ON_GPU);
    fail_each_call(&sweep, ONCE);
    EXPECT_AMONG(sweep.reported, "`load`", "`copy`", "`launch`", "`launch_graph`", "`elapsed`");
}

Test(injection, each_call_to_the_driver_may_fail) {
    g_auto(Sweep) sweep = sweep_new(&VARIED, BEHIND_THE_DRIVER, ON_GPU);
    fail_each_call(&sweep, ONCE);
    fail_each_call(&sweep, FOR_GOOD);
    saboteur.spared = "context_push"; /* or it would be the error every time */
    fail_each_call(&sweep, UNTIL_REPORTED);
    EXPECT_AMONG(sweep.reported, "card_count", "context_retain", "context_push", "stream_create",
                 "event_create", "out of memory", "pinned_allocate", "module_load",
                 "module_function", "copy", "launch", "instance_launch", "event_record",
                 "event_wait", "event_elapsed", "stream_wait");
    EXPECT_AMONG(sweep.absorbed, "graph_create", "graph_add_kernel", "graph_add_edges",
                 "instance_create", "instance_set_kernel");
}

Test(injection, each_call_to_the_driver_may_fail_in_large_copies) {
    g_auto(Sweep) sweep = sweep_new(&BULKY, BEHIND_THE_DRIVER, ON_GPU);
    saboteur.spared = "context_push";
    fail_each_call(&sweep, ONCE);
    EXPECT_AMONG(sweep.reported, "stream_follow", "event_wait");
}

Test(injection, each_call_to_the_driver_may_fail_in_streaming) {
    g_auto(Sweep) sweep = sweep_new(&WEIGHTY, BEHIND_THE_DRIVER, ON_GPU);
    saboteur.spared = "context_push";
    fail_each_call(&sweep, ONCE);
    fail_each_call(&sweep, FOR_GOOD);
    EXPECT_AMONG(sweep.reported, "stream_follow", "event_record", "module_load", "launch");
    EXPECT_AMONG(sweep.absorbed, "pin");
}

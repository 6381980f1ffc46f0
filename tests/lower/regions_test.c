/* An embedder's device: the regions that it is handed, and its back end. */
#include "lower/toy_device.h"

#include <glob.h>

static void expect_all_closed(void) {
    cr_expect_eq(toy.open_count, 0);
}

TestSuite(regions, .fini = expect_all_closed);

static Fixture on_npu(const char *text) {
    g_autoptr(DpPlanOptions) options = dp_plan_options_new();
    cr_assert(dp_plan_options_set_default_device(options, "npu:0", NULL));
    return toy_fixture(test_parse(text), options);
}

#define ON(device, value) "on_device(" value ", virtual_device=\"" device "\")"

Test(regions, programs_give_the_hosts_results) {
    static const struct {
        const char *body;
        uint64_t launches;
    } CASES[] = {
        {"let %y = add(%x, 1f); multiply(%y, exp(%y))", 1},
        {"let %y = exp(%x); (%y, negative(%y), %x, %y)", 1},
        {"let %p = split(%x, indices_or_sections=2, axis=1); (concatenate(%p), %p.1)", 1},
        {"concatenate((exp(%x), %x, (abs(%x), %x).0), axis=1)", 1},
        {"let %y = " ON("npu:0", "exp(%x)") "; " ON("npu:0", "add(%y, " ON("cpu", "abs(%y)") ")"),
         2},
        {"let %y = " ON("npu:0", "exp(%x)") "; concatenate((%y, " ON(
             "npu:0", "abs(" ON("cuda:0", "tanh(%y)") ")") "))",
         2},
        {ON("tpu:0", "abs(" ON("npu:1", "tanh(" ON("npu:0", "exp(%x)") ")") ")"), 1},
        {"let %y = exp(%x); if (less(sum(%y), 0f)) { %y } else { add(%y, %x) }", 2},
        {"let %y = exp(%x); let %f = fn (%t: (Tensor[(?, 2), float32], Tensor[(?, 2), float32])) "
         "{ add(concatenate(%t), sum(%y)) }; (%f((%x, %y)), %f((%y, %x)))",
         1},
        {"dyn.reshape(exp(%x), shape_of(transpose(%x), dtype=\"int64\"), allowzero=1)", 1},
        {"let %unused = exp(%x); %x", 0},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *text =
            g_strdup_printf("def @main(%%x: Tensor[(?, 2), float32]) { %s }", CASES[i].body);
        g_auto(Fixture) fixture = on_npu(text);
        ASSERT_OK(fixture.call, fixture.diagnostics);
        g_autoptr(GRegex) names = g_regex_new("[nt]pu:.", 0, 0, NULL);
        g_autofree char *plain = g_regex_replace(names, text, -1, 0, "cpu", 0, NULL);
        g_auto(Fixture) host = fixture_new(plain, ON_EMULATED);
        for (size_t run = 0; run < 2; run++) {
            const char *input = run ? "float32 3x2: 1 2 3 -1 -2 0" : "float32 0x2:";
            FIXTURE_RUN(&fixture, test_tensor(input));
            FIXTURE_RUN(&host, test_tensor(input));
            for (size_t k = 0; k < dp_executable_result_count(host.executable); k++) {
                g_autoptr(DpTensor) found = fixture_result(&fixture, k);
                g_autoptr(DpTensor) expected = fixture_result(&host, k);
                cr_assert_eq(dp_tensor_bytes(found), dp_tensor_bytes(expected), "%s", text);
                cr_assert_arr_eq(dp_tensor_data(found), dp_tensor_data(expected),
                                 dp_tensor_bytes(found), "%s", text);
            }
        }
        cr_expect_eq(dp_call_launch_count(fixture.call, "npu:0"), CASES[i].launches, "%s", text);
    }
}

/* tests/saved/save sets the variable, to save a new release's. */
Test(regions, saved_executables_run) {
    g_auto(Fixture) fixture = on_npu("def @main(%x: Tensor[(?), float32]) { add(abs(%x), 1f) }");
    if (g_getenv("DEVPLAN_SAVE"))
        cr_assert(dp_executable_save(fixture.executable, g_getenv("DEVPLAN_SAVE"), NULL));
    glob_t found;
    cr_assert_eq(glob("tests/saved/*/region.dpx", 0, NULL, &found), 0);
    for (char **path = found.gl_pathv; *path; path++) {
        g_auto(Fixture) saved = {dp_diagnostics_new()};
        DpRuntimeOptions *options = toy_runtime_options();
        saved.runtime = dp_runtime_new(options);
        dp_runtime_options_free(options);
        saved.executable = dp_executable_load(*path, saved.diagnostics);
        ASSERT_OK(saved.executable, saved.diagnostics);
        saved.program = dp_program_new(saved.runtime, saved.executable, saved.diagnostics);
        ASSERT_OK(saved.program, saved.diagnostics);
        saved.call = dp_call_new(saved.program);
        FIXTURE_RUN(&saved, test_tensor("float32 2: -2 3"));
        fixture_expect(&saved, 0, "float32 2: 3 4");
        cr_expect_eq(dp_call_launch_count(saved.call, "npu:0"), 1);
    }
    globfree(&found);
}

static const char NETWORK[] =
    "def @main(%x {virtual_device=\"cpu\"}: Tensor[(1, 2, 4, 4), float32], virtual_device=\"cpu\") "
    "{\n"
    "  let %w = full(0.5f, shape=[2, 2, 1, 1], dtype=\"float32\");\n"
    "  let %c = " ON(
        "npu:0",
        "nn.conv2d(%x, %w, channels=2, kernel_size=[1, 1])") ";\n"
                                                             "  let %a = nn.relu(" ON(
                                                                 "npu:0",
                                                                 "multiply(%c, 2f)") ");\n"
                                                                                     "  sum(" ON(
                                                                                         "npu:0",
                                                                                         "nn."
                                                                                         "conv2d("
                                                                                         "sqrt(%a),"
                                                                                         " %w, "
                                                                                         "channels="
                                                                                         "2, "
                                                                                         "kernel_"
                                                                                         "size=[1, "
                                                                                         "1])") ")"
                                                                                                "\n"
                                                                                                "}";

static Fixture by_cost(uint64_t budget) {
    DpCosts *costs = dp_costs_new();
    cr_assert(dp_costs_set_figure(costs, "cpu", "launch_us", 1e6, NULL) &&
              dp_costs_add_operator(costs, "npu", "nn.*", NULL) &&
              dp_costs_add_operator(costs, "npu", "multiply", NULL) &&
              dp_costs_add_operator(costs, "npu", "full", NULL));
    g_autoptr(DpPlanOptions) options = dp_plan_options_new();
    dp_plan_options_set_policy(options, DP_POLICY_COST);
    dp_plan_options_set_costs(options, costs);
    dp_costs_free(costs);
    cr_assert(dp_plan_options_set_devices(options, "cpu,npu:0", NULL));
    cr_assert(!budget || dp_plan_options_set_budget(options, "npu:0", budget, NULL));
    return toy_fixture(test_parse(NETWORK), options);
}

static bool try_network(Fixture *fixture) {
    float twos[32];
    for (size_t i = 0; i < G_N_ELEMENTS(twos); i++)
        twos[i] = 2;
    return fixture->call &&
           FIXTURE_TRY(fixture, dp_tensor_new(DP_FLOAT32, 4, (int64_t[]){1, 2, 4, 4}, twos, NULL));
}

Test(regions, a_device_gets_only_the_operators_that_its_profile_lists) {
    g_autoptr(GString) regions = toy.regions = g_string_new(NULL);
    g_auto(Fixture) fixture = by_cost(0);
    ASSERT_OK(try_network(&fixture), fixture.diagnostics);
    fixture_expect(&fixture, 0, "float32: 64");
    cr_expect_eq(dp_call_launch_count(fixture.call, "npu:0"), 2);
    ASSERT_CONTAINS(regions->str, "multiply(");
    static const char *const ABSENT[] = {"sqrt(", "sum(", "transpose(", "NHWC"};
    for (size_t i = 0; i < G_N_ELEMENTS(ABSENT); i++)
        cr_expect_null(strstr(regions->str, ABSENT[i]), "%s", regions->str);
}

Test(regions, a_budget_holds) {
    enum { BUDGET = 4096 };
    g_auto(Fixture) fixture = by_cost(BUDGET);
    ASSERT_OK(try_network(&fixture), fixture.diagnostics);
    fixture_expect(&fixture, 0, "float32: 64");
    cr_expect_gt(dp_call_launch_count(fixture.call, "npu:0"), 0);
    cr_expect_leq(dp_call_reserved_bytes(fixture.call, "npu:0"), BUDGET);
}

Test(regions, they_are_queued_without_a_wait_and_can_be_profiled) {
    g_auto(Fixture) fixture = on_npu(
        "def @f(%x: float32, %n: int32) -> float32 {"
        "  if (" ON("cpu",
                    "less(%n, 1)") ") { %x } else "
                                   "{ @f(add(%x, %x), " ON(
                                       "cpu",
                                       "subtract(%n, 1)") ") } }\n"
                                                          "def @main(%x: float32) { @f(%x, 10) }");
    ASSERT_OK(fixture.call, fixture.diagnostics);
    dp_call_set_move_arguments(fixture.call, true);
    g_autoptr(DpTensor) one = test_tensor("float32: 1");
    dp_call_add_argument(fixture.call, one);
    ASSERT_OK(dp_call_run(fixture.call, fixture.diagnostics), fixture.diagnostics);
    cr_expect_eq(dp_call_launch_count(fixture.call, "npu:0"), 10);
    g_autofree char *stats = dp_call_stats_to_json(fixture.call);
    ASSERT_CONTAINS(stats, "\"syncs\": 1,");
    dp_call_set_profiling(fixture.call, true);
    ASSERT_OK(dp_call_run(fixture.call, fixture.diagnostics), fixture.diagnostics);
    fixture_expect(&fixture, 0, "float32: 1024");
    g_autofree char *table = dp_profile_to_text(dp_call_profile(fixture.call));
    ASSERT_CONTAINS(table, "region 0");
}

Test(regions, each_call_to_the_back_end_may_fail) {
    g_auto(Fixture) compiled = by_cost(0);
    for (int calls = 1;; calls++) {
        DpRuntimeOptions *options = toy_runtime_options();
        g_auto(Fixture) fixture = {dp_diagnostics_new(), .runtime = dp_runtime_new(options)};
        dp_runtime_options_free(options);
        toy.calls_to_failure = calls;
        fixture.program = dp_program_new(fixture.runtime, compiled.executable, fixture.diagnostics);
        fixture.call = fixture.program ? dp_call_new(fixture.program) : NULL;
        bool ran = try_network(&fixture);
        bool has_failed = toy.calls_to_failure <= 0;
        toy.calls_to_failure = 0;
        cr_assert(ran || dp_diagnostics_count(fixture.diagnostics));
        if (fixture.call) {
            ASSERT_OK(ran || try_network(&fixture), fixture.diagnostics);
            fixture_expect(&fixture, 0, "float32: 64");
        }
        if (!has_failed)
            return;
    }
}

Test(regions, what_a_region_cannot_do_is_refused) {
    g_auto(Fixture) fixture = on_npu("def @main(%x: Tensor[(4), bool]) { argwhere(%x) }");
    cr_assert_null(fixture.executable);
    ASSERT_SAID(fixture.diagnostics, DP_SEVERITY_ERROR, "cannot decide a size from data");
}

Test(regions, a_runtime_without_the_back_end_says_so) {
    g_auto(Fixture) fixture = on_npu("def @main(%x: float32) { exp(%x) }");
    static const Hardware RUNTIMES[] = {ON_CPU, ON_EMULATED};
    for (size_t i = 0; i < G_N_ELEMENTS(RUNTIMES); i++) {
        DpRuntime *runtime = test_runtime(RUNTIMES[i]);
        dp_diagnostics_clear(fixture.diagnostics);
        cr_assert_null(dp_program_new(runtime, fixture.executable, fixture.diagnostics));
        ASSERT_SAID(fixture.diagnostics, DP_SEVERITY_ERROR, "dp_runtime_options_add_backend()");
        dp_runtime_free(runtime);
    }
}

Test(regions, a_table_is_checked_when_it_is_registered) {
    DpBackend later = TOY_BACKEND;
    DpBackend partial = TOY_BACKEND;
    later.version++;
    partial.download = NULL;
    const struct {
        const char *kind;
        const DpBackend *table;
        const char *message;
    } cases[] = {{"npu", &later, "has version 2"},
                 {"npu", &partial, "has no `download`"},
                 {"cuda", &TOY_BACKEND, "cuda is built in"},
                 {"npu:0", &TOY_BACKEND, "not a kind of device"}};
    DpRuntimeOptions *options = dp_runtime_options_new();
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
        cr_assert_not(dp_runtime_options_add_backend(options, cases[i].kind, cases[i].table, NULL,
                                                     diagnostics));
        ASSERT_SAID(diagnostics, DP_SEVERITY_ERROR, cases[i].message);
    }
    dp_runtime_options_free(options);
}

Test(regions, the_conformance_tests_find_each_broken_promise) {
    const struct {
        bool *flaw;
        const char *message;
    } cases[] = {{&toy.ignores_offsets, "from and to its offsets"},
                 {&toy.runs_backwards, "npu:0 fails the test"},
                 {&toy.events_are_early, "waiting for an event"}};
    DpRuntimeOptions *options = toy_runtime_options();
    DpRuntime *runtime = dp_runtime_new(options);
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    ASSERT_OK(dp_runtime_check_device(runtime, "npu:0", diagnostics), diagnostics);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        *cases[i].flaw = true;
        dp_diagnostics_clear(diagnostics);
        cr_assert_not(dp_runtime_check_device(runtime, "npu:0", diagnostics));
        ASSERT_SAID(diagnostics, DP_SEVERITY_ERROR, cases[i].message);
        *cases[i].flaw = false;
    }
    dp_runtime_free(runtime);
    dp_runtime_options_free(options);
}

/* The files that each release has left in tests/saved/ still work. Never change one to pass. */
#include "shell.h"

#include "common/counts.h"
#include "runtime/format/bytecode.h"
#include "runtime/format/executable.h"
#include "support/ids.h"

#include <glob.h>

static GStrv saved(const char *name) {
    g_autofree char *pattern = g_build_filename("tests/saved/*", name, NULL);
    glob_t found;
    cr_assert_eq(glob(pattern, 0, NULL, &found), 0, "there is no %s", pattern);
    GStrv paths = g_strdupv(found.gl_pathv);
    globfree(&found);
    return paths;
}

/* The code for @supplied. */
static bool negate(G_GNUC_UNUSED void *data, G_GNUC_UNUSED DpRuntime *runtime,
                   const DpTensor *const *arguments, G_GNUC_UNUSED size_t argument_count,
                   DpTensor **results, G_GNUC_UNUSED size_t result_count,
                   DpDiagnostics *diagnostics) {
    int32_t negated = -*(const int32_t *)dp_tensor_data(arguments[0]);
    results[0] = dp_tensor_new(DP_INT32, 0, NULL, &negated, diagnostics);
    return true;
}

static Fixture fixture_saved(const char *path, Hardware hardware, bool libraries) {
    DpRuntimeOptions *options = dp_runtime_options_new();
    dp_runtime_options_set_emulate(options, hardware == ON_EMULATED);
    dp_runtime_options_set_libraries(options, libraries);
    dp_runtime_options_add_function(options, "supplied", negate, NULL);
    Fixture fixture = {.diagnostics = dp_diagnostics_new(), .runtime = dp_runtime_new(options)};
    dp_runtime_options_free(options);
    fixture.executable = dp_executable_load(path, fixture.diagnostics);
    ASSERT_OK(fixture.executable, fixture.diagnostics);
    fixture.program = dp_program_new(fixture.runtime, fixture.executable, fixture.diagnostics);
    ASSERT_OK(fixture.program, fixture.diagnostics);
    fixture.call = dp_call_new(fixture.program);
    return fixture;
}

/* Element i is i * i % 11 - 4, so that sums are exact in any order. */
static DpTensor *patterned(size_t rank, const int64_t *dims) {
    int64_t count = 1;
    for (size_t axis = 0; axis < rank; axis++)
        count *= dims[axis];
    g_autofree float *elements = g_new(float, count);
    for (int64_t i = 0; i < count; i++)
        elements[i] = (float)(i * i % 11 - 4);
    return dp_tensor_new(DP_FLOAT32, rank, dims, elements, NULL);
}

/* The products and the convolution are large enough for a library. */
static bool try_with(Fixture *fixture, const char *n) {
    return FIXTURE_TRY(fixture, test_tensor(n), test_tensor("float32 7: 2 -4 6 8 -10 12 1"),
                       patterned(2, (int64_t[]){516, 32}), patterned(2, (int64_t[]){32, 32}),
                       patterned(4, (int64_t[]){1, 8, 30, 16}),
                       patterned(4, (int64_t[]){8, 8, 3, 2}));
}

/* The sum of element i times i + 1, which shows an element that is out of place. */
static double weighted_sum(Fixture *fixture, size_t index) {
    g_autoptr(DpTensor) result = fixture_result(fixture, index);
    const float *elements = dp_tensor_data(result);
    double sum = 0;
    for (size_t i = 0; i < dp_tensor_bytes(result) / sizeof(float); i++)
        sum += elements[i] * (double)(i + 1);
    return sum;
}

/* The sums are NumPy's. */
static void check_executable(const char *path, Hardware hardware, bool libraries) {
    g_auto(Fixture) fixture = fixture_saved(path, hardware, libraries);
    ASSERT_OK(try_with(&fixture, "int32: 3"), fixture.diagnostics);
    fixture_expect(&fixture, 0, "int32: 976");
    fixture_expect(&fixture, 1, "float32: 12");
    fixture_expect(&fixture, 2, "float32 3: -6 12 18");
    fixture_expect(&fixture, 3, "float16: 22.5");
    fixture_expect(&fixture, 4, "int32 5x1: 0 2 3 5 6");
    fixture_expect(&fixture, 5, "int64 5: 0 1 2 3 4");
    cr_expect_eq(weighted_sum(&fixture, 6), 7945130872);
    cr_expect_eq(weighted_sum(&fixture, 7), 34528);
    cr_expect_eq(weighted_sum(&fixture, 8), 2047612);

    cr_assert_not(try_with(&fixture, "int32: 7"));
    g_autofree char *said = dp_diagnostics_to_text(fixture.diagnostics, DP_SEVERITY_ERROR, false);
    ASSERT_CONTAINS(said, "error[kernel-fault]");
    ASSERT_CONTAINS(said, "take");
}

TEST_ON_DEVICES(saved, executables_run) {
    g_auto(GStrv) paths = saved("program.dpx");
    for (char **path = paths; *path; path++) {
        check_executable(*path, hardware, false);
        check_executable(*path, hardware, true);
    }
}

TEST_ON_DEVICES(saved, executables_keep_their_state_and_their_random_numbers) {
    g_auto(GStrv) paths = saved("stateful.dpx");
    for (char **path = paths; *path; path++) {
        g_auto(Fixture) fixture = fixture_saved(*path, hardware, true);
        FIXTURE_RUN(&fixture, test_tensor("float32 1x2: 1 2"), test_tensor("int32 1x2: 0 3"));
        fixture_expect(&fixture, 1, "float32: 374");
        FIXTURE_RUN(&fixture, test_tensor("float32 2x2: 10 20 30 40"),
                    test_tensor("int32 2x2: 0 1 2 3"));
        fixture_expect(&fixture, 0, "float32 6: 41 62 11 20 30 42");
    }
}

/* The budget is less than a page of a real card. The sum is NumPy's. */
Test(saved, executables_stream_their_weights) {
    g_auto(GStrv) paths = saved("offloaded.dpx");
    for (char **path = paths; *path; path++) {
        g_auto(Fixture) fixture = fixture_saved(*path, ON_EMULATED, true);
        FIXTURE_RUN(&fixture, patterned(2, (int64_t[]){3, 128}));
        cr_expect_eq(weighted_sum(&fixture, 0), 265318);
        cr_expect_gt(test_count(fixture.call, "streamed_bytes", "cuda:0"), 0);
        cr_expect_leq(dp_call_reserved_bytes(fixture.call, "cuda:0"), 160 << 10);
    }
}

/* A release saves executables with all the opcodes, and makes this OPCODE_COUNT. */
static const Opcode FIRST_UNRELEASED_OPCODE = OP_REGION + 1;

static void mark_opcodes(const ExecutableFunction *function, bool *used) {
    for (uint32_t offset = 0; offset < function->code->len;)
        used[instruction_next(ids_data(function->code), &offset).opcode] = true;
}

TEST_ON_DEVICES(saved, executables_keep_within_their_budgets) {
    g_auto(GStrv) paths = saved("budgeted.dpx");
    for (char **path = paths; *path; path++) {
        g_auto(Fixture) fixture = fixture_saved(*path, hardware, true);
        for (int round = 0; round < 3; round++)
            FIXTURE_RUN(&fixture, patterned(2, (int64_t[]){256, 256}));
        cr_expect_leq(dp_call_reserved_bytes(fixture.call, "cuda:0"), 1 << 20);
        cr_expect_eq(dp_diagnostics_count(fixture.diagnostics), 0);
    }
}

Test(saved, executables_hold_every_opcode_and_kind_of_library_call) {
    bool opcodes[OPCODE_COUNT] = {0};
    bool kinds[CALL_KIND_COUNT] = {0};
    g_auto(GStrv) paths = saved("*.dpx");
    for (char **path = paths; *path; path++) {
        DpExecutable *executable = dp_executable_load(*path, NULL);
        cr_assert(executable);
        for (uint32_t i = 0; i < executable->functions->len; i++)
            mark_opcodes(executable_function(executable, i), opcodes);
        for (uint32_t i = 0; i < executable->library_calls->len; i++)
            kinds[g_array_index(executable->library_calls, LibraryCallTemplate, i).fixed.kind] =
                true;
        dp_executable_free(executable);
    }
    for (Opcode opcode = 0; opcode < FIRST_UNRELEASED_OPCODE; opcode++)
        cr_expect(opcodes[opcode], "no saved executable has `%s`", opcode_name(opcode));
    for (LibraryCallKind kind = 0; kind < CALL_KIND_COUNT; kind++)
        cr_expect(kinds[kind], "no saved executable has a library call of kind %d", kind);
}

static json_t *load_json(const char *path) {
    json_error_t error;
    json_t *root = json_load_file(path, JSON_REJECT_DUPLICATES, &error);
    cr_assert(root, "%s: %s", path, error.text);
    return root;
}

static void expect_figures(const DpCosts *costs, const char *device, json_t *figures) {
    const char *figure = NULL;
    json_t *value = NULL;
    cr_expect_gt(json_object_size(figures), 0);
    json_object_foreach(figures, figure, value) cr_expect_eq(
        dp_costs_figure(costs, device, figure), json_number_value(value), "%s", figure);
}

Test(saved, cost_profiles_keep_their_figures_and_plan) {
    g_auto(Shell) shell = shell_new(ON_EMULATED);
    g_auto(GStrv) paths = saved("costs.json");
    for (char **path = paths; *path; path++) {
        json_auto_t *profile = load_json(*path);
        DpCosts *costs = dp_costs_load(*path, NULL);
        cr_assert(costs);
        const char *device = NULL;
        json_t *figures = NULL;
        json_object_foreach(member(profile, "devices"), device, figures)
            expect_figures(costs, device, figures);
        dp_costs_free(costs);
        shell_run(&shell, 0, "devplan plan tests/saved/reported.relay --policy cost --costs %s",
                  *path);
    }
}

Test(saved, cost_profiles_keep_their_operators) {
    g_auto(Shell) shell = shell_new(ON_EMULATED);
    g_auto(GStrv) paths = saved("npu.costs.json");
    for (char **path = paths; *path; path++) {
        shell_run(&shell, 1,
                  "devplan plan tests/saved/offloaded.relay --policy cost --devices cpu,npu:0 "
                  "--pin op:abs=npu:0 --costs %s",
                  *path);
        ASSERT_CONTAINS(shell.err, "abs");
    }
}

/* A later solver may do better, but not better than the bound. */
Test(saved, further_problems_are_solved_as_well) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    g_auto(GStrv) paths = saved("*.problem.json");
    for (char **path = paths; *path; path++) {
        g_autoptr(GString) answer_path = g_string_new(*path);
        g_string_replace(answer_path, ".problem.json", ".answer.json", 1);
        json_auto_t *answer = load_json(answer_path->str);
        shell_run(&shell, 0, "devplan solve %s --format json", *path);
        cr_expect(!strstr(shell.out, "unknown-key"), "%s", shell.out);
        double cost = json_number_value(member(shell_json(&shell, NULL), "cost"));
        cr_expect_geq(cost, json_number_value(member(answer, "lower_bound")), "%s", *path);
        cr_expect_leq(cost, json_number_value(member(answer, "cost")) * (1 + 1e-9), "%s", *path);
    }
}

Test(saved, problems_are_solved_at_the_same_cost) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    g_auto(GStrv) paths = saved("problem.json");
    for (char **path = paths; *path; path++) {
        g_autofree char *folder = g_path_get_dirname(*path);
        g_autofree char *answer_path = g_build_filename(folder, "solve.report.json", NULL);
        json_auto_t *answer = load_json(answer_path);
        shell_run(&shell, 0, "devplan solve %s --format json", *path);
        cr_expect(!strstr(shell.out, "unknown-key"), "%s", shell.out);
        cr_expect(json_equal(member(shell_json(&shell, NULL), "cost"), member(answer, "cost")));
    }
}

/* Adds a line such as ".copies[].bytes is a number" for `value` and for all that is in it. */
static void add_keys(GHashTable *keys, const char *path, json_t *value) {
    static const char *const KINDS[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list",  [JSON_STRING] = "a string",
        [JSON_INTEGER] = "a number", [JSON_REAL] = "a number", [JSON_TRUE] = "a flag",
        [JSON_FALSE] = "a flag"};
    g_hash_table_add(keys, g_strconcat(path, " is there", NULL));
    if (!json_is_null(value))
        g_hash_table_add(keys, g_strconcat(path, " is ", KINDS[json_typeof(value)], NULL));
    g_autofree char *element_path = g_strconcat(path, "[]", NULL);
    for (size_t i = 0; i < json_array_size(value); i++)
        add_keys(keys, element_path, json_array_get(value, i));
    const char *key = NULL;
    json_t *inner = NULL;
    json_object_foreach(value, key, inner) {
        g_autofree char *member_path = g_strconcat(path, ".", key, NULL);
        add_keys(keys, member_path, inner);
    }
}

static GHashTable *keys_of_report(const char *path) {
    json_auto_t *report = load_json(path);
    cr_expect_eq(json_integer_value(member(report, "version")), 1, "%s", path);
    GHashTable *keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    add_keys(keys, "", report);
    return keys;
}

Test(saved, reports_have_lost_no_key) {
    g_auto(Shell) shell = shell_new(ON_EMULATED);
    g_autofree char *devplan = built_program("devplan");
    char *command[] = {"/bin/sh",    "tests/saved/save", devplan,
                       shell.folder, "--reports-only",   NULL};
    int ending = -1;
    g_spawn_sync(NULL, command, NULL, G_SPAWN_DEFAULT, NULL, NULL, NULL, NULL, &ending, NULL);
    cr_assert_eq(ending, 0);
    g_auto(GStrv) paths = saved("*.report.json");
    for (char **path = paths; *path; path++) {
        g_autofree char *fresh = shell_path(&shell, strrchr(*path, '/') + 1);
        g_autoptr(GHashTable) now = keys_of_report(fresh);
        g_autoptr(GHashTable) then = keys_of_report(*path);
        g_autofree const char **keys = (const char **)g_hash_table_get_keys_as_array(then, NULL);
        for (const char **key = keys; *key; key++)
            cr_expect(g_hash_table_contains(now, *key), "in %s, but not now, %s", *path, *key);
    }
}

/* Each limit of docs/limits.md that a reader checks: what is at it is read, and what is past it is
 * refused by name. All of it runs on a small stack. */
#include "common/stack.h"
#include "onnx/models.h"
#include "support/file.h"
#include "tools/shell.h"

#include <devplan/onnx.h>

#include <unistd.h>

#define SMALL_STACK_TEST(name)                                                                     \
    static void *name(void *unused);                                                               \
    Test(limits, name, .timeout = 300) {                                                           \
        on_small_stack(name, NULL);                                                                \
    }                                                                                              \
    static void *name(G_GNUC_UNUSED void *unused)

enum { FAR_TOO_DEEP = 20000 };

/* Takes over `diagnostics`. `refusal` is a part of the error, or NULL if there must be none. */
static void expect(bool accepted, DpDiagnostics *diagnostics, const char *refusal) {
    g_autofree char *text = dp_diagnostics_to_text(diagnostics, DP_SEVERITY_ERROR, false);
    cr_assert(accepted == !refusal && (!refusal || strstr(text, refusal)), "wanted %s, got %.500s",
              refusal ? refusal : "no error", text);
    dp_diagnostics_free(diagnostics);
}

/* `form` is five parts between bars, of which the second and the fourth are repeated. */
static char *nest(const char *form, int depth) {
    g_auto(GStrv) parts = g_strsplit(form, "|", 5);
    GString *text = g_string_new(NULL);
    for (int part = 0; parts[part]; part++)
        for (int left = part % 2 ? depth : 1; left > 0; left--)
            g_string_append(text, parts[part]);
    return g_string_free(text, FALSE);
}

/* An accepted module is planned and printed too. */
static void expect_module(DpModule *module, DpDiagnostics *diagnostics, const char *refusal) {
    g_autoptr(DpPlanOptions) options = dp_plan_options_new();
    dp_plan_options_set_policy(options, DP_POLICY_COST);
    DpPlan *plan = module ? dp_plan_module(module, options, diagnostics) : NULL;
    expect(plan != NULL, diagnostics, refusal);
    g_free(plan ? dp_module_to_text(dp_plan_result(plan)) : NULL);
    dp_plan_free(plan);
    dp_module_free(module);
}

static void expect_relay(const char *form, int depth, const char *refusal) {
    g_autofree char *text = nest(form, depth);
    DpDiagnostics *diagnostics = dp_diagnostics_new();
    expect_module(dp_module_parse("test.relay", text, strlen(text), NULL, diagnostics), diagnostics,
                  refusal);
}

SMALL_STACK_TEST(relay_nesting) {
    static const char *const FORMS[] = {
        "def @main(%x: int8) { |(|%x|)| }",
        "def @main(%x: int8) { |negative(|%x|)| }",
        "def @main(%x: int8) { |if (True) { |%x| } else { %x }| }",
        "def @main(%x: int8) { |if (True) { %x } else |{ %x }|| }",
        "def @main(%x: int8) { |let %y = |%x|; %y| }",
        "def @main(%x: int8) { |match (%x) { _ => |%x| }| }",
        "def @main(%x: int8) { |fn () { |%x| }()| }",
        "def @main(%x: |(|int8|,)|) { %x }",
        "def @main(%x: |fn () -> |int8||) { 1 }",
        "def @main(%x) { match (%x) { |(|_|,)| => 1 } }",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(FORMS); i++) {
        expect_relay(FORMS[i], 95, NULL);
        expect_relay(FORMS[i], FAR_TOO_DEEP, "[too-deep]: the text nests more than 200 levels");
    }
    expect_relay("def @main(%x: int8) { sum(%x, axis=|[|0|]|) }", FAR_TOO_DEEP, "[too-deep]");
    expect_relay("def @main(%x: |(|int8|,)|) { 1 }", 100, "[too-deep]: this type nests");
    static const char METADATA[] = "def @main() { 1 }\n#[metadata]\n|{\"[\\\"\": |1|}|";
    expect_relay(METADATA, 100, NULL);
    expect_relay(METADATA, 101, "it nests more than 100 deep");
    return NULL;
}

SMALL_STACK_TEST(relay_tensors) {
    static const char RANK[] = "def @main(%x: Tensor[(|1, |||), int8]) { %x }";
    static const char EXPANDED[] = "def @main(%x: int8) { |expand_dims(|%x|, axis=0)| }";
    static const char SIZE[] = "def @main(%x: Tensor[(|65536, |||), int8]) { %x }";
    static const char JOINED[] = "def @main(%x: Tensor[(1), int8]) { |tile(|%x|, reps=[65536])| }";
    expect_relay(RANK, 12, NULL);
    expect_relay(RANK, 13, "at most 12 dimensions");
    expect_relay(EXPANDED, 12, NULL);
    expect_relay(EXPANDED, 13, "more than 12 dimensions");
    expect_relay(SIZE, 3, NULL);
    expect_relay(SIZE, 4, "at most 256.0 TiB");
    expect_relay(JOINED, 3, NULL);
    expect_relay(JOINED, 4, "is too large");
    return NULL;
}

/* Real programs have wide tuples, and these are far from the limit on types. */
SMALL_STACK_TEST(relay_wide_tuples) {
    expect_relay("def @main(%x: Tensor[(65536), int8]) {\n"
                 "  split(%x, indices_or_sections=8192).77 }",
                 0, NULL);
    expect_relay("def @main(%x: int8) { %0 = (|%x, |); let %f = fn (%t) { %t.0 }; |%f(%0); |1 }",
                 200, NULL);
    return NULL;
}

/* Each section has a size of its own, and where it starts is the sum of all before it. */
SMALL_STACK_TEST(relay_sections_of_unknown_sizes) {
    expect_relay("def @main(%x: Tensor[(?), int8], %n: Tensor[(8192), int64]) {\n"
                 "  concatenate(dyn.split(%x, %n)) }",
                 0, NULL);
    expect_relay(
        "def @main(%x: Tensor[(?), int8], %n: Tensor[(8193), int64]) { dyn.split(%x, %n) }", 0,
        "from 1 to 8192, not 8193");
    expect_relay("def @main(%x: Tensor[(?), int8]) { split(%x, indices_or_sections=8193) }", 0,
                 "from 1 to 8192, not 8193");
    expect_relay("def @main(%x: Tensor[(?), int8]) { concatenate((|%x, |)) }", 50000, NULL);
    return NULL;
}

SMALL_STACK_TEST(relay_einsum_operands) {
    static const char PRODUCT[] =
        "def @main(%x: Tensor[(?), int8]) { einsum((|%x, |%x), equation=\"|i,|i->i\") }";
    expect_relay(PRODUCT, 63, NULL);
    expect_relay(PRODUCT, 64, "the number of operands must be from 1 to 64, not 65");
    return NULL;
}

static void expect_onnx(const char *form, int depth, const char *refusal) {
    g_autofree char *notation = nest(form, depth);
    DpDiagnostics *diagnostics = dp_diagnostics_new();
    expect_module(model_import(notation, diagnostics), diagnostics, refusal);
}

static void expect_onnx_calls(int depth, const char *refusal) {
    g_autoptr(GString) notation = g_string_new("function f.F1 {input a; b = Relu a; output b};");
    for (int i = 2; i <= depth; i++)
        g_string_append_printf(notation, "function f.F%d {input a; b = f.F%d a; output b};", i,
                               i - 1);
    g_string_append_printf(notation, "input x float32; y = f.F%d x; output y", depth);
    expect_onnx(notation->str, 0, refusal);
}

SMALL_STACK_TEST(onnx_models) {
    static const char BRANCHES[] =
        "input c bool; |y = If c else_branch={output c} then_branch={|output c|}; output y|";
    static const char LOOPS[] = "input n int64; input x float32; "
                                "|y = Loop n - x body={input i; input c; input x; output c; "
                                "|y = Relu x; output y|}; output y|";
    expect_onnx(BRANCHES, 32, NULL);
    expect_onnx(BRANCHES, 33, "nest too deep");
    expect_onnx(LOOPS, 32, NULL);
    expect_onnx(LOOPS, 33, "nest too deep");
    expect_onnx_calls(47, NULL);
    expect_onnx_calls(48, "[too-deep]");
    expect_onnx("input x int8| 65536|||; output x", 3, NULL);
    expect_onnx("input x int8| 65536|||; output x", 4, "more than 256.0 TiB");
    g_autofree char *rank = nest("input x float32| 1|||; y = Relu x; output y", 13);
    g_autofree char *refusal = model_refusal(rank);
    ASSERT_CONTAINS(refusal, "a tensor of rank 13");
    return NULL;
}

static void expect_npy(Shell *shell, const char *length, int rank, const char *refusal) {
    g_autofree char *form =
        g_strdup_printf("{'descr': '<i1', 'fortran_order': False, 'shape': (|%s,|||)}", length);
    g_autofree char *header = nest(form, rank);
    GString *file = g_string_new_len("\223NUMPY\1\0", 8);
    g_string_append_len(file, (const char *)&(uint16_t){(uint16_t)strlen(header)}, 2);
    g_string_append_c(g_string_append(file, header), 7);
    shell_write_bytes(shell, "x.npy", file);
    g_autofree char *path = shell_path(shell, "x.npy");
    DpDiagnostics *diagnostics = dp_diagnostics_new();
    g_autoptr(DpTensor) tensor = dp_tensor_load_npy(path, diagnostics);
    expect(tensor != NULL, diagnostics, refusal);
}

SMALL_STACK_TEST(npy_files) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    expect_npy(&shell, "1", 12, NULL);
    expect_npy(&shell, "1", 13, "13 dimensions, and the limit is 12");
    expect_npy(&shell, "1", FAR_TOO_DEEP, "the limit is 12");
    expect_npy(&shell, "65536", 3, "it is truncated");
    expect_npy(&shell, "65536", 4, "too large");
    expect_npy(&shell, "(", FAR_TOO_DEEP, "its header is malformed");
    return NULL;
}

static void expect_problem(const char *form, int depth, const char *refusal) {
    g_autofree char *text = nest(form, depth);
    DpDiagnostics *diagnostics = dp_diagnostics_new();
    DpProblem *problem = dp_problem_parse("test.json", text, strlen(text), diagnostics);
    expect(problem != NULL, diagnostics, refusal);
    dp_problem_free(problem);
}

SMALL_STACK_TEST(problem_files) {
#define PROBLEM "{\"devices\": [{\"name\": \"cpu\"}], \"nodes\": [{\"name\": \"a\", \"bytes\": "
    expect_problem(PROBLEM "1}], \"remarks\": |[|1|]|}", 99, NULL);
    expect_problem(PROBLEM "1}], \"remarks\": |[|1|]|}", 100, "it nests more than 100 deep");
    expect_problem(PROBLEM "1}], oops, |[|1|]|}", FAR_TOO_DEEP, "near 'oops'");
    expect_problem(PROBLEM "9007199254740992}]}", 0, NULL);
    expect_problem(PROBLEM "9007199254740993}]}", 0, "at most 9007199254740992");
    return NULL;
}

/* The file has no blocks, so it costs nothing unless it is read. */
SMALL_STACK_TEST(long_files) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    g_autofree char *path = shell_path(&shell, "long");
    shell_write(&shell, "long", "");
    cr_assert_eq(truncate(path, (off_t)1 << 40), 0);
    DpDiagnostics *diagnostics = dp_diagnostics_new();
    expect(dp_module_load(path, NULL, diagnostics), diagnostics, "than the limit of 4.0 GiB");
    diagnostics = dp_diagnostics_new();
    expect(dp_problem_load(path, diagnostics), diagnostics, "than the limit of 2.0 GiB");
    diagnostics = dp_diagnostics_new();
    expect(dp_costs_load(path, diagnostics), diagnostics, "than the limit of 16.0 MiB");
    diagnostics = dp_diagnostics_new();
    expect(dp_module_parse("text", "", SIZE_MAX, NULL, diagnostics), diagnostics, "[too-large]");
    diagnostics = dp_diagnostics_new();
    expect(dp_problem_parse("text", "", SIZE_MAX, diagnostics), diagnostics, "[too-large]");
    return NULL;
}

Test(limits, a_pipe_is_read_up_to_the_limit) {
    static const char TEXT[10000] = "text";
    for (size_t most = sizeof TEXT - 1; most <= sizeof TEXT; most++) {
        int ends[2];
        cr_assert(pipe(ends) == 0 && write(ends[1], TEXT, sizeof TEXT) == sizeof TEXT);
        close(ends[1]);
        g_autofree char *path = g_strdup_printf("/dev/fd/%d", ends[0]);
        DpDiagnostics *diagnostics = dp_diagnostics_new();
        size_t length = 0;
        g_autofree char *text = file_read_at_most(path, most, &length, diagnostics);
        expect(text && length == sizeof TEXT, diagnostics,
               most < sizeof TEXT ? "[too-large]" : NULL);
        close(ends[0]);
    }
}

/* Function k takes two of function k - 1 and gives a third. */
static DpValue add_tower(DpProblem *problem, DpValue base, int height) {
    for (; height > 0; height--) {
        DpValue function = dp_problem_add_function(problem, 0);
        dp_problem_define(problem, function, (DpValue[]){base, base}, 2, base, 0);
        base = function;
    }
    return base;
}

SMALL_STACK_TEST(functions_of_functions_in_a_problem_have_no_limit) {
    for (DpPolicy policy = DP_POLICY_STRICT; policy <= DP_POLICY_COST; policy++) {
        DpProblem *problem = dp_problem_new();
        DpDevice host = dp_problem_add_device(problem, "cpu");
        dp_problem_add_device(problem, "cuda:0");
        DpValue pinned = dp_problem_add_value(problem, 0, UINT64_MAX);
        DpValue open = dp_problem_add_value(problem, 0, UINT64_MAX);
        dp_problem_pin(problem, pinned, host, 0);
        DpValue first = add_tower(problem, pinned, 2 * FAR_TOO_DEEP);
        DpValue second = add_tower(problem, open, 2 * FAR_TOO_DEEP);
        dp_problem_tie(problem, DP_TIE_HARD, first, second, 0);
        DpDiagnostics *diagnostics = dp_diagnostics_new();
        DpPlacement *placement = dp_problem_solve(problem, policy, diagnostics);
        expect(placement != NULL, diagnostics, NULL);
        cr_assert_eq(dp_placement_device(placement, open), host);
        cr_assert_eq(dp_placement_device(placement, second), host);
        dp_placement_free(placement);
        dp_problem_free(problem);
    }
    return NULL;
}

typedef DpNode Construction(DpBuilder *builder, DpNode x, int count);

static DpNode build_branches(DpBuilder *builder, DpNode x, int count) {
    for (int i = 0; i < count; i++) {
        dp_build_if(builder, x);
        dp_build_else(builder, x);
    }
    for (int i = 0; i < count; i++)
        x = dp_build_end_if(builder, x);
    return x;
}

static DpNode build_pairs(DpBuilder *builder, DpNode x, int count) {
    for (int i = 0; i < count; i++)
        x = dp_build_tuple(builder, (DpNode[]){x, x}, 2);
    return x;
}

static DpNode build_constant(DpBuilder *builder, G_GNUC_UNUSED DpNode x, int rank) {
    static const int64_t DIMS[] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    return dp_build_constant(builder, DP_INT8, (size_t)rank, DIMS, "");
}

static void expect_built(Construction *construct, int count, const char *refusal) {
    DpDiagnostics *diagnostics = dp_diagnostics_new();
    DpBuilder *builder = dp_builder_new("built", diagnostics);
    dp_build_function(builder, "main", NULL, NULL);
    DpNode x = dp_build_parameter(builder, "x", "bool", NULL);
    dp_build_end_function(builder, construct(builder, x, count));
    expect_module(dp_builder_finish(builder), diagnostics, refusal);
}

SMALL_STACK_TEST(the_builder) {
    expect_built(build_branches, 195, NULL);
    expect_built(build_branches, FAR_TOO_DEEP, "[too-deep]");
    expect_built(build_pairs, 8, NULL);
    expect_built(build_pairs, FAR_TOO_DEEP, "[too-large]");
    expect_built(build_constant, 12, NULL);
    expect_built(build_constant, 13, "at most 12 dimensions");
    return NULL;
}

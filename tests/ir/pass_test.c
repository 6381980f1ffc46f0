#include "common/modules.h"
#include "ir/module.h"

#include <devplan/pass.h>

#define VECTOR "Tensor[(2), float32]"
#define CPU "VirtualDevice(device_type=1, virtual_device_id=0)"
#define GPU "VirtualDevice(device_type=2, virtual_device_id=0)"
#define UPLOAD(x) "device_copy(" x ", src_virtual_device=" CPU ", dst_virtual_device=" GPU ")"
#define DOWNLOAD(x) "device_copy(" x ", src_virtual_device=" GPU ", dst_virtual_device=" CPU ")"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DpPipeline, dp_pipeline_free)

static uint32_t count(const DpModule *module, const char *label) {
    return test_count_nodes(module, label, NULL);
}

/* Runs the standard passes, and checks that the input is unchanged and the output parses. */
static DpModule *optimize(const DpModule *module) {
    g_autofree char *before = dp_module_to_text(module);
    DpModule *result = test_run_standard_passes(module);
    g_autofree char *after = dp_module_to_text(module);
    cr_assert_str_eq(before, after);
    g_autofree char *text = dp_module_to_text(result);
    dp_module_free(test_parse(text));
    return result;
}

static DpModule *optimize_text(const char *text) {
    g_autoptr(DpModule) module = test_parse(text);
    return optimize(module);
}

static DpModule *optimize_planned(const char *text) {
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    g_autoptr(DpModule) module = test_parse(text);
    g_autoptr(DpPlan) plan = dp_plan_module(module, NULL, diagnostics);
    ASSERT_OK(plan, diagnostics);
    return optimize(dp_plan_result(plan));
}

Test(passes, inline_globals_and_closures) {
    const char *text = "def @scale(%a: " VECTOR ", %b: " VECTOR ") {"
                       "  let %f = fn (%c: " VECTOR ") { multiply(%c, %b) }; %f(%f(%a)) }"
                       "def @main(%x: " VECTOR ") { @scale(@scale(%x, %x), add(%x, 1f)) }";
    g_autoptr(DpModule) module = optimize_text(text);
    cr_assert_eq(count(module, "call"), 0);
    cr_assert_eq(count(module, "multiply"), 4);
    cr_assert_eq(dp_module_block_count(module), 1);

    g_auto(Fixture) fixture = fixture_new(text, ON_EMULATED);
    FIXTURE_RUN(&fixture, test_tensor("float32 2: 1 2"));
    fixture_expect(&fixture, 0, "float32 2: 4 72");
}

Test(passes, inline_repeats_the_closures_that_a_function_makes) {
    g_auto(Fixture) fixture =
        fixture_new("def @adder(%a: float32) { fn (%b: float32) { if (less(%b, 0f)) { %a } else { "
                    "add(%a, %b) } } }"
                    "def @main(%x: float32) { (@adder(%x)(1f), @adder(10f)(%x)) }",
                    ON_EMULATED);
    FIXTURE_RUN(&fixture, test_tensor("float32: 2"));
    fixture_expect(&fixture, 0, "float32: 3");
    fixture_expect(&fixture, 1, "float32: 12");
}

Test(passes, inline_leaves_recursion_pins_and_size_checks) {
    g_autoptr(DpModule) module = optimize_text(
        "def @even(%n: int32) -> bool { if (equal(%n, 0)) { True } else { @odd(subtract(%n, 1)) } }"
        "def @odd(%n: int32) -> bool { if (equal(%n, 0)) { False } else { @even(subtract(%n, 1)) } "
        "}"
        "def @pinned(%n {virtual_device=" GPU "}: int32) { negative(%n) }"
        "def @sized(%v: " VECTOR ") { negative(%v) }"
        "def @main(%n: int32, %v: Tensor[(?), float32]) { (@even(%n), @pinned(%n), @sized(%v)) }");
    cr_assert_eq(count(module, "call"), 5);
}

Test(passes, inline_bounds_growth) {
    g_autoptr(GString) text = g_string_new("def @f0(%x: float32) { exp(%x) }");
    for (int i = 1; i <= 40; i++)
        g_string_append_printf(text, "def @f%d(%%x: float32) { @f%d(@f%d(%%x)) }", i, i - 1, i - 1);
    g_string_append(text, "def @main(%x: float32) { @f40(%x) }");
    g_autoptr(DpModule) module = optimize_text(text->str);
    cr_assert_lt(dp_module_node_count(module), 10000);
}

Test(passes, dead_code_goes_but_effects_stay_in_order) {
    const char *text = "def @unused(%x: int32) { negative(%x) }"
                       "def @main(%x: int32) { let %dead = abs(%x); let %cell = ref(%x);"
                       "  let %bump = fn () { ref_write(%cell, add(ref_read(%cell), 1)) };"
                       "  let %before = ref_read(%cell); %bump(); %bump();"
                       "  if (less(%x, 9)) { %bump() } else { () };"
                       "  let %other = ref(%x); (%before, ref_read(%cell), ref_read(%other)) }";
    g_autoptr(DpModule) module = optimize_text(text);
    cr_assert_eq(count(module, "abs") + count(module, "negative"), 0);

    g_auto(Fixture) fixture = fixture_new(text, ON_EMULATED);
    FIXTURE_RUN(&fixture, test_tensor("int32: 5"));
    fixture_expect(&fixture, 0, "int32: 5");
    fixture_expect(&fixture, 1, "int32: 8");
    fixture_expect(&fixture, 2, "int32: 5");
}

Test(passes, duplicates_merge_where_they_are_seen) {
    g_autoptr(DpModule) module = optimize_planned(
        "def @main(%x: " VECTOR ", %c: bool) { let %y = %x;"
        "  %0 = (add(%x, 1f), add(%y, 1f), add(%x, 2f), sum(%x), sum(%x, keepdims=True));"
        "  (%0, if (%c) { exp(add(%x, 1f)) } else { exp(add(%x, 1f)) }) }");
    cr_assert_eq(count(module, "add"), 2);
    cr_assert_eq(count(module, "sum"), 2);
    cr_assert_eq(count(module, "exp"), 2);
}

Test(passes, opaque_operators_are_neither_folded_nor_merged) {
#define NOISE(x) "opaque(" x ", kind='Noise', dtypes='float32', ranks=[0])"
    g_autoptr(DpModule) module =
        optimize_text("def @main(%x: float32) {"
                      "(" NOISE("1f") "," NOISE("%x") "," NOISE("%x") ") }");
    cr_assert_eq(count(module, "Noise"), 3);
}

Test(passes, duplicates_on_two_devices_stay) {
    const char *text = "def @main(%x: " VECTOR ") { (on_device(exp(%x), virtual_device=" CPU "),"
                       " on_device(exp(%x), virtual_device=" GPU ")) }";
    g_autoptr(DpModule) unplanned = optimize_text(text);
    g_autoptr(DpModule) planned = optimize_planned(text);
    cr_assert_eq(count(unplanned, "exp"), 2);
    cr_assert_eq(count(unplanned, "on_device"), 2);
    cr_assert_eq(count(planned, "exp"), 2);
}

Test(passes, a_folded_constant_is_on_each_device_that_reads_it) {
    g_auto(Fixture) fixture =
        fixture_new("def @main(%a {virtual_device=" CPU "}: " VECTOR ", %b {virtual_device=" GPU
                    "}: " VECTOR ") { let %k = add(ones(shape=[2], dtype=\"float32\"), 2f);"
                    "  let %unused = on_device(exp(%k), virtual_device=" CPU ");"
                    "  (" UPLOAD("add(%a, %k)") ", multiply(%b, %k)) }",
                    ON_EMULATED);
    cr_assert_geq(count(dp_plan_result(fixture.plan), "device_copy"), 2);
    FIXTURE_RUN(&fixture, test_tensor("float32 2: 1 2"), test_tensor("float32 2: 3 4"));
    cr_assert_eq(dp_call_copy_count(fixture.call, NULL, NULL), 1);
    fixture_expect(&fixture, 0, "float32 2: 4 5");
    fixture_expect(&fixture, 1, "float32 2: 9 12");
}

Test(passes, needless_copies_go) {
    static const struct {
        const char *body;
        uint32_t copies;
    } CASES[] = {
        {"exp(" DOWNLOAD(UPLOAD("%x")) ")", 0},
        {"exp(" DOWNLOAD(UPLOAD("(%x, %c)") ".0") ")", 0},
        {"add(" UPLOAD("%x") ", " UPLOAD("(%x, %c).0") ")", 1},
        {"shape_of(" UPLOAD("%x") ")", 0},
        {"let %y = " UPLOAD("%x") "; if (" UPLOAD("%c") ") { exp(%y) } else { %y }", 1},
        {"exp(" DOWNLOAD("exp(" UPLOAD("%x") ")") ")", 2},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *text =
            g_strdup_printf("def @main(%%x {virtual_device=" CPU "}: Tensor[(?), float32],"
                            " %%c {virtual_device=" CPU "}: bool) { %s }",
                            CASES[i].body);
        g_autoptr(DpModule) module = optimize_planned(text);
        cr_assert_eq(count(module, "device_copy"), CASES[i].copies, "%s", CASES[i].body);
    }
}

Test(graph, a_pass_can_read_shapes_attributes_and_data) {
    DpModule *module = test_parse("def @main(%x: Tensor[(?, 3), int32]) {"
                                  "  (sum(%x, axis=[1], keepdims=True), 7).1 }");
    cr_assert(dp_node_is_tensor(module, 1));
    cr_assert_eq(dp_node_dtype(module, 1), DP_INT32);
    cr_assert_eq(dp_node_rank(module, 1), 2);
    cr_assert_eq(dp_node_dim(module, 1, 0), DP_UNKNOWN_SIZE);
    cr_assert_eq(dp_node_dim(module, 1, 1), 1);
    cr_assert_eq(dp_node_dim(module, 1, 2), 0);
    cr_assert_not(dp_node_is_tensor(module, 3) || dp_node_is_tensor(module, 99));
    cr_assert_eq(dp_node_rank(module, 3), 0);
    cr_assert_str_eq(dp_node_attribute(module, 1, "axis"), "[1]");
    cr_assert_null(dp_node_attribute(module, 1, "exclude"));
    g_autofree char *attributes = dp_node_attributes(module, 1);
    cr_assert_str_eq(attributes, "axis=[1], keepdims=True");
    cr_assert_eq(*(const int32_t *)dp_node_data(module, 2), 7);
    cr_assert_null(dp_node_data(module, 1));
    cr_assert_eq(dp_node_field(module, 4), 1);
    dp_module_free(module);
}

static DpNode exp_to_sum(DpBuilder *builder, const DpModule *module, DpNode node, void *data) {
    if (!g_str_equal(dp_node_label(module, node), "exp"))
        return DP_NONE;
    DpNode x = dp_build_rewritten(builder, dp_node_operand(module, node, 0));
    DpNode two = dp_build_constant(builder, DP_FLOAT32, 0, NULL, &(float){2});
    DpNode sum = dp_build_operator(builder, "sum", &x, 1, data);
    return dp_build_operator(builder, "multiply", (DpNode[]){sum, two}, 2, NULL);
}

static DpNode drop_copies(DpBuilder *builder, const DpModule *module, DpNode node, void *data) {
    (void)data;
    return dp_node_kind(module, node) == DP_NODE_COPY
               ? dp_build_rewritten(builder, dp_node_operand(module, node, 0))
               : DP_NONE;
}

static const char SPLIT[] = "def @main(%x {virtual_device=" CPU "}: Tensor[(?), float32]) {"
                            "  negative(exp(" UPLOAD("%x") ")) }";

Test(rewrite, new_nodes_take_the_device_of_the_old) {
    g_auto(Fixture) fixture = fixture_new(
        "def @main(%x {virtual_device=" CPU "}: float32) { exp(" UPLOAD("%x") ") }", ON_EMULATED);
    g_autoptr(DpModule) module =
        dp_module_rewrite(dp_plan_result(fixture.plan), exp_to_sum, NULL, fixture.diagnostics);
    ASSERT_OK(module, fixture.diagnostics);
    cr_assert_eq(count(module, "exp"), 0);
    cr_assert_eq(dp_module_node_count(module), 5);
    for (DpNode node = 1; node < 5; node++)
        cr_assert_str_eq(dp_node_device(module, node), "cuda:0");
}

static DpNode double_constants(DpBuilder *builder, const DpModule *module, DpNode node,
                               void *data) {
    (void)data;
    const float *value = dp_node_data(module, node);
    return value ? dp_build_constant(builder, DP_FLOAT32, 0, NULL, &(float){*value * 2}) : DP_NONE;
}

Test(rewrite, constants_can_be_replaced) {
    g_autoptr(DpModule) module =
        test_parse("def @main(%x: float32, %c: bool) { if (%c) { add(%x, 3f) } else { 4f } }");
    g_autoptr(DpModule) doubled = dp_module_rewrite(module, double_constants, NULL, NULL);
    g_autofree char *text = dp_module_to_text(doubled);
    ASSERT_CONTAINS(text, "add(%x, 6");
    ASSERT_CONTAINS(text, " 8");
}

static DpNode use_itself(DpBuilder *builder, const DpModule *module, DpNode node, void *data) {
    (void)module;
    (void)data;
    return dp_build_rewritten(builder, node);
}

static DpNode leave_open(DpBuilder *builder, const DpModule *module, DpNode node, void *data) {
    dp_build_function(builder, NULL, NULL, NULL);
    return drop_copies(builder, module, node, data);
}

static DpNode give_nonsense(DpBuilder *builder, const DpModule *module, DpNode node, void *data) {
    (void)builder;
    (void)data;
    return dp_module_node_count(module) + node;
}

Test(pipeline, a_faulty_pass_is_named) {
    static const struct {
        DpRule *rule;
        const char *code;
    } CASES[] = {{drop_copies, "invalid-placement"}, {use_itself, "invalid-build"},
                 {leave_open, "invalid-build"},      {give_nonsense, "invalid-build"},
                 {exp_to_sum, "type-error"},         {NULL, "invalid-build"}};
    g_autoptr(DpModule) module = test_parse(SPLIT);
    g_autoptr(DpPlan) plan = dp_plan_module(module, NULL, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
        g_autoptr(DpPipeline) pipeline = dp_pipeline_new();
        dp_pipeline_add_standard(pipeline);
        dp_pipeline_add_rule(pipeline, "culprit", CASES[i].rule, NULL);
        DpCompileOptions *options = dp_compile_options_new();
        dp_compile_options_set_pipeline(options, pipeline);
        cr_assert_null(dp_compile(plan, options, diagnostics));
        dp_compile_options_free(options);
        g_autofree char *text = dp_diagnostics_to_text(diagnostics, DP_SEVERITY_ERROR, false);
        ASSERT_CONTAINS(text, CASES[i].code);
        ASSERT_CONTAINS(text, "the pass `culprit`");
    }
}

static void note_pass(const char *pass, const DpModule *result, double microseconds, void *log) {
    cr_assert_geq(microseconds, 0);
    g_string_append_printf(log, "%s:%u ", pass, dp_module_node_count(result));
}

static DpModule *change_nothing(const DpModule *module, void *data, DpDiagnostics *diagnostics) {
    (void)data;
    (void)diagnostics;
    return (DpModule *)module;
}

Test(pipeline, the_observer_sees_each_pass) {
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    g_autoptr(DpModule) module = test_parse("def @main(%x: float32) { let %y = exp(%x); %x }");
    g_autoptr(GString) log = g_string_new(NULL);
    g_autoptr(DpPipeline) pipeline = dp_pipeline_new();
    dp_pipeline_add_pass(pipeline, "mine", change_nothing, NULL);
    cr_assert(dp_pipeline_add_builtin(pipeline, "remove-dead-code", diagnostics));
    cr_assert_not(dp_pipeline_add_builtin(pipeline, "inlin", diagnostics));
    ASSERT_CONTAINS(dp_diagnostic_help(dp_diagnostics_get(diagnostics, 0)), "inline");
    dp_pipeline_set_observer(pipeline, note_pass, log);
    dp_module_free(dp_pipeline_run(pipeline, module, diagnostics));
    cr_assert_str_eq(log->str, "mine:3 remove-dead-code:1 ");
}

static gpointer rewrite_often(gpointer module) {
    char *text = NULL;
    for (int i = 0; i < 200; i++) {
        g_autoptr(DpModule) rewritten =
            dp_module_rewrite(module, exp_to_sum, "axis=[0], keepdims=True", NULL);
        g_free(text);
        text = rewritten ? dp_module_to_text(rewritten) : NULL;
    }
    return text;
}

Test(rewrite, two_threads_share_a_module) {
    g_autoptr(DpModule) module = test_parse(SPLIT);
    GThread *thread = g_thread_new("rewrite", rewrite_often, module);
    g_autofree char *mine = rewrite_often(module);
    g_autofree char *theirs = g_thread_join(thread);
    cr_assert(mine && theirs);
    cr_assert_str_eq(mine, theirs);
    ASSERT_CONTAINS(mine, "keepdims=True");
}

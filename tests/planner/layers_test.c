/* The report's table of layers, and the collapsed picture that shares it. */
#include "common/programs.h"

#include <devplan/picture.h>

enum { BLOCKS = 12, PADDING = 9 };

/* Each # in these stands for the number of a block. Either may be NULL. */
typedef struct {
    const char *weight;
    const char *span;
} BlockNames;

static void append_numbered(GString *text, const char *before, const char *pattern, unsigned number,
                            const char *after) {
    g_autoptr(GString) name = g_string_new(pattern);
    g_autofree char *digits = g_strdup_printf("%u", number);
    g_string_replace(name, "#", digits, 0);
    g_string_append_printf(text, "%s%s%s", pattern ? before : "", name->str, pattern ? after : "");
}

/* A chain of blocks. Each multiplies by a parameter of 1 KiB, as %mN, and has operators enough to
 * make the program big. */
static DpModule *model_of(BlockNames names, unsigned blocks) {
    const char *weight = names.weight ? names.weight : "w#";
    g_autoptr(GString) text = g_string_new("def @main(%v0: Tensor[(256), float32]");
    for (unsigned i = 0; i < blocks; i++)
        append_numbered(text, ", %", weight, i, ": Tensor[(256), float32]");
    g_string_append(text, ") {\n");
    unsigned value = 0;
    for (unsigned i = 0; i < blocks; i++) {
        g_string_append_printf(text, "%%m%u = multiply(%%v%u", i, value);
        append_numbered(text, ", %", weight, i, ")");
        append_numbered(text, " /* span=", names.span, i, ":0:0 */");
        g_string_append_printf(text, ";\n%%v%u = exp(%%m%u)", ++value, i);
        for (unsigned j = 1; j < PADDING; j++, value++) {
            append_numbered(text, " /* span=", names.span, i, ":0:0 */");
            g_string_append_printf(text, ";\n%%v%u = tanh(%%v%u)", value + 1, value);
        }
        g_string_append(text, ";\n");
    }
    g_string_append_printf(text, "%%v%u\n}", value);
    return test_parse(text->str);
}

static DpModule *with_constants(DpModule *module) {
    static const float ZEROS[256];
    while (dp_module_parameter_count(module) > 1)
        cr_assert(dp_module_bind_parameter(module, dp_module_parameter_name(module, 1), DP_FLOAT32,
                                           1, (int64_t[]){256}, ZEROS, NULL));
    return module;
}

static char *draw_collapsed(const DpPlan *plan) {
    DpPicture *picture = dp_picture_of_plan(plan);
    dp_picture_collapse(picture);
    char *text = dp_picture_to_dot(picture);
    dp_picture_free(picture);
    return text;
}

/* Frees `module`. All is on cuda:0 but what `on_host` selects. Runs of spaces become one. */
static char *show(char *(*writer)(const DpPlan *), DpModule *module, const char *on_host) {
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    g_autoptr(DpPlanOptions) options = dp_plan_options_new();
    cr_assert(dp_plan_options_add_pin(options, "op:*", "cuda:0", NULL));
    g_auto(GStrv) selectors = g_strsplit(on_host, " ", 0);
    for (char **selector = selectors; *selector; selector++)
        cr_assert(dp_plan_options_add_pin(options, *selector, "cpu", NULL));
    DpPlan *plan = dp_plan_module(module, options, diagnostics);
    ASSERT_OK(plan, diagnostics);
    g_autofree char *text = writer(plan);
    dp_plan_free(plan);
    dp_module_free(module);
    g_autoptr(GRegex) spaces = g_regex_new(" +", G_REGEX_DEFAULT, G_REGEX_MATCH_DEFAULT, NULL);
    return g_regex_replace_literal(spaces, text, -1, 0, " ", G_REGEX_MATCH_DEFAULT, NULL);
}

static char *report(DpModule *module, const char *on_host) {
    return show(dp_plan_short_report_to_text, module, on_host);
}

Test(model_layers, each_way_of_naming_gives_one_range) {
    static const struct {
        BlockNames names;
        const char *range;
    } CASES[] = {
        {{.span = "/model/layers.#/mlp/Mul"}, "model.layers.0-11"},
        {{.span = "/net/body/body.#/body.#.0/Conv"}, "net.body.0-11"},
        {{.span = "/shared.#_2/Mul"}, "shared.0-11"},
        {{.span = "bert/encoder/layer_#/dense_1/MatMul"}, "bert.encoder.layer_0-11"},
        {{"gpt2.h.#.ln_1.weight", "node_linear_#"}, "gpt2.h.0-11"},
        {{.weight = "stage#_conv1_weight"}, "stage0-11"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *text = report(with_constants(model_of(CASES[i].names, BLOCKS)), "");
        g_autofree char *row = g_strdup_printf(
            "heaviest\n %s cuda:0 12.0 KiB resident 120 multiply: ", CASES[i].range);
        ASSERT_CONTAINS(text, row);
    }
}

Test(model_layers, a_range_ends_where_the_weights_move) {
    g_autofree char *text =
        report(with_constants(model_of((BlockNames){.span = "/layers.#/Op"}, BLOCKS)),
               "name:/layers.1?/*");
    ASSERT_CONTAINS(text, "\n layers.0-9 cuda:0 10.0 KiB resident 100 ");
    ASSERT_CONTAINS(text, "\n layers.10-11 cpu 2.0 KiB computed on the host 18 ");
    ASSERT_CONTAINS(text, "\n cuda:0 no weights 2 tanh: ");
}

Test(model_layers, named_parameters_are_weights_and_may_be_copied) {
    g_autofree char *text =
        report(model_of((BlockNames){.weight = "h.#.weight"}, BLOCKS), "param:h.1?.weight");
    ASSERT_CONTAINS(text, "\n h.0-9 cuda:0 10.0 KiB resident 100 ");
    ASSERT_CONTAINS(text, "\n h.10-11 cuda:0 2.0 KiB copied in each run 20 ");
}

Test(model_layers, a_program_without_scopes_gets_no_table) {
    g_autofree char *text = report(model_of((BlockNames){.span = "node_mul_#"}, BLOCKS), "");
    cr_assert_null(strstr(text, "heaviest"), "%s", text);
    ASSERT_CONTAINS(text, " and 5 more\n cuda:0 result\n");
}

Test(model_layers, only_a_big_report_is_shortened) {
    const BlockNames names = {.span = "/layers.#/Op"};
    g_autofree char *small = report(model_of(names, 10), "op:exp");
    g_autofree char *small_whole = show(dp_plan_report_to_text, model_of(names, 10), "op:exp");
    cr_assert_str_eq(small, small_whole);
    cr_assert_null(strstr(small, "heaviest"));

    g_autofree char *big = report(model_of(names, 1000), "op:exp");
    cr_assert_lt(strlen(big), 2000, "%s", big);
    ASSERT_CONTAINS(big, "and 1992 more, none larger");
    g_autofree char *whole = show(dp_plan_report_to_text, model_of(names, BLOCKS), "op:exp");
    ASSERT_CONTAINS(whole, "\n layers.0-11 cpu ");
    ASSERT_CONTAINS(whole, " 121 cuda:0 tanh ");
}

Test(model_layers, a_short_table_ends_with_a_count) {
    g_autofree char *text = report(model_of((BlockNames){.span = "/a#b/Op"}, 100), "");
    ASSERT_CONTAINS(text, "\n a63b cuda:0 ");
    ASSERT_CONTAINS(text, "\n and 36 more layers\n");
}

Test(model_layers, regions_name_their_layers) {
    g_autofree char *graph =
        show(draw_collapsed, with_constants(model_of((BlockNames){.span = "/h&.#/Op"}, BLOCKS)),
             "name:m11");
    ASSERT_CONTAINS(graph, "3 regions<");
    ASSERT_CONTAINS(graph, "<B>h&amp;.0-10</B></TD><TD ALIGN=\"LEFT\"> 11.0 KiB resident");
    ASSERT_CONTAINS(graph, "<B>h&amp;.11</B></TD><TD ALIGN=\"LEFT\"> 1.0 KiB computed on the host");
}

Test(model_layers, many_regions_are_charted_by_layer) {
    g_autofree char *graph =
        show(draw_collapsed, with_constants(model_of((BlockNames){.span = "/h.#/Op"}, BLOCKS)),
             "op:exp");
    ASSERT_CONTAINS(graph, "25 regions, summed up by layer");
    ASSERT_CONTAINS(graph, "<B>h.0-11</B>");
    ASSERT_CONTAINS(graph, "12.0 KiB resident");
    ASSERT_CONTAINS(graph, "12 copies, 12.0 KiB");
}

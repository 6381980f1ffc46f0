/* The layers of models whose nodes have flat names, as those of PyTorch's dynamo exporter do. */
#include "models.h"

#define MATRIX "<float32 5x5: 1 2 3 4 5 1 2 3 4 5 1 2 3 4 5 1 2 3 4 5 1 2 3 4 5>"
#define VECTOR "<float32 5: 1 2 3 4 5>"

/* `body` leads from `a` to `y`. Before it come enough operators to make the model big. Frees
 * `more_nodes`, which may be NULL. */
static char *report_of(const char *body, GString *more_nodes) {
    g_autoptr(GString) text = g_string_new("input x0 float32 1 5;");
    for (unsigned i = 0; i < 100; i++)
        g_string_append_printf(text, "x%u = Relu x%u;", i + 1, i);
    g_string_append_printf(text, "a = Relu x100; %s output y", body);
    g_autoptr(GString) model = model_proto(text->str, more_nodes);
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    DpModule *module = dp_onnx_parse("model.onnx", model->str, model->len, diagnostics);
    ASSERT_OK(module, diagnostics);
    DpPlan *plan = dp_plan_module(module, NULL, diagnostics);
    ASSERT_OK(plan, diagnostics);
    char *report = dp_plan_short_report_to_text(plan);
    dp_plan_free(plan);
    dp_module_free(module);
    return report;
}

#define ASSERT_ROW(report, pattern)                                                                \
    cr_assert(g_regex_match_simple("\n  " pattern, report, 0, 0), "%s", report)

Test(scopes, a_bias_names_its_matmul_and_a_head_names_itself) {
    g_autofree char *report =
        report_of("constant val_1 " MATRIX "; constant val_2 " MATRIX "; constant val_3 " MATRIX ";"
                  "constant first.bias " VECTOR "; constant second.bias " VECTOR ";"
                  "constant norm.weight " VECTOR ";"
                  "b = MatMul a val_1; c = Add b first.bias; d = MatMul c val_2;"
                  "e = Add d second.bias; f = Mul e norm.weight; logits = MatMul f val_3;"
                  "y = Mul logits first.bias;",
                  NULL);
    ASSERT_ROW(report, "first +cpu +100 bytes computed on the host +103 ");
    ASSERT_ROW(report, "second +cpu +100 bytes computed on the host +2 ");
    ASSERT_ROW(report, "norm +cpu +no weights +1 ");
    ASSERT_ROW(report, "logits +cpu +100 bytes computed on the host +2 ");
}

static void add_matmul(GString *graph, const char *input, const char *output, const char *scopes) {
    enum { NODE = 1, INPUT = 1, OUTPUT, TYPE = 4, METADATA = 9, KEY = 1, VALUE };
    GString *entry = g_string_new(NULL);
    proto_string(entry, KEY, "pkg.torch.onnx.name_scopes");
    proto_string(entry, VALUE, scopes);
    GString *node = proto_field(METADATA, entry);
    proto_string(node, INPUT, input);
    proto_string(node, INPUT, "tied.weight");
    proto_string(node, OUTPUT, output);
    proto_string(node, TYPE, "MatMul");
    proto_message(graph, NODE, node);
}

Test(scopes, recorded_modules_win_over_the_names_of_weights) {
    GString *nodes = g_string_new(NULL);
    add_matmul(nodes, "a", "b", "['', 'h.0', 'h.0.mlp', 'linear']");
    add_matmul(nodes, "b", "c", "['', 'h.1', 'h.1.mlp', 'linear_1']");
    add_matmul(nodes, "c", "d", "['not a list");
    add_matmul(nodes, "d", "y", "['', 'lm_head', 'linear_2']");
    g_autofree char *report = report_of("constant tied.weight " MATRIX ";", nodes);
    ASSERT_ROW(report, "h.0-1 +cpu +100 bytes computed on the host +104 ");
    ASSERT_ROW(report, "lm_head +cpu +shared weights +1 ");
}

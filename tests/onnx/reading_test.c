/* Graphs that are out of order, broken, damaged or too large. */
#include "models.h"

#include "ir/module.h"

Test(reading, sorts_nodes) {
    g_auto(Fixture) fixture =
        model_fixture("input x float32 1; c = Add a b; b = Add a a; a = Relu x; output c", ON_CPU);
    FIXTURE_RUN(&fixture, test_tensor("float32 1: 2"));
    fixture_expect(&fixture, 0, "float32 1: 6");
}

Test(reading, sorts_a_long_chain_that_is_listed_backwards) {
    enum { LENGTH = 50000 };
    g_autoptr(GString) notation = g_string_new("input v0 float32 1;");
    for (int i = LENGTH; i > 0; i--)
        g_string_append_printf(notation, "v%d = Relu v%d;", i, i - 1);
    g_string_append_printf(notation, "output v%d", LENGTH);
    g_autoptr(DpModule) module = model_import(notation->str, NULL);
    cr_assert_eq(dp_module_node_count(module), LENGTH + 1);
}

Test(reading, refuses_bad_graphs) {
    static const char *const CASES[][2] = {
        {"input x float32; a = Add x c name=one; b = Relu a name=two; c = Relu b name=three;"
         "output c",
         "these nodes form a cycle: two -> three -> one -> two"},
        {"input c bool; y = If c then_branch={output y} else_branch={output c}; output y",
         "cycle: y -> y"},
        {"input x float32; y = Add x w name=bias; output y",
         "Add `bias`: `w` is not an input, an initializer or a node's output"},
        {"input x float32; output y", "`y` is not an input"},
        {"input x float32; y = Relu x; y = Relu x; output y", "`y` is defined twice"},
        {"input x float32; input x float32; output x", "`x` is defined twice"},
        {"input x float32", "no outputs"},
        {"input x float32 4000000000 4000000000; output x", "takes more than 256"},
        {"input x float32 2; input w float32 3; y = Add x w name=sum; output y",
         "error[bad-model]: test.onnx: Add `sum`"},
        {"input x float32; y = Relu; output y", "lacks its input 0"},
        {"y = Constant value_int=0.5; output y", "value_int must be an integer"},
        {"opset 0; input x float32; y = Relu x; output y", "imports no opset"},
        {"input x float32; y = If x then_branch={output x} else_branch={output x}; output y",
         "its condition is float32"},
        {"input x float32; y = Loop - - x body={input i; output i}; output y",
         "its body must give"},
        {"function f.F {input a; b = f.F a; output b}; input x float32; y = f.F x; output y",
         "calls itself"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *text = model_refusal(CASES[i][0]);
        ASSERT_CONTAINS(text, CASES[i][1]);
    }
}

Test(reading, limits_nesting) {
    g_autoptr(GString) notation = g_string_new("output c");
    for (int depth = 0; depth < 60; depth++) {
        g_string_prepend(notation, "y = If c else_branch={output c} then_branch={");
        g_string_append(notation, "}; output y");
    }
    g_autofree char *text = model_refusal(g_string_prepend(notation, "input c bool;")->str);
    ASSERT_CONTAINS(text, "nest too deep");
}

/* Forty functions each call the one before twice, handing on the attribute k. */
static char *refusal_of_doubling(const char *innermost, const char *outermost) {
    g_autoptr(GString) notation = g_string_new(NULL);
    g_string_printf(notation, "function f.F0 {input a; %s};", innermost);
    for (int i = 1; i <= 40; i++)
        g_string_append_printf(
            notation, "function f.F%d {input a; b = f.F%d a k=@k; c = f.F%d b k=@k; output c};", i,
            i - 1, i - 1);
    g_string_append_printf(notation, "input x float32; %s", outermost);
    return model_refusal(notation->str);
}

Test(reading, limits_the_nodes_that_functions_expand_to) {
    g_autofree char *text = refusal_of_doubling("output a", "y = f.F40 x; output y");
    ASSERT_CONTAINS(text, "error[too-large]");
    ASSERT_CONTAINS(text, "too many nodes");
}

Test(reading, limits_the_bytes_that_functions_expand_to) {
    g_autofree char *word = g_strnfill(100000, 'w');
    g_autofree char *long_body = g_strdup_printf("%s = Relu a name=r; output a", word);
    g_autofree char *long_name = g_strdup_printf("%s = f.F40 x; output %s", word, word);
    g_autofree char *long_attribute = g_strdup_printf("y = f.F40 x k=%s; output y", word);
    const char *models[][2] = {{long_body, "y = f.F40 x; output y"},
                               {"output a", long_name},
                               {"output a", long_attribute}};
    for (size_t i = 0; i < G_N_ELEMENTS(models); i++) {
        g_autofree char *text = refusal_of_doubling(models[i][0], models[i][1]);
        ASSERT_CONTAINS(text, "error[too-large]");
        ASSERT_CONTAINS(text, "more than 256 MiB plus 64 times the file");
    }
}

Test(reading, warns_of_an_opset_from_the_future) {
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    g_autoptr(DpModule) module =
        model_import("opset 999; input x float32; y = Relu x; output y", diagnostics);
    ASSERT_OK(module, diagnostics);
    cr_assert_str_eq(dp_diagnostic_code(dp_diagnostics_get(diagnostics, 0)), "newer-opset");
}

static const char VARIED[] =
    "function f.F {input a; k = Constant value_float=@k; b = Add a k; output b};"
    "input x float32 n 2; input n int64; constant w <float32 2: 1 2>; a = f.F x k=0.5;"
    "b = Foo a w; declare b float32 n 2; t = Constant value=<bool: 1>;"
    "c d = Loop n t b body={input i; input go; input s; u = Add s w; output go; output u; output "
    "i};"
    "e f = Scan w c num_scan_inputs=1 body={input p; input q; r = Add p q; output r; output p};"
    "output d; output f";

Test(reading, refuses_every_truncation) {
    g_autoptr(GString) model = model_proto(VARIED, NULL);
    for (size_t size = 0; size <= model->len; size++) {
        g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
        g_autoptr(DpModule) module = dp_onnx_parse("test.onnx", model->str, size, diagnostics);
        if (size < model->len)
            expect_import_error(module, diagnostics, "error[bad-model]: test.onnx: ");
        else
            ASSERT_OK(module, diagnostics);
    }
}

Test(reading, imports_or_refuses_whatever_byte_is_damaged) {
    g_autoptr(GString) model = model_proto(VARIED, NULL);
    for (size_t bit = 0; bit < model->len * 8; bit++) {
        g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
        ((uint8_t *)model->str)[bit / 8] ^= 1U << bit % 8;
        g_autoptr(DpModule) module =
            dp_onnx_parse("test.onnx", model->str, model->len, diagnostics);
        ((uint8_t *)model->str)[bit / 8] ^= 1U << bit % 8;
        cr_assert(module || dp_diagnostics_count(diagnostics), "bit %zu", bit);
    }
}

#include "kernel/print_expr.h"

#include "ir/formula/scalar.h"
#include "support/text.h"

#include <inttypes.h>

enum { LONGEST_PART = 72 };

/* An operator with a precedence stands between its operands, and any other before them. */
static const struct {
    const char *name;
    int precedence;
} SPELLINGS[] = {
    [EXPR_FAULT] = {"fault"},       [EXPR_BISECT] = {"bisect"},    [EXPR_WHEN] = {"when"},
    [EXPR_SELECT] = {"select"},     [EXPR_MULTIPLY_ADD] = {"fma"}, [EXPR_BITCAST] = {"bitcast"},
    [EXPR_SQRT] = {"sqrt"},         [EXPR_ADD] = {"+", 4},         [EXPR_SUBTRACT] = {"-", 4},
    [EXPR_MULTIPLY] = {"*", 5},     [EXPR_DIVIDE] = {"/", 5},      [EXPR_REMAINDER] = {"%", 5},
    [EXPR_MINIMUM] = {"min"},       [EXPR_MAXIMUM] = {"max"},      [EXPR_AND] = {"&", 1},
    [EXPR_OR] = {"|", 1},           [EXPR_XOR] = {"^", 1},         [EXPR_SHIFT_LEFT] = {"<<", 3},
    [EXPR_SHIFT_RIGHT] = {">>", 3}, [EXPR_EQUAL] = {"==", 2},      [EXPR_LESS] = {"<", 2},
    [EXPR_LESS_EQUAL] = {"<=", 2},  [EXPR_EXP] = {"exp"},          [EXPR_LOG] = {"log"},
    [EXPR_LOG2] = {"log2"},         [EXPR_TANH] = {"tanh"},        [EXPR_SIGMOID] = {"sigmoid"},
    [EXPR_ERF] = {"erf"},           [EXPR_SIN] = {"sin"},          [EXPR_COS] = {"cos"},
    [EXPR_POWER] = {"pow"},
};

static const char *const REDUCTIONS[] = {
    [EXPR_ADD] = "sum",      [EXPR_MULTIPLY] = "product", [EXPR_MINIMUM] = "min",
    [EXPR_MAXIMUM] = "max",  [EXPR_AND] = "all",          [EXPR_OR] = "any",
    [EXPR_BISECT] = "bisect"};

ExprPrinter expr_printer_new(GString *out, bool renumbers_symbols) {
    return (ExprPrinter){out, g_hash_table_new_full(NULL, NULL, NULL, g_free),
                         .renumbers_symbols = renumbers_symbols};
}

void expr_printer_clear(ExprPrinter *printer) {
    g_hash_table_unref(printer->texts);
}

static const char *operand_text(const ExprPrinter *printer, const Expr *expr, int index) {
    return g_hash_table_lookup(printer->texts, expr->operands[index]);
}

static void append_side(const ExprPrinter *printer, const Expr *expr, int side, GString *out) {
    const char *text = operand_text(printer, expr, side);
    int inner = SPELLINGS[expr->operands[side]->kind].precedence;
    bool is_name = !strchr(text, ' ');
    bool is_loose = inner && !is_name && inner < SPELLINGS[expr->kind].precedence + side;
    g_string_append_printf(out, is_loose ? "(%s)" : "%s", text);
}

static void append_constant(const Expr *expr, GString *out) {
    DpDType dtype = computing_dtype(expr->dtype);
    if (dtype_is_float(dtype))
        g_string_append(out,
                        text_of_real(scalar_to_real(dtype, expr->value), dtype == DP_FLOAT32).text);
    else
        g_string_append_printf(out, "%" PRId64, expr_value(expr));
}

static void append_operation(const ExprPrinter *printer, const Expr *expr, GString *out) {
    if (SPELLINGS[expr->kind].precedence) {
        append_side(printer, expr, 0, out);
        g_string_append_printf(out, " %s ", SPELLINGS[expr->kind].name);
        append_side(printer, expr, 1, out);
        return;
    }
    g_string_append(out, expr->kind == EXPR_CAST ? dp_dtype_name(expr->dtype)
                                                 : SPELLINGS[expr->kind].name);
    g_string_append_c(out, '(');
    for (int i = 0; i < expr->count; i++)
        g_string_append_printf(out, "%s%s", i ? ", " : "", operand_text(printer, expr, i));
    g_string_append_c(out, ')');
}

static void append_part(ExprPrinter *printer, const Expr *expr, GString *out) {
    switch (expr->kind) {
    case EXPR_CONSTANT: append_constant(expr, out); break;
    case EXPR_SYMBOL:
        g_string_append_printf(out, "n%" PRIu64,
                               printer->renumbers_symbols ? printer->symbol_count++ : expr->value);
        break;
    case EXPR_INDEX: g_string_append_printf(out, "i%" PRIu64, expr->value); break;
    case EXPR_LOAD:
        g_string_append_printf(out, "t%" PRIu64 "[%s]", expr->value,
                               operand_text(printer, expr, 0));
        break;
    case EXPR_REDUCE:
        g_string_append_printf(out, "%s(%s < %s: %s)", REDUCTIONS[expr->value],
                               operand_text(printer, expr, 0), operand_text(printer, expr, 1),
                               operand_text(printer, expr, 2));
        break;
    default: append_operation(printer, expr, out);
    }
}

static void print_part(gpointer item, gpointer data) {
    ExprPrinter *printer = data;
    GString *text = g_string_new(NULL);
    append_part(printer, item, text);
    if (text->len > LONGEST_PART) {
        g_string_append_printf(printer->out, "  v%u = %s\n", printer->name_count, text->str);
        g_string_printf(text, "v%u", printer->name_count++);
    }
    g_hash_table_insert(printer->texts, item, g_string_free(text, FALSE));
}

const char *expr_printer_text(ExprPrinter *printer, const Expr *expr) {
    expr_visit(expr, printer->texts, print_part, printer);
    return g_hash_table_lookup(printer->texts, expr);
}

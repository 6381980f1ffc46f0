/* Expressions as text, in C's notation. */
#ifndef DP_KERNEL_PRINT_EXPR_H
#define DP_KERNEL_PRINT_EXPR_H

#include "ir/formula/expr.h"

/* Loop variables are i0, i1, ..., tensors t0, t1, ... and symbols n0, n1, .... A part that is long
 * gets a name, v0, v1, ..., on a line of its own, so the text is linear in the distinct parts. */
typedef struct {
    GString *out;      /* for those lines */
    GHashTable *texts; /* by expression */
    uint32_t name_count;
    uint32_t symbol_count;
    bool renumbers_symbols; /* in order of appearance */
} ExprPrinter;

ExprPrinter expr_printer_new(GString *out, bool renumbers_symbols);
void expr_printer_clear(ExprPrinter *printer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ExprPrinter, expr_printer_clear)

/* Good as long as the printer. `out` must be at the start of a line. */
const char *expr_printer_text(ExprPrinter *printer, const Expr *expr);

#endif

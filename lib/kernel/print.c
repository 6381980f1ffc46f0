/* A program as text: its kernels, and then the steps of each function. docs/kernels.md explains it.
 */
#include "ir/origin.h"
#include "kernel/print_expr.h"
#include "kernel/program.h"
#include "support/text.h"

static void append_schedule(const KernelTable *table, const ScheduledKernel *scheduled,
                            GString *out) {
    static const char *const DIVISIONS[] = {
        [BY_ELEMENTS] = "by elements", [BY_SQUARES] = "by squares", [BY_STRIPS] = "by strips",
        [BY_COLUMNS] = "by columns",   [BY_ROWS] = "by rows",       [BY_TILES] = "in tiles",
        [BY_QUERIES] = "as attention"};
    static const char *const KINDS[] = {[STAGE_SCAN] = "as a scan",
                                        [STAGE_SCATTER] = "as a scatter",
                                        [STAGE_ELIMINATE] = "as an elimination",
                                        [STAGE_COLUMN_SCAN] = "as a scan of columns",
                                        [STAGE_RECURRENCE] = "as a recurrence",
                                        [STAGE_SELECT] = "as a selection"};
    const Kernel *kernel = &scheduled->kernel;
    const Schedule *schedule = &scheduled->schedule;
    g_string_append_printf(out, "kernel %s: %s on %s, %s", scheduled->name,
                           dp_dtype_name(kernel->dtype), schedule->for_cuda ? "cuda" : "cpu",
                           kernel->kind == STAGE_MAP ? DIVISIONS[schedule->division]
                                                     : KINDS[kernel->kind]);
    if (schedule_multiplies_bytes(schedule))
        g_string_append(out, " of bytes");
    if (schedule_rounds_left(schedule))
        g_string_append(out, " of rounded rows");
    if (schedule->division == BY_STRIPS)
        g_string_append_printf(out, " of %u or %u along i%d", schedule->small_strip.length,
                               schedule->large_strip.length, schedule->window.axis);
    if (schedule->lanes > 1)
        g_string_append_printf(out, ", %u lanes", schedule->lanes);
    if (schedule->jammed_rows > 1)
        g_string_append_printf(out, ", %u of i%d at once", schedule->jammed_rows,
                               schedule->jammed_axis);
    if (schedule->threads_per_item > 1)
        g_string_append_printf(out, ", %u threads an item", schedule->threads_per_item);
    const LibraryCallTemplate *call = kernel_table_library_call(table, kernel);
    if (call)
        g_string_append_printf(out, ", or a library's %s",
                               call->fixed.kind == CALL_MATMUL ? "matmul" : "convolution");
    g_string_append_c(out, '\n');
}

static void append_kernel(const KernelTable *table, uint32_t index, GString *out) {
    const Kernel *kernel = &kernel_table_at(table, index)->kernel;
    append_schedule(table, kernel_table_at(table, index), out);
    g_auto(ExprPrinter) printer = expr_printer_new(out, false);
    g_autoptr(GString) loops = g_string_new("  for ");
    for (int axis = 0; axis < kernel->rank; axis++)
        g_string_append_printf(loops, "%si%d < %s", axis ? ", " : "", axis,
                               expr_printer_text(&printer, kernel->extents[axis]));
    g_string_append_printf(out, "%s\n", loops->str);
    const char *body = expr_printer_text(&printer, kernel->body);
    const char *extra = kernel->extra ? expr_printer_text(&printer, kernel->extra) : NULL;
    g_string_append_printf(out, "  t0 = %s\n", body);
    static const char *const EXTRAS[] = {[STAGE_SCATTER] = "at",
                                         [STAGE_ELIMINATE] = "limit",
                                         [STAGE_COLUMN_SCAN] = "in row",
                                         [STAGE_RECURRENCE] = "carry",
                                         [STAGE_SELECT] = "limit"};
    if (extra)
        g_string_append_printf(out, "  %s %s\n", EXTRAS[kernel->kind], extra);
    g_string_append_c(out, '\n');
}

static void append_constant(const KernelProgram *program, uint32_t index, GString *out) {
    const PlacedConstant *placed = &g_array_index(program->constants, PlacedConstant, index);
    g_autofree char *type = type_summary(module_constant(program->module, placed->constant)->type);
    g_string_append_printf(out, "c%u, %s, %s", index,
                           device_table_name(program->module->devices, placed->device), type);
}

static void append_operand(const KernelProgram *program, ExprPrinter *printer, Operand operand,
                           GString *out) {
    switch (operand.kind) {
    case OPERAND_READ:
    case OPERAND_WRITE: g_string_append_printf(out, "%%%u", operand.number); break;
    case OPERAND_SIZE:
    case OPERAND_SYMBOL: g_string_append(out, expr_printer_text(printer, operand.size)); break;
    case OPERAND_LABEL: g_string_append_printf(out, "L%u", operand.number); break;
    case OPERAND_DEVICE:
        g_string_append(out, device_table_name(program->module->devices, operand.number));
        break;
    case OPERAND_DTYPE: g_string_append(out, dp_dtype_name((DpDType)operand.number)); break;
    case OPERAND_CONSTANT: append_constant(program, operand.number, out); break;
    case OPERAND_FUNCTION: {
        g_autofree char *name = graph_name(kernel_program_graph(program, operand.number));
        g_string_append_printf(out, "@%s", name);
        break;
    }
    case OPERAND_KERNEL:
        g_string_append(out, kernel_table_at(program->kernels, operand.number)->name);
        break;
    case OPERAND_MESSAGE: text_append_json(out, program->messages->pdata[operand.number]); break;
    default: text_append_number(out, operand.number);
    }
}

static void append_step(const KernelProgram *program, ExprPrinter *printer, const Step *step) {
#define STEP_NAME(kind, name) name,
    static const char *const NAMES[] = {STEP_KINDS(STEP_NAME)};
#undef STEP_NAME
    g_autoptr(GString) line = g_string_new("  ");
    bool defines =
        step->operands[0].kind == OPERAND_WRITE || step->operands[0].kind == OPERAND_SYMBOL;
    if (defines) {
        append_operand(program, printer, step->operands[0], line);
        g_string_append(line, " = ");
    }
    g_string_append(line, NAMES[step->kind]);
    for (uint32_t i = defines; i < step->count; i++) {
        bool launches = step->kind == STEP_LAUNCH || step->kind == STEP_UNDO;
        if (launches && i == STEP_TENSOR_COUNT)
            continue;
        g_string_append(line, i == defines ? " " : ", ");
        append_operand(program, printer, step->operands[i], line);
        if (launches && i == STEP_ITEMS)
            g_string_append(line, " items");
    }
    if (step->kind == STEP_LAUNCH) {
        g_autofree char *origin = node_describe(program->module, step->node);
        g_string_append_printf(line, "  // %s", origin);
    }
    g_string_append_printf(printer->out, "%s\n", line->str);
}

static void append_graph(const KernelProgram *program, const KernelGraph *graph, GString *out) {
    g_autofree char *name = graph_name(graph);
    g_string_append_printf(out, "function @%s(", name);
    for (uint32_t object = 0; object < graph->parameters->len; object++)
        g_string_append_printf(out, "%s%%%u", object ? ", " : "", object);
    g_string_append(out, ")\n");
    g_auto(ExprPrinter) printer = expr_printer_new(out, true);
    for (uint32_t i = 0; i < graph->steps->len; i++)
        append_step(program, &printer, step_at(graph->steps, i));
}

char *kernel_program_to_text(const KernelProgram *program) {
    GString *out = g_string_new(NULL);
    for (uint32_t i = 0; i < program->kernels->kernels->len; i++)
        append_kernel(program->kernels, i, out);
    for (uint32_t i = 0; i < program->graphs->len; i++)
        append_graph(program, kernel_program_graph(program, i),
                     g_string_append(out, i ? "\n" : ""));
    return g_string_free(out, FALSE);
}

/* A conflict in words. */
#include "planner/chain.h"
#include "planner/conflict.h"

enum { FIXES_LISTED = 4 };

static const char *pin_device_name(const Problem *problem, uint32_t pin) {
    return device_table_name(problem->devices, problem_pin_at(problem, pin)->device);
}

void conflict_add_chain(const Problem *problem, const Conflict *conflict,
                        DpDiagnostic *diagnostic) {
    chain_add_pin(problem, conflict->pins[0], diagnostic);
    chain_add_links(problem, conflict->chain, conflict->focus, diagnostic);
    chain_add_pin(problem, conflict->pins[1], diagnostic);
}

void conflict_append_summary(const Problem *problem, const Conflict *conflict, GString *out) {
    ValueId value = conflict->focus == NO_ID
                        ? problem_pin_at(problem, conflict->pins[0])->value
                        : problem_link_at(problem, ids_at(conflict->chain, conflict->focus))->from;
    problem_append_name(problem, value, out);
    g_string_append_printf(out, " is needed on both %s and %s",
                           pin_device_name(problem, conflict->pins[0]),
                           pin_device_name(problem, conflict->pins[1]));
}

typedef struct {
    ValueId value;
    DeviceId device;
    uint32_t line;
} CopyReader;

static bool share_copy(const CopyReader *a, const CopyReader *b) {
    return a->value == b->value && a->device == b->device;
}

static gint by_copy_and_line(gconstpointer first, gconstpointer second) {
    const CopyReader *a = first;
    const CopyReader *b = second;
    if (a->value != b->value)
        return a->value < b->value ? -1 : 1;
    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    return (a->line > b->line) - (a->line < b->line);
}

/* Sorted, with no line twice for one copy. */
static GArray *list_readers(const Problem *problem, const GArray *fixes) {
    GArray *readers = g_array_new(FALSE, FALSE, sizeof(CopyReader));
    for (uint32_t i = 0; i < fixes->len; i++) {
        Fix fix = g_array_index(fixes, Fix, i);
        const Link *link = problem_link_at(problem, fix.link);
        CopyReader reader = {link->from, fix.device,
                             place_line(problem->owner.place(problem->owner.data, link->reason))};
        g_array_append_val(readers, reader);
    }
    g_array_sort(readers, by_copy_and_line);
    CopyReader *all = &g_array_index(readers, CopyReader, 0);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < readers->len; i++)
        if (!kept || by_copy_and_line(&all[kept - 1], &all[i]))
            all[kept++] = all[i];
    return g_array_set_size(readers, kept);
}

/* "%x (80 bytes) to cpu before line 4 (for lines 4, 8)" */
static void append_copy(const Problem *problem, const CopyReader *readers, uint32_t count,
                        GString *out) {
    problem_append_sized_name(problem, readers->value, out);
    g_string_append_printf(out, " to %s", device_table_name(problem->devices, readers->device));
    if (!readers->line)
        return;
    g_string_append_printf(out, " before line %u", readers->line);
    if (count == 1)
        return;
    for (uint32_t i = 0; i < MIN(count, FIXES_LISTED); i++)
        g_string_append_printf(out, "%s%u", i ? ", " : " (for lines ", readers[i].line);
    if (count > FIXES_LISTED)
        g_string_append_printf(out, " and %u more", count - FIXES_LISTED);
    g_string_append_c(out, ')');
}

static void append_fixes(const Problem *problem, const GArray *fixes, GString *out) {
    g_autoptr(GArray) readers = list_readers(problem, fixes);
    const CopyReader *all = &g_array_index(readers, CopyReader, 0);
    uint32_t copies = 0;
    for (uint32_t first = 0, end = 0; first < readers->len; first = end, copies++) {
        while (end < readers->len && share_copy(&all[first], &all[end]))
            end++;
        if (copies < FIXES_LISTED)
            append_copy(problem, &all[first], end - first,
                        g_string_append(out, copies ? " and " : "copy "));
    }
    if (copies > FIXES_LISTED)
        g_string_append_printf(out, " and %u more", copies - FIXES_LISTED);
    g_string_append_printf(out, ", or use %s", problem_repair_name(problem));
}

void conflict_report(const Problem *problem, const Conflict *conflict, DpDiagnostics *diagnostics) {
    g_autoptr(GString) text = g_string_new(NULL);
    conflict_append_summary(problem, conflict, text);
    DpDiagnostic *error = diagnostics_error(diagnostics, "device-conflict", "%s", text->str);
    conflict_add_chain(problem, conflict, error);
    g_string_assign(text,
                    conflict->fixes->len
                        ? ""
                        : "change or remove one of the two pins: no copy can come between them");
    if (conflict->fixes->len)
        append_fixes(problem, conflict->fixes, text);
    diagnostic_set_help(error, "%s", text->str);
}

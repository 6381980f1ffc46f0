#include "planner/chain.h"

/* A long chain keeps this many links at each end and on each side of its focus. */
enum { LINKS_KEPT = 3 };

void chain_add_step(const Problem *problem, Handle site, DeviceId device, const char *message,
                    DpDiagnostic *diagnostic) {
    const ProblemOwner *owner = &problem->owner;
    diagnostic_add_step(
        diagnostic, owner->place(owner->data, site), owner->node(owner->data, site),
        device == DEVICE_ID_OPEN ? NULL : device_table_name(problem->devices, device), message);
    diagnostic_set_step_handle(diagnostic, site);
}

void chain_add_pin(const Problem *problem, uint32_t pin, DpDiagnostic *diagnostic) {
    const Pin *stated = problem_pin_at(problem, pin);
    g_autoptr(GString) text = g_string_new(NULL);
    problem->owner.describe_pin(problem->owner.data, stated, text);
    chain_add_step(problem, stated->site, stated->device, text->str, diagnostic);
}

static bool is_near(uint32_t position, uint32_t other) {
    return MAX(position, other) - MIN(position, other) < LINKS_KEPT;
}

/* The end of the run of links from `position` on that are far from anything of interest. */
static uint32_t end_of_folded_run(uint32_t position, uint32_t focus, uint32_t count) {
    while (position < count && !is_near(position, 0) && !is_near(position, focus) &&
           !is_near(position, count - 1))
        position++;
    return position;
}

void chain_add_links(const Problem *problem, const GArray *links, uint32_t focus,
                     DpDiagnostic *diagnostic) {
    g_autoptr(GString) text = g_string_new(NULL);
    for (uint32_t position = 0; position < links->len; position++) {
        const Link *link = problem_link_at(problem, ids_at(links, position));
        bool again =
            position && problem_link_at(problem, ids_at(links, position - 1))->from == link->from;
        if (position == focus)
            diagnostic_mark_primary(diagnostic);
        g_string_truncate(text, 0);
        uint32_t end = end_of_folded_run(position, focus, links->len);
        if (end > position + LINKS_KEPT) {
            g_string_printf(text, "and so on, through %u values that share a device",
                            end - position);
            position = end - 1;
        } else {
            problem->owner.describe_link(problem->owner.data, link, again, text);
        }
        if (text->len)
            chain_add_step(problem, link->reason, DEVICE_ID_OPEN, text->str, diagnostic);
    }
}

/* devplan-dot: draws a plan with Graphviz. docs/tools.md is the manual. */
#include "common/claims.h"
#include "common/output.h"
#include "common/planning.h"
#include "common/solving.h"

#include <gvc.h>
#include <stdio.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DpPicture, dp_picture_free)

enum {
    DEFAULT_DEPTH = 2,
    MOST_DEPTH = 1000,
    MOST_LAID_OUT = 2000, /* values; the time of a layout grows much faster than they do */
};

typedef struct {
    char *output;
    gboolean collapse;
    char *focus;
    char *depth_text;
    uint32_t depth;
} Request;

static void request_clear(Request *request) {
    g_free(request->output);
    g_free(request->focus);
    g_free(request->depth_text);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Request, request_clear)

/* The format that the end of `path` names, or NULL. */
static const char *format_of(const char *path) {
    static const char *const FORMATS[] = {"svg", "png", "pdf", "dot"};
    const char *dot = strrchr(path, '.');
    for (size_t i = 0; dot && i < G_N_ELEMENTS(FORMATS); i++)
        if (g_ascii_strcasecmp(dot + 1, FORMATS[i]) == 0)
            return FORMATS[i];
    return NULL;
}

static bool lay_out_and_render(const char *text, const char *format, FILE *stream) {
    GVC_t *context = gvContext();
    Agraph_t *graph = agmemread(text);
    bool rendered = graph && gvLayout(context, graph, "dot") == 0 &&
                    gvRender(context, graph, format, stream) == 0;
    if (graph) {
        gvFreeLayout(context, graph);
        agclose(graph);
    }
    gvFreeContext(context);
    return rendered;
}

/* Renders into memory first, so that the file is written whole and a failed write is noticed. */
static bool save_rendered(const char *text, const char *path, Outcome *outcome) {
    g_autofree char *data = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&data, &size);
    bool rendered = stream && lay_out_and_render(text, format_of(path), stream);
    if (!stream || fclose(stream) != 0 || !rendered || !size)
        return outcome_fail(outcome, "drawing-failed", "Graphviz could not draw %s", path);
    return output_save(path, data, size, outcome);
}

/* Frees `drawn`, which is NULL if there is nothing to draw. */
static bool save(DpPicture *drawn, const Request *request, Outcome *outcome) {
    g_autoptr(DpPicture) picture = drawn;
    if (!picture || (request->focus && !dp_picture_focus(picture, request->focus, request->depth,
                                                         outcome->diagnostics)))
        return false;
    if (request->collapse)
        dp_picture_collapse(picture);
    bool needs_layout = g_strcmp0(format_of(request->output), "dot") != 0;
    uint32_t shown = dp_picture_value_count(picture);
    if (shown > MOST_LAID_OUT && needs_layout)
        return outcome_fail(outcome, "too-large",
                            "%u values are too many to lay out (at most %d); use --collapse, %s, "
                            "or write a .dot file",
                            shown, MOST_LAID_OUT,
                            request->focus ? "a smaller --depth" : "--focus VALUE");
    progress_step(outcome->progress, "drawing");
    g_autoptr(DpText) text = dp_picture_to_dot(picture);
    return needs_layout ? save_rendered(text, request->output, outcome)
                        : output_save(request->output, text, strlen(text), outcome);
}

static bool read_request(Request *request, Outcome *outcome) {
    if (!request->output || !format_of(request->output))
        return outcome_misuse(outcome, "-o must name a .svg, .png, .pdf or .dot file");
    if (request->collapse && request->focus)
        return outcome_misuse(outcome, "--collapse and --focus exclude each other");
    if (request->depth_text && !request->focus)
        return outcome_misuse(outcome, "--depth needs --focus");
    return flag_read_count("--depth", request->depth_text, MOST_DEPTH, &request->depth, outcome);
}

static bool draw_program(Planning *planning, const char *path, const Request *request,
                         Outcome *outcome) {
    if (planning_run(planning, path, outcome))
        return save(dp_picture_of_plan(planning->plan), request, outcome);
    if (planning->module && !outcome->code)
        save(dp_picture_of_module_conflicts(planning->module, outcome->diagnostics), request,
             outcome);
    return false;
}

static bool draw_problem(Planning *planning, const char *path, const Request *request,
                         Outcome *outcome) {
    g_autofree char *policy = g_steal_pointer(&planning->flags.policy);
    g_auto(GStrv) budgets = g_steal_pointer(&planning->flags.budgets);
    if (planning_has_flags(planning))
        return outcome_misuse(
            outcome, "of the planning options, a problem takes only --policy and --budget");
    g_auto(Solving) solving = {0};
    if (solving_run(&solving, path, policy, budgets, outcome))
        return save(dp_picture_of_placement(solving.placement), request, outcome);
    if (solving.problem)
        save(dp_picture_of_problem_conflicts(solving.problem, outcome->diagnostics), request,
             outcome);
    return false;
}

static bool draw(char **arguments, Outcome *outcome) {
    g_auto(Planning) planning = {.shows_estimates = true};
    g_auto(Request) request = {.depth = DEFAULT_DEPTH};
    const GOptionEntry entries[] = {
        FLAG_OUTPUT(&request.output, "PICTURE",
                    "A file whose name ends in .svg, .png, .pdf or .dot"),
        FLAG_SWITCH("collapse", &request.collapse, "Fold each region on one device into a box"),
        FLAG_VALUE("focus", &request.focus, "VALUE",
                   "Show only what is near %x, @f/%x, a layer, result or line:12"),
        FLAG_VALUE("depth", &request.depth_text, "N", "How many arrows away is near (default 2)"),
        G_OPTION_ENTRY_NULL,
    };
    g_autoptr(GOptionContext) flags =
        flags_new("FILE -o PICTURE",
                  "Plans a program, or solves a PROBLEM.json, and draws where everything went,\n"
                  "or what conflicts.");
    g_option_context_add_main_entries(flags, entries, NULL);
    planning_add_flags(&planning, flags);
    g_autofree char *path = flags_parse(flags, arguments, outcome);
    if (!path || !read_request(&request, outcome) || !claim_output(request.output, outcome))
        return false;
    return g_str_has_suffix(path, ".json") ? draw_problem(&planning, path, &request, outcome)
                                           : draw_program(&planning, path, &request, outcome);
}

int main(G_GNUC_UNUSED int argc, char **argv) {
    Outcome outcome = outcome_start();
    g_set_prgname("devplan-dot");
    agseterr(AGERR); /* Graphviz's warnings are about layout, which the user cannot mend. */
    return outcome_finish(&outcome, draw(argv, &outcome));
}

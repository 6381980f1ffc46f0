/* The pictures of devplan-dot. */
#include "shell.h"

#define SHARED_INPUT PROGRAMS "shared_input.relay"

#define RED "color=\"#D00000\""

static char *draw_with_status(Shell *shell, int status, const char *arguments, const char *name) {
    if (!g_str_has_suffix(name, ".dot"))
        shell_allow_leaks(shell);
    shell_run(shell, status, "devplan-dot %s -o $T/%s", arguments, name);
    return shell_read(shell, name);
}

static char *draw(Shell *shell, const char *arguments, const char *name) {
    return draw_with_status(shell, 0, arguments, name);
}

/* Writes a.relay, a chain of `count` operators that are exp and tanh in turn: %v1 is the first. */
static void write_chain(const Shell *shell, unsigned count) {
    g_autoptr(GString) text = g_string_new("def @main(%v0: float32) {\n");
    for (unsigned i = 1; i <= count; i++)
        g_string_append_printf(text, "  %%v%u = %s(%%v%u);\n", i, i % 2 ? "exp" : "tanh", i - 1);
    g_string_append_printf(text, "  %%v%u\n}", count);
    shell_write(shell, "a.relay", text->str);
}

Test(dot, the_name_picks_the_format) {
    static const char *const FORMATS[][2] = {
        {"a.dot", "digraph"}, {"a.svg", "<?xml"}, {"a.png", "\211PNG"}, {"a.PDF", "%PDF"}};
    g_auto(Shell) shell = shell_new(ON_CPU);
    for (size_t i = 0; i < G_N_ELEMENTS(FORMATS); i++) {
        g_autofree char *picture = draw(&shell, SHARED_INPUT, FORMATS[i][0]);
        cr_assert(g_str_has_prefix(picture, FORMATS[i][1]), "%s", FORMATS[i][0]);
    }
}

Test(dot, devices_pins_copies_and_reasons_are_shown) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    g_autofree char *graph = draw(&shell, SHARED_INPUT, "a.dot");
    ASSERT_CONTAINS(graph, "cpu: 6 operators");
    ASSERT_CONTAINS(graph, "cuda:0: 6 operators");
    ASSERT_CONTAINS(graph, "clicks/GatherNd");
    ASSERT_CONTAINS(graph, "line 4, on cpu: pinned at line 6");
    ASSERT_CONTAINS(graph, "80 bytes");
    cr_assert_eq(count_of(graph, "penwidth=\"3\""), 12);
    cr_assert_null(strstr(graph, "device_copy"));
}

Test(dot, a_copy_with_two_readers_is_one_arrow) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    shell_write(&shell, "a.relay",
                "def @main(%x: Tensor[(?), float32]) { add(exp(%x), tanh(%x)) }");
    g_autofree char *graph =
        draw(&shell, "$T/a.relay --pin param:x=cpu --pin 'op:*=cuda:0'", "a.dot");
    cr_assert_eq(count_of(graph, "about 256 bytes"), 1, "%s", graph);
    cr_assert_eq(count_of(graph, "shape=\"point\""), 1);
}

Test(dot, functions_and_arms_are_clusters_and_lets_are_names) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    shell_write(&shell, "a.relay",
                "def @twice(%v: float32) { add(%v, %v) }\n"
                "def @main(%x: float32, %c: bool) {\n"
                "  let %grown = exp(%x);\n"
                "  let %bend = fn (%y: float32) { tanh(%y) };\n"
                "  if (%c) { @twice(%grown) } else { %bend(%grown) }\n"
                "}");
    g_autofree char *graph = draw(&shell, "$T/a.relay", "a.dot");
    cr_assert_eq(count_of(graph, "subgraph cluster"), 5, "%s", graph);
    ASSERT_CONTAINS(graph, "<B>@twice</B>");
    ASSERT_CONTAINS(graph, "<B>else</B>");
    ASSERT_CONTAINS(graph, "%grown = exp");
    ASSERT_CONTAINS(graph, "call @twice");
    cr_assert_null(strstr(graph, "= let"));
}

Test(dot, names_stay_text_in_every_mode) {
    static const struct {
        const char *arguments;
        int status;
    } MODES[] = {
        {"$T/a.relay", 0},
        {"$T/a.relay --focus '<b>\"q\"&amp;\\N\\'", 0},
        {"$T/a.relay --policy strict", 1},
        {"$T/a.relay --collapse --policy strict", 1},
    };
    g_auto(Shell) shell = shell_new(ON_CPU);
    shell_write(&shell, "a.relay",
                "def @main(%x: float32) {\n"
                "  %0 = exp(%x) /* span=<b>\"q\"&amp;\\N\\:0:0 */;\n"
                "  (on_device(%0, virtual_device=\"cpu\"),\n"
                "   on_device(tanh(%x), virtual_device=\"cuda:0\"))\n"
                "}");
    for (size_t i = 0; i < G_N_ELEMENTS(MODES); i++) {
        g_autofree char *svg =
            draw_with_status(&shell, MODES[i].status, MODES[i].arguments, "a.svg");
        ASSERT_CONTAINS(svg, ">&lt;b&gt;&quot;q&quot;&amp;amp;\\N\\</text>");
        ASSERT_CONTAINS(svg, "layer &lt;b&gt;&quot;q&quot;&amp;amp;\\N\\");
    }
}

Test(dot, regions_leave_odd_layer_names_out) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    shell_write(&shell, "a.relay",
                "def @main(%x: float32) { exp(%x) /* span=<b>\"q\"\\N\\:0:0 */ }");
    g_autofree char *svg = draw(&shell, "$T/a.relay --collapse", "a.svg");
    ASSERT_CONTAINS(svg, ">exp</text>");
    cr_assert_null(strstr(svg, "<b>"));
}

Test(dot, a_conflict_is_drawn_in_red_and_still_fails) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    g_autofree char *graph = draw_with_status(&shell, 1, SHARED_INPUT " --policy strict", "a.dot");
    ASSERT_CONTAINS(shell.err, "error[device-conflict]");
    ASSERT_CONTAINS(graph, "1 conflict<");
    ASSERT_CONTAINS(graph, "pins %1 to cpu");
    ASSERT_CONTAINS(graph, "pins %11 to cuda:0");
    ASSERT_CONTAINS(graph, "%4 = gather_nd");
    cr_assert_eq(count_of(graph, RED), 5 + 4, "five boxes and four arrows in %s", graph);
    cr_assert_null(strstr(graph, "dashed"));
}

Test(dot, a_folded_chain_leaps_and_hides_the_rest_of_a_large_program) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    g_autoptr(GString) program = g_string_new(
        "def @main(%x: float32) {\n"
        "  %0 = device_copy(%x, src_virtual_device=\"cuda:0\", dst_virtual_device=\"cpu\");\n");
    for (unsigned i = 1; i <= 300; i++)
        g_string_append_printf(program, "  %%%u = exp(%%%u);\n", i, i - 1);
    g_string_append(program, "  on_device(%300, virtual_device=\"cuda:0\")\n}");
    shell_write(&shell, "a.relay", program->str);
    g_autofree char *graph = draw_with_status(&shell, 1, "$T/a.relay --policy strict", "a.dot");
    ASSERT_CONTAINS(graph, "and so on");
    ASSERT_CONTAINS(graph, "dir=\"none\"");
    ASSERT_CONTAINS(graph, "of 302 values shown");
    cr_assert_lt(count_of(graph, "fillcolor=\""), 40);
}

Test(dot, a_failure_without_a_chain_draws_nothing) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    shell_refuse(&shell, 1, "devplan-dot " SHARED_INPUT " --pin op:absent=cpu -o $T/a.svg",
                 "absent");
    cr_assert_eq(shell_file_count(&shell), 0);
}

Test(dot, regions_take_in_their_weights_and_form_no_cycle) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    shell_write(&shell, "a.relay",
                "def @main(%x: float32, %w: float32) {\n"
                "  %0 = exp(%x); add(add(tanh(%0), %0), %w)\n"
                "}");
    g_autofree char *graph = draw(
        &shell, "$T/a.relay --collapse --default-device cpu --pin 'op:*=cpu' --pin op:tanh=cuda:0",
        "a.dot");
    ASSERT_CONTAINS(graph, "3 regions");
    ASSERT_CONTAINS(graph, "add ×2");
    ASSERT_CONTAINS(graph, "region1 -> region2");
    ASSERT_CONTAINS(graph, "region2 -> region3");
    ASSERT_CONTAINS(graph, "region1 -> region3");
    cr_assert_eq(count_of(graph, " -> "), 3);
    cr_assert_eq(count_of(graph, "4 bytes"), 2);
}

Test(dot, many_regions_are_set_in_rows) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    write_chain(&shell, 40);
    g_autofree char *svg = draw(
        &shell, "$T/a.relay --collapse --pin param:v0=cpu --pin op:exp=cpu --pin op:tanh=cuda:0",
        "a.svg");
    ASSERT_CONTAINS(svg, "40 regions, read like text");
    cr_assert_eq(count_of(svg, ">exp<"), 20);
    cr_assert_eq(count_of(svg, ">4 bytes<"), 39);
}

Test(dot, focus_shows_the_neighbours_and_counts_what_it_cuts) {
    static const char *const NAMES[] = {"%v5", "v5", "@main/%v5", "line:6"};
    g_auto(Shell) shell = shell_new(ON_CPU);
    write_chain(&shell, 10);
    for (size_t i = 0; i < G_N_ELEMENTS(NAMES); i++) {
        g_autofree char *arguments = g_strdup_printf("$T/a.relay --depth 1 --focus %s", NAMES[i]);
        g_autofree char *graph = draw(&shell, arguments, "a.dot");
        ASSERT_CONTAINS(graph, "<B>%v5 = exp</B>");
        ASSERT_CONTAINS(graph, "3 of 11 values shown");
        ASSERT_CONTAINS(graph, "1 more input");
        ASSERT_CONTAINS(graph, "1 more reader");
        cr_assert_null(strstr(graph, "%v7"));
    }
    g_autofree char *end = draw(&shell, "$T/a.relay --focus result", "a.dot");
    ASSERT_CONTAINS(end, "<B>%v10 = tanh</B>");
    shell_refuse(&shell, 1, "devplan-dot $T/a.relay --focus @f/%v5 -o $T/b.dot", "unknown-name");
    shell_refuse(&shell, 2, "devplan-dot $T/a.relay --depth 1 -o $T/b.dot", "needs --focus");
    shell_refuse(&shell, 2, "devplan-dot $T/a.relay --focus v5 --collapse -o $T/b.dot", "exclude");
}

Test(dot, a_huge_program_is_refused_with_ways_out) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    write_chain(&shell, 2500);
    shell_refuse(&shell, 1, "devplan-dot $T/a.relay -o $T/a.svg", "use --collapse");
    g_autofree char *folded = draw(&shell, "$T/a.relay --collapse", "a.svg");
    ASSERT_CONTAINS(folded, "exp ×1250");
    g_autofree char *whole = draw(&shell, "$T/a.relay", "a.dot");
    ASSERT_CONTAINS(whole, "%v2500 = tanh");
}

Test(dot, shape_arithmetic_and_branches_on_one_device_split_no_region) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    shell_write(&shell, "a.relay",
                "def @main(%x: Tensor[(?), float32], %c: bool) {\n"
                "  %0 = exp(%x);\n"
                "  %1 = dyn.reshape(%0, shape_of(%0, dtype=\"int64\"));\n"
                "  %2 = if (%c) { tanh(%1) } else { exp(%1) };\n"
                "  dyn.reshape(%2, shape_of(%2, dtype=\"int64\"))\n"
                "}");
    g_autofree char *graph = draw(&shell, "$T/a.relay --collapse --devices cpu,cuda:0", "a.dot");
    ASSERT_CONTAINS(graph, "2 regions");
    ASSERT_CONTAINS(graph, "shape arithmetic");
    cr_assert_eq(count_of(graph, " -> "), 0, "%s", graph);

    g_autofree char *apart =
        draw(&shell, "$T/a.relay --collapse --devices cpu,cuda:0 --pin op:tanh=cpu", "a.dot");
    ASSERT_CONTAINS(apart, "<B>then</B>");
}

Test(dot, what_is_made_of_constants_joins_its_reader) {
    g_auto(Shell) shell = shell_new(ON_CPU);
    shell_write(&shell, "a.relay", "def @main(%x: float32) { add(tanh(exp(%x)), log(2f)) }");
    g_autofree char *graph =
        draw(&shell, "$T/a.relay --collapse --pin 'op:*=cuda:0' --pin op:exp=cpu --pin param:x=cpu",
             "a.dot");
    ASSERT_CONTAINS(graph, "2 regions");
}

/* The commands of the manual work, and its C is code that is compiled and run. */
#include "onnx/models.h"
#include "shell.h"
#include "tree.h"

/* The blocks of README.md and docs/ whose opening fence says exactly `language`. */
static GPtrArray *blocks_in(const char *language) {
    g_autofree char *pattern = g_strdup_printf("^```%s\n(.*?)^```$", language);
    g_autoptr(GRegex) fenced =
        g_regex_new(pattern, G_REGEX_MULTILINE | G_REGEX_DOTALL, G_REGEX_MATCH_DEFAULT, NULL);
    g_autoptr(GPtrArray) pages = tree_find("README.md docs", "\\.md$");
    GPtrArray *blocks = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < pages->len; i++) {
        g_autofree char *page = test_read(pages->pdata[i]);
        g_autoptr(GMatchInfo) match = NULL;
        g_regex_match(fenced, page, G_REGEX_MATCH_DEFAULT, &match);
        for (; g_match_info_matches(match); g_match_info_next(match, NULL))
            g_ptr_array_add(blocks, g_match_info_fetch(match, 1));
    }
    cr_assert_gt(blocks->len, 0);
    return blocks;
}

/* What the manual means by model.onnx. */
static const char MODEL[] =
    "input input_ids int64 batch length; input mask float32 batch length;"
    "constant table <float32 3: 1 -2 3>; scores = Gather table input_ids; sum = Add scores mask;"
    "y = Softmax sum name=/encoder/layer.0/Softmax; output y";

/* Sets out a checkout, and stands in for the GPU that the tools would otherwise look for. */
static const char PRELUDE[] = "set -eo pipefail; ln -s \"$PWD/examples\" \"$1\"; cd \"$1\"; mkdir "
                              "build; ln -s \"$2\" build/bin\n"
                              "PATH=$2:$PATH\n"
                              "devplan() { command devplan \"$@\" $([[ $1 == run && $* != "
                              "*--emulate* ]] && echo --emulate); }\n";

static void run_commands(const char *commands) {
    g_auto(Shell) shell = shell_new(ON_EMULATED);
    shell_write_bytes(&shell, "model.onnx", model_proto(MODEL, NULL));
    shell_write_bytes(&shell, "input_1.pb", tensor_proto("mask", "float32 1x2: 0 -9"));
    shell_write(&shell, "machine.json", "{\"version\": 1}");
    shell_write_tensor(&shell, "ids.npy", "int64 1x2: 2 0");
    shell_write_tensor(&shell, "mask.npy", "float32 1x2: 0 -9");
    if (strstr(commands, ".svg"))
        shell_allow_leaks(&shell);
    g_autofree char *script = g_strconcat(PRELUDE, commands, NULL);
    g_autofree char *quoted = g_shell_quote(script);
    g_autofree char *programs = built_program("");
    shell_run(&shell, strstr(commands, "# exits with 1") != NULL, "/bin/bash -c %s bash $T '%s'",
              quoted, programs);
}

/* docs/testing.md says what runs the blocks that have a word after `sh`. */
Test(manual, its_commands_succeed) {
    g_autoptr(GPtrArray) blocks = blocks_in("sh");
    for (guint i = 0; i < blocks->len; i++)
        run_commands(blocks->pdata[i]);
}

static char *without_layout(const char *code) {
    g_autoptr(GRegex) layout =
        g_regex_new("/\\*.*?\\*/|#include <.*?>|\\s+", G_REGEX_DOTALL, G_REGEX_MATCH_DEFAULT, NULL);
    return g_regex_replace_literal(layout, code, -1, 0, "", G_REGEX_MATCH_DEFAULT, NULL);
}

static bool has_in_order(const char *source, char **statements) {
    for (; source && *statements; statements++) {
        source = strstr(source, *statements);
        source = source ? source + strlen(*statements) : NULL;
    }
    return source != NULL;
}

Test(manual, its_c_is_taken_from_programs_that_are_tested) {
    g_autoptr(GPtrArray) paths =
        tree_find("examples tests/tools/snippets_test.c lib/ir/ops/layout.c", "\\.c$");
    g_autoptr(GPtrArray) sources = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < paths->len; i++) {
        g_autofree char *source = test_read(paths->pdata[i]);
        g_ptr_array_add(sources, without_layout(source));
    }
    g_autoptr(GPtrArray) blocks = blocks_in("c");
    for (guint i = 0; i < blocks->len; i++) {
        g_autofree char *code = without_layout(blocks->pdata[i]);
        g_auto(GStrv) statements = g_strsplit_set(code, ";{}", -1);
        bool found = false;
        for (guint k = 0; k < sources->len && !found; k++)
            found = has_in_order(sources->pdata[k], statements);
        cr_expect(found, "no test or example has this code:\n%s", (char *)blocks->pdata[i]);
    }
}

Test(manual, its_walk_through_a_model_shows_real_output) {
    static const char *const COMMANDS[] = {"plan", "compile --dump kernels", "compile --dump llvm",
                                           "compile -o $T/classifier.dpx"};
    g_auto(Shell) shell = shell_new(ON_CPU);
    g_autoptr(GString) output = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(COMMANDS); i++) {
        shell_run(
            &shell, 0,
            "devplan %s examples/programs/classifier.onnx --policy cost --size-hint batch=4096 "
            "--pin result=cuda:0 --budget cuda:0=64MiB",
            COMMANDS[i]);
        g_string_append(output, shell.out);
    }
    shell_run(&shell, 0, "devplan inspect $T/classifier.dpx");
    g_string_append(output, shell.out);
    g_autoptr(GPtrArray) blocks = blocks_in("text classifier");
    for (guint i = 0; i < blocks->len; i++)
        ASSERT_CONTAINS(output->str, (char *)blocks->pdata[i]);
}

/* test-kernel holds that file against the compiler. */
Test(manual, its_dump_is_that_of_a_tested_case) {
    g_autofree char *page = test_read("docs/kernels.md");
    g_autofree char *dump = test_read("tests/kernel/cases/softmax_rows.kernels");
    ASSERT_CONTAINS(page, dump);
}

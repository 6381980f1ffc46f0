/* A type's name means one thing across lib/, even where the type is local to a file. */
#include "shell.h"
#include "tree.h"

/* Adds the names of the types that `source` defines to a set. A forward declaration defines none.
 * The patterns rely on clang-format, which starts and ends each definition in the first column. */
static void find_definitions(const char *source, GHashTable *names) {
    g_autoptr(GRegex) definition =
        g_regex_new("^(?|\\} ([A-Z]\\w*);"
                    "|(?:struct|union|enum) (\\w+) \\{"
                    "|typedef [^\\n]*\\} (\\w+);"
                    "|typedef [^;{(]*\\(\\*(\\w+)\\)"
                    "|typedef (?!struct (\\w+) \\1;)[^;{(]*?\\b(\\w+)[;(\\[])",
                    G_REGEX_MULTILINE, G_REGEX_MATCH_DEFAULT, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_regex_match(definition, source, G_REGEX_MATCH_DEFAULT, &match);
    for (; g_match_info_matches(match); g_match_info_next(match, NULL))
        g_hash_table_add(names, g_match_info_fetch(match, g_match_info_get_match_count(match) - 1));
}

static GHashTable *names_new(void) {
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

Test(names, each_type_is_defined_once) {
    g_autoptr(GPtrArray) sources = tree_find("lib", "\\.[ch]$");
    g_autoptr(GHashTable) homes = names_new();
    for (guint i = 0; i < sources->len; i++) {
        char *file = sources->pdata[i];
        g_autofree char *text = test_read(file);
        g_autoptr(GHashTable) names = names_new();
        find_definitions(text, names);
        g_autofree gpointer *defined = g_hash_table_get_keys_as_array(names, NULL);
        for (gpointer *name = defined; *name; name++) {
            const char *home = g_hash_table_lookup(homes, *name);
            cr_expect_null(home, "%s is defined in both %s and %s", (char *)*name, home, file);
            g_hash_table_insert(homes, g_strdup(*name), file);
        }
    }
}

Test(names, every_form_of_definition_is_found) {
    static const char SOURCE[] = "typedef struct {\n    int x;\n} Record;\n"
                                 "struct Opaque {\n    int x;\n};\n"
                                 "typedef enum { ONE, TWO } Choice;\n"
                                 "typedef uint32_t Id;\n"
                                 "typedef char Row[8];\n"
                                 "typedef const Expr *Rule(int x);\n"
                                 "typedef void (*Callback)(int x);\n"
                                 "typedef struct Forward Forward;\n";
    static const char *const DEFINED[] = {"Record", "Opaque", "Choice",  "Id",
                                          "Row",    "Rule",   "Callback"};
    g_autoptr(GHashTable) names = names_new();
    find_definitions(SOURCE, names);
    for (size_t i = 0; i < G_N_ELEMENTS(DEFINED); i++)
        cr_expect(g_hash_table_contains(names, DEFINED[i]), "%s", DEFINED[i]);
    cr_expect_eq(g_hash_table_size(names), G_N_ELEMENTS(DEFINED));
}

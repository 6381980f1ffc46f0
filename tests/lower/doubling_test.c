/* Programs whose types, calls or sizes double with each line. Forty lines would never end if any
 * stage wrote them out, so each is refused by name, or goes all the way, on a small stack. */
#include "common/programs.h"
#include "common/stack.h"

#define VECTOR "Tensor[(4), float32]"
#define MAIN "def @main(%x {virtual_device=\"cuda:0\"}: " VECTOR ", %c: bool) {\n"
#define ON_HOST(value) "on_device(" value ", virtual_device=\"cpu\")"
#define PAIRS "%0 = (%x, %x); <%$n = (%$p, %$p);>"
#define IDENTITY "def @id[A](%a: A) -> A { %a }\n"
#define NEST "type Nest[A] { Leaf(A), Deeper(Nest[(A, A)]) }\n"

enum { LONGEST_MESSAGE = 4000 };

/* Text between < and > is repeated, with $n counting from 1, $p one behind and $m counting down.
 * Elsewhere $n is the count. A program that runs is given false for %c, and must give %x back. */
typedef struct {
    const char *text;
    int count;
    const char *refusal; /* a part of it, or NULL */
} Case;

static char *expand(const Case *test) {
    GString *text = g_string_new(NULL);
    const char *start = NULL;
    int turn = test->count;
    for (const char *at = test->text; *at; at++) {
        if (*at == '<') {
            start = at;
            turn = 1;
        } else if (*at == '>' && at[-1] != '-' && at[-1] != '=') {
            at = turn < test->count ? start : at;
            turn = MIN(turn + 1, test->count);
        } else if (*at == '$') {
            at++;
            g_string_append_printf(text, "%d",
                                   *at == 'm' ? test->count + 1 - turn : turn - (*at == 'p'));
        } else {
            g_string_append_c(text, *at);
        }
    }
    return g_string_free(text, FALSE);
}

static void draw(DpPicture *picture) {
    cr_assert_not_null(picture);
    g_free(dp_picture_to_dot(picture));
    dp_picture_collapse(picture);
    g_free(dp_picture_to_dot(picture));
    dp_picture_free(picture);
}

static DpPlanOptions *options_for(DpPolicy policy) {
    DpPlanOptions *options = dp_plan_options_new();
    dp_plan_options_set_policy(options, policy);
    dp_plan_options_set_estimates(options, true);
    return options;
}

static void plan_and_show(const DpModule *module, DpPolicy policy) {
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    g_autoptr(DpPlanOptions) options = options_for(policy);
    g_autoptr(DpPlan) plan = dp_plan_module(module, options, diagnostics);
    ASSERT_OK(plan || policy == DP_POLICY_STRICT, diagnostics);
    draw(plan ? dp_picture_of_plan(plan) : dp_picture_of_module_conflicts(module, diagnostics));
    ASSERT_OK(!plan || dp_plan_explain(plan, "result", diagnostics), diagnostics);
    g_free(dp_diagnostics_to_text(diagnostics, DP_SEVERITY_REMARK, false));
    g_free(dp_plan_report_to_json(plan, policy, diagnostics));
    g_free(dp_module_to_text(plan ? dp_plan_result(plan) : module));
}

static void run(const char *text, DpPolicy policy) {
    g_autoptr(DpPlanOptions) options = options_for(policy);
    g_auto(Fixture) fixture = fixture_planned(test_parse(text), options, ON_EMULATED);
    FIXTURE_RUN(&fixture, test_tensor("float32 4: 1 2 3 4"), test_tensor("bool: 0"));
    fixture_expect(&fixture, 0, "float32 4: 1 2 3 4");
}

static void *check(void *data) {
    const Case *test = data;
    g_autofree char *text = expand(test);
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    DpModule *module = dp_module_parse("test.relay", text, strlen(text), NULL, diagnostics);
    g_autofree char *message = dp_diagnostics_to_text(diagnostics, DP_SEVERITY_REMARK, false);
    cr_assert(test->refusal ? strstr(message, test->refusal) != NULL : module != NULL,
              "%s\ngives\n%.1000s", test->text, message);
    cr_assert_lt(strlen(message), LONGEST_MESSAGE, "%s", test->text);
    if (!module)
        return NULL;
    for (DpPolicy policy = DP_POLICY_STRICT; policy <= DP_POLICY_COST; policy++)
        plan_and_show(module, policy);
    dp_module_free(module);
    run(text, DP_POLICY_REPAIR);
    run(text, DP_POLICY_COST);
    return NULL;
}

static void check_all(const Case *cases, size_t count) {
    for (size_t i = 0; i < count; i++)
        on_small_stack(check, (void *)&cases[i]);
}

#define TOO_MANY_PARTS "[too-large]: this type has more than 100000 parts"
#define TOO_OFTEN "[too-large]: the program passes values of huge types around too often"

TestSuite(doubling, .timeout = 300);

Test(doubling, types_are_refused_by_name) {
    static const Case CASES[] = {
        {MAIN PAIRS "%$n }", 40, "[too-large]"},
        {MAIN "%0 = (); <%$n = (%$p, %$p);> %$n }", 40, "[too-large]"},
        {MAIN "let %r0 = ref(%x); <let %r$n = ref((%r$p, %r$p));> %x }", 40, "[too-large]"},
        {"type Pair[A, B] { P(A, B) }" MAIN "%0 = P(%x, %x); <%$n = P(%$p, %$p);> %x }", 40,
         "[too-large]"},
        {MAIN "let %f0 = fn (%a: int8) { %a };"
              "<let %f$n = fn (%a) { if (%c) { %a } else { %f$p } };> %x }",
         40, "[too-large]"},
        {"def @f0[A](%a: A) { (%a, %a) } <def @f$n[A](%a: A) { @f$p(@f$p(%a)) }>", 40,
         TOO_MANY_PARTS},
        {IDENTITY MAIN "@id<(@id)>(%x) }", 40, TOO_MANY_PARTS},
        {NEST "def @f(%n: Nest[int8]) { match? (%n) { <Deeper(>_<)> => 1 } }", 40, TOO_MANY_PARTS},
        /* These grow only as their unknowns are bound. */
        {"def @f(%a0<, %a$n>) { <if (True) { %a$p } else { (%a$n, %a$n) };> %a0 }", 40,
         "[too-large]"},
        {MAIN "%0 = %x; <%$n = (%$p,);> %$n }", 101, "[too-deep]: this type nests more than 100"},
        /* Each of these types is within the limit. */
        {MAIN PAIRS "<if (%c) { %12 } else { %12 };> %x }", 12, TOO_OFTEN},
        {MAIN PAIRS "let %f = fn (%t) { 1 }; <%f(%12); %f(%12);> %x }", 12, TOO_OFTEN},
        {MAIN PAIRS "match (%x) { <_ => %12, _ => %12,> } }", 12, TOO_OFTEN},
    };
    check_all(CASES, G_N_ELEMENTS(CASES));
}

Test(doubling, messages_shorten_large_types) {
    static const Case CASES[] = {
        {MAIN PAIRS "\nadd(%$n, %$n) }", 12, "...)"},
        {MAIN PAIRS "\n%$n.2 }", 12, "...) has no field 2"},
        {MAIN PAIRS "\nlet %y: int8 = %$n; %y }", 12, "...), but must be int8"},
    };
    check_all(CASES, G_N_ELEMENTS(CASES));
}

Test(doubling, calls_go_all_the_way) {
    static const Case CASES[] = {
        {"def @f0(%a: " VECTOR ") { " ON_HOST("negative(%a)") " }\n"
                                                              "<def @f$n(%a: " VECTOR
                                                              ") { @f$p(@f$p(%a)) }\n>" MAIN
                                                              "if (%c) { @f$n(%x) } else { %x } }",
         40},
        {MAIN "let %f0 = fn (%a: " VECTOR ") { " ON_HOST(
             "negative(%a)") " };\n"
                             "<let %f$n = fn (%a: " VECTOR ") { %f$p(%f$p(%a)) };\n>"
                             "if (%c) { %f$n(%x) } else { %x } }",
         40},
        {MAIN "let %a = %x; if (%c) { <let %f = fn (%a: " VECTOR ") {\n>%a"
              "<}; %f(%f(%a))\n> } else { %x } }",
         40},
        {"def @twice[A](%f: fn (A) -> A) { fn (%a: A) { %f(%f(%a)) } }\n" MAIN
         "let %f0 = fn (%a: " VECTOR ") { negative(%a) }; <let %f$n = @twice(%f$p);\n>"
         "if (%c) { %f$n(%x) } else { %x } }",
         40},
    };
    check_all(CASES, G_N_ELEMENTS(CASES));
}

Test(doubling, instances_and_data_go_all_the_way) {
    static const Case CASES[] = {
        {"def @f0[A](%a: A) -> A { %a }\n<def @f$n[A](%a: A) -> A { @f$p((%a, %a)).1 }\n>" MAIN
         "@f$n(%x) }",
         40},
        {NEST "def @nest[A](%a: A, %n: int32) -> Nest[A] {\n"
              "  if (less(%n, 1)) { Leaf(%a) } else { Deeper(@nest((%a, %a), subtract(%n, 1))) }\n"
              "}\n" MAIN "let %t = @nest(%x, $n);\n"
              "match (" ON_HOST("%t") ") { Leaf(%y) => negative(%y), Deeper(_) => %x } }",
         40},
        {"type T0 { C0(" VECTOR ") }\n<type T$n { C$n(T$p, T$p) }\n>" MAIN
         "%0 = C0(%x); <%$n = C$n(%$p, %$p);\n>"
         "%99 = device_copy(%$n, src_virtual_device=\"cuda:0\", dst_virtual_device=\"cpu\");\n"
         "match (%99) { <C$m(_, >C0(%y)<)> => %y } }",
         40},
        {MAIN PAIRS ON_HOST("%$n") ".0<.1> }", 8},
    };
    check_all(CASES, G_N_ELEMENTS(CASES));
}

Test(doubling, values_and_sizes_go_all_the_way) {
    static const Case CASES[] = {
        {MAIN "%0 = %x; <%$n = maximum(%$p, transpose(%$p));\n> %$n }", 40},
        {MAIN
         "%0 = %x; <%$n = strided_slice(concatenate((%$p, %$p)), begin=[1], end=[5]);\n> %$n }",
         40},
        {"def @main(%x: Tensor[(?), float32], %c: bool) {\n"
         "%0 = shape_of(%x, dtype=\"int64\");\n"
         "<%$n = divide(multiply(%$p, %$p), maximum(%$p, 1i64));\n> dyn.reshape(%x, %$n) }",
         40},
        {MAIN "%0 = tile(expand_dims(cast(%c, dtype=\"int64\"), axis=0), reps=[$p]);\n"
              "dyn.split(%x, concatenate((%0, shape_of(%x, dtype=\"int64\")))).$p }",
         8192},
    };
    check_all(CASES, G_N_ELEMENTS(CASES));
}

/* Each function learns its types from the one after it, against the order of inference. */
Test(doubling, types_pass_along_a_long_chain_of_functions) {
    g_autofree char *text =
        expand(&(Case){"def @f0(%a) { %a }\n<def @f$n(%a) { negative(@f$p(negative(%a))) }\n>"
                       "def @main(%x: int8) { @f$n(%x) }",
                       .count = 30000});
    DpModule *module = test_parse(text);
    g_autofree char *typed = dp_module_to_text(module);
    ASSERT_CONTAINS(typed, "def @f1(%a: int8) -> int8");
    dp_module_free(module);
}

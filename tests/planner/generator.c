#include "planner/generator.h"

#include <glib.h>
#include <math.h>

/* A tensor of rank r has the last r of these dimensions, so any two broadcast. */
enum { HIGHEST_RANK = 3, DEEPEST_BLOCK = 2 };
static const int64_t DIMS[HIGHEST_RANK] = {3, 5, 4};
static const char *const TYPES[] = {"float32", "Tensor[(4), float32]", "Tensor[(5, 4), float32]",
                                    "Tensor[(3, 5, 4), float32]"};
static const char *const DEVICES[] = {"cpu", "cuda:0", "cuda:1"};

static const char PRELUDE[] = "type List[A] { Cons(A, List[A]), Nil }\n"
                              "def @twice[A](%f: fn (A) -> A, %x: A) -> A { %f(%f(%x)) }\n"
                              "def @halve(%x: float32) -> float32 { multiply(%x, 0.5f) }\n";

typedef struct {
    char name[16];
    int rank;
} Variable;

typedef struct {
    Recipe recipe;
    GRand *random;
    GString *out;
    GArray *scope; /* Variable */
    int names;
    int depth;
} Generator;

#define EMIT(generator, ...) g_string_append_printf((generator)->out, __VA_ARGS__)
#define ANY_OF(generator, choices) (choices)[below(generator, G_N_ELEMENTS(choices))]

static int below(Generator *generator, int limit) {
    return g_rand_int_range(generator->random, 0, limit);
}

static const char *any_device(Generator *generator) {
    return DEVICES[below(generator, generator->recipe.devices)];
}

/* Recent variables are likelier, which makes long chains. */
static Variable pick(Generator *generator) {
    int count = (int)generator->scope->len;
    int reach = below(generator, 3) ? MIN(count, 3) : count;
    return g_array_index(generator->scope, Variable, count - 1 - below(generator, reach));
}

static Variable fresh(Generator *generator, const char *prefix, int rank) {
    Variable variable = {.rank = rank};
    g_snprintf(variable.name, sizeof variable.name, "%%%s%d", prefix, generator->names++);
    return variable;
}

static void enter(Generator *generator, Variable variable) {
    g_array_append_val(generator->scope, variable);
}

/* Starts `%7 = `. The variable is in scope at once, so pick its operands first. */
static void bind(Generator *generator, int rank) {
    Variable variable = fresh(generator, "", rank);
    EMIT(generator, "%s = ", variable.name);
    enter(generator, variable);
}

static void declare(Generator *generator, Variable variable) {
    EMIT(generator, "%s", variable.name);
    if (!below(generator, 4))
        EMIT(generator, " {virtual_device=\"%s\"}", any_device(generator));
    EMIT(generator, ": %s", TYPES[variable.rank]);
    enter(generator, variable);
}

static void write_statement(Generator *generator);

/* Statements, and then one that binds a value of the type of `like`, which it returns. */
static Variable write_body(Generator *generator, Variable like) {
    generator->depth++;
    for (int left = below(generator, 3); left > 0; left--)
        write_statement(generator);
    generator->depth--;
    Variable last = pick(generator);
    Variable result = fresh(generator, "", like.rank);
    EMIT(generator, "%s = add(%s, mean(%s));\n", result.name, like.name, last.name);
    return result;
}

/* Ends a block, and forgets all but the first `outer` variables. */
static void finish_block(Generator *generator, Variable like, guint outer, const char *end) {
    Variable result = write_body(generator, like);
    EMIT(generator, "%s\n%s", result.name, end);
    g_array_set_size(generator->scope, outer);
}

static void write_unary(Generator *generator) {
    static const char *const OPERATORS[] = {"tanh", "negative", "nn.relu"};
    Variable operand = pick(generator);
    bool reduces = operand.rank && below(generator, 2);
    bind(generator, operand.rank - reduces);
    EMIT(generator, "%s(%s%s);\n", reduces ? "mean" : ANY_OF(generator, OPERATORS), operand.name,
         reduces ? ", axis=[0]" : "");
}

static void write_binary(Generator *generator) {
    static const char *const OPERATORS[] = {"add", "subtract", "maximum"};
    Variable left = pick(generator);
    Variable right = below(generator, 6) ? pick(generator) : (Variable){"0.25f", 0};
    bind(generator, MAX(left.rank, right.rank));
    EMIT(generator, "%s(%s, %s);\n", ANY_OF(generator, OPERATORS), left.name, right.name);
}

static void write_annotation(Generator *generator) {
    static const char *const FLAGS[] = {"", "", ", constrain_result=True", ", constrain_body=False",
                                        ", constrain_result=True, constrain_body=False"};
    Variable operand = pick(generator);
    const char *flags = generator->recipe.flat ? "" : ANY_OF(generator, FLAGS);
    bind(generator, operand.rank);
    EMIT(generator, "on_device(%s, virtual_device=\"%s\"%s);\n", operand.name,
         any_device(generator), flags);
}

static void write_copy(Generator *generator) {
    Variable operand = pick(generator);
    const char *source = any_device(generator);
    bind(generator, operand.rank);
    EMIT(generator, "device_copy(%s, src_virtual_device=\"%s\", dst_virtual_device=\"%s\");\n",
         operand.name, source, any_device(generator));
}

static void write_let(Generator *generator) {
    Variable value = below(generator, 5) ? pick(generator) : (Variable){"1.5f", 0};
    EMIT(generator, "let ");
    declare(generator, fresh(generator, "v", value.rank));
    EMIT(generator, " = %s;\n", value.name);
}

static void write_tuple(Generator *generator) {
    Variable first = pick(generator);
    Variable second = pick(generator);
    Variable tuple = fresh(generator, "", 0);
    if (below(generator, 2))
        EMIT(generator, "%s = (%s, %s);\n", tuple.name, first.name, second.name);
    else
        EMIT(generator, "%s = on_device((%s, %s), virtual_device=\"%s\");\n", tuple.name,
             first.name, second.name, any_device(generator));
    bind(generator, first.rank);
    EMIT(generator, "%s.0;\n", tuple.name);
    bind(generator, second.rank);
    EMIT(generator, "%s.1;\n", tuple.name);
}

static void write_reference(Generator *generator) {
    Variable initial = pick(generator);
    Variable other = pick(generator);
    Variable cell = fresh(generator, "cell", 0);
    EMIT(generator, "let %s = ref(%s);\n", cell.name, initial.name);
    EMIT(generator, "let %s_written = ref_write(%s, add(ref_read(%s), mean(%s)));\n", cell.name,
         cell.name, cell.name, other.name);
    Variable content = fresh(generator, "v", initial.rank);
    EMIT(generator, "let %s = ref_read(%s);\n", content.name, cell.name);
    enter(generator, content);
}

/* A shape is used as a shape, or as data. */
static void write_shape(Generator *generator) {
    Variable measured = pick(generator);
    if (!measured.rank)
        measured = g_array_index(generator->scope, Variable, 0);
    bind(generator, 0);
    if (below(generator, 2))
        EMIT(generator, "mean(dyn.reshape(%s, shape_of(%s, dtype=\"int64\"), newshape=[]));\n",
             measured.name, measured.name);
    else
        EMIT(generator, "mean(cast(shape_of(%s, dtype=\"int64\"), dtype=\"float32\"));\n",
             measured.name);
}

static void write_global_call(Generator *generator) {
    Variable argument = pick(generator);
    bind(generator, 0);
    EMIT(generator, "@halve(mean(%s));\n", argument.name);
}

static void write_if(Generator *generator) {
    Variable like = pick(generator);
    Variable result = fresh(generator, "", like.rank);
    guint outer = generator->scope->len;
    EMIT(generator, "%s = if (greater(mean(%s), 0.0123f)) {\n", result.name, pick(generator).name);
    finish_block(generator, like, outer, "} else {\n");
    finish_block(generator, like, outer, "};\n");
    enter(generator, result);
}

static void write_match(Generator *generator) {
    Variable element = pick(generator);
    Variable result = fresh(generator, "", element.rank);
    Variable head = fresh(generator, "head", element.rank);
    guint outer = generator->scope->len;
    EMIT(generator, "%s = match (Cons(%s, Nil)) {\nCons(%s, _) => {\n", result.name, element.name,
         head.name);
    enter(generator, head);
    finish_block(generator, head, outer, "},\nNil => {\n");
    finish_block(generator, element, outer, "},\n};\n");
    enter(generator, result);
}

static void write_closure(Generator *generator) {
    Variable argument = pick(generator);
    Variable function = fresh(generator, "f", 0);
    Variable parameter = fresh(generator, "p", argument.rank);
    guint outer = generator->scope->len;
    EMIT(generator, "let %s = fn (", function.name);
    declare(generator, parameter);
    if (!below(generator, 4))
        EMIT(generator, ", virtual_device=\"%s\"", any_device(generator));
    EMIT(generator, ") {\n");
    finish_block(generator, parameter, outer, "};\n");
    bind(generator, argument.rank);
    EMIT(generator, below(generator, 2) ? "%s(%s);\n" : "@twice(%s, %s);\n", function.name,
         argument.name);
}

static void write_loop(Generator *generator) {
    Variable initial = pick(generator);
    Variable loop = fresh(generator, "loop", 0);
    Variable carried = fresh(generator, "carried", initial.rank);
    guint outer = generator->scope->len;
    EMIT(generator, "let %s = fn (%%trip: int32, ", loop.name);
    declare(generator, carried);
    EMIT(generator, ") -> %s {\nif (less(%%trip, 3)) {\n", TYPES[initial.rank]);
    Variable next = write_body(generator, carried);
    EMIT(generator, "%s(add(%%trip, 1), %s)\n} else {\n%s\n}\n};\n", loop.name, next.name,
         carried.name);
    g_array_set_size(generator->scope, outer);
    bind(generator, initial.rank);
    EMIT(generator, "%s(0, %s);\n", loop.name, initial.name);
}

/* Ends a block with a nested tuple that holds values of the types of `likes`. */
static void finish_with_pair(Generator *generator, const Variable *likes, const char *before,
                             const char *after) {
    guint outer = generator->scope->len;
    Variable first = below(generator, 3) ? write_body(generator, likes[0]) : likes[0];
    Variable second = below(generator, 3) ? write_body(generator, likes[1]) : likes[1];
    EMIT(generator, "%s(%s, (%s, 0.5f))%s", before, first.name, second.name, after);
    g_array_set_size(generator->scope, outer);
}

static void take_pair(Generator *generator, Variable pair, const Variable *likes,
                      Variable *fields) {
    for (int i = 0; i < 2; i++) {
        fields[i] = fresh(generator, "", likes[i].rank);
        EMIT(generator, i ? "%s = %s.1.0;\n" : "%s = %s.0;\n", fields[i].name, pair.name);
        enter(generator, fields[i]);
    }
}

static void write_pair_branch(Generator *generator) {
    Variable likes[] = {pick(generator), pick(generator)};
    Variable pair = fresh(generator, "", 0);
    EMIT(generator, "%s = if (greater(mean(%s), 0.0123f)) {\n", pair.name, pick(generator).name);
    finish_with_pair(generator, likes, "", "\n} else {\n");
    finish_with_pair(generator, likes, "", "\n};\n");
    Variable fields[2];
    take_pair(generator, pair, likes, fields);
}

/* The loop is entered twice, the second time with what it gave the first. */
static void write_pair_loop(Generator *generator) {
    Variable likes[] = {pick(generator), pick(generator)};
    Variable loop = fresh(generator, "loop", 0);
    Variable state = fresh(generator, "state", 0);
    guint outer = generator->scope->len;
    g_autofree char *type =
        g_strdup_printf("(%s, (%s, float32))", TYPES[likes[0].rank], TYPES[likes[1].rank]);
    EMIT(generator, "let %s = fn (%%trip: int32, %s: %s) -> %s {\nif (less(%%trip, 3)) {\n",
         loop.name, state.name, type, type);
    Variable fields[2];
    take_pair(generator, state, likes, fields);
    g_autofree char *call = g_strdup_printf("%s(add(%%trip, 1), ", loop.name);
    finish_with_pair(generator, fields, call, ")\n} else {\n");
    EMIT(generator, "%s\n}\n};\n", state.name);
    g_array_set_size(generator->scope, outer);
    Variable pair = fresh(generator, "", 0);
    EMIT(generator, "%s = %s(2, %s(0, (%s, (%s, 1f))));\n", pair.name, loop.name, loop.name,
         likes[0].name, likes[1].name);
    take_pair(generator, pair, likes, fields);
}

static void write_pair_match(Generator *generator) {
    Variable first = pick(generator);
    Variable second = pick(generator);
    bind(generator, MAX(first.rank, second.rank));
    EMIT(generator,
         "match ((%s, Cons(%s, Nil))) {\n(%%left, Cons(%%right, _)) => add(%%left, "
         "%%right),\n(%%left, Nil) => subtract(%%left, %s),\n};\n",
         first.name, second.name, second.name);
}

static void write_statement(Generator *generator) {
    static void (*const PAIR_WRITERS[])(Generator *) = {write_pair_branch, write_pair_loop,
                                                        write_pair_match};
    if (generator->recipe.tuples && generator->depth < DEEPEST_BLOCK && !below(generator, 4)) {
        ANY_OF(generator, PAIR_WRITERS)(generator);
        return;
    }
    enum { FLAT_KINDS = 5, UNNESTED_KINDS = 11 };
    static void (*const WRITERS[])(Generator *) = {
        write_unary,       write_binary, write_binary, write_annotation, write_annotation,
        write_copy,        write_let,    write_tuple,  write_reference,  write_shape,
        write_global_call, write_if,     write_match,  write_closure,    write_loop};
    int kinds = generator->depth < DEEPEST_BLOCK ? (int)G_N_ELEMENTS(WRITERS) : UNNESTED_KINDS;
    WRITERS[below(generator, generator->recipe.flat ? FLAT_KINDS : kinds)](generator);
}

char *generate_program(Recipe recipe) {
    g_autoptr(GRand) random = g_rand_new_with_seed(recipe.seed);
    g_autoptr(GArray) scope = g_array_new(FALSE, FALSE, sizeof(Variable));
    Generator generator = {recipe, random, g_string_new("#[version = \"0.0.5\"]\n"), scope, 0, 0};
    EMIT(&generator, "%sdef @main(", recipe.flat ? "" : PRELUDE);
    for (int i = 0; i < GENERATED_PARAMETERS; i++) {
        declare(&generator, fresh(&generator, "x", i + 1));
        EMIT(&generator, i + 1 < GENERATED_PARAMETERS ? ", " : ") {\n");
    }
    for (int i = 0; i < recipe.statements; i++)
        write_statement(&generator);
    Variable other = pick(&generator);
    EMIT(&generator, "add(%s, %s)\n}\n", g_array_index(scope, Variable, scope->len - 1).name,
         other.name);
    return g_string_free(generator.out, FALSE);
}

DpTensor *generate_argument(int parameter) {
    float elements[3 * 5 * 4];
    for (int i = 0; i < (int)G_N_ELEMENTS(elements); i++)
        elements[i] = sinf((float)(i * 7 + parameter));
    int rank = parameter + 1;
    return dp_tensor_new(DP_FLOAT32, (size_t)rank, DIMS + HIGHEST_RANK - rank, elements, NULL);
}

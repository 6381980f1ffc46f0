/* A whole program: its opening layer, some statements, and its results. */
#include "lower/differential/sample.h"

#include "lower/differential/generator.h"

#include <criterion/criterion.h>

static Value any_image(Generator *generator, Value shape) {
    static const int64_t CHANNELS[] = {1, 3, 4, 8, 16, 32};
    shape = with_axis(shape, 0, 1 + below(generator, 2));
    shape = with_axis(shape, 1, CHANNELS[below(generator, G_N_ELEMENTS(CHANNELS))]);
    for (int side = one_in(generator, 6) ? 1 : 2; side > 0; side--)
        shape = with_axis(shape, 2, 4 + below(generator, 8));
    return shape;
}

/* Puts up to `most` short axes in front, of which one is now and then empty. */
static Value with_batch(Generator *generator, Value shape, int most) {
    for (int left = below(generator, most + 1); left > 0; left--) {
        int64_t length = one_in(generator, 40) ? 0 : any_length(generator);
        if (count_of(shape) * length <= MOST_ELEMENTS / 2)
            shape = with_axis(shape, 0, length);
    }
    return shape;
}

static Value any_matrices(Generator *generator, Value shape, int64_t columns) {
    shape = with_axis(shape, 0, columns);
    return with_batch(generator, with_axis(shape, 0, 8 + below(generator, 80)), 2);
}

static Value any_tensor(Generator *generator, Value shape) {
    if (one_in(generator, 6))
        shape =
            with_axis(shape, 0, 1 + below(generator, one_in(generator, 2) ? 1500 : MOST_ELEMENTS));
    return with_batch(generator, shape, 4);
}

typedef enum {
    TYPICAL_CONVOLUTION,
    TYPICAL_PRODUCT,
    ANY_CONVOLUTION,
    ANY_PRODUCT,
    ATTENTION,
    OPENING_COUNT = ATTENTION + 3 /* the rest have no layer */
} Opening;

/* Most programs open with work of a size that libraries and special kernels take. */
static void write_opening(Generator *generator, Opening opening) {
    bool is_typical = opening == TYPICAL_CONVOLUTION || opening == TYPICAL_PRODUCT;
    Value shape = {.dtype = is_typical ? DP_FLOAT32 : any_dtype(generator)};
    Writer *layer = NULL;
    if (opening == TYPICAL_CONVOLUTION || opening == ANY_CONVOLUTION) {
        shape = any_image(generator, shape);
        layer = write_convolution;
    } else if (opening == TYPICAL_PRODUCT || opening == ANY_PRODUCT) {
        shape = any_matrices(generator, shape, (is_typical ? 48 : 16) + below(generator, 50));
        layer = write_products;
    } else if (opening == ATTENTION) {
        shape = any_matrices(generator, shape, (int64_t)4 * (2 + below(generator, 15)));
        layer = write_attention;
    } else {
        shape = any_tensor(generator, shape);
    }
    /* A residual whose sizes are unknown may broadcast, which no library does. */
    generator->hides_sizes &= opening != TYPICAL_PRODUCT;
    Value first = new_input(generator, shape, !is_typical && one_in(generator, 12), -1, 1);
    g_array_append_val(generator->scope, first);
    generator->is_typical = is_typical;
    if (layer && (is_typical || !one_in(generator, 4)))
        layer(generator, first);
    generator->is_typical = false;
}

static bool is_read(const Generator *generator, Value value) {
    g_autofree char *pattern = g_strdup_printf("%s\\b(?! =)", value.name);
    return g_regex_match_simple(pattern, generator->body->str, 0, 0);
}

/* All that nothing reads, and a few values that are then both stored and read. */
static GArray *write_results(Generator *generator) {
    GArray *noises = g_array_new(FALSE, FALSE, sizeof(double));
    g_autoptr(GString) results = g_string_new(NULL);
    for (guint i = 0; i < generator->scope->len; i++) {
        Value value = g_array_index(generator->scope, Value, i);
        if (i + 1 < generator->scope->len && !value.is_kept && is_read(generator, value) &&
            !one_in(generator, 16))
            continue;
        g_string_append_printf(results, "%s, ", value.name);
        g_array_append_val(noises, value.noise);
    }
    EMIT(generator, "  (%s)\n", results->str);
    return noises;
}

static void input_clear(gpointer data) {
    Input *input = data;
    g_free(input->name);
    dp_tensor_free(input->tensor);
}

Sample sample_generate(uint32_t seed) {
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(GString) parameters = g_string_new(NULL);
    g_autoptr(GString) body = g_string_new(NULL);
    g_autoptr(GArray) scope = g_array_new(FALSE, FALSE, sizeof(Value));
    GArray *inputs = g_array_new(FALSE, FALSE, sizeof(Input));
    g_array_set_clear_func(inputs, input_clear);
    Generator generator = {
        .random = random, .parameters = parameters, .body = body, .inputs = inputs, .scope = scope};
    generator.hides_sizes = one_in(&generator, 2);
    generator.pins = one_in(&generator, 3);
    write_opening(&generator, (Opening)(seed % OPENING_COUNT));
    for (int left = 1 + below(&generator, 6); left > 0; left--)
        write_statement(&generator, pick(&generator));
    GArray *noises = write_results(&generator);
    return (Sample){g_strdup_printf("def @apply[A, B](%%f: fn (A) -> B, %%x: A) -> B { %%f(%%x) }\n"
                                    "def @main(%s) {\n%s}\n",
                                    parameters->str, body->str),
                    inputs, noises};
}

void sample_clear(Sample *sample) {
    g_free(sample->text);
    g_array_unref(sample->inputs);
    g_array_unref(sample->noises);
}

bool sample_bind(const Sample *sample, DpModule *module, GPtrArray *arguments,
                 DpDiagnostics *diagnostics) {
    for (guint i = 0; i < sample->inputs->len; i++) {
        const Input *input = &g_array_index(sample->inputs, Input, i);
        const DpTensor *tensor = input->tensor;
        if (!input->is_weight)
            g_ptr_array_add(arguments, input->tensor);
        else if (!dp_module_bind_parameter(module, input->name, dp_tensor_dtype(tensor),
                                           dp_tensor_rank(tensor), dp_tensor_dims(tensor),
                                           dp_tensor_data(tensor), diagnostics))
            return false;
    }
    return true;
}

Seeds sample_seeds(uint32_t usual) {
    const char *range = g_getenv("DEVPLAN_SEEDS");
    if (!range)
        return (Seeds){0, usual - 1};
    char *end = NULL;
    Seeds seeds;
    seeds.first = seeds.last = (uint32_t)g_ascii_strtoull(range, &end, 10);
    if (*end == '-')
        seeds.last = (uint32_t)g_ascii_strtoull(end + 1, &end, 10);
    cr_assert(!*end && seeds.first <= seeds.last, "DEVPLAN_SEEDS is %s, not FIRST-LAST", range);
    return seeds;
}

/* What the writers of random statements share.
 *
 * The generator knows each value's real sizes, also where the program's types do not. Whatever
 * jumps, such as a comparison or a branch, is given only values that are exact. */
#ifndef DP_TESTS_LOWER_DIFFERENTIAL_GENERATOR_H
#define DP_TESTS_LOWER_DIFFERENTIAL_GENERATOR_H

#include "lower/differential/sample.h"
#include "support/dtype.h"

enum { HIGHEST_RANK = 5, MOST_ELEMENTS = 12000 };

typedef struct {
    char text[96];
} Text;

typedef struct {
    char name[64];
    DpDType dtype;
    int rank;
    int64_t dims[HIGHEST_RANK];
    double noise; /* as in a Sample */
    bool is_kept; /* as a result, even if something reads it */
} Value;

typedef struct {
    GRand *random;
    GString *parameters;
    GString *body;
    GArray *inputs;
    GArray *scope; /* Value */
    int names;
    int depth;
    bool hides_sizes;
    bool pins;
    /* The layer being written is as in a real model: it has a constant weight, channels first and
     * a residual. Left to chance, few seeds would get a new layout or a library. */
    bool is_typical;
} Generator;

/* Writes statements that read `x`, and leaves their result last in the scope. Writes nothing and
 * returns false if `x` does not suit it. */
typedef bool Writer(Generator *generator, Value x);

#define EMIT(generator, ...) g_string_append_printf((generator)->body, __VA_ARGS__)
#define ANY_OF(generator, ...)                                                                     \
    ((const char *[]){__VA_ARGS__})[below(generator, G_N_ELEMENTS(((const char *[]){__VA_ARGS__})))]

static inline int below(Generator *generator, int64_t limit) {
    return g_rand_int_range(generator->random, 0, (int)limit);
}
static inline bool one_in(Generator *generator, int count) {
    return !below(generator, count);
}
static inline Value latest(const Generator *generator) {
    return g_array_index(generator->scope, Value, generator->scope->len - 1);
}

/* Shapes. These keep the name, for define() to replace. */
int64_t count_of(Value value);
bool have_same_shape(Value a, Value b);
Value with_dtype(Value value, DpDType dtype);
Value with_axis(Value value, int axis, int64_t length);
Value without_axis(Value value, int axis);

/* `result`, as float arithmetic on itself and `other` leaves it. */
Value rounded(Value result, Value other);

Text list_text(const int64_t *numbers, int count);
Text type_of(Generator *generator, Value value);
int64_t any_length(Generator *generator);
DpDType any_dtype(Generator *generator);

/* `axis`, counted from either end. */
int spell_axis(Generator *generator, int axis, int rank);

/* A new parameter or weight of that type, with floats from `low` to `high`. */
Value new_input(Generator *generator, Value like, bool is_weight, double low, double high);

/* A value of that type: one in scope, or a new input. */
Value partner(Generator *generator, Value like);
Value scalar(DpDType dtype, double number);
Value pick(Generator *generator);

/* Names a value that the caller binds. */
Value fresh(Generator *generator, const char *prefix, Value like);

/* Binds an expression of the type of `like`, and adds it to the scope. */
G_GNUC_PRINTF(3, 4) Value define(Generator *generator, Value like, const char *format, ...);

/* Makes the latest value a result, so that it is stored. */
void keep_latest(Generator *generator);

void write_statement(Generator *generator, Value x);

/* elements.c */
Writer write_unary, write_binary, write_selection, write_cast, write_reduction, write_row_operator;

/* `x` with that type of float. */
Value as_float(Generator *generator, Value x, DpDType dtype);

/* moves.c */
Writer write_transpose, write_reshape, write_slice, write_join, write_split, write_padding,
    write_repetition, write_lookup;

/* A value of that type that is a new input transposed, sliced or reversed. Its floats are within
 * `bound` of 0. */
Value new_view(Generator *generator, Value like, bool is_weight, double bound);

/* Elements of `x`, which is not empty, in the type of the float `like`. */
Value conform(Generator *generator, Value x, Value like);

/* layers.c */
Writer write_products, write_attention, write_convolution, write_pooling, write_epilogue;

/* control.c */
Writer write_pin, write_tuple, write_branch, write_closure, write_recursion, write_loop,
    write_reference;

#endif

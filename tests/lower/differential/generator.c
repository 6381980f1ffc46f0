#include "lower/differential/generator.h"

#include "ir/formula/scalar.h"

#include <string.h>

int64_t count_of(Value value) {
    int64_t count = 1;
    for (int axis = 0; axis < value.rank; axis++)
        count *= value.dims[axis];
    return count;
}

bool have_same_shape(Value a, Value b) {
    return a.rank == b.rank && memcmp(a.dims, b.dims, (size_t)a.rank * sizeof *a.dims) == 0;
}

Value with_dtype(Value value, DpDType dtype) {
    value.dtype = dtype;
    return value;
}

Value with_axis(Value value, int axis, int64_t length) {
    for (int moved = value.rank++; moved > axis; moved--)
        value.dims[moved] = value.dims[moved - 1];
    value.dims[axis] = length;
    return value;
}

Value without_axis(Value value, int axis) {
    for (value.rank--; axis < value.rank; axis++)
        value.dims[axis] = value.dims[axis + 1];
    return value;
}

Value rounded(Value result, Value other) {
    static const double NOISES[DTYPE_COUNT] = {
        [DP_FLOAT64] = 1e-11, [DP_FLOAT32] = 3e-5, [DP_FLOAT16] = 4e-3, [DP_BFLOAT16] = 3e-2};
    result.noise = MAX(MAX(result.noise, other.noise), NOISES[result.dtype]);
    return result;
}

static void text_append(Text *text, const char *part) {
    g_strlcat(text->text, part, sizeof text->text);
}

static void text_append_number(Text *text, int64_t number) {
    char digits[24];
    g_snprintf(digits, sizeof digits, "%" G_GINT64_FORMAT, number);
    text_append(text, digits);
}

Text list_text(const int64_t *numbers, int count) {
    Text list = {"["};
    for (int i = 0; i < count; i++) {
        text_append(&list, i ? ", " : "");
        text_append_number(&list, numbers[i]);
    }
    text_append(&list, "]");
    return list;
}

/* With `names`, equal sizes may share a symbol. */
static Text spell_type(Generator *generator, Value value, bool hides, bool names) {
    Text type = {"Tensor[("};
    for (int axis = 0; axis < value.rank; axis++) {
        bool hidden = hides && one_in(generator, 3);
        bool named = hidden && names && one_in(generator, 2);
        text_append(&type, axis ? ", " : "");
        text_append(&type, named ? "?n" : hidden ? "?" : "");
        if (named || !hidden)
            text_append_number(&type, value.dims[axis]);
    }
    text_append(&type, "), ");
    text_append(&type, dp_dtype_name(value.dtype));
    text_append(&type, "]");
    return type;
}

Text type_of(Generator *generator, Value value) {
    return spell_type(generator, value, generator->hides_sizes, false);
}

/* Around the widths of vectors, and of the rows that fusion treats as short. */
int64_t any_length(Generator *generator) {
    static const int64_t LENGTHS[] = {1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 16, 17, 33};
    return LENGTHS[below(generator, G_N_ELEMENTS(LENGTHS))];
}

DpDType any_dtype(Generator *generator) {
    return one_in(generator, 3) ? (DpDType)below(generator, DTYPE_COUNT) : DP_FLOAT32;
}

int spell_axis(Generator *generator, int axis, int rank) {
    return one_in(generator, 3) ? axis - rank : axis;
}

Value fresh(Generator *generator, const char *prefix, Value like) {
    g_snprintf(like.name, sizeof like.name, "%%%s%d", prefix, generator->names++);
    like.is_kept = false;
    return like;
}

static DpTensor *random_tensor(Generator *generator, Value like, double low, double high) {
    size_t count = (size_t)count_of(like);
    g_autofree uint64_t *data = g_new(uint64_t, count + 1);
    for (size_t i = 0; i < count; i++) {
        if (dtype_is_float(like.dtype))
            scalar_store_real(like.dtype, data, i,
                              g_rand_double_range(generator->random, low, high));
        else
            scalar_store(like.dtype, data, i,
                         scalar_of_integer(like.dtype, like.dtype == DP_BOOL
                                                           ? below(generator, 2)
                                                           : below(generator, 200) - 100));
    }
    return dp_tensor_new(like.dtype, (size_t)like.rank, like.dims, data, NULL);
}

Value new_input(Generator *generator, Value like, bool is_weight, double low, double high) {
    Value value = fresh(generator, is_weight ? "w" : "x", like);
    value.noise = 0;
    Input input = {g_strdup(value.name + 1), random_tensor(generator, like, low, high), is_weight};
    g_string_append_printf(generator->parameters, "%s\n  %s", generator->inputs->len ? "," : "",
                           value.name);
    if (generator->pins && !is_weight && one_in(generator, 4))
        g_string_append_printf(generator->parameters, " {virtual_device=\"%s\"}",
                               ANY_OF(generator, "cpu", "cuda:0"));
    g_string_append_printf(
        generator->parameters, ": %s",
        spell_type(generator, value, generator->hides_sizes && !is_weight, true).text);
    g_array_append_val(generator->inputs, input);
    return value;
}

Value partner(Generator *generator, Value like) {
    for (guint i = generator->scope->len; i-- > 0;) {
        Value other = g_array_index(generator->scope, Value, i);
        if (other.dtype == like.dtype && have_same_shape(other, like) &&
            one_in(generator, g_str_equal(other.name, like.name) ? 8 : 2))
            return other;
    }
    return new_input(generator, like, one_in(generator, 2), -1, 1);
}

Value scalar(DpDType dtype, double number) {
    Value value = {.dtype = dtype};
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    g_ascii_formatd(digits, sizeof digits, "%.8f", number);
    if (dtype == DP_FLOAT32)
        g_snprintf(value.name, sizeof value.name, "%sf", digits);
    else
        g_snprintf(value.name, sizeof value.name, "cast(%sf, dtype=\"%s\")", digits,
                   dp_dtype_name(dtype));
    return value;
}

/* Mostly the latest, which makes long chains. */
Value pick(Generator *generator) {
    return one_in(generator, 4)
               ? g_array_index(generator->scope, Value, below(generator, generator->scope->len))
               : latest(generator);
}

Value define(Generator *generator, Value like, const char *format, ...) {
    bool is_let = one_in(generator, 12);
    Value value = fresh(generator, is_let ? "v" : "", like);
    EMIT(generator, "%*s%s%s = ", 2 + 2 * generator->depth, "", is_let ? "let " : "", value.name);
    va_list arguments;
    va_start(arguments, format);
    g_string_append_vprintf(generator->body, format, arguments);
    va_end(arguments);
    EMIT(generator, ";\n");
    g_array_append_val(generator->scope, value);
    return value;
}

void keep_latest(Generator *generator) {
    g_array_index(generator->scope, Value, generator->scope->len - 1).is_kept = true;
}

void write_statement(Generator *generator, Value x) {
    static const struct {
        Writer *write;
        int share;
    } WRITERS[] = {{write_unary, 5},        {write_binary, 9},    {write_selection, 3},
                   {write_cast, 3},         {write_reduction, 6}, {write_transpose, 6},
                   {write_row_operator, 5}, {write_reshape, 6},   {write_slice, 4},
                   {write_join, 3},         {write_split, 2},     {write_padding, 2},
                   {write_repetition, 3},   {write_lookup, 3},    {write_products, 7},
                   {write_convolution, 9},  {write_pooling, 4},   {write_epilogue, 3},
                   {write_pin, 9},          {write_tuple, 1},     {write_branch, 2},
                   {write_closure, 2},      {write_recursion, 2}, {write_loop, 3},
                   {write_reference, 1},    {write_attention, 4}};
    for (;;) {
        int choice = below(generator, G_N_ELEMENTS(WRITERS));
        if (below(generator, 9) < WRITERS[choice].share && WRITERS[choice].write(generator, x))
            return;
    }
}

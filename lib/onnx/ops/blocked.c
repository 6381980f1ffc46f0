/* ONNX Runtime's operators on weights that are quantised in blocks. Each is the plain operator on
 * a conversion of the packed weight, which fusion then computes wherever it is read. */
#include "onnx/ops/compose.h"
#include "onnx/ops/families.h"

#include <limits.h>

/* How one axis of a weight is quantised. */
typedef struct {
    int bits;
    int axis;
    int64_t length;
    int64_t block_size;
    const Value *groups; /* the block of each place, if they are not in order; or NULL */
} Blocking;

static int64_t count_parts(int64_t length, int64_t part) {
    return length / part + (length % part > 0);
}

static Blocking get_blocking(Import *import, int64_t block_size) {
    int64_t bits = get_integer(import, "bits", 4);
    block_size = get_integer(import, "block_size", block_size);
    if (bits != 2 && bits != 4 && bits != CHAR_BIT)
        unsupported(import, "its weights have %" PRId64 " bits", bits);
    if (block_size < 1 || block_size > INT32_MAX)
        invalid(import, "its block_size is %" PRId64, block_size);
    return import_failed(import) ? (Blocking){CHAR_BIT, .block_size = 1}
                                 : (Blocking){(int)bits, .block_size = block_size};
}

static const Value *unpack(Import *import, const Value *bytes, int bits, int64_t length) {
    return emit(import, "unpack_bits", OF(bytes), "bits=%d, axis=%d, length=%" PRId64, bits,
                bytes->rank - 1, length);
}

/* Gives each place the value of its block. */
static const Value *spread(Import *import, const Value *of_blocks, const Blocking *blocking) {
    if (blocking->groups)
        return emit(import, "take", OF(of_blocks, blocking->groups), "axis=%d, mode=\"fast\"",
                    blocking->axis);
    return emit(import, "repeat", OF(of_blocks), "repeats=%" PRId64 ", axis=%d, length=%" PRId64,
                blocking->block_size, blocking->axis, blocking->length);
}

/* (steps - zero) * scale in float32. `zero` is a scalar, or is for each block as `scales` are. */
static const Value *dequantize(Import *import, const Value *steps, const Value *scales,
                               const Value *zero, const Blocking *blocking) {
    zero = emit_widened(import, zero);
    steps = EMIT(import, "subtract", emit_cast(import, steps, zero->dtype),
                 zero->rank ? spread(import, zero, blocking) : zero);
    scales = spread(import, emit_widened(import, scales), blocking);
    return EMIT(import, "multiply", emit_cast(import, steps, scales->dtype), scales);
}

static const Value *middle_step(Import *import, int bits) {
    return make_integer(import, DP_INT32, 1 << (bits - 1));
}

/* Files have these inputs flat, or with two or three axes. */
static const Value *as_matrix(Import *import, const Value *x, int64_t rows, int64_t columns) {
    if (x->rank == 2 && x->dims[0] == rows && x->dims[1] == columns)
        return x;
    return emit(import, "reshape", OF(x), "newshape=[%" PRId64 ", %" PRId64 "]", rows, columns);
}

static int64_t get_length(Import *import, const char *name) {
    int64_t length = needs_attribute(import, name) ? get_integer(import, name, 0) : 0;
    if (length < 1 || length > INT32_MAX)
        invalid(import, "its %s is %" PRId64, name, length);
    return import_failed(import) ? 1 : length;
}

/* The weight is (N, K). An `accuracy_level` of 4 permits rounding the input to int8 in blocks. */
static void convert_matmul(Import *import) {
    enum { INPUT, WEIGHT, SCALES, ZERO_POINTS, GROUPS, BIAS };
    enum { INT8_ACCURACY = 4 };
    bool may_round = get_integer(import, "accuracy_level", 0) == INT8_ACCURACY;
    if (get_flag(import, "weight_prepacked", false))
        unsupported(import, "its weight is laid out for one of ONNX Runtime's kernels");
    if (get_input(import, WEIGHT)->count == 0)
        unsupported(import, "its weight is empty");
    Blocking blocking = get_blocking(import, 0);
    blocking.axis = 1;
    blocking.length = get_length(import, "K");
    blocking.groups = optional_input(import, GROUPS);
    if (blocking.groups)
        blocking.groups = emit_range(import, blocking.groups, 0, make_size(import, 0),
                                     make_size(import, blocking.length));
    int bits = blocking.bits;
    int64_t rows = get_length(import, "N");
    int64_t blocks = count_parts(blocking.length, blocking.block_size);

    const Value *bytes = as_matrix(import, get_input(import, WEIGHT), rows,
                                   count_parts(blocks * blocking.block_size * bits, CHAR_BIT));
    const Value *scales = as_matrix(import, get_input(import, SCALES), rows, blocks);
    const Value *zero = optional_input(import, ZERO_POINTS);
    if (!zero)
        zero = middle_step(import, bits);
    else if (dtype_is_float(zero->dtype))
        zero = as_matrix(import, zero, rows, blocks);
    else
        zero = unpack(import, as_matrix(import, zero, rows, count_parts(blocks * bits, CHAR_BIT)),
                      bits, blocks);
    const Value *weight =
        dequantize(import, unpack(import, bytes, bits, blocking.length), scales, zero, &blocking);
    const Value *x = get_input(import, INPUT);
    const Value *y =
        emit(import, "nn.dense", OF(emit_widened(import, x), weight),
             "factor_dtype=\"%s\", may_round_data=%d", dp_dtype_name(x->dtype), may_round);
    set_rounded_output(import, 0, emit_plus(import, y, optional_input(import, BIAS)));
}

/* An index that is out of range gives zeros. */
static const Value *take_or_zero(Import *import, const Value *table, const Value *indices,
                                 int axis) {
    indices = emit_cast(import, indices, DP_INT64);
    const Value *taken = emit(import, "take", OF(table, indices), "axis=%d, from_end=True", axis);
    const Value *length = emit_dim(import, table, axis);
    const Value *is_inside =
        EMIT(import, "logical_and", EMIT(import, "less", indices, length),
             EMIT(import, "greater_equal", indices, EMIT(import, "negative", length)));
    return EMIT(import, "where", emit_trailing(import, is_inside, table->rank - 1 - axis), taken,
                make_like(import, taken, 0));
}

/* The table is of a 4-bit type, or of bytes that are packed along its last axis. */
static void convert_gather(Import *import) {
    enum { TABLE, INDICES, SCALES, ZERO_POINTS, USUAL_BLOCK = 128 };
    const Value *table = get_input(import, TABLE);
    const Value *scales = get_input(import, SCALES);
    const Value *zero = optional_input(import, ZERO_POINTS);
    Blocking blocking = get_blocking(import, USUAL_BLOCK);
    blocking.axis = checked_axis(import, get_integer(import, "quantize_axis", 1), table->rank);
    int axis = checked_axis(import, get_integer(import, "gather_axis", 0), table->rank);
    if (table->count == DP_UNKNOWN_SIZE || scales->count == DP_UNKNOWN_SIZE)
        unsupported(import, "the shape of its table is not known");
    if (!needs_rank(import, scales, "its scales", table->rank, table->rank) ||
        import_failed(import))
        return;
    if (table->dtype == DP_UINT8) {
        int last = table->rank - 1;
        int bits = blocking.bits;
        table = unpack(import, table, bits, table->dims[last] * (CHAR_BIT / bits));
        zero = zero ? unpack(import, zero, bits, scales->dims[last]) : middle_step(import, bits);
    }
    blocking.length = table->dims[blocking.axis];
    table = dequantize(import, table, scales, zero ? zero : make_like(import, table, 0), &blocking);
    set_output(import, 0,
               emit_cast(import, take_or_zero(import, table, get_input(import, INDICES), axis),
                         scales->dtype));
}

static const Converter CONVERTERS[] = {
    {"com.microsoft.GatherBlockQuantized", .convert = convert_gather},
    {"com.microsoft.MatMulNBits", .convert = convert_matmul},
};

const ConverterFamily BLOCKED_CONVERTERS = {CONVERTERS, G_N_ELEMENTS(CONVERTERS)};

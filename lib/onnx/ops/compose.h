/* Small compositions of IR operators that the converters of several families need. Those on shapes
 * come to constants or to arithmetic on the host. */
#ifndef DP_ONNX_OPS_COMPOSE_H
#define DP_ONNX_OPS_COMPOSE_H

#include "onnx/import.h"

/* A scalar of the same type as `model`. */
const Value *make_like(Import *import, const Value *model, double value);

/* An int64 scalar. */
const Value *make_size(Import *import, int64_t value);

/* Each IR operator rounds a 16-bit result, and a node may round only once. So a converter that
 * chains arithmetic widens what it reads, and rounds with set_rounded_output(). */

/* A 16-bit float as float32. Any other value, and NULL, as it is. */
const Value *emit_widened(Import *import, const Value *value);

/* Sets an output, in the element type of the first input. */
void set_rounded_output(Import *import, int index, const Value *value);

/* The attribute with which a matmul with `weight` gives a widened result. The weight stays
 * as it is stored, since folding its cast would double its size. */
const char *widened_result_text(const Value *weight);

/* All the elements, as a vector. */
const Value *emit_flat(Import *import, const Value *value);

/* The dimensions from `first` up to `end` as an int64 vector, and their product as a scalar. */
const Value *emit_shape(Import *import, const Value *value, int first, int end);
const Value *emit_count(Import *import, const Value *value, int first, int end);

/* Joins scalars and vectors into one vector. */
const Value *emit_vector(Import *import, Values parts);

/* Concatenates any number of parts. */
const Value *emit_joined(Import *import, Values parts, int axis);

/* Takes `shape` literally: a 0 is a 0. */
const Value *emit_reshape(Import *import, const Value *value, const Value *shape);

/* 0, 1, ... up to the scalar `count`, in int64. */
const Value *emit_iota(Import *import, const Value *count);

/* Adds `count` last axes of size 1, so that `value` broadcasts along earlier axes. */
const Value *emit_trailing(Import *import, const Value *value, int count);

/* Calls the node invalid unless the rank is from `least` to `most`. */
bool needs_rank(Import *import, const Value *value, const char *what, int least, int most);

/* `value op number`, with the number in the value's element type. */
const Value *emit_with(Import *import, const char *op, const Value *value, double number);

/* `value` plus `term` in the type of `value`. `term` may be NULL. */
const Value *emit_plus(Import *import, const Value *value, const Value *term);

/* Adds `count` axes of size 1 at `axis`. */
const Value *emit_new_axes(Import *import, const Value *value, int axis, int count);
const Value *emit_squeeze(Import *import, const Value *value, int axis);

/* A vector, shaped to run along `axis` when it is broadcast to `rank`. A scalar stays as it is. */
const Value *emit_along(Import *import, const Value *vector, int axis, int rank);

/* 0, 1, ... along one axis of `value`, ready to broadcast against it. */
const Value *emit_places(Import *import, const Value *value, int axis);

/* Transposes so that axis `from` becomes axis `to`, and the others keep their order. */
const Value *emit_moved_axis(Import *import, const Value *value, int from, int to);

/* The part from the scalar `first` up to `end` along an axis. */
const Value *emit_range(Import *import, const Value *value, int axis, const Value *first,
                        const Value *end);

/* Looks up along the first axis. An index that is negative or too large fails the run. */
const Value *emit_rows(Import *import, const Value *table, const Value *indices);

/* The slice at `index` along the first axis, which the result lacks. */
const Value *emit_entry(Import *import, const Value *value, int64_t index);

/* The same at `time`, an int64 scalar that only the host reads. */
const Value *emit_at_time(Import *import, const Value *series, const Value *time);

/* The same, for a slice that is known to have the scalars `dims`. */
const Value *emit_at_time_as(Import *import, const Value *series, const Value *time, Values dims);

/* `op` is a reduction such as "sum". It runs over the axes from `first` on, and keeps them. */
const Value *emit_reduce_from(Import *import, const char *op, const Value *value, int first);

/* The integers from `first` up to `end`. */
IntegerList integers_between(Import *import, int first, int end);

/* An input that is the shape of the first output, and so must have a known length. */
const Value *get_shape_input(Import *import, int input);

/* Axes, which older opsets give as the attribute "axes" and newer ones as an input. */
typedef struct {
    int count;          /* 0 if there are none */
    int64_t *known;     /* as they are written; NULL if the run decides */
    const Value *value; /* an int64 vector */
} AxisList;

AxisList get_axes(Import *import, int input);

/* An int64 vector of `rank` elements: 1 at each of the axes, and 0 elsewhere. */
const Value *emit_axis_mask(Import *import, AxisList axes, int rank);

/* The shape of `value` without the axes. */
const Value *emit_shape_without(Import *import, const Value *value, AxisList axes);

#endif

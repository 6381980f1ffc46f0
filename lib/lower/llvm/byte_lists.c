#include "lower/llvm/byte_lists.h"

/* Writes `count` lanes of weights for each column, for the left factor from `step` on. */
static void put_entry(const Emitter *emitter, const ByteBlock *bytes, const StripLists *lists,
                      LLVMValueRef entry, LLVMValueRef step, const LLVMValueRef *weights,
                      unsigned count) {
    buffer_store(emitter, buffer_at(emitter, lists->steps, entry),
                 LLVMBuildTrunc(emitter->builder, step, lists->steps.element, ""));
    for (unsigned i = 0; i < count; i++)
        buffer_store(emitter,
                     buffer_row(emitter, lists->quads, past(emitter, entry, i), bytes->strip),
                     weights[i]);
}

/* Moves a boundary down by one entry, and returns that. */
static LLVMValueRef take_entry(const Emitter *emitter, Buffer boundary) {
    LLVMValueRef entry =
        size_minus(emitter, buffer_load(emitter, boundary, 1), build_size(emitter, 1));
    buffer_store(emitter, boundary, entry);
    return entry;
}

/* The last of the pairs makes way for it. */
static void put_single(const Emitter *emitter, const ByteBlock *bytes, const StripLists *lists,
                       LLVMValueRef step, const LLVMValueRef *weights) {
    LLVMValueRef entry = take_entry(emitter, lists->middle);
    LLVMValueRef pair =
        buffer_load(emitter, buffer_row(emitter, lists->quads, entry, bytes->strip), bytes->strip);
    put_entry(emitter, bytes, lists, take_entry(emitter, lists->back),
              step_of_entry(emitter, lists, entry), &pair, 1);
    LLVMValueRef quads = build_quads(emitter, weights);
    put_entry(emitter, bytes, lists, entry, step, &quads, 1);
}

static void put_double(const Emitter *emitter, const ByteBlock *bytes, const StripLists *lists,
                       LLVMValueRef step, const LLVMValueRef *weights) {
    LLVMValueRef front = buffer_load(emitter, lists->front, 1);
    LLVMValueRef quads[] = {build_quads(emitter, weights), build_quads(emitter, weights + QUAD)};
    put_entry(emitter, bytes, lists, front, step, quads, MOST_QUADS);
    buffer_store(emitter, lists->front, past(emitter, front, MOST_QUADS));
}

static void put_single_or_pairs(Emitter *emitter, const ByteBlock *bytes, const StripLists *lists,
                                LLVMValueRef step, const LLVMValueRef *weights) {
    Branch fits = branch_begin(emitter, byte_dot_is_exact(emitter, weights, 1));
    put_single(emitter, bytes, lists, step, weights);
    fits = branch_otherwise(emitter, fits);
    for (unsigned i = 0; i < QUAD; i += 2) {
        LLVMValueRef pair = reinterpret_vector(
            emitter, interleave_vectors(emitter, weights[i], weights[i + 1]), DP_INT32);
        put_entry(emitter, bytes, lists, take_entry(emitter, lists->back), past(emitter, step, i),
                  &pair, 1);
    }
    variable_set(emitter, bytes->has_pairs, build_true(emitter));
    branch_end(emitter, fits);
}

/* Takes as much from each of the variables `rests` as a signed byte holds. */
static void take_bytes(const Emitter *emitter, const LLVMValueRef *rests, LLVMValueRef *parts,
                       unsigned count) {
    for (unsigned i = 0; i < count; i++) {
        LLVMValueRef whole = variable_get(emitter, rests[i]);
        LLVMValueRef high = integer_like(emitter, whole, INT8_MAX);
        parts[i] =
            build_binary(emitter, EXPR_MAXIMUM, DP_INT16, LLVMBuildNot(emitter->builder, high, ""),
                         build_binary(emitter, EXPR_MINIMUM, DP_INT16, whole, high));
        variable_set(emitter, rests[i],
                     build_binary(emitter, EXPR_SUBTRACT, DP_INT16, whole, parts[i]));
    }
}

static LLVMValueRef quad_is_spent(const Emitter *emitter, const LLVMValueRef *rests) {
    LLVMValueRef bits = variable_get(emitter, rests[0]);
    for (int i = 1; i < QUAD; i++)
        bits = build_binary(emitter, EXPR_OR, DP_INT16, bits, variable_get(emitter, rests[i]));
    return build_all(
        emitter, build_binary(emitter, EXPR_EQUAL, DP_INT16, bits, integer_like(emitter, bits, 0)));
}

/* A double of the clamped weights, and singles for as long as that leaves something. */
static void put_clamped(Emitter *emitter, const ByteBlock *bytes, const StripLists *lists,
                        LLVMValueRef step, const LLVMValueRef *weights) {
    LLVMValueRef rests[DOUBLE];
    LLVMValueRef parts[DOUBLE];
    for (int i = 0; i < DOUBLE; i++)
        rests[i] = variable_new(emitter, weights[i]);
    take_bytes(emitter, rests, parts, DOUBLE);
    put_double(emitter, bytes, lists, step, parts);
    for (unsigned first = 0; first < DOUBLE; first += QUAD) {
        Loop loop = loop_begin(
            emitter, build_cast(emitter, DP_BOOL, DP_INT64, quad_is_spent(emitter, rests + first)),
            build_size(emitter, 1));
        take_bytes(emitter, rests + first, parts, QUAD);
        put_single(emitter, bytes, lists, past(emitter, step, first), parts);
        loop_end(emitter, loop,
                 build_cast(emitter, DP_BOOL, DP_INT64, quad_is_spent(emitter, rests + first)));
    }
}

/* Zero past the end of the depth. */
static LLVMValueRef weights_at(Emitter *emitter, const ByteBlock *bytes, LLVMValueRef step) {
    const Axes *depth = &bytes->factors->right.depth;
    if (expr_is(modulo_int(depth->count, DOUBLE), 0))
        return factor_at(emitter, bytes->factors->right.value, depth, step);
    Span all = {build_size(emitter, 0), emit_scalar(emitter, depth->count)};
    LLVMValueRef weights = factor_at(emitter, bytes->factors->right.value, depth,
                                     span_clamp(emitter, all, all.begin, step));
    return choose(emitter, build_on_sizes(emitter, EXPR_LESS, step, all.end), weights,
                  LLVMConstNull(LLVMTypeOf(weights)));
}

static void add_to_columns(const Emitter *emitter, const ByteBlock *bytes, const StripLists *lists,
                           const LLVMValueRef *weights) {
    LLVMValueRef sum = weights[0];
    for (int i = 1; i < DOUBLE; i++)
        sum = build_binary(emitter, EXPR_ADD, DP_INT16, sum, weights[i]);
    buffer_store(emitter, lists->weights,
                 build_binary(emitter, EXPR_ADD, DP_INT32,
                              buffer_load(emitter, lists->weights, bytes->strip),
                              build_cast(emitter, DP_INT16, DP_INT32, sum)));
}

static bool always_fits(const Emitter *emitter, const ByteBlock *bytes) {
    CentredBytes weight = bytes->factors->weight;
    return emitter->has_vnni &&
           expr_is(weight.zero, weight.steps->dtype == DP_INT8 ? 0 : -INT8_MIN);
}

static void pack_strip(Emitter *emitter, const void *data) {
    const ByteBlock *bytes = data;
    const OutputBlock *block = bytes->block;
    LLVMValueRef column = emit_scalar(emitter, axes_last_index(&block->matmul->columns));
    StripLists lists = lists_at(emitter, bytes, size_minus(emitter, column, block->columns.begin));
    LLVMValueRef step = size_minus(emitter, bytes->step, bytes->chunk.begin);
    LLVMValueRef weights[DOUBLE];
    for (unsigned i = 0; i < DOUBLE; i++)
        weights[i] = weights_at(emitter, bytes, past(emitter, bytes->step, i));
    if (has_zero_point(bytes))
        add_to_columns(emitter, bytes, &lists, weights);

    Branch fits = branch_begin(emitter, always_fits(emitter, bytes)
                                            ? build_true(emitter)
                                            : byte_dot_is_exact(emitter, weights, MOST_QUADS));
    put_double(emitter, bytes, &lists, step, weights);
    fits = branch_otherwise(emitter, fits);
    if (emitter->has_vnni)
        put_clamped(emitter, bytes, &lists, step, weights);
    else
        for (unsigned first = 0; first < DOUBLE; first += QUAD)
            put_single_or_pairs(emitter, bytes, &lists, past(emitter, step, first),
                                weights + first);
    branch_end(emitter, fits);

    LLVMValueRef needed = past(emitter, buffer_load(emitter, lists.front, 1),
                               bytes->sizes.unit / QUAD * MOST_QUAD_ENTRIES);
    variable_set(emitter, bytes->is_full,
                 build_binary(emitter, EXPR_OR, DP_BOOL, variable_get(emitter, bytes->is_full),
                              build_on_sizes(emitter, EXPR_LESS,
                                             buffer_load(emitter, lists.back, 1), needed)));
}

static void clear_lists(Emitter *emitter, const ByteBlock *bytes) {
    Loop strips = begin_strips(emitter, bytes);
    StripLists lists = lists_at(emitter, bytes, strips.counter);
    buffer_store(emitter, lists.front, build_size(emitter, 0));
    buffer_store(emitter, lists.back, build_size(emitter, bytes->sizes.room));
    buffer_store(emitter, lists.middle, build_size(emitter, bytes->sizes.room));
    buffer_store(emitter, lists.weights,
                 LLVMConstNull(LLVMVectorType(lists.weights.element, bytes->strip)));
    loop_end(emitter, strips, build_size(emitter, bytes->strip));
}

void byte_lists_pack(Emitter *emitter, ByteBlock *bytes) {
    const OutputBlock *block = bytes->block;
    const Axes *columns = &block->matmul->columns;
    clear_lists(emitter, bytes);
    bytes->is_full = variable_new(emitter, LLVMConstNull(register_type(emitter, DP_BOOL)));
    bytes->has_pairs = variable_new(emitter, LLVMConstNull(register_type(emitter, DP_BOOL)));
    LLVMValueRef end = variable_new(emitter, bytes->chunk.begin);
    Loop units = loop_begin(emitter, bytes->chunk.begin, bytes->chunk.end);
    Span unit =
        span_within(emitter, units.counter, build_size(emitter, bytes->sizes.unit), units.end);
    Loop doubles = loop_begin(emitter, unit.begin, unit.end);
    bytes->step = doubles.counter;
    Sweep sweep = {axes_last_index(columns), columns->count, bytes->strip, .body = pack_strip,
                   .data = bytes};
    build_sweep(emitter, &sweep, block->columns.begin, block->columns.end);
    loop_end(emitter, doubles, build_size(emitter, DOUBLE));
    variable_set(emitter, end, unit.end);
    loop_end(emitter, units,
             choose(emitter, variable_get(emitter, bytes->is_full),
                    build_size(emitter, bytes->sizes.longest),
                    build_size(emitter, bytes->sizes.unit)));
    bytes->chunk.end = variable_get(emitter, end);
}

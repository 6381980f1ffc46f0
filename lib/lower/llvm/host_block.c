#include "lower/llvm/host_block.h"

OutputBlock block_without_buffers(const Emitter *emitter, const Kernel *kernel,
                                  const Schedule *schedule) {
    const Contraction *matmul = &schedule->contraction;
    DpDType dtype = matmul->sum->dtype;
    OutputBlock block = {kernel, schedule, matmul, .width = host_tile_columns(dtype)};
    block.lanes = block.width * emitter->vector_bytes / TILE_BYTES;
    block.registers = emitter->vector_bytes < 64 ? 16 : 32;
    /* A tile's sums take three quarters of the registers. */
    unsigned across = block.registers * 3 / 4 / TILE_ROWS;
    block.strip = MAX(schedule_lanes(matmul->columns.count, across * block.lanes), 2);
    return block;
}

OutputBlock block_new(const Emitter *emitter, const Kernel *kernel, const Schedule *schedule) {
    OutputBlock block = block_without_buffers(emitter, kernel, schedule);
    DpDType dtype = block.matmul->sum->dtype;
    block.left = buffer_new(emitter, dtype, MOST_THIN_ROWS * LEFT_STRIDE);
    /* AMX takes whole registers of rows, so it may pass the last. */
    unsigned rows = BLOCK_TILES * TILE_ROWS + (emitter->may_use_amx ? AMX_ROWS - 1 : 0);
    block.sums = buffer_new(emitter, dtype, rows * block.width + SLACK);
    return block;
}

Buffer block_sums_of_row(const Emitter *emitter, const OutputBlock *block, LLVMValueRef row) {
    return buffer_at(emitter, block->sums,
                     build_on_sizes(emitter, EXPR_MULTIPLY,
                                    size_minus(emitter, row, block->rows.begin),
                                    block->sums_stride));
}

void block_clear_sums(Emitter *emitter, const OutputBlock *block) {
    Buffer sums = block->sums;
    Loop loop = loop_begin(emitter, build_size(emitter, 0),
                           build_on_sizes(emitter, EXPR_MULTIPLY, span_length(emitter, block->rows),
                                          block->sums_stride));
    buffer_store(emitter, buffer_at(emitter, sums, loop.counter),
                 LLVMConstNull(LLVMVectorType(sums.element, HOST_LANES)));
    loop_end(emitter, loop, build_size(emitter, HOST_LANES));
}

/* Positions of some axes, paired with a row of a buffer. */
typedef struct RowWalk RowWalk;
struct RowWalk {
    const OutputBlock *block;
    const Axes *axes;
    Span span;
    unsigned lanes;
    bool overlaps; /* as in a sweep */
    Buffer row;
    const Expr *value;
    void (*visit)(Emitter *emitter, const RowWalk *walk, Buffer place);
    LLVMValueRef shift; /* from the last variable to its place in the row */
};

static void visit_lanes(Emitter *emitter, const void *data) {
    const RowWalk *walk = data;
    LLVMValueRef index = emit_scalar(emitter, axes_last_index(walk->axes));
    walk->visit(emitter, walk,
                buffer_at(emitter, walk->row, size_plus(emitter, index, walk->shift)));
}

/* Visits the span in runs along the last axis. It begins at a multiple of the lanes. */
static void walk_runs(Emitter *emitter, RowWalk walk) {
    const Axes *axes = walk.axes;
    Sweep sweep = {.index = axes_last_index(axes),
                   .extent = axes_last_extent(axes),
                   .lanes = walk.lanes,
                   .compact = axes->rank > 1 || !walk.value,
                   .unaligned = axes->rank > 1,
                   .overlaps = walk.overlaps,
                   .body = visit_lanes,
                   .data = &walk};
    Loop loop = loop_begin(emitter, walk.span.begin, walk.span.end);
    LLVMValueRef first = loop.counter;
    LLVMValueRef end = walk.span.end;
    if (axes->rank > 1) {
        scope_set_axes(emitter, axes, loop.counter);
        first = emit_scalar(emitter, sweep.index);
        end = size_least(emitter, emit_scalar(emitter, sweep.extent),
                         size_plus(emitter, first, size_minus(emitter, end, loop.counter)));
    }
    walk.shift = size_minus(emitter, size_minus(emitter, loop.counter, walk.span.begin), first);
    build_sweep(emitter, &sweep, first, end);
    loop_end(emitter, loop, size_minus(emitter, end, first));
}

/* The same for short runs of a known length, each of which is visited whole. So it may
 * pass both ends of the span by less than a run. */
static void walk_whole_runs(Emitter *emitter, RowWalk walk) {
    const Axes *axes = walk.axes;
    Axes outer = axes_leading(axes, axes->rank - 1);
    unsigned run = (unsigned)expr_value(axes_last_extent(axes));
    Sweep sweep = {axes_last_index(axes), axes_last_extent(axes), walk.lanes,
                   .overlaps = true,      .body = visit_lanes,    .data = &walk};
    Span from_start = {build_size(emitter, 0), walk.span.end};
    Loop loop = loop_begin(emitter, size_divide(emitter, walk.span.begin, build_size(emitter, run)),
                           span_parts(emitter, from_start, run));
    scope_set_axes(emitter, &outer, loop.counter);
    walk.shift = size_minus(emitter, size_times(emitter, loop.counter, run), walk.span.begin);
    build_sweep(emitter, &sweep, from_start.begin, build_size(emitter, run));
    loop_end(emitter, loop, build_size(emitter, 1));
}

static void put_value(Emitter *emitter, const RowWalk *walk, Buffer place) {
    LaneValue value = emit_value(emitter, walk->value);
    buffer_store(emitter, place, walk->lanes > 1 ? value_vector(emitter, value) : value.base);
}

void pack_row(Emitter *emitter, const Expr *value, const Axes *axes, Span span, Buffer row) {
    walk_runs(emitter, (RowWalk){.axes = axes,
                                 .span = span,
                                 .lanes = schedule_lanes(axes_last_extent(axes), HOST_LANES),
                                 .row = row,
                                 .value = value,
                                 .visit = put_value});
}

void pack_byte_row(Emitter *emitter, const Factor *factor, Span span, Buffer row) {
    const Expr *run = axes_last_extent(&factor->depth);
    bool overlaps = expr_is_constant(run) && expr_value(run) > 0;
    unsigned lanes = BYTE_LANES;
    while (overlaps && lanes > expr_value(run))
        lanes /= 2;
    bool is_short = overlaps && factor->depth.rank > 1 && expr_value(run) < BYTE_LANES;
    (is_short ? walk_whole_runs : walk_runs)(emitter, (RowWalk){.axes = &factor->depth,
                                                                .span = span,
                                                                .lanes = lanes,
                                                                .overlaps = overlaps,
                                                                .row = row,
                                                                .value = factor->value,
                                                                .visit = put_value});
}

void block_pack_left(Emitter *emitter, const OutputBlock *block, LLVMValueRef first_row,
                     LLVMValueRef count, Span chunk) {
    const Contraction *matmul = block->matmul;
    Loop loop = loop_begin(emitter, build_size(emitter, 0), count);
    scope_set_axes(emitter, &matmul->rows,
                   span_clamp(emitter, block->rows, first_row, loop.counter));
    pack_row(emitter, matmul->left, &matmul->depth, chunk,
             buffer_row(emitter, block->left, loop.counter, LEFT_STRIDE));
    loop_end(emitter, loop, build_size(emitter, 1));
}

static void finish_elements(Emitter *emitter, const RowWalk *walk, Buffer place) {
    emit_epilogue(emitter, walk->block->kernel, walk->block->matmul,
                  buffer_load(emitter, place, walk->lanes));
}

void block_finish(Emitter *emitter, const OutputBlock *block) {
    const Axes *columns = &block->matmul->columns;
    Loop loop = loop_begin(emitter, block->rows.begin, block->rows.end);
    scope_set_axes(emitter, &block->matmul->rows, loop.counter);
    walk_runs(emitter, (RowWalk){.block = block,
                                 .axes = columns,
                                 .span = block->columns,
                                 .lanes = schedule_lanes(axes_last_extent(columns), HOST_LANES),
                                 .row = block_sums_of_row(emitter, block, loop.counter),
                                 .visit = finish_elements});
    loop_end(emitter, loop, build_size(emitter, 1));
}

LLVMValueRef factor_at(Emitter *emitter, const Expr *factor, const Axes *axes, LLVMValueRef place) {
    scope_push(emitter);
    scope_set_axes(emitter, axes, place);
    LLVMValueRef value = value_vector(emitter, emit_value(emitter, factor));
    scope_pop(emitter);
    return value;
}

const Expr *find_weight_load(const Contraction *matmul) {
    g_autoptr(GPtrArray) parts = expr_parts(&matmul->right, 1);
    for (guint i = 0; i < parts->len; i++) {
        const Expr *part = parts->pdata[i];
        if (part->kind == EXPR_REDUCE || part->kind == EXPR_FAULT)
            return NULL;
        if (part->kind == EXPR_LOAD && part->indices == matmul->right->indices)
            return expr_contains(part->operands[0], EXPR_LOAD) ? NULL : part;
    }
    return NULL;
}

void prefetch_weight(Emitter *emitter, const Contraction *matmul, LLVMValueRef step,
                     LLVMValueRef column, unsigned elements) {
    const Expr *load = find_weight_load(matmul);
    if (!load)
        return;
    scope_push(emitter);
    scope_set_axes(emitter, &matmul->depth, step);
    scope_set_axes(emitter, &matmul->columns, column);
    LLVMValueRef offset = emit_scalar(emitter, load->operands[0]);
    for (unsigned i = 0; i < elements; i += CACHE_LINE / (unsigned)dp_dtype_size(load->dtype))
        build_prefetch(emitter, load->value, load->dtype,
                       size_plus(emitter, offset, build_size(emitter, i)));
    scope_pop(emitter);
}

/* A block of CUDA threads makes a few dot products with one row (kernel/dots.h).
 *
 * Each thread computes its runs of the row in registers, and multiplies each by all the columns of
 * its team. So no barrier comes before the loads, of which a turn starts one for each column. The
 * threads' sums then meet in shared memory. */
#include "lower/llvm/packed.h"
#include "lower/llvm/phase.h"

#include <math.h>

typedef struct {
    const Kernel *kernel;
    const Contraction *matmul;
    Dots dots;
    const Expr *left;
    const Expr *scale;     /* of the sums, or NULL */
    BlockedWeight blocked; /* all NULL unless a run is summed before it is scaled */
    unsigned gatherers;    /* the threads that add up the sums of a column */
    unsigned stride;       /* between the columns' sums, which spreads them over the banks */
    Buffer sums;
    LLVMValueRef first_column;
} DotBlock;

static LLVMValueRef value_in_lane(const Emitter *emitter, LaneValue value, unsigned lane) {
    return lane_of(emitter, value.stride ? value_vector(emitter, value) : value.base, lane);
}

static LLVMValueRef add_products(const Emitter *emitter, const DotBlock *tile, LaneValue left,
                                 LaneValue right, LLVMValueRef total) {
    for (unsigned lane = 0; lane < tile->dots.run; lane++)
        total = build_multiply_add(emitter, tile->matmul->sum->dtype,
                                   value_in_lane(emitter, left, lane),
                                   value_in_lane(emitter, right, lane), total);
    return total;
}

/* The sum of the left factor times (field - zero point). That factor is raised far enough to
 * multiply subnormal numbers without loss, from 2^-37 to 2^68. That spans float16, and a row whose
 * norm is still to come and whose squares are finite. All but the products is the same for each
 * column. */
static LLVMValueRef multiply_subnormals(Emitter *emitter, const DotBlock *tile, LaneValue left) {
    enum { PRODUCT_EXPONENT = -89 };
    PackedField field = tile->blocked.field;
    LLVMValueRef fields =
        build_subnormal_fields(emitter, field, axes_last_index(&tile->matmul->depth));
    LLVMValueRef products = build_real(emitter, 0), plain = products;
    for (unsigned lane = 0; lane < tile->dots.run; lane++) {
        LLVMValueRef x = value_in_lane(emitter, left, lane);
        double raising = ldexp(1, PRODUCT_EXPONENT - subnormal_field_exponent(field, lane));
        products = build_multiply_add(
            emitter, DP_FLOAT32, on_reals(emitter, EXPR_MULTIPLY, x, build_real(emitter, raising)),
            lane_of(emitter, fields, lane), products);
        plain = on_reals(emitter, EXPR_SUBTRACT, plain, x);
    }
    return build_multiply_add(
        emitter, DP_FLOAT32, products, build_real(emitter, ldexp(1, -PRODUCT_EXPONENT)),
        on_reals(emitter, EXPR_MULTIPLY, plain,
                 value_in_lane(emitter, emit_value(emitter, tile->blocked.zero), 0)));
}

static LLVMValueRef multiply_fields(Emitter *emitter, const DotBlock *tile, LaneValue left) {
    if (tile->kernel->factor_dtype == DP_FLOAT16)
        return multiply_subnormals(emitter, tile, left);
    LaneValue centred = {.base = build_centred_fields(emitter, &tile->blocked,
                                                      axes_last_index(&tile->matmul->depth))};
    return add_products(emitter, tile, left, centred, build_real(emitter, 0));
}

static LLVMValueRef add_run(Emitter *emitter, const DotBlock *tile, LaneValue left,
                            LLVMValueRef total) {
    if (!tile->blocked.scale)
        return add_products(emitter, tile, left, emit_value(emitter, tile->matmul->right), total);
    return build_multiply_add(emitter, DP_FLOAT32, multiply_fields(emitter, tile, left),
                              emit_scalar(emitter, tile->blocked.scale), total);
}

static void multiply_runs(Emitter *emitter, const DotBlock *tile) {
    const Contraction *matmul = tile->matmul;
    Dots dots = tile->dots;
    Phase phase = phase_begin(emitter);
    Corner place = split_number(emitter, phase.thread, dots.team);
    place.row = size_times(emitter, place.row, dots.columns);
    LLVMValueRef totals[MOST_TEAM_COLUMNS];
    for (unsigned i = 0; i < dots.columns; i++)
        totals[i] = variable_new(emitter, LLVMConstNull(tile->sums.element));

    Loop loop = loop_begin(emitter, place.column,
                           emit_scalar(emitter, divide_int(matmul->depth.count, dots.run)));
    scope_spread_index(emitter, axes_last_index(&matmul->depth),
                       size_times(emitter, loop.counter, dots.run), dots.run);
    LaneValue left = emit_value(emitter, tile->left);
    bool is_whole = expr_is(modulo_int(matmul->columns.count, dots_block_columns(dots)), 0);
    for (unsigned i = 0; i < dots.columns; i++) {
        scope_push(emitter);
        LLVMValueRef column = past(emitter, size_plus(emitter, tile->first_column, place.row), i);
        if (is_whole)
            scope_set_axes(emitter, &matmul->columns, column);
        else
            set_nearest(emitter, &matmul->columns, column);
        emitter->loads_once = emitter->on_cuda;
        variable_set(emitter, totals[i],
                     add_run(emitter, tile, left, variable_get(emitter, totals[i])));
        emitter->loads_once = false;
        scope_pop(emitter);
    }
    loop_end(emitter, loop, build_size(emitter, dots.team));

    Buffer own = shared_at(emitter, tile->sums, place, tile->stride);
    for (unsigned i = 0; i < dots.columns; i++)
        buffer_store(emitter, buffer_row(emitter, own, build_size(emitter, i), tile->stride),
                     variable_get(emitter, totals[i]));
    phase_end(emitter, phase);
}

static void finish_columns(Emitter *emitter, const DotBlock *tile) {
    const Contraction *matmul = tile->matmul;
    DpDType dtype = matmul->sum->dtype;
    ThreadArray gathered = thread_array_new(emitter, dtype, 1);
    Phase phase = phase_begin_for(
        emitter, build_size(emitter, (int64_t)dots_block_columns(tile->dots) * tile->gatherers));
    Corner place = split_number(emitter, phase.thread, tile->gatherers);
    own_set(emitter, gathered, phase, 0,
            sum_slices(emitter, dtype, shared_at(emitter, tile->sums, place, tile->stride),
                       tile->dots.team / tile->gatherers, tile->gatherers));

    phase = phase_next_in_warp(emitter, phase);
    place = split_number(emitter, phase.thread, tile->gatherers);
    LLVMValueRef sum = thread_array_combine(emitter, gathered, phase, 0, EXPR_ADD, tile->gatherers);
    if (tile->scale)
        sum = on_reals(emitter, EXPR_MULTIPLY, sum, emit_scalar(emitter, tile->scale));
    LLVMValueRef column = size_plus(emitter, tile->first_column, place.row);
    Branch stores = branch_begin(
        emitter, LLVMBuildAnd(emitter->builder, LLVMBuildIsNull(emitter->builder, place.column, ""),
                              is_among(emitter, column, &matmul->columns), ""));
    scope_set_axes(emitter, &matmul->columns, column);
    emit_epilogue(emitter, tile->kernel, matmul, sum);
    branch_end(emitter, stores);
    phase_end(emitter, phase);
}

/* The whole block takes the summaries of the row, such as a norm's sum. */
static void summarise_row(Emitter *emitter, const DotBlock *tile, const Expr *expr) {
    emitter->team_lanes = tile->dots.run;
    emitter->scope->whole_team = emitter->on_cuda;
    emit_invariants(emitter, expr, axes_last_index(&tile->matmul->depth));
    emitter->scope->whole_team = false;
    emitter->team_lanes = 1;
}

unsigned block_dots_sum_count(Dots dots) {
    return dots_block_columns(dots) * (dots.team + MIN(dots.team / dots.columns, WARP_THREADS));
}

/* Neighbouring items are the rows of the same columns, and so find those in the cache. */
void emit_block_dots(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                     const Expr *left, Buffer shared, LLVMValueRef item) {
    const Contraction *matmul = &schedule->contraction;
    Dots dots = schedule->dots;
    DotBlock tile = {kernel, matmul, dots, left, .sums = shared};
    tile.stride = block_dots_sum_count(dots) / dots_block_columns(dots);
    tile.gatherers = tile.stride - dots.team;
    tile.blocked = find_centrable_weight(matmul, dots.run);

    Contraction one_row = *matmul;
    one_row.rows = axes_none(left->pool);
    LLVMValueRef rows = emit_scalar(emitter, matmul->rows.count);
    scope_set_axes(emitter, &matmul->rows, size_modulo(emitter, item, rows));
    tile.first_column =
        enter_tile(emitter, &one_row, size_divide(emitter, item, rows), 1, dots_block_columns(dots))
            .column;
    if (left == schedule->prologue) {
        summarise_row(emitter, &tile, left);
        tile.scale = schedule->prologue_scale;
    }
    multiply_runs(emitter, &tile);
    if (tile.scale)
        summarise_row(emitter, &tile, tile.scale);
    finish_columns(emitter, &tile);
}

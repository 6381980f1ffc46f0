/* A sliding window on CUDA, by register tiling: a thread computes a strip of neighbouring outputs,
 * for one vector of channels. It loads each place of a row of the window once for the whole strip,
 * and each weight too. Threads share nothing but the cache. */
#include "kernel/affine.h"
#include "lower/llvm/phase.h"

enum { BLOCKS_TOGETHER = 2 };

typedef struct {
    const Kernel *kernel;
    const Schedule *schedule;
    StripShape shape;
    LLVMValueRef first;                 /* its place along the window's axis */
    LLVMValueRef totals[LONGEST_STRIP]; /* variables */
} WindowStrip;

static const Expr *spare_index(const WindowStrip *strip) {
    return expr_index(strip->kernel->body->pool, strip->kernel->rank);
}

/* Neighbouring items take the vectors of a group of channels, and then the strips below each other.
 * The last strip of a row moves back, and computes some outputs again. */
static void enter_strip(Emitter *emitter, WindowStrip *strip, LLVMValueRef item) {
    const Schedule *schedule = strip->schedule;
    Axes axes = axes_of_kernel(strip->kernel);
    int along = schedule->window.axis;
    const Expr *index = axes.indices[along];
    const Expr *channel = axes_last_index(&axes);
    const Expr *group = spare_index(strip);
    const Expr *channels = axes_last_extent(&axes);
    const Expr *vectors = divide_int(schedule->channel_group, strip->shape.lanes);
    Axes order = axes_none(index->pool);
    for (int axis = 0; axis < axes.rank - 1; axis++)
        if (axis != along && axis != along - 1)
            axes_append(&order, axes.indices[axis], axes.extents[axis]);
    axes_append(&order, group,
                channels == schedule->channel_group ? int_like(group, 1)
                                                    : divide(channels, schedule->channel_group));
    axes_append(&order, index,
                ceil_divide(axes.extents[along], int_like(index, strip->shape.length)));
    if (along > 0)
        axes_append(&order, axes.indices[along - 1], axes.extents[along - 1]);
    axes_append(&order, channel, vectors);
    scope_set_axes(emitter, &order, item);

    strip->first =
        emit_scalar(emitter, minimum(times_int(index, strip->shape.length),
                                     minus_int(axes.extents[along], strip->shape.length)));
    LLVMValueRef vector = emit_scalar(emitter, plus(times(group, vectors), channel));
    scope_push(emitter);
    scope_set_index(emitter, index, strip->first);
    scope_spread_index(emitter, channel, size_times(emitter, vector, strip->shape.lanes),
                       strip->shape.lanes);
}

/* A load of 16-bit floats, which may be guarded, as whole words. The assembler keeps a guarded load
 * where it stands, so one that was widened under its guard would be waited for there. */
static LLVMValueRef fetch_halves(Emitter *emitter, const Expr *factor) {
    bool is_guarded = factor->kind == EXPR_WHEN;
    const Expr *load = is_guarded ? factor->operands[1] : factor;
    const Expr *padding = is_guarded ? factor->operands[2] : int_like(factor, 0);
    LLVMTypeRef words = LLVMVectorType(memory_type(emitter, DP_UINT32), emitter->scope->lanes / 2);
    LLVMValueRef bits = to_memory_form(
        emitter, load->dtype, value_shaped_like(emitter, emit_value(emitter, padding), load));
    LLVMValueRef result =
        variable_new(emitter, LLVMBuildBitCast(emitter->builder, bits, words, ""));
    LaneValue offset = emit_value(emitter, load->operands[0]);
    Branch branch = branch_begin(emitter, is_guarded ? emit_scalar(emitter, factor->operands[0])
                                                     : build_true(emitter));
    variable_set(emitter, result, build_load_bits(emitter, load, offset, words));
    branch_end(emitter, branch);
    return variable_get(emitter, result);
}

static void widen_halves(Emitter *emitter, const Expr *factor, LLVMValueRef words) {
    LLVMValueRef bits = reinterpret_vector(emitter, words, DP_UINT16);
    scope_remember(emitter, factor,
                   (LaneValue){.base = from_memory_form(emitter, factor->dtype, bits)});
}

/* The distinct pixels and plain weights of the steps. A pixel that is known to be padding is none.
 */
static GPtrArray *list_loads(const WindowStrip *strip, const GPtrArray *steps) {
    const Expr *channel = expr_index(strip->kernel->body->pool, strip->kernel->rank - 1);
    GPtrArray *loads = g_ptr_array_new();
    for (guint i = 0; i < steps->len; i++) {
        const Expr *term = ((const Expr *)steps->pdata[i])->operands[2];
        bool is_product = term->kind == EXPR_MULTIPLY;
        for (int side = 0; side <= is_product; side++) {
            const Expr *factor = is_product ? term->operands[side] : term;
            const Expr *load = !side && factor->kind == EXPR_WHEN ? factor->operands[1] : factor;
            if (load->kind == EXPR_LOAD &&
                affine_stride(load->operands[0], channel) == int_like(channel, 1) &&
                !g_ptr_array_find(loads, factor, NULL))
                g_ptr_array_add(loads, (gpointer)factor);
        }
    }
    return loads;
}

/* Takes so many rows of the window, from `first` on. All their loads come before any sum. */
static void take_rows(Emitter *emitter, const WindowStrip *strip, const Expr *first,
                      int64_t count) {
    const SlidingWindow *window = &strip->schedule->window;
    g_autoptr(GPtrArray) steps = g_ptr_array_new();
    for (int64_t row = 0; row < count; row++)
        for (int64_t k = 0; k < window->width; k++)
            for (unsigned i = 0; i < strip->shape.length; i++)
                g_ptr_array_add(steps,
                                (gpointer)sliding_window_step(window, plus_int(first, row), i, k));
    g_autoptr(GPtrArray) loads = list_loads(strip, steps);
    g_autofree LLVMValueRef *fetched = g_new0(LLVMValueRef, loads->len);
    for (guint i = 0; i < loads->len; i++)
        if (strip->shape.lanes > 1 && dtype_is_half(((const Expr *)loads->pdata[i])->dtype))
            fetched[i] = fetch_halves(emitter, loads->pdata[i]);
        else
            emit_value(emitter, loads->pdata[i]);
    for (guint i = 0; i < loads->len; i++)
        if (fetched[i])
            widen_halves(emitter, loads->pdata[i], fetched[i]);
    for (guint i = 0; i < steps->len; i++)
        emit_reduction_step(emitter, steps->pdata[i], strip->totals[i % strip->shape.length]);
}

static void take_window(Emitter *emitter, const WindowStrip *strip) {
    const SlidingWindow *window = &strip->schedule->window;
    const Expr *rows = window->rows.count;
    if (sliding_window_registers(window, strip->shape, expr_value(rows)) <= STRIP_REGISTERS) {
        take_rows(emitter, strip, int_like(rows, 0), expr_value(rows));
        return;
    }
    const Expr *row = spare_index(strip);
    Loop loop = loop_begin(emitter, build_size(emitter, 0), emit_scalar(emitter, rows));
    scope_set_index(emitter, row, loop.counter);
    take_rows(emitter, strip, row, 1);
    loop_end(emitter, loop, build_size(emitter, 1));
}

static void emit_strip(Emitter *emitter, WindowStrip *strip, LLVMValueRef item) {
    const SlidingWindow *window = &strip->schedule->window;
    const Expr *total = window->total;
    enter_strip(emitter, strip, item);
    LaneValue identity =
        emit_value(emitter, expr_identity(total->pool, (ExprKind)total->value, total->dtype));
    for (unsigned i = 0; i < strip->shape.length; i++)
        strip->totals[i] = variable_new(emitter, value_shaped_like(emitter, identity, total));
    take_window(emitter, strip);
    for (unsigned i = 0; i < strip->shape.length; i++) {
        scope_push(emitter);
        scope_set_index(emitter, expr_index(total->pool, window->axis),
                        past(emitter, strip->first, i));
        emit_epilogue(emitter, strip->kernel, &(Contraction){.sum = total},
                      variable_get(emitter, strip->totals[i]));
        scope_pop(emitter);
    }
    scope_pop(emitter);
}

/* Where sizes are unknown, the kernel holds both shapes of strip. */
void emit_strips(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                 ItemRange range) {
    const Expr *conditions[] = {invert(schedule->large_tiles), schedule->large_tiles};
    StripShape shapes[] = {schedule->small_strip, schedule->large_strip};
    emitter->steps_by_terms = emitter->on_cuda;
    reserve_room_for_blocks(emitter, BLOCKS_TOGETHER);
    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++) {
        if (expr_is(conditions[i], 0))
            continue;
        Branch branch = branch_begin(emitter, emit_scalar(emitter, conditions[i]));
        Loop loop = loop_begin(emitter, range.begin, range.end);
        emit_strip(emitter, &(WindowStrip){kernel, schedule, .shape = shapes[i]}, loop.counter);
        loop_end(emitter, loop, range.step);
        branch_end(emitter, branch);
    }
}

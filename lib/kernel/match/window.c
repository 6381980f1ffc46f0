#include "kernel/match/window.h"

#include "kernel/affine.h"

/* A row of the window is unrolled. */
enum { WIDEST_WINDOW = 32 };

/* NULL unless `pixel` is one load, which may be guarded, and nothing else in it reads memory. */
static const Expr *load_of_pixel(const Expr *pixel) {
    const Expr *load =
        pixel->kind == EXPR_WHEN && !pixel->operands[2]->indices ? pixel->operands[1] : pixel;
    g_autoptr(GPtrArray) parts = expr_parts(&pixel, 1);
    for (guint i = 0; i < parts->len; i++)
        if (((const Expr *)parts->pdata[i])->kind == EXPR_LOAD && parts->pdata[i] != load)
            return NULL;
    return load->kind == EXPR_LOAD ? load : NULL;
}

/* The first part of an offset in which `step` meets another variable, or NULL. */
static const Expr *find_place(const Expr *offset, const Expr *step) {
    g_autoptr(GPtrArray) parts = expr_parts(&offset, 1);
    for (guint i = 0; i < parts->len; i++) {
        const Expr *part = parts->pdata[i];
        if (part->indices & step->indices && part->indices != step->indices)
            return part;
    }
    return NULL;
}

/* 0 unless it is a constant above that. */
static int64_t forward_stride(const Expr *place, const Expr *index) {
    const Expr *stride = affine_stride(place, index);
    return stride && expr_is_constant(stride) ? MAX(expr_value(stride), 0) : 0;
}

static bool match_pixel(const Kernel *kernel, const Expr *pixel, SlidingWindow *window) {
    const Expr *step = window->row->operands[0];
    const Expr *channel = expr_index(pixel->pool, kernel->rank - 1);
    window->pixel = pixel;
    window->load = load_of_pixel(pixel);
    window->place = window->load ? find_place(window->load->operands[0], step) : NULL;
    if (!window->place || forward_stride(window->load->operands[0], channel) != 1 ||
        (pixel->kind == EXPR_WHEN && pixel->operands[0]->indices & channel->indices))
        return false;
    window->axis = __builtin_ctzll(window->place->indices);
    const Expr *along = expr_index(pixel->pool, window->axis);
    uint64_t both = along->indices | step->indices;
    window->stride = forward_stride(window->place, along);
    window->dilation = forward_stride(window->place, step);
    const Expr *zero = expr_size(pixel->pool, 0);
    return window->axis < kernel->rank - 1 && window->place->indices == both && window->stride &&
           window->dilation && !(expr_replace(pixel, window->place, zero)->indices & both) &&
           !(expr_replace(window->row->operands[2], pixel, int_like(pixel, 1))->indices &
             along->indices);
}

static bool continues(const Expr *total, const Expr *part) {
    return part->kind == EXPR_REDUCE && part->value == total->value && part->value != EXPR_BISECT &&
           expr_is_constant(part->operands[1]) && expr_value(part->operands[1]) > 0;
}

static bool match(const Kernel *kernel, const Expr *total, SlidingWindow *window) {
    if (!continues(total, total))
        return false;
    *window = (SlidingWindow){.total = total, .rows = axes_none(total->pool), .row = total};
    for (; continues(total, window->row->operands[2]) && window->rows.rank < DP_MAX_RANK;
         window->row = window->row->operands[2])
        axes_append(&window->rows, window->row->operands[0], window->row->operands[1]);
    window->width = expr_value(window->row->operands[1]);
    const Expr *term = window->row->operands[2];
    return window->width <= WIDEST_WINDOW &&
           match_pixel(kernel, term->kind == EXPR_MULTIPLY ? term->operands[0] : term, window);
}

bool sliding_window_find(const Kernel *kernel, SlidingWindow *window) {
    g_autoptr(GPtrArray) parts = expr_certain_parts(kernel->body);
    for (guint i = 0; i < parts->len; i++)
        if (match(kernel, parts->pdata[i], window))
            return true;
    return false;
}

/* Where it can, a load's offset is that of the first place plus a constant, which costs a GPU no
 * instruction. */
static const Expr *shifted_pixel(const SlidingWindow *window, int64_t shift) {
    const Expr *step = window->row->operands[0];
    const Expr *zero = int_like(step, 0);
    const Expr *offset = window->load->operands[0];
    const Expr *pixel = window->pixel;
    const Expr *pitch = affine_stride(expr_replace(offset, window->place, step), step);
    if (pitch)
        pixel = expr_replace(pixel, offset,
                             plus(expr_with_index(offset, step, zero), times_int(pitch, shift)));
    return expr_replace(pixel, window->place,
                        plus_int(expr_with_index(window->place, step, zero), shift));
}

const Expr *sliding_window_step(const SlidingWindow *window, const Expr *row, int64_t distance,
                                int64_t k) {
    const Expr *const *loop = window->row->operands;
    const Expr *values[MAX_INDICES] = {0};
    values[loop[0]->value] = int_like(row, k);
    for (int axis = window->rows.rank - 1; axis >= 0; axis--) {
        values[window->rows.indices[axis]->value] =
            axis ? modulo(row, window->rows.extents[axis]) : row;
        row = divide(row, window->rows.extents[axis]);
    }
    const Expr *pixel = shifted_pixel(window, distance * window->stride + k * window->dilation);
    const Expr *term = expr_substitute(expr_replace(loop[2], window->pixel, pixel), values);
    return expr_reduce((ExprKind)window->row->value, loop[0], loop[1], term);
}

int64_t sliding_window_places(const SlidingWindow *window, int64_t outputs) {
    return MIN((outputs - 1) * window->stride + (window->width - 1) * window->dilation + 1,
               outputs * window->width);
}

static int64_t vector_registers(DpDType dtype, unsigned lanes) {
    return MAX((int64_t)(lanes * dp_dtype_size(dtype) / sizeof(uint32_t)), 1);
}

int64_t sliding_window_registers(const SlidingWindow *window, StripShape strip, int64_t rows) {
    bool has_weights = window->row->operands[2] != window->pixel;
    int64_t loads = sliding_window_places(window, strip.length) + has_weights * window->width;
    return rows * loads * vector_registers(window->load->dtype, strip.lanes) +
           strip.length * vector_registers(computing_dtype(window->total->dtype), strip.lanes);
}

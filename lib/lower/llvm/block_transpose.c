/* A map that reads its input transposed, on CUDA. A block takes a rectangle of the output. Its
 * threads first go down that, to compute the transposed part of the body into shared memory, and
 * then across, to compute the rest and store it. So all their accesses are coalesced. */
#include "lower/llvm/phase.h"

enum { BLOCKS_TOGETHER = 5, MOST_UNROLLED_PARTS = 256 };

enum { DOWN, ACROSS };

typedef struct {
    const Kernel *kernel;
    const Expr *transposed;
    Axes axes[2]; /* one each */
    unsigned sides[2];
    LLVMValueRef first[2];
    Buffer shared;
} Rectangle;

/* An odd length spreads a column over the banks. */
static unsigned shared_stride(const Rectangle *rectangle) {
    return rectangle->sides[ACROSS] + 1;
}

static void enter_rectangle(Emitter *emitter, Rectangle *rectangle, LLVMValueRef item) {
    Axes axes =
        schedule_squares_of(rectangle->kernel, (int)rectangle->axes[DOWN].indices[0]->value);
    scope_set_axes(emitter, &axes, item);
    for (int way = DOWN; way <= ACROSS; way++)
        rectangle->first[way] = size_times(
            emitter, emit_scalar(emitter, rectangle->axes[way].indices[0]), rectangle->sides[way]);
}

/* Past an edge the last element stands in, so that no load needs a branch. */
static void share_element(Emitter *emitter, const Rectangle *rectangle, Corner place) {
    scope_push(emitter);
    set_nearest(emitter, &rectangle->axes[DOWN],
                size_plus(emitter, rectangle->first[DOWN], place.row));
    set_nearest(emitter, &rectangle->axes[ACROSS],
                size_plus(emitter, rectangle->first[ACROSS], place.column));
    buffer_store(emitter, shared_at(emitter, rectangle->shared, place, shared_stride(rectangle)),
                 emit_scalar(emitter, rectangle->transposed));
    scope_pop(emitter);
}

static void go_down(Emitter *emitter, const Rectangle *rectangle) {
    const unsigned *sides = rectangle->sides;
    unsigned step = CUDA_BLOCK_THREADS / sides[DOWN];
    unsigned parts =
        (unsigned)schedule_varying_parts(rectangle->transposed, rectangle->axes[ACROSS].indices[0]);
    unsigned at_once = sides[ACROSS] / step;
    while (at_once > 1 && at_once * parts > MOST_UNROLLED_PARTS)
        at_once /= 2;
    Phase phase = phase_begin(emitter);
    Corner own = split_number(emitter, phase.thread, sides[DOWN]);
    Loop loop = loop_begin(emitter, build_size(emitter, 0), build_size(emitter, sides[ACROSS]));
    LLVMValueRef column = size_plus(emitter, own.row, loop.counter);
    for (unsigned turn = 0; turn < at_once; turn++)
        share_element(emitter, rectangle, (Corner){own.column, past(emitter, column, turn * step)});
    loop_end(emitter, loop, build_size(emitter, (int64_t)at_once * step));
    phase_end(emitter, phase);
}

static void go_across(Emitter *emitter, const Rectangle *rectangle) {
    const Axes *down = &rectangle->axes[DOWN];
    const Axes *across = &rectangle->axes[ACROSS];
    Phase phase = phase_begin(emitter);
    Corner own = split_number(emitter, phase.thread, rectangle->sides[ACROSS]);
    LLVMValueRef column = size_plus(emitter, rectangle->first[ACROSS], own.column);
    Branch inside = branch_begin(emitter, is_among(emitter, column, across));
    scope_set_axes(emitter, across, column);
    Span rows =
        span_within(emitter, rectangle->first[DOWN], build_size(emitter, rectangle->sides[DOWN]),
                    emit_scalar(emitter, down->count));
    Loop loop = loop_begin(emitter, own.row, span_length(emitter, rows));
    scope_set_axes(emitter, down, size_plus(emitter, rows.begin, loop.counter));
    Buffer element = shared_at(emitter, rectangle->shared, (Corner){loop.counter, own.column},
                               shared_stride(rectangle));
    emit_epilogue(emitter, rectangle->kernel, &(Contraction){.sum = rectangle->transposed},
                  buffer_load(emitter, element, 1));
    loop_end(emitter, loop, build_size(emitter, CUDA_BLOCK_THREADS / rectangle->sides[ACROSS]));
    branch_end(emitter, inside);
    phase_end(emitter, phase);
}

void emit_block_squares(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                        ItemRange range) {
    ExprPool *pool = kernel->body->pool;
    Rectangle rectangle = {kernel, .transposed = schedule->transposed};
    for (int way = DOWN; way <= ACROSS; way++) {
        int axis = way == DOWN ? schedule->down_axis : kernel->rank - 1;
        rectangle.axes[way] = axes_none(pool);
        axes_append(&rectangle.axes[way], expr_index(pool, axis), kernel->extents[axis]);
        rectangle.sides[way] = schedule_square_side(kernel->extents[axis]);
    }
    rectangle.shared = buffer_new_shared(emitter, schedule->transposed->dtype,
                                         rectangle.sides[DOWN] * shared_stride(&rectangle));
    reserve_room_for_blocks(emitter, BLOCKS_TOGETHER);
    Loop loop = loop_begin(emitter, range.begin, range.end);
    enter_rectangle(emitter, &rectangle, loop.counter);
    go_down(emitter, &rectangle);
    go_across(emitter, &rectangle);
    loop_end(emitter, loop, range.step);
}

/* A reduction down the columns of its input on CUDA, such as a global pooling with the channels
 * last. A block takes a few vectors of outputs. Its threads form slices that each cover those and
 * take the steps in turn, and whose totals meet in shared memory. */
#include "lower/llvm/phase.h"

enum { BLOCKS_TOGETHER = 3, MOST_STEPS_AT_ONCE = 8, MOST_UNROLLED_PARTS = 160 };

typedef struct {
    const Kernel *kernel;
    const Schedule *schedule;
    const ColumnReduction *reduction;
    unsigned vectors; /* of a block */
    unsigned slices;
} ColumnBlock;

static unsigned steps_at_once(const ColumnBlock *block) {
    const ColumnReduction *reduction = block->reduction;
    int parts = schedule_varying_parts(reduction->term, axes_last_index(&reduction->steps));
    int64_t most = CLAMP(MOST_UNROLLED_PARTS / parts, 1, MOST_STEPS_AT_ONCE);
    int64_t turns = (reduction->length->bounds.high - 1) / block->slices + 1;
    return (unsigned)CLAMP(turns, 1, most);
}

/* The variables of the steps have a bound that lets them be found in 32 bits. */
static LLVMValueRef term_at(Emitter *emitter, const ColumnReduction *reduction, LLVMValueRef step) {
    Axes bounded = reduction->steps;
    bounded.count = reduction->length;
    scope_push(emitter);
    scope_set_axes(emitter, &bounded, step);
    LLVMValueRef term =
        value_shaped_like(emitter, emit_value(emitter, reduction->term), reduction->total);
    scope_pop(emitter);
    return term;
}

/* A step past the end repeats the first and is then dropped, so that no load needs a branch. */
static void take_steps(Emitter *emitter, const ColumnBlock *block, LLVMValueRef first,
                       unsigned count, LLVMValueRef variable) {
    const Expr *total = block->reduction->total;
    LLVMValueRef counts[MOST_STEPS_AT_ONCE];
    LLVMValueRef terms[MOST_STEPS_AT_ONCE];
    for (unsigned turn = 0; turn < count; turn++) {
        LLVMValueRef step = past(emitter, first, turn * block->slices);
        counts[turn] =
            turn ? is_among(emitter, step, &block->reduction->steps) : build_true(emitter);
        terms[turn] =
            term_at(emitter, block->reduction, choose(emitter, counts[turn], step, first));
    }
    for (unsigned turn = 0; turn < count; turn++) {
        LLVMValueRef before = variable_get(emitter, variable);
        LLVMValueRef after =
            build_binary(emitter, (ExprKind)total->value, total->dtype, before, terms[turn]);
        variable_set(emitter, variable, choose(emitter, counts[turn], after, before));
    }
}

static LLVMValueRef reduce_slice(Emitter *emitter, const ColumnBlock *block, LLVMValueRef slice) {
    const Expr *total = block->reduction->total;
    LaneValue identity =
        emit_value(emitter, expr_identity(total->pool, (ExprKind)total->value, total->dtype));
    LLVMValueRef variable = variable_new(emitter, value_shaped_like(emitter, identity, total));
    unsigned at_once = steps_at_once(block);
    Loop loop = loop_begin(emitter, slice, emit_scalar(emitter, block->reduction->steps.count));
    take_steps(emitter, block, loop.counter, at_once, variable);
    loop_end(emitter, loop, build_size(emitter, (int64_t)at_once * block->slices));
    return variable_get(emitter, variable);
}

/* Binds the outputs from `first` on, in a branch that is taken if there are any. */
static Branch enter_outputs(Emitter *emitter, const Kernel *kernel, LLVMValueRef first,
                            unsigned lanes) {
    Axes axes = axes_of_kernel(kernel);
    Branch inside = branch_begin(emitter, is_among(emitter, first, &axes));
    scope_set_axes(emitter, &axes, first);
    const Expr *last = axes_last_index(&axes);
    scope_spread_index(emitter, last, emit_scalar(emitter, last), lanes);
    return inside;
}

static void finish(Emitter *emitter, const ColumnBlock *block, LLVMValueRef total) {
    emit_epilogue(emitter, block->kernel, &(Contraction){.sum = block->reduction->total}, total);
}

static void join_slices(Emitter *emitter, const ColumnBlock *block, Buffer shared,
                        LLVMValueRef first) {
    const Expr *total = block->reduction->total;
    unsigned width = block->vectors * block->schedule->lanes;
    Phase phase = phase_begin_for(emitter, build_size(emitter, width));
    Branch inside =
        enter_outputs(emitter, block->kernel, size_plus(emitter, first, phase.thread), 1);
    Buffer column = buffer_at(emitter, shared, phase.thread);
    LLVMValueRef joined = buffer_load(emitter, column, 1);
    for (unsigned slice = 1; slice < block->slices; slice++)
        joined = build_binary(
            emitter, (ExprKind)total->value, total->dtype, joined,
            buffer_load(emitter, buffer_row(emitter, column, build_size(emitter, slice), width),
                        1));
    finish(emitter, block, joined);
    branch_end(emitter, inside);
    phase_end(emitter, phase);
}

static void emit_block(Emitter *emitter, const ColumnBlock *block, LLVMValueRef item) {
    unsigned lanes = block->schedule->lanes;
    LLVMValueRef first = size_times(emitter, item, block->vectors * lanes);
    Phase phase = phase_begin(emitter);
    Corner place = split_number(emitter, phase.thread, block->vectors);
    Branch inside =
        enter_outputs(emitter, block->kernel,
                      size_plus(emitter, first, size_times(emitter, place.column, lanes)), lanes);
    LLVMValueRef total = reduce_slice(emitter, block, place.row);
    if (block->slices == 1) {
        finish(emitter, block, total);
        branch_end(emitter, inside);
        phase_leave(emitter, phase);
        return;
    }
    Buffer shared =
        buffer_new_shared(emitter, block->reduction->total->dtype, CUDA_BLOCK_THREADS * lanes);
    buffer_store(emitter, buffer_row(emitter, shared, phase.thread, lanes), total);
    branch_end(emitter, inside);
    phase_end(emitter, phase);
    join_slices(emitter, block, shared, first);
}

void emit_block_columns(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                        ItemRange range) {
    const Expr *conditions[] = {invert(schedule->large_tiles), schedule->large_tiles};
    unsigned vectors[] = {schedule->columns.vectors, CUDA_BLOCK_THREADS};
    reserve_room_for_blocks(emitter, BLOCKS_TOGETHER);
    for (size_t i = 0; i < G_N_ELEMENTS(vectors); i++) {
        if (expr_is(conditions[i], 0))
            continue;
        ColumnBlock block = {kernel, schedule, &schedule->columns, vectors[i],
                             CUDA_BLOCK_THREADS / vectors[i]};
        Branch branch = branch_begin(emitter, emit_scalar(emitter, conditions[i]));
        Loop loop = loop_begin(emitter, range.begin, range.end);
        emit_block(emitter, &block, loop.counter);
        loop_end(emitter, loop, range.step);
        branch_end(emitter, branch);
    }
}

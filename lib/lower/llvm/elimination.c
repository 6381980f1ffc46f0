/* The host's loops for an ELIMINATE stage, which is the serial core of non-maximum suppression:
 * each element that is still alive, in order, removes the later ones that it conflicts with. An
 * item is a row. The lanes share the tests against each survivor. */
#include "lower/llvm/nest.h"

#include "ir/formula/algebra.h"

enum { ROW, SURVIVOR, CANDIDATE };

static const Expr *variable(const Kernel *kernel, int axis) {
    return expr_index(kernel->body->pool, axis);
}

static const Expr *flag_offset(const Kernel *kernel, int axis) {
    return plus(times(variable(kernel, ROW), kernel->extents[axis]), variable(kernel, axis));
}

static const Expr *flag(const Kernel *kernel, int axis) {
    const Expr *offset = flag_offset(kernel, axis);
    return expr_make(offset->pool, EXPR_LOAD, DP_BOOL, 0, 1, &offset);
}

typedef struct {
    const Kernel *kernel;
    const Expr *stays; /* the candidate's new flag */
} Elimination;

static void update_flag(Emitter *emitter, const Elimination *elimination) {
    LaneValue stays = emit_value(emitter, elimination->stays);
    build_store(emitter, DP_BOOL, emit_value(emitter, flag_offset(elimination->kernel, CANDIDATE)),
                stays, NULL);
}

/* A survivor clears few flags, so most vectors of them are not even read. */
static void update_flags_if_any_is_beaten(Emitter *emitter, const void *data) {
    const Elimination *elimination = data;
    const Expr *beaten = elimination->kernel->body;
    Branch branch = branch_unless_idle(emitter, beaten, int_like(beaten, false));
    update_flag(emitter, elimination);
    branch_end(emitter, branch);
}

/* Updates the flags from `first` on. */
static void emit_round(Emitter *emitter, const Elimination *elimination, LLVMValueRef first) {
    const Kernel *kernel = elimination->kernel;
    const Expr *candidate = variable(kernel, CANDIDATE);
    LLVMValueRef extent = emit_scalar(emitter, kernel->extents[CANDIDATE]);
    emit_invariants(emitter, kernel->body, candidate);
    Sweep sweep = {candidate, kernel->extents[CANDIDATE], HOST_LANES,
                   .body = update_flags_if_any_is_beaten, .data = elimination};
    build_sweep(emitter, &sweep,
                build_on_sizes(emitter, EXPR_AND, first, build_size(emitter, -HOST_LANES)), extent);
}

static void emit_row(Emitter *emitter, const Elimination *elimination) {
    const Kernel *kernel = elimination->kernel;
    LLVMValueRef zero = build_size(emitter, 0);
    LLVMValueRef one = build_size(emitter, 1);
    LLVMValueRef extent = emit_scalar(emitter, kernel->extents[SURVIVOR]);
    /* A negative limit counts down without ever reaching zero. */
    const Expr *limit = maximum_int(expr_cast(kernel->extra, DP_INT64), -1);
    LLVMValueRef rounds_left = variable_new(emitter, emit_scalar(emitter, limit));
    LLVMValueRef step = variable_new(emitter, zero);

    Loop loop = loop_begin(emitter, zero, extent);
    LLVMValueRef left = variable_get(emitter, rounds_left);
    Branch is_over = branch_begin(emitter, build_on_sizes(emitter, EXPR_EQUAL, left, zero));
    variable_set(emitter, step, extent);
    is_over = branch_otherwise(emitter, is_over);
    variable_set(emitter, step, one);
    scope_set_index(emitter, variable(kernel, SURVIVOR), loop.counter);
    Branch survives = branch_begin(emitter, emit_scalar(emitter, flag(kernel, SURVIVOR)));
    variable_set(emitter, rounds_left, size_minus(emitter, left, one));
    emit_round(emitter, elimination, size_plus(emitter, loop.counter, one));
    branch_end(emitter, survives);
    branch_end(emitter, is_over);
    loop_end(emitter, loop, variable_get(emitter, step));
}

void emit_elimination(Emitter *emitter, const Kernel *kernel, ItemRange range) {
    const Expr *is_later = less(variable(kernel, SURVIVOR), variable(kernel, CANDIDATE));
    const Expr *was_set = flag(kernel, CANDIDATE);
    /* Masks would cost more than the work that they save. */
    Elimination elimination = {kernel, bit_and(was_set, invert(bit_and(is_later, kernel->body)))};
    Loop loop = loop_begin(emitter, range.begin, range.end);
    scope_set_index(emitter, variable(kernel, ROW), loop.counter);
    emit_row(emitter, &elimination);
    loop_end(emitter, loop, range.step);
}

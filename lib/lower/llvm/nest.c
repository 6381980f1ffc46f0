/* The loops around a kernel's body, for maps, scans, recurrences and scatters. */
#include "lower/llvm/nest.h"

#include "ir/formula/algebra.h"

enum { COSTLY_PARTS = 20 };

typedef struct {
    const Kernel *kernel;
    const Schedule *schedule;
    const Expr *last_index;
    const Expr *last_extent;
    const Expr *offset; /* where `value` goes in the output */
    const Expr *value;
} Nest;

static const Expr *axis_index(const Nest *nest, int axis) {
    return expr_index(nest->kernel->body->pool, axis);
}

/* Gives the first `count` loop variables the position that is `flat` in row-major order. */
static void bind_axes(Emitter *emitter, const Nest *nest, int count, LLVMValueRef flat) {
    Axes all = axes_of_kernel(nest->kernel);
    Axes leading = axes_leading(&all, count);
    scope_set_axes(emitter, &leading, flat);
}

static void store(Emitter *emitter, const Nest *nest, LaneValue value) {
    build_store(emitter, nest->kernel->dtype, emit_value(emitter, nest->offset), value, NULL);
}

static void compute_and_store(Emitter *emitter, const void *data) {
    const Nest *nest = data;
    store(emitter, nest, emit_value(emitter, nest->value));
}

static Sweep sweep_last_axis(const Nest *nest, unsigned lanes, bool compact) {
    return (Sweep){nest->last_index, nest->last_extent,         lanes,
                   compact,          .body = compute_and_store, .data = nest};
}

/* On the host masks cost more than a second copy of a light body does, which the tail then has. */
static Sweep sweep_row(const Nest *nest) {
    enum { HEAVY_PARTS = 100 };
    return sweep_last_axis(nest, nest->schedule->lanes,
                           nest->schedule->for_cuda ||
                               schedule_varying_parts(nest->value, nest->last_index) > HEAVY_PARTS);
}

/* Binds all loop variables of a MAP but the last, and returns the item's place in its row. */
static LLVMValueRef enter_row(Emitter *emitter, const Nest *nest, LLVMValueRef item) {
    if (nest->kernel->rank == 1)
        return item;
    LLVMValueRef row_items = emit_scalar(emitter, nest->schedule->row_items);
    bind_axes(emitter, nest, nest->kernel->rank - 1, size_divide(emitter, item, row_items));
    return size_modulo(emitter, item, row_items);
}

RowRun run_in_row(Emitter *emitter, const Kernel *kernel, const Schedule *schedule, Loop items) {
    RowRun run = {build_size(emitter, 0), items.counter,
                  size_minus(emitter, items.end, items.counter)};
    if (kernel->rank == 1)
        return run;
    LLVMValueRef row_items = emit_scalar(emitter, schedule->row_items);
    run.row = size_divide(emitter, items.counter, row_items);
    run.first = size_modulo(emitter, items.counter, row_items);
    run.count = size_least(emitter, size_minus(emitter, row_items, run.first), run.count);
    return run;
}

static void emit_team_element(Emitter *emitter, const Nest *nest, LLVMValueRef item) {
    bind_axes(emitter, nest, nest->kernel->rank, item);
    emitter->scope->whole_team = true;
    LaneValue value = emit_value(emitter, nest->value);
    Branch branch = branch_begin(
        emitter, build_on_sizes(emitter, EXPR_EQUAL, emitter->member, build_size(emitter, 0)));
    store(emitter, nest, value);
    branch_end(emitter, branch);
}

static void emit_thread_elements(Emitter *emitter, const Nest *nest, LLVMValueRef item) {
    unsigned lanes = nest->schedule->lanes;
    LLVMValueRef width = build_size(emitter, lanes);
    LLVMValueRef extent = emit_scalar(emitter, nest->last_extent);
    LLVMValueRef first =
        build_on_sizes(emitter, EXPR_MULTIPLY, enter_row(emitter, nest, item), width);
    LLVMValueRef end = size_plus(emitter, first, width);
    bool has_tail = !expr_is(modulo_int(nest->last_extent, lanes), 0);
    LLVMValueRef whole =
        has_tail ? build_on_sizes(emitter, EXPR_LESS_EQUAL, end, extent) : build_true(emitter);
    Branch branch = branch_begin(emitter, whole);
    scope_spread_index(emitter, nest->last_index, first, lanes);
    compute_and_store(emitter, nest);
    if (has_tail) {
        branch = branch_otherwise(emitter, branch);
        Sweep tail = sweep_last_axis(nest, 1, false);
        build_sweep(emitter, &tail, first, extent);
    }
    branch_end(emitter, branch);
}

typedef struct {
    const Expr *from[2];
    const Expr *to[2];
} Substitution;

static const Expr *substitute_parts(ExprRewrite *rewrite, const Expr *expr) {
    const Substitution *substitution = rewrite->data;
    for (size_t i = 0; i < G_N_ELEMENTS(substitution->from); i++)
        if (expr == substitution->from[i])
            return substitution->to[i];
    return expr->is_size ? expr : NULL;
}

/* If a reduction's terms are costly, and are needed again for the output, as softmax's exponentials
 * are, stores them in the output's row first. Returns the value in terms of what was stored. */
static const Expr *stash_terms(Emitter *emitter, const Nest *nest) {
    g_autoptr(GPtrArray) parts = expr_certain_parts(nest->value);
    for (guint i = parts->len; i-- > 0;) {
        const Expr *part = parts->pdata[i];
        if (!schedule_spans_row(nest->kernel, part) || part->dtype != nest->kernel->dtype ||
            dtype_is_half(part->dtype))
            continue;
        Nest terms = *nest;
        terms.value = expr_with_index(part->operands[2], part->operands[0], nest->last_index);
        if (!g_ptr_array_find(parts, terms.value, NULL) ||
            schedule_varying_parts(terms.value, nest->last_index) < COSTLY_PARTS)
            continue;
        emit_invariants(emitter, terms.value, nest->last_index);
        Sweep sweep = sweep_row(&terms);
        build_sweep(emitter, &sweep, build_size(emitter, 0),
                    emit_scalar(emitter, nest->last_extent));

        const Expr *stored = expr_make(part->pool, EXPR_LOAD, part->dtype, 0, 1, &nest->offset);
        Substitution substitution = {
            {terms.value, part->operands[2]},
            {stored, expr_with_index(stored, nest->last_index, part->operands[0])}};
        g_auto(ExprRewrite) rewrite = {
            .rule = substitute_parts, .data = &substitution, .pool = part->pool};
        return expr_rewrite(&rewrite, nest->value);
    }
    return nest->value;
}

/* The row's reductions do not depend on the last variable, so they come before its loop. */
static void emit_whole_row(Emitter *emitter, Nest *nest, LLVMValueRef item) {
    bind_axes(emitter, nest, nest->kernel->rank - 1, item);
    /* The terms of a row of one vector stay in registers. */
    if (!nest->schedule->for_cuda && nest->last_extent->bounds.high > HOST_LANES)
        nest->value = stash_terms(emitter, nest);
    emitter->scope->whole_team = emitter->on_cuda && nest->schedule->threads_per_item > 1;
    emit_invariants(emitter, nest->value, nest->last_index);
    Sweep sweep = sweep_row(nest);
    if (emitter->scope->whole_team)
        team_sweep(emitter, &sweep, nest->value);
    else
        build_sweep(emitter, &sweep, build_size(emitter, 0),
                    emit_scalar(emitter, nest->last_extent));
}

static void emit_scan_row(Emitter *emitter, const Nest *nest, LLVMValueRef item) {
    DpDType dtype = nest->kernel->dtype;
    bind_axes(emitter, nest, nest->kernel->rank - 1, item);
    LLVMValueRef total = variable_new(emitter, LLVMConstNull(register_type(emitter, dtype)));
    Loop loop =
        loop_begin(emitter, build_size(emitter, 0), emit_scalar(emitter, nest->last_extent));
    scope_set_index(emitter, nest->last_index, loop.counter);
    LLVMValueRef term = emit_scalar(emitter, nest->value);
    LLVMValueRef sum = build_binary(emitter, EXPR_ADD, dtype, variable_get(emitter, total), term);
    variable_set(emitter, total, sum);
    store(emitter, nest, (LaneValue){.base = sum});
    loop_end(emitter, loop, build_size(emitter, 1));
}

/* The threads of a warp take neighbours, and load for several turns before they add any. */
static void emit_warp_scan_row(Emitter *emitter, const Nest *nest, LLVMValueRef item) {
    enum { TURNS = 4 };
    DpDType dtype = nest->kernel->dtype;
    const Expr *is_inside = less(nest->last_index, nest->last_extent);
    bind_axes(emitter, nest, nest->kernel->rank - 1, item);
    LLVMValueRef carry = variable_new(emitter, LLVMConstNull(register_type(emitter, dtype)));
    Loop loop =
        loop_begin(emitter, build_size(emitter, 0), emit_scalar(emitter, nest->last_extent));
    LLVMValueRef places[TURNS];
    LLVMValueRef terms[TURNS];
    for (int64_t turn = 0; turn < TURNS; turn++) {
        places[turn] = size_plus(emitter, size_plus(emitter, loop.counter, emitter->member),
                                 build_size(emitter, turn * WARP_THREADS));
        scope_push(emitter);
        scope_set_index(emitter, nest->last_index, places[turn]);
        terms[turn] =
            emit_scalar(emitter, expr_when(is_inside, nest->value, int_like(nest->value, 0)));
        scope_pop(emitter);
    }
    for (int turn = 0; turn < TURNS; turn++) {
        WarpSums sums = warp_scan(emitter, dtype, terms[turn]);
        LLVMValueRef before = variable_get(emitter, carry);
        variable_set(emitter, carry, build_binary(emitter, EXPR_ADD, dtype, before, sums.total));
        scope_push(emitter);
        scope_set_index(emitter, nest->last_index, places[turn]);
        Branch inside = branch_begin(emitter, emit_scalar(emitter, is_inside));
        store(emitter, nest,
              (LaneValue){.base = build_binary(emitter, EXPR_ADD, dtype, before, sums.running)});
        branch_end(emitter, inside);
        scope_pop(emitter);
    }
    loop_end(emitter, loop, build_size(emitter, (int64_t)TURNS * WARP_THREADS));
}

static void emit_recurrence_block(Emitter *emitter, const Nest *nest, LLVMValueRef item) {
    LLVMValueRef first = size_times(emitter, enter_row(emitter, nest, item), RECURRENCE_BLOCK);
    LLVMValueRef carry = variable_new(emitter, build_size(emitter, 0));
    Loop loop = loop_begin(
        emitter, first,
        size_least(emitter, size_plus(emitter, first, build_size(emitter, RECURRENCE_BLOCK)),
                   emit_scalar(emitter, nest->last_extent)));
    scope_set_index(emitter, nest->last_index, loop.counter);
    scope_set_index(emitter, axis_index(nest, nest->kernel->rank), variable_get(emitter, carry));
    compute_and_store(emitter, nest);
    variable_set(emitter, carry, emit_scalar(emitter, nest->kernel->extra));
    loop_end(emitter, loop, build_size(emitter, 1));
}

static void scatter_point(Emitter *emitter, const void *data) {
    const Nest *nest = data;
    Branch branch = branch_begin(emitter, emit_scalar(emitter, at_least_int(nest->offset, 0)));
    if (nest->kernel->combiner == NO_COMBINER || !nest->schedule->for_cuda)
        compute_and_store(emitter, nest);
    else
        build_update(emitter, nest->kernel->combiner, nest->kernel->dtype,
                     emit_scalar(emitter, nest->offset), emit_scalar(emitter, nest->value));
    branch_end(emitter, branch);
}

/* One thread does all of a scatter that combines, so the host needs no atomic update. */
static Nest storing_at(const Nest *nest, const Expr *offset) {
    const Kernel *kernel = nest->kernel;
    Nest storing = *nest;
    storing.offset = offset;
    if (kernel->combiner != NO_COMBINER)
        storing.value = expr_binary(
            kernel->combiner, expr_make(offset->pool, EXPR_LOAD, kernel->dtype, 0, 1, &offset),
            kernel->body);
    return storing;
}

/* Updates that go to neighbouring places are stored as vectors, unless a guard turns them away. */
static void scatter_run(Emitter *emitter, const Nest *nest, RowRun run) {
    bind_axes(emitter, nest, nest->kernel->rank - 1, run.row);
    LLVMValueRef end = size_plus(emitter, run.first, run.count);
    Nest points = storing_at(nest, nest->offset);
    Sweep sweep = {nest->last_index, nest->last_extent, 1, .body = scatter_point, .data = &points};
    if (nest->schedule->lanes == 1) {
        build_sweep(emitter, &sweep, run.first, end);
        return;
    }
    GuardedOffset guarded = schedule_unguard(nest->offset, nest->last_index);
    Nest vectors = storing_at(nest, guarded.offset);
    const Expr *origin =
        expr_with_index(guarded.offset, nest->last_index, int_like(guarded.offset, 0));
    const Expr *passes =
        expr_when(guarded.guard, at_least_int(origin, 0), int_like(guarded.guard, 0));
    Branch branch = branch_begin(emitter, emit_scalar(emitter, passes));
    Sweep whole = sweep_last_axis(&vectors, nest->schedule->lanes, false);
    build_unaligned_sweep(emitter, &whole, run.first, end);
    branch = branch_otherwise(emitter, branch);
    build_sweep(emitter, &sweep, run.first, end);
    branch_end(emitter, branch);
}

static void emit_host_scatter(Emitter *emitter, const Nest *nest, ItemRange range) {
    Loop loop = loop_begin(emitter, range.begin, range.end);
    RowRun run = run_in_row(emitter, nest->kernel, nest->schedule, loop);
    scatter_run(emitter, nest, run);
    loop_end(emitter, loop, run.count);
}

static void emit_scatter_point(Emitter *emitter, const Nest *nest, LLVMValueRef item) {
    bind_axes(emitter, nest, nest->kernel->rank, item);
    scatter_point(emitter, nest);
}

static Nest describe_nest(const Kernel *kernel, const Schedule *schedule) {
    Nest nest = {.kernel = kernel, .schedule = schedule, .value = kernel->body};
    nest.last_index = axis_index(&nest, kernel->rank - 1);
    nest.last_extent = kernel->extents[kernel->rank - 1];
    if (kernel->kind == STAGE_SCATTER) {
        nest.offset = expr_cast(kernel->extra, DP_INT64);
    } else {
        Axes axes = axes_of_kernel(kernel);
        nest.offset = axes_offset(&axes);
    }
    return nest;
}

ItemRange range_in_groups(Emitter *emitter, ItemRange range, const Expr *size) {
    LLVMValueRef each = emit_scalar(emitter, maximum_int(size, 1));
    LLVMValueRef rest = size_minus(emitter, each, build_size(emitter, 1));
    return (ItemRange){size_divide(emitter, size_plus(emitter, range.begin, rest), each),
                       size_divide(emitter, size_plus(emitter, range.end, rest), each), range.step};
}

void emit_nest(Emitter *emitter, const Kernel *kernel, const Schedule *schedule, ItemRange range) {
    Nest nest = describe_nest(kernel, schedule);
    if (kernel->kind == STAGE_SCATTER && !schedule->for_cuda) {
        emit_host_scatter(emitter, &nest, range);
        return;
    }
    if (schedule->division == BY_ROWS && !schedule->for_cuda)
        range = range_in_groups(emitter, range, schedule->row_items);
    Loop loop = loop_begin(emitter, range.begin, range.end);
    if (kernel->kind == STAGE_SCAN && emitter->team > 1)
        emit_warp_scan_row(emitter, &nest, loop.counter);
    else if (kernel->kind == STAGE_SCAN)
        emit_scan_row(emitter, &nest, loop.counter);
    else if (kernel->kind == STAGE_RECURRENCE)
        emit_recurrence_block(emitter, &nest, loop.counter);
    else if (kernel->kind == STAGE_SCATTER)
        emit_scatter_point(emitter, &nest, loop.counter);
    else if (schedule->division == BY_ROWS)
        emit_whole_row(emitter, &nest, loop.counter);
    else if (emitter->on_cuda && schedule->threads_per_item > 1)
        emit_team_element(emitter, &nest, loop.counter);
    else
        emit_thread_elements(emitter, &nest, loop.counter);
    loop_end(emitter, loop, range.step);
}

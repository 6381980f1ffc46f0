/* Cooperative loops and reductions on CUDA. A team is the warp, the part of one or the block that
 * works on one item. Its threads take a loop's steps in turn, and then combine their results:
 * within a warp by shuffles, and between warps through shared memory. */
#include "ir/formula/algebra.h"
#include "kernel/schedule.h"
#include "lower/llvm/emitter.h"

/* The bound is on the parts of all copies of a body. */
enum { MOST_UNROLLED_PARTS = 2048, MOST_UNROLLED_TURNS = 32, TURNS_AT_ONCE = 8, LIGHT_PARTS = 24 };

static void take_turn(Emitter *emitter, const Sweep *sweep, LLVMValueRef index) {
    scope_push(emitter);
    scope_spread_index(emitter, sweep->index, size_times(emitter, index, sweep->lanes),
                       sweep->lanes);
    /* Threads that take different turns cannot meet in an inner reduction. */
    emitter->scope->whole_team = false;
    sweep->body(emitter, sweep->data);
    scope_pop(emitter);
}

/* Returns the index of the turn that follows. */
static LLVMValueRef take_turns(Emitter *emitter, const Sweep *sweep, LLVMValueRef first,
                               int64_t turns) {
    for (int64_t turn = 0; turn < turns; turn++)
        take_turn(emitter, sweep,
                  size_plus(emitter, first, build_size(emitter, turn * emitter->team)));
    return size_plus(emitter, first, build_size(emitter, turns * emitter->team));
}

/* Unrolled, all of a thread's loads are under way at once, and later sweeps of the same row find
 * them in registers. */
void team_sweep(Emitter *emitter, const Sweep *sweep, const Expr *work) {
    int parts = schedule_varying_parts(work, sweep->index) * (int)sweep->lanes;
    const Expr *vectors = divide_int(sweep->extent, sweep->lanes);
    int64_t turns = expr_is_constant(vectors) ? expr_value(vectors) / emitter->team : INT64_MAX;
    LLVMValueRef extent = emit_scalar(emitter, vectors);
    LLVMValueRef next = emitter->member;
    if (turns <= MOST_UNROLLED_TURNS && turns * parts <= MOST_UNROLLED_PARTS) {
        next = take_turns(emitter, sweep, next, turns);
        if (expr_is(vectors, turns * emitter->team))
            return;
    } else if (parts <= LIGHT_PARTS) {
        int64_t step = (int64_t)TURNS_AT_ONCE * emitter->team;
        LLVMValueRef whole = build_on_sizes(emitter, EXPR_AND, extent, build_size(emitter, -step));
        Loop loop = loop_begin(emitter, next, whole);
        take_turns(emitter, sweep, loop.counter, TURNS_AT_ONCE);
        loop_end(emitter, loop, build_size(emitter, step));
        next = size_plus(emitter, whole, next);
    }
    Loop loop = loop_begin(emitter, next, extent);
    take_turn(emitter, sweep, loop.counter);
    loop_end(emitter, loop, build_size(emitter, emitter->team));
}

/* The threads of the warp that are in this one's team. The others may have no item. */
static LLVMValueRef team_mask(const Emitter *emitter) {
    if (emitter->team >= WARP_THREADS)
        return build_int32(emitter, -1);
    LLVMValueRef lane = build_intrinsic(emitter, "llvm.nvvm.read.ptx.sreg.laneid", NULL, NULL);
    LLVMValueRef first =
        LLVMBuildAnd(emitter->builder, lane, build_int32(emitter, -(int32_t)emitter->team), "");
    return LLVMBuildShl(emitter->builder, build_int32(emitter, (1 << emitter->team) - 1), first,
                        "");
}

/* The `x` of the thread whose number differs in the bit `distance`, fetched 32 bits at a time. */
static LLVMValueRef exchange(const Emitter *emitter, DpDType dtype, LLVMValueRef x,
                             int32_t distance) {
    LLVMBuilderRef builder = emitter->builder;
    unsigned count = dtype_bits(dtype) > 32 ? 2 : 1;
    LLVMTypeRef bits = dtype_is_float(dtype)
                           ? LLVMIntTypeInContext(emitter->context, dtype_bits(dtype))
                           : LLVMTypeOf(x);
    LLVMTypeRef padded = LLVMIntTypeInContext(emitter->context, 32 * count);
    LLVMValueRef words = LLVMBuildBitCast(
        builder, LLVMBuildZExt(builder, LLVMBuildBitCast(builder, x, bits, ""), padded, ""),
        LLVMVectorType(register_type(emitter, DP_INT32), count), "");
    for (unsigned i = 0; i < count; i++) {
        LLVMValueRef position = build_int32(emitter, (int32_t)i);
        LLVMValueRef arguments[] = {
            team_mask(emitter), LLVMBuildExtractElement(builder, words, position, ""),
            build_int32(emitter, distance), build_int32(emitter, WARP_THREADS - 1)};
        LLVMValueRef word =
            build_intrinsic(emitter, "llvm.nvvm.shfl.sync.bfly.i32", NULL, arguments);
        words = LLVMBuildInsertElement(builder, words, word, position, "");
    }
    LLVMValueRef result =
        LLVMBuildTrunc(builder, LLVMBuildBitCast(builder, words, padded, ""), bits, "");
    return LLVMBuildBitCast(builder, result, LLVMTypeOf(x), "");
}

/* Each pair of partners combines the same two numbers, so all threads end with the same one. */
LLVMValueRef warp_combine(const Emitter *emitter, ExprKind combiner, DpDType dtype, LLVMValueRef x,
                          int32_t lanes) {
    for (int32_t distance = lanes / 2; distance; distance /= 2)
        x = build_binary(emitter, combiner, dtype, x,
                         exchange(emitter, computing_dtype(dtype), x, distance));
    return x;
}

/* A butterfly: each step joins two groups of threads, and the upper one adds the lower one's sum.
 */
WarpSums warp_scan(const Emitter *emitter, DpDType dtype, LLVMValueRef x) {
    WarpSums sums = {x, x};
    for (int32_t distance = 1; distance < WARP_THREADS; distance *= 2) {
        LLVMValueRef other = exchange(emitter, computing_dtype(dtype), sums.total, distance);
        LLVMValueRef is_upper = LLVMBuildIsNotNull(
            emitter->builder,
            build_on_sizes(emitter, EXPR_AND, emitter->member, build_size(emitter, distance)), "");
        sums.running = LLVMBuildSelect(emitter->builder, is_upper,
                                       build_binary(emitter, EXPR_ADD, dtype, other, sums.running),
                                       sums.running, "");
        sums.total = build_binary(emitter, EXPR_ADD, dtype, sums.total, other);
    }
    return sums;
}

LLVMValueRef team_combine(Emitter *emitter, ExprKind combiner, DpDType dtype, LLVMValueRef x) {
    x = warp_combine(emitter, combiner, dtype, x, (int32_t)MIN(emitter->team, WARP_THREADS));
    if (emitter->team <= WARP_THREADS)
        return x;
    int32_t warps = (int32_t)emitter->team / WARP_THREADS;
    Buffer shared = buffer_new_shared(emitter, dtype, emitter->team);
    buffer_store(emitter, buffer_at(emitter, shared, emitter->member), x);
    build_barrier(emitter);
    LLVMValueRef warp =
        build_on_sizes(emitter, EXPR_AND, emitter->member, build_size(emitter, warps - 1));
    x = buffer_load(emitter, buffer_row(emitter, shared, warp, WARP_THREADS), 1);
    /* No thread may store its next result before all have read this one. */
    build_barrier(emitter);
    return warp_combine(emitter, combiner, dtype, x, warps);
}

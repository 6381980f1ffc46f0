#include "lower/llvm/tiles.h"

Corner enter_tile(Emitter *emitter, const Contraction *matmul, LLVMValueRef item, unsigned rows,
                  unsigned columns) {
    const Expr *counts[] = {matmul->rows.count, matmul->columns.count};
    unsigned sides[] = {rows, columns};
    LLVMValueRef first[2];
    /* The host's tiles go down a column, whose factor they share. A GPU's go across, because the
     * columns are more often known, and it is slow to divide by an unknown number. */
    for (int turn = 0; turn < 2; turn++) {
        int i = emitter->on_cuda ? 1 - turn : turn;
        LLVMValueRef tiles =
            emit_scalar(emitter, ceil_divide(counts[i], int_like(counts[i], sides[i])));
        bool is_outermost = turn == 1 && !matmul->batch.rank;
        LLVMValueRef place = is_outermost ? item : size_modulo(emitter, item, tiles);
        first[i] = size_times(emitter, place, sides[i]);
        item = size_divide(emitter, item, tiles);
    }
    scope_set_axes(emitter, &matmul->batch, item);
    return (Corner){first[0], first[1]};
}

void emit_epilogue(Emitter *emitter, const Kernel *kernel, const Contraction *matmul,
                   LLVMValueRef sum) {
    Axes axes = axes_of_kernel(kernel);
    scope_remember(emitter, matmul->sum, (LaneValue){.base = sum});
    LaneValue value = emit_value(emitter, kernel->body);
    build_store(emitter, kernel->dtype, emit_value(emitter, axes_offset(&axes)), value, NULL);
}

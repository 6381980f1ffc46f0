#include "lower/llvm/chunks.h"

#include "kernel/affine.h"

enum { PIECE_BYTES = 16, SWIZZLED_ROWS = 8, SWIZZLE_BYTES = 1024 };

static bool is_swizzled(const Emitter *emitter) {
    return emitter->tensor_cores == FOR_WARP_GROUPS;
}

static unsigned piece_lanes(DpDType dtype) {
    return PIECE_BYTES / (unsigned)dp_dtype_size(dtype);
}

/* Each thread reads a pair of float32 from a row that is transposed, so a quad covers two pieces.
 */
Chunk chunk_shaped(const Emitter *emitter, DpDType dtype, unsigned height, unsigned width,
                   bool is_transposed) {
    unsigned padding = piece_lanes(dtype) * (dtype == DP_FLOAT32 && is_transposed ? 2 : 1);
    return (Chunk){
        .dtype = dtype, height, width, is_swizzled(emitter) ? PANEL_WIDTH : width + padding};
}

unsigned chunk_size(const Emitter *emitter, Chunk chunk) {
    unsigned panels = is_swizzled(emitter) ? (chunk.width + PANEL_WIDTH - 1) / PANEL_WIDTH : 1;
    return panels * chunk.height * chunk.stride;
}

Buffer chunks_new(const Emitter *emitter, DpDType dtype, unsigned size) {
    Buffer shared = buffer_new_shared(emitter, dtype == DP_FLOAT32 ? dtype : DP_UINT16, size);
    if (is_swizzled(emitter))
        LLVMSetAlignment(shared.address, SWIZZLE_BYTES);
    return shared;
}

Buffer chunk_piece(const Emitter *emitter, Chunk chunk, Corner place) {
    if (is_swizzled(emitter)) {
        Corner panel = split_number(emitter, place.column, PANEL_WIDTH);
        LLVMValueRef turn = split_number(emitter, place.row, SWIZZLED_ROWS).column;
        chunk.shared = buffer_row(emitter, chunk.shared, panel.row, chunk.height * PANEL_WIDTH);
        place.column = build_on_sizes(emitter, EXPR_XOR, panel.column,
                                      size_times(emitter, turn, piece_lanes(chunk.dtype)));
    }
    return shared_at(emitter, chunk.shared, place, chunk.stride);
}

/* A column of pieces in a tensor. */
typedef struct {
    Buffer first;
    LLVMValueRef stride; /* NULL if there is no such column */
} PieceColumn;

/* Those from the current lanes down, if each is whole and aligned, and they are evenly spaced. */
static PieceColumn find_pieces(Emitter *emitter, ChunkSource source, Buffer like) {
    const Expr *element = source.element;
    if (!emitter->tensor_cores || element->kind != EXPR_LOAD)
        return (PieceColumn){0};
    /* The offset is computed for rows past the end too, so it must read nothing itself. */
    if (expr_contains(element->operands[0], EXPR_LOAD))
        return (PieceColumn){0};
    const Expr *stride = affine_stride(element->operands[0], axes_last_index(source.down));
    LaneValue offset = emit_value(emitter, element->operands[0]);
    if (!stride || !stride->is_size || offset.stride != build_size(emitter, 1) ||
        offset.zero_bits < g_bit_storage(emitter->scope->lanes - 1))
        return (PieceColumn){0};
    like.address = build_address(emitter, element->value, element->dtype, offset.base);
    return (PieceColumn){like, emit_scalar(emitter, stride)};
}

/* What it does not read, it fills with zeros. */
static void copy_in_background(const Emitter *emitter, PieceColumn from, unsigned row,
                               LLVMValueRef is_inside, Buffer to) {
    LLVMValueRef offset = size_times(emitter, from.stride, row);
    LLVMValueRef arguments[] = {
        to.address,
        LLVMBuildGEP2(emitter->builder, from.first.element, from.first.address, &offset, 1, ""),
        choose(emitter, is_inside, build_int32(emitter, PIECE_BYTES), build_int32(emitter, 0))};
    build_intrinsic(emitter, "llvm.nvvm.cp.async.cg.shared.global.16.s", NULL, arguments);
}

static void copy_at_once(Emitter *emitter, ChunkSource source, LLVMValueRef row,
                         LLVMValueRef is_inside, Buffer to) {
    LLVMValueRef piece =
        variable_new(emitter, LLVMConstNull(LLVMVectorType(to.element, emitter->scope->lanes)));
    Branch inside = branch_begin(emitter, is_inside);
    scope_set_axes(emitter, source.down, row);
    LLVMValueRef numbers = value_vector(emitter, emit_value(emitter, source.element));
    variable_set(emitter, piece, to_memory_form(emitter, source.element->dtype, numbers));
    branch_end(emitter, inside);
    buffer_store(emitter, to, variable_get(emitter, piece));
}

/* Takes off the element a condition on the row that chooses between it and zero. Else NULL. */
static const Expr *take_row_guard(ChunkSource *source) {
    const Expr *element = source->element;
    if (element->kind != EXPR_SELECT || element->operands[2] != real_like(element, 0) ||
        element->operands[0]->indices & axes_variables(source->across))
        return NULL;
    source->element = element->operands[1];
    return element->operands[0];
}

static LLVMValueRef passes_guard(Emitter *emitter, const Expr *guard, const Axes *down,
                                 LLVMValueRef row, LLVMValueRef is_inside) {
    LLVMValueRef passes = variable_new(emitter, is_inside);
    Branch inside = branch_begin(emitter, is_inside);
    scope_set_axes(emitter, down, row);
    variable_set(emitter, passes, emit_scalar(emitter, guard));
    branch_end(emitter, inside);
    return variable_get(emitter, passes);
}

static LLVMValueRef is_among_first(const Emitter *emitter, Phase phase, unsigned threads) {
    return threads == CUDA_BLOCK_THREADS
               ? build_true(emitter)
               : build_on_sizes(emitter, EXPR_LESS, phase.thread, build_size(emitter, threads));
}

/* A thread's pieces are in one column, and a whole swizzle apart, so that their addresses differ by
 * constants. */
void chunk_copy(Emitter *emitter, Phase phase, Chunk chunk, ChunkSource source) {
    unsigned lanes = piece_lanes(chunk.dtype);
    unsigned across = chunk.width / lanes;
    unsigned down = MIN(CUDA_BLOCK_THREADS / across, chunk.height);
    down -= down > SWIZZLED_ROWS ? down % SWIZZLED_ROWS : 0;
    LLVMValueRef piece = size_modulo(emitter, phase.thread, build_size(emitter, across));
    Corner place = {size_divide(emitter, phase.thread, build_size(emitter, across)),
                    size_times(emitter, piece, lanes)};
    LLVMValueRef first = size_plus(emitter, source.rows.begin, place.row);
    LLVMValueRef rows_left = size_minus(emitter, source.rows.end, first);
    if (!expr_is(source.across->count, chunk.width))
        rows_left = choose(emitter, is_among(emitter, place.column, source.across), rows_left,
                           build_size(emitter, 0));
    scope_push(emitter);
    scope_set_axes(emitter, source.down, first);
    scope_spread_index(emitter, axes_last_index(source.across), place.column, lanes);
    Buffer top = chunk_piece(emitter, chunk, place);
    const Expr *guard = take_row_guard(&source);
    PieceColumn pieces = find_pieces(emitter, source, top);
    for (unsigned row = 0; row < chunk.height; row += down) {
        Branch has_piece = branch_begin(
            emitter, is_among_first(emitter, phase, MIN(down, chunk.height - row) * across));
        LLVMValueRef distance = build_size(emitter, row);
        LLVMValueRef is_inside = build_on_sizes(emitter, EXPR_LESS, distance, rows_left);
        if (guard)
            is_inside =
                passes_guard(emitter, guard, source.down, past(emitter, first, row), is_inside);
        Buffer to = buffer_row(emitter, top, distance, chunk.stride);
        if (pieces.stride)
            copy_in_background(emitter, pieces, row, is_inside, to);
        else
            copy_at_once(emitter, source, past(emitter, first, row), is_inside, to);
        branch_end(emitter, has_piece);
    }
    scope_pop(emitter);
}

void chunks_await(const Emitter *emitter) {
    if (emitter->tensor_cores)
        build_intrinsic(emitter, "llvm.nvvm.cp.async.wait.all", NULL, NULL);
    /* A barrier alone does not order these writes before the reads of a warp group. */
    if (emitter->tensor_cores == FOR_WARP_GROUPS)
        build_assembly(emitter, "fence.proxy.async.shared::cta;", "~{memory}",
                       LLVMVoidTypeInContext(emitter->context), NULL, 0);
    if (emitter->on_cuda)
        build_barrier(emitter);
}

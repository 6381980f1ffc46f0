#include "lower/llvm/fragments.h"

Fragments fragments_new(const Emitter *emitter, DpDType dtype, unsigned rows, unsigned columns) {
    Fragments matrix = {
        {.dtype = dtype}, .rows = rows / FRAGMENT_BLOCK, .blocks = columns / FRAGMENT_BLOCK};
    matrix.own = thread_array_new(emitter, dtype, fragment_at(matrix, matrix.rows, 0));
    return matrix;
}

/* Warp groups could take the words from registers, but CUDA 13.0's assembler then reuses those
 * registers within a loop that still needs them. */
Fragments fragments_new_kept(const Emitter *emitter, unsigned rows, unsigned columns) {
    Fragments matrix = fragments_new(emitter, DP_UINT32, rows, columns);
    unsigned height = rows * CUDA_BLOCK_THREADS / WARP_THREADS;
    if (emitter->tensor_cores == FOR_WARP_GROUPS)
        matrix.kept = (Chunk){chunks_new(emitter, chunk_size(emitter, height, columns)),
                              .height = height, .width = columns};
    return matrix;
}

void fragments_keep(const Emitter *emitter, Phase phase, Fragments matrix) {
    if (!matrix.kept.height)
        return;
    Corner origin = fragment_origin(emitter, phase);
    LLVMValueRef warp = split_number(emitter, phase.thread, WARP_THREADS).row;
    LLVMValueRef first =
        size_plus(emitter, size_times(emitter, warp, matrix.rows * FRAGMENT_BLOCK), origin.row);
    for (unsigned row = 0; row < matrix.rows; row++) {
        for (unsigned block = 0; block < matrix.blocks; block++) {
            Corner place = {past(emitter, first, row * FRAGMENT_BLOCK),
                            build_size(emitter, (int64_t)block * FRAGMENT_BLOCK)};
            Buffer to = buffer_at(emitter, chunk_piece(emitter, matrix.kept, place), origin.column);
            LLVMValueRef word =
                own_get(emitter, matrix.own, phase, fragment_at(matrix, row, block));
            buffer_store(
                emitter, to,
                LLVMBuildBitCast(emitter->builder, word, LLVMVectorType(to.element, PAIR), ""));
        }
    }
}

Corner fragment_origin(const Emitter *emitter, Phase phase) {
    Corner place =
        split_number(emitter, split_number(emitter, phase.thread, WARP_THREADS).column, QUAD);
    return (Corner){place.row, size_times(emitter, place.column, PAIR)};
}

LLVMValueRef fragment_pack(const Emitter *emitter, DpDType half, LLVMValueRef pair) {
    LLVMValueRef high_then_low[] = {lane_of(emitter, pair, 1), lane_of(emitter, pair, 0)};
    LLVMValueRef narrow =
        emitter->tensor_cores && half == DP_BFLOAT16
            ? build_intrinsic(emitter, "llvm.nvvm.ff2bf16x2.rn", NULL, high_then_low)
            : to_memory_form(emitter, half, pair);
    return LLVMBuildBitCast(emitter->builder, narrow, register_type(emitter, DP_UINT32), "");
}

static Buffer factor_at(const Emitter *emitter, RightFactor factor, LLVMValueRef step,
                        LLVMValueRef column) {
    Corner place = factor.is_transposed ? (Corner){column, step} : (Corner){step, column};
    return shared_at(emitter, factor.chunk.shared, place,
                     chunk_stride(emitter, factor.chunk.width));
}

/* With tensor cores. */

static LLVMValueRef field_of(const Emitter *emitter, LLVMValueRef record, unsigned field) {
    return LLVMBuildExtractValue(emitter->builder, record, field, "");
}

/* The square of the factor that begins at that step of the sum and that column, as four words: the
 * earlier and the later steps of its first block, and then of its second. ldmatrix reads these as
 * four matrices of 8 by 8, and each thread in turn gives it the address of one of their rows. */
static LLVMValueRef load_square(const Emitter *emitter, Phase phase, RightFactor factor,
                                unsigned step, unsigned column) {
    Corner lane = split_number(emitter, split_number(emitter, phase.thread, WARP_THREADS).column,
                               FRAGMENT_BLOCK);
    Corner quarter = split_number(emitter, lane.row, 2);
    Buffer first = factor_at(emitter, factor, size_times(emitter, quarter.column, FRAGMENT_BLOCK),
                             size_times(emitter, quarter.row, FRAGMENT_BLOCK));
    factor.chunk.shared =
        buffer_row(emitter, first, lane.column, chunk_stride(emitter, factor.chunk.width));
    LLVMValueRef address =
        factor_at(emitter, factor, build_size(emitter, step), build_size(emitter, column)).address;
    return build_intrinsic(emitter,
                           factor.is_transposed
                               ? "llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.b16"
                               : "llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.trans.b16",
                           (LLVMTypeRef[]){LLVMTypeOf(address), NULL}, &address);
}

enum { LEFT_WORDS = 4, RIGHT_WORDS = 2, WORDS = LEFT_WORDS + RIGHT_WORDS, SUMS = 4 };

/* One mma of 16 rows, 8 columns and 16 steps. `places` says which elements of `sums` it adds to. */
static void multiply_words(const Emitter *emitter, Phase phase, DpDType half,
                           const LLVMValueRef words[WORDS], ThreadArray sums,
                           const unsigned places[SUMS]) {
    LLVMTypeRef word = half == DP_FLOAT16
                           ? LLVMVectorType(LLVMHalfTypeInContext(emitter->context), PAIR)
                           : register_type(emitter, DP_UINT32);
    LLVMValueRef arguments[WORDS + SUMS];
    for (unsigned i = 0; i < WORDS; i++)
        arguments[i] = LLVMBuildBitCast(emitter->builder, words[i], word, "");
    for (unsigned i = 0; i < SUMS; i++)
        arguments[WORDS + i] = own_get(emitter, sums, phase, places[i]);
    LLVMValueRef results =
        build_intrinsic(emitter,
                        half == DP_FLOAT16 ? "llvm.nvvm.mma.m16n8k16.row.col.f32.f32"
                                           : "llvm.nvvm.mma.m16n8k16.row.col.bf16",
                        NULL, arguments);
    for (unsigned i = 0; i < SUMS; i++)
        own_set(emitter, sums, phase, places[i], field_of(emitter, results, i));
}

static void multiply_by_warps(const Emitter *emitter, Phase phase, Fragments sums, Fragments left,
                              RightFactor right) {
    for (unsigned step = 0; step < left.blocks; step += 2) {
        LLVMValueRef square = NULL;
        for (unsigned block = 0; block < sums.blocks; block++) {
            if (block % 2 == 0)
                square = load_square(emitter, phase, right, step * FRAGMENT_BLOCK,
                                     block * FRAGMENT_BLOCK);
            for (unsigned row = 0; row < sums.rows; row += 2) {
                LLVMValueRef words[WORDS];
                unsigned places[SUMS];
                for (unsigned i = 0; i < LEFT_WORDS; i++)
                    words[i] = own_get(emitter, left.own, phase,
                                       fragment_at(left, row + i % 2, step + i / 2));
                for (unsigned i = 0; i < RIGHT_WORDS; i++)
                    words[LEFT_WORDS + i] = field_of(emitter, square, block % 2 * RIGHT_WORDS + i);
                for (unsigned i = 0; i < SUMS; i++)
                    places[i] = fragment_at(sums, row + i / PAIR, block) + i % PAIR;
                multiply_words(emitter, phase, right.chunk.dtype, words, sums.own, places);
            }
        }
    }
}

/* Without them. */

static LLVMValueRef unpack(const Emitter *emitter, DpDType half, LLVMValueRef word) {
    LLVMTypeRef pair = LLVMVectorType(memory_type(emitter, half), PAIR);
    return from_memory_form(emitter, half, LLVMBuildBitCast(emitter->builder, word, pair, ""));
}

/* Two steps of two columns of the factor. */
static void load_pairs(const Emitter *emitter, RightFactor factor, LLVMValueRef step,
                       LLVMValueRef column, LLVMValueRef numbers[PAIR][PAIR]) {
    Buffer first = factor_at(emitter, factor, step, column);
    for (unsigned row = 0; row < PAIR; row++) {
        Buffer place = buffer_row(emitter, first, build_size(emitter, row),
                                  chunk_stride(emitter, factor.chunk.width));
        LLVMValueRef pair = unpack(emitter, factor.chunk.dtype, buffer_load(emitter, place, PAIR));
        for (unsigned i = 0; i < PAIR; i++)
            *(factor.is_transposed ? &numbers[i][row] : &numbers[row][i]) =
                lane_of(emitter, pair, i);
    }
}

/* Each turn takes the two steps that one member of the quad has in one block. */
static void multiply_plainly(Emitter *emitter, Phase phase, Fragments sums, Fragments left,
                             RightFactor right) {
    Loop loop = loop_begin(emitter, build_size(emitter, 0),
                           build_size(emitter, (int64_t)left.blocks * QUAD));
    Corner source = split_number(emitter, loop.counter, QUAD);
    g_autofree LLVMValueRef *pairs = g_new0(LLVMValueRef, sums.rows);
    for (unsigned row = 0; row < sums.rows; row++) {
        LLVMValueRef element = past(emitter, source.row, fragment_at(left, row, 0));
        pairs[row] =
            unpack(emitter, right.chunk.dtype,
                   thread_array_fetch(emitter, left.own, phase, element, source.column, QUAD));
    }
    LLVMValueRef step = size_times(emitter, loop.counter, PAIR);
    LLVMValueRef column = fragment_origin(emitter, phase).column;
    for (unsigned block = 0; block < sums.blocks; block++) {
        LLVMValueRef numbers[PAIR][PAIR];
        load_pairs(emitter, right, step, past(emitter, column, block * FRAGMENT_BLOCK), numbers);
        for (unsigned row = 0; row < sums.rows; row++)
            for (unsigned i = 0; i < PAIR * PAIR; i++)
                own_add_product(emitter, sums.own, phase, fragment_at(sums, row, block) + i % PAIR,
                                lane_of(emitter, pairs[row], i / PAIR),
                                numbers[i / PAIR][i % PAIR]);
    }
    loop_end(emitter, loop, build_size(emitter, 1));
}

void fragments_multiply(Emitter *emitter, Phase phase, Fragments sums, Fragments left,
                        RightFactor right) {
    if (emitter->tensor_cores == FOR_WARP_GROUPS)
        multiply_by_warp_groups(emitter, phase, sums, left, right);
    else if (emitter->tensor_cores == FOR_WARPS)
        multiply_by_warps(emitter, phase, sums, left, right);
    else
        multiply_plainly(emitter, phase, sums, left, right);
}

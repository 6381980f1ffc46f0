#include "lower/llvm/fragments.h"

static Fragments fragments_new(const Emitter *emitter, DpDType dtype, DpDType element,
                               unsigned rows, unsigned columns) {
    Fragments matrix = {.dtype = dtype, rows / FRAGMENT_BLOCK, columns / FRAGMENT_BLOCK};
    matrix.own = thread_array_new(emitter, element, fragment_at(matrix, matrix.rows, 0));
    return matrix;
}

Fragments fragments_new_sums(const Emitter *emitter, unsigned rows, unsigned columns) {
    return fragments_new(emitter, DP_FLOAT32, DP_FLOAT32, rows, columns);
}

Fragments fragments_new_left(const Emitter *emitter, DpDType dtype, unsigned rows,
                             unsigned columns) {
    return fragments_new(emitter, dtype, DP_UINT32, rows, columns);
}

/* Warp groups could take the words from registers, but CUDA 13.0's assembler then reuses those
 * registers within a loop that still needs them. */
Fragments fragments_new_kept(const Emitter *emitter, DpDType dtype, unsigned rows,
                             unsigned columns) {
    Fragments matrix = fragments_new_left(emitter, dtype, rows, columns);
    if (emitter->tensor_cores != FOR_WARP_GROUPS)
        return matrix;
    matrix.kept =
        chunk_shaped(emitter, dtype, rows * CUDA_BLOCK_THREADS / WARP_THREADS, columns, true);
    matrix.kept.shared = chunks_new(emitter, dtype, chunk_size(emitter, matrix.kept));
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

static LLVMValueRef pack(const Emitter *emitter, DpDType half, LLVMValueRef pair) {
    LLVMValueRef high_then_low[] = {lane_of(emitter, pair, 1), lane_of(emitter, pair, 0)};
    LLVMValueRef narrow =
        emitter->tensor_cores && half == DP_BFLOAT16
            ? build_intrinsic(emitter, "llvm.nvvm.ff2bf16x2.rn", NULL, high_then_low)
            : to_memory_form(emitter, half, pair);
    return LLVMBuildBitCast(emitter->builder, narrow, register_type(emitter, DP_UINT32), "");
}

/* Tensor cores would cut the last bits off. Ordinary arithmetic keeps them. */
static LLVMValueRef round_to_tf32(const Emitter *emitter, LLVMValueRef x) {
    return emitter->tensor_cores
               ? build_intrinsic(emitter, "llvm.nvvm.f2tf32.rna", NULL, &x)
               : LLVMBuildBitCast(emitter->builder, x, register_type(emitter, DP_UINT32), "");
}

void fragment_set(const Emitter *emitter, Phase phase, Fragments left, unsigned row, unsigned block,
                  LLVMValueRef pair) {
    unsigned first = fragment_at(left, row, block);
    if (left.dtype != DP_FLOAT32)
        own_set(emitter, left.own, phase, first, pack(emitter, left.dtype, pair));
    for (unsigned i = 0; left.dtype == DP_FLOAT32 && i < PAIR; i++)
        own_set(emitter, left.own, phase, first + i,
                round_to_tf32(emitter, lane_of(emitter, pair, i)));
}

void fragments_load(const Emitter *emitter, Phase phase, Fragments left, Chunk chunk) {
    Buffer first = shared_at(emitter, chunk.shared, fragment_origin(emitter, phase), chunk.stride);
    for (unsigned row = 0; row < left.rows; row++) {
        for (unsigned block = 0; block < left.blocks; block++) {
            Buffer pair = buffer_row(
                emitter, first, build_size(emitter, row * chunk.stride + block), FRAGMENT_BLOCK);
            own_set(emitter, left.own, phase, fragment_at(left, row, block),
                    LLVMBuildBitCast(emitter->builder, buffer_load(emitter, pair, PAIR),
                                     left.own.buffer.element, ""));
        }
    }
}

static Buffer factor_at(const Emitter *emitter, RightFactor factor, LLVMValueRef step,
                        LLVMValueRef column) {
    Corner place = factor.is_transposed ? (Corner){column, step} : (Corner){step, column};
    return shared_at(emitter, factor.chunk.shared, place, factor.chunk.stride);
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
    factor.chunk.shared = buffer_row(emitter, first, lane.column, factor.chunk.stride);
    LLVMValueRef address =
        factor_at(emitter, factor, build_size(emitter, step), build_size(emitter, column)).address;
    return build_intrinsic(emitter,
                           factor.is_transposed
                               ? "llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.b16"
                               : "llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.trans.b16",
                           (LLVMTypeRef[]){LLVMTypeOf(address), NULL}, &address);
}

enum { LEFT_WORDS = 4, RIGHT_WORDS = 2, WORDS = LEFT_WORDS + RIGHT_WORDS, SUMS = 4 };

/* The thread's two steps of one column, from the block of the factor that begins there. */
static void load_tf32(const Emitter *emitter, Phase phase, RightFactor factor, unsigned step,
                      unsigned column, LLVMValueRef words[RIGHT_WORDS]) {
    Corner origin = fragment_origin(emitter, phase);
    factor.chunk.shared = factor_at(emitter, factor, origin.column, origin.row);
    Buffer first =
        factor_at(emitter, factor, build_size(emitter, step), build_size(emitter, column));
    LLVMValueRef pair = factor.is_transposed ? buffer_load(emitter, first, PAIR) : NULL;
    for (unsigned i = 0; i < RIGHT_WORDS; i++)
        words[i] = round_to_tf32(
            emitter,
            pair ? lane_of(emitter, pair, i)
                 : buffer_load(
                       emitter,
                       buffer_row(emitter, first, build_size(emitter, i), factor.chunk.stride), 1));
}

/* One mma of 16 rows and 8 columns, by 16 steps or in TF32 by 8. `places` says which elements of
 * `sums` it adds to. */
static void multiply_words(const Emitter *emitter, Phase phase, DpDType dtype,
                           const LLVMValueRef words[WORDS], ThreadArray sums,
                           const unsigned places[SUMS]) {
    static const char *const INSTRUCTIONS[] = {
        [DP_FLOAT16] = "llvm.nvvm.mma.m16n8k16.row.col.f32.f32",
        [DP_BFLOAT16] = "llvm.nvvm.mma.m16n8k16.row.col.bf16",
        [DP_FLOAT32] = "llvm.nvvm.mma.m16n8k8.row.col.tf32"};
    LLVMTypeRef word = dtype == DP_FLOAT16
                           ? LLVMVectorType(LLVMHalfTypeInContext(emitter->context), PAIR)
                           : register_type(emitter, DP_UINT32);
    LLVMValueRef arguments[WORDS + SUMS];
    for (unsigned i = 0; i < WORDS; i++)
        arguments[i] = LLVMBuildBitCast(emitter->builder, words[i], word, "");
    for (unsigned i = 0; i < SUMS; i++)
        arguments[WORDS + i] = own_get(emitter, sums, phase, places[i]);
    LLVMValueRef results = build_intrinsic(emitter, INSTRUCTIONS[dtype], NULL, arguments);
    for (unsigned i = 0; i < SUMS; i++)
        own_set(emitter, sums, phase, places[i], field_of(emitter, results, i));
}

/* Adds to a block of the sums' columns. A left factor's next word is its next steps, in any type.
 */
static void multiply_block(const Emitter *emitter, Phase phase, Fragments sums, Fragments left,
                           unsigned step, unsigned block, LLVMValueRef words[WORDS]) {
    for (unsigned row = 0; row < sums.rows; row += 2) {
        unsigned places[SUMS];
        for (unsigned i = 0; i < LEFT_WORDS; i++)
            words[i] =
                own_get(emitter, left.own, phase, fragment_at(left, row + i % 2, step) + i / 2);
        for (unsigned i = 0; i < SUMS; i++)
            places[i] = fragment_at(sums, row + i / PAIR, block) + i % PAIR;
        multiply_words(emitter, phase, left.dtype, words, sums.own, places);
    }
}

static void multiply_by_warps(const Emitter *emitter, Phase phase, Fragments sums, Fragments left,
                              RightFactor right) {
    bool is_tf32 = left.dtype == DP_FLOAT32;
    for (unsigned step = 0; step < left.blocks; step += is_tf32 ? 1 : 2) {
        LLVMValueRef square = NULL;
        for (unsigned block = 0; block < sums.blocks; block++) {
            LLVMValueRef words[WORDS];
            if (is_tf32)
                load_tf32(emitter, phase, right, step * FRAGMENT_BLOCK, block * FRAGMENT_BLOCK,
                          words + LEFT_WORDS);
            else if (block % 2 == 0)
                square = load_square(emitter, phase, right, step * FRAGMENT_BLOCK,
                                     block * FRAGMENT_BLOCK);
            for (unsigned i = 0; square && i < RIGHT_WORDS; i++)
                words[LEFT_WORDS + i] = field_of(emitter, square, block % 2 * RIGHT_WORDS + i);
            multiply_block(emitter, phase, sums, left, step, block, words);
        }
    }
}

/* Without them. */

static LLVMValueRef unpack(const Emitter *emitter, DpDType dtype, LLVMValueRef bits) {
    LLVMTypeRef pair = LLVMVectorType(memory_type(emitter, dtype), PAIR);
    return from_memory_form(emitter, dtype, LLVMBuildBitCast(emitter->builder, bits, pair, ""));
}

/* Two steps of two columns of the factor. */
static void load_pairs(const Emitter *emitter, RightFactor factor, LLVMValueRef step,
                       LLVMValueRef column, LLVMValueRef numbers[PAIR][PAIR]) {
    Buffer first = factor_at(emitter, factor, step, column);
    for (unsigned row = 0; row < PAIR; row++) {
        Buffer place = buffer_row(emitter, first, build_size(emitter, row), factor.chunk.stride);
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
        unsigned count = fragment_at(left, 0, 1);
        LLVMValueRef words[PAIR];
        for (unsigned i = 0; i < count; i++)
            words[i] = thread_array_fetch(emitter, left.own, phase,
                                          past(emitter, size_times(emitter, source.row, count),
                                               fragment_at(left, row, 0) + i),
                                          source.column, QUAD);
        pairs[row] = unpack(emitter, left.dtype, build_vector(emitter, words, count));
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

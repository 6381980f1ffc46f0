/* Products of fragments by Hopper's wgmma. Four warps multiply their 64 rows at once, and the
 * tensor cores read factors from shared memory themselves. LLVM has no intrinsic for it.
 */
#include "lower/llvm/fragments.h"

enum { STEP_WORDS = 4, NUMBER_BYTES = 2, ROW_BYTES = PANEL_WIDTH * NUMBER_BYTES };

/* The fields of a matrix descriptor, which count in units of 16 bytes. */
enum {
    UNIT_BITS = 4,
    ADDRESS_MASK = 0x3ffff,
    PANELS_SHIFT = 16,
    ROWS_SHIFT = 32,
    SWIZZLE_SHIFT = 62
};

/* Says where the factor begins, how far apart its panels and each eight of its rows are, and that
 * its rows are swizzled. */
static LLVMValueRef describe(const Emitter *emitter, Chunk chunk) {
    uint64_t layout = (uint64_t)(chunk.height * ROW_BYTES >> UNIT_BITS) << PANELS_SHIFT |
                      (uint64_t)(FRAGMENT_BLOCK * ROW_BYTES >> UNIT_BITS) << ROWS_SHIFT |
                      UINT64_C(1) << SWIZZLE_SHIFT;
    LLVMValueRef address = build_on_sizes(emitter, EXPR_AND,
                                          LLVMBuildPtrToInt(emitter->builder, chunk.shared.address,
                                                            register_type(emitter, DP_INT64), ""),
                                          build_size(emitter, ADDRESS_MASK));
    return size_plus(emitter, split_number(emitter, address, 1 << UNIT_BITS).row,
                     build_size(emitter, (int64_t)layout));
}

/* The descriptor of the part for the steps of the sum from `step` on, which are columns or rows. */
static LLVMValueRef describe_steps(const Emitter *emitter, Chunk chunk, unsigned step,
                                   bool are_columns) {
    unsigned numbers = are_columns
                           ? step / PANEL_WIDTH * chunk.height * PANEL_WIDTH + step % PANEL_WIDTH
                           : step * PANEL_WIDTH;
    return past(emitter, describe(emitter, chunk), numbers * NUMBER_BYTES >> UNIT_BITS);
}

static void append_registers(GString *text, unsigned first, unsigned count) {
    for (unsigned i = 0; i < count; i++)
        g_string_append_printf(text, "%s$%u", i ? ", " : "{", first + i);
    g_string_append(text, "}, ");
}

/* Its operands are the sums as results, the same as arguments, and then the two factors of each
 * instruction. They are one statement, since nothing may touch those until the wait. */
static char *write_instructions(Fragments sums, Fragments left, RightFactor right) {
    const char *type = right.chunk.dtype == DP_FLOAT16 ? "f16" : "bf16";
    GString *text = g_string_new("wgmma.fence.sync.aligned;\n");
    unsigned next = 2 * sums.own.count;
    for (unsigned block = 0; block < left.blocks; block += 2) {
        g_string_append_printf(text, "wgmma.mma_async.sync.aligned.m64n%uk16.f32.%s.%s ",
                               sums.blocks * FRAGMENT_BLOCK, type, type);
        append_registers(text, 0, sums.own.count);
        if (left.kept.height) {
            g_string_append_printf(text, "$%u, ", next++);
        } else {
            append_registers(text, next, STEP_WORDS);
            next += STEP_WORDS;
        }
        /* It adds, and negates neither factor. Each in memory then says if its steps are rows. */
        g_string_append_printf(text, "$%u, 1, 1, 1, %s%d;\n", next++, left.kept.height ? "0, " : "",
                               !right.is_transposed);
    }
    g_string_append(text, "wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;");
    return g_string_free(text, FALSE);
}

static char *write_constraints(Fragments sums, Fragments left) {
    GString *text = g_string_new(NULL);
    for (unsigned i = 0; i < sums.own.count; i++)
        g_string_append(text, "=f,");
    for (unsigned i = 0; i < sums.own.count; i++)
        g_string_append_printf(text, "%u,", i);
    for (unsigned block = 0; block < left.blocks; block += 2)
        g_string_append(text, left.kept.height ? "l,l," : "r,r,r,r,l,");
    return g_string_free(g_string_append(text, "~{memory}"), FALSE);
}

static void add_left_arguments(const Emitter *emitter, Phase phase, Fragments left, unsigned block,
                               GPtrArray *arguments) {
    if (!left.kept.height) {
        for (unsigned i = 0; i < STEP_WORDS; i++)
            g_ptr_array_add(arguments, own_get(emitter, left.own, phase,
                                               fragment_at(left, i % 2, block + i / 2)));
        return;
    }
    unsigned warps = fragments_team(emitter);
    LLVMValueRef group = split_number(emitter, phase.thread, warps * WARP_THREADS).row;
    Chunk rows = left.kept;
    rows.shared =
        buffer_row(emitter, rows.shared, group, warps * left.rows * FRAGMENT_BLOCK * PANEL_WIDTH);
    g_ptr_array_add(arguments, describe_steps(emitter, rows, block * FRAGMENT_BLOCK, true));
}

/* wgmma takes the sums block by block. */
static unsigned sum_at(Fragments sums, unsigned number) {
    return fragment_at(sums, number / PAIR % sums.rows, number / PAIR / sums.rows) + number % PAIR;
}

void multiply_by_warp_groups(const Emitter *emitter, Phase phase, Fragments sums, Fragments left,
                             RightFactor right) {
    unsigned count = sums.own.count;
    g_autoptr(GPtrArray) arguments = g_ptr_array_new();
    g_autoptr(GPtrArray) types = g_ptr_array_new();
    for (unsigned i = 0; i < count; i++) {
        g_ptr_array_add(arguments, own_get(emitter, sums.own, phase, sum_at(sums, i)));
        g_ptr_array_add(types, sums.own.buffer.element);
    }
    for (unsigned block = 0; block < left.blocks; block += 2) {
        add_left_arguments(emitter, phase, left, block, arguments);
        g_ptr_array_add(arguments, describe_steps(emitter, right.chunk, block * FRAGMENT_BLOCK,
                                                  right.is_transposed));
    }
    g_autofree char *text = write_instructions(sums, left, right);
    g_autofree char *constraints = write_constraints(sums, left);
    LLVMValueRef results = build_assembly(
        emitter, text, constraints,
        LLVMStructTypeInContext(emitter->context, (LLVMTypeRef *)types->pdata, count, false),
        (LLVMValueRef *)arguments->pdata, arguments->len);
    for (unsigned i = 0; i < count; i++)
        own_set(emitter, sums.own, phase, sum_at(sums, i),
                LLVMBuildExtractValue(emitter->builder, results, i, ""));
}

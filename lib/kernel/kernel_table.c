#include "kernel/kernel_table.h"

#include "ir/formula/elementary.h"
#include "ir/formula/quick.h"
#include "kernel/variants.h"

enum { MAX_LABEL_LENGTH = 60 };

static void scheduled_kernel_free(gpointer kernel) {
    g_free(((ScheduledKernel *)kernel)->name);
    g_free(kernel);
}

static GHashTable *index_new(void) {
    return g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
}

KernelTable *kernel_table_new(void) {
    KernelTable *table = g_new(KernelTable, 1);
    *table = (KernelTable){g_ptr_array_new_with_free_func(scheduled_kernel_free),
                           g_ptr_array_new_with_free_func(g_free), index_new(), index_new(),
                           kernel_patterns_new()};
    return table;
}

void kernel_table_free(KernelTable *table) {
    g_hash_table_unref(table->patterns);
    g_hash_table_unref(table->library_call_index);
    g_hash_table_unref(table->kernel_index);
    g_ptr_array_unref(table->library_calls);
    g_ptr_array_unref(table->kernels);
    g_free(table);
}

/* The index of the entry with that key, which is the next one if the key is new. Takes it over. */
static uint32_t find_or_enter(GHashTable *index, GBytes *key) {
    uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(index, key));
    if (!known)
        known = g_hash_table_size(index) + 1;
    g_hash_table_insert(index, key, GUINT_TO_POINTER(known));
    return known - 1;
}

/* The prefix makes it unique, and keeps it from being a keyword of PTX or a name LLVM knows. */
static char *kernel_name(uint32_t index, const char *label) {
    return g_strcanon(g_strdup_printf("k%u_%.*s", index, MAX_LABEL_LENGTH, label),
                      G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
}

static const Expr *expand_elementary(ExprRewrite *rewrite, const Expr *expr) {
    return expr->is_size ? expr : elementary_expand(expr_rewrite_operands(rewrite, expr));
}

static const Expr *expand_quickly(ExprRewrite *rewrite, const Expr *expr) {
    return expr->is_size ? expr : quick_expand(expr_rewrite_operands(rewrite, expr));
}

/* Attention is known by its exponential, and has a quick one of its own. */
static bool may_be_quick(const Kernel *kernel, bool for_cuda) {
    if (!for_cuda || kernel->kind != STAGE_MAP || !dtype_is_half(kernel->dtype))
        return false;
    Axes axes = axes_of_kernel(kernel);
    Attention attention;
    return !attention_find(kernel->body, &axes, attention_target(false, kernel->allows_tf32),
                           &attention);
}

static Kernel in_primitives(Kernel kernel, bool is_quick) {
    g_auto(ExprRewrite) rewrite = {.rule = is_quick ? expand_quickly : expand_elementary,
                                   .pool = kernel.body->pool};
    kernel.body = expr_rewrite(&rewrite, kernel.body);
    if (kernel.extra)
        kernel.extra = expr_rewrite(&rewrite, kernel.extra);
    return kernel;
}

static bool runs_as_cuda(const Device *device) {
    return device->kind != DEVICE_CPU;
}

uint32_t kernel_table_add(KernelTable *table, const Kernel *kernel, const Device *device,
                          const char *label) {
    bool for_cuda = runs_as_cuda(device);
    uint32_t index = find_or_enter(table->kernel_index, kernel_key(kernel, for_cuda));
    if (index < table->kernels->len)
        return index;
    bool is_quick = may_be_quick(kernel, for_cuda);
    ScheduledKernel entry = {kernel_name(index, label), *kernel, in_primitives(*kernel, is_quick),
                             .is_quick = is_quick};
    entry.schedule = schedule_choose(&entry.expanded, for_cuda);
    g_ptr_array_add(table->kernels, g_memdup2(&entry, sizeof entry));
    return index;
}

uint32_t kernel_table_add_call(KernelTable *table, KernelCall *call, const Device *device,
                               const char *label) {
    g_autoptr(GBytes) key = kernel_key(&call->kernel, runs_as_cuda(device));
    if (!g_hash_table_contains(table->kernel_index, key))
        kernel_call_generalize(call, table->patterns, runs_as_cuda(device));
    return kernel_table_add(table, &call->kernel, device, label);
}

uint32_t kernel_table_add_library_call(KernelTable *table, const LibraryCallTemplate *call) {
    size_t unpadded = offsetof(LibraryCallTemplate, sources) + sizeof call->sources;
    uint32_t index = find_or_enter(table->library_call_index, g_bytes_new(call, unpadded));
    if (index == table->library_calls->len)
        g_ptr_array_add(table->library_calls, g_memdup2(call, sizeof *call));
    return index + 1;
}

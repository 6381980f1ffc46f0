#include "kernel/kernel.h"

#include "ir/formula/algebra.h"
#include "kernel/element.h"
#include "kernel/loops.h"

/* Expressions are interned, so their addresses identify them. */
GBytes *kernel_key(const Kernel *kernel, bool for_cuda) {
    enum { FIELDS = 14 };
    uintptr_t words[FIELDS + DP_MAX_RANK] = {for_cuda,
                                             kernel->kind,
                                             kernel->combiner,
                                             kernel->dtype,
                                             kernel->tensor_count,
                                             kernel->size_count,
                                             kernel->library_call,
                                             kernel->may_overwrite,
                                             kernel->may_round_left,
                                             kernel->has_prologue,
                                             kernel->factor_dtype,
                                             kernel->allows_tf32,
                                             (uintptr_t)kernel->body,
                                             (uintptr_t)kernel->extra};
    for (int axis = 0; axis < kernel->rank; axis++)
        words[FIELDS + axis] = (uintptr_t)kernel->extents[axis];
    return g_bytes_new(words, sizeof words);
}

static int find_operand(const Expr *expr, const Expr *operand, int from) {
    while (from < expr->count && expr->operands[from] != operand)
        from++;
    return from;
}

/* Whether `part` sees the two variables only as one flat offset, or not at all. */
static bool keeps_contiguous(const Formula *formula, const Expr *part, const Expr *outer,
                             const Expr *inner, const Expr *extent) {
    int first = find_operand(part, outer, 0);
    int second = find_operand(part, inner, 0);
    if (first == part->count && second == part->count)
        return true;
    if (part->kind != EXPR_LOAD || first >= second || second == part->count)
        return false;
    if (find_operand(part, outer, first + 1) < part->count ||
        find_operand(part, inner, second + 1) < part->count)
        return false;
    const Shape *shape = &formula_stage(formula, part->value)->shape;
    return shape->dims[second] == extent &&
           expr_is(shape_product(formula->pool, shape, first + 1, second), 1);
}

static bool may_merge(const Stage *stage, const GPtrArray *parts, int outer_axis, int inner_axis) {
    const Expr *outer = expr_index(stage->formula->pool, outer_axis);
    const Expr *inner = expr_index(stage->formula->pool, inner_axis);
    const Expr *body = parts->pdata[parts->len - 1];
    bool contiguous = body != outer && body != inner;
    for (uint32_t i = 0; contiguous && i < parts->len; i++)
        contiguous = keeps_contiguous(stage->formula, parts->pdata[i], outer, inner,
                                      stage->domain->dims[inner_axis]);
    return contiguous;
}

/* Drops a map's axes of length 1 and merges neighbours. Merging sets the outer variable to 0 and
 * lets the inner one run on past its axis, which gives the same flat offsets. */
static void merge_axes(const Stage *stage, Kernel *kernel) {
    ExprPool *pool = stage->formula->pool;
    g_autoptr(GPtrArray) parts = expr_parts(&kernel->body, 1);
    const Expr *replacements[MAX_INDICES] = {0};
    int previous = -1;
    kernel->rank = 0;
    for (int axis = 0; axis < stage->domain->rank; axis++) {
        const Expr *extent = stage->domain->dims[axis];
        if (expr_is(extent, 1))
            continue;
        if (previous >= 0 && may_merge(stage, parts, previous, axis)) {
            replacements[previous] = expr_size(pool, 0);
            extent = times(kernel->extents[--kernel->rank], extent);
        }
        replacements[axis] = expr_index(pool, kernel->rank);
        kernel->extents[kernel->rank++] = extent;
        previous = axis;
    }
    kernel->body = expr_substitute(kernel->body, replacements);
}

static uint32_t argument_index(GPtrArray *arguments, const void *argument) {
    guint index = arguments->len;
    if (!g_ptr_array_find(arguments, argument, &index))
        g_ptr_array_add(arguments, (gpointer)argument);
    return index;
}

uint32_t kernel_call_add_tensor(KernelCall *call, const Stage *stage) {
    uint32_t index = argument_index(call->tensors, stage);
    call->kernel.tensor_count = call->tensors->len;
    return index;
}

uint32_t kernel_call_add_size(KernelCall *call, const Expr *size) {
    uint32_t index = argument_index(call->sizes, expr_cast(size, DP_INT64));
    call->kernel.size_count = call->sizes->len;
    return index;
}

typedef struct {
    KernelCall *call;
    const Formula *formula;
    uint32_t first_fault;
} Isolation;

static const Expr *isolate(ExprRewrite *rewrite, const Expr *expr) {
    const Isolation *isolation = rewrite->data;
    if (expr->kind == EXPR_FAULT)
        return expr_make(rewrite->pool, EXPR_FAULT, expr->dtype,
                         expr->value + isolation->first_fault, 0, NULL);
    if (expr->is_size && !expr_is_constant(expr))
        return expr_cast(expr_symbol(rewrite->pool, kernel_call_add_size(isolation->call, expr)),
                         expr->dtype);
    const Stage *stage = loaded_stage(isolation->formula, expr);
    if (!stage)
        return NULL;
    const Expr *offset = expr_rewrite(rewrite, load_offset(isolation->formula, expr));
    return expr_make(rewrite->pool, EXPR_LOAD, expr->dtype,
                     kernel_call_add_tensor(isolation->call, stage), 1, &offset);
}

KernelCall kernel_call_of_stage(const Stage *stage, const Expr *body, const Expr *extra,
                                uint32_t first_fault, bool on_host) {
    KernelCall call = {{.kind = stage->kind,
                        .dtype = stage->shape.dtype,
                        .combiner = stage->combiner,
                        .rank = stage->domain->rank,
                        .body = body},
                       g_ptr_array_new(),
                       g_ptr_array_new()};
    Kernel *kernel = &call.kernel;
    for (int axis = 0; axis < kernel->rank; axis++)
        kernel->extents[axis] = stage->domain->dims[axis];
    if (stage->kind == STAGE_MAP)
        merge_axes(stage, kernel);
    if (kernel->rank == 0)
        kernel->extents[kernel->rank++] = expr_size(stage->formula->pool, 1);
    bool is_host_map = on_host && stage->kind == STAGE_MAP;
    if (is_host_map)
        kernel_split_last_axis(kernel);

    Isolation isolation = {&call, stage->formula, first_fault};
    g_auto(ExprRewrite) rewrite = {
        .rule = isolate, .data = &isolation, .pool = stage->formula->pool};
    kernel_call_add_tensor(&call, stage);
    for (int axis = 0; axis < kernel->rank; axis++)
        kernel->extents[axis] = expr_rewrite(&rewrite, kernel->extents[axis]);
    kernel->body = expr_rewrite(&rewrite, kernel->body);
    kernel->extra = extra ? expr_rewrite(&rewrite, extra) : NULL;
    if (is_host_map)
        kernel_merge_short_loops(kernel);
    else if (stage->kind == STAGE_MAP)
        kernel_restate_convolution(kernel);
    return call;
}

void kernel_call_clear(KernelCall *call) {
    g_ptr_array_unref(call->tensors);
    g_ptr_array_unref(call->sizes);
}

static const Expr *put_argument(ExprRewrite *rewrite, const Expr *expr) {
    const GPtrArray *sizes = rewrite->data;
    return expr->kind == EXPR_SYMBOL ? sizes->pdata[expr->value] : NULL;
}

const Expr *kernel_call_outer_size(const KernelCall *call, const Expr *size) {
    g_auto(ExprRewrite) rewrite = {.rule = put_argument, .data = call->sizes, .pool = size->pool};
    return expr_rewrite(&rewrite, size);
}

#include "kernel/prologue.h"

#include "ir/formula/algebra.h"
#include "kernel/affine.h"
#include "kernel/element.h"
#include "kernel/match/attention.h"

/* The second is in about instructions. */
enum { MOST_ROWS = 2, HEAVIEST_PROLOGUE = 96, SHORTEST_ROW = 64 };

static const Expr *row_length(const Stage *stage) {
    return stage->shape.dims[stage->shape.rank - 1];
}

static const Expr *count_rows(const Stage *stage) {
    return shape_product(stage->formula->pool, &stage->shape, 0, stage->shape.rank - 1);
}

static uint64_t last_axis_bit(const Stage *stage) {
    return index_bit((uint64_t)stage->shape.rank - 1);
}

/* Whether it is light work on each element, and perhaps on summaries of the whole row. */
static bool is_light(const Stage *stage, const Expr *body) {
    g_autoptr(GPtrArray) parts = expr_parts(&body, 1);
    g_autoptr(GPtrArray) certain = expr_certain_parts(body);
    int weight = 0;
    for (guint i = 0; i < parts->len; i++) {
        const Expr *part = parts->pdata[i];
        weight += expr_weight(part);
        if (part->kind == EXPR_REDUCE &&
            (part->value == EXPR_BISECT || part->operands[1] != row_length(stage) ||
             part->indices & last_axis_bit(stage) || !g_ptr_array_find(certain, part, NULL)))
            return false;
    }
    return weight <= HEAVIEST_PROLOGUE;
}

static bool reads_own_row(const Expr *load, const Stage *stage, const Expr *step) {
    bool reads = load->kind == EXPR_LOAD && load->value == stage->number &&
                 load->operands[load->count - 1] == step;
    for (int axis = 0; reads && axis < load->count - 1; axis++)
        reads = load->operands[axis]->kind == EXPR_INDEX || load->operands[axis]->is_size;
    return reads;
}

/* Whether the factor is a matrix, each of whose columns lies in one piece. */
static bool is_transposed_weight(const KernelGraph *graph, const Stage *matmul, const Expr *factor,
                                 const Expr *step) {
    const Expr *column = expr_index(step->pool, matmul->shape.rank - 1);
    g_autoptr(GPtrArray) parts = expr_parts(&factor, 1);
    bool is = factor->indices == (column->indices | step->indices);
    for (guint i = 0; is && i < parts->len; i++) {
        const Expr *part = parts->pdata[i];
        const Stage *stage = loaded_stage(&graph->formula, part);
        if (!stage || part->indices != factor->indices)
            continue;
        const Expr *stride = affine_stride(load_offset(&graph->formula, part), column);
        is = stride && !expr_is(stride, 1);
    }
    return is;
}

/* The load of `stage`, perhaps widened, that is the left factor in the kernel of `matmul`, or NULL.
 */
static const Expr *find_left_factor(const KernelGraph *graph, const Stage *matmul, const Expr *body,
                                    const Stage *stage) {
    g_autoptr(GPtrArray) parts = expr_certain_parts(body);
    for (guint i = 0; i < parts->len; i++) {
        const Expr *sum = parts->pdata[i];
        if (sum->kind != EXPR_REDUCE || sum->value != EXPR_ADD ||
            sum->operands[1] != row_length(stage) || sum->operands[2]->kind != EXPR_MULTIPLY)
            continue;
        const Expr *const *factors = sum->operands[2]->operands;
        for (int left = 0; left < 2; left++) {
            const Expr *load = narrow_factor(factors[left]);
            if (reads_own_row(load, stage, sum->operands[0]) &&
                !(load->indices & last_axis_bit(matmul)) &&
                is_transposed_weight(graph, matmul, factors[1 - left], sum->operands[0]))
                return factors[left];
        }
    }
    return NULL;
}

static uint64_t reduction_variables(const Expr *expr) {
    g_autoptr(GPtrArray) parts = expr_parts(&expr, 1);
    uint64_t variables = 0;
    for (guint i = 0; i < parts->len; i++)
        if (((const Expr *)parts->pdata[i])->kind == EXPR_REDUCE)
            variables |= ((const Expr *)parts->pdata[i])->operands[0]->indices;
    return variables;
}

/* `element` at the position of `load`, with reduction variables that `reader` lacks. NULL if there
 * are too few. */
static const Expr *instantiate(const Expr *element, const Expr *load, const Expr *reader) {
    const Expr *replacements[MAX_INDICES] = {0};
    for (int axis = 0; axis < load->count; axis++)
        replacements[axis] = load->operands[axis];
    uint64_t own = reduction_variables(element);
    int next = (int)g_bit_storage(reduction_variables(reader));
    for (int index = DP_MAX_RANK; index < MAX_INDICES; index++) {
        if (!(own & index_bit((uint64_t)index)))
            continue;
        if (next == MAX_INDICES)
            return NULL;
        replacements[index] = expr_index(element->pool, next++);
    }
    return expr_substitute(element, replacements);
}

static bool may_be_prologue(const KernelGraph *graph, const Stage *stage, const Fused *own) {
    const Stage *matmul = own->sole_reader;
    return matmul && own->body && !own->has_prologue && !own->is_library_call &&
           graph_device(graph, stage)->kind == DEVICE_CUDA && stage->kind == STAGE_MAP &&
           matmul->kind == STAGE_MAP && stage->shape.rank && matmul->shape.rank &&
           expr_is_constant(row_length(stage)) && expr_value(row_length(stage)) >= SHORTEST_ROW &&
           count_rows(stage) == count_rows(matmul) && count_rows(stage)->bounds.low <= MOST_ROWS &&
           is_light(stage, own->body);
}

static void try_prologue(KernelGraph *graph, const Stage *stage, Fused *fused) {
    Fused *own = &fused[stage->number];
    Fused *reader = &fused[own->sole_reader->number];
    const Expr *factor = find_left_factor(graph, own->sole_reader, reader->body, stage);
    const Expr *element =
        factor ? instantiate(own->body, narrow_factor(factor), reader->body) : NULL;
    if (!element || reader->has_prologue)
        return;
    element = expr_cast(element, factor->dtype);
    const Expr *few = at_most_int(count_rows(stage), MOST_ROWS);
    if (reader->is_library_call && !expr_is_constant(few) && !graph->decodes)
        return;
    reader->library_body = reader->body;
    reader->body = expr_replace(reader->body, factor, expr_when(few, element, factor));
    reader->has_prologue = own->is_prologue = few;
    if (!expr_is_constant(few))
        return;
    reader->is_library_call = false;
    StageInfo *info = graph_stage_info(graph, stage);
    info->object = NO_ID;
    info->anchor = NULL;
    info->fused_into = own->sole_reader;
}

void graph_fuse_prologues(KernelGraph *graph, Fused *fused) {
    for (uint32_t i = 0; i < graph->formula.stages->len; i++) {
        const Stage *stage = formula_stage(&graph->formula, i);
        if (may_be_prologue(graph, stage, &fused[i]))
            try_prologue(graph, stage, fused);
    }
}

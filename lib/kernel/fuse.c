/* Producer-consumer fusion, by inlining.
 *
 * Stages are decided last to first, so all the loads of one are known by its turn. It joins its
 * readers if that repeats no real work: either it only moves data, or a single kernel reads each of
 * its elements once. But a kernel that a library could run, or that is attention, takes in nothing
 * that would end that.
 *
 * A stage that widens a weight joins its readers even if they repeat it, so that the weight stays
 * small (widening.h). So does a mask that attention seldom reads, since it is as large as the
 * scores of a head. On the host so does the widening of quantised bytes, which are a quarter of the
 * size and which its tiles multiply as they are.
 *
 * A kernel also takes in what it needs once for each row, such as the row's sum. It then makes
 * several passes over a row, and computes the row's elements again in each rather than store them.
 */
#include "kernel/fuse.h"

#include "ir/formula/algebra.h"
#include "kernel/affine.h"
#include "kernel/element.h"
#include "kernel/match/bytes.h"
#include "kernel/match/library_call.h"
#include "kernel/rounding.h"
#include "kernel/widening.h"

enum {
    /* A kernel's weight is about its instructions. These two bound compile time and recursion. */
    MAX_KERNEL_WEIGHT = 256,
    MAX_LOADS = 48,
    /* Lanes do better to go across rows that are no longer than this. */
    SHORT_ROW = 8,
    MAX_ROW_PASSES = 4,
    HEAVIEST_MASK_STEP = 8
};

typedef struct {
    const Stage *stage;
    const Stage *anchor;
    Fused *fused;
    GHashTable *inlined; /* a load to what takes its place */
    GHashTable *seen;
    uint64_t axes;
    int next_index;
    int weight;
    int loads;
    bool reduces;
    uint64_t rows;          /* the axes but the last */
    const Expr *row_length; /* NULL if the kernel cannot keep anything for a row */
    bool by_rows;           /* it has a row's reduction */
    bool is_attention;
    const Expr *chunk; /* where its reduction of a chunk reads along the cut axis */
} Group;

typedef struct Access {
    Group *group;
    const Expr *load;
    uint64_t loops; /* the variables of the loops around it */
    struct Access *next;
} Access;

typedef struct {
    KernelGraph *graph;
    Access **accesses; /* by stage */
    Arena arena;
    bool tf32;
} Fusion;

typedef struct {
    int weight;
    int reductions;
    const Expr *extent; /* of a reduction */
    bool computes;      /* more than the position of one load */
} Effort;

static Effort measure(const Expr *body, const Expr *extra) {
    g_autoptr(GPtrArray) parts = expr_parts((const Expr *[]){body, extra}, 2);
    Effort effort = {0};
    int loads = 0;
    for (uint32_t i = 0; i < parts->len; i++) {
        const Expr *part = parts->pdata[i];
        effort.weight += expr_weight(part);
        effort.reductions += part->kind == EXPR_REDUCE;
        effort.extent = part->kind == EXPR_REDUCE && part->value != EXPR_BISECT ? part->operands[1]
                                                                                : effort.extent;
        loads += part->kind == EXPR_LOAD;
    }
    effort.computes = effort.reductions || loads > (body->kind == EXPR_LOAD);
    return effort;
}

/* For a reduction over `min(length, extent - start)`, whose start is a variable times the length,
 * returns start + its variable. That takes no value twice. Else NULL. */
static const Expr *position_in_chunk(const Expr *reduction) {
    const Expr *extent = reduction->operands[1];
    if (extent->kind != EXPR_MINIMUM || extent->operands[1]->kind != EXPR_SUBTRACT)
        return NULL;
    const Expr *start = extent->operands[1]->operands[1];
    bool is_chunk = start->kind == EXPR_MULTIPLY && start->operands[0]->kind == EXPR_INDEX &&
                    start->operands[1] == extent->operands[0];
    return is_chunk ? plus(start, reduction->operands[0]) : NULL;
}

static void note_accesses(Fusion *fusion, Group *group, const Expr *expr, uint64_t loops) {
    if (!expr || expr->is_size || !g_hash_table_add(group->seen, (gpointer)expr))
        return;
    if (expr->kind == EXPR_REDUCE)
        loops |= expr->operands[0]->indices;
    if (expr->kind == EXPR_REDUCE && !group->chunk)
        group->chunk = position_in_chunk(expr);
    /* What only some elements need is not computed ahead of the row. */
    if (expr->kind == EXPR_WHEN)
        group->row_length = NULL;
    for (int i = 0; i < expr->count; i++)
        note_accesses(fusion, group, expr->operands[i], loops);
    if (expr->kind != EXPR_LOAD)
        return;
    Access access = {group, expr, loops, fusion->accesses[expr->value]};
    fusion->accesses[expr->value] = arena_copy(&fusion->arena, &access, sizeof access);
    group->loads++;
}

/* `expr` at a position, with reduction variables that are new to the group. */
static const Expr *instantiate(Group *group, const Expr *expr, const Expr *const *position,
                               int rank) {
    if (!expr)
        return NULL;
    const Expr *replacements[MAX_INDICES] = {0};
    for (int axis = 0; axis < rank; axis++)
        replacements[axis] = position[axis];
    g_autoptr(GPtrArray) parts = expr_parts(&expr, 1);
    for (uint32_t i = 0; i < parts->len; i++) {
        const Expr *part = parts->pdata[i];
        if (part->kind == EXPR_REDUCE && !replacements[part->operands[0]->value])
            replacements[part->operands[0]->value] = expr_index(expr->pool, group->next_index++);
    }
    return expr_substitute(expr, replacements);
}

/* A view is worth seeing through if its base only moves data, and would otherwise be copied for
 * nothing. Only attention can afford the divisions of merged axes, once for a whole tile. */
static Regrouping regrouping_for(const Stage *stage, const Access *accesses) {
    const Stage *holder = stage_holder(stage);
    if (stage == holder || holder->kind != STAGE_MAP || holder->body->kind != EXPR_LOAD)
        return KEEPS_AXES;
    for (const Access *access = accesses; access; access = access->next)
        if (!access->group->is_attention)
            return stage->base == holder ? SPLITS_AXES : KEEPS_AXES;
    return REGROUPS_BATCH;
}

/* An index may be scaled by 0 at run time, to broadcast. A reduction must not risk that. */
static bool repeats_no_element(const Access *access, bool reduces) {
    const Expr *load = access->load;
    for (int i = 0; i < load->count; i++) {
        const Expr *index = load->operands[i];
        bool is_distinct = reduces ? index->kind == EXPR_INDEX || index->is_size
                                   : affine_in_one_variable(index) || index == access->group->chunk;
        if (!is_distinct)
            return false;
    }
    return true;
}

static bool reads_each_once(const Access *access, bool reduces) {
    return !access->next && access->load->indices == access->loops &&
           repeats_no_element(access, reduces) &&
           (!reduces || (!access->group->reduces && access->loops == access->group->axes));
}

static bool reads_once_per_row(const Access *access, Effort effort) {
    const Group *group = access->group;
    return !access->next && group->row_length && (group->by_rows || !group->reduces) &&
           access->load->indices == group->rows && repeats_no_element(access, effort.reductions) &&
           (!effort.reductions || (effort.reductions == 1 && effort.extent == group->row_length));
}

static bool reads_once_per_pass(const Access *accesses) {
    const Group *group = accesses->group;
    int passes = 0;
    for (const Access *access = accesses; access; access = access->next) {
        uint64_t indices = access->load->indices;
        if (access->group != group || (indices & group->rows) != group->rows ||
            indices == group->rows || !repeats_no_element(access, false))
            return false;
        passes++;
    }
    return group->by_rows && passes <= MAX_ROW_PASSES;
}

static bool may_inline(const Access *accesses, const Expr *element, Effort effort,
                       bool may_repeat) {
    if (!accesses || element->is_size || expr_is_constant(element))
        return true;
    /* A weight or a mask comes last to a kernel, and must still find room in one that is full. */
    int room = may_repeat ? 2 : 1;
    for (const Access *access = accesses; access; access = access->next) {
        const Group *group = access->group;
        if (group->weight + effort.weight > room * MAX_KERNEL_WEIGHT ||
            group->loads > room * MAX_LOADS || group->next_index + effort.reductions > MAX_INDICES)
            return false;
    }
    return may_repeat || !effort.computes || reads_each_once(accesses, effort.reductions) ||
           reads_once_per_row(accesses, effort) ||
           (!effort.reductions && reads_once_per_pass(accesses));
}

static bool suits_library(const Fusion *fusion, const Stage *stage, const Stage *anchor,
                          const Expr *body) {
    return library_call_fits(
        (LibraryCandidate){fusion->graph, stage, anchor, body, fusion->tf32, NULL});
}

static const Expr *expand_inlined(ExprRewrite *rewrite, const Expr *expr) {
    const Expr *replacement = g_hash_table_lookup(rewrite->data, expr);
    if (replacement)
        return expr_rewrite(rewrite, replacement);
    return expr->is_size ? expr : NULL;
}

/* The group's body so far, if `stage` joined it. */
static const Expr *body_with(const Fusion *fusion, const Group *group, const Stage *stage,
                             const Expr *element) {
    Group trial = *group;
    for (const Access *access = fusion->accesses[stage->number]; access; access = access->next)
        if (access->group == group)
            g_hash_table_insert(group->inlined, (gpointer)access->load,
                                (gpointer)instantiate(&trial, element, access->load->operands,
                                                      access->load->count));
    g_auto(ExprRewrite) rewrite = {
        .rule = expand_inlined, .data = group->inlined, .pool = element->pool};
    const Expr *body = expr_rewrite(&rewrite, group->fused->body);
    for (const Access *access = fusion->accesses[stage->number]; access; access = access->next)
        g_hash_table_remove(group->inlined, access->load);
    return body;
}

static bool is_read_in_place(const Stage *stage, const Access *access) {
    const Shape *reader = access->group->stage->domain;
    bool in_place = reader->rank == stage->shape.rank;
    for (int axis = 0; in_place && axis < reader->rank; axis++)
        in_place = reader->dims[axis] == stage->shape.dims[axis] &&
                   (expr_is(reader->dims[axis], 1) ||
                    access->load->operands[axis] == expr_index(stage->formula->pool, axis));
    return in_place;
}

static bool keeps_library_calls(const Fusion *fusion, const Stage *stage, const Expr *element,
                                bool is_library_call) {
    for (const Access *access = fusion->accesses[stage->number]; access; access = access->next) {
        const Group *group = access->group;
        if (is_library_call && stage->convolution_info && !is_read_in_place(stage, access))
            return false;
        if ((is_library_call || group->fused->is_library_call) &&
            !suits_library(fusion, group->stage, is_library_call ? stage : group->anchor,
                           body_with(fusion, group, stage, element)))
            return false;
    }
    return true;
}

static bool keeps_attention(const Fusion *fusion, const Stage *stage, const Expr *element,
                            bool is_attention) {
    for (const Access *access = fusion->accesses[stage->number]; access; access = access->next) {
        const Group *group = access->group;
        if ((is_attention || group->is_attention) &&
            !attention_fits(fusion->graph, group->stage, body_with(fusion, group, stage, element),
                            NULL))
            return false;
    }
    return true;
}

static bool always_sums_products(const Expr *expr) {
    g_autoptr(GPtrArray) parts = expr_certain_parts(expr);
    for (guint i = 0; i < parts->len; i++) {
        const Expr *term = parts->pdata[i];
        while (term->kind == EXPR_REDUCE && term->value == EXPR_ADD)
            term = term->operands[2];
        if (term != parts->pdata[i] && term->kind == EXPR_MULTIPLY)
            return true;
    }
    return false;
}

/* A contraction that only some elements need, as in a concatenation, would not be tiled. */
static bool keeps_host_tiles(const Fusion *fusion, const Stage *stage, const Expr *element) {
    if (graph_device(fusion->graph, stage)->kind != DEVICE_CPU || !always_sums_products(element))
        return true;
    for (const Access *access = fusion->accesses[stage->number]; access; access = access->next)
        if (!always_sums_products(body_with(fusion, access->group, stage, element)))
            return false;
    return true;
}

/* A condition, a choice between constants, or a 16-bit mask that is only widened. */
static bool is_mask_step(const Formula *formula, const Expr *element) {
    if (element->kind == EXPR_SELECT && element->dtype != DP_BOOL)
        return expr_is_constant(as_constant(formula, element->operands[1])) &&
               expr_is_constant(as_constant(formula, element->operands[2]));
    return element->dtype == DP_BOOL ||
           (element->dtype == DP_FLOAT32 && element->kind == EXPR_CAST &&
            narrow_factor(element)->kind == EXPR_LOAD);
}

/* Whether the stage is a light step towards a mask, for attention that mostly reads a summary in
 * its place (key_ranges.h). */
static bool is_summarised_mask(const Fusion *fusion, const Stage *stage, const Expr *element,
                               Effort effort) {
    if (effort.reductions || effort.weight > HEAVIEST_MASK_STEP ||
        !is_mask_step(stage->formula, element))
        return false;
    for (const Access *access = fusion->accesses[stage->number]; access; access = access->next) {
        const Group *group = access->group;
        Attention attention;
        if (group->is_attention &&
            attention_fits(fusion->graph, group->stage, body_with(fusion, group, stage, element),
                           &attention))
            return !expr_is_constant(attention.is_plain);
    }
    return false;
}

/* Whether the stage only zeroes whole rows of what attention reads, which it does as it loads them.
 */
static bool is_row_guard(const Fusion *fusion, const Stage *stage, const Expr *element) {
    bool guards = element->kind == EXPR_SELECT && element->operands[0]->kind == EXPR_LOAD &&
                  element->operands[1]->kind == EXPR_LOAD &&
                  expr_is_constant(as_constant(stage->formula, element->operands[2])) &&
                  stage->shape.rank &&
                  !(element->operands[0]->indices & index_bit((uint64_t)stage->shape.rank - 1));
    for (const Access *access = fusion->accesses[stage->number]; access; access = access->next)
        guards &= access->group->is_attention;
    return guards;
}

static bool widens_bytes_on_host(const Fusion *fusion, const Stage *stage, const Expr *element) {
    CentredBytes centred;
    return graph_device(fusion->graph, stage)->kind == DEVICE_CPU &&
           centred_bytes_find(element, &centred) && centred.steps->kind == EXPR_LOAD;
}

/* Whether the stage widens a factor that tensor cores would only round again. */
static bool widens_for_cores(const Fusion *fusion, const Stage *stage, const Expr *element) {
    const Expr *narrow = narrow_factor(element);
    bool widens = graph_device(fusion->graph, stage)->kind == DEVICE_CUDA &&
                  narrow->kind == EXPR_LOAD && dtype_is_half(narrow->dtype);
    for (const Access *access = fusion->accesses[stage->number]; access; access = access->next)
        widens &= access->group->anchor->factor_dtype == narrow->dtype;
    return widens;
}

/* Whether an index mixes an axis's variable with a reduction's, as a sliding window's does. That of
 * a `chunk` does not count. */
static bool slides(const Expr *load, const Expr *chunk) {
    for (int i = 0; i < load->count; i++) {
        uint64_t indices = load->operands[i]->indices;
        if (indices & (index_bit(DP_MAX_RANK) - 1) && indices >> DP_MAX_RANK &&
            load->operands[i] != chunk)
            return true;
    }
    return false;
}

/* Whether the stage is a window on the host whose reader has its lanes along another axis, and so
 * would gather for every place in the window. */
static bool is_window_read_across(const Fusion *fusion, const Stage *stage, const Expr *element) {
    const Access *access = fusion->accesses[stage->number];
    int last = stage->shape.rank - 1;
    if (last < 1 || stage->shape.dims[last]->bounds.high < SHORT_ROW ||
        graph_device(fusion->graph, stage)->kind != DEVICE_CPU ||
        !(access->load->operands[last]->indices & access->group->rows))
        return false;
    g_autoptr(GPtrArray) parts = expr_parts(&element, 1);
    for (guint i = 0; i < parts->len; i++)
        if (((const Expr *)parts->pdata[i])->kind == EXPR_LOAD && slides(parts->pdata[i], NULL))
            return true;
    return false;
}

/* Whether the stage is a window on a GPU that keeps its channels apart, and whose reader would
 * leave it no strips. */
static bool loses_strips(const Fusion *fusion, const Stage *stage, const Expr *element) {
    if (graph_device(fusion->graph, stage)->kind == DEVICE_CPU ||
        is_read_in_place(stage, fusion->accesses[stage->number]))
        return false;
    g_autoptr(GPtrArray) parts = expr_parts(&element, 1);
    for (guint i = 0; i < parts->len; i++) {
        const Expr *part = parts->pdata[i];
        if (part->kind == EXPR_LOAD && slides(part, NULL) &&
            part->operands[part->count - 1] == expr_index(part->pool, stage->shape.rank - 1))
            return true;
    }
    return false;
}

static bool is_read_along_rows(const Access *access) {
    const Group *group = access->group;
    const Expr *load = access->load;
    return (group->by_rows || group->stage->kind == STAGE_SCAN) && !group->is_attention &&
           load->operands[load->count - 1]->indices & ~group->rows;
}

/* Whether the stage moves the channels last for a window, which would gather each of them for every
 * place in it; or for a GPU's row kernel or scan, whose threads take neighbours; or those of bytes
 * for any convolution on the host. */
static bool transposes_image(const Fusion *fusion, const Stage *stage, const Expr *element) {
    int last = stage->shape.rank - 1;
    if (element->kind != EXPR_LOAD || last < 1 || !element->count ||
        expr_is(stage->shape.dims[last], 1))
        return false;
    bool on_host = graph_device(fusion->graph, stage)->kind == DEVICE_CPU;
    bool is_image = false;
    for (const Access *access = fusion->accesses[stage->number]; access; access = access->next) {
        const Stage *anchor = access->group->anchor;
        bool of_bytes = on_host && dp_dtype_size(element->dtype) == 1 && anchor->convolution_info &&
                        anchor->shape.dtype == DP_INT32;
        is_image |= access->loops != access->group->axes &&
                    (of_bytes ||
                     (!access->group->is_attention && slides(access->load, access->group->chunk)));
        is_image |= !on_host && is_read_along_rows(access);
    }
    const Expr *channel = expr_index(element->pool, last);
    int innermost = element->count - 1;
    while (innermost > 0 &&
           expr_is(loaded_stage(stage->formula, element)->shape.dims[innermost], 1))
        innermost--;
    return is_image && element->indices & channel->indices &&
           !(element->operands[innermost]->indices & channel->indices);
}

/* What would take the place of the stage's loads, or NULL. Attention multiplies 16-bit numbers. */
static const Expr *element_to_inline(const Fusion *fusion, const Stage *stage) {
    const StageInfo *info = graph_stage_info(fusion->graph, stage);
    const Access *accesses = fusion->accesses[stage->number];
    bool skips_rounding = info->skips_rounding && !expr_is_constant(stage->body);
    for (const Access *access = accesses; access; access = access->next)
        skips_rounding &= !access->group->is_attention;
    if (skips_rounding)
        return stage->body;
    return stage_element(stage, info->widens ? REGROUPS_ALL : regrouping_for(stage, accesses));
}

static bool try_inline(Fusion *fusion, const Stage *stage) {
    StageInfo *info = graph_stage_info(fusion->graph, stage);
    const Expr *element = element_to_inline(fusion, stage);
    if (!element)
        return false;
    Effort effort = measure(element, NULL);
    bool stored = info->object != NO_ID;
    bool may_repeat = info->widens || is_row_guard(fusion, stage, element) ||
                      widens_bytes_on_host(fusion, stage, element) ||
                      widens_for_cores(fusion, stage, element) ||
                      is_summarised_mask(fusion, stage, element, effort);
    if ((stored && !expr_is_constant(element)) || transposes_image(fusion, stage, element) ||
        (effort.reductions && is_window_read_across(fusion, stage, element)) ||
        (effort.reductions && loses_strips(fusion, stage, element)) ||
        !may_inline(fusion->accesses[stage->number], element, effort, may_repeat))
        return false;
    bool is_library_call = effort.reductions && suits_library(fusion, stage, stage, stage->body);
    bool is_attention =
        effort.reductions > 1 && attention_fits(fusion->graph, stage, element, NULL);
    if (!keeps_library_calls(fusion, stage, element, is_library_call) ||
        !keeps_attention(fusion, stage, element, is_attention) ||
        (effort.reductions && !keeps_host_tiles(fusion, stage, element)))
        return false;
    for (const Access *access = fusion->accesses[stage->number]; access; access = access->next) {
        Group *group = access->group;
        const Expr *replacement =
            instantiate(group, element, access->load->operands, access->load->count);
        g_hash_table_insert(group->inlined, (gpointer)access->load, (gpointer)replacement);
        group->weight += effort.weight;
        group->loads--;
        group->fused->is_library_call |= is_library_call;
        group->is_attention |= is_attention;
        group->by_rows |= effort.reductions && access->load->indices != group->axes;
        group->reduces |= effort.reductions > 0;
        if (effort.reductions)
            group->anchor = stage;
        note_accesses(fusion, group, replacement, access->loops);
    }
    info->fused_into = fusion->accesses[stage->number]->group->stage;
    info->reduces = effort.reductions > 0;
    return true;
}

static Group *start_group(Fusion *fusion, const Stage *stage, Fused *fused) {
    Effort effort = measure(stage->body, stage->extra);
    Group *group = g_new(Group, 1);
    *group = (Group){.stage = stage,
                     .anchor = stage,
                     .fused = fused,
                     .inlined = g_hash_table_new(NULL, NULL),
                     .seen = g_hash_table_new(NULL, NULL),
                     .next_index = DP_MAX_RANK,
                     .weight = effort.weight,
                     .reduces = effort.reductions || stage->kind != STAGE_MAP};
    Position position = formula_axes(stage->formula);
    int rank = stage->domain->rank;
    for (int axis = 0; axis < rank; axis++) {
        const Expr *length = stage->domain->dims[axis];
        if (expr_is(length, 1)) {
            position.at[axis] = expr_size(stage->formula->pool, 0);
            continue;
        }
        group->rows = group->axes;
        group->axes |= position.at[axis]->indices;
        group->row_length = length->bounds.high <= SHORT_ROW ? NULL : length;
    }
    fused->body = instantiate(group, stage->body, position.at, rank);
    fused->extra = instantiate(group, stage->extra, position.at, rank);
    graph_stage_info(fusion->graph, stage)->reduces = group->reduces;
    fused->is_library_call = suits_library(fusion, stage, stage, fused->body);
    group->is_attention =
        effort.reductions > 1 && attention_fits(fusion->graph, stage, fused->body, NULL);
    note_accesses(fusion, group, fused->body, group->axes);
    note_accesses(fusion, group, fused->extra, group->axes);
    return group;
}

static void finish_group(gpointer item, gpointer graph) {
    Group *group = item;
    graph_stage_info(graph, group->stage)->anchor = group->anchor;
    Fused *fused = group->fused;
    g_auto(ExprRewrite) rewrite = {
        .rule = expand_inlined, .data = group->inlined, .pool = fused->body->pool};
    fused->body = expr_rewrite(&rewrite, fused->body);
    fused->extra = fused->extra ? expr_rewrite(&rewrite, fused->extra) : NULL;
    if (group->is_attention)
        fused->body = affine_cancel_divisions(fused->body, group->stage->domain);
    g_hash_table_unref(group->inlined);
    g_hash_table_unref(group->seen);
    g_free(group);
}

Fused *graph_fuse(KernelGraph *graph, KernelOptions options) {
    uint32_t count = graph->formula.stages->len;
    g_autofree Access **accesses = g_new0(Access *, (size_t)count + 1);
    graph_find_widenings(graph);
    graph_find_roundings(graph);
    Fusion fusion = {.graph = graph, .accesses = accesses, .tf32 = options.tf32};
    Fused *fused = g_new0(Fused, (size_t)count + 1);
    g_autoptr(GPtrArray) groups = g_ptr_array_new();
    for (uint32_t i = count; i-- > 0;) {
        const Stage *stage = formula_stage(&graph->formula, i);
        if (accesses[i] && !try_inline(&fusion, stage)) {
            if (!accesses[i]->next && graph_stage_info(graph, stage)->object == NO_ID)
                fused[i].sole_reader = accesses[i]->group->stage;
            graph_object(graph, stage);
        }
        uint32_t object = graph_stage_info(graph, stage)->object;
        if (object == NO_ID)
            continue;
        if (stage->kind == STAGE_VIEW)
            graph_object(graph, stage->base);
        else if (stage->base)
            graph_stage_info(graph, stage->base)->object = object;
        if (stage->body)
            g_ptr_array_add(groups, start_group(&fusion, stage, &fused[i]));
    }
    g_ptr_array_foreach(groups, finish_group, graph);
    arena_clear(&fusion.arena);
    return fused;
}

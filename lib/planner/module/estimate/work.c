/* The choices here mirror those of lower/fuse.c and lower/llvm/schedule.c, which the planner cannot
 * call: it has to link without them, and to be far quicker. */
#include "planner/module/estimate/work.h"

#include "support/tuning.h"

#include <math.h>

enum { SECTOR_BYTES = 32 };

typedef struct {
    const Instance *instance;
    const Stage *stage;
    StageWork *measured;
    GPtrArray *parts;
    double points;
    double turns[MAX_INDICES]; /* of each reduction's variable */
    uint64_t axes;             /* the variables of the axes that are longer than 1 */
    uint64_t rows;             /* those but the last */
    double last_extent;
    double extent_before_last;
    uint64_t across; /* the variable that lanes are spread over */
    double row;      /* its extent */
} Measuring;

static double most(const Measuring *measuring, const Expr *expr) {
    return instance_most(measuring->instance, measuring->stage, expr);
}

/* The turns of one of the stage's inner loops. */
static double likely_turns(const Measuring *measuring, const Expr *extent) {
    const Stage *stage = measuring->stage;
    bool idles =
        stage->likely_idle && instance_least(measuring->instance, stage, stage->likely_idle) > 0;
    return idles ? 0 : most(measuring, extent);
}

/* How often a part is evaluated, if loops that it does not depend on are spared it. */
static double repeats(const Measuring *measuring, const Expr *part) {
    double count = measuring->points;
    for (uint64_t index = DP_MAX_RANK; index < MAX_INDICES && part->indices >> index; index++)
        if (part->indices & index_bit(index))
            count *= measuring->turns[index];
    return count;
}

static bool has_unit_stride(const Expr *index, uint64_t bit) {
    if (!(index->indices & bit) || index->kind == EXPR_INDEX)
        return true;
    /* The factor by which an unknown size broadcasts is nearly always 1. */
    bool keeps = index->kind == EXPR_ADD || index->kind == EXPR_SUBTRACT ||
                 (index->kind == EXPR_MULTIPLY && !expr_is_constant(index->operands[0]) &&
                  !expr_is_constant(index->operands[1]));
    return keeps && has_unit_stride(index->operands[0], bit) &&
           has_unit_stride(index->operands[1], bit);
}

/* Whether a load jumps about as the variable counts. */
static bool is_scattered(const Measuring *measuring, const Expr *load, uint64_t bit) {
    const Shape *shape = &formula_stage(&measuring->instance->formula, load->value)->shape;
    int last = load->count - 1;
    while (last > 0 && expr_is(shape->dims[last], 1))
        last--;
    for (int axis = 0; axis < last; axis++)
        if (load->operands[axis]->indices & bit)
            return true;
    return last >= 0 && !has_unit_stride(load->operands[last], bit);
}

static int count_scattered(const Measuring *measuring, const Expr *expr, uint64_t bit) {
    g_autoptr(GPtrArray) parts = expr_parts(&expr, 1);
    int count = 0;
    for (guint i = 0; i < parts->len; i++) {
        const Expr *part = parts->pdata[i];
        count += part->kind == EXPR_LOAD && is_scattered(measuring, part, bit);
    }
    return count;
}

static bool is_linear(const Expr *index) {
    if (index->is_size || index->kind == EXPR_INDEX)
        return true;
    return index->kind >= EXPR_ADD && index->kind <= EXPR_MULTIPLY &&
           !(index->operands[0]->indices && index->operands[1]->indices) &&
           is_linear(index->operands[0]) && is_linear(index->operands[1]);
}

static void add_access(const Measuring *measuring, const Expr *load) {
    const Shape *shape = &formula_stage(&measuring->instance->formula, load->value)->shape;
    bool scattered = is_scattered(measuring, load, measuring->across);
    double size = (double)dp_dtype_size(shape->dtype);
    double loads = repeats(measuring, load);
    Access access = {(uint32_t)load->value,
                     .once = (load->indices & measuring->axes) == measuring->axes,
                     .aligned = load->indices < index_bit(DP_MAX_RANK),
                     .row = load->indices == measuring->rows ? measuring->last_extent : 0,
                     .bytes = fmin(loads * (scattered ? SECTOR_BYTES : size),
                                   instance_count(measuring->instance, shape) * size)};
    for (int axis = 0; axis < load->count; axis++) {
        const Expr *index = load->operands[axis];
        access.once &= is_linear(index);
        access.aligned &= index->kind == EXPR_INDEX || index->is_size;
    }
    g_array_append_val(measuring->measured->accesses, access);
}

/* About the instructions that a part takes. */
static double price(const Expr *part) {
    if (part->is_size || part->kind <= EXPR_INDEX || expr_is_constant(part))
        return 0;
    double width = dp_dtype_size(part->dtype) > 4 && dtype_is_float(part->dtype) ? 2.5 : 1;
    if (part->kind >= EXPR_EXP)
        return width * (part->kind == EXPR_POWER ? 120 : part->kind == EXPR_EXP ? 20 : 30);
    if (part->kind == EXPR_DIVIDE || part->kind == EXPR_REMAINDER || part->kind == EXPR_SQRT)
        return width * 6;
    /* Offsets are mostly kept out of the inner loop. */
    return is_linear(part) ? 0.25 : width;
}

/* The innermost of the sums that `reduction` opens, if they are over products of two tensors. */
static const Expr *sum_of_products(const Expr *reduction) {
    while (reduction->value == EXPR_ADD && reduction->operands[2]->kind == EXPR_REDUCE)
        reduction = reduction->operands[2];
    const Expr *term = reduction->operands[2];
    uint64_t bit = reduction->operands[0]->indices;
    bool is = reduction->value == EXPR_ADD && term->kind == EXPR_MULTIPLY &&
              term->operands[0]->indices != term->operands[1]->indices &&
              (term->operands[0]->indices & term->operands[1]->indices & bit);
    return is ? reduction : NULL;
}

/* Finds the loops of the reductions, which come innermost first, and what lanes are spread over. */
static const Expr *measure_loops(Measuring *measuring) {
    Work *work = &measuring->measured->work;
    const Expr *contraction = NULL;
    for (guint i = measuring->parts->len; i-- > 0;) {
        const Expr *part = measuring->parts->pdata[i];
        if (part->kind != EXPR_REDUCE)
            continue;
        double extent = likely_turns(measuring, part->operands[1]);
        bool bisects = part->value == EXPR_BISECT;
        measuring->turns[part->operands[0]->value] = bisects ? ceil(log2(extent + 1)) : extent;
        measuring->measured->reduced = measuring->measured->reduces || bisects ? 0 : extent;
        measuring->measured->reduces = true;
        contraction = contraction ? contraction : sum_of_products(part);
        const Expr *body = part->operands[2];
        uint64_t bit = part->operands[0]->indices;
        bool is_window = part->operands[1]->indices && part->operands[1]->kind != EXPR_MINIMUM;
        bool divisible = !bisects && body->kind != EXPR_REDUCE && !is_window;
        bool divided = divisible && extent >= SHORTEST_HOST_DIVISION &&
                       (!measuring->across || count_scattered(measuring, body, measuring->across) >
                                                  count_scattered(measuring, body, bit));
        if (divided) {
            measuring->across = bit;
            measuring->row = extent;
            work->joins += contraction ? 0 : repeats(measuring, part);
        }
        double depth = repeats(measuring, body) / fmax(measuring->points, 1);
        if (divisible && extent >= WARP_LANES && (divided || measuring->points < FEW_OUTPUTS))
            depth /= WARP_LANES;
        if (body->kind != EXPR_REDUCE)
            work->depth += depth;
    }
    return contraction;
}

/* The lanes that idle for each that works. */
static double idle_share(const Measuring *measuring) {
    if (measuring->stage->kind != STAGE_MAP)
        return VECTOR_LANES / 2.0;
    bool merges = true;
    for (guint i = 0; i < measuring->measured->accesses->len; i++) {
        const Access *access = &g_array_index(measuring->measured->accesses, Access, i);
        merges &= access->aligned;
    }
    double row = fmax(merges ? measuring->points : measuring->row, 1);
    /* A short row takes a narrower vector, which is quicker on some processors and not on others.
     */
    double lanes = sqrt(VECTOR_LANES * fmin(exp2(ceil(log2(row))), VECTOR_LANES));
    return ceil(row / VECTOR_LANES) * lanes / row - 1;
}

static void measure_contraction(const Measuring *measuring, const Expr *sum) {
    Work *work = &measuring->measured->work;
    const Expr *term = sum->operands[2];
    double count = repeats(measuring, term) * (term->dtype == DP_FLOAT64 ? 2 : 1);
    if (sum->indices >= index_bit(DP_MAX_RANK)) {
        work->taps = count;
        return;
    }
    double outputs = fmin(measuring->last_extent, host_tile_columns(term->dtype)) *
                     fmin(measuring->extent_before_last, TILE_ROWS * MOST_SHARING_TILES);
    work->products = count;
    work->undivided = count * fmin(outputs / fmax(measuring->points, 1), 1);
}

static void measure_parts(Measuring *measuring) {
    StageWork *measured = measuring->measured;
    Work *work = &measured->work;
    const Expr *contraction = measure_loops(measuring);
    uint64_t summed = contraction ? contraction->operands[2]->indices >> DP_MAX_RANK : 0;
    for (guint i = 0; i < measuring->parts->len; i++) {
        const Expr *part = measuring->parts->pdata[i];
        measured->weight += expr_weight(part);
        if (part->kind == EXPR_LOAD)
            add_access(measuring, part);
        const Expr *repeated = part->kind == EXPR_REDUCE ? part->operands[2] : part;
        if (repeated->indices >> DP_MAX_RANK & summed)
            continue;
        double count = repeats(measuring, repeated);
        work->operations += count * (repeated->indices ? price(part) : 0);
        if (part->kind == EXPR_LOAD && is_scattered(measuring, part, measuring->across))
            work->gathers += count;
    }
    if (contraction)
        measure_contraction(measuring, contraction);
    work->idle = work->operations * idle_share(measuring);
    measured->computes =
        measured->reduces || measured->accesses->len > (measuring->stage->body->kind == EXPR_LOAD);
}

/* How many rounds there are depends on the data. This takes every element to survive. */
static void measure_elimination(const Measuring *measuring) {
    const Stage *stage = measuring->stage;
    double length = likely_turns(measuring, stage->domain->dims[1]);
    measuring->measured->work = (Work){
        .items = most(measuring, stage->domain->dims[0]), .rounds = length, .candidates = length};
    if (stage->extra && instance_least(measuring->instance, stage, stage->extra) >= 0)
        measuring->measured->work.rounds = fmin(length, most(measuring, stage->extra));
}

static void measure_kernel(const Instance *instance, const Stage *stage, StageWork *measured) {
    g_autoptr(GPtrArray) parts = expr_parts((const Expr *[]){stage->body, stage->extra}, 2);
    Measuring measuring = {
        instance, stage, measured, parts, instance_count(instance, stage->domain), .row = 1};
    for (int axis = 0; axis < stage->domain->rank; axis++) {
        if (expr_is(stage->domain->dims[axis], 1))
            continue;
        measuring.across = index_bit((uint64_t)axis);
        measuring.rows = measuring.axes;
        measuring.axes |= measuring.across;
        measuring.extent_before_last = fmax(measuring.last_extent, 1);
        measuring.row = measuring.last_extent = most(&measuring, stage->domain->dims[axis]);
    }
    measured->work.items = measuring.points;
    measure_parts(&measuring);
    if (stage->kind == STAGE_SCAN) {
        measured->work.depth = most(&measuring, stage->domain->dims[stage->domain->rank - 1]);
        measured->work.items /= fmax(measured->work.depth, 1);
    } else if (stage->combiner != NO_COMBINER) {
        measured->work.items = 1;
    } else if (stage->kind == STAGE_ELIMINATE) {
        measure_elimination(&measuring);
    }
}

static bool keeps_layout(const Shape *view, const Shape *base) {
    int axis = 0;
    for (int k = 0; k < base->rank; k++) {
        if (expr_is(base->dims[k], 1))
            continue;
        while (axis < view->rank && expr_is(view->dims[axis], 1))
            axis++;
        if (axis == view->rank || view->dims[axis] != base->dims[k])
            return false;
        axis++;
    }
    return true;
}

static void clear_stage(gpointer stage) {
    g_array_unref(((StageWork *)stage)->accesses);
}

GArray *work_measure(const Instance *instance) {
    const Formula *formula = &instance->formula;
    GArray *stages = g_array_new(FALSE, FALSE, sizeof(StageWork));
    g_array_set_clear_func(stages, clear_stage);
    for (uint32_t i = 0; i < formula->stages->len; i++) {
        const Stage *stage = formula_stage(formula, i);
        StageWork measured = {.bytes = instance_count(instance, &stage->shape) *
                                       (double)dp_dtype_size(stage->shape.dtype),
                              .accesses = g_array_new(FALSE, FALSE, sizeof(Access)),
                              .keeps_layout = stage->kind == STAGE_VIEW &&
                                              keeps_layout(&stage->shape, &stage->base->shape)};
        if (stage->body)
            measure_kernel(instance, stage, &measured);
        g_array_append_val(stages, measured);
    }
    for (uint32_t i = 0; i < formula->events->len; i++) {
        const Event *event = &g_array_index(formula->events, Event, i);
        if (event->kind == EVENT_READ)
            g_array_index(stages, StageWork, event->stage->number).is_read = true;
    }
    return stages;
}

void work_add(Work *kernel, const Work *part) {
    kernel->operations += part->operations;
    kernel->idle += part->idle;
    kernel->gathers += part->gathers;
    kernel->products += part->products;
    kernel->undivided += part->undivided;
    kernel->taps += part->taps;
    kernel->joins += part->joins;
    kernel->depth += part->depth;
}

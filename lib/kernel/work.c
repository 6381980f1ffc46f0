/* Counts the work of one scheduled kernel. Each part of its body counts once for every turn of the
 * loops that it depends on. The multiply-adds of tiles and library calls are counted apart, since
 * they run at rates of their own. */
#include "kernel/work.h"

#include "ir/formula/quick.h"
#include "kernel/affine.h"
#include "kernel/lane_pattern.h"
#include "kernel/match/blocks.h"
#include "kernel/partition.h"

#include <math.h>

/* A load that is not next to its neighbours' moves this much. */
enum { SECTOR_BYTES = 32 };

/* A score's softmax is as so many multiply-adds. On tensor cores all take so many times as long as
 * a library's, and a tile with fewer rows than this is no quicker for it. */
enum { SOFTMAX_WIDTH = 32, HALF_SLOWNESS = 2, LEAST_PRICED_ROWS = 64 };

typedef struct {
    const Kernel *kernel;
    const Schedule *schedule;
    KernelArguments arguments;
    Ranges *ranges;
    Shape domain;
    GPtrArray *parts;
    Work work;
    double turns[MAX_INDICES]; /* of each loop variable */
    uint64_t contracted;       /* the variables that tiles or a library sum over */
    uint64_t divided;          /* those of the reductions that lanes or threads divide */
    bool is_quick;
} WorkCounter;

static double most(const WorkCounter *counter, const Expr *expr) {
    return ranges_most(counter->ranges, &counter->domain, expr);
}

static int last_axis(const WorkCounter *counter) {
    return counter->kernel->rank - 1;
}

/* How often a part is evaluated. A kernel that goes by rows computes once what a row shares. */
static double repeats(const WorkCounter *counter, const Expr *part) {
    bool per_row =
        counter->schedule->division == BY_ROWS || counter->schedule->division == BY_QUERIES;
    double count = 1;
    for (int index = 0; index < DP_MAX_RANK || (index < MAX_INDICES && part->indices >> index);
         index++) {
        bool is_shared = index >= counter->kernel->rank || (per_row && index == last_axis(counter));
        if (!is_shared || part->indices & index_bit((uint64_t)index))
            count *= counter->turns[index];
    }
    bool is_own = part->indices & index_bit((uint64_t)counter->schedule->jammed_axis);
    return is_own ? count : count / counter->schedule->jammed_rows;
}

/* The loop variable that neighbouring lanes differ in, while they evaluate `part`. */
static const Expr *lane_index(const WorkCounter *counter, const Expr *part) {
    uint64_t divided = part->indices & counter->divided;
    int axis = counter->schedule->division == BY_SQUARES ? counter->schedule->down_axis
                                                         : last_axis(counter);
    return expr_index(part->pool, divided ? __builtin_ctzll(divided) : axis);
}

static bool is_scattered(const WorkCounter *counter, const Expr *load) {
    Spread spread = {lane_index(counter, load), HOST_LANES, HOST_LANES};
    LoadWindows windows;
    const Expr *stride = affine_stride(load->operands[0], spread.index);
    if (!counter->schedule->for_cuda && !(stride && stride->value <= 1) &&
        lane_pattern_cover(load->operands[0], spread, &windows))
        return false;
    return !stride || !stride->is_size || fabs(ranges_likely(counter->ranges, stride)) > 1;
}

/* About the instructions that a part takes. */
static double price(const WorkCounter *counter, const Expr *part) {
    if (!part->indices || part->kind == EXPR_INDEX)
        return 0;
    if (counter->is_quick && quick_has_form(part))
        return part->kind == EXPR_EXP ? 4 : part->kind == EXPR_SIGMOID ? 10 : 16;
    double width = dp_dtype_size(part->dtype) > 4 && dtype_is_float(part->dtype) ? 2.5 : 1;
    if (part->kind >= EXPR_EXP)
        return width * (part->kind == EXPR_POWER ? 120 : part->kind == EXPR_EXP ? 20 : 30);
    if (part->kind == EXPR_DIVIDE || part->kind == EXPR_REMAINDER || part->kind == EXPR_SQRT)
        return width * 6;
    /* Offsets are mostly kept out of the inner loop. */
    return part->dtype == DP_INT64 && part->kind >= EXPR_ADD && part->kind <= EXPR_MULTIPLY ? 0.25
                                                                                            : width;
}

static bool divides_reductions(const Schedule *schedule) {
    return schedule->for_cuda ? schedule->division <= BY_ROWS && schedule->threads_per_item > 1
                              : schedule->division == BY_ROWS ||
                                    (schedule->division == BY_ELEMENTS && schedule->lanes == 1);
}

static void find_loops(WorkCounter *counter) {
    for (int axis = 0; axis < counter->kernel->rank; axis++)
        counter->turns[axis] = most(counter, counter->kernel->extents[axis]);
    /* A recurrence has one more variable, and runs its inner loops only where a block starts. */
    bool recurs = counter->kernel->kind == STAGE_RECURRENCE;
    if (recurs)
        counter->turns[counter->kernel->rank] = 1;
    for (guint i = 0; i < counter->parts->len; i++) {
        const Expr *part = counter->parts->pdata[i];
        if (part->kind != EXPR_REDUCE)
            continue;
        double extent = counter->arguments.is_idle || recurs ? 0 : most(counter, part->operands[1]);
        counter->turns[part->operands[0]->value] =
            part->value == EXPR_BISECT ? ceil(log2(extent + 1)) : extent;
        if (counter->kernel->kind == STAGE_MAP && divides_reductions(counter->schedule) &&
            schedule_divides(part, counter->schedule->for_cuda))
            counter->divided |= part->operands[0]->indices;
    }
}

static double multiply_adds(const WorkCounter *counter, const Contraction *sum,
                            const Axes *columns) {
    return most(counter, sum->batch.count) * most(counter, sum->rows.count) *
           most(counter, columns->count) * most(counter, sum->depth.count) *
           (sum->sum->dtype == DP_FLOAT64 ? 2 : 1);
}

/* Unpacking a weight takes the host as long as multiplying so many more rows by it. */
enum { UNPACKING_ROWS = 3 };

/* Tiles of bytes multiply so many times as fast as tiles of floats, and arranging their weights
 * takes as long as so many more rows. */
enum { BYTE_SPEEDUP = 2, ARRANGING_ROWS = 4 };

/* Likewise for rounded rows, which take this share of the time of floats. */
static const double ROUNDED_SHARE = 0.75;
enum { ROUNDED_UNPACKING_ROWS = 2 };

/* Beside a library, on tensor cores. */
enum { CORE_TILE_SLOWNESS = 4 };

static void count_tiles(WorkCounter *counter) {
    const Contraction *sum = &counter->schedule->contraction;
    double count = multiply_adds(counter, sum, &sum->columns);
    counter->contracted = axes_variables(&sum->depth);
    if (schedule_multiplies_bytes(counter->schedule))
        count *= (1 + ARRANGING_ROWS / fmax(most(counter, sum->rows.count), 1)) / BYTE_SPEEDUP;
    counter->work.is_half = schedule_uses_tensor_cores(counter->schedule);
    if (counter->work.is_half)
        count *= CORE_TILE_SLOWNESS;
    if (sum->depth.rank > 1) {
        counter->work.convolution = count;
        return;
    }
    double share = fmin(most(counter, sum->columns.count), host_tile_columns(sum->sum->dtype)) *
                   fmin(most(counter, sum->rows.count), TILE_ROWS * MOST_SHARING_TILES);
    if (schedule_rounds_left(counter->schedule))
        count *=
            ROUNDED_SHARE * (1 + ROUNDED_UNPACKING_ROWS / fmax(most(counter, sum->rows.count), 1));
    else if (!counter->schedule->for_cuda && contraction_block_length(sum))
        count += count * UNPACKING_ROWS / fmax(most(counter, sum->rows.count), 1);
    counter->work.matmul = count;
    counter->work.undivided = count * fmin(share / fmax(counter->work.outputs, 1), 1);
}

/* A strip shares its loads, so a step is little more than its multiply-add. A thread waits once for
 * each row of the window. */
static void count_strips(WorkCounter *counter) {
    enum { STEP_OPERATIONS = 2 };
    const SlidingWindow *window = &counter->schedule->window;
    counter->contracted = axes_variables(&window->rows) | window->row->operands[0]->indices;
    counter->work.depth = most(counter, window->rows.count);
    counter->work.operations =
        STEP_OPERATIONS * counter->work.outputs * counter->work.depth * (double)window->width;
}

static void count_attention(WorkCounter *counter) {
    const Attention *attention = &counter->schedule->attention;
    const Contraction *sum = &attention->matmul;
    counter->work.matmul = multiply_adds(counter, sum, &attention->features) +
                           multiply_adds(counter, sum, &sum->columns);
    counter->contracted = axes_variables(&attention->features);
}

static double rounded_up(double count, double multiple) {
    return count > multiple ? ceil(count / multiple) * multiple : count;
}

/* The softmax goes at the pace of the matmuls, and tensor cores multiply whole tiles of rows by
 * whole chunks of keys. A mask that differs between the queries is taken to be causal. */
static void count_ranged_attention(WorkCounter *counter) {
    const Attention *attention = &counter->schedule->attention;
    const Contraction *sum = &attention->matmul;
    if (most(counter, attention->is_split) > 0) {
        g_ptr_array_set_size(counter->parts, 0);
        g_ptr_array_extend_and_steal(counter->parts, expr_parts(&attention->merged, 1));
        return;
    }
    double rows = most(counter, sum->rows.count);
    double keys = most(counter, sum->depth.count);
    double matrices = most(counter, sum->batch.count);
    if (attention->statistics)
        keys /= fmax(counter->turns[last_axis(counter) - 1], 1);
    if (attention_is_uneven(attention))
        keys -=
            fmin(rows / (attention->head ? most(counter, axes_last_extent(&sum->rows)) : 1), keys) /
            2;
    double width = most(counter, attention->features.count) + most(counter, sum->columns.count);
    double scores = attention->on_host ? rows * keys
                                       : fmax(rounded_up(rows, HALF_TILE_ROWS), LEAST_PRICED_ROWS) *
                                             rounded_up(keys, HALF_CHUNK_KEYS) * HALF_SLOWNESS;
    counter->work.matmul = matrices * scores * (width + SOFTMAX_WIDTH);
    counter->work.is_half = !attention->on_host;
    counter->contracted = ~(index_bit(DP_MAX_RANK) - 1);
}

/* A library may take a kernel that has no tiles, such as a grouped convolution. */
static void count_library_call(WorkCounter *counter, const LibraryCallTemplate *call) {
    const Kernel *kernel = counter->kernel;
    uint64_t words[MAX_KERNEL_ARGUMENTS] = {0};
    for (uint32_t i = 0; i < kernel->size_count; i++)
        words[1 + kernel->tensor_count + i] = (uint64_t)(int64_t)counter->arguments.sizes[i];
    LibraryCall filled = library_call_fill(call, words);
    double count = library_call_work(&filled);
    if (count < (counter->schedule->for_cuda ? LEAST_CUDA_WORK : LEAST_HOST_WORK))
        return;
    counter->work.matmul = filled.kind == CALL_MATMUL ? count : 0;
    counter->work.convolution = count - counter->work.matmul;
    counter->work.is_half = dtype_is_half((DpDType)filled.dtype);
    counter->contracted = ~(index_bit(DP_MAX_RANK) - 1);
}

/* In attention, what the sum over the keys does for each column is a part of its second matmul. */
static bool is_contracted(const WorkCounter *counter, const Expr *part) {
    return part->indices & counter->contracted ||
           (counter->schedule->division == BY_QUERIES && part->indices >> DP_MAX_RANK &&
            part->indices & index_bit((uint64_t)last_axis(counter)));
}

static void count_reduction(WorkCounter *counter, const Expr *reduction) {
    const Schedule *schedule = counter->schedule;
    const Expr *body = reduction->operands[2];
    if (is_contracted(counter, body))
        return;
    double turns = repeats(counter, reduction) * counter->turns[reduction->operands[0]->value];
    counter->work.operations += turns;
    if (reduction->operands[0]->indices & counter->divided)
        counter->work.joins += repeats(counter, reduction);
    double threads = most(counter, schedule->items) * schedule->threads_per_item;
    if (body->kind != EXPR_REDUCE && schedule->division != BY_QUERIES)
        counter->work.depth += turns / fmax(threads, 1);
}

/* The host's lanes that idle for each that works. */
static double idle_share(const WorkCounter *counter, const Expr *part) {
    if (counter->kernel->kind != STAGE_MAP && counter->schedule->lanes == 1)
        return HOST_LANES / 2.0;
    double row = fmax(counter->turns[lane_index(counter, part)->value], 1);
    /* A short row takes a narrower vector, which is quicker on some processors only. */
    double lanes = sqrt(HOST_LANES * fmin(exp2(ceil(log2(row))), HOST_LANES));
    return ceil(row / HOST_LANES) * lanes / row - 1;
}

/* Adds to the bytes that are `moved`, by tensor. */
static void count_parts(WorkCounter *counter, double *moved) {
    Work *work = &counter->work;
    for (guint i = 0; i < counter->parts->len; i++) {
        const Expr *part = counter->parts->pdata[i];
        double count = repeats(counter, part);
        bool scattered = part->kind == EXPR_LOAD && is_scattered(counter, part);
        if (part->kind == EXPR_LOAD)
            moved[part->value] +=
                count * (scattered ? SECTOR_BYTES : (double)dp_dtype_size(part->dtype));
        if (part->kind == EXPR_REDUCE) {
            count_reduction(counter, part);
        } else if (!is_contracted(counter, part)) {
            work->operations += count * price(counter, part);
            work->idle += count * price(counter, part) * idle_share(counter, part);
            work->gathers += scattered ? count : 0;
        }
    }
}

/* Each piece of the host's rows has a body of its own. */
static void count_pieces(WorkCounter *counter, double *moved) {
    g_autoptr(GArray) pieces = partition_row(counter->kernel, counter->schedule);
    for (guint i = 0; i < pieces->len; i++) {
        const RowPiece *piece = &g_array_index(pieces, RowPiece, i);
        g_autoptr(GPtrArray) parts = expr_parts(&piece->body, 1);
        WorkCounter own = *counter;
        own.parts = parts;
        own.turns[last_axis(counter)] = fmax(most(counter, minus(piece->end, piece->begin)), 0);
        count_parts(&own, moved);
        counter->work = own.work;
    }
}

static void count_body(WorkCounter *counter) {
    const Kernel *kernel = counter->kernel;
    Work *work = &counter->work;
    g_autofree double *moved = g_new0(double, kernel->tensor_count);
    moved[0] = work->outputs * (double)dp_dtype_size(kernel->dtype);
    (schedule_is_host_map(counter->schedule, kernel) ? count_pieces : count_parts)(counter, moved);
    for (uint32_t i = 0; i < kernel->tensor_count; i++) {
        work->bytes += fmin(moved[i], counter->arguments.tensor_bytes[i]);
        work->span += counter->arguments.tensor_bytes[i];
    }
}

/* How many rounds there are depends on the data. This takes every element to survive. A round is
 * one survivor's on the host, and a tile's on a GPU. */
static Work work_of_elimination(const WorkCounter *counter) {
    const Expr *limit = counter->kernel->extra;
    double length = counter->arguments.is_idle ? 0 : counter->turns[1];
    Work work = {.outputs = counter->turns[0], .grains = 1, .rounds = length, .candidates = length};
    if (limit && ranges_of(counter->ranges, &counter->domain, limit).low >= 0)
        work.rounds = fmin(length, most(counter, limit));
    if (counter->schedule->for_cuda)
        work.rounds = ceil(work.rounds / CUDA_BLOCK_THREADS);
    return work;
}

/* In random order, about k ln(n / k) later keys get into a heap of k. Each of those, and each entry
 * that leaves it, goes down all its levels. */
static void count_heap(WorkCounter *counter) {
    enum { LEVEL_OPERATIONS = 160 };
    double length = fmax(counter->turns[last_axis(counter)], 1);
    double kept = fmin(fmax(most(counter, counter->kernel->extra), 1), length);
    Work *work = &counter->work;
    work->outputs *= kept / length;
    work->operations +=
        work->outputs * (1 + log(length / kept)) * log2(kept + 1) * LEVEL_OPERATIONS;
}

/* A block takes the summaries for its prologue once, while the weights are on their way. */
static void discount_summaries(WorkCounter *counter) {
    uint64_t others = axes_variables(&counter->schedule->contraction.depth) |
                      index_bit((uint64_t)last_axis(counter));
    for (guint i = counter->parts->len; i-- > 0;)
        if (!(((const Expr *)counter->parts->pdata[i])->indices & others))
            g_ptr_array_remove_index(counter->parts, i);
}

Work work_of_kernel(const KernelTable *table, uint32_t index, KernelArguments arguments) {
    const ScheduledKernel *scheduled = kernel_table_at(table, index);
    const Kernel *kernel = &scheduled->kernel;
    const Schedule *schedule = &scheduled->schedule;
    g_autoptr(Ranges) ranges = ranges_new(NULL, arguments.unknown_size);
    for (uint32_t i = 0; i < kernel->size_count; i++)
        ranges_bind(ranges, expr_symbol(kernel->body->pool, i), interval_point(arguments.sizes[i]));
    g_autoptr(GPtrArray) parts = expr_parts((const Expr *[]){kernel->body, kernel->extra}, 2);
    WorkCounter counter = {kernel,
                           schedule,
                           arguments,
                           ranges,
                           {.rank = kernel->rank},
                           .parts = parts,
                           .is_quick = scheduled->is_quick};
    for (int axis = 0; axis < kernel->rank; axis++)
        counter.domain.dims[axis] = kernel->extents[axis];
    find_loops(&counter);
    if (kernel->kind == STAGE_ELIMINATE)
        return work_of_elimination(&counter);

    Work *work = &counter.work;
    work->outputs = ranges_count(ranges, &counter.domain);
    work->grains = most(&counter, schedule->items) / schedule->grain;
    if (kernel->kind == STAGE_SELECT)
        count_heap(&counter);
    else if (schedule->division == BY_TILES)
        count_tiles(&counter);
    else if (schedule->division == BY_STRIPS)
        count_strips(&counter);
    else if (schedule->division == BY_QUERIES && attention_has_ranges(&schedule->attention))
        count_ranged_attention(&counter);
    else if (schedule->division == BY_QUERIES)
        count_attention(&counter);
    if (schedule->prologue)
        discount_summaries(&counter);
    if (kernel->library_call)
        count_library_call(&counter, kernel_table_library_call(table, kernel));
    count_body(&counter);
    if (kernel->kind == STAGE_SCAN) {
        double length = counter.turns[last_axis(&counter)];
        work->depth = length / MAX(schedule->threads_per_item, 1);
        work->outputs /= fmax(length, 1);
    }
    return *work;
}

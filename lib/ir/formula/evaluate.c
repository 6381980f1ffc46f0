#include "ir/formula/evaluate.h"

#include "ir/formula/interpreter.h"
#include "ir/formula/rearrangement.h"
#include "ir/formula/scalar.h"
#include "support/pages.h"
#include "support/parallel.h"

#include <inttypes.h>
#include <string.h>

/* Fewer elements are not worth another thread. */
enum { ELEMENTS_PER_THREAD = 1 << 16 };

struct Evaluation {
    Interpreter interpreter;
    bool is_trusted; /* to read within bounds, and to need no limit */
    unsigned threads;
    uint32_t stage_count; /* the formula may gain more */
};

static int64_t integer_of(Interpreter *self, const Expr *expr) {
    return (int64_t)interpreter_value(self, interpreter_term(self, expr));
}

static uint64_t combine(ExprKind kind, DpDType dtype, uint64_t a, uint64_t b) {
    return scalar_apply(kind, dtype, dtype, (uint64_t[]){a, b});
}

static bool measure(Interpreter *self, const Shape *shape, EvaluatedStage *tensor) {
    for (int axis = 0; axis < shape->rank; axis++)
        tensor->dims[axis] = integer_of(self, shape->dims[axis]);
    if (!tensor_byte_count(shape->dtype, (size_t)shape->rank, tensor->dims, &tensor->bytes))
        interpreter_fail(self, "a tensor has an impossible shape");
    return !self->error;
}

/* A walk over a stage's domain in row-major order, which sets the loop variables. It leaves the
 * spread one alone. */
typedef struct {
    EvaluatedStage domain;
    int rank;
} DomainIterator;

static bool walk_begin(Interpreter *self, const Stage *stage, DomainIterator *iterator) {
    *iterator = (DomainIterator){.rank = stage->domain->rank};
    for (int axis = 0; axis < iterator->rank; axis++)
        interpreter_set_index(self, (uint64_t)axis, 0);
    return measure(self, stage->domain, &iterator->domain) && iterator->domain.bytes;
}

static bool walk_next(Interpreter *self, const DomainIterator *iterator) {
    for (int axis = iterator->rank - 1; axis >= 0; axis--) {
        if (self->spread == index_bit((uint64_t)axis) || iterator->domain.dims[axis] == 1)
            continue;
        int64_t next = self->indices[axis] + 1;
        if (next == iterator->domain.dims[axis])
            next = 0;
        interpreter_set_index(self, (uint64_t)axis, next);
        if (next)
            return interpreter_spend(self, 1);
    }
    return false;
}

static size_t walk_position(const Interpreter *self, const DomainIterator *iterator) {
    int64_t position = 0;
    for (int axis = 0; axis < iterator->rank; axis++)
        position = position * iterator->domain.dims[axis] + self->indices[axis];
    return (size_t)position;
}

/* The last axis that fills half the lanes, or else the longest. */
static int axis_to_spread(const DomainIterator *iterator) {
    int best = 0;
    for (int axis = 1; axis < iterator->rank; axis++)
        if (iterator->domain.dims[axis] >= MIN(iterator->domain.dims[best], LANE_COUNT / 2))
            best = axis;
    return best;
}

/* Computes one of `shares` equal parts of a map, which is cut into strips as wide as the lanes. */
static void run_strips(Interpreter *self, const Stage *stage, char *data, int64_t share,
                       int64_t shares) {
    Term *body = interpreter_term(self, stage->body);
    DomainIterator iterator;
    if (!walk_begin(self, stage, &iterator))
        return;
    const int64_t *dims = iterator.domain.dims;
    int along = axis_to_spread(&iterator);
    size_t stride = 1;
    for (int axis = along + 1; axis < iterator.rank; axis++)
        stride *= (size_t)dims[axis];
    self->spread = index_bit((uint64_t)along);
    int64_t length = iterator.rank ? dims[along] : 1;
    int64_t strips = (length + LANE_COUNT - 1) / LANE_COUNT;
    int64_t start = strips * share / shares * LANE_COUNT;
    int64_t end = strips * (share + 1) / shares * LANE_COUNT;
    /* With narrow strips outermost, a transpose finds its lines in the cache again. */
    int64_t width = stage->body->kind == EXPR_LOAD || stride > 1 ? LANE_COUNT : end - start;
    for (int64_t begin = start; begin < end && !self->error; begin += width)
        do {
            for (int64_t first = begin; first < begin + width; first += LANE_COUNT) {
                Lanes lanes = ~(Lanes)0 >> (LANE_COUNT - MIN(length - first, LANE_COUNT));
                if (self->indices[along] != first)
                    interpreter_set_index(self, (uint64_t)along, first);
                size_t position = walk_position(self, &iterator);
                interpreter_store(self, body, lanes,
                                  data + position * dp_dtype_size(stage->shape.dtype), stride);
            }
        } while (walk_next(self, &iterator));
    self->spread = 0;
}

typedef struct {
    const Stage *stage;
    char *data;
    Interpreter *helpers;
    size_t count;
} SharedMap;

static void run_share(void *data, size_t share, G_GNUC_UNUSED size_t end) {
    const SharedMap *map = data;
    run_strips(&map->helpers[share], map->stage, map->data, (int64_t)share, (int64_t)map->count);
}

/* Threads must not add to the pool of expressions, as making a term does, and a reduction. Nor do
 * they know the symbols that the formula has read. */
static bool can_share(const Stage *stage) {
    for (guint i = 0; i < stage->formula->events->len; i++)
        if (g_array_index(stage->formula->events, Event, i).kind == EVENT_READ)
            return false;
    g_autoptr(GPtrArray) parts = expr_parts(&stage->body, 1);
    for (guint i = 0; i < parts->len; i++)
        if (((const Expr *)parts->pdata[i])->kind == EXPR_REDUCE)
            return false;
    return true;
}

static void share_map(Interpreter *self, const Stage *stage, char *data, size_t threads) {
    g_autofree Interpreter *helpers = g_new(Interpreter, threads);
    for (Interpreter *helper = helpers; helper < helpers + threads; helper++) {
        interpreter_init(helper, self->formula, UINT64_MAX);
        memcpy(helper->stages, self->stages, (stage->number + 1) * sizeof *self->stages);
        interpreter_term(helper, stage->body);
    }
    parallel_for_ranges((unsigned)threads, threads, 1, run_share,
                        &(SharedMap){stage, data, helpers, threads});
    for (Interpreter *helper = helpers; helper < helpers + threads; helper++) {
        if (helper->error)
            interpreter_fail(self, helper->error);
        interpreter_clear(helper);
    }
}

static void run_map(Evaluation *evaluation, const Stage *stage, char *data) {
    Interpreter *self = &evaluation->interpreter;
    size_t elements = self->stages[stage->number].bytes / dp_dtype_size(stage->shape.dtype);
    size_t threads = MIN(evaluation->threads, elements / ELEMENTS_PER_THREAD);
    g_autoptr(Rearrangement) rearrangement =
        evaluation->is_trusted ? rearrangement_of(stage) : NULL;
    if (rearrangement)
        rearrangement_run(rearrangement, self->stages, data, evaluation->threads);
    else if (threads > 1 && can_share(stage))
        share_map(self, stage, data, threads);
    else
        run_strips(self, stage, data, 0, 1);
}

static void run_scan(Interpreter *self, const Stage *stage, void *data) {
    DpDType dtype = stage->shape.dtype;
    Term *body = interpreter_term(self, stage->body);
    DomainIterator iterator;
    uint64_t sum = 0;
    size_t position = 0;
    for (bool more = walk_begin(self, stage, &iterator); more; more = walk_next(self, &iterator)) {
        uint64_t value = interpreter_value(self, body);
        sum = self->indices[iterator.rank - 1] ? combine(EXPR_ADD, dtype, sum, value) : value;
        scalar_store(dtype, data, position++, sum);
    }
}

static void run_scatter(Interpreter *self, const Stage *stage, void *data) {
    size_t count = self->stages[stage->number].bytes / dp_dtype_size(stage->shape.dtype);
    Term *body = interpreter_term(self, stage->body);
    Term *target = interpreter_term(self, stage->extra);
    DomainIterator iterator;
    for (bool more = walk_begin(self, stage, &iterator); more; more = walk_next(self, &iterator)) {
        int64_t position = (int64_t)interpreter_value(self, target);
        if (position >= (int64_t)count)
            interpreter_fail(self, "a store is out of bounds");
        if (position < 0 || position >= (int64_t)count)
            continue;
        DpDType dtype = stage->shape.dtype;
        uint64_t value = interpreter_value(self, body);
        if (stage->combiner != NO_COMBINER)
            value =
                combine(stage->combiner, dtype, scalar_load(dtype, data, (size_t)position), value);
        scalar_store(dtype, data, (size_t)position, value);
    }
}

static void eliminate_in_row(Interpreter *self, const Stage *stage, uint8_t *alive,
                             int64_t length) {
    Term *body = interpreter_term(self, stage->body);
    int64_t limit = integer_of(self, stage->extra);
    int64_t bits = stage->body->dtype == DP_BOOL ? 1 : CONFLICT_BITS;
    int64_t kept = 0;
    for (int64_t i = 0; i < length && kept != limit; i++) {
        if (!alive[i])
            continue;
        kept++;
        interpreter_set_index(self, 1, i / bits);
        for (int64_t j = i + 1; j < length && interpreter_spend(self, 1); j++) {
            interpreter_set_index(self, 2, j);
            alive[j] = alive[j] && !(interpreter_value(self, body) >> i % bits & 1);
        }
    }
}

static void run_eliminate(Interpreter *self, const Stage *stage, uint8_t *data) {
    const int64_t *dims = self->stages[stage->number].dims;
    for (int64_t row = 0; row < dims[0] && interpreter_spend(self, 1); row++) {
        interpreter_set_index(self, 0, row);
        eliminate_in_row(self, stage, data + row * dims[1], dims[1]);
    }
}

/* Aligned, so that the host's kernels can read a folded weight where it is. */
static void *allocate(Interpreter *self, EvaluatedStage *tensor) {
    char *data = NULL;
    if (interpreter_spend(self, tensor->bytes))
        tensor->memory = pages_new(tensor->bytes, &data);
    if (!data)
        interpreter_fail(self, "there is not enough memory");
    return data;
}

/* The elements that a stage starts with: its own if it is an input, or those of its base. */
static const void *inherited_data(Interpreter *self, const Stage *stage) {
    if (!stage->base)
        return stage->data;
    const EvaluatedStage *base = &self->stages[stage->base->number];
    if (base->bytes == self->stages[stage->number].bytes)
        return base->data;
    interpreter_fail(self, "a stage and its base differ in size");
    return NULL;
}

static void run_stage(Evaluation *evaluation, const Stage *stage) {
    Interpreter *self = &evaluation->interpreter;
    EvaluatedStage *tensor = &self->stages[stage->number];
    if (!measure(self, &stage->shape, tensor))
        return;
    tensor->data = inherited_data(self, stage);
    if (stage->kind == STAGE_INPUT || stage->kind == STAGE_VIEW)
        return;
    void *data = allocate(self, tensor);
    if (!data)
        return;
    if (tensor->data) {
        memcpy(data, tensor->data, tensor->bytes);
    } else if (stage->base) {
        interpreter_fail(self, "the elements of an input are not known");
        return;
    }
    tensor->data = data;
    switch (stage->kind) {
    case STAGE_SCATTER: run_scatter(self, stage, data); break;
    case STAGE_ELIMINATE: run_eliminate(self, stage, data); break;
    case STAGE_SCAN: run_scan(self, stage, data); break;
    default: run_map(evaluation, stage, data); break;
    }
}

static void run_check(Interpreter *self, const Event *check) {
    if (integer_of(self, check->value))
        return;
    g_autoptr(GString) message = g_string_new(check->message);
    for (int i = 0; i < 2 && check->shown[i]; i++) {
        g_autofree char *size = g_strdup_printf("%" PRId64, integer_of(self, check->shown[i]));
        g_string_replace(message, "{}", size, 1);
    }
    interpreter_fail(self, message->str);
}

/* Runs the stages from `first` up to `end`, and returns the first that has not run.
 * Inputs have no event, and their sizes may be read earlier, so they wait for their turn too. */
static uint32_t run_stages(Evaluation *evaluation, uint32_t first, uint32_t end) {
    const Interpreter *self = &evaluation->interpreter;
    for (; first < end && !self->error; first++)
        run_stage(evaluation, formula_stage(self->formula, first));
    return first;
}

static Evaluation *evaluate(const Formula *formula, uint64_t work_limit, bool is_trusted,
                            unsigned threads) {
    Evaluation *evaluation = g_new(Evaluation, 1);
    evaluation->is_trusted = is_trusted;
    evaluation->threads = threads;
    Interpreter *self = &evaluation->interpreter;
    interpreter_init(self, formula, work_limit);
    evaluation->stage_count = formula->stages->len;
    uint32_t next = 0;
    for (guint i = 0; i < formula->events->len && !self->error; i++) {
        const Event *event = &g_array_index(formula->events, Event, i);
        if (event->kind == EVENT_CHECK)
            run_check(self, event);
        else if (event->kind == EVENT_DRAW)
            interpreter_fail(self, "only a run can draw a random key");
        else
            next = run_stages(evaluation, next, event->stage->number + 1);
        if (event->kind == EVENT_READ)
            interpreter_read(self, event->value, event->stage, event->position);
    }
    run_stages(evaluation, next, formula->stages->len);
    return evaluation;
}

Evaluation *formula_evaluate(const Formula *formula, uint64_t work_limit) {
    return evaluate(formula, work_limit, false, 1);
}

Evaluation *formula_compute(const Formula *formula, unsigned threads) {
    return evaluate(formula, UINT64_MAX, true, threads ? threads : processor_count());
}

void evaluation_free(Evaluation *evaluation) {
    if (!evaluation)
        return;
    Interpreter *self = &evaluation->interpreter;
    for (uint32_t i = 0; i < evaluation->stage_count; i++)
        g_bytes_unref(self->stages[i].memory);
    interpreter_clear(self);
    g_free(evaluation);
}

const char *evaluation_error(const Evaluation *evaluation) {
    return evaluation->interpreter.error;
}

const EvaluatedStage *evaluation_stage(const Evaluation *evaluation, const Stage *stage) {
    return evaluation_error(evaluation) ? NULL : &evaluation->interpreter.stages[stage->number];
}

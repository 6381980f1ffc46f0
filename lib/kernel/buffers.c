/* A device runs its work in order, so memory can be handed on as soon as the last step that uses it
 * is queued. A tensor that is in no arena takes storage from the runtime's pool, and gives it back
 * when its object is released.
 *
 * An arena is allocated before its first tensor, so the sizes of all its tensors must be known and
 * checked by then. A size that is read from data therefore starts a new arena, and checks move up
 * to where their sizes are first known. */
#include "kernel/buffers.h"

#include "ir/formula/algebra.h"
#include "kernel/live_ranges.h"
#include "kernel/offsets.h"

enum {
    /* Laying out an arena takes time for each pair of its tensors that are live together. */
    MOST_LIVE = 128,
    /* Layouts are made for large sizes, since that is where memory is short. */
    TYPICAL_SIZE = 1024
};

typedef struct {
    DeviceId device;
    uint32_t run;
    GArray *members; /* the steps that allocate in it */
    GArray *live;    /* the last steps of those that may still be live */
    const Expr *size;
    uint32_t object; /* NO_ID until it is allocated */
} SharedStorage;

typedef struct {
    SharedStorage *arena; /* NULL if it has storage of its own */
    const Expr *offset;
} Assignment;

typedef struct {
    KernelGraph *graph;
    const GArray *steps;
    uint32_t *runs;       /* by step: the first step of its straight run of code */
    GHashTable *known_at; /* a size, to the first step that could evaluate it */
    const uint32_t *last; /* by object */
    GPtrArray *arenas;
    Assignment *assignments; /* by step */
} BufferPlanner;

static bool ends_run(const Step *step) {
    return step->kind == STEP_LABEL || step->kind == STEP_JUMP || step->kind == STEP_JUMP_UNLESS ||
           step_calls(step) || step_exits(step);
}

static void survey(BufferPlanner *planner) {
    for (uint32_t index = 0, run = 0; index < planner->steps->len; index++) {
        const Step *step = step_at(planner->steps, index);
        planner->runs[index] = run;
        if (ends_run(step))
            run = index + 1;
        if (step->operands[0].kind == OPERAND_SYMBOL)
            g_hash_table_insert(planner->known_at, (gpointer)step->operands[0].size,
                                GUINT_TO_POINTER(index + 1));
    }
}

static void note_when_known(gpointer item, gpointer known_at) {
    const Expr *size = item;
    guint latest = 0;
    for (int i = 0; i < size->count; i++)
        latest = MAX(latest, GPOINTER_TO_UINT(g_hash_table_lookup(known_at, size->operands[i])));
    g_hash_table_insert(known_at, item, GUINT_TO_POINTER(latest));
}

static uint32_t when_known(const BufferPlanner *planner, const Expr *size) {
    expr_visit(size, planner->known_at, note_when_known, planner->known_at);
    return GPOINTER_TO_UINT(g_hash_table_lookup(planner->known_at, size));
}

static const Expr *byte_count(const Stage *stage) {
    return times_int(shape_count(stage->formula->pool, &stage->shape),
                     (int64_t)dp_dtype_size(stage->shape.dtype));
}

static uint32_t last_use(const BufferPlanner *planner, uint32_t allocation) {
    return planner->last[step_at(planner->steps, allocation)->operands[0].number];
}

static void shared_storage_free(gpointer data) {
    SharedStorage *arena = data;
    g_array_unref(arena->live);
    g_array_unref(arena->members);
    g_free(arena);
}

/* The latest arena of the device in this run, or NULL. */
static SharedStorage *open_arena(const BufferPlanner *planner, DeviceId device, uint32_t run) {
    for (guint i = planner->arenas->len; i-- > 0;) {
        SharedStorage *arena = planner->arenas->pdata[i];
        if (arena->run != run)
            break;
        if (arena->device == device)
            return arena;
    }
    return NULL;
}

static uint32_t count_live(SharedStorage *arena, uint32_t now) {
    for (guint i = arena->live->len; i-- > 0;)
        if (ids_at(arena->live, i) < now)
            g_array_remove_index_fast(arena->live, i);
    return arena->live->len;
}

/* Tensors that live on past this step leave, since each would keep the whole arena. */
static void close_arena(const BufferPlanner *planner, SharedStorage *arena, uint32_t now) {
    guint kept = 0;
    for (guint i = 0; i < arena->members->len; i++)
        if (last_use(planner, ids_at(arena->members, i)) < now)
            ids_data(arena->members)[kept++] = ids_at(arena->members, i);
    g_array_set_size(arena->members, kept);
}

static void join_arena(const BufferPlanner *planner, uint32_t index) {
    const Stage *stage = step_at(planner->steps, index)->stage;
    DeviceId device = graph_stage_info(planner->graph, stage)->device;
    SharedStorage *arena = open_arena(planner, device, planner->runs[index]);
    if (arena && (when_known(planner, byte_count(stage)) > ids_at(arena->members, 0) ||
                  count_live(arena, index) == MOST_LIVE)) {
        close_arena(planner, arena, index);
        arena = NULL;
    }
    if (!arena) {
        arena = g_new(SharedStorage, 1);
        *arena = (SharedStorage){device, planner->runs[index], ids_new(), ids_new(), NULL, NO_ID};
        g_ptr_array_add(planner->arenas, arena);
    }
    ids_push(arena->members, index);
    ids_push(arena->live, last_use(planner, index));
}

static void lay_out(const BufferPlanner *planner, SharedStorage *arena, Ranges *typical) {
    uint32_t count = arena->members->len;
    if (count < 2)
        return;
    g_autofree Temporary *temporaries = g_new(Temporary, count);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t index = ids_at(arena->members, i);
        temporaries[i] = (Temporary){byte_count(step_at(planner->steps, index)->stage), index,
                                     last_use(planner, index), NULL};
    }
    arena->size = offsets_assign(temporaries, count, typical);
    for (uint32_t i = 0; i < count; i++)
        planner->assignments[temporaries[i].first] = (Assignment){arena, temporaries[i].offset};
}

static void form_arenas(const BufferPlanner *planner) {
    for (uint32_t index = 0; index < planner->steps->len; index++)
        if (step_at(planner->steps, index)->kind == STEP_ALLOCATE &&
            last_use(planner, index) != NO_ID &&
            planner->runs[last_use(planner, index)] == planner->runs[index])
            join_arena(planner, index);
    g_autoptr(Ranges) typical = ranges_new(NULL, TYPICAL_SIZE);
    for (guint i = 0; i < planner->arenas->len; i++)
        lay_out(planner, planner->arenas->pdata[i], typical);
}

/* By step: the checks that are to come just before it. */
static Groups hoist_checks(const BufferPlanner *planner) {
    g_autofree uint32_t *places = ids_unset(planner->steps->len);
    for (uint32_t index = 0; index < planner->steps->len; index++) {
        const Step *step = step_at(planner->steps, index);
        if (step->kind != STEP_CHECK)
            continue;
        places[index] = planner->runs[index];
        for (uint32_t i = 0; i < step->count; i++)
            if (step->operands[i].kind == OPERAND_SIZE)
                places[index] = MAX(places[index], when_known(planner, step->operands[i].size));
    }
    return groups_by_key(places, planner->steps->len, planner->steps->len);
}

static void allocate(KernelGraph *graph, const Step *step, Assignment assignment) {
    const Stage *stage = step->stage;
    Operand device = device_operand(graph_stage_info(graph, stage)->device);
    SharedStorage *arena = assignment.arena;
    /* Storage that is the tensor's alone passes through its object, and needs no release. */
    uint32_t storage = step->operands[0].number;
    graph->node = step->node;
    if (!arena) {
        EMIT(graph, STEP_STORAGE, writes(storage), device, size_operand(byte_count(stage)))->stage =
            stage;
    } else if (arena->object == NO_ID) {
        arena->object = graph_new_object(graph);
        EMIT(graph, STEP_STORAGE, writes(arena->object), device, size_operand(arena->size));
    }
    const Operand head[] = {
        step->operands[0], reads(arena ? arena->object : storage),
        size_operand(arena ? assignment.offset : expr_size(graph->formula.pool, 0)),
        numbered(OPERAND_DTYPE, stage->shape.dtype)};
    graph_add_shaped(graph, STEP_TENSOR, head, G_N_ELEMENTS(head), stage);
}

void graph_plan_buffers(KernelGraph *graph, StorageMode mode) {
    g_autofree uint32_t *last = graph_last_local_uses(graph);
    g_autoptr(GArray) steps = graph_take_steps(graph);
    g_autofree uint32_t *runs = ids_unset(steps->len);
    g_autoptr(GHashTable) known_at = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) arenas = g_ptr_array_new_with_free_func(shared_storage_free);
    g_autofree Assignment *assignments = g_new0(Assignment, steps->len);
    BufferPlanner planner = {graph, steps, runs, known_at, last, arenas, assignments};
    survey(&planner);
    if (mode == STORAGE_IN_ARENAS)
        form_arenas(&planner);
    g_auto(Groups) checks = hoist_checks(&planner);
    for (uint32_t index = 0; index < steps->len; index++) {
        for (uint32_t i = checks.start[index]; i < checks.start[index + 1]; i++)
            g_array_append_vals(graph->steps, step_at(steps, checks.members[i]), 1);
        const Step *step = step_at(steps, index);
        if (step->kind == STEP_ALLOCATE)
            allocate(graph, step, assignments[index]);
        else if (step->kind != STEP_CHECK)
            g_array_append_vals(graph->steps, step, 1);
    }
}

/* An allocation comes just before the launch that fills it. */
void graph_overwrite_donors(KernelGraph *graph) {
    g_autofree uint32_t *last = graph_last_local_uses(graph);
    g_autoptr(GArray) steps = graph_take_steps(graph);
    for (uint32_t index = 0; index < steps->len; index++) {
        const Step *step = step_at(steps, index);
        const Stage *donor =
            step->kind == STEP_ALLOCATE ? graph_stage_info(graph, step->stage)->donor : NULL;
        if (donor && last[graph_object(graph, donor)] == index + 1) {
            const Operand head[] = {step->operands[0], reads(graph_object(graph, donor))};
            graph_add_shaped(graph, STEP_VIEW, head, G_N_ELEMENTS(head), step->stage);
        } else {
            g_array_append_vals(graph->steps, step, 1);
        }
    }
}

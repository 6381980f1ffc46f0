/* Stages are gathered into kernels last to first, by the main rules of lower/fuse.c. That one
 * rewrites the stages of a planned module, one by one. This comes before the plan, and only counts,
 * once for all the calls that are alike. */
#include "planner/module/fusion.h"

#include "ir/passes/folder.h"
#include "support/tuning.h"

#include <math.h>

/* What is asked of a stage's elements. */
typedef struct {
    uint32_t loads;
    bool stored;
    bool spread;     /* over several kernels */
    uint32_t kernel; /* of the first load */
    Access access;   /* that load */
} Demand;

typedef struct {
    Fusion *fusion;
    bool *folded;     /* by node */
    Demand *of_node;  /* by node */
    GArray *of_stage; /* of the node in hand */
} Fusing;

static const GArray *work_of(Fusion *fusion, const Instance *instance) {
    if (instance->number >= fusion->works->len)
        g_ptr_array_set_size(fusion->works, (gint)instance->number + 1);
    gpointer *work = &fusion->works->pdata[instance->number];
    if (!*work)
        *work = work_measure(instance);
    return *work;
}

static bool folds(const Fusing *fusing, NodeId id) {
    Fusion *fusion = fusing->fusion;
    const Node *node = module_node(fusion->module, id);
    if (node->kind != NODE_OPERATOR && node->kind != NODE_LET)
        return node->kind == NODE_CONSTANT;
    for (uint32_t i = 0; i < node->operand_count; i++)
        if (!fusing->folded[module_operand(fusion->module, id, i)])
            return false;
    if (node->kind == NODE_LET)
        return true;
    const GArray *stages = work_of(fusion, sizes_instance(fusion->sizes, id));
    double steps = 0;
    for (guint i = 0; i < stages->len; i++) {
        const Work *work = &g_array_index(stages, StageWork, i).work;
        steps += work->operations + work->products + work->taps;
    }
    double given = 0;
    for (uint32_t i = 0; i < node->operand_count; i++)
        given += (double)type_element_count(
            module_node(fusion->module, module_operand(fusion->module, id, i))->type);
    double made = (double)type_element_count(node->type);
    return made >= 0 && made <= fmax(given, FEW_FOLDED_ELEMENTS) &&
           steps <= (double)fold_work_limit((uint64_t)(fmax(given, 0) + made));
}

/* Two operators in one kernel that read the same element share a load. */
static bool shares_load(const Demand *a, const Demand *b) {
    return a->loads && b->loads == 1 && a->kernel == b->kernel && a->access.once &&
           a->access.aligned && b->access.once && b->access.aligned;
}

static void demand_add(Demand *demand, Demand more) {
    if (!demand->loads) {
        demand->kernel = more.kernel;
        demand->access = more.access;
    }
    demand->spread |= more.spread || (more.loads && more.kernel != demand->kernel);
    demand->loads += more.loads;
    demand->stored |= more.stored;
}

/* Passes on what `user` asks of one of its operands. */
static void ask_node(Fusing *fusing, NodeId user, NodeId id, Demand demand) {
    const DpModule *module = fusing->fusion->module;
    demand.stored |= module_block(module, module_node(module, user)->block)->function !=
                     module_block(module, module_node(module, id)->block)->function;
    if (shares_load(&fusing->of_node[id], &demand)) {
        Work *work = &g_array_index(fusing->fusion->kernels, Kernel, demand.kernel).work;
        work->bytes -= demand.access.bytes;
        work->span -= demand.access.bytes;
        demand.loads = 0;
    }
    demand_add(&fusing->of_node[id], demand);
}

static bool joins_once(const Kernel *kernel, const StageWork *stage, const Demand *demand) {
    return demand->loads == 1 && demand->access.once &&
           (!stage->reduces || (demand->access.aligned && !kernel->reduces));
}

/* A kernel takes in what it needs once for each row, and then what its passes over the row read. */
static bool joins_by_rows(const Kernel *kernel, const StageWork *stage, const Demand *demand) {
    if (demand->spread)
        return false;
    if (demand->access.row > SHORT_ROW)
        return (kernel->by_rows || !kernel->reduces) &&
               (!stage->reduces || stage->reduced == demand->access.row);
    return kernel->by_rows && !stage->reduces && demand->access.once &&
           demand->loads <= MAX_ROW_PASSES;
}

static bool may_join(const Kernel *kernel, const StageWork *stage, const Demand *demand) {
    return !demand->stored && kernel->weight + stage->weight <= MAX_KERNEL_WEIGHT &&
           (!stage->computes || joins_once(kernel, stage, demand) ||
            joins_by_rows(kernel, stage, demand));
}

/* Gives a stage that has a body to a kernel: a new one, or that of its reader, which it returns
 * true for. */
static bool place_stage(Fusing *fusing, NodeId id, const Stage *stage, const GArray *stages) {
    Fusion *fusion = fusing->fusion;
    Demand *demands = (Demand *)(void *)fusing->of_stage->data;
    const StageWork *measured = &g_array_index(stages, StageWork, stage->number);
    Demand demand = demands[stage->number];
    bool joins =
        stage->kind == STAGE_MAP && demand.loads &&
        may_join(&g_array_index(fusion->kernels, Kernel, demand.kernel), measured, &demand);
    if (!joins) {
        Kernel own = {measured->work, .reduces = stage->kind != STAGE_MAP};
        g_array_append_val(fusion->kernels, own);
        demand = (Demand){1, .kernel = fusion->kernels->len - 1,
                          .access = {.once = true, .aligned = true}};
    }
    Kernel *kernel = &g_array_index(fusion->kernels, Kernel, demand.kernel);
    bool per_row = demand.access.row > 0;
    uint32_t passes = kernel->by_rows && !per_row ? MIN(demand.loads, MAX_ROW_PASSES) : 1;
    for (uint32_t pass = 0; joins && pass < passes; pass++)
        work_add(&kernel->work, &measured->work);
    kernel->by_rows |= per_row && measured->reduces;
    kernel->work.bytes += joins ? -demand.access.bytes : measured->bytes;
    kernel->work.span += joins ? -measured->bytes : measured->bytes;
    kernel->weight += measured->weight;
    kernel->reduces |= measured->reduces;
    for (guint i = 0; i < measured->accesses->len; i++) {
        Access access = g_array_index(measured->accesses, Access, i);
        if (per_row && access.once && access.aligned)
            access.row = demand.access.row;
        access.once &= demand.access.once || (per_row && measured->reduces);
        access.aligned &= demand.access.aligned;
        if (!demands[access.stage].loads || demands[access.stage].kernel != demand.kernel) {
            kernel->work.bytes += access.bytes;
            kernel->work.span += g_array_index(stages, StageWork, access.stage).bytes;
        }
        demand_add(&demands[access.stage], (Demand){per_row ? 1 : demand.loads, false,
                                                    demand.spread, demand.kernel, access});
    }
    Member member = {id, demand.kernel, measured};
    g_array_append_val(fusion->members, member);
    return joins;
}

static void ask_operand(Fusing *fusing, NodeId id, uint32_t index, Demand demand) {
    const DpModule *module = fusing->fusion->module;
    if (!(module_node(module, id)->op->flags & OPERATOR_TAKES_TUPLE)) {
        ask_node(fusing, id, module_operand(module, id, index), demand);
        return;
    }
    NodeId tuple = module_operand(module, id, 0);
    if (module_node(module, tuple)->kind == NODE_TUPLE)
        ask_node(fusing, id, module_operand(module, tuple, index), demand);
    else
        fusing->of_node[tuple].stored = true;
}

/* The stage that the call's one result is, or is a view of. NULL if it has none, or a tuple. */
static const Stage *underlying_result(const OperatorCall *call) {
    const Stage *stage = call->result_count && !call->returns_tuple ? call->results[0] : NULL;
    return stage ? stage_holder(stage) : NULL;
}

static void fuse_operator(Fusing *fusing, NodeId id) {
    Fusion *fusion = fusing->fusion;
    const Instance *instance = sizes_instance(fusion->sizes, id);
    const OperatorCall *call = &instance->call;
    const GArray *stages = work_of(fusion, instance);
    g_array_set_size(fusing->of_stage, 0);
    g_array_set_size(fusing->of_stage, stages->len);
    Demand *demands = (Demand *)(void *)fusing->of_stage->data;
    for (int i = 0; i < call->result_count; i++)
        demand_add(&demands[call->results[i]->number], fusing->of_node[id]);
    /* With no stages to go by, it is taken to read all that it is given. */
    bool is_opaque =
        !call->result_count || (call->results[0]->kind == STAGE_INPUT &&
                                call->results[0]->number >= (uint32_t)call->operand_count);
    for (uint32_t i = stages->len; i-- > 0;) {
        const Stage *stage = formula_stage(&instance->formula, i);
        const StageWork *measured = &g_array_index(stages, StageWork, i);
        bool is_operand = i < (uint32_t)call->operand_count;
        if (measured->is_read &&
            !(is_operand && node_reads_on_host(module_node(fusion->module, id), i)))
            ids_push(fusion->downloads, id);
        demands[i].stored |= measured->is_read || (is_opaque && is_operand);
        if (!demands[i].stored && !demands[i].loads)
            continue;
        if (is_operand)
            ask_operand(fusing, id, i, demands[i]);
        if (stage->base)
            demand_add(&demands[stage->base->number],
                       measured->keeps_layout ? demands[i] : (Demand){.stored = true});
        if (stage->body && place_stage(fusing, id, stage, stages) &&
            stage == underlying_result(call))
            fusion->fused_into[id] = demands[i].kernel;
    }
}

/* A view of a fused value is as little stored as the value is. */
static void follow_views(Fusion *fusion) {
    const DpModule *module = fusion->module;
    for (NodeId id = 0; id < module->nodes->len; id++) {
        const Node *node = module_node(module, id);
        const Stage *result = node->kind == NODE_OPERATOR
                                  ? underlying_result(&sizes_instance(fusion->sizes, id)->call)
                                  : NULL;
        if (node_is_alias(node) || (result && result->number == 0 && node->operand_count))
            fusion->fused_into[id] = fusion->fused_into[module_operand(module, id, 0)];
    }
}

static void fuse(Fusion *fusion) {
    const DpModule *module = fusion->module;
    uint32_t count = module->nodes->len;
    g_autofree bool *folded = g_new0(bool, (size_t)count + 1);
    g_autofree Demand *demands = g_new0(Demand, (size_t)count + 1);
    g_autoptr(GArray) of_stage = g_array_new(FALSE, TRUE, sizeof(Demand));
    Fusing fusing = {fusion, folded, demands, of_stage};
    for (NodeId id = 0; id < count; id++)
        folded[id] = folds(&fusing, id);
    for (BlockId id = 0; id < module->blocks->len; id++)
        demands[module_block(module, id)->result].stored = true;
    for (NodeId id = count; id-- > 0;) {
        const Node *node = module_node(module, id);
        if (folded[id])
            continue;
        if (node->kind == NODE_OPERATOR)
            fuse_operator(&fusing, id);
        else if (node_is_alias(node))
            ask_node(&fusing, id, module_operand(module, id, 0), demands[id]);
        else if (node->kind != NODE_TUPLE || demands[id].stored)
            for (uint32_t i = 0; i < node->operand_count; i++)
                demands[module_operand(module, id, i)].stored = true;
    }
}

static void free_work(gpointer work) {
    if (work)
        g_array_unref(work);
}

Fusion fusion_predict(const DpModule *module, Sizes *sizes) {
    Fusion fusion = {.module = module,
                     .sizes = sizes,
                     .works = g_ptr_array_new_with_free_func(free_work),
                     .kernels = g_array_new(FALSE, FALSE, sizeof(Kernel)),
                     .members = g_array_new(FALSE, FALSE, sizeof(Member)),
                     .fused_into = ids_unset(module->nodes->len),
                     .downloads = ids_new()};
    fuse(&fusion);
    follow_views(&fusion);
    for (guint i = 0; i < fusion.kernels->len; i++) {
        Work *work = &g_array_index(fusion.kernels, Kernel, i).work;
        work->bytes = fmax(work->bytes, 0);
        work->span = fmax(work->span, work->bytes);
    }
    return fusion;
}

void fusion_clear(Fusion *fusion) {
    g_array_unref(fusion->downloads);
    g_free(fusion->fused_into);
    g_array_unref(fusion->members);
    g_array_unref(fusion->kernels);
    g_ptr_array_unref(fusion->works);
}

/* Says how each stored stage comes to be: as a constant, a view, or the work of a kernel. */
#include "ir/formula/algebra.h"
#include "kernel/early.h"
#include "kernel/match/library_call.h"
#include "kernel/prologue.h"

typedef struct {
    KernelGraph *graph;
    KernelProgram *program;
    const Fused *fused;
    uint32_t first_fault;
} Launching;

static void add_launch(const Launching *launching, const Stage *stage) {
    KernelGraph *graph = launching->graph;
    KernelTable *table = launching->program->kernels;
    const Fused *fused = &launching->fused[stage->number];
    StageInfo *info = graph_stage_info(graph, stage);
    const StageInfo *anchor = graph_stage_info(graph, info->anchor);
    g_auto(KernelCall) call =
        kernel_call_of_stage(stage, fused->body, fused->extra, launching->first_fault,
                             graph_device(graph, stage)->kind == DEVICE_CPU);
    call.kernel.factor_dtype = info->anchor->factor_dtype;
    call.kernel.may_round_left = info->anchor->may_round_left;
    call.kernel.allows_tf32 = graph->allows_tf32 && attention_fits(graph, stage, fused->body, NULL);
    call.kernel.has_prologue = fused->has_prologue;
    if (fused->is_library_call) {
        LibraryCandidate candidate = {graph,
                                      stage,
                                      info->anchor,
                                      fused->library_body ? fused->library_body : fused->body,
                                      launching->program->options.tf32,
                                      fused->has_prologue};
        info->donor = library_call_attach(candidate, table, &call);
    }
    uint32_t kernel =
        kernel_table_add_call(table, &call, graph_device(graph, stage), anchor->label);
    const Expr *items =
        kernel_call_outer_size(&call, kernel_table_at(table, kernel)->schedule.items);
    if (fused->is_prologue)
        items = expr_select(fused->is_prologue, int_like(items, 0), items);

    g_autofree Operand *operands =
        g_new(Operand, STEP_TENSORS + call.tensors->len + call.sizes->len);
    operands[STEP_KERNEL] = numbered(OPERAND_KERNEL, kernel);
    operands[STEP_DEVICE] = device_operand(info->device);
    operands[STEP_ITEMS] = size_operand(items);
    operands[STEP_TENSOR_COUNT] = number(call.tensors->len);
    size_t count = STEP_TENSORS;
    for (uint32_t i = 0; i < call.tensors->len; i++)
        operands[count++] = reads(graph_object(graph, call.tensors->pdata[i]));
    for (uint32_t i = 0; i < call.sizes->len; i++)
        operands[count++] = size_operand(call.sizes->pdata[i]);
    graph->node = anchor->node;
    graph_add(graph, info->undoes ? STEP_UNDO : STEP_LAUNCH, operands, count)->stage = stage;
}

static void materialize(const Launching *launching, const Stage *stage) {
    KernelGraph *graph = launching->graph;
    const StageInfo *info = graph_stage_info(graph, stage);
    graph->node = info->node;
    if (stage->kind == STAGE_INPUT) {
        uint32_t constant = kernel_program_add_constant(
            launching->program, (PlacedConstant){info->constant, info->device, info->label});
        EMIT(graph, STEP_CONSTANT, writes(info->object), numbered(OPERAND_CONSTANT, constant))
            ->stage = stage;
    } else if (stage->kind == STAGE_VIEW) {
        const Operand head[] = {writes(info->object), reads(graph_object(graph, stage->base))};
        graph_add_shaped(graph, STEP_VIEW, head, G_N_ELEMENTS(head), stage);
    } else {
        if (!stage->base)
            EMIT(graph, STEP_ALLOCATE, writes(info->object))->stage = stage;
        add_launch(launching, stage);
    }
}

void graph_make_launches(KernelGraph *graph, KernelProgram *program) {
    uint32_t first_fault = program->messages->len;
    for (uint32_t i = 0; i < graph->formula.faults->len; i++)
        kernel_program_add_message(program, g_strdup(graph->formula.faults->pdata[i]));
    KernelOptions fusing = {.tf32 = program->options.fuses_for_tf32};
    graph->allows_tf32 = fusing.tf32;
    graph->decodes = program->module->states && program->module->states->len;
    graph_fuse_attention(graph);
    if (program->options.stores_early)
        graph_store_early(graph);
    g_autofree Fused *fused = graph_fuse(graph, fusing);
    graph_fuse_prologues(graph, fused);
    Launching launching = {graph, program, fused, first_fault};
    g_autoptr(GArray) steps = graph_take_steps(graph);
    for (uint32_t index = 0; index < steps->len; index++) {
        const Step *step = step_at(steps, index);
        if (step->kind != STEP_STAGE)
            g_array_append_vals(graph->steps, step, 1);
        else if (graph_stage_info(graph, step->stage)->object != NO_ID)
            materialize(&launching, step->stage);
    }
}

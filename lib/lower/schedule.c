/* Says how each stored stage comes to be: as a constant, a reshape, or the work of a kernel. */
#include "lower/attention.h"
#include "lower/routine.h"
#include "support/diagnostics.h"

static uint32_t constant_index(Lowering *lowering, const Tensor *tensor) {
    uint32_t first = lowering->first_equal[tensor->constant];
    gpointer key = GSIZE_TO_POINTER((gsize)first << 32 | tensor->device);
    uint32_t index = GPOINTER_TO_UINT(g_hash_table_lookup(lowering->constants, key));
    if (index)
        return index - 1;
    const Constant *constant = constants_at(lowering->computed, first);
    const char *name = tensor->label && !g_ascii_isdigit(*tensor->label) ? tensor->label : "";
    ExecutableConstant entry = {
        lowering_tensor_spec(lowering, g_strdup(name), constant->type, tensor->device),
        g_bytes_ref(constant->data)};
    GArray *constants = g_array_append_val(lowering->executable->constants, entry);
    g_hash_table_insert(lowering->constants, key, GUINT_TO_POINTER(constants->len));
    return constants->len - 1;
}

static void add_launch(Lowering *lowering, Listing *listing, const Stage *stage, const Fused *fused,
                       uint32_t first_fault) {
    const Tensor *chief = listing_tensor(listing, fused->chief);
    listing->node = chief->node;
    g_auto(Launch) launch = launch_of_stage(stage, fused, first_fault);
    if (1 + launch.tensors->len + launch.sizes->len > MAX_KERNEL_ARGUMENTS) {
        diagnostics_error(lowering->diagnostics, "too-large",
                          "%s needs more than the %d arguments that a kernel can take",
                          chief->label, MAX_KERNEL_ARGUMENTS);
        lowering->failed = true;
        return;
    }
    const Device *hardware = listing_device(listing, stage);
    if (!codegen_supports(hardware)) {
        diagnostics_error(lowering->diagnostics, "unsupported",
                          "%s is placed on %s, but code can be generated only for cpu and cuda",
                          chief->label, device_name(hardware).text);
        lowering->failed = true;
        return;
    }
    if (fused->is_routine)
        routine_attach(lowering, listing, stage, fused, &launch);
    const Expr *items = NULL;
    uint32_t kernel =
        codegen_add(lowering->codegen, &launch.kernel, hardware->kind, chief->label, &items);
    Operand operands[LAUNCH_TENSORS + MAX_KERNEL_ARGUMENTS] = {
        number(kernel), number(listing_tensor(listing, stage)->device),
        size_operand(launch_outer_size(&launch, items)), number(launch.tensors->len)};
    size_t count = LAUNCH_TENSORS;
    for (uint32_t i = 0; i < launch.tensors->len; i++)
        operands[count++] = reads(listing_object(listing, launch.tensors->pdata[i]));
    for (uint32_t i = 0; i < launch.sizes->len; i++)
        operands[count++] = size_operand(launch.sizes->pdata[i]);
    listing_add(listing, OP_LAUNCH, operands, count);
}

static void schedule_stage(Lowering *lowering, Listing *listing, const Stage *stage,
                           const Fused *fused, uint32_t first_fault) {
    const Tensor *tensor = listing_tensor(listing, stage);
    if (tensor->object == NO_ID)
        return;
    if (stage->kind == STAGE_INPUT) {
        EMIT(listing, OP_CONSTANT, writes(tensor->object),
             number(constant_index(lowering, tensor)));
    } else if (stage->kind == STAGE_VIEW) {
        const Operand head[] = {writes(tensor->object),
                                reads(listing_object(listing, stage->base))};
        listing_add_shaped(listing, OP_RESHAPE, head, G_N_ELEMENTS(head), &stage->shape);
    } else {
        if (!stage->base)
            EMIT(listing, STEP_ALLOCATE, writes(tensor->object), number(stage->number));
        add_launch(lowering, listing, stage, fused, first_fault);
    }
}

void lowering_schedule(Lowering *lowering, Listing *listing) {
    uint32_t first_fault = lowering->executable->messages->len;
    for (uint32_t i = 0; i < listing->formula.faults->len; i++)
        lowering_message(lowering, g_strdup(listing->formula.faults->pdata[i]));
    listing_join_attention(listing);
    g_autofree Fused *fused = listing_fuse(listing);
    g_autoptr(GArray) steps = listing_take_steps(listing);
    for (uint32_t index = 0; !lowering->failed && index < steps->len; index++) {
        const Step *step = step_at(steps, index);
        uint32_t stage = step->operands[0].number;
        if (step->opcode == STEP_STAGE)
            schedule_stage(lowering, listing, formula_stage(&listing->formula, stage),
                           &fused[stage], first_fault);
        else
            g_array_append_vals(listing->steps, step, 1);
    }
}

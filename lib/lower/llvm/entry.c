/* The start of a kernel: its signature, its arguments, and which items this thread does. */
#include "lower/llvm/tiles.h"
#include "runtime/format/ptx.h"

#include <string.h>

enum { CUDA_GLOBAL_MEMORY = 1 };

static void begin_function(Emitter *emitter, const char *name, LLVMTypeRef *parameters,
                           unsigned count) {
    static const char NO_UNWIND[] = "nounwind";
    LLVMContextRef context = emitter->context;
    emitter->function =
        LLVMAddFunction(emitter->module, name,
                        LLVMFunctionType(LLVMVoidTypeInContext(context), parameters, count, false));
    unsigned no_unwind = LLVMGetEnumAttributeKindForName(NO_UNWIND, strlen(NO_UNWIND));
    LLVMAddAttributeAtIndex(emitter->function, (LLVMAttributeIndex)LLVMAttributeFunctionIndex,
                            LLVMCreateEnumAttribute(context, no_unwind, 0));
    LLVMPositionBuilderAtEnd(emitter->builder,
                             LLVMAppendBasicBlockInContext(context, emitter->function, ""));
}

static ItemRange enter_on_host(Emitter *emitter, const char *name, LLVMValueRef *arguments,
                               unsigned count) {
    LLVMTypeRef word = register_type(emitter, DP_INT64);
    begin_function(emitter, name,
                   (LLVMTypeRef[]){LLVMPointerTypeInContext(emitter->context, 0), word, word}, 3);
    for (unsigned i = 0; i < count; i++) {
        LLVMValueRef position = build_size(emitter, i);
        LLVMValueRef address = LLVMBuildGEP2(emitter->builder, word,
                                             LLVMGetParam(emitter->function, 0), &position, 1, "");
        arguments[i] = LLVMBuildLoad2(emitter->builder, word, address, "");
    }
    return (ItemRange){LLVMGetParam(emitter->function, 1), LLVMGetParam(emitter->function, 2),
                       build_size(emitter, 1)};
}

static LLVMValueRef read_register(const Emitter *emitter, const char *intrinsic) {
    return LLVMBuildZExt(emitter->builder, build_intrinsic(emitter, intrinsic, NULL, NULL),
                         register_type(emitter, DP_INT64), "");
}

static ItemRange enter_on_cuda(Emitter *emitter, const char *name, LLVMValueRef *arguments,
                               unsigned count, unsigned threads_per_item) {
    LLVMBuilderRef builder = emitter->builder;
    LLVMTypeRef parameters[1 + MAX_KERNEL_ARGUMENTS];
    for (unsigned i = 0; i <= count; i++)
        parameters[i] = register_type(emitter, DP_INT64);
    begin_function(emitter, name, parameters, count + 1);
    LLVMSetFunctionCallConv(emitter->function, LLVMPTXKernelCallConv);
    for (unsigned i = 0; i < count; i++)
        arguments[i] = LLVMGetParam(emitter->function, i + 1);

    LLVMValueRef thread = read_register(emitter, "llvm.nvvm.read.ptx.sreg.tid.x");
    LLVMValueRef block = read_register(emitter, "llvm.nvvm.read.ptx.sreg.ctaid.x");
    LLVMValueRef blocks = read_register(emitter, "llvm.nvvm.read.ptx.sreg.nctaid.x");
    LLVMValueRef team = build_size(emitter, threads_per_item);
    LLVMValueRef block_items = build_size(emitter, CUDA_BLOCK_THREADS / threads_per_item);
    LLVMValueRef block_begin = LLVMBuildMul(builder, block, block_items, "");
    emitter->team = threads_per_item;
    emitter->member = LLVMBuildURem(builder, thread, team, "");
    return (ItemRange){
        LLVMBuildAdd(builder, block_begin, LLVMBuildUDiv(builder, thread, team, ""), ""),
        LLVMGetParam(emitter->function, 0), LLVMBuildMul(builder, blocks, block_items, "")};
}

/* By programmatic dependent launch, a kernel may be started while the one before it still runs. It
 * lets the next one start only after its own wait, so that few blocks sit idle on the card. */
static void await_earlier_kernel(const Emitter *emitter, LLVMValueRef *addresses, unsigned count) {
    build_assembly(emitter, PTX_LATENT "griddepcontrol.wait; griddepcontrol.launch_dependents;", "",
                   LLVMVoidTypeInContext(emitter->context), NULL, 0);
    /* LLVM may move the load of an input to anywhere after its address is known. */
    for (unsigned i = 0; i < count; i++)
        addresses[i] =
            build_assembly(emitter, "", "=l,0", LLVMTypeOf(addresses[i]), &addresses[i], 1);
}

static void emit_loops(Emitter *emitter, const Kernel *kernel, const Schedule *schedule,
                       ItemRange range) {
    if (schedule->division == BY_QUERIES && schedule_uses_tensor_cores(schedule))
        emit_half_attention(emitter, kernel, schedule, range);
    else if (schedule->division == BY_QUERIES)
        (schedule->for_cuda ? emit_attention_tiles : emit_host_attention)(emitter, kernel, schedule,
                                                                          range);
    else if (schedule->division == BY_TILES)
        (schedule->for_cuda ? emit_block_tiles : emit_host_tiles)(emitter, kernel, schedule, range);
    else if (schedule->division == BY_SQUARES)
        (schedule->for_cuda ? emit_block_squares : emit_host_squares)(emitter, kernel, schedule,
                                                                      range);
    else if (schedule->division == BY_COLUMNS)
        emit_block_columns(emitter, kernel, schedule, range);
    else if (schedule->division == BY_STRIPS)
        emit_strips(emitter, kernel, schedule, range);
    else if (kernel->kind == STAGE_ELIMINATE)
        (schedule->for_cuda ? emit_block_elimination : emit_elimination)(emitter, kernel, range);
    else if (kernel->kind == STAGE_COLUMN_SCAN)
        emit_column_scan(emitter, kernel, schedule, range);
    else if (kernel->kind == STAGE_SELECT)
        emit_selection(emitter, kernel, schedule, range);
    else if (schedule_is_host_map(schedule, kernel))
        emit_host_map(emitter, kernel, schedule, range);
    else
        emit_nest(emitter, kernel, schedule, range);
}

void emit_kernel(const Target *target, LLVMModuleRef module, const char *name, const Kernel *kernel,
                 const Schedule *schedule) {
    bool on_cuda = target->is_cuda;
    LLVMContextRef context = LLVMGetModuleContext(module);
    Emitter emitter = {.context = context,
                       .module = module,
                       .team_lanes = schedule->division == BY_ROWS ? schedule->lanes : 1,
                       .builder = LLVMCreateBuilderInContext(context),
                       .on_cuda = on_cuda,
                       .converts_float16 = target->converts_float16,
                       .tensor_cores = MIN(target->tensor_cores, best_tensor_cores(schedule)),
                       .vector_bytes = target->vector_bytes,
                       .integer_bytes = target->integer_bytes,
                       .has_vnni = uses_vnni(target, schedule)};
    unsigned addresses = 1 + kernel->tensor_count;
    unsigned count = addresses + kernel->size_count;
    bool with_amx = uses_amx(target, schedule);
    LLVMValueRef arguments[MAX_KERNEL_ARGUMENTS + 1] = {0};
    ItemRange range =
        on_cuda ? enter_on_cuda(&emitter, name, arguments, count, schedule->threads_per_item)
                : enter_on_host(&emitter, name, arguments, count + with_amx);

    if (emitter.has_vnni)
        target_allow_bytes(target, with_amx, emitter.function);
    if (with_amx)
        emitter.may_use_amx = build_cast(&emitter, DP_INT64, DP_BOOL, arguments[count]);

    LLVMTypeRef pointer = LLVMPointerTypeInContext(context, on_cuda ? CUDA_GLOBAL_MEMORY : 0);
    for (unsigned i = 0; i < addresses; i++)
        arguments[i] = LLVMBuildIntToPtr(emitter.builder, arguments[i], pointer, "");
    if (on_cuda)
        await_earlier_kernel(&emitter, arguments, addresses);
    emitter.fault = arguments[0];
    emitter.tensors = arguments + 1;
    emitter.sizes = arguments + addresses;

    scope_push(&emitter);
    emit_loops(&emitter, kernel, schedule, range);
    scope_pop(&emitter);
    LLVMBuildRetVoid(emitter.builder);
    LLVMDisposeBuilder(emitter.builder);
}

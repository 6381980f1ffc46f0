/* Scratch memory of a kernel: on the stack, or shared by a block of CUDA threads. */
#include "lower/llvm/emitter.h"

enum { CUDA_SHARED_MEMORY = 3 };

static Buffer buffer_of(const Emitter *emitter, DpDType dtype, LLVMValueRef memory) {
    LLVMSetAlignment(memory, CACHE_LINE);
    return (Buffer){memory, register_type(emitter, dtype),
                    (unsigned)dp_dtype_size(computing_dtype(dtype))};
}

/* Keeps a large frame from stepping over the guard page of a stack that is too small. LLVM 19's
 * probe overwrites r11, even in a prologue that it has moved to where r11 is in use. A store in the
 * first block keeps the prologue at the start. */
static void probe_stack(const Emitter *emitter, LLVMValueRef slot) {
    LLVMBasicBlockRef current = LLVMGetInsertBlock(emitter->builder);
    LLVMAddTargetDependentFunctionAttr(emitter->function, "probe-stack", "inline-asm");
    LLVMPositionBuilderBefore(emitter->builder, LLVMGetNextInstruction(slot));
    LLVMSetVolatile(LLVMBuildStore(emitter->builder, build_int32(emitter, 0), slot), true);
    LLVMPositionBuilderAtEnd(emitter->builder, current);
}

Buffer buffer_new(const Emitter *emitter, DpDType dtype, unsigned count) {
    LLVMValueRef slot =
        build_stack_slot(emitter, LLVMArrayType2(register_type(emitter, dtype), count));
    if (!emitter->on_cuda)
        probe_stack(emitter, slot);
    return buffer_of(emitter, dtype, slot);
}

Buffer buffer_new_shared(const Emitter *emitter, DpDType dtype, unsigned count) {
    if (!emitter->on_cuda)
        return buffer_new(emitter, dtype, count);
    LLVMTypeRef type = LLVMArrayType2(register_type(emitter, dtype), count);
    /* The name must not recur in another unit, since their texts are joined. */
    g_autofree char *name =
        g_strconcat(LLVMGetValueName2(emitter->function, &(size_t){0}), "_shared", NULL);
    LLVMValueRef global =
        LLVMAddGlobalInAddressSpace(emitter->module, type, name, CUDA_SHARED_MEMORY);
    LLVMSetLinkage(global, LLVMInternalLinkage);
    LLVMSetInitializer(global, LLVMGetUndef(type));
    return buffer_of(emitter, dtype, global);
}

Buffer buffer_at(const Emitter *emitter, Buffer buffer, LLVMValueRef offset) {
    buffer.address =
        LLVMBuildInBoundsGEP2(emitter->builder, buffer.element, buffer.address, &offset, 1, "");
    return buffer;
}

static LLVMValueRef aligned(const Emitter *emitter, Buffer buffer, LLVMValueRef access,
                            unsigned lanes) {
    LLVMSetAlignment(access, buffer.element_bytes * (emitter->on_cuda ? lanes : 1));
    return access;
}

LLVMValueRef buffer_load(const Emitter *emitter, Buffer buffer, unsigned lanes) {
    LLVMTypeRef type = lanes > 1 ? LLVMVectorType(buffer.element, lanes) : buffer.element;
    return aligned(emitter, buffer, LLVMBuildLoad2(emitter->builder, type, buffer.address, ""),
                   lanes);
}

void buffer_store(const Emitter *emitter, Buffer buffer, LLVMValueRef value) {
    aligned(emitter, buffer, LLVMBuildStore(emitter->builder, value, buffer.address),
            is_vector(value) ? LLVMGetVectorSize(LLVMTypeOf(value)) : 1);
}

/* Numbers and layouts that released .dpx files hold raw, or that their machine code was compiled
 * for. Lists may grow at the end. Any other change needs a new version of the format, and a loader
 * that translates the old one. */
#include "runtime/format/bytecode.h"
#include "runtime/format/dpx.h"
#include "runtime/format/executable.h"
#include "runtime/format/ptx.h"

#include <criterion/criterion.h>

#define WORD_OF(Type, member) (offsetof(Type, member) / sizeof(int64_t))

G_STATIC_ASSERT(offsetof(DpxHeader, version) == 8 && offsetof(DpxHeader, body_size) == 16 &&
                offsetof(DpxHeader, checksum) == 24 && sizeof(DpxHeader) == 32);
G_STATIC_ASSERT(DPX_WORD == 8 && DPX_ABSENT == 0xffffffff && NO_HOST_CODE == 0xffffffff);
G_STATIC_ASSERT(offsetof(Origin, message) == 4 && sizeof(Origin) == 8);

G_STATIC_ASSERT(DEVICE_OPEN == -1 && DEVICE_CPU == 1 && DEVICE_CUDA == 2);
G_STATIC_ASSERT(DEVICE_ID_OPEN == 0 && DEVICE_ID_HOST == 1);

G_STATIC_ASSERT(OPCODE_BITS == 8 && SIZE_LITERAL == 0x80000000);
G_STATIC_ASSERT(LAUNCH_KERNEL == 0 && LAUNCH_DEVICE == 1 && LAUNCH_ITEMS == 2 &&
                LAUNCH_TENSOR_COUNT == 3 && LAUNCH_TENSORS == 4);

/* Kernels rely on this alignment, and the offsets in bytecode have no more. */
G_STATIC_ASSERT(TENSOR_ALIGNMENT == 256);
G_STATIC_ASSERT(CUDA_BLOCK_THREADS == 256);
G_STATIC_ASSERT(__builtin_types_compatible_p(HostKernel, void(const uint64_t *, int64_t, int64_t)));

/* Limits may only rise. */
G_STATIC_ASSERT(DP_MAX_RANK >= 12 && MAX_KERNEL_ARGUMENTS >= 256 && DEVICE_SCOPE_SIZE >= 40 &&
                DEVICE_KIND_LIMIT >= 64 && DEVICE_INDEX_LIMIT >= 1 << 20);

G_STATIC_ASSERT(CALL_MATMUL == 0 && CALL_CONVOLUTION == 1);
G_STATIC_ASSERT(ACTIVATION_NONE == 0 && ACTIVATION_RELU == 1 && ACTIVATION_GELU == 2);
G_STATIC_ASSERT(ROLE_OUTPUT == 0 && ROLE_LEFT == 1 && ROLE_RIGHT == 2 && ROLE_BIAS == 3 &&
                ROLE_RESIDUAL == 4);
G_STATIC_ASSERT(IMAGE_BATCH == 0 && IMAGE_CHANNEL == 1 && IMAGE_SPATIAL == 2);
G_STATIC_ASSERT(WORD_OF(LibraryCall, kind) == 0 && WORD_OF(LibraryCall, dtype) == 1 &&
                WORD_OF(LibraryCall, activation) == 2 && WORD_OF(LibraryCall, allows_tf32) == 3 &&
                WORD_OF(LibraryCall, rank) == 4 && WORD_OF(LibraryCall, extents) == 5 &&
                WORD_OF(LibraryCall, tensors) == 11 && WORD_OF(LibraryCall, groups) == 56 &&
                WORD_OF(LibraryCall, depth) == 57 && WORD_OF(LibraryCall, windows) == 58 &&
                CALL_WORDS == 76 && sizeof((LibraryCallTemplate){0}.sources) == 76);
G_STATIC_ASSERT(WORD_OF(LibraryOperand, argument) == 0 &&
                WORD_OF(LibraryOperand, is_constant) == 1 && WORD_OF(LibraryOperand, offset) == 2 &&
                WORD_OF(LibraryOperand, strides) == 3);
G_STATIC_ASSERT(WORD_OF(ConvolutionWindow, extent) == 0 &&
                WORD_OF(ConvolutionWindow, kernel_size) == 1 &&
                WORD_OF(ConvolutionWindow, stride) == 2 &&
                WORD_OF(ConvolutionWindow, dilation) == 3 &&
                WORD_OF(ConvolutionWindow, before) == 4 && WORD_OF(ConvolutionWindow, after) == 5);

Test(frozen, opcodes_keep_their_numbers_and_operands) {
#define OPCODE_TEXT(opcode, name, operands) name ":" operands " "
    static const char NOW[] = OPCODES(OPCODE_TEXT);
    static const char RELEASED[] =
        "constant:Oc move:Oo release:o* alloc_storage:Ods alloc_tensor:Oosts* reshape:Oos* "
        "copy:Oodd launch:kdsno*s* dim:Son read:Sos add:Sss subtract:Sss multiply:Sss divide:Sss "
        "remainder:Sss minimum:Sss maximum:Sss and:Sss or:Sss xor:Sss equal:Sss less:Sss "
        "less_equal:Sss select:Ssss check:sms* record:Ono* field:Oon tag:So cell:Oo cell_read:Oo "
        "cell_write:oo closure:Ofo* call:Ofo* tail_call:fo* apply:Ooo* tail_apply:oo* return:o "
        "jump:l jump_unless:sl external:Omdno* expect:omtn ";
    cr_expect(g_str_has_prefix(NOW, RELEASED), "%s", NOW);
}

Test(frozen, element_types_keep_their_numbers) {
    g_auto(GStrv) names = g_strsplit("bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 "
                                     "float32 float64 float16 bfloat16",
                                     " ", -1);
    for (DpDType dtype = 0; names[dtype]; dtype++)
        cr_expect_str_eq(dp_dtype_name(dtype), names[dtype]);
}

Test(frozen, ptx_is_split_at_the_same_comment) {
    g_auto(GStrv) parts = ptx_split("head \n// devplan: part\none\n// devplan: part\ntwo");
    cr_assert_eq(g_strv_length(parts), 2);
    cr_expect_str_eq(parts[1], "head two");
}

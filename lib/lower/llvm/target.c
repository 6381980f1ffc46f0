#include "lower/llvm/target.h"

#include "runtime/format/cpu_features.h"
#include "support/fork.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <string.h>

/* LLVM prints a warning for a name that it does not know, so it is given none but these. A name
 * only tunes the code: the features beside it alone decide which instructions there may be. */
static const struct {
    const char *names;
    const char *features;
} PROCESSORS[] = {
    {"x86-64", CPU_LEVEL_1},
    {"core2", CPU_LEVEL_1 " sse3 ssse3"},
    {"penryn", CPU_LEVEL_1 " sse3 ssse3 sse4.1"},
    {"x86-64-v2, nehalem, westmere, silvermont, goldmont, goldmont-plus, tremont", CPU_LEVEL_2},
    {"sandybridge, bdver1", CPU_LEVEL_2 " avx"},
    {"ivybridge, btver2", CPU_LEVEL_2 " avx f16c"},
    {"bdver2, bdver3", CPU_LEVEL_2 " avx f16c fma bmi lzcnt"},
    {"x86-64-v3, haswell, broadwell, skylake, bdver4, znver1, znver2, znver3", CPU_LEVEL_3},
    {"alderlake, raptorlake, meteorlake, arrowlake, lunarlake, sierraforest",
     CPU_LEVEL_3 " avxvnni"},
    {"x86-64-v4, skylake-avx512, cannonlake", CPU_LEVEL_4},
    {"cascadelake, cooperlake, icelake-client, icelake-server, rocketlake, tigerlake, "
     "znver4, znver5",
     CPU_LEVEL_4 " avx512vnni"},
    {"sapphirerapids, emeraldrapids, graniterapids", CPU_LEVEL_4 " avx512vnni " CPU_AMX},
};

static const char *const ARCHITECTURES[] = {"sm_60", "sm_61", "sm_62", "sm_70", "sm_72", "sm_75",
                                            "sm_80", "sm_86", "sm_87", "sm_89", "sm_90", NULL};

/* The emitter has vectorised already, so these only tidy up. instcombine is left out: it is slow,
 * and it merges a streaming store with the ordinary one beside it. */
#define TIDYING "sroa,early-cse,simplifycfg,loop-mssa(licm)"
#define HOST_PASSES "function(" TIDYING ",adce)"
#define CUDA_PASSES "function(" TIDYING ",scalarizer,early-cse,adce)"

static void register_targets(void) {
    static gsize registered;
    FORK_BLOCK_SCOPE();
    if (!g_once_init_enter(&registered))
        return;
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    g_once_init_leave(&registered, 1);
}

static char *adopt_message(char *message) {
    char *copy = g_strdup(message);
    LLVMDisposeMessage(message);
    return copy;
}

static bool refuse_name(const char *name, const char *what, const char *accepted,
                        DpDiagnostics *diagnostics) {
    diagnostic_set_help(diagnostics_error(diagnostics, "unknown-target",
                                          "'%s' is not a %s that devplan compiles for", name, what),
                        "code for an older one also runs on newer ones; choose from %s", accepted);
    return false;
}

static char *features_of_named(const char *processor, DpDiagnostics *diagnostics) {
    g_autoptr(GString) accepted = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(PROCESSORS); i++) {
        g_auto(GStrv) names = g_strsplit(PROCESSORS[i].names, ", ", -1);
        if (g_strv_contains((const char *const *)names, processor))
            return g_strdup(PROCESSORS[i].features);
        g_string_append_printf(accepted, "%s%s", i ? ", " : "", PROCESSORS[i].names);
    }
    refuse_name(processor, "CPU target", accepted->str, diagnostics);
    return NULL;
}

static char *features_of_host(DpDiagnostics *diagnostics) {
    g_autofree char *features = cpu_features_of_host();
    if (*features)
        return g_steal_pointer(&features);
    diagnostic_set_help(diagnostics_error(diagnostics, "unsupported-host",
                                          "host kernels are x86-64, and this processor is not"),
                        "name a CPU target, such as x86-64-v3, to compile for another machine");
    return NULL;
}

static unsigned vector_bytes(const char *features) {
    if (cpu_features_include(features, "avx512f"))
        return 64;
    return cpu_features_include(features, "avx") ? 32 : 16;
}

static unsigned integer_bytes(const char *features) {
    if (cpu_features_include(features, "avx512bw"))
        return 64;
    if (cpu_features_include(features, "avx2"))
        return 32;
    return cpu_features_include(features, "ssse3") ? 16 : 0;
}

static const char *find_vnni(const char *features) {
    unsigned bytes = integer_bytes(features);
    const char *vnni = bytes == 64 ? "avx512vnni" : "avxvnni";
    return bytes >= 32 && cpu_features_include(features, vnni) ? vnni : NULL;
}

bool target_init_host(Target *target, const char *processor, DpDiagnostics *diagnostics) {
    g_autofree char *features =
        processor ? features_of_named(processor, diagnostics) : features_of_host(diagnostics);
    if (!features)
        return false;
    *target =
        (Target){.converts_float16 = cpu_features_include(features, "f16c"),
                 .vector_bytes = vector_bytes(features),
                 .integer_bytes = integer_bytes(features),
                 .vnni = find_vnni(features),
                 .has_amx = integer_bytes(features) == 64 && find_vnni(features) &&
                            cpu_features_include(features, CPU_AMX),
                 .processor = processor ? g_strdup(processor) : adopt_message(LLVMGetHostCPUName()),
                 .features = cpu_features_lacking(features, "avxvnni avx512vnni " CPU_AMX)};
    return true;
}

static const char *const OLDEST_WITH[] = {[FOR_WARPS] = "sm_80", [FOR_WARP_GROUPS] = "sm_90a"};

/* PTX 6.0 brought shfl.sync. LLVM raises the version for an architecture that needs more. */
static Target cuda_target(const char *architecture, TensorCores tensor_cores) {
    return (Target){.is_cuda = true,
                    .converts_float16 = true,
                    .tensor_cores = tensor_cores,
                    .processor = g_strdup(architecture),
                    .features = g_strdup("ptx60")};
}

void target_init_tensor_cores(Target *target, TensorCores tensor_cores) {
    *target = cuda_target(OLDEST_WITH[tensor_cores], tensor_cores);
}

bool target_init_cuda(Target *target, const char *architecture, DpDiagnostics *diagnostics) {
    architecture = architecture ? architecture : ARCHITECTURES[0];
    *target =
        cuda_target(architecture,
                    strcmp(architecture, OLDEST_WITH[FOR_WARPS]) < 0 ? NO_TENSOR_CORES : FOR_WARPS);
    g_autofree char *accepted = g_strjoinv(", ", (char **)ARCHITECTURES);
    return g_strv_contains(ARCHITECTURES, target->processor) ||
           refuse_name(target->processor, "CUDA architecture", accepted, diagnostics);
}

void target_clear(Target *target) {
    g_clear_pointer(&target->processor, g_free);
    g_clear_pointer(&target->features, g_free);
}

static const char *triple(const Target *target) {
    return target->is_cuda ? "nvptx64-nvidia-cuda" : "x86_64-unknown-linux-gnu";
}

LLVMModuleRef target_new_module(const Target *target, LLVMContextRef context) {
    LLVMModuleRef module = LLVMModuleCreateWithNameInContext("devplan", context);
    LLVMSetTarget(module, triple(target));
    return module;
}

/* As LLVM spells a list of them. For g_free(). */
static char *enabling(const char *features) {
    GString *list = g_string_append(g_string_new("+"), features);
    g_string_replace(list, " ", ",+", 0);
    return g_string_free(list, FALSE);
}

char *target_features_for_bytes(const Target *target, bool with_amx) {
    return g_strjoin(" ", target->features, target->vnni, with_amx ? CPU_AMX : NULL, NULL);
}

void target_allow_bytes(const Target *target, bool with_amx, LLVMValueRef function) {
    g_autofree char *all = target_features_for_bytes(target, with_amx);
    g_autofree char *features = enabling(all);
    LLVMAddTargetDependentFunctionAttr(function, "target-features", features);
}

static void tune_for(const char *processor, LLVMModuleRef module) {
    for (LLVMValueRef function = LLVMGetFirstFunction(module); function;
         function = LLVMGetNextFunction(function))
        if (!LLVMIsDeclaration(function))
            LLVMAddTargetDependentFunctionAttr(function, "tune-cpu", processor);
}

/* Each step of compiling returns NULL, or what went wrong for g_free(). */

static char *create_machine(const Target *target, LLVMModuleRef module,
                            LLVMTargetMachineRef *machine) {
    register_targets();
    LLVMTargetRef description = NULL;
    char *message = NULL;
    if (LLVMGetTargetFromTriple(triple(target), &description, &message))
        return adopt_message(message);
    g_autofree char *features = enabling(target->features);
    *machine = LLVMCreateTargetMachine(description, triple(target),
                                       target->is_cuda ? target->processor : "x86-64", features,
                                       LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
    if (!target->is_cuda)
        tune_for(target->processor, module);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(*machine);
    LLVMSetModuleDataLayout(module, layout);
    LLVMDisposeTargetData(layout);
    return NULL;
}

static char *optimise(const Target *target, LLVMModuleRef module, LLVMTargetMachineRef machine) {
    char *message = NULL;
    if (LLVMVerifyModule(module, LLVMReturnStatusAction, &message))
        return adopt_message(message);
    LLVMDisposeMessage(message);

    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error =
        LLVMRunPasses(module, target->is_cuda ? CUDA_PASSES : HOST_PASSES, machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (!error)
        return NULL;
    message = LLVMGetErrorMessage(error);
    char *problem = g_strdup(message);
    LLVMDisposeErrorMessage(message);
    return problem;
}

/* Without a handler, LLVM prints its errors and exits. */
static void keep_first_error(LLVMDiagnosticInfoRef info, void *data) {
    char **problem = data;
    if (!*problem && LLVMGetDiagInfoSeverity(info) == LLVMDSError)
        *problem = adopt_message(LLVMGetDiagInfoDescription(info));
}

static char *generate(const Target *target, LLVMModuleRef module, LLVMTargetMachineRef machine,
                      GBytes **code) {
    LLVMContextRef context = LLVMGetModuleContext(module);
    LLVMMemoryBufferRef buffer = NULL;
    char *problem = NULL;
    char *message = NULL;
    LLVMContextSetDiagnosticHandler(context, keep_first_error, (void *)&problem);
    bool failed = LLVMTargetMachineEmitToMemoryBuffer(
        machine, module, target->is_cuda ? LLVMAssemblyFile : LLVMObjectFile, &message, &buffer);
    LLVMContextSetDiagnosticHandler(context, NULL, NULL);
    if (failed) {
        g_free(problem);
        problem = adopt_message(message);
    } else if (!problem) {
        *code = g_bytes_new(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    }
    g_clear_pointer(&buffer, LLVMDisposeMemoryBuffer);
    return problem;
}

char *target_compile(const Target *target, LLVMModuleRef module, GBytes **code) {
    LLVMTargetMachineRef machine = NULL;
    char *problem = create_machine(target, module, &machine);
    if (!problem)
        problem = optimise(target, module, machine);
    if (!problem)
        problem = generate(target, module, machine, code);
    g_clear_pointer(&machine, LLVMDisposeTargetMachine);
    return problem;
}

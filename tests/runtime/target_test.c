/* Code for a processor, a card or a driver that the machine lacks is refused before it can run. */
#include "runtime/cuda/modules.h"
#include "runtime/format/cpu_features.h"
#include "runtime/rig.h"

RIG_SUITE(target);

static void replace(char **text, const char *by) {
    g_free(*text);
    *text = g_strdup(by);
}

/* Linux has other names for some. */
static char *flags_from_the_kernel(void) {
    static const char *const NAMES[][2] = {{" pni ", " sse3 "},
                                           {" sse4_1 ", " sse4.1 "},
                                           {" sse4_2 ", " sse4.2 "},
                                           {" bmi1 ", " bmi "},
                                           {" abm ", " lzcnt "}};
    g_autofree char *text = NULL;
    cr_assert(g_file_get_contents("/proc/cpuinfo", &text, NULL, NULL));
    GString *flags = g_string_new(g_strdelimit(text, "\n", ' '));
    for (size_t i = 0; i < G_N_ELEMENTS(NAMES); i++)
        g_string_replace(flags, NAMES[i][0], NAMES[i][1], 1);
    return g_string_free(flags, FALSE);
}

Test(target, the_features_of_the_host_are_those_that_the_kernel_lists) {
    g_autofree char *found = cpu_features_of_host();
    g_autofree char *listed = flags_from_the_kernel();
    g_autofree char *not_found = cpu_features_lacking(CPU_LEVEL_4, found);
    g_autofree char *not_listed = cpu_features_lacking(CPU_LEVEL_4, listed);
    cr_expect_str_eq(not_found, not_listed);
}

Test(target, features_are_compared_as_whole_names) {
    g_autofree char *lacking = cpu_features_lacking("avx sse3 avx2 bmi", "ssse3 avx2 bmi2");
    cr_expect_str_eq(lacking, "avx sse3 bmi");
}

/* No processor has a feature that this release has not heard of. */
Test(target, host_code_for_another_processor_loads_but_does_not_run) {
    static const char *const DEVICES[] = {"cpu", "cuda:0"};
    for (size_t i = 0; i < G_N_ELEMENTS(DEVICES); i++) {
        assemble_increment(DEVICES[i]);
        replace(&rig.executable->cpu_target, "futurelake");
        replace(&rig.executable->cpu_features, "sse2 avx1024 amx9");
        cr_assert(dp_executable_save(rig.executable, rig.path, NULL));
        DpExecutable *loaded = dp_executable_load(rig.path, NULL);
        cr_assert(loaded);
        cr_expect_null(dp_program_new(rig.runtime, loaded, rig.diagnostics));
        EXPECT_ERROR("wrong-target", "compiled for futurelake", "lacks avx1024 amx9\n",
                     "--cpu-target");
        dp_executable_free(loaded);
    }
}

Test(target, host_code_that_lists_amx_does_not_need_it) {
    assemble_increment("cpu");
    replace(&rig.executable->cpu_features, "sse2 " CPU_AMX);
    DpProgram *program = dp_program_new(rig.runtime, rig.executable, rig.diagnostics);
    cr_expect(program);
    dp_program_free(program);
}

static CudaResult has_capability_8_6(int *value, unsigned attribute, G_GNUC_UNUSED int card) {
    *value = attribute == DRIVER_CAPABILITY_MAJOR ? 8 : 6;
    return DRIVER_SUCCESS;
}

static CudaResult is_cuda_11_4(int *version) {
    *version = 11040;
    return DRIVER_SUCCESS;
}

static bool suits(const char *header) {
    const CudaDriver driver = {.card_attribute = has_capability_8_6, .version = is_cuda_11_4};
    replace(&rig.executable->ptx, header);
    return modules_suit(&driver, 0, "cuda:0", rig.executable, rig.diagnostics);
}

Test(target, ptx_must_suit_the_card_and_the_driver) {
    cr_expect(suits("// LLVM\n.version 6.0\n.target sm_60\n"));
    cr_expect(suits(".version 7.4\n.target sm_86\n"));
    cr_expect_not(suits(".version 7.4\n.target sm_87\n"));
    EXPECT_ERROR("wrong-target", "for sm_87", "cuda:0 has compute capability 8.6", "--cuda-arch");
    cr_expect_not(suits(".version 7.0\n.target sm_100\n"));
    EXPECT_ERROR("wrong-target", "for sm_100");
    cr_expect_not(suits(".version 7.5\n.target sm_80\n"));
    EXPECT_ERROR("wrong-target", "PTX 7.5, which needs CUDA 11.5", "has CUDA 11.4");
}

Test(target, a_real_card_refuses_ptx_from_the_future) {
    use_real_gpu();
    assemble_increment("cuda:0");
    replace(&rig.executable->ptx, ".version 7.0\n.target sm_990\n");
    cr_expect_null(dp_program_new(rig.runtime, rig.executable, rig.diagnostics));
    EXPECT_ERROR("wrong-target", "for sm_990", "has compute capability");
    replace(&rig.executable->ptx, ".version 99.0\n.target sm_60\n");
    cr_expect_null(dp_program_new(rig.runtime, rig.executable, rig.diagnostics));
    EXPECT_ERROR("wrong-target", "PTX 99.0", "the driver of cuda:0 has CUDA 1");
}

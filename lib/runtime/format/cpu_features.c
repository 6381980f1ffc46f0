#include "runtime/format/cpu_features.h"

#include <glib.h>
#include <stdint.h>

static void append_name(GString *list, const char *name) {
    g_string_append_printf(list, "%s%s", list->len ? " " : "", name);
}

#ifdef __x86_64__
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef enum {
    BASIC_EDX,
    BASIC_ECX,
    STRUCTURED_EBX,
    STRUCTURED_ECX,
    STRUCTURED_EDX,
    SECOND_STRUCTURED_EAX,
    EXTENDED_ECX,
    ANSWER_COUNT
} Answer;

/* The bits of XCR0 for the registers that the system must save when it switches threads. */
enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6, SAVES_TILES = 0x60000 };

/* Compilers differ in their names for this bit. */
enum { BIT_AMX_INT8 = 1 << 25 };

static const struct {
    const char *name;
    Answer answer;
    uint32_t bit;
    uint32_t saved;
} FEATURES[] = {
    {"sse2", BASIC_EDX, bit_SSE2, 0},
    {"sse3", BASIC_ECX, bit_SSE3, 0},
    {"ssse3", BASIC_ECX, bit_SSSE3, 0},
    {"sse4.1", BASIC_ECX, bit_SSE4_1, 0},
    {"sse4.2", BASIC_ECX, bit_SSE4_2, 0},
    {"popcnt", BASIC_ECX, bit_POPCNT, 0},
    {"avx", BASIC_ECX, bit_AVX, SAVES_YMM},
    {"f16c", BASIC_ECX, bit_F16C, SAVES_YMM},
    {"fma", BASIC_ECX, bit_FMA, SAVES_YMM},
    {"bmi", STRUCTURED_EBX, bit_BMI, 0},
    {"lzcnt", EXTENDED_ECX, bit_LZCNT, 0},
    {"avx2", STRUCTURED_EBX, bit_AVX2, SAVES_YMM},
    {"bmi2", STRUCTURED_EBX, bit_BMI2, 0},
    {"movbe", BASIC_ECX, bit_MOVBE, 0},
    {"avx512f", STRUCTURED_EBX, bit_AVX512F, SAVES_ZMM},
    {"avx512bw", STRUCTURED_EBX, bit_AVX512BW, SAVES_ZMM},
    {"avx512cd", STRUCTURED_EBX, bit_AVX512CD, SAVES_ZMM},
    {"avx512dq", STRUCTURED_EBX, bit_AVX512DQ, SAVES_ZMM},
    {"avx512vl", STRUCTURED_EBX, bit_AVX512VL, SAVES_ZMM},
    {"avx512vnni", STRUCTURED_ECX, bit_AVX512VNNI, SAVES_ZMM},
    {"avxvnni", SECOND_STRUCTURED_EAX, bit_AVXVNNI, SAVES_YMM},
    {CPU_AMX, STRUCTURED_EDX, BIT_AMX_INT8, SAVES_TILES},
};

static uint32_t saved_registers(void) {
    uint32_t low = 0, high = 0;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

char *cpu_features_of_host(void) {
    unsigned answers[ANSWER_COUNT] = {0};
    unsigned other = 0;
    __get_cpuid(1, &other, &other, &answers[BASIC_ECX], &answers[BASIC_EDX]);
    __get_cpuid_count(7, 0, &other, &answers[STRUCTURED_EBX], &answers[STRUCTURED_ECX],
                      &answers[STRUCTURED_EDX]);
    __get_cpuid_count(7, 1, &answers[SECOND_STRUCTURED_EAX], &other, &other, &other);
    __get_cpuid(0x80000001, &other, &other, &answers[EXTENDED_ECX], &other);
    uint32_t saved = answers[BASIC_ECX] & bit_OSXSAVE ? saved_registers() : 0;
    GString *list = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(FEATURES); i++)
        if (answers[FEATURES[i].answer] & FEATURES[i].bit && !(FEATURES[i].saved & ~saved))
            append_name(list, FEATURES[i].name);
    return g_string_free(list, FALSE);
}

bool cpu_features_request_amx(void) {
    enum { TILE_DATA = 18 }; /* its bit of XCR0 */
    return syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, TILE_DATA) == 0;
}
#else
char *cpu_features_of_host(void) {
    return g_strdup("");
}

bool cpu_features_request_amx(void) {
    return false;
}
#endif

bool cpu_features_include(const char *list, const char *feature) {
    g_auto(GStrv) names = g_strsplit(list, " ", -1);
    return g_strv_contains((const char *const *)names, feature);
}

char *cpu_features_lacking(const char *needed, const char *present) {
    g_auto(GStrv) names = g_strsplit(needed, " ", -1);
    GString *lacking = g_string_new(NULL);
    for (char **name = names; *name; name++)
        if (!cpu_features_include(present, *name))
            append_name(lacking, *name);
    return g_string_free(lacking, FALSE);
}

/* Parsing, planning, compiling and running Relay text in tests. Each step asserts that it worked.
 */
#ifndef DP_TESTS_COMMON_PROGRAMS_H
#define DP_TESTS_COMMON_PROGRAMS_H

#include <devplan/devplan.h>

#include <criterion/criterion.h>
#include <glib.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DpDiagnostics, dp_diagnostics_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DpPlan, dp_plan_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DpPlanOptions, dp_plan_options_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DpTensor, dp_tensor_free)

/* Runs `condition`, and shows the diagnostics if it is false. */
#define ASSERT_OK(condition, diagnostics)                                                          \
    do {                                                                                           \
        if (!(condition))                                                                          \
            cr_assert_fail("%s\n%s", #condition,                                                   \
                           dp_diagnostics_to_text(diagnostics, DP_SEVERITY_REMARK, false));        \
    } while (0)

#define ASSERT_CONTAINS(text, part) cr_assert(strstr(text, part), "`%s` is not in:\n%s", part, text)

/* The text of the diagnostics that are at least that severe must contain `part`. */
#define ASSERT_SAID(diagnostics, severity, part)                                                   \
    do {                                                                                           \
        g_autofree char *all_said = dp_diagnostics_to_text(diagnostics, severity, false);          \
        ASSERT_CONTAINS(all_said, part);                                                           \
    } while (0)

typedef enum { ON_CPU, ON_EMULATED, ON_GPU, ON_OLDEST_CPU /* the target x86-64 */ } Hardware;

/* A program that is ready to run. Its default device is cpu, or cuda:0 on the other hardware,
 * where cuda:1 is bound to the same card. */
typedef struct {
    DpDiagnostics *diagnostics;
    DpModule *module;
    DpPlan *plan;
    DpExecutable *executable;
    DpRuntime *runtime;
    DpProgram *program;
    DpCall *call;
} Fixture;

DpModule *test_parse(const char *text);

/* The same for a text that may call `op`, unless that is NULL. */
DpModule *test_parse_with(const char *text, const DpOperator *op);

/* The text of a file, by its path from the root of the project. */
char *test_read(const char *path);

/* Skips the test, with the reason, if there is no GPU. Call it before allocating anything. */
void test_require_gpu(void);
DpRuntime *test_runtime(Hardware hardware);

Fixture fixture_new(const char *text, Hardware hardware);

/* Takes over `module`. */
Fixture fixture_of(DpModule *module, Hardware hardware);

/* The same, with options of the caller's. */
Fixture fixture_planned(DpModule *module, const DpPlanOptions *options, Hardware hardware);
void fixture_clear(Fixture *fixture);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Fixture, fixture_clear)

/* Runs on host tensors, which it moves and then frees. A failure is left in `diagnostics`. */
bool fixture_try(Fixture *fixture, DpTensor **arguments, size_t count);

#define FIXTURE_TRY(fixture, ...)                                                                  \
    fixture_try(fixture, (DpTensor *[]){__VA_ARGS__},                                              \
                sizeof((DpTensor *[]){__VA_ARGS__}) / sizeof(DpTensor *))
#define FIXTURE_RUN(fixture, ...)                                                                  \
    ASSERT_OK(FIXTURE_TRY(fixture, __VA_ARGS__), (fixture)->diagnostics)

/* A result, brought to the host, for dp_tensor_free(). */
DpTensor *fixture_result(Fixture *fixture, size_t index);

/* A host tensor from text such as "float32 2x3: 1 2 3 4 5 6", "int32: 7" or "bool 0:". */
DpTensor *test_tensor(const char *text);

/* Asserts that a result is that tensor; floats to 1e-5 of their size, or of 1. */
void fixture_expect(Fixture *fixture, size_t index, const char *expected);

/* Defines a test for the emulated device and another for a real GPU. The body sees `hardware`. */
#define TEST_ON_DEVICES(suite, name)                                                               \
    static void name(Hardware hardware);                                                           \
    Test(suite, name##_emulated) {                                                                 \
        name(ON_EMULATED);                                                                         \
    }                                                                                              \
    Test(suite, name##_on_gpu) {                                                                   \
        test_require_gpu();                                                                        \
        name(ON_GPU);                                                                              \
    }                                                                                              \
    static void name(Hardware hardware)

#endif

/* Programs with enough kernels to be compiled in several units, side by side. */
#include "common/programs.h"
#include "runtime/cuda/modules.h"
#include "runtime/format/ptx.h"

#include <sched.h>

enum { KERNELS = 24 };

/* Result k is (k + 1) * x, the long way round. No two kernels differ only in a number. */
static char *many_kernels(void) {
    GString *text = g_string_new("def @main(%x: Tensor[(?), float32]) { (");
    for (int k = 1; k <= KERNELS; k++) {
        g_string_append(text, k > 1 ? ", exp(log(" : "exp(log(");
        for (int depth = 0; depth < k; depth++)
            g_string_append(text, "abs(");
        g_string_append_printf(text, "multiply(%%x, %df)))", k);
        for (int depth = 0; depth < k; depth++)
            g_string_append_c(text, ')');
    }
    return g_string_free(g_string_append(text, ") }"), FALSE);
}

TEST_ON_DEVICES(units, every_kernel_is_found) {
    g_autofree char *text = many_kernels();
    g_auto(Fixture) fixture = fixture_new(text, hardware);
    g_auto(GStrv) parts = ptx_split(dp_executable_ptx(fixture.executable));
    cr_assert_gt(g_strv_length(parts), 2);
    for (char **part = parts; *part; part++)
        cr_assert(strstr(*part, ".version") && strstr(*part, ".entry"), "%s", *part);
    FIXTURE_RUN(&fixture, test_tensor("float32 2: 1 2"));
    for (size_t k = 1; k <= KERNELS; k++) {
        g_autofree char *expected = g_strdup_printf("float32 2: %zu %zu", k, 2 * k);
        fixture_expect(&fixture, k - 1, expected);
    }
}

static const char PRODUCT[] =
    "def @main(%x: Tensor[(?, ?), float32]) { let %y = abs(%x); exp(sign(nn.dense(%y, %y))) }";

/* A driver whose modules are their text, and whose functions are places in that. */

static CudaResult keep_text(CudaModule *module, const void *text, unsigned count G_GNUC_UNUSED,
                            unsigned *options G_GNUC_UNUSED, void **values G_GNUC_UNUSED) {
    *module = (CudaModule)g_strdup(text);
    return DRIVER_SUCCESS;
}

static CudaResult find_name(CudaFunction *function, CudaModule module, const char *name) {
    *function = (CudaFunction)strstr((const char *)module, name);
    cr_assert_not_null(*function, "%s is in another module", name);
    return DRIVER_SUCCESS;
}

static CudaResult free_text(CudaModule module) {
    g_free(module);
    return DRIVER_SUCCESS;
}

static CudaResult say_version(int *version) {
    *version = 13000;
    return DRIVER_SUCCESS;
}

/* The card's number is its major capability. */
static CudaResult say_attribute(int *value, unsigned attribute, int card) {
    *value = attribute == DRIVER_CAPABILITY_MAJOR ? card : 0;
    return DRIVER_SUCCESS;
}

static const CudaDriver TEXT_DRIVER = {.version = say_version,
                                       .card_attribute = say_attribute,
                                       .module_load = keep_text,
                                       .module_function = find_name,
                                       .module_unload = free_text,
                                       .has_overlap = true};

Test(units, kernels_overlap_only_on_cards_that_can_wait) {
    g_auto(Fixture) fixture = fixture_new(PRODUCT, ON_EMULATED);
    for (int major = 8; major <= 10; major++) {
        CudaCode *code = NULL;
        cr_assert_eq(modules_load(&TEXT_DRIVER, major, fixture.executable, &code, NULL),
                     DRIVER_SUCCESS);
        const char *text = (const char *)code->kernels[0].function;
        cr_expect_eq(code->kernels[0].overlaps, major >= 9);
        cr_expect_eq(strstr(text, "\tgriddepcontrol.wait;") != NULL, major >= 9);
        cr_expect_eq(strstr(text, "ld.global.nc") == NULL, major >= 9);
        modules_unload(&TEXT_DRIVER, code);
    }
}

Test(units, a_product_is_loaded_only_when_it_is_needed) {
    g_auto(Fixture) fixture = fixture_new(PRODUCT, ON_EMULATED);
    CudaCode *code = NULL;
    cr_assert_eq(modules_load(&TEXT_DRIVER, 9, fixture.executable, &code, NULL), DRIVER_SUCCESS);
    cr_assert(code->kernels[0].function && !code->kernels[1].function && code->kernels[2].function);
    LoadedKernel loaded = {0};
    cr_assert_eq(modules_kernel(&TEXT_DRIVER, code, 1, &loaded), DRIVER_SUCCESS);
    cr_assert_not_null(code->kernels[1].function);
    modules_unload(&TEXT_DRIVER, code);
}

/* The product is too small for a library, so a GPU loads its kernel late. */
TEST_ON_DEVICES(units, a_product_is_a_part_by_itself) {
    g_auto(Fixture) fixture = fixture_new(PRODUCT, hardware);
    g_auto(GStrv) parts = ptx_split(dp_executable_ptx(fixture.executable));
    cr_assert_eq(g_strv_length(parts), 3);
    ASSERT_CONTAINS(parts[1], "nn_dense(");
    for (int run = 0; run < 4; run++) {
        FIXTURE_RUN(&fixture, test_tensor("float32 2x2: 1 0 0 -2"));
        fixture_expect(&fixture, 0, "float32 2x2: 2.7182818 1 1 2.7182818");
    }
}

Test(units, the_code_is_the_same_on_one_core) {
    g_autofree char *text = many_kernels();
    g_auto(Fixture) on_all = fixture_new(text, ON_EMULATED);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    cr_assert_eq(sched_setaffinity(0, sizeof one, &one), 0);
    g_auto(Fixture) on_one = fixture_new(text, ON_EMULATED);
    cr_assert_str_eq(on_all.executable->ptx, on_one.executable->ptx);
    cr_assert(g_bytes_equal(on_all.executable->host_code, on_one.executable->host_code));
}

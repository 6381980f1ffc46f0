/* Attention in 16 bits, against the same program in float32 on the CPU. The arguments are
 * float32 numbers that both 16-bit types hold exactly. */
#include "common/programs.h"
#include "runtime/format/ptx.h"

#include <math.h>

enum { QUERY, KEY, VALUE, MASK, ARGUMENTS, RANK = 4 };

typedef struct {
    int64_t batch, queries, keys;
} Lengths;

/* In the body, which has TYPE for the element type, %q, %k and %v are (batch, heads, length, size),
 * with a head of keys for each of queries, and %mask is (batch, 1, queries, keys). */
typedef struct {
    const char *body;
    int64_t key_heads, group;
    int64_t key_size, value_size;
} Program;

#define DOTS "nn.matmul(%q, %k, transpose_b=True)"
#define NUMBER(x) "cast(" x "f, dtype=\"TYPE\")"
#define SCALED(x, scale) "multiply(" x ", " NUMBER(scale) ")"
#define WEIGH(weights) "transpose(nn.matmul(" weights ", %v), axes=[0, 2, 1, 3])"

/* As transformers exports scaled_dot_product_attention, and its own eager form. */
#define SDPA                                                                                       \
    "%0 = nn.matmul(" SCALED("%q", "0.5") ", " SCALED(                                             \
        "transpose(%k, axes=[0, 1, 3, 2])",                                                        \
        "0.25") ");"                                                                               \
                "%1 = nn.softmax(add(%0, %mask));" WEIGH("where(isnan(%1), " NUMBER("0") ", %1)")
#define EAGER                                                                                      \
    "%0 = cast(add(" SCALED(DOTS, "0.125") ", %mask), dtype=\"float32\");" WEIGH(                  \
        "cast(nn.softmax(%0), dtype=\"TYPE\")")
#define UNMASKED WEIGH("nn.softmax(" SCALED(DOTS, "0.125") ")")
/* Capped scores, a mask that chooses, a guard as in ONNX's Attention, and an epilogue. */
#define CHOOSING                                                                                   \
    "%0 = less(%mask, " NUMBER(                                                                    \
        "0") ");"                                                                                  \
             "%1 = nn.softmax(where(%0, " NUMBER("-61440") ", " SCALED(                            \
                 "tanh(" DOTS ")",                                                                 \
                 "3") "));"                                                                        \
                      "negative(" WEIGH(                                                           \
                          "where(all(%0, axis=[3], keepdims=True), " NUMBER("0") ", %1)") ")"

/* As ONNX's Attention is imported. */
#define WIDENED(result_type)                                                                       \
    "%0 = multiply(cast(%q, dtype=\"float32\"), 0.125f);"                                          \
    "%1 = nn.matmul(%0, cast(%k, dtype=\"float32\"), transpose_b=True);"                           \
    "%2 = nn.softmax(add(%1, cast(%mask, dtype=\"float32\")));"                                    \
    "%3 = transpose(nn.matmul(%2, cast(%v, dtype=\"float32\")), axes=[0, 2, 1, 3]);"               \
    "cast(%3, dtype=\"" result_type "\")"

/* Repeats each head as transformers does. */
static void append_heads(GString *text, const char *name, const Program *program) {
    g_string_append_printf(
        text,
        "let %%%s = reshape(repeat(expand_dims(cast(%%wide_%s, dtype=\"TYPE\"), axis=2), "
        "repeats=%d, axis=2), newshape=[0, -3, 0, 0]);",
        name, name, (int)program->group);
}

/* With the lengths unknown, if they are NULL. */
static char *program_text(const Program *program, const Lengths *lengths, const char *type) {
    GString *text = g_string_new(NULL);
    g_string_printf(text,
                    "def @main(%%wide_q: Tensor[(?b, %d, ?q, %d), float32],"
                    "          %%wide_k: Tensor[(?b, %d, ?k, %d), float32],"
                    "          %%wide_v: Tensor[(?b, %d, ?k, %d), float32],"
                    "          %%wide_mask: Tensor[(?b, 1, ?q, ?k), float32]) {"
                    "let %%q = cast(%%wide_q, dtype=\"TYPE\");"
                    "let %%mask = cast(%%wide_mask, dtype=\"TYPE\");",
                    (int)(program->key_heads * program->group), (int)program->key_size,
                    (int)program->key_heads, (int)program->key_size, (int)program->key_heads,
                    (int)program->value_size);
    append_heads(text, "k", program);
    append_heads(text, "v", program);
    g_string_append_printf(text, "let %%y = (%s); cast(%%y, dtype=\"float32\") }", program->body);
    g_string_replace(text, "TYPE", type, 0);
    for (int i = 0; lengths && i < 3; i++) {
        g_autofree char *length = g_strdup_printf(
            "%d", (int)(const int64_t[]){lengths->batch, lengths->queries, lengths->keys}[i]);
        g_string_replace(text, (const char *[]){"?b", "?q", "?k"}[i], length, 0);
    }
    return g_string_free(text, FALSE);
}

typedef enum { CAUSAL, WINDOW, MIXED, MASK_KINDS } MaskKind;

static const float LOW = -61440;

/* Rows take turns at these kinds. The last two hold what no mask should. */
static float mixed_element(int64_t row, int64_t key, int64_t keys, float noise) {
    switch (row % 11) {
    case 0: return noise;
    case 1: return key >= keys / 2 ? 0 : -INFINITY;
    case 2: return key <= keys / 2 ? noise : LOW;
    case 3: return -INFINITY;
    case 4: return LOW;
    case 5: return key == keys - 1 ? 0 : -INFINITY;
    case 6: return (float)(key & -8) / 2; /* every chunk raises the row maximum */
    case 7: return key % 150 < 3 ? 0 : LOW;
    case 8: return key < keys / 2 ? -4 : 0;
    case 9: return key == keys / 3 ? NAN : 0;
    default: return key == keys - 1 ? INFINITY : 0;
    }
}

static float mask_element(MaskKind kind, Lengths lengths, int64_t position, float noise) {
    int64_t row = position / lengths.keys, key = position % lengths.keys;
    int64_t behind = row % lengths.queries + lengths.keys - lengths.queries - key;
    if (kind == MIXED)
        return mixed_element(row + lengths.keys, key, lengths.keys, noise);
    return behind >= 0 && (kind == CAUSAL || behind < 100) ? 0 : LOW;
}

static DpTensor *make_argument(const Program *program, Lengths lengths, MaskKind kind,
                               int argument) {
    const int64_t dims[ARGUMENTS][RANK] = {
        {lengths.batch, program->key_heads * program->group, lengths.queries, program->key_size},
        {lengths.batch, program->key_heads, lengths.keys, program->key_size},
        {lengths.batch, program->key_heads, lengths.keys, program->value_size},
        {lengths.batch, 1, lengths.queries, lengths.keys}};
    int64_t count = 1;
    for (int axis = 0; axis < RANK; axis++)
        count *= dims[argument][axis];
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)argument);
    g_autofree float *data = g_new(float, count + 1);
    for (int64_t i = 0; i < count; i++) {
        data[i] = (float)g_rand_int_range(random, -128, 128) / 64;
        if (argument == MASK)
            data[i] = mask_element(kind, lengths, i, data[i]);
    }
    return dp_tensor_new(DP_FLOAT32, RANK, dims[argument], data, NULL);
}

static DpTensor *run(Fixture *fixture, const Program *program, Lengths lengths, MaskKind kind) {
    DpTensor *arguments[ARGUMENTS];
    for (int i = 0; i < ARGUMENTS; i++)
        arguments[i] = make_argument(program, lengths, kind, i);
    ASSERT_OK(fixture_try(fixture, arguments, ARGUMENTS), fixture->diagnostics);
    return fixture_result(fixture, 0);
}

typedef struct {
    const Program *program;
    Fixture device;
    Fixture host;
    float tolerance;
} Comparison;

static void compile_for(Fixture *fixture, const char *architecture) {
    dp_call_free(fixture->call);
    dp_program_free(fixture->program);
    dp_executable_free(fixture->executable);
    DpCompileOptions *options = dp_compile_options_new();
    dp_compile_options_set_cuda_arch(options, architecture);
    dp_compile_options_set_tf32(options, true);
    fixture->executable = dp_compile(fixture->plan, options, fixture->diagnostics);
    dp_compile_options_free(options);
    ASSERT_OK(fixture->executable, fixture->diagnostics);
    fixture->program = dp_program_new(fixture->runtime, fixture->executable, fixture->diagnostics);
    fixture->call = fixture->program ? dp_call_new(fixture->program) : NULL;
}

static Comparison comparison_new(const Program *program, const Lengths *lengths, const char *type,
                                 Hardware hardware) {
    g_autofree char *narrow = program_text(program, lengths, type);
    g_autofree char *wide = program_text(program, lengths, "float32");
    Comparison comparison = {program, fixture_new(narrow, hardware), fixture_new(wide, ON_CPU),
                             g_str_equal(type, "bfloat16") ? 0x1p-6F : 0x1p-8F};
    if (g_str_equal(type, "float32"))
        compile_for(&comparison.device, NULL);
    g_autofree char *listing = dp_executable_to_text(comparison.device.executable);
    cr_assert(strstr(listing, "attention") && !strstr(listing, "matmul") &&
                  !strstr(listing, "repeat"),
              "%s", listing);
    return comparison;
}

static void comparison_clear(Comparison *comparison) {
    fixture_clear(&comparison->device);
    fixture_clear(&comparison->host);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Comparison, comparison_clear)

static void compare(Comparison *comparison, Lengths lengths) {
    for (MaskKind kind = 0; kind < MASK_KINDS; kind++) {
        g_autoptr(DpTensor) narrow = run(&comparison->device, comparison->program, lengths, kind);
        g_autoptr(DpTensor) wide = run(&comparison->host, comparison->program, lengths, kind);
        cr_assert_eq(dp_tensor_bytes(narrow), dp_tensor_bytes(wide));
        const float *got = dp_tensor_data(narrow);
        const float *wanted = dp_tensor_data(wide);
        for (size_t i = 0; i < dp_tensor_bytes(wide) / sizeof(float); i++)
            if (isnan(wanted[i]) ? !isnan(got[i])
                                 : !(fabsf(got[i] - wanted[i]) <= comparison->tolerance))
                cr_assert_fail("heads of %d, %d x %d queries, %d keys, mask %d: element %zu is %g, "
                               "not %g",
                               (int)comparison->program->key_size, (int)lengths.batch,
                               (int)lengths.queries, (int)lengths.keys, (int)kind, i,
                               (double)got[i], (double)wanted[i]);
    }
}

/* A card also runs the code for those before it, unless it is too old to load that. */
static void compare_on_each_target(Program program, const Lengths *known, const char *type,
                                   Hardware hardware, const Lengths *all, size_t count) {
    static const char *const ARCHITECTURES[] = {NULL, "sm_60", "sm_80"};
    g_auto(Comparison) comparison = comparison_new(&program, known, type, hardware);
    for (size_t target = 0; target < (hardware == ON_GPU ? G_N_ELEMENTS(ARCHITECTURES) : 1);
         target++) {
        if (target)
            compile_for(&comparison.device, ARCHITECTURES[target]);
        if (!comparison.device.program)
            ASSERT_SAID(comparison.device.diagnostics, DP_SEVERITY_ERROR, "has compute capability");
        for (size_t i = 0; comparison.device.program && i < count; i++)
            compare(&comparison, all[i]);
    }
}

/* Both sides of the edges of tiles and chunks. Up to 32 queries split their keys from 257 on. */
static void compare_at_all_lengths(Program program, const char *type, Hardware hardware) {
    static const Lengths LENGTHS[] = {{0, 5, 5},     {2, 0, 300},  {2, 3, 0},     {11, 1, 1},
                                      {11, 1, 256},  {11, 1, 257}, {1, 32, 600},  {1, 33, 300},
                                      {1, 128, 128}, {2, 17, 65},  {1, 259, 259}, {1, 2, 4200}};
    compare_on_each_target(program, NULL, type, hardware, LENGTHS, G_N_ELEMENTS(LENGTHS));
}

static void compare_at_known_lengths(Program program, Lengths lengths, const char *type,
                                     Hardware hardware) {
    compare_on_each_target(program, &lengths, type, hardware, &lengths, 1);
}

TEST_ON_DEVICES(half_attention, as_sdpa_exports_it) {
    compare_at_all_lengths((Program){SDPA, 2, 3, 64, 64}, "float16", hardware);
}

TEST_ON_DEVICES(half_attention, as_eager_exports_it) {
    compare_at_all_lengths((Program){EAGER, 2, 1, 40, 24}, "bfloat16", hardware);
}

TEST_ON_DEVICES(half_attention, with_one_head_of_keys) {
    compare_at_all_lengths((Program){SDPA, 1, 2, 128, 128}, "bfloat16", hardware);
}

TEST_ON_DEVICES(half_attention, with_a_mask_that_chooses) {
    compare_at_all_lengths((Program){CHOOSING, 2, 2, 8, 16}, "float16", hardware);
}

TEST_ON_DEVICES(half_attention, widened_and_rounded_again) {
    compare_at_known_lengths((Program){WIDENED("TYPE"), 2, 2, 96, 96}, (Lengths){1, 70, 300},
                             "float16", hardware);
}

/* The keys' neighbours are not along the features, so no piece of them can be copied whole. */
TEST_ON_DEVICES(half_attention, with_scattered_keys) {
    compare_at_known_lengths(
        (Program){WEIGH("nn.softmax(" SCALED("nn.matmul(%q, reverse(%k, axis=3), transpose_b=True)",
                                             "0.125") ")"),
                  2, 1, 88, 88},
        (Lengths){1, 70, 150}, "bfloat16", hardware);
}

TEST_ON_DEVICES(half_attention, with_wide_heads) {
    compare_at_known_lengths((Program){EAGER, 2, 2, 256, 256}, (Lengths){1, 37, 150}, "float16",
                             hardware);
    compare_at_known_lengths((Program){SDPA, 2, 1, 192, 128}, (Lengths){2, 1, 300}, "bfloat16",
                             hardware);
}

TEST_ON_DEVICES(half_attention, at_known_lengths) {
    compare_at_known_lengths((Program){UNMASKED, 2, 1, 80, 80}, (Lengths){2, 197, 197}, "float16",
                             hardware);
    compare_at_known_lengths((Program){SDPA, 2, 4, 72, 72}, (Lengths){1, 1, 77}, "float16",
                             hardware);
    compare_at_known_lengths((Program){EAGER, 1, 1, 32, 96}, (Lengths){1, 23, 23}, "float16",
                             hardware);
}

TEST_ON_DEVICES(half_attention, in_tf32) {
    compare_at_all_lengths((Program){SDPA, 2, 3, 64, 64}, "float32", hardware);
    compare_at_known_lengths((Program){EAGER, 2, 1, 40, 24}, (Lengths){2, 70, 150}, "float32",
                             hardware);
    compare_at_known_lengths((Program){EAGER, 1, 2, 256, 256}, (Lengths){1, 9, 300}, "float32",
                             hardware);
}

Test(half_attention, on_the_host) {
    compare_at_all_lengths((Program){SDPA, 2, 3, 64, 64}, "float16", ON_CPU);
    compare_at_known_lengths((Program){EAGER, 2, 2, 40, 24}, (Lengths){2, 1, 600}, "bfloat16",
                             ON_CPU);
}

static char *ptx_of(const char *architecture) {
    g_autofree char *text =
        program_text(&(Program){UNMASKED, 1, 1, 16, 16}, &(Lengths){1, 8, 8}, "float16");
    g_auto(Fixture) fixture = fixture_new(text, ON_EMULATED);
    compile_for(&fixture, architecture);
    return g_strdup(dp_executable_ptx(fixture.executable));
}

/* The instruction by which the card multiplies. */
static const char *multiplier(const char *ptx, unsigned capability, unsigned version) {
    g_auto(GStrv) parts = ptx_split(ptx);
    for (char **part = parts; *part; part++) {
        g_autoptr(GString) module =
            ptx_for_card(*part, (PtxTarget){version, .capability = capability});
        cr_expect_leq(ptx_target(module->str).capability, capability);
        if (strstr(module->str, "mma"))
            return strstr(module->str, "wgmma") ? "wgmma" : "mma";
    }
    return "fma";
}

Test(half_attention, the_default_ptx_suits_old_cards_and_new) {
    g_autofree char *any = ptx_of(NULL);
    cr_expect_str_eq(multiplier(any, 60, 80), "fma");
    cr_expect_str_eq(multiplier(any, 75, 80), "fma");
    cr_expect_str_eq(multiplier(any, 80, 70), "mma");
    cr_expect_str_eq(multiplier(any, 90, 78), "mma");
    cr_expect_str_eq(multiplier(any, 90, 88), "mma");
    cr_expect_str_eq(multiplier(any, 90, 90), "wgmma");
    cr_expect_str_eq(multiplier(any, 100, 90), "mma");
}

Test(half_attention, a_named_architecture_gets_its_own_code) {
    static const char *const EXPECTED[][2] = {
        {"sm_75", "fma"}, {"sm_86", "mma"}, {"sm_90", "wgmma"}};
    for (size_t i = 0; i < G_N_ELEMENTS(EXPECTED); i++) {
        g_autofree char *ptx = ptx_of(EXPECTED[i][0]);
        cr_expect_str_eq(multiplier(ptx, 90, 90), EXPECTED[i][1]);
    }
}

/* Rounding its weights for tensor cores would lose what the program asks for. */
Test(half_attention, is_not_used_for_a_wide_result) {
    const Program widened = {WIDENED("float32"), 1, 1, 16, 16};
    g_autofree char *text = program_text(&widened, &(Lengths){1, 8, 8}, "bfloat16");
    g_auto(Fixture) fixture = fixture_new(text, ON_EMULATED);
    cr_expect_null(strstr(dp_executable_ptx(fixture.executable), "mma"));
}

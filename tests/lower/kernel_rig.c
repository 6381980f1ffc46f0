#include "lower/kernel_rig.h"

#include "ir/formula/scalar.h"
#include "runtime/runtime.h"

#include <criterion/criterion.h>
#include <glib/gstdio.h>
#include <math.h>
#include <unistd.h>

/* The margin follows each output, and must stay as it was. */
enum { MAX_ARGUMENTS = 6, MARGIN = 16 };

typedef struct {
    DpDType dtype;
    size_t count;
    void *data;
} Buffer;

typedef struct {
    char label[80];
    Kernel kernel;
    Buffer tensors[MAX_ARGUMENTS];
    int64_t sizes[MAX_ARGUMENTS];
    uint32_t tensor_count;
    uint32_t size_count;
    uint32_t index;
    const Expr *items;
    int64_t indices[MAX_INDICES]; /* the interpreter's state */
    uint32_t fault;
} Case;

struct Rig {
    RigTarget target;
    DpRuntime *runtime;
    Processor *processor;
    ExprPool *pool;
    GRand *random;
    GArray *cases;
    Case next;
};

static bool runs_on_host(RigTarget target) {
    return target == RIG_CPU || target == RIG_OLDEST_CPU || target == RIG_NARROW_CPU;
}

static void skip_without_ptxas(void) {
    char *path = g_find_program_in_path("ptxas");
    if (!path)
        cr_skip_test("ptxas is not installed");
    g_free(path);
}

Rig *rig_new(RigTarget target) {
    if (target == RIG_PTXAS)
        skip_without_ptxas();
    DpRuntimeOptions *options = dp_runtime_options_new();
    dp_runtime_options_set_emulate(options, target != RIG_GPU);
    dp_runtime_options_set_threads(options, 3);
    DpRuntime *runtime = dp_runtime_new(options);
    dp_runtime_options_free(options);
    Device device = {.kind = runs_on_host(target) ? DEVICE_CPU : DEVICE_CUDA};
    Processor *processor = runtime_processor(runtime, &device, NULL);
    if (!processor) {
        dp_runtime_free(runtime);
        cr_assert_eq(target, RIG_GPU);
        cr_skip_test("there is no CUDA device");
    }
    Rig *rig = g_new(Rig, 1);
    *rig = (Rig){.target = target,
                 .runtime = runtime,
                 .processor = processor,
                 .pool = expr_pool_new(),
                 .random = g_rand_new_with_seed(1),
                 .cases = g_array_new(FALSE, FALSE, sizeof(Case)),
                 .next.tensor_count = 1};
    return rig;
}

ExprPool *rig_pool(const Rig *rig) {
    return rig->pool;
}

bool rig_is_cuda(const Rig *rig) {
    return !runs_on_host(rig->target);
}

static size_t buffer_bytes(const Buffer *buffer) {
    return buffer->count * dp_dtype_size(buffer->dtype);
}

static Buffer small_numbers(const Rig *rig, DpDType dtype, size_t count) {
    Buffer buffer = {dtype, count, g_malloc_n(count + 1, dp_dtype_size(dtype))};
    for (size_t i = 0; i < count; i++)
        scalar_store(dtype, buffer.data, i,
                     scalar_of_integer(dtype, g_rand_int_range(rig->random, -3, 4)));
    return buffer;
}

uint64_t rig_small_input(Rig *rig, DpDType dtype, size_t count) {
    rig->next.tensors[rig->next.tensor_count] = small_numbers(rig, dtype, count);
    return rig->next.tensor_count++;
}

uint64_t rig_input(Rig *rig, DpDType dtype, const uint64_t *elements, size_t count) {
    uint64_t input = rig_small_input(rig, dtype, count);
    for (size_t i = 0; i < count; i++)
        scalar_store(dtype, rig->next.tensors[input].data, i, elements[i]);
    return input;
}

const Expr *rig_size(Rig *rig, int64_t value) {
    rig->next.sizes[rig->next.size_count] = value;
    return expr_symbol(rig->pool, rig->next.size_count++);
}

const Expr *rig_load(const Rig *rig, uint64_t input, const Expr *offset) {
    return expr_make(rig->pool, EXPR_LOAD, rig->next.tensors[input].dtype, input, 1, &offset);
}

void rig_add(Rig *rig, const char *label, Kernel kernel, size_t count) {
    Case *added = &rig->next;
    kernel.dtype = kernel.kind == STAGE_ELIMINATE ? DP_BOOL : kernel.body->dtype;
    kernel.tensor_count = added->tensor_count;
    kernel.size_count = added->size_count;
    while (kernel.extents[kernel.rank])
        kernel.rank++;
    added->kernel = kernel;
    added->tensors[0] = small_numbers(rig, kernel.dtype, count + MARGIN);
    g_snprintf(added->label, sizeof added->label, "%s (%s, case %u)", label,
               dp_dtype_name(kernel.dtype), rig->cases->len);
    g_array_append_val(rig->cases, *added);
    rig->next = (Case){.tensor_count = 1};
}

static uint64_t apply(ExprKind kind, DpDType dtype, uint64_t a, uint64_t b) {
    return scalar_apply(kind, dtype, dtype, (uint64_t[]){a, b, 0});
}

static uint64_t evaluate(Case *test, const Expr *expr);

static uint64_t evaluate_reduction(Case *test, const Expr *expr) {
    ExprKind combiner = (ExprKind)expr->value;
    int64_t extent = (int64_t)evaluate(test, expr->operands[1]);
    int64_t *index = &test->indices[expr->operands[0]->value];
    int64_t outer = *index;
    uint64_t total = expr_identity(expr->pool, combiner, expr->dtype)->value;
    for (*index = 0; *index < extent; ++*index)
        total = apply(combiner, expr->dtype, total, evaluate(test, expr->operands[2]));
    *index = outer;
    return total;
}

static uint64_t evaluate(Case *test, const Expr *expr) {
    switch (expr->kind) {
    case EXPR_CONSTANT: return expr->value;
    case EXPR_SYMBOL: return (uint64_t)test->sizes[expr->value];
    case EXPR_INDEX: return (uint64_t)test->indices[expr->value];
    case EXPR_FAULT: test->fault = (uint32_t)expr->value + 1; return 0;
    case EXPR_REDUCE: return evaluate_reduction(test, expr);
    case EXPR_WHEN:
        return evaluate(test, expr->operands[evaluate(test, expr->operands[0]) ? 1 : 2]);
    default: break;
    }
    uint64_t operands[3] = {0};
    for (int i = 0; i < expr->count; i++)
        operands[i] = evaluate(test, expr->operands[i]);
    if (expr->kind == EXPR_SELECT)
        return operands[operands[0] ? 1 : 2];
    if (expr->kind != EXPR_LOAD)
        return scalar_apply(expr->kind, expr->operands[0]->dtype, expr->dtype, operands);
    if (operands[0] >= test->tensors[expr->value].count)
        cr_assert_fail("%s reads out of bounds", test->label);
    return scalar_load(expr->dtype, test->tensors[expr->value].data, operands[0]);
}

static void interpret_elimination(Case *test, const int64_t *extents) {
    int64_t *at = test->indices;
    int64_t bits = test->kernel.body->dtype == DP_BOOL ? 1 : CONFLICT_BITS;
    for (at[0] = 0; at[0] < extents[0]; at[0]++) {
        uint8_t *flags = (uint8_t *)test->tensors[0].data + at[0] * extents[1];
        int64_t steps = (int64_t)evaluate(test, test->kernel.extra);
        int64_t end = 0; /* of the elements that eliminate */
        for (at[2] = 0; at[2] < extents[2]; at[2]++) {
            for (at[1] = 0; flags[at[2]] && at[1] * bits < end; at[1]++) {
                uint64_t word = evaluate(test, test->kernel.body);
                for (int64_t i = at[1] * bits; i < MIN((at[1] + 1) * bits, end); i++)
                    flags[at[2]] = flags[at[2]] && !(flags[i] && word >> i % bits & 1);
            }
            if (steps != 0) {
                steps -= flags[at[2]] != 0;
                end = at[2] + 1;
            }
        }
    }
}

/* Moves the loop variables to the next point in row-major order. */
static void advance(Case *test, const int64_t *extents) {
    for (int axis = test->kernel.rank - 1; axis >= 0 && ++test->indices[axis] == extents[axis];
         axis--)
        test->indices[axis] = 0;
}

/* Leaves the expected output in tensor 0. */
static void interpret(Case *test) {
    const Kernel *kernel = &test->kernel;
    void *output = test->tensors[0].data;
    int64_t extents[DP_MAX_RANK] = {0};
    int64_t points = 1;
    for (int axis = 0; axis < kernel->rank; axis++) {
        extents[axis] = (int64_t)evaluate(test, kernel->extents[axis]);
        points *= extents[axis];
    }
    if (kernel->kind == STAGE_ELIMINATE) {
        interpret_elimination(test, extents);
        return;
    }
    for (int64_t point = 0; point < points; point++, advance(test, extents)) {
        int64_t offset = kernel->extra ? (int64_t)evaluate(test, kernel->extra) : point;
        if (offset < 0)
            continue;
        uint64_t value = evaluate(test, kernel->body);
        if (kernel->kind == STAGE_SCAN && test->indices[kernel->rank - 1])
            value = apply(EXPR_ADD, kernel->dtype, value,
                          scalar_load(kernel->dtype, output, (size_t)offset - 1));
        scalar_store(kernel->dtype, output, (size_t)offset, value);
    }
}

static void compare(const Case *test, const void *actual) {
    const Buffer *expected = &test->tensors[0];
    DpDType dtype = expected->dtype;
    for (size_t i = 0; i < expected->count; i++) {
        uint64_t got = scalar_load(dtype, actual, i);
        uint64_t wanted = scalar_load(dtype, expected->data, i);
        if (got != wanted &&
            !(isnan(scalar_to_real(dtype, got)) && isnan(scalar_to_real(dtype, wanted)))) {
            cr_expect_fail("%s: element %zu is %#lx, not %#lx", test->label, i, got, wanted);
            return;
        }
    }
}

static Address upload(const Rig *rig, const void *data, size_t size) {
    Backend *backend = rig->processor->backend;
    Location place = {rig->processor,
                      backend->table->allocate(backend, MEMORY_DEVICE, MAX(size, 1), NULL)};
    cr_assert(place.address &&
              processor_copy(place, (Location){NULL, address_of(data)}, size, NULL));
    return place.address;
}

static void download_and_release(const Rig *rig, Address address, void *data, size_t size) {
    Backend *backend = rig->processor->backend;
    Processor *host = runtime_processor(rig->runtime, &HOST_DEVICE, NULL);
    cr_assert(!data || processor_copy((Location){host, address_of(data)},
                                      (Location){rig->processor, address}, size, NULL));
    backend->table->release(backend, MEMORY_DEVICE, address, MAX(size, 1));
}

static void run_case(const Rig *rig, const void *code, Case *test) {
    Backend *backend = rig->processor->backend;
    uint32_t *fault =
        address_pointer(backend->table->allocate(backend, MEMORY_PINNED, sizeof *fault, NULL));
    cr_assert_not_null(fault);
    *fault = 0;
    uint64_t arguments[1 + 2 * MAX_ARGUMENTS] = {address_of(fault)};
    for (uint32_t i = 0; i < test->tensor_count; i++)
        arguments[1 + i] = upload(rig, test->tensors[i].data, buffer_bytes(&test->tensors[i]));
    for (uint32_t i = 0; i < test->size_count; i++)
        arguments[1 + test->tensor_count + i] = (uint64_t)test->sizes[i];
    Launch launch = {code, test->index, (int64_t)evaluate(test, test->items),
                     .arguments = arguments};
    cr_assert(!launch.items || backend->table->launch(backend, &launch, NULL));
    cr_assert(processor_wait(rig->processor, NULL), "%s failed", test->label);

    void *actual = g_malloc(buffer_bytes(&test->tensors[0]));
    for (uint32_t i = 0; i < test->tensor_count; i++)
        download_and_release(rig, arguments[1 + i], i ? NULL : actual,
                             buffer_bytes(&test->tensors[i]));
    interpret(test);
    compare(test, actual);
    g_free(actual);
    cr_expect_eq(*fault, test->fault, "%s: the fault word is %u", test->label, *fault);
    backend->table->release(backend, MEMORY_PINNED, arguments[0], sizeof *fault);
}

static void run_cases(const Rig *rig, const DpExecutable *executable, DpDiagnostics *diagnostics) {
    Backend *backend = rig->processor->backend;
    void *code = backend->table->load(backend, executable, diagnostics);
    cr_assert_not_null(code, "%s", dp_diagnostics_to_text(diagnostics, DP_SEVERITY_ERROR, false));
    for (guint i = 0; i < rig->cases->len; i++)
        run_case(rig, code, &g_array_index(rig->cases, Case, i));
    backend->table->unload(backend, code);
}

/* Recent toolkits no longer assemble for the architecture that the PTX names. */
static void assemble(const char *ptx) {
    g_autofree char *path = NULL;
    close(g_file_open_tmp("devplan-XXXXXX.ptx", &path, NULL));
    cr_assert(g_file_set_contents(path, ptx, -1, NULL));
    const char *command[] = {"ptxas", "-arch=sm_90", "-O0", "-o", "/dev/null", path, NULL};
    g_autofree char *errors = NULL;
    int status = 0;
    cr_assert(g_spawn_sync(NULL, (char **)command, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL,
                           &errors, &status, NULL));
    g_unlink(path);
    cr_expect_eq(status, 0, "%s", errors);
}

static void rig_free(Rig *rig) {
    for (guint i = 0; i < rig->cases->len; i++)
        for (int k = 0; k < MAX_ARGUMENTS; k++)
            g_free(g_array_index(rig->cases, Case, i).tensors[k].data);
    g_array_unref(rig->cases);
    g_rand_free(rig->random);
    expr_pool_free(rig->pool);
    dp_runtime_free(rig->runtime);
    g_free(rig);
}

void rig_check(Rig *rig) {
    static const char *const CPU_TARGETS[RIG_PTXAS + 1] = {
        [RIG_OLDEST_CPU] = "x86-64", [RIG_NARROW_CPU] = "x86-64-v2"};
    CodegenOptions options = {.cpu_target = CPU_TARGETS[rig->target],
                              .emulation = rig->target == RIG_EMULATED};
    DpDiagnostics *diagnostics = dp_diagnostics_new();
    DpExecutable *executable = executable_new();
    Codegen *codegen = codegen_new(executable, &options, diagnostics);
    cr_assert_not_null(codegen);
    g_autoptr(KernelTable) table = kernel_table_new();
    for (guint i = 0; i < rig->cases->len; i++) {
        Case *test = &g_array_index(rig->cases, Case, i);
        test->index = kernel_table_add(table, &test->kernel, &rig->processor->device, test->label);
        test->items = kernel_table_at(table, test->index)->schedule.items;
    }
    codegen_add(codegen, table);
    cr_assert(codegen_finish(codegen, diagnostics), "%s",
              dp_diagnostics_to_text(diagnostics, DP_SEVERITY_ERROR, false));
    codegen_free(codegen);
    if (rig->target == RIG_PTXAS)
        assemble(executable->ptx);
    else
        run_cases(rig, executable, diagnostics);
    dp_executable_free(executable);
    dp_diagnostics_free(diagnostics);
    rig_free(rig);
}

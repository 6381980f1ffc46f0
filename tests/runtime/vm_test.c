#include "runtime/rig.h"
#include "runtime/vm/machine.h"

RIG_SUITE(vm);

/* Starts a main(x) whose result is a box, with s0 = x[0]. */
static void start_main(void) {
    reassemble();
    parameter("x", HOST, DP_INT32, DIMS(ANY));
    result(HOST, DP_INT32, DIMS(0, ANY));
    function("main", 1);
    EMIT(OP_READ, 0, 0, literal(0));
}

static void return_size(uint32_t size) {
    emit_box(0, size);
    EMIT(OP_RETURN, 0);
}

static void load_with(int32_t x) {
    load();
    dp_call_add_argument(rig.call, ints(INTS(x)));
}

static int64_t run_with(int32_t x) {
    load_with(x);
    return dp_tensor_dims(run())[1];
}

#define EXPECT_REFUSAL(...)                                                                        \
    do {                                                                                           \
        EMIT(OP_RETURN, 0);                                                                        \
        load_with(1);                                                                              \
        EXPECT_RUN_ERROR(__VA_ARGS__);                                                             \
        start_main();                                                                              \
    } while (0)

Test(vm, size_arithmetic) {
    static const struct {
        Opcode opcode;
        int64_t a, b, expected;
    } CASES[] = {
        {OP_ADD, 2, -5, -3},       {OP_SUBTRACT, 2, 5, -3},  {OP_MULTIPLY, -4, 5, -20},
        {OP_DIVIDE, -7, 2, -3},    {OP_DIVIDE, 7, 0, 0},     {OP_DIVIDE, 7, -1, -7},
        {OP_REMAINDER, -7, 2, -1}, {OP_REMAINDER, 7, 0, 7},  {OP_REMAINDER, INT64_MIN, -1, 0},
        {OP_MINIMUM, -1, 1, -1},   {OP_MAXIMUM, -1, 1, 1},   {OP_AND, 6, 3, 2},
        {OP_OR, 6, 3, 7},          {OP_XOR, 6, 3, 5},        {OP_EQUAL, 3, 3, 1},
        {OP_EQUAL, 3, 4, 0},       {OP_LESS, -1, 0, 1},      {OP_LESS, 3, 3, 0},
        {OP_LESS_EQUAL, 3, 3, 1},  {OP_LESS_EQUAL, 4, 3, 0},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        start_main();
        EMIT(CASES[i].opcode, 1, literal(CASES[i].a), literal(CASES[i].b));
        EMIT(OP_ADD, 1, 1, 0);
        return_size(1);
        cr_expect_eq(run_with(100) - 100, CASES[i].expected, "case %zu", i);
    }
}

Test(vm, size_overflow_is_an_error) {
    const Opcode opcodes[] = {OP_ADD, OP_MULTIPLY, OP_DIVIDE};
    start_main();
    for (size_t i = 0; i < G_N_ELEMENTS(opcodes); i++) {
        EMIT(opcodes[i], 1, literal(INT64_MIN), literal(-1));
        EXPECT_REFUSAL("size-overflow", opcode_name(opcodes[i]));
    }
    EMIT(OP_SUBTRACT, 1, literal(INT64_MIN), 0);
    EXPECT_REFUSAL("size-overflow", "subtract(-9223372036854775808, 1)");
}

Test(vm, select_and_jumps) {
    start_main();
    EMIT(OP_SELECT, 1, 0, literal(10), literal(20));
    uint32_t otherwise = jump_unless(0);
    EMIT(OP_ADD, 1, 1, literal(1));
    EMIT(OP_JUMP, 0);
    uint32_t end = executable_function(rig.executable, 0)->code->len - 1;
    land(otherwise);
    EMIT(OP_ADD, 1, 1, literal(2));
    land(end);
    return_size(1);
    cr_expect_eq(run_with(-3), 11);
    cr_expect_eq(run_with(0), 22);
}

Test(vm, check_fills_in_its_message) {
    start_main();
    EMIT(OP_EQUAL, 1, 0, literal(4));
    EMIT(OP_CHECK, 1, message("add needs {} rows, not {} (100%s)"), literal(4), 0);
    return_size(0);
    cr_expect_eq(run_with(4), 4);
    load_with(-2);
    EXPECT_RUN_ERROR("shape-mismatch", "add needs 4 rows, not -2 (100%s)");
}

Test(vm, reshape_shares_memory_and_checks_the_count) {
    parameter("x", HOST, DP_INT32, DIMS(ANY));
    result(HOST, DP_INT32, DIMS(2, 2));
    function("main", 1);
    EMIT(OP_RESHAPE, 0, 0, literal(2), literal(2));
    EMIT(OP_RETURN, 0);
    load();
    DpTensor *x = ints(INTS(1, 2, 3, 4));
    dp_call_set_argument(rig.call, "x", x);
    cr_expect_eq(dp_tensor_data(run()), dp_tensor_data(x));
    dp_call_set_argument(rig.call, "x", ints(INTS(1, 2, 3)));
    EXPECT_RUN_ERROR("shape-mismatch", "Tensor[(3), int32] cannot have the shape (2, 2)");
}

Test(vm, tensors_stay_inside_their_storage) {
    static const struct {
        int64_t offset, length;
        const char *code, *text;
    } CASES[] = {
        {256, 65, "bad-executable", "260 bytes at offset 256 of a storage of 512"},
        {-256, 1, "bad-executable", "offset -256"},
        {768, 0, "bad-executable", "offset 768"},
        {4, 1, "bad-executable", "no multiple of 256"},
        {0, -1, "shape-mismatch", "shape (-1)"},
        {0, INT64_MAX, "shape-mismatch", "cannot have the shape"},
    };
    start_main();
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        EMIT(OP_ALLOC_STORAGE, 1, HOST, literal(512));
        EMIT(OP_ALLOC_TENSOR, 1, 1, literal(CASES[i].offset), DP_INT32, literal(CASES[i].length));
        EXPECT_REFUSAL(CASES[i].code, CASES[i].text);
    }
    EMIT(OP_ALLOC_STORAGE, 1, HOST, literal(-8));
    EXPECT_REFUSAL("shape-mismatch", "-8 bytes");
}

Test(vm, misused_registers_are_errors) {
    start_main();
    EMIT(OP_RELEASE, 3, 0, 0);
    EXPECT_REFUSAL("bad-executable", "`return` at 8 in @main reads r0, which is empty");
    EMIT(OP_RECORD, 1, 0, 0, 5);
    EXPECT_REFUSAL("bad-executable", "r5, which is empty");
    EMIT(OP_FIELD, 1, 0, 0);
    EXPECT_REFUSAL("bad-executable", "needs a record in r0, which holds a tensor");
    EMIT(OP_APPLY, 1, 0);
    EXPECT_REFUSAL("bad-executable", "needs a closure");
    EMIT(OP_CELL_WRITE, 0, 0);
    EXPECT_REFUSAL("bad-executable", "needs a cell");
    EMIT(OP_RECORD, 1, 0, 0);
    EMIT(OP_FIELD, 1, 1, 1);
    EXPECT_REFUSAL("bad-executable", "field 1 of a record of 1");
    EMIT(OP_DIM, 1, 0, 1);
    EXPECT_REFUSAL("bad-executable", "axis 1");
    EMIT(OP_READ, 1, 0, literal(-1));
    EXPECT_REFUSAL("shape-mismatch", "no element -1");
    EMIT(OP_CELL, 1, 0);
    EMIT(OP_RECORD, 1, 0, 0, 1, 0);
    EMIT(OP_COPY, 1, 1, HOST, device("cuda:0"));
    EXPECT_REFUSAL("bad-executable", "cannot copy a cell");
    EXPECT_REFUSAL("bad-executable", "result 0 is not what its signature says");
}

Test(vm, nothing_is_copied_unasked) {
    start_main();
    emit_add(1, 0, 1, device("cuda:0"), add_kernel());
    EXPECT_REFUSAL("bad-executable", "`launch`",
                   "needs a tensor on cuda:0, and was given one on cpu");
    EMIT(OP_COPY, 1, 0, device("cuda:0"), HOST);
    EXPECT_REFUSAL("bad-executable", "`copy`", "on cuda:0");
    EMIT(OP_COPY, 1, 0, HOST, device("cuda:0"));
    EMIT(OP_READ, 1, 1, literal(0));
    EXPECT_REFUSAL("bad-executable", "`read`", "r1 is on cuda:0");
    EMIT(OP_COPY, 1, 0, HOST, device("cuda:0"));
    emit_add(1, 1, 1, device("cuda:1"), add_kernel());
    EXPECT_REFUSAL("bad-executable", "on cuda:1, and was given one on cuda:0");
}

Test(vm, nested_tuples_are_copied_and_flattened) {
    DeviceId gpu = device("cuda:0");
    for (int64_t length = 1; length <= 3; length++)
        result(gpu, DP_INT32, DIMS(length));
    function("main", 0);
    EMIT(OP_CONSTANT, 0, constant(HOST, INTS(1)));
    EMIT(OP_CONSTANT, 1, constant(HOST, INTS(2, 2)));
    EMIT(OP_CONSTANT, 2, constant(HOST, INTS(3, 3, 3)));
    EMIT(OP_RECORD, 3, 0);
    EMIT(OP_RECORD, 0, 0, 0, 3, 1);
    EMIT(OP_RECORD, 0, 0, 0, 2);
    EMIT(OP_COPY, 0, 0, HOST, gpu);
    EMIT(OP_RETURN, 0);
    load();
    expect_ints(run(), INTS(1));
    expect_ints(keep(dp_call_result(rig.call, 1)), INTS(2, 2));
    expect_ints(keep(dp_call_result(rig.call, 2)), INTS(3, 3, 3));
    cr_expect_null(dp_call_result(rig.call, 3));
    cr_expect_eq(dp_call_copy_count(rig.call, "cpu", "cuda"), 3);
    cr_expect_eq(dp_call_copy_count(rig.call, "cuda:0", NULL), 0);
    g_autofree char *json = dp_call_stats_to_json(rig.call);
    cr_expect_str_eq(json, "{\"version\": 1, "
                           "\"copies\": [{\"from\": \"cpu\", \"to\": \"cuda:0\", \"count\": 3, "
                           "\"bytes\": 24}], \"launches\": {}, \"syncs\": 1, "
                           "\"graphs\": {\"replays\": 0, \"recordings\": 0, \"updates\": 0}, "
                           "\"allocations\": {\"cuda:0\": 3, \"cpu\": 0}, "
                           "\"peak_bytes\": {\"cuda:0\": 768, \"cpu\": 768}, "
                           "\"reserved_bytes\": {\"cuda:0\": 768, \"cpu\": 16778752}}");
}

/* Starts a function whose r0 is a box that counts down, and which returns r1 at zero. */
static void start_countdown(const char *name, uint32_t parameter_count) {
    function(name, parameter_count);
    EMIT(OP_DIM, 0, 0, 1);
    EMIT(OP_EQUAL, 1, 0, literal(0));
    uint32_t more = jump_unless(1);
    EMIT(OP_RETURN, 1);
    land(more);
    EMIT(OP_SUBTRACT, 0, 0, literal(1));
    EMIT(OP_RESHAPE, 0, 0, literal(0), 0);
}

Test(vm, tail_calls_have_no_depth) {
    start_main();
    emit_box(0, 0);
    EMIT(OP_TAIL_CALL, 1, 0, 0);
    start_countdown("loop", 2);
    EMIT(OP_TAIL_CALL, 1, 0, 1);
    cr_expect_eq(run_with(MAX_CALL_DEPTH + 1), MAX_CALL_DEPTH + 1);
}

Test(vm, long_lists_are_built_copied_and_freed_without_recursion) {
    enum { LENGTH = 300000, NIL = 5, CONS = 6 };
    start_main();
    emit_box(0, 0);
    EMIT(OP_RECORD, 1, NIL);
    EMIT(OP_CALL, 1, 1, 0, 1);
    EMIT(OP_COPY, 1, 1, HOST, device("cpu:1"));
    EMIT(OP_FIELD, 1, 1, 1);
    EMIT(OP_TAG, 1, 1);
    EMIT(OP_FIELD, 1, 1, 0);
    EMIT(OP_DIM, 2, 1, 1);
    EMIT(OP_ADD, 1, 1, 2);
    return_size(1);
    start_countdown("build", 2);
    EMIT(OP_CALL, 1, 1, 0, 1);
    EMIT(OP_RECORD, 1, CONS, 0, 1);
    EMIT(OP_RETURN, 1);
    cr_expect_eq(run_with(LENGTH), CONS + LENGTH - 2);
    cr_expect_eq(dp_call_copy_count(rig.call, "cpu", "cpu:1"), LENGTH);
}

Test(vm, endless_recursion_is_an_error) {
    start_main();
    EMIT(OP_CALL, 0, 0, 0);
    EXPECT_REFUSAL("recursion-limit", "@main", "inside 4000000 others");
}

Test(vm, a_call_stays_cancelled_until_it_is_told_otherwise) {
    start_main();
    return_size(0);
    load_with(7);
    dp_call_set_cancelled(rig.call, true);
    EXPECT_RUN_ERROR("cancelled", "@main");
    EXPECT_RUN_ERROR("cancelled", "@main");
    dp_call_set_cancelled(rig.call, false);
    cr_expect_eq(dp_tensor_dims(run())[1], 7);
}

Test(vm, a_closure_gets_its_captures_and_itself) {
    start_main();
    emit_box(0, 0);
    emit_box(1, literal(77));
    EMIT(OP_CLOSURE, 2, 1, 1);
    EMIT(OP_APPLY, 3, 2, 0);
    EMIT(OP_CLOSURE, 2, 2, 3);
    EMIT(OP_TAIL_APPLY, 2);
    start_countdown("again", 3);
    EMIT(OP_TAIL_APPLY, 2, 0);
    function("captured", 1);
    EMIT(OP_RETURN, 0);
    cr_expect_eq(run_with(10), 77);

    start_main();
    EMIT(OP_CLOSURE, 1, 1);
    EMIT(OP_TAIL_APPLY, 1, 0);
    function("three", 3);
    EXPECT_REFUSAL("bad-executable", "gives @three too few arguments");
}

Test(vm, cells_hold_their_latest_value_and_cycles_are_freed) {
    start_main();
    emit_box(1, literal(1));
    EMIT(OP_CELL, 2, 1);
    EMIT(OP_CELL, 3, 2);
    EMIT(OP_CELL, 4, 3);
    EMIT(OP_RECORD, 5, 0, 0, 4);
    EMIT(OP_CELL_WRITE, 3, 5);
    emit_box(1, 0);
    EMIT(OP_CELL_WRITE, 2, 1);
    EMIT(OP_CELL_READ, 6, 2);
    EMIT(OP_RETURN, 6);
    load();
    DpTensor *x = ints(INTS(9));
    dp_call_add_argument(rig.call, x);
    cr_expect_eq(dp_tensor_dims(run())[1], 9);
    dp_call_clear_arguments(rig.call);
    cr_expect_eq(x->value->object.references, 1, "the cycle still holds the argument");
}

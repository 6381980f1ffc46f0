/* Every operator, compiled and run on small tensors, with known sizes and with unknown ones. */
#include "common/held_device.h"
#include "common/programs.h"
#include "ir/ops/operator.h"
#include "lower/operator_cases.h"

enum { MOST_INPUTS = 4 };

static void append_parameter(GString *text, size_t number, const DpTensor *tensor, bool unknown) {
    int64_t dims[DP_MAX_RANK];
    for (size_t axis = 0; axis < dp_tensor_rank(tensor); axis++)
        dims[axis] = unknown ? DP_UNKNOWN_SIZE : dp_tensor_dims(tensor)[axis];
    g_string_append_printf(text, "%s%%%c: ", number ? ", " : "", (char)('a' + number));
    tensor_type_append(text, dp_tensor_dtype(tensor), dp_tensor_rank(tensor), dims);
}

/* Compiles a case into `fixture`, and returns whether it then ran. */
static bool try_case(const OperatorCase *test, Hardware hardware, bool unknown_sizes,
                     Fixture *fixture) {
    static const char FIXED[] = "fixed ";
    g_auto(GStrv) inputs = g_strsplit(test->inputs, "; ", MOST_INPUTS);
    g_autoptr(GString) text = g_string_new("#[version = \"0.0.5\"]\ndef @main(");
    DpTensor *arguments[MOST_INPUTS];
    size_t count = 0;
    for (; inputs[count]; count++) {
        bool fixed = g_str_has_prefix(inputs[count], FIXED);
        arguments[count] = test_tensor(inputs[count] + (fixed ? strlen(FIXED) : 0));
        append_parameter(text, count, arguments[count], unknown_sizes && !fixed);
    }
    g_string_append_printf(text, ") {\n  %s\n}\n", test->body);
    cr_log_info("%s", text->str);
    *fixture = fixture_new(text->str, hardware);
    return fixture_try(fixture, arguments, count);
}

static void check_result(const OperatorCase *test, Hardware hardware, bool unknown_sizes) {
    g_auto(Fixture) fixture = {0};
    ASSERT_OK(try_case(test, hardware, unknown_sizes, &fixture), fixture.diagnostics);
    g_auto(GStrv) expected = g_strsplit(test->expected, "; ", -1);
    for (size_t i = 0; expected[i]; i++)
        fixture_expect(&fixture, i, expected[i]);
    cr_assert_null(dp_call_result(fixture.call, g_strv_length(expected)));
}

static void check_results(Hardware hardware) {
    for (const OperatorCase *test = OPERATOR_CASES; test->body; test++) {
        check_result(test, hardware, false);
        check_result(test, hardware, true);
    }
}

static void check_failures(Hardware hardware) {
    for (const OperatorCase *test = OPERATOR_FAILURES; test->body; test++) {
        g_auto(Fixture) fixture = {0};
        cr_assert_not(try_case(test, hardware, true, &fixture), "%s ran", test->body);
        const char *message = dp_diagnostic_message(dp_diagnostics_get(fixture.diagnostics, 0));
        ASSERT_CONTAINS(message, test->expected);
        ASSERT_CONTAINS(message, "test.relay:3");
    }
}

Test(operators, each_has_a_case) {
    const Operator *op;
    for (size_t index = 0; (op = operator_at(index)); index++) {
        g_autofree char *opening = g_strconcat(op->name, "(", NULL);
        bool found = false;
        for (const OperatorCase *test = OPERATOR_CASES; test->body; test++)
            found |= g_str_has_prefix(test->body, opening);
        cr_expect(found, "%s has no case", op->name);
    }
}

Test(operators, give_their_results_on_cpu) {
    check_results(ON_CPU);
}

Test(operators, give_their_results_on_the_emulated_device) {
    check_results(ON_EMULATED);
}

Test(operators, give_their_results_on_gpu) {
    test_require_gpu();
    DpRuntime *holder = test_hold_device(ON_GPU);
    check_results(ON_GPU);
    dp_runtime_free(holder);
}

Test(operators, refuse_bad_arguments_on_cpu) {
    check_failures(ON_CPU);
}

Test(operators, refuse_bad_arguments_on_the_emulated_device) {
    check_failures(ON_EMULATED);
}

Test(operators, refuse_bad_arguments_on_gpu) {
    test_require_gpu();
    check_failures(ON_GPU);
}

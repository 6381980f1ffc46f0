#include "onnx/tables.h"

#include "common/held_device.h"

enum { MOST_INPUTS = 5 };

static const char FIXED[] = "fixed ";

typedef enum { KNOWN_SIZES, UNKNOWN_SIZES, WITH_CONSTANTS } Form;

static void append_input(GString *text, char name, const DpTensor *input, bool unknown_sizes) {
    g_string_append_printf(text, "input %c %s", name, dp_dtype_name(dp_tensor_dtype(input)));
    for (size_t axis = 0; axis < dp_tensor_rank(input); axis++) {
        if (unknown_sizes)
            g_string_append(text, " ?");
        else
            g_string_append_printf(text, " %" G_GINT64_FORMAT, dp_tensor_dims(input)[axis]);
    }
    g_string_append(text, "; ");
}

/* Compiles a case into `fixture`, and returns whether it then ran. */
static bool try_case(const Case *test, Hardware hardware, Form form, Fixture *fixture) {
    g_auto(GStrv) inputs = g_strsplit(test->inputs, "; ", MOST_INPUTS);
    g_autoptr(GString) text = g_string_new(NULL);
    DpTensor *arguments[MOST_INPUTS];
    size_t count = 0;
    for (size_t i = 0; inputs[i]; i++) {
        bool fixed = g_str_has_prefix(inputs[i], FIXED);
        const char *tensor = inputs[i] + (fixed ? strlen(FIXED) : 0);
        char name = (char)('a' + i);
        if (fixed && form == WITH_CONSTANTS)
            g_string_append_printf(text, "constant %c <%s>; ", name, tensor);
        else
            append_input(text, name, arguments[count++] = test_tensor(tensor),
                         form != KNOWN_SIZES && !fixed);
    }
    g_string_append_printf(text, "%s output y;", test->statements);
    cr_log_info("%s", text->str);
    *fixture = model_fixture(text->str, hardware);
    return fixture_try(fixture, arguments, count);
}

static void check_results(const Case *cases, size_t count, Hardware hardware) {
    for (const Case *test = cases; test < cases + count; test++) {
        Form last = strstr(test->inputs, FIXED) ? WITH_CONSTANTS : UNKNOWN_SIZES;
        for (Form form = KNOWN_SIZES; form <= last; form++) {
            g_auto(Fixture) fixture = {0};
            ASSERT_OK(try_case(test, hardware, form, &fixture), fixture.diagnostics);
            fixture_expect(&fixture, 0, test->expected);
        }
    }
}

static void check_failures(const Case *cases, size_t count, Hardware hardware) {
    for (const Case *test = cases; test < cases + count; test++) {
        g_auto(Fixture) fixture = {0};
        cr_assert_not(try_case(test, hardware, UNKNOWN_SIZES, &fixture), "%s ran",
                      test->statements);
        const char *message = dp_diagnostic_message(dp_diagnostics_get(fixture.diagnostics, 0));
        ASSERT_CONTAINS(message, test->expected);
        ASSERT_CONTAINS(message, "culprit");
    }
}

void check_table(const Table *table, Hardware hardware) {
    DpRuntime *holder = test_hold_device(hardware);
    check_results(table->results, table->result_count, hardware);
    check_failures(table->failures, table->failure_count, hardware);
    dp_runtime_free(holder);
}

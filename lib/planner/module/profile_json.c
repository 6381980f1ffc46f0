/* A profile as a file. */
#include "planner/module/profile.h"
#include "support/diagnostics.h"
#include "support/encoding.h"
#include "support/file.h"
#include "support/json.h"
#include "support/versions.h"

#include <math.h>

/* A profile without `operators`, `times` and the newer figures is saved as version 1. */
enum { PROFILE_VERSION = 2, FIRST_NEWER_FIGURE = COST_HALF_MATMUL };

/* A GTraverseFunc, for an object that has been opened. */
static gboolean append_time(gpointer name, gpointer time, gpointer data) {
    GString *out = data;
    text_append_json_after(out, out->str[out->len - 1] == '{' ? "" : ", ", name);
    g_string_append_printf(out, ": %s", text_of_real(*(const double *)time, false).text);
    return FALSE;
}

static void append_entry(GString *out, const ParameterEntry *entry) {
    text_append_json(out, device_name(&entry->device).text);
    g_string_append(out, ": {");
    const char *separator = "";
    for (CostParameter parameter = 0; parameter < COST_PARAMETER_COUNT; parameter++) {
        if (isnan(entry->parameters.of[parameter]))
            continue;
        g_string_append_printf(out, "%s\n      \"%s\": %s", separator,
                               cost_parameter_name(parameter),
                               text_of_real(entry->parameters.of[parameter], false).text);
        separator = ",";
    }
    if (entry->operators) {
        g_string_append_printf(out, "%s\n      \"operators\": [", separator);
        for (guint i = 0; i < entry->operators->len; i++)
            text_append_json_after(out, i ? ", " : "", entry->operators->pdata[i]);
        g_string_append_c(out, ']');
        separator = ",";
    }
    if (entry->times) {
        g_string_append_printf(out, "%s\n      \"times\": {", separator);
        g_tree_foreach(entry->times, append_time, out);
        g_string_append_c(out, '}');
    }
    g_string_append(out, "\n    }");
}

static int least_version(const DpCosts *costs) {
    for (uint32_t i = 0; i < costs->entries->len; i++) {
        const ParameterEntry *entry = &g_array_index(costs->entries, ParameterEntry, i);
        if (entry->operators || entry->times)
            return PROFILE_VERSION;
        for (int figure = FIRST_NEWER_FIGURE; figure < COST_PARAMETER_COUNT; figure++)
            if (!isnan(entry->parameters.of[figure]))
                return PROFILE_VERSION;
    }
    return 1;
}

static void append_link(GString *out, const LinkEntry *link) {
    g_string_append(out, "{\"from\": ");
    text_append_json(out, device_name(&link->from).text);
    g_string_append(out, ", \"to\": ");
    text_append_json(out, device_name(&link->to).text);
    g_string_append_printf(out, ", \"latency\": %s, \"per_byte\": %s}",
                           text_of_real(link->transfer.latency, false).text,
                           text_of_real(link->transfer.per_byte, false).text);
}

bool dp_costs_save(const DpCosts *costs, const char *path, DpDiagnostics *diagnostics) {
    g_autoptr(GString) out = g_string_new(NULL);
    g_string_printf(out, "{\n  \"version\": %d,\n  \"devices\": {", least_version(costs));
    for (uint32_t i = 0; i < costs->entries->len; i++) {
        g_string_append(out, i ? ",\n    " : "\n    ");
        append_entry(out, &g_array_index(costs->entries, ParameterEntry, i));
    }
    g_string_append(out, "\n  },\n  \"links\": [");
    for (uint32_t i = 0; i < costs->links->len; i++) {
        g_string_append(out, i ? ",\n    " : "\n    ");
        append_link(out, &g_array_index(costs->links, LinkEntry, i));
    }
    g_string_append(out, "\n  ]\n}\n");
    return dp_file_write(path, out->str, out->len, diagnostics);
}

static bool refuse(const char *reason, DpDiagnostics *diagnostics) {
    diagnostics_error(diagnostics, "bad-costs", "%s", reason);
    return false;
}

static double number_or_nan(const json_t *value) {
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static bool read_operators(DpCosts *costs, const char *device, const json_t *names,
                           DpDiagnostics *diagnostics) {
    if (!json_array_size(names))
        return refuse("`operators` must be a list of at least one name", diagnostics);
    for (size_t i = 0; i < json_array_size(names); i++)
        if (!dp_costs_add_operator(costs, device, json_string_value(json_array_get(names, i)),
                                   diagnostics))
            return false;
    return true;
}

static bool read_times(DpCosts *costs, const char *device, json_t *times,
                       DpDiagnostics *diagnostics) {
    if (!json_is_object(times))
        return refuse("`times` must be an object, with a key for each operator", diagnostics);
    const char *name = NULL;
    json_t *time = NULL;
    json_object_foreach(times, name, time) {
        if (!dp_costs_set_time(costs, device, name, number_or_nan(time), diagnostics))
            return false;
    }
    return true;
}

static bool read_member(DpCosts *costs, const char *device, const char *key, json_t *value,
                        DpDiagnostics *diagnostics) {
    if (g_str_equal(key, "operators"))
        return read_operators(costs, device, value, diagnostics);
    if (g_str_equal(key, "times"))
        return read_times(costs, device, value, diagnostics);
    return dp_costs_set_figure(costs, device, key, number_or_nan(value), diagnostics);
}

static bool read_devices(DpCosts *costs, json_t *devices, DpDiagnostics *diagnostics) {
    if (devices && !json_is_object(devices))
        return refuse("`devices` must be an object, with a key for each device", diagnostics);
    const char *device = NULL, *parameter = NULL;
    json_t *parameters = NULL, *value = NULL;
    json_object_foreach(devices, device, parameters) {
        if (!json_is_object(parameters))
            return refuse("each device must be an object of figures", diagnostics);
        json_object_foreach(parameters, parameter, value) {
            if (!read_member(costs, device, parameter, value, diagnostics))
                return false;
        }
    }
    return true;
}

static bool read_links(DpCosts *costs, json_t *links, DpDiagnostics *diagnostics) {
    if (links && !json_is_array(links))
        return refuse("`links` must be a list", diagnostics);
    for (size_t i = 0; i < json_array_size(links); i++) {
        const char *from = NULL, *to = NULL;
        TransferCost transfer = {0};
        if (json_unpack(json_array_get(links, i), "{s:s, s:s, s:F, s:F !}", "from", &from, "to",
                        &to, "latency", &transfer.latency, "per_byte", &transfer.per_byte) != 0)
            return refuse("each link must have just the names `from` and `to`, and the numbers "
                          "`latency` and `per_byte`",
                          diagnostics);
        if (!dp_costs_set_link(costs, from, to, transfer.latency, transfer.per_byte, diagnostics))
            return false;
    }
    return true;
}

static bool read_profile(DpCosts *costs, json_t *root, DpDiagnostics *diagnostics) {
    json_t *version = json_object_get(root, "version");
    json_t *devices = json_object_get(root, "devices");
    json_t *links = json_object_get(root, "links");
    if (json_number_value(version) != 1 && json_number_value(version) != PROFILE_VERSION)
        return refuse("its `version` must be 1 or 2", diagnostics);
    if (json_object_size(root) != 1U + (devices != NULL) + (links != NULL))
        return refuse("its only keys may be `version`, `devices` and `links`", diagnostics);
    return read_devices(costs, devices, diagnostics) && read_links(costs, links, diagnostics);
}

static bool refuse_syntax(const json_error_t *error, DpDiagnostics *diagnostics) {
    DpDiagnostic *refusal =
        diagnostics_error(diagnostics, "bad-costs", "line %d: %s", error->line, error->text);
    if (json_advice(error))
        diagnostic_set_help(refusal, "%s", json_advice(error));
    return false;
}

DpCosts *dp_costs_load(const char *path, DpDiagnostics *diagnostics) {
    enum { LONGEST_PROFILE = 16 << 20 };
    size_t length = 0;
    char *bytes = file_read_at_most(path, LONGEST_PROFILE, &length, diagnostics);
    g_autofree char *text =
        bytes ? encoding_to_utf8(path, bytes, &length, LONGEST_PROFILE, diagnostics) : NULL;
    if (!text)
        return NULL;
    json_error_t error;
    json_auto_t *root = json_read(text, length, JSON_REJECT_DUPLICATES, &error);
    json_int_t version = json_integer_value(json_object_get(root, "version"));
    if (!version_is_known(path, (uint64_t)MAX(version, 0), PROFILE_VERSION, diagnostics))
        return NULL;
    g_autoptr(DpCosts) costs = dp_costs_new();
    DpDiagnostics *causes = dp_diagnostics_new();
    if (root ? !read_profile(costs, root, causes) : !refuse_syntax(&error, causes)) {
        const DpDiagnostic *cause = dp_diagnostics_get(causes, 0);
        diagnostic_set_help(
            diagnostics_error(diagnostics, "bad-costs", "%s is not a cost profile: %s", path,
                              cause->message),
            "%s", cause->help ? cause->help : "make one with `devplan calibrate -o PROFILE.json`");
        g_clear_pointer(&costs, dp_costs_free);
    }
    dp_diagnostics_free(causes);
    return g_steal_pointer(&costs);
}

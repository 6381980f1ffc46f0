/* A profile holds only what was set. A question takes the most specific answer, or the default. */
#include "planner/module/profile.h"

#include "support/diagnostics.h"

#include <math.h>
#include <string.h>

/* Parameters within these keep every time finite. */
static const double LEAST_RATE = 1e-6;
static const double MOST = 1e15;

static const struct {
    const char *name;
    bool may_be_zero; /* unlike a rate */
    double host, accelerator;
} PARAMETERS[COST_PARAMETER_COUNT] = {
    [COST_LAUNCH] = {"launch_us", true, 0.1, 1.5},
    [COST_FORK] = {"fork_us", true, 5, 0},
    [COST_WAKE] = {"wake_us", true, 1, 0},
    [COST_THREADS] = {"threads", false, 14, 100000},
    [COST_MEMORY] = {"memory_gb_per_s", false, 120, 2600},
    [COST_CACHE] = {"cache_gb_per_s", false, 1100, 30000},
    [COST_CACHE_SIZE] = {"cache_mb", false, 30, 40},
    [COST_ARITHMETIC] = {"arithmetic_gops", false, 900, 17500},
    [COST_MATMUL] = {"matmul_gflops", false, 1200, 50000},
    [COST_MATMUL_CALL] = {"matmul_call_us", true, 2.3, 3.3},
    [COST_MATMUL_RAMP] = {"matmul_ramp_us", true, 0.4, 2.4},
    [COST_SMALL_MATMUL] = {"small_matmul_gflops", false, 50, 160},
    [COST_CONVOLUTION] = {"convolution_gflops", false, 2300, 20000},
    [COST_CONVOLUTION_CALL] = {"convolution_call_us", true, 0.3, 1.2},
    [COST_CONVOLUTION_RAMP] = {"convolution_ramp_us", true, 70, 10},
    [COST_CONVOLUTION_OUTPUT] = {"convolution_output_taps", true, 360, 30},
    [COST_SMALL_CONVOLUTION] = {"small_convolution_gflops", false, 28, 95},
    [COST_STEP] = {"step_us", true, 0, 0.02},
    [COST_ELIMINATION] = {"elimination_us", true, 0.007, 2.2},
    [COST_HANDOVER] = {"handover_us", true, 0, 5},
    [COST_HALF_MATMUL] = {"half_matmul_gflops", false, 1200, 800000},
    [COST_PINNED] = {"pinned_gb_per_s", false, 55, 55},
    [COST_PINNED_AND_HOST] = {"pinned_and_host_gb_per_s", false, 149, 149},
};

/* Tensors are pageable, so the host moves them through pinned memory, far below the bus's rate. */
static const TransferCost UPLOAD = {2.5, 1.2e-4};
static const TransferCost DOWNLOAD = {13, 7.5e-5};
static const TransferCost BETWEEN_CARDS = {10, 2e-5};
static const TransferCost WITHIN_HOST = {0.1, 2.5e-5};

static void entry_clear(gpointer data) {
    ParameterEntry *entry = data;
    g_clear_pointer(&entry->operators, g_ptr_array_unref);
    g_clear_pointer(&entry->times, g_tree_unref);
}

static void add_operator(ParameterEntry *entry, const char *pattern) {
    if (!entry->operators)
        entry->operators = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(entry->operators, g_strdup(pattern));
}

static gint compare_names(gconstpointer a, gconstpointer b, gpointer data G_GNUC_UNUSED) {
    return strcmp(a, b);
}

/* A GTraverseFunc. */
static gboolean set_time(gpointer name, gpointer time, gpointer data) {
    ParameterEntry *entry = data;
    if (!entry->times)
        entry->times = g_tree_new_full(compare_names, NULL, g_free, g_free);
    g_tree_replace(entry->times, g_strdup(name), g_memdup2(time, sizeof(double)));
    return FALSE;
}

static ParameterEntry entry_copy(const ParameterEntry *entry) {
    ParameterEntry copy = {.device = entry->device, .parameters = entry->parameters};
    for (guint i = 0; entry->operators && i < entry->operators->len; i++)
        add_operator(&copy, entry->operators->pdata[i]);
    if (entry->times)
        g_tree_foreach(entry->times, set_time, &copy);
    return copy;
}

DpCosts *dp_costs_new(void) {
    DpCosts *costs = g_new(DpCosts, 1);
    *costs = (DpCosts){g_array_new(FALSE, FALSE, sizeof(ParameterEntry)),
                       g_array_new(FALSE, FALSE, sizeof(LinkEntry))};
    g_array_set_clear_func(costs->entries, entry_clear);
    return costs;
}

DpCosts *costs_copy(const DpCosts *costs) {
    DpCosts *copy = dp_costs_new();
    if (!costs)
        return copy;
    for (uint32_t i = 0; i < costs->entries->len; i++) {
        ParameterEntry entry = entry_copy(&g_array_index(costs->entries, ParameterEntry, i));
        g_array_append_val(copy->entries, entry);
    }
    g_array_append_vals(copy->links, costs->links->data, costs->links->len);
    return copy;
}

void dp_costs_free(DpCosts *costs) {
    if (!costs)
        return;
    g_array_unref(costs->entries);
    g_array_unref(costs->links);
    g_free(costs);
}

/* How many of its parts `pattern` states, or a negative number if `device` is not one of its. */
static int closeness(const Device *pattern, const Device *device) {
    if (!device_matches(pattern, device))
        return -2 * DEVICE_PART_COUNT;
    int stated = 0;
    for (DevicePart part = 0; part < DEVICE_PART_COUNT; part++)
        stated += device_states(pattern, part);
    return stated;
}

static double default_of(CostParameter parameter, bool of_host) {
    return of_host ? PARAMETERS[parameter].host : PARAMETERS[parameter].accelerator;
}

/* A device that is slow in float32 is not taken to have an H100's rate in 16 bits. */
static double unset_value(const CostParameters *earlier, CostParameter parameter) {
    G_STATIC_ASSERT(COST_MATMUL < COST_HALF_MATMUL);
    double value = default_of(parameter, earlier->of_host);
    if (parameter != COST_HALF_MATMUL)
        return value;
    return value * earlier->of[COST_MATMUL] / default_of(COST_MATMUL, earlier->of_host);
}

CostParameters costs_parameters(const DpCosts *costs, const Device *device) {
    CostParameters parameters = {.of_host = device->kind == DEVICE_CPU};
    for (CostParameter parameter = 0; parameter < COST_PARAMETER_COUNT; parameter++) {
        parameters.of[parameter] = unset_value(&parameters, parameter);
        int best = -1;
        for (uint32_t i = 0; costs && i < costs->entries->len; i++) {
            const ParameterEntry *entry = &g_array_index(costs->entries, ParameterEntry, i);
            if (!isnan(entry->parameters.of[parameter]) &&
                closeness(&entry->device, device) > best) {
                best = closeness(&entry->device, device);
                parameters.of[parameter] = entry->parameters.of[parameter];
            }
        }
    }
    return parameters;
}

TransferCost costs_link(const DpCosts *costs, const Device *from, const Device *to) {
    TransferCost transfer = to->kind == DEVICE_CPU ? DOWNLOAD : BETWEEN_CARDS;
    if (from->kind == DEVICE_CPU)
        transfer = to->kind == DEVICE_CPU ? WITHIN_HOST : UPLOAD;
    int best = -1;
    for (uint32_t i = 0; costs && i < costs->links->len; i++) {
        const LinkEntry *link = &g_array_index(costs->links, LinkEntry, i);
        int both = closeness(&link->from, from) + closeness(&link->to, to);
        if (both > best) {
            best = both;
            transfer = link->transfer;
        }
    }
    return transfer;
}

bool costs_support(const DpCosts *costs, const Device *device, const char *op) {
    const GPtrArray *patterns = NULL;
    int best = -1;
    for (uint32_t i = 0; costs && i < costs->entries->len; i++) {
        const ParameterEntry *entry = &g_array_index(costs->entries, ParameterEntry, i);
        if (entry->operators && closeness(&entry->device, device) > best) {
            best = closeness(&entry->device, device);
            patterns = entry->operators;
        }
    }
    for (guint i = 0; patterns && i < patterns->len; i++)
        if (g_pattern_match_simple(patterns->pdata[i], op))
            return true;
    return !patterns;
}

double costs_time(const DpCosts *costs, const Device *device, const char *name) {
    double time = NAN;
    int best = -1;
    for (uint32_t i = 0; costs && i < costs->entries->len; i++) {
        const ParameterEntry *entry = &g_array_index(costs->entries, ParameterEntry, i);
        const double *stated = entry->times ? g_tree_lookup(entry->times, name) : NULL;
        if (stated && closeness(&entry->device, device) > best) {
            best = closeness(&entry->device, device);
            time = *stated;
        }
    }
    return time;
}

const char *cost_parameter_name(CostParameter parameter) {
    return PARAMETERS[parameter].name;
}

static CostParameter find_parameter(const char *name, DpDiagnostics *diagnostics) {
    Suggestion suggestion = suggestion_for(name);
    for (CostParameter parameter = 0; parameter < COST_PARAMETER_COUNT; parameter++) {
        if (g_str_equal(name, PARAMETERS[parameter].name))
            return parameter;
        suggestion_offer(&suggestion, PARAMETERS[parameter].name);
    }
    diagnostic_suggest(diagnostics_error(diagnostics, "bad-costs", "there is no figure `%s`", name),
                       "", &suggestion);
    return COST_PARAMETER_COUNT;
}

static bool check_range(double value, double least, const char *name, const char *owner,
                        DpDiagnostics *diagnostics) {
    if (value >= least && value <= MOST)
        return true;
    diagnostics_error(diagnostics, "bad-costs", "%s of %s must be a number from %s to 1e15", name,
                      owner, least > 0 ? "1e-6" : "0");
    return false;
}

static ParameterEntry *entry_for(DpCosts *costs, const Device *device) {
    for (uint32_t i = 0; i < costs->entries->len; i++)
        if (device_equal(&g_array_index(costs->entries, ParameterEntry, i).device, device))
            return &g_array_index(costs->entries, ParameterEntry, i);
    ParameterEntry entry = {.device = *device};
    for (CostParameter parameter = 0; parameter < COST_PARAMETER_COUNT; parameter++)
        entry.parameters.of[parameter] = NAN;
    g_array_append_val(costs->entries, entry);
    return &g_array_index(costs->entries, ParameterEntry, costs->entries->len - 1);
}

bool dp_costs_set_figure(DpCosts *costs, const char *device, const char *figure, double value,
                         DpDiagnostics *diagnostics) {
    Device parsed;
    CostParameter found = find_parameter(figure, diagnostics);
    if (found == COST_PARAMETER_COUNT || !device_parse(device, &parsed, diagnostics) ||
        !check_range(value, PARAMETERS[found].may_be_zero ? 0 : LEAST_RATE, figure, device,
                     diagnostics))
        return false;
    entry_for(costs, &parsed)->parameters.of[found] = value;
    return true;
}

static bool check_name(const char *name, const char *device, DpDiagnostics *diagnostics) {
    if (name && *name && g_utf8_validate(name, -1, NULL))
        return true;
    diagnostics_error(diagnostics, "bad-costs", "an operator of %s must be given by its name",
                      device);
    return false;
}

bool dp_costs_add_operator(DpCosts *costs, const char *device, const char *pattern,
                           DpDiagnostics *diagnostics) {
    Device parsed;
    if (!device_parse(device, &parsed, diagnostics) || !check_name(pattern, device, diagnostics))
        return false;
    add_operator(entry_for(costs, &parsed), pattern);
    return true;
}

bool dp_costs_set_time(DpCosts *costs, const char *device, const char *name, double time,
                       DpDiagnostics *diagnostics) {
    Device parsed;
    if (!device_parse(device, &parsed, diagnostics) || !check_name(name, device, diagnostics) ||
        !check_range(time, 0, name, device, diagnostics))
        return false;
    set_time((gpointer)name, &time, entry_for(costs, &parsed));
    return true;
}

bool dp_costs_set_link(DpCosts *costs, const char *from, const char *to, double latency,
                       double per_byte, DpDiagnostics *diagnostics) {
    LinkEntry link = {.transfer = {latency, per_byte}};
    g_autofree char *name = g_strdup_printf("the link from %s to %s", from, to);
    if (!device_parse(from, &link.from, diagnostics) || !device_parse(to, &link.to, diagnostics) ||
        !check_range(latency, 0, "latency", name, diagnostics) ||
        !check_range(per_byte, 0, "per_byte", name, diagnostics))
        return false;
    for (uint32_t i = costs->links->len; i-- > 0;) {
        const LinkEntry *old = &g_array_index(costs->links, LinkEntry, i);
        if (device_equal(&old->from, &link.from) && device_equal(&old->to, &link.to))
            g_array_remove_index(costs->links, i);
    }
    g_array_append_val(costs->links, link);
    return true;
}

double dp_costs_figure(const DpCosts *costs, const char *device, const char *figure) {
    Device parsed;
    CostParameter found = find_parameter(figure, NULL);
    if (found == COST_PARAMETER_COUNT || !device_parse(device, &parsed, NULL))
        return NAN;
    return costs_parameters(costs, &parsed).of[found];
}

double dp_costs_copy_time(const DpCosts *costs, const char *from, const char *to, uint64_t bytes) {
    Device ends[2];
    if (!device_parse(from, &ends[0], NULL) || !device_parse(to, &ends[1], NULL))
        return NAN;
    TransferCost transfer = costs_link(costs, &ends[0], &ends[1]);
    return transfer.latency + (double)bytes * transfer.per_byte;
}

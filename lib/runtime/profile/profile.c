/* Reading a profile, and writing it as a table or a trace. */
#include "runtime/profile/profile.h"

#include "support/text.h"
#include "support/versions.h"

#include <inttypes.h>
#include <string.h>

double dp_profile_time(const DpProfile *profile) {
    return profile->time;
}

size_t dp_profile_activity_count(const DpProfile *profile) {
    return profile->activities->len;
}

const DpActivity *dp_profile_activity(const DpProfile *profile, size_t index) {
    return index < profile->activities->len ? profile->activities->pdata[index] : NULL;
}

const char *dp_activity_name(const DpActivity *activity) {
    return activity->name;
}

const char *dp_activity_origin(const DpActivity *activity) {
    return activity->origin;
}

const char *dp_activity_device(const DpActivity *activity) {
    return activity->device;
}

uint64_t dp_activity_run_count(const DpActivity *activity) {
    return activity->count;
}

double dp_activity_time(const DpActivity *activity) {
    return activity->time;
}

uint64_t dp_activity_bytes(const DpActivity *activity) {
    return activity->bytes;
}

static ShortText fixed(const char *format, double value) {
    ShortText out;
    g_ascii_formatd(out.text, sizeof out.text, format, value);
    return out;
}

static int longer_first(gconstpointer first, gconstpointer second) {
    double a = (*(const DpActivity *const *)first)->time;
    double b = (*(const DpActivity *const *)second)->time;
    return (a < b) - (a > b);
}

char *dp_profile_to_text(const DpProfile *profile) {
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    g_ptr_array_extend(sorted, profile->activities, NULL, NULL);
    g_ptr_array_sort(sorted, longer_first);
    double total = 0;
    int width = (int)strlen("kernel or copy");
    for (guint i = 0; i < sorted->len; i++) {
        const DpActivity *activity = sorted->pdata[i];
        total += activity->time;
        width = MAX(width, (int)strlen(activity->name));
    }
    GString *out = g_string_new(NULL);
    g_string_printf(out, "%11s %6s %7s %10s  %-7s %-*s  %s\n", "time (us)", "share", "count",
                    "moved", "device", width, "kernel or copy", "origin");
    for (guint i = 0; i < sorted->len; i++) {
        const DpActivity *activity = sorted->pdata[i];
        g_string_append_printf(out, "%11s %5s%% %7" PRIu64 " %10s  %-7s %-*s  %s\n",
                               fixed("%.1f", activity->time).text,
                               fixed("%.1f", total > 0 ? 100 * activity->time / total : 0).text,
                               activity->count,
                               activity->is_copy ? text_of_bytes(activity->bytes).text : "",
                               activity->device, width, activity->name, activity->origin);
    }
    g_string_append_printf(out, "%11s in kernels and copies, in a run of %s us\n",
                           fixed("%.1f", total).text, fixed("%.1f", profile->time).text);
    return g_string_free(out, FALSE);
}

static void append_span(GString *out, const ProfileSpan *span) {
    const DpActivity *activity = span->activity;
    g_string_append(out, ",\n{\"name\": ");
    text_append_json(out, activity->name);
    g_string_append_printf(out,
                           ", \"cat\": \"%s\", \"ph\": \"X\", \"pid\": 1, \"tid\": %u, \"ts\": %s, "
                           "\"dur\": %s, \"args\": {\"origin\": ",
                           activity->is_copy ? "copy" : "kernel", activity->site + 1,
                           fixed("%.3f", span->start).text, fixed("%.3f", span->duration).text);
    text_append_json(out, activity->origin);
    if (activity->is_copy)
        g_string_append_printf(out, ", \"bytes\": %" PRIu64, span->bytes);
    g_string_append(out, "}}");
}

char *dp_profile_to_trace(const DpProfile *profile) {
    GString *out =
        g_string_new(REPORT_OPENING ", \"displayTimeUnit\": \"ns\", \"traceEvents\": [\n"
                                    "{\"name\": \"process_name\", \"ph\": \"M\", \"pid\": 1, "
                                    "\"args\": {\"name\": \"devplan\"}}");
    for (uint32_t site = 0; site < profile->program->site_count; site++) {
        g_string_append_printf(out,
                               ",\n{\"name\": \"thread_name\", \"ph\": \"M\", \"pid\": 1, "
                               "\"tid\": %u, \"args\": {\"name\": ",
                               site + 1);
        text_append_json(out, processor_name(profile->program->sites[site].processor));
        g_string_append(out, "}}");
    }
    for (guint i = 0; i < profile->spans->len; i++)
        append_span(out, &g_array_index(profile->spans, ProfileSpan, i));
    return g_string_free(g_string_append(out, "\n]}\n"), FALSE);
}

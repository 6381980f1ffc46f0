#include "common/claims.h"

#include <stdlib.h>
#include <sys/stat.h>

enum { MOST_LINKS = 40 };

/* A stream is an inherited descriptor. Several outputs can follow each other on it. */
typedef enum { USE_INPUT, USE_OUTPUT, USE_STREAM } Use;

typedef struct {
    Use use;
    char path[];
} Claim;

/* Where a file that does not exist would be made, with all links followed. */
static char *future_path(const char *path, int links_left) {
    char resolved[PATH_MAX];
    if (realpath(path, resolved))
        return g_strdup(resolved);
    g_autofree char *folder = g_path_get_dirname(path);
    if (g_str_equal(folder, path))
        return g_strdup(path);
    g_autofree char *link = links_left ? g_file_read_link(path, NULL) : NULL;
    if (link) {
        g_autofree char *beside = g_build_filename(folder, link, NULL);
        return future_path(g_path_is_absolute(link) ? link : beside, links_left - 1);
    }
    g_autofree char *start = future_path(folder, links_left);
    g_autofree char *name = g_path_get_basename(path);
    g_autofree char *whole = g_build_filename(start, name, NULL);
    return g_canonicalize_filename(whole, NULL);
}

/* Text that is equal for two names of one file, or NULL for what is no regular file. */
static char *identify(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0) {
        /* Through a folder that is yet to be made, `..` can lead back to a file that exists. */
        g_autofree char *future = future_path(path, MOST_LINKS);
        if (stat(future, &status) != 0)
            return g_steal_pointer(&future);
    }
    return S_ISREG(status.st_mode)
               ? g_strdup_printf("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino)
               : NULL;
}

static bool refuse(const char *output, Use other_use, const char *other, Outcome *outcome) {
    if (g_str_equal(output, other) && other_use != USE_INPUT)
        return outcome_fail(outcome, "same-file", "two outputs would both be written to %s",
                            output);
    return outcome_fail(outcome, "same-file", "the output %s is the same file as the %s %s", output,
                        other_use == USE_INPUT ? "input" : "output", other);
}

static bool claim(const char *path, Use use, Outcome *outcome) {
    g_autofree char *identity = path ? identify(path) : NULL;
    if (!identity)
        return true;
    const Claim *earlier = g_hash_table_lookup(outcome->claims, identity);
    if (earlier && use == USE_INPUT && earlier->use != USE_INPUT)
        return refuse(earlier->path, use, path, outcome);
    if (earlier)
        return (use == earlier->use && use != USE_OUTPUT) ||
               refuse(path, earlier->use, earlier->path, outcome);
    size_t size = strlen(path) + 1;
    Claim *made = g_malloc(sizeof *made + size);
    made->use = use;
    memcpy(made->path, path, size);
    return g_hash_table_insert(outcome->claims, g_steal_pointer(&identity), made);
}

bool claim_input(const char *path, Outcome *outcome) {
    return claim(path, USE_INPUT, outcome);
}

static bool is_stream(const char *path) {
    return g_str_has_prefix(path, "/dev/std") || g_str_has_prefix(path, "/dev/fd/") ||
           g_str_has_prefix(path, "/proc/self/fd/");
}

bool claim_output(const char *path, Outcome *outcome) {
    return claim(path, path && is_stream(path) ? USE_STREAM : USE_OUTPUT, outcome);
}

bool is_claimed(const char *path, const Outcome *outcome) {
    g_autofree char *identity = identify(path);
    return identity && g_hash_table_contains(outcome->claims, identity);
}

bool is_same_file(const char *path, const char *other) {
    g_autofree char *first = identify(path);
    g_autofree char *second = identify(other);
    return first && g_strcmp0(first, second) == 0;
}

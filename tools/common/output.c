#include "common/output.h"

#include <devplan/file.h>

#include <errno.h>
#include <stdio.h>

static bool print(const char *data, size_t size, Outcome *outcome) {
    progress_step(outcome->progress, NULL);
    if (fwrite(data, 1, size, stdout) == size && fflush(stdout) == 0)
        return true;
    outcome->unheard = errno == EPIPE;
    return !outcome->unheard &&
           outcome_fail(outcome, "file-error", "cannot write to standard output: %s",
                        g_strerror(errno));
}

bool output_print(const char *text, Outcome *outcome) {
    return print(text, strlen(text), outcome);
}

bool output_save(const char *path, const char *data, size_t size, Outcome *outcome) {
    progress_step(outcome->progress, "writing");
    return g_str_equal(path, "/dev/stdout") ? print(data, size, outcome)
                                            : dp_file_write(path, data, size, outcome->diagnostics);
}

/* What the fuzz targets share. docs/testing.md says how to run them.
 *
 * A target gives arbitrary bytes to one reader, and uses the result as a caller would. It aborts if
 * the library breaks a promise. Refusing the bytes breaks none: that is left in `diagnostics`. */
#ifndef DP_TESTS_FUZZ_HARNESS_H
#define DP_TESTS_FUZZ_HARNESS_H

#include <devplan/devplan.h>

#include <glib.h>

typedef void FuzzTarget(const char *data, size_t size, DpDiagnostics *diagnostics);
FuzzTarget fuzz_relay, fuzz_onnx, fuzz_npy, fuzz_problem, fuzz_dpx;

static const DpPolicy FUZZ_POLICIES[] = {DP_POLICY_STRICT, DP_POLICY_REPAIR, DP_POLICY_COST};

/* Aborts, after printing the promise that was broken and the text that shows it. */
G_NORETURN void fuzz_fail(const char *promise, const char *evidence);

/* The code of the first error, or "ok". */
const char *fuzz_outcome(const DpDiagnostics *diagnostics);

/* A call must have added an error exactly if it made no `result`, and all that it added must
 * render. Returns whether there is a result. */
bool fuzz_check_call(const void *result, const DpDiagnostics *diagnostics);

/* Each takes over a string that the library returned. */
void fuzz_check_text(char *text);
void fuzz_check_json(char *text);

/* Takes over `picture`, which may be NULL. */
void fuzz_check_picture(DpPicture *picture);

/* The text of `module` must read back. Returns its length. */
size_t fuzz_check_printing(const DpModule *module);

/* Plans under each policy and under a budget, and reports. `check` may be NULL, or is given each
 * planned module. */
void fuzz_plan(const DpModule *module, size_t (*check)(const DpModule *planned));

/* Bytes for a reader that takes a path. It is a pipe, which cannot be mapped, so they end up on the
 * heap, where AddressSanitizer sees a read past their end. */
typedef struct {
    int descriptor;
    char path[32];
} FuzzFile;

FuzzFile fuzz_file(const char *data, size_t size);

/* Makes an empty one, and returns the end to write to. */
FuzzFile fuzz_pipe(FuzzFile *reading);

/* Takes over a descriptor of any other kind of file. */
FuzzFile fuzz_file_of(int descriptor);
void fuzz_file_close(FuzzFile *file);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(FuzzFile, fuzz_file_close)

#endif

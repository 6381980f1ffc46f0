/* Running the built programs as a user would, with a scratch folder for their files. */
#ifndef DP_TESTS_TOOLS_SHELL_H
#define DP_TESTS_TOOLS_SHELL_H

#include "common/programs.h"

#include <jansson.h>

#define PROGRAMS "examples/programs/"

typedef struct {
    char *folder;
    char **environment;
    const char *device_flag; /* what `$H` stands for */
    int out_file;            /* if not 0, standard output goes there instead of to `out` */
    int err_file;            /* the same for `err` */
    unsigned largest_file;   /* if not 0, writing more bytes to a file fails */
    char *out;               /* of the latest command */
    char *err;
    json_t *json; /* the latest that was read */
} Shell;

Shell shell_new(Hardware hardware);
void shell_clear(Shell *shell);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Shell, shell_clear)

void shell_set_variable(Shell *shell, const char *name, const char *value);

/* For commands that render: Graphviz, Pango and Fontconfig keep memory until the process ends. */
void shell_allow_leaks(Shell *shell);

/* Where a built program is: beside the running test. */
char *built_program(const char *name);

/* Runs a built program, or another by its full path, and asserts its exit status. In the command,
 * `$T` is the scratch folder, and `$H` is --emulate or nothing. */
G_GNUC_PRINTF(3, 4) void shell_run(Shell *shell, int status, const char *format, ...);

/* The same for a command that must fail with exactly one error, which contains `part`. */
void shell_refuse(Shell *shell, int status, const char *command, const char *part);

/* These take names within the scratch folder. Tensors are written as for test_tensor(). */
char *shell_path(const Shell *shell, const char *name);
void shell_write(const Shell *shell, const char *name, const char *text);
void shell_write_bytes(const Shell *shell, const char *name, GString *bytes); /* and frees them */
char *shell_read(const Shell *shell, const char *name);
void shell_write_tensor(const Shell *shell, const char *name, const char *tensor);
void shell_expect_tensor(const Shell *shell, const char *name, const char *tensor);
unsigned shell_file_count(const Shell *shell);

/* Parses a file or, if `name` is NULL, the latest output. Lives until the next is parsed. */
json_t *shell_json(Shell *shell, const char *name);

/* Follows a path such as "copies.0.from". The string and the number assert that they are there. */
json_t *member(json_t *root, const char *path);
const char *member_string(json_t *root, const char *path);
double member_number(json_t *root, const char *path);

/* Asserts that the run of these `--stats` copied nothing, and launched nothing on the host. */
void expect_no_copy_or_host_kernel(json_t *stats);

unsigned count_of(const char *text, const char *part);

#endif

#include "shell.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

Shell shell_new(Hardware hardware) {
    Shell shell = {.folder = g_dir_make_tmp("devplan-test-XXXXXX", NULL),
                   .environment = g_get_environ(),
                   .device_flag = hardware == ON_EMULATED ? "--emulate" : ""};
    cr_assert_not_null(shell.folder);
    return shell;
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status,
                        G_GNUC_UNUSED int kind, G_GNUC_UNUSED struct FTW *place) {
    return remove(path);
}

void shell_clear(Shell *shell) {
    nftw(shell->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    g_free(shell->folder);
    g_strfreev(shell->environment);
    g_free(shell->out);
    g_free(shell->err);
    json_decref(shell->json);
}

void shell_set_variable(Shell *shell, const char *name, const char *value) {
    shell->environment = g_environ_setenv(shell->environment, name, value, TRUE);
}

void shell_allow_leaks(Shell *shell) {
    shell_set_variable(shell, "LSAN_OPTIONS", "detect_leaks=0");
}

char *built_program(const char *name) {
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(self);
    return g_build_filename(folder, name, NULL);
}

static void prepare_child(void *data) {
    const Shell *shell = data;
    if (shell->out_file)
        dup2(shell->out_file, STDOUT_FILENO);
    if (shell->err_file)
        dup2(shell->err_file, STDERR_FILENO);
    if (shell->largest_file)
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){shell->largest_file, shell->largest_file});
}

static char **split_command(const Shell *shell, const char *command) {
    g_autoptr(GString) line = g_string_new(command);
    g_autofree char *folder = g_shell_quote(shell->folder);
    g_string_replace(line, "$H", shell->device_flag, 0);
    g_string_replace(line, "$T", folder, 0);
    char **words = NULL;
    cr_assert(g_shell_parse_argv(line->str, NULL, &words, NULL), "cannot parse %s", command);
    g_autofree char *name = words[0];
    words[0] = g_path_is_absolute(name) ? g_strdup(name) : built_program(name);
    return words;
}

void shell_run(Shell *shell, int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *command = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_auto(GStrv) words = split_command(shell, command);
    g_clear_pointer(&shell->out, g_free);
    g_clear_pointer(&shell->err, g_free);
    int ending = 0;
    cr_assert(g_spawn_sync(NULL, words, shell->environment, G_SPAWN_DEFAULT, prepare_child, shell,
                           &shell->out, &shell->err, &ending, NULL),
              "cannot start %s", words[0]);
    cr_assert(WIFEXITED(ending), "`%s` died of signal %d:\n%s", command, WTERMSIG(ending),
              shell->err);
    /* A sanitizer exits with 1, as a refusal does. */
    cr_assert(WEXITSTATUS(ending) == status && !strstr(shell->err, "Sanitizer") &&
                  !strstr(shell->err, "runtime error:"),
              "`%s` exited with %d, and should with %d:\n%s", command, WEXITSTATUS(ending), status,
              shell->err);
}

void shell_refuse(Shell *shell, int status, const char *command, const char *part) {
    shell_run(shell, status, "%s", command);
    cr_assert(g_str_has_prefix(shell->err, "error[") && count_of(shell->err, "error[") == 1,
              "`%s` should give one error:\n%s", command, shell->err);
    ASSERT_CONTAINS(shell->err, part);
}

char *shell_path(const Shell *shell, const char *name) {
    return g_build_filename(shell->folder, name, NULL);
}

void shell_write_bytes(const Shell *shell, const char *name, GString *bytes) {
    g_autofree char *path = shell_path(shell, name);
    cr_assert(g_file_set_contents(path, bytes->str, (gssize)bytes->len, NULL));
    g_string_free(bytes, TRUE);
}

void shell_write(const Shell *shell, const char *name, const char *text) {
    shell_write_bytes(shell, name, g_string_new(text));
}

char *shell_read(const Shell *shell, const char *name) {
    g_autofree char *path = shell_path(shell, name);
    return test_read(path);
}

void shell_write_tensor(const Shell *shell, const char *name, const char *tensor) {
    g_autofree char *path = shell_path(shell, name);
    g_autoptr(DpTensor) value = test_tensor(tensor);
    cr_assert(dp_tensor_save_npy(value, path, NULL));
}

void shell_expect_tensor(const Shell *shell, const char *name, const char *tensor) {
    g_autofree char *path = shell_path(shell, name);
    g_autoptr(DpTensor) got = dp_tensor_load_npy(path, NULL);
    g_autoptr(DpTensor) wanted = test_tensor(tensor);
    cr_assert_not_null(got, "%s was not written", name);
    cr_assert_eq(dp_tensor_dtype(got), dp_tensor_dtype(wanted));
    cr_assert_eq(dp_tensor_rank(got), dp_tensor_rank(wanted));
    for (size_t axis = 0; axis < dp_tensor_rank(got); axis++)
        cr_assert_eq(dp_tensor_dims(got)[axis], dp_tensor_dims(wanted)[axis]);
    size_t size = dp_tensor_bytes(got);
    cr_assert(!size || memcmp(dp_tensor_data(got), dp_tensor_data(wanted), size) == 0,
              "%s is not %s", name, tensor);
}

unsigned shell_file_count(const Shell *shell) {
    g_autoptr(GDir) folder = g_dir_open(shell->folder, 0, NULL);
    unsigned count = 0;
    while (g_dir_read_name(folder))
        count++;
    return count;
}

json_t *shell_json(Shell *shell, const char *name) {
    g_autofree char *text = name ? shell_read(shell, name) : g_strdup(shell->out);
    json_decref(shell->json);
    shell->json = json_loads(text, 0, NULL);
    cr_assert_not_null(shell->json, "this is not JSON:\n%s", text);
    return shell->json;
}

json_t *member(json_t *root, const char *path) {
    g_auto(GStrv) keys = g_strsplit(path, ".", 0);
    for (char **key = keys; *key; key++)
        root = json_is_array(root) ? json_array_get(root, g_ascii_strtoull(*key, NULL, 10))
                                   : json_object_get(root, *key);
    return root;
}

const char *member_string(json_t *root, const char *path) {
    const char *text = json_string_value(member(root, path));
    cr_assert_not_null(text, "there is no string at %s", path);
    return text;
}

double member_number(json_t *root, const char *path) {
    json_t *number = member(root, path);
    cr_assert(json_is_number(number), "there is no number at %s", path);
    return json_number_value(number);
}

void expect_no_copy_or_host_kernel(json_t *stats) {
    cr_assert(json_is_array(member(stats, "copies")));
    cr_assert_null(member(stats, "copies.0"));
    cr_assert_null(member(stats, "launches.cpu"));
}

unsigned count_of(const char *text, const char *part) {
    unsigned count = 0;
    for (const char *found = strstr(text, part); found; found = strstr(found + 1, part))
        count++;
    return count;
}

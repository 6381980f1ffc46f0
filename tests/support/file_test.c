/* Writing files whole, and reading files that are mapped. Each test works in a folder of its own.
 */
#include "common/programs.h"
#include "support/draft.h"
#include "support/file.h"
#include "support/mappings.h"

#include <fcntl.h>
#include <glib/gstdio.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static char *folder;

static void enter_folder(void) {
    folder = g_dir_make_tmp("devplan-XXXXXX", NULL);
    cr_assert_eq(chdir(folder), 0);
}

static void remove_folder(void) {
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    for (const char *name; (name = g_dir_read_name(entries));)
        g_remove(name);
    g_rmdir(folder);
    g_free(folder);
}

TestSuite(files, .init = enter_folder, .fini = remove_folder);

static unsigned entry_count(const char *path) {
    g_autoptr(GDir) entries = g_dir_open(path, 0, NULL);
    unsigned count = 0;
    while (g_dir_read_name(entries))
        count++;
    return count;
}

static unsigned descriptor_count(void) {
    return entry_count("/proc/self/fd");
}

static void save(const char *path, const char *text) {
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    ASSERT_OK(dp_file_write(path, text, strlen(text), diagnostics), diagnostics);
}

static void expect_text(const char *path, const char *expected) {
    size_t length = 0;
    g_autofree char *text = file_read(path, &length, NULL);
    cr_assert_str_eq(text, expected);
}

static void expect_refusal(const char *path, const char *cause) {
    g_autoptr(DpDiagnostics) diagnostics = dp_diagnostics_new();
    unsigned entries = entry_count("."), descriptors = descriptor_count();
    cr_assert_not(dp_file_write(path, "0123456789", 10, diagnostics));
    g_autofree char *expected = g_strdup_printf("cannot write %s: %s", path, cause);
    ASSERT_CONTAINS(dp_diagnostic_message(dp_diagnostics_get(diagnostics, 0)), expected);
    cr_assert_eq(entry_count("."), entries, "a draft was left behind");
    cr_assert_eq(descriptor_count(), descriptors);
}

static mode_t mode_of(const char *path) {
    struct stat status;
    cr_assert_eq(lstat(path, &status), 0);
    return status.st_mode;
}

Test(files, the_old_file_stays_until_the_draft_is_finished) {
    save("file", "old");
    for (int finishes = 0; finishes < 2; finishes++) {
        g_auto(Draft) draft = draft_begin("file");
        draft_write(&draft, "ne", 2);
        draft_write(&draft, "w", 1);
        expect_text("file", "old");
        cr_assert(!finishes || draft_finish(&draft, NULL));
    }
    expect_text("file", "new");
    cr_assert_eq(entry_count("."), 1);
}

Test(files, a_new_file_obeys_the_umask_and_an_old_one_keeps_its_mode) {
    umask(027);
    save("file", "old");
    cr_expect_eq(mode_of("file"), S_IFREG | 0640);
    cr_assert_eq(chmod("file", 0706), 0);
    save("file", "new");
    cr_expect_eq(mode_of("file"), S_IFREG | 0706);
}

Test(files, the_longest_name_can_be_written) {
    g_autofree char *name = g_strnfill(NAME_MAX, 'a');
    save(name, "text");
    expect_text(name, "text");
}

Test(files, links_stay_and_their_target_is_replaced) {
    cr_assert(symlink("second", "first") == 0 && symlink("./file", "second") == 0);
    save("first", "old");
    int reader = open("file", O_RDONLY);
    save("first", "newer");
    cr_expect(S_ISLNK(mode_of("first")) && S_ISLNK(mode_of("second")));
    expect_text("file", "newer");
    cr_expect_eq(lseek(reader, 0, SEEK_END), 3, "it was overwritten in place");
    close(reader);
}

Test(files, a_fifo_is_written_to) {
    cr_assert_eq(mkfifo("fifo", 0600), 0);
    int reader = open("fifo", O_RDONLY | O_NONBLOCK);
    save("fifo", "text");
    char heard[8] = "";
    cr_expect_eq(read(reader, heard, sizeof heard), 4);
    cr_expect_str_eq(heard, "text");
    cr_expect(S_ISFIFO(mode_of("fifo")));
    close(reader);
}

/* As after `>> log`. */
Test(files, a_descriptor_is_written_to_where_it_stands) {
    save("log", "first ");
    int log = open("log", O_WRONLY | O_APPEND);
    g_autofree char *path = g_strdup_printf("/dev/fd/%d", log);
    cr_assert_eq(symlink(path, "stdout"), 0);
    save("stdout", "second ");
    cr_assert_eq(write(log, "third", 5), 5);
    expect_text("log", "first second third");
    close(log);
}

Test(files, what_cannot_be_written_is_named) {
    cr_assert(symlink("loop", "loop") == 0 && g_mkdir("folder", 0700) == 0);
    expect_refusal("absent/file", "No such file");
    expect_refusal("", "No such file");
    expect_refusal("folder", "Is a directory");
    cr_expect_null(file_read("folder", &(size_t){0}, NULL));
    expect_refusal("loop", "Too many levels");
    expect_refusal("/dev/full", "No space left");
}

Test(files, a_read_only_file_is_not_replaced) {
    enum { NOBODY = 65534 };
    uid_t user = geteuid();
    save("file", "old");
    cr_assert(chmod("file", 0444) == 0 && chmod(".", 0777) == 0);
    if (user == 0 && seteuid(NOBODY) != 0)
        cr_skip_test("root may write anything, and cannot become another user here");
    bool written = dp_file_write("file", "new", 3, NULL);
    cr_assert_eq(seteuid(user), 0);
    cr_assert_not(written);
    expect_text("file", "old");
}

/* Either signal would end this process. */
Test(files, a_limit_on_size_and_a_closed_pipe_raise_no_signal) {
    cr_assert(signal(SIGPIPE, SIG_DFL) != SIG_ERR && signal(SIGXFSZ, SIG_DFL) != SIG_ERR);
    save("file", "old");
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, usual.rlim_max});
    expect_refusal("file", "File too large");
    setrlimit(RLIMIT_FSIZE, &usual);
    expect_text("file", "old");

    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    close(ends[0]);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", ends[1]);
    expect_refusal(path, "Broken pipe");
}

/* Maps a new file of zeros. The result belongs to `mappings`. */
static GBytes *map_zeros(Mappings *mappings, const char *path, off_t size) {
    save(path, "");
    cr_assert_eq(truncate(path, size), 0);
    g_autoptr(GBytes) contents = mappings_add(mappings, path, NULL);
    cr_assert(mappings_contain(mappings, g_bytes_get_data(contents, NULL)));
    return contents;
}

Test(files, truncating_a_file_between_its_pieces_is_an_error) {
    g_autoptr(GPtrArray) mappings = mappings_new();
    g_auto(Pieces) pieces = pieces_of(mappings, map_zeros(mappings, "file", 100 << 20));
    cr_assert(pieces_next(&pieces, NULL));
    cr_assert_eq(g_rename("file", "moved"), 0);
    cr_assert(pieces_next(&pieces, NULL));
    cr_assert_eq(truncate("moved", 0), 0);
    cr_expect_eq(pieces.data[pieces.size - 1], 0);
    cr_expect(!pieces_next(&pieces, NULL) && pieces.failed);
}

/* The third number is of the resident pages that belong to files. */
static size_t mapped_bytes(void) {
    g_autofree char *text = test_read("/proc/self/statm");
    g_auto(GStrv) numbers = g_strsplit(text, " ", -1);
    return g_ascii_strtoull(numbers[2], NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

Test(files, pieces_leave_no_pages_in_memory) {
    enum { SIZE = 16 << 20 };
    g_autoptr(GPtrArray) mappings = mappings_new();
    for (int i = 0; i < MOST_OPEN_FILES; i++)
        map_zeros(mappings, "other", LEAST_MAPPED_BYTES);
    g_auto(Pieces) pieces = pieces_of(mappings, map_zeros(mappings, "file", SIZE));
    size_t before = mapped_bytes();
    while (pieces_next(&pieces, NULL))
        cr_assert_eq(pieces.data[0], 0);
    cr_expect_lt(mapped_bytes(), before + SIZE / 2);
}

Test(files, a_truncated_file_raises_no_signal_even_if_it_is_closed_and_moved) {
    g_autoptr(GPtrArray) mappings = mappings_new();
    GBytes *last = NULL;
    for (int i = 0; i <= MOST_OPEN_FILES; i++)
        last = map_zeros(mappings, "file", LEAST_MAPPED_BYTES);
    cr_assert_eq(g_rename("file", "moved"), 0);
    cr_assert_eq(truncate("moved", 0), 0);
    char byte = 1;
    mappings_copy(mappings, &byte, g_bytes_get_data(last, NULL), 1);
    cr_expect(byte == 0 && !mappings_check(mappings, NULL));
}

Test(files, many_files_are_watched_with_few_descriptors) {
    unsigned before = descriptor_count();
    Mappings *mappings = mappings_new();
    GBytes *last = NULL;
    for (int i = 0; i <= MOST_OPEN_FILES; i++)
        last = map_zeros(mappings, "file", LEAST_MAPPED_BYTES);
    cr_expect_eq(descriptor_count(), before + MOST_OPEN_FILES);
    g_autoptr(GBytes) copy = mappings_detach(mappings, last, NULL);
    cr_expect(copy && g_bytes_equal(copy, last) && mappings_check(mappings, NULL));
    cr_assert_eq(truncate("file", 0), 0);
    cr_expect(!mappings_detach(mappings, last, NULL) && !mappings_check(mappings, NULL));
    g_ptr_array_unref(mappings);
    cr_expect_eq(descriptor_count(), before);
}

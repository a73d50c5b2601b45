/* Files that are replaced whole or not at all. Each test runs in an empty folder. */
#include "report/io/output.h"
#include "report/io/writer.h"
#include "tests/unit/support.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static char folder[PATH_MAX];

static int enter_folder(__attribute__((unused)) void **state)
{
    const char *temporary = getenv("TMPDIR");
    (void)snprintf(folder, sizeof folder, "%s/cudapool-XXXXXX", temporary ? temporary : "/tmp");
    return !mkdtemp(folder) || chdir(folder);
}

/* Fails if a temporary file was left behind. */
static int leave_folder(__attribute__((unused)) void **state)
{
    unlink("report");
    unlink("link");
    return chdir("..") || rmdir(strrchr(folder, '/') + 1);
}

static void start(struct output *output, const char *path, const char *text)
{
    assert_int_equal(output_open(output, path), 0);
    assert_int_equal(write_fully(output->descriptor, text, strlen(text)), 0);
}

static void save(const char *path, const char *text)
{
    struct output output;
    start(&output, path, text);
    assert_int_equal(output_close(&output, 0), 0);
}

static void assert_reads(int descriptor, const char *expected)
{
    char text[64] = "";
    assert_true(read(descriptor, text, sizeof text - 1) >= 0);
    close(descriptor);
    assert_string_equal(text, expected);
}

TEST(the_old_file_stays_until_the_new_one_is_whole)
{
    struct output output;
    struct stat file;
    save("report", "the old text");
    assert_int_equal(chmod("report", 0600), 0);
    start(&output, "report", "new");
    assert_reads(open("report", O_RDONLY), "the old text");
    assert_int_equal(output_close(&output, 0), 0);
    assert_reads(open("report", O_RDONLY), "new");
    assert_int_equal(stat("report", &file), 0);
    assert_int_equal(file.st_mode & 0777, 0600);
}

TEST(a_failed_write_keeps_the_old_file)
{
    struct output output;
    save("report", "old");
    start(&output, "report", "half");
    assert_int_equal(output_close(&output, ENOSPC), ENOSPC);
    assert_reads(open("report", O_RDONLY), "old");
}

TEST(two_open_files_in_one_folder_do_not_collide)
{
    struct output output;
    start(&output, "report", "first");
    save("link", "second");
    assert_int_equal(output_close(&output, 0), 0);
    assert_reads(open("report", O_RDONLY), "first");
    assert_reads(open("link", O_RDONLY), "second");
}

TEST(a_link_is_followed_and_stays)
{
    struct stat file;
    assert_int_equal(symlink("report", "link"), 0);
    save("link", "text");
    assert_reads(open("report", O_RDONLY), "text");
    assert_int_equal(lstat("link", &file), 0);
    assert_true(S_ISLNK(file.st_mode));
}

TEST(a_pipe_is_written_in_place_if_it_has_a_reader)
{
    struct output output;
    assert_int_equal(mkfifo("report", 0600), 0);
    assert_int_equal(output_open(&output, "report"), ENXIO);
    int reader = open("report", O_RDONLY | O_NONBLOCK);
    save("report", "text");
    assert_reads(reader, "text");
}

TEST(a_standard_stream_is_borrowed_and_left_open)
{
    struct output output;
    assert_int_equal(output_open(&output, "stdout"), 0);
    assert_int_equal(output.descriptor, STDOUT_FILENO);
    assert_int_equal(output_close(&output, 0), 0);
    assert_int_not_equal(fcntl(STDOUT_FILENO, F_GETFD), -1);
}

TEST(a_bad_path_gives_its_reason)
{
    static char long_path[PATH_MAX + 1];
    struct output output;
    memset(long_path, 'x', PATH_MAX);
    assert_int_equal(symlink("link", "link"), 0);
    assert_int_equal(output_open(&output, "link"), ELOOP);
    assert_int_equal(output_open(&output, "missing/report"), ENOENT);
    assert_int_equal(output_open(&output, "."), EISDIR);
    assert_int_equal(output_open(&output, long_path), ENAMETOOLONG);
    assert_string_equal(error_text(ENOENT), strerror(ENOENT));
    assert_string_equal(error_text(ESTALE), "Stale file handle");
    assert_string_equal(error_text(9999), "Unknown error 9999");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_old_file_stays_until_the_new_one_is_whole, enter_folder,
                                        leave_folder),
        cmocka_unit_test_setup_teardown(a_failed_write_keeps_the_old_file, enter_folder,
                                        leave_folder),
        cmocka_unit_test_setup_teardown(two_open_files_in_one_folder_do_not_collide, enter_folder,
                                        leave_folder),
        cmocka_unit_test_setup_teardown(a_link_is_followed_and_stays, enter_folder, leave_folder),
        cmocka_unit_test_setup_teardown(a_pipe_is_written_in_place_if_it_has_a_reader, enter_folder,
                                        leave_folder),
        cmocka_unit_test_setup_teardown(a_standard_stream_is_borrowed_and_left_open, enter_folder,
                                        leave_folder),
        cmocka_unit_test_setup_teardown(a_bad_path_gives_its_reason, enter_folder, leave_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

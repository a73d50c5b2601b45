/* Text files as editors save them, and the suppressions in them. */
#include "report/io/lines.h"
#include "report/io/writer.h"
#include "report/symbols/pattern.h"
#include "report/symbols/suppressions.h"
#include "tests/unit/support.h"

#include <iconv.h>

/* expected has each line, or its problem, in brackets. */
static void assert_lines(const char *bytes, size_t count, const char *expected)
{
    char seen[200];
    struct writer writer = writer_for_string(seen, sizeof seen);
    struct lines lines = {.file = stream_of(bytes, count)};
    uint64_t number = 0;
    for (const char *line; (line = lines_next(&lines));) {
        print(&writer, "[%s]", lines.problem ? lines.problem : line);
        assert_int_equal(lines.number, ++number);
    }
    (void)fclose(lines.file);
    assert_string_equal(seen, expected);
}

#define ASSERT_LINES(literal, expected) assert_lines(literal, sizeof(literal) - 1, expected)

TEST(every_line_ending_counts_once)
{
    ASSERT_LINES("a\nb\r\nc\rd", "[a][b][c][d]");
    ASSERT_LINES("a\r\n\r\n\n\rb\r\n", "[a][][][][b]");
}

TEST(marks_and_utf16_become_plain_utf8)
{
    ASSERT_LINES("\xef\xbb\xbfz\n", "[z]");
    iconv_t converter = iconv_open("UTF-8", "UTF-16LE");
    if (converter == (iconv_t)-1 || iconv_close(converter)) {
        print_message("this C library has no iconv modules, as is usual for a cross compiler's\n");
        skip();
    }
    ASSERT_LINES("\xff\xfez\0\r\0\n\0\xe9\0\xe5\x65\x3d\xd8\x00\xde",
                 "[z][\u00e9\u65e5\U0001f600]");
    ASSERT_LINES("\xfe\xff\0z\0\n\0\xe9", "[z][\u00e9]");
    ASSERT_LINES("\xffz", "[\xffz]");
}

TEST(a_line_that_is_too_long_or_binary_is_flagged)
{
    static char text[LONGEST_LINE + 4];
    memset(text, ' ', sizeof text);
    text[LONGEST_LINE + 1] = '\n';
    text[LONGEST_LINE + 2] = 'z';
    assert_lines(text, sizeof text, "[it is too long][z]");
    assert_lines(text + 1, sizeof text - 1, "[][z]");
    ASSERT_LINES("a\nb\0", "[a][it is not text]");
}

TEST(trimming_takes_blanks_and_one_pair_of_quotes)
{
    assert_string_equal(trim((char[]){" \t\xc2\xa0 a b\xc2\xa0\r\n"}), "a b");
    assert_string_equal(trim((char[]){" \t "}), "");
    assert_string_equal(trim((char[]){"voil\u00e0"}), "voil\u00e0");
    assert_string_equal(trim_quoted((char[]){" ' \"a\" ' "}), "\"a\"");
    assert_string_equal(trim_quoted((char[]){"\"a'"}), "\"a'");
    assert_string_equal(trim_quoted((char[]){"\""}), "\"");
}

TEST(patterns_match_as_leaksanitizers_do)
{
    static const struct {
        const char *pattern, *text;
        bool matches;
    } cases[] = {
        {"load", "Mesh::upload", true},
        {"Load", "Mesh::upload", false},
        {"^Mesh", "Mesh::upload", true},
        {"^load", "Mesh::upload", false},
        {"load$", "load_or_upload", true},
        {"Mesh$", "Mesh::upload", false},
        {"^main$", "main", true},
        {"^main$", "main_main", false},
        {"^M*::*d$", "Mesh::upload", true},
        {"up*Mesh", "Mesh::upload", false},
        {"aab", "aaab", true},
        {"a$b", "a$b", true},
        {"*", "", true},
        {"a", "", false},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        if (pattern_matches(cases[i].pattern, cases[i].text) != cases[i].matches)
            fail_msg("%s against %s", cases[i].pattern, cases[i].text);
}

static void note_complaint(void *writer, uint64_t line, const char *problem)
{
    print(writer, "[%lu: %s]", line, problem);
}

static struct suppression *read_text(const char *text, const char *expected_complaints)
{
    char complaints[200];
    struct writer writer = writer_for_string(complaints, sizeof complaints);
    FILE *file = stream_of(text, strlen(text));
    struct suppression **list = keep(sizeof *list);
    *list = suppressions_read(file, note_complaint, &writer);
    (void)fclose(file);
    assert_string_equal(complaints, expected_complaints);
    assert_non_null(*list);
    return *list;
}

TEST(good_suppressions_are_kept_and_bad_lines_named)
{
    struct suppression *list = read_text(
        "\xef\xbb\xbf# known\r\n\r\n LEAK : Mesh::upload \r\nrace:x\r\nleak:\r\nleak:'a b'",
        "[4: expected leak:PATTERN][5: expected leak:PATTERN]");
    assert_string_equal(list->pattern, "Mesh::upload");
    assert_non_null(list->next);
    assert_string_equal(list->next->pattern, "a b");
    assert_null(list->next->next);
}

TEST(a_suppression_matches_any_name_of_any_frame)
{
    static const char *const lines[] = {"leak:upload(int)", "leak:^Mesh::upload$", "leak:main.cu",
                                        "leak:libmesh.so"};
    char path[] = "/lib/libmesh.so.1";
    struct module module = {.path = path};
    struct frame inner = {
        .function = "void Mesh::upload(int)", .short_name = "Mesh::upload", .module = &module};
    struct frame outer = {.file = "src/main.cu"};
    struct resolved_stack resolved = {2, (const struct frame *[]){&inner, &outer}};
    for (size_t i = 0; i < COUNT(lines); i++) {
        const struct suppression *list = read_text(lines[i], "");
        assert_ptr_equal(suppressions_match(list, &resolved), list->pattern);
    }
    assert_null(suppressions_match(read_text("leak:solve", ""), &resolved));
    assert_non_null(suppressions_match(read_text("leak:*", ""), &(struct resolved_stack){0}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_line_ending_counts_once),
        cmocka_unit_test(marks_and_utf16_become_plain_utf8),
        cmocka_unit_test(a_line_that_is_too_long_or_binary_is_flagged),
        cmocka_unit_test(trimming_takes_blanks_and_one_pair_of_quotes),
        cmocka_unit_test(patterns_match_as_leaksanitizers_do),
        cmocka_unit_test(good_suppressions_are_kept_and_bad_lines_named),
        cmocka_unit_test(a_suppression_matches_any_name_of_any_frame),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

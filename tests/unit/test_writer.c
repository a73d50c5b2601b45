/* The signal-safe writer, its escapes and its labels. */
#include "report/io/writer.h"
#include "tests/unit/support.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#define ASSERT_LIKE_PRINTF(...)                                      \
    do {                                                             \
        char ours[200], libcs[200];                                  \
        struct writer writer = writer_for_string(ours, sizeof ours); \
        print(&writer, __VA_ARGS__);                                 \
        (void)snprintf(libcs, sizeof libcs, __VA_ARGS__);            \
        assert_string_equal(ours, libcs);                            \
    } while (0)

TEST(print_agrees_with_printf)
{
    ASSERT_LIKE_PRINTF("%d %d %d %u", 0, INT_MIN, INT_MAX, UINT_MAX);
    ASSERT_LIKE_PRINTF("%lu 0x%lx %lx", UINT64_MAX, UINT64_MAX, 0UL);
    ASSERT_LIKE_PRINTF("%02u:%06u|%5d|%2lu", 7U, 42U, 12, 12345UL);
    ASSERT_LIKE_PRINTF("[%8s][%-8s][%*s][%-*s][%2s]", "ab", "cd", 4, "e", 3, "f", "long");
    ASSERT_LIKE_PRINTF("100%% %s%%", "");
}

TEST(a_full_string_is_cut_terminated_and_flagged)
{
    char text[6];
    struct writer writer = writer_for_string(text, sizeof text);
    put(&writer, "12345");
    assert_int_equal(writer.error, 0);
    print(&writer, "%s", "678");
    assert_string_equal(text, "12345");
    assert_int_equal(writer.error, ENAMETOOLONG);
}

TEST(a_small_buffer_loses_nothing_on_its_way_to_a_descriptor)
{
    char buffer[4], text[64] = "";
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    struct writer writer = {buffer, sizeof buffer, .descriptor = ends[1]};
    print(&writer, "%s and %lu", "a long text", 1234567890UL);
    assert_int_equal(writer_flush(&writer), 0);
    assert_true(read(ends[0], text, sizeof text - 1) > 0);
    assert_string_equal(text, "a long text and 1234567890");
    close(ends[0]);
    close(ends[1]);
}

TEST(a_closed_pipe_is_an_error_and_no_signal)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    assert_int_equal(write_fully(ends[1], "x", 1), EPIPE);
    close(ends[1]);
}

static void assert_escaped(enum escape escape, const char *raw, const char *expected)
{
    char text[200];
    struct writer writer = writer_for_string(text, sizeof text);
    writer.escape = escape;
    print(&writer, "%s", raw);
    assert_string_equal(text, expected);
}

TEST(any_bytes_stay_text)
{
    static const struct {
        const char *raw, *terminal, *json;
    } cases[] = {
        {"na\u00efve \u65e5 \U0001f600", "na\u00efve \u65e5 \U0001f600",
         "na\u00efve \u65e5 \U0001f600"},
        {"\"\\", "\"\\", "\\u0022\\u005c"},
        {"\x1b[2J\n\x7f", "\\x1b[2J\\x0a\\x7f", "\\u001b[2J\\u000a\\u007f"},
        {"\xc2\x9b", "\\xc2\\x9b", "\\u009b"},                        /* a C1 control */
        {"\xe2\x80\xa8", "\\xe2\\x80\\xa8", "\\u2028"},               /* a line break */
        {"caf\xe9", "caf\\xe9", "caf\\\\xe9"},                        /* Latin-1 */
        {"\xe0\x80\xaf", "\\xe0\\x80\\xaf", "\\\\xe0\\\\x80\\\\xaf"}, /* overlong */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80", "\\\\xed\\\\xa0\\\\x80"}, /* a surrogate */
        {"\xf0\x9f", "\\xf0\\x9f", "\\\\xf0\\\\x9f"},                 /* cut short */
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_escaped(ESCAPE_NONE, cases[i].raw, cases[i].raw);
        assert_escaped(ESCAPE_TERMINAL, cases[i].raw, cases[i].terminal);
        assert_escaped(ESCAPE_JSON, cases[i].raw, cases[i].json);
    }
}

TEST(sizes_have_three_digits)
{
    assert_string_equal(size_label(0).text, "0");
    assert_string_equal(size_label(1).text, "1 B");
    assert_string_equal(size_label(1023).text, "1023 B");
    assert_string_equal(size_label(1024).text, "1.00 KiB");
    assert_string_equal(size_label(10 * KIB - 1).text, "10.0 KiB");
    assert_string_equal(size_label(100 * KIB - 1).text, "100 KiB");
    assert_string_equal(size_label(MIB - 1).text, "1.00 MiB");
    assert_string_equal(size_label(96 * MIB).text, "96.0 MiB");
    assert_string_equal(size_label(1454 * MIB).text, "1.42 GiB");
    assert_string_equal(size_label(UINT64_MAX).text, "16.0 EiB");
}

TEST(a_size_is_rounded_once)
{
    assert_string_equal(size_label(100 * MIB + 470 * KIB).text, "100 MiB"); /* 100.46 */
    assert_string_equal(size_label(MIB - 550).text, "1023 KiB");            /* 1023.46 */
}

TEST(counts_shares_and_times)
{
    assert_string_equal(count_label(0).text, "0");
    assert_string_equal(count_label(999).text, "999");
    assert_string_equal(count_label(1000007).text, "1,000,007");
    assert_string_equal(count_label(UINT64_MAX).text, "18,446,744,073,709,551,615");
    assert_string_equal(share_label(0, 0).text, "0.0%");
    assert_string_equal(share_label(99999, 100000).text, "99.9%");
    assert_string_equal(share_label(UINT64_MAX, UINT64_MAX).text, "100.0%");
    assert_string_equal(time_label(999).text, "999 us");
    assert_string_equal(time_label(3500000).text, "3.50 s");
    assert_string_equal(time_label(7200000000).text, "7200 s");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(print_agrees_with_printf),
        cmocka_unit_test(a_full_string_is_cut_terminated_and_flagged),
        cmocka_unit_test(a_small_buffer_loses_nothing_on_its_way_to_a_descriptor),
        cmocka_unit_test(a_closed_pipe_is_an_error_and_no_signal),
        cmocka_unit_test(any_bytes_stay_text),
        cmocka_unit_test(sizes_have_three_digits),
        cmocka_unit_test(a_size_is_rounded_once),
        cmocka_unit_test(counts_shares_and_times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

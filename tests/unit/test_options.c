/* Option values as people type them, and the table that reads them from the environment. */
#include "interpose/base/option_values.h"
#include "interpose/base/options.h"
#include "report/io/strings.h"
#include "tests/unit/support.h"

#include <signal.h>
#include <unistd.h>

TEST(sizes_are_binary_in_any_spelling)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {
        {"536870912", 512 * MIB}, {"512M", 512 * MIB},
        {"512mb", 512 * MIB},     {"512 MiB", 512 * MIB},
        {"512Mi", 512 * MIB},     {"512\xc2\xa0MB", 512 * MIB},
        {"0.5G", 512 * MIB},      {".5g", 512 * MIB},
        {"1.5k", 1536},           {"2T", 2 * TIB},
        {"100 bytes", 100},       {"0", 0},
        {"50%", 40 * GIB},        {"12.5 %", 10 * GIB},
        {"100%", 80 * GIB},       {"18446744073709551615", UINT64_MAX},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct size size = {0};
        if (!value_read_size(cases[i].text, &size))
            fail_msg("%s was refused", cases[i].text);
        assert_int_equal(size_in_bytes(size, 80 * GIB), cases[i].bytes);
    }
}

TEST(a_bad_size_is_refused_and_sets_nothing)
{
    static const char *const texts[] = {"",
                                        "M",
                                        ".",
                                        "-1",
                                        "0.5",
                                        "1,5G",
                                        "1e9",
                                        "0x100",
                                        "1MM",
                                        "1 2",
                                        "5%%",
                                        "101%",
                                        "5 M%",
                                        "1.2.3",
                                        "2gigs",
                                        "16777216T",
                                        "18446744073709551616"};
    for (size_t i = 0; i < COUNT(texts); i++) {
        struct size size = {7, false};
        if (value_read_size(texts[i], &size))
            fail_msg("%s was accepted", texts[i]);
        assert_int_equal(size.amount, 7);
    }
}

TEST(durations_are_read_as_milliseconds)
{
    static const struct {
        const char *text;
        uint64_t milliseconds;
    } cases[] = {{"0", 0},      {"1.5", 1500},     {"250ms", 250},
                 {".5 s", 500}, {"5 Min", 300000}, {"2h", 7200000}};
    uint64_t value;
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_true(value_read_duration(cases[i].text, &value));
        assert_int_equal(value, cases[i].milliseconds);
    }
    assert_false(value_read_duration("99999999999h", &value));
}

TEST(counts_and_choices_must_match_whole)
{
    uint64_t value = 7;
    assert_false(value_read_count("129", 128, &value));
    assert_false(value_read_count("12x", 128, &value));
    assert_false(value_read_count("", 128, &value));
    assert_false(value_read_count("18446744073709551616", UINT64_MAX, &value));
    assert_false(value_read_choice("tra", "pool|track|off", &value));
    assert_false(value_read_choice("pool|track", "pool|track|off", &value));
    assert_int_equal(value, 7);
    assert_true(value_read_count("0128", 128, &value));
    assert_int_equal(value, 128);
    assert_true(value_read_choice("OFF", "pool|track|off", &value));
    assert_int_equal(value, 2);
}

static uint64_t signal_of(const char *text)
{
    uint64_t number = 0;
    bool is_read = value_read_signal(text, &number);
    assert_int_equal(is_read, number != 0);
    return number;
}

TEST(only_signals_that_a_program_survives_are_accepted)
{
    static const char *const refused[] = {"KILL", "9", "SEGV", "0", "SIG", "RTMIN+", "RTMIN+60"};
    assert_int_equal(signal_of("USR1"), SIGUSR1);
    assert_int_equal(signal_of("sigusr2"), SIGUSR2);
    assert_int_equal(signal_of("1"), SIGHUP);
    assert_int_equal(signal_of("SIGRTMIN+2"), SIGRTMIN + 2);
    for (size_t i = 0; i < COUNT(refused); i++)
        assert_int_equal(signal_of(refused[i]), 0);
}

static char complaints[4096];
static struct writer complaint_writer;

static void note_complaint(const char *line)
{
    print(&complaint_writer, "%s\n", line);
}

static void read_from(const char **environment)
{
    char **own = environ;
    complaint_writer = writer_for_string(complaints, sizeof complaints);
    environ = (char **)environment;
    options_read(note_complaint);
    environ = own;
}

#define READ(...) read_from((const char *[]){__VA_ARGS__, NULL})

TEST(an_empty_environment_gives_the_defaults)
{
    READ("HOME=/");
    assert_string_equal(complaints, "");
    assert_int_equal(options.mode, MODE_POOL);
    assert_int_equal(options.free, FREE_WAIT);
    assert_int_equal(options.pool.limit.amount, NO_LIMIT);
    assert_int_equal(options.stack_depth, 32);
    assert_string_equal(options.report, "stderr");
    assert_string_equal(options.json, "");
}

TEST(values_may_have_spaces_quotes_and_a_carriage_return)
{
    READ("CUDAPOOL_LIMIT= \"512 MiB\"\r", "CUDAPOOL_MODE='Track'", "CUDAPOOL_HELP=yes",
         "CUDAPOOL_JSON= my report.json ", "CUDAPOOL_REPORT=NONE", "CUDAPOOL_STACK_DEPTH= ");
    assert_string_equal(complaints, "");
    assert_int_equal(options.pool.limit.amount, 512 * MIB);
    assert_int_equal(options.mode, MODE_TRACK);
    assert_int_equal(options.help, 1);
    assert_string_equal(options.json, "my report.json");
    assert_string_equal(options.report, "");
    assert_int_equal(options.stack_depth, 32);
}

TEST(a_bad_value_or_name_gets_a_line_and_the_default)
{
    READ("CUDAPOOL_STACK_DEPTH=129");
    assert_string_equal(complaints, "CUDAPOOL_STACK_DEPTH=129 cannot be read; expected a number "
                                    "from 0 to 128. Using 32\n");
    assert_int_equal(options.stack_depth, 32);
    READ("cudapool_limit=1G");
    assert_true(starts_with(complaints, "cudapool_limit is not an option"));
    assert_true(contains(complaints, "MODE, LIMIT,"));
    assert_int_equal(options.pool.limit.amount, NO_LIMIT);
}

TEST(every_default_can_be_typed_and_is_in_the_help)
{
    char help[8192];
    struct writer writer = writer_for_string(help, sizeof help);
    READ("HOME=/");
    options_write_help(&writer);
    const char *name, *default_value, *meaning, *in_force;
    int index = 0;
    for (; !cudapool_describe_option(index, &name, &default_value, &meaning); index++) {
        assert_null(cudapool_check_option(name, default_value));
        assert_true(contains(help, name) && contains(help, meaning));
        assert_true(options_get((unsigned)index, &name, &in_force));
        assert_string_equal(in_force, default_value);
    }
    assert_true(index > 10);
    assert_false(options_get((unsigned)index, &name, &in_force));
}

TEST(the_caps_follow_the_device)
{
    struct pool_group group = {0};
    READ("HOME=/");
    assert_int_equal(policy_shape_device(&group, &options.pool, 80 * GIB), NO_LIMIT);
    assert_int_equal(group.max_idle, 8 * GIB);
    assert_int_equal(group.max_shared, 4 * GIB);
    READ("CUDAPOOL_LIMIT=25%", "CUDAPOOL_MAX_SHARED=0", "CUDAPOOL_MAX_IDLE=1G");
    assert_int_equal(policy_shape_device(&group, &options.pool, 80 * GIB), 20 * GIB);
    assert_int_equal(group.max_idle, GIB);
    assert_int_equal(group.max_shared, 0);
    /* A share that rounds to nothing must not turn sharing off. */
    READ("CUDAPOOL_LIMIT=10");
    policy_shape_device(&group, &options.pool, 80 * GIB);
    assert_int_not_equal(group.max_shared, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_are_read_as_milliseconds),
        cmocka_unit_test(sizes_are_binary_in_any_spelling),
        cmocka_unit_test(a_bad_size_is_refused_and_sets_nothing),
        cmocka_unit_test(counts_and_choices_must_match_whole),
        cmocka_unit_test(only_signals_that_a_program_survives_are_accepted),
        cmocka_unit_test(an_empty_environment_gives_the_defaults),
        cmocka_unit_test(values_may_have_spaces_quotes_and_a_carriage_return),
        cmocka_unit_test(a_bad_value_or_name_gets_a_line_and_the_default),
        cmocka_unit_test(every_default_can_be_typed_and_is_in_the_help),
        cmocka_unit_test(the_caps_follow_the_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

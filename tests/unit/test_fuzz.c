/* Each parser on seeded mutations of good input. `make fuzz` searches further. */
#include "report/io/writer.h"
#include "tests/unit/fuzz_targets.h"
#include "tests/unit/support.h"

#include <unistd.h>

enum { LONGEST_INPUT = 6000, MAX_MUTATIONS = 5 };

struct input {
    size_t count;
    char bytes[LONGEST_INPUT];
};

static void insert(struct input *input, size_t place, const char *bytes, size_t count)
{
    if (count > LONGEST_INPUT - input->count)
        return;
    memmove(input->bytes + place + count, input->bytes + place, input->count - place);
    memcpy(input->bytes + place, bytes, count);
    input->count += count;
}

static void mutate(struct input *input, const char *donor, struct random *random)
{
    size_t place = random_below(random, input->count + 1), left = input->count - place;
    size_t start = random_below(random, strlen(donor));
    size_t length = 1 + random_below(random, strlen(donor) - start);
    uint64_t choice = random_below(random, 50);
    if (choice == 0) {
        /* Long enough to overflow a number, a line or a path. */
        for (uint64_t count = random_size(random, 4, 13); count; count--)
            insert(input, input->count - left, donor + start, 1);
    } else if (choice < 12) {
        insert(input, place, &(char){(char)random_below(random, 256)}, 1);
    } else if (choice < 36) {
        insert(input, place, donor + start, choice % 2 ? length : 1);
    } else {
        length = choice % 2 && left ? 1 : random_below(random, left + 1);
        memmove(input->bytes + place, input->bytes + place + length, left - length);
        input->count -= length;
    }
}

static void try_input(const struct fuzz_target *target, const struct input *input)
{
    /* A copy of the exact size, so that a sanitizer sees any read past the end. */
    char *bytes = calloc(1, input->count + 1), buffer[256];
    assert_non_null(bytes);
    const char *problem = target->run(memcpy(bytes, input->bytes, input->count), input->count);
    if (problem) {
        struct writer writer = {buffer, sizeof buffer, .descriptor = STDERR_FILENO,
                                .escape = ESCAPE_TERMINAL};
        print(&writer, "input: %s\n", bytes);
        writer_flush(&writer);
    }
    free(bytes);
    if (problem)
        fail_msg("%s", problem);
}

static void fuzz(const char *name, int runs)
{
    static struct input input;
    const struct fuzz_target *target = fuzz_target_named(name);
    struct random random = {1};
    assert_non_null(target);
    for (int run = 0; run < runs; run++) {
        const char *seed = target->seeds[run % FUZZ_SEEDS];
        input.count = 0;
        insert(&input, 0, seed, strlen(seed));
        for (uint64_t left = random_below(&random, MAX_MUTATIONS); left; left--)
            mutate(&input, target->seeds[random_below(&random, FUZZ_SEEDS)], &random);
        try_input(target, &input);
    }
}

TEST(options_survive_any_value)
{
    fuzz("options", 2000);
}

TEST(suppressions_survive_any_file)
{
    fuzz("suppressions", 20000);
}

TEST(the_replay_survives_any_trace)
{
    fuzz("trace", 10000);
}

TEST(names_survive_any_symbol)
{
    fuzz("names", 20000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_survive_any_value),
        cmocka_unit_test(suppressions_survive_any_file),
        cmocka_unit_test(the_replay_survives_any_trace),
        cmocka_unit_test(names_survive_any_symbol),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

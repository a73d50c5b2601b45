/* The parsers, each wrapped in checks that hold for any input. The seeded tests and libFuzzer share
 * them. */
#ifndef TESTS_UNIT_FUZZ_TARGETS_H
#define TESTS_UNIT_FUZZ_TARGETS_H

#include <stddef.h>

enum { FUZZ_SEEDS = 3 };

struct fuzz_target {
    const char *name;
    /* bytes[count] is 0. Returns NULL, or the check that failed. */
    const char *(*run)(const char *bytes, size_t count);
    const char *seeds[FUZZ_SEEDS];
};

/* options, suppressions, trace or names; NULL for any other. */
const struct fuzz_target *fuzz_target_named(const char *name);

#endif

/* libFuzzer's entry points. FUZZ_TARGET names the target, and the folder that gets its seeds. */
#include "tests/unit/fuzz_targets.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct fuzz_target *target;

static _Noreturn void stop(const char *reason)
{
    (void)fprintf(stderr, "fuzzer: %s\n", reason);
    abort();
}

int LLVMFuzzerInitialize(__attribute__((unused)) int *argc, __attribute__((unused)) char ***argv)
{
    target = fuzz_target_named(getenv("FUZZ_TARGET"));
    if (!target)
        stop("set FUZZ_TARGET to options, suppressions, trace or names");
    for (int i = 0; i < FUZZ_SEEDS; i++) {
        char path[64];
        (void)snprintf(path, sizeof path, "%s/seed-%d", target->name, i);
        FILE *file = fopen(path, "w");
        if (!file || fputs(target->seeds[i], file) < 0 || fclose(file))
            stop("cannot write the seeds; make a folder named after the target");
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *bytes = calloc(1, size + 1);
    if (!bytes)
        stop("host memory ran out");
    const char *problem = target->run(memcpy(bytes, data, size), size);
    free(bytes);
    if (problem)
        stop(problem);
    return 0;
}

/* conformance CASE...   runs the cases in order and prints what they observe
 * conformance --list    prints the batch, name and trait of each case */
#include "case.h"
#include "rig.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static struct test_case *cases, **last_link = &cases;

void case_register(struct test_case *test_case)
{
    *last_link = test_case;
    last_link = &test_case->next;
}

void observe(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
}

void verify(bool holds, const char *claim)
{
    printf("%s: %s\n", holds ? "holds" : "FAILED", claim);
}

void must(CUresult status, const char *step)
{
    if (status == CUDA_SUCCESS)
        return;
    printf("FAILED: %s = %d\n", step, status);
    _Exit(1); /* exit would shut the driver down, and the other threads would fail too */
}

void figure(const char *name, unsigned long long value)
{
    printf("figure: %s %llu\n", name, value);
}

void skip(const char *reason)
{
    printf("skipped: %s\n", reason);
}

unsigned long long setting(const char *name, unsigned long long fallback)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : fallback;
}

static const struct test_case *find_case(const char *name)
{
    const struct test_case *found = cases;
    while (found && strcmp(found->name, name) != 0)
        found = found->next;
    return found;
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0); /* a crash must not hide how far the case got */
    if (argc == 2 && strcmp(argv[1], "--list") == 0) {
        for (const struct test_case *each = cases; each; each = each->next)
            printf("%s %s %s\n", each->batch, each->name,
                   each->trait == ANY_FREE ? "any" : "waiting");
        return 0;
    }
    if (argc < 2) {
        fprintf(stderr, "usage: %s --list | CASE...\n", argv[0]);
        return 2;
    }
    for (int i = 1; i < argc; i++) {
        if (!find_case(argv[i])) {
            fprintf(stderr, "%s: no case is named %s; try --list\n", argv[0], argv[i]);
            return 2;
        }
    }
    MUST(cuInit(0));
    rig_start();
    for (int i = 1; i < argc; i++) {
        printf("case: %s\n", argv[i]);
        find_case(argv[i])->run();
    }
    return 0;
}

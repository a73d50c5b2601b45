#include "scenario.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MOST_SCENARIOS = 64, MOST_THREADS = 64, FAILED = 70 };

static struct {
    const char *name;
    void (*run)(void);
} scenarios[MOST_SCENARIOS];
static int scenario_count;

char **arguments;

void scenario_register(const char *name, void (*run)(void))
{
    CHECK(scenario_count < MOST_SCENARIOS);
    scenarios[scenario_count].name = name;
    scenarios[scenario_count++].run = run;
}

void scenario_fail(const char *file, int line, const char *text)
{
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, text);
    _exit(FAILED);
}

void scenario_compare(const char *file, int line, const char *text, long long actual,
                      long long expected)
{
    if (actual == expected)
        return;
    fprintf(stderr, "got %lld, expected %lld\n", actual, expected);
    scenario_fail(file, line, text);
}

size_t number_in(const char *text)
{
    static const char units[] = "KMG";
    char *end;
    size_t number = strtoull(text, &end, 10);
    const char *unit = *end ? strchr(units, *end) : NULL;
    return unit ? number << 10 * (unit - units + 1) : number;
}

bool argument_is(int index, const char *text)
{
    return arguments[index] && !strcmp(arguments[index], text);
}

void show(const char *name, long long value)
{
    printf("%s %lld\n", name, value);
    fflush(stdout);
}

void await_test(void)
{
    show("ready", 0);
    /* Not read, during which ThreadSanitizer holds signals back. */
    while (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1) < 0)
        EQUAL(errno, EINTR);
}

pthread_t start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    MUST(pthread_create(&thread, NULL, run, argument));
    return thread;
}

void run_threads(int count, void *(*run)(void *))
{
    pthread_t threads[MOST_THREADS];
    CHECK(count <= MOST_THREADS);
    for (int i = 0; i < count; i++)
        threads[i] = start_thread(run, (void *)((uintptr_t)i + 1));
    for (int i = 0; i < count; i++)
        MUST(pthread_join(threads[i], NULL));
}

uint32_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (uint32_t)(*state >> 33);
}

int main(int count, char **words)
{
    /* Some scenarios crash on purpose. */
    MUST(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
    for (int i = 0; count > 1 && i < scenario_count; i++)
        if (!strcmp(words[1], scenarios[i].name)) {
            arguments = words + 2;
            scenarios[i].run();
            return 0;
        }
    scenario_fail(__FILE__, __LINE__, "no such scenario");
}

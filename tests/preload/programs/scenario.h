/* A test program holds named scenarios and runs one: PROGRAM SCENARIO [ARGUMENT...]. */
#ifndef SCENARIO_H
#define SCENARIO_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define NOINLINE __attribute__((noinline))

#define SCENARIO(name)                                             \
    static void name(void);                                        \
    __attribute__((constructor)) static void register_##name(void) \
    {                                                              \
        scenario_register(#name, name);                            \
    }                                                              \
    static void name(void)

#define CHECK(condition) ((condition) ? (void)0 : scenario_fail(__FILE__, __LINE__, #condition))
#define EQUAL(actual, expected) \
    scenario_compare(__FILE__, __LINE__, #actual, (long long)(actual), (long long)(expected))
/* Every API under test has zero for success. */
#define MUST(call) EQUAL(call, 0)

/* Those after the scenario's name, and then NULL. */
extern char **arguments;

void scenario_register(const char *name, void (*run)(void));
__attribute__((noreturn)) void scenario_fail(const char *file, int line, const char *text);
void scenario_compare(const char *file, int line, const char *text, long long actual,
                      long long expected);

/* K, M or G may follow the digits. */
size_t number_in(const char *text);
bool argument_is(int index, const char *text);

/* Prints a line "name value" for the test to read, and flushes it. */
void show(const char *name, long long value);

/* Shows "ready", and returns when the test closes standard input. */
void await_test(void);

pthread_t start_thread(void *(*run)(void *), void *argument);
/* Each thread gets its number, from 1. Returns when all have ended. */
void run_threads(int count, void *(*run)(void *));

uint32_t next_random(uint64_t *state);

#ifdef __cplusplus
}
#endif

#endif

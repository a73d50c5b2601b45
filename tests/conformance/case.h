/* How a case is declared, and what it may print. Output must depend on nothing but the behaviour
 * under test: no address, no time, no leftover of an earlier case. */
#ifndef CONFORMANCE_CASE_H
#define CONFORMANCE_CASE_H

#include <cuda.h>
#include <stdbool.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* A row of a table of functions: the name, and the function. */
#define NAMED(function)     \
    {                       \
#function, function \
    }

enum case_trait {
    ANY_FREE,
    WAITING_FREE /* looks from the host for the wait that CUDAPOOL_FREE=ordered leaves out */
};

struct test_case {
    const char *batch, *name;
    enum case_trait trait;
    void (*run)(void);
    struct test_case *next;
};

void case_register(struct test_case *test_case);

/* Cases of one batch share a process. Each starts with device 0's primary context current. */
#define CASE(batch, name, trait)                                            \
    static void name(void);                                                 \
    __attribute__((constructor)) static void register_##name(void)          \
    {                                                                       \
        static struct test_case entry = {#batch, #name, trait, name, NULL}; \
        case_register(&entry);                                              \
    }                                                                       \
    static void name(void)

/* An observation: whatever the driver does alone is right. */
__attribute__((format(printf, 1, 2))) void observe(const char *format, ...);
#define SHOW(expression) observe("%s = %lld", #expression, (long long)(expression))

/* A claim that must hold with or without the library. */
void verify(bool holds, const char *claim);
#define VERIFY(condition) verify(condition, #condition)

/* A step that has to succeed for the case to go on. */
void must(CUresult status, const char *step);
#define MUST(call) must(call, #call)

/* A number that may differ between runs; the runner judges it. */
void figure(const char *name, unsigned long long value);

/* The case should return after this. */
void skip(const char *reason);

/* A number from the environment. */
unsigned long long setting(const char *name, unsigned long long fallback);

#endif

/* cmocka, and what every unit test may need. */
#ifndef TESTS_UNIT_SUPPORT_H
#define TESTS_UNIT_SUPPORT_H

#include "tests/unit/random.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* cmocka 1.1 does not tell the analyser that a failed assertion ends the test. */
#ifdef __clang_analyzer__
#undef assert_non_null
#define assert_non_null(pointer) ((pointer) ? (void)0 : abort())
#endif

#define KIB (1ULL << 10)
#define MIB (1ULL << 20)
#define GIB (1ULL << 30)
#define TIB (1ULL << 40)

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define TEST(name) static void name(__attribute__((unused)) void **state)

/* Zeroed memory that stays reachable to the end. The library never takes its structures apart, and
 * this way a leak checker reports only what they have lost. */
void *keep(size_t size);

/* Makes the nth host allocation from now fail, counting from 1. */
void host_failure_arm(unsigned nth);

/* Returns true if that allocation was reached. */
bool host_failure_disarm(void);

/* A stream that reads these bytes. The caller closes it. */
FILE *stream_of(const char *bytes, size_t count);

#endif

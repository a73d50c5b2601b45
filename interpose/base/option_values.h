/* Option values as people type them. Each reader takes trimmed text, and leaves its result alone
 * when it returns false. None depends on the locale. */
#pragma once

#include "pool/policy.h"

bool value_read_size(const char *text, struct size *size);
bool value_read_duration(const char *text, uint64_t *milliseconds); /* a bare number is seconds */
bool value_read_count(const char *text, uint64_t most, uint64_t *count);

/* The index of text among choices, which are separated by '|'. */
bool value_read_choice(const char *text, const char *choices, uint64_t *index);

/* A signal that a program can catch and carry on from: USR1, SIGUSR1, RTMIN+2 or a number. */
bool value_read_signal(const char *text, uint64_t *number);

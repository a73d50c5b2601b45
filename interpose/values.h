/* Option values as people type them. Each reader takes trimmed text, and leaves its result alone
 * when it returns false. None depends on the locale. */
#ifndef INTERPOSE_VALUES_H
#define INTERPOSE_VALUES_H

#include <stdbool.h>
#include <stdint.h>

/* A number of bytes, or a share of some capacity. */
struct size {
    uint64_t amount; /* bytes, or billionths */
    bool is_share;
};

bool value_read_size(const char *text, struct size *size);
bool value_read_count(const char *text, uint64_t most, uint64_t *count);

/* The index of text among choices, which are separated by '|'. */
bool value_read_choice(const char *text, const char *choices, uint64_t *index);

/* A signal that a program can catch and carry on from: USR1, SIGUSR1, RTMIN+2 or a number. */
bool value_read_signal(const char *text, uint64_t *number);

uint64_t size_in_bytes(struct size size, uint64_t capacity);

#endif

/* Scratch memory for one report. It comes from mmap, because a report may be written from a signal
 * handler, or after malloc has failed. The report's lock guards it. */
#ifndef REPORT_ARENA_H
#define REPORT_ARENA_H

#include <stdbool.h>
#include <stddef.h>

/* Zeroed memory, or NULL. */
void *arena_take(size_t size);

/* A terminated copy, or NULL. */
char *arena_copy(const char *text, size_t length);

/* True if a request has failed since the last clear. */
bool arena_ran_out(void);

void arena_clear(void);

#endif

/* Scratch memory for one report. It comes from mmap, because a report may be written from a signal
 * handler, or after malloc has failed. The report's lock guards it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Zeroed memory, or NULL. */
void *scratch_take(size_t size);

/* A terminated copy, or NULL. */
char *scratch_copy(const char *text, size_t length);

/* True if a request has failed since the last clear. */
bool scratch_ran_out(void);

void scratch_clear(void);

/* Blocks that other processes have exported from inside their slabs; see sharing.h. */
#ifndef INTERPOSE_IMPORTS_H
#define INTERPOSE_IMPORTS_H

#include "interpose/books.h"

/* location is a gap between slabs. Makes it the imported block that holds address, or else
 * narrows it to leave imported blocks out. */
void imports_locate(uint64_t address, struct location *location);

/* Locked. */
void imports_forget(const struct context *context);

#endif

/* A descriptor that the library keeps open. Some programs close them all, and the number may by
 * then name a file of theirs. Signal-safe. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct descriptor {
    int number; /* 0 for none */
    dev_t device;
    ino_t inode;
};

/* Takes over a new descriptor, or a -1. */
struct descriptor descriptor_keep(int number);

bool descriptor_is_open(const struct descriptor *descriptor);
void descriptor_close(struct descriptor *descriptor);

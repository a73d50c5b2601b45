/* Slabs from the driver and back to it, and each device's limit. */
#ifndef INTERPOSE_SUPPLY_H
#define INTERPOSE_SUPPLY_H

#include "interpose/books.h"

enum { EVERY_DEVICE = -1, PINNED_MEMORY = -2 };

/* Locked. Readies an empty source for a context whose device is set. */
void supply_attach(struct source *source, struct context *context, bool is_pinned, unsigned flags);

/* Locked. The source's slabs have gone with their context. */
void supply_forget(struct source *source);

/* Locked. Sets bytes aside for a driver call, if the limit allows; settle them when it returns. */
bool supply_promise(int device, uint64_t bytes);
void supply_settle(int device, uint64_t bytes);

/* Releases what is over the idle cap. */
RARE void supply_shed(struct pool_group *group);

/* Releases the idle slabs of a device, or of EVERY_DEVICE or PINNED_MEMORY. Returns the bytes. */
uint64_t supply_trim(int device);

struct retry {
    int tries;
    uint64_t slabs_released;
};

/* After a call has run out of memory: trims, and says whether to try again. Start with zeros. */
RARE bool supply_reclaim(int device, struct retry *retry);

#endif

/* Freed blocks that earlier work may still be using. Each rests until an event on its whole context
 * has passed, so no kernel of any stream can touch a reused block, whether or not its launch was
 * seen. The event is recorded some time after the free, for a batch of them. */
#pragma once

#include "interpose/driver/call.h"
#include "interpose/state/state.h"

/* False if the block's free has to wait for the GPU instead. */
LOCKED bool resting_accepts(const struct block *block);

/* Takes the range of a block whose record has ended. True if resting_tend is due. */
LOCKED bool resting_add(struct range *range);

/* Starts a batch on its way if enough has gathered, and waits while more rests than the idle cap.
 */
NOINLINE void resting_tend(struct cuda_pool *pool);

/* After a miss: a range from what has rested long enough, or from waiting for it if that is better
 * than growing. Otherwise NULL. */
LOCKED struct range *resting_take_relocking(struct cuda_pool *pool, uint64_t size,
                                            uint64_t alignment);

/* Makes the program's own synchronisation of a context, which may be NULL. That ends the rest of
 * the device blocks freed before it, and needs no event. */
CUresult resting_synchronize(struct call *call, struct context *context);

/* Returns all that it can of a device, or of EVERY_DEVICE or PINNED_MEMORY. */
LOCKED void resting_return_relocking(int device, bool may_wait);

/* Before the context's pools are forgotten. */
LOCKED void resting_forget(struct context *context);

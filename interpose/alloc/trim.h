/* Giving idle slabs back, and making a call again that ran out of memory. */
#pragma once

#include "interpose/driver/call.h"
#include "pool/pool.h"

/* Releases what is over the idle cap. */
NOINLINE void trim_over_cap(struct pool_group *group);

/* Releases the idle slabs of a device, or of EVERY_DEVICE or PINNED_MEMORY. Returns the bytes. */
uint64_t trim_idle(int device);

struct retry {
    uint64_t size; /* of the request, if known; the rest starts as zeros */
    int tries;
    uint64_t slabs_released;
    bool has_asked;
};

/* After a call has run out of memory: trims, or else asks other processes to, and says whether to
 * try again. */
NOINLINE bool trim_for_retry(int device, struct retry *retry);

/* Makes the call, and if it runs out of memory goes on as call_again does. */
CUresult call_retrying(struct call *call);
CUresult call_again(struct call *call);

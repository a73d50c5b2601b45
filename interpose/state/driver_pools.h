/* The driver's stream-ordered pools. Drivers up to 13.0 cannot be asked where a pool lies, so each
 * handle is noted as it is given out. An imported pool needs no record, since nothing can be
 * allocated from it. Nor does the choice of a current pool, which has to match its place. */
#pragma once

#include "interpose/state/state.h"

struct driver_pool {
    CUmemoryPool handle;
    enum kind kind; /* of its blocks */
    int device;     /* or -1 */
    bool has_own_threshold;
    UT_hash_handle hh;
};

GUARDED extern struct driver_pool *driver_pools;

LOCKED struct driver_pool *driver_pool_find(CUmemoryPool handle);

/* Also counts it as an object, under the stack that first met it. */
void driver_pool_note(CUmemoryPool handle, enum kind kind, int device);

/* The device whose memory this is, or -1 for the host's or none. */
int device_at_location(const CUmemLocation *location);

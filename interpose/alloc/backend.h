/* Slabs from the driver and back to it. */
#pragma once

#include "interpose/state/state.h"

/* Readies an empty pool for a context whose device is set. */
LOCKED void backend_attach(struct cuda_pool *pool, struct context *context, bool is_pinned,
                           unsigned flags);

/* The pool's slabs have gone with their context. */
LOCKED void backend_forget(struct cuda_pool *pool);

/* Sets bytes aside for a driver call, if the device's limit allows. */
LOCKED static inline bool device_reserve(int device, uint64_t bytes)
{
    return limit_reserve(&state.devices[device].limit, *held_bytes(device), bytes);
}

LOCKED static inline void device_unreserve(int device, uint64_t bytes)
{
    limit_unreserve(&state.devices[device].limit, bytes);
}

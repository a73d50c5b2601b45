/* Stream-ordered allocation. Each stream has a pool of its own, whose free ranges only
 * its own later work can get. So reuse on one stream needs no driver call, and blocks coalesce.
 * An idle slab moves to another pool behind an event, recorded only when it is wanted. */
#pragma once

#include "interpose/state/state.h"

struct stream_key {
    uintptr_t stream;
    CUcontext context; /* for the default streams, which every context has */
};

struct stream_key stream_key_of(CUstream stream);

LOCKED bool stream_pool_owns(const struct stream_key *key, const struct range *range);

/* stream is not NULL, and size is in the pool's range. CUDA_ERROR_NOT_SUPPORTED leaves the
 * request to the driver: the stream is capturing, or its context is not pooled. */
CUresult stream_pool_allocate(uint64_t *address, uint64_t size, uint64_t alignment,
                              CUstream stream);

/* The stream is about to be destroyed. */
void stream_pool_end(CUstream stream);

LOCKED void stream_pools_forget(struct context *context);

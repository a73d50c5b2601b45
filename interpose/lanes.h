/* Stream-ordered allocation. Each stream has a pool of its own, its lane, whose free ranges only
 * its own later work can get. So reuse on one stream needs no driver call, and blocks coalesce.
 * An idle slab moves to another lane behind an event, recorded only when it is wanted. */
#ifndef INTERPOSE_LANES_H
#define INTERPOSE_LANES_H

#include "interpose/books.h"

struct lane_key {
    uintptr_t stream;
    CUcontext context; /* for the default streams, which every context has */
};

struct lane_key lane_key_of(CUstream stream);

/* Locked. */
bool lane_owns(const struct lane_key *key, const struct range *range);

/* stream is not NULL, and size is in the pool's range. CUDA_ERROR_NOT_SUPPORTED leaves the
 * request to the driver: the stream is capturing, or its context is not pooled. */
CUresult lanes_allocate(uint64_t *address, uint64_t size, uint64_t alignment, CUstream stream);

/* Locked. */
void lanes_forget(struct context *context);

#endif

/* Pooled blocks that have been freed on a stream, and go back to their pool once it gets there. */
#pragma once

#include "interpose/state/blocks.h"

/* An event that marks the work queued on a stream so far. */
struct pending_free *stream_free_prepare(CUstream stream, CUresult *error);

/* Takes over pending and the block's range; block is NULL if it has gone meanwhile. */
LOCKED void stream_free_add(struct pending_free *pending, const struct block *block);

/* As with the driver, a block is valid until its stream gets there. If address is in such a one,
 * fills in the block's part of location. */
void stream_free_locate(uint64_t address, struct location *location);

/* Returns a few ranges whose streams have got there. It never waits. */
LOCKED NOINLINE void stream_free_poll_relocking(void);

/* Waits for every range of a device or of EVERY_DEVICE, or freed on a context's streams. */
void stream_free_drain(int device);
void stream_free_drain_streams_of(const struct context *context);

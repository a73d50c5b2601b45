/* Pooled blocks that have been freed on a stream, and go back to their pool once it gets there. */
#ifndef INTERPOSE_PARKING_H
#define INTERPOSE_PARKING_H

#include "interpose/books.h"

/* An event that marks the work queued on a stream so far. */
struct parked *parking_mark(CUstream stream, CUresult *error);

/* Locked. Takes over the mark and the block's range; block is NULL if it has gone meanwhile. */
void parking_add(struct parked *mark, const struct block *block);

/* As with the driver, a block is valid until its stream gets there. If address is in such a one,
 * fills in the block's part of location. */
void parking_locate(uint64_t address, struct location *location);

/* Returns a few ranges whose streams have got there. It never waits. */
RARE void parking_poll(void);

/* Waits for every range of a device, or of EVERY_DEVICE. */
void parking_drain(int device);

void parking_drain_streams_of(const struct context *context);

#endif

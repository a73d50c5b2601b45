/* Allocation, from a pool or by the driver. */
#ifndef INTERPOSE_ALLOCATE_H
#define INTERPOSE_ALLOCATE_H

#include "interpose/books.h"

/* Starts any allocation: takes its stack, and counts it towards CUDAPOOL_FAIL_AT. False, with the
 * failure already explained, if it is the one to fail. */
bool allocate_begin(struct request *request);

/* Makes the call within the limit, trims and retries if need be, and counts the result under the
 * key that it stores through its first argument. Call allocate_begin first. */
RARE CUresult allocate_by_driver(struct call *call, struct request *request, enum key_tag tag);

/* For a call that we cannot place on a device. It should fail; if not, the report says so. */
RARE CUresult allocate_uncounted(struct call *call);

/* A stream-ordered allocation by the driver, whose size includes realigned_padding. */
CUresult allocate_padded(struct call *call, uint32_t padding);

/* Locked, and may drop the lock meanwhile. A range from what the source holds or from a new slab;
 * failing that, after a trim. On NULL, *status is the pool's. */
struct range *allocate_range(struct source *source, uint64_t size, uint64_t alignment, int *status);

/* Locked, and unlocks. Counts the range as a block, and readies it for the program. Returns its
 * address, or 0 if host memory is out. */
uint64_t allocate_hand_out(struct range *range, const struct request *request);

#endif

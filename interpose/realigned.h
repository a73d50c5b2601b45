/* Alignments wider than the driver offers, for the stream-ordered blocks that it serves. It is
 * asked for padding too, the program gets an address inside, and a free is turned back into one of
 * the whole allocation. */
#ifndef INTERPOSE_REALIGNED_H
#define INTERPOSE_REALIGNED_H

#include "interpose/books.h"

static inline uint32_t realigned_padding(uint64_t alignment)
{
    return alignment > POOL_ALIGNMENT ? (uint32_t)(alignment - POOL_ALIGNMENT) : 0;
}

/* Follows every stream-ordered allocation by the driver, padded or not; result is its answer.
 * Aligns the address that the call stored. With no host memory, frees it and fails. */
RARE CUresult realigned_adopt(struct call *call, uint32_t padding, CUresult result);

/* call_driver, for a cuMemFree or cuMemFreeAsync whose address may be such a block's. */
RARE CUresult realigned_free(struct call *call);

#endif

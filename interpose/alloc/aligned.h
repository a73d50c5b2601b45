/* Alignments wider than the driver offers, for the stream-ordered blocks that it serves. It is
 * asked for padding too, the program gets an address inside, and a free is turned back into one of
 * the whole allocation. */
#pragma once

#include "interpose/driver/call.h"
#include "pool/pool.h"

static inline uint32_t aligned_padding(uint64_t alignment)
{
    return alignment > POOL_ALIGNMENT ? (uint32_t)(alignment - POOL_ALIGNMENT) : 0;
}

/* Follows every stream-ordered allocation by the driver, padded or not; result is its answer.
 * Aligns the address that the call stored. With no host memory, frees it and fails. */
NOINLINE CUresult aligned_adopt(uint64_t *stored, CUstream stream, uint32_t padding,
                                CUresult result);

/* driver_call, for a cuMemFree or cuMemFreeAsync whose address may be such a block's. */
NOINLINE CUresult aligned_free(struct call *call, uint64_t address);

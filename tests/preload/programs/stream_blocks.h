/* Stream-ordered calls that must succeed, for the scenarios that are linked with the library. */
#ifndef STREAM_BLOCKS_H
#define STREAM_BLOCKS_H

#include "device.h"

#include <cudapool.h>

static inline CUdeviceptr take(size_t size, size_t alignment, CUstream stream)
{
    void *block;
    MUST(cudapool_malloc_async(&block, size, alignment, stream));
    return (uintptr_t)block;
}

static inline void give(CUdeviceptr block, CUstream stream)
{
    MUST(cudapool_free_async((void *)block, stream));
}

#endif

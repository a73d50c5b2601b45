// RMM's pool and arena. Both reserve their memory up front, as RMM recommends.
#ifndef TESTS_BENCH_RMM_ALLOCATORS_H
#define TESTS_BENCH_RMM_ALLOCATORS_H

#include "allocators.h"

#include <rmm/mr/arena_memory_resource.hpp>
#include <rmm/mr/cuda_memory_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>

template <typename Resource> struct RmmAllocator : Allocator {
    explicit RmmAllocator(size_t bytes) : resource(rmm::mr::cuda_memory_resource(), bytes)
    {
    }

    void *allocate(size_t bytes, cudaStream_t stream) override
    {
        return resource.allocate(cuda::stream_ref(stream), bytes, rmm::CUDA_ALLOCATION_ALIGNMENT);
    }

    void deallocate(void *block, size_t bytes, cudaStream_t stream) override
    {
        resource.deallocate(cuda::stream_ref(stream), block, bytes, rmm::CUDA_ALLOCATION_ALIGNMENT);
    }

    Resource resource;
};

struct RmmPool : RmmAllocator<rmm::mr::pool_memory_resource> {
    explicit RmmPool(size_t footprint) : RmmAllocator((footprint * 5 / 4 / MiB + 16) * MiB)
    {
    }

    size_t peak_reserved() override
    {
        return resource.pool_size();
    }
};

// An arena cannot grow, so it gets more room.
struct RmmArena : RmmAllocator<rmm::mr::arena_memory_resource> {
    explicit RmmArena(size_t footprint)
        : RmmAllocator(capacity_for(footprint)), capacity(capacity_for(footprint))
    {
    }

    static size_t capacity_for(size_t footprint)
    {
        return (footprint * 2 / MiB + 64) * MiB;
    }

    size_t peak_reserved() override
    {
        return capacity;
    }

    size_t capacity;
};

#endif

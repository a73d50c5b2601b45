#include "allocators.h"

#include "check.h"
#include "library.h"
#ifdef WITH_RMM
#include "rmm_allocators.h"
#endif

#include <cub/util_allocator.cuh>

#include <algorithm>
#include <cstdint>

namespace
{

size_t free_memory()
{
    size_t available, total;
    CHECK(cudaMemGetInfo(&available, &total));
    return available;
}

// The library's pool outlives a measurement, so it is emptied before and after each.
class LibraryPool
{
  public:
    explicit LibraryPool(cudapool_kind kind) : kind_(kind)
    {
        if (library_is_loaded()) {
            CHECK(cudapool_trim(0, nullptr));
            CHECK(cudapool_reset_peak(0));
        }
    }

    ~LibraryPool()
    {
        if (library_is_loaded())
            cudapool_trim(0, nullptr);
    }

    size_t peak_reserved() const
    {
        cudapool_stats stats = {};
        if (library_is_loaded())
            CHECK(cudapool_get_stats(kind_, 0, &stats));
        return stats.peak_reserved_bytes;
    }

  private:
    cudapool_kind kind_;
};

// The same calls with and without the preload.
struct Malloc : Allocator {
    Malloc()
    {
        streams = Streams::none;
    }

    void *allocate(size_t bytes, cudaStream_t) override
    {
        void *block;
        CHECK(cudaMalloc(&block, bytes));
        return block;
    }

    void deallocate(void *block, size_t, cudaStream_t) override
    {
        CHECK(cudaFree(block));
    }

    void observe() override
    {
        least_free = std::min(least_free, free_memory());
    }

    size_t peak_reserved() override
    {
        if (library_is_loaded())
            return pool.peak_reserved();
        observe();
        return free_memory() - least_free;
    }

    LibraryPool pool{CUDAPOOL_KIND_DEVICE};
    size_t least_free = SIZE_MAX;
};

struct MallocHost : Allocator {
    MallocHost()
    {
        streams = Streams::none;
    }

    void *allocate(size_t bytes, cudaStream_t) override
    {
        void *block;
        CHECK(cudaMallocHost(&block, bytes));
        return block;
    }

    void deallocate(void *block, size_t, cudaStream_t) override
    {
        CHECK(cudaFreeHost(block));
    }

    size_t peak_reserved() override
    {
        return pool.peak_reserved();
    }

    LibraryPool pool{CUDAPOOL_KIND_PINNED};
};

struct StreamApi : Allocator {
    void *allocate(size_t bytes, cudaStream_t stream) override
    {
        void *block;
        CHECK(cudapool_malloc_async(&block, bytes, 0, stream));
        return block;
    }

    void deallocate(void *block, size_t, cudaStream_t stream) override
    {
        CHECK(cudapool_free_async(block, stream));
    }

    size_t peak_reserved() override
    {
        return pool.peak_reserved();
    }

    LibraryPool pool{CUDAPOOL_KIND_DEVICE};
};

struct MallocAsync : Allocator {
    MallocAsync()
    {
        uint64_t never = UINT64_MAX, zero = 0;
        CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
        CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &never));
        CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReservedMemHigh, &zero));
    }

    ~MallocAsync() override
    {
        cudaDeviceSynchronize();
        cudaMemPoolTrimTo(pool, 0);
    }

    void *allocate(size_t bytes, cudaStream_t stream) override
    {
        void *block;
        CHECK(cudaMallocAsync(&block, bytes, stream));
        return block;
    }

    void deallocate(void *block, size_t, cudaStream_t stream) override
    {
        CHECK(cudaFreeAsync(block, stream));
    }

    size_t peak_reserved() override
    {
        uint64_t bytes;
        CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemHigh, &bytes));
        return bytes;
    }

    cudaMemPool_t pool;
};

struct Cub : Allocator {
    void *allocate(size_t bytes, cudaStream_t stream) override
    {
        void *block;
        CHECK(cache.DeviceAllocate(0, &block, bytes, stream));
        return block;
    }

    void deallocate(void *block, size_t, cudaStream_t) override
    {
        CHECK(cache.DeviceFree(0, block));
    }

    size_t peak_reserved() override
    {
        return cache.cached_bytes[0].free;
    }

    // Powers of two from 256 B, and nothing is ever given back. Its defaults cache only 6 MiB.
    cub::CachingDeviceAllocator cache{2, 8, cub::CachingDeviceAllocator::INVALID_BIN};
};

} // namespace

std::unique_ptr<Allocator> make_allocator(const std::string &name,
                                          [[maybe_unused]] size_t footprint)
{
    if (const size_t suffix = name.find("+per_thread"); suffix != std::string::npos) {
        auto allocator = make_allocator(name.substr(0, suffix), footprint);
        allocator->streams = Allocator::Streams::per_thread;
        return allocator;
    }
    if (name == "malloc")
        return std::make_unique<Malloc>();
    if (name == "malloc_host")
        return std::make_unique<MallocHost>();
    if (name == "malloc_async")
        return std::make_unique<MallocAsync>();
    if (name == "cub")
        return std::make_unique<Cub>();
    if (name == "stream_api" && library_is_loaded())
        return std::make_unique<StreamApi>();
#ifdef WITH_RMM
    if (name == "rmm_pool")
        return std::make_unique<RmmPool>(footprint);
    if (name == "rmm_arena")
        return std::make_unique<RmmArena>(footprint);
#endif
    throw std::runtime_error("no allocator " + name + " in this process");
}

Stream::Stream(Allocator::Streams kind)
{
    if (kind == Allocator::Streams::created)
        CHECK(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    else if (kind == Allocator::Streams::per_thread)
        stream_ = cudaStreamPerThread;
}

Stream::~Stream()
{
    cudaStreamSynchronize(stream_);
    if (stream_ && stream_ != cudaStreamPerThread)
        cudaStreamDestroy(stream_);
}

// The contenders, behind one interface. Each measurement gets a new, empty one.
#ifndef TESTS_BENCH_ALLOCATORS_H
#define TESTS_BENCH_ALLOCATORS_H

#include <cuda_runtime.h>

#include <memory>
#include <string>

constexpr size_t MiB = 1 << 20;

class Allocator
{
  public:
    // Where a thread's calls go. `none` is for calls that take no stream.
    enum class Streams { none, created, per_thread };

    virtual ~Allocator() = default;
    virtual void *allocate(size_t bytes, cudaStream_t stream) = 0;
    virtual void deallocate(void *block, size_t bytes, cudaStream_t stream) = 0;

    // Workloads call this at their fullest, outside the timing, for those that keep no peak.
    virtual void observe()
    {
    }

    // The most taken from the driver, or 0 if that is unknown. Every block is free by now.
    virtual size_t peak_reserved() = 0;

    Streams streams = Streams::created;
};

// footprint is about what the workload keeps live. Pools that can reserve it up front do.
std::unique_ptr<Allocator> make_allocator(const std::string &name, size_t footprint);

// A stream for the calling thread.
class Stream
{
  public:
    explicit Stream(Allocator::Streams kind);
    Stream(const Stream &) = delete;
    ~Stream();

    operator cudaStream_t() const
    {
        return stream_;
    }

  private:
    cudaStream_t stream_ = nullptr;
};

#endif

// Thrust containers and algorithms on libcudapool's stream-ordered pool. Link with -lcudapool.
//
//     cudapool::device_vector<int> keys(count, 0, stream);
//     thrust::sort(cudapool::par(stream), keys.begin(), keys.end());
//
// A stream must belong to the current device and outlive whatever was allocated on it.
#ifndef CUDAPOOL_THRUST_HPP
#define CUDAPOOL_THRUST_HPP

#include "cudapool.h"

#include <cuda_runtime_api.h>
#include <thrust/device_ptr.h>
#include <thrust/device_vector.h>
#include <thrust/system/cuda/error.h>
#include <thrust/system/cuda/execution_policy.h>
#include <thrust/system_error.h>

#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>

namespace cudapool
{

// Allocates and frees in the order of one stream, without blocking the host. Throws
// std::bad_alloc when memory runs out and thrust::system_error for any other failure.
template <typename T> class allocator
{
  public:
    using value_type = T;
    using pointer = thrust::device_ptr<T>;
    using const_pointer = thrust::device_ptr<const T>;
    using reference = thrust::device_reference<T>;
    using const_reference = thrust::device_reference<const T>;
    using size_type = std::size_t;
    using difference_type = std::ptrdiff_t;
    // A block is freed on the stream that used it, so the stream goes where the block goes.
    using propagate_on_container_move_assignment = std::true_type;
    using propagate_on_container_swap = std::true_type;

    template <typename U> struct rebind {
        using other = allocator<U>;
    };

    // Implicit, so that a stream can be passed wherever Thrust takes an allocator.
    __host__ __device__ allocator(cudaStream_t stream = nullptr)
        : stream_(stream ? stream : default_stream())
    {
    }

    template <typename U>
    __host__ __device__ allocator(const allocator<U> &other) : stream_(other.stream())
    {
    }

    pointer allocate(size_type count)
    {
        if (count > max_size())
            throw std::bad_alloc();
        void *block = nullptr;
        cudapool_status status =
            cudapool_malloc_async(&block, count * sizeof(T), alignof(T), stream_);
        if (status == CUDAPOOL_ERROR_OUT_OF_MEMORY)
            throw std::bad_alloc();
        if (status != CUDAPOOL_SUCCESS)
            throw thrust::system_error(status, thrust::cuda_category(), "cudapool_malloc_async");
        return pointer(static_cast<T *>(block));
    }

    // Destructors call this, so it cannot throw. A block that stays allocated is in the report.
    void deallocate(pointer block, size_type) noexcept
    {
        if (block.get())
            cudapool_free_async(block.get(), stream_);
    }

    __host__ __device__ size_type max_size() const
    {
        return SIZE_MAX / sizeof(T);
    }

    __host__ __device__ cudaStream_t stream() const
    {
        return stream_;
    }

    template <typename U> __host__ __device__ bool operator==(const allocator<U> &other) const
    {
        return stream_ == other.stream();
    }

    template <typename U> __host__ __device__ bool operator!=(const allocator<U> &other) const
    {
        return stream_ != other.stream();
    }

  protected:
    // The library cannot see which default stream its caller was compiled for.
    __host__ __device__ static cudaStream_t default_stream()
    {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
        return cudaStreamPerThread;
#else
        return cudaStreamLegacy;
#endif
    }

  private:
    cudaStream_t stream_;
};

// A Thrust vector fills and copies its elements on the default stream, whatever its allocator.
// That would race with work still queued on a recycled block, so this allocator waits for its own
// stream (and no other) when it allocates. Freeing still does not block.
template <typename T> class vector_allocator : public allocator<T>
{
  public:
    using allocator<T>::allocator;

    template <typename U> struct rebind {
        using other = vector_allocator<U>;
    };

    thrust::device_ptr<T> allocate(std::size_t count)
    {
        thrust::device_ptr<T> block = allocator<T>::allocate(count);
        if (this->stream() == this->default_stream())
            return block;
        cudaError_t error = cudaStreamSynchronize(this->stream());
        if (error != cudaSuccess) {
            this->deallocate(block, count);
            throw thrust::system_error(error, thrust::cuda_category(), "cudaStreamSynchronize");
        }
        return block;
    }
};

template <typename T> using device_vector = thrust::device_vector<T, vector_allocator<T>>;

// thrust::cuda::par.on(stream), with temporaries from the pool.
inline auto par(cudaStream_t stream = nullptr)
{
    const cudaStream_t named = allocator<char>(stream).stream();
    return thrust::cuda::par(allocator<char>(named)).on(named);
}

// The same for thrust::cuda::par_nosync: an algorithm waits only if it returns a result.
inline auto par_nosync(cudaStream_t stream = nullptr)
{
    const cudaStream_t named = allocator<char>(stream).stream();
    return thrust::cuda::par_nosync(allocator<char>(named)).on(named);
}

} // namespace cudapool

#endif

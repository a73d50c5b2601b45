// Allocation from inside kernels: a lock-free bump arena over one pool block. Nothing is freed
// singly; the host resets or releases the whole arena. Link with -lcudapool.
//
//     __global__ void build(cudapool::arena_ref nodes) { void *node = nodes.allocate(48); ... }
//
//     cudapool::arena nodes("tree nodes", 64 << 20, stream);
//     build<<<blocks, threads, 0, stream>>>(nodes.ref());
//     nodes.reset();
#ifndef CUDAPOOL_ARENA_CUH
#define CUDAPOOL_ARENA_CUH

#include "cudapool.h"

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <new>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>

namespace cudapool
{

// Every result is aligned to this, and every size is rounded up to it.
constexpr std::size_t arena_granule = 16;

namespace detail
{

__host__ __device__ inline std::size_t round_up(std::size_t value, std::size_t alignment)
{
    return (value + alignment - 1) & ~(alignment - 1);
}

// The bytes that hold an aligned result wherever they start, or 0 for a bad request.
__device__ inline std::size_t padded_size(std::size_t size, std::size_t alignment)
{
    const std::size_t too_large = SIZE_MAX / 4;
    if (size == 0 || size > too_large || alignment > too_large || alignment == 0 ||
        (alignment & (alignment - 1)) != 0)
        return 0;
    return round_up(size, arena_granule) + round_up(alignment, arena_granule) - arena_granule;
}

__device__ inline void *align_up(char *pointer, std::size_t alignment)
{
    const std::size_t address = reinterpret_cast<std::uintptr_t>(pointer);
    return pointer + (round_up(address, alignment) - address);
}

// atomicAdd. Atomics on one address run one after another, so the lanes of a warp that add the
// same amount to the same counter share one.
__device__ inline unsigned long long warp_fetch_add(unsigned long long *counter,
                                                    unsigned long long amount)
{
#if __CUDA_ARCH__ >= 700
    const unsigned active = __activemask();
    const unsigned peers = __match_any_sync(active, reinterpret_cast<unsigned long long>(counter)) &
                           __match_any_sync(active, amount);
    unsigned lower_lanes;
    asm("mov.u32 %0, %%lanemask_lt;" : "=r"(lower_lanes));
    const unsigned rank = __popc(peers & lower_lanes);
    const unsigned long long first = rank == 0 ? atomicAdd(counter, amount * __popc(peers)) : 0;
    return __shfl_sync(peers, first, __ffs(peers) - 1) + rank * amount;
#else
    return atomicAdd(counter, amount);
#endif
}

} // namespace detail

// What a kernel takes, by value. Valid until its arena is released.
class arena_ref
{
  public:
    // NULL when the arena has no room, size is 0 or alignment is not a power of two. Threads that
    // race for the last bytes may leave a tail that stays unused until the next reset.
    __device__ void *allocate(std::size_t size, std::size_t alignment = arena_granule) const
    {
        const std::size_t bytes = detail::padded_size(size, alignment);
        // Looking first keeps a hopeless request from using up what is left for smaller ones.
        if (bytes == 0 || bytes > capacity_ - used())
            return nullptr;
        const unsigned long long offset = detail::warp_fetch_add(claimed_, bytes);
        return offset <= capacity_ - bytes ? detail::align_up(base_ + offset, alignment) : nullptr;
    }

    // Bytes claimed since the last reset, padding included.
    __device__ std::size_t used() const
    {
        return claimed_ ? clamp(*static_cast<volatile unsigned long long *>(claimed_)) : 0;
    }

    __host__ __device__ std::size_t capacity() const
    {
        return capacity_;
    }

  private:
    friend class arena;

    // Requests that lose the race for the last bytes push the counter past the capacity.
    __host__ __device__ std::size_t clamp(unsigned long long claimed) const
    {
        return claimed < capacity_ ? claimed : capacity_;
    }

    char *base_ = nullptr;
    std::size_t capacity_ = 0;
    unsigned long long *claimed_ = nullptr;
};

// For a thread that allocates many times: it claims a chunk with one atomic, serves requests from
// it with none, and claims another when that runs out. Whole chunks count as used.
class arena_cursor
{
  public:
    __device__ explicit arena_cursor(arena_ref source, std::size_t chunk_size = 1024)
        : source_(source), chunk_size_(detail::round_up(chunk_size, arena_granule))
    {
    }

    // A copy would hand out the same bytes again.
    arena_cursor(const arena_cursor &) = delete;
    arena_cursor &operator=(const arena_cursor &) = delete;

    __device__ void *allocate(std::size_t size, std::size_t alignment = arena_granule)
    {
        const std::size_t bytes = detail::padded_size(size, alignment);
        if (bytes == 0)
            return nullptr;
        if (bytes > left_ && (bytes > chunk_size_ || !claim_chunk()))
            return source_.allocate(size, alignment);
        void *result = detail::align_up(next_, alignment);
        next_ += bytes;
        left_ -= bytes;
        return result;
    }

  private:
    __device__ bool claim_chunk()
    {
        void *chunk = source_.allocate(chunk_size_);
        if (!chunk)
            return false;
        next_ = static_cast<char *>(chunk);
        left_ = chunk_size_;
        return true;
    }

    arena_ref source_;
    std::size_t chunk_size_;
    char *next_ = nullptr;
    std::size_t left_ = 0;
};

// Owns the block. Kernels that use the arena must be ordered with its stream, which belongs to the
// current device and outlives the arena. used, reset and release wait for that stream to read the
// counter, so they cannot be captured into a graph; the kernels can.
// Throws std::bad_alloc when memory runs out and std::runtime_error for any other failure.
class arena
{
  public:
    // The report lists the arena under name. capacity is rounded up to arena_granule.
    arena(std::string name, std::size_t capacity, cudaStream_t stream = nullptr)
        : name_(std::move(name)), stream_(stream)
    {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
        if (!stream_)
            stream_ = cudaStreamPerThread;
#endif
        check(cudaGetDevice(&device_));
        allocate_block(capacity);
        try {
            clear_counter();
            note(0);
            enroll();
        } catch (...) {
            cudapool_free_async(ref_.base_, stream_);
            throw;
        }
    }

    arena(const arena &) = delete;
    arena &operator=(const arena &) = delete;

    ~arena()
    {
        release();
    }

    arena_ref ref() const
    {
        return ref_;
    }

    std::size_t capacity() const
    {
        return ref_.capacity_;
    }

    // Bytes claimed since the last reset, once the work queued on the stream is done.
    std::size_t used()
    {
        std::size_t bytes = 0;
        if (ref_.base_)
            check(read_and_note(stream_, bytes));
        return bytes;
    }

    // The most that was ever claimed between two resets.
    std::size_t high_water()
    {
        used();
        return high_water_;
    }

    // Takes back every result at once.
    void reset()
    {
        if (used() != 0)
            clear_counter();
    }

    // Returns the block to the pool and leaves an arena of capacity 0.
    void release() noexcept
    {
        if (!ref_.base_)
            return;
        withdraw();
        std::size_t bytes;
        read_and_note(stream_, bytes);
        cudapool_free_async(ref_.base_, stream_);
        ref_ = arena_ref();
    }

  private:
    struct registry {
        std::mutex lock;
        std::set<arena *> arenas;
    };

    static void check(cudaError_t error)
    {
        if (error != cudaSuccess)
            throw std::runtime_error(std::string("cudapool::arena: ") + cudaGetErrorString(error));
    }

    // The counter follows the data in the same block.
    void allocate_block(std::size_t capacity)
    {
        if (capacity > SIZE_MAX / 2)
            throw std::bad_alloc();
        capacity = detail::round_up(capacity, arena_granule);
        void *block = nullptr;
        cudapool_status status =
            cudapool_malloc_async(&block, capacity + sizeof *ref_.claimed_, 0, stream_);
        if (status == CUDAPOOL_ERROR_OUT_OF_MEMORY)
            throw std::bad_alloc();
        if (status != CUDAPOOL_SUCCESS)
            throw std::runtime_error(std::string("cudapool::arena: ") +
                                     cudapool_status_string(status));
        ref_.base_ = static_cast<char *>(block);
        ref_.capacity_ = capacity;
        ref_.claimed_ = reinterpret_cast<unsigned long long *>(ref_.base_ + capacity);
    }

    void clear_counter()
    {
        check(cudaMemsetAsync(ref_.claimed_, 0, sizeof *ref_.claimed_, stream_));
    }

    void note(std::size_t bytes)
    {
        if (bytes > high_water_)
            high_water_ = bytes;
        cudapool_note_arena(name_.c_str(), device_, ref_.capacity_, high_water_);
    }

    cudaError_t read_and_note(cudaStream_t stream, std::size_t &bytes)
    {
        unsigned long long claimed = 0;
        cudaError_t error = cudaMemcpyAsync(&claimed, ref_.claimed_, sizeof claimed,
                                            cudaMemcpyDeviceToHost, stream);
        if (error == cudaSuccess)
            error = cudaStreamSynchronize(stream);
        bytes = ref_.clamp(claimed);
        note(bytes);
        return error;
    }

    // CUDA has shut down by the time the library writes its report, so arenas that were never
    // released are read by an exit handler. It is registered after CUDA has started, and therefore
    // runs before CUDA's own. The registry is never destroyed: a global arena may outlive it.
    static registry &unreleased()
    {
        static registry *const instance = [] {
            registry *created = new registry;
            std::atexit(note_unreleased);
            return created;
        }();
        return *instance;
    }

    static void note_unreleased()
    {
        std::lock_guard<std::mutex> guard(unreleased().lock);
        for (arena *each : unreleased().arenas)
            each->note_at_exit();
    }

    // Reads on a new stream: the arena's own may be gone, or held by a kernel that never ends.
    void note_at_exit()
    {
        cudapool_block block;
        cudaStream_t stream;
        if (cudapool_lookup(ref_.base_, &block) != CUDAPOOL_SUCCESS || // taken by a device reset
            cudaSetDevice(device_) != cudaSuccess ||
            cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) != cudaSuccess)
            return;
        std::size_t bytes;
        read_and_note(stream, bytes);
        cudaStreamDestroy(stream);
    }

    void enroll()
    {
        std::lock_guard<std::mutex> guard(unreleased().lock);
        unreleased().arenas.insert(this);
    }

    void withdraw()
    {
        std::lock_guard<std::mutex> guard(unreleased().lock);
        unreleased().arenas.erase(this);
    }

    std::string name_;
    cudaStream_t stream_;
    int device_ = 0;
    arena_ref ref_;
    std::size_t high_water_ = 0;
};

} // namespace cudapool

#endif

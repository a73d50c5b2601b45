// Every thread of a kernel allocates once: from an arena, or with the built-in malloc.
#include "library.h"
#include "workloads.h"

#include <cudapool_arena.cuh>

#include <algorithm>

namespace
{

// Several times what the threads ask for: a crowded heap would slow malloc down.
constexpr size_t heap_bytes = 256 * MiB;
constexpr unsigned block_size = 256;

struct Heap {
    __device__ void *allocate(size_t bytes) const
    {
        return malloc(bytes);
    }
};

template <typename Source>
__global__ void allocate_each(Source source, void **results, unsigned count, bool mixed)
{
    const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
    if (thread < count)
        results[thread] = source.allocate(mixed ? 16 + (thread * 2654435761u >> 24) : 64);
}

__global__ void free_each(void **results, unsigned count)
{
    const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
    if (thread < count)
        free(results[thread]);
}

// Giving the memory back is not timed, although that is where the arena gains most.
template <typename Source, typename GiveBack>
Samples sample_kernels(Source source, unsigned count, bool mixed, GiveBack give_back)
{
    void **results;
    cudaEvent_t start, end;
    CHECK(cudaMalloc(&results, count * sizeof *results));
    CHECK(cudaEventCreate(&start));
    CHECK(cudaEventCreate(&end));
    std::vector<void *> host(count);
    Samples samples;
    while (samples.size() < 1 + sample_count) {
        float milliseconds;
        CHECK(cudaEventRecord(start));
        allocate_each<<<count / block_size + 1, block_size>>>(source, results, count, mixed);
        CHECK(cudaEventRecord(end));
        CHECK(cudaMemcpy(host.data(), results, count * sizeof *results, cudaMemcpyDeviceToHost));
        CHECK(cudaEventElapsedTime(&milliseconds, start, end));
        if (std::count(host.begin(), host.end(), nullptr))
            throw std::runtime_error("an allocation in the kernel failed");
        give_back(results);
        CHECK(cudaDeviceSynchronize());
        samples.push_back(milliseconds / 1000);
    }
    CHECK(cudaEventDestroy(start));
    CHECK(cudaEventDestroy(end));
    CHECK(cudaFree(results));
    return {samples.begin() + 1, samples.end()}; // the first launch loaded the kernel
}

Result in_kernel(const Request &request, bool mixed)
{
    const unsigned count = request.amount;
    if (request.allocator == "arena" && library_is_loaded()) {
        cudapool::arena arena("benchmark", heap_bytes);
        const auto reset = [&](void **) { arena.reset(); };
        return {sample_kernels(arena.ref(), count, mixed, reset), heap_bytes};
    }
    if (request.allocator != "malloc")
        throw std::runtime_error("no in-kernel allocator " + request.allocator);
    // The size cannot be set again once the heap has been used.
    static const cudaError_t heap_size = cudaDeviceSetLimit(cudaLimitMallocHeapSize, heap_bytes);
    CHECK(heap_size);
    const auto free_all = [&](void **results) {
        free_each<<<count / block_size + 1, block_size>>>(results, count);
    };
    return {sample_kernels(Heap(), count, mixed, free_all), heap_bytes};
}

} // namespace

Result in_kernel_uniform(const Request &request)
{
    return in_kernel(request, false);
}

Result in_kernel_mixed(const Request &request)
{
    return in_kernel(request, true);
}

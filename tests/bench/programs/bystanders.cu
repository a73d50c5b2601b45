// Work that the pool does not serve, beside work that it does.
#include "workloads.h"

#include <atomic>
#include <future>
#include <thread>

namespace
{

__global__ void do_nothing()
{
}

} // namespace

// The driver's pool has its default threshold, at which a synchronisation would empty it.
Result mixed_with_async(const Request &request)
{
    const Stream stream(Allocator::Streams::created);
    void *neighbour;
    CHECK(cudaMalloc(&neighbour, 256));
    const Samples samples = sample_rounds([&] {
        void *ordered, *plain;
        CHECK(cudaMallocAsync(&ordered, 1024 * MiB, stream));
        do_nothing<<<1, 1, 0, stream>>>();
        CHECK(cudaFreeAsync(ordered, stream));
        CHECK(cudaMalloc(&plain, request.amount));
        CHECK(cudaFree(plain));
    });
    CHECK(cudaFree(neighbour));
    return {samples};
}

Result copy_beside_threads(const Request &request)
{
    static char source[4096];
    void *target;
    CHECK(cudaMalloc(&target, sizeof source));
    std::atomic<bool> stopped{false};
    std::vector<std::future<void>> threads;
    for (size_t i = 0; i < request.amount; i++)
        threads.push_back(std::async(std::launch::async, [&] {
            for (void *block; !stopped;) {
                CHECK(cudaMalloc(&block, 4096));
                CHECK(cudaFree(block));
            }
        }));
    Samples samples;
    cudaError_t status = cudaSuccess;
    for (const double end = now() + 0.3; !status && now() < end;) {
        std::this_thread::sleep_for(std::chrono::microseconds(200));
        const double start = now();
        status = cudaMemcpy(target, source, sizeof source, cudaMemcpyHostToDevice);
        samples.push_back(now() - start);
    }
    stopped = true;
    for (std::future<void> &thread : threads)
        thread.get();
    CHECK(status);
    CHECK(cudaFree(target));
    return {samples};
}

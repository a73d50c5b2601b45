// Work on many streams.
#include "workloads.h"

#include <algorithm>
#include <future>

namespace
{

__global__ void stage(int *out, const int *in, int term, long long cycles)
{
    const int value = in ? in[threadIdx.x] : 0;
    for (const long long start = clock64(); clock64() - start < cycles;)
        ;
    out[threadIdx.x] = value + term;
}

// Returns how long each request took that began and ended within the window.
Samples serve(Allocator &allocator, int worker, int *answer, double from, double until)
{
    constexpr long long cycles_in_a_microsecond = 1755;
    const long long cycles = (worker % 4 == 3 ? 2000 : 100) * cycles_in_a_microsecond;
    CHECK(cudaSetDevice(0));
    const bool has_own = allocator.streams == Allocator::Streams::per_thread;
    const Stream stream(has_own ? allocator.streams : Allocator::Streams::created);
    Samples durations;
    int number = 0;
    for (double start; (start = now()) < until; number++) {
        int *first = static_cast<int *>(allocator.allocate(4 * MiB, stream));
        int *second = static_cast<int *>(allocator.allocate(3 * MiB, stream));
        stage<<<1, 32, 0, stream>>>(first, nullptr, number, cycles);
        stage<<<1, 32, 0, stream>>>(second, first, worker, cycles);
        CHECK(cudaMemcpyAsync(answer, second, 32 * sizeof(int), cudaMemcpyDeviceToHost, stream));
        CHECK(cudaStreamSynchronize(stream));
        if (answer[5] != number + worker)
            throw std::runtime_error("a request had a wrong result");
        allocator.deallocate(first, 4 * MiB, stream);
        allocator.deallocate(second, 3 * MiB, stream);
        if (start >= from)
            durations.push_back(now() - start);
    }
    return durations;
}

} // namespace

Result server(const Request &request)
{
    const double warm_up = 0.15, window = 0.3;
    const auto allocator = make_allocator(request.allocator, request.amount * 8 * MiB);
    int *scratch, *answers;
    CHECK(cudaMallocHost(&answers, request.amount * 32 * sizeof(int)));
    CHECK(cudaMalloc(&scratch, 32 * sizeof(int)));
    stage<<<1, 32>>>(scratch, nullptr, 0, 0); // loading it would stall the workers
    CHECK(cudaFree(scratch));
    const double from = now() + warm_up;
    std::vector<std::future<Samples>> workers;
    for (size_t i = 0; i < request.amount; i++)
        workers.push_back(std::async(std::launch::async, serve, std::ref(*allocator), int(i),
                                     answers + 32 * i, from, from + window));
    size_t served = 0;
    Samples short_ones;
    for (size_t i = 0; i < workers.size(); i++) {
        const Samples durations = workers[i].get();
        served += durations.size();
        if (i % 4 != 3)
            short_ones.insert(short_ones.end(), durations.begin(), durations.end());
    }
    CHECK(cudaFreeHost(answers));
    if (short_ones.empty())
        throw std::runtime_error("no short request was served");
    std::sort(short_ones.begin(), short_ones.end());
    return {{window / served},
            allocator->peak_reserved(),
            {{"short_median", short_ones[short_ones.size() / 2]}}};
}

Result async_then_synchronize(const Request &request)
{
    const Stream stream(Allocator::Streams::created);
    return {sample_rounds([&] {
        void *block;
        CHECK(cudaMallocAsync(&block, request.amount, stream));
        CHECK(cudaFreeAsync(block, stream));
        CHECK(cudaStreamSynchronize(stream));
    })};
}

Result many_streams(const Request &request)
{
    const auto allocator = make_allocator(request.allocator, request.amount * 4096);
    std::vector<std::unique_ptr<Stream>> streams;
    std::vector<void *> blocks;
    while (streams.size() < request.amount)
        streams.push_back(std::make_unique<Stream>(Allocator::Streams::created));
    const double start = now();
    for (const auto &stream : streams)
        blocks.push_back(allocator->allocate(4096, *stream));
    const double seconds = (now() - start) / blocks.size();
    for (size_t i = 0; i < blocks.size(); i++)
        allocator->deallocate(blocks[i], 4096, *streams[i]);
    streams.clear();
    return {{seconds}, allocator->peak_reserved()};
}

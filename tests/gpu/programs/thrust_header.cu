// cudapool_thrust.hpp.
#include "fill.cuh"
#include "gate.cuh"

#include <cudapool_thrust.hpp>

#include <thrust/sort.h>

#include <algorithm>
#include <random>
#include <thread>

static cudapool_stats device_stats()
{
    cudapool_stats stats;
    CHECK(cudapool_get_stats(CUDAPOOL_KIND_ASYNC, 0, &stats));
    return stats;
}

static void sort_rounds(int seed)
{
    cudaStream_t stream = new_stream();
    std::mt19937 random(seed);
    for (int round = 0; round < 5; round++) {
        std::vector<int> expected(20000 + 1000 * round), sorted(expected.size());
        std::generate(expected.begin(), expected.end(), std::ref(random));
        cudapool::device_vector<int> keys(expected.begin(), expected.end(), stream);
        thrust::sort(cudapool::par(stream), keys.begin(), keys.end());
        thrust::copy(keys.begin(), keys.end(), sorted.begin());
        std::sort(expected.begin(), expected.end());
        REQUIRE(sorted == expected);
    }
    CHECK(cudaStreamDestroy(stream));
}

static void sort_from_threads()
{
    std::vector<std::thread> threads;
    for (int seed = 0; seed < 8; seed++)
        threads.emplace_back(sort_rounds, seed);
    for (std::thread &thread : threads)
        thread.join();
}

// With Thrust's own allocator, freeing the temporaries would wait for the gate.
static void sort_without_blocking()
{
    cudaStream_t stream = new_stream();
    cudapool::device_vector<int> keys(100000, 1, stream);
    thrust::sort(cudapool::par_nosync(stream), keys.begin(), keys.end());
    CHECK(cudaStreamSynchronize(stream));
    const uint64_t allocations = device_stats().allocations;
    Gate gate(stream);
    thrust::sort(cudapool::par_nosync(stream), keys.begin(), keys.end());
    REQUIRE(cudaStreamQuery(stream) == cudaErrorNotReady);
    REQUIRE(device_stats().allocations > allocations);
    gate.open_and_drain();
}

// The vector is filled on the default stream, while its own has yet to write the recycled block.
static void vector_on_recycled_block()
{
    const size_t count = 100000, bytes = count * sizeof(int);
    cudaStream_t stream = new_stream();
    auto *previous = new cudapool::device_vector<int>(count, 0, stream);
    Gate gate(stream);
    fill(previous->data().get(), bytes, 1, stream);
    delete previous;
    std::thread opener([&] { gate.open_and_drain(); });
    cudapool::device_vector<int> values(count, 2, stream);
    opener.join();
    REQUIRE(holds(values.data().get(), bytes, 2));
}

static void stream_follows_block()
{
    cudaStream_t first = new_stream(), second = new_stream();
    cudapool::device_vector<int> ones(100, 1, first), twos(200, 2, second), moved;
    ones.resize(5000, 1);
    ones.swap(twos);
    REQUIRE(ones.get_allocator().stream() == second && twos.get_allocator().stream() == first);
    moved = std::move(twos);
    REQUIRE(moved.get_allocator().stream() == first);
    REQUIRE(holds(moved.data().get(), 5000 * sizeof(int), 1));
}

// Under a limit of 100 MiB: the keys fit, and the sort's temporary copy of them does not.
static void out_of_memory()
{
    REQUIRE(throws_bad_alloc([] { cudapool::device_vector<int> excess(100 * MiB); }));
    REQUIRE(throws_bad_alloc([] { cudapool::allocator<int>().allocate(SIZE_MAX / 2); }));
    cudapool::device_vector<int> keys(16 * MiB, 1);
    REQUIRE(throws_bad_alloc([&] { thrust::sort(cudapool::par(), keys.begin(), keys.end()); }));
    sort_rounds(0);
}

int main(int argc, char **argv)
{
    return run_scenario(argc, argv,
                        {{"sort_from_threads", sort_from_threads},
                         {"sort_without_blocking", sort_without_blocking},
                         {"vector_on_recycled_block", vector_on_recycled_block},
                         {"stream_follows_block", stream_follows_block},
                         {"out_of_memory", out_of_memory}});
}

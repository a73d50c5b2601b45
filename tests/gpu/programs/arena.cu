// cudapool_arena.cuh.
#include "scenario.h"

#include <cudapool_arena.cuh>

#include <algorithm>
#include <random>
#include <vector>

struct Request {
    cudapool::arena_ref arena;
    size_t size;
    size_t alignment;
    char *result;
};

using Requests = std::vector<Request>;

// Thread t serves requests [t * each, (t + 1) * each), through a cursor if there are several.
__global__ void serve(Request *requests, size_t count, size_t each)
{
    const size_t first = (blockIdx.x * blockDim.x + threadIdx.x) * each;
    if (first >= count)
        return;
    cudapool::arena_cursor cursor(requests[first].arena, 512);
    for (Request *it = requests + first; it < requests + first + each; it++) {
        it->result = static_cast<char *>(each == 1 ? it->arena.allocate(it->size, it->alignment)
                                                   : cursor.allocate(it->size, it->alignment));
        if (it->result)
            it->result[0] = it->result[it->size - 1] = 1;
    }
}

static Requests served(Requests requests, size_t each = 1)
{
    const size_t bytes = requests.size() * sizeof(Request);
    Request *copy;
    CHECK(cudaMalloc(&copy, bytes));
    CHECK(cudaMemcpy(copy, requests.data(), bytes, cudaMemcpyHostToDevice));
    serve<<<requests.size() / each / 256 + 1, 256>>>(copy, requests.size(), each);
    CHECK(cudaGetLastError());
    CHECK(cudaMemcpy(requests.data(), copy, bytes, cudaMemcpyDeviceToHost));
    CHECK(cudaFree(copy));
    return requests;
}

static Requests uniform(const cudapool::arena &arena, size_t count, size_t size)
{
    return Requests(count, {arena.ref(), size, 16, nullptr});
}

static Requests mixed(const cudapool::arena &arena, size_t count)
{
    std::mt19937 random(1);
    Requests requests = uniform(arena, count, 0);
    for (Request &request : requests) {
        request.size = 1 + random() % (random() % 50 ? 100 : 2000);
        request.alignment = size_t{1} << random() % 9;
    }
    return requests;
}

// Checks that the results are aligned, apart and inside an arena's bytes, and counts them.
static size_t count_valid(Requests requests)
{
    std::sort(requests.begin(), requests.end(),
              [](const Request &a, const Request &b) { return a.result < b.result; });
    size_t count = 0;
    char *previous_end = nullptr;
    for (const Request &request : requests) {
        if (!request.result)
            continue;
        cudapool_block block;
        CHECK(cudapool_lookup(request.result, &block));
        const uintptr_t address = reinterpret_cast<uintptr_t>(request.result);
        REQUIRE(address % request.alignment == 0 && address % cudapool::arena_granule == 0);
        REQUIRE(request.result >= previous_end);
        previous_end = request.result + request.size;
        REQUIRE(previous_end <= static_cast<char *>(block.base) + request.arena.capacity());
        count++;
    }
    return count;
}

static void no_overlap()
{
    cudapool::arena arena("direct", 64 * MiB);
    REQUIRE(count_valid(served(mixed(arena, 100000))) == 100000);
}

static void no_overlap_with_cursors()
{
    cudapool::arena arena("chunked", 128 * MiB);
    REQUIRE(count_valid(served(mixed(arena, 200000), 10)) == 200000);
}

static void two_arenas_in_one_warp()
{
    cudapool::arena even("even", MiB), odd("odd", MiB);
    Requests requests = uniform(even, 10000, 32);
    for (size_t i = 1; i < requests.size(); i += 2)
        requests[i].arena = odd.ref();
    REQUIRE(count_valid(served(requests)) == 10000);
    REQUIRE(even.used() == 5000 * 32 && odd.used() == 5000 * 32);
}

static void exhaustion()
{
    cudapool::arena arena("small", 1000 * 64);
    REQUIRE(count_valid(served(uniform(arena, 100000, 64))) == 1000);
    REQUIRE(arena.used() == arena.capacity());
    REQUIRE(count_valid(served(uniform(arena, 100, 1))) == 0);
    for (size_t each : {1, 10}) {
        arena.reset();
        const size_t count = count_valid(served(mixed(arena, 100000), each));
        REQUIRE(count > 0 && count < 100000);
    }
}

static void bad_requests()
{
    cudapool::arena arena("untouched", 4096);
    const cudapool::arena_ref ref = arena.ref();
    REQUIRE(count_valid(served({{ref, 0, 16, nullptr},
                                {ref, 4097, 16, nullptr},
                                {ref, SIZE_MAX, 16, nullptr},
                                {ref, 16, 0, nullptr},
                                {ref, 16, 48, nullptr},
                                {ref, 16, size_t{1} << 63, nullptr}})) == 0);
    REQUIRE(arena.used() == 0);
    REQUIRE(count_valid(served(uniform(arena, 1, 4096))) == 1);
    REQUIRE(throws_bad_alloc([] { cudapool::arena excess("excess", size_t{1} << 50); }));
}

static void reset_and_release()
{
    cudapool::arena arena("frames", MiB);
    const char *start = served(uniform(arena, 1, 48))[0].result;
    served(uniform(arena, 999, 48));
    arena.reset();
    REQUIRE(served(uniform(arena, 1, 48))[0].result == start);
    REQUIRE(arena.used() == 48 && arena.high_water() == 48000);
    arena.release();
    REQUIRE(arena.used() == 0 && count_valid(served(uniform(arena, 10, 16))) == 0);
}

static void never_queried()
{
    cudapool::arena arena("scoped", MiB);
    served(uniform(arena, 100, 32));
}

static void never_released()
{
    auto *arena = new cudapool::arena("forgotten", 2 * MiB); // @forgotten
    served(uniform(*arena, 500, 80));
}

int main(int argc, char **argv)
{
    return run_scenario(argc, argv,
                        {{"no_overlap", no_overlap},
                         {"no_overlap_with_cursors", no_overlap_with_cursors},
                         {"two_arenas_in_one_warp", two_arenas_in_one_warp},
                         {"exhaustion", exhaustion},
                         {"bad_requests", bad_requests},
                         {"reset_and_release", reset_and_release},
                         {"never_queried", never_queried},
                         {"never_released", never_released}});
}

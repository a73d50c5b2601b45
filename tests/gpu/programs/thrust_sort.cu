// An ordinary Thrust program that allocates in a loop.
#include "scenario.h"

#include <thrust/device_vector.h>
#include <thrust/sort.h>

#include <algorithm>
#include <random>
#include <vector>

static void sort_rounds()
{
    std::mt19937 random(1);
    std::vector<unsigned> host(250000);
    for (int round = 0; round < 20; round++) {
        std::generate(host.begin(), host.end(), std::ref(random));
        thrust::device_vector<unsigned> keys(host.begin(), host.end()); // @keys
        thrust::sort(keys.begin(), keys.end());                         // @temporaries
        thrust::copy(keys.begin(), keys.end(), host.begin());
        REQUIRE(std::is_sorted(host.begin(), host.end()));
        unsigned digest = 0;
        for (unsigned key : host)
            digest = digest * 31 + key;
        printf("round %d: %08x\n", round, digest);
    }
}

static void sort_and_leak()
{
    void *raw;
    CHECK(cudaMalloc(&raw, 1000003)); // @raw
    sort_rounds();
    new thrust::device_vector<unsigned>(12345); // @vector
}

int main(int argc, char **argv)
{
    return run_scenario(argc, argv, {{"correct", sort_rounds}, {"leak", sort_and_leak}});
}

// Memory that is freed after main returns, some of it after the runtime has begun to shut down.
#include "scenario.h"

#include <thrust/device_vector.h>

static void *freed_by_handler;

// A late free may be refused, with or without the library, and programs ignore that.
static void free_late(void *block)
{
    if (block)
        fprintf(stderr, "late free: %s\n", cudaGetErrorName(cudaFree(block)));
}

static void free_in_handler()
{
    free_late(freed_by_handler);
}

struct Owner {
    void *block = nullptr;
    ~Owner()
    {
        free_late(block);
    }
};

static Owner owner;

// Empty in the other scenarios, where CUDA must not start before main.
static thrust::device_vector<char> table(getenv("GLOBAL_VECTOR") ? 5000 : 0);

static void global_vector()
{
    REQUIRE(table.size() == 5000);
}

static void global_destructor()
{
    CHECK(cudaMalloc(&owner.block, 5000));
}

static void handler_before_cuda()
{
    CHECK(atexit(free_in_handler));
    CHECK(cudaMalloc(&freed_by_handler, 5000));
}

static void handler_after_cuda()
{
    CHECK(cudaMalloc(&freed_by_handler, 5000));
    CHECK(atexit(free_in_handler));
}

static void late_free_beside_leak()
{
    void *forgotten;
    global_destructor();
    CHECK(cudaMalloc(&forgotten, 7001)); // @forgotten
}

int main(int argc, char **argv)
{
    return run_scenario(argc, argv,
                        {{"global_vector", global_vector},
                         {"global_destructor", global_destructor},
                         {"handler_before_cuda", handler_before_cuda},
                         {"handler_after_cuda", handler_after_cuda},
                         {"late_free_beside_leak", late_free_beside_leak}});
}

// The mistakes that people look to a report or a sanitizer for, and a program with none.
#include "scenario.h"

#include <sys/resource.h>

__global__ void store(int *values, int index)
{
    values[index] = index;
}

static void store_in_new_block(int index)
{
    int *values, stored = 0;
    CHECK(cudaMalloc(&values, 250 * sizeof(int)));
    store<<<1, 1>>>(values, index);
    CHECK(cudaMemcpy(&stored, values + 249, sizeof stored, cudaMemcpyDeviceToHost));
    CHECK(cudaFree(values));
    REQUIRE(stored == 249);
}

static void correct()
{
    for (int round = 0; round < 3; round++)
        store_in_new_block(249);
}

// The block is a recycled one, and the write stays well inside its slab.
static void overrun()
{
    store_in_new_block(249);
    store_in_new_block(250);
}

static void leak_in_loop()
{
    for (int frame = 0; frame < 100; frame++) {
        void *scratch, *output;
        CHECK(cudaMalloc(&scratch, 30001)); // @scratch
        CHECK(cudaMalloc(&output, MiB));
        CHECK(cudaFree(output));
    }
}

static void out_of_memory()
{
    size_t available, total;
    void *held, *excess;
    CHECK(cudaMemGetInfo(&available, &total));
    CHECK(cudaMalloc(&held, 200 * MiB));                              // @holder
    REQUIRE(cudaMalloc(&excess, total) == cudaErrorMemoryAllocation); // @excess
    CHECK(cudaFree(held));
}

static void double_free()
{
    void *block;
    CHECK(cudaMalloc(&block, 4096));                   // @allocated
    CHECK(cudaFree(block));                            // @first_free
    REQUIRE(cudaFree(block) == cudaErrorInvalidValue); // @second_free
}

static void leak_then_reset()
{
    void *block;
    CHECK(cudaMalloc(&block, 60001)); // @before_reset
    CHECK(cudaDeviceReset());
    correct();
}

static void abort_holding_block()
{
    void *block;
    const rlimit no_core_file = {0, 0};
    CHECK(setrlimit(RLIMIT_CORE, &no_core_file));
    CHECK(cudaMalloc(&block, 50001));
    abort();
}

static void fill_limit()
{
    void *blocks[64];
    int count = 0;
    while (count < 64 && cudaMalloc(&blocks[count], 16 * MiB) == cudaSuccess)
        count++;
    printf("%d blocks, then %s\n", count, cudaGetErrorName(cudaGetLastError()));
    while (count > 0)
        CHECK(cudaFree(blocks[--count]));
    correct();
}

int main(int argc, char **argv)
{
    return run_scenario(argc, argv,
                        {{"correct", correct},
                         {"overrun", overrun},
                         {"leak_in_loop", leak_in_loop},
                         {"out_of_memory", out_of_memory},
                         {"double_free", double_free},
                         {"leak_then_reset", leak_then_reset},
                         {"abort_holding_block", abort_holding_block},
                         {"fill_limit", fill_limit}});
}

// Fills the GPU and frees it all, then needs that memory for something the pool cannot serve.
#include "scenario.h"

#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <cudapool.h>

#include <dlfcn.h>
#include <vector>

// Otherwise nothing would run out of memory, and the scenario would prove nothing.
static void require_pool_holds(size_t bytes)
{
    void *symbol = dlsym(RTLD_DEFAULT, "cudapool_get_stats");
    REQUIRE(symbol != nullptr);
    cudapool_stats stats;
    CHECK(reinterpret_cast<decltype(&cudapool_get_stats)>(symbol)(CUDAPOOL_KIND_DEVICE, 0, &stats));
    REQUIRE(stats.idle_bytes >= bytes);
}

static size_t hoard_and_free()
{
    std::vector<void *> blocks;
    size_t total = 0;
    for (size_t size = 1024 * MiB; size >= 2 * MiB; size /= 8) {
        for (void *block; cudaMalloc(&block, size) == cudaSuccess; total += size)
            blocks.push_back(block);
        REQUIRE(cudaGetLastError() == cudaErrorMemoryAllocation);
    }
    for (void *block : blocks)
        CHECK(cudaFree(block));
    require_pool_holds(total / 10 * 9);
    return total;
}

static void one_large_block()
{
    const size_t size = hoard_and_free() / 10 * 9;
    char *block;
    CHECK(cudaMalloc(&block, size));
    CHECK(cudaGetLastError());
    CHECK(cudaMemset(block + size - MiB, 1, MiB));
    CHECK(cudaFree(block));
    CHECK(cudaGetLastError());
}

static void create_cublas()
{
    const std::vector<float> host(1000, 2);
    float *values, sum = 0;
    CHECK(cudaMalloc(&values, host.size() * sizeof(float)));
    CHECK(cudaMemcpy(values, host.data(), host.size() * sizeof(float), cudaMemcpyHostToDevice));
    hoard_and_free();
    cublasHandle_t handle;
    CHECK(cublasCreate(&handle));
    CHECK(cublasSasum(handle, host.size(), values, 1, &sum));
    REQUIRE(sum == 2000);
    CHECK(cudaGetLastError());
    CHECK(cublasDestroy(handle));
    CHECK(cudaFree(values));
}

int main(int argc, char **argv)
{
    return run_scenario(argc, argv,
                        {{"one_large_block", one_large_block}, {"create_cublas", create_cublas}});
}

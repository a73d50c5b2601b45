// Fills the GPU and frees it all, then needs that memory for something the pool cannot serve.
#include "scenario.h"

#include <cublas_v2.h>
#include <cuda.h>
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

template <typename Function> static Function *driver_call(const char *name)
{
    void *function;
    CHECK(cudaGetDriverEntryPointByVersion(name, &function, CUDA_VERSION, cudaEnableDefault));
    REQUIRE(function != nullptr);
    return reinterpret_cast<Function *>(function);
}
#define DRIVER(name) driver_call<decltype(name)>(#name)

// A kernel whose module is loaded only when it is first needed, which is on a full GPU.
static cudaKernel_t unloaded_kernel()
{
    static const char image[] = ".version 6.4\n.target sm_52\n.address_size 64\n"
                                ".visible .global .align 4 .b8 table[134217728];\n"
                                ".visible .entry touch() { st.global.u32 [table], 1; ret; }\n";
    cudaLibrary_t library;
    cudaKernel_t kernel;
    CHECK(cudaLibraryLoadData(&library, image, nullptr, nullptr, 0, nullptr, nullptr, 0));
    CHECK(cudaLibraryGetKernel(&kernel, library, "touch"));
    hoard_and_free();
    return kernel;
}

static void occupancy()
{
    int grid, block = 0;
    CUfunction function = reinterpret_cast<CUfunction>(unloaded_kernel());
    CHECK(DRIVER(cuOccupancyMaxPotentialBlockSize)(&grid, &block, function, nullptr, 0, 0));
    REQUIRE(block > 0);
}

static void kernel_node()
{
    cudaGraph_t graph;
    cudaGraphNode_t node;
    cudaKernelNodeParams parameters = {};
    parameters.func = unloaded_kernel();
    parameters.gridDim = parameters.blockDim = 1;
    CHECK(cudaGraphCreate(&graph, 0));
    CHECK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &parameters));
    CHECK(cudaGraphDestroy(graph));
}

static void cache_config()
{
    cudaKernel_t kernel = unloaded_kernel();
    CHECK(DRIVER(cuKernelSetCacheConfig)(kernel, CU_FUNC_CACHE_PREFER_L1, 0));
}

static void ipc_event()
{
    cudaEvent_t event;
    cudaIpcEventHandle_t handle;
    hoard_and_free();
    CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming | cudaEventInterprocess));
    CHECK(cudaIpcGetEventHandle(&handle, event));
    CHECK(cudaEventDestroy(event));
}

// The page tables of pinned memory lie on the GPU.
static void pinned()
{
    void *block;
    hoard_and_free();
    CHECK(cudaMallocHost(&block, 3072 * MiB));
    CHECK(cudaFreeHost(block));
}

static void registered()
{
    std::vector<char> host(2048 * MiB);
    hoard_and_free();
    CHECK(cudaHostRegister(host.data(), host.size(), 0));
    CHECK(cudaHostUnregister(host.data()));
}

int main(int argc, char **argv)
{
    return run_scenario(argc, argv,
                        {{"one_large_block", one_large_block},
                         {"create_cublas", create_cublas},
                         {"occupancy", occupancy},
                         {"kernel_node", kernel_node},
                         {"cache_config", cache_config},
                         {"ipc_event", ipc_event},
                         {"pinned", pinned},
                         {"registered", registered}});
}

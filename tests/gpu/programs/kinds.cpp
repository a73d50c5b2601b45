// One allocation of each kind of memory, each of a size of its own.
#include "green.h"
#include "scenario.h"

#include <cuda.h>
#include <cuda_runtime.h>

struct Allocations {
    void *device, *pitched, *managed, *pinned, *async;
    cudaArray_t array;
    CUmemGenericAllocationHandle physical;
    CUdeviceptr mapped;
};

constexpr size_t physical_size = 4 * MiB;
alignas(65536) static char registered[7 * 65536];

static void map_physical_memory(Allocations &all)
{
    CUmemAllocationProp properties = {};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    CHECK(cuMemCreate(&all.physical, physical_size, &properties, 0)); // @vmm
    CHECK(cuMemAddressReserve(&all.mapped, physical_size, 0, 0, 0));
    CHECK(cuMemMap(all.mapped, physical_size, 0, all.physical, 0));
}

static Allocations allocate_all()
{
    Allocations all;
    size_t pitch;
    const cudaChannelFormatDesc format = cudaCreateChannelDesc<float2>();
    CHECK(cudaMalloc(&all.device, 1000003));                   // @device
    CHECK(cudaMallocPitch(&all.pitched, &pitch, 1024, 30));    // @pitched
    CHECK(cudaMallocManaged(&all.managed, 200003));            // @managed
    CHECK(cudaMallocHost(&all.pinned, 300007));                // @pinned
    CHECK(cudaHostRegister(registered, sizeof registered, 0)); // @registered
    CHECK(cudaMallocAsync(&all.async, 500009, nullptr));       // @async
    CHECK(cudaMallocArray(&all.array, &format, 300, 70));      // @array
    map_physical_memory(all);
    REQUIRE(pitch == 1024);
    CHECK(cudaDeviceSynchronize());
    return all;
}

static void leak_all()
{
    allocate_all();
}

static void release(const Allocations &all)
{
    CHECK(cudaFree(all.device));
    CHECK(cudaFree(all.pitched));
    CHECK(cudaFree(all.managed));
    CHECK(cudaFreeHost(all.pinned));
    CHECK(cudaHostUnregister(registered));
    CHECK(cudaFreeAsync(all.async, nullptr));
    CHECK(cudaFreeArray(all.array));
    CHECK(cuMemUnmap(all.mapped, physical_size));
    CHECK(cuMemRelease(all.physical));
    CHECK(cuMemAddressFree(all.mapped, physical_size));
    CHECK(cudaDeviceSynchronize());
}

static void free_all()
{
    release(allocate_all());
}

static void outlive_green_context()
{
    Allocations all;
    in_green_context([&] { all = allocate_all(); });
    CHECK(cudaMemcpy2DToArray(all.array, 0, 0, all.device, 2400, 2400, 70, cudaMemcpyDefault));
    release(all);
}

int main(int argc, char **argv)
{
    return run_scenario(
        argc, argv,
        {{"leak", leak_all}, {"free", free_all}, {"outlive_green_context", outlive_green_context}});
}

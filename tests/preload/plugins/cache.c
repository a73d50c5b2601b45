/* Copied under a framework's file name, it stands for that framework's allocator. */
#include <cuda.h>

CUdeviceptr SingleDeviceMemoryPool_malloc(size_t size);
CUdeviceptr plain_malloc(size_t size);

CUdeviceptr SingleDeviceMemoryPool_malloc(size_t size)
{
    CUdeviceptr block = 0;
    return cuMemAlloc(&block, size) ? 0 : block;
}

CUdeviceptr plain_malloc(size_t size)
{
    CUdeviceptr block = 0;
    cuMemAlloc(&block, size);
    return block;
}

/* A second interposer, as MPI libraries have. It counts the frees that it sees. */
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdio.h>

static int runtime_frees, driver_frees;

cudaError_t cudaFree(void *pointer)
{
    __typeof__(cudaFree) *next = dlsym(RTLD_NEXT, "cudaFree");
    runtime_frees++;
    return next(pointer);
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    __typeof__(cuMemFree_v2) *next = dlsym(RTLD_NEXT, "cuMemFree_v2");
    driver_frees++;
    return next(address);
}

__attribute__((destructor)) static void show_counts(void)
{
    printf("runtime_frees %d\ndriver_frees %d\n", runtime_frees, driver_frees);
}

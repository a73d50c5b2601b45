/* Not CUDA, though its names begin as CUDA's do, and one is the driver's. */
#include <cuda.h>

int cudnnCreate(void), curl_easy_init(void);

int cudnnCreate(void)
{
    return 1001;
}

int curl_easy_init(void)
{
    return 1002;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size)
{
    *address = size;
    return CUDA_ERROR_NOT_READY;
}

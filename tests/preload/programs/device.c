#include "device.h"

#include <semaphore.h>
#include <sys/mman.h>

CUresult try_gpu(int ordinal)
{
    CUcontext context = NULL;
    CUresult result = cuInit(0);
    if (result == CUDA_SUCCESS)
        result = cuDevicePrimaryCtxRetain(&context, ordinal);
    return result == CUDA_SUCCESS ? cuCtxSetCurrent(context) : result;
}

void use_gpu(int ordinal)
{
    MUST(try_gpu(ordinal));
}

CUdeviceptr allocate(size_t size)
{
    CUdeviceptr block;
    MUST(cuMemAlloc(&block, size));
    return block;
}

CUstream new_green_stream(CUgreenCtx *green)
{
    CUdevResource resource;
    CUdevResourceDesc description;
    CUstream stream;
    MUST(cuDeviceGetDevResource(0, &resource, CU_DEV_RESOURCE_TYPE_SM));
    MUST(cuDevResourceGenerateDesc(&description, &resource, 1));
    MUST(cuGreenCtxCreate(green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    MUST(cuGreenCtxStreamCreate(&stream, *green, CU_STREAM_NON_BLOCKING, 0));
    return stream;
}

CUstream new_stream(void)
{
    CUstream stream;
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

static CUresult register_new_pages(CUdeviceptr *address, size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *address = (uintptr_t)pages;
    return pages == MAP_FAILED ? CUDA_ERROR_OUT_OF_MEMORY : cuMemHostRegister(pages, size, 0);
}

CUresult memory_allocate(struct memory *memory)
{
    CUdeviceptr *address = &memory->address;
    size_t size = memory->size;
    CUmemAllocationProp on_gpu = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUDA_ARRAY_DESCRIPTOR rows = {
        .Width = KIB / 8, .Height = size / KIB, .Format = CU_AD_FORMAT_FLOAT, .NumChannels = 2};
    switch (memory->kind) {
    case DEVICE:
        return cuMemAlloc(address, size);
    case MANAGED:
        return cuMemAllocManaged(address, size, CU_MEM_ATTACH_GLOBAL);
    case PINNED:
        return cuMemHostAlloc((void **)address, size, 0);
    case REGISTERED:
        return register_new_pages(address, size);
    case ASYNC:
        return cuMemAllocAsync(address, size, NULL);
    case VMM:
        return cuMemCreate(address, size, &on_gpu, 0);
    default:
        return cuArrayCreate((CUarray *)address, &rows);
    }
}

CUresult memory_free(const struct memory *memory)
{
    switch (memory->kind) {
    case PINNED:
        return cuMemFreeHost((void *)memory->address);
    case REGISTERED:
        return cuMemHostUnregister((void *)memory->address);
    case ASYNC:
        return cuMemFreeAsync(memory->address, NULL);
    case VMM:
        return cuMemRelease(memory->address);
    case ARRAY:
        return cuArrayDestroy((CUarray)memory->address);
    default:
        return cuMemFree(memory->address);
    }
}

static sem_t loaded;

static void *keep_allocating(void *number)
{
    uint64_t random = (uintptr_t)number;
    CUdeviceptr block;
    use_gpu(0);
    MUST(cuMemFree(allocate(KIB)));
    sem_post(&loaded);
    while (!cuMemAlloc(&block, 1 + next_random(&random) % (4 * MIB)) && !cuMemFree(block))
        ;
    return NULL;
}

void start_load(int threads)
{
    MUST(sem_init(&loaded, 0, 0));
    for (uintptr_t number = 1; number <= (uintptr_t)threads; number++) {
        MUST(pthread_detach(start_thread(keep_allocating, (void *)number)));
        MUST(sem_wait(&loaded));
    }
}

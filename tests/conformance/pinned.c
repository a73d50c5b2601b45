/* Pinned host memory. Its attributes are in identity.c, and its wait in ordering.c. */
#include "rig.h"

#include <string.h>

CASE(calls, pinned_flags, ANY_FREE)
{
    /* The second pass meets the blocks that the first freed under other flags. */
    for (unsigned round = 0; round < 16; round++) {
        unsigned asked = round < 8 ? round : 15 - round, flags = 0;
        char *block = allocate_pinned(3000, asked);
        CUdeviceptr mapped = 0;
        MUST(cuMemHostGetFlags(&flags, block + 8));
        /* The driver takes this bit from whichever allocation made the 2 MiB block. */
        flags &= ~(unsigned)CU_MEMHOSTALLOC_PORTABLE;
        MUST(cuMemHostGetDevicePointer(&mapped, block + 8, 0));
        observe("asked for %u, has %u; aligned %d; same address on the device %d", asked, flags,
                (uintptr_t)block % 512 == 0, mapped == (uintptr_t)block + 8);
        MUST(cuMemFreeHost(block));
    }
}

CASE(calls, pinned_arguments, ANY_FREE)
{
    void *block = &block;
    SHOW(cuMemHostAlloc(&block, 0, 0));
    SHOW(block == NULL);
    SHOW(cuMemHostAlloc(&block, 64, 0x100));
    SHOW(cuMemHostAlloc(NULL, 64, 0));
    SHOW(cuMemAllocHost(NULL, 64));
    SHOW(cuMemHostAlloc(&block, (size_t)1 << 50, 0));
    SHOW(cuMemFreeHost(NULL));
}

CASE(calls, pinned_bad_frees, ANY_FREE)
{
    static const size_t sizes[] = {1000, 3 * MIB + 8};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        char *first, *second;
        unsigned flags;
        CUdeviceptr mapped;
        MUST(cuMemAllocHost((void **)&first, sizes[i]));
        MUST(cuMemAllocHost((void **)&second, sizes[i]));
        memset(second, 7, sizes[i]);
        SHOW(cuMemFreeHost(first + 512));
        SHOW(cuMemFree((uintptr_t)first));
        SHOW(cuMemFreeAsync((uintptr_t)first, NULL));
        SHOW(cuMemHostUnregister(first));
        SHOW(cuMemHostRegister(first, sizes[i], 0));
        SHOW(cuMemHostGetFlags(&flags, first + sizes[i]));
        SHOW(cuMemHostGetDevicePointer(&mapped, first + sizes[i], 0));
        SHOW(cuMemFreeHost(first));
        SHOW(cuMemFreeHost(first));
        SHOW(cuMemHostGetFlags(&flags, first));
        SHOW(cuMemHostGetDevicePointer(&mapped, first, 0));
        VERIFY(holds_only((uintptr_t)second, sizes[i], 0x07070707));
        SHOW(cuMemFreeHost(second));
    }
}

CASE(calls, pinned_bounds, ANY_FREE)
{
    char *before = allocate_pinned(1000, 0), *block = allocate_pinned(1000, 0);
    CUdeviceptr device = allocate(2000);
    SHOW(cuMemcpyHtoD(device, block, 1000));
    SHOW(cuMemcpyHtoD(device, block, 1001));
    SHOW(cuMemcpyDtoH(block + 8, device, 992));
    SHOW(cuMemcpyDtoH(block + 8, device, 993));
    SHOW(cuMemcpyHtoDAsync(device, block, 1001, NULL));
    SHOW(cuMemcpyDtoHAsync(block, device, 1001, NULL));
    SHOW(cuMemcpy(device, (uintptr_t)block, 1001));
    SHOW(cuMemsetD8((uintptr_t)block, 1, 1000));
    SHOW(cuMemsetD8((uintptr_t)block, 1, 1001));
    SHOW(cuMemcpyHtoD(device, block + 1000, 8));
    CUDA_MEMCPY2D rows = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                          .srcHost = block,
                          .srcPitch = 512,
                          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                          .dstDevice = device,
                          .dstPitch = 512,
                          .WidthInBytes = 488,
                          .Height = 2};
    SHOW(cuMemcpy2D(&rows));
    rows.WidthInBytes++;
    SHOW(cuMemcpy2D(&rows));
    MUST(cuMemFree(device));
    MUST(cuMemFreeHost(block));
    MUST(cuMemFreeHost(before));
}

CASE(calls, registered_memory, ANY_FREE)
{
    static _Alignas(4096) char pages[8192];
    unsigned flags = 0;
    MUST(cuMemHostRegister(pages, sizeof pages, 0));
    SHOW(cuMemHostRegister(pages, sizeof pages, 0));
    SHOW(cuMemHostGetFlags(&flags, pages));
    SHOW(cuMemFreeHost(pages));
    SHOW(cuMemHostUnregister(pages));
    SHOW(cuMemHostUnregister(pages));
}

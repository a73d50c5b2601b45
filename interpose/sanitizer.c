#include "interpose/sanitizer.h"

#include "report/strings.h"

#include <stdlib.h>

uint64_t sanitizer_red_zone;

/* Profilers attach through the same variable, and should see the usual layout. */
static bool is_attached(void)
{
    return contains(secure_getenv("NVTX_INJECTION64_PATH"), "sanitizer");
}

#if __has_include(<nvtx3/nvToolsExtMem.h>)

#include <nvtx3/nvToolsExtMem.h>
#include <pthread.h>

static nvtxDomainHandle_t domain;

void sanitizer_detect(void)
{
    if (is_attached())
        sanitizer_red_zone = 512;
}

static void create_domain(void)
{
    domain = nvtxDomainCreateA("libcudapool");
}

void *sanitizer_add_slab(uint64_t base, uint64_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!sanitizer_red_zone)
        return NULL;
    pthread_once(&once, create_domain);
    nvtxMemVirtualRangeDesc_t range = {size, (void *)base};
    nvtxMemHeapDesc_t heap = {.extCompatID = NVTX_EXT_COMPATID_MEM,
                              .structSize = sizeof heap,
                              .usage = NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR,
                              .type = NVTX_MEM_TYPE_VIRTUAL_ADDRESS,
                              .typeSpecificDescSize = sizeof range,
                              .typeSpecificDesc = &range};
    return nvtxMemHeapRegister(domain, &heap);
}

void sanitizer_remove_slab(void *heap)
{
    if (heap)
        nvtxMemHeapUnregister(domain, heap);
}

void sanitizer_add_block(void *heap, uint64_t address, uint64_t size)
{
    nvtxMemVirtualRangeDesc_t range = {size, (void *)address};
    nvtxMemRegionsRegisterBatch_t batch = {.extCompatID = NVTX_EXT_COMPATID_MEM,
                                           .structSize = sizeof batch,
                                           .regionType = NVTX_MEM_TYPE_VIRTUAL_ADDRESS,
                                           .heap = heap,
                                           .regionCount = 1,
                                           .regionDescElementSize = sizeof range,
                                           .regionDescElements = &range};
    nvtxMemRegionsRegister(domain, &batch);
}

void sanitizer_remove_block(uint64_t address)
{
    nvtxMemRegionRef_t region = {.pointer = (void *)address};
    nvtxMemRegionsUnregisterBatch_t batch = {.extCompatID = NVTX_EXT_COMPATID_MEM,
                                             .structSize = sizeof batch,
                                             .refType = NVTX_MEM_REGION_REF_TYPE_POINTER,
                                             .refCount = 1,
                                             .refElementSize = sizeof region,
                                             .refElements = &region};
    nvtxMemRegionsUnregister(domain, &batch);
}

#else /* Older toolkits lack NVTX's memory API. */

#include "interpose/notice.h"

void sanitizer_detect(void)
{
    if (is_attached())
        notice("this build cannot show blocks to compute-sanitizer; set CUDAPOOL_MODE=track");
}

void *sanitizer_add_slab(uint64_t base, uint64_t size)
{
    (void)base;
    (void)size;
    return NULL;
}

void sanitizer_remove_slab(void *heap)
{
    (void)heap;
}

void sanitizer_add_block(void *heap, uint64_t address, uint64_t size)
{
    (void)heap;
    (void)address;
    (void)size;
}

void sanitizer_remove_block(uint64_t address)
{
    (void)address;
}

#endif

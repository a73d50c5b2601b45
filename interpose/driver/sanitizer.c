#include "interpose/driver/sanitizer.h"

#include "report/io/log.h"
#include "report/io/strings.h"

#include <stdlib.h>

uint64_t sanitizer_red_zone;

#if __has_include(<nvtx3/nvToolsExtMem.h>)
#include <nvtx3/nvToolsExtMem.h>
#include <pthread.h>

enum { RED_ZONE = 512 };

static nvtxDomainHandle_t domain;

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
enum { RED_ZONE = 0 };

#pragma GCC diagnostic ignored "-Wunused-parameter"
// clang-format off
void *sanitizer_add_slab(uint64_t base, uint64_t size) { return NULL; }
void sanitizer_remove_slab(void *heap) {}
void sanitizer_add_block(void *heap, uint64_t address, uint64_t size) {}
void sanitizer_remove_block(uint64_t address) {}
// clang-format on
#endif

void sanitizer_detect(void)
{
    /* Profilers attach through the same variable, and should see the usual layout. */
    if (!contains(secure_getenv("NVTX_INJECTION64_PATH"), "sanitizer"))
        return;
    sanitizer_red_zone = RED_ZONE;
    if (!sanitizer_red_zone)
        log_warning("this build cannot show blocks to compute-sanitizer; set CUDAPOOL_MODE=track");
}

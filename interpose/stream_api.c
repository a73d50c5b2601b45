/* cudapool_malloc_async and cudapool_free_async. */
#include "cudapool.h"
#include "interpose/capture.h"
#include "interpose/driver.h"
#include "interpose/lanes.h"
#include "interpose/options.h"
#include "interpose/release.h"
#include "interpose/routing.h"
#include "interpose/session.h"

/* A block from the driver that was made larger, to hold an aligned one. */
struct realigned {
    uint64_t address, base;
    UT_hash_handle hh;
};

static struct realigned *realigned; /* the books' lock guards it */

/* Does what the runtime's first call does. */
RARE static CUresult ensure_context(void)
{
    static _Atomic CUcontext retained;
    CUcontext context = NULL;
    if (driver.get_current(&context) == CUDA_SUCCESS && context)
        return CUDA_SUCCESS;
    CUresult (*retain)(CUcontext *, CUdevice) = routing_export_target(HOOK_DevicePrimaryCtxRetain);
    CUresult result = driver.init(0);
    context = retained;
    if (result == CUDA_SUCCESS && !context && (result = retain(&context, 0)) == CUDA_SUCCESS)
        retained = context;
    return result == CUDA_SUCCESS ? driver.set_current(context) : result;
}

static inline CUresult prepare(CUstream *stream)
{
    *stream = *stream ? *stream : CU_STREAM_LEGACY;
    if (session_is_forked || (!session_has_begun && !session_prepare(NULL, true)))
        return CUDA_ERROR_NOT_INITIALIZED;
    return *stream == CU_STREAM_LEGACY || *stream == CU_STREAM_PER_THREAD ? ensure_context()
                                                                          : CUDA_SUCCESS;
}

RARE static CUresult free_by_driver(uint64_t address, CUstream stream)
{
    CUresult (*free_async)(CUdeviceptr, CUstream) = routing_export_target(HOOK_MemFreeAsync);
    struct realigned *record;
    books_lock();
    HASH_FIND(hh, realigned, &address, sizeof address, record);
    if (record)
        HASH_DELETE(hh, realigned, record);
    books_unlock();
    CUresult result = free_async(record ? record->base : address, stream);
    free(record);
    return result;
}

RARE static CUresult allocate_in_driver(uint64_t *address, uint64_t size, uint64_t alignment,
                                        CUstream stream)
{
    CUresult (*allocate)(uint64_t *, size_t, CUstream) = routing_export_target(HOOK_MemAllocAsync);
    uint64_t base, slack = alignment > POOL_ALIGNMENT ? alignment - POOL_ALIGNMENT : 0;
    CUresult result = allocate(&base, size + slack, stream);
    if (result != CUDA_SUCCESS)
        return result;
    *address = slack ? round_up(base, alignment) : base;
    if (*address == base)
        return result;
    struct realigned *record = malloc(sizeof *record);
    if (record) {
        *record = (struct realigned){.address = *address, .base = base};
        books_lock();
        HASH_ADD(hh, realigned, address, sizeof record->address, record);
        bool is_added = record->hh.tbl;
        books_unlock();
        if (is_added)
            return result;
    }
    free(record);
    free_by_driver(base, stream);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

EXPORT FLAT cudapool_status cudapool_malloc_async(void **pointer, size_t size, size_t alignment,
                                                  cudapool_stream stream)
{
    if (!pointer)
        return CUDAPOOL_ERROR_INVALID_VALUE;
    *pointer = NULL;
    if (alignment & (alignment - 1) || alignment > POOL_GRANULE)
        return CUDAPOOL_ERROR_INVALID_VALUE;
    if (size - 1 >= POOL_LARGEST_REQUEST)
        return size ? CUDAPOOL_ERROR_OUT_OF_MEMORY : CUDAPOOL_SUCCESS;
    uint64_t address = 0;
    CUresult result = prepare(&stream);
    if (result != CUDA_SUCCESS)
        return (cudapool_status)result;
    result = options.mode == MODE_POOL ? lanes_allocate(&address, size, alignment, stream)
                                       : CUDA_ERROR_NOT_SUPPORTED;
    if (result == CUDA_ERROR_NOT_SUPPORTED)
        result = allocate_in_driver(&address, size, alignment, stream);
    *pointer = result == CUDA_SUCCESS ? (void *)address : NULL;
    return (cudapool_status)result;
}

EXPORT FLAT cudapool_status cudapool_free_async(void *pointer, cudapool_stream stream)
{
    uint64_t address = (uintptr_t)pointer;
    CUresult result = pointer ? prepare(&stream) : CUDA_SUCCESS;
    if (!pointer || result != CUDA_SUCCESS)
        return (cudapool_status)result;
    if (capture_includes(stream) && books_serial_of(address))
        return CUDAPOOL_ERROR_CAPTURE_UNSUPPORTED;
    if (!release_on_stream(address, stream, &result))
        result = free_by_driver(address, stream);
    return (cudapool_status)result;
}

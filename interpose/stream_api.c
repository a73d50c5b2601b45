/* cudapool_malloc_async and cudapool_free_async. */
#include "cudapool.h"
#include "interpose/allocate.h"
#include "interpose/capture.h"
#include "interpose/driver.h"
#include "interpose/entry.h"
#include "interpose/lanes.h"
#include "interpose/options.h"
#include "interpose/realigned.h"
#include "interpose/release.h"
#include "interpose/routing.h"
#include "interpose/session.h"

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
    if (!session_has_begun && !session_prepare(NULL, true))
        return CUDA_ERROR_NOT_INITIALIZED;
    return stream_is_default(*stream) ? ensure_context() : CUDA_SUCCESS;
}

RARE static CUresult free_in_driver(uint64_t address, CUstream stream)
{
    struct call call = {&hooks[HOOK_MemFreeAsync], {address, (uintptr_t)stream}};
    if (!driver.next[HOOK_MemFreeAsync])
        return CUDA_ERROR_NOT_SUPPORTED;
    return options.mode == MODE_OFF ? realigned_free(&call) : release_async(&call);
}

RARE static CUresult allocate_in_driver(uint64_t *address, uint64_t size, uint64_t alignment,
                                        CUstream stream)
{
    uint32_t padding = realigned_padding(alignment);
    struct call call = {&hooks[HOOK_MemAllocAsync],
                        {(uintptr_t)address, size + padding, (uintptr_t)stream}};
    if (!driver.next[HOOK_MemAllocAsync])
        return CUDA_ERROR_NOT_SUPPORTED;
    return options.mode == MODE_OFF ? realigned_adopt(&call, padding, call_driver(&call))
                                    : allocate_padded(&call, padding);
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
    ENTRY_GUARD(CUDAPOOL_ERROR_NOT_INITIALIZED);
    uint64_t address = 0;
    CUresult result = prepare(&stream);
    if (result != CUDA_SUCCESS)
        return (cudapool_status)result;
    result = options.mode == MODE_POOL && !coverage_gap()
                 ? lanes_allocate(&address, size, alignment, stream)
                 : CUDA_ERROR_NOT_SUPPORTED;
    if (result == CUDA_ERROR_NOT_SUPPORTED)
        result = allocate_in_driver(&address, size, alignment, stream);
    *pointer = result == CUDA_SUCCESS ? (void *)address : NULL;
    return (cudapool_status)result;
}

EXPORT FLAT cudapool_status cudapool_free_async(void *pointer, cudapool_stream stream)
{
    if (!pointer)
        return CUDAPOOL_SUCCESS;
    ENTRY_GUARD((cudapool_status)entry_skip_free());
    uint64_t address = (uintptr_t)pointer;
    CUresult result = prepare(&stream);
    if (result != CUDA_SUCCESS)
        return (cudapool_status)result;
    if (capture_includes(stream) && books_serial_of(address))
        return CUDAPOOL_ERROR_CAPTURE_UNSUPPORTED;
    if (!release_on_stream(address, stream, &result))
        result = free_in_driver(address, stream);
    return (cudapool_status)result;
}

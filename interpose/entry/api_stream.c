/* cudapool_malloc_async and cudapool_free_async. */
#include "interpose/alloc/aligned.h"
#include "interpose/alloc/capture.h"
#include "interpose/alloc/free.h"
#include "interpose/alloc/stream_pool.h"
#include "interpose/base/options.h"
#include "interpose/driver/driver.h"
#include "interpose/entry/exports.h"
#include "interpose/hooks/hooks.h"
#include "interpose/session/session.h"
#include "interpose/state/blocks.h"
#include "interpose/state/entry_guard.h"

/* Does what the runtime's first call does. */
NOINLINE static CUresult ensure_context(void)
{
    static _Atomic CUcontext retained;
    CUcontext context = NULL;
    if (driver.cuCtxGetCurrent(&context) == CUDA_SUCCESS && context)
        return CUDA_SUCCESS;
    CUresult (*retain)(CUcontext *, CUdevice) = export_target(HOOK_DevicePrimaryCtxRetain);
    CUresult result = driver.cuInit(0);
    context = retained;
    if (result == CUDA_SUCCESS && !context && (result = retain(&context, 0)) == CUDA_SUCCESS)
        retained = context;
    return result == CUDA_SUCCESS ? driver.cuCtxSetCurrent(context) : result;
}

static inline CUresult prepare(CUstream *stream)
{
    *stream = *stream ? *stream : CU_STREAM_LEGACY;
    if (!process_is_tracked && !session_prepare(NULL, true))
        return CUDA_ERROR_NOT_INITIALIZED;
    return stream_is_default(*stream) ? ensure_context() : CUDA_SUCCESS;
}

NOINLINE static CUresult free_in_driver(uint64_t address, CUstream stream)
{
    struct call call = {&hooks[HOOK_MemFreeAsync], {address, (uintptr_t)stream}};
    if (!driver.next[HOOK_MemFreeAsync])
        return CUDA_ERROR_NOT_SUPPORTED;
    return options.mode == MODE_OFF ? aligned_free(&call, address) : hook_free_async(&call);
}

NOINLINE static CUresult allocate_in_driver(uint64_t *address, uint64_t size, uint64_t alignment,
                                            CUstream stream)
{
    uint32_t padding = aligned_padding(alignment);
    struct call call = {&hooks[HOOK_MemAllocAsync],
                        {(uintptr_t)address, size + padding, (uintptr_t)stream}};
    if (!driver.next[HOOK_MemAllocAsync])
        return CUDA_ERROR_NOT_SUPPORTED;
    return options.mode == MODE_OFF ? aligned_adopt(address, stream, padding, driver_call(&call))
                                    : hook_alloc_padded(&call, padding);
}

EXPORT FLATTEN cudapool_status cudapool_malloc_async(void **pointer, size_t size, size_t alignment,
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
                 ? stream_pool_allocate(&address, size, alignment, stream)
                 : CUDA_ERROR_NOT_SUPPORTED;
    if (result == CUDA_ERROR_NOT_SUPPORTED)
        result = allocate_in_driver(&address, size, alignment, stream);
    *pointer = result == CUDA_SUCCESS ? (void *)address : NULL;
    return (cudapool_status)result;
}

EXPORT FLATTEN cudapool_status cudapool_free_async(void *pointer, cudapool_stream stream)
{
    if (!pointer)
        return CUDAPOOL_SUCCESS;
    ENTRY_GUARD((cudapool_status)entry_skip_free());
    uint64_t address = (uintptr_t)pointer;
    CUresult result = prepare(&stream);
    if (result != CUDA_SUCCESS)
        return (cudapool_status)result;
    if (capture_includes(stream) && block_serial_of(address))
        return CUDAPOOL_ERROR_CAPTURE_UNSUPPORTED;
    if (!free_on_stream(address, stream, &result))
        result = free_in_driver(address, stream);
    return (cudapool_status)result;
}

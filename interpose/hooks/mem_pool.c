/* The driver's stream-ordered pools. */
#include "interpose/alloc/warm_pool.h"
#include "interpose/driver/driver.h"
#include "interpose/hooks/hooks.h"
#include "interpose/state/driver_pools.h"
#include "interpose/state/objects.h"

#include <stdlib.h>

/* Newer than the oldest headers that the library builds with. */
enum { ALLOCATION_TYPE_MANAGED = 2 };

/* The call has stored a handle through its first argument. */
static void remember_result(const struct call *call, const CUmemLocation *location, int type)
{
    int device = device_at_location(location);
    enum kind unmanaged = device < 0 ? KIND_PINNED : KIND_ASYNC;
    driver_pool_note(*(CUmemoryPool *)call->args[0],
                     type == ALLOCATION_TYPE_MANAGED ? KIND_MANAGED : unmanaged, device);
}

CUresult hook_mem_pool_create(struct call *call)
{
    const CUmemPoolProps *properties = (const void *)call->args[1];
    CUresult result = call_retrying(call);
    if (result == CUDA_SUCCESS)
        remember_result(call, &properties->location, (int)properties->allocType);
    return result;
}

CUresult hook_mem_pool_get(struct call *call)
{
    CUresult result = call_retrying(call);
    if (result == CUDA_SUCCESS)
        remember_result(call, (const void *)call->args[1], (int)call->args[2]);
    return result;
}

CUresult hook_mem_pool_of_device(struct call *call)
{
    CUresult result = call_retrying(call);
    if (result == CUDA_SUCCESS)
        driver_pool_note(*(CUmemoryPool *)call->args[0], KIND_ASYNC, (int)call->args[1]);
    return result;
}

CUresult hook_mem_pool_destroy(struct call *call)
{
    /* Before the call, because afterwards another thread may be given the same handle. */
    state_lock();
    struct driver_pool *pool = driver_pool_find((CUmemoryPool)call->args[0]);
    if (pool)
        HASH_DELETE(hh, driver_pools, pool);
    object_remove(object_under(object_key(KIND_MEM_POOL, call->args[0])));
    state_await_unless_blocking(&state.samplers);
    state_unlock();
    CUresult result = driver_call(call);
    if (pool && result != CUDA_SUCCESS)
        driver_pool_note(pool->handle, pool->kind, pool->device);
    free(pool);
    return result;
}

CUresult hook_mem_pool_set_attribute(struct call *call)
{
    if ((CUmemPool_attribute)call->args[1] != CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
        return driver_call(call);
    warm_pool_lock();
    CUresult result = driver_call(call);
    warm_pool_unlock(result == CUDA_SUCCESS ? (CUmemoryPool)call->args[0] : NULL);
    return result;
}

/* A warm pool answers as it would with no threshold, where a synchronisation would have trimmed it.
 */
CUresult hook_mem_pool_get_attribute(struct call *call)
{
    CUmemPool_attribute attribute = (CUmemPool_attribute)call->args[1];
    int device = warm_pool_device((CUmemoryPool)call->args[0]);
    if (device >= 0 && attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT && state.has_synchronized)
        warm_pool_spare(device, true);
    CUresult result = driver_call(call);
    if (device >= 0 && attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD && result == CUDA_SUCCESS)
        *(uint64_t *)call->args[2] = 0;
    return result;
}

/* Drivers up to 13.0 cannot be asked where a pool lies, so each handle is noted as it is given out.
 * An imported pool needs no record, since nothing can be allocated from it. Nor does the choice of
 * a current pool, which has to match its place. */
#include "interpose/hooks/mem_pool.h"

#include "interpose/alloc/context.h"
#include "interpose/hooks/hooks.h"

#include <stdlib.h>

/* Newer than the oldest headers that the library builds with. */
enum { ALLOCATION_TYPE_MANAGED = 2, LOCATION_TYPE_LOCALITY_DOMAIN = 6 };

struct mempool {
    CUmemoryPool handle;
    enum kind kind;
    int device; /* or -1 */
    UT_hash_handle hh;
};

GUARDED static struct mempool *mempools;

int device_at_location(const CUmemLocation *location)
{
    /* The id's first byte is then the device, and its second the domain. */
    if ((int)location->type == LOCATION_TYPE_LOCALITY_DOMAIN)
        return *(const unsigned char *)&location->id;
    return location->type == CU_MEM_LOCATION_TYPE_DEVICE ? location->id : -1;
}

LOCKED static struct mempool *find(CUmemoryPool handle)
{
    struct mempool *pool;
    HASH_FIND(hh, mempools, &handle, sizeof(CUmemoryPool), pool);
    return pool;
}

static void remember(CUmemoryPool handle, enum kind kind, int device)
{
    state_lock();
    struct mempool *pool = find(handle);
    if (!pool && (pool = calloc(1, sizeof *pool))) {
        pool->handle = handle;
        HASH_ADD(hh, mempools, handle, sizeof(CUmemoryPool), pool);
    }
    if (pool && pool->hh.tbl) {
        pool->kind = kind;
        pool->device = device;
    } else {
        free(pool);
    }
    state_unlock();
}

/* The call has stored a handle through its first argument. */
static void remember_result(const struct call *call, const CUmemLocation *location, int type)
{
    int device = device_at_location(location);
    enum kind unmanaged = device < 0 ? KIND_PINNED : KIND_ASYNC;
    remember(*(CUmemoryPool *)call->args[0],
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
        remember(*(CUmemoryPool *)call->args[0], KIND_ASYNC, (int)call->args[1]);
    return result;
}

CUresult hook_mem_pool_destroy(struct call *call)
{
    /* Before the call, because afterwards another thread may be given the same handle. */
    state_lock();
    struct mempool *pool = find((CUmemoryPool)call->args[0]);
    if (pool)
        HASH_DELETE(hh, mempools, pool);
    state_unlock();
    CUresult result = driver_call(call);
    if (pool && result != CUDA_SUCCESS)
        remember(pool->handle, pool->kind, pool->device);
    free(pool);
    return result;
}

void mem_pool_describe(CUmemoryPool pool, struct request *request)
{
    state_lock();
    const struct mempool *record = find(pool);
    int device = record ? record->device : -1;
    if (record)
        request->kind = record->kind;
    state_unlock();
    if (device >= 0 && device != request->device && device_prepare(device))
        request->device = device;
}

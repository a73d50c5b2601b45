#include "interpose/state/driver_pools.h"

#include "interpose/state/objects.h"
#include "tracker/stacks/capture.h"

#include <stdlib.h>

/* Newer than the oldest headers that the library builds with. */
enum { LOCATION_TYPE_LOCALITY_DOMAIN = 6 };

struct driver_pool *driver_pools;

int device_at_location(const CUmemLocation *location)
{
    /* The id's first byte is then the device, and its second the domain. */
    if ((int)location->type == LOCATION_TYPE_LOCALITY_DOMAIN)
        return *(const unsigned char *)&location->id;
    return location->type == CU_MEM_LOCATION_TYPE_DEVICE ? location->id : -1;
}

struct driver_pool *driver_pool_find(CUmemoryPool handle)
{
    struct driver_pool *pool;
    HASH_FIND(hh, driver_pools, &handle, sizeof(CUmemoryPool), pool);
    return pool;
}

void driver_pool_note(CUmemoryPool handle, enum kind kind, int device)
{
    struct request request = {
        .kind = KIND_MEM_POOL, .device = is_device(device) ? device : 0, .stack = stack_capture()};
    state_lock();
    struct driver_pool *pool = driver_pool_find(handle);
    if (!pool && (pool = calloc(1, sizeof *pool))) {
        pool->handle = handle;
        HASH_ADD(hh, driver_pools, handle, sizeof(CUmemoryPool), pool);
        object_add(object_key(KIND_MEM_POOL, (uintptr_t)handle), &request);
    }
    if (pool && pool->hh.tbl) {
        pool->kind = kind;
        pool->device = device;
    } else {
        free(pool);
    }
    state_unlock();
}

#include "mempool.h"

#include "../cudasim.h"
#include "call.h"
#include "device.h"
#include "memory.h"

#include <string.h>

static CUresult describe(struct sim_home *home, const CUmemLocation *location,
                         CUmemAllocationType type)
{
    SIM_REQUIRE(location);
    bool on_device = location->type == CU_MEM_LOCATION_TYPE_DEVICE;
    bool is_managed = type == CU_MEM_ALLOCATION_TYPE_MANAGED;
    SIM_REQUIRE(is_managed || (type == CU_MEM_ALLOCATION_TYPE_PINNED && location->type));
    home->kind = is_managed ? SIM_MANAGED : on_device ? SIM_ASYNC : SIM_PINNED;
    home->device = on_device ? location->id : 0;
    return sim_device_check(home->device);
}

static CUresult create(CUmemoryPool *pool, struct sim_home home)
{
    *pool = sim_object_new(SIM_POOL, sizeof **pool, NULL, NULL);
    if (!*pool)
        return CUDA_ERROR_OUT_OF_MEMORY;
    (*pool)->device = home.device;
    (*pool)->kind = home.kind;
    return CUDA_SUCCESS;
}

static CUresult find_default(CUmemoryPool *pool, const CUmemLocation *location,
                             CUmemAllocationType type)
{
    struct sim_home home;
    SIM_REQUIRE(pool);
    SIM_TRY(describe(&home, location, type));
    for (*pool = sim_object_first(SIM_POOL); *pool; *pool = sim_object_next(*pool))
        if ((*pool)->is_default && (*pool)->kind == home.kind && (*pool)->device == home.device)
            return CUDA_SUCCESS;
    SIM_TRY(create(pool, home));
    (*pool)->is_default = true;
    return CUDA_SUCCESS;
}

CUresult sim_mempool_default(CUmemoryPool *pool, CUdevice device)
{
    return find_default(pool, &(CUmemLocation){.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
                        CU_MEM_ALLOCATION_TYPE_PINNED);
}

static void trim(CUmemoryPool pool, uint64_t keep)
{
    if (pool->reserved > keep)
        pool->reserved = pool->used > keep ? pool->used : keep;
}

/* Synchronising any context trims a pool to its threshold, and cuMemFree does not. */
static void catch_up(CUmemoryPool pool)
{
    uint64_t synchronizations = cudasim_calls("cuCtxSynchronize");
    if (pool->synchronizations != synchronizations)
        trim(pool, pool->release_threshold);
    pool->synchronizations = synchronizations;
}

size_t sim_mempool_spare(CUdevice device)
{
    size_t bytes = 0;
    for (CUmemoryPool pool = sim_object_first(SIM_POOL); pool; pool = sim_object_next(pool)) {
        catch_up(pool);
        bytes +=
            pool->kind == SIM_ASYNC && pool->device == device ? pool->reserved - pool->used : 0;
    }
    return bytes;
}

void sim_mempool_use(CUmemoryPool pool, int64_t bytes)
{
    if (!sim_object_find(pool, SIM_POOL))
        return;
    catch_up(pool);
    pool->used += (uint64_t)bytes;
    if (pool->reserved < pool->used)
        pool->reserved = pool->used;
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device)
{
    SIM_ENTER(SIM_DRIVER);
    return sim_mempool_default(pool, device);
}

/* Nothing sets another pool, so the current one is the default. */
CUresult cuDeviceGetMemPool(CUmemoryPool *pool, CUdevice device)
{
    SIM_ENTER(SIM_DRIVER);
    return sim_mempool_default(pool, device);
}

CUresult cuMemGetDefaultMemPool(CUmemoryPool *pool, CUmemLocation *location,
                                CUmemAllocationType type)
{
    SIM_ENTER(SIM_DRIVER);
    return find_default(pool, location, type);
}

CUresult cuMemGetMemPool(CUmemoryPool *pool, CUmemLocation *location, CUmemAllocationType type)
{
    SIM_ENTER(SIM_DRIVER);
    return find_default(pool, location, type);
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties)
{
    SIM_ENTER(SIM_DRIVER);
    struct sim_home home;
    SIM_REQUIRE(pool && properties);
    SIM_TRY(describe(&home, &properties->location, properties->allocType));
    return create(pool, home);
}

CUresult cuMemPoolDestroy(CUmemoryPool pool)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(sim_object_find(pool, SIM_POOL) && !pool->is_default);
    sim_object_delete(pool);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t bytes_to_keep)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(sim_object_find(pool, SIM_POOL));
    trim(pool, bytes_to_keep);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value)
{
    SIM_ENTER(SIM_NO_CAPTURE);
    SIM_REQUIRE(sim_object_find(pool, SIM_POOL) && value);
    catch_up(pool);
    const uint64_t *field = attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT ? &pool->reserved
                            : attribute == CU_MEMPOOL_ATTR_USED_MEM_CURRENT   ? &pool->used
                            : attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
                                ? &pool->release_threshold
                                : NULL;
    SIM_REQUIRE(field);
    memcpy(value, field, sizeof *field);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(sim_object_find(pool, SIM_POOL) && value &&
                attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
    catch_up(pool);
    memcpy(&pool->release_threshold, value, sizeof pool->release_threshold);
    return CUDA_SUCCESS;
}

/* The result stands for another process's allocation of 2 MiB, whatever the data. */
CUresult cuMemPoolImportPointer(CUdeviceptr *address, CUmemoryPool pool,
                                CUmemPoolPtrExportData *data)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(address && sim_object_find(pool, SIM_POOL) && data);
    const struct sim_allocation *allocation =
        sim_allocate((struct sim_home){.kind = SIM_ASYNC, .device = pool->device}, SIM_PAGE);
    if (!allocation)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = allocation->span.base;
    return CUDA_SUCCESS;
}

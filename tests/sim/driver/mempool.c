#include "mempool.h"

#include "call.h"
#include "device.h"

static CUmemoryPool default_pools[SIM_MAX_DEVICES];

static CUresult create(CUmemoryPool *pool, CUdevice device)
{
    *pool = sim_object_new(SIM_POOL, sizeof **pool, NULL, NULL);
    if (!*pool)
        return CUDA_ERROR_OUT_OF_MEMORY;
    (*pool)->device = device;
    return CUDA_SUCCESS;
}

CUresult sim_mempool_default(CUmemoryPool *pool, CUdevice device)
{
    SIM_REQUIRE(pool);
    SIM_TRY(sim_device_check(device));
    if (!default_pools[device])
        SIM_TRY(create(&default_pools[device], device));
    *pool = default_pools[device];
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device)
{
    SIM_ENTER(SIM_DRIVER);
    return sim_mempool_default(pool, device);
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(pool && properties && properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE);
    SIM_TRY(sim_device_check(properties->location.id));
    return create(pool, properties->location.id);
}

CUresult cuMemPoolDestroy(CUmemoryPool pool)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(sim_object_find(pool, SIM_POOL) && pool != default_pools[pool->device]);
    sim_object_delete(pool);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t bytes_to_keep)
{
    SIM_ENTER(SIM_DRIVER);
    (void)bytes_to_keep;
    SIM_REQUIRE(sim_object_find(pool, SIM_POOL));
    return CUDA_SUCCESS;
}

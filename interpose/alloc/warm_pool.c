#include "interpose/alloc/warm_pool.h"

#include "interpose/base/coverage.h"
#include "interpose/base/options.h"
#include "interpose/driver/driver.h"
#include "interpose/state/driver_pools.h"

#include <pthread.h>

static pthread_mutex_t threshold_lock = PTHREAD_MUTEX_INITIALIZER;

void warm_pool_lock(void)
{
    pthread_mutex_lock(&threshold_lock);
}

void warm_pool_unlock(CUmemoryPool now_owned)
{
    int device = warm_pool_device(now_owned);
    if (device >= 0)
        state.devices[device].warm_pool = NULL;
    state_lock();
    struct driver_pool *record = driver_pool_find(now_owned);
    if (record)
        record->has_own_threshold = true;
    state_unlock();
    pthread_mutex_unlock(&threshold_lock);
}

void warm_pool_start(int number, CUmemoryPool pool)
{
    struct device *device = &state.devices[number];
    warm_pool_lock();
    state_lock();
    const struct driver_pool *record = driver_pool_find(pool);
    uint64_t threshold = device->group.core.max_idle;
    /* What the driver keeps could not be held against a limit. */
    bool is_wanted = record && !record->has_own_threshold && threshold &&
                     options.mode == MODE_POOL && device->limit.bytes >= device->capacity &&
                     !coverage_gap();
    state_unlock();
    if (is_wanted) {
        device->warm_pool = pool;
        if (driver.cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold) !=
            CUDA_SUCCESS)
            device->warm_pool = NULL;
    }
    warm_pool_unlock(NULL);
}

int warm_pool_device(CUmemoryPool pool)
{
    for (int device = 0; pool && device < MAX_DEVICES; device++)
        if (state.devices[device].warm_pool == pool)
            return device;
    return -1;
}

static uint64_t figure(CUmemoryPool pool, CUmemPool_attribute attribute)
{
    uint64_t value = 0;
    driver.cuMemPoolGetAttribute(pool, attribute, &value);
    return value;
}

uint64_t warm_pool_spare(int device, bool releases)
{
    CUmemoryPool pool = state.devices[device].warm_pool;
    if (!pool)
        return 0;
    int mode = driver_relax();
    uint64_t reserved = figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
    if (releases)
        driver.cuMemPoolTrimTo(pool, 0);
    /* The driver maps and unmaps in steps, so a part of one is not free to others. */
    enum { STEP = 32 << 20 };
    uint64_t kept = releases ? figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)
                             : round_up(figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT), STEP);
    driver_restore(mode);
    return reserved > kept ? reserved - kept : 0;
}

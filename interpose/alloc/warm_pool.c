#include "interpose/alloc/warm_pool.h"

#include "interpose/base/coverage.h"
#include "interpose/base/options.h"
#include "interpose/driver/driver.h"
#include "interpose/state/driver_pools.h"

#include <pthread.h>

/* The driver maps and unmaps in steps, so a part of one is not free to others. */
enum { STEP = 32 << 20 };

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
    uint64_t kept = releases ? figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)
                             : round_up(figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT), STEP);
    driver_restore(mode);
    return reserved > kept ? reserved - kept : 0;
}

uint64_t warm_pool_release(int device, uint64_t kept_bytes)
{
    CUmemoryPool pool = state.devices[device].warm_pool;
    state_lock();
    bool may_call = pool && state.live_contexts && !state.teardowns && capture_block();
    if (may_call)
        state_begin_foreign_call();
    state_unlock();
    if (!may_call)
        return 0;
    uint64_t before = figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
    driver.cuMemPoolTrimTo(pool, kept_bytes);
    uint64_t after = figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
    state_lock();
    state.slabs_released += before > after;
    state_end_foreign_call();
    capture_unblock();
    state_unlock();
    return before > after ? before - after : 0;
}

uint64_t warm_pool_age(int number, uint64_t now_ms)
{
    /* The most that was in use in this half of the timeout and the one before. */
    static struct window {
        uint64_t end_ms, earlier_high_bytes;
    } windows[MAX_DEVICES];
    struct window *window = &windows[number];
    struct device *device = &state.devices[number];
    if (!device->warm_pool)
        return NEVER;
    if (now_ms < window->end_ms)
        return window->end_ms;
    state_lock();
    uint64_t live = device->async_bytes, high = device->async_high_bytes;
    device->async_high_bytes = live;
    bool is_capturing = state.captures;
    state_unlock();
    uint64_t needed = high > window->earlier_high_bytes ? high : window->earlier_high_bytes;
    *window = (struct window){now_ms + options.idle_timeout_ms / 2, high};
    /* With some room for the gaps between blocks. */
    warm_pool_release(number, needed > live ? round_up(needed + needed / 4, STEP) : 0);
    return needed > live || is_capturing ? window->end_ms : NEVER;
}

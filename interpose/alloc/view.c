#include "interpose/alloc/view.h"

#include "interpose/alloc/job.h"
#include "interpose/alloc/resting.h"
#include "interpose/alloc/stream_free.h"
#include "interpose/alloc/warm_pool.h"

#include <string.h>

static uint64_t left_in_job(const CUuuid *uuid, uint64_t capacity, uint64_t own_bytes)
{
    const struct limit limit = {.bytes = size_in_bytes(options.job_limit, capacity)};
    return limit_left(&limit, job_others(uuid, NULL) + own_bytes);
}

struct memory_view view_of_device(int number, struct memory_view real)
{
    const struct device *device = &state.devices[number];
    uint64_t warm = warm_pool_spare(number, false);
    state_lock();
    resting_return_relocking(number, false);
    stream_free_poll_relocking();
    uint64_t spare = pool_group_releasable(&device->group.core) + device->group.resting_bytes;
    for (const struct context *context = state.contexts; context; context = context->next)
        spare += context->handle && context->device == number
                     ? pool_reserve_left(&context->pool.core)
                     : 0;
    uint64_t allowed = limit_left(&device->limit, *held_bytes(number) - spare);
    uint64_t own_bytes = job_own_bytes(number) - spare;
    state_unlock();
    allowed = lesser(allowed, left_in_job(&device->uuid, device->capacity, own_bytes));
    return (struct memory_view){lesser(real.free + spare + warm, lesser(allowed, device->capacity)),
                                lesser(real.total, device->limit.bytes)};
}

struct memory_view view_of_gpu(const CUuuid *uuid, struct memory_view real)
{
    for (int number = 0; number < MAX_DEVICES; number++) {
        const struct device *device = &state.devices[number];
        state_lock();
        bool is_it = device->capacity && !memcmp(&device->uuid, uuid, sizeof *uuid);
        state_unlock();
        if (is_it)
            return view_of_device(number, real);
    }
    uint64_t total = lesser(real.total, options_lower_limit(real.total));
    return (struct memory_view){lesser(lesser(real.free, total), left_in_job(uuid, real.total, 0)),
                                total};
}

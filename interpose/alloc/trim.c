/* Other threads may take what a trim has just released. */
#include "interpose/alloc/trim.h"

#include "interpose/alloc/neighbours.h"
#include "interpose/alloc/resting.h"
#include "interpose/alloc/stream_free.h"
#include "interpose/alloc/warm_pool.h"
#include "interpose/driver/driver.h"

enum { MAX_TRIES = 8 };

void trim_over_cap(struct pool_group *group)
{
    state_lock();
    state_await_teardowns();
    pool_group_shed(group);
    state_unlock();
}

LOCKED static uint64_t trim_relocking(struct cuda_group *group)
{
    /* A slab that is on its way may have room for the caller. */
    state_await_unless_blocking(&group->acquiring);
    state_await_teardowns();
    uint64_t bytes = pool_group_trim(&group->core);
    state_await_unless_blocking(&group->releasing);
    return bytes;
}

uint64_t trim_idle(int device)
{
    uint64_t bytes = 0;
    if (device != PINNED_MEMORY)
        stream_free_drain(device);
    for (int i = 0; i < MAX_DEVICES; i++)
        if (device == EVERY_DEVICE || device == i)
            bytes += warm_pool_spare(i, true);
    state_lock();
    state.slabs_released += bytes > 0;
    resting_return_relocking(device, true);
    if (device == PINNED_MEMORY)
        bytes = trim_relocking(&state.pinned);
    for (int i = 0; i < MAX_DEVICES; i++)
        if (device == EVERY_DEVICE || device == i)
            bytes += trim_relocking(&state.devices[i].group);
    state_unlock();
    return bytes;
}

bool trim_for_retry(int device, struct retry *retry)
{
    if (++retry->tries > MAX_TRIES)
        return false;
    uint64_t before = retry->slabs_released;
    /* Pinned memory needs page tables on the GPU, and on Tegra the two kinds are one. */
    if (!trim_idle(device))
        trim_idle(device == PINNED_MEMORY ? EVERY_DEVICE : PINNED_MEMORY);
    /* Another thread's trim may have come just after our failure, and left ours nothing. */
    state_lock();
    retry->slabs_released = state.slabs_released;
    /* Nothing that others give up lifts this process's own limit. */
    bool may_ask = !retry->has_asked && device != PINNED_MEMORY &&
                   (!is_device(device) || !retry->size ||
                    (retry->size <= state.devices[device].capacity &&
                     limit_allows(&state.devices[device].limit, *held_bytes(device), retry->size)));
    state_unlock();
    if (retry->slabs_released > before)
        return true;
    retry->has_asked = true;
    return may_ask && neighbours_ask_to_trim(device);
}

CUresult call_retrying(struct call *call)
{
    CUresult result = driver_call(call);
    return result == CUDA_ERROR_OUT_OF_MEMORY ? call_again(call) : result;
}

CUresult call_again(struct call *call)
{
    CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
    CUdevice device;
    if (call->hook->device)
        device = (CUdevice)call_argument(call, call->hook->device);
    else if (call->hook->any_device || driver.cuCtxGetDevice(&device) != CUDA_SUCCESS)
        device = EVERY_DEVICE;
    for (struct retry retry = {0};
         result == CUDA_ERROR_OUT_OF_MEMORY && trim_for_retry(device, &retry);)
        result = driver_call(call);
    return result;
}

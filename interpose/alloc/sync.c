#include "interpose/alloc/sync.h"

#include "interpose/alloc/context.h"
#include "interpose/base/coverage.h"
#include "interpose/base/options.h"
#include "interpose/state/blocks.h"

#include <string.h>

/* A few idle synchronisations' worth. Past that the GPU is busy, and sharing gains nothing. */
enum { FOLLOWER_SPINS = 400 };

#define PEEK(counter) atomic_load_explicit(&(counter), memory_order_acquire)

LOCKED static void plan(struct sync *sync, struct context *context, bool is_pinned, bool may_order)
{
    sync->context = context;
    sync->handle = context->handle;
    sync->is_pinned = is_pinned;
    sync->leads = sync->has_failed = false;
    sync->peer_count = context->peer_count;
    /* What the driver waits for in these cases is its own affair. */
    bool is_unusual = state.devices[context->device].has_green || context->peer_count > MAX_PEERS ||
                      (context->peer_count && state.teardowns) ||
                      (is_pinned && state.live_contexts > 1) || coverage_gap() ||
                      (state.has_driver_pools && state.lacks_context_events);
    if (is_unusual || !capture_block()) {
        sync->method = SYNC_BY_REAL_FREE;
        return;
    }
    if (sync->peer_count) {
        memcpy(sync->peers, context->peers, sizeof sync->peers);
        state_begin_foreign_call();
    }
    sync->method = may_order && !sync->peer_count ? SYNC_BY_BARRIER : SYNC_ON_HOST;
    sync->ticket = context->syncs_started + 1;
    /* With no other wait in progress, nobody can contest the lead. */
    sync->leads = sync->method == SYNC_ON_HOST && state.capture_blockers == 1;
    if (sync->leads)
        atomic_store_explicit(&context->syncs_started, sync->ticket, memory_order_relaxed);
}

void sync_plan(struct sync *sync, const struct block *block)
{
    bool is_pinned = block->site->origin.kind == KIND_PINNED;
    plan(sync, block->site->origin.context, is_pinned,
         options.free == FREE_ORDERED && !is_pinned && !(block->flags & BLOCK_EXPORTED) &&
             !state.lacks_context_events);
}

static CUevent event_of(struct context *context, enum context_event which)
{
    CUevent event = context->events[which], fresh;
    if (event)
        return event;
    unsigned flags =
        CU_EVENT_DISABLE_TIMING | (which == EVENT_BLOCKING ? CU_EVENT_BLOCKING_SYNC : 0);
    bool pushed;
    if (driver_enter(context->handle, &pushed) == CUDA_SUCCESS &&
        driver.cuEventCreate(&fresh, flags) == CUDA_SUCCESS &&
        !atomic_compare_exchange_strong(&context->events[which], &event, fresh))
        driver.cuEventDestroy_v2(fresh);
    driver_leave(pushed);
    return context->events[which];
}

CUevent sync_record_context(struct context *context, enum context_event which)
{
    CUevent event = event_of(context, which);
    CUresult result = event ? driver.cuCtxRecordEvent(context->handle, event) : CUDA_ERROR_UNKNOWN;
    if (result == CUDA_ERROR_NOT_FOUND || result == CUDA_ERROR_NOT_SUPPORTED)
        state.lacks_context_events = true;
    return result == CUDA_SUCCESS ? event : NULL;
}

/* Unlike cuCtxSynchronize, and like a free, this leaves the driver's stream-ordered pools alone. */
NOINLINE static bool synchronize_by_event(CUcontext handle, CUresult *result)
{
    struct context *context = context_find(handle);
    unsigned flags = 0;
    bool pushed;
    if (driver_enter(handle, &pushed) == CUDA_SUCCESS)
        (void)driver.cuCtxGetFlags(&flags);
    driver_leave(pushed);
    enum context_event which = flags & CU_CTX_SCHED_BLOCKING_SYNC ? EVENT_BLOCKING : EVENT_SPINNING;
    CUevent event = context ? sync_record_context(context, which) : NULL;
    if (event)
        *result = driver.cuEventSynchronize(event);
    return event;
}

CUresult sync_context(CUcontext handle)
{
    CUresult result;
    if (state.has_driver_pools && synchronize_by_event(handle, &result))
        return result;
    result = driver.cuCtxSynchronize_v2(handle);
    if (result != CUDA_ERROR_NOT_FOUND)
        return result;
    /* Before CUDA 13, only the current context can be synchronised. */
    bool pushed;
    result = driver_enter(handle, &pushed);
    if (result == CUDA_SUCCESS)
        result = driver.cuCtxSynchronize();
    driver_leave(pushed);
    return result;
}

/* The driver serialises synchronisations, so threads share one that began after they came.
 * Returns false once it falls to this thread to make it. */
static bool follow(struct sync *sync)
{
    struct context *context = sync->context;
    for (unsigned spins = 0; !sync->leads; spins++, cpu_pause()) {
        uint64_t finished = PEEK(context->syncs_finished), previous = sync->ticket - 1;
        if (finished >= sync->ticket)
            return true;
        if (spins >= FOLLOWER_SPINS) {
            sync->ticket = ++context->syncs_started;
            return false;
        }
        sync->leads =
            finished == previous && PEEK(context->syncs_started) == previous &&
            atomic_compare_exchange_strong(&context->syncs_started, &previous, sync->ticket);
    }
    return false;
}

static CUresult sync_on_host(struct sync *sync)
{
    CUresult result = follow(sync) ? CUDA_SUCCESS : sync_context(sync->handle);
    /* If a race leaves a lower ticket here, some thread merely synchronises once more. */
    if (result == CUDA_SUCCESS && sync->ticket > PEEK(sync->context->syncs_finished))
        atomic_store_explicit(&sync->context->syncs_finished, sync->ticket, memory_order_release);
    for (unsigned i = 0; result == CUDA_SUCCESS && i < sync->peer_count; i++)
        /* A peer's own fault is not this call's to report, and it ends the peer's work. */
        (void)sync_context(sync->peers[i]);
    return result;
}

static CUresult order_on_gpu(struct sync *sync)
{
    CUevent event = sync_record_context(sync->context, EVENT_BARRIER);
    if (event && driver.cuCtxWaitEvent(sync->handle, event) == CUDA_SUCCESS)
        return CUDA_SUCCESS;
    return sync_context(sync->handle);
}

NOINLINE static CUresult sync_by_real_free(struct sync *sync)
{
    bool pushed;
    uint64_t address;
    CUresult result = driver_enter(sync->handle, &pushed);
    /* One byte that is never freed keeps the driver's page mapped, which saves most of the cost. */
    atomic_bool *has_keepalive = &sync->context->has_keepalive[sync->is_pinned];
    if (result == CUDA_SUCCESS && !*has_keepalive) {
        result = driver_allocate(sync->is_pinned, 0, 1, &address);
        *has_keepalive = result == CUDA_SUCCESS;
    }
    if (result == CUDA_SUCCESS)
        result = driver_allocate(sync->is_pinned, 0, 1, &address);
    if (result == CUDA_SUCCESS)
        result = driver_free(sync->is_pinned, address);
    driver_leave(pushed);
    if (result != CUDA_ERROR_OUT_OF_MEMORY)
        return result;
    /* On a full GPU, wait as well as we can, and never reuse the block. */
    sync->has_failed = true;
    state_lock();
    bool may_synchronize = capture_block();
    state_unlock();
    if (!may_synchronize)
        return CUDA_SUCCESS;
    result = sync_context(sync->handle);
    state_lock();
    capture_unblock();
    state_unlock();
    return result;
}

CUresult sync_run(struct sync *sync)
{
    if (sync->method == SYNC_ON_HOST)
        return sync_on_host(sync);
    return sync->method == SYNC_BY_BARRIER ? order_on_gpu(sync) : sync_by_real_free(sync);
}

void sync_end(const struct sync *sync)
{
    if (sync->method == SYNC_BY_REAL_FREE)
        return;
    capture_unblock();
    if (sync->peer_count)
        state_end_foreign_call();
}

void sync_before_sharing(struct context *context)
{
    if (!context->events[EVENT_BARRIER])
        return;
    struct sync sync;
    int mode = driver_relax();
    state_lock();
    plan(&sync, context, false, false);
    state_unlock();
    sync_run(&sync);
    state_lock();
    sync_end(&sync);
    state_unlock();
    driver_restore(mode);
}

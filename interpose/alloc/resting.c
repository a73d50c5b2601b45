#include "interpose/alloc/resting.h"

#include "interpose/alloc/own_work.h"
#include "interpose/alloc/sync.h"
#include "interpose/base/coverage.h"
#include "interpose/base/options.h"
#include "interpose/base/process.h"
#include "interpose/driver/driver.h"
#include "interpose/driver/sanitizer.h"
#include "interpose/state/blocks.h"

#include <stdlib.h>

enum { MAX_BATCHES = 256, MAX_BATCH_BLOCKS = 1024 };
enum { CONCURRENT_GROWTH = 16 << 20, CONCURRENT_PATIENCE_NS = 2000000 };

/* Never freed, like its context's record. Blocks and batches are counted from the first ever. */
struct resting {
    struct context *context;
    struct cuda_group *group;
    struct range *oldest, *newest;    /* linked by next_free */
    uint64_t added, returned, sealed; /* blocks */
    uint64_t open_bytes;              /* of those that no event follows yet */
    uint64_t first_batch, next_batch;
    uint64_t work_at_miss, work_at_seal;
    bool is_sealing;
    struct batch {
        CUevent event; /* kept for the slot's next batch */
        uint64_t end;
    } batches[MAX_BATCHES];
};

LOCKED static struct resting *queue_of(const struct cuda_pool *pool)
{
    return pool->context->resting[pool->is_pinned];
}

bool resting_accepts(const struct block *block)
{
    struct cuda_pool *pool = pool_of(block->range->slab);
    struct context *context = pool->context;
    /* Other contexts and processes run work that this context's event does not follow. */
    if (block->flags & BLOCK_EXPORTED || context->peer_count ||
        state.devices[context->device].has_green || (pool->is_pinned && state.live_contexts > 1) ||
        state.captures || state.captures_coming || state.lacks_context_events || coverage_gap() ||
        sanitizer_red_zone || block->size > pool->core.group->max_idle)
        return false;
    struct resting **queue = &context->resting[pool->is_pinned];
    if (!*queue && (*queue = calloc(1, sizeof **queue)))
        (*queue)->context = context;
    if (*queue)
        (*queue)->group = group_of(pool);
    return *queue;
}

static enum policy_load load_since(uint64_t work)
{
    if (activity_work() == work)
        return LOAD_NONE;
    return own_work_is_concurrent ? LOAD_CONCURRENT : LOAD_ONE_STREAM;
}

LOCKED static bool batch_is_due(const struct resting *queue)
{
    return queue->open_bytes >= policy_batch_bytes(load_since(queue->work_at_seal)) ||
           queue->added - queue->sealed >= MAX_BATCH_BLOCKS;
}

bool resting_add(struct range *range)
{
    const struct cuda_pool *pool = pool_of(range->slab);
    struct resting *queue = queue_of(pool);
    range->next_free = NULL;
    *(queue->oldest ? &queue->newest->next_free : &queue->oldest) = range;
    queue->newest = range;
    queue->added++;
    queue->open_bytes += range->size;
    queue->group->resting_bytes += range->size;
    return (!queue->is_sealing && batch_is_due(queue)) ||
           queue->group->resting_bytes > queue->group->core.max_idle;
}

LOCKED static void return_up_to(struct resting *queue, uint64_t end)
{
    for (; queue->oldest && queue->returned < end; queue->returned++) {
        struct range *range = queue->oldest;
        if ((queue->oldest = range->next_free))
            pool_prefetch(queue->oldest);
        queue->group->resting_bytes -= range->size;
        range_free(range, coverage_gap());
    }
    while (queue->first_batch < queue->next_batch &&
           queue->batches[queue->first_batch % MAX_BATCHES].end <= end)
        queue->first_batch++;
}

/* ---- Driver calls, during which the context stays and no capture begins ---- */

LOCKED static bool begin_calls(void)
{
    if (state.teardowns || !capture_block())
        return false;
    state_begin_foreign_call();
    return true;
}

LOCKED static void end_calls(void)
{
    state_end_foreign_call();
    capture_unblock();
}

/* *is_done is set if the work was waited for instead. */
static CUevent record(CUcontext handle, CUevent event, bool *is_done)
{
    bool pushed = false;
    if (!event && (driver_enter(handle, &pushed) != CUDA_SUCCESS ||
                   driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS))
        event = NULL;
    driver_leave(pushed);
    CUresult result = event ? driver.cuCtxRecordEvent(handle, event) : CUDA_ERROR_UNKNOWN;
    if (result == CUDA_ERROR_NOT_FOUND || result == CUDA_ERROR_NOT_SUPPORTED)
        state.lacks_context_events = true;
    /* If this fails too, a fault has ended all work. */
    if ((*is_done = result != CUDA_SUCCESS))
        (void)sync_context(handle);
    return event;
}

LOCKED static void seal_relocking(struct resting *queue)
{
    if (queue->is_sealing || queue->sealed == queue->added ||
        queue->next_batch - queue->first_batch == MAX_BATCHES || !begin_calls())
        return;
    struct batch *slot = &queue->batches[queue->next_batch % MAX_BATCHES];
    struct batch batch = {slot->event, queue->sealed = queue->added};
    uint64_t generation = queue->context->generation;
    bool is_done;
    queue->open_bytes = 0;
    queue->work_at_seal = activity_work();
    queue->is_sealing = true;
    state_unlock();
    batch.event = record(queue->context->handle, batch.event, &is_done);
    state_lock();
    queue->is_sealing = false;
    end_calls();
    if (generation != queue->context->generation)
        return;
    *slot = batch;
    queue->next_batch++;
    if (is_done)
        return_up_to(queue, batch.end);
}

/* Returns the oldest batch if the GPU has passed it. Another thread may meanwhile reuse its event
 * for a later one, whose passing says as much. */
LOCKED static bool return_oldest_relocking(struct resting *queue, bool may_wait)
{
    if (queue->first_batch == queue->next_batch || !begin_calls())
        return false;
    struct batch batch = queue->batches[queue->first_batch % MAX_BATCHES];
    state_unlock();
    CUresult result =
        may_wait ? driver.cuEventSynchronize(batch.event) : driver.cuEventQuery(batch.event);
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY)
        (void)sync_context(queue->context->handle);
    state_lock();
    end_calls();
    if (result != CUDA_ERROR_NOT_READY)
        return_up_to(queue, batch.end);
    return result != CUDA_ERROR_NOT_READY;
}

/* False if nothing rests, or a capture or a teardown is in the way. */
LOCKED static bool wait_relocking(struct resting *queue)
{
    uint64_t returned = queue->returned;
    while (queue->is_sealing && queue->first_batch == queue->next_batch &&
           !this_thread.blocking_calls)
        lock_pause(&state_mutex);
    if (queue->first_batch == queue->next_batch)
        seal_relocking(queue);
    return return_oldest_relocking(queue, true) || queue->returned != returned;
}

/* ---- Occasions ---- */

void resting_tend(struct cuda_pool *pool)
{
    state_lock();
    struct resting *queue = queue_of(pool);
    if (!own_work_is_concurrent || queue->next_batch - queue->first_batch >= MAX_BATCHES / 2)
        while (return_oldest_relocking(queue, false))
            ;
    seal_relocking(queue);
    while (queue->group->resting_bytes > queue->group->core.max_idle && wait_relocking(queue))
        ;
    state_await_teardowns();
    pool_group_shed(&queue->group->core);
    state_unlock();
}

/* The oldest batch may be behind another thread's long kernel, so this wait is a short one. */
LOCKED static bool poll_until_relocking(struct resting *queue, uint64_t deadline_ns)
{
    uint64_t returned = queue->returned;
    while (queue->returned == returned && queue->oldest && clock_ns() < deadline_ns)
        if (!return_oldest_relocking(queue, false))
            lock_pause(&state_mutex);
    return queue->returned != returned;
}

/* False if the pool should grow. */
LOCKED static bool wait_for_room_relocking(struct resting *queue, const struct cuda_pool *pool,
                                           uint64_t size, uint64_t deadline_ns)
{
    int device = pool->context->device;
    if (!pool->is_pinned && !limit_allows(&state.devices[device].limit, *held_bytes(device), size))
        return wait_relocking(queue);
    enum policy_load load = load_since(queue->work_at_miss);
    uint64_t growth = size > pool->core.growth_cap ? size : pool->core.growth_cap;
    if (!policy_prefers_wait(
            load, queue->group->core.stats.reserved_bytes + growth,
            state.tracker.totals[device][pool->is_pinned ? SPACE_PINNED : SPACE_GPU].peak_bytes))
        return false;
    return load == LOAD_CONCURRENT ? poll_until_relocking(queue, deadline_ns)
                                   : wait_relocking(queue);
}

struct range *resting_take_relocking(struct cuda_pool *pool, uint64_t size, uint64_t alignment)
{
    struct resting *queue = queue_of(pool);
    struct range *range = NULL;
    if (!queue || !queue->oldest)
        return NULL;
    /* What rests will be back soon, so a new slab needs little room to spare. */
    pool->core.growth_cap = own_work_is_concurrent ? CONCURRENT_GROWTH : 0;
    while (!range && return_oldest_relocking(queue, false))
        range = pool_take(&pool->core, size, alignment);
    if (!range && queue->first_batch == queue->next_batch) {
        seal_relocking(queue);
        return_oldest_relocking(queue, false);
    }
    uint64_t deadline_ns = range ? 0 : clock_ns() + CONCURRENT_PATIENCE_NS;
    while (!(range = range ? range : pool_take(&pool->core, size, alignment)) &&
           wait_for_room_relocking(queue, pool, size, deadline_ns))
        ;
    queue->work_at_miss = activity_work();
    return range;
}

CUresult resting_synchronize(struct call *call, struct context *context)
{
    state_lock();
    struct resting *queue = context ? context->resting[0] : NULL;
    uint64_t end = queue ? queue->added : 0;
    state_unlock();
    CUresult result = driver_call(call);
    if (!queue || result != CUDA_SUCCESS)
        return result;
    state_lock();
    if (queue->sealed < end) {
        queue->sealed = end;
        queue->open_bytes = 0;
    }
    return_up_to(queue, end);
    state_unlock();
    return result;
}

void resting_return_relocking(int device, bool may_wait)
{
    if (may_wait && options.free >= FREE_THREAD)
        state_await_teardowns();
    for (struct context *context = state.contexts; context; context = context->next) {
        struct resting *queue = context->resting[device == PINNED_MEMORY];
        if (!queue || !queue->oldest || (device >= 0 && context->device != device))
            continue;
        /* Frees that come later are left, or a busy thread could keep this one here for ever. */
        uint64_t end = queue->added;
        seal_relocking(queue);
        while (queue->returned < end &&
               (may_wait ? wait_relocking(queue) : return_oldest_relocking(queue, false)))
            ;
    }
}

void resting_forget(struct context *context)
{
    for (int is_pinned = 0; is_pinned < 2; is_pinned++) {
        struct resting *queue = context->resting[is_pinned];
        if (!queue)
            continue;
        for (const struct range *range = queue->oldest; range; range = range->next_free)
            queue->group->resting_bytes -= range->size;
        *queue = (struct resting){context,
                                  queue->group,
                                  .added = queue->added,
                                  .returned = queue->added,
                                  .sealed = queue->added,
                                  .is_sealing = queue->is_sealing};
    }
}

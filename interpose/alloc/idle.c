#include "interpose/alloc/idle.h"

#include "interpose/alloc/own_work.h"
#include "interpose/alloc/quiet.h"
#include "interpose/alloc/resting.h"
#include "interpose/alloc/stream_free.h"
#include "interpose/alloc/trim.h"
#include "interpose/alloc/warm_pool.h"
#include "interpose/base/options.h"

/* How long the program's submissions may be held: for a timeout, and for a process in need. A lone
 * thread that is held is ahead of the GPU, which works on. Of several, one may be waiting. */
enum { SHARED_GATE_MS = 5, LONE_GATE_MS = 100, URGENT_GATE_MS = 200 };

enum { DRAIN_MS = 100, FIRST_RETRY_MS = 100, LAST_RETRY_MS = 1600 };

/* After finding the GPU busy. The last is for pinned memory. */
static struct backoff {
    uint64_t until_ms, period_ms;
} backoffs[MAX_DEVICES + 1];

LOCKED static struct cuda_group *group_at(int device)
{
    return device == PINNED_MEMORY ? &state.pinned : &state.devices[device].group;
}

static bool release_since(int device, uint64_t since_ms)
{
    /* A program that synchronises now and then has little queued just after older work ends. */
    if (!quiet_await(device, DRAIN_MS) ||
        !quiet_begin(device, own_work_is_concurrent ? SHARED_GATE_MS : LONE_GATE_MS))
        return false;
    state_lock();
    bool may_release = !state.teardowns;
    if (may_release)
        pool_group_expire(&group_at(device)->core, since_ms);
    state_unlock();
    quiet_end();
    return may_release;
}

static uint64_t expire_slabs(int device, uint64_t now_ms)
{
    struct backoff *backoff = &backoffs[device == PINNED_MEMORY ? MAX_DEVICES : device];
    state_lock();
    struct cuda_group *group = group_at(device);
    if (group->resting_bytes)
        resting_return_relocking(device, false);
    uint64_t since_ms = pool_group_age(&group->core, now_ms);
    bool is_resting = group->resting_bytes;
    state_unlock();
    uint64_t due_ms = since_ms ? since_ms + options.idle_timeout_ms : NEVER;
    due_ms = due_ms > backoff->until_ms ? due_ms : backoff->until_ms;
    if (due_ms > now_ms)
        return is_resting ? now_ms : due_ms;
    uint64_t period_ms = release_since(device, now_ms - options.idle_timeout_ms) ? 0
                         : backoff->period_ms ? 2 * backoff->period_ms
                                              : FIRST_RETRY_MS;
    backoff->period_ms = period_ms < LAST_RETRY_MS ? period_ms : LAST_RETRY_MS;
    return backoff->until_ms = now_ms + backoff->period_ms;
}

uint64_t idle_expire(uint64_t now_ms)
{
    if (options.idle_timeout_ms == NEVER)
        return NEVER;
    state_lock();
    if (!state.captures && !state.teardowns)
        stream_free_poll_relocking();
    uint64_t due_ms = state.pending_frees ? now_ms : NEVER;
    state_unlock();
    for (int device = 0; device < MAX_DEVICES; device++)
        due_ms =
            lesser(due_ms, lesser(expire_slabs(device, now_ms), warm_pool_age(device, now_ms)));
    return lesser(due_ms, expire_slabs(PINNED_MEMORY, now_ms));
}

void idle_release(int device, uint64_t *released, uint64_t *kept)
{
    if (device != PINNED_MEMORY)
        *released += warm_pool_release(device, 0);
    state_lock();
    const struct cuda_group *group = group_at(device);
    uint64_t spare = pool_group_releasable(&group->core) + group->resting_bytes;
    bool has_pending =
        device != PINNED_MEMORY && group->core.stats.reserved_bytes && state.pending_frees;
    state_unlock();
    if (!spare && !has_pending)
        return;
    if (!quiet_begin(device, URGENT_GATE_MS)) {
        *kept += spare;
        return;
    }
    *released += trim_idle(device);
    quiet_end();
}

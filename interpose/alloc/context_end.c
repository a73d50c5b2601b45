#include "interpose/alloc/context_end.h"

#include "interpose/alloc/backend.h"
#include "interpose/alloc/capture.h"
#include "interpose/alloc/context.h"
#include "interpose/alloc/resting.h"
#include "interpose/alloc/sampling.h"
#include "interpose/alloc/stream_free.h"
#include "interpose/alloc/stream_pool.h"
#include "interpose/base/coverage.h"
#include "interpose/base/process.h"
#include "interpose/state/ipc_imports.h"
#include "interpose/state/objects.h"
#include "interpose/state/observers.h"

#include <stdlib.h>

LOCKED static void forget_blocks(const struct context *context)
{
    for (struct block *block = tracker_next(&state.tracker, NULL), *next; block; block = next) {
        next = tracker_next(&state.tracker, block);
        if (block_context(block) != context)
            continue;
        /* The runtime's own exit handler is no reset, and a later destructor may still free. */
        if (process_is_exiting)
            block_orphan(block);
        else
            block_evict(block, NULL);
    }
}

/* Their events go with the primary context, though the program has yet to destroy them. */
LOCKED static void outdate_green_contexts(int device)
{
    for (struct context *context = state.contexts; context; context = context->next)
        if (context->green && context->device == device)
            context->generation++;
}

LOCKED static void forget(struct context *context)
{
    resting_forget(context);
    backend_forget(&context->pool);
    for (int flags = 0; flags < PINNED_FLAG_SETS; flags++)
        if (context->pinned[flags])
            backend_forget(context->pinned[flags]);
    stream_pools_forget(context);
    forget_blocks(context);
    objects_forget(context);
    capture_forget(context);
    ipc_imports_forget(context);
    for (struct context *other = state.contexts; other; other = other->next)
        context_remove_peer(other, context->handle);
    if (context->handle == state.devices[context->device].primary)
        outdate_green_contexts(context->device);
    /* A reset may have put the default pool's threshold back. */
    state.devices[context->device].has_default_pool = false;
    state.live_contexts -= !context->is_green;
    state_change_layout();
    context->peer_count = context->attachments = 0;
    for (int event = 0; event < CONTEXT_EVENTS; event++)
        context->events[event] = NULL;
    context->green = NULL;
    context->has_keepalive[false] = context->has_keepalive[true] = false;
    context->generation++;
    context->handle = NULL;
}

/* Observers hear of a free while the block is still valid. */
static void announce_frees(const struct context *context)
{
    size_t count = 0;
    state_lock();
    struct block_event *events = calloc(state.tracker.blocks.count + 1, sizeof *events);
    struct block *block = NULL;
    while (events && (block = tracker_next(&state.tracker, block)))
        if (block_context(block) == context && !(block->flags & BLOCK_FREEING)) {
            events[count++] = block_event_of(block);
            block->flags |= BLOCK_UNOBSERVED;
        }
    state_unlock();
    for (size_t i = 0; i < count; i++)
        observers_announce(CUDAPOOL_EVENT_FREE, &events[i]);
    free(events);
}

static bool is_active(int device)
{
    unsigned flags;
    int active;
    CUresult result = driver.cuDevicePrimaryCtxGetState(device, &flags, &active);
    return result == CUDA_SUCCESS ? active : result != CUDA_ERROR_DEINITIALIZED;
}

CUresult context_end(struct call *call, struct context *context, bool is_last, bool is_release)
{
    if (!context)
        return driver_call(call);
    if (is_last && !process_is_exiting)
        sample_device(context->device);
    if (is_last && observers_any() && !process_is_exiting)
        announce_frees(context);
    state_lock();
    uint64_t generation = context->generation;
    int device = context->device;
    state.teardowns += is_last;
    if (is_last)
        state_await_unless_blocking(&state.foreign_calls);
    this_thread.blocking_calls++;
    state_unlock();
    CUresult result = driver_call(call);
    bool has_gone = result == CUDA_SUCCESS && !(is_release && is_active(device));
    state_lock();
    this_thread.blocking_calls--;
    if (has_gone && context->generation == generation)
        forget(context);
    state.teardowns -= is_last;
    state_unlock();
    if (has_gone)
        sample_device(device);
    return result;
}

void context_forget_if_replaced(CUcontext handle)
{
    unsigned long long id = driver_context_id(handle);
    state_lock();
    struct context *context = context_find(handle);
    if (context && id && context->id && context->id != id) {
        coverage_note_gap("a context was ended by a route that cannot be hooked");
        forget(context);
    }
    state_unlock();
}

void context_end_green(struct context *context)
{
    /* The driver does not promise to wait, and afterwards the events are gone. */
    stream_free_drain_streams_of(context);
    /* Before the call, since another thread may be given the handle as soon as it is free. */
    state_lock();
    state.teardowns++;
    state_await_unless_blocking(&state.foreign_calls);
    forget(context);
    state.teardowns--;
    state_unlock();
}

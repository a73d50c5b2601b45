/* The end of a context takes its slabs and blocks with it. */
#include "interpose/capture.h"
#include "interpose/contexts.h"
#include "interpose/coverage.h"
#include "interpose/imports.h"
#include "interpose/lanes.h"
#include "interpose/observers.h"
#include "interpose/parking.h"
#include "interpose/session.h"
#include "interpose/supply.h"

#include <stdlib.h>

/* Locked. */
static void forget_blocks(const struct context *context)
{
    for (struct block *block = tracker_next(&books.tracker, NULL), *next; block; block = next) {
        next = tracker_next(&books.tracker, block);
        if (block_context(block) != context)
            continue;
        /* The runtime's own exit handler is no reset, and a later destructor may still free. */
        if (session_is_exiting)
            books_orphan(block);
        else
            books_evict(block, NULL);
    }
}

/* Locked. Their events go with the primary context, though the program has yet to destroy them. */
static void outdate_green_contexts(int device)
{
    for (struct context *context = books.contexts; context; context = context->next)
        if (context->green && context->device == device)
            context->generation++;
}

/* Locked. */
static void forget(struct context *context)
{
    supply_forget(&context->source);
    for (int flags = 0; flags < PINNED_FLAG_SETS; flags++)
        if (context->pinned[flags])
            supply_forget(context->pinned[flags]);
    lanes_forget(context);
    forget_blocks(context);
    capture_forget(context);
    imports_forget(context);
    for (struct context *other = books.contexts; other; other = other->next)
        context_remove_visitor(other, context->handle);
    if (context->handle == books.devices[context->device].primary)
        outdate_green_contexts(context->device);
    books.live_contexts -= !context->is_green;
    books_change_layout();
    context->visitor_count = context->attachments = 0;
    for (int event = 0; event < CONTEXT_EVENTS; event++)
        context->events[event] = NULL;
    context->green = NULL;
    context->has_anchor[false] = context->has_anchor[true] = false;
    context->generation++;
    context->handle = NULL;
}

/* Observers hear of a free while the block is still valid. */
static void announce_frees(const struct context *context)
{
    size_t count = 0;
    books_lock();
    struct sighting *sightings = calloc(HASH_COUNT(books.tracker.blocks) + 1, sizeof *sightings);
    struct block *block = NULL;
    while (sightings && (block = tracker_next(&books.tracker, block)))
        if (block_context(block) == context && !(block->flags & BLOCK_FREEING)) {
            sightings[count++] = sighting_of(block);
            block->flags |= BLOCK_UNOBSERVED;
        }
    books_unlock();
    for (size_t i = 0; i < count; i++)
        observers_announce(CUDAPOOL_EVENT_FREE, &sightings[i]);
    free(sightings);
}

static bool is_active(int device)
{
    unsigned flags;
    int active;
    CUresult result = driver.get_primary_state(device, &flags, &active);
    return result == CUDA_SUCCESS ? active : result != CUDA_ERROR_DEINITIALIZED;
}

/* is_last: the call is expected to end the context. Only a release can turn out otherwise. */
static CUresult tear_down(struct call *call, struct context *context, bool is_last, bool is_release)
{
    if (!context)
        return call_driver(call);
    if (is_last && observers_any() && !session_is_exiting)
        announce_frees(context);
    books_lock();
    uint64_t generation = context->generation;
    int device = context->device;
    books.teardowns += is_last;
    if (is_last && !this_thread.awaited)
        books_await_zero(&books.foreign_calls);
    this_thread.awaited++;
    books_unlock();
    CUresult result = call_driver(call);
    bool has_gone = result == CUDA_SUCCESS && !(is_release && is_active(device));
    books_lock();
    this_thread.awaited--;
    if (has_gone && context->generation == generation)
        forget(context);
    books.teardowns -= is_last;
    books_unlock();
    return result;
}

/* Only an unseen call can have ended a context that still has a record. */
static void forget_if_replaced(CUcontext handle)
{
    unsigned long long id = driver_context_id(handle);
    books_lock();
    struct context *context = context_find(handle);
    if (context && id && context->id && context->id != id) {
        coverage_note_gap("a context was ended by a route that cannot be hooked");
        forget(context);
    }
    books_unlock();
}

CUresult contexts_retain_primary(struct call *call)
{
    int device = (int)call->args[1];
    bool has_turn = primary_lock(device);
    CUresult result = call_retrying(call);
    if (result == CUDA_SUCCESS && device < MAX_DEVICES) {
        CUcontext handle = *(CUcontext *)call->args[0];
        forget_if_replaced(handle);
        context_open(handle, device, false);
        books_lock();
        books.devices[device].primary = handle;
        books.devices[device].primary_references++;
        books_unlock();
    }
    if (has_turn)
        primary_unlock(device);
    return result;
}

/* The driver retains the primary context for a green one, unseen. A retain of our own finds that
 * context, and stays in the count in the driver's place. */
static void count_green_reference(int device)
{
    CUcontext primary;
    struct call retain = {&hooks[HOOK_DevicePrimaryCtxRetain], {(uintptr_t)&primary, device}};
    if (contexts_retain_primary(&retain) == CUDA_SUCCESS)
        call_driver(&(struct call){&hooks[HOOK_DevicePrimaryCtxRelease_v2], {device}});
}

CUresult contexts_create_green(struct call *call)
{
    int device = (int)call->args[2];
    bool has_turn = primary_lock(device);
    CUresult result = call_retrying(call);
    if (result == CUDA_SUCCESS && device < MAX_DEVICES) {
        books_lock();
        books.devices[device].has_green = true;
        books_unlock();
        count_green_reference(device);
        context_open_green(*(struct CUgreenCtx_st **)call->args[0], device);
    }
    if (has_turn)
        primary_unlock(device);
    return result;
}

static CUresult end_primary(struct call *call, int number, bool is_release)
{
    if (number < 0 || number >= MAX_DEVICES)
        return call_driver(call);
    struct device *device = &books.devices[number];
    bool has_turn = primary_lock(number);
    books_lock();
    struct context *context = context_find(device->primary);
    bool is_last = !is_release || device->primary_references <= 1;
    books_unlock();
    CUresult result = tear_down(call, context, is_last, is_release);
    books_lock();
    if (result == CUDA_SUCCESS && is_release && device->primary_references)
        device->primary_references--;
    /* The first form of reset also drops every reference. */
    if (result == CUDA_SUCCESS && call->hook->id == HOOK_DevicePrimaryCtxReset)
        device->primary_references = 0;
    books_unlock();
    if (has_turn)
        primary_unlock(number);
    return result;
}

CUresult teardown_release_primary(struct call *call)
{
    return end_primary(call, (int)call->args[0], true);
}

CUresult teardown_reset_primary(struct call *call)
{
    return end_primary(call, (int)call->args[0], false);
}

/* This also releases the primary context, perhaps for the last time. */
CUresult teardown_destroy_green(struct call *call)
{
    struct CUgreenCtx_st *green = (struct CUgreenCtx_st *)call->args[0];
    books_lock();
    struct context *context = green ? books.contexts : NULL;
    while (context && !(context->handle && context->green == green))
        context = context->next;
    books_unlock();
    if (!context)
        return call_driver(call);
    int device = context->device;
    /* The driver does not promise to wait, and afterwards the events are gone. */
    parking_drain_streams_of(context);
    /* Before the call, since another thread may be given the handle as soon as it is free. */
    books_lock();
    books.teardowns++;
    if (!this_thread.awaited)
        books_await_zero(&books.foreign_calls);
    forget(context);
    books.teardowns--;
    books_unlock();
    CUresult result = end_primary(call, device, true);
    if (result != CUDA_SUCCESS)
        context_open_green(green, device);
    return result;
}

CUresult teardown_destroy(struct call *call)
{
    struct context *context = context_find((CUcontext)call->args[0]);
    books_lock();
    /* The driver refuses to destroy a primary context. */
    bool is_last = context && books.devices[context->device].primary != context->handle;
    books_unlock();
    return is_last ? tear_down(call, context, true, false) : call_driver(call);
}

CUresult teardown_attach(struct call *call)
{
    CUresult result = call_driver(call);
    struct context *context = result == CUDA_SUCCESS ? context_current() : NULL;
    if (context) {
        books_lock();
        context->attachments++;
        books_unlock();
    }
    return result;
}

/* The last detach destroys the context. PyCUDA ends its contexts this way. */
CUresult teardown_detach(struct call *call)
{
    struct context *context = context_find((CUcontext)call->args[0]);
    books_lock();
    bool is_attached = context && context->attachments;
    /* Before the call, or two threads could each think that the other's is the last. */
    if (is_attached)
        context->attachments--;
    books_unlock();
    CUresult result = is_attached ? call_driver(call) : teardown_destroy(call);
    books_lock();
    if (is_attached && result != CUDA_SUCCESS)
        context->attachments++;
    books_unlock();
    return result;
}

#include "interpose/wait.h"

#include "interpose/capture.h"
#include "interpose/contexts.h"
#include "interpose/coverage.h"
#include "interpose/driver.h"
#include "interpose/options.h"

#include <string.h>

/* A few idle synchronisations' worth. Past that the GPU is busy, and sharing gains nothing. */
enum { FOLLOWER_SPINS = 400 };

static atomic_bool lacks_barrier;

#define PEEK(counter) atomic_load_explicit(&(counter), memory_order_acquire)

static void plan(struct wait *wait, struct context *context, bool is_pinned, bool may_order)
{
    wait->context = context;
    wait->handle = context->handle;
    wait->is_pinned = is_pinned;
    wait->leads = wait->has_failed_to_wait = false;
    wait->visitor_count = context->visitor_count;
    /* What the driver waits for in these cases is its own affair. */
    bool is_unusual =
        books.devices[context->device].has_green || context->visitor_count > MOST_VISITORS ||
        (context->visitor_count && books.teardowns) || (is_pinned && books.live_contexts > 1) ||
        coverage_gap() || (books.has_driver_pools && lacks_barrier);
    if (is_unusual || !capture_hold()) {
        wait->way = WAIT_BORROWED;
        return;
    }
    if (wait->visitor_count) {
        memcpy(wait->visitors, context->visitors, sizeof wait->visitors);
        books_begin_foreign_call();
    }
    wait->way = may_order && !wait->visitor_count ? WAIT_BARRIER : WAIT_SYNCHRONIZE;
    wait->ticket = context->waits_started + 1;
    /* With no other wait in progress, nobody can contest the lead. */
    wait->leads = wait->way == WAIT_SYNCHRONIZE && books.holds == 1;
    if (wait->leads)
        atomic_store_explicit(&context->waits_started, wait->ticket, memory_order_relaxed);
}

void wait_plan(struct wait *wait, const struct block *block)
{
    bool is_pinned = block->site->origin.kind == KIND_PINNED;
    plan(wait, block->site->origin.context, is_pinned,
         options.free == FREE_ORDERED && !is_pinned && !(block->flags & BLOCK_EXPORTED) &&
             !atomic_load_explicit(&lacks_barrier, memory_order_relaxed));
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
        driver.create_event(&fresh, flags) == CUDA_SUCCESS &&
        !atomic_compare_exchange_strong(&context->events[which], &event, fresh))
        driver.destroy_event(fresh);
    driver_leave(pushed);
    return context->events[which];
}

/* An event that follows all the context's work so far, or NULL. */
static CUevent record_context(struct context *context, enum context_event which)
{
    CUevent event = event_of(context, which);
    CUresult result = event ? driver.record_context(context->handle, event) : CUDA_ERROR_UNKNOWN;
    if (result == CUDA_ERROR_NOT_FOUND || result == CUDA_ERROR_NOT_SUPPORTED)
        lacks_barrier = true;
    return result == CUDA_SUCCESS ? event : NULL;
}

/* Unlike cuCtxSynchronize, and like a free, this leaves the driver's stream-ordered pools alone. */
RARE static bool synchronize_by_event(CUcontext handle, CUresult *result)
{
    struct context *context = context_find(handle);
    unsigned flags = 0;
    bool pushed;
    if (driver_enter(handle, &pushed) == CUDA_SUCCESS)
        (void)driver.get_context_flags(&flags);
    driver_leave(pushed);
    enum context_event which = flags & CU_CTX_SCHED_BLOCKING_SYNC ? EVENT_BLOCKING : EVENT_SPINNING;
    CUevent event = context ? record_context(context, which) : NULL;
    if (event)
        *result = driver.synchronize_event(event);
    return event;
}

static CUresult synchronize(CUcontext handle)
{
    CUresult result;
    if (books.has_driver_pools && synchronize_by_event(handle, &result))
        return result;
    result = driver.synchronize_given(handle);
    if (result != CUDA_ERROR_NOT_FOUND)
        return result;
    /* Before CUDA 13, only the current context can be synchronised. */
    bool pushed;
    result = driver_enter(handle, &pushed);
    if (result == CUDA_SUCCESS)
        result = driver.synchronize();
    driver_leave(pushed);
    return result;
}

/* The driver serialises synchronisations, so threads share one that began after they came.
 * Returns false once it falls to this thread to make it. */
static bool follow(struct wait *wait)
{
    struct context *context = wait->context;
    for (unsigned spins = 0; !wait->leads; spins++, cpu_pause()) {
        uint64_t finished = PEEK(context->waits_finished), previous = wait->ticket - 1;
        if (finished >= wait->ticket)
            return true;
        if (spins >= FOLLOWER_SPINS) {
            wait->ticket = ++context->waits_started;
            return false;
        }
        wait->leads =
            finished == previous && PEEK(context->waits_started) == previous &&
            atomic_compare_exchange_strong(&context->waits_started, &previous, wait->ticket);
    }
    return false;
}

static CUresult wait_on_host(struct wait *wait)
{
    CUresult result = follow(wait) ? CUDA_SUCCESS : synchronize(wait->handle);
    /* If a race leaves a lower ticket here, some thread merely synchronises once more. */
    if (result == CUDA_SUCCESS && wait->ticket > PEEK(wait->context->waits_finished))
        atomic_store_explicit(&wait->context->waits_finished, wait->ticket, memory_order_release);
    for (unsigned i = 0; result == CUDA_SUCCESS && i < wait->visitor_count; i++)
        /* A peer's own fault is not this call's to report, and it ends the peer's work. */
        (void)synchronize(wait->visitors[i]);
    return result;
}

static CUresult order_on_gpu(struct wait *wait)
{
    CUevent event = record_context(wait->context, EVENT_BARRIER);
    if (event && driver.wait_in_context(wait->handle, event) == CUDA_SUCCESS)
        return CUDA_SUCCESS;
    return synchronize(wait->handle);
}

RARE static CUresult borrow(struct wait *wait)
{
    bool pushed;
    uint64_t address;
    CUresult result = driver_enter(wait->handle, &pushed);
    /* One byte that is never freed keeps the driver's page mapped, which saves most of the cost. */
    atomic_bool *has_anchor = &wait->context->has_anchor[wait->is_pinned];
    if (result == CUDA_SUCCESS && !*has_anchor) {
        result = driver_allocate(wait->is_pinned, 0, 1, &address);
        *has_anchor = result == CUDA_SUCCESS;
    }
    if (result == CUDA_SUCCESS)
        result = driver_allocate(wait->is_pinned, 0, 1, &address);
    if (result == CUDA_SUCCESS)
        result = driver_free(wait->is_pinned, address);
    driver_leave(pushed);
    if (result != CUDA_ERROR_OUT_OF_MEMORY)
        return result;
    /* On a full GPU, wait as well as we can, and never reuse the block. */
    wait->has_failed_to_wait = true;
    books_lock();
    bool may_synchronize = capture_hold();
    books_unlock();
    if (!may_synchronize)
        return CUDA_SUCCESS;
    result = synchronize(wait->handle);
    books_lock();
    capture_release();
    books_unlock();
    return result;
}

CUresult wait_run(struct wait *wait)
{
    if (wait->way == WAIT_SYNCHRONIZE)
        return wait_on_host(wait);
    return wait->way == WAIT_BARRIER ? order_on_gpu(wait) : borrow(wait);
}

void wait_end(const struct wait *wait)
{
    if (wait->way == WAIT_BORROWED)
        return;
    capture_release();
    if (wait->visitor_count)
        books_end_foreign_call();
}

void wait_before_sharing(struct context *context)
{
    if (!context->events[EVENT_BARRIER])
        return;
    struct wait wait;
    int mode = driver_relax();
    books_lock();
    plan(&wait, context, false, false);
    books_unlock();
    wait_run(&wait);
    books_lock();
    wait_end(&wait);
    books_unlock();
    driver_restore(mode);
}

#include "interpose/alloc/quiet.h"

#include "interpose/alloc/sync.h"
#include "interpose/base/process.h"
#include "interpose/driver/driver.h"

enum { POLL_US = 200, GATE_POLL_US = 50, LONGEST_AT_GATE_MS = 2000 };

static atomic_uint slow_submissions;

/* Whether a free of the device's memory waits for this context. */
LOCKED static bool is_concerned(const struct context *context, int device)
{
    if (!context->handle || context->is_green)
        return false;
    for (const struct context *host = state.contexts; host; host = host->next)
        if (host->handle && host->device == device && host->peer_count)
            return true;
    return device == PINNED_MEMORY || context->device == device;
}

/* Records the context's event, or asks about it. */
static CUresult ask_driver(struct context *context, bool records)
{
    state_lock();
    bool may_call = !process_is_exiting && !state.teardowns && context->handle && capture_block();
    if (may_call)
        state_begin_foreign_call();
    state_unlock();
    if (!may_call)
        return CUDA_ERROR_NOT_PERMITTED;
    CUevent event =
        records ? sync_record_context(context, EVENT_QUIET) : context->events[EVENT_QUIET];
    CUresult result = !event    ? CUDA_ERROR_NOT_SUPPORTED
                      : records ? CUDA_SUCCESS
                                : driver.cuEventQuery(event);
    state_lock();
    state_end_foreign_call();
    capture_unblock();
    state_unlock();
    return result;
}

static bool await_context(struct context *context, uint64_t deadline_ns)
{
    CUresult result = ask_driver(context, true);
    /* Without an event on the whole context, only the program's own waiting free can tell. */
    if (result == CUDA_ERROR_NOT_SUPPORTED && state.lacks_context_events)
        return context->work_at_sync == activity_work();
    if (result != CUDA_SUCCESS)
        return false;
    while ((result = ask_driver(context, false)) == CUDA_ERROR_NOT_READY &&
           clock_ns() < deadline_ns)
        thread_nap(POLL_US);
    return result == CUDA_SUCCESS;
}

bool quiet_await(int device, unsigned patience_ms)
{
    uint64_t deadline_ns = clock_ns() + patience_ms * 1000000ULL;
    for (struct context *context = state.contexts; context; context = context->next) {
        state_lock();
        bool counts = is_concerned(context, device);
        state_unlock();
        if (counts && !await_context(context, deadline_ns))
            return false;
    }
    return true;
}

bool quiet_begin(int device, unsigned patience_ms)
{
    state_lock();
    bool is_blocked = capture_block();
    state_unlock();
    if (!is_blocked)
        return false;
    watches |= WATCH_GATE;
    /* For the calls that have just passed the gate. */
    thread_nap(POLL_US);
    bool is_quiet = !slow_submissions && quiet_await(device, patience_ms);
    if (!is_quiet)
        quiet_end();
    return is_quiet;
}

void quiet_end(void)
{
    watches &= ~(unsigned)WATCH_GATE;
    state_lock();
    capture_unblock();
    state_unlock();
}

void quiet_wait_at_gate(void)
{
    uint64_t deadline_ms = process_time_ms() + LONGEST_AT_GATE_MS;
    while (watches & WATCH_GATE && process_time_ms() < deadline_ms)
        thread_nap(GATE_POLL_US);
}

void quiet_begin_slow_submission(void)
{
    slow_submissions++;
    watch_check(WATCH_GATE);
}

void quiet_end_slow_submission(void)
{
    slow_submissions--;
}

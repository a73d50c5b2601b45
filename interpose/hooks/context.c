/* The calls that start the driver, and make, share and end contexts. */
#include "interpose/alloc/context.h"
#include "interpose/alloc/background.h"
#include "interpose/alloc/context_end.h"
#include "interpose/alloc/job.h"
#include "interpose/alloc/neighbours.h"
#include "interpose/alloc/resting.h"
#include "interpose/alloc/sampling.h"
#include "interpose/alloc/sync.h"
#include "interpose/hooks/first_use.h"
#include "interpose/hooks/hooks.h"
#include "interpose/session/unseen.h"
#include "report/io/log.h"

CUresult hook_init(struct call *call)
{
    unseen_note_init();
    return driver_call(call);
}

/* Makes the calls that change a primary context's count take turns, as they do in the driver.
 * Otherwise a retain could start a new context before a release had learned that it ended the old.
 * False, and no turn to end, if there is no such device or this is a callback from the driver. */
static bool primary_lock(int device)
{
    if (!is_device(device) || this_thread.blocking_calls || this_thread.has_primary_turn)
        return false;
    struct device *record = &state.devices[device];
    state_lock();
    this_thread.has_primary_turn = true;
    state_await(&record->primary_turn, record->primary_tickets++);
    state_unlock();
    return true;
}

static void primary_unlock(int device)
{
    state_lock();
    state.devices[device].primary_turn++;
    this_thread.has_primary_turn = false;
    state_unlock();
}

/* The making of a context: what it takes is measured, and counts against the job's limit. */
struct birth {
    int device;
    uint64_t reserved;
    struct context_gauge gauge;
};

static bool job_has_room(struct birth *birth)
{
    if (!job_is_limited() || !device_prepare(birth->device) ||
        job_admit_context(birth->device, &birth->reserved))
        return true;
    job_end_context(birth->device, birth->reserved);
    birth->reserved = 0;
    return neighbours_ask_to_trim(birth->device) &&
           job_admit_context(birth->device, &birth->reserved);
}

/* birth->device is EVERY_DEVICE if the call will make no context. */
static CUresult begin_birth(struct birth *birth, struct call *call)
{
    if (!job_has_room(birth)) {
        log_warning("no context on GPU %d: the job already holds all of CUDAPOOL_JOB_LIMIT",
                    birth->device);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    birth->gauge = sampling_before_context(birth->device);
    return call_retrying(call);
}

static void end_birth(struct birth *birth, struct context *context)
{
    sampling_after_context(&birth->gauge, context);
    job_end_context(birth->device, birth->reserved);
    if (!context)
        return;
    first_uses_forget();
    background_start();
}

CUresult hook_primary_retain(struct call *call)
{
    int device = (int)call->args[1];
    bool has_turn = primary_lock(device);
    state_lock();
    bool is_new = is_device(device) && !context_find(state.devices[device].primary);
    state_unlock();
    struct birth birth = {.device = is_new ? device : EVERY_DEVICE};
    struct context *context = NULL;
    CUresult result = begin_birth(&birth, call);
    if (result == CUDA_SUCCESS && device < MAX_DEVICES) {
        CUcontext handle = *(CUcontext *)call->args[0];
        context_forget_if_replaced(handle);
        context = context_open(handle, device, false);
        state_lock();
        state.devices[device].primary = handle;
        state.devices[device].primary_references++;
        state_unlock();
    }
    end_birth(&birth, is_new ? context : NULL);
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
    if (hook_primary_retain(&retain) == CUDA_SUCCESS)
        driver_call(&(struct call){&hooks[HOOK_DevicePrimaryCtxRelease_v2], {device}});
}

CUresult hook_green_create(struct call *call)
{
    int device = (int)call->args[2];
    bool has_turn = primary_lock(device);
    CUresult result = call_retrying(call);
    if (result == CUDA_SUCCESS && device < MAX_DEVICES) {
        state_lock();
        state.devices[device].has_green = true;
        state_unlock();
        count_green_reference(device);
        context_open_green(*(struct CUgreenCtx_st **)call->args[0], device);
    }
    if (has_turn)
        primary_unlock(device);
    return result;
}

static CUresult end_primary(struct call *call, int number, bool is_release)
{
    if (!is_device(number))
        return driver_call(call);
    struct device *device = &state.devices[number];
    bool has_turn = primary_lock(number);
    state_lock();
    struct context *context = context_find(device->primary);
    bool is_last = !is_release || device->primary_references <= 1;
    state_unlock();
    CUresult result = context_end(call, context, is_last, is_release);
    state_lock();
    if (result == CUDA_SUCCESS && is_release && device->primary_references)
        device->primary_references--;
    /* The first form of reset also drops every reference. */
    if (result == CUDA_SUCCESS && call->hook->id == HOOK_DevicePrimaryCtxReset)
        device->primary_references = 0;
    state_unlock();
    if (has_turn)
        primary_unlock(number);
    return result;
}

CUresult hook_primary_release(struct call *call)
{
    return end_primary(call, (int)call->args[0], true);
}

CUresult hook_primary_reset(struct call *call)
{
    return end_primary(call, (int)call->args[0], false);
}

/* This also releases the primary context, perhaps for the last time. */
CUresult hook_green_destroy(struct call *call)
{
    struct CUgreenCtx_st *green = (struct CUgreenCtx_st *)call->args[0];
    state_lock();
    struct context *context = green ? state.contexts : NULL;
    while (context && !(context->handle && context->green == green))
        context = context->next;
    state_unlock();
    if (!context)
        return driver_call(call);
    int device = context->device;
    context_end_green(context);
    CUresult result = end_primary(call, device, true);
    if (result != CUDA_SUCCESS)
        context_open_green(green, device);
    return result;
}

CUresult hook_context_destroy(struct call *call)
{
    struct context *context = context_find((CUcontext)call->args[0]);
    state_lock();
    /* The driver refuses to destroy a primary context. */
    bool is_last = context && state.devices[context->device].primary != context->handle;
    state_unlock();
    return is_last ? context_end(call, context, true, false) : driver_call(call);
}

CUresult hook_context_attach(struct call *call)
{
    CUresult result = driver_call(call);
    struct context *context = result == CUDA_SUCCESS ? context_current() : NULL;
    if (context) {
        state_lock();
        context->attachments++;
        state_unlock();
    }
    return result;
}

/* The last detach destroys the context. PyCUDA ends its contexts this way. */
CUresult hook_context_detach(struct call *call)
{
    struct context *context = context_find((CUcontext)call->args[0]);
    state_lock();
    bool is_attached = context && context->attachments;
    /* Before the call, or two threads could each think that the other's is the last. */
    if (is_attached)
        context->attachments--;
    state_unlock();
    CUresult result = is_attached ? driver_call(call) : hook_context_destroy(call);
    state_lock();
    if (is_attached && result != CUDA_SUCCESS)
        context->attachments++;
    state_unlock();
    return result;
}

CUresult hook_context_create(struct call *call)
{
    int device = (int)call_argument(call, call->hook->device);
    struct birth birth = {.device = device};
    CUresult result = begin_birth(&birth, call);
    end_birth(&birth, result == CUDA_SUCCESS
                          ? context_open(*(CUcontext *)call->args[0], device, false)
                          : NULL);
    return result;
}

CUresult hook_peer_enable(struct call *call)
{
    CUresult result = call_retrying(call);
    struct context *host = result == CUDA_SUCCESS ? context_of((CUcontext)call->args[0]) : NULL;
    CUcontext peer;
    if (!host)
        return result;
    bool is_known = driver.cuCtxGetCurrent(&peer) == CUDA_SUCCESS;
    state_lock();
    if (is_known && host->peer_count < MAX_PEERS)
        host->peers[host->peer_count++] = peer;
    else
        host->peer_count = MAX_PEERS + 1;
    state_unlock();
    sync_before_sharing(host);
    return result;
}

CUresult hook_peer_disable(struct call *call)
{
    CUresult result = driver_call(call);
    struct context *host = context_find((CUcontext)call->args[0]);
    CUcontext peer;
    if (result == CUDA_SUCCESS && host && driver.cuCtxGetCurrent(&peer) == CUDA_SUCCESS) {
        state_lock();
        context_remove_peer(host, peer);
        state_unlock();
    }
    return result;
}

CUresult hook_synchronize(struct call *call)
{
    CUcontext handle = call->hook->id == HOOK_CtxSynchronize_v2 ? (CUcontext)call->args[0] : NULL;
    if (!handle && driver.cuCtxGetCurrent(&handle) != CUDA_SUCCESS)
        handle = NULL;
    return resting_synchronize(call, context_find(handle));
}

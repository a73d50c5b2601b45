/* Passing a call on to the driver. */
#include "interpose/call.h"

#include "interpose/driver.h"
#include "interpose/entry.h"
#include "interpose/supply.h"
#include "interpose/thread.h"

__thread struct thread this_thread;

CUresult call_own(struct call *call)
{
    return call_function(driver.own[call->hook->id], call);
}

CUresult call_driver(struct call *call)
{
    void *next = driver.next[call->hook->id];
    if (next == driver.own[call->hook->id])
        return call_function(next, call);
    const struct call *outer = this_thread.forwarding;
    this_thread.forwarding = call;
    CUresult result = call_function(next, call);
    this_thread.forwarding = outer;
    return result;
}

CUresult call_retrying(struct call *call)
{
    CUresult result = call_driver(call);
    return result == CUDA_ERROR_OUT_OF_MEMORY ? call_again(call) : result;
}

CUresult call_again(struct call *call)
{
    CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
    CUdevice device;
    if (call->hook->device)
        device = (CUdevice)call_argument(call, call->hook->device);
    else if (call->hook->any_device || driver.get_device(&device) != CUDA_SUCCESS)
        device = EVERY_DEVICE;
    for (struct retry retry = {0};
         result == CUDA_ERROR_OUT_OF_MEMORY && supply_reclaim(device, &retry);)
        result = call_driver(call);
    return result;
}

static CUresult open_event(CUevent *event, CUipcEventHandle handle)
{
    const struct call call = {.hook = &hooks[HOOK_IpcOpenEventHandle]};
    const struct call *outer = this_thread.forwarding;
    void *const *functions = outer && outer->hook == call.hook ? driver.own : driver.next;
    this_thread.forwarding = &call;
    CUresult result =
        ((CUresult(*)(CUevent *, CUipcEventHandle))functions[call.hook->id])(event, handle);
    this_thread.forwarding = outer;
    return result;
}

/* call_retrying, for a call whose handle is too large for a word. */
CUresult call_open_event(CUevent *event, CUipcEventHandle handle)
{
    CUresult result = open_event(event, handle);
    ENTRY_GUARD(result);
    for (struct retry retry = {0};
         result == CUDA_ERROR_OUT_OF_MEMORY && supply_reclaim(EVERY_DEVICE, &retry);)
        result = open_event(event, handle);
    return result;
}

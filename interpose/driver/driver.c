#include "interpose/driver/driver.h"

#include "interpose/base/thread.h"
#include "interpose/driver/loader.h"

#include <dlfcn.h>

struct driver driver;

static CUresult absent(void)
{
    return CUDA_ERROR_NOT_FOUND;
}

/* Nsight Compute gives the program a stand-in for the driver, or the driver itself, depending on
 * how it is asked. So the driver is whichever object the program's look-up led to. */
static void *driver_behind(const void *function)
{
    Dl_info info, other;
    void *library = function && dladdr(function, &info) ? loader_reopen(info.dli_fname) : NULL;
    static const char *const marks[] = {"cuInit", "cuDriverGetVersion", "cuGetProcAddress"};
    for (size_t i = 0; library && i < sizeof marks / sizeof *marks; i++)
        if (!dladdr(loader_dlsym(library, marks[i]), &other) || other.dli_fbase != info.dli_fbase) {
            dlclose(library);
            return NULL;
        }
    return library;
}

bool driver_bind(struct driver *bound, const void *found, bool may_load)
{
    /* The handle is never closed: the pool outlives any plugin that loaded the driver. */
    void *library = driver_behind(found);
    if (!library)
        library = dlopen("libcuda.so.1", RTLD_LAZY | (may_load ? 0 : RTLD_NOLOAD));
    if (!library)
        return false;
    /* An interposer forwards by RTLD_NEXT, which finds no driver that a runtime loaded locally. */
    bool is_global = loader_dlsym(RTLD_NEXT, "cuDriverGetVersion");
    for (int id = 0; id < HOOK_COUNT; id++) {
        void *own = loader_dlsym(library, hooks[id].name);
        void *next = is_global ? loader_dlsym(RTLD_NEXT, hooks[id].name) : NULL;
        bound->own[id] = own;
        bound->next[id] = own && next && next != own && loader_is_preloaded(next) ? next : own;
        bound->direct[id] = bound->next[id] == own ? own : NULL;
    }
#define BIND_CALL(name, parameters) bound->name = loader_dlsym(library, #name) ?: (void *)absent;
    DRIVER_CALLS(BIND_CALL)
    return true;
}

CUresult driver_call_own(struct call *call)
{
    return call_function(driver.own[call->hook->id], call);
}

CUresult driver_call(struct call *call)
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

CUresult driver_call_at(struct call *call, uint64_t address)
{
    call->args[0] = address;
    return driver_call(call);
}

int driver_relax(void)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    return driver.cuThreadExchangeStreamCaptureMode(&mode) == CUDA_SUCCESS ? (int)mode : -1;
}

void driver_restore(int mode)
{
    CUstreamCaptureMode previous = (CUstreamCaptureMode)mode;
    if (mode >= 0)
        driver.cuThreadExchangeStreamCaptureMode(&previous);
}

static CUresult call_if_present(struct call *call)
{
    return driver.own[call->hook->id] ? driver_call(call) : CUDA_ERROR_NOT_FOUND;
}

CUresult driver_allocate(bool pinned, unsigned flags, uint64_t size, uint64_t *address)
{
    const struct hook *hook = &hooks[pinned ? HOOK_MemHostAlloc : HOOK_MemAlloc_v2];
    return call_if_present(&(struct call){hook, {(uintptr_t)address, size, flags}});
}

CUresult driver_free(bool pinned, uint64_t address)
{
    const struct hook *hook = &hooks[pinned ? HOOK_MemFreeHost : HOOK_MemFree_v2];
    return call_if_present(&(struct call){hook, {address}});
}

#include "interpose/alloc/context.h"

#include "interpose/alloc/backend.h"
#include "interpose/base/coverage.h"
#include "interpose/base/options.h"
#include "interpose/session/session.h"

#include <stdlib.h>
#include <unistd.h>

/* A context was seen being made, and has no record. */
static atomic_bool any_unrecorded;

bool device_prepare(int device)
{
    if (!is_device(device))
        return false;
    struct device *record = &state.devices[device];
    state_lock();
    size_t capacity = record->capacity;
    state_unlock();
    if (capacity)
        return true;
    if (driver.cuDeviceTotalMem_v2(&capacity, device) != CUDA_SUCCESS || !capacity)
        return false;
    CUuuid uuid = {0};
    (void)driver.cuDeviceGetUuid_v2(&uuid, device);
    struct pool_settings settings = options.pool;
    settings.limit = (struct size){options_lower_limit(capacity), false};
    session_begin();
    state_lock();
    if (!record->capacity) {
        record->capacity = capacity;
        record->uuid = uuid;
        record->limit.bytes = policy_shape_device(&record->group.core, &settings, capacity);
        record->group.core.directory = &state.directory;
    }
    if (!state.pinned.core.directory)
        policy_shape_pinned(&state.pinned.core, &options.pool,
                            (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE));
    state.pinned.core.directory = &state.directory;
    state_unlock();
    return true;
}

LOCKED static struct context *unused_record(void)
{
    struct context *context = state.contexts;
    while (context && context->handle)
        context = context->next;
    if (context)
        return context;
    context = calloc(1, sizeof *context);
    state.tracker.incomplete |= !context;
    if (context) {
        context->next = state.contexts;
        state.contexts = context;
    }
    return context;
}

struct context *context_open(CUcontext handle, int device, bool is_green)
{
    if (!device_prepare(device)) {
        any_unrecorded = true;
        return NULL;
    }
    unsigned long long id = driver_context_id(handle);
    state_lock();
    state_await_teardowns();
    struct context *context = context_find(handle);
    /* An adopted context's end may go unseen, and its handle come back as another's. */
    if (context && context->is_green) {
        context->handle = NULL;
        context = NULL;
    }
    if (!context && (context = unused_record())) {
        context->device = device;
        context->is_green = is_green;
        context->green = NULL;
        context->id = id;
        backend_attach(&context->pool, context, false, 0);
        state.live_contexts += !is_green;
        context->handle = handle;
    }
    if (!context)
        any_unrecorded = true;
    state_unlock();
    return context;
}

struct context *context_adopt(CUcontext handle)
{
    bool pushed;
    CUdevice device;
    bool is_usable = driver_enter(handle, &pushed) == CUDA_SUCCESS &&
                     driver_check_context() == CUDA_SUCCESS &&
                     driver.cuCtxGetDevice(&device) == CUDA_SUCCESS;
    driver_leave(pushed);
    if (!is_usable)
        return NULL;
    /* It could be a green context that we failed to record, which must not get a pool. */
    state_lock();
    bool may_be_green = is_device(device) && state.devices[device].has_green;
    state_unlock();
    if (!may_be_green && !any_unrecorded)
        coverage_note_gap("a context was made by a route that cannot be hooked");
    return context_open(handle, device, may_be_green);
}

struct context *context_of_stream(CUstream stream)
{
    CUcontext handle;
    if (stream_is_default(stream) || driver.cuStreamGetCtx(stream, &handle) != CUDA_SUCCESS)
        return context_current();
    return context_of(handle);
}

void context_open_green(struct CUgreenCtx_st *green, int device)
{
    CUcontext handle;
    if (driver.cuCtxFromGreenCtx(&handle, green) != CUDA_SUCCESS)
        return;
    struct context *context = context_open(handle, device, true);
    state_lock();
    if (context)
        context->green = green;
    state_unlock();
}

struct context *context_owner(struct context *context)
{
    if (!context || !context->is_green)
        return context;
    state_lock();
    context = context_find(state.devices[context->device].primary);
    state_unlock();
    return context;
}

void context_remove_peer(struct context *host, CUcontext peer)
{
    for (unsigned i = 0; host->peer_count <= MAX_PEERS && i < host->peer_count; i++)
        if (host->peers[i] == peer)
            host->peers[i] = host->peers[--host->peer_count];
}

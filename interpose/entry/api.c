/* cudapool.h, less its stream-ordered calls. */
#include "interpose/alloc/trim.h"
#include "interpose/hooks/vmm.h"
#include "interpose/session/collect.h"
#include "interpose/session/reporting.h"
#include "interpose/session/session.h"
#include "interpose/state/blocks.h"
#include "interpose/state/entry_guard.h"
#include "interpose/state/kernel_arenas.h"
#include "interpose/state/observers.h"
#include "interpose/state/scopes.h"

#include <errno.h>

_Static_assert((int)CUDAPOOL_KIND_GL == KIND_GL && (int)CUDAPOOL_KIND_ASYNC == KIND_ASYNC,
               "the public kinds are the tracker's");

EXPORT const char *cudapool_version(void)
{
    return CUDAPOOL_VERSION;
}

EXPORT const char *cudapool_status_string(cudapool_status status)
{
    switch (status) {
    case CUDAPOOL_SUCCESS:
        return "success";
    case CUDAPOOL_ERROR_INVALID_VALUE:
        return "invalid value";
    case CUDAPOOL_ERROR_OUT_OF_MEMORY:
        return "out of memory";
    case CUDAPOOL_ERROR_NOT_INITIALIZED:
        return "no CUDA driver, or a child forked after CUDA started";
    case CUDAPOOL_ERROR_CANNOT_WRITE:
        return "the report could not be written";
    case CUDAPOOL_ERROR_NOT_FOUND:
        return "not found";
    case CUDAPOOL_ERROR_CAPTURE_UNSUPPORTED:
        return "not allowed on a capturing stream";
    default:
        return "a CUDA driver error; see cuGetErrorString";
    }
}

LOCKED static const struct pool_stats *pool_behind(enum kind kind, int device)
{
    static const struct pool_stats none;
    if (kind == KIND_DEVICE || kind == KIND_ASYNC)
        return &state.devices[device].group.core.stats;
    return kind == KIND_PINNED ? &state.pinned.core.stats : &none;
}

EXPORT cudapool_status cudapool_get_stats(cudapool_kind kind, int device, cudapool_stats *stats)
{
    if (!stats || (unsigned)kind > KIND_GL || !is_device(device))
        return CUDAPOOL_ERROR_INVALID_VALUE;
    ENTRY_GUARD(CUDAPOOL_ERROR_NOT_INITIALIZED);
    state_lock();
    struct account account = state.tracker.accounts[device][kind];
    struct pool_stats pool = *pool_behind((enum kind)kind, device);
    state_unlock();
    *stats = (cudapool_stats){.allocations = account.allocations,
                              .frees = account.frees,
                              .live_blocks = account.live.blocks,
                              .live_bytes = account.live.bytes,
                              .peak_bytes = account.peak_bytes,
                              .reserved_bytes = pool.reserved_bytes,
                              .peak_reserved_bytes = pool.peak_reserved_bytes,
                              .idle_bytes = pool.idle_bytes,
                              .pool_hits = pool.hits,
                              .driver_allocations = pool.acquired};
    return CUDAPOOL_SUCCESS;
}

EXPORT cudapool_status cudapool_reset_peak(int device)
{
    if (!is_device(device))
        return CUDAPOOL_ERROR_INVALID_VALUE;
    ENTRY_GUARD(CUDAPOOL_ERROR_NOT_INITIALIZED);
    if (!process_is_tracked)
        return CUDAPOOL_SUCCESS;
    struct pool_stats *pool = &state.devices[device].group.core.stats;
    struct pool_stats *pinned = &state.pinned.core.stats;
    state_lock();
    tracker_reset_peak(&state.tracker, device, process_time_ms());
    tracker_reset_peak(&state.tensors, device, process_time_ms());
    pool->peak_reserved_bytes = pool->reserved_bytes;
    pinned->peak_reserved_bytes = pinned->reserved_bytes;
    state_unlock();
    return CUDAPOOL_SUCCESS;
}

EXPORT cudapool_status cudapool_trim(int device, uint64_t *released_bytes)
{
    if (released_bytes)
        *released_bytes = 0;
    if (!is_device(device))
        return CUDAPOOL_ERROR_INVALID_VALUE;
    ENTRY_GUARD(CUDAPOOL_ERROR_NOT_INITIALIZED);
    uint64_t bytes = trim_idle(device) + trim_idle(PINNED_MEMORY);
    if (released_bytes)
        *released_bytes = bytes;
    return CUDAPOOL_SUCCESS;
}

/* Returns an errno, or -1 if entry is barred. */
static int write_report(const char *path, bool as_json)
{
    ENTRY_GUARD(-1);
    session_prepare(NULL, true);
    session_read_options();
    session_begin();
    return reporting_write_one(path, as_json ? FORM_JSON : FORM_TEXT);
}

EXPORT cudapool_status cudapool_write_report(const char *path, cudapool_format format)
{
    if ((format != CUDAPOOL_FORMAT_TEXT && format != CUDAPOOL_FORMAT_JSON) || (path && !*path))
        return CUDAPOOL_ERROR_INVALID_VALUE;
    int error = write_report(path ? path : "stderr", format == CUDAPOOL_FORMAT_JSON);
    if (error <= 0)
        return error ? CUDAPOOL_ERROR_NOT_INITIALIZED : CUDAPOOL_SUCCESS;
    errno = error;
    return CUDAPOOL_ERROR_CANNOT_WRITE;
}

EXPORT cudapool_status cudapool_lookup(const void *pointer, cudapool_block *block)
{
    if (!block)
        return CUDAPOOL_ERROR_INVALID_VALUE;
    ENTRY_GUARD(CUDAPOOL_ERROR_NOT_INITIALIZED);
    state_lock();
    const struct block *holder = block_find_holder((uintptr_t)pointer);
    struct span span = holder ? (struct span){holder->key, holder->key + holder->size}
                              : vmm_find_mapping((uintptr_t)pointer, &holder);
    if (holder)
        *block =
            (cudapool_block){(void *)span.low, span.high - span.low,
                             (cudapool_kind)holder->site->origin.kind, holder->site->origin.device};
    state_unlock();
    return holder ? CUDAPOOL_SUCCESS : CUDAPOOL_ERROR_NOT_FOUND;
}

EXPORT cudapool_status cudapool_scope_push(const char *name)
{
    if (!name || !*name)
        return CUDAPOOL_ERROR_INVALID_VALUE;
    ENTRY_GUARD(CUDAPOOL_ERROR_NOT_INITIALIZED);
    collect_if_due();
    return scope_push(name) ? CUDAPOOL_SUCCESS : CUDAPOOL_ERROR_OUT_OF_MEMORY;
}

EXPORT cudapool_status cudapool_scope_pop(void)
{
    return scope_pop() ? CUDAPOOL_SUCCESS : CUDAPOOL_ERROR_INVALID_VALUE;
}

EXPORT cudapool_status cudapool_add_observer(cudapool_observer observer, void *user)
{
    if (!observer)
        return CUDAPOOL_ERROR_INVALID_VALUE;
    ENTRY_GUARD(CUDAPOOL_ERROR_NOT_INITIALIZED);
    return observers_add(observer, user) ? CUDAPOOL_SUCCESS : CUDAPOOL_ERROR_OUT_OF_MEMORY;
}

EXPORT cudapool_status cudapool_remove_observer(cudapool_observer observer, void *user)
{
    ENTRY_GUARD(CUDAPOOL_ERROR_NOT_INITIALIZED);
    return observers_remove(observer, user) ? CUDAPOOL_SUCCESS : CUDAPOOL_ERROR_NOT_FOUND;
}

EXPORT cudapool_status cudapool_note_arena(const char *name, int device, size_t capacity,
                                           size_t high_water)
{
    if (!name || device < 0)
        return CUDAPOOL_ERROR_INVALID_VALUE;
    ENTRY_GUARD(CUDAPOOL_ERROR_NOT_INITIALIZED);
    return kernel_arenas_note(name, device, capacity, high_water) ? CUDAPOOL_SUCCESS
                                                                  : CUDAPOOL_ERROR_OUT_OF_MEMORY;
}

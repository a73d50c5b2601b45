#include "interpose/alloc/sync.h"
#include "interpose/hooks/hooks.h"
#include "interpose/hooks/pointer.h"
#include "interpose/state/ipc_exports.h"
#include "report/io/log.h"

LOCKED static struct block *mark_exported(const struct location *location)
{
    struct block *block = block_find_again(location->base, location->serial);
    if (!block || !block->range)
        return NULL;
    block->flags |= BLOCK_EXPORTED;
    block->range->is_exported = true;
    /* From now on a large block starts a slab where it can, and so has the driver's own handle. */
    block->range->slab->pool->group->growth_bytes = 0;
    return block;
}

CUresult hook_ipc_export(struct call *call)
{
    static atomic_bool has_warned;
    struct location location = pointer_locate(call);
    if (!location.in_slab || !location.in_block)
        return call_retrying(call);
    CUipcMemHandle *result_handle = (CUipcMemHandle *)call->args[0], handle;
    call->args[0] = result_handle ? (uintptr_t)&handle : 0;
    call->args[1] = location.slab_base;
    CUresult result = call_retrying(call);
    if (result != CUDA_SUCCESS || !result_handle)
        return result;
    sync_before_sharing(location.context);
    bool needs_ticket = location.base != location.slab_base;
    state_lock();
    struct block *block = mark_exported(&location);
    uint32_t slot = block && needs_ticket ? ipc_export_assign(block) : 0;
    state_unlock();
    if (!block)
        return CUDA_ERROR_INVALID_VALUE;
    result = needs_ticket ? ipc_export_issue(slot, location.base, location.serial, &handle)
                          : CUDA_SUCCESS;
    bool is_done = result == CUDA_SUCCESS;
    if (needs_ticket && !atomic_exchange(&has_warned, true))
        log_warning("%s. CUDAPOOL_MAX_SHARED=0 avoids this",
                    is_done
                        ? "a block inside a slab was exported for IPC; only a process that also "
                          "has the library can open it"
                        : "a block inside a slab could not be exported for IPC");
    if (is_done)
        *result_handle = handle;
    return result;
}

CUresult hook_export_range(struct call *call)
{
    struct location location = pointer_locate(call);
    if (!location.in_slab || !location.in_block)
        return call_retrying(call);
    CUresult result = call_retrying(call);
    if (result == CUDA_SUCCESS) {
        sync_before_sharing(location.context);
        state_lock();
        mark_exported(&location);
        state_unlock();
    }
    return result;
}

#include "interpose/state/blocks.h"

#include "interpose/base/process.h"
#include "interpose/state/ipc_exports.h"
#include "interpose/state/scopes.h"
#include "report/trace.h"

/* RMM's log is of device memory, and its pointers are addresses. */
LOCKED NOINLINE static void trace(enum trace_action action, enum kind kind, uint64_t key,
                                  uint64_t size, CUstream stream)
{
    if (kind != KIND_DEVICE && kind != KIND_ASYNC)
        return;
    int thread = state_mutex.requester ? state_mutex.requester->id : thread_id();
    trace_write(thread, &(struct trace_event){action, key, size, (uintptr_t)stream});
}

void block_trace_failure(const struct request *request)
{
    if (state.is_tracing)
        trace(TRACE_FAILURE, request->kind, 0, request->size, request->stream);
}

/* sign is 1 or -1. The driver packs small blocks, and gives a large one whole granules. */
LOCKED static void count_unpooled(const struct block *block, uint64_t sign)
{
    const struct origin *origin = &block->site->origin;
    struct device *device = &state.devices[origin->device];
    if (origin->kind == KIND_ASYNC)
        device->async_bytes += sign * (block->size + block->padding);
    else if (block->size > POOL_LARGEST_SMALL)
        device->rounding_bytes += sign * (round_up(block->size, POOL_GRANULE) - block->size);
    if (device->async_bytes > device->async_high_bytes)
        device->async_high_bytes = device->async_bytes;
}

struct block *block_add(uint64_t key, const struct request *request, struct range *range)
{
    /* The driver has given this key out again, so its free is under way or went unseen. */
    struct block *stale = state.unpooled_blocks || !range ? block_find(key) : NULL;
    if (stale)
        block_evict(stale, &stack_none);
    const struct thread *caller = state_requester();
    struct origin origin = {request->stack, scope_name(caller->scope), {request->context},
                            request->kind,  request->device,           request->size_unknown,
                            caller};
    uint64_t charge = range ? 0 : request_charge(request);
    *held_bytes(request->device) += charge;
    struct block *block =
        tracker_add(&state.tracker, key, request->size, &origin, process_time_ms());
    if (!block) {
        *held_bytes(request->device) -= charge;
        return NULL;
    }
    block->range = range;
    if (!range)
        block->padding = request->padding;
    block->flags = (uint16_t)(request->flags | (charge ? BLOCK_CHARGED : 0) |
                              (caller->in_observer ? BLOCK_UNOBSERVED : 0));
    state.unpooled_blocks += !range;
    if (charge)
        count_unpooled(block, 1);
    if (state.is_tracing)
        trace(TRACE_ALLOCATE, request->kind, key, request->size, request->stream);
    return block;
}

void block_add_unpooled(uint64_t key, const struct request *request)
{
    state_lock();
    block_add(key, request, NULL);
    state_unlock();
}

LOCKED static void stop_holding(struct block *block)
{
    assert(!(block->range && block->flags & BLOCK_CHARGED));
    if (block->flags & BLOCK_CHARGED) {
        *held_bytes(block->site->origin.device) -=
            block->size + (block->site->origin.kind == KIND_ASYNC ? block->padding : 0);
        count_unpooled(block, (uint64_t)-1);
    }
    if (block->range)
        state_change_layout();
    if (block->range && block->flags & BLOCK_EXPORTED && block->export_slot)
        ipc_export_withdraw(block->export_slot);
}

void block_remove(struct block *block, struct stack *freed_at, CUstream stream)
{
    stop_holding(block);
    assert(block->range || state.unpooled_blocks);
    state.unpooled_blocks -= !block->range;
    if (state.is_tracing)
        trace(TRACE_FREE, block->site->origin.kind, block->key, block->size, stream);
    if (freed_at)
        tracker_remove(&state.tracker, block, freed_at, process_time_ms());
    else
        tracker_remove_reset(&state.tracker, block, process_time_ms());
}

void block_evict(struct block *block, struct stack *freed_at)
{
    state.evictions++;
    block_remove(block, freed_at, NULL);
}

void block_orphan(struct block *block)
{
    stop_holding(block);
    state.unpooled_blocks += block->range != NULL;
    block->range = NULL;
    block->flags = (block->flags & BLOCK_REGISTERED) | BLOCK_ORPHANED | BLOCK_UNOBSERVED;
}

uint64_t block_serial_of(uint64_t key)
{
    state_lock();
    const struct block *block = block_find(key);
    uint64_t serial = block ? block->serial : 0;
    state_unlock();
    return serial;
}

LOCKED static struct block *find_in_slab(struct slab *slab, uint64_t address)
{
    struct block *block = block_find(slab_start_below(slab, address));
    return block && block->range && address - block->key < block->size ? block : NULL;
}

struct block *block_find_holder(uint64_t address)
{
    if (handle_of(address) != address)
        return NULL;
    struct slab *slab = directory_find(&state.directory, address);
    if (slab)
        return find_in_slab(slab, address);
    struct block *block = block_find(address);
    if (block || !state.unpooled_blocks)
        return block;
    while ((block = tracker_next(&state.tracker, block)) && address - block->key >= block->size)
        ;
    return block;
}

struct search {
    uint64_t address;
    struct location location;
};

LOCKED static void locate(void *data)
{
    uint64_t address = ((struct search *)data)->address;
    struct location *location = &((struct search *)data)->location;
    struct slab *slab = directory_find(&state.directory, address);
    const struct block *block = slab ? find_in_slab(slab, address) : NULL;
    if (slab) {
        const struct cuda_pool *pool = pool_of(slab);
        *location = (struct location){.in_slab = true,
                                      .is_pinned = pool->is_pinned,
                                      .slab_base = slab->base,
                                      .slab_size = slab->size,
                                      .context = pool->context};
    } else {
        directory_gap(&state.directory, address, &location->base, &location->size);
        location->size -= location->base;
    }
    if (block) {
        location->in_block = true;
        location->base = block->key;
        location->size = block->size;
        location->serial = block->serial;
        location->flags = block->flags;
    }
}

struct location block_locate(uint64_t address)
{
    struct search search = {.address = address};
    state_combine(locate, &search);
    return search.location;
}

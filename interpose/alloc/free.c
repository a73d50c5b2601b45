#include "interpose/alloc/free.h"

#include "interpose/alloc/aligned.h"
#include "interpose/alloc/capture.h"
#include "interpose/alloc/own_work.h"
#include "interpose/alloc/resting.h"
#include "interpose/alloc/stream_free.h"
#include "interpose/alloc/stream_pool.h"
#include "interpose/alloc/sync.h"
#include "interpose/alloc/trim.h"
#include "interpose/base/coverage.h"
#include "interpose/base/options.h"
#include "interpose/base/process.h"
#include "interpose/driver/driver.h"
#include "interpose/driver/sanitizer.h"
#include "interpose/state/objects.h"
#include "interpose/state/observers.h"
#include "report/io/log.h"
#include "tracker/stacks/capture.h"

static enum free_api api_of(const struct block *block)
{
    if (handle_of(block->key) != block->key)
        return FREE_HANDLE;
    if (block->flags & BLOCK_REGISTERED)
        return FREE_REGISTERED;
    /* Pinned memory of no context is from one of the driver's stream-ordered pools. */
    const struct origin *origin = &block->site->origin;
    return origin->kind == KIND_PINNED && origin->context ? FREE_PINNED : FREE_DEVICE;
}

/* The pooled block that this call may free, or NULL. */
LOCKED static struct block *find_pooled(uint64_t key, enum free_api api)
{
    struct block *block = block_find(key);
    bool may_free =
        block && block->range && !(block->flags & BLOCK_FREEING) && api_of(block) == api;
    return may_free ? block : NULL;
}

LOCKED static void record_bad_free(uint64_t key, enum free_api api, struct stack *stack)
{
    struct fault fault = {.type = FAULT_UNKNOWN_FREE, .address = handle_of(key), .stack = stack};
    const struct block *block = block_find_holder(key);
    const struct freed_block *freed = tracker_find_freed(&state.tracker, key);
    /* A stale pointer often lies inside a newer block. */
    if (freed && !(block && block->key == key)) {
        fault.type = FAULT_DOUBLE_FREE;
        fault.bytes = freed->size;
        fault.allocated_at = freed->site->origin.stack;
        fault.freed_at = freed->freed_at;
    } else if (block) {
        fault.type = block->key != key      ? FAULT_INTERIOR_FREE
                     : api_of(block) != api ? FAULT_WRONG_KIND_FREE
                                            : FAULT_DOUBLE_FREE;
        fault.bytes = block->size;
        fault.allocated_at = block->site->origin.stack;
    }
    fault_record(&state.faults, &fault);
}

static bool blames_pointer(CUresult result)
{
    return result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_INVALID_HANDLE ||
           result == CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}

/* For a key that starts no block, or a pooled one that this call may not
 * free. The driver gives the verdict, but never sees an address that it could free a slab by. */
LOCKED NOINLINE static CUresult refuse_relocking(struct call *call, uint64_t key, enum free_api api,
                                                 struct stack *stack)
{
    const struct slab *slab = directory_find(&state.directory, key);
    bool could_free = slab && pool_of(slab)->is_pinned == (api == FREE_PINNED);
    uint64_t shown = slab && api != FREE_REGISTERED && could_free ? slab->base + 1
                     : slab && block_find(key)                    ? slab->base
                                                                  : 0;
    /* A graph's blocks and imported ones are objects. */
    if (api == FREE_DEVICE && !slab) {
        object_remove(object_under(object_key(KIND_GRAPH_MEMORY, key)));
        if (state.has_driver_pools)
            object_remove(object_under(object_key(KIND_IMPORT, key)));
    }
    state_unlock();
    CUresult result = shown                         ? driver_call_at(call, shown)
                      : api == FREE_DEVICE && !slab ? aligned_free(call, key)
                                                    : driver_call(call);
    state_lock();
    if (blames_pointer(result))
        record_bad_free(key, api, stack);
    return result;
}

/* Returns the block, unless it has gone by then. */
LOCKED static inline struct block *announce_relocking(struct block *block)
{
    block->flags |= BLOCK_FREEING;
    if (!observers_any())
        return block;
    struct block_event event = block_event_of(block);
    uint64_t serial = block->serial;
    state_unlock();
    observers_announce(CUDAPOOL_EVENT_FREE, &event);
    state_lock();
    return block_find_again(event.key, serial);
}

/* The free has failed, and the block lives on. */
LOCKED NOINLINE static void take_back_relocking(struct block *block, CUresult result)
{
    static atomic_bool has_warned;
    struct block_event event = block_event_of(block);
    bool was_announced = block->flags & BLOCK_FREEING;
    block->flags &= ~BLOCK_FREEING;
    state_unlock();
    if (was_announced)
        observers_announce(CUDAPOOL_EVENT_ALLOCATE, &event);
    if (!blames_pointer(result) && !atomic_exchange(&has_warned, true))
        log_remember("a free failed with CUDA error %d, so its block is still listed", (int)result);
    state_lock();
}

/* A free that comes after the driver has shut down is no leak. */
static bool counts_as_freed(const struct block *block, CUresult result)
{
    return result == CUDA_SUCCESS || result == CUDA_ERROR_DEINITIALIZED ||
           block->flags & BLOCK_ORPHANED;
}

/* compute-sanitizer must hear of a free after the work
 * that uses the block, and before the block is handed out again. */
LOCKED NOINLINE static struct block *unregister_relocking(struct block *block)
{
    if (!block->range || !block->range->slab->tag)
        return block;
    uint64_t key = block->key, serial = block->serial;
    state_unlock();
    sanitizer_remove_block(key);
    state_lock();
    return block_find_again(key, serial);
}

/* A free of a pooled block, which takes the lock before its wait and after it. */
struct free_op {
    uint64_t key, serial, evictions;
    struct block *block; /* NULL until the wait is planned */
    struct stack *stack;
    struct pool_group *overfull;
    struct cuda_pool *to_tend;
    struct waiting waited;
    CUcontext current;
    bool may_rest, is_resting;
    enum free_api api;
    bool is_sanitized;
    struct sync sync;
};

LOCKED static void plan_free(struct free_op *op, struct block *block)
{
    struct range *range = block->range;
    if (op->may_rest && resting_accepts(block) &&
        block->site->origin.context->handle == op->current) {
        op->is_resting = true;
        block_remove(block, op->stack, NULL);
        op->to_tend = resting_add(range) ? pool_of(range->slab) : NULL;
        return;
    }
    block->flags |= BLOCK_FREEING;
    op->block = block;
    op->serial = block->serial;
    op->evictions = state.evictions;
    op->is_sanitized = sanitizer_red_zone && block->range->slab->tag;
    sync_plan(&op->sync, block);
    pool_prefetch(block->range);
}

/* Does nothing for a free that needs more than that. */
LOCKED static void plan_ordinary_free(void *data)
{
    struct free_op *op = data;
    struct block *block = find_pooled(op->key, op->api);
    if (block)
        plan_free(op, block);
}

LOCKED static struct block *end_sync(const struct free_op *op)
{
    sync_end(&op->sync);
    return state.evictions == op->evictions ? op->block : block_find_again(op->key, op->serial);
}

LOCKED static void return_to_pool(void *data)
{
    struct free_op *op = data;
    struct block *block = end_sync(op);
    if (!block)
        return;
    if (op->waited.frees) {
        waiting_add(&block->site->waiting, op->waited);
        waiting_add(&state.tracker.waiting, op->waited);
    }
    struct range *range = block->range;
    bool quarantine = op->sync.has_failed || block->flags & BLOCK_EXPORTED || coverage_gap();
    block_remove(block, op->stack, NULL);
    if (!range)
        return;
    /* Work may still be using it, so not even a small one may be reused. */
    if (op->sync.has_failed)
        range->is_exported = false;
    struct pool_group *group = range->slab->pool->group;
    range_free(range, quarantine);
    if (pool_group_is_over(group))
        op->overfull = group;
}

NOINLINE static void fail_free(const struct free_op *op, CUresult result)
{
    state_lock();
    struct block *block = end_sync(op);
    if (block)
        take_back_relocking(block, result);
    state_unlock();
}

/* Only a free that follows some work can have much to wait for, so only those pay for the clock. */
NOINLINE static CUresult sync_timed(struct free_op *op, uint64_t work)
{
    bool others_have_worked = work - this_thread.work_seen > this_thread.submissions;
    bool is_for_others =
        others_have_worked && op->sync.method == SYNC_ON_HOST && own_work_is_done(false);
    uint64_t start_ns = clock_ns();
    CUresult result = sync_run(&op->sync);
    uint64_t ns = clock_ns() - start_ns;
    if (result == CUDA_SUCCESS && op->sync.method != SYNC_BY_BARRIER)
        atomic_store_explicit(&op->sync.context->work_at_sync, work, memory_order_relaxed);
    op->waited = (struct waiting){1, ns, is_for_others ? ns : 0};
    this_thread.work_seen = work;
    this_thread.submissions = 0;
    return result;
}

static CUresult finish_free(struct free_op *op)
{
    if (op->is_resting) {
        if (op->to_tend)
            resting_tend(op->to_tend);
        return CUDA_SUCCESS;
    }
    uint64_t work = activity_work();
    op->waited.frees = 0;
    CUresult result = work == this_thread.work_seen ? sync_run(&op->sync) : sync_timed(op, work);
    if (op->sync.method != SYNC_BY_BARRIER)
        own_work_clear();
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_DEINITIALIZED) {
        fail_free(op, result);
        return result;
    }
    if (op->is_sanitized)
        sanitizer_remove_block(op->key);
    state_combine(return_to_pool, op);
    if (op->overfull)
        trim_over_cap(op->overfull);
    return result;
}

LOCKED static CUresult free_unpooled_relocking(struct call *call, struct block *block,
                                               enum free_api api, struct stack *stack)
{
    uint64_t key = block->key, serial = block->serial;
    bool may_be_aligned = api == FREE_DEVICE && block->site->origin.kind == KIND_ASYNC;
    state_unlock();
    CUresult result = may_be_aligned ? aligned_free(call, key) : driver_call(call);
    state_lock();
    block = block_find_again(key, serial);
    if (block && !counts_as_freed(block, result)) {
        if (blames_pointer(result) && api_of(block) != api)
            record_bad_free(key, api, stack);
        take_back_relocking(block, result);
    } else if (block) {
        block_remove(block, stack, call->hook->stream ? call_stream(call) : NULL);
    }
    return result;
}

/* Every other free: observed, unpooled or mistaken. */
NOINLINE static CUresult free_with_care(struct call *call, struct free_op *op)
{
    state_lock();
    struct block *block = block_find(op->key);
    CUresult result = CUDA_SUCCESS;
    bool is_right_call = block && api_of(block) == op->api;
    if (!block || block->flags & BLOCK_FREEING || (block->range && !is_right_call) ||
        (is_right_call && !(block = announce_relocking(block))))
        result = refuse_relocking(call, op->key, op->api, op->stack);
    else if (!block->range)
        result = free_unpooled_relocking(call, block, op->api, op->stack);
    else
        plan_free(op, block);
    state_unlock();
    return op->block || op->is_resting ? finish_free(op) : result;
}

/* A fault, or no current context, leaves the verdict to a free that waits. */
static bool may_rest(struct free_op *op)
{
    return options.free >= FREE_THREAD && op->api <= FREE_PINNED &&
           (options.free == FREE_DEFERRED || !this_thread.stream_count ||
            (block_serial_of(op->key) && own_work_is_done(true))) &&
           driver.cuCtxGetCurrent(&op->current) == CUDA_SUCCESS &&
           driver_check_context() == CUDA_SUCCESS;
}

CUresult free_block(struct call *call, uint64_t key, enum free_api api)
{
    this_thread.hook_entries++;
    if (!handle_of(key) || !process_is_tracked)
        return driver_call(call);
    struct free_op op;
    op.key = key;
    op.api = api;
    op.block = NULL;
    op.overfull = NULL;
    op.is_resting = false;
    op.may_rest = may_rest(&op);
    op.stack = stack_capture();
    if (!observers_any())
        state_combine(plan_ordinary_free, &op);
    return op.block || op.is_resting ? finish_free(&op) : free_with_care(call, &op);
}

void free_record(uint64_t key, uint64_t serial)
{
    state_lock();
    struct block *block = block_find(key);
    /* A pooled block's range stays taken: we get here only when CUDA is going away. */
    if (block && (!serial || block->serial == serial))
        block_evict(block, &stack_none);
    state_unlock();
}

/* ---- On a stream ---- */

LOCKED NOINLINE static CUresult defer_relocking(struct block *block, CUstream stream,
                                                struct stack *stack)
{
    uint64_t key = block->key, serial = block->serial;
    CUresult result;
    state_unlock();
    struct pending_free *pending = stream_free_prepare(stream, &result);
    if (!pending)
        result = driver.cuStreamSynchronize(stream);
    state_lock();
    block = block_find_again(key, serial);
    if (block && !counts_as_freed(block, result)) {
        take_back_relocking(block, result);
        return result;
    }
    if (block && sanitizer_red_zone)
        block = unregister_relocking(block);
    struct range *range = block ? block->range : NULL;
    bool quarantine = block && block->flags & BLOCK_EXPORTED;
    if (pending)
        stream_free_add(pending, block);
    if (block)
        block_remove(block, stack, stream);
    if (!pending && range)
        range_free(range, quarantine);
    stream_free_poll_relocking();
    return result;
}

bool free_on_stream(uint64_t address, CUstream stream, CUresult *result)
{
    struct stream_key key = stream_key_of(stream);
    struct stack *stack = stack_capture();
    *result = CUDA_SUCCESS;
    state_lock();
    struct block *block = find_pooled(address, FREE_DEVICE);
    if (!block || !(block = announce_relocking(block)) || !block->range) {
        state_unlock();
        return false;
    }
    struct range *range = block->range;
    pool_prefetch(range);
    if (sanitizer_red_zone || block->flags & BLOCK_EXPORTED || !stream_pool_owns(&key, range)) {
        *result = defer_relocking(block, stream, stack);
    } else {
        /* The stream's own later work is all that can get this range without an event. */
        block_remove(block, stack, stream);
        pool_free(range);
    }
    state_unlock();
    return true;
}

/* What the driver says to a free on this stream while a capture is open, and does to the capture.
 */
static CUresult verdict_in_capture(const struct call *call, const struct context *context)
{
    struct call probe = *call;
    uint64_t address;
    bool pushed;
    int mode = driver_relax();
    CUresult result = driver_enter(context->handle, &pushed);
    if (result == CUDA_SUCCESS)
        result = driver_allocate(false, 0, 1, &address);
    driver_leave(pushed);
    driver_restore(mode);
    if (result != CUDA_SUCCESS)
        return capture_includes(call_stream(call)) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    result = driver_call_at(&probe, address);
    if (result != CUDA_SUCCESS) {
        mode = driver_relax();
        driver_free(false, address);
        driver_restore(mode);
    }
    return result;
}

CUresult free_async(struct call *call, uint64_t address)
{
    state_lock();
    const struct block *block = find_pooled(address, FREE_DEVICE);
    const struct context *context = block ? block_context(block) : NULL;
    bool any_capture = state.captures;
    state_unlock();
    CUresult result = context && any_capture ? verdict_in_capture(call, context) : CUDA_SUCCESS;
    if (result != CUDA_SUCCESS || (context && free_on_stream(address, call_stream(call), &result)))
        return result;
    return free_block(call, address, FREE_DEVICE);
}

#include "interpose/release.h"

#include "interpose/capture.h"
#include "interpose/contexts.h"
#include "interpose/coverage.h"
#include "interpose/lanes.h"
#include "interpose/notice.h"
#include "interpose/observers.h"
#include "interpose/parking.h"
#include "interpose/realigned.h"
#include "interpose/sanitizer.h"
#include "interpose/session.h"
#include "interpose/supply.h"
#include "interpose/wait.h"

/* The call that frees each kind. */
enum way { WAY_DEVICE, WAY_PINNED, WAY_REGISTERED, WAY_HANDLE };

static enum way way_of(const struct block *block)
{
    if (handle_of(block->key) != block->key)
        return WAY_HANDLE;
    if (block->flags & BLOCK_REGISTERED)
        return WAY_REGISTERED;
    /* Pinned memory of no context is from one of the driver's stream-ordered pools. */
    const struct origin *origin = &block->site->origin;
    return origin->kind == KIND_PINNED && origin->context ? WAY_PINNED : WAY_DEVICE;
}

/* Locked. The pooled block that this way may free, or NULL. */
static struct block *find_pooled(uint64_t key, enum way way)
{
    struct block *block = tracker_find(&books.tracker, key);
    bool may_free =
        block && block->range && !(block->flags & BLOCK_FREEING) && way_of(block) == way;
    return may_free ? block : NULL;
}

/* Locked. */
static void record_bad_free(uint64_t key, enum way way, struct stack *stack)
{
    struct fault fault = {.type = FAULT_UNKNOWN_FREE, .address = handle_of(key), .stack = stack};
    const struct block *block = books_find_holder(key);
    const struct freed_block *freed = tracker_find_freed(&books.tracker, key);
    /* A stale pointer often lies inside a newer block. */
    if (freed && !(block && block->key == key)) {
        fault.type = FAULT_DOUBLE_FREE;
        fault.bytes = freed->size;
        fault.allocated_at = freed->site->origin.stack;
        fault.freed_at = freed->freed_at;
    } else if (block) {
        fault.type = block->key != key      ? FAULT_INTERIOR_FREE
                     : way_of(block) != way ? FAULT_WRONG_KIND_FREE
                                            : FAULT_DOUBLE_FREE;
        fault.bytes = block->size;
        fault.allocated_at = block->site->origin.stack;
    }
    fault_record(&books.faults, &fault);
}

static bool blames_pointer(CUresult result)
{
    return result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_INVALID_HANDLE ||
           result == CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}

/* Locked, and unlocks. For a key that starts no block, or a pooled one that this call may not
 * free. The driver gives the verdict, but never sees an address that it could free a slab by. */
RARE static CUresult refuse(struct call *call, uint64_t key, enum way way, struct stack *stack)
{
    const struct slab *slab = directory_find(&books.directory, key);
    bool could_free = slab && ((const struct source *)slab->pool)->is_pinned == (way == WAY_PINNED);
    if (slab && way != WAY_REGISTERED && could_free)
        call->args[0] = slab->base + 1;
    else if (slab && tracker_find(&books.tracker, key))
        call->args[0] = slab->base;
    books_unlock();
    /* A graph's blocks are not in the books. */
    CUresult result = way == WAY_DEVICE && !slab ? realigned_free(call) : call_driver(call);
    if (blames_pointer(result)) {
        books_lock();
        record_bad_free(key, way, stack);
        books_unlock();
    }
    return result;
}

/* Locked, and may drop the lock meanwhile. Returns the block, unless it has gone by then. */
static inline struct block *announce_free(struct block *block)
{
    block->flags |= BLOCK_FREEING;
    if (!observers_any())
        return block;
    struct sighting sighting = sighting_of(block);
    uint64_t serial = block->serial;
    books_unlock();
    observers_announce(CUDAPOOL_EVENT_FREE, &sighting);
    books_lock();
    return books_find_again(sighting.key, serial);
}

/* Locked, and unlocks. The free has failed, and the block lives on. */
RARE static void take_back(struct block *block, CUresult result)
{
    static atomic_bool has_warned;
    struct sighting sighting = sighting_of(block);
    bool was_announced = block->flags & BLOCK_FREEING;
    block->flags &= (uint8_t)~BLOCK_FREEING;
    books_unlock();
    if (was_announced)
        observers_announce(CUDAPOOL_EVENT_ALLOCATE, &sighting);
    if (!blames_pointer(result) && !atomic_exchange(&has_warned, true))
        notice_remember("a free failed with CUDA error %d, so its block is still listed",
                        (int)result);
}

/* A free that comes after the driver has shut down is no leak. */
static bool counts_as_freed(const struct block *block, CUresult result)
{
    return result == CUDA_SUCCESS || result == CUDA_ERROR_DEINITIALIZED ||
           block->flags & BLOCK_ORPHANED;
}

/* Locked, and may drop the lock meanwhile. compute-sanitizer must hear of a free after the work
 * that uses the block, and before the block is handed out again. */
RARE static struct block *unregister_from_sanitizer(struct block *block)
{
    if (!block->range || !block->range->slab->tag)
        return block;
    uint64_t key = block->key, serial = block->serial;
    books_unlock();
    sanitizer_remove_block(key);
    books_lock();
    return books_find_again(key, serial);
}

/* A free of a pooled block, which takes the lock before its wait and after it. */
struct pooled_free {
    uint64_t key, serial, evictions;
    struct block *block; /* NULL until the wait is planned */
    struct stack *stack;
    struct pool_group *overfull;
    enum way way;
    bool is_sanitized;
    struct wait wait;
};

/* Locked. */
static void plan_free(struct pooled_free *pending, struct block *block)
{
    block->flags |= BLOCK_FREEING;
    pending->block = block;
    pending->serial = block->serial;
    pending->evictions = books.evictions;
    pending->is_sanitized = sanitizer_red_zone && block->range->slab->tag;
    wait_plan(&pending->wait, block);
    tracker_prefetch(block);
    pool_prefetch(block->range);
}

/* Locked. Does nothing for a free that needs more than that. */
static void plan_ordinary_free(void *data)
{
    struct pooled_free *pending = data;
    struct block *block = find_pooled(pending->key, pending->way);
    if (block)
        plan_free(pending, block);
}

/* Locked. */
static struct block *end_wait(const struct pooled_free *pending)
{
    wait_end(&pending->wait);
    return books.evictions == pending->evictions ? pending->block
                                                 : books_find_again(pending->key, pending->serial);
}

/* Locked. */
static void return_to_pool(void *data)
{
    struct pooled_free *pending = data;
    struct block *block = end_wait(pending);
    if (!block)
        return;
    struct range *range = block->range;
    bool retire =
        pending->wait.has_failed_to_wait || block->flags & BLOCK_EXPORTED || coverage_gap();
    books_remove(block, pending->stack, NULL);
    if (!range)
        return;
    /* Work may still be using it, so not even a small one may be reused. */
    if (pending->wait.has_failed_to_wait)
        range->is_exported = false;
    struct pool_group *group = range->slab->pool->group;
    (retire ? pool_retire : pool_free)(range);
    if (pool_group_is_over(group))
        pending->overfull = group;
}

RARE static void fail_free(const struct pooled_free *pending, CUresult result)
{
    books_lock();
    struct block *block = end_wait(pending);
    if (block)
        take_back(block, result);
    else
        books_unlock();
}

static CUresult finish_free(struct pooled_free *pending)
{
    CUresult result = wait_run(&pending->wait);
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_DEINITIALIZED) {
        fail_free(pending, result);
        return result;
    }
    if (pending->is_sanitized)
        sanitizer_remove_block(pending->key);
    books_run(return_to_pool, pending);
    if (pending->overfull)
        supply_shed(pending->overfull);
    return result;
}

/* Locked, and unlocks. */
static CUresult release_unpooled(struct call *call, struct block *block, enum way way,
                                 struct stack *stack)
{
    uint64_t key = block->key, serial = block->serial;
    bool may_be_realigned = way == WAY_DEVICE && block->site->origin.kind == KIND_ASYNC;
    books_unlock();
    CUresult result = may_be_realigned ? realigned_free(call) : call_driver(call);
    books_lock();
    block = books_find_again(key, serial);
    if (block && !counts_as_freed(block, result)) {
        if (blames_pointer(result) && way_of(block) != way)
            record_bad_free(key, way, stack);
        take_back(block, result);
        return result;
    }
    if (block)
        books_remove(block, stack, call->hook->stream ? call_stream(call) : NULL);
    books_unlock();
    return result;
}

/* Every other free: observed, unpooled or mistaken. */
RARE static CUresult release_with_care(struct call *call, struct pooled_free *pending)
{
    books_lock();
    struct block *block = tracker_find(&books.tracker, pending->key);
    bool is_right_call = block && way_of(block) == pending->way;
    if (!block || block->flags & BLOCK_FREEING || (block->range && !is_right_call) ||
        (is_right_call && !(block = announce_free(block))))
        return refuse(call, pending->key, pending->way, pending->stack);
    if (!block->range)
        return release_unpooled(call, block, pending->way, pending->stack);
    plan_free(pending, block);
    books_unlock();
    return finish_free(pending);
}

static ALWAYS_INLINE CUresult release(struct call *call, uint64_t key, enum way way)
{
    this_thread.passes++;
    if (!handle_of(key) || !session_has_begun)
        return call_driver(call);
    struct pooled_free pending;
    pending.key = key;
    pending.way = way;
    pending.block = NULL;
    pending.overfull = NULL;
    pending.stack = stack_capture();
    if (!observers_any())
        books_run(plan_ordinary_free, &pending);
    return pending.block ? finish_free(&pending) : release_with_care(call, &pending);
}

FLAT CUresult release_device(struct call *call)
{
    return release(call, call->args[0], WAY_DEVICE);
}

CUresult release_pinned(struct call *call)
{
    return release(call, call->args[0], WAY_PINNED);
}

CUresult release_registered(struct call *call)
{
    return release(call, call->args[0], WAY_REGISTERED);
}

CUresult release_handle(struct call *call, uint64_t key)
{
    return release(call, key, WAY_HANDLE);
}

void release_record(uint64_t key, uint64_t serial)
{
    books_lock();
    struct block *block = tracker_find(&books.tracker, key);
    /* A pooled block's range stays taken: we get here only when CUDA is going away. */
    if (block && (!serial || block->serial == serial))
        books_evict(block, &stack_none);
    books_unlock();
}

/* ---- On a stream ---- */

/* Locked, and unlocks. */
RARE static CUresult park(struct block *block, CUstream stream, struct stack *stack)
{
    uint64_t key = block->key, serial = block->serial;
    CUresult result;
    books_unlock();
    struct parked *mark = parking_mark(stream, &result);
    if (!mark)
        result = driver.synchronize_stream(stream);
    books_lock();
    block = books_find_again(key, serial);
    if (block && !counts_as_freed(block, result)) {
        take_back(block, result);
        return result;
    }
    if (block && sanitizer_red_zone)
        block = unregister_from_sanitizer(block);
    struct range *range = block ? block->range : NULL;
    bool retire = block && block->flags & BLOCK_EXPORTED;
    if (mark)
        parking_add(mark, block);
    if (block)
        books_remove(block, stack, stream);
    if (!mark && range)
        (retire ? pool_retire : pool_free)(range);
    books_unlock();
    parking_poll();
    return result;
}

bool release_on_stream(uint64_t address, CUstream stream, CUresult *result)
{
    struct lane_key lane = lane_key_of(stream);
    struct stack *stack = stack_capture();
    *result = CUDA_SUCCESS;
    books_lock();
    struct block *block = find_pooled(address, WAY_DEVICE);
    if (!block || !(block = announce_free(block)) || !block->range) {
        books_unlock();
        return false;
    }
    struct range *range = block->range;
    tracker_prefetch(block);
    pool_prefetch(range);
    if (sanitizer_red_zone || block->flags & BLOCK_EXPORTED || !lane_owns(&lane, range)) {
        *result = park(block, stream, stack);
        return true;
    }
    /* The stream's own later work is all that can get this range without an event. */
    books_remove(block, stack, stream);
    pool_free(range);
    books_unlock();
    return true;
}

/* What the driver says to a free on this stream while a capture is open, and does to the capture.
 */
static CUresult borrow_verdict(const struct call *call, const struct context *context)
{
    struct call probe = *call;
    bool pushed;
    int mode = driver_relax();
    CUresult result = driver_enter(context->handle, &pushed);
    if (result == CUDA_SUCCESS)
        result = driver_allocate(false, 0, 1, &probe.args[0]);
    driver_leave(pushed);
    driver_restore(mode);
    if (result != CUDA_SUCCESS)
        return capture_includes(call_stream(call)) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    result = call_driver(&probe);
    if (result != CUDA_SUCCESS) {
        mode = driver_relax();
        driver_free(false, probe.args[0]);
        driver_restore(mode);
    }
    return result;
}

CUresult release_async(struct call *call)
{
    uint64_t address = call->args[0];
    books_lock();
    const struct block *block = find_pooled(address, WAY_DEVICE);
    const struct context *context = block ? block_context(block) : NULL;
    bool any_capture = books.captures;
    books_unlock();
    CUresult result = context && any_capture ? borrow_verdict(call, context) : CUDA_SUCCESS;
    if (result != CUDA_SUCCESS ||
        (context && release_on_stream(address, call_stream(call), &result)))
        return result;
    return release(call, address, WAY_DEVICE);
}
